"""How often `opscope diff` raises a false alarm, and how often it catches and names a 20% slowdown."""

import argparse
import importlib
import json
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

JOB = Path(__file__).with_name("diff_job.py")
SIDES = {"base": [], "same": [], "slower": ["--slower"]}


def record_afresh(opscope: str, trace: Path, side: str) -> None:
    subprocess.run([opscope, "run", "-q", "-o", trace, "--", sys.executable, JOB, *SIDES[side]], check=True)


def record_in_fork(trace: Path, side: str) -> None:
    """Importing PyTorch takes most of a run's time, and this does it once."""
    job, package = importlib.import_module(JOB.stem), importlib.import_module("opscope")
    importlib.import_module("torch._dynamo")

    def run() -> None:
        with package.record(trace):
            job.train(side == "slower")

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    child.join()
    if child.exitcode != 0:
        sys.exit(f"{trace}: the run failed")


def record(opscope: str, directory: Path, rounds: int, forks: bool) -> None:
    """Each run is a process of its own. The order turns round, and rounds that are there already stay."""
    directory.mkdir(parents=True, exist_ok=True)
    for number in range(rounds):
        for side in ("same", "base", "slower")[:: 1 if number % 2 else -1]:
            trace = directory / f"{side}-{number}"
            if trace.exists():
                continue
            if forks:
                record_in_fork(trace, side)
            else:
                record_afresh(opscope, trace, side)


def compare(opscope: str, directory: Path, side: str, numbers: range) -> Any:
    traces = {name: [f"{directory}/{name}-{number}" for number in numbers] for name in ("base", side)}
    flags = ["--fail-above", "5", "--format", "json", *(["--paired"] if len(numbers) > 1 else [])]
    command = [opscope, "diff", "--base", *traces["base"], "--new", *traces[side], *flags]
    return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("opscope")
    parser.add_argument("--runs", type=int, default=16, help="a side, in each comparison")
    parser.add_argument("--comparisons", type=int, default=20)
    parser.add_argument("--keep", type=Path, help="a directory for the traces")
    parser.add_argument("--fork", action="store_true", help="import PyTorch once; needs the opscope package")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        directory = given.keep or Path(scratch)
        record(given.opscope, directory, given.runs * given.comparisons, given.fork)
        print("runs a side  comparisons  gate fails  any row changed  caught  caught and named")
        steps_ns = []
        for runs in sorted({min(runs, given.runs) for runs in (1, 3, 5, 10, given.runs)}):
            groups = [
                range(at, at + runs) for at in range(0, given.runs * given.comparisons - runs + 1, runs)
            ]
            same = [compare(given.opscope, directory, "same", group) for group in groups]
            slower = [compare(given.opscope, directory, "slower", group) for group in groups]
            alarms = sum(answer["regression"] for answer in same)
            changed = sum(any(row["verdict"] != "same" for row in answer["rows"]) for answer in same)
            caught = [answer for answer in slower if answer["regression"]]
            named = sum(answer["causes"][0]["name"] == "augment" for answer in caught if answer["causes"])
            print(f"{runs:11}  {len(groups):11}  {alarms:10}  {changed:15}  {len(caught):6}  {named:16}")
            steps_ns = [time_ns for answer in same for time_ns in answer["base"]["samples_ns"]]
        low, middle, high = min(steps_ns), statistics.median(steps_ns), max(steps_ns)
        print("The base's runs had steps from", end=" ")
        print(f"{low / 1e6:.1f} to {high / 1e6:.1f} ms, with a median of {middle / 1e6:.1f}.")


if __name__ == "__main__":
    main()
