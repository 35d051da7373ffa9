"""What `opscope run` adds to torch_cost.py's model with no option, once its first minute is over.

Usage: default_jobs.py OPSCOPE

Plain and recorded copies of the job take turns on one core, and each is stopped between its turns. So all
that opscope's threads use is taken from the job that they record.
"""

from __future__ import annotations

import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

PAIRS, ROUNDS, STEPS_A_TURN, FIRST_SECONDS = 8, 30, 60, 60


def serve() -> None:
    from torch_cost import training_step

    # glibc's locks are cheaper until a process has a second thread, as any with a GPU or a data loader has.
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    step = training_step()
    end = time.monotonic() + FIRST_SECONDS
    while time.monotonic() < end:
        step()
    print(os.getpid(), flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        for _ in range(STEPS_A_TURN):
            step()
        print(time.perf_counter() - start, flush=True)


class Job:
    def __init__(self, *launcher: str | Path) -> None:
        command = [*launcher, sys.executable, __file__]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.pid = 0
        self.seconds: list[float] = []

    def line(self) -> str:
        assert self.process.stdout is not None
        return str(self.process.stdout.readline())

    def await_start(self) -> None:
        self.pid = int(self.line())
        os.kill(self.pid, signal.SIGSTOP)
        for thread in Path(f"/proc/{self.pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), {max(os.sched_getaffinity(0))})

    def take_turn(self) -> None:
        os.kill(self.pid, signal.SIGCONT)
        print(file=self.process.stdin, flush=True)
        self.seconds.append(float(self.line()))
        os.kill(self.pid, signal.SIGSTOP)

    def end(self) -> None:
        os.kill(self.pid, signal.SIGCONT)
        self.process.communicate()


def bytes_under(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*.opscope"))


def main(opscope: str, scratch: Path) -> None:
    plain = [Job() for _ in range(PAIRS)]
    recorded = [Job(opscope, "run", "-q", "-o", scratch / str(pair), "--") for pair in range(PAIRS)]
    jobs = plain + recorded
    for job in jobs:
        job.await_start()
    bytes_before = bytes_under(scratch)
    order = random.Random(0)
    for _ in range(ROUNDS):
        for job in order.sample(jobs, len(jobs)):
            job.take_turn()
    written = bytes_under(scratch) - bytes_before
    for job in jobs:
        job.end()

    def added(rounds: list[int], ours: list[Job], theirs: list[Job]) -> float:
        with_it, without = (sum(job.seconds[at] for job in side for at in rounds) for side in (ours, theirs))
        return with_it / without - 1

    # Copies of one job differ by how their memory happens to lie, so they are drawn anew as the rounds are.
    rounds = list(range(ROUNDS))
    draws = [
        added(
            order.choices(rounds, k=ROUNDS), order.choices(recorded, k=PAIRS), order.choices(plain, k=PAIRS)
        )
        for _ in range(2000)
    ]
    low, *_, high = statistics.quantiles(draws, n=40)
    print(f"Added: {added(rounds, recorded, plain):+.1%}, with a 95% interval of {low:+.1%} to {high:+.1%}")
    for name, side in (("plain", plain), ("recorded", recorded)):
        print(
            f"  a {name} step:",
            *(f"{statistics.mean(job.seconds) / STEPS_A_TURN * 1e3:.2f} ms" for job in side),
        )
    print(f"  on disk: {written / sum(sum(job.seconds) for job in recorded) * 86400 / 1e6:.0f} MB a day")


if __name__ == "__main__":
    if sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            main(sys.argv[1], Path(folder))
    else:
        serve()
