"""What requests cost to record and to read.

Usage: serving.py BUILD
"""

import importlib
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import measure

BUILD = Path(sys.argv[1])
PAIRS, TOKENS = 500, 8


def print_generate(scratch: Path) -> None:
    """With no operators, layers or stacks, so that only steps and requests are paid for.

    Processes differ by percents in how their memory happens to lie. So one process takes turns with and
    without opscope's wrappers, and the CPU time of opscope's threads is added. GPT-2's own turns vary by
    more than the cost, so that is measured on a narrow model that has as many layers.
    """
    # Only now, as a child's peak of memory starts at its parent's.
    opscope: Any = importlib.import_module("opscope")
    torch: Any = importlib.import_module("torch")
    library: Any = importlib.import_module("transformers")
    torch.set_num_threads(1)
    places = [
        (torch.nn.Module, "_call_impl"),
        (library.GenerationMixin, "generate"),
        (library.GenerationMixin, "_has_unfinished_sequences"),
        (library.StoppingCriteriaList, "__call__"),
    ]
    plain, prompt = [getattr(*place) for place in places], torch.ones((4, 8), dtype=torch.long)

    def seconds(model: Any, functions: list[Any]) -> float:
        for place, function in zip(places, functions, strict=True):
            setattr(*place, function)
        start = time.thread_time()
        model.generate(
            prompt, attention_mask=prompt, max_new_tokens=TOKENS, min_new_tokens=TOKENS, pad_token_id=0
        )
        return time.thread_time() - start

    def of_other_threads() -> float:
        return time.process_time() - time.thread_time()

    def gpt2(**shape: int) -> Any:
        return library.GPT2LMHeadModel(library.GPT2Config(**shape, bos_token_id=0, eos_token_id=0)).eval()

    whole, narrow = gpt2(), gpt2(n_embd=128, n_head=4, vocab_size=4096)
    whole_seconds = statistics.median(seconds(whole, plain) for _ in range(7))
    with opscope.record(scratch / "generate", kinds="user", stacks=False):
        wrapped = [getattr(*place) for place in places]
        start, before = time.perf_counter(), of_other_threads()
        turns = [
            [seconds(narrow, functions) for functions in (wrapped, plain)[::way]][::way]
            for way in (1, -1) * (PAIRS // 2)
        ]
        beside = (of_other_threads() - before) / (time.perf_counter() - start)
    assert len(opscope.open(scratch / "generate").requests()["rows"]) == 4 * PAIRS
    added = [a - b for a, b in turns]
    medians = sorted(statistics.median(random.choices(added, k=PAIRS)) for _ in range(1000))
    middle, low, high = (
        1e6 * time_s / TOKENS for time_s in (statistics.median(added), medians[25], medians[974])
    )
    print(f"Steps and requests add {middle:.0f} µs to a token (95%: {low:.0f} to {high:.0f}),", end=" ")
    print(f"and opscope's threads use {beside:.2%} of a core")
    for title, call_seconds in (("narrow", statistics.median(b for _, b in turns)), ("124M", whole_seconds)):
        share = statistics.median(added) / call_seconds + beside
        print(f"  {share:.2%} of the {title} GPT-2, at {1e3 * call_seconds / TOKENS:.1f} ms a token")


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
