"""Made traces on which a plain reading would give a confident wrong answer."""

import json
import random

import pytest
from made_run import MS, MadeRun

TEN_STEPS = range(10)
COMMUNICATION = [
    "void deep_ep::intranode::combine<8>(int4*)",
    "_ZN7deep_ep9internode8dispatchEPv",
    "void flashinfer::trtllm_alltoall::moeAllToAllKernel(int)",
    "mscclKernel_Sum_half_Simple",
    "rccl_main_kernel",
    "void c10d::symmetric_memory::barrier_kernel(unsigned int**)",
    "two_shot_all_reduce_kernel_inplace",
    "fused_reduce_scatter_rmsnorm",
    "nvshmemi_barrier_on_stream",
    "void barrier_on_stream_kernel_threadgroup<1>(int)",
    "void tensorrt_llm::kernels::moeA2ADispatchKernel<half>(int)",
    "void c10d::intra_node_comm::barrierKernel(int)",
    "void hybrid_ep::dispatch_kernel<4>()",
    "void pplx::combineKernel<4>(int)",
    "mori::moe::EpDispatchIntraNodeKernel",
]
COMPUTE = [
    "syncClusterKernel",
    "small_reduce_kernel",
    "triton_red_fused_all_gather_into_tensor_3",
    "triton_poi_fused_symm_mem_one_shot_all_reduce_0",
    "loop_all_reduce_fusion_2",
    "void flashinfer::BatchDecodeKernel<Allreduce<4>>(float*)",
    "warp_all_reduce_softmax",
    "scatter_reduce_kernel",
    "gemm_93a2a7",
    "memorize_kernel",
]


def findings_of(opscope, *trace):
    return [finding["id"] for finding in opscope.json("summary", *trace)["findings"]]


def busy(run=None, steps=TEN_STEPS):
    run = run or MadeRun()
    for index in steps:
        with run.step(index):
            for _ in range(8):
                run.device_op("aten::mm", "gemm", MS)
            run.synchronize()
    return run


def kernels_of(run):
    return [event for event in run.events if event["cat"] == "kernel"]


def test_communication_is_known_by_tag_library_or_whole_words(opscope, tmp_path):
    run = MadeRun()
    for name in COMMUNICATION + COMPUTE:
        run.launch(name, 10)
    run.launch("vendor", 10, **{"Collective name": "allgather"})
    run.write(tmp_path / "trace")
    classes = {name: row["class"] for name, row in opscope.rows("tasks").items()}
    assert classes == dict.fromkeys([*COMMUNICATION, "vendor"], "communication") | dict.fromkeys(
        COMPUTE, "compute"
    )


@pytest.mark.parametrize("lost", [range(24, 80), range(24, 56), range(40), range(80)], ids=str)
def test_lost_kernels_are_data_loss_and_no_idle_time(opscope, tmp_path, lost):
    run = busy()
    for kernel in kernels_of(run)[lost.start : lost.stop]:
        run.events.remove(kernel)
    summary = opscope.json("summary", run.write(tmp_path / "trace"))
    assert [finding["id"] for finding in summary["findings"]] == ["data-loss"]
    assert summary["quality"]["losses"] == [{"by": "reader", "cause": "lost-task", "count": len(lost)}]
    assert all(device["idle_ns"] < 1e6 for device in summary["ranks"][0]["devices"])
    in_gap = [row["step"] for row in opscope.json("steps", "trace")["rows"] if row["device_gap"]]
    assert in_gap == list(range(lost.start // 8, lost.stop // 8))


def test_kernels_with_no_times_give_no_finding_of_idle_time(opscope, tmp_path):
    run = busy()
    for place, kernel in enumerate(kernels_of(run)):
        kernel["args"].pop("correlation")
        if place % 2:
            kernel.update(ts=0, dur=0)
    assert findings_of(opscope, run.write(tmp_path / "trace")) == ["data-loss"]


def test_launches_into_a_captured_graph_are_not_lost(opscope, tmp_path):
    run = busy()
    for call in "cudaStreamBeginCapture", "cudaLaunchKernel", "cudaStreamEndCapture":
        with run.scope(call, "cuda_runtime", correlation=len(run.events) + 1):
            run.work(5)
    assert findings_of(opscope, busy(run, range(10, 12)).write(tmp_path / "trace")) == []


@pytest.mark.parametrize(("files", "stride"), [(1, 10), (3, 10), (1, 0)])
def test_time_between_cycles_is_in_no_span(opscope, tmp_path, files, stride):
    run = MadeRun()
    for cycle in range(3):
        busy(run, range(stride * cycle, stride * cycle + 4))
        run.work(20_000 * MS)
        if files > 1 or cycle == 2:
            run.write(tmp_path / f"trace/{cycle}.json")
            run.events = []
    [device] = opscope.json("summary", "trace")["ranks"][0]["devices"]
    assert device["busy_ns"] == 96e6 and device["idle_ns"] < 1e6
    assert findings_of(opscope, "trace") == []


@pytest.mark.parametrize(
    ("place", "change"),
    [(19, {"dur": 900 * MS}), (79, {"dur": 900 * MS}), (19, {"ts": 5}), (19, {"ts": 9e12})],
)
def test_an_impossible_task_is_set_aside(opscope, tmp_path, place, change):
    run = busy()
    right = [row["duration_ns"] for row in opscope.json("steps", run.write(tmp_path / "whole"))["rows"]]
    kernels_of(run)[place].update(change)
    answer = opscope.json("steps", run.write(tmp_path / "trace"))
    assert [row["duration_ns"] for row in answer["rows"]] == right
    assert answer["quality"]["losses"] == [{"by": "reader", "cause": "impossible-task", "count": 1}]
    assert "`gemm`" in answer["quality"]["notes"][0] and answer["quality"]["clock_skew_ns"] == 0


@pytest.mark.parametrize(
    ("places", "change"),
    [
        ([18, 19], lambda kernel: {"dur": 1600 * MS}),
        ([19], lambda kernel: {"dur": 500 * MS, "name": "once"}),
        (range(0, 80, 8), lambda kernel: {"dur": 1600 * MS, "name": "norm"}),
        ([19], lambda kernel: {"ts": kernel["ts"] + 3000 * MS}),
        ([18, 19], lambda kernel: {"ts": kernel["ts"] + 300 * MS}),
    ],
    ids=["two-in-a-row", "only-of-its-name", "all-of-its-name", "late", "two-late"],
)
def test_its_stream_alone_shows_an_impossible_task(opscope, tmp_path, places, change):
    run = busy()
    run.events = [event for event in run.events if "Synchronize" not in event["name"]]
    right = [row["duration_ns"] for row in opscope.json("steps", run.write(tmp_path / "whole"))["rows"]]
    for kernel in [kernels_of(run)[place] for place in places]:
        kernel.update(change(kernel))
    answer = opscope.json("steps", run.write(tmp_path / "trace"))
    assert [row["duration_ns"] for row in answer["rows"]] == right
    assert answer["quality"]["losses"] == [{"by": "reader", "cause": "impossible-task", "count": len(places)}]


def test_a_task_that_waits_long_on_a_stream_of_its_own_is_kept(opscope, tmp_path):
    run = busy(steps=range(5))
    run.launch("gemm", MS, stream=9, after=run.now + 3000 * MS)
    for _ in range(5):
        run.launch("gemm", MS)
    assert opscope.json("tasks", run.write(tmp_path / "trace"))["quality"]["skipped"] == 0


def test_a_long_kernel_that_holds_its_stream_up_is_kept(opscope, tmp_path):
    run = busy()
    run.launch("gemm", 5000 * MS)
    quality = opscope.json("tasks", busy(run, [10]).write(tmp_path / "trace"))["quality"]
    assert (quality["skipped"], quality["notes"]) == (0, [])


@pytest.mark.parametrize(
    "labels",
    [
        ["[TP00] ", "[TP01] ", "[TP02] "],
        ["[TP00-DP00] ", "[TP01-DP00] ", "[TP00-DP01] "],
        ["rank 0: ", "rank 1: ", "rank 2: "],
        ["10", "11", "12"],
    ],
)
def test_ranks_merged_into_one_file(opscope, tmp_path, labels):
    events = []
    for rank, label in enumerate(labels):
        run = MadeRun()
        for index in range(10):
            with run.step(index):
                end = run.device_op("aten::mm", "gemm", (13 if rank == 2 else 10) * MS)
                run.launch("ncclDevKernel_Generic", (0 if rank == 2 else 3) * MS + 50, after=end)
                run.synchronize()
        events += [event | {"pid": f"{label}{event['pid']}"} for event in run.events]
    (tmp_path / "trace").write_text(json.dumps({"traceEvents": events}))
    answer = opscope.json("ranks", "trace")
    assert (answer["straggler"], [row["steps"] for row in answer["rows"]]) == (2, [10] * 3)


def parts_of(opscope, path):
    [row] = opscope.json("steps", path)["rows"]
    parts = ("compute", "communication", "host", "other")
    return {part: row[f"{part}_ns"] / 1e6 for part in parts if row[f"{part}_ns"]}


def beside(run, name, start_ms, ms, category="cpu_op"):
    times = {"ts": run.now + start_ms * MS, "dur": ms * MS}
    run.events.append({"ph": "X", "cat": category, "name": name, "pid": 9, "tid": 10, **times})


@pytest.mark.parametrize(
    ("name", "start_ms", "ms", "compute_ms"),
    [
        ("aten::mm", -1, 20, 2),
        ("aten::mm", 1, 5, 2),
        ("aten::mm", 4, 3, 2),
        ("autograd::engine::evaluate_function: MmBackward0", 4, 3, 5),
    ],
)
def test_only_threads_that_work_for_the_step_compute(opscope, tmp_path, name, start_ms, ms, compute_ms):
    run = MadeRun()
    with run.step(0):
        beside(run, name, start_ms, ms)
        run.op("aten::mm", 2 * MS)
        run.work(8 * MS)
    assert parts_of(opscope, run.write(tmp_path / "trace")) == {
        "compute": compute_ms,
        "other": 10 - compute_ms,
    }


@pytest.mark.parametrize(
    ("name", "category", "parts"),
    [
        ("FSDP::all_gather", "user_annotation", {"compute": 2, "communication": 8}),
        ("_c10d_functional::wait_tensor", "cpu_op", {"compute": 2, "communication": 8}),
        ("aten::mm", "cpu_op", {"compute": 10}),
        ("CompiledFunctionBackward", "cpu_op", {"compute": 10}),
        ("compile (dynamo_timed)", "user_annotation", {"compute": 2, "host": 8}),
    ],
)
def test_waiting_and_compiling_inside_an_operator(opscope, tmp_path, name, category, parts):
    run = MadeRun()
    with run.step(0), run.scope("autograd::engine::evaluate_function: Hook", "cpu_op"):
        beside(run, "gloo:all_gather", 1, 9, "user_annotation")
        run.op("aten::add", 2 * MS)
        run.spend(name, 8 * MS, category)
    assert parts_of(opscope, run.write(tmp_path / "trace")) == parts


def noisy(path, rank=0, step_ms=10, stall=lambda _: 0, hiccups=0.03, steps=60):
    noise, run = random.Random(path.name + path.parent.name), MadeRun(rank)
    for index in range(steps):
        with run.step(index):
            run.op("aten::mm", round(step_ms * MS * noise.uniform(0.95, 1.05)))
            hiccup = 30 if noise.random() < hiccups else 0
            run.spend("save", (stall(index) + hiccup) * MS)
    return run.write(path)


@pytest.mark.parametrize("period", [7, 20, 25])
def test_a_periodic_stall_fails_the_gate_and_is_its_cause(opscope, tmp_path, period):
    new = noisy(tmp_path / "b", stall=lambda index: 200 * (index % period == period - 1))
    answer = opscope.json("diff", noisy(tmp_path / "a"), new, "--fail-above", 5, status=1)
    assert answer["causes"][0]["name"] == "save"


@pytest.mark.parametrize(
    ("old", "new", "added_ms"),
    [
        (lambda at: 100 * (at % 50 == 3), lambda at: 100 * (at % 40 == 9), 100 / 40),
        (lambda at: 500 * (at % 100 == 99), lambda at: 120 * (at % 60 == 9), 120 / 60),
        (lambda at: 0, lambda at: 100 * (at % 64 > 60), 300 / 64),
        (lambda at: 0, lambda at: 300 * (at % 20 == 0 and at > 130), 900 / 200),
        (lambda at: 0, lambda at: [40, 400, 120, 240][at // 25 % 4] * (at % 25 == 24), 200 / 25),
    ],
    ids=["beside-its-like", "beside-a-longer", "three-steps-long", "from-midway", "of-any-length"],
)
def test_no_periodic_stall_hides_behind_trimming(opscope, tmp_path, old, new, added_ms):
    base = noisy(tmp_path / "a", stall=old, hiccups=0, steps=200)
    other = noisy(tmp_path / "b", stall=lambda at: old(at) + new(at), hiccups=0, steps=200)
    step = opscope.json("diff", base, other, "--fail-above", 5, status=1)["rows"][0]
    assert step["change_ns"] == pytest.approx(added_ms * 1e6, abs=0.1e6)


@pytest.mark.parametrize(("base", "new"), [(59, 60), (35, 100), (15, 100)])
def test_the_same_stalls_pass_the_gate_in_runs_of_any_length(opscope, tmp_path, base, new):
    runs = [
        noisy(tmp_path / str(steps), stall=lambda at: 300 * (at % 20 == 19), hiccups=0, steps=steps)
        for steps in (base, new)
    ]
    assert opscope.json("diff", *runs, "--fail-above", 5)["regression"] is False


def test_checkpoints_of_uneven_length_raise_at_most_one_false_alarm_in_twenty(opscope, tmp_path):
    disk = random.Random(1)
    for run in range(41):
        noisy(tmp_path / str(run), stall=lambda at: disk.randint(120, 480) * (at % 20 == 19), hiccups=0)
    alarms = [opscope("diff", run, run + 1, "--fail-above", 5, status=None).returncode for run in range(40)]
    assert set(alarms) <= {0, 1} and sum(alarms) <= 2


def test_a_stall_that_every_run_has_once_fails_the_gate(opscope, tmp_path):
    base = [noisy(tmp_path / f"a{at}") for at in range(4)]
    new = [noisy(tmp_path / f"b{at}", stall=lambda index: 400 * (index == 31)) for at in range(4)]
    assert opscope.json("diff", "--base", *base, "--new", *new, "--fail-above", 5, status=1)["regression"]


def test_one_slow_rank_fails_the_gate(opscope, tmp_path):
    for rank in range(8):
        noisy(tmp_path / f"a/{rank}.json", rank, hiccups=0)
        noisy(tmp_path / f"b/{rank}.json", rank, 13 if rank == 5 else 10, hiccups=0)
    answer = opscope.json("diff", "a", "b", "--fail-above", 5, status=1)
    assert "step of rank 5 is slower" in answer["message"]
    assert [(cause["name"], cause["rank"]) for cause in answer["causes"]] == [("compute", 5)]


def test_steps_of_a_new_label_count_for_the_gate(opscope, tmp_path):
    for name, labels in ("a", ["decode"]), ("b", ["decode", "guard"]):
        run = MadeRun()
        for label in labels * 10:
            run.spend(f"call {label}", 10 * MS)
        run.write(tmp_path / name)
    answer = opscope.json("diff", "a", "b", "--step-scope", "call *", "--fail-above", 5, status=1)
    assert (answer["rows"][0]["new_ns"], answer["causes"][0]["name"]) == (20e6, "other labels")
    opscope("diff", "b", "a", "--step-scope", "call *", "--fail-above", 5)


def test_the_gate_raises_at_most_one_false_alarm_in_twenty(opscope, tmp_path):
    for run in range(41):
        for rank in range(2):
            noisy(tmp_path / f"{run}/{rank}.json", rank)
    alarms = [opscope("diff", run, run + 1, "--fail-above", 5, status=None).returncode for run in range(40)]
    assert set(alarms) <= {0, 1} and sum(alarms) <= 2
