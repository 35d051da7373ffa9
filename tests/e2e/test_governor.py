"""By default a recording begins in detail, and turns light once that has cost enough."""

import itertools
import statistics
import sys

import pytest

SOON = ["--detail-for", "1s"]

# The programs go on until they have seen detail switched, so a slow machine only takes longer.
PRELUDE = """
    const auto op = [] { OPSCOPE_SCOPE_KIND(opscope::Kind::op, "op"); };
    const auto is_on = [] { return opscope::is_recording(opscope::Kind::op); };
    const auto work = [&] { for (int turn = 0; turn < 40; ++turn) op(); usleep(1000); };
"""
STEPS = (
    PRELUDE
    + """
    for (long index = 0, light = 0, later = 0; light < 200 || later < 3; ++index) {
      opscope::Step step{index};
      work();
      light += !is_on(), later += is_on() && light > 0;
    }"""
)


def runs_of(rows):
    return [(kind, len(list(run))) for kind, run in itertools.groupby(row["detailed"] for row in rows)]


@pytest.mark.parametrize("flags", [[], ["--max-size", "8MB"]])
def test_a_busy_program_turns_light_and_each_answer_says_what_it_covers(opscope, compile_program, flags):
    opscope("run", "-o", "trace", *SOON, *flags, "--", compile_program(STEPS))
    answer = opscope.json("steps", "trace")
    rows, quality = answer["rows"], answer["quality"]
    assert [row["compute_ns"] > 0 for row in rows] == [row["detailed"] for row in rows]
    (is_detailed, opening), *later = runs_of(rows)
    assert is_detailed and opening >= 5
    assert sum(count for kind, count in later if kind) < sum(count for kind, count in later if not kind) / 3
    detailed = sum(row["detailed"] for row in rows)
    assert (quality["steps"], quality["detailed_steps"], quality["complete"]) == (len(rows), detailed, True)
    assert quality["detail_cost_ns"] is not None
    assert opscope.rows("ops")["op"]["count"] == 40 * detailed
    for verb in ("summary", "ops", "steps", "path"):
        assert f"those of {detailed:,} of the {len(rows):,} steps" in opscope(verb, "trace").stdout
    first = opscope.json("steps", "trace", "--steps", "0:3")["quality"]
    assert (first["steps"], first["detailed_steps"]) == (3, 3)
    opscope("convert", "trace", "-o", "copy.optables")
    assert opscope.json("steps", "copy.optables")["quality"] == quality


FOR_THREE_SECONDS = """
    for (long index = 0; index < 300; ++index) {
      opscope::Step step{index};
      for (int turn = 0; turn < COUNT; ++turn) { OPSCOPE_SCOPE_KIND(opscope::Kind::KIND, "work"); }
      usleep(10000);
    }"""


@pytest.mark.parametrize(
    ("count", "kind", "flags"),
    [
        (1000, "op", ["--detail-for", "all"]),
        (1000, "op", [*SOON, "--record-steps", "300"]),
        (10, "op", SOON),
        (1000, "user", SOON),
    ],
)
def test_what_is_asked_for_or_cheap_stays_in_detail(opscope, compile_program, count, kind, flags):
    program = compile_program(FOR_THREE_SECONDS.replace("COUNT", str(count)).replace("::KIND", "::" + kind))
    opscope("run", "-o", "trace", *flags, "--", program)
    quality = opscope.json("ops", "trace")["quality"]
    assert (quality["detailed_steps"], quality["detail_every"], quality["light_ns"]) == (300, None, 0)
    assert opscope.rows("ops")["work"]["count"] == 300 * count
    assert "Sampled" not in opscope("summary", "trace").stdout


NO_STEPS = (
    PRELUDE
    + """
    for (int was_on = 1, switches = 0; switches < 3;) {
      opscope::Scope scope{"request"};
      work();
      if (is_on() != was_on) was_on = !was_on, ++switches;
    }
    for (int turn = 0; turn < 100; ++turn) { opscope::Scope scope{"request"}; work(); }"""
).replace("turn < 40", "turn < 6")


def test_a_program_with_no_steps_has_bursts_of_detail(opscope, compile_program):
    opscope("run", "-o", "trace", *SOON, "--", compile_program(NO_STEPS))
    answer = opscope.json("summary", "trace")
    assert answer["quality"]["light_ns"] > 0 and answer["quality"]["complete"] and not answer["findings"]
    assert "Sampled" in opscope("ops", "trace").stdout
    rows = opscope.json("steps", "trace", "--step-scope", "request")["rows"]
    assert [kind for kind, _ in runs_of(rows)] == [True, False, True, False]
    assert all(row["compute_ns"] > 0 for row in rows if row["detailed"])
    path = opscope.json("path", "trace")["rows"]
    assert sum(row["path_ns"] for row in path) < rows[-1]["start_ns"] - rows[0]["start_ns"] - 1e9


def test_a_late_first_step_is_still_recorded_in_full(opscope, compile_program):
    program = compile_program(
        PRELUDE
        + """while (is_on()) work();
        for (int index = 0; index < 40; ++index) { opscope::Step step{index}; work(); }"""
    )
    opscope("run", "-o", "trace", *SOON, "--", program)
    rows = opscope.json("steps", "trace")["rows"]
    assert all(row["detailed"] and row["compute_ns"] > 0 for row in rows[:5])
    assert sum(row["detailed"] for row in rows) < 20


def test_a_child_of_a_light_process_is_light_until_it_has_steps(opscope, compile_program):
    program = compile_program(
        PRELUDE
        + """while (is_on()) work();
        if (fork() != 0) return wait(nullptr) < 0;
        for (int turn = 0; turn < 100; ++turn) { OPSCOPE_SCOPE_KIND(opscope::Kind::op, "child"); }
        for (int index = 0; index < 3; ++index) {
          opscope::Step step{index};
          OPSCOPE_SCOPE_KIND(opscope::Kind::op, "in a step");
        }"""
    )
    opscope("run", "-o", "trace", *SOON, "--", program)
    rows = opscope.rows("ops")
    assert "child" not in rows and rows["in a step"]["count"] == 3


def test_steps_that_become_slower_get_detail_soon(opscope, compile_program):
    program = compile_program(
        PRELUDE.replace("turn < 40", "turn < 4000")
        + """for (long index = 0, light = 0, after = 0; after < 30; ++index) {
          opscope::Step step{index};
          work();
          if ((light += !is_on()) < 100) continue;
          opscope::Scope scope{"new work"};
          usleep(50000), ++after;
        }"""
    )
    opscope("run", "-o", "trace", *SOON, "--", program)
    changed = opscope.json("steps", "trace")["rows"][-30:]
    assert (True, 3) in runs_of(changed[:12])


def test_brief_slowdowns_do_not_use_up_the_detail_of_a_lasting_one(opscope, compile_program):
    program = compile_program(
        PRELUDE.replace("turn < 40", "turn < 4000")
        + """for (long index = 0, light = 0, after = 0; after < 40; ++index) {
          opscope::Step step{index};
          work();
          light += !is_on();
          if (light < 300 && light % 50 >= 20 && light % 50 < 26) usleep(20000);
          if (light >= 300) usleep(20000), ++after;
        }"""
    )
    opscope("run", "-o", "trace", *SOON, "--", program)
    changed = opscope.json("steps", "trace")["rows"][-40:]
    assert max(count for is_detailed, count in [(True, 0), *runs_of(changed)] if is_detailed) >= 3


JOB = """
import ctypes, time, torch
has_callbacks = ctypes.CDLL(torch._C.__file__)._ZN2at12hasCallbacksEv
has_callbacks.restype = ctypes.c_bool
model = torch.nn.Sequential(*[torch.nn.Linear(8, 8) for _ in range(10)])
optimizer = torch.optim.SGD(model.parameters())

def save_early():
    time.sleep(1.5)

step = light = 0
while light < LIGHT:
    model(torch.ones(8)).sum().backward()
    if step == 20: save_early()
    light += not has_callbacks()
    optimizer.step()
    step += 1
"""


@pytest.mark.parametrize("light", [2, 400])
def test_a_stall_in_the_opening_is_found_however_soon_the_run_ends(opscope, light):
    opscope.run_python(JOB.replace("LIGHT", str(light)), "--detail-for", "2s")
    answer = opscope.json("summary", "trace")
    assert answer["quality"]["steps"] - answer["quality"]["detailed_steps"] == light
    stall = next(finding for finding in answer["findings"] if finding["id"] == "slow-step")
    assert stall["source"]["function"] == "save_early"
    assert opscope.rows("ops")["Optimizer.step#SGD.step"]["count"] == answer["quality"]["steps"]
    replay = opscope.json("whatif", "trace", "--scale", "aten::linear=0.5")
    assert 0 < replay["predicted_ns"] < replay["replayed_ns"]


# Detail makes its steps three times as long.
COSTLY = (
    PRELUDE
    + """
    for (long index = 0, light = 0; index < atol(getenv("MOST")) && light < 150; ++index) {
      opscope::Step step{index};
      for (int turn = 0; turn < 200; ++turn) op();
      if (getenv("MORE")) { OPSCOPE_SCOPE_KIND(opscope::Kind::op, "more"); usleep(8000); }
      usleep(is_on() ? 12000 : 4000), light += !is_on();
    }"""
)


def test_diff_never_takes_the_cost_of_detail_for_a_change(opscope, compile_program):
    program = compile_program(COSTLY)
    for name, env in [("short", {"MOST": "40"}), ("long", {}), ("worse", {"MORE": "1"})]:
        opscope("run", "-q", "-o", name, *SOON, "--", program, env={"MOST": "100000", **env})

    def rows(base, new):
        return {row["name"]: row for row in opscope.json("diff", base, new)["rows"]}

    def median_ns(trace, detailed):
        steps = opscope.json("steps", trace)["rows"]
        return statistics.median(row["duration_ns"] for row in steps if row["detailed"] == detailed)

    between_ns = (median_ns("long", True) + median_ns("long", False)) / 2
    assert rows("long", "short")["step"]["base_ns"] > between_ns
    both_light = rows("long", "worse")
    assert both_light["step"]["base_ns"] < between_ns and both_light["more"]["verdict"] == "added"
    assert opscope.json("steps", "long")["quality"]["detail_cost_ns"] > 0


def test_a_device_is_not_idle_while_its_tasks_are_not_recorded(opscope, python_env):
    script = """
import opscope
from stand_in import *
for step in range(60):
    with opscope.step(step):
        launch("kernel", 2_000_000, 0)
        synchronize()
"""
    opscope.run_python(script, "--detail-every", 10, env=python_env)
    (device,) = opscope.json("summary", "trace")["ranks"][0]["devices"]
    rows = opscope.json("steps", "trace")["rows"]
    starts = [row["start_ns"] for row in rows]
    turns_ns = [later - start for start, later, row in zip(starts, starts[1:], rows) if row["detailed"]]
    assert device["tasks"] == 6 and device["span_ns"] <= sum(turns_ns) + rows[-1]["duration_ns"]


@pytest.mark.parametrize("value", ["0", "soon", "10ms"])
def test_a_bad_opening_is_refused(opscope, value):
    done = opscope("run", "-o", "trace", "--detail-for", value, "--", sys.executable, "-c", "", status=2)
    assert "such as 10m, or all" in done.stderr


@pytest.mark.parametrize("env", [{}, {"OPSCOPE_PIECE_EVENTS": "200"}], ids=["whole", "in windows"])
def test_a_scope_is_not_charged_for_operators_that_were_not_recorded(opscope, compile_program, env):
    program = compile_program("""
        OPSCOPE_SCOPE("epoch");
        for (int index = 0; index < 200; ++index) {
          opscope::Step step{index};
          OPSCOPE_SCOPE("update");
          OPSCOPE_SCOPE_KIND(opscope::Kind::op, "work");
          usleep(2000);
        }""")
    opscope("run", "-o", "trace", "--detail-every", 10, "--", program)
    rows = {row["name"]: row for row in opscope.json("ops", "trace", env=env)["rows"]}
    steps = opscope.json("steps", "trace")["rows"]
    assert (rows["update"]["count"], rows["work"]["count"]) == (200, 20)
    assert sum(row["self_ns"] for row in rows.values()) == pytest.approx(
        sum(row["duration_ns"] for row in steps if row["detailed"]), rel=0.1
    )
    path = {row["name"]: row["path_ns"] for row in opscope.json("path", "trace", env=env)["rows"]}
    assert path["(light steps)"] > path["work"] > path.get("update", 0)


def test_light_steps_of_a_busy_device_keep_their_tasks_unless_told_not_to(opscope, python_env):
    script = """
import ctypes, opscope
from stand_in import *
library, light = ctypes.CDLL("libopscope.so.0"), 0
while light < 200:
    with opscope.step():
        for _ in range(100):
            with opscope.scope("work", kind="op"): pass
        launch("kernel", 1_000_000, 0)
        synchronize()
        light += library.opscope_is_light()
"""
    for flags, key in [([], "steps"), (["--light-tasks", "off"], "detailed_steps")]:
        opscope.run_python(script, "--overwrite", *SOON, *flags, env=python_env)
        answer = opscope.json("tasks", "trace")
        assert answer["rows"][0]["count"] == answer["quality"][key]
        assert answer["quality"]["steps"] == answer["quality"]["detailed_steps"] + 200


FAULTS = """
import ctypes, time, torch
is_light = ctypes.CDLL("libopscope.so.0").opscope_is_light
model = torch.nn.Sequential(*[torch.nn.Linear(8, 8) for _ in range(10)])
optimizer = torch.optim.SGD(model.parameters())

def fault(seconds):
    time.sleep(seconds)

step = light = 0
while light < 200:
    model(torch.ones(8)).sum().backward()
    light += is_light()
    WHEN
    optimizer.step()
    step += 1
"""


def findings_with(opscope, when):
    opscope.run_python(FAULTS.replace("WHEN", when), "--detail-for", "2s")
    return {finding["id"]: finding for finding in opscope.json("summary", "trace")["findings"]}


def test_a_fault_that_begins_in_light_steps_has_the_gain_of_those(opscope):
    wait = findings_with(opscope, "if light: fault(0.01)")["host-wait"]
    assert wait["source"]["function"] == "fault" and "early" not in wait["message"]
    assert wait["gain_ns"] > 7e6
    answer = opscope.json("whatif", "trace", "--scale", "fault=0")
    assert answer["measured_ns"] > 10e6 and answer["measured_ns"] - answer["predicted_ns"] > 5e6


def test_a_fault_that_ends_before_them_is_said_to_be_early(opscope):
    wait = findings_with(opscope, "if not light: fault(0.01)")["host-wait"]
    assert wait["message"].startswith("Only early in the run") and wait["gain_ns"] is None


def test_slow_steps_of_both_kinds_add_up(opscope):
    slow = findings_with(opscope, "if step in (20, 40) or (is_light() and light in (50, 100)): fault(0.5)")
    assert slow["slow-step"]["cost_ns"] > 1.9e9


def test_work_between_light_steps_is_said_to_be_left_out(opscope, compile_program):
    opscope("run", "-o", "trace", *SOON, "--", compile_program(STEPS + " usleep(500000); opscope::Step{0};"))
    assert "between steps; --detail-for all" in opscope("ops", "trace").stdout
