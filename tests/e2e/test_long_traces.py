"""A trace that is read in pieces gives the answers of a whole read."""

import csv
import os
import re
import resource
import subprocess
import sys

import pytest
from conftest import BUILD, DDP_JOB, LOOPBACK, STAND_IN_FLAGS, differences
from sample_traces import record_training

QUESTIONS = [
    ["summary"],
    ["ops"],
    ["ops", "--by", "shape"],
    ["ops", "--by", "module"],
    ["tasks", "--by", "shape"],
    ["steps"],
    ["ranks"],
]
SELECTIONS = [
    [],
    ["--steps", "40:90"],
    ["--steps", "299"],
    ["--time", "30ms:70ms"],
    ["--step-scope", "iteration"],
]
PENDING = "ended before the tasks of"
WHOLE_TRACE_FIELDS = (".start_ns:", ".duration_ns:", ".quality.events:")


def record_tangle(opscope, seed, *flags, killed=False):
    """A small pool makes small blocks, and so many places to cut at."""
    job = [BUILD / "tests/tangled_job", seed, 300, *["killed"] * killed]
    opscope(
        "run",
        "-q",
        "-o",
        "trace",
        "--pool-size",
        "256KB",
        "--on-full",
        "wait",
        *flags,
        "--",
        *job,
        status=None,
    )


def without_pending_note(answer):
    notes = [note for note in answer["quality"]["notes"] if PENDING not in note]
    return answer | {"quality": answer["quality"] | {"notes": notes}}


def assert_same_in_pieces(opscope, questions, selections, sizes, trace="trace", events_off_by=0):
    for question in questions:
        for selection in selections:
            whole = opscope.json(*question, trace, *selection)
            for size in sizes:
                pieces = opscope.json(*question, trace, *selection, env={"OPSCOPE_PIECE_EVENTS": str(size)})
                # Only a whole read counts the launches that a kill left without tasks.
                found = differences(*map(without_pending_note, (whole, pieces)))
                if "--steps" in selection:
                    # The blocks that are not read count by their headers.
                    found = [line for line in found if not line.startswith(WHOLE_TRACE_FIELDS)]
                    events = whole["quality"]["events"]
                    slack = events // 10 if whole["quality"]["rotated"] > 0 else events_off_by
                    assert abs(pieces["quality"]["events"] - events) <= slack, (question, selection, size)
                assert found == [], (question, selection, size)


@pytest.mark.parametrize(("seed", "killed"), [(1, False), (2, True)])
def test_scopes_and_launches_that_cross_windows_count_once(opscope, seed, killed):
    record_tangle(opscope, seed, killed=killed)
    assert opscope.rows("tasks")["gemm"]["count"] > 3000
    assert_same_in_pieces(opscope, QUESTIONS, SELECTIONS, [500, 7000])


@pytest.mark.parametrize("killed", [False, True])
def test_launches_that_a_kill_left_without_tasks_are_noted(opscope, compile_program, stand_in, killed):
    body = f"""
        for (int i = 0; i < 3000; ++i) stand_in_launch("gemm", 1000, 7);
        usleep(2'000'000);
        stand_in_launch("last", 50'000'000, 7);
        if ({int(killed)}) raise(SIGKILL);
        stand_in_synchronize();"""
    program = compile_program(body, flags=STAND_IN_FLAGS, more_headers=["stand_in.h"])
    opscope("run", "-q", "-o", "trace", "--", program, env=stand_in, status=None)
    notes = opscope.json("tasks", "trace", env={"OPSCOPE_PIECE_EVENTS": "500"})["quality"]["notes"]
    assert any(f"{PENDING} its last launches" in note for note in notes) == killed


@pytest.mark.parametrize(
    "each_step",
    [
        "if (index >= 40) report(index - 40);",
        "if (index != 105) report(index); if (index == 190) report(105);",
        'report(index); std::thread([] { OPSCOPE_SCOPE("errand"); }).join();',
    ],
    ids=["the device is far behind", "one task comes late", "other threads write first"],
)
def test_steps_whose_events_lie_in_far_blocks(opscope, compile_program, each_step):
    body = f"""
        opscope::DeviceDriver driver;
        opscope::Backend backend{{"late", driver}};
        int32_t device = 0;
        if (!backend.open_device(device, "late")) return 1;
        for (int64_t index = 0; index < 200; ++index) {{
          const opscope::Step step{{index}};
          OPSCOPE_SCOPE("launch");
          backend.report_launch(index + 1);
          const uint64_t start_ns = opscope::now_ns();
          for (int turn = 0; turn < 100; ++turn) opscope::Scope{{"work"}};
          const auto report = [&](int64_t of_step) {{
            opscope::DeviceTask(device, 0, start_ns, opscope::now_ns()).launched_by(of_step + 1).report();
          }};
          {each_step}
        }}"""
    program = compile_program(body, more_headers=["opscope/backend.hpp"])
    opscope("run", "-q", "-o", "trace", "--pool-size", "64KB", "--on-full", "wait", "--", program)
    selections = [["--steps", f"{first}:110"] for first in range(97, 106)]
    questions = [["summary"], ["steps"], ["whatif", "--without", "launch"]]
    assert_same_in_pieces(opscope, questions, selections, [500], events_off_by=2)


def test_a_queue_too_long_to_replay_is_named_as_the_cause(opscope, compile_program):
    body = """
        opscope::DeviceDriver driver;
        opscope::Backend backend{"late", driver};
        int32_t device = 0;
        if (!backend.open_device(device, "late")) return 1;
        for (int64_t index = 0; index < 600; ++index) {
          const opscope::Step step{index};
          OPSCOPE_SCOPE("launch");
          backend.report_launch(index + 1);
          for (int turn = 0; turn < 20'000; ++turn) opscope::Scope{"work"};
        }
        for (int64_t launch = 1; launch <= 600; ++launch) {
          const uint64_t start_ns = opscope::now_ns();
          opscope::DeviceTask(device, 0, start_ns, opscope::now_ns()).launched_by(launch).report();
        }"""
    program = compile_program(body, more_headers=["opscope/backend.hpp"])
    opscope("run", "-q", "-o", "trace", "--on-full", "wait", "--", program)
    answer = opscope.json("whatif", "trace", "--without", "launch")
    assert answer["predicted_ns"] is None and "so far behind the host" in answer["message"]


def record_launches(opscope, compile_program, each_launch, steps, ending=""):
    """A step has 500 launches. `each_launch` may change `id`, and `task` before it is reported."""
    body = f"""
        opscope::DeviceDriver driver;
        opscope::Backend backend{{"made", driver}};
        int32_t device = 0;
        if (!backend.open_device(device, "made")) return 1;
        for (uint64_t index = 0, serial = 0; index < {steps}; ++index) {{
          const opscope::Step step{{static_cast<int64_t>(index)}};
          for (int turn = 0; turn < 500; ++turn, ++serial) {{
            OPSCOPE_SCOPE("launch");
            uint64_t id = 1 + serial;
            opscope::DeviceTask task(device, 0, 1, 1);
            {each_launch}
            backend.report_launch(id);
            const uint64_t now_ns = opscope::now_ns();
            if (task.start_ticks != 0) task.start_ticks = now_ns + 10, task.end_ticks = now_ns + 30;
            task.named("gemm").launched_by(id).report();
          }}
        }}
        {ending}"""
    program = compile_program(body, more_headers=["opscope/backend.hpp"])
    opscope("run", "-q", "-o", "trace", "--on-full", "wait", "--", program, status=None)


@pytest.mark.parametrize("lap", [3000, 65535])
def test_launch_ids_that_wrap_around(opscope, compile_program, lap):
    record_launches(opscope, compile_program, f"id = 1 + serial % {lap};", steps=420)
    assert opscope.rows("ops")["launch"]["device_ns"] == 420 * 500 * 20
    assert_same_in_pieces(
        opscope, [["summary"], ["steps"]], [[], ["--steps", "255:270"]], [20_000], events_off_by=2
    )


def test_untimed_tasks_answer_every_launch_with_their_id(opscope, compile_program):
    each_launch = "id = 1 + serial % 700; if (id % 7 == 0) task.start_ticks = task.end_ticks = 0;"
    record_launches(opscope, compile_program, each_launch, steps=14, ending="raise(SIGKILL);")
    assert opscope.rows("tasks")["gemm"]["count"] == 6000
    assert not any(PENDING in note for note in opscope.json("tasks", "trace")["quality"]["notes"])


def test_counters_make_windows_shorter(opscope, compile_program):
    each_launch = """
        const std::vector<opscope_task_counter> counters(40, {"stalls", static_cast<double>(serial)});
        task.counters = counters.data(), task.counter_count = counters.size();"""
    record_launches(opscope, compile_program, each_launch, steps=400)

    # A child's peak starts from its parent's, so the parent is a small one.
    launcher = """if True:
        import os, resource, subprocess, sys
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""

    def peak_kb(window_events):
        command = [sys.executable, "-S", "-c", launcher, BUILD / "bin/opscope", "tasks", "trace"]
        env = os.environ | {"OPSCOPE_PIECE_EVENTS": str(window_events)}
        return int(subprocess.check_output(command, env=env, cwd=opscope.directory))

    # 400,000 events, whose counters take over 200 MB.
    assert peak_kb(390_000) < peak_kb(10_000_000) / 4


def test_exported_scopes_that_cross_windows_have_their_whole_self_time(opscope, tmp_path):
    record_tangle(opscope, 5)

    def exported(**env):
        opscope("export", "trace", "--to", "csv", "--table", "scopes", "-o", "scopes.csv", env=env)
        rows = csv.DictReader((tmp_path / "scopes.csv").read_text().splitlines())
        return sorted((row["start_ns"], row["end_ns"], row["name"], int(row["self_ns"])) for row in rows)

    assert exported(OPSCOPE_PIECE_EVENTS="500") == exported()


def test_a_scope_that_an_idle_thread_stored_late_is_in_every_window(opscope, compile_program, tmp_path):
    body = """
        { OPSCOPE_SCOPE("first"); }
        std::promise<void> waits;
        std::thread idle([&] { OPSCOPE_SCOPE("wait"); waits.set_value(); pause(); });
        waits.get_future().wait();
        for (int i = 0; i < 20'000; ++i) { OPSCOPE_SCOPE("work"); }
        raise(SIGKILL);"""
    program = compile_program(body, more_headers=["future"])
    opscope("run", "-q", "-o", "trace", "--on-full", "wait", "--", program, status=None)
    env = {"OPSCOPE_PIECE_EVENTS": "500"}
    opscope("export", "trace", "--to", "csv", "--table", "scopes", "-o", "scopes.csv", env=env)
    rows = csv.DictReader((tmp_path / "scopes.csv").read_text().splitlines())
    (wait,) = (row for row in rows if row["name"] == "wait")
    assert int(wait["self_ns"]) == int(wait["end_ns"]) - int(wait["start_ns"]) > 0


def test_a_flight_recording_with_rotated_steps(opscope):
    job = [BUILD / "tests/tangled_job", 3, 12000]
    opscope("run", "-q", "-o", "trace", "--max-size", "4MB", "--on-full", "wait", "--", *job)
    assert opscope.json("summary", "trace")["quality"]["rotated"] > 0
    assert_same_in_pieces(opscope, QUESTIONS, [[], ["--steps", "11950:11980"]], [3000])


def test_a_real_job_of_two_ranks(opscope):
    # The samples of a slow start would make the first step longer than a window.
    record_training(opscope, ranks=2, stacks="off")
    assert opscope.json("ops", "trace", "--by", "module")["rows"]
    # Each rank may have a step and a few collectives open where the reading stops.
    selections = [[], ["--steps", "3:6"], ["--steps", "0"]]
    assert_same_in_pieces(opscope, QUESTIONS, selections, [700], events_off_by=8)
    assert_same_in_pieces(opscope, [["memory"]], [[]], [700])


def test_a_first_step_has_what_came_before_its_mark(opscope):
    script = """
import time, torch
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters())
for step in range(6):
    model(torch.ones(4)).sum().backward()
    time.sleep(0.6 if step == 0 else 0)
    optimizer.step()"""
    opscope.run_python(script, "-q")
    assert "aten::addmm" in opscope.rows("ops", "--steps", "0")
    assert_same_in_pieces(opscope, [["ops"]], [["--steps", "0"], ["--steps", ":2"]], [50])


def test_a_range_of_steps_reads_no_block_far_from_it(opscope, tmp_path):
    record_tangle(opscope, 4)
    question = ("ops", "trace", "--steps", "280:290")
    in_pieces = {"OPSCOPE_PIECE_EVENTS": "2000"}
    before = opscope.json(*question)
    [path] = (tmp_path / "trace").glob("*.opscope")
    data = bytearray(path.read_bytes())
    has_events = (found.start() for found in re.finditer(b"\x89BLK", data) if data[found.start() + 24] == 2)
    data[next(has_events) + 120] ^= 0xFF
    path.write_bytes(data)
    assert opscope.json("ops", "trace", env=in_pieces)["quality"]["skipped"] > 0
    assert opscope.json(*question, env=in_pieces) == before


def test_of_1024_ranks_an_unreadable_one_is_named_and_the_straggler_found(opscope, tmp_path):
    job = [sys.executable, DDP_JOB, 8, "spawn=4", "late=2"]
    opscope("run", "-q", "-o", "real", "--", *job, env=LOOPBACK)
    subprocess.run(
        [BUILD / "bench/many_ranks", "real", "2", "trace", "1024", "777"], cwd=tmp_path, check=True
    )
    (tmp_path / "trace/rank300.optables").write_bytes(b"\x89OPSCOPE" + bytes(100))

    def allow_few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    answer = opscope.json("ranks", "trace", preexec_fn=allow_few_files)
    assert answer["straggler"] == 777 and len(answer["rows"]) == 1023
    assert any("rank300.optables" in note for note in answer["quality"]["notes"])


def test_self_time_in_a_stack_too_deep_to_be_restated(opscope, compile_program):
    body = """
        const auto descend = [](const auto& again, int depth) -> void {
          const opscope::Scope scope{"level" + std::to_string(depth)};
          if (depth < 140) again(again, depth + 1);
          for (int turn = 0; depth == 140 && turn < 6'000'000; ++turn)
            opscope::Scope{std::to_string(rand() % 997)};
          OPSCOPE_SCOPE("afterwards");
          if (depth == 100) usleep(200'000);
        };
        descend(descend, 0);"""
    opscope("run", "-q", "-o", "trace", "--max-size", "4MB", "--on-full", "wait", "--", compile_program(body))
    assert opscope.json("summary", "trace")["quality"]["rotated"] > 0
    rows = opscope.rows("ops")
    assert rows["level100"]["self_ns"] < 100_000_000 < rows["afterwards"]["self_ns"]


def test_scopes_that_end_before_those_inside_them(opscope, compile_program):
    body = """
        OPSCOPE_SCOPE("epoch");
        for (int round = 0; round < 40; ++round) {
          OPSCOPE_SCOPE("around");
          std::vector<opscope_scope> open;
          for (int64_t turn = 0; turn < 6 || !open.empty(); ++turn) {
            const opscope::Arg size = opscope::Arg::tensor("float32", {turn});
            const std::string name = "overlap" + std::to_string(rand() % 3);
            if (turn < 6) open.push_back(opscope_begin(OPSCOPE_KIND_OP, name.data(), name.size(), &size, 1));
            for (int work = rand() % 3 == 0 ? 4000 : 0; work > 0; --work) opscope::Scope{"work"};
            if (turn < 6 && rand() % 2 == 0) continue;
            const auto ended = open.begin() + rand() % open.size();
            opscope_end(*ended);
            open.erase(ended);
          }
        }"""
    program = compile_program(body, more_headers=["vector"])
    opscope("run", "-q", "-o", "trace", "--on-full", "wait", "--", program)
    assert_same_in_pieces(opscope, [["ops"], ["ops", "--by", "shape"]], [[]], [500, 3000, 20_000])


def test_memory_is_followed_from_window_to_window(opscope, compile_program):
    body = """
        for (int64_t index = 0; index < 60; ++index) {
          opscope::Step step{index};
          const auto allocate = [](const char* name, uint64_t address, int64_t bytes) {
            opscope::Scope scope{name};
            opscope_allocation(-1, address, bytes, -1);
          };
          allocate("history", 1'000'000 + index, 1000);
          const int blocks = index == 41 ? 3000 : 400;
          for (int at = 1; at <= blocks; ++at) allocate("work", at, 64);
          for (int at = 1; at <= blocks; ++at) allocate("work", at, -64);
        }"""
    opscope(
        "run", "-q", "-o", "trace", "--pool-size", "256KB", "--on-full", "wait", "--", compile_program(body)
    )
    text = opscope("memory", "trace", "--format", "json", env={"OPSCOPE_PIECE_EVENTS": "500"}).stdout
    assert f'"peak_bytes": {42 * 1000 + 3000 * 64}' in text and '"bytes_per_step": 1000' in text
    assert_same_in_pieces(opscope, [["memory"]], [[], ["--time", "1ms:"]], [500, 7000])


def test_names_that_are_all_different_share_a_row(opscope, compile_program):
    body = """
        for (int index = 0; index < 120'000; ++index) {
          opscope::Scope request{"request-" + std::to_string(index)};
          opscope::Scope layer{"layer-" + std::to_string(index % 2)};
        }"""
    opscope("run", "-q", "-o", "trace", "--on-full", "wait", "--", compile_program(body))
    counts = {name: row["count"] for name, row in opscope.rows("ops").items()}
    assert counts == {"request-*": 120_000, "layer-0": 60_000, "layer-1": 60_000}
    assert_same_in_pieces(opscope, [["ops"]], [[]], [20_000])


def test_ids_of_letters_and_labels_that_all_differ_share_a_row(opscope, compile_program):
    body = """for (long index = 0; index < 60000; ++index) {
          opscope::Step step{index, "batch-" + std::to_string(index)};
          std::string name = "request-xx";
          for (long rest = index; name.size() < 14; rest /= 20) name += static_cast<char>('g' + rest % 20);
          opscope::Scope scope{name};
        }"""
    opscope("run", "-q", "-o", "trace", "--on-full", "wait", "--", compile_program(body))
    assert {name: row["count"] for name, row in opscope.rows("ops").items()} == {"request-??????": 60_000}
    [label] = opscope.json("summary", "trace")["ranks"][0]["step_statistics"]
    assert (label["label"], label["count"] + label["warmup_count"]) == ("batch-*", 60_000)


def test_metrics_have_few_labels(opscope, compile_program):
    body = 'for (long at = 0; at < 300; ++at) opscope::Step step{at, "batch-" + std::to_string(at % 100)};'
    opscope("run", "-q", "-o", "trace", "--", compile_program(body))
    assert opscope("metrics", "trace").stdout.count('statistic="p50"') == 16
