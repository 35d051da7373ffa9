"""gpu-check's cuda_device.py for the stand-in: tensors are on the CPU, and each operator launches one
kernel.
"""

import contextlib
import time
from unittest import mock

import stand_in
import torch
from torch.utils._python_dispatch import TorchDispatchMode

NAME = "cpu"
ACTIVITIES = [torch.profiler.ProfilerActivity.CPU]
NEG_KERNEL = "neg_"
SPIN_KERNEL = "spin"
IS_REAL = False


class _Launching(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten._to_copy.default and kwargs.get("dtype") is torch.float64:
            stand_in.download(1024, 1000, 1)
        elif not func.is_view and func.namespace == "aten" and torch.utils.data.get_worker_info() is None:
            stand_in.launch(func.overloadpacket.__name__, 1500, 1)
        return func(*args, **(kwargs or {}))


_Launching().__enter__()
synchronize = stand_in.synchronize


def describe():
    return "a stand-in, and no GPU"


def spin(milliseconds):
    stand_in.launch(SPIN_KERNEL, int(milliseconds * 1e6), 1)


def timed_spin(milliseconds):
    stand_in.launch("ballast", 50_000_000, 1)
    start_ns = stand_in.stream_time_ns(1)
    spin(milliseconds)
    end_ns = stand_in.stream_time_ns(1)
    time.sleep(milliseconds / 1000)
    synchronize()
    return (end_ns - start_ns) / 1e6


def capture(work):
    stand_in.begin_capture(1)
    work()
    graph = stand_in.end_capture(1)
    return lambda: stand_in.launch_graph(graph, 1)


def download(tensor):
    tensor.to(torch.float64)


@contextlib.contextmanager
def torch_profiler(counts):
    """The real one, with a stand-in for the part of it that a build for the CPU lacks."""
    with mock.patch.object(torch.version, "cuda", "13.0"), torch.profiler.profile(activities=ACTIVITIES):
        stand_in.start_profiler(stand_in.OLD_KINETO)
        yield
        counts["kernels"] = stand_in.stop_profiler(stand_in.OLD_KINETO)
