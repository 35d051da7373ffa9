"""The checks that other profilers get all that they would get without opscope."""

from __future__ import annotations

import shutil

from harness import Bench, Failure, Skipped, require


def _beside(bench: Bench, rival: str) -> str:
    """The rival profiles three steps of each ten, twice. Every step launches 50 kernels."""
    alone = bench.run_alone("profiled", rival)
    beside = bench.record("profiled", rival)
    require(all(profile["kernels"] > 0 for profile in alone), f"alone, it saw {alone}")
    # A profiler may lose a kernel of its own accord.
    is_whole = all(ours[key] >= theirs[key] for ours, theirs in zip(beside, alone) for key in theirs)
    require(is_whole, f"it saw {beside}, and alone {alone}")
    answer = bench.ask("steps")
    gap = [step["step"] for step in answer["rows"] if step["device_gap"]]
    require(set(gap) >= {4, 5, 6, 14, 15, 16} and len(gap) <= 8, f"the steps in a gap are {gap}")
    empty = [step["step"] for step in answer["rows"] if step["compute_ns"] == 0]
    require(not empty, f"steps {empty} have no kernels")
    count, quality = bench.kernel("neg")["count"], answer["quality"]
    require(count == 18 * 50 + 1, f"opscope has {count} of the {18 * 50 + 1} kernels outside the profiles")
    require(quality["complete"] and not quality["losses"], f"quality: {quality}")
    require(quality["clock_skew_ns"] < 100_000, f"clocks disagree by {quality['clock_skew_ns']} ns")
    return (
        f"it saw {beside}, as it does alone; opscope has the other steps' {count} kernels, and marks the gaps"
    )


def clash(bench: Bench) -> str:
    return _beside(bench, "torch")


def proton(bench: Bench) -> str:
    bench.need("triton")
    return _beside(bench, "proton")


def jax(bench: Bench) -> str:
    bench.need("jax_plugins")
    return _beside(bench, "jax")


def first(bench: Bench) -> str:
    theirs = bench.run_alone("profiled_first")
    count = bench.kernel("neg")["count"]
    require(
        theirs == 100 and count == 200,
        f"torch.profiler has {theirs} of 100 kernels, and opscope {count} of 200",
    )
    bench.require_whole()
    return "a recording that starts after torch.profiler has run gets all its 200 kernels"


def nsight(bench: Bench) -> str:
    bench.need()
    if shutil.which("ncu") is None:
        raise Skipped("Nsight Compute is not installed")
    ncu = ["ncu", "--clock-control", "none", "--metrics", "launch__grid_size", "--target-processes", "all"]
    workload = [*bench.workload, "negate", "3"]
    run = [bench.tree / "bin/opscope", "run", "-o"]
    try:
        bench.call(*ncu, *workload)
    except Failure:
        raise Skipped("Nsight Compute does not work here on its own") from None
    seen = {}
    for order, command in (
        ("around", [*ncu, *run, "around", "--", *workload]),
        ("inside", [*run, "inside", "--", *ncu, *workload]),
    ):
        seen[order] = bench.call(*command).count("launch__grid_size")
        require(
            bench.rows("ops", trace=order)["aten::neg_"]["count"] == 3, "the host's operators are missing"
        )
    require(set(seen.values()) == {4}, f"of 4 kernels, it saw {seen}")
    return "Nsight Compute saw all 4 kernels, both around `opscope run` and inside it"
