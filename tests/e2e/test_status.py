"""`opscope status` and `opscope ctl`, on jobs that run, hang and die."""

import contextlib
import csv
import json
import os
import re
import signal
import stat
import subprocess
import sys
import time

import pytest
from conftest import DDP_JOB, LOOPBACK, eventually, family_of, torchrun

# For each line of input, a step with one scope of each of two kinds, named by the line.
ECHO = """
    opscope_instant("begun", 5);
    puts("ready"), fflush(stdout);
    for (char line[64]; scanf("%63s", line) == 1; puts("done"), fflush(stdout)) {
      opscope_end(opscope_begin(OPSCOPE_KIND_USER, line, strlen(line), nullptr, 0));
      const std::string name = std::string("op ") + line;
      opscope_end(opscope_begin(OPSCOPE_KIND_OP, name.data(), name.size(), nullptr, 0));
    }"""
STUCK = """
    for (int step = 0; step < 30; ++step) { opscope::Step scope{step}; usleep(2000); }
    opscope::Step last{30};
    opscope::Scope outer{"outer"}, inner{"inner"};
    puts("ready"), fflush(stdout);
    getchar();"""


@pytest.fixture
def echo(compile_program):
    return compile_program(ECHO, more_headers=("cstdio", "cstring"))


@pytest.fixture
def stuck(compile_program):
    return compile_program(STUCK, more_headers=("cstdio",))


def tell(job, word):
    print(word, file=job.stdin, flush=True)
    assert job.stdout.readline() == "done\n"


def states(opscope):
    return [process["state"] for process in opscope.json("status", "trace")["processes"]]


def from_a_login_node(opscope, *arguments):
    """With other process ids and another host name."""
    script = 'hostname login && exec "$0" "$@"'
    command = ["unshare", "-rpfu", "--mount-proc", "sh", "-c", script, opscope.path, *arguments]
    done = subprocess.run(
        command, cwd=opscope.directory, capture_output=True, text=True, timeout=60, check=False
    )
    if done.stderr.startswith("unshare:"):
        pytest.skip("this user may not make namespaces")
    assert done.returncode == 0, done.stderr
    return done.stdout


def put_pools_out_of_reach(opscope):
    for pool in opscope.directory.glob("trace/*.pool"):
        pool.rename(opscope.directory / pool.name)


@pytest.mark.parametrize("flags", [[], ["--detail-every", "100", "--max-size", "64MB"]])
def test_the_rank_that_never_entered_is_named_while_it_hangs_and_after_sigkill(opscope, flags):
    def check(answer, state):
        [verdict] = answer["verdicts"]
        assert (verdict["absent_ranks"], verdict["waiting_ranks"], verdict["name"], verdict["group"]) == (
            [2],
            [0, 1, 3],
            "all_reduce",
            "0",
        )
        assert [(place["rank"], place["open"]) for place in verdict["elsewhere"]] == [
            (2, ["save checkpoint"])
        ]
        ranks = [process for process in answer["processes"] if process["role"] == "main"]
        assert [(process["rank"], process["last_step"], process["state"]) for process in ranks] == [
            (rank, 4, state) for rank in range(4)
        ]
        entered = [
            (process["collectives"][0]["entered"], process["collectives"][0]["left"]) for process in ranks
        ]
        number = verdict["sequence"]
        assert entered == [(number - (rank == 2), number - 1) for rank in range(4)]
        return ranks

    with opscope.job(*flags, "--", *torchrun(4), DDP_JOB, 10, "hang=2", env=LOOPBACK) as job:
        assert job.stdout.readline() == "hanging\n"
        eventually(
            lambda: [verdict["waiting_ranks"] for verdict in opscope.json("status", "trace")["verdicts"]]
            == [[0, 1, 3]],
            30,
        )
        check(opscope.json("status", "trace"), "running")
        text = " ".join(opscope("status", "trace").stdout.split())
        assert text.startswith("Rank 2 never entered all_reduce #")
        assert re.search(r"Rank 2 is asleep in `train` \(ddp_job.py:\d+\), in save checkpoint \(", text)
        family = family_of(job.pid)
        for signal_number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in family:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal_number)
    eventually(lambda: "running" not in states(opscope))
    check(opscope.json("status", "trace"), "gone")
    # Ranks that are too many to be held are read again.
    opscope("convert", "trace", "-o", "all.optables")
    held, let_go = (
        opscope.json("status", "all.optables", env=env) for env in ({}, {"OPSCOPE_PIECE_EVENTS": "10"})
    )
    assert let_go == held and held["culprit_ranks"] == [2]
    put_pools_out_of_reach(opscope)
    check(json.loads(from_a_login_node(opscope, "status", "trace", "--format", "json")), "silent")


def test_open_scopes_their_ages_and_how_the_process_ended(opscope, stuck):
    with opscope.job("--", stuck) as job:
        job.stdout.readline()
        time.sleep(0.5)
        answer = opscope.json("status", "trace")
        [process], [thread] = answer["processes"], answer["rows"]
        assert (process["state"], process["last_step"], process["open_step"], answer["verdicts"]) == (
            "running",
            29,
            30,
            [],
        )
        assert thread["open"] == ["outer", "inner"] and thread["open_ns"][0] >= thread["open_ns"][1] >= 0.5e9
        [row] = csv.DictReader(opscope("status", "trace", "--format", "csv").stdout.splitlines())
        outer_ns, inner_ns = map(int, row["open_ns"].split())
        assert row["open"].split(" \u203a ") == ["outer", "inner"] and outer_ns >= inner_ns >= 0.5e9
        assert 0 < process["steps_per_second"] <= 500
        os.kill(process["pid"], signal.SIGSTOP)
        eventually(lambda: states(opscope) == ["frozen"], 30)
        os.kill(process["pid"], signal.SIGCONT)
        eventually(lambda: states(opscope) == ["running"], 30)
        os.kill(process["pid"], signal.SIGKILL)
        job.wait()
    answer = opscope.json("status", "trace")
    assert (answer["processes"][0]["state"], answer["processes"][0]["signal"], answer["rows"][0]["open"]) == (
        "killed",
        9,
        ["outer", "inner"],
    )
    assert "no process is recording" in opscope("ctl", "trace", "stop", status=2).stderr


def test_from_another_machine_the_heartbeat_tells_life_from_death(opscope, stuck):
    def look():
        answer = json.loads(from_a_login_node(opscope, "status", "trace", "--format", "json"))
        return answer["processes"][0]["state"], answer["rows"] and answer["rows"][0]["open"]

    with opscope.job("--", stuck) as job:
        job.stdout.readline()
        time.sleep(1.2)
        put_pools_out_of_reach(opscope)
        assert look() == ("running", ["outer", "inner"])
    assert look() == ("silent", ["outer", "inner"])


def test_watch_refreshes_until_the_job_ends(opscope, stuck):
    with opscope.job("--", stuck) as job:
        job.stdout.readline()
        with subprocess.Popen(
            [opscope.path, "status", "trace", "--watch", "--linger", "0s"],
            cwd=opscope.directory,
            stdout=subprocess.PIPE,
            text=True,
        ) as watch:
            for _ in range(2):
                eventually(lambda: "steps/s" in watch.stdout.readline())
            job.stdin.close()
            assert "finished" in watch.stdout.read() and watch.wait() == 0


@pytest.mark.parametrize("remote", [False, True])
def test_start_stop_and_snapshot(opscope, echo, remote):
    def ctl(*arguments):
        return (
            from_a_login_node(opscope, "ctl", "trace", *arguments)
            if remote
            else opscope("ctl", "trace", *arguments).stdout
        )

    with opscope.job("--paused", "--", echo) as job:
        job.stdout.readline()
        tell(job, "paused")
        eventually(lambda: list(opscope.directory.glob("trace/*.live")), 10)
        if remote:
            put_pools_out_of_reach(opscope)
        assert opscope.json("status", "trace")["processes"][0]["paused"]
        assert ctl("start") == "Started in 1 process.\n"
        tell(job, "first")
        ctl("stop", "--kinds", "op")
        tell(job, "second")
        ctl("snapshot", "-o", "new/place/copy")
        ctl("stop")
        tell(job, "stopped")
        ctl("start", "--kinds", "op")
        tell(job, "third")
        job.stdin.close()
        assert job.wait() == 0
    assert set(opscope.rows("ops", trace="new/place/copy")) == {"first", "op first", "second"}
    assert set(opscope.rows("ops")) == {"first", "op first", "second", "op third"}
    assert opscope.json("ops", "trace")["quality"]["complete"]


def test_a_request_for_one_rank_and_for_devices(opscope, python_env):
    script = """
import os, sys, opscope
from stand_in import *
print("ready", flush=True)
for line in sys.stdin:
    with opscope.scope(line.strip()):
        launch(line.strip(), 1000, 0)
        synchronize()
    print("done", flush=True)
"""
    with contextlib.ExitStack() as stack:
        jobs = [
            stack.enter_context(
                opscope.job(
                    "--job-id", "one", "--", sys.executable, "-c", script, env={**python_env, "RANK": rank}
                )
            )
            for rank in "01"
        ]
        for job in jobs:
            job.stdout.readline()
            tell(job, "both")
        assert (
            "device 99; give all, or some of 0"
            in opscope("ctl", "trace", "stop", "--devices", "0,99", status=2).stderr
        )
        opscope("ctl", "trace", "start", "--devices", "0")
        opscope("ctl", "trace", "stop", "--devices", "all", "--rank", 1)
        for job in jobs:
            tell(job, "one")
        assert (
            "no running process has --rank 5" in opscope("ctl", "trace", "stop", "--rank", 5, status=2).stderr
        )
        for job in jobs:
            job.stdin.close()
        assert [job.wait() for job in jobs] == [0, 0]
    assert [set(opscope.rows("tasks", "--rank", rank)) for rank in (0, 1)] == [{"both", "one"}, {"both"}]
    assert opscope.rows("ops")["one"]["count"] == 2


def test_a_kind_that_the_job_has_registered_can_be_stopped(opscope, compile_program):
    registers = 'opscope_kind kind; opscope_register_kind("attention", &kind);'
    program = compile_program(
        registers + ECHO.replace("OPSCOPE_KIND_OP", "kind"), more_headers=("cstdio", "cstring")
    )
    with opscope.job("--", program) as job:
        job.stdout.readline()
        tell(job, "first")
        assert "python attention" in opscope("ctl", "trace", "stop", "--kinds", "atention", status=2).stderr
        opscope("ctl", "trace", "stop", "--kinds", "attention")
        tell(job, "second")
    assert set(opscope.rows("ops")) == {"first", "op first", "second"}


def test_a_bad_request_is_refused_and_the_job_never_notices(opscope, echo):
    with opscope.job("--", echo) as job:
        job.stdout.readline()
        for words in (
            ["explode"],
            ["stop", "--kinds", "a b\nstop"],
            ["stop", "--kinds", "opp"],
            ["stop", "--kinds", "op,attention"],
            ["stop", "--kinds", ""],
            ["stop", "--devices", "x"],
            ["stop", "--devices", "0"],
            ["stop", "--devices", ""],
            ["stop", "--rank", ""],
            ["stop", "--rank", "3-1"],
            ["stop", "-o", "x"],
        ):
            assert opscope("ctl", "trace", *words, status=2).stderr.count("\n") == 1
        control = opscope.directory / "trace/opscope.ctl"
        assert not control.exists()
        control.write_bytes(b"stop\xff\0\n" + b"x" * 100_000 + b"\n{}\n")
        time.sleep(1)
        tell(job, "unharmed")
        opscope("ctl", "trace", "stop")
        tell(job, "stopped")
        job.stdin.close()
        assert job.wait() == 0
    assert set(opscope.rows("ops")) == {"unharmed", "op unharmed"}


def test_files_are_private_and_no_link_is_followed(opscope, echo, tmp_path):
    (tmp_path / "precious").write_text("stop\n")
    with opscope.job("--max-size", "8MB", "--", "sh", "-c", f"umask 0; exec {echo}") as job:
        job.stdout.readline()
        tell(job, "first")
        opscope("ctl", "trace", "snapshot", "-o", "copy")
        paths = [
            path for name in ("trace", "copy") for path in (tmp_path / name, *(tmp_path / name).iterdir())
        ]
        assert {path.suffix for path in paths} >= {".pool", ".live", ".ring", ".ctl"}
        assert not [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077]
        (tmp_path / "trace/opscope.ctl").unlink()
        (tmp_path / "trace/opscope.ctl").symlink_to(tmp_path / "precious")
        opscope("ctl", "trace", "start", status=2)
        time.sleep(1)
        tell(job, "second")
    assert (tmp_path / "precious").read_text() == "stop\n" and "second" in opscope.rows("ops")
