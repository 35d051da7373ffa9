"""The checks of recording as such. Each gives a line of what it saw, or raises Failure."""

from __future__ import annotations

import os
import signal
import time

from harness import Bench, require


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
    [process] = bench.ask("status")["processes"]
    where = process["last_step"], process["open_step"], bench.ask("status")["rows"][0]["open"][:1]
    require(where == (2, 3, ["dying"]), f"its last step, its open step and its scope: {where}")
    require(busy >= 500, f"only {busy} of the 1000 kernels that kept it busy until the kill")
    return (
        f"5000 of 5000 kernels after SIGKILL in mid-step, and {busy} of the 1000 that kept it busy until then"
    )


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


def light(bench: Bench) -> str:
    bench.record("stepping", 24, 50, flags="--detail-every 4")
    steps = bench.ask("steps")["rows"]
    wanted, kernel = 50 * sum(step["detailed"] for step in steps), bench.kernel("neg")
    require(
        wanted > 0 and kernel["count"] == wanted, f"{kernel['count']} of the detailed steps' {wanted} kernels"
    )
    require(bench.ask("ops")["unlaunched_device_ns"] == 0, "some tasks have no launch")
    bench.require_whole()
    return f"light mode kept the {wanted} kernels of its detailed steps, and no others"


def copies(bench: Bench) -> str:
    bench.record("download")
    findings = {finding["id"]: str(finding) for finding in bench.ask("summary")["findings"]}
    require(
        "aten::to" in findings.get("host-sync", "") and "launch-bound" not in findings,
        f"findings: {findings}",
    )
    return "a copy to pageable memory is a synchronisation, and the finding names its operator"


def item(bench: Bench) -> str:
    bench.need()
    line = bench.record("item")
    sources = {finding["id"]: finding["source"] for finding in bench.ask("summary")["findings"]}
    source = sources.get("host-sync") or {}
    require((source.get("function"), source.get("line")) == ("item", line), f"not line {line}: {sources}")
    return "the finding of a synchronisation names the line of its .item()"


def replays(bench: Bench) -> str:
    bench.need()
    launched, grown_mb = bench.record("replay_for_long", 8000, flags="--on-full wait")
    count = bench.kernel("neg")["count"]
    require(count == launched, f"{count} of {launched} kernels")
    require(grown_mb < 64, f"{launched} kernels took {grown_mb:.0f} MB of the GPU's memory")
    bench.require_whole()
    return f"{count} of {launched} replayed kernels, for {grown_mb:.0f} MB of the GPU's memory"


def nccl(bench: Bench) -> str:
    bench.need()
    bench.record("two_ranks")
    answer = bench.ask("ranks")
    require(answer["straggler"] == 1, f"the straggler is {answer['straggler']}")
    require(answer["cause"]["scope"] == "prepare", f"its cause is {answer['cause']}")
    # Two processes take turns on one GPU, so their kernels may not end together, as a match by order needs.
    by_order = answer["matched_by_order"]
    numbered = answer["matched"] - by_order
    require(numbered >= 2 * 11, f"{numbered} collectives were matched by their numbers")
    return (
        f"the late rank is the straggler; {numbered} collectives matched by number, and {by_order} by order"
    )
