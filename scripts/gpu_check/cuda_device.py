"""All that the workloads ask of the GPU. The tests have a module of the same functions for their stand-in."""

from __future__ import annotations

import functools
from collections.abc import Callable

import torch

NAME = "cuda"
ACTIVITIES = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
# Parts of the names of the kernels that Tensor.neg_() and spin() run.
NEG_KERNEL = "neg_kernel"
SPIN_KERNEL = "spin_kernel"
IS_REAL = True


def describe() -> str:
    return f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"


def synchronize() -> None:
    torch.cuda.synchronize()


def spin(milliseconds: float) -> None:
    """Queues one kernel that takes about so long."""
    torch.cuda._sleep(int(milliseconds * 1.5e6))  # type: ignore[no-untyped-call]


def timed_spin(milliseconds: float) -> float:
    """The time between CUDA events around the kernel. A kernel before them hides the time of the launches."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
    _ballast().mm(_ballast())
    start.record()
    spin(milliseconds)
    end.record()
    synchronize()
    return float(start.elapsed_time(end))


@functools.cache
def _ballast() -> torch.Tensor:
    return torch.ones(4096, 4096, device=NAME)


def capture(work: Callable[[], object]) -> Callable[[], None]:
    """Gives what replays the work as a CUDA graph. The work must have run once already."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph.replay


def start_rival() -> None:
    """torch.profiler is all the rival that a real GPU needs."""
