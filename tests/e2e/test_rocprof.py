"""rocprofv3's three forms give the same answers for the same run."""

import csv
import json

import pytest
from made_database import Strings, assert_pieces_agree, write_database

PID, STEPS, START_NS = 77, 40, 342_331_487_543_011
DOMAINS = {
    "HIP_RUNTIME_API": ["hipLaunchKernel", "hipMemcpyAsync"],
    "MARKER_CORE_RANGE_API": ["roctxMarkA", "roctxThreadRangeA"],
    "MEMORY_COPY": ["MEMORY_COPY_HOST_TO_DEVICE"],
}


def run():
    """Host records as (domain, operation, message, start, end, id), and tasks as (name, start, end, id)."""
    host, kernels, copies = [], [], []
    for step in range(STEPS):
        at, number = START_NS + step * 100_000, step * 10
        host += [
            ("MARKER_CORE_RANGE_API", "roctxThreadRangeA", f"step {step}", at, at + 90_000, number + 1),
            ("HIP_RUNTIME_API", "hipMemcpyAsync", "", at + 100, at + 5000, number + 2),
            ("MARKER_CORE_RANGE_API", "roctxThreadRangeA", 'layer "one"', at + 6000, at + 9000, number + 3),
            ("HIP_RUNTIME_API", "hipLaunchKernel", "", at + 7000, at + 8000, number + 4),
            ("MARKER_CORE_RANGE_API", "roctxMarkA", "done", at + 9500, at + 9500, number + 5),
        ]
        copies.append(("MEMORY_COPY_HOST_TO_DEVICE", at + 1000, at + 4000, number + 2))
        kernels.append(("gemm<float, 4>(int)", at + 10_000, at + 60_000, number + 4))
    return host, kernels, copies


def write_csv(directory):
    host, kernels, copies = run()
    times = ["Start_Timestamp", "End_Timestamp", "Correlation_Id"]
    calls = ["Domain", "Function", "Process_Id", "Thread_Id", *times]
    tables = {
        "agent_info": [
            ["Node_Id", "Agent_Type", "Product_Name"],
            [0, "CPU", ""],
            [1, "GPU", "A"],
            [2, "GPU", "B"],
        ],
        "hip_api_trace": [calls, *[[row[0], row[1], PID, PID, *row[3:]] for row in host if not row[2]]],
        "marker_api_trace": [calls, *[[row[0], row[2], PID, PID, *row[3:]] for row in host if row[2]]],
        "kernel_trace": [["Agent_Id", "Kernel_Name", *times], *[["Agent 2", *row] for row in kernels]],
        "memory_copy_trace": [
            ["Source_Agent_Id", "Destination_Agent_Id", "Direction", *times],
            *[["Agent 0", "Agent 2", *row] for row in copies],
        ],
    }
    for name, rows in tables.items():
        with (directory / f"{PID}_{name}.csv").open("w", newline="") as file:
            csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)


def write_json(directory):
    host, kernels, copies = run()

    def record(start, end, number, domain="MEMORY_COPY", operation="MEMORY_COPY_HOST_TO_DEVICE"):
        return {
            "kind": list(DOMAINS).index(domain),
            "operation": DOMAINS[domain].index(operation),
            "thread_id": PID,
            "correlation_id": {"internal": number, "external": 0},
            "start_timestamp": start,
            "end_timestamp": end,
        }

    dispatch = {"dispatch_info": {"agent_id": {"handle": 92}, "kernel_id": 3}}
    agents = {"src_agent_id": {"handle": 90}, "dst_agent_id": {"handle": 92}}
    process = {
        "metadata": {"pid": PID},
        "agents": [
            {"id": {"handle": 90 + at}, "type": 2 if at else 1, "logical_node_type_id": max(at - 1, 0)}
            for at in range(3)
        ],
        "strings": {
            "buffer_records": [{"kind": kind, "operations": names} for kind, names in DOMAINS.items()],
            "marker_api": [{"key": row[5], "value": row[2]} for row in host if row[2]],
        },
        "kernel_symbols": [{"kernel_id": 3, "formatted_kernel_name": kernels[0][0]}],
        "buffer_records": {
            "kernel_dispatch": [record(*row[1:]) | dispatch for row in kernels],
            "hip_api": [record(*row[3:], *row[:2]) for row in host if not row[2]],
            "marker_api": [record(*row[3:], *row[:2]) for row in host if row[2]],
            "memory_copy": [record(*row[1:]) | agents for row in copies],
        },
    }
    (directory / f"{PID}_results.json").write_text(json.dumps({"rocprofiler-sdk-tool": [process]}))


def write_rocpd(directory):
    host, kernels, copies = run()
    strings, events = Strings(), []

    def record(start, end, number, domain="", message=""):
        details = json.dumps({"message": message} if message else {})
        events.append(
            {"category_id": strings[domain], "stack_id": number, "correlation_id": 0, "extdata": details}
        )
        return {"pid": 1, "tid": 1, "start": start, "end": end, "event_id": len(events)}

    agents = {"src_agent_id": 0, "dst_agent_id": 2, "size": 64}
    tables = {
        "region": [record(*row[3:], row[0], row[2]) | {"name_id": strings[row[1]]} for row in host],
        "kernel_dispatch": [record(*row[1:]) | {"agent_id": 2, "kernel_id": 3} for row in kernels],
        "memory_copy": [record(*row[1:]) | agents | {"name_id": strings[row[0]]} for row in copies],
        "event": events,
        "string": strings.rows("string"),
        "info_process": [{"id": 1, "pid": PID}],
        "info_thread": [{"id": 1, "tid": PID}],
        "info_agent": [
            {"id": at, "type": "GPU" if at else "CPU", "type_index": max(at - 1, 0)} for at in range(3)
        ],
        "info_kernel_symbol": [{"id": 3, "display_name": kernels[0][0]}],
    }
    write_database(
        directory / f"{PID}_results.db", {f"rocpd_{name}_00a1_7f": rows for name, rows in tables.items()}
    )


@pytest.mark.parametrize(
    "writers", [[write_csv], [write_json], [write_rocpd], [write_csv, write_json, write_rocpd]]
)
def test_each_form_gives_the_run_and_all_together_give_it_once(opscope, tmp_path, writers):
    (tmp_path / "trace").mkdir()
    for write in writers:
        write(tmp_path / "trace")
    summary = opscope.json("summary", "trace")
    ((device,),) = [rank["devices"] for rank in summary["ranks"]]
    assert (device["device"], device["compute_ns"], device["memory_ns"]) == (1, STEPS * 50_000, STEPS * 3000)
    assert (summary["ranks"][0]["steps"], summary["quality"]["notes"]) == (STEPS, [])
    assert {
        name: (row["kind"], row["count"], row["device_ns"]) for name, row in opscope.rows("ops").items()
    } == {
        'layer "one"': ("user", STEPS, STEPS * 50_000),
        "hipLaunchKernel": ("runtime", STEPS, STEPS * 50_000),
        "hipMemcpyAsync": ("runtime", STEPS, STEPS * 3000),
    }
    assert set(opscope.rows("tasks")) == {"gemm<float, 4>(int)", "MEMORY_COPY_HOST_TO_DEVICE"}


def test_the_database_in_pieces(opscope, tmp_path):
    write_rocpd(tmp_path)
    assert_pieces_agree(opscope, f"{PID}_results.db")


def test_cut_json_gives_the_records_before_the_cut(opscope, tmp_path):
    write_json(tmp_path)
    path = tmp_path / f"{PID}_results.json"
    text = path.read_text()
    path.write_text(text[: text.index('"hip_api"') - 20])
    answer = opscope.json("tasks", path)
    assert answer["rows"][0]["count"] == STEPS - 1 and not answer["quality"]["complete"]


def test_times_that_a_spreadsheet_rounded_are_refused(opscope, tmp_path):
    (tmp_path / "k.csv").write_text(
        "Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n1,k,3.42331E+14,3.42331E+14\n"
    )
    assert "3.42331E+14 on line 2 has been rounded" in opscope("tasks", "k.csv", status=2).stderr


def test_grouped_digits_and_a_row_of_totals(opscope, tmp_path):
    header = "Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp,Grid_Size_X,Workgroup_Size_X\n"
    (tmp_path / "k.csv").write_text(header + '1,k,"1,000","3,500","131,072",32\n1,,1000,3500,1,1\n')
    answer = opscope.json("tasks", "k.csv", "--by", "geometry")
    (row,) = answer["rows"]
    assert (row["total_ns"], row["grid"], answer["quality"]["skipped"]) == (2500, "4096x1x1", 1)


def test_files_go_by_their_content_whatever_their_names(opscope, tmp_path):
    for folder in ("tables", "ranks"):
        (tmp_path / folder).mkdir()
    write_csv(tmp_path / "tables")
    right = opscope.json("summary", "tables")["ranks"]
    for table in sorted((tmp_path / "tables").iterdir()):
        table.rename(table.with_name(table.name.replace(".csv", "_rank0.csv")))
    assert opscope.json("summary", "tables")["ranks"] == right
    for rank in range(2):
        write_json(tmp_path / "ranks")
        (tmp_path / f"ranks/{PID}_results.json").rename(tmp_path / f"ranks/results.rank{rank}.json")
    assert [rank["rank"] for rank in opscope.json("summary", "ranks")["ranks"]] == [0, 1]
