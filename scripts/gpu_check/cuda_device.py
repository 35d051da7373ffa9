"""All that the workloads ask of the GPU. The tests have a module of the same functions for their stand-in."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator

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


def download(tensor: torch.Tensor) -> None:
    tensor.cpu()


@contextlib.contextmanager
def torch_profiler(counts: dict[str, int]) -> Iterator[None]:
    """Afterwards `counts` has its kernels, and those that it links to an operator."""
    with torch.profiler.profile(activities=ACTIVITIES) as profile:
        yield
    events = profile.events() or []
    kernels = [event for event in events if event.device_type.name == "CUDA" and not event.is_user_annotation]
    counts.update(
        kernels=len(kernels),
        linked=sum(len(event.kernels) for event in events),
    )
