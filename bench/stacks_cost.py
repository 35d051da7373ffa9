"""What sampling stacks costs a job, and how true its shares are, beside py-spy.

Usage: stacks_cost.py OPSCOPE PY_SPY

The job and its profiler share one core, so all that the profiler uses is taken from the job.
"""

import collections
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import measure

JOB = Path(__file__).with_name("stacks_job.py")
TURNS, TURN_SECONDS, LONG_SECONDS = 5, 2, 30
SHAPES = {
    "one thread, 3 frames deep": (1, 1, "busy"),
    "one thread, 100 frames deep": (100, 1, "busy"),
    "32 threads, of which 31 poll": (10, 32, "waiting"),
    "32 busy threads, 100 frames deep": (100, 32, "busy"),
}


def run(profiler: list[Any], *arguments: Any) -> Any:
    _, output = measure.run(*profiler, sys.executable, JOB, *map(str, arguments))
    return json.loads(next(line for line in output.splitlines() if line.startswith("{")))


def print_costs(profilers: dict[str, list[Any]]) -> None:
    print(
        "The share of the core that the job loses, and in brackets the time of its work against no profiler"
    )
    for title, shape in SHAPES.items():
        turns = [
            {name: run(command, TURN_SECONDS, *shape) for name, command in {"none": [], **profilers}.items()}
            for _ in range(TURNS)
        ]
        cells = []
        for name in profilers:
            lost = statistics.median(turn[name]["lost"] - turn["none"]["lost"] for turn in turns)
            ratio = statistics.median(t[name]["round_seconds"] / t["none"]["round_seconds"] for t in turns)
            cells.append(f"{name} {lost:6.2%} ({ratio:.3f} x)")
        print(f"  {title:34}", *cells, sep="  ")


def print_shares(name: str, timers: dict[str, float], seen: dict[str, float]) -> None:
    whole = sum(seen[part] for part in timers)
    cells = (f"{part} {seen[part] / whole:.1%} against {share:.1%}" for part, share in timers.items())
    print(f"  {name:8}", *cells, sep="  ")


def main(opscope: str, py_spy: str, scratch: Path) -> None:
    trace, folded = scratch / "trace", scratch / "folded"
    profilers: dict[str, list[Any]] = {
        # That spares the 20 s in which the sampler may spend more.
        "opscope": [opscope, "run", "-q", "--overwrite", "--detail-every", "100", "-o", trace, "--"],
        "py-spy": [py_spy, "record", "--rate", "100", "--idle", "--format", "raw", "-o", folded, "--"],
    }
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    print_costs(profilers)
    os.sched_setaffinity(0, cores)

    print(f"Shares of {LONG_SECONDS} s, against the job's own timers")
    timed = run(profilers["opscope"], LONG_SECONDS, 100, 1, "mixed")
    rows = json.loads(measure.run(opscope, "lines", trace, "--by", "function", "--format", "json")[1])["rows"]
    print_shares("opscope", timed["shares"], {row["function"]: row["total_ns"] for row in rows})
    timers = run(profilers["py-spy"], LONG_SECONDS, 100, 1, "mixed")["shares"]
    counts: dict[str, float] = collections.defaultdict(float)
    for line in folded.read_text().splitlines():
        for part in timers:
            counts[part] += int(line.rsplit(" ", 1)[1]) * (f";{part} (" in line)
    print_shares("py-spy", timers, counts)
    print(
        f"opscope wrote {measure.megabytes_in(trace) * 3600 / LONG_SECONDS:.1f} MB an hour, and the "
        f"process grew by {timed['grown_megabytes']:.2f} MB in the last three quarters of the run"
    )


with tempfile.TemporaryDirectory() as directory:
    main(sys.argv[1], sys.argv[2], Path(directory))
