"""`opscope run` around real child processes."""

import functools
import os
import resource
import signal
import subprocess
import sys

import pytest
from terminal import Terminal

THREE_STEPS = 'for (int i = 0; i < 3; ++i) { opscope::Step step{i}; OPSCOPE_SCOPE("work"); }'

# Counts a signal for a moment after the first, so that a second copy would show.
COUNT_SIGNALS = """
import signal, sys, time
seen = []
signal.signal(int(sys.argv[1]), lambda *_: seen.append(1))
print("ready", flush=True)
while not seen:
    time.sleep(0.01)
time.sleep(0.3)
print("count", len(seen))
"""


def counts(answer):
    return {row["name"]: row["count"] for row in answer["rows"]}


def test_the_summary_goes_to_standard_error_and_the_status_is_the_commands(opscope, compile_program):
    program = compile_program(THREE_STEPS + 'write(1, "mine", 4); return 7;')
    done = opscope("run", "-o", "trace", "--", program, status=7)
    assert done.stdout == "mine"
    assert "Steps  3" in done.stderr and "complete" in done.stderr


def test_arguments_and_input_reach_the_command_as_they_are(opscope):
    words = ["[1,2]", "", "--", "-o", "a b", "--help"]
    script = "import sys; print(sys.argv[1:], input())"
    done = opscope("run", "--", sys.executable, "-c", script, *words, input="typed\n")
    assert done.stdout == f"{words} typed\n"


def test_a_command_that_records_nothing_leaves_nothing(opscope, tmp_path):
    assert "nothing was recorded" in opscope("run", "--", "true").stderr
    assert list(tmp_path.iterdir()) == []


def test_a_command_that_cannot_start_gets_the_shells_status(opscope, tmp_path):
    (tmp_path / "train.py").write_text("")
    assert "no-such-program" in opscope("run", "--", "no-such-program", status=127).stderr
    (tmp_path / "script").write_text("echo $1")
    (tmp_path / "script").chmod(0o700)
    assert opscope("run", "--", "./script", "a b").stdout == "a b\n"
    assert "put python before it" in opscope("run", "--", "./train.py", status=126).stderr


def test_a_million_scopes_and_then_sigkill(opscope, compile_program, tmp_path):
    program = compile_program(
        'for (int i = 0; i < 1000000; ++i) { OPSCOPE_SCOPE("work"); } OPSCOPE_SCOPE("last"); raise(SIGKILL);'
    )
    done = opscope("run", "-o", "trace", "--", program, status=-signal.SIGKILL)
    assert "killed by signal 9" in done.stderr
    answer = opscope.json("ops", "trace")
    assert counts(answer) == {"work": 1_000_000, "last": 0}
    assert not answer["quality"]["complete"]
    assert list(tmp_path.glob("trace/*.pool")) == []


def test_children_and_grandchildren_are_followed(opscope, compile_program):
    program = compile_program(THREE_STEPS)
    opscope(
        "run", "-o", "trace", "--", "sh", "-c", f"RANK=1 {program} & cd / && RANK=0 sh -c {program}; wait"
    )
    ranks = opscope.json("summary", "trace")["ranks"]
    assert [(rank["rank"], rank["steps"]) for rank in ranks] == [(0, 3), (1, 3)]


@pytest.mark.parametrize("with_run", [True, False])
def test_workers_that_end_by_exit_leave_a_complete_trace(opscope, compile_program, tmp_path, with_run):
    program = compile_program("""
        for (int epoch = 0; epoch < 20; ++epoch) {
          opscope::Step step{epoch};
          if (fork() == 0) { { OPSCOPE_SCOPE("decode"); } _exit(0); }
          wait(nullptr);
        }""")
    if with_run:
        opscope("run", "-o", "trace", "--", program)
    else:
        subprocess.run([program], env={"OPSCOPE_OUTPUT": str(tmp_path / "trace")}, check=True)
    answer = opscope.json("ops", "trace")
    assert counts(answer) == {"decode": 20}
    assert answer["quality"]["complete"]
    assert list(tmp_path.glob("trace/*.pool")) == []


def test_another_jobs_trace_is_replaced_only_on_request(opscope, compile_program, tmp_path):
    program = compile_program(THREE_STEPS)
    opscope("run", "-o", "trace", "--job-id", "first", "--", program)
    opscope("run", "-o", "trace", "--job-id", "first", "--", program)
    [line] = opscope("run", "-o", "trace", "--", "touch", "ran", status=2).stderr.splitlines()
    assert "--overwrite" in line and not (tmp_path / "ran").exists()
    assert counts(opscope.json("ops", "trace")) == {"work": 6}
    opscope("run", "-o", "trace", "--overwrite", "--", "misspelt", status=127)
    assert counts(opscope.json("ops", "trace")) == {"work": 6}
    (tmp_path / "trace/notes.txt").write_text("mine")
    opscope("run", "-o", "trace", "--overwrite", "--", program)
    assert counts(opscope.json("ops", "trace")) == {"work": 3}
    assert (tmp_path / "trace/notes.txt").read_text() == "mine"


def test_a_run_inside_a_run_is_a_job_of_its_own(opscope, compile_program):
    inner = f"{opscope.path} run -o inner --overwrite -- {compile_program(THREE_STEPS)}"
    opscope("run", "--", "sh", "-c", f"{inner}; {inner}")
    assert counts(opscope.json("ops", "inner")) == {"work": 3}


def test_only_rank_0_of_a_shared_job_prints(opscope, compile_program):
    program = compile_program(THREE_STEPS)
    assert "Steps" in opscope("run", "--", program, env={"RANK": "3"}).stderr
    assert opscope("run", "--job-id", "j", "--", program, env={"RANK": "3"}).stderr == ""


def test_a_trace_too_large_for_memory_keeps_the_commands_status(opscope, compile_program):
    program = compile_program('for (int i = 0; i < 12000000; ++i) { OPSCOPE_SCOPE("work"); } return 3;')
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_AS, (400 << 20, 400 << 20))
    call = ("run", "-o", "trace", "--overwrite", "--on-full", "wait", "--", program)
    assert "12,000,000 events" in opscope(*call, preexec_fn=limit, status=3).stderr
    as_one_piece = {"OPSCOPE_PIECE_EVENTS": "100000000"}
    assert "needs more memory" in opscope(*call, preexec_fn=limit, status=3, env=as_one_piece).stderr


def test_a_bad_option_stops_run_before_the_command_starts(opscope, tmp_path):
    [line] = opscope("run", "--kinds", "ops", "--", "touch", "ran", status=2).stderr.splitlines()
    assert "--kinds: 'ops'" in line
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_reaches_the_command_once(opscope, tmp_path, number, send):
    command = [opscope.path, "run", "--", sys.executable, "-c", COUNT_SIGNALS, str(int(number))]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, start_new_session=True) as run:
        assert run.stdout.readline() == b"ready\n"
        send(run.pid, number)
        assert run.stdout.read() == b"count 1\n"
    assert run.returncode == 0


def test_the_command_has_the_terminal_and_gets_ctrl_c_once(opscope, tmp_path):
    script = "import os; print('hello', input('name? '), os.isatty(1))\n" + COUNT_SIGNALS
    terminal = Terminal(opscope.path, "run", "--", sys.executable, "-c", script, 2, cwd=tmp_path)
    terminal.read_until("name? ")
    terminal.type("world\n")
    assert "hello world True" in terminal.read_until("ready")
    terminal.type("\x03")
    assert "count 1" in terminal.read_until()


def test_the_users_own_sitecustomize_still_runs(opscope, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text("MARK = 'mine'")
    script = "import sys; print(sys.modules['sitecustomize'].MARK, sys.path)"
    env = {"PYTHONPATH": str(tmp_path / "own")}
    plain = subprocess.check_output([sys.executable, "-c", script], env={**os.environ, **env}, text=True)
    assert plain.startswith("mine")
    assert opscope("run", "--", sys.executable, "-c", script, env=env).stdout == plain
