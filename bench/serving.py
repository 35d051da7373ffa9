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
TOKENS = 4
# With how many pairs of turns each takes.
MODELS: list[tuple[str, dict[str, int], int]] = [
    ("GPT-2 (124M)", {}, 160),
    ("A narrow GPT-2", {"n_embd": 128, "n_head": 4, "vocab_size": 4096}, 400),
]


def print_generate(scratch: Path) -> None:
    """With no operators, layers or stacks, so that only steps and requests are paid for.

    Processes differ by percents in how their memory happens to lie. So one process takes turns with and
    without opscope's wrappers, and the CPU time of opscope's threads is added. Matrix products vary by far
    more than the cost, and opscope has no part in them, so the turns are compared without their time.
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
    in_products = [0.0]

    def timed(product: Any) -> Any:
        def call(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = product(*arguments)
            in_products[0] += time.perf_counter() - start
            return result

        return call

    torch.addmm, torch.nn.functional.linear = timed(torch.addmm), timed(torch.nn.functional.linear)

    def seconds(model: Any, functions: list[Any]) -> tuple[float, float]:
        """In all, and outside the products."""
        for place, function in zip(places, functions, strict=True):
            setattr(*place, function)
        in_products[0], start = 0, time.perf_counter()
        model.generate(
            prompt, attention_mask=prompt, max_new_tokens=TOKENS, min_new_tokens=TOKENS, pad_token_id=0
        )
        taken = time.perf_counter() - start
        return taken, taken - in_products[0]

    def of_other_threads() -> float:
        return time.process_time() - time.thread_time()

    with opscope.record(scratch / "generate", kinds="user", stacks=False):
        wrapped = [getattr(*place) for place in places]
        for title, shape, pairs in MODELS:
            model = library.GPT2LMHeadModel(
                library.GPT2Config(**shape, bos_token_id=0, eos_token_id=0)
            ).eval()
            start, before = time.perf_counter(), of_other_threads()
            turns = [
                [seconds(model, functions) for functions in (wrapped, plain)[::way]][::way]
                for way in (1, -1) * (pairs // 2)
            ]
            beside = (of_other_threads() - before) / (time.perf_counter() - start)
            added = [a[1] - b[1] for a, b in turns]
            medians = sorted(statistics.median(random.choices(added, k=pairs)) for _ in range(1000))
            whole = statistics.median(b[0] for _, b in turns)
            middle, low, high = (
                time_s / whole + beside for time_s in (statistics.median(added), medians[25], medians[974])
            )
            print(f"{title}, at {1e3 * whole / TOKENS:.1f} ms a token: steps and requests add", end=" ")
            print(f"{middle:.2%} (95%: {low:.2%} to {high:.2%}), of which opscope's threads are {beside:.2%}")
    assert len(opscope.open(scratch / "generate").requests()["rows"]) == 4 * sum(model[2] for model in MODELS)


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
