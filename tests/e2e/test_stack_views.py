"""Stacks elsewhere: the exports with their real readers, the page, diff, Python, and traced calls."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from browser import chromium
from conftest import BUILD, TOOLS, Command
from perfetto_ui import open_in_perfetto, served

JOB = """
import sys, time, opscope
def fetch_rows():
    time.sleep(float(sys.argv[1]))
def log_step():
    time.sleep(0.01)
for step in range(16):
    with opscope.step(step):
        fetch_rows()
        log_step()
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The command, in a directory with the traces `base` and `trace`."""
    opscope = Command(tmp_path_factory.mktemp("stacks"))
    (opscope.directory / "job.py").write_text(JOB)
    for name, seconds in (("base", 0.01), ("trace", 0.06)):
        opscope(
            "run",
            "-q",
            "-o",
            name,
            "--",
            sys.executable,
            "job.py",
            seconds,
            env={"PYTHONPATH": str(BUILD / "python")},
        )
    return opscope


@pytest.fixture(scope="module")
def fetch_rows(recorded):
    row = recorded.json("lines", "trace", "--by", "function")["rows"][0]
    assert row["function"] == "fetch_rows"
    return row


def test_pprof_reads_the_export(recorded, fetch_rows):
    go = shutil.which("go") or pytest.skip("Go's pprof is not installed")
    recorded("export", "trace", "--to", "pprof", "-o", "stacks.pb.gz")

    def top(*flags):
        words = [go, "tool", "pprof", "-top", "-lines", "-unit=ns", "-symbolize=none", *flags, "stacks.pb.gz"]
        text = subprocess.run(
            words, cwd=recorded.directory, capture_output=True, text=True, check=True
        ).stdout
        return re.search(r"^ *(\d+)\w* +\S+% +\S+% +\S+ +\S+% +(\S+) (\S+)", text, re.M).groups()

    assert top() == (str(fetch_rows["self_ns"]), "fetch_rows", f"{recorded.directory}/job.py:4")
    assert top("-tagfocus=state=sleep")[0] == str(fetch_rows["waiting_ns"])


def test_speedscope_reads_the_export(recorded, fetch_rows):
    release = next(TOOLS.glob("viewers/**/speedscope-*"), None) or pytest.skip("speedscope is not installed")
    recorded("export", "trace", "--to", "speedscope", "-o", "stacks.speedscope.json")
    with served(release) as address, chromium() as browser:
        page = browser.new_page()
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.route(
            f"{address}stacks.json",
            lambda route: route.fulfill(path=recorded.directory / "stacks.speedscope.json"),
        )
        page.goto(f"{address}#profileURL={address}stacks.json")
        page.get_by_text("Sandwich").click()
        row = page.locator("tr", has_text="fetch_rows").inner_text()
    number, unit = re.search(r"([\d.]+)(m?s) \(", row).groups()
    assert float(number) * {"s": 1e9, "ms": 1e6}[unit] == pytest.approx(fetch_rows["total_ns"], rel=0.01)


def test_perfetto_reads_the_samples_and_the_usage(recorded, fetch_rows):
    recorded("export", "trace", "--to", "perfetto", "-o", "run.pftrace", env={"OPSCOPE_PIECE_EVENTS": "30"})
    with open_in_perfetto(recorded.directory / "run.pftrace") as query:
        samples = query(
            """select inner_frame.name, outer_frame.name, count(*), min(thread.tid = process.pid)
               from perf_sample
            join thread using (utid) join process using (upid)
            join stack_profile_callsite site on site.id = callsite_id
            join stack_profile_callsite caller on caller.id = site.parent_id
            join stack_profile_frame inner_frame on inner_frame.id = site.frame_id
            join stack_profile_frame outer_frame on outer_frame.id = caller.frame_id
            group by 1, 2 order by 3 desc limit 1"""
        )
        [[bytes_held]] = query(
            "select max(value) from counter join counter_track t on t.id = track_id "
            "where t.name glob 'resident_bytes*'"
        )
        errors = query("select name from stats where severity in ('error', 'data_loss') and value > 0")
    assert samples == [["fetch_rows (job.py:4)", "<module> (job.py:9)", fetch_rows["samples"], 1]]
    assert bytes_held > 1e6 and errors == []


def test_the_page_has_the_flame_graph_the_lines_and_the_findings_code(recorded):
    recorded("report", "trace", "-o", "page.html")
    with chromium() as browser:
        page = browser.new_page()
        page.goto((recorded.directory / "page.html").as_uri())
        page.wait_for_selector("html[data-drawn-ms]", state="attached")
        assert "time.sleep(float(sys.argv[1]))" in page.locator(".finding").first.inner_text()
        assert page.locator("#lines tbody tr").first.inner_text().split()[:2] == ["fetch_rows", "job.py:4"]
        page.locator("#python canvas").focus()
        for _ in range(3):
            page.keyboard.press("ArrowDown")
        assert page.locator("#tip").inner_text().startswith("fetch_rows (job.py:3)")


def test_diff_names_the_function_that_became_slower(recorded):
    answer = recorded.json("diff", "base", "trace")
    verdicts = {row["name"]: row["verdict"] for row in answer["rows"] if row["category"] == "function"}
    assert verdicts.pop("fetch_rows") == "slower" and set(verdicts.values()) == {"same"}
    assert [answer["causes"][0][key] for key in ("name", "kind")] == ["fetch_rows", "job.py"]
    assert "the function `fetch_rows` (job.py)" in recorded("diff", "base", "trace").stdout


def test_python_and_sql_see_the_same(recorded, fetch_rows, run_with_package):
    said = run_with_package(
        f"""
import json, opscope, duckdb
trace = opscope.open({os.fspath(recorded.directory / "trace")!r})
samples, usage = trace.table("samples"), trace.table("usage")
print(json.dumps([trace.lines("function")["rows"][0],
                  sorted(row["line"] for row in trace.lines(own=True, sort="total")["rows"][:2]),
                  duckdb.sql("select sum(duration_ns), count(distinct step) from samples "
                             "where own_function = 'fetch_rows'").fetchall()[0],
                  duckdb.sql("select max(resident_bytes) > 1e6 from usage").fetchall()[0]]))
"""
    )
    assert json.loads(said) == [fetch_rows, [4, 9], [fetch_rows["self_ns"], 16], [True]]


def test_lines_of_calls_that_torch_profiler_traced(opscope, tmp_path):
    (tmp_path / "job.py").write_text(
        """
import time, torch
def walk(depth):
    time.sleep(0.02)
    return walk(depth - 1) if depth else torch.ones(3).sum()
with torch.profiler.profile(with_stack=True) as profile:
    walk(2)
profile.export_chrome_trace("calls.json")
"""
    )
    subprocess.run([sys.executable, "job.py"], cwd=tmp_path, check=True, capture_output=True)
    events = json.loads((tmp_path / "calls.json").read_text())["traceEvents"]
    outermost_ns = (
        max(event["dur"] for event in events if event.get("name", "").endswith("job.py(3): walk")) * 1000
    )
    answer = opscope.json("lines", "calls.json")
    row = answer["rows"][0]
    assert (answer["stacks"], row["function"], row["line"], row["own"], row["samples"]) == (
        "traced",
        "walk",
        3,
        True,
        None,
    )
    assert row["self_ns"] == row["total_ns"] == pytest.approx(outermost_ns, abs=2)
    assert not any(row["own"] for row in answer["rows"] if row["file"].startswith("torch/"))


def test_kernels_go_to_the_calls_that_launched_them(opscope, shared_traces):
    trace = shared_traces / "kineto-cuda/tl_h100_qwen"
    answer = opscope.json("lines", trace, "--by", "function", "--sort", "device")
    all_ns = sum(row["total_ns"] for row in opscope.json("tasks", trace)["rows"])
    assert answer["rows"][0]["device_ns"] + answer["unplaced_device_ns"] == all_ns
