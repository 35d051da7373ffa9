"""What requests cost to record and to read.

Usage: serving.py BUILD
"""

import contextlib
import importlib
import multiprocessing
import os
import signal
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import measure

BUILD = Path(sys.argv[1])
PAIRS, TURNS, TOKENS = 24, 20, 16


def print_generate(scratch: Path) -> None:
    """With no operators, layers or stacks, so that only steps and requests are paid for.

    A recorded and a plain fork take turns on one core, and each is stopped between its turns. Forks
    differ by how their memory happens to lie, so the interval is over many pairs of them.
    """
    # Only now, as a child's peak of memory starts at its parent's.
    opscope: Any = importlib.import_module("opscope")
    torch: Any = importlib.import_module("torch")
    library: Any = importlib.import_module("transformers")
    torch.set_num_threads(1)
    shape = library.GPT2Config(
        n_layer=4, n_embd=256, n_head=4, vocab_size=4096, bos_token_id=0, eos_token_id=0
    )
    model, prompt = library.GPT2LMHeadModel(shape).eval(), torch.ones((4, 8), dtype=torch.long)

    def seconds() -> float:
        start = time.perf_counter()
        model.generate(prompt, max_new_tokens=TOKENS, min_new_tokens=TOKENS, pad_token_id=0)
        return time.perf_counter() - start

    def serve(pipe: Any, is_recorded: bool) -> None:
        # glibc's locks are cheaper until a process has a second thread, as any server has.
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        recording = opscope.record(scratch / "generate", overwrite=True, kinds="user", stacks=False)
        with recording if is_recorded else contextlib.nullcontext():
            while pipe.recv():
                pipe.send(seconds())

    def take_turn(process: Any, pipe: Any) -> float:
        os.kill(process.pid, signal.SIGCONT)
        pipe.send(True)
        taken: float = pipe.recv()
        os.kill(process.pid, signal.SIGSTOP)
        return taken

    def compare_pair() -> tuple[float, float]:
        forks = []
        for is_recorded in (True, False):
            ours, theirs = multiprocessing.Pipe()
            forks.append(
                (multiprocessing.get_context("fork").Process(target=serve, args=(theirs, is_recorded)), ours)
            )
            forks[-1][0].start()
            take_turn(*forks[-1])
        turns = [[take_turn(*fork) for fork in forks[::way]][::way] for way in (1, -1) * (TURNS // 2)]
        for process, pipe in forks:
            os.kill(process.pid, signal.SIGCONT)
            pipe.send(False)
            process.join()
        return statistics.median(a / b - 1 for a, b in turns), statistics.median(b for _, b in turns)

    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    seconds()
    added, plain = zip(*(compare_pair() for _ in range(PAIRS)), strict=True)
    assert len(opscope.open(scratch / "generate").requests()["rows"]) == 4 * (TURNS + 1)
    mean, reach = statistics.mean(added), 2.07 * statistics.stdev(added) / PAIRS**0.5
    print(
        f"generate, at {1e3 * statistics.median(plain) / TOKENS:.1f} ms a token: steps and requests add "
        f"{mean:.2%} (95%: {mean - reach:.2%} to {mean + reach:.2%})"
    )


def print_million(scratch: Path) -> None:
    print(measure.run(BUILD / "bench/request_cost", scratch / "million")[1], end="")
    for words in ("requests", "summary", "requests --format json"):
        command = f"exec {BUILD}/bin/opscope {words} {scratch}/million >/dev/null"
        cost = measure.run("sh", "-c", command)[0]
        print(f"A million requests, `{words}`: {cost.seconds:.1f} s, {cost.peak_megabytes:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        print_million(Path(directory))
        print_generate(Path(directory))
