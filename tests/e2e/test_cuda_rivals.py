"""Other profilers get all that they would get without opscope, and opscope marks what it could not see.

The profilers' Python is real. What they ask of CUPTI is tests/cuda/profilers.cpp.
"""

import json

import pytest
from conftest import BUILD
from cuda_runs import losses, run_alone

# Steps 4 to 6 and 14 to 16 are another profiler's. Each step has 20 kernels of 0.5 ms.
LOOP = """
import stand_in, opscope
def steps(count):
    for _ in range(count):
        with opscope.step(), opscope.scope("iteration"):
            for _ in range(20): stand_in.launch("kernel", 500_000, 1)
            stand_in.synchronize()
def run(profile, which):
    seen = []
    steps(4)
    for _ in range(2):
        with profile():
            stand_in.start_profiler(which)
            steps(3)
            seen.append(stand_in.stop_profiler(which))
        steps(7)
    print(seen)
"""
GAP = [4, 5, 6, 14, 15, 16]
WITH_CUDA = "import torch\ntorch.version.cuda = '13.0'\ntorch.__version__ = '2.11.0'\n"


def gap_steps(opscope, *flags, trace="trace"):
    return [step["step"] for step in opscope.json("steps", trace, *flags)["rows"] if step["device_gap"]]


def require_all_but_the_gaps(opscope, rival):
    assert gap_steps(opscope) == GAP
    steps = opscope.json("steps", "trace")
    assert [step["compute_ns"] for step in steps["rows"]] == [
        None if step in GAP else pytest.approx(10_000_000, rel=1e-3) for step in range(24)
    ]
    assert not any(step["rotated"] for step in steps["rows"])
    quality = steps["quality"]
    assert quality["complete"] and quality["losses"] == [] and quality["clock_skew_ns"] < 10_000
    [note] = quality["notes"]
    assert f"not recorded while {rival} had the GPU" in note and "in 2 gaps" in note
    assert opscope.json("ops", "trace")["unlaunched_device_ns"] == 0


@pytest.mark.parametrize("which", ["OLD_KINETO", "NEW_KINETO"])
@pytest.mark.parametrize("profile", ["torch.profiler.profile", "torch.autograd.profiler.profile"])
def test_torch_profiler_gets_every_kernel_and_opscope_the_rest(opscope, python_env, which, profile):
    version = "torch.__version__ = '2.14.0'\n" if which == "NEW_KINETO" else ""
    done = opscope.run_python(f"{WITH_CUDA}{version}{LOOP}run({profile}, stand_in.{which})", env=python_env)
    # Kineto loses a kernel in its second profile with no help from us.
    assert json.loads(done.stdout) == [60, 59]
    require_all_but_the_gaps(opscope, "torch.profiler")


@pytest.mark.frameworks
def test_jax_profiler_gets_every_kernel_and_opscope_the_rest(opscope, stand_in, python_env):
    pytest.importorskip("jax", reason="jax is not installed")
    # This Python has not the version that the package was built for.
    steps = """
import contextlib, ctypes, itertools, sys, types
library, numbers = ctypes.CDLL("libopscope.so.0"), itertools.count()
library.opscope_step_begin.restype = ctypes.c_uint64
@contextlib.contextmanager
def step():
    handle = library.opscope_step_begin(ctypes.c_int64(next(numbers)), None, ctypes.c_size_t(0), 0)
    yield
    library.opscope_step_end(ctypes.c_uint64(handle))
sys.modules["opscope"] = types.SimpleNamespace(step=step, scope=contextlib.nullcontext)
"""
    env = {
        **python_env,
        "LD_LIBRARY_PATH": f"{stand_in['LD_LIBRARY_PATH']}:{BUILD}/lib",
        "JAX_PLATFORMS": "cpu",
    }
    # Profile-guided compiling opens a session inside the user's.
    profile = """
@contextlib.contextmanager
def profile(numbers=itertools.count()):
    with jax.profiler.trace(f"jax{next(numbers)}"):
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            jax._src.profiler._profiler.ProfilerSession().stop()
        yield
run(profile, stand_in.XLA)
"""
    done = opscope.run_python(f"import jax{steps}{LOOP}{profile}", env=env)
    assert json.loads(done.stdout) == [60, 60]
    require_all_but_the_gaps(opscope, "jax.profiler")
    assert len(list(opscope.directory.glob("jax?/plugins/profile/*/*.xplane.pb"))) == 2


def test_proton_has_cupti_until_its_last_session_ends(opscope, python_env, tmp_path):
    """Triton needs a GPU to start Proton, so its module here has only the calls that profile.py makes."""
    (tmp_path / "triton/profiler").mkdir(parents=True)
    (tmp_path / "triton/profiler/profile.py").write_text(
        "import itertools, os, types\n"
        "ids = itertools.count()\n"
        "def start(*_):\n"
        "    # A real driver refuses any copy of CUPTI but the one that the process has used.\n"
        "    wanted = os.path.realpath(os.environ['TRITON_CUPTI_LIB_PATH'] + '/libcupti.so')\n"
        "    assert wanted in open('/proc/self/maps').read()\n"
        "    return next(ids)\n"
        "os.environ['TRITON_CUPTI_LIB_PATH'] = '/its/own'\n"
        "libproton = types.SimpleNamespace(start=start, finalize=lambda *_: None,\n"
        "                                  finalize_all=lambda *_: None)\n"
    )
    script = """
import contextlib, os
from triton.profiler.profile import libproton
@contextlib.contextmanager
def profile():
    first, second = libproton.start("first"), libproton.start("second")
    assert os.environ["TRITON_CUPTI_LIB_PATH"] == "/its/own"
    libproton.finalize(first, "hatchet")
    yield
    libproton.finalize(second, "hatchet") if second == 1 else libproton.finalize_all("hatchet")
run(profile, stand_in.PROTON)
"""
    assert json.loads(opscope.run_python(LOOP + script, env=python_env).stdout) == [60, 60]
    require_all_but_the_gaps(opscope, "Proton")


@pytest.mark.parametrize("under_run", [False, True])
def test_a_profile_that_comes_first_does_not_lock_opscope_out(
    opscope, python_env, run_with_package, under_run
):
    script = f"""
import opscope, stand_in
{WITH_CUDA}
with torch.profiler.profile():
    stand_in.start_profiler(stand_in.OLD_KINETO)
    for _ in range(30): stand_in.launch("theirs", 1000, 1)
    print(stand_in.stop_profiler(stand_in.OLD_KINETO))
with opscope.record("trace", backends="cuda"):
    for _ in range(40): stand_in.launch("ours", 1000, 1)
"""
    printed = (
        opscope.run_python(script, env=python_env).stdout
        if under_run
        else run_with_package(script, python_env)
    )
    assert int(printed) == 30
    assert {name: row["count"] for name, row in opscope.rows("tasks").items()} == {"ours": 40}
    assert losses(opscope) == {}


def lines_of_opscope(done):
    return [
        line
        for line in done.stderr.splitlines()
        if line.startswith("opscope:") and "built" not in line and "building" not in line
    ]


def test_where_pytorch_shuts_cupti_down_the_rest_is_a_gap(opscope, python_env):
    script = f"{WITH_CUDA}{LOOP}run(torch.profiler.profile, stand_in.OLD_KINETO)"
    done = opscope.run_python(script, "-q", env={**python_env, "TEARDOWN_CUPTI": "1"})
    [line] = lines_of_opscope(done)
    assert "unset TEARDOWN_CUPTI" in line and json.loads(done.stdout) == [60, 59]
    assert gap_steps(opscope) == list(range(4, 24)) and losses(opscope) == {}


def test_with_cuda_off_or_a_pytorch_for_the_cpu_the_back_end_is_not_loaded(opscope, python_env):
    script = """
import torch
with torch.profiler.profile(): pass
print("opscope_cuda" in open("/proc/self/maps").read())
"""
    env = {**python_env, "TEARDOWN_CUPTI": "1"}
    for start, flags in ((WITH_CUDA, ["--cuda", "off"]), ("", [])):
        done = opscope.run_python(start + script, "-q", "--overwrite", *flags, env=env)
        assert (done.stdout, lines_of_opscope(done)) == ("False\n", [])


def test_a_profiler_that_lets_go_late_is_waited_for(opscope, python_env):
    """As PyTorch 2.16's Cuspy does, which keeps its subscription until its trace is exported."""
    script = f"""{WITH_CUDA}{LOOP}
import time
torch.__version__ = "2.16.0"
steps(2)
with torch.profiler.profile():
    stand_in.start_profiler(stand_in.XLA)
steps(2)
print(stand_in.stop_profiler(stand_in.XLA))
while not stand_in.is_subscribed(): time.sleep(0.05)
time.sleep(0.5)
steps(2)
"""
    done = opscope.run_python(script, "-q", env=python_env)
    [line] = lines_of_opscope(done)
    assert "still holds CUPTI" in line and int(done.stdout) == 40
    assert (gap_steps(opscope), opscope.rows("tasks")["kernel"]["count"]) == ([2, 3], 80)


def test_a_call_that_outlasts_the_handover_is_ended(opscope, python_env):
    script = f"""{WITH_CUDA}
import opscope, stand_in, threading, time
def wait():
    stand_in.launch("long", 3_000_000_000, 1)
    has_launched.set()
    stand_in.synchronize()
    has_taken_back.wait()
    with opscope.scope("later"): stand_in.launch_strangely("short", 1000, 1)
has_launched, has_taken_back = threading.Event(), threading.Event()
thread = threading.Thread(target=wait)
thread.start()
has_launched.wait()
with torch.profiler.profile():
    stand_in.synchronize()
has_taken_back.set()
thread.join()
"""
    opscope.run_python(script, env=python_env)
    assert [row["open"] for row in opscope.json("status", "trace")["rows"] if row["open"]] == []
    ops = opscope.rows("ops")
    assert (ops["cuSubmitTiles"]["device_ns"], ops["later"]["device_ns"]) == (1000, 1000)
    assert ops.get("cudaDeviceSynchronize", {"device_ns": 0})["device_ns"] == 0


def test_a_profiler_that_fails_to_start_gives_cupti_back(opscope, python_env):
    script = f"""{WITH_CUDA}{LOOP}
steps(2)
try: torch.autograd.profiler._prepare_profiler("not a configuration")
except TypeError: steps(2)
"""
    opscope.run_python(script, env=python_env)
    assert (opscope.rows("tasks")["kernel"]["count"], gap_steps(opscope)) == (80, [])


def test_tasks_that_are_queued_at_the_handover_stay_ours(opscope, python_env):
    script = f"""{WITH_CUDA}
import stand_in
for _ in range(10): stand_in.launch("queued", 20_000_000, 1)
with torch.profiler.profile():
    stand_in.start_profiler(stand_in.OLD_KINETO)
    stand_in.launch("theirs", 1000, 1)
    print(stand_in.stop_profiler(stand_in.OLD_KINETO))
"""
    assert int(opscope.run_python(script, env=python_env).stdout) == 1
    assert (opscope.rows("tasks")["queued"]["count"], losses(opscope)) == (10, {})


def test_a_profiler_that_gives_no_notice_is_left_in_peace(opscope, cuda_program, stand_in):
    program = cuda_program("""
        opscope_load_backend("cuda");
        opscope::Recording taken("taken");
        stand_in_start_profiler(STAND_IN_NEW_KINETO);
        for (int step = 0; step < 50; ++step) {
          opscope::Step scope{step};
          for (int i = 0; i < 20; ++i) stand_in_launch("kernel", 1000, 1);
          usleep(40'000);
        }
        taken.stop();
        for (int i = 0; i < 20; ++i) stand_in_launch("kernel", 1000, 1);
        printf("%ld ", stand_in_profiler_buffers());
        printf("%ld", stand_in_stop_profiler(STAND_IN_NEW_KINETO));
        opscope::Recording next("next");
        for (int i = 0; i < 100; ++i) stand_in_launch("kernel", 1'000'000, 1);
        opscope_synchronize();""")
    done = run_alone(program, stand_in)
    [line] = done.stderr.splitlines()
    buffers, kernels = map(int, done.stdout.split())
    assert "another profiler took CUPTI's records" in line and kernels == 1020 and buffers <= 4
    # Each launch is either counted as lost, or lies in the gap.
    gap = gap_steps(opscope, trace="taken")
    assert gap == list(range(gap[0], 50)) and losses(opscope, "taken")["lost-by-backend"] >= 20 * gap[0]
    # CUPTI is on the other's clock now.
    [task] = opscope.json("tasks", "next")["rows"]
    assert (task["count"], task["total_ns"]) == (100, pytest.approx(100_000_000, rel=1e-3))
    assert (
        losses(opscope, "next") == {} and opscope.json("tasks", "next")["quality"]["clock_skew_ns"] < 10_000
    )


def test_graph_launches_that_such_a_profiler_takes_are_counted(opscope, cuda_program, stand_in):
    program = cuda_program("""
        stand_in_begin_capture(5);
        stand_in_launch("node", 1000, 5);
        const uintptr_t graph = stand_in_end_capture(5);
        stand_in_start_profiler(STAND_IN_NEW_KINETO);
        for (int i = 0; i < 100; ++i) stand_in_launch_graph(graph, 1);
        stand_in_synchronize();""")
    done = opscope("run", "-o", "trace", "--", program, env=stand_in)
    assert losses(opscope) == {"lost-by-backend": 100} and "another profiler" in done.stderr


@pytest.mark.parametrize("quirks", ["version=130301", "version=130301 shared"])
def test_cupti_is_shared_only_where_another_tool_began_that(opscope, cuda_program, stand_in, quirks):
    """The stand-in aborts on a function of the other set, and on a flush that would harm that tool."""
    program = cuda_program("""
        for (int i = 0; i < 300; ++i) stand_in_launch("kernel", 1000, 1);
        stand_in_synchronize();""")
    done = opscope("run", "-q", "-o", "trace", "--", program, env={**stand_in, "STAND_IN": quirks})
    assert lines_of_opscope(done) == []
    [task] = opscope.json("tasks", "trace")["rows"]
    assert (task["count"], task["total_ns"]) == (300, pytest.approx(300_000, rel=1e-2))
    assert losses(opscope) == {} and opscope.json("ops", "trace")["unlaunched_device_ns"] == 0


def test_a_stop_beside_a_sharing_tool_counts_the_tasks_that_it_cannot_have(opscope, cuda_program, stand_in):
    program = cuda_program("""
        for (int i = 0; i < 30; ++i) stand_in_launch("kernel", 1000, 1);
        stand_in_launch("endless", STAND_IN_HANGS, 1);""")
    env = {**stand_in, "STAND_IN": "version=130301 shared"}
    [line] = lines_of_opscope(opscope("run", "-q", "-o", "trace", "--", program, env=env))
    assert "as one was unfinished" in line
    assert losses(opscope) == {"lost-by-backend": 31}
