"""The CUDA back end's real code against a stand-in for CUPTI and the driver.

tests/cuda/stand_in.h says how that misbehaves.
"""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT, eventually, headers_named
from cuda_runs import losses, run_alone

KERNEL = "_ZN2at6native13reduce_kernelILi512EEEvi"
DEMANGLED = "void at::native::reduce_kernel<512>(int)"


@pytest.mark.parametrize("quirks", ["", "version=26", "version=130000", "late-callbacks", "late-buffers"])
def test_each_task_is_linked_to_its_launch(opscope, cuda_program, stand_in, quirks):
    program = cuda_program(f"""
        for (int step = 0; step < 3; ++step) {{
          opscope::Step scope{{step}};
          {{ OPSCOPE_SCOPE("reduce"); for (int i = 0; i < 2000; ++i) stand_in_launch("{KERNEL}", 1000, 7); }}
          {{ OPSCOPE_SCOPE("upload"); stand_in_copy(1 << 20, 50'000, 8); stand_in_fill(4096, 2000, 8); }}
          std::thread([] {{ OPSCOPE_SCOPE("other GPU"); stand_in_launch_strangely("i", 30'000, 107);
              }}).join();
          {{ OPSCOPE_SCOPE("refused"); stand_in_launch("never", STAND_IN_FAILS, 7); }}
          stand_in_launch("ncclDevKernel_AllReduce", 5'000'000, 9);
          stand_in_synchronize();
        }}""")
    done = opscope("run", "-q", "-o", "trace", "--", program, env={**stand_in, "STAND_IN": quirks})
    assert done.stderr == ""
    tasks = opscope.rows("tasks")
    assert {name: (row["count"], row["class"], row["bytes"]) for name, row in tasks.items()} == {
        DEMANGLED: (6000, "compute", None),
        "Memcpy HtoD (Pageable -> Device)": (3, "memory", 3 << 20),
        "Memset (Device)": (3, "memory", 3 * 4096),
        "i": (3, "compute", None),
        "ncclDevKernel_AllReduce": (3, "communication", None),
    }
    assert [tasks[DEMANGLED][key] for key in ("grid", "block", "registers", "shared_bytes")] == [
        "132x2x1",
        "256x1x1",
        40,
        3072,
    ]
    answer = opscope.json("ops", "trace")
    ops = {row["name"]: row for row in answer["rows"]}
    device_ns = [ops[name]["device_ns"] for name in ("reduce", "upload", "other GPU", "refused")]
    assert device_ns == [6_000_000, 156_000, 90_000, 0]
    assert answer["unlaunched_device_ns"] == 0
    # The program's first call starts CUDA, so only the driver's call inside it is seen.
    calls = {name: row["count"] for name, row in ops.items() if row["kind"] == "runtime"}
    assert calls == {
        "cuLaunchKernel": 1,
        "cudaLaunchKernel": 6005,
        "cudaMemcpyAsync": 3,
        "cudaMemsetAsync": 3,
        "cuSubmitTiles": 3,
        "cudaDeviceSynchronize": 3,
    }
    quality = answer["quality"]
    assert (
        quality["complete"]
        and quality["losses"] == []
        and quality["clock_skew_ns"] <= quality["clock_error_ns"] + 1000
    )
    devices = opscope.json("summary", "trace")["ranks"][0]["devices"]
    assert [(device["device"], device["name"], device["tasks"]) for device in devices] == [
        (0, "Stand-in GPU", 6009),
        (1, "Stand-in GPU", 3),
    ]


def test_a_list_of_devices_and_switching_cuda_off(opscope, cuda_program, stand_in):
    program = cuda_program("""
        OPSCOPE_SCOPE("work");
        for (int i = 0; i < 5; ++i) stand_in_launch("first", 1000, 7), stand_in_launch("second", 1000, 107);
        stand_in_synchronize();
        printf("%d", stand_in_take_tracing_work() > 0);""")
    for flags, tasks in (
        (["--devices", "1"], ["second"]),
        (["--cuda", "off"], []),
        (["--preset", "host"], []),
    ):
        done = opscope("run", "--overwrite", "-o", "trace", *flags, "--", program, env=stand_in)
        assert (list(opscope.rows("tasks")), done.stdout, losses(opscope)) == (tasks, str(len(tasks)), {})


def test_tasks_that_are_queued_at_exit_are_waited_for(opscope, cuda_program, stand_in):
    program = cuda_program("""for (int i = 0; i < 10; ++i) stand_in_launch("last", 20'000'000, 1);""")
    opscope("run", "-o", "trace", "--", program, env=stand_in)
    assert (opscope.rows("tasks")["last"]["count"], losses(opscope)) == (10, {})


GRAPH = """
    opscope_load_backend("cuda");
    stand_in_begin_capture(5);
    {
      OPSCOPE_SCOPE_KIND(opscope::Kind::module, "block");
      { OPSCOPE_SCOPE_ARGS(opscope::Kind::op, "matmul", opscope::Arg::tensor("float16", {4, 8}));
        for (int i = 0; i < 30; ++i) stand_in_launch("gemm", 1000, 5); }
      std::thread([] { OPSCOPE_SCOPE("on another thread"); stand_in_fill(64, 500, 5); }).join();
    }
    const uintptr_t graph = stand_in_end_capture(5);
    for (const char* directory : {"first", "second", "third"}) {
      opscope::Recording recording(directory);
      for (const char* name : {"early", "late", "late"}) {
        opscope::Scope scope{name};
        stand_in_launch_graph(graph, 5);
      }
      opscope_synchronize();
    }
    stand_in_take_tracing_work();
    stand_in_launch_graph(graph, 5);
    printf("%lu", stand_in_take_tracing_work());"""


@pytest.mark.parametrize("quirks", ["", "version=130001"])
def test_replayed_kernels_go_to_scopes_that_were_open_while_nothing_was_recording(
    opscope, cuda_program, stand_in, quirks
):
    assert run_alone(cuda_program(GRAPH), stand_in, quirks).stdout == "0"
    for trace in ("first", "second", "third"):
        figures = {
            name: (row["count"], row["device_ns"], row["self_device_ns"])
            for name, row in opscope.rows("ops", trace=trace).items()
        }
        assert figures == {
            "matmul": (0, 90_000, 90_000),
            "block": (0, 90_000, 0),
            "on another thread": (0, 1500, 1500),
            "early": (1, 30_500, 0),
            "late": (2, 61_000, 0),
            "cudaGraphLaunch": (3, 91_500, 0),
        }
        assert opscope.rows("tasks", "--by", "shape", trace=trace)["gemm"]["shape"] == "float16[4,8]"
        assert opscope.rows("ops", "--by", "module", trace=trace)["block"]["device_ns"] == 90_000


def test_a_scope_around_both_capture_and_replay_has_the_time_once(opscope, cuda_program, stand_in):
    program = cuda_program("""
        OPSCOPE_SCOPE("everything");
        stand_in_begin_capture(5);
        { OPSCOPE_SCOPE("captured"); stand_in_launch("kernel", 1000, 5); }
        if (opscope_synchronize() != OPSCOPE_ERROR_BACKEND) return 1;
        const uintptr_t graph = stand_in_end_capture(5);
        for (int i = 0; i < 10; ++i) stand_in_launch_graph(graph, 5);
        stand_in_synchronize();
        usleep(200'000);
        raise(SIGKILL);""")
    opscope("run", "-o", "trace", "--", program, env=stand_in, status=-signal.SIGKILL)
    ops = opscope.rows("ops")
    assert [ops[name]["device_ns"] for name in ("everything", "captured", "cudaLaunchKernel")] == [
        10_000,
        10_000,
        0,
    ]
    assert opscope.json("status", "trace")["processes"][0]["unfinished_launch_count"] == 0


def test_stream_steps_and_synchronize_on_request(opscope, cuda_program, stand_in):
    program = cuda_program("""
        opscope::Options options{"trace"};
        options.json = R"({"backends": "cuda"})";
        opscope::Recording recording(options);
        void* const stream = reinterpret_cast<void*>(3);
        for (int step = 0; step < 4; ++step) {
          opscope_stream_step(0, stream, step, OPSCOPE_STEP_BEGIN);
          stand_in_launch("kernel", 100'000'000, 3);
          opscope_stream_step(0, stream, step, OPSCOPE_STEP_END);
        }
        return opscope_synchronize();""")
    run_alone(program, stand_in)
    assert [row["compute_ns"] for row in opscope.json("steps", "trace")["rows"]] == [100_000_000] * 4
    assert [row["duration_ns"] for row in opscope.json("steps", "trace")["rows"][1:]] == [100_001_000] * 3
    assert (list(opscope.rows("tasks")), list(opscope.rows("ops")), losses(opscope)) == (
        ["kernel"],
        ["cudaLaunchKernel"],
        {},
    )


def test_light_mode_keeps_the_tasks_of_a_detailed_step_that_run_after_it(opscope, cuda_program, stand_in):
    program = cuda_program("""
        for (int step = 0; step < 12; ++step) {
          opscope::Step scope{step};
          stand_in_launch(step % 4 == 3 ? "detailed" : "light", 20'000'000, 1);
        }
        stand_in_synchronize();""")
    for flags, counts in (([], {"detailed": 3}), (["--light-tasks", "on"], {"detailed": 3, "light": 9})):
        opscope("run", "--overwrite", "--detail-every", 4, *flags, "-o", "trace", "--", program, env=stand_in)
        assert {name: row["count"] for name, row in opscope.rows("tasks").items()} == counts
        assert losses(opscope) == {} and opscope.json("ops", "trace")["unlaunched_device_ns"] == 0


@pytest.mark.parametrize(
    ("kernel", "kernel_ns", "flags", "keeps_tasks"),
    [
        ("small", 1000, [], False),
        ("small", 1000, ["--light-tasks", "on"], True),
        ("ncclDevKernel_AllReduce", 1000, [], True),
        ("large", 2_000_000, [], True),
    ],
)
def test_light_steps_go_without_tasks_where_launches_set_the_pace(
    opscope, cuda_program, stand_in, kernel, kernel_ns, flags, keeps_tasks
):
    program = cuda_program(f"""
        for (int step = 0, light = 0; light < 20; ++step) {{
          opscope::Step scope{{step}};
          light += opscope_is_light();
          for (int i = 0; i < 500; ++i) {{ OPSCOPE_SCOPE_KIND(opscope::Kind::op, "work"); }}
          for (int i = 0; i < 20; ++i) stand_in_launch("{kernel}", {kernel_ns}, 1);
          stand_in_synchronize(), usleep(200);
        }}""")
    opscope("run", "-q", "--detail-for", "1s", *flags, "-o", "trace", "--", program, env=stand_in)
    answer = opscope.json("tasks", "trace")
    assert answer["rows"][0]["count"] == 20 * answer["quality"]["steps" if keeps_tasks else "detailed_steps"]
    assert losses(opscope) == {}
    # Steps whose tasks were left out are not idle.
    found = [finding["id"] for finding in opscope.json("summary", "trace")["findings"]]
    assert "idle-device" not in found and "data-loss" not in found


def test_a_long_pause_does_not_make_launches_seem_rare(compile_program):
    body = """
        for (const int64_t kernel_ns : {5'000, 29'000}) {
          opscope::cuda::LaunchLoad load;
          load.add(1, 1000, false, false);
          for (int64_t at_ns = 60e9; at_ns < 65e9; at_ns += 30'000)
            load.add(at_ns, at_ns + kernel_ns, false, false);
          printf("%d", load.is_costly());
        }"""
    program = compile_program(body, flags=[f"-I{ROOT}/backends/cuda"], more_headers=["launch_load.hpp"])
    assert subprocess.check_output([program], text=True) == "10"


def test_a_kernel_with_a_very_long_name_is_told_apart_with_no_warning(opscope, cuda_program, stand_in):
    program = cuda_program("""
        static const std::string one(5000, 'k'), other = one + "2";
        stand_in_launch(one.c_str(), 1000, 1), stand_in_launch(other.c_str(), 1000, 1);
        stand_in_synchronize();""")
    opscope("run", "-q", "-o", "trace", "--", program, env=stand_in)
    answer = opscope.json("tasks", "trace")
    assert len(answer["rows"]) == 2 and answer["quality"]["notes"] == []


def test_nsight_compute_is_given_no_injection_around_run_or_inside_it(opscope, stand_in, tmp_path):
    """The real one ends with an error where the variable is set."""
    show = ["-c", "printenv CUDA_INJECTION64_PATH; true"]
    assert "libopscope_cuda" in opscope("run", "-o", "plain", "--", "sh", *show).stdout
    around = opscope(
        "run", "-o", "around", "--", "sh", *show, env={"NV_COMPUTE_PROFILER_PERFWORKS_DIR": "/ncu"}
    )
    assert around.stdout == "" and "Nsight Compute has the GPU" in around.stderr
    (tmp_path / "ncu").symlink_to("/bin/sh")
    assert opscope("run", "-o", "inside", "--", "./ncu", *show).stdout == ""


def test_a_hung_kernel_shows_while_it_hangs_and_after_the_kill(opscope, cuda_program, stand_in):
    program = cuda_program("""
        for (int i = 0; i < 50; ++i) stand_in_launch("finished", 1000, 1);
        usleep(300'000);
        { OPSCOPE_SCOPE("attention"); stand_in_launch("hung", STAND_IN_HANGS, 1); }
        printf("%d\\n", getpid()), fflush(stdout);
        stand_in_synchronize();""")

    def launches():
        [process] = opscope.json("status", "trace")["processes"]
        return [(launch["name"], launch["within"]) for launch in process["unfinished_launches"]]

    with opscope.job("--", program, env=stand_in) as job:
        pid = int(job.stdout.readline())
        assert eventually(launches) == [("cudaLaunchKernel", "attention")]
        os.kill(pid, signal.SIGKILL)
        job.wait()
    assert launches() == [("cudaLaunchKernel", "attention")]
    assert opscope.json("status", "trace")["rows"][0]["open"] == ["cudaDeviceSynchronize"]
    answer = opscope.json("tasks", "trace")
    assert [(row["name"], row["count"]) for row in answer["rows"]] == [("finished", 50)]
    assert any(
        "1 launches were reported; its device data is complete for its first 0." in note
        for note in answer["quality"]["notes"]
    )


def test_nccl_collectives_take_their_times_from_their_kernels(opscope, cuda_program, stand_in):
    # Each rank's call returns at once. Rank 1's kernel starts 40 ms late, behind its work, and both end
    # together.
    program = cuda_program("""
        const int rank = atoi(getenv("RANK"));
        stand_in_launch("first", 1000, 1);
        // Each tells the other when it is ready.
        if (symlink(std::to_string(opscope::now_ns()).c_str(), rank == 0 ? "0" : "1") != 0) return 1;
        char times[2][32] = {};
        while (readlink("0", times[0], 31) < 0 || readlink("1", times[1], 31) < 0) usleep(1000);
        const int64_t start_ns = std::max(atoll(times[0]), atoll(times[1])) + 300'000'000;
        stand_in_launch("wait", start_ns - opscope::now_ns(), 1);
        for (int step = 0; step < 10; ++step) {
          opscope::Step scope{step, "", opscope::Warmup{step == 0}};
          stand_in_launch(rank == 1 ? "slow gemm" : "gemm", rank == 1 ? 50'000'000 : 10'000'000, 1);
          const opscope_collective_info info{sizeof info, "all_reduce", "0", 2,
              OPSCOPE_COLLECTIVE_ON_DEVICE, step, 4096};
          const opscope_collective collective = opscope_collective_begin(&info);
          stand_in_launch("ncclDevKernel_AllReduce_Sum", rank == 1 ? 20'000'000 : 60'000'000, 1);
          opscope_collective_end(collective);
        }
        stand_in_synchronize();""")
    both = f"RANK=0 {program} & RANK=1 {program}; wait"
    opscope("run", "-o", "trace", "--", "sh", "-c", both, env=stand_in)
    answer = opscope.json("ranks", "trace")
    assert (answer["matched_by"], answer["matched"], answer["straggler"]) == ("sequence", 9, 1)
    assert (answer["cause"]["part"], answer["cause"]["scope"], answer["cause"]["excess_ns"]) == (
        "compute",
        "slow gemm",
        40_000_000,
    )
    assert [row["communication_ns"] for row in answer["rows"]] == [9 * 60_000_000, 9 * 20_000_000]
    assert [row["wait_ns"] for row in answer["rows"]] == [pytest.approx(9 * 40_000_000, rel=0.3), 0]
    assert answer["collectives"][0]["bytes"] == 2 * 9 * 4096


def test_pytorch_operators_that_were_captured_during_a_pause(opscope, python_env):
    opscope.run_python(
        """
import stand_in, torch
from torch.utils._python_dispatch import TorchDispatchMode
class Launching(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket is torch.ops.aten.addmm: stand_in.launch("gemm", 7000, 1)
        return func(*args, **(kwargs or {}))
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU())
optimizer = torch.optim.SGD(model.parameters())
stand_in.begin_capture(1)
with Launching(): model(torch.ones(2, 4))
graph = stand_in.end_capture(1)
for _ in range(6):
    stand_in.launch_graph(graph, 1)
    optimizer.step()
stand_in.synchronize()
""",
        "--skip-steps",
        2,
        env=python_env,
    )
    assert [opscope.rows("ops")["aten::addmm"][key] for key in ("count", "device_ns")] == [0, 4 * 7000]
    assert opscope.rows("ops", "--by", "module")["Sequential.0"]["forward_device_ns"] == 4 * 7000


def test_a_copy_to_pageable_memory_is_a_synchronisation(opscope, cuda_program, stand_in):
    program = cuda_program("""
        for (int step = 0; step < 8; ++step) {
          opscope::Step scope{step};
          { OPSCOPE_SCOPE("prepare"); usleep(10'000); }
          stand_in_copy(64, 1000, 1);
          stand_in_launch("gemm", 40'000'000, 1);
          { OPSCOPE_SCOPE_KIND(opscope::Kind::op, "aten::to"); stand_in_download(64, 1000, 1); }
        }""")
    opscope("run", "-o", "trace", "--", program, env=stand_in)
    opscope("export", "trace", "--to", "chrome", "-o", "trace.json")
    events = json.loads((opscope.directory / "trace.json").read_text())["traceEvents"]
    copies = sorted(
        (event for event in events if event.get("name") == "cudaMemcpyAsync"), key=lambda e: e["ts"]
    )
    assert ['"synchronizes": true' in json.dumps(copy) for copy in copies][-8:] == [False, True] * 4
    for env in ({}, {"OPSCOPE_PIECE_EVENTS": "10"}):
        findings = {
            found["id"]: str(found) for found in opscope.json("summary", "trace", env=env)["findings"]
        }
        assert "aten::to" in findings["host-sync"]


def test_a_recapture_is_a_capture(opscope, cuda_program, stand_in):
    program = cuda_program("""
        stand_in_launch("first", 1000, 5);
        stand_in_begin_recapture(5);
        { OPSCOPE_SCOPE("captured"); for (int i = 0; i < 30; ++i) stand_in_launch("kernel", 1000, 5); }
        if (opscope_synchronize() != OPSCOPE_ERROR_BACKEND) return 1;
        stand_in_launch_graph(stand_in_end_capture(5), 5);
        stand_in_synchronize();""")
    opscope("run", "-o", "trace", "--", program, env=stand_in)
    assert (opscope.rows("ops")["captured"]["device_ns"], losses(opscope)) == (30_000, {})


@pytest.mark.parametrize("flags", [[], ["--skip-steps", 2]])
def test_triton_kernels_are_operators_and_their_replays_are_not_compiling(opscope, python_env, flags):
    """Inductor's own launcher and callbacks, around a kernel that goes to the stand-in."""
    opscope.run_python(
        """
import stand_in, torch
from unittest import mock
from torch._dynamo.callback import CallbackTrigger, callback_handler
from torch._inductor.runtime.triton_heuristics import CachingAutotuner
launcher = mock.Mock(side_effect=lambda *_, stream: stand_in.launch("triton_poi_fused_0", 7000, stream))
launcher.store_cubin = False
def run_kernel():
    tuner = mock.MagicMock(inductor_meta={"kernel_name": "triton_poi_fused_0"}, launchers=[launcher],
                           triton_interpret=False, dump_launch_params=False, dump_launch_tensors=False,
                           _cached_launcher=None, _plugins=[])
    CachingAutotuner.run(tuner, stream=1)
optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)])
with callback_handler.install_callbacks(CallbackTrigger.CUDAGRAPH_RECORDING, "0/0"):
    stand_in.begin_capture(1)
    run_kernel()
    graph = stand_in.end_capture(1)
for _ in range(6):
    stand_in.launch_graph(graph, 1)
    run_kernel()
    optimizer.step()
stand_in.synchronize()
""",
        *flags,
        env=python_env,
    )
    ops, steps = opscope.rows("ops"), 4 if flags else 6
    assert (ops["triton_poi_fused_0"]["kind"], ops["triton_poi_fused_0"]["self_device_ns"]) == (
        "op",
        steps * 14_000,
    )
    assert sum(row["device_ns"] for row in ops.values() if row["kind"] == "compile") == 0


def test_the_real_cupti_loads_and_names_calls_that_are_told_apart_rightly(tmp_path):
    """Listing its calls needs no GPU."""
    cupti = next(Path(headers_named("OPSCOPE_CUPTI_INCLUDE")).parent.glob("lib*/libcupti.so.*"), None)
    if cupti is None:
        pytest.skip("there is no CUPTI beside its headers")
    source = """
        #include <dlfcn.h>
        #include <cstdio>
        #include "calls.cpp"
        int main(int, char** paths) {
          const auto name_of = (int (*)(int, unsigned, const char**))dlsym(dlopen(paths[1], RTLD_LAZY),
              "cuptiGetCallbackName");
          const char* name;
          for (int domain : {1, 2}) for (unsigned id = 1; id < 2048; ++id) {
            if (name_of(domain, id, &name) != 0) continue;
            const std::string plain = opscope::cuda::plain_call_name(name);
            const auto role = opscope::cuda::role_of_call(plain);
            printf("%s %d%d%d\\n", plain.c_str(), role.is_recorded, role.launches, role.waits);
          }
        }"""
    program = tmp_path / "roles"
    subprocess.run(
        ["c++", "-std=c++20", f"-I{ROOT}/backends/cuda", "-xc++", "-", "-o", program],
        input=source,
        text=True,
        check=True,
    )
    roles = dict(line.split() for line in subprocess.check_output([program, cupti], text=True).splitlines())
    expected = {
        "000": (
            "cudaGetDevice cudaSetDevice cudaGetLastError cuCtxGetCurrent cudaEventQuery "
            "cudaStreamIsCapturing cuInit"
        ),
        "100": (
            "cudaMalloc cudaEventRecord cudaStreamWaitEvent cuModuleLoadData "
            "cudaGraphAddMemcpyNode cudaLaunchHostFunc cudaFreeAsync"
        ),
        "101": "cudaDeviceSynchronize cuStreamSynchronize cudaEventSynchronize cudaFree",
        "110": (
            "cudaLaunchKernel cudaLaunchKernelExC cuLaunchKernelEx cudaGraphLaunch "
            "cudaMemcpyAsync cudaMemsetAsync cuMemcpyDtoD"
        ),
        "111": "cudaMemcpy cuMemcpyDtoH",
    }
    assert {
        role: " ".join(name for name in names.split() if roles[name] == role)
        for role, names in expected.items()
    } == expected
    launching = {name for name, role in roles.items() if role[1] == "1"}
    assert {
        name for name in launching if not any(word in name for word in ("Launch", "Memcpy", "Memset"))
    } == set()


def test_a_streams_wait_for_an_event_is_a_stated_dependency(opscope, cuda_program, stand_in):
    program = cuda_program("""
        stand_in_launch("warm", 1000, 7);
        for (int index = 0; index < 3; ++index) {
          opscope::Step step{index};
          stand_in_launch("awaited", 100'000'000, 7);
          stand_in_record_event(1, 7);
          stand_in_launch("later", 20'000'000, 7);
          stand_in_launch("long", 200'000'000, 8);
          stand_in_wait_for_event(8, 1);
          stand_in_launch("waiting", 100'000'000, 8);
          stand_in_synchronize();
        }""")
    opscope("run", "-o", "trace", "--", program, env=stand_in)
    answer = opscope.json("whatif", "trace", "--scale", "long=0")
    # Not 120 ms, as with no wait, and not 220, as with a wait for all of the stream.
    assert answer["predicted_ns"] - answer["replayed_ns"] == pytest.approx(-100e6, rel=0.1)
    [waits] = [row for row in answer["dependencies"] if row["type"] == "stream-wait"]
    assert (waits["count"], waits["inferred"]) == (answer["steps"], 0)
