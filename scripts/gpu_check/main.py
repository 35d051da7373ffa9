"""Checks opscope's CUDA back end on this machine's GPU, and measures what it adds to a launch."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import checks


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument("tree", type=Path, help="an installed or built opscope")
    parser.add_argument("--only", help=f"some of {','.join(check.__name__ for check in checks.ALL)}")
    parser.add_argument(
        "--out", type=Path, help="where the traces and logs stay (default: a new temporary directory)"
    )
    parser.add_argument("--device", default="cuda", help=argparse.SUPPRESS)
    options = parser.parse_args()
    unknown = set((options.only or "").split(",")) - {"", *(check.__name__ for check in checks.ALL)}
    if unknown:
        parser.error(f"there is no check named {unknown.pop()}")
    if not (options.tree / "bin/opscope").exists():
        parser.error(f"{options.tree} has no bin/opscope; make it with `scripts/gpu-check --pack`")
    return options


def main() -> int:
    started = time.monotonic()
    options = parse_arguments()
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    out = Path(tempfile.mkdtemp(prefix="gpu-check-", dir=options.out))
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    tree = options.tree.resolve()
    first = checks.Bench(tree, options.device, out)
    try:
        print(first.call(tree / "bin/opscope", "doctor", "--python", sys.executable), flush=True)
        facts = first.run_alone("facts")
        # The adapter is built now, so that no check waits for it.
        first.call(tree / "bin/opscope", "run", "-o", "start", "--", sys.executable, "-c", "import torch")
    except checks.Failure as failure:
        print(
            f"gpu-check: it cannot start; it needs PyTorch with a GPU: {str(failure).splitlines()[-1]}",
            file=sys.stderr,
        )
        return 2
    print(f"On {facts['device']}. Traces and logs are in {out}.\n")
    chosen = [check for check in checks.ALL if not options.only or check.__name__ in options.only.split(",")]
    failed = 0
    for check in chosen:
        bench = checks.Bench(tree, options.device, out / check.__name__)
        bench.facts = facts
        bench.directory.mkdir()
        try:
            verdict = f"ok    {check.__name__:10} {check(bench)}"
        except (checks.Failure, LookupError, ValueError) as failure:
            verdict = f"FAIL  {check.__name__:10} {type(failure).__name__}: {failure}"
            failed += 1
        print(verdict, flush=True)
    print(f"\nIt took {time.monotonic() - started:.0f} s.\n{len(chosen) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
