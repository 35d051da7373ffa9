"""What recording a PyTorch model costs with opscope and with torch.profiler, both with shapes.

All of it happens in one process, in which the ways of running take turns, so that a busy machine slows them
alike. Run it with a Python that has PyTorch and the opscope package.
"""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import gc
import importlib
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import opscope
import torch

LONG_RUN_STEPS = 40  # about 160,000 operators
SHORT_RUN_STEPS = 4


def training_step() -> Callable[[], None]:
    """A model so small that the cost of each operator's call is nearly all that there is."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4)
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(2, 16, 32)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    return step


class Opscope:
    """Outside its recordings, nn.Module is called as if opscope had never been there."""

    def __init__(self, command: Path, scratch: Path) -> None:
        self._command = command
        self._scratch = scratch
        self.traces: list[Path] = []
        self._plain_call = torch.nn.Module._call_impl
        with opscope.record(scratch / "first"):
            self._wrapped_call = torch.nn.Module._call_impl
        self._call_layers_by(self._plain_call)
        load = importlib.import_module("_opscope_hooks.adapter").load
        self._bare = load(torch, Path(__file__).parent / "torch/bare_callback.cpp")

    @staticmethod
    def _call_layers_by(function: Any) -> None:
        torch.nn.Module._call_impl = function  # type: ignore[method-assign]

    @contextlib.contextmanager
    def record(self, **options: Any) -> Iterator[None]:
        trace = Path(tempfile.mkdtemp(dir=self._scratch))
        self._call_layers_by(self._wrapped_call)
        with opscope.record(trace, **options):
            yield
        self._call_layers_by(self._plain_call)
        if not options:
            self.traces.append(trace)

    @contextlib.contextmanager
    def bare_callback(self) -> Iterator[None]:
        self._bare.bare_attach()
        yield
        self._bare.bare_detach()

    def ops(self, trace: Path, *flags: str) -> bytes:
        return subprocess.run([self._command, "ops", trace, *flags], capture_output=True, check=True).stdout

    def operators(self, trace: Path) -> int:
        answer = json.loads(self.ops(trace, "--format", "json"))
        if answer["quality"]["dropped"] or not answer["quality"]["complete"]:
            sys.exit(f"the recording lost events: {answer['quality']}")
        return sum(row["count"] for row in answer["rows"])


def torch_profiler() -> Any:
    return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True)


def seconds_for(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def start_afresh() -> None:
    """Gives freed memory back, so that a recording pays for its pages as the first in a process does."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)


def cost_of_an_operator(step: Callable[[], None], ours: Opscope, steps: int, rounds: int) -> None:
    """Leaves out each recording's start, first step and stop. All three cost torch.profiler more.

    A shared machine changes speed within seconds, so a recording is compared with the steps just before it.
    """
    ways: dict[str, Callable[[], contextlib.AbstractContextManager[object]]] = {
        "a bare callback": ours.bare_callback,
        "no layers": lambda: ours.record(kinds="-module"),
        "opscope": ours.record,
        "torch.profiler": torch_profiler,
    }
    turns: dict[str, list[float]] = {name: [] for name in ways}
    plain = []
    # The others add less beside the same noise, and are quick to stop, so they get more turns.
    order = [name for name in ways for _ in range(1 if name == "torch.profiler" else 5)]
    for _ in range(rounds):
        for name in random.sample(order, len(order)):
            start_afresh()
            plain.append(statistics.median(seconds_for(step) for _ in range(15)))
            with ways[name]():
                step()
                turns[name].append(statistics.median(seconds_for(step) for _ in range(steps)) / plain[-1] - 1)
    operators = statistics.median(map(ours.operators, ours.traces[-rounds:])) / (steps + 1)
    plain_seconds = statistics.median(plain)

    def redrawn(name: str) -> float:
        return statistics.median(random.choices(turns[name], k=len(turns[name])))

    print(
        f"Time added to an operator: the median of {rounds} rounds of recordings of {steps} steps", end=", "
    )
    print(f"each {operators:.0f} operators and {plain_seconds * 1e3:.1f} ms")
    added = {name: statistics.median(shares) for name, shares in turns.items()}
    for name, share in added.items():
        draws = sorted(redrawn(name) / redrawn("torch.profiler") for _ in range(1000))
        print(f"  {name:16} {share * plain_seconds / operators * 1e9:6.0f} ns", end="  ")
        print(f"{share / added['torch.profiler']:5.2f} x  (95%: {draws[25]:.2f} to {draws[-25]:.2f})")


def cost_of_light_mode(step: Callable[[], None], ours: Opscope, rounds: int) -> None:
    """Whole runs differ by more than this cost, so light and detailed steps are each timed in short turns."""
    ways: dict[str, Callable[[], contextlib.AbstractContextManager[object]]] = {
        "nothing": contextlib.nullcontext,
        "light": lambda: ours.record(detail_every=100),
        "detailed": lambda: ours.record(detail_every=8),
    }
    turns: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(rounds):
        for name in random.sample(list(ways), len(ways)):
            with ways[name]():
                # Light mode switches at the end of a step, so the seventh switches on and the eighth off.
                turns[name].append(sum([seconds_for(step) for _ in range(8)][6:]))
    light, detailed = (
        [a / b - 1 for a, b in zip(turns[name], turns["nothing"])] for name in ("light", "detailed")
    )

    def added(indices: Sequence[int]) -> float:
        return 0.98 * statistics.median(light[at] for at in indices) + 0.02 * statistics.median(
            detailed[at] for at in indices
        )

    draws = sorted(added(random.choices(range(rounds), k=rounds)) for _ in range(1000))
    print(f"Light mode, one step in 100, over {rounds} turns: {added(range(rounds)):+.2%}", end=" ")
    print(f"(95% interval {draws[25]:+.2%} to {draws[-25]:+.2%})")


def cost_of_an_answer(step: Callable[[], None], ours: Opscope, steps: int, scratch: Path) -> None:
    def run_and_stop(recording: contextlib.AbstractContextManager[object]) -> float:
        with recording:
            for _ in range(steps):
                step()
            stopping = time.perf_counter()
        return time.perf_counter() - stopping

    our_stop = run_and_stop(ours.record())
    trace = ours.traces[-1]
    our_table = seconds_for(lambda: ours.ops(trace))
    profiler = torch_profiler()
    their_stop = run_and_stop(profiler)
    their_table = seconds_for(lambda: profiler.key_averages().table(sort_by="self_cpu_time_total"))
    profiler.export_chrome_trace(str(scratch / "trace.json"))

    operators = ours.operators(trace)
    our_size = sum(file.stat().st_size for file in trace.iterdir()) / operators
    their_size = (scratch / "trace.json").stat().st_size / operators
    print(f"{operators} operators        stop      table   bytes an operator")
    print(f"  opscope          {our_stop:8.3f} s {our_table:8.3f} s {our_size:8.1f}")
    print(f"  torch.profiler   {their_stop:8.3f} s {their_table:8.3f} s {their_size:8.1f}")
    print(f"  {(their_stop + their_table) / (our_stop + our_table):.0f} times as fast")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("opscope", type=Path, help="the built opscope program")
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    print(f"PyTorch {torch.__version__}")
    step = training_step()
    for _ in range(20):
        step()
    with tempfile.TemporaryDirectory() as scratch:
        ours = Opscope(options.opscope, Path(scratch))
        cost_of_an_operator(step, ours, LONG_RUN_STEPS, options.rounds)
        cost_of_an_operator(step, ours, SHORT_RUN_STEPS, options.rounds)
        cost_of_light_mode(step, ours, 15 * options.rounds)
        cost_of_an_answer(step, ours, LONG_RUN_STEPS, Path(scratch))


if __name__ == "__main__":
    main()
