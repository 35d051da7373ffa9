"""Metrics as Prometheus's own parser reads them, and cells in a real Jupyter kernel."""

import os
import sys
import time

import pytest
from conftest import BUILD, TOOLS
from made_run import MS, MadeRun

CONSUMERS = TOOLS / "consumers/site-packages"


@pytest.fixture
def samples(monkeypatch):
    """Gives a function from the text to the values, by name and labels."""
    monkeypatch.syspath_prepend(CONSUMERS)
    parser = pytest.importorskip("prometheus_client.parser", reason="run `scripts/setup consumers`")

    def parse(text):
        found = [
            sample for family in parser.text_string_to_metric_families(text) for sample in family.samples
        ]
        values = {(sample.name, *sample.labels.values()): sample.value for sample in found}
        assert len(values) == len(found)
        return values

    return parse


def test_metrics_are_of_the_last_steps(opscope, samples):
    run = MadeRun()
    for index in range(20):
        with run.step(index):
            run.op("aten::mm", (10 if index < 10 else 30) * MS)
            run.work(10 * MS)
    name = 'a"b\\c\n.json'
    run.write(opscope.directory / name)
    opscope("metrics", name, "--last", "210ms", "-o", "job.prom")
    values = samples((opscope.directory / "job.prom").read_text())
    assert values["opscope_steps", name, "0"] == 5
    assert values["opscope_step_seconds", name, "0", "", "p50"] == 0.04
    assert values["opscope_step_part_seconds", name, "0", "", "compute"] == pytest.approx(0.03)
    assert values["opscope_straggler", name, "0"] == values["opscope_dropped_events_total", name] == 0
    assert samples(opscope("metrics", name).stdout)["opscope_steps", name, "0"] == 20
    assert "such as 30s" in opscope("metrics", name, "--last", "soon", status=2).stderr


def test_metrics_name_the_straggler(opscope, samples):
    for rank in range(3):
        run = MadeRun(rank, 3)
        for index in range(20):
            with run.step(index):
                own = (30 if rank == 1 else 10) * MS
                run.device_op("aten::mm", "gemm", own)
                run.launch("ncclKernel_AllReduce_RING_LL_Sum_float", 31 * MS - own)
                run.synchronize()
        run.write(opscope.directory / f"job/rank{rank}.json")
    values = samples(opscope("metrics", "job").stdout)
    assert [values["opscope_straggler", "job", str(rank)] for rank in range(3)] == [0, 1, 0]
    assert values["opscope_finding_seconds", "job", "straggler"] > 0.3


def test_metrics_of_a_server_that_is_running(opscope, samples):
    script = """
import time, opscope
for _ in range(5):
    with opscope.request() as request, opscope.step():
        time.sleep(0.01)
        request.token()
open("served", "w").close()
time.sleep(100)
"""
    with opscope.job("--", sys.executable, "-c", script, env={"PYTHONPATH": str(BUILD / "python")}):
        deadline = time.monotonic() + 60
        while not (opscope.directory / "served").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        values = samples(opscope("metrics", "trace").stdout)
    assert values["opscope_requests", "trace", "done"] == 5
    assert values["opscope_request_seconds", "trace", "first_token", "p50"] >= 0.01


NOTEBOOK = """
from jupyter_client.manager import KernelManager
manager = KernelManager(transport="ipc")
manager.start_kernel()
client = manager.client()
client.start_channels()
client.wait_for_ready(100)

def run(cell):
    shown = []
    reply = client.execute_interactive(cell, timeout=100, output_hook=lambda message: shown.append(message))
    texts = [one["content"]["data"]["text/plain"] for one in shown if one["msg_type"] == "execute_result"]
    return reply["content"].get("ename") or "".join(texts)

try:
    run("%load_ext opscope\\nimport opscope, time\\ndef slow_metric():\\n    time.sleep(0.03)")
    loop = "\\nfor last in range(12):\\n    with opscope.step(): slow_metric()"
    for _ in range(2):
        summary = run("%%opscope" + loop)
        assert "Steps  11, after 1" in summary and "slow_metric" in summary, summary
    assert "slow_metric" in run("_.lines()")
    assert run("last") == "11"
    assert run("%%opscope\\n1 / 0") == "ZeroDivisionError"
    assert "Steps  11, after 1" in run("%%opscope 'kept', stacks=False" + loop)
finally:
    manager.shutdown_kernel(now=True)
"""


def test_a_cell_is_recorded_in_a_real_kernel(opscope, run_with_package, tmp_path):
    if not CONSUMERS.is_dir():
        pytest.skip("run `scripts/setup consumers`")
    folders = {name: str(tmp_path) for name in ("JUPYTER_DATA_DIR", "IPYTHONDIR", "TMPDIR")}
    run_with_package(NOTEBOOK, {"PYTHONPATH": f"{BUILD / 'python'}{os.pathsep}{CONSUMERS}", **folders})
    assert len(opscope.json("steps", "kept")["rows"]) == 12
