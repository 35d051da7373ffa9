"""Flight mode, light mode and slow steps."""

import subprocess
import sys

import pytest
from conftest import DDP_JOB, LOOPBACK, ROOT, torchrun
from sample_traces import WITH_PACKAGE

MB = 1 << 20


def disk_bytes(opscope):
    return sum(file.stat().st_size for file in (opscope.directory / "trace").iterdir())


def test_the_short_form_of_the_faults():
    flags = ["--seed", "7", "--kills", "60", "--reads", "6", "--soak", "10"]
    done = subprocess.run(
        [sys.executable, ROOT / "tests/faults/faults.py", *flags], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_cap_holds_and_every_step_has_a_row(opscope, compile_program):
    program = compile_program("""
        const opscope::Scope whole{"epoch"};
        for (int step = 0; step < 1000; ++step) {
          opscope::Step scope{step};
          if (step == 0) opscope::Scope{"only at first"};
          for (int turn = 0; turn < 30000; ++turn) opscope::Scope{"named long ago"};
        }""")
    opscope("run", "-o", "trace", "--max-size", "4MB", "--on-full", "wait", "--", program)
    assert MB < disk_bytes(opscope) <= 4 * MB
    steps = opscope.json("steps", "trace")
    assert [row["step"] for row in steps["rows"]] == list(range(1000)) and steps["quality"]["complete"]
    assert (
        steps["rows"][0]["rotated"] and not steps["rows"][-1]["rotated"] and steps["quality"]["dropped"] == 0
    )
    rows = opscope.rows("ops")
    assert set(rows) == {"epoch", "named long ago"}
    assert opscope.rows("ops", "--steps", 999)["named long ago"]["count"] == 30000
    gone_ns = sum(row["duration_ns"] for row in steps["rows"] if row["rotated"])
    assert rows["epoch"]["self_ns"] < rows["epoch"]["total_ns"] - 0.9 * gone_ns
    assert "flight mode let" in opscope("summary", "trace").stderr


def test_a_program_that_waits_loses_nothing_while_another_holds_the_directory(opscope, compile_program):
    body = """
        { OPSCOPE_SCOPE("first"); }
        const int job = open("trace/opscope.job", O_RDWR);
        struct flock whole {F_WRLCK};
        if (fcntl(job, F_OFD_SETLKW, &whole) != 0) return 1;
        std::thread holder([&] { sleep(2), close(job); });
        for (int turn = 0; turn < 5'000'000; ++turn) opscope::Scope{"work"};
        holder.join();"""
    program = compile_program(body, more_headers=["fcntl.h"])
    opscope(
        "run", "-o", "trace", "--max-size", "12MB", "--pool-size", "1MB", "--on-full", "wait", "--", program
    )
    assert opscope.json("ops", "trace")["quality"]["dropped"] == 0


def test_the_cap_is_shared_by_many_processes(opscope, compile_program):
    program = compile_program("""
        for (int rank = 0; rank < 6; ++rank) {
          if (fork() != 0) continue;
          opscope_set_rank(rank);
          for (int step = 0; step < 200; ++step) {
            opscope::Step scope{step};
            for (int turn = 0; turn < 30000; ++turn) opscope::Scope{"work"};
          }
          return 0;
        }
        while (wait(nullptr) > 0) {}""")
    opscope("run", "-o", "trace", "--max-size", "12MB", "--on-full", "wait", "--", program)
    steps = opscope.json("steps", "trace")
    assert (
        disk_bytes(opscope) <= 12 * MB
        and steps["quality"]["rotated"] > 0
        and steps["quality"]["dropped"] == 0
    )
    assert sorted((row["rank"], row["step"]) for row in steps["rows"]) == [
        (rank, step) for rank in range(6) for step in range(200)
    ]


def test_rows_are_thinned_when_they_outgrow_their_share(opscope, compile_program):
    # Such even steps may take a byte each, and the first ones must have lost their events.
    program = compile_program("for (int step = 0; step < 6000000; ++step) opscope::Step{step};")
    opscope("run", "-q", "-o", "trace", "--max-size", "4MB", "--on-full", "wait", "--", program)
    steps = opscope.json("steps", "trace", "--steps", "0:100000")
    every = steps["quality"]["steps_thinned_to"]
    assert every > 1 and disk_bytes(opscope) <= 4 * MB
    assert [row["step"] for row in steps["rows"]] == list(range(0, 100000, every))


TIMED = """
    for (int step = 0; step < 500; ++step) {
      opscope::Step scope{step};
      opscope::Scope request{"request " + std::to_string(step)};
      usleep(step == 50 ? 400000 : 10000);
      if (step == 120 && getenv("ASKS")) opscope::keep("the loss is NaN");
    }"""


@pytest.mark.parametrize(
    ("flags", "env", "kept"),
    [
        ([], {}, None),
        (["--slow", "300ms"], {}, 50),
        (["--slow", "25x"], {}, 50),
        (["--slow", "25x", "--slow-scope", "request *"], {}, 50),
        ([], {"ASKS": "1"}, 120),
    ],
)
def test_only_the_newest_stays_but_for_what_was_slow(opscope, compile_program, flags, env, kept):
    opscope("run", "-o", "trace", "--keep", "1s", *flags, "--", compile_program(TIMED), env=env)
    present = {int(name.split()[1]) for name in opscope.rows("ops")}
    assert present >= set(range(470, 500)) and 300 not in present
    assert present >= set(range(kept - 1, kept + 3)) if kept else not present & {0, 50, 120}
    steps = opscope.json("steps", "trace")["rows"]
    assert len(steps) == 500
    assert [row["step"] for row in steps if row["slow"]] == ([50] if len(flags) == 2 else [])


LIGHT = """
import time, torch
model = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(model.parameters())
for step, batch in enumerate(torch.utils.data.DataLoader(torch.ones(30, 8))):
    with torch.profiler.record_function("mine"):
        time.sleep(0.6 if step == 13 else 0.002)
    optimizer.zero_grad()
    model(batch).sum().backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("flags", "detailed"), [([], [9, 19, 29]), (["--slow", "500ms"], [9, 14, 15, 16, 19, 29])]
)
def test_light_mode_has_operators_in_one_step_of_n(opscope, flags, detailed):
    opscope.run_python(LIGHT, "--detail-every", 10, *flags)
    steps = opscope.json("steps", "trace")
    assert [row["step"] for row in steps["rows"] if row["detailed"]] == detailed and steps["quality"][
        "detail_every"
    ] == 10
    assert all(row["data_ns"] > 0 for row in steps["rows"])
    assert (steps["step_statistics"][0]["count"], steps["detailed_step_statistics"][0]["count"]) == (
        29 - len(detailed),
        len(detailed),
    )
    rows = opscope.rows("ops")
    assert [rows[name]["count"] for name in ("mine", "aten::linear", "AddmmBackward0", "Linear")] == [
        30,
        *[len(detailed)] * 3,
    ]
    for verb in ("ops", "summary"):
        done = opscope(verb, "trace")
        assert "Sampled" in done.stdout + done.stderr


RANGES = """
import threading, torch
from torch.profiler import record_function
optimizer = torch.optim.SGD(torch.nn.Linear(8, 8).parameters())

def forward(x):
    with record_function("scripted"):
        return x + 1

def elsewhere():
    for _ in range(5000):
        with record_function("on a thread"): pass

scripted, thread = torch.jit.script(forward), threading.Thread(target=elsewhere)
thread.start()
for step in range(200):
    with record_function("across a switch"):
        scripted(torch.ones(1))
        optimizer.step()
thread.join()
with torch.profiler.profile() as theirs, record_function("under torch.profiler"): pass
assert [event.name for event in theirs.events()] == ["under torch.profiler"]
"""


def test_each_range_is_recorded_once_while_detail_comes_and_goes(opscope, tmp_path):
    (tmp_path / "job.py").write_text(RANGES)
    opscope("run", "-o", "trace", "--detail-every", 2, "--", sys.executable, "job.py")
    rows = opscope.rows("ops")
    counts = {"scripted": 200, "across a switch": 200, "on a thread": 5000, "under torch.profiler": 1}
    assert {name: rows[name]["count"] for name in counts} == counts
    assert len(opscope.json("steps", "trace")["rows"]) == 200


def test_a_light_step_leaves_pytorch_no_callback(opscope, tmp_path):
    (tmp_path / "job.py").write_text("""
import ctypes, torch
has_callbacks = ctypes.CDLL(torch._C.__file__)._ZN2at12hasCallbacksEv
has_callbacks.restype = ctypes.c_bool
optimizer = torch.optim.SGD(torch.nn.Linear(8, 8).parameters())
for step in range(6):
    print(int(has_callbacks()), end="")
    optimizer.step()
""")
    done = opscope("run", "-o", "trace", "--detail-every", 3, "--", sys.executable, "job.py")
    assert done.stdout == "001001"


def test_light_steps_have_their_collectives_sends_and_receives(opscope, tmp_path):
    (tmp_path / "job.py").write_text("""
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
optimizer, tensor = torch.optim.SGD(torch.nn.Linear(8, 8).parameters()), torch.ones(4)
for _ in range(6):
    dist.recv(tensor, 0) if dist.get_rank() else dist.send(tensor, 1)
    dist.all_reduce(tensor)
    optimizer.step()
dist.destroy_process_group()
time.sleep(0.2)  # gloo's threads abort if they outlast Python: PyTorch's issue 190489
""")
    opscope("run", "-o", "trace", "--detail-every", 3, "--", *torchrun(2), "job.py", env=LOOPBACK)
    rows = opscope.rows("ops").values()
    assert {row["name"]: row["count"] for row in rows if row["kind"] == "communication"} == {
        "all_reduce": 12,
        "gloo:all_reduce": 12,
        "gloo:send": 6,
        "gloo:recv": 6,
    }


def test_all_ranks_detail_the_same_steps_and_ranks_leaves_them_out(opscope):
    opscope(
        "run", "-o", "trace", "--detail-every", 5, "--", *torchrun(2), DDP_JOB, 20, "late=1", env=LOOPBACK
    )
    steps = opscope.json("steps", "trace")["rows"]
    assert sorted((row["rank"], row["step"]) for row in steps if row["detailed"]) == [
        (rank, step) for rank in (0, 1) for step in (4, 9, 14, 19)
    ]
    answer = opscope.json("ranks", "trace")
    assert (answer["straggler"], answer["cause"]["part"], [row["steps"] for row in answer["rows"]]) == (
        1,
        "data",
        [15, 15],
    )


@pytest.mark.parametrize(("flags", "tasks"), [([], 4), (["--light-tasks", "on"], 20)])
def test_tasks_follow_the_operators_unless_asked_for(opscope, python_env, flags, tasks):
    script = """
import ctypes, opscope
from stand_in import *
for step in range(20):
    with opscope.step(step):
        launch("kernel", 1000, 0)
        synchronize()
"""
    opscope.run_python(script, "--detail-every", 5, *flags, env=python_env)
    assert sum(row["count"] for row in opscope.json("tasks", "trace")["rows"]) == tasks


@pytest.mark.parametrize(
    "flags",
    [
        ["--max-size", "1KB"],
        ["--keep", "soon"],
        ["--slow", "0.5x"],
        ["--slow", "3"],
        ["--detail-every", "-1"],
    ],
)
def test_a_bad_limit_is_refused_before_the_job_starts(opscope, flags):
    done = opscope("run", "-o", "trace", *flags, "--", "touch", "started", status=2)
    assert flags[1] in done.stderr and not (opscope.directory / "started").exists()


CROWD = """
    int gate[2];
    if (pipe(gate) != 0) return 1;
    for (int child = 0; child < 72; ++child) {
      if (fork() != 0) { usleep(10000); continue; }
      { opscope::Scope scope{"child"}; }
      close(gate[1]);
      return read(gate[0], gate, 1);
    }
    sleep(1), close(gate[1]);
    while (wait(nullptr) > 0) {}"""


def test_idle_processes_hold_little_of_the_cap_and_those_that_find_none_are_counted(opscope, compile_program):
    program = compile_program(CROWD)
    opscope("run", "-o", "trace", "--max-size", "200MB", "--", program)
    assert opscope.rows("ops")["child"]["count"] == 72
    opscope("run", "-o", "trace", "--overwrite", "--max-size", "8MB", "--", program)
    answer = opscope.json("ops", "trace")
    assert not answer["quality"]["complete"]
    assert answer["quality"]["notes"][0].startswith(
        f"{72 - answer['rows'][0]['count']} of the job's processes"
    )


def test_earlier_attempts_keep_their_steps_and_their_ends(opscope, compile_program):
    program = compile_program("""
        for (int step = 0; step < atoi(getenv("STEPS")); ++step) {
          opscope::Step scope{step};
          for (int turn = 0; turn < 30000; ++turn) opscope::Scope{"work"};
        }
        if (getenv("DIES")) usleep(600000), raise(SIGKILL);""")
    flags = ["-q", "-o", "trace", "--job-id", "one", "--max-size", "4MB", "--on-full", "wait", "--", program]
    opscope("run", *flags, env={"STEPS": "1", "DIES": "1"}, status=-9)
    for steps in [*["7"] * 12, "600"]:
        opscope("run", *flags, env={"STEPS": steps})
    states = [process["state"] for process in opscope.json("status", "trace")["processes"]]
    assert states == ["killed", *["finished"] * 13]
    assert len(opscope.json("steps", "trace")["rows"]) == 1 + 12 * 7 + 600
    opscope("ctl", "trace", "snapshot", "-o", "copy")
    assert opscope.rows("ops", trace="copy")["work"]["count"] == opscope.rows("ops")["work"]["count"]


def test_a_stall_in_a_detailed_step_is_slow_and_sets_off_no_more_detail(opscope, compile_program):
    program = compile_program(
        "for (int at = 0; at < 15; ++at) { opscope::Step step{at}; usleep(at == 9 ? 600000 : 10); }"
    )
    opscope("run", "-o", "trace", "--detail-every", 10, "--slow", "500ms", "--", program)
    rows = opscope.json("steps", "trace")["rows"]
    assert [
        (row["step"], row["slow"], row["detailed"]) for row in rows if row["slow"] or row["detailed"]
    ] == [(9, True, True)]


def test_a_job_that_is_often_slow_gets_only_so_much_detail(opscope, compile_program):
    program = compile_program(
        "for (int at = 0; at < 150; ++at) { opscope::Step step{at}; if (at % 10 == 0) usleep(150000); }"
    )
    opscope("run", "-o", "trace", "--detail-every", 100, "--slow", "120ms", "--", program)
    rows = opscope.json("steps", "trace")["rows"]
    assert [row["step"] for row in rows if row["slow"]] == list(range(0, 150, 10))
    after_triggers = [slow + later for slow in (0, 10, 20, 100) for later in (1, 2, 3)]
    assert [row["step"] for row in rows if row["detailed"]] == sorted([99, *after_triggers])


def test_samples_of_a_hang_do_not_displace_what_led_up_to_it(opscope, tmp_path):
    (tmp_path / "job.py").write_text(
        """
import os, time, opscope
def hang(): time.sleep(5)
for step in range(30):
    with opscope.step(step), opscope.scope(f"request {step}"): time.sleep(0.01)
if os.fork() == 0: hang()
else: hang(), os.wait()
"""
    )
    opscope("run", "-o", "trace", "--keep", "1s", "--", sys.executable, "job.py", env=WITH_PACKAGE)
    assert set(opscope.rows("ops")) == {f"request {step}" for step in range(30)}
    hang = opscope.json("lines", "trace", "--threads", "all", "--time", "0s:60s")
    assert 2e9 < hang["time_ns"] < 7e9
