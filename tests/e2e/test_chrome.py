"""The command on Chrome traces that the tests write."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).resolve().parents[2] / "bench"


def event(category, name, start_us, duration_us, **args):
    tid = 7 if category.startswith(("kernel", "gpu_")) else 1
    return dict(ph="X", cat=category, name=name, pid=1, tid=tid, ts=start_us, dur=duration_us, args=args)


def task(name, start_us, duration_us, category="kernel", **args):
    return event(category, name, start_us, duration_us, device=0, stream=7, **args)


def write(directory, *events):
    path = directory / "trace.json"
    path.write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
    return path


def device_of(summary):
    return summary["ranks"][0]["devices"][0]


def test_overlap_on_a_stream_counts_once_and_untimed_tasks_not_at_all(opscope, tmp_path):
    trace = write(tmp_path, task("a", 10, 6), task("b", 14, 6), task("zero", 0, 0), task("far", 2**63, 0))
    summary = opscope.json("summary", trace)
    device = device_of(summary)
    assert (device["tasks"], device["busy_ns"], device["span_ns"]) == (2, 10_000, 10_000)
    assert summary["quality"]["skipped"] == 2


def test_a_copy_of_no_duration_has_no_bandwidth(opscope, tmp_path):
    trace = write(tmp_path, task("Memcpy HtoD", 10, 0, "gpu_memcpy", bytes=4096))
    for form in ("table", "json", "csv"):
        text = opscope("tasks", trace, "--format", form).stdout
        assert "Memcpy HtoD" in text
        assert not {"inf", "-inf", "nan", "-nan"} & set(text.lower().replace(",", " ").split())


def test_a_graph_launch_is_charged_once(opscope, tmp_path):
    launch = event("cuda_runtime", "cudaGraphLaunch", 1, 5, correlation=9)
    trace = write(tmp_path, launch, *(task("k", 10 + 2 * at, 1, correlation=9) for at in range(31)))
    [row] = opscope.json("ops", trace)["rows"]
    assert (row["count"], row["total_ns"], row["device_ns"]) == (1, 5000, 31_000)


def test_every_verb_answers_with_no_rank_steps_or_tasks(opscope, tmp_path):
    trace = write(tmp_path, event("cpu_op", "aten::add", 1, 5))
    [rank] = opscope.json("summary", trace)["ranks"]
    assert (rank["rank"], rank["steps"], rank["devices"]) == (0, 0, [])
    assert [len(opscope.json(verb, trace)["rows"]) for verb in ("ops", "tasks", "steps")] == [1, 0, 0]


def test_a_dirty_name_stays_text(opscope, tmp_path):
    trace = write(tmp_path, event("cpu_op", "NAME", 1, 5), event("cpu_op", "clean", 10, 1))
    trace.write_bytes(trace.read_bytes().replace(b"NAME", b'say "hi" \\x \x1b[2J\xff\n'))
    assert opscope.json("ops", trace)["rows"][0]["name"] == 'say "hi" \\x \x1b[2J\ufffd\n'
    assert "\x1b" not in opscope("ops", trace).stdout


def test_a_cut_gzip_stream_gives_what_it_has_and_says_so_once(opscope, tmp_path):
    trace = write(tmp_path, *(task(f"k{at * at}", 10 + at, 1) for at in range(5000)))
    packed = gzip.compress(trace.read_bytes())
    trace.write_bytes(packed[: len(packed) // 2])
    summary = opscope.json("summary", trace)
    assert 2000 < device_of(summary)["tasks"] < 3000
    assert not summary["quality"]["complete"]
    done = opscope("summary", trace)
    assert (done.stdout + done.stderr).count("stream is cut short") == 1


def test_json_that_is_no_trace_is_refused_in_one_line(opscope, tmp_path):
    (tmp_path / "config.json").write_text('{"learning_rate": 0.1}')
    [line] = opscope("summary", "config.json", status=2).stderr.splitlines()
    assert "config.json" in line and "traceEvents" in line


def test_the_benchmark_generator_writes_a_sound_trace(opscope, tmp_path):
    subprocess.run([sys.executable, BENCH / "generate_trace.py", tmp_path / "made.json", "2"], check=True)
    events = json.loads((tmp_path / "made.json").read_text())["traceEvents"]
    kernels_us = [row["dur"] for row in events if row.get("cat") == "kernel"]
    rows = {row["name"]: row for row in opscope.json("ops", "made.json")["rows"]}
    assert rows["aten::linear"]["device_ns"] == round(sum(kernels_us) * 1000)
