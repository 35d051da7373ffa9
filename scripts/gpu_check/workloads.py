"""The programs that gpu-check records.

Usage: workloads.py DEVICE WORKLOAD [ARGUMENT]. Each prints one JSON value.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import json
import os
import signal
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any

import torch
from torch.profiler import record_function

device: Any = importlib.import_module(f"{sys.argv[1]}_device")


def _tensor() -> torch.Tensor:
    """CUDA has started, and the kernel is loaded, by the time that this returns."""
    tensor = torch.ones(256, device=device.NAME)
    tensor.neg_()
    device.synchronize()
    return tensor


def _model() -> torch.nn.Module:
    layers = torch.nn.Linear(512, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 16)
    return torch.nn.Sequential(*layers).to(device.NAME)


def _train(batches: Any) -> None:
    model = _model()
    optimizer = torch.optim.AdamW(model.parameters())
    for batch in batches:
        optimizer.zero_grad()
        model(batch.to(device.NAME)).square().mean().backward()
        optimizer.step()
    device.synchronize()


@contextlib.contextmanager
def _recording(directory: str) -> Iterator[None]:
    """What opscope.record() does, for a Python that does not have the package."""
    hooks: Any = importlib.import_module("_opscope_hooks.recording")
    library = hooks.recorder.library()
    connection = hooks.connect(torch)
    connection.prepare(memory=False)
    os.environ.update(OPSCOPE_OUTPUT=directory, OPSCOPE_BACKENDS="cuda")
    client = ctypes.c_uint64()
    if library.opscope_init(None, ctypes.byref(client)) != 0 or library.opscope_start(client, None) != 0:
        sys.exit("opscope did not start")
    yield
    library.opscope_synchronize()
    library.opscope_finalize(ctypes.byref(client))
    connection.rest()


def facts() -> object:
    return {
        "device": device.describe(),
        "neg": device.NEG_KERNEL,
        "spin": device.SPIN_KERNEL,
        "real": device.IS_REAL,
    }


def negate(count: str) -> object:
    tensor = _tensor()
    for _ in range(int(count) - 1):
        tensor.neg_()
    device.synchronize()
    return None


def leak() -> object:
    kept = []

    def batches() -> Iterator[torch.Tensor]:
        for _ in range(10):
            with record_function("leaking"):
                kept.append(torch.ones(1 << 17, device=device.NAME))
            yield torch.randn(64, 512)

    _train(batches())
    return None


def timed() -> object:
    return [device.timed_spin(milliseconds) for milliseconds in (5, 5, 20, 50, 100)]


def train() -> object:
    _train(torch.randn(10, 64, 512))
    return None


def train_with_workers() -> object:
    _tensor()
    data: Any = torch.randn(64, 512)
    loader = torch.utils.data.DataLoader(data, batch_size=8, num_workers=2, multiprocessing_context="fork")
    _train(batch for _ in range(3) for batch in loader)
    return None


def graph(replays: str) -> object:
    """The capture is made before any recording, and replayed in two."""
    with _recording("start"):
        model, tensor = _model(), _tensor()
        batch = torch.randn(64, 512, device=device.NAME)

    @torch.no_grad()
    def work() -> None:
        with record_function("captured"):
            model(batch)
            tensor.neg_()

    work()
    replay = device.capture(work)
    for directory in ("first", "second"):
        with _recording(directory):
            for _ in range(int(replays)):
                with record_function("replay"):
                    replay()
    return None


def killed(count: str) -> object:
    negate(count)
    time.sleep(1)
    for _ in range(1000):
        device.spin(2)
        time.sleep(0.0015)
    os.kill(os.getpid(), signal.SIGKILL)
    return None


def hang(count: str) -> object:
    negate(count)
    with record_function("hanging"):
        device.spin(60_000)
    print(os.getpid(), flush=True)
    device.synchronize()
    return None


def clash(count: str) -> object:
    tensor = _tensor()
    time.sleep(0.3)
    with torch.profiler.profile(activities=device.ACTIVITIES):
        device.start_rival()
        for _ in range(int(count) - 1):
            tensor.neg_()
        device.synchronize()
    return tensor[0].item()


def cost(profiler: str) -> object:
    """Microseconds a launch: before the profiler, while it is on, and after it has stopped."""
    tensor = _tensor()

    def burst() -> float:
        start = time.perf_counter()
        for _ in range(2000):
            tensor.neg_()
        device.synchronize()
        return (time.perf_counter() - start) / 2000 * 1e6

    def typical() -> float:
        return statistics.median([burst() for _ in range(21 if device.IS_REAL else 3)][1:])

    before = typical()
    theirs = torch.profiler.profile(activities=device.ACTIVITIES, record_shapes=True)
    with _recording("cost") if profiler == "opscope" else theirs:
        during = typical()
    return [before, during, typical()]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
