"""The checks on whole models, and those that measure what recording costs."""

from __future__ import annotations

import contextlib
import random
import shutil
import statistics
import subprocess
from collections import Counter

from harness import Bench, require


def _compiled(bench: Bench, mode: str) -> str:
    bench.need("triton")
    bench.record("compiled", mode)
    steps = "--steps", "5:12"
    answer, tasks = bench.ask("ops", *steps), bench.rows("tasks", *steps)
    ops = {row["name"]: row for row in answer["rows"]}
    fused = {name: row["total_ns"] for name, row in tasks.items() if name.startswith("triton_")}
    under = {name: ops.get(name, {}).get("self_device_ns") for name in fused}
    require(fused and under == fused, f"Triton's kernels took {fused}, and their operators have {under}")
    regions_ns = sum(
        row["device_ns"]
        for name, row in ops.items()
        if name.startswith("Torch-Compiled Region") or name == "CompiledFunctionBackward"
    )
    share = regions_ns / answer["device_ns"]
    require(share > 0.8, f"the compiled regions have {share:.0%} of the device's time")
    compiling = [name for name, row in ops.items() if row["kind"] == "compile" and row["device_ns"] > 0]
    require(not compiling, f"{compiling} has device time after warm-up")
    require((answer["replayed_device_ns"] > 0) == (mode != "default"), "graphs are not as the mode has them")
    bench.require_whole()
    return f"{len(fused)} Triton kernels are under their operators, and {share:.0%} of the time under regions"


def compiled(bench: Bench) -> str:
    return _compiled(bench, "default")


def compiled_graphs(bench: Bench) -> str:
    return _compiled(bench, "reduce-overhead")


def graph_steps(bench: Bench) -> str:
    bench.need()
    bench.record("captured_steps", 30)
    steps = bench.ask("steps")["rows"]
    require(len(steps) == 3 + 1 + 30, f"{len(steps)} steps, for 3 before the capture, it, and 30 replays")
    require(all(step["compute_ns"] > 0 for step in steps[4:]), "a replay's step has no kernels")
    return "each replay of a whole captured step is a step"


def agreement(bench: Bench) -> str:
    """Steps 5 to 9 are opscope's, and five more of the same are torch.profiler's."""
    bench.need()
    theirs = bench.record("transformer_twice")
    ours = {
        name: row for name, row in bench.rows("tasks", "--steps", "5:10").items() if row["class"] != "memory"
    }
    # The two may demangle a name differently.
    counts = Counter(row["count"] for row in ours.values()), Counter(count for count, _ in theirs.values())
    total = sum(row["count"] for row in ours.values())
    require(
        total > 0 and counts[0] == counts[1], f"kernels by their counts: {counts[0]}, against {counts[1]}"
    )
    ratio = sum(row["total_ns"] for row in ours.values()) / sum(time_ns for _, time_ns in theirs.values())
    require(abs(ratio - 1) < 0.03, f"their time is {ratio:.3f} times torch.profiler's")
    return f"a transformer's {total} kernels, as torch.profiler counts them, in {ratio:.3f} times its time"


def prediction(bench: Bench) -> str:
    bench.need()
    bench.record("transformer_changed")
    predicted_ns = bench.ask("whatif", "--steps", "4:12", "--scale", "prepare=0.25")["predicted_ns"]
    before, after = (bench.ask("steps", "--steps", steps)["rows"] for steps in ("4:12", "14:24"))
    # A GPU that heats up runs the same kernels more slowly, which no prediction can know.
    kernels_ns = statistics.median(row["compute_ns"] for row in before)
    real_ns = statistics.median(row["duration_ns"] - row["compute_ns"] for row in after) + kernels_ns
    seen = f"{predicted_ns / 1e6:.2f} ms was predicted for a step that then took {real_ns / 1e6:.2f}"
    seen += ", with its kernels counted as fast as before"
    require(abs(predicted_ns / real_ns - 1) < 0.03, seen)
    return seen


def roofline(bench: Bench) -> str:
    bench.need()
    theirs = bench.record("large_product")
    row = bench.rows("roofline")["aten::mm"]
    ours = row["flops"] / row["time_ns"] * 1e9
    seen = f"{ours / 1e12:.0f} TFLOP/s against {theirs / 1e12:.0f} by CUDA events"
    require(abs(ours / theirs - 1) < 0.03, seen)
    if row["share_of_peak"] is None:
        return f"{seen}; the table has no peak for this GPU"
    kernel = next(iter(bench.rows("tasks").values()))
    require(row["bound"] == "compute" and 0 < row["share_of_peak"] <= 1, f"a large product: {row}")
    if kernel["max_ns"] > 1.25 * kernel["min_ns"]:
        return f"{seen}; a low share of the peak would pass, as the GPU's speed changed meanwhile"
    require(row["share_of_peak"] > 0.4, f"a large product: {row}")
    return f"{seen}, which is {row['share_of_peak']:.0%} of the peak"


def _turn(jobs: dict[str, subprocess.Popen[str]], order: str) -> dict[str, float]:
    """The milliseconds of each job's step."""
    times = {}
    for name in random.sample(list(jobs), len(jobs)):
        job = jobs[name]
        assert job.stdout is not None
        print(order, file=job.stdin, flush=True)
        times[name] = float(job.stdout.readline())
    return times


def model_cost(bench: Bench) -> str:
    """Copies of one job take turns. With the small batch the launches set the pace."""
    bench.need()
    plain = [*bench.workload, "transformer_in_turns"]
    flags = {
        "detailed": "--detail-for all",
        "light": "--detail-for 2s",
        "light with tasks": "--detail-for 2s --light-tasks on",
    }
    commands = {"plain": plain, "plain again": plain} | {
        name: bench.record_command("transformer_in_turns", trace=name, flags=own)
        for name, own in flags.items()
    }
    lines = []
    with contextlib.ExitStack() as stack:
        jobs = {name: stack.enter_context(bench.started(*command)) for name, command in commands.items()}
        _turn(jobs, "4 128 100")
        for batch, length, steps in ((4, 128, 10), (16, 512, 5)):
            turns = [_turn(jobs, f"{batch} {length} {steps}") for _ in range(16)][1:]
            added = [
                f"{name} {statistics.median(turn[name] / turn['plain'] - 1 for turn in turns):+.1%}"
                for name in list(jobs)[1:]
            ]
            step_ms = statistics.median(turn["plain"] for turn in turns)
            lines.append(f"{batch} × {length} tokens, {step_ms:.2f} ms a step: {', '.join(added)}")
        for job in jobs.values():
            job.communicate()
    for name in flags:
        bench.require_whole(name)
    return "; ".join(lines)


def cost(bench: Bench) -> str:
    runs: dict[str, list[list[float]]] = {"opscope": [], "torch.profiler": []}
    for _ in range(2 if bench.facts["real"] else 1):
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
    figures_seen = f"a launch takes {plain:.2f} µs; {seen}; ratio {ratio:.2f}"
    if not bench.facts["real"]:
        return f"{figures_seen}: no GPU's figure"
    require(ratio <= 0.5, f"{figures_seen}, which is over the limit of 0.5")
    return f"{figures_seen}: the goal of 0.25 is {'met' if ratio <= 0.25 else 'missed'}"
