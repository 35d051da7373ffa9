"""One job is one trace, and two are never one."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time

import pytest

STEPS = 'for (int i = 0; i < atoi(getenv("STEPS")); ++i) { opscope::Step step{i}; OPSCOPE_SCOPE("work"); }'
# It stands in for torchrun, and starts its one rank when it is told to.
LAUNCHER = "#!/bin/sh\necho ready\nread go\nRANK=$NODE exec ./program\n"


@pytest.fixture
def record(opscope, compile_program, tmp_path):
    compile_program(STEPS, more_headers=["cstdlib"])
    (tmp_path / "torchrun").write_text(LAUNCHER)
    (tmp_path / "torchrun").chmod(0o755)

    def run(steps, *flags, into="trace", status=0, **env):
        return opscope(
            "run",
            "-q",
            "-o",
            into,
            *flags,
            "--",
            "./program",
            env={"STEPS": str(steps), **env},
            status=status,
        )

    return run


def steps_by_rank(opscope, *traces):
    ranks = [row["rank"] for row in opscope.json("steps", *(traces or ["trace"]))["rows"]]
    return {rank: ranks.count(rank) for rank in ranks}


@contextlib.contextmanager
def starting(opscope, *arguments, steps=3, node=0, **env):
    """A run whose command records nothing until the block ends."""
    env = {**os.environ, "STEPS": str(steps), "NODE": str(node), **env}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [opscope.path, "run", "-q", *arguments], cwd=opscope.directory, env=env, **pipes
    ) as job:
        assert job.stdout.readline() == "ready\n"
        yield job
    assert job.returncode in (0, -9)


def run_two_nodes(opscope, flags, command, steps):
    def node(rank):
        return starting(
            opscope,
            *flags,
            "--",
            *(word.format(rank) for word in command),
            steps=steps,
            node=rank,
            HEAD="head",
        )

    with node(1), node(0):
        pass


STATIC = ["./torchrun", "--nnodes", "2", "--node-rank", "{}", "--master-addr", "head", "train.py"]


@pytest.mark.parametrize(
    "command",
    [
        STATIC,
        ["./torchrun", "--nnodes=1:4", "--rdzv_id=7", "--rdzv_endpoint=head:29400", "train.py"],
        ["sh", "-c", './torchrun --nnodes 2 --node_rank $NODE --master_addr "$HEAD" train.py'],
    ],
    ids=["static", "elastic", "in a shell"],
)
def test_nodes_share_a_directory_but_not_with_the_next_job(opscope, record, command):
    run_two_nodes(opscope, ["-o", "trace"], command, 3)
    assert steps_by_rank(opscope) == {0: 3, 1: 3}
    again = opscope(
        "run", "-o", "trace", "--", *(word.format(0) for word in command), env={"HEAD": "head"}, status=2
    )
    assert "--overwrite" in again.stderr and steps_by_rank(opscope) == {0: 3, 1: 3}
    run_two_nodes(opscope, ["-o", "trace", "--overwrite"], command, 5)
    assert steps_by_rank(opscope) == {0: 5, 1: 5}


def test_a_node_joins_no_ended_job_that_lacked_it(opscope, record):
    with starting(opscope, "-o", "trace", "--", *(word.format(0) for word in STATIC)):
        pass
    late = opscope("run", "-o", "trace", "--", *(word.format(1) for word in STATIC), status=2)
    assert "an ended job" in late.stderr
    run_two_nodes(opscope, ["-o", "trace", "--overwrite"], STATIC, 5)
    assert steps_by_rank(opscope) == {0: 5, 1: 5}


def test_nodes_agree_on_a_new_default_directory_for_each_job(opscope, record, tmp_path):
    for steps in (3, 5):
        run_two_nodes(opscope, [], STATIC, steps)
    traces = sorted(tmp_path.glob("opscope-*"))
    assert [steps_by_rank(opscope, trace) for trace in traces] == [{0: 3, 1: 3}, {0: 5, 1: 5}]


def test_a_node_of_another_job_is_refused(opscope, record):
    first = [word.format(0) for word in STATIC]
    with starting(opscope, "-o", "trace", "--", *first):
        elsewhere = [word.format(1).replace("head", "other") for word in STATIC]
        assert "another job" in opscope("run", "-o", "trace", "--", *elsewhere, status=2).stderr
        assert "its node 0" in opscope("run", "-o", "trace", "--", *first, status=2).stderr
    assert steps_by_rank(opscope) == {0: 3}


@pytest.mark.parametrize("env", [{}, {"TORCHELASTIC_RUN_ID": "a", "RANK": "0"}], ids=["own id", "same id"])
def test_overwrite_spares_a_job_that_is_starting(opscope, record, env):
    with starting(opscope, "-o", "trace", "--", "./torchrun", **env):
        assert "a running job" in record(5, "--overwrite", status=2, **env).stderr
    assert steps_by_rank(opscope) == {0: 3}


def test_overwrite_replaces_a_run_that_was_killed(opscope, record, tmp_path):
    with starting(opscope, "-o", "trace", "--", "./torchrun", steps=0) as job:
        job.kill()
        job.wait()
        record(5, "--overwrite")
        assert steps_by_rank(opscope) == {0: 5}
        assert list(tmp_path.glob("trace/opscope.run.*")) == []


@pytest.mark.parametrize("variable", ["TORCHELASTIC_RUN_ID", "OPSCOPE_JOB_ID"])
def test_overwrite_replaces_an_ended_run_of_one_id_but_no_rank_of_its_own(opscope, record, variable):
    for steps, ranks in ((3, "01"), (5, "10"), (4, "201")):
        for rank in ranks:
            record(steps, "--overwrite", RANK=rank, WORLD_SIZE=str(len(ranks)), **{variable: "a"})
        assert steps_by_rank(opscope) == {int(rank): steps for rank in ranks}


def test_overwrite_keeps_the_attempt_before_a_launchers_restart(opscope, record):
    for attempt in "01":
        record(3, "--overwrite", RANK="0", TORCHELASTIC_RUN_ID="a", TORCHELASTIC_RESTART_COUNT=attempt)
    assert opscope.rows("ops")["work"]["count"] == 6


def test_two_jobs_in_a_directory_are_refused_by_name(opscope, record, tmp_path):
    record(3, "--job-id", "first", into="runs/a")
    record(5, "--job-id", "second", into="runs/b", RANK="1")
    record(5, into="third")
    for verb in ("summary", "status"):
        [line] = opscope(verb, "runs", status=2).stderr.splitlines()
        assert "runs/a (job first), runs/b (job second); give one" in line
        assert "two jobs" in opscope(verb, "runs/a", "third", status=2).stderr
    assert steps_by_rank(opscope, "runs/a", "runs/b") == {0: 3, 1: 5}
    shutil.copy(next(tmp_path.glob("runs/b/*.opscope")), tmp_path / "runs/a")
    for verb in ("summary", "status"):
        assert "2 jobs" in opscope(verb, "runs/a", status=2).stderr


def test_two_jobs_with_one_id_in_two_directories_are_refused(opscope, record):
    for name, rank in (("runs/a", "0"), ("runs/b", "0"), ("node", "1")):
        record(3, into=name, TORCHELASTIC_RUN_ID="exp", RANK=rank)
    for given in (["summary", "runs"], ["status", "runs"], ["ops", "runs/a", "runs/b"]):
        assert "runs/a/ and runs/b/: they are two jobs" in opscope(*given, status=2).stderr
    assert steps_by_rank(opscope, "runs/a", "node") == {0: 3, 1: 3}


def test_a_later_torchrun_with_the_same_id_is_another_job(opscope, record, tmp_path):
    def launch(steps, flags=""):
        """Each rank starts twice, as when an elastic job gains a node. That counts as no restart."""
        time.sleep(0.05)
        worker = f"TORCHELASTIC_RUN_ID=exp RANK=$rank {opscope.path} run -q {flags} -- ./program || exit"
        script = f"for rank in 0 1 0 1; do STEPS={steps} {worker}; done"
        return subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)

    assert launch(3).returncode == 0 and launch(5).returncode == 0
    traces = sorted(tmp_path.glob("opscope-*"))
    refused = launch(7, f"-o {traces[0]}")
    assert refused.returncode == 2 and "--overwrite" in refused.stderr
    assert [steps_by_rank(opscope, trace) for trace in traces] == [{0: 6, 1: 6}, {0: 10, 1: 10}]


def write_foreign(path, pid, start, rank=None):
    trace = {} if rank is None else {"distributedInfo": {"rank": rank}}
    trace["traceEvents"] = [{"ph": "X", "name": "work", "pid": pid, "tid": 1, "ts": start, "dur": 50}]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(trace))


@pytest.mark.parametrize("rank", [0, None])
def test_two_jobs_of_another_profiler_are_refused_converted_or_not(opscope, tmp_path, rank):
    (tmp_path / "converted").mkdir()
    for pid, name in enumerate("ab", 1):
        write_foreign(tmp_path / f"runs/{name}/trace.json", pid, 1000 * pid, rank)
        opscope("convert", f"runs/{name}", "-o", f"converted/{name}.optables")
    assert "runs/a/trace.json and runs/b/trace.json" in opscope("ops", "runs", status=2).stderr
    assert "two jobs" in opscope("ops", "converted", status=2).stderr


def test_copies_in_or_beside_a_trace_do_not_double_it(opscope, record, tmp_path):
    record(3, into="all/own")
    write_foreign(tmp_path / "other/own/trace.json", 1, 1000)
    for top, count in (("all", 3), ("other", 1)):
        opscope("convert", top, "-o", "copy.optables")
        opscope("export", top, "--to", "chrome", "-o", "copy.json")
        shutil.copytree(tmp_path / top / "own", tmp_path / f"{top}-copy")
        shutil.move(tmp_path / f"{top}-copy", tmp_path / top / "own/below")
        for folder in (top, f"{top}/own", f"{top}/own/below"):
            for name in ("copy.optables", "copy.json"):
                shutil.copy(tmp_path / name, tmp_path / folder)
        for trace in (top, f"{top}/own"):
            assert opscope.rows("ops", trace=trace)["work"]["count"] == count


def test_a_trace_that_is_removed_under_its_job_is_named_as_the_cause(opscope):
    program = "import os, shutil, time; time.sleep(0.3); shutil.rmtree('trace'); os.mkdir('trace')"
    said = opscope("run", "-o", "trace", "--", sys.executable, "-c", program).stderr
    assert "removed while the job ran" in said and "uses none of" not in said
