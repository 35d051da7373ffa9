"""Checks opscope's CUDA back end on this machine's GPU, and measures what recording costs."""

from __future__ import annotations

import argparse
import os
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import checks
import model_checks
import rival_checks
from harness import Bench, Failure, Skipped

Check = Callable[[Bench], str]

# These count, and so may share the GPU. The longest come first.
TOGETHER: list[Check] = [
    model_checks.compiled,
    model_checks.compiled_graphs,
    model_checks.graph_steps,
    rival_checks.jax,
    rival_checks.proton,
    rival_checks.clash,
    rival_checks.first,
    checks.counts,
    checks.eager,
    checks.graph,
    checks.workers,
    checks.memory,
    checks.light,
]
# These measure, or hold up the whole GPU.
IN_TURN: list[Check] = [
    checks.durations,
    checks.copies,
    checks.kill,
    model_checks.agreement,
    model_checks.cost,
    model_checks.model_cost,
    model_checks.prediction,
    model_checks.roofline,
    checks.item,
    checks.replays,
    checks.nccl,
    checks.hang,
    rival_checks.nsight,
]
NAMES = [check.__name__ for check in TOGETHER + IN_TURN]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument("tree", type=Path, help="an installed or built opscope")
    parser.add_argument("--only", default=",".join(NAMES), help="some of %(default)s")
    parser.add_argument(
        "--out", type=Path, help="where the traces and logs stay (default: a new temporary directory)"
    )
    parser.add_argument("--device", default="cuda", help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.only = options.only.split(",")
    if unknown := set(options.only) - set(NAMES):
        parser.error(f"there is no check named {unknown.pop()}")
    if not (options.tree / "bin/opscope").exists():
        parser.error(f"{options.tree} has no bin/opscope; make it with `scripts/gpu-check --pack`")
    return options


class Run:
    def __init__(self, tree: Path, device: str, out: Path) -> None:
        self.tree, self.device, self.out = tree, device, out
        self.facts: dict[str, Any] = {}
        self.verdicts: dict[str, list[str]] = {"ok": [], "FAIL": [], "skip": []}

    def say(self, text: str) -> None:
        print(text, flush=True)
        with (self.out / "report.txt").open("a") as report:
            print(text, file=report)

    def start(self) -> None:
        bench, opscope = Bench(self.tree, self.device, self.out), self.tree / "bin/opscope"
        with ThreadPoolExecutor() as pool:
            # The adapter is built now, so that no check waits for it.
            building = pool.submit(bench.call, opscope, "prepare", "--python", sys.executable)
            facts = pool.submit(bench.run_alone, "facts")
            self.say(bench.call(opscope, "doctor", "--python", sys.executable))
            self.facts = facts.result()
            building.result()
        self.say(f"On {self.facts['device']}. Traces and logs are in {self.out}.\n")

    def check(self, check: Check) -> None:
        bench = Bench(self.tree, self.device, self.out / check.__name__)
        bench.facts = self.facts
        bench.directory.mkdir()
        started = time.monotonic()
        try:
            verdict, seen = "ok", check(bench)
        except Skipped as reason:
            verdict, seen = "skip", str(reason)
        except (Failure, LookupError, ValueError, TypeError, ZeroDivisionError) as failure:
            verdict, seen = "FAIL", f"{type(failure).__name__}: {failure}"
        self.verdicts[verdict].append(check.__name__)
        self.say(f"{verdict:5} {check.__name__:15} {time.monotonic() - started:3.0f} s  {seen}")

    def pack(self) -> Path:
        """The report, every log, and the traces of the checks that failed."""
        path = self.out / "gpu-check.tar.gz"
        kept = [self.out / "report.txt", *self.out.glob("log")]
        for name in (*self.verdicts["ok"], *self.verdicts["FAIL"]):
            kept += [self.out / name] if name in self.verdicts["FAIL"] else self.out.glob(f"{name}/log")
        with tarfile.open(path, "w:gz") as archive:
            for part in kept:
                archive.add(part, "gpu-check" / part.relative_to(self.out))
        return path


def main() -> int:
    started = time.monotonic()
    options = parse_arguments()
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    out = Path(tempfile.mkdtemp(prefix="gpu-check-", dir=options.out)).resolve()
    run = Run(options.tree.resolve(), options.device, out)
    try:
        run.start()
    except Failure as failure:
        cause = str(failure).splitlines()[-1]
        print(f"gpu-check: it cannot start; it needs PyTorch with a GPU: {cause}", file=sys.stderr)
        return 2
    for group, at_once in ((TOGETHER, min(len(os.sched_getaffinity(0)), 12)), (IN_TURN, 1)):
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(run.check, [check for check in group if check.__name__ in options.only]))
    passed, failed, skipped = map(len, run.verdicts.values())
    run.say(
        f"\nIt took {time.monotonic() - started:.0f} s.\n{passed} passed, {failed} failed, {skipped} skipped"
    )
    print(f"For a bug report, attach {run.pack()}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
