"""The programs that gpu-check records.

Usage: workloads.py DEVICE WORKLOAD [ARGUMENT...]. Each prints one JSON value.
"""

from __future__ import annotations

import json
import os
import signal
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any

import model_workloads
import rival_workloads
import torch
from jobs import device, first_tensor, recording, small_model, step_ender, train_on
from torch.profiler import record_function


def facts() -> object:
    return {
        "device": device.describe(),
        "neg": device.NEG_KERNEL,
        "spin": device.SPIN_KERNEL,
        "real": device.IS_REAL,
    }


def negate(count: str) -> object:
    tensor = first_tensor()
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

    train_on(batches())
    return None


def timed() -> object:
    return [device.timed_spin(milliseconds) for milliseconds in (5, 5, 20, 50, 100)]


def train() -> object:
    train_on(torch.randn(10, 64, 512))
    return None


def train_with_workers() -> object:
    first_tensor()
    data: Any = torch.randn(64, 512)
    loader = torch.utils.data.DataLoader(data, batch_size=8, num_workers=2, multiprocessing_context="fork")
    train_on(batch for _ in range(3) for batch in loader)
    return None


def graph(replays: str) -> object:
    """The capture is made before any recording, and replayed in two."""
    with recording("start"):
        model, tensor = small_model(), first_tensor()
        batch = torch.randn(64, 512, device=device.NAME)

    @torch.no_grad()
    def work() -> None:
        with record_function("captured"):
            model(batch)
            tensor.neg_()

    work()
    replay = device.capture(work)
    for directory in ("first", "second"):
        with recording(directory):
            for _ in range(int(replays)):
                with record_function("replay"):
                    replay()
    return None


def killed(count: str) -> object:
    end_step = step_ender()
    negate(count)
    for _ in range(3):
        end_step()
    time.sleep(1)
    with record_function("dying"):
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


def stepping(steps: str, kernels: str) -> object:
    tensor, end_step = torch.ones(256, device=device.NAME), step_ender()
    for _ in range(int(steps)):
        # The kernels run after their step has ended on the host.
        device.spin(3)
        for _ in range(int(kernels)):
            tensor.neg_()
        end_step()
    device.synchronize()
    return None


def download() -> object:
    """But for the copy, the host would prepare each step while the GPU runs the one before."""
    tensor, end_step = first_tensor(), step_ender()
    for _ in range(12):
        with record_function("prepare"):
            time.sleep(0.01)
        device.spin(40)
        device.download(tensor)
        end_step()
    return None


def item() -> object:
    """Gives the line that waits for the GPU."""
    tensor, end_step = first_tensor(), step_ender()
    for _ in range(12):
        time.sleep(0.01)
        device.spin(40)
        line = (tensor[0].item(), sys._getframe().f_lineno)[1]
        end_step()
    return line


def replay_for_long(replays: str) -> object:
    """Gives the kernels, and the megabytes of the GPU's memory that went meanwhile."""
    tensor = first_tensor()
    replay = device.capture(lambda: [tensor.neg_() for _ in range(500)])
    free_bytes = []
    for count in (100, int(replays) - 100):
        for _ in range(count):
            replay()
            torch.cuda.current_stream().synchronize()
        free_bytes.append(torch.cuda.mem_get_info()[0])
    return [500 * int(replays) + 1, (free_bytes[0] - free_bytes[1]) / 1e6]


def cost(profiler: str) -> object:
    """Microseconds a launch: before the profiler, while it is on, and after it has stopped."""
    tensor = first_tensor()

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
    with recording("cost") if profiler == "opscope" else theirs:
        during = typical()
    return [before, during, typical()]


if __name__ == "__main__":
    workloads = {**vars(model_workloads), **vars(rival_workloads), **globals()}
    print(json.dumps(workloads[sys.argv[2]](*sys.argv[3:])))
