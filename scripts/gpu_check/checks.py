"""What gpu-check checks. Each gives a line of what it saw, or raises Failure."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

# No command may run past this, so that the whole check takes under eight minutes.
DEADLINE = time.monotonic() + 450


class Failure(Exception):
    pass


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
            words, cwd=self.directory, env=env, stdout=pipe, stderr=pipe, text=True, start_new_session=True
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
            print("$", *command, f"\n{errors}", file=log)
        require(process.returncode == status, f"status {process.returncode}: {errors[-1500:]}")
        return output

    def record_command(self, *arguments: object) -> list[str]:
        return [
            str(self.tree / "bin/opscope"),
            "run",
            "-o",
            "trace",
            "--",
            *self.workload,
            *map(str, arguments),
        ]

    def record(self, *arguments: object) -> Any:
        return json.loads(self.call(*self.record_command(*arguments)).splitlines()[-1])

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


def counts(bench: Bench) -> str:
    bench.record("negate", 20_000)
    kernel = bench.kernel("neg")
    require(kernel["count"] == 20_000, f"{kernel['count']} of 20000 kernels")
    require(kernel["grid"] and kernel["block"] and kernel["registers"], f"no geometry: {kernel}")
    require(
        bench.rows("ops")["aten::neg_"]["device_ns"] == kernel["total_ns"],
        "aten::neg_ lacks some of its kernels",
    )
    bench.require_whole()
    return (
        "20000 of 20000 kernels, all under aten::neg_; clocks disagree by "
        f"{bench.ask('ops')['quality']['clock_skew_ns']} ns"
    )


def durations(bench: Bench) -> str:
    events_ms = bench.record("timed")
    kernel = bench.kernel("spin")
    require(kernel["count"] == len(events_ms), f"{kernel['count']} of {len(events_ms)} kernels")
    # The first launch loads the kernel between its two events.
    pairs = (kernel["min_ns"] / 1e6, min(events_ms)), (kernel["max_ns"] / 1e6, events_ms[-1])
    seen = ", ".join(f"{ours:.3f} ms against {theirs:.3f}" for ours, theirs in pairs)
    require(all(abs(ours - theirs) <= 0.02 + 0.005 * theirs for ours, theirs in pairs), seen)
    return f"against CUDA events: {seen}"


def eager(bench: Bench) -> str:
    bench.record("train")
    answer, ops, layers = bench.ask("ops"), bench.rows("ops"), bench.rows("ops", "--by", "module")
    require(
        answer["device_ns"] > 0 and answer["unlaunched_device_ns"] == 0,
        f"{answer['unlaunched_device_ns']} ns has no launch",
    )
    share = sum(row["self_device_ns"] for row in answer["rows"] if row["kind"] == "op") / answer["device_ns"]
    require(share > 0.99, f"operators have {share:.1%} of the device's time")
    require(
        ops["aten::addmm"]["device_ns"] > 0 and ops["AddmmBackward0"]["device_ns"] > 0,
        "a linear layer has no kernel",
    )
    require(layers["Sequential.0"]["backward_device_ns"] > 0, "the first layer has no backward kernel")
    require(len(bench.ask("steps")["rows"]) == 10, "there are not 10 steps")
    bench.require_whole()
    return f"{share:.1%} of the device's time is under an operator"


def graph(bench: Bench) -> str:
    bench.run_alone("graph", 25)
    for trace in ("first", "second"):
        kernel, total_ns = bench.kernel("neg", trace), bench.ask("ops", trace=trace)["device_ns"]
        require(kernel["count"] == 25, f"{trace} recording: {kernel['count']} of 25 replays")
        ops = {**bench.rows("ops", trace=trace), **bench.rows("ops", "--by", "module", trace=trace)}
        device_ns = {
            name: ops.get(name, {}).get("device_ns", 0)
            for name in ("captured", "replay", "aten::neg_", "Sequential.0")
        }
        # PyTorch sets the generator's state with kernels of its own before a replay.
        is_right = device_ns["replay"] == total_ns and device_ns["captured"] >= 0.7 * total_ns
        is_right = (
            is_right and device_ns["aten::neg_"] == kernel["total_ns"] and device_ns["Sequential.0"] > 0
        )
        require(is_right, f"{trace} recording: of {total_ns} ns, {device_ns}")
        bench.require_whole(trace)
    return "25 replays went to the scopes of the capture and to their launches, in both recordings"


def workers(bench: Bench) -> str:
    bench.record("train_with_workers")
    [rank] = bench.ask("summary")["ranks"]
    require(
        rank["steps"] == 24 and len(rank["devices"]) == 1,
        f"{rank['steps']} of 24 steps, on {len(rank['devices'])} devices",
    )
    require(not list(bench.directory.glob("trace/*.pool")), "pools were left")
    bench.require_whole()
    return "24 steps with forked workers, and a complete trace"


def kill(bench: Bench) -> str:
    bench.call(*bench.record_command("killed", 5000), status=-signal.SIGKILL)
    count, busy = bench.kernel("neg")["count"], bench.kernel("spin")["count"]
    require(count == 5000 and not bench.ask("tasks")["quality"]["complete"], f"{count} of 5000 kernels")
    require(busy >= 500, f"only {busy} of the 1000 kernels that kept it busy until the kill")
    return f"5000 of 5000 kernels after SIGKILL, and {busy} of the 1000 that kept it busy until then"


def memory(bench: Bench) -> str:
    bench.call(*bench.record_command("leak"), env={**os.environ, "OPSCOPE_MEMORY": "on"})
    device = 0 if bench.facts["real"] else None
    growing = [row["growing"] for row in bench.ask("memory")["rows"] if row["device"] == device]
    found = [(place["scope"], place["bytes_per_step"]) for places in growing for place in places]
    require(found == [("leaking", 1 << 19)], f"what grows: {found}")
    return "a leak of 512 KB a step is traced to its scope"


def hang(bench: Bench) -> str:
    def stuck_in() -> list[str]:
        launches = bench.ask("status")["processes"][0]["unfinished_launches"]
        return [launch["within"] for launch in launches[:1]]

    with bench.started(*bench.record_command("hang", 100)) as job:
        assert job.stdout is not None
        pid = int(job.stdout.readline())
        try:
            time.sleep(2.5)
            while_it_hangs = stuck_in()
        finally:
            os.kill(pid, signal.SIGKILL)
        job.communicate()
    require(
        while_it_hangs == stuck_in() == ["hanging"],
        f"unfinished: {while_it_hangs}, and after the kill {stuck_in()}",
    )
    return "status names its launch, while it hangs and after SIGKILL"


def clash(bench: Bench) -> str:
    require(bench.record("clash", 1000) == 1, "the program's result changed")
    answer = bench.ask("ops")
    require(bench.rows("ops")["aten::neg_"]["count"] >= 1000, "the host's operators are missing")
    kept, quality = bench.kernel("neg")["count"], answer["quality"]
    lost = quality["dropped"] + quality["skipped"]
    require(kept + lost >= 1000, f"{kept} kernels were kept, and only {lost} counted as lost")
    return (
        f"beside torch.profiler, {kept} of 1000 kernels were kept and {lost} counted as "
        f"lost; {quality['notes']}"
    )


def cost(bench: Bench) -> str:
    runs: dict[str, list[list[float]]] = {"opscope": [], "torch.profiler": []}
    for _ in range(3 if bench.facts["real"] else 1):
        shutil.rmtree(bench.directory / "cost", ignore_errors=True)
        for name, figures in runs.items():
            figures.append(bench.run_alone("cost", name))
        require(bench.kernel("neg", "cost")["count"] >= 6000, "the timed kernels were not recorded")
        bench.require_whole("cost")
    added = {
        name: [statistics.median(run[at] - run[0] for run in figures) for at in (1, 2)]
        for name, figures in runs.items()
    }
    plain = statistics.median(run[0] for figures in runs.values() for run in figures)
    ratio = added["opscope"][0] / max(added["torch.profiler"][0], 1e-9)
    seen = "; ".join(
        f"{name} adds {on:.2f} µs, and {after:.2f} after its stop" for name, (on, after) in added.items()
    )
    goal = (
        "the goal of 0.5 is " + ("met" if ratio <= 0.5 else "MISSED")
        if bench.facts["real"]
        else "no GPU's figure"
    )
    return f"a launch takes {plain:.2f} µs; {seen}; ratio {ratio:.2f}: {goal}"


ALL: list[Callable[[Bench], str]] = [
    counts,
    durations,
    eager,
    graph,
    workers,
    memory,
    kill,
    clash,
    cost,
    hang,
]
