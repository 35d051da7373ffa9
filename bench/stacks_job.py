"""The job of stacks_cost.py. It times itself, and prints that as JSON.

Usage: stacks_job.py SECONDS DEPTH THREADS busy|waiting|mixed
"""

import hashlib
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

BLOCK = bytes(1 << 20)


def interpret() -> None:
    total = 0
    for number in range(100_000):
        total += number * number


def digest() -> None:
    for _ in range(3):
        hashlib.sha256(BLOCK).digest()


def nap() -> None:
    time.sleep(0.003)


def descend(depth: int, work: Callable[[], None]) -> None:
    if depth > 1:
        descend(depth - 1, work)
    else:
        work()


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


def cpu_seconds_with_profiler() -> float:
    """Of this process and of its parent, which is the profiler's command."""
    tasks = Path(f"/proc/{os.getppid()}/task").glob("*/schedstat")
    return time.process_time() + sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def main(seconds: float, depth: int, threads: int, kind: str) -> None:
    parts = (interpret, digest, nap) if kind == "mixed" else (interpret,)
    spent = {part.__name__: 0.0 for part in parts}
    cpu_seconds: list[float] = []
    rounds: list[float] = []
    megabytes: list[float] = []
    cpu_before, main_before = cpu_seconds_with_profiler(), time.thread_time()
    start = time.perf_counter()

    def work() -> None:
        while (now := time.perf_counter()) < start + seconds:
            if not megabytes and now > start + seconds / 4:
                megabytes.append(resident_megabytes())
            for part in parts:
                part()
                spent[part.__name__] += time.perf_counter() - now
                now = time.perf_counter()
            rounds.append(1)

    def poll() -> None:
        while time.perf_counter() < start + seconds:
            time.sleep(0.1)

    def run(target: Callable[[], None]) -> None:
        descend(depth, target)
        cpu_seconds.append(time.thread_time())

    others = [
        threading.Thread(target=run, args=(work if kind == "busy" else poll,)) for _ in range(threads - 1)
    ]
    for thread in others:
        thread.start()
    descend(depth, work)
    for thread in others:
        thread.join()
    wall_seconds = time.perf_counter() - start
    cpu_seconds.append(time.thread_time() - main_before)
    of_profiler = cpu_seconds_with_profiler() - cpu_before - sum(cpu_seconds)
    answer = {
        "lost": of_profiler / wall_seconds,
        "round_seconds": wall_seconds / len(rounds),
        "shares": {name: part / sum(spent.values()) for name, part in spent.items()},
        "grown_megabytes": resident_megabytes() - megabytes[0],
    }
    print(json.dumps(answer))


main(float(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
