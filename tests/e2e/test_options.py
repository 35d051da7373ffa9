"""Options from JSON, variables, flags and code, and the order in which they win."""

import json
import subprocess

import pytest

KEYS = ["kinds", "devices", "pool_size", "on_full", "job_id", "forward_point", "task_counters", "device_cpu"]


@pytest.fixture
def program(compile_program):
    """It takes its `json` and `on_full` from variables of its own, and prints the options in force."""
    return compile_program(f"""
        opscope::Options options;
        options.json = getenv("CODE_JSON");
        options.on_full = getenv("CODE_ON_FULL");
        opscope::Recording recording(options);
        if (!recording) return puts(opscope_last_error()), 1;
        for (const char* key : {{{json.dumps(KEYS)[1:-1]}}}) puts(opscope::option(key).c_str());
        OPSCOPE_SCOPE_KIND(opscope::register_kind("fusion"), "fuse");
        OPSCOPE_SCOPE_KIND(opscope::register_kind("schedule"), "tile");
        OPSCOPE_SCOPE("work");""")


def in_force(text):
    return dict(zip(KEYS, text.splitlines()))


def test_code_beats_its_json_which_beats_variables_which_beat_theirs(program, tmp_path):
    shared = {"output": "trace", "devices": [0, 2], "kinds": "op", "pool_size": "1MB", "on_full": "drop"}
    env = {
        "OPSCOPE_OPTIONS": json.dumps({**shared, "output": None}),
        "OPSCOPE_KINDS": "user",
        "OPSCOPE_POOL_SIZE": "2MB",
        "CODE_JSON": '{"output": "trace", "pool_size": 3145728, "on_full": "drop"}',
        "CODE_ON_FULL": "wait",
        "JOB_ID": "from-mindspore",
    }
    options = in_force(subprocess.check_output([program], env=env, cwd=tmp_path, text=True))
    assert list(options.values())[:5] == ["user", "0,2", "3145728", "wait", "from-mindspore"]


def test_flags_beat_runs_json_and_a_preset_gives_way_to_kinds(opscope, program, tmp_path):
    (tmp_path / "ge.json").write_text(
        '{"output": "ge", "training_trace": "on", "task_trace": "on", "fp_point": "conv1", "bp_point": "",'
        ' "aic_metrics": "PipeUtilization", "aicpu": "on", "pool_size": "1MB"}'
    )
    flags = ["--options", "ge.json", "--pool-size", "4MB", "--preset", "device", "--kinds", "all"]
    done = opscope("run", *flags, "--job-id", "j", "--", program, env={"OPSCOPE_FORWARD_POINT": "other"})
    assert list(in_force(done.stdout).values()) == [
        "all",
        "all",
        "4MB",
        "drop",
        "j",
        "conv1",
        "PipeUtilization",
        "on",
    ]
    assert len(opscope.json("ops", "ge")["rows"]) == 3


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"fp_piont": "a"}', "the nearest is 'fp_point'"),
        ('{"Pool-Size": "1MB"}', "the nearest is 'pool_size'"),
        ('{"aicpu": "yes"}', "aicpu: 'yes' is not one of on,off"),
        ('{"devices": [1, 1]}', "device 1 twice"),
        ('{"devices": "0-300"}', "below 256"),
        ('{"kinds": {"op": true}}', "kinds: give text"),
        ('{"fp_point": "a", "forward_point": "b"}', "one option"),
        ('{"output": "x",}', "line 1, column 16"),
        ("absent.json", "absent.json: cannot read it"),
    ],
)
def test_a_bad_option_gets_the_same_message_from_run_and_from_code(opscope, program, text, words):
    [line] = opscope("run", "--options", text, "--", program, status=2).stderr.splitlines()
    assert words in line
    assert (
        words
        in subprocess.run(
            [program], env={"CODE_JSON": text}, capture_output=True, text=True, check=False
        ).stdout
    )


def test_a_misspelt_variable_stops_run_and_only_warns_a_program(opscope, program, tmp_path):
    opscope("run", "--", program, env={"OPSCOPE_TOOLS_DIR": "known", "OPSCOPE_MY_OWN": "far from any"})
    env = {"OPSCOPE_KIND": "op", "OPSCOPE_OUTPUT": str(tmp_path / "trace")}
    assert "the nearest is OPSCOPE_KINDS" in opscope("run", "--", program, env=env, status=2).stderr
    [line] = subprocess.run(
        [program], env=env, capture_output=True, text=True, check=True
    ).stderr.splitlines()
    assert "the nearest is OPSCOPE_KINDS" in line


@pytest.mark.parametrize(("kinds", "expected"), [("fusion", {"fusion"}), ("-fusion", {"schedule", "user"})])
def test_kinds_that_are_registered_later_can_be_chosen(opscope, program, kinds, expected):
    opscope("run", "-o", "trace", f"--kinds={kinds}", "--", program)
    assert {row["kind"] for row in opscope.json("ops", "trace")["rows"]} == expected


def test_a_kind_that_is_never_registered_is_a_warning(opscope, program):
    assert "names 'fusoin'" in opscope("run", "--kinds", "user,fusoin", "--", program).stderr
