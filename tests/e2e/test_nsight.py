"""Nsight Systems' SQLite exports."""

import contextlib
import gzip
import json
import sqlite3
from collections import defaultdict

import pytest
from made_database import Strings, assert_pieces_agree, write_database

STEP_NS = 1_000_000
KERNELS, CALLS = "CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_RUNTIME"
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgs)"


class Export:
    def __init__(self):
        self.strings = Strings()
        self.tables = defaultdict(list)
        self.correlations = defaultdict(int)

    def range(self, pid, name, start, end, event_type=59):
        row = {"start": start, "end": end, "eventType": event_type, "globalTid": 1 << 48 | pid << 24 | pid}
        self.tables["NVTX_EVENTS"].append(row | {"text": name, "textId": None})

    def call(self, pid, name, start, length=2000, event_class=0):
        self.correlations[pid] += event_class == 0
        self.tables[CALLS].append(
            {"start": start, "end": start + length, "eventClass": event_class, "nameId": self.strings[name]}
            | self.ids(pid)
        )

    def ids(self, pid):
        process = 1 << 48 | pid << 24
        return {"globalPid": process, "globalTid": process | pid, "correlationId": self.correlations[pid]}

    def task(self, pid, start, length, table=KERNELS, device=0, stream=7, **more):
        """The process's last call launched it."""
        row = {"start": start, "end": start + length, "deviceId": device, "streamId": stream}
        self.tables[table].append(row | self.ids(pid) | more)

    def kernel(self, pid, name, start, length, **more):
        self.task(pid, start, length, demangledName=self.strings[name], **more)

    def write(self, path):
        return write_database(path, self.tables | {"StringIds": self.strings.rows()})


def training(steps=4, pids=(20, 10), lag_ns=20_000):
    """The processes use the same correlation ids, and the second has longer kernels."""
    export = Export()
    for step in range(steps):
        for device, pid in enumerate(pids):
            at = (step + 1) * STEP_NS
            export.range(pid, f"step {step + 5}", at, at + 900_000)
            for layer in range(3):
                begin = at + 1000 + layer * 200_000
                export.range(
                    pid, f"aten::mm, op_id = {layer}, sizes = [[2, 3], [], [3, 4]]", begin, begin + 9000
                )
                export.call(pid, "cudaLaunchKernel_v7000", begin + 1000)
                export.kernel(pid, "gemm", begin + lag_ns, 100_000 + 50_000 * device, device=device)
            export.range(pid, "nccl:all_reduce", at + 600_000, at + 610_000)
            export.call(pid, "cuLaunchKernelEx", at + 601_000)
            begin = at + lag_ns + 610_000 + 100_000 * device
            export.kernel(pid, ALL_REDUCE, begin, 150_000 - 100_000 * device, device=device, stream=9)
    return export


def test_each_process_is_a_rank_with_its_own_launches(opscope, tmp_path):
    training().write(tmp_path / "trace")
    for rank, gemm_ns in enumerate((100_000, 150_000)):
        product = opscope.rows("ops", "--rank", rank)["aten::mm"]
        assert (product["kind"], product["count"], product["device_ns"]) == ("op", 12, 12 * gemm_ns)
    steps = opscope.json("steps", "trace", "--rank", "0")["rows"]
    assert [(row["step"], row["compute_ns"], row["communication_ns"]) for row in steps] == [
        (index, 300_000, 150_000) for index in range(5, 9)
    ]
    assert "step 5" not in opscope.rows("ops")
    assert opscope.rows("ops", "--by", "shape")["aten::mm"]["shape"] == "[2,3], [3,4]"
    assert [row["wait_ns"] for row in opscope.json("ranks", "trace")["rows"]] == [400_000, 0]


@pytest.mark.parametrize("lag_ns", [20_000, 7_500_000], ids=["close", "the device is far behind"])
def test_pieces_give_the_answers_of_a_whole_read(opscope, tmp_path, lag_ns):
    export = training(steps=60, lag_ns=lag_ns)
    export.range(20, "epoch", 0, 70 * STEP_NS)
    export.range(99, "load", 5, 3 * STEP_NS)
    export.write(tmp_path / "trace")
    assert_pieces_agree(opscope, "trace", ["--steps", "20:30"])


def test_the_lead_that_a_synchronisation_costs_outlasts_a_piece(opscope, tmp_path):
    export = Export()
    for step in range(12):
        at = (step + 1) * STEP_NS
        export.range(1, f"step {step}", at, at + STEP_NS - 1000)
        export.call(1, "cudaLaunchKernel_v7000", at + 1000)
        export.kernel(1, "gemm", at + 4000, 400_000)
        export.call(1, "cudaStreamSynchronize_v3020", at + 4000, 401_000)
        for launch in range(50):
            export.call(1, "cudaLaunchKernel_v7000", at + 410_000 + launch * 11_000)
            export.kernel(1, "add", at + 413_000 + launch * 11_000, 1000)
    export.write(tmp_path / "trace")

    def costs(**options):
        return {row["id"]: row["cost_ns"] for row in opscope.json("summary", "trace", **options)["findings"]}

    assert costs()["host-sync"] == 12 * 400_000
    for size in ("40", "300"):
        assert costs(env={"OPSCOPE_PIECE_EVENTS": size}) == costs()


def test_copies_graphs_backtraces_and_open_ranges(opscope, tmp_path):
    export = Export()
    export.call(1, "cudaMemcpyAsync_v3020", 1000, 9000)
    export.call(1, "cudaMemcpyAsync", 999, 9002, event_class=67)
    export.task(1, 2000, 7000, "CUPTI_ACTIVITY_KIND_MEMCPY", bytes=64, copyKind=2, srcKind=2, dstKind=0)
    export.call(1, "cudaGraphLaunch_v10000", 20_000)
    export.task(1, 21_000, 5000, "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", graphId=3)
    export.call(1, "cudaGraphLaunch_v10000", 30_000)
    for node in range(2):
        export.kernel(1, "node", 31_000 + node * 2000, 1000, graphNodeId=node, device=1)
    export.kernel(1, "untimed", 0, 0)
    export.range(1, "serve", 500, None)
    export.write(tmp_path / "trace")
    tasks, ops = opscope.rows("tasks"), opscope.rows("ops")
    assert {name: row["class"] for name, row in tasks.items()} == {
        "Memcpy DtoH (Device -> Pageable)": "memory",
        "CUDA graph 3": "compute",
        "node": "compute",
    }
    assert (ops["cudaMemcpyAsync"]["count"], ops["cudaGraphLaunch"]["device_ns"]) == (1, 7000)
    summary = opscope.json("summary", "trace")
    assert [device["tasks"] for device in summary["ranks"][0]["devices"]] == [2, 2]
    assert summary["quality"]["skipped"] == 1 and "--cuda-graph-trace=node" in summary["quality"]["notes"][0]
    assert opscope.json("status", "trace")["rows"][0]["open"] == ["serve"]


def test_a_wait_names_the_last_record_of_its_event(opscope, tmp_path):
    export = Export()
    for start, stream in ((1000, 5), (5000, 6)):
        export.call(1, "cudaEventRecord_v3020", start)
        export.tables["CUPTI_ACTIVITY_KIND_CUDA_EVENT"].append(
            export.ids(1) | {"streamId": stream, "eventId": 4}
        )
    export.call(1, "cudaStreamWaitEvent_v3020", 9000)
    export.task(1, 9000, 10, "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", stream=8, eventId=4, syncType=2)
    export.write(tmp_path / "trace")
    opscope("export", "trace", "--to", "chrome", "-o", "out.json")
    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    (wait,) = [event["args"]["arguments"] for event in events if event["name"] == "cudaStreamWaitEvent"]
    assert (wait["waiting_stream"], wait["awaited_stream"], wait["event_age_ns"]) == (8, 6, 4000)


@pytest.mark.parametrize(
    ("names", "indexes"),
    [
        (["ProfilerStep#3", "ProfilerStep#4"], [3, 4]),
        (["iteration", "iteration"], [0, 1]),
        (["batch 1", "batch 1"], [0, 1]),
        (["batch_7", "Iter: 9"], [9]),
        (["step", "stepper 2"], []),
    ],
)
def test_names_that_mean_steps(opscope, tmp_path, names, indexes):
    export = Export()
    for at, name in enumerate(names):
        export.range(1, name, (at + 1) * 1000, (at + 1) * 1000 + 500)
    export.write(tmp_path / "trace")
    assert [row["step"] for row in opscope.json("steps", "trace")["rows"]] == indexes


def test_absent_tables_and_columns_give_the_rest(opscope, tmp_path):
    export = training(pids=[1])
    del export.tables[CALLS]
    for row in export.tables[KERNELS]:
        del row["streamId"]
    export.write(tmp_path / "trace")
    answer = opscope.json("tasks", "trace")
    assert sum(row["count"] for row in answer["rows"]) == 16
    notes = " ".join(answer["quality"]["notes"])
    assert "has no streamId" in notes and "no task has a launch" in notes


def test_cut_locked_and_unknown_databases(opscope, tmp_path):
    whole = training(steps=50).write(tmp_path / "trace").read_bytes()
    (tmp_path / "cut").write_bytes(whole[: len(whole) // 2])
    assert "cut: the database is cut short" in opscope("summary", "cut", status=2).stderr
    (tmp_path / "torn").write_bytes(whole[:8192] + b"\xff" * (len(whole) - 8192))
    assert "torn: the database is damaged" in opscope("summary", "torn", status=2).stderr
    with contextlib.closing(sqlite3.connect(tmp_path / "trace")) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        assert "is locked" in opscope("summary", "trace", status=2).stderr
    write_database(tmp_path / "shop", {"orders": [{"id": 1}]})
    assert "a database with no timeline" in opscope("summary", "shop", status=2).stderr


def test_a_database_is_never_changed(opscope, tmp_path):
    path = training(pids=[1]).write(tmp_path / "in/a b?#%.sqlite")

    def count_unchanged():
        before = {file: file.read_bytes() for file in path.parent.iterdir()}
        count = opscope.rows("tasks", trace="in")["gemm"]["count"]
        assert {file: file.read_bytes() for file in path.parent.iterdir()} == before
        return count

    with contextlib.closing(sqlite3.connect(path)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        writer.execute(f"DELETE FROM {KERNELS} WHERE rowid = 1")
        writer.commit()
        assert count_unchanged() == 11
    assert count_unchanged() == 11
    (tmp_path / "packed.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert opscope.rows("tasks", trace="packed.gz")["gemm"]["count"] == 11


def test_a_report_says_how_to_export_it(opscope, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/run.nsys-rep").write_bytes(b"NVIDIA Tegra Profiler Report 2024\n\0\1")
    for given in ("in/run.nsys-rep", "in"):
        assert "nsys export --type sqlite in/run.nsys-rep" in opscope("summary", given, status=2).stderr
    training().write(tmp_path / "in/run.sqlite")
    assert opscope.json("summary", "in")["quality"]["notes"] == []


def test_a_stray_range_does_not_replace_the_steps(opscope, tmp_path):
    export = training(pids=(20,))
    export.range(20, "iter", STEP_NS + 100, STEP_NS + 590)
    export.write(tmp_path / "trace")
    assert [row["step"] for row in opscope.json("steps", "trace")["rows"]] == [5, 6, 7, 8]


def test_copies_from_before_the_capture_are_scaled_too(opscope, tmp_path):
    export = Export()
    export.call(1, "cudaLaunchKernel_v7000", 1000)
    export.kernel(1, "gemm", 401_000, 100_000)
    export.call(1, "cudaDeviceSynchronize_v3020", 3000, 499_000)
    for at in range(4):
        export.kernel(1, "early", 1000 + at * 100_000, 100_000, correlationId=900 + at)
    export.write(tmp_path / "trace")
    assert opscope.json("whatif", "trace", "--scale", "early=0.5")["gain_ns"] == 200_000
