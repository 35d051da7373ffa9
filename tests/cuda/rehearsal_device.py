"""gpu-check's cuda_device.py for the stand-in: tensors are on the CPU, and each operator launches one
kernel.
"""

import time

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
        if not func.is_view and func.namespace == "aten" and torch.utils.data.get_worker_info() is None:
            stand_in.launch(func.overloadpacket.__name__, 1500, 1)
        return func(*args, **(kwargs or {}))


_Launching().__enter__()
synchronize, start_rival = stand_in.synchronize, stand_in.start_rival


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
