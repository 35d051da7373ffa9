"""What requests cost to record and to read.

Usage: serving.py BUILD
"""

import importlib
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import measure

BUILD = Path(sys.argv[1])
TURNS, TOKENS = 150, 16


def print_generate(scratch: Path) -> None:
    """With no operators, layers or stacks, so that only steps and requests are paid for."""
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

    def recorded() -> float:
        with opscope.record(scratch / "generate", overwrite=True, kinds="user", stacks=False):
            seconds()
            return seconds()

    def plain() -> float:
        seconds()
        return seconds()

    pairs = [(recorded(), plain()) for _ in range(TURNS)]
    assert len(opscope.open(scratch / "generate").requests()["rows"]) == 8
    added = sorted(ours / bare - 1 for ours, bare in pairs)
    reach = round(0.98 * TURNS**0.5)
    token_ms = 1e3 * statistics.median(bare for _, bare in pairs) / TOKENS
    print(
        f"generate, at {token_ms:.1f} ms a token: steps and requests add "
        f"{added[TURNS // 2]:.2%} (95%: {added[TURNS // 2 - reach]:.2%} to {added[TURNS // 2 + reach]:.2%})"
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
