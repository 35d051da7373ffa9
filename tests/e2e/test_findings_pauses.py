"""Stalls, pauses and selections hide no finding, and feign none."""

import pytest
from made_findings import STEPS, findings_of, job
from made_run import LOADER, MS, MadeRun


def test_one_long_stall_hides_no_fault_of_the_other_steps(opscope):
    def body(run, index):
        run.work(5000 * MS * (index == 4))
        for _ in range(200):
            run.device_op("aten::add", "small", 2, host=50)
        run.synchronize()

    job(body).write(opscope.directory / "stalled.json")
    found = findings_of(opscope, "stalled.json")
    assert list(found) == ["slow-step", "launch-bound"]
    assert "Launch fewer" in found["launch-bound"]["advice"]
    assert "outside any scope" not in found["launch-bound"]["evidence"]


def test_a_long_pause_between_steps_hides_no_fault_of_theirs(opscope):
    run = MadeRun()
    for index in range(STEPS):
        run.work(5000 * MS * (index == 4))
        with run.step(index):
            for _ in range(200):
                run.device_op("aten::add", "small", 2, host=50)
    run.write(opscope.directory / "paused.json")
    [finding] = findings_of(opscope, "paused.json").values()
    assert finding["id"] == "launch-bound" and finding["share"] < 0.03
    assert "It is idle for 96.4% of the time in steps" in finding["evidence"]


def test_a_slow_step_is_no_start_up_because_a_selection_begins_with_it(opscope):
    job(lambda run, index: run.op("aten::mm", (300 if index == 3 else 10) * MS)).write(
        opscope.directory / "a.json"
    )
    [finding] = findings_of(opscope, "a.json", "--steps", "3:").values()
    assert finding["message"].startswith("Step 3 takes 300 ms")


def test_a_selection_keeps_the_excuse_of_a_label_that_begins_within_it(opscope):
    run = MadeRun()
    for index in range(20):
        with run.scope("run train" if index < 10 else "run eval"):
            run.op("aten::mm", (300 if index == 10 else 10) * MS)
    run.write(opscope.directory / "a.json")
    assert findings_of(opscope, "a.json", "--step-scope", "run *", "--steps", "1:") == {}


@pytest.mark.parametrize("paused", [[4], range(STEPS)], ids=["once", "always"])
def test_a_long_pause_between_steps_hides_no_wait_for_input(opscope, paused):
    run = MadeRun()
    for index in range(STEPS):
        run.work(5000 * MS * (index in paused))
        with run.step(index):
            run.spend(LOADER, 5 * MS)
            run.op("aten::mm", 5 * MS)
    run.write(opscope.directory / "a.json")
    assert list(findings_of(opscope, "a.json")) == ["input-bound"]


def test_what_lies_in_a_long_pause_is_held_against_all_the_time(opscope):
    run = MadeRun()
    for index in range(STEPS):
        run.work(1000 * MS)
        run.spend(LOADER, 30 * MS)
        with run.step(index):
            run.op("aten::mm", 100 * MS)
    run.write(opscope.directory / "a.json")
    assert findings_of(opscope, "a.json") == {}
