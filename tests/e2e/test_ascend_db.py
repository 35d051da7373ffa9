"""The databases of msprof and torch_npu."""

from collections import defaultdict

import pytest
from made_database import Strings, assert_pieces_agree, write_database

PID, STEPS, START_NS = 500, 30, 1_736_410_576_000_000_000
DATABASE = "ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler_3.db"


def recording():
    """Each step has a product that goes through the queue, a wait, and a collective made of a copy."""
    strings, tables = Strings(), defaultdict(list)

    def framework(name, start, end, api_type=50001, tid=PID, connection=None):
        links = tables["CONNECTION_IDS"]
        row = {"startNs": str(start), "endNs": str(end), "globalTid": PID << 32 | tid, "type": api_type}
        tables["PYTORCH_API"].append(row | {"name": strings[name], "connectionId": connection and len(links)})
        if connection:
            links.append({"id": len(links), "connectionId": connection})

    def task(kind, start, end, connection):
        row = {"startNs": start, "endNs": end, "deviceId": 1, "connectionId": connection, "globalPid": PID}
        tables["TASK"].append(
            row | {"globalTaskId": len(tables["TASK"]), "taskType": strings[kind], "streamId": 2}
        )
        return {"globalTaskId": len(tables["TASK"]) - 1}

    for step in range(STEPS):
        at, number = START_NS + step * 100_000, 10 * step + 1
        framework(f"ProfilerStep#{step}", at, at + 90_000)
        tables["STEP_TIME"].append({"id": step, "startNs": at, "endNs": at + 90_000})
        framework("aten::mm", at + 1000, at + 5000)
        framework("Enqueue", at + 2000, at + 3000, 50002, connection=9000 + step)
        framework("Dequeue@aclnnMm", at + 6000, at + 9000, 50002, PID + 1, 9000 + step)
        call = {
            "startNs": at + 7000,
            "endNs": at + 8000,
            "globalTid": PID << 32 | PID + 1,
            "connectionId": number,
        }
        tables["CANN_API"].append(call | {"name": strings["launch"]})
        shapes = {"inputShapes": strings['"2,3;3,4"'], "inputDataTypes": strings["FLOAT;FLOAT"]}
        kernel = task("KERNEL_AICORE", at + 10_000, at + 40_000, number)
        tables["COMPUTE_TASK_INFO"].append(kernel | shapes | {"name": strings["MatMulV2"]})
        task("EVENT_WAIT", at + 40_000, at + 45_000, number + 1)
        tables["COMMUNICATION_TASK_INFO"].append(task("SDMA", at + 51_000, at + 52_000, number + 2))
        tables["COMMUNICATION_OP"].append(
            {"startNs": at + 50_000, "endNs": at + 70_000, "connectionId": number + 2, "groupName": 1}
            | {"opName": strings[f"hcom_allReduce__210_{step}_1"], "count": 16, "dataType": 4}
        )
        block = {
            "name": strings["aten::mm"],
            "size": 512,
            "allocationTime": at + 1500,
            "releaseTime": at + 80_000,
        }
        tables["OP_MEMORY"].append(block)
    tables["ENUM_HCCL_DATA_TYPE"] = [{"id": 4, "name": "FP32"}]
    tables["RANK_DEVICE_MAP"] = [{"rankId": 3, "deviceId": 1}]
    return tables | {"STRING_IDS": strings.rows()}


def assert_work_counts_once(opscope):
    (rank,) = opscope.json("summary", "trace")["ranks"]
    (device,) = rank["devices"]
    assert (rank["rank"], rank["steps"], device["device"], device["tasks"]) == (3, STEPS, 1, 2 * STEPS)
    assert (device["compute_ns"], device["communication_ns"]) == (STEPS * 30_000, STEPS * 20_000)


def test_operators_tasks_and_memory(opscope, tmp_path):
    write_database(tmp_path / "trace" / DATABASE, recording())
    assert_work_counts_once(opscope)
    assert opscope.rows("ops")["aten::mm"]["device_ns"] == STEPS * 30_000
    tasks = opscope.rows("tasks", "--by", "shape")
    assert tasks["MatMulV2"]["shape"] == "float32[2,3], float32[3,4]"
    assert tasks["hcom_allReduce"]["bytes"] == STEPS * 64
    (memory,) = opscope.json("memory", "trace")["rows"]
    assert (memory["peak_bytes"], memory["peak_op"], memory["end_bytes"]) == (512, "aten::mm", 0)
    assert_pieces_agree(opscope, "trace", ["--steps", "10:20"])


def test_a_recording_in_several_forms_counts_once(opscope, tmp_path):
    tables = recording()
    write_database(tmp_path / "trace" / DATABASE, tables)
    write_database(tmp_path / "trace/ASCEND_PROFILER_OUTPUT/analysis.db", {"StepTraceTime": [{"step": 1}]})
    del tables["PYTORCH_API"], tables["CONNECTION_IDS"]
    write_database(tmp_path / "trace/PROF_1/msprof_2025.db", tables)
    (tmp_path / "trace/ASCEND_PROFILER_OUTPUT/kernel_details.csv").write_text(
        "Name,Type,Accelerator Core,Start Time(us),Duration(us)\n"
        "MatMulV2,MatMulV2,AI_CORE,1736410576000010.000,30\n"
    )
    assert_work_counts_once(opscope)
    assert "aten::mm" in opscope.rows("ops")
    (tmp_path / "trace" / DATABASE).unlink()
    assert_work_counts_once(opscope)
    assert opscope.rows("ops")["launch"]["device_ns"] == STEPS * 30_000


def test_kernels_without_a_description(opscope, tmp_path):
    tables = recording()
    del tables["COMPUTE_TASK_INFO"][0]
    write_database(tmp_path / "one", tables)
    assert "1 of its kernels have no description" in opscope("tasks", "one").stderr
    del tables["COMPUTE_TASK_INFO"]
    write_database(tmp_path / "all", tables)
    assert opscope.rows("tasks", trace="all")["KERNEL_AICORE"]["count"] == STEPS
    assert "named by their type" in opscope("tasks", "all").stderr


def test_memory_is_the_sum_of_both_allocators(opscope, shared_traces):
    # The most of rank 0's "PTA+GE" rows in MEMORY_RECORD.
    rows = opscope.json("memory", shared_traces.parent / "more-traces/ascend-db/level1_2rank")["rows"]
    assert rows[0]["peak_bytes"] == 1_263_251_456
    assert [row["end_bytes"] for row in rows] == pytest.approx([1.0005e9] * 2, rel=0.001)
