"""What sampling stacks costs a job, and how true its shares are, beside py-spy.

Usage: stacks_cost.py OPSCOPE PY_SPY

The job and its profiler share one core, so all that the profiler uses is taken from the job.
"""

import collections
import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import measure

JOB = Path(__file__).with_name("stacks_job.py")
SHORT_SECONDS, MINUTE_SECONDS = 10, 60
SHAPES = {
    "one thread, 3 frames deep": (1, 1, "busy"),
    "one thread, 100 frames deep": (100, 1, "busy"),
    "32 threads, of which 31 poll": (10, 32, "waiting"),
    "32 busy threads, 100 frames deep": (100, 32, "busy"),
}


def run(profiler: list[Any], *arguments: Any) -> Any:
    _, output = measure.run(*profiler, sys.executable, JOB, *map(str, arguments))
    return json.loads(next(line for line in output.splitlines() if line.startswith("{")))


def print_costs(opscope: str, spy: list[Any], scratch: Path) -> None:
    cores = sorted(os.sched_getaffinity(0))

    def row(place: int, title: str) -> str:
        pinned = ["taskset", "-c", str(cores[place % len(cores)])]
        ours = [opscope, "run", "-q", "--overwrite", "-o", scratch / str(place), "--"]

        def lost(profiler: list[Any], seconds: int) -> float:
            return float(run([*pinned, *profiler], seconds, *SHAPES[title])["lost"])

        shares = lost(ours, MINUTE_SECONDS), lost(ours, SHORT_SECONDS), lost(spy, SHORT_SECONDS // 2)
        return f"  {title:34}" + "".join(f"{share:9.2%}" for share in shares)

    print(
        f"The share of its core that a job loses: of {MINUTE_SECONDS} s, of {SHORT_SECONDS} s, and to py-spy"
    )
    titles = list(SHAPES)
    with ThreadPoolExecutor(len(cores)) as pool:
        for first in range(0, len(titles), len(cores)):
            print(*pool.map(row, range(len(cores)), titles[first:]), sep="\n", flush=True)


def print_shares(name: str, timers: dict[str, float], seen: dict[str, float]) -> None:
    whole = sum(seen[part] for part in timers)
    cells = (f"{part} {seen[part] / whole:.1%} against {share:.1%}" for part, share in timers.items())
    print(f"  {name:8}", *cells, sep="  ")


def main(opscope: str, py_spy: str, scratch: Path) -> None:
    trace, folded = scratch / "trace", scratch / "folded"
    profilers: dict[str, list[Any]] = {
        "opscope": [opscope, "run", "-q", "-o", trace, "--"],
        "py-spy": [py_spy, "record", "--rate", "100", "--idle", "--format", "raw", "-o", folded, "--"],
    }
    print_costs(opscope, profilers["py-spy"], scratch)

    print(f"Shares of {MINUTE_SECONDS} s, against the job's own timers")
    timed = run(profilers["opscope"], MINUTE_SECONDS, 100, 1, "mixed")
    rows = json.loads(measure.run(opscope, "lines", trace, "--by", "function", "--format", "json")[1])["rows"]
    print_shares("opscope", timed["shares"], {row["function"]: row["total_ns"] for row in rows})
    timers = run(profilers["py-spy"], MINUTE_SECONDS, 100, 1, "mixed")["shares"]
    counts: dict[str, float] = collections.defaultdict(float)
    for line in folded.read_text().splitlines():
        for part in timers:
            counts[part] += int(line.rsplit(" ", 1)[1]) * (f";{part} (" in line)
    print_shares("py-spy", timers, counts)
    print(
        f"opscope wrote {measure.megabytes_in(trace) * 3600 / MINUTE_SECONDS:.1f} MB an hour, and the "
        f"process grew by {timed['grown_megabytes']:.2f} MB in the last three quarters of the run"
    )


with tempfile.TemporaryDirectory() as directory:
    main(sys.argv[1], sys.argv[2], Path(directory))
