"""Requests that a program states, and `opscope requests`."""

import csv
import json
import re
import statistics
import sys

import pytest
from conftest import BUILD, differences
from made_run import MS, MadeRun

PACKAGE = {"PYTHONPATH": str(BUILD / "python")}


@pytest.fixture
def served(opscope):
    """The example server's own timers, by request."""
    printed = opscope("run", "-o", "trace", "--", BUILD / "examples/batching_server", 40, 20).stdout
    found = re.findall(r"(.*): first token (.*) ms, all (.*) ms", printed)
    return {name: (float(first) * 1e6, float(whole) * 1e6) for name, first, whole in found}


def test_latencies_are_the_servers_own(opscope, served):
    answer = opscope.json("requests", "trace")
    rows = answer["rows"]
    assert [row["name"] for row in rows] == [f"chat {number}" for number in range(1, 41)]
    assert {(row["state"], row["tokens"], row["steps"]) for row in rows} == {("done", 12, 12)}
    for at, field in enumerate(("first_token_ns", "duration_ns")):
        assert statistics.median(abs(row[field] / served[row["name"]][at] - 1) for row in rows) < 0.02
    for row in rows:
        assert 0 <= row["queue_ns"] < row["first_token_ns"]
        assert row["per_token_ns"] == (row["duration_ns"] - row["first_token_ns"]) // 11
    latencies = {row["name"]: row for row in answer["latencies"]}
    assert latencies["duration"]["p50_ns"] == statistics.median_low(row["duration_ns"] for row in rows)
    assert (
        len(list(csv.DictReader(opscope("requests", "trace", "--format", "csv").stdout.splitlines()))) == 40
    )


def test_a_long_prompt_is_blamed_for_the_others_wait(opscope, served):
    rows = opscope.rows("requests")
    assert (rows["chat 19"]["slow_by"], rows["chat 20"]["slow_by"]) == ("others-prefill", "long-prompt")
    finding = opscope.json("summary", "trace")["findings"][0]
    assert finding["id"] == "slow-requests" and "other requests' prompts" in finding["message"]


def test_one_request_has_its_steps_its_company_and_its_work(opscope, served):
    one = opscope.json("requests", "trace", "--request", "chat 10")
    assert [step["label"] for step in one["steps"]] == ["prefill"] + ["decode"] * 11
    shared = {row["name"]: row["steps"] for row in one["shared_with"]}
    assert sum(shared.values()) == sum(step["requests"] - 1 for step in one["steps"]) and "chat 9" in shared
    assert [(row["name"], row["count"]) for row in one["ops"]] == [("model", 12)]
    assert "It took part in 12 steps" in opscope("requests", "trace", "--request", "chat 10").stdout
    assert "the nearest is 'chat 10'" in opscope("requests", "trace", "--request", "chat10", status=2).stderr


def test_pieces_copies_and_executors_give_the_same(opscope, served, run_with_package):
    questions = (["requests"], ["requests", "--request", "chat 19"])
    right = [opscope.json(*words, "trace") for words in questions]
    in_pieces = [opscope.json(*words, "trace", env={"OPSCOPE_PIECE_EVENTS": "100"}) for words in questions]
    assert differences(in_pieces, right) == []
    opscope("convert", "trace", "-o", "copy.optables")
    assert opscope.json("requests", "copy.optables")["rows"] == right[0]["rows"]
    script = """
import concurrent.futures, json, opscope
trace = opscope.open("trace", executor=concurrent.futures.ThreadPoolExecutor(2))
print(json.dumps([trace.requests(), trace.requests("chat 19")]))
"""
    assert differences(json.loads(run_with_package(script)), right) == []


def test_a_selection_cuts_requests_and_does_not_shorten_them(opscope, served):
    whole = opscope.rows("requests")
    rows = opscope.rows("requests", "--steps", "20:70").values()
    assert {row["state"] for row in rows} == {"done", "partial"}
    assert all(
        row["duration_ns"] == whole[row["name"]]["duration_ns"] for row in rows if row["state"] == "done"
    )


def test_requests_that_did_not_finish_stay_out_of_percentiles(opscope):
    script = """
import asyncio, contextlib, os, threading, time, opscope
async def handle(name, seconds, error=None):
    with opscope.request(name) as request:
        await asyncio.sleep(seconds)
        request.token(3)
        if error: raise error
async def serve():
    slow = asyncio.create_task(handle("given up", 60))
    await asyncio.gather(handle("fine", 0.01), handle("broken", 0.2, ValueError()), return_exceptions=True)
    slow.cancel()
asyncio.run(serve())
passed = opscope.request(arrival_ns=opscope.now_ns() - 5_000_000)
thread = threading.Thread(target=lambda: (passed.join(), passed.token(), passed.end(), passed.fail()))
thread.start(), thread.join()
opscope.request("in flight").token()
os.kill(os.getpid(), 9)
"""
    opscope.run_python(script, env=PACKAGE, status=None)
    answer = opscope.json("requests", "trace")
    rows = {row["name"]: row for row in answer["rows"]}
    assert {name: row["state"] for name, row in rows.items()} == {
        "fine": "done",
        "broken": "failed",
        "given up": "cancelled",
        "request 4": "done",
        "in flight": "unfinished",
    }
    assert rows["request 4"]["queue_ns"] >= 5_000_000 and rows["fine"]["per_token_ns"] is None
    (total,) = [row for row in answer["latencies"] if row["name"] == "duration"]
    assert (total["count"], total["max_ns"]) == (
        2,
        max(rows[name]["duration_ns"] for name in ("fine", "request 4")),
    )


@pytest.mark.parametrize(
    ("stall", "cause"),
    [("gc.collect()", "collection"), ("with opscope.scope('jit', 'compile'): time.sleep(0.5)", "compile")],
)
def test_the_finding_names_what_stopped_a_request(opscope, stall, cause):
    script = f"""
import gc, time, opscope
gc.disable()
kept = [[] for _ in range(6_000_000 * {cause == "collection"})]
for number in range(10):
    with opscope.request(f"r{{number}}") as request:
        for token in range(3):
            time.sleep(0.004)
            if (number, token) == (6, 1):
                {stall}
            request.token()
"""
    opscope.run_python(script, env=PACKAGE)
    assert opscope.rows("requests")["r6"]["slow_by"] == cause
    (finding,) = [own for own in opscope.json("summary", "trace")["findings"] if own["id"] == "slow-requests"]
    assert "`r6`" in finding["evidence"]


@pytest.mark.parametrize("adapter", ["on", "off"])
def test_a_range_with_an_await_holds_no_other_tasks_work(opscope, adapter):
    (opscope.directory / "server.py").write_text("""
import asyncio, contextlib, linecache, torch
from torch.profiler import record_function
@contextlib.contextmanager
def marked(name):
    with record_function(name):
        yield
class Marked:
    def __init__(self, name):
        self.stack, self.name = contextlib.ExitStack(), name
    def __enter__(self):
        self.stack.enter_context(marked(self.name))
    def __exit__(self, *error):
        self.stack.close()
async def edited():
    with record_function("edited"):
        pass
async def handle(mark, name):
    with mark(name):
        await asyncio.sleep(0)
        with mark("forward"):
            with record_function("layer"):
                pass
async def serve():
    await asyncio.gather(handle(record_function, "first"), handle(marked, "second"), handle(Marked, "third"))
    open(__file__, "w").write(("\\n" * (edited.__code__.co_firstlineno - 1)) + "async def edited(")
    linecache.clearcache()
    await edited()
asyncio.run(serve())
""")
    opscope("run", "-o", "trace", "--", sys.executable, "server.py", env={"OPSCOPE_TORCH_ADAPTER": adapter})
    rows = opscope.rows("ops")
    assert all(rows[name]["self_ns"] == rows[name]["total_ns"] for name in ("first", "second", "third"))
    assert rows["forward"]["self_ns"] == rows["forward"]["total_ns"] - rows["layer"]["total_ns"]


def test_ranges_of_asyncio_tasks_keep_their_lengths_as_steps(opscope):
    script = """
import asyncio, torch
async def handle(index):
    with torch.profiler.record_function(f"request {index}"):
        await asyncio.sleep(0.02 * (1 + index % 3))
async def serve():
    await asyncio.gather(*map(handle, range(6)))
asyncio.run(serve())
"""
    opscope.run_python(script)
    steps = opscope.json("steps", "trace", "--step-scope", "request*")["rows"]
    scopes = opscope.rows("ops")
    assert [row["duration_ns"] for row in steps] == [
        scopes[f"request {index}"]["total_ns"] for index in range(6)
    ]
    assert all(row["duration_ns"] >= 20e6 * (1 + index % 3) for index, row in enumerate(steps))


@pytest.mark.parametrize(
    ("prefill", "decode"),
    [
        ("execute_context_2(900)_generation_0(0)", "execute_context_0(0)_generation_{}(4)"),
        ("step[EXTEND bs=2 toks=900]", "step[DECODE bs={}]"),
    ],
)
def test_a_servers_steps_need_no_flag_and_a_long_prefill_is_not_slow(opscope, prefill, decode):
    run = MadeRun()
    for number in range(8):
        for name, length in ((prefill, 200 if number == 5 else 20), (decode.format(number + 1), 5)):
            with run.scope(name):
                run.launch("gemm", length * MS)
                run.synchronize()
    run.write(opscope.directory / "trace.json")
    assert [row["label"] for row in opscope.json("steps", "trace.json")["rows"]] == ["prefill", "decode"] * 8
    assert opscope.json("summary", "trace.json")["findings"] == []


def test_a_trace_without_requests_says_where_they_come_from(opscope):
    opscope(
        "run", "-o", "trace", "--", sys.executable, "-c", "import opscope; opscope.instant('x')", env=PACKAGE
    )
    assert "opscope.request" in opscope("requests", "trace").stdout
