"""What a recording with no option adds to torch_cost.py's model, once its first minute is over.

Copies of one job differ by more than that cost, so it is measured in one process, in its three parts:
opscope's threads, the detailed steps, and what every light step pays. default_jobs.py compares whole jobs.
"""

from __future__ import annotations

import ctypes
import gc
import importlib
import random
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import opscope
import torch
from torch_cost import training_step

FIRST_SECONDS, STEADY_SECONDS, TURNS_SECONDS = 60, 40, 150


def run_for(seconds: float, step: Callable[[], None]) -> int:
    steps, end = 0, time.monotonic() + seconds
    while time.monotonic() < end:
        step()
        steps += 1
    return steps


class Hooks:
    """Takes all that opscope has put into a step out of it, and back in. Make it before the recording."""

    def __init__(self) -> None:
        self._places = [(torch.nn.Module, "_call_impl"), (torch.profiler.record_function, "__enter__")]
        self._optimizers: Any = importlib.import_module("torch.optim.optimizer")._global_optimizer_pre_hooks
        self._without = self._with = self._present()
        self._client = ctypes.c_uint64()

    def _present(self) -> tuple[list[Any], dict[Any, Any], list[Any]]:
        return [getattr(*place) for place in self._places], dict(self._optimizers), list(gc.callbacks)

    def learn(self, recording: Any) -> None:
        self._with, self._client = self._present(), ctypes.c_uint64(recording._client)

    def switch(self, *, on: bool) -> None:
        functions, optimizers, gc.callbacks[:] = self._with if on else self._without
        for place, function in zip(self._places, functions, strict=True):
            setattr(*place, function)
        self._optimizers.clear()
        self._optimizers.update(optimizers)
        recorder = importlib.import_module("_opscope_hooks.recorder").library()
        (recorder.opscope_start if on else recorder.opscope_stop)(self._client, None)
        importlib.import_module("_opscope_hooks.recording").connection._operators.opscope_torch_attach(on)


def share_of_light_steps(step: Callable[[], None], hooks: Hooks) -> list[float]:
    """The median of short turns, and its 95% interval."""

    def turn(*, on: bool) -> float:
        hooks.switch(on=on)
        step()
        start = time.thread_time()
        step()
        step()
        return time.thread_time() - start

    added, end = [], time.monotonic() + TURNS_SECONDS
    while time.monotonic() < end:
        without, with_it = turn(on=False), turn(on=True)
        added.append(with_it / without - 1)
    medians = sorted(statistics.median(random.choices(added, k=len(added))) for _ in range(400))
    return [statistics.median(added), medians[10], medians[-11]]


def main(trace: Path) -> None:
    # glibc's locks are cheaper until a process has a second thread, as any with a GPU or a data loader has.
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    step, hooks = training_step(), Hooks()

    def used() -> tuple[float, int]:
        return time.process_time() - time.thread_time(), sum(
            f.stat().st_size for f in trace.glob("*.opscope")
        )

    with opscope.record(trace) as recording:
        hooks.learn(recording)
        first = run_for(FIRST_SECONDS, step)
        seconds_before, bytes_before = used()
        steps = run_for(STEADY_SECONDS, step)
        seconds_after, bytes_after = used()
        light = share_of_light_steps(step, hooks)
    rows = opscope.open(trace, steps=f"{first}:{first + steps}").steps()["rows"]
    usual_ns = statistics.median(row["duration_ns"] for row in rows)
    detail = sum(row["duration_ns"] - usual_ns for row in rows if row["detailed"]) / 1e9 / STEADY_SECONDS
    threads = (seconds_after - seconds_before) / STEADY_SECONDS
    middle, low, high = (share + detail + threads for share in light)
    print(f"Added to a step of {usual_ns / 1e6:.1f} ms: {middle:.2%} (95%: {low:.2%} to {high:.2%})")
    print(f"  light steps {light[0]:.2%}, opscope's threads {threads:.2%}, detailed steps {detail:.2%}")
    written = bytes_after - bytes_before
    daily = written / STEADY_SECONDS * 86400
    print(f"  on disk: {daily / 1e6:.0f} MB a day, {written / steps:.0f} bytes a step")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder) / "trace")
