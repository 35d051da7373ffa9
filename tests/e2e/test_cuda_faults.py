"""What the CUDA back end does when CUPTI is missing, runs out of room, has a known fault or fails."""

import pytest
from conftest import BUILD, headers_named
from cuda_runs import losses, run_alone


@pytest.mark.parametrize("quirks", ["", "version=26"])
def test_untimed_dropped_and_unfinished_tasks_are_counted(opscope, cuda_program, stand_in, quirks):
    program = cuda_program("""
        stand_in_launch("good", 1000, 1);
        stand_in_launch("zeros", STAND_IN_UNTIMED, 1);
        stand_in_launch("backwards", STAND_IN_BACKWARDS, 1);
        usleep(300'000);
        // Each buffer is held back by a kernel that never ends, until there are none left.
        for (int i = 0; i < 700'000; ++i) stand_in_launch(i % 1000 ? "good" : "hung",
            i % 1000 ? 0 : STAND_IN_HANGS, i % 1000 ? 1 : 2);""")
    opscope("run", "--on-full", "wait", "-o", "trace", "--", program, env={**stand_in, "STAND_IN": quirks})
    lost, tasks = losses(opscope), opscope.rows("tasks")
    assert list(tasks) == ["good"] and lost["untimed-task"] == 2
    # An old CUPTI must never be refused a buffer, so it drops nothing.
    assert lost["lost-by-backend"] == 700 if quirks else lost["lost-by-backend"] > 50_000
    assert tasks["good"]["count"] + sum(lost.values()) == 700_003


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"STAND_IN": "taken"}, "another profiler holds CUPTI"),
        (
            {"STAND_IN": "version=140000"},
            "has version 140000, and this opscope knows those of CUDA 12 and 13",
        ),
        ({"STAND_IN": "no-start"}, "does not start: error 999; check with nvidia-smi"),
        ({"STAND_IN": "version=17"}, "has version 17"),
        ({"OPSCOPE_CUPTI": "/nowhere/libcupti.so"}, "CUPTI cannot be loaded from /nowhere/libcupti.so"),
        ({"OPSCOPE_CUPTI": str(BUILD / "lib/libopscope.so")}, "libopscope.so has no cupti"),
        ({"STAND_IN": "no-kernels", "OPSCOPE_DEVICES": "0"}, "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES"),
    ],
)
def test_an_obstacle_is_one_line_and_the_host_is_still_recorded(opscope, cuda_program, stand_in, env, cause):
    program = cuda_program(
        'OPSCOPE_SCOPE("host"); for (int i = 0; i < 3; ++i) stand_in_launch("kernel", 1000, 1);'
    )
    [line] = opscope("run", "-q", "-o", "trace", "--", program, env={**stand_in, **env}).stderr.splitlines()
    assert cause in line
    assert (list(opscope.rows("ops")), opscope.rows("tasks")) == (["host"], {})


def test_no_driver_on_request(opscope, compile_program):
    headers_named("OPSCOPE_CUPTI_INCLUDE")
    if opscope.json("doctor", "--python", "false")["rows"][4]["ok"]:
        pytest.skip("this machine has an NVIDIA driver")
    [line] = opscope(
        "run", "-q", "--backends", "cuda", "-o", "trace", "--", compile_program('OPSCOPE_SCOPE("host");')
    ).stderr.splitlines()
    assert "CUDA tasks are not being recorded" in line and "NVIDIA driver" in line
    answer = opscope.json("ops", "trace")
    assert [row["name"] for row in answer["rows"]] == ["host"] and answer["quality"]["notes"] == [
        line.removeprefix("opscope: ")
    ]


def test_kernel_records_are_never_disabled_where_that_can_hang(opscope, cuda_program, stand_in):
    program = cuda_program("""
        opscope_load_backend("cuda");
        for (const char* directory : {"first", "second"}) {
          opscope::Options options{directory};
          options.json = R"({"detail_every": 4})";
          opscope::Recording recording(options);
          for (int step = 0; step < 12; ++step) {
            opscope::Step scope{step};
            stand_in_launch("recorded", 1000, 1);
          }
          opscope_synchronize();
          recording.stop();
          stand_in_launch("between", 1000, 1);
          stand_in_synchronize();
        }""")
    run_alone(program, stand_in, "version=130000")
    for trace in ("first", "second"):
        assert {name: row["count"] for name, row in opscope.rows("tasks", trace=trace).items()} == {
            "recorded": 12
        }
        assert losses(opscope, trace) == {}


def test_buffers_that_come_after_their_flush_are_waited_for(opscope, cuda_program, stand_in):
    program = cuda_program("""
        opscope_load_backend("cuda");
        opscope::Recording recording("trace");
        for (int i = 0; i < 40; ++i) stand_in_launch("kernel", 1000, 1);
        stand_in_launch("hung", STAND_IN_HANGS, 2);
        usleep(10'000);""")
    run_alone(program, stand_in, "late-buffers")
    assert (opscope.rows("tasks")["kernel"]["count"], losses(opscope)) == (40, {"lost-by-backend": 1})


def test_after_its_fatal_error_cupti_is_left_alone_and_the_rest_is_a_gap(opscope, cuda_program, stand_in):
    program = cuda_program("""
        for (int step = 0; step < 6; ++step) {
          opscope::Step scope{step};
          OPSCOPE_SCOPE("host");
          stand_in_launch("kernel", 1000, 1);
          step == 3 ? stand_in_fail_fatally() : (void)opscope_synchronize();
        }
        usleep(200'000);""")
    [line] = opscope("run", "-q", "-o", "trace", "--", program, env=stand_in).stderr.splitlines()
    assert "CUPTI has shut itself down" in line and "no room for a device buffer" in line
    assert [step["device_gap"] for step in opscope.json("steps", "trace")["rows"]] == [False] * 3 + [True] * 3
    assert opscope.rows("tasks")["kernel"]["count"] + sum(losses(opscope).values()) == 4
    assert opscope.rows("ops")["host"]["count"] == 6
