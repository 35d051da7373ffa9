"""A run with more steps, names, requests or threads than memory would hold rows for."""

import csv
import io
import json
import os
import signal
import subprocess
import sys

import pytest
from conftest import BUILD

STEPS = 300_000
# Windows of the size that sixteen cores get, so that the bound shows on a short run.
SMALL_WINDOWS = {"OPSCOPE_PIECE_EVENTS": "131072"}


def record(opscope, *features, steps=STEPS, name="trace"):
    job = [BUILD / "tests/long_job", steps, *features]
    opscope("run", "-q", "-o", name, "--on-full", "wait", "--detail-for", "all", "--", *job)


def record_rank(opscope, rank, world, *job, **expected):
    flags = ["--job-id", "one", "--on-full", "wait", "--detail-for", "all"]
    place = {"RANK": str(rank), "WORLD_SIZE": str(world)}
    opscope("run", "-q", "-o", "trace", *flags, "--", BUILD / "tests/long_job", *job, env=place, **expected)


def peak_megabytes(opscope, *arguments, env=SMALL_WINDOWS):
    """On two cores. A child of pytest's own would start with pytest's peak."""
    measure = """if True:
        import os, resource, subprocess, sys
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)"""
    command = [sys.executable, "-c", measure, opscope.path, *arguments]
    return int(subprocess.check_output(command, cwd=opscope.directory, env={**os.environ, **env}))


def test_no_verb_holds_a_row_for_each_step_name_or_request(opscope):
    record(opscope, "names", "requests", "leak", steps=400_000)
    for question in [
        ["summary", "trace"],
        ["steps", "trace", "--format", "csv"],
        ["requests", "trace", "--format", "csv"],
        ["steps", "trace", "--top", "0"],
        ["requests", "trace", "--top", "0"],
        ["memory", "trace", "--format", "json"],
        ["path", "trace"],
        ["diff", "trace", "trace"],
        ["report", "trace", "-o", "page.html"],
    ]:
        # A row for each would take over 400 MB.
        assert peak_megabytes(opscope, *question) < 220, question


def test_no_verb_holds_each_stage_or_step_of_a_stream(opscope):
    record(opscope, "stages", "streams", steps=400_000)
    for question in [
        ["steps", "trace"],
        ["stages", "trace"],
        ["stages", "trace", "--each", "--format", "csv"],
    ]:
        # They would take over 300 MB.
        assert peak_megabytes(opscope, *question) < 150, question
    answer = opscope.json("stages", "trace")
    assert [(row["name"], row["total_ns"]) for row in answer["launches"]] == [("kernel-*", 7 * 400_000)]
    assert [(row["flag"], row["count"]) for row in answer["points"]] == [("begin", 200_000), ("end", 200_000)]
    (steps,) = opscope.json("steps", "trace", "--steps", "1:")["step_statistics"]
    assert steps["count"] == 399_999


def test_a_stream_may_give_all_its_steps_one_index_and_each_stage_a_flag(opscope):
    record(opscope, "streams", "one-index", "unmarked", "flags", steps=120_000)
    assert len(opscope("steps", "trace", "--format", "csv").stdout.splitlines()) == 1 + 120_000
    points = opscope.json("stages", "trace")["points"]
    assert [(row["flag"], row["count"]) for row in points] == [("request-*", 120_000)]


def test_tagged_data_is_exported_whole_a_window_at_a_time(opscope):
    record(opscope, "data", "unmarked", steps=200_000)
    assert peak_megabytes(opscope, "export", "trace", "--to", "data", "-o", "out") < 100
    assert peak_megabytes(opscope, "status", "trace") < 180
    with (opscope.directory / "out/rank0.device0.log").open("rb") as log:
        for index in range(200_000):
            size = 1000 if index % 1000 else 100_000
            assert log.read(size) == bytes([ord("a") + index % 26]) * size, index
        assert log.read() == b""


@pytest.mark.parametrize("features", [["unmarked"], ["unmarked", "unnumbered"], ["long-steps", "unnumbered"]])
def test_collectives_are_thinned_where_steps_do_not_bound_them(opscope, features):
    record(opscope, "ranks", *features, steps=400_000)
    answer = opscope.json("ranks", "trace")
    assert answer["straggler"] == 1 and answer["stands_for"] > 1
    assert answer["matched"] == pytest.approx(400_000 / answer["stands_for"], rel=0.01)
    assert answer["unmatched"] == 0
    assert answer["rows"][0]["steps"] in ((199, 200) if "long-steps" in features else (0,))
    assert opscope.json("whatif", "trace", "--without", "straggler")["lone_collectives"] < 100
    # A replay of them all would take over 700 MB.
    assert peak_megabytes(opscope, "report", "trace", "-o", "page.html", env={}) < 450
    findings = {finding["id"]: finding for finding in opscope.json("summary", "trace")["findings"]}
    # It is 10 µs late for each, or all that once a step, and later still where the machine is busy.
    assert findings["straggler"]["cost_ns"] > 0.8 * 400_000 * 10_000


def test_ranks_with_no_steps_replay_the_same_stretch_however_many_events_each_has(opscope):
    record(opscope, "ranks", "unmarked", "dense", steps=60_000)
    answer = opscope.json("whatif", "trace", "--without", "straggler", env=SMALL_WINDOWS)
    assert answer["joined_collectives"] > 1000 and answer["lone_collectives"] <= 2
    assert answer["gain_ns"] > 0.8 * answer["joined_collectives"] * 10_000


def test_ranks_share_the_memory_of_a_replay(opscope):
    for rank in range(16):
        record_rank(opscope, rank, 16, 60_000, "unmarked", "lone")
    # Each rank's replay alone would take 50 MB.
    assert peak_megabytes(opscope, "report", "trace", "-o", "page.html", env={}) < 450


def test_status_keeps_what_is_open_where_it_lets_the_past_go(opscope):
    for rank in range(4):
        steps = 30_000 + min(rank, 1)
        record_rank(opscope, rank, 4, steps, "dense", "lone", "killed", status=-signal.SIGKILL)
    answer = opscope.json("status", "trace")
    assert [process["last_step"] for process in answer["processes"]] == [29_998, 29_999, 29_999, 29_999]
    assert [process["collectives"][0]["left"] for process in answer["processes"]] == [29_999] + 3 * [30_000]
    assert [row["open"] for row in answer["rows"]] == 4 * [["last"]]


def test_steps_that_are_too_large_to_replay_get_no_prediction(opscope):
    record(opscope, "dense", "one-step", steps=100_000)
    answer = opscope.json("whatif", "trace", "--scale", "work=0.5", env=SMALL_WINDOWS)
    assert answer["predicted_ns"] is None and "too many events" in answer["message"]


def test_counts_are_exact_and_a_rare_stall_is_found_among_all_steps(opscope):
    record(opscope, "stalls", "input")
    rows = list(csv.DictReader(io.StringIO(opscope("steps", "trace", "--format", "csv").stdout)))
    assert [int(row["step"]) for row in rows] == list(range(STEPS))
    summary = opscope.json("summary", "trace")
    (steps,) = summary["ranks"][0]["step_statistics"]
    for field, column in [("total_ns", "duration_ns"), ("data_ns", "data_ns")]:
        assert steps[field] == sum(int(row[column]) for row in rows)
    findings = {finding["id"]: finding for finding in summary["findings"]}
    stalls_ns = sum(int(row["host_ns"]) for row in rows)
    assert findings["slow-step"]["every_steps"] == 70_001
    assert findings["slow-step"]["cost_ns"] == pytest.approx(stalls_ns, rel=0.2)
    assert "`checkpoint`" in findings["slow-step"]["evidence"]
    assert "was judged" in findings["input-bound"]["evidence"]
    assert findings["input-bound"]["cost_ns"] >= 0.95 * STEPS * 3000


def test_a_leak_has_its_true_rate_in_a_sample(opscope):
    record(opscope, "leak")
    (finding,) = [row for row in opscope.json("summary", "trace")["findings"] if row["id"] == "memory-growth"]
    assert float(finding["message"].split(" by ")[1].split(" kB")[0]) == pytest.approx(20, rel=0.1)


def test_ranks_are_sampled_at_the_same_steps(opscope):
    record(opscope, "ranks", steps=100_000)
    answer = opscope.json("ranks", "trace")
    assert answer["unmatched"] == 0 and 20_000 < answer["matched"] < 50_000
    assert any("of its 200,000 steps" in note for note in answer["notes"])
    assert opscope.json("whatif", "trace", "--without", "straggler")["lone_collectives"] == 0


def test_ranks_that_fit_in_memory_are_sampled_as_the_others_are(opscope):
    for rank in range(3):
        record_rank(opscope, rank, 3, 70_000)
    opscope("convert", "trace", "-o", "all.optables")
    events = opscope.json("ops", "trace")["quality"]["events"]
    answer = opscope.json("ranks", "all.optables", env={"OPSCOPE_PIECE_EVENTS": str(events // 4)})
    (steps,) = {row["steps"] for row in answer["rows"]}
    assert 10_000 < steps < 40_000


def test_the_gate_sees_a_stall_that_few_steps_have(opscope):
    record(opscope, name="before")
    record(opscope, "stalls", name="after")
    opscope("diff", "before", "after", "--fail-above", "100", status=1)


def test_a_thread_for_each_step(opscope):
    record(opscope, "threads", steps=30_000)
    (steps,) = opscope.json("steps", "trace")["step_statistics"]
    assert steps["host_ns"] == opscope.rows("ops")["aside"]["total_ns"]


def test_a_full_temporary_directory_is_named(opscope):
    record(opscope, steps=20_000)
    nowhere = {"OPSCOPE_PIECE_EVENTS": "1000", "TMPDIR": str(opscope.directory / "absent")}
    assert "set TMPDIR" in opscope("steps", "trace", env=nowhere, status=2).stderr
    spilled = opscope("steps", "trace", "--format", "json", env={"OPSCOPE_PIECE_EVENTS": "1000"}).stdout
    assert json.loads(spilled) == opscope.json("steps", "trace")
