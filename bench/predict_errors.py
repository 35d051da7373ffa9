"""How far `whatif` is from changes that are then really made, and what it costs.

Usage: predict_errors.py BUILD [TRACES...]

A job runs in phases: as it is, with a change, as it is, with the next change. Each prediction is made
from the phase before its change alone. TRACES are replayed with no change.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import measure

STEPS, SETTLING_STEPS = 30, 4
BUILD = Path(sys.argv[1])
OPSCOPE = BUILD / "bin/opscope"
JOBS = Path(__file__).with_name("predict") / "torch_jobs.py"
TWO_RANKS = [
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr",
    "127.0.0.1",
    "--nproc-per-node",
    "2",
]


class Job(NamedTuple):
    command: list[Any]
    settings: dict[str, float]
    changes: dict[str, dict[str, float]]  # the flags of `whatif`, and the settings that make the change


ALL = {
    "PyTorch on the CPU": Job(
        [sys.executable, JOBS, "alone"],
        {"decode": 10, "augment": 20, "products": 12, "metric": 15, "item": 1},
        {
            "--scale augment=0.25": {"augment": 5},
            "--scale augment=2": {"augment": 40},
            "--scale metric=0": {"metric": 0},
            "--scale aten::bmm=0.5": {"products": 6},
            "--without input": {"decode": 0},
            "--without sync": {"item": 0},
            "--without input --scale metric=0.5": {"decode": 0, "metric": 7.5},
        },
    ),
    "a worker that lags": Job(
        [sys.executable, JOBS, "workers"],
        {"decode": 70, "model": 30},
        {
            "--scale model=0.5": {"model": 15},
            "--scale decode=0.7": {"decode": 49},
            "--scale decode=0.1": {"decode": 7},
            "--without input": {"decode": 0},
        },
    ),
    "a worker that keeps up": Job(
        [sys.executable, JOBS, "workers"],
        {"decode": 35, "model": 60},
        {"--scale model=0.25": {"model": 15}, "--scale decode=0.5": {"decode": 17.5}},
    ),
    "two ranks": Job(
        [sys.executable, *TWO_RANKS, JOBS, "ranks"],
        {"prepare": 40, "log": 10, "reshuffle": 40},
        {
            "--without straggler": {"reshuffle": 10},
            "--scale log=0": {"log": 0},
            "--scale log=6": {"log": 60},
            "--scale reshuffle=0": {"reshuffle": 0},
            "--scale prepare=0.5": {"prepare": 20},
        },
    ),
    "two OpenCL queues": Job(
        [BUILD / "bench/opencl_queues"],
        {"prepare": 10, "wide": 40, "narrow": 15, "merge": 10, "finish": 1},
        {
            "--scale narrow=0.5": {"narrow": 7.5},
            "--scale narrow=4": {"narrow": 60},
            "--scale wide=0.5": {"wide": 20},
            "--scale wide=0.1": {"wide": 4},
            "--scale class:compute=0.5": {"wide": 20, "narrow": 7.5, "merge": 5},
            "--without sync": {"finish": 0},
        },
    ),
}


def ask(*words: Any) -> Any:
    return json.loads(measure.run(OPSCOPE, *words, "--format", "json")[1])


def errors_of(title: str, job: Job, trace: Path) -> list[float]:
    phases = [own for change in job.changes.values() for own in (job.settings, {**job.settings, **change})]
    words = [",".join(f"{key}={value}" for key, value in own.items()) for own in phases]
    measure.run(OPSCOPE, "run", "-q", "--overwrite", "-o", trace, "--", *job.command, str(STEPS), *words)
    errors = []
    for number, flags in enumerate(job.changes):
        before, after = (
            f"{at * STEPS + SETTLING_STEPS}:{(at + 1) * STEPS - 2}" for at in (2 * number, 2 * number + 1)
        )
        answer = ask("whatif", trace, "--steps", before, *flags.split())
        real_ns = statistics.median(
            row["duration_ns"] for row in ask("steps", trace, "--steps", after)["rows"]
        )
        # A refusal counts as wholly wrong.
        predicted_ns = answer["predicted_ns"] or 0
        errors.append(abs(predicted_ns / real_ns - 1))
        times = (f"{time_ns / 1e6:6.1f}" for time_ns in (answer["measured_ns"], predicted_ns, real_ns))
        print(f"  {title:23} {flags:35}", *times, f"{errors[-1]:6.1%}", sep="  ", flush=True)
    return errors


def print_replay_errors(traces: list[str]) -> None:
    errors = {}
    for trace in traces:
        done = subprocess.run(
            [OPSCOPE, "whatif", trace, "--format", "json"], capture_output=True, check=False
        )
        if done.returncode == 0 and (error := json.loads(done.stdout)["replay_error"]) is not None:
            errors[trace] = abs(error)
    refused = [Path(trace).name for trace, error in errors.items() if error > 0.05]
    print(
        f"Replays of {len(errors)} traces: the median is {statistics.median(errors.values()):.2%} off,",
        end=" ",
    )
    print(
        f"and the worst that is accepted {max(e for e in errors.values() if e <= 0.05):.2%}. Refused:",
        *refused,
    )


def print_costs(scratch: Path) -> None:
    print("Time and memory beside `summary`")
    for events in (5_000_000, 50_000_000):
        trace = scratch / str(events)
        measure.run(BUILD / "bench/long_trace", trace, str(events))
        costs = {
            verb: measure.median([measure.run(OPSCOPE, verb, trace, *flags)[0] for _ in range(3)])
            for verb, *flags in (["summary"], ["path"], ["whatif", "--scale", "class:compute=0.5"])
        }
        cells = (
            f"{verb} {cost.seconds:.2f} s ({cost.seconds / costs['summary'].seconds:.2f} x), "
            f"{cost.peak_megabytes:.0f} MB"
            for verb, cost in costs.items()
        )
        print(f"  {events:11,} events", *cells, sep="  ")


def main(scratch: Path) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    print("The median step in ms: measured, predicted, and after the real change; and the error")
    errors = [error for title, job in ALL.items() for error in errors_of(title, job, scratch / "trace")]
    print(
        f"{len(errors)} changes: the median error is {statistics.median(errors):.1%}, "
        f"and the worst {max(errors):.1%}"
    )
    if sys.argv[2:]:
        print_replay_errors(sys.argv[2:])
    print_costs(scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
