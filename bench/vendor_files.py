"""Nsight databases and flight-recorder dumps, each beside a bare read of the same data.

Usage: vendor_files.py BUILD [MILLIONS_OF_KERNELS]

The larger database takes 130 MB in $TMPDIR for each million kernels.
"""

import contextlib
import json
import pickle
import pickletools
import sqlite3
import sys
import tempfile
from pathlib import Path

from measure import median, megabytes_in, run

RANKS = 1024
KERNELS_A_STEP = 1000
PROCESS = 1 << 48 | 77 << 24
# The columns of a 2025 export, each with its value in row i.
TABLES = {
    "CUPTI_ACTIVITY_KIND_KERNEL": {
        "start": "i * 10000 + 6000",
        "end": "i * 10000 + 9000 + i * 7919 % 5000",
        "deviceId": "0",
        "contextId": "1",
        "greenContextId": "NULL",
        "streamId": "7",
        "correlationId": "i + 1",
        "globalPid": f"{PROCESS}",
        **dict.fromkeys(["demangledName", "shortName", "mangledName"], "i % 50 + 1"),
        **dict.fromkeys(["launchType", "cacheConfig"], "1"),
        "registersPerThread": "32 + i % 50",
        "gridX": "128 + i % 50",
        **dict.fromkeys(["gridY", "gridZ"], "1"),
        "blockX": "256",
        **dict.fromkeys(["blockY", "blockZ"], "1"),
        **dict.fromkeys(["staticSharedMemory", "dynamicSharedMemory", "localMemoryPerThread"], "0"),
        "localMemoryTotal": "276824064",
        "gridId": "i",
        "sharedMemoryExecuted": "32768",
        **dict.fromkeys(
            ["graphNodeId", "sharedMemoryLimitConfig", "qmdBulkReleaseDone", "qmdPreexitDone"], "NULL"
        ),
        **dict.fromkeys(["qmdLastCtaDone", "graphId", "clusterX", "clusterY", "clusterZ"], "0"),
        **dict.fromkeys(["clusterSchedulingPolicy", "maxPotentialClusterSize", "maxActiveClusters"], "0"),
    },
    "CUPTI_ACTIVITY_KIND_RUNTIME": {
        "start": "i * 10000 + 1000",
        "end": "i * 10000 + 5000",
        "eventClass": "0",
        "globalTid": f"{PROCESS | 77}",
        "correlationId": "i + 1",
        "nameId": "0",
        "returnValue": "0",
        "callchainId": "NULL",
    },
    "NVTX_EVENTS": {
        "start": f"i * {KERNELS_A_STEP} * 10000",
        "end": f"(i + 1) * {KERNELS_A_STEP} * 10000 - 1",
        "eventType": "59",
        "text": "'step ' || i",
        "globalTid": f"{PROCESS | 77}",
    },
}


def write_export(path: Path, kernels: int) -> None:
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT)")
        names = ["cudaLaunchKernel_v7000", *(f"kernel_{number}" for number in range(50))]
        connection.executemany("INSERT INTO StringIds VALUES (?, ?)", enumerate(names))
        for table, columns in TABLES.items():
            rows = kernels // KERNELS_A_STEP if table == "NVTX_EVENTS" else kernels
            values = ", ".join(f'{value} AS "{name}"' for name, value in columns.items())
            connection.execute(
                f"CREATE TABLE {table} AS WITH RECURSIVE n(i) AS "
                f"(SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {rows}) SELECT {values} FROM n"
            )


def dump_with(calls: int, finished: int) -> bytes:
    frames = [{"name": f"level_{at}", "filename": f"/job/part_{at}.py", "line": at} for at in range(12)]
    entries = [
        {
            "frames": list(frames),
            "record_id": at,
            "pg_id": 0,
            "process_group": ("0", "default_pg"),
            "collective_seq_id": at + 1,
            "p2p_seq_id": 0,
            "op_id": at + 1,
            "profiling_name": "nccl:all_reduce",
            "time_created_ns": 1_758_610_505_925_500_457 + at * 1000,
            "input_sizes": [[4096, 1 + at % 8]],
            "input_dtypes": ["BFloat16"],
            "output_sizes": [[4096, 1 + at % 8]],
            "output_dtypes": ["BFloat16"],
            "state": "completed" if at < finished else "scheduled",
            "time_discovered_started_ns": None,
            "time_discovered_completed_ns": None,
            "retired": at < finished,
            "timeout_ms": 600_000,
            "is_p2p": False,
        }
        for at in range(calls)
    ]
    config = {"0": {"name": "0", "desc": "default_pg", "ranks": str(list(range(RANKS)))}}
    # PyTorch's own pickler remembers only what it uses again.
    return pickletools.optimize(pickle.dumps({"version": "2.9", "pg_config": config, "entries": entries}, 2))


def compare(title: str, ours: list[str], bare: list[str], turns: int = 3) -> str:
    """Prints a row, and gives opscope's answer."""
    runs = [(run(*ours), run(*bare)[0]) for _ in range(turns)]
    cost, base = median([one[0][0] for one in runs]), median([one[1] for one in runs])
    print(
        f"{title}: {cost.cpu_seconds:.2f} s of CPU against {base.cpu_seconds:.3f} s, "
        f"{cost.cpu_seconds / base.cpu_seconds:.1f} times; "
        f"{cost.seconds:.2f} s by the clock against {base.seconds:.3f} s, "
        f"{cost.seconds / base.seconds:.1f} times; {cost.peak_megabytes:.0f} MB",
        flush=True,
    )
    return runs[0][0][1]


def main() -> None:
    opscope, bare = f"{sys.argv[1]}/bin/opscope", f"{sys.argv[1]}/bench/bare_scan"
    most = round(float(sys.argv[2]) * 1e6) if len(sys.argv) > 2 else 20_000_000
    for kernels in (most // 10, most):
        with tempfile.TemporaryDirectory() as directory:
            path = f"{directory}/export.sqlite"
            write_export(Path(path), kernels)
            answer = compare(
                f"summary of {kernels:,} kernels ({megabytes_in(Path(directory)):.0f} MB)",
                [opscope, "summary", path, "--format", "json"],
                [bare, "tables", path, *TABLES],
            )
            assert json.loads(answer)["ranks"][0]["devices"][0]["tasks"] == kernels
    for calls in (20, 2000):
        with tempfile.TemporaryDirectory() as directory:
            waiting, absent = dump_with(calls, calls - 1), dump_with(calls - 1, calls - 1)
            for rank in range(RANKS):
                Path(directory, f"trace_{rank}").write_bytes(absent if rank == 700 else waiting)
            answer = compare(
                f"status of {RANKS:,} dumps of {calls:,} calls ({megabytes_in(Path(directory)):.0f} MB)",
                [opscope, "status", directory],
                [bare, "bytes", directory],
                turns=31,
            )
            assert answer.startswith("Culprit: rank 700")


if __name__ == "__main__":
    main()
