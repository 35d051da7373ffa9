"""The Python package, from the build tree."""

import json

import pytest
from conftest import BUILD, DDP_JOB, LOOPBACK, ROOT, torchrun

PRELUDE = """
import asyncio, json, threading, time, opscope, pyarrow, pytest
def scopes(trace="trace"):
    rows = pyarrow.table(opscope.open(trace).table("scopes")).to_pylist()
    names = {row["id"]: row["name"] for row in rows}
    return [{**row, "parent": names.get(row["parent"])} for row in rows]
def tree(trace="trace"):
    return sorted((row["name"], row["parent"] or "") for row in scopes(trace))
"""


def test_scopes_decorators_and_exceptions(run_with_package):
    run_with_package(
        PRELUDE
        + """
@opscope.scope("named")
def recursive(depth):
    "Its documentation."
    return recursive(depth - 1) + 1 if depth else 0
class Model:
    @opscope.scope
    def method(self): return 7
@opscope.scope("turn", kind="data")
def batches():
    try:
        assert (yield 1) == "sent"
        yield 2
    except KeyError:
        yield "caught"
shared = opscope.scope("shared")
with shared, opscope.record("trace"):
    assert (recursive(1), Model().method(), recursive.__doc__) == (1, 7, "Its documentation.")
    with pytest.raises(ZeroDivisionError), opscope.scope("fails"): 1 / 0
    with shared, shared, opscope.scope("bad \\ud800 text", kind="custom"): pass
    source = batches()
    assert [next(source), source.send("sent"), source.throw(KeyError()), *source] == [1, 2, "caught"]
assert tree() == sorted([("named", ""), ("named", "named"), ("Model.method", ""), ("fails", ""), ("shared",
    ""), ("shared", "shared"),
                         ("bad ? text", "shared"), *[("turn", "")] * 4]), tree()
assert {row["kind"] for row in scopes()} == {"user", "data", "custom"} and not any(row["unfinished"]
    for row in scopes())
for wrong in (lambda: opscope.scope(3), lambda: opscope.scope(), lambda: opscope.scope("a")(3),
    lambda: opscope.counter("a", "b"), lambda: opscope.step("a")):
    pytest.raises(TypeError, wrong)
pytest.raises(ValueError, opscope.scope, "a", kind="No Kind")
"""
    )


def test_one_scope_under_threads_and_asyncio(run_with_package):
    run_with_package(
        PRELUDE
        + """
shared = opscope.scope("shared")
def sleep(seconds):
    with shared: time.sleep(seconds)
@opscope.scope("plain")
def plain():
    with opscope.scope("child"): pass
@opscope.scope("stream")
async def stream():
    await asyncio.sleep(0.05)
    yield 1
@opscope.scope("request")
async def request(wait, seconds):
    await asyncio.sleep(wait)
    with shared:
        plain()
        await asyncio.sleep(seconds)
    return [item async for item in stream()]
async def serve(): return await asyncio.gather(request(0, 0.3), request(0.1, 0.6))

with opscope.record("threads"):
    threads = [threading.Thread(target=sleep, args=(seconds,)) for seconds in (0.3, 0.6)]
    for thread in threads: thread.start()
    for thread in threads: thread.join()
with opscope.record("tasks"):
    assert asyncio.run(serve()) == [[1], [1]]
for trace in ("threads", "tasks"):
    first, second = sorted((row for row in scopes(trace) if row["name"] == "shared"),
        key=lambda row: row["end_ns"])
    assert first["duration_ns"] >= 0.3e9 and second["duration_ns"] >= 0.6e9
    assert first["self_ns"] == first["duration_ns"]
assert {pair for pair in tree("tasks") if pair[1]} == {("child", "plain")}
assert [row["name"] for row in scopes("tasks")].count("stream") == 4
"""
    )


def test_steps_counters_stages_and_a_window(run_with_package):
    run_with_package(
        PRELUDE
        + """
with opscope.record("trace", skip_steps=2, record_steps=3) as recording:
    for at in range(9):
        with opscope.step() as step, opscope.scope("work"):
            step.forward_start(), opscope.counter("loss", at / 2), opscope.stage_cost("compile",
                10), step.backward_end()
trace = recording.open()
assert [(row["step"], row["warmup"], row["tail_ns"] is None) for row in trace.steps()["rows"]] == [(at,
    False, False) for at in (2, 3, 4)]
assert pyarrow.table(trace.table("counters"))["value"].to_pylist() == [1, 1.5, 2]
assert pyarrow.table(recording.open(steps=range(3, 4)).table("counters"))["value"].to_pylist() == [1.5]
assert (trace.ops()["rows"][0]["count"], trace.stages()["costs_total_ns"]) == (3, 30)

with opscope.record("bare"):
    for _ in range(3): opscope.next_step()
assert [(row["step"], row["warmup"]) for row in opscope.open("bare").steps()["rows"]] == [(0, True), (1,
    False), (2, False)]
"""
    )


def test_pytorch_in_a_notebook_again_and_again(run_with_package):
    run_with_package(
        PRELUDE
        + """
import torch
model = torch.nn.Sequential(torch.nn.Linear(4, 4))
optimizer = torch.optim.SGD(model.parameters())
def train(steps=3, each=lambda: None):
    for _ in range(steps):
        model(torch.ones(4)).sum().backward()
        optimizer.step()
        each()
def figures(recording):
    trace = recording.open()
    return len(trace.steps()["rows"]), trace.ops(by="module")["rows"][1]["count"], len(trace.memory()["rows"])
train()
for memory in (False, True, False):
    with opscope.record("trace", overwrite=True, memory=memory) as recording: train()
    train()
    assert figures(recording) == (3, 3, memory), figures(recording)
with recording: pass
with opscope.record("trace") as recording: train()
with recording: train()
assert figures(recording)[:2] == (6, 6)

# The program's own steps take the place of the optimizer's.
with opscope.record("stated") as recording:
    for at in (10, 11):
        with opscope.step(at, "pair"): train(2)
assert [(row["step"], row["label"]) for row in recording.open().steps()["rows"]] == [(10, "pair"), (11,
    "pair")]
with opscope.record("bare") as recording: train(3, lambda: (torch.eye(1), opscope.next_step()))
assert [row["step"] for row in scopes("bare") if row["name"] == "aten::eye" and not row["parent"]] == [0, 1,
    2]
with torch.profiler.profile() as profile, opscope.record("beside") as recording: train()
assert figures(recording)[:2] == (3, 3) and any(event.name == "aten::addmm" or event.name == "aten::linear"
    for event in profile.events())
"""
    )


def test_answers_and_errors_are_the_commands(opscope, run_with_package):
    source = ROOT / "tests/fuzz/seeds/chrome/kineto.json"
    printed = run_with_package(
        PRELUDE
        + f"""
trace = opscope.open({str(source)!r})
answers = [trace.summary(), trace.ops(), trace.ops("shape", "device"), trace.ops("module"),
    trace.tasks("geometry"), trace.steps(), trace.ranks(), trace.memory(), trace.stages(), trace.status()]
errors = []
for ask in (lambda: opscope.open("missing"), lambda: opscope.open("script.py"),
    lambda: opscope.open({str(source)!r}, rank=[77]), lambda: opscope.open({str(source)!r}, steps="x")):
    errors.append(str(pytest.raises(opscope.Error, ask).value))
for ask in (lambda: trace.ops("colour"), lambda: trace.table("kernels"), opscope.open,
    opscope.record("/proc/no").start, opscope.record("x", kindz="op").start,
    lambda: trace.table("steps").to_parquet("/proc/no")):
    pytest.raises(opscope.Error, ask)
print(json.dumps([answers, str(trace.ops()), errors]))
"""
    )
    answers, table, errors = json.loads(printed)
    calls = (
        "summary",
        "ops",
        "ops --by shape --sort device",
        "ops --by module",
        "tasks --by geometry",
        "steps",
        "ranks",
        "memory",
        "stages",
        "status",
    )
    assert answers == [opscope.json(*call.split(), source) for call in calls]
    assert table.startswith(opscope("ops", source).stdout.rstrip())
    wrong = (["missing"], ["script.py"], [source, "--rank", 77], [source, "--steps", "x"])
    assert [f"opscope: {error}\n" for error in errors] == [
        opscope("ops", *words, status=2).stderr for words in wrong
    ]


def test_an_answer_is_worked_out_once_and_a_question_needs_no_method(run_with_package):
    script = """
import opscope, os, pytest, shutil
with opscope.record("trace"):
    for _ in range(5000):
        with opscope.scope("work"): pass
# In pieces, any further analysis would read the files again.
os.environ["OPSCOPE_PIECE_EVENTS"] = "100"
trace = opscope.open("trace")
del opscope.Trace.ops
answers = trace.summary(), trace.ops(by="kind")
with pytest.raises(opscope.Error, match="there is no parameter 'bye'"): trace.ops(bye="kind")
with pytest.raises(AttributeError): trace.opz
for name in os.listdir("trace"): os.truncate(f"trace/{name}", 0)
with pytest.raises(opscope.Error): trace.summary()
print(*answers)
"""
    assert run_with_package(script).count("5,000") >= 2


def test_tables_go_to_pandas_polars_duckdb_and_parquet(run_with_package, python_env):
    run_with_package(
        PRELUDE
        + """
import duckdb, gc, pandas, polars, pyarrow.parquet
import stand_in
with opscope.record("trace", backends="cuda", on_full="wait"):
    for _ in range(2):
        with opscope.step(), opscope.scope("Net.fc", kind="module"):
            for _ in range(40_000):
                with opscope.scope("mm", kind="op"): stand_in.launch("gemm", 100, 1)
trace = opscope.open("trace")
scopes, tasks, steps = map(trace.table, ("scopes", "tasks", "steps"))
expected = {row["name"]: row["self_ns"] for row in trace.ops()["rows"]}
trace.to_parquet("tables")
del trace
gc.collect()
assert pandas.DataFrame.from_arrow(scopes).groupby("name")["self_ns"].sum().to_dict() == expected
assert dict(polars.DataFrame(scopes).group_by("name").agg(polars.sum("self_ns")).rows()) == expected
assert dict(duckdb.sql("SELECT name, sum(self_ns) FROM scopes GROUP BY name").fetchall()) == expected
joined = ("SELECT t.step, t.op, t.layer, s.name, sum(t.duration_ns) FROM tasks t JOIN "
          "scopes s ON t.launch = s.id GROUP BY ALL ORDER BY 1")
assert duckdb.sql(joined).fetchall() == [(step, "mm", "Net.fc", "cudaLaunchKernel", 4_000_000)
    for step in (0, 1)]
for table in (scopes, tasks, steps):
    whole = pyarrow.table(table)
    whole.validate(full=True)
    assert whole.equals(pyarrow.parquet.read_table(f"tables/{table.name}.parquet")) and whole.num_rows > 0
assert pyarrow.parquet.read_table("tables/counters.parquet").column_names == ["rank", "name", "time_ns",
    "value"]
""",
        env=python_env,
    )


def test_under_run_a_recording_joins_the_commands(opscope):
    script = (
        "import opscope\nwith opscope.scope('outside'), opscope.record('own') as r, "
        "opscope.scope('inside'): print(r.path.name)"
    )
    assert opscope.run_python(script, env={"PYTHONPATH": str(BUILD / "python")}).stdout == "trace\n"
    assert set(opscope.rows("ops")) == {"outside", "inside"}


@pytest.mark.parametrize("launcher", ["torchrun", "spawn"])
def test_ranks_that_each_call_record_share_a_trace(opscope, run_with_package, tmp_path, launcher):
    (tmp_path / "job.py").write_text(f"""
import os, sys, opscope, torch
sys.path.append({str(DDP_JOB.parent)!r})
sys.argv[1:] = ["3"]
import ddp_job
def main(rank):
    with opscope.record("trace", overwrite=True): ddp_job.train(rank, 2)
if __name__ == "__main__":
    main(int(os.environ["RANK"])) if "RANK" in os.environ else torch.multiprocessing.spawn(main, nprocs=2)
""")
    command = torchrun(2) if launcher == "torchrun" else torchrun(2)[:1]
    run_with_package(f"import subprocess\nsubprocess.run({[*command, 'job.py']}, check=True)", env=LOOPBACK)
    answer = opscope.json("ranks", "trace")
    assert [row["steps"] for row in answer["rows"]] == [2, 2] and answer["matched_by"] == "sequence"


def test_overwrite_replaces_within_one_job_but_not_for_bad_options(run_with_package):
    script = """
import opscope
for name in ("old", "new"):
    with opscope.record("trace", overwrite=True, job_id="same"), opscope.scope(name): pass
try:
    opscope.record("trace", overwrite=True, max_sise="9MB").start()
except opscope.Error as error:
    print("max_size" in str(error), *(row["name"] for row in opscope.open("trace").ops()["rows"]))
"""
    assert run_with_package(script) == "True new\n"
