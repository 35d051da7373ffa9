"""What a check of gpu-check has to work with."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# No command may run past this, so that the whole check takes under ten minutes.
DEADLINE = time.monotonic() + 540


class Failure(Exception):
    pass


class Skipped(Exception):
    """The machine lacks what the check needs."""


def require(holds: object, what: str) -> None:
    if not holds:
        raise Failure(what)


class Bench:
    """One check's directory, and the ways to run things in it."""

    def __init__(self, tree: Path, device: str, directory: Path) -> None:
        self.tree, self.directory = tree, directory
        self.workload = [sys.executable, str(Path(__file__).with_name("workloads.py")), device]
        self.facts: dict[str, Any] = {}

    @contextlib.contextmanager
    def started(self, *command: object, env: dict[str, str] | None = None) -> Iterator[subprocess.Popen[str]]:
        """Its whole process group is killed when its time is up, and at the end."""
        seconds = min(150, DEADLINE - time.monotonic())
        require(seconds > 0, "there was no time left for it")
        words, pipe = [str(word) for word in command], subprocess.PIPE
        with subprocess.Popen(
            words,
            cwd=self.directory,
            env=env,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            text=True,
            start_new_session=True,
        ) as process:

            def end() -> None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

            timer = threading.Timer(seconds, end)
            timer.start()
            try:
                yield process
                require(not timer.finished.is_set(), f"it was still running after {seconds:.0f} s")
            finally:
                timer.cancel()
                end()

    def call(self, *command: object, status: int = 0, env: dict[str, str] | None = None) -> str:
        with self.started(*command, env=env) as process:
            output, errors = process.communicate()
        with (self.directory / "log").open("a") as log:
            print("$", *command, f"\n{output[-2000:]}\n{errors}", file=log)
        require(process.returncode == status, f"status {process.returncode}: {errors[-1500:]}")
        return output

    def record_command(self, *arguments: object, trace: str = "trace", flags: str = "") -> list[str]:
        run = [str(self.tree / "bin/opscope"), "run", "-o", trace, *flags.split(), "--"]
        return [*run, *self.workload, *map(str, arguments)]

    def record(self, *arguments: object, trace: str = "trace", flags: str = "") -> Any:
        return json.loads(
            self.call(*self.record_command(*arguments, trace=trace, flags=flags)).splitlines()[-1]
        )

    def need(self, module: str = "") -> None:
        """A real GPU, and the module if one is named."""
        if not self.facts["real"]:
            raise Skipped("it needs a real GPU")
        if module and importlib.util.find_spec(module) is None:
            raise Skipped(f"{module} is not installed")

    def run_alone(self, *arguments: object) -> Any:
        """Not under `opscope run`. The workload may load opscope itself."""
        path = os.pathsep.join(
            filter(None, [os.environ.get("PYTHONPATH"), str(self.tree / "lib/opscope/python")])
        )
        return json.loads(
            self.call(*self.workload, *arguments, env={**os.environ, "PYTHONPATH": path}).splitlines()[-1]
        )

    def ask(self, verb: str, *flags: str, trace: str = "trace") -> Any:
        return json.loads(self.call(self.tree / "bin/opscope", verb, trace, *flags, "--format", "json"))

    def rows(self, verb: str, *flags: str, trace: str = "trace") -> dict[str, Any]:
        return {row["name"]: row for row in self.ask(verb, *flags, trace=trace)["rows"]}

    def kernel(self, which: str, trace: str = "trace") -> Any:
        found = [row for name, row in self.rows("tasks", trace=trace).items() if self.facts[which] in name]
        require(len(found) == 1, f"{len(found)} kernels are named *{self.facts[which]}*")
        return found[0]

    def require_whole(self, trace: str = "trace") -> None:
        quality = self.ask("ops", trace=trace)["quality"]
        require(quality["complete"] and not quality["losses"] and not quality["notes"], f"quality: {quality}")
