"""`opscope convert`, whose file must give the answers of its source."""

import json
import signal
import subprocess
import sys

import pytest
from conftest import BUILD, ROOT, differences

QUESTIONS = [
    ["summary"],
    ["ops", "--by", "shape"],
    ["ops", "--by", "module"],
    ["ops", "--by", "node"],
    ["tasks", "--by", "geometry"],
    ["steps"],
    ["ranks"],
    ["memory"],
    ["stages", "--each"],
]


def assert_same_answers(opscope, source, questions=QUESTIONS):
    opscope("convert", source, "-o", "stored.optables")
    for question in questions:
        stored = opscope(*question, "stored.optables", "--format", "json").stdout
        # A finding's command names its trace.
        stored = json.loads(stored.replace("stored.optables", str(source)))
        assert differences(opscope.json(*question, source), stored) == [], (source, question)


def record_two_ranks(opscope):
    for rank in "01":
        opscope(
            "run",
            "-q",
            "-o",
            "trace",
            "--",
            BUILD / "tests/tangled_job",
            rank,
            60,
            env={"RANK": rank, "OPSCOPE_JOB_ID": "a"},
        )


def test_every_reference_trace_keeps_its_answers(opscope, shared_traces):
    traces = [entry["trace"] for entry in json.loads((shared_traces / "expected.json").read_text())]
    readable = [shared_traces / name for name in traces if not name.startswith("not-a-timeline")]
    assert len(readable) > 40
    for trace in readable:
        assert_same_answers(opscope, trace, [QUESTIONS[0], QUESTIONS[1], QUESTIONS[4], QUESTIONS[7]])


def test_a_recording_keeps_its_answers_and_its_events(opscope):
    record_two_ranks(opscope)
    assert_same_answers(
        opscope, "trace", [*QUESTIONS, ["ops", "--steps", "5:9"], ["steps", "--step-scope", "iteration"]]
    )
    exports = [
        opscope("export", name, "--to", "csv", "-o", "-").stdout for name in ("trace", "stored.optables")
    ]
    assert exports[0] == exports[1] and exports[0].count("\n") > 5000


def test_a_damaged_rank_is_named_and_the_other_is_read(opscope):
    record_two_ranks(opscope)
    opscope("convert", "trace", "-o", "stored.optables")
    file = opscope.directory / "stored.optables"
    whole = file.read_bytes()
    at = len(whole) * 3 // 4
    for broken in (whole[:-1], whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
        file.write_bytes(broken)
        answer = opscope.json("summary", file.name)
        assert [rank["rank"] for rank in answer["ranks"]] == [0] and not answer["quality"]["complete"]
        assert (
            "stored.optables: rank 1 is cut or damaged in it; copy or convert it again"
            in answer["quality"]["notes"]
        )
    for broken in (b"", whole[:40]):
        file.write_bytes(broken)
        assert "stored.optables: it is cut or damaged" in opscope("summary", file.name, status=2).stderr


def test_wrong_calls_write_nothing(opscope):
    record_two_ranks(opscope)
    assert "ends in .optables" in opscope("convert", "trace", "-o", "out.json", status=2).stderr
    assert "No such file" in opscope("convert", "absent", "-o", "out.optables", status=2).stderr
    refusal = opscope("convert", "trace", "-o", "out.optables", status=2, env={"OPSCOPE_PIECE_EVENTS": "500"})
    assert "in opscope's format already" in refusal.stderr
    assert [path.name for path in opscope.directory.iterdir()] == ["trace"]
    opscope("convert", "trace", "-o", "out.optables")
    assert (
        "it is the trace that is being read"
        in opscope("convert", "out.optables", "-o", "out.optables", status=2).stderr
    )


KILL_AT_SECOND_WRITE = """
#define _GNU_SOURCE
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>
ssize_t pwrite(int fd, const void* bytes, size_t count, off_t offset) {
  if (offset > 0) raise(SIGKILL);
  return syscall(SYS_pwrite64, fd, bytes, count, offset);
}
"""


@pytest.mark.parametrize(
    ("hindrance", "status"), [("ulimit -f 4", 2), ("export LD_PRELOAD=./kill.so", -signal.SIGKILL)]
)
def test_a_convert_that_is_stopped_while_it_writes_leaves_nothing(opscope, tmp_path, hindrance, status):
    subprocess.run([sys.executable, ROOT / "bench/generate_trace.py", tmp_path / "in.json", "3"], check=True)
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "kill.so"]
    subprocess.run(compiler, input=KILL_AT_SECOND_WRITE, text=True, check=True)
    script = f"{hindrance}; exec {opscope.path} convert in.json -o out.optables"
    assert subprocess.run(["sh", "-c", script], cwd=tmp_path, check=False).returncode == status
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.json", "kill.so"]
