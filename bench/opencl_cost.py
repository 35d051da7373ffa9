"""What an OpenCL launch costs under `opscope run`, beside plain OpenCL event profiling, in turns."""

from __future__ import annotations

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

BASELINE = "event profiling"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("opscope", type=Path, help="the built opscope program")
    parser.add_argument("launches", type=Path, help="the built opencl_launches program")
    parser.add_argument("--rounds", type=int, default=61)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as trace:
        ways = {
            "no profiling": [options.launches],
            BASELINE: [options.launches, "profile"],
            "opscope run": [options.opscope, "run", "-q", "-o", trace, "--overwrite", "--", options.launches],
        }
        costs: dict[str, list[list[int]]] = {name: [] for name in ways}
        for _ in range(options.rounds):
            for name in random.sample(list(ways), len(ways)):
                launches, *cost = map(int, subprocess.check_output(ways[name]).split())
                costs[name].append(cost)
            tasks = json.loads(subprocess.check_output([options.opscope, "tasks", trace, "--format", "json"]))
            if sum(row["count"] for row in tasks["rows"]) != launches:
                sys.exit(f"the recording lost tasks: {tasks['quality']}")
    medians = {name: [statistics.median(column) for column in zip(*rows)] for name, rows in costs.items()}
    print(f"An OpenCL launch: the median of {options.rounds} runs of {launches}")
    for name, (wall_ns, cpu_ns) in medians.items():
        wall, cpu = wall_ns / medians[BASELINE][0], cpu_ns / medians[BASELINE][1]
        print(f"  {name:16} wall {wall_ns:6.0f} ns {wall:5.2f} x   all threads {cpu_ns:6.0f} ns {cpu:5.2f} x")


if __name__ == "__main__":
    main()
