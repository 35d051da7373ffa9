"""Reading at scale: a long recording, 1,024 ranks, and the report and export of ten million events."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import Cost, median, megabytes_in, run

DDP_JOB = Path(__file__).resolve().parents[1] / "tests/e2e/ddp_job.py"
ONE_CORE = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]


def timed(rounds: int, *command: str | Path) -> tuple[Cost, str]:
    runs = [run(*command) for _ in range(rounds)]
    return median([cost for cost, _ in runs]), runs[0][1]


def show(title: str, cost: Cost, events: int = 0) -> None:
    rate = f"{events / cost.seconds / 1e6:6.1f} million events a second" if events else ""
    cores = cost.cpu_seconds / cost.seconds
    print(
        f"  {title:28} {cost.seconds:7.3f} s {cost.peak_megabytes:5.0f} MB {cores:4.1f} cores {rate}",
        flush=True,
    )


def long_recording(built: Path, scratch: Path, events: int) -> None:
    opscope, trace = built / "bin/opscope", scratch / "long"
    run(built / "bench/long_trace", trace, str(events))
    print(f"A recording of {events:,} events, {megabytes_in(trace):.0f} MB")
    cost, answer = timed(3, *ONE_CORE, opscope, "summary", trace, "--format", "json")
    summary = json.loads(answer)
    if summary["quality"]["events"] < events or summary["ranks"][0]["devices"][0]["tasks"] != events // 8:
        sys.exit("the summary does not have what was recorded")
    show("summary, one core", cost, events)
    for verb in ("summary", "ops", "tasks", "steps"):
        show(verb, run(opscope, verb, trace)[0], events)
    show(
        "export --to perfetto", run(opscope, "export", trace, "--to", "perfetto", "-o", os.devnull)[0], events
    )
    middle = summary["ranks"][0]["steps"] // 2
    show(
        "summary --steps, 10 of them",
        timed(5, opscope, "summary", trace, "--steps", f"{middle}:{middle + 10}")[0],
    )


def many_steps(built: Path, scratch: Path) -> None:
    opscope = built / "bin/opscope"
    for title, verbs, *words in (
        ("5 million steps", "summary", "5000000"),
        ("2 million steps, each with a name of its own", "summary", "2000000", "names"),
        ("40 million allocations and releases", "summary memory", "2000000", "long-steps", "churn"),
    ):
        trace, job = scratch / "-".join(words), [str(built / "tests/long_job"), *words]
        run(opscope, "run", "-q", "-o", trace, "--on-full", "wait", "--detail-for", "all", "--", *job)
        print(title)
        for verb in verbs.split():
            show(verb, run(opscope, verb, trace)[0])


def many_ranks(built: Path, scratch: Path) -> None:
    opscope, real = built / "bin/opscope", scratch / "real"
    job = [opscope, "run", "-q", "-o", real, "--", sys.executable, DDP_JOB, "200", "spawn=4", "late=2"]
    subprocess.run(
        [str(word) for word in job], cwd=scratch, env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"}, check=True
    )
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    print("Ranks made from a real gloo job of 200 steps, with at most 1,024 open files")
    for ranks in (128, 1024):
        trace, slow = scratch / f"ranks{ranks}", ranks - 50
        run(built / "bench/many_ranks", real, "2", trace, str(ranks), str(slow))
        show(f"summary of {ranks} ranks", timed(3, opscope, "summary", trace)[0])
        cost, answer = timed(3, opscope, "ranks", trace, "--format", "json")
        found = json.loads(answer)
        if found["straggler"] != slow:
            sys.exit(f"rank {slow} is slow, and {found['straggler']} was named")
        show(f"ranks, {found['quality']['events']:,} events", cost, found["quality"]["events"])


def report(built: Path, scratch: Path) -> None:
    from playwright.sync_api import sync_playwright

    opscope, trace, page, events = (
        built / "bin/opscope",
        scratch / "short",
        scratch / "report.html",
        10_000_000,
    )
    run(built / "bench/long_trace", trace, str(events))
    print(f"A recording of {events:,} events")
    show(
        "export --to perfetto",
        timed(5, opscope, "export", trace, "--to", "perfetto", "-o", scratch / "a.pftrace")[0],
        events,
    )
    show("report", timed(5, opscope, "report", trace, "-o", page)[0])
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path="/usr/bin/chromium")
        times_ms = []
        for _ in range(5):
            tab = browser.new_page()
            tab.goto(page.as_uri())
            times_ms.append(
                tab.wait_for_function("performance.getEntriesByName('drawn')[0]?.startTime").json_value()
            )
            tab.close()
    print(f"  it has {page.stat().st_size / 1e6:.2f} MB, and is drawn in {sorted(times_ms)[2] / 1e3:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("part", choices=["long", "steps", "ranks", "report"])
    parser.add_argument("--events", type=int, default=500_000_000, help="of the long recording")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.part == "long":
            long_recording(given.build, Path(scratch), given.events)
        elif given.part == "steps":
            many_steps(given.build, Path(scratch))
        else:
            {"ranks": many_ranks, "report": report}[given.part](given.build, Path(scratch))


if __name__ == "__main__":
    main()
