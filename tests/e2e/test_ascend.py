"""Ascend and MindSpore traces, against the tables that their own profilers wrote."""

import csv
import importlib.util
import subprocess
import sys
from collections import Counter

import pytest

MINDSPORE_PROGRAM = """
import mindspore as ms
import numpy as np
from mindspore.profiler import ProfilerActivity, profile, schedule, tensorboard_trace_handler

ms.set_device("CPU")
net = ms.nn.SequentialCell(ms.nn.Dense(64, 64), ms.nn.ReLU(), ms.nn.Dense(64, 4))
inputs = ms.Tensor(np.ones((32, 64), np.float32))
train = ms.value_and_grad(lambda x: net(x).sum(), None, net.trainable_params())
with profile(
    activities=[ProfilerActivity.CPU],
    schedule=schedule(wait=0, warmup=0, active=3, repeat=1),
    on_trace_ready=tensorboard_trace_handler("trace"),
) as profiler:
    for _ in range(3):
        train(inputs)[0].asnumpy()
        profiler.step()
"""


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(params=["rank0", "rank1"])
def output(request, shared_traces):
    return shared_traces / f"ascend-torch_npu/level1_2rank/{request.param}_ascend_pt/ASCEND_PROFILER_OUTPUT"


def test_kernels_add_up_to_op_statistic(opscope, output):
    type_of = {row["Name"]: row["Type"] for row in rows_of(output / "kernel_details.csv")}
    counts, times_ns = Counter(), Counter()
    for row in opscope.json("tasks", output)["rows"]:
        if row["class"] == "compute":
            counts[type_of[row["name"]]] += row["count"]
            times_ns[type_of[row["name"]]] += row["total_ns"]
            assert not row["name"].endswith("MatMulV2") or row["counters"]["aic_mac_ratio"] > 0
    for row in rows_of(output / "op_statistic.csv"):
        counts[row["OP Type"]] -= int(row["Count"])
        times_ns[row["OP Type"]] -= round(float(row["Total Time(us)"]) * 1000)
    assert set(counts.values()) == {0}
    assert max(map(abs, times_ns.values())) <= 20


def test_operators_get_the_device_time_of_operator_details(opscope, output):
    expected_us = Counter()
    for row in rows_of(output / "operator_details.csv"):
        expected_us[row["Name"]] += float(row["Device Total Duration(us)"])
    answer = opscope.json("ops", output)
    found_us = {row["name"]: row["device_ns"] / 1000 for row in answer["rows"]}
    # The vendor's table counts a name at each level where it nests in itself. It also misses one of each two
    # copies that ReduceSum launches, as that one has an id but no flow.
    names = {name for name in expected_us if "ReduceSum" not in name and "ConvolutionBackward" not in name}
    names -= {"HcclAllreduce", "ProfilerStep#50", "aten::convolution_backward"}
    assert {name: found_us[name] for name in names} == pytest.approx(
        {name: expected_us[name] for name in names}, abs=0.05
    )
    assert answer["unlaunched_device_ns"] == 0


def test_a_table_alone_gives_the_step_of_step_trace_time(opscope, output):
    (expected,) = rows_of(output / "step_trace_time.csv")
    (step,) = opscope.json("steps", output / "kernel_details.csv")["rows"]
    assert step["step"] == int(expected["Step"])
    assert step["compute_ns"] / 1000 == pytest.approx(float(expected["Computing"]), abs=0.05)
    exposed_us = float(expected["Communication(Not Overlapped)"])
    assert step["communication_ns"] / 1000 == pytest.approx(exposed_us, abs=0.05)
    assert step["other_ns"] / 1000 == pytest.approx(float(expected["Free"]), abs=0.05)


def test_old_mindspore_timeline_matches_its_summary(opscope, shared_traces):
    rows = opscope.json("tasks", shared_traces / "mindspore/run1_parsed")["rows"]
    lines = (shared_traces / "mindspore/run1_parsed/output_timeline_data_1.txt").read_text().splitlines()[1:]
    kernels = [row for row in rows if row["class"] == "compute"]
    assert sum(row["count"] for row in kernels) == len(lines)
    expected_ms = sum(float(line.rsplit(",", 1)[1]) for line in lines)
    assert sum(row["total_ns"] for row in kernels) / 1e6 == pytest.approx(expected_ms, abs=1e-4)


@pytest.mark.frameworks
@pytest.mark.skipif(not importlib.util.find_spec("mindspore"), reason="mindspore is not installed")
def test_current_mindspore_matches_its_operator_table(opscope, tmp_path):
    (tmp_path / "train.py").write_text(MINDSPORE_PROGRAM)
    subprocess.run([sys.executable, "train.py"], cwd=tmp_path, check=True, capture_output=True, timeout=600)
    (table,) = tmp_path.glob("trace/*/FRAMEWORK/cpu_op_detail_info_0.csv")
    expected = {row["full_op_name"]: row for row in rows_of(table)}
    found = {row["name"]: row for row in opscope.json("ops", "trace")["rows"] if row["kind"] == "op"}
    assert "MatMul" in found
    assert found.keys() == expected.keys()
    for name, row in found.items():
        assert row["count"] == int(expected[name]["op_occurrences"])
        # The table has six digits.
        assert row["total_ns"] / 1e6 == pytest.approx(float(expected[name]["op_total_time(ms)"]), rel=1e-3)
