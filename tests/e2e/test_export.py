"""`opscope export`, read by the tools that each format is for."""

import csv
import gzip
import io
import json
import os
import re
import resource
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from conftest import BUILD, differences
from made_run import MadeRun
from perfetto_file import PerfettoFile
from perfetto_ui import open_in_perfetto
from sample_traces import ODD_NAMES, record_long_gpu_run, record_script, record_training, write_gpu_job
from terminal import Terminal

FORMATS = ["perfetto", "chrome", "csv", "folded"]
QUESTIONS = [
    "summary",
    "steps",
    "ops --by shape",
    "ops --by module",
    "tasks --by geometry",
    "ranks",
    "memory",
]
IN_PIECES = {"OPSCOPE_PIECE_EVENTS": "2000"}
TOOLS = Path(os.environ.get("OPSCOPE_TOOLS_DIR", Path.home() / ".cache/opscope-dev"))


@pytest.fixture
def job(tmp_path):
    return write_gpu_job(tmp_path / "job", ranks=3)


def perfetto(opscope, trace, *flags, **options):
    said = opscope("export", trace, "--to", "perfetto", "-o", "out.pftrace", *flags, **options).stdout
    file = PerfettoFile(opscope.directory / "out.pftrace")
    assert f": {len(file.slices) + len(file.path):,} slices" in said
    return file


def rows(opscope, trace, *flags, **options):
    text = opscope("export", trace, "--to", "csv", "-o", "-", *flags, **options).stdout
    return list(csv.DictReader(io.StringIO(text)))


def stacks(opscope, trace, *flags, **options):
    lines = opscope("export", trace, "--to", "folded", "-o", "-", *flags, **options).stdout.splitlines()
    return {stack: int(weight) for stack, weight in (line.rsplit(" ", 1) for line in lines)}


def figures(opscope, trace, *flags, questions=QUESTIONS):
    answers = {question: opscope.json(*question.split(), trace, *flags) for question in questions}
    for finding in answers.get("summary", {}).get("findings", []):
        del finding["command"]
    return answers


def test_perfetto_has_each_event_with_its_time_and_arguments(opscope, job):
    file = perfetto(opscope, job, "--rank", 0)
    events = [row for row in rows(opscope, job, "--rank", 0) if row["name"]]
    drawn = [found for found in file.slices if found.category not in ("step", "")]
    assert Counter((found.name, found.category, found.end - found.start) for found in drawn) == Counter(
        (row["name"], row["kind"] or row["class"], int(row["duration_ns"])) for row in events
    )
    [step] = file.named("step 2")
    assert (step.start, step.end, step.arguments) == (2_000_000, 3_000_000, {"step": 2})
    assert file.named("gemm")[0].end == 330_125
    assert file.named("aten::mm")[0].arguments == {"shape": "float32[8,16]"}
    assert file.named("Memcpy HtoD")[0].arguments == {"bytes": 4096}
    assert len(file.named("checkpoint")) == 6
    assert {name: values[:2] for (_, name), values in file.counters.items()} == {
        "loss": [1, 0.5],
        "bytes allocated on device 0": [3 << 20, 2 << 20],
    }
    assert (opscope.directory / "out.pftrace").read_bytes().count(b"cudaLaunchKernel") == 1


def test_perfetto_puts_ranks_on_one_clock_and_links_only_within_a_rank(opscope, job):
    file = perfetto(opscope, job)
    ends = Counter(found.end for found in file.named("ncclKernel_AllReduce"))
    assert ends == {step * 1_000_000 + 950_000: 3 for step in range(6)}
    arrows = file.arrows()
    assert len(arrows) == 3 * 6 * 4
    for launch, task in arrows:
        assert launch.name == "cudaLaunchKernel" and 0 < task.start - launch.start < 400_000
        assert file.process_of(launch.track)[:7] == file.process_of(task.track)[:7]
    processes = [track.process for track in file.tracks.values() if track.HasField("process")]
    assert len({process.pid for process in processes}) == 6
    assert "rank 2: device 0 Made GPU" in {process.process_name for process in processes}


def test_tasks_that_overlap_on_a_stream_get_lanes(opscope, job):
    file = perfetto(opscope, job, "--rank", 0)
    lanes = [{found.track for found in file.named(name)} for name in ("gemm", "overlap")]
    assert [[file.tracks[track].name for track in lane] for lane in lanes] == [["stream 7"]] * 2
    assert lanes[0] != lanes[1]
    events = json.loads(opscope("export", job, "--to", "chrome", "-o", "-", "--rank", 0).stdout)[
        "traceEvents"
    ]
    assert len({event["tid"] for event in events if event["name"] in ("gemm", "overlap")}) == 2


def test_scopes_that_cross_or_have_no_length_keep_their_times(opscope, tmp_path):
    ranges = {
        "a": (0, 10),
        "same": (0, 10),
        "none": (10, 0),
        "b": (10, 10),
        "crosses": (15, 10),
        "c": (20, 9),
    }
    events = [
        {"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": start, "dur": length}
        for name, (start, length) in ranges.items()
    ]
    (tmp_path / "plain.json").write_text(json.dumps(events))
    drawn = perfetto(opscope, "plain.json").slices
    assert {found.name: (found.start / 1000, (found.end - found.start) / 1000) for found in drawn} == ranges


def test_the_perfetto_ui_opens_it_with_no_error_and_every_slice(opscope, tmp_path):
    file = perfetto(opscope, write_gpu_job(tmp_path / "job", ranks=3, names=ODD_NAMES))
    with open_in_perfetto(tmp_path / "out.pftrace") as query:
        assert query("select name from stats where value > 0 and severity != 'info'") == []
        assert sorted(query("select name, ts, dur from slice")) == sorted(
            [found.name, found.start, found.end - found.start] for found in (*file.slices, *file.path)
        )
        assert query("select count(*) from flow") == [[len(file.arrows())]]
        assert query("select count(*) from counter") == [[sum(map(len, file.counters.values()))]]


@pytest.mark.parametrize("path", ["out.json", "out.json.gz", "out", "out/"])
def test_chrome_reads_back_to_the_same_figures(opscope, tmp_path, path):
    job = write_gpu_job(tmp_path / "job", ranks=3, steps=12, slow_step=7, names=ODD_NAMES)
    opscope("export", job, "--to", "chrome", "-o", path)
    assert figures(opscope, path) == figures(opscope, job)
    if path.endswith("/"):
        assert sorted(os.listdir(tmp_path / path)) == ["rank-0.json", "rank-1.json", "rank-2.json"]
    else:
        assert (tmp_path / path).is_file()


def test_a_recorded_job_reads_back_to_the_same_figures(opscope):
    trace = record_training(opscope, ranks=2)
    opscope("export", trace, "--to", "chrome", "-o", "out/")
    expected = figures(opscope, trace)
    assert all(expected[question]["rows"] for question in ("memory", "ops --by module", "ranks"))
    assert figures(opscope, "out") == expected


def test_a_killed_program_is_still_incomplete_and_unfinished(opscope):
    script = """
import os
with opscope.scope("done"): pass
with opscope.scope("stuck"): os.kill(os.getpid(), 9)"""
    trace = record_script(opscope, script, status=-signal.SIGKILL)
    opscope("export", trace, "--to", "chrome", "-o", "out.json")
    answer = opscope.json("ops", "out.json")
    assert answer == opscope.json("ops", trace) and not answer["quality"]["complete"]
    assert perfetto(opscope, trace).named("stuck")[0].arguments == {"unfinished": 1}


def test_every_real_trace_reads_back_to_the_same_figures(opscope, shared_traces):
    for case in json.loads((shared_traces / "expected.json").read_text()):
        if case.get("refused"):
            continue
        trace = shared_traces / case["trace"]
        opscope("export", trace, "--to", "chrome", "-o", "out.json")
        questions = ["summary", "ops --by shape"]
        assert figures(opscope, "out.json", questions=questions) == figures(
            opscope, trace, questions=questions
        ), trace


@pytest.mark.parametrize("layout", [{"indent": 2}, {"separators": (",", ":")}, {"sort_keys": True}])
def test_an_export_that_another_tool_wrote_again_reads_the_same(opscope, job, tmp_path, layout):
    exported = json.loads(opscope("export", job, "--to", "chrome", "-o", "-").stdout)
    (tmp_path / "again.json").write_text(json.dumps(dict(reversed(exported.items())), **layout))
    assert figures(opscope, "again.json") == figures(opscope, job)


def test_an_export_that_was_cut_or_reordered_says_so(opscope, job, tmp_path):
    text = opscope("export", job, "--to", "chrome", "-o", "-").stdout
    (tmp_path / "cut.json").write_text(text[: len(text) // 2])
    exported = json.loads(text)
    exported["traceEvents"].reverse()
    (tmp_path / "reordered.json").write_text(json.dumps(exported))
    assert not opscope.json("summary", "cut.json")["quality"]["complete"]
    assert "export it again" in opscope("summary", "reordered.json", status=None).stderr


HTA_SCRIPT = """
import json, sys
from hta.trace_analysis import TraceAnalysis
trace = TraceAnalysis(trace_dir=sys.argv[1])
times = trace.get_temporal_breakdown(visualize=False)
json.dump({
    "devices": times[["rank", "kernel_time(us)", "idle_time(us)", "compute_time(us)"]].values.tolist(),
    "launches": len(trace.get_cuda_kernel_launch_stats(visualize=False)[0]),
    "bandwidth": float(trace.get_memory_bw_time_series()[0]["memory_bw_gbps"].max()),
}, open("hta.json", "w"))
"""


def test_holistic_trace_analysis_finds_the_same_figures(opscope, job, tmp_path):
    python = TOOLS / "hta/bin/python"
    if not python.exists():
        pytest.skip("Holistic Trace Analysis is not installed")
    opscope("export", job, "--to", "chrome", "-o", "out/")
    subprocess.run([python, "-c", HTA_SCRIPT, "out"], cwd=tmp_path, check=True, timeout=300)
    found = json.loads((tmp_path / "hta.json").read_text())
    # It leaves out a trace's last step, and rounds each event to microseconds.
    for rank, theirs in zip(opscope.json("summary", job, "--steps", ":5")["ranks"], found["devices"]):
        ours = [rank["devices"][0][f"{name}_ns"] / 1000 for name in ("span", "idle", "compute")]
        assert theirs == pytest.approx([rank["rank"], *ours], abs=0.9)
    assert (len(found["devices"]), found["launches"]) == (3, 5 * 4)
    assert found["bandwidth"] == pytest.approx(4096 / 20_000)


def test_csv_tables_agree_with_the_verbs(opscope, job):
    scopes, tasks = (rows(opscope, job, "--table", table) for table in ("scopes", "tasks"))
    for name, row in opscope.rows("ops", trace=job).items():
        assert sum(int(scope["self_ns"]) for scope in scopes if scope["name"] == name) == row["self_ns"]
    by_id = {scope["id"]: scope for scope in scopes}
    assert len(by_id) == len(scopes) and len(tasks) == 3 * 6 * 4
    for task in tasks:
        op = by_id[by_id[task["launch"]]["parent"]]
        assert (op["name"], op["rank"], op["step"]) == (task["op"], task["rank"], task["step"])
    assert Counter(row["type"] for row in rows(opscope, job)) == {"scope": len(scopes), "task": len(tasks)}
    assert [
        (int(row["start_ns"]), int(row["compute_ns"])) for row in rows(opscope, job, "--table", "steps")
    ] == [(row["start_ns"], row["compute_ns"]) for row in opscope.json("steps", job)["rows"]]
    assert [float(row["value"]) for row in rows(opscope, job, "--table", "counters")][:2] == [1, 0.5]


def test_folded_stacks_hold_all_of_the_time(opscope, job):
    ops = opscope.json("ops", job)
    assert sum(stacks(opscope, job).values()) == sum(row["self_ns"] for row in ops["rows"])
    on_device = stacks(opscope, job, "--weight", "device")
    assert sum(on_device.values()) == ops["device_ns"]
    assert on_device["aten::copy_;cudaLaunchKernel;Memcpy HtoD"] == 3 * 6 * 20_000


def test_odd_names_stay_text(opscope):
    names = [*ODD_NAMES, "two\nlines", "\x1b[2J", "@SUM(1)", "+1", "-1"]
    trace = record_script(
        opscope, f"import time\nfor name in {names!r}:\n  with opscope.scope(name): time.sleep(0.001)"
    )
    assert [found.name for found in perfetto(opscope, trace).slices if found.category == "user"] == names
    events = json.loads(opscope("export", trace, "--to", "chrome", "-o", "-").stdout)["traceEvents"]
    assert [event["name"] for event in events if event.get("cat") == "user_annotation"] == names
    escaped = [name.replace("\n", "\\n").replace("\x1b", "\\x1b") for name in names]
    cells = [row["name"] for row in rows(opscope, trace) if row["kind"] == "user"]
    assert cells == [f"'{name}" if name[0] in "=@+-" else name for name in escaped]
    assert set(stacks(opscope, trace)) >= {name.replace(";", ":") for name in escaped}


def test_steps_and_ranks_cut_every_format(opscope, job):
    cut = ("--steps", "2:4", "--rank", "1")
    file = perfetto(opscope, job, *cut)
    assert [found.name for found in file.slices if found.category == "step"] == ["step 2", "step 3"]
    assert len(file.arrows()) == 8 and sorted(map(len, file.counters.values())) == [2, 4]
    assert {(row["rank"], row["step"]) for row in rows(opscope, job, *cut)} == {("1", "2"), ("1", "3")}
    assert stacks(opscope, job, *cut)["aten::copy_"] == 2 * 20_000
    opscope("export", job, "--to", "chrome", "-o", "out.json", *cut)
    for verb in ("steps", "ops", "tasks"):
        assert opscope.json(verb, "out.json")["rows"] == opscope.json(verb, job, *cut)["rows"]


@pytest.mark.parametrize("form", FORMATS)
def test_a_file_a_pipe_gzip_and_python_get_the_same_bytes(opscope, job, tmp_path, run_with_package, form):
    opscope("export", job, "--to", form, "-o", "plain")
    opscope("export", job, "--to", form, "-o", "packed.gz")
    piped = subprocess.check_output([opscope.path, "export", job, "--to", form, "-o", "-"], cwd=tmp_path)
    run_with_package(f"import opscope\nopscope.open('job').export('python', '{form}')")
    assert len(piped) > 100
    assert piped == (tmp_path / "plain").read_bytes() == (tmp_path / "python").read_bytes()
    assert piped == gzip.decompress((tmp_path / "packed.gz").read_bytes())


def test_python_takes_the_commands_choices_and_refusals(opscope, job, tmp_path, run_with_package):
    said = run_with_package("""
import opscope, pathlib
trace = opscope.open("job", steps=(1, 3))
trace.export(pathlib.Path("tasks"), "csv", table="tasks")
trace.export("stacks", "folded", weight="device")
trace.report("page.html")
export, report = trace.export, trace.report
for wrong, *arguments in ((export, "x", "svg"), (export, "job/rank-0.json", "csv"), (report, "job")):
    try:
        wrong(*arguments)
    except opscope.Error as error:
        print(error)""")
    assert [line.split(":")[0] for line in said.splitlines()] == ["to", "job/rank-0.json", "job"]
    calls = {
        "tasks": "export --to csv --table tasks",
        "stacks": "export --to folded --weight device",
        "page.html": "report",
    }
    for name, call in calls.items():
        assert (tmp_path / name).read_text() == opscope(
            *call.split(), job, "--steps", "1:3", "-o", "-"
        ).stdout


WRITERS = [*(f"export --to {form}" for form in FORMATS), "report"]


def contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize(
    ("call", "path"), [*((call, "old") for call in WRITERS), ("export --to chrome", "new/")]
)
def test_a_write_that_fails_changes_nothing(opscope, job, tmp_path, call, path):
    def allow_small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    (tmp_path / "old").write_text("an earlier export")
    before = contents(tmp_path)
    done = opscope(*call.split(), job, "-o", path, status=2, preexec_fn=allow_small_files)
    [line] = done.stderr.splitlines()
    assert path.strip("/") in line and "cannot write" in line
    assert contents(tmp_path) == before


@pytest.mark.parametrize("call", WRITERS)
def test_nothing_is_written_over_the_input(opscope, job, tmp_path, call):
    (tmp_path / "link.html").symlink_to("job/rank-0.json")
    before = contents(tmp_path)
    for trace, path in [
        ("job/rank-0.json", "./job/../job/rank-0.json"),
        ("job/rank-0.json", "link.html"),
        (job, "link.html"),
        (job, "job/rank-1.json"),
        (job, "job/new.json"),
        (job, job),
    ]:
        assert "being read" in opscope(*call.split(), trace, "-o", path, status=2).stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-o out", "--to"),
        ("--to csv", "-o"),
        ("--to svg -o out", "--to"),
        ("--to chrome --table steps -o out", "--table"),
        ("--to csv --weight device -o out", "--weight"),
        ("--to csv -o out/", "one file"),
        ("--to csv -o absent/out", "absent/out"),
        ("--to chrome -o full/", "new or empty"),
        ("--to csv --steps 99 -o out", "--steps"),
    ],
)
def test_a_wrong_call_gets_one_line_and_no_file(opscope, job, tmp_path, flags, words):
    (tmp_path / "full/file").mkdir(parents=True)
    [line] = opscope("export", job, *flags.split(), status=2).stderr.splitlines()
    assert words in line and sorted(os.listdir(tmp_path)) == ["full", "job"]


def test_an_export_cannot_become_part_of_its_recording(opscope, tmp_path):
    trace = record_script(opscope, "with opscope.scope('work'): pass")
    (tmp_path / "trace/old").mkdir()
    for path in ("trace/new/", "trace/old/out.json"):
        assert "being read" in opscope("export", trace, "--to", "chrome", "-o", path, status=2).stderr
    opscope("export", trace, "--to", "chrome", "-o", "trace/out.json")
    assert opscope.rows("ops")["work"]["count"] == 1


@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/fd/1"])
def test_a_file_that_the_shell_appends_to_keeps_its_start(opscope, job, tmp_path, path):
    script = f"echo keep > all; {opscope.path} export {job} --to folded -o {path} >> all"
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
    assert (tmp_path / "all").read_text().startswith("keep\n") and "aten::mm" in (
        tmp_path / "all"
    ).read_text()


def test_a_private_output_stays_private_when_it_is_replaced(opscope, job, tmp_path):
    (tmp_path / "page.html.gz").touch(0o600)
    opscope("report", job, "-o", "page.html.gz")
    assert (tmp_path / "page.html.gz").stat().st_mode & 0o777 == 0o600
    assert gzip.decompress((tmp_path / "page.html.gz").read_bytes()).startswith(b"<!doctype html>")


def test_protobuf_is_not_written_to_a_terminal(opscope, job, tmp_path):
    shown = Terminal(opscope.path, "export", job, "--to", "perfetto", "-o", "-", cwd=tmp_path).read_until()
    assert "not for a terminal" in shown and "gemm" not in shown


def test_a_recording_read_in_pieces_exports_as_a_whole_one(opscope, compile_program, stand_in):
    trace = record_long_gpu_run(opscope, compile_program, stand_in)

    def drawn(file):
        zero = min(found.start for found in file.slices)

        def facts(found):
            return found.name, found.start - zero, found.end - zero, file.process_of(found.track)

        arrows = Counter((facts(launch), facts(task)) for launch, task in file.arrows())
        return Counter(map(facts, file.slices)), arrows, file.counters

    def linked(table):
        """Ids differ, and a scope that crosses pieces has no self time."""
        starts = {"": None} | {row.pop("id"): row["start_ns"] for row in table if row["type"] == "scope"}
        for row in table:
            row.update({link: starts.get(row[link]) for link in ("parent", "launch")})
        return {(row["name"], row["start_ns"], row["thread"], row["stream"]): row for row in table}

    for cut in ([], ["--steps", "3:8"]):
        whole = perfetto(opscope, trace, *cut)
        assert drawn(perfetto(opscope, trace, *cut, env=IN_PIECES)) == drawn(whole)
        assert (opscope.directory / "out.pftrace").read_bytes().count(b"gemm") > 1, "it was one piece"
        for weight in ("host", "device"):
            flags = (*cut, "--weight", weight)
            assert stacks(opscope, trace, *flags, env=IN_PIECES) == stacks(opscope, trace, *flags)
        all_rows, pieces = (linked(rows(opscope, trace, *cut, env=env)) for env in ({}, IN_PIECES))
        assert pieces == {
            key: row if pieces[key]["self_ns"] else row | {"self_ns": ""} for key, row in all_rows.items()
        }
        opscope("export", trace, "--to", "chrome", "-o", "whole.json", *cut)
        opscope("export", trace, "--to", "chrome", "-o", "pieces.json", *cut, env=IN_PIECES)
        found = differences(figures(opscope, "pieces.json"), figures(opscope, "whole.json"))
        # Under --steps, the trace's extent comes from the headers of the blocks that are not read.
        assert [
            line
            for line in found
            if not (cut and line.startswith((".summary.start_ns", ".summary.duration_ns")))
        ] == []


def test_a_long_trace_has_the_path_of_only_some_steps(opscope):
    subprocess.run([BUILD / "bench/long_trace", opscope.directory / "trace", "3000000"], check=True)
    said = opscope("export", "trace", "--to", "perfetto", "-o", "/dev/null")
    slices = int(re.search(r"([\d,]+) slices", said.stdout + said.stderr)[1].replace(",", ""))
    assert 3_100_000 < slices < 4_500_000


@pytest.mark.parametrize("tasks", [5, 6, 12, 2000])
def test_perfetto_has_every_flow_of_a_launch_with_many_tasks(opscope, tmp_path, tasks):
    run = MadeRun()
    run.launch("node", 5)
    run.events += [{**run.events[-1], "ts": run.events[-1]["ts"] + 10 * at} for at in range(1, tasks)]
    run.write(tmp_path / "graph.json")
    opscope("export", "graph.json", "--to", "perfetto", "-o", "graph.pftrace")
    launch, *nodes = sorted(PerfettoFile(tmp_path / "graph.pftrace").slices, key=lambda one: one.name)
    assert len(nodes) == tasks
    assert sorted(launch.flows) == sorted(flow for node in nodes for flow in node.flow_ends) != []
