"""Times in which a back end could not see its device."""

import signal

import pytest
from conftest import differences

# The device is busy all the time. Its back end sees none of steps 10 to 29.
PROGRAM = """
    const opscope_backend backend{sizeof backend, "made up"};
    opscope_backend_id id;
    opscope_add_backend(&backend, &id);
    const opscope_device device{sizeof device, id, 0, "device"};
    opscope_open_device(&device, nullptr);
    opscope_gap gap{0};
    for (int step = 0; step < 40; ++step) {
      if (step == 10) gap = opscope_gap_begin("it was <busy>");
      if (step == 30) opscope_gap_end(gap);
      if (step == 20 && fork() == 0) { { OPSCOPE_SCOPE("child"); } exit(0); }
      if (step == 20) wait(nullptr);
      if (step == 25 && getenv("DIE")) raise(SIGKILL);
      STEP;
      OPSCOPE_SCOPE("iteration");
      opscope_task task{sizeof task};
      task.name = "kernel", task.name_length = 6, task.launch = step + 1;
      const bool is_seen = step < 10 || step >= 30;
      if (is_seen) opscope_report_launch(id, task.launch);
      task.start_ticks = opscope::now_ns();
      usleep(5000);
      task.end_ticks = opscope::now_ns();
      if (is_seen) opscope_report_task(&task);
    }"""
WITH_STEPS = PROGRAM.replace("STEP;", "opscope::Step scope{step};")


def gap_steps(opscope, *flags, trace="trace"):
    return [step["step"] for step in opscope.json("steps", trace, *flags)["rows"] if step["device_gap"]]


@pytest.mark.parametrize("has_steps", [True, False])
def test_a_gap_is_not_idle_time(opscope, compile_program, has_steps):
    opscope(
        "run", "-o", "trace", "--", compile_program(WITH_STEPS if has_steps else PROGRAM.replace("STEP;", ""))
    )
    summary = opscope.json("summary", "trace")
    [device] = summary["ranks"][0]["devices"]
    assert device["busy_ns"] == opscope.rows("tasks")["kernel"]["total_ns"]
    assert device["span_ns"] == device["busy_ns"] + device["idle_ns"]
    steps = opscope.json("steps", "trace", "--step-scope", "iteration")["rows"]
    hidden_ns = steps[29]["start_ns"] + steps[29]["duration_ns"] - steps[10]["start_ns"]
    assert (
        device["span_ns"]
        <= steps[-1]["start_ns"] + steps[-1]["duration_ns"] - steps[0]["start_ns"] - hidden_ns
    )
    assert gap_steps(opscope, "--step-scope", "iteration") == list(range(10, 30))
    assert not {"launch-bound", "idle-device", "data-loss"} & {found["id"] for found in summary["findings"]}
    # The child has none of its parent's devices, and so no gap.
    [note] = [note for note in summary["quality"]["notes"] if "both rank 0" not in note]
    assert "device tasks were not recorded while it was <busy>" in note


def test_steps_in_a_gap_have_no_parts_however_the_trace_is_read(opscope, compile_program):
    opscope("run", "-o", "trace", "--", compile_program(WITH_STEPS))
    assert gap_steps(opscope) == list(range(10, 30))
    answer = opscope.json("steps", "trace")
    assert all((step["compute_ns"] is None) == step["device_gap"] for step in answer["rows"])
    [label] = answer["step_statistics"]
    assert (label["device_gap_count"], label["rotated_count"], label["rotated_ns"]) == (20, 0, 0)
    assert label["device_gap_ns"] == sum(step["duration_ns"] for step in answer["rows"] if step["device_gap"])
    opscope("convert", "trace", "-o", "trace.optables")
    for verb, key in (("summary", "ranks"), ("steps", "rows")):
        whole = opscope.json(verb, "trace")[key]
        assert differences(whole, opscope.json(verb, "trace", env={"OPSCOPE_PIECE_EVENTS": "8"})[key]) == []
        assert differences(whole, opscope.json(verb, "trace.optables")[key]) == []


def test_a_gap_lasts_until_a_kill(opscope, compile_program):
    opscope("run", "-o", "trace", "--", compile_program(WITH_STEPS), env={"DIE": "1"}, status=-signal.SIGKILL)
    assert gap_steps(opscope) == list(range(10, 25))


def test_a_gap_on_one_rank_does_not_shift_the_order_of_collectives(opscope, compile_program):
    """The tasks' times are made up. Rank 1 comes 2 ms late to each collective, and rank 0 misses three."""
    program = compile_program(
        """
        const int rank = atoi(getenv("RANK"));
        const opscope_backend backend{sizeof backend, "made up"};
        opscope_backend_id id;
        opscope_add_backend(&backend, &id);
        const opscope_device device{sizeof device, id, 0, "device"};
        opscope_open_device(&device, nullptr);
        // The ranks meet through two pipes, and so agree on when each collective ends.
        const int in = open(rank == 0 ? "to0" : "to1", O_RDWR), out = open(rank == 0 ? "to1" : "to0", O_RDWR);
        opscope_gap gap{0};
        for (int step = 0; step < 30; ++step) {
          if (rank == 0 && step == 15) gap = opscope_gap_begin("it was busy");
          if (step == 18) opscope_gap_end(gap);
          opscope::Step scope{step};
          int64_t own_ns = opscope::now_ns(), other_ns = 0;
          if (write(out, &own_ns, 8) != 8 || read(in, &other_ns, 8) != 8) return 1;
          const int64_t met_ns = std::max(own_ns, other_ns);
          opscope_task task{sizeof task, 0, OPSCOPE_TASK_COMMUNICATION};
          task.name = "ncclDevKernel_AllReduce", task.name_length = 23;
          task.start_ticks = met_ns + 1000 + rank * 2'000'000, task.end_ticks = met_ns + 2'500'000;
          usleep(3000);
          if (rank == 1 || step < 15 || step >= 18) opscope_report_task(&task);
        }""",
        more_headers=["fcntl.h", "algorithm"],
    )
    opscope(
        "run", "-o", "trace", "--", "sh", "-c", f"mkfifo to0 to1; RANK=0 {program} & RANK=1 {program}; wait"
    )
    answer = opscope.json("ranks", "trace")
    assert (answer["matched_by"], answer["unmatched"]) == ("order", 0) and answer["matched"] >= 26
    assert [row["wait_ns"] for row in answer["rows"]] == [
        pytest.approx(answer["matched"] * 2_000_000, rel=0.01),
        0,
    ]


def test_another_process_s_gap_hides_busy_and_idle_time_alike(opscope, compile_program):
    program = compile_program("""
        if (fork() == 0) {
          OPSCOPE_SCOPE("child");
          const opscope_gap gap = opscope_gap_begin("it was busy");
          usleep(100'000);
          return opscope_gap_end(gap), 0;
        }
        const opscope_backend backend{sizeof backend, "made up"};
        opscope_backend_id id;
        opscope_add_backend(&backend, &id);
        const opscope_device device{sizeof device, id, 0, "device"};
        opscope_open_device(&device, nullptr);
        const int64_t start_ns = opscope::now_ns();
        wait(nullptr);
        usleep(100'000);
        opscope_task task{sizeof task};
        task.name = "half the time", task.name_length = 13;
        const uint64_t end_ns = opscope::now_ns() - 1'000'000;
        for (task.start_ticks = start_ns; task.start_ticks < end_ns; task.start_ticks += 200'000) {
          task.end_ticks = task.start_ticks + 100'000;
          opscope_report_task(&task);
        }""")
    opscope("run", "-o", "trace", "--", program)
    [device] = opscope.json("summary", "trace")["ranks"][0]["devices"]
    assert device["busy_ns"] == device["compute_ns"] == pytest.approx(device["span_ns"] / 2, rel=0.01)
    assert device["busy_ns"] < opscope.rows("tasks")["half the time"]["total_ns"]
