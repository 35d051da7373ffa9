"""Jobs that end and begin again in one directory, and what their dead processes leave behind."""

import contextlib
import os
import subprocess
import time

import pytest
from conftest import eventually

MB = 1 << 20
DAY = 86_400

# For each line of input, a scope named by the line.
ECHO = """
    opscope_instant("begun", 5);
    puts("ready"), fflush(stdout);
    for (char line[64]; scanf("%63s", line) == 1; puts("done"), fflush(stdout)) opscope::Scope{line};"""


@pytest.fixture
def echo(compile_program):
    return compile_program(ECHO, more_headers=("cstdio",))


def tell(job, word):
    print(word, file=job.stdin, flush=True)
    assert job.stdout.readline() == "done\n"


@contextlib.contextmanager
def attempt(opscope, program, *, by_run=True, rank=0, **env):
    """A process of the job "one" that is ready. It ends in order, unless the test kills it."""
    env = {**os.environ, "OPSCOPE_JOB_ID": "one", "OPSCOPE_OUTPUT": "trace", "RANK": str(rank), **env}
    command = [opscope.path, "run", "-q", "--", program] if by_run else [program]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=opscope.directory, env=env, **pipes) as job:
        assert job.stdout.readline() == "ready\n"
        yield job


@pytest.mark.parametrize("by_run", [True, False])
def test_a_request_binds_a_rank_that_starts_late_but_no_restart(opscope, echo, by_run):
    def paused():
        return [process["paused"] for process in opscope.json("status", "trace")["processes"]]

    with attempt(opscope, echo, by_run=by_run) as first:
        opscope("ctl", "trace", "stop")
        tell(first, "stopped")
        with attempt(opscope, echo, by_run=by_run, rank=1) as late:
            eventually(lambda: paused() == [True, True], 10)
            tell(late, "late")
    with attempt(opscope, echo, by_run=by_run) as restart:
        # Its answer shows that it has read all that the file holds.
        opscope("ctl", "trace", "stop", "--kinds", "op")
        tell(restart, "restarted")
        opscope("ctl", "trace", "stop")
        tell(restart, "stopped_again")
    assert set(opscope.rows("ops")) == {"restarted"}


def test_a_refused_job_leaves_the_requests_of_another_alone(opscope, echo):
    with attempt(opscope, echo):
        opscope("ctl", "trace", "stop")
    opscope("run", "-o", "trace", "--job-id", "other", "--", "true", status=2)
    assert "stop" in (opscope.directory / "trace/opscope.ctl").read_text()


# It goes through DONE collectives, and waits in the next if WAITS is set.
MEMBER = """
    opscope_collective_info info{sizeof info, getenv("NAME"), "all", 2};
    for (; info.sequence < atoi(getenv("DONE")); ++info.sequence)
      opscope_collective_end(opscope_collective_begin(&info));
    if (getenv("WAITS")) opscope_collective_begin(&info);
    puts("ready"), fflush(stdout);
    getchar();"""


@pytest.mark.parametrize("lingers", [False, True])
def test_a_verdict_does_not_mix_attempts(opscope, compile_program, lingers):
    program = compile_program(MEMBER, more_headers=("cstdio",))

    def member(rank, name, done, **env):
        return attempt(opscope, program, rank=rank, NAME=name, DONE=str(done), WORLD_SIZE="2", **env)

    def verdicts():
        fields = ("name", "sequence", "waiting_ranks", "absent_ranks")
        return [tuple(map(row.get, fields)) for row in opscope.json("status", "trace")["verdicts"]]

    with contextlib.ExitStack() as old:
        with member(0, "barrier", 2):
            old.enter_context(member(1, "barrier", 2))
        if not lingers:
            old.close()
        with member(0, "broadcast", 2, WAITS="1"):
            # Rank 1's old attempt never entered #2, but says nothing of the new one.
            assert eventually(verdicts, 10) == [("broadcast", 2, [0], [])]
            old.close()
            with member(1, "broadcast", 2):
                assert verdicts() == [("broadcast", 2, [0], [1])]


def test_watch_goes_on_across_a_restart(opscope, echo):
    def read_until(words):
        assert any(words in line for line in iter(watch.stdout.readline, ""))

    command = [opscope.path, "status", "trace", "--watch", "--linger", "5s"]
    with contextlib.ExitStack() as stack:
        with attempt(opscope, echo):
            watch = stack.enter_context(
                subprocess.Popen(command, cwd=opscope.directory, stdout=subprocess.PIPE, text=True)
            )
            read_until("running")
        read_until("Waiting up to 5s for a restart")
        with attempt(opscope, echo):
            read_until("running")
        assert "finished" in watch.stdout.read() and watch.wait() == 0
    # The job ended longer ago than that, so there is nothing to wait for.
    assert "Waiting" not in opscope("status", "trace", "--watch", "--linger", "2s").stdout
    assert "--linger" in opscope("status", "trace", "--watch", "--linger", "soon", status=2).stderr


def test_the_rows_of_dead_attempts_are_thinned_as_their_share_shrinks(opscope, compile_program):
    program = compile_program("for (int step = 0; step < 1000000; ++step) opscope::Step{step};")
    flags = ["-q", "-o", "trace", "--job-id", "one", "--max-size", "4MB", "--on-full", "wait"]
    sizes = []
    for _ in range(6):
        opscope("run", *flags, "--", program)
        sizes.append([file.stat().st_size for file in opscope.directory.glob("trace/*.steps")])
    assert len(sizes[-1]) == 6 and max(sizes[-1]) < sizes[0][0]
    # The last file may have grown since the others were looked at.
    assert sum(sizes[-1]) <= 4 * MB / 8 * 7 / 6
    answer = opscope.json("steps", "trace")
    starts = [at for at, row in enumerate(answer["rows"]) if row["step"] == 0]
    assert len(starts) == 6 and answer["quality"]["complete"]


def test_orphan_pools_are_folded_into_their_traces_or_removed(opscope, echo, tmp_path):
    place = tmp_path / "local"
    place.mkdir()

    def pools():
        return set(place.glob("*/*.pool"))

    def process(name):
        return attempt(opscope, echo, by_run=False, OPSCOPE_OUTPUT=name, OPSCOPE_POOL_DIR=str(place))

    def make_old(pool, seconds):
        os.utime(pool, (time.time() - seconds,) * 2)

    ages = {"folded": 120, "just_killed": 0, "gone_lately": DAY / 2, "gone_long_ago": 2 * DAY}
    left = {}
    with process("alive") as alive:
        [left["alive"]] = pools()
        for name in ages:
            with process(name) as job:
                tell(job, name)
                job.kill()
            [left[name]] = pools() - set(left.values())
        for name in ("gone_lately", "gone_long_ago"):
            (tmp_path / name).rename(tmp_path / f"{name}.moved")
        for name, seconds in {**ages, "alive": 40 * DAY}.items():
            make_old(left[name], seconds)
        with process("next"):
            eventually(lambda: not left["folded"].exists() and not left["gone_long_ago"].exists(), 20)
        assert pools() == {left[name] for name in ("alive", "just_killed", "gone_lately")}
        tell(alive, "unharmed")
    assert [set(opscope.rows("ops", trace=name)) for name in ("folded", "just_killed", "alive")] == [
        {"folded"},
        {"just_killed"},
        {"unharmed"},
    ]
