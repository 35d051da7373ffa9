"""`opscope diff`, on made runs whose noise is seeded, and on two real commands."""

import csv
import io
import random
import re
import shlex
import shutil

import pytest
from made_run import LOADER, MS, MadeRun


@pytest.fixture
def made(tmp_path):
    """Writes a run with steps of about 10 ms. `speed` is the machine's, and `slower` is by row."""

    def write(name, steps=20, speed=1.0, slower=None, extra=None):
        noise, run = random.Random(name), MadeRun()

        def time_of(row, ms):
            return round(ms * MS * speed * (slower or {}).get(row, 1) * noise.uniform(0.98, 1.02))

        for index in range(steps):
            with run.step(index):
                run.spend(LOADER, time_of("load", 2))
                with run.layer("Net_0"):
                    for layer, op, task in ("Body_0", "aten::mm", "gemm"), ("Head_0", "aten::relu", "relu"):
                        with run.layer(layer):
                            run.device_op(op, task, time_of(task, 4))
                run.synchronize()
                if extra:
                    extra(run, index)
        run.write(tmp_path / name)
        return name

    return write


def rows_of(answer):
    return {(row["category"], row["name"], row["kind"]): row for row in answer["rows"]}


def changed(answer):
    return {row["name"] for row in answer["rows"] if row["verdict"] != "same"}


def words(text):
    return " ".join(text.split())


def test_runs_of_different_lengths_compare_by_the_step(opscope, made):
    answer = opscope.json("diff", made("a", steps=12), made("b", steps=90), "--fail-above", 5)
    assert changed(answer) == set() and answer["message"].startswith("No change in the step")
    assert (answer["regression"], answer["causes"], answer["common_share"]) == (False, [], 1)
    assert [(answer[side]["name"], answer[side]["steps"]) for side in ("base", "new")] == [
        ("a", 12),
        ("b", 90),
    ]
    gemm = rows_of(answer)["task", "gemm", "compute"]
    assert [gemm["base_ns"], gemm["new_ns"]] == pytest.approx([4e6, 4e6], rel=0.01)
    assert [gemm["base_count"], gemm["new_count"]] == pytest.approx([1, 1])
    assert gemm["change_low_ns"] < 0 < gemm["change_high_ns"]


def test_one_run_a_side_says_that_drift_is_unknown(opscope, made):
    answer = opscope.json("diff", made("a"), made("b"))
    assert answer["judged_by"] == "steps" and "drift between runs is unknown" in answer["notes"][0]
    assert "drift between runs is unknown" in words(opscope("diff", "a", "b").stdout)


@pytest.mark.parametrize(
    ("speed", "wobble", "stall_ms", "fails"),
    [(1.2, 0.3, 0, False), (1.2, 0, 0, True), (2, 0.3, 0, True), (1, 0.3, 2, True)],
)
def test_one_run_on_a_machine_whose_speed_is_seen_to_vary(opscope, speed, wobble, stall_ms, fails):
    for name, factor, extra_ms in ("a", 1, 0), ("b", speed, stall_ms):
        run = MadeRun()
        for index in range(40):
            with run.step(index):
                for op in "abcde":
                    run.spend(f"aten::{op}", round(2 * MS * (factor + wobble * (index >= 32))), "cpu_op")
                run.spend(LOADER, 1000 + extra_ms * MS)
        run.write(opscope.directory / name)
    assert opscope("diff", "a", "b", "--fail-above", 5, status=None).returncode == fails


def test_a_slower_task_is_named_with_its_layer_and_the_wait_for_it_is_not(opscope, made):
    answer = opscope.json("diff", made("a"), made("b", slower={"gemm": 1.5}))
    rows = rows_of(answer)
    assert answer["rows"][0]["name"] == "step" and answer["regression"] is None
    assert answer["rows"][0]["change_low_ns"] < 2e6 < answer["rows"][0]["change_high_ns"]
    assert changed(answer) == {"step", "compute", "gemm", "Net_0.Body_0", "cudaStreamSynchronize"}
    assert rows["layer", "Net_0.Body_0", "device"]["change_ns"] == pytest.approx(2e6, rel=0.05)
    assert [cause["name"] for cause in answer["causes"]] == ["Net_0.Body_0", "gemm", "compute"]
    back = opscope.json("diff", "b", "a", "--fail-above", 0)
    assert rows_of(back)["task", "gemm", "compute"]["verdict"] == "faster"
    assert back["message"].startswith("The step is faster")


def test_added_and_removed_work(opscope, made):
    made("a"), made("b", extra=lambda run, _: run.op("aten::sort", 3 * MS))
    answer = opscope.json("diff", "a", "b")
    assert (answer["causes"][0]["name"], answer["causes"][0]["verdict"]) == ("aten::sort", "added")
    assert rows_of(opscope.json("diff", "b", "a"))["op", "aten::sort", "op"]["verdict"] == "removed"


@pytest.mark.parametrize(("limit", "status"), [("5", 1), ("15%", 1), ("20", 0), ("50", 0)])
def test_the_gate_fails_only_when_the_limit_is_surely_passed(opscope, made, limit, status):
    done = opscope("diff", made("a"), made("b", slower={"load": 2}), "--fail-above", limit, status=status)
    text = words(done.stdout)
    assert text.startswith("Regression: the step is slower" if status else "The step is slower")
    assert "Caused by: `enumerate(DataLoader)" in text
    assert ("not ruled out" in text) == (limit == "20")


def test_many_rows_raise_no_false_alarm(opscope, made):
    noise = random.Random(1)

    def many(run, _):
        for number in range(400):
            run.op(f"op {number}", round(noise.lognormvariate(5, 0.5)))

    answer = opscope.json("diff", made("a", extra=many), made("b", extra=many))
    assert len(answer["rows"]) > 400 and changed(answer) == set()


SPEEDS = [1.0, 1.3, 0.8, 1.1, 0.9, 1.25]


def test_drift_between_runs_is_noise_where_there_are_several(opscope, made):
    base = [made(f"a{at}", speed=speed) for at, speed in enumerate(SPEEDS)]
    new = [made(f"b{at}", speed=speed) for at, speed in enumerate([1.3, 1.2, 0.85, 1.0])]
    opscope("diff", "a0", "b0", "--fail-above", 5, status=1)
    for others in new, new[:1]:
        answer = opscope.json("diff", "--base", *base, "--new", *others, "--fail-above", 5)
        assert (answer["judged_by"], changed(answer)) == ("runs", set())
        assert (answer["base"]["runs"], answer["new"]["runs"]) == (6, len(others))
        assert not any("drift" in note for note in answer["notes"])
    assert answer["base"]["samples_ns"] == pytest.approx([speed * 10e6 for speed in SPEEDS], rel=0.02)


def test_pairs_show_a_slowdown_that_drift_hides(opscope, made):
    base = [made(f"a{at}", speed=speed) for at, speed in enumerate(SPEEDS)]
    new = [made(f"b{at}", speed=speed, slower={"gemm": 1.4}) for at, speed in enumerate(SPEEDS)]
    sides = ["--base", *base, "--new", *new, "--fail-above", 5]
    assert not opscope.json("diff", *sides)["regression"]
    answer = opscope.json("diff", *sides, "--paired", status=1)
    assert answer["judged_by"] == "pairs" and "gemm" in [cause["name"] for cause in answer["causes"]]


def test_a_cause_that_is_not_sure_is_given_as_such(opscope, made):
    def two_operators(first_ms, second_ms):
        return lambda run, _: (run.op("often", first_ms * MS), run.op("seldom", second_ms * MS))

    base = [made(f"a{at}", extra=two_operators(2, 2)) for at in range(3)]
    new = [made(f"b{at}", extra=two_operators(*times)) for at, times in enumerate([(6, 2), (2, 6), (6, 2)])]
    text = words(opscope("diff", "--base", *base, "--new", *new, "--fail-above", 5, status=1).stdout)
    assert "What changed most, though not all beyond noise: `often`" in text


@pytest.mark.parametrize("steps", [1, 3])
def test_too_few_steps_give_no_verdict(opscope, made, steps):
    answer = opscope.json("diff", made("a"), made("b", steps=steps, speed=3), "--fail-above", 5)
    assert answer["message"].startswith("No verdict: too few steps") and not answer["regression"]
    assert (answer["judged_by"], answer["causes"]) == (None, [])
    assert {(row["verdict"], row["change_low_ns"]) for row in answer["rows"]} == {(None, None)}


def test_a_few_slow_steps_stay_out_of_the_verdict_and_are_noted(opscope, made):
    made("a", steps=40)
    made("b", steps=40, extra=lambda run, index: index == 9 and run.spend("save", 400 * MS))
    answer = opscope.json("diff", "a", "b", "--fail-above", 5)
    assert answer["rows"][0]["verdict"] == "same"
    assert answer["message"].startswith("The usual step shows no change, but slow ones raise the mean by")
    assert answer["regression"] is None
    assert opscope.json("diff", "a", "b", "--fail-above", 150)["regression"] is False
    assert answer["new"]["mean_ns"] == pytest.approx(20e6, rel=0.01)
    assert "the slowest steps. With them, the mean step goes from 10.0 ms to 20.0 ms" in answer["notes"][0]
    assert not any("slowest" in note for note in opscope.json("diff", "b", "a")["notes"])


def test_many_uneven_stalls_in_one_run_give_the_gate_no_verdict(opscope, made):
    made("a", steps=100)
    made(
        "b", steps=100, extra=lambda run, index: index in (7, 22, 29, 64, 91) and run.spend("save", 200 * MS)
    )
    answer = opscope.json("diff", "a", "b", "--fail-above", 5)
    assert answer["regression"] is None and not answer["message"].startswith("No change")


def test_time_between_steps_fails_the_gate(opscope, tmp_path):
    for name, pause in ("a", MS), ("b", 9 * MS):
        run = MadeRun()
        for index in range(20):
            with run.step(index):
                run.op("aten::mm", 10 * MS)
            run.work(pause)
        run.write(tmp_path / name)
    answer = opscope.json("diff", "a", "b", "--fail-above", 5, status=1)
    assert changed(answer) == {"step", "between steps"}
    assert [cause["name"] for cause in answer["causes"]] == ["between steps"]


def serve(path, **times_ms):
    run = MadeRun()
    for _ in range(8):
        for label, ms in times_ms.items():
            with run.scope(f"serve {label}"):
                run.op("aten::mm", ms * MS)
    run.write(path)


def test_each_label_is_compared_with_its_own(opscope, tmp_path):
    serve(tmp_path / "a", prefill=100, decode=10)
    serve(tmp_path / "b", prefill=100, decode=13, draft=1)
    answer = opscope.json("diff", "a", "b", "--step-scope", "serve *", "--fail-above", 5, status=1)
    steps = {row["label"]: row["verdict"] for row in answer["rows"] if row["category"] == "step"}
    assert steps == {"serve prefill": "same", "serve decode": "slower"}
    assert "the `serve decode` step is slower" in answer["message"] and "`serve draft`" in answer["notes"][-1]
    assert set(answer["new"]["samples_ns"]) == {13e6}


def test_runs_without_steps_count_as_one_each(opscope, made, tmp_path):
    for at in range(3):
        serve(tmp_path / f"a{at}", decode=100 + at)
        serve(tmp_path / f"b{at}", decode=150 + at)
    answer = opscope.json(
        "diff", "--base", "a0", "a1", "a2", "--new", "b0", "b1", "b2", "--fail-above", 5, status=1
    )
    assert "the run is slower" in answer["message"] and answer["causes"][0]["name"] == "aten::mm"
    assert opscope.json("diff", "a0", "b0")["message"].startswith("No verdict")
    assert "only some of the runs have steps" in opscope.json("diff", made("steps"), "a0")["message"]


def test_unrelated_traces_share_little(opscope, made, tmp_path):
    serve(tmp_path / "other", decode=10)
    text = (
        (tmp_path / "other")
        .read_text()
        .replace("aten::mm", "MatMul")
        .replace("serve decode", "ProfilerStep#0")
    )
    (tmp_path / "other").write_text(text)
    assert opscope.json("diff", made("a"), "other")["common_share"] == 0
    for form in "table", "markdown":
        assert "share little" in words(opscope("diff", "a", "other", "--format", form).stdout)


@pytest.mark.parametrize(
    "names", [("tb_resnet50_workers0", "tl_h100_bert"), ("hta_negative_queue", "tb_2021feb_profiler_api")]
)
def test_two_real_models_share_little(opscope, shared_traces, names):
    traces = [next(shared_traces.glob(f"*/{name}")) for name in names]
    assert "share little" in opscope.json("diff", *traces)["notes"][0]


ODD_NAMES = ["=1+1|x\n# big", "`<img src=x>` **[a](b)** @all\\", "\x1b[2J", ""]


def test_odd_names_stay_text(opscope, made):
    made("a"), made("`<b>|", extra=lambda run, _: [run.op(name, 3 * MS) for name in ODD_NAMES])
    text = opscope("diff", "a", "`<b>|", "--format", "markdown").stdout
    assert text.startswith("**The step is slower") and text.count("<img src=x>") == 2
    table = [line for line in text.splitlines() if line.startswith("|")]
    assert {line.count("|") for line in table} == {8} and sum("added" in line for line in table) == 4
    outside_code = re.sub("`[^`\n]+`", "", text)
    assert not re.search(r"[`<\[@#\\]", outside_code) and "``" not in text and "\x1b" not in text
    assert "\x1b" not in opscope("diff", "a", "`<b>|").stdout
    rows = list(csv.DictReader(io.StringIO(opscope("diff", "a", "`<b>|", "--format", "csv").stdout)))
    answer = opscope.json("diff", "a", "`<b>|")
    assert list(rows[0]) == list(answer["rows"][0]) and len(rows) == len(answer["rows"])
    assert any(row["name"].startswith("'=1+1") for row in rows) and changed(answer) > set(ODD_NAMES)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a", "give two traces"),
        ("a a a", "give two traces"),
        ("--base a", "give two traces"),
        ("a --new a", "give two traces"),
        ("--base a --new-command true", "give two traces"),
        ("a missing", "missing"),
        ("--base a a --new a --paired", "as many"),
        ("a a --fail-above fast", "not a percentage"),
        ("a a --fail-above=-5", "not a percentage"),
        ("a a --fail-above ''", "not a percentage"),
        ("a a --paired", "two or more"),
        ("--base a ./a --new a", "twice"),
        ("a a --report -", "give a file"),
        ("a a --runs 3", "--base-command"),
        ("a a --runs 16", "--base-command"),
        ("--base a --new a --runs 16", "--base-command"),
        ("a a --report a", "a: "),
        ("--base-command true --new-command true --runs 1", "2 or more"),
        ("--base-command true --new-command true --keep-traces .", "exists already"),
        ("--base-command true --new-command true", "recorded nothing"),
    ],
)
def test_a_wrong_call_gets_status_2_and_its_cause(opscope, made, tmp_path, arguments, cause):
    before = (tmp_path / made("a")).read_text()
    done = opscope("diff", *shlex.split(arguments), status=2)
    assert cause in done.stderr.splitlines()[-1] and done.stdout == ""
    assert (tmp_path / "a").read_text() == before


def test_two_commands_run_in_turn_and_a_failure_stops_them(opscope, compile_program, tmp_path):
    compile_program("""
        for (int index = 0; index < 3; ++index) {
          opscope::Step step{index};
          { OPSCOPE_SCOPE("work"); usleep(1000); }
          if (getenv("SLOW")) { OPSCOPE_SCOPE("augment"); usleep(200'000); }
        }""")
    (tmp_path / "tmp").mkdir()
    env = {"TMPDIR": str(tmp_path / "tmp")}
    base, new = "echo base | tee -a order; ./program", "echo new >> order; SLOW=1 ./program"
    flags = ["--base-command", base, "--new-command", new, "--runs", 6, "--fail-above", 5]
    answer = opscope.json("diff", *flags, "--keep-traces", "kept", status=1, env=env)
    assert (tmp_path / "order").read_text().split() == ["base", "new", "new", "base"] * 3
    assert (answer["judged_by"], answer["causes"][0]["name"]) == ("pairs", "augment")
    shown = "echo *** | tee -a *** ; ./program"
    assert (answer["base"]["name"], answer["base"]["runs"], answer["base"]["steps"]) == (shown, 6, 18)
    base_runs, new_runs = ([f"kept/{side}-{run}" for run in range(1, 7)] for side in ("base", "new"))
    assert (
        opscope.json("diff", "--base", *base_runs, "--new", *new_runs, "--paired")["rows"] == answer["rows"]
    )
    shutil.rmtree(tmp_path / "kept")

    for failure, cause in ("exit 1", "exited with status 1"), ("kill -9 $$", "was killed by signal 9"):
        flags = ["--base-command", "./program", "--new-command", f"./program; {failure}"]
        done = opscope("diff", *flags, "--report", "page.html", status=2, env=env)
        assert f"the new command {cause}" in done.stderr and "run 2" not in done.stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["order", "program", "program.cpp", "tmp"]


def test_python_gives_the_commands_answer(opscope, made, run_with_package, tmp_path):
    for at in range(3):
        made(f"a{at}"), made(f"b{at}", slower={"gemm": 1.5})
    sides = ["--base", "a0", "a1", "a2", "--new", "b0", "b1", "b2", "--paired", "--fail-above", 5]
    for form in "json", "markdown":
        (tmp_path / form).write_text(opscope("diff", *sides, "--format", form, status=1).stdout)
    printed = run_with_package("""
import json, pathlib, opscope
here = pathlib.Path()
found = opscope.diff(sorted(here.glob("a?")), ["b0", opscope.open("b1"), "b2"], paired=True, fail_above=5)
assert found == json.load(open("json")) and found["regression"]
assert found.markdown() == open("markdown").read()
found.report("page.html")
print(found)
assert opscope.diff("a0", opscope.open("b0"))["judged_by"] == "steps"
for base, options in ([], {}), ("missing", {}), ("a0", {"fail_above": -1}), (["a0", "a1"], {"paired": True}):
    try: opscope.diff(base, "b0", **options)
    except opscope.Error as error: print("refused:", error)
""")
    assert (
        printed.startswith("Regression: the step is slower by more than 5%")
        and printed.count("refused:") == 4
    )
    assert "gemm" in (tmp_path / "page.html").read_text()
