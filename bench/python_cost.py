"""What a Python scope costs, beside an empty context manager in the C API and PyTorch's record_function."""

from __future__ import annotations

import contextlib
import importlib
import random
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import opscope
import torch

ROUNDS = 41


def build_floor(scratch: Path) -> Any:
    source, headers = Path(__file__).parent / "python/empty_scope.c", sysconfig.get_path("include")
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", f"-I{headers}", source, "-o", scratch / "empty_scope.so"],
        check=True,
    )
    sys.path.insert(0, str(scratch))
    return importlib.import_module("empty_scope").scope


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        off, recording = contextlib.nullcontext, opscope.record(Path(scratch) / "trace")
        ways: dict[str, tuple[Callable[[], Any], Any, int]] = {
            "an empty context manager": (off, build_floor(Path(scratch)), 200_000),
            "opscope.scope, off": (off, opscope.scope, 200_000),
            "opscope.scope, on": (lambda: recording, opscope.scope, 200_000),
            "record_function, off": (off, torch.profiler.record_function, 5_000),
            "record_function, on": (torch.profiler.profile, torch.profiler.record_function, 5_000),
        }
        turns: dict[str, list[float]] = {name: [] for name in ways}
        for _ in range(ROUNDS):
            for name in random.sample(list(ways), len(ways)):
                state, scope, count = ways[name]
                with state():
                    turns[name].append(
                        timeit.timeit('with scope("attention"): pass', number=count, globals={"scope": scope})
                        / count
                    )
        counts = {row["name"]: row["count"] for row in recording.open().ops()["rows"]}
        if counts["attention"] != ROUNDS * 200_000:
            sys.exit(f"the recording lost scopes: {counts}")
    floor = turns["an empty context manager"]
    print(f"A Python scope: the median of {ROUNDS} rounds, Python {sys.version.split()[0]}")
    for name, times in turns.items():
        ratio = statistics.median(time / least for time, least in zip(times, floor))
        print(f"  {name:26} {statistics.median(times) * 1e9:7.0f} ns  {ratio:6.2f} x")


if __name__ == "__main__":
    main()
