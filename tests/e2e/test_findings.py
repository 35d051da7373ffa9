"""Each finding, in a run with the fault planted and in its twin without it."""

import pytest
from made_findings import STEPS, findings_of, job
from made_run import LOADER, MS, MadeRun


def train(run):
    """Keeps the device busy for 10 ms, and does not wait for it."""
    for _ in range(5):
        run.device_op("aten::mm", "gemm", 2 * MS)


# Each of these is a step, with its fault or without.


def load(run, index, faulty):
    run.spend(LOADER, 20 * MS if faulty else 1 * MS)
    train(run)


def launch(run, index, faulty):
    for _ in range(100):
        run.device_op("aten::add", "add", 5 if faulty else 100, host=45)


def read_back(run, index, faulty):
    run.spend("prepare", 5 * MS)
    train(run)
    if faulty:
        with run.scope("aten::item", "cpu_op"), run.scope("aten::_local_scalar_dense", "cpu_op"):
            run.synchronize()


def reduce(run, index, faulty):
    half = run.device_op("aten::mm", "gemm", 5 * MS)
    end = run.device_op("aten::mm", "gemm", 5 * MS)
    end = max(end, run.launch("ncclKernel_AllReduce", 4 * MS, stream=20, after=end if faulty else half))
    run.launch("adam", 100, after=end)


def save(run, index, faulty):
    if faulty and index == 6:
        run.spend("save checkpoint", 200 * MS)
    run.op("aten::mm", 10 * MS)


def compile_again(run, index, faulty):
    if index == 0 or (faulty and index in (3, 7)):
        run.spend("_compile.compile_inner (dynamo_timed)", 500 * MS)
    train(run)
    run.synchronize()


def copy_in(run, index, faulty):
    name = f"Memcpy HtoD ({'Pageable' if faulty else 'Pinned'} -> Device)"
    run.launch(name, 4 * MS if faulty else 200, "gpu_memcpy", bytes=8_000_000)
    train(run)


def keep(run, index, faulty):
    with run.layer("Head_0"), run.scope("aten::clone", "cpu_op"):
        run.allocate(1_000_000, address=index + 1)
    train(run)
    if not faulty:
        run.allocate(-1_000_000, address=index + 1)


def hold_up(run, index, faulty):
    run.launch("gemm", 2 * MS, after=run.now + (8 * MS if faulty else 0))
    run.synchronize()


def lose(run, index, faulty):
    train(run)
    if faulty:
        run.events.append({"ph": "X", "cat": "cpu_op", "name": "bad", "pid": 9, "tid": 9, "ts": 5, "dur": -1})


@pytest.mark.parametrize(
    ("fault", "body", "cost_ms", "evidence", "advice"),
    [
        ("input-bound", load, 110, "SingleProcess", "num_workers"),
        ("launch-bound", launch, 45, "`aten::add`", "torch.compile"),
        ("host-sync", read_back, 45, "`aten::item` (10 calls", ".item()"),
        ("exposed-communication", reduce, 40, "ncclKernel_AllReduce", "Overlap"),
        ("slow-step", save, 200, "`save checkpoint` takes 200 ms and is not in the typical", "less often"),
        ("recompilation", compile_again, 1000, "steps 3 and 7", "TORCH_LOGS"),
        ("slow-copies", copy_in, 40, "80.0 MB at 2.00 GB/s", "pin_memory"),
        ("memory-growth", keep, 0, "1.00 MB a step is allocated by `aten::clone` in `Head_0`", ".detach()"),
        ("idle-device", hold_up, 80, "had been launched", "other ranks"),
        ("data-loss", lose, 0, "(10)", "damaged"),
    ],
)
def test_a_planted_fault_is_the_only_finding_and_its_twin_has_none(
    opscope, tmp_path, fault, body, cost_ms, evidence, advice
):
    job(lambda run, index: body(run, index, True)).write(tmp_path / "it's faulty.json")
    job(lambda run, index: body(run, index, False)).write(tmp_path / "twin.json")
    findings = findings_of(opscope, "it's faulty.json")
    assert list(findings) == [fault]
    assert findings[fault]["cost_ns"] == pytest.approx(cost_ms * 1e6, rel=0.02)
    assert evidence in findings[fault]["evidence"] and advice in findings[fault]["advice"]
    shown = opscope("summary", "it's faulty.json").stdout.partition("Findings")[2]
    assert f"{fault}: " in shown and "Try: " in shown and findings[fault]["command"] in shown
    assert findings_of(opscope, "twin.json") == {}
    assert "Findings" not in opscope("summary", "twin.json").stdout


@pytest.mark.parametrize("late_ms", [20, 0])
def test_a_straggler_is_named_and_the_others_wait_is_no_finding(opscope, tmp_path, late_ms):
    for rank in range(3):
        run = MadeRun(rank, ranks=3)
        for index in range(STEPS):
            with run.step(index):
                extra = late_ms * MS if rank == 1 else 0
                end = run.device_op("aten::mm", "gemm", 10 * MS + extra)
                run.launch("ncclKernel_AllReduce", late_ms * MS - extra + 500, stream=20, after=end)
                run.synchronize()
        run.write(tmp_path / f"job/{rank}.json")
    findings = findings_of(opscope, "job")
    assert list(findings) == (["straggler"] if late_ms else [])
    if late_ms:
        assert (findings["straggler"]["rank"], findings["straggler"]["cost_ns"]) == (1, STEPS * 20e6)
        assert (
            "20.0 ms more compute time than the typical rank, in `gemm`" in findings["straggler"]["evidence"]
        )


@pytest.mark.parametrize("comes_early", [True, False])
def test_a_rank_with_less_work_is_said_to_wait_only_if_it_comes_early(opscope, tmp_path, comes_early):
    for rank in range(3):
        run = MadeRun(rank, ranks=3)
        for index in range(STEPS):
            with run.step(index):
                less = 20 * MS if rank == 1 else 0
                end = run.device_op("aten::mm", "gemm", 30 * MS - less * comes_early)
                run.launch(
                    "ncclKernel_AllReduce", less + 10 if comes_early else 20 * MS, stream=20, after=end
                )
                if not comes_early and rank != 1:
                    run.device_op("aten::mm", "gemm", 20 * MS)
                run.launch("ncclKernel_AllReduce", 500, stream=20, after=end)
                run.synchronize()
        run.write(tmp_path / f"job/{rank}.json")
    ranks = opscope.json("ranks", "job")
    right = ("most-are-late", [1]) if comes_early else ("even", [])
    assert (ranks["straggler"], ranks["reason"], ranks["early_ranks"]) == (None, *right)
    said = "Rank 1 has less work, and waits 20.0 ms longer than they do, in 10 of 10 steps."
    assert (said in ranks["message"]) == comes_early


def test_of_many_ranks_the_worst_stands_for_all(opscope, tmp_path):
    for rank, wait_ms in enumerate([0, 40, 20]):
        run = job(lambda run, _, ms=wait_ms: (run.spend(LOADER, ms * MS), train(run)), rank=rank, ranks=3)
        run.write(tmp_path / f"job/{rank}.json")
    [finding] = findings_of(opscope, "job").values()
    assert (finding["id"], finding["rank"]) == ("input-bound", 1) and "--rank 1" in finding["command"]
    assert "on rank 1, the worst of 2" in finding["message"]


def test_several_faults_come_costliest_first(opscope, tmp_path):
    def body(run, index):
        run.spend(LOADER, 20 * MS)
        copy_in(run, index, True)
        keep(run, index, True)
        run.synchronize()

    job(body).write(tmp_path / "trace.json")
    assert list(findings_of(opscope, "trace.json")) == ["input-bound", "slow-copies", "memory-growth"]


def test_frequent_slow_steps_do_not_hide_each_other(opscope, tmp_path):
    job(lambda run, index: run.op("aten::mm", (200 if index % 3 == 2 else 50) * MS), 30).write(
        tmp_path / "a.json"
    )
    assert findings_of(opscope, "a.json")["slow-step"]["cost_ns"] == 10 * 150e6


def test_idle_time_after_the_last_task_counts(opscope, tmp_path):
    job(lambda run, _: (run.spend("a", 40 * MS), train(run), run.spend("b", 60 * MS)), 1).write(
        tmp_path / "a.json"
    )
    assert "idle for 90.0% of the time" in findings_of(opscope, "a.json")["launch-bound"]["evidence"]


def test_communication_that_is_waiting_is_told_as_such(opscope, shared_traces):
    talk = findings_of(opscope, shared_traces / "kineto-cuda/param_dlrm_8rank")["exposed-communication"]
    assert "most often for rank 7" in talk["evidence"] and "network will not help" in talk["advice"]


def test_one_long_wait_for_input_is_a_slow_step(opscope, tmp_path):
    def body(run, index):
        run.spend(LOADER, 300 * MS if index == 5 else 100)
        run.op("aten::mm", 10 * MS)

    job(body).write(tmp_path / "trace.json")
    [finding] = findings_of(opscope, "trace.json").values()
    assert finding["id"] == "slow-step" and "persistent_workers" in finding["advice"]
    assert finding["message"].startswith("Step 5 takes 310 ms, where a typical one takes 10.1 ms")


@pytest.mark.parametrize("at", [0, 5])
@pytest.mark.parametrize(
    "stall",
    [
        lambda run: run.spend("log", 300 * MS),
        lambda run: run.launch("ncclKernel_AllReduce", 300 * MS),
        lambda run: run.launch("Memcpy DtoH (Device -> Pinned)", 300 * MS, "gpu_memcpy"),
        lambda run: run.launch("gemm", 10, after=run.now + 300 * MS),
    ],
    ids=["host", "network", "copy", "held"],
)
def test_one_stall_is_no_fault_of_every_step_and_in_the_first_it_is_start_up(opscope, tmp_path, stall, at):
    def body(run, index):
        if index == at:
            stall(run)
        train(run)
        run.synchronize()

    job(body).write(tmp_path / "trace.json")
    assert list(findings_of(opscope, "trace.json")) == (["slow-step"] if at else [])


def test_launch_bound_says_how_long_the_host_is_in_no_scope(opscope, tmp_path):
    def body(run, index):
        for _ in range(100):
            run.work(80)
            run.device_op("aten::add", "add", 5)

    job(body).write(tmp_path / "trace.json")
    evidence = findings_of(opscope, "trace.json")["launch-bound"]["evidence"]
    assert "the host is outside any scope (7.50 ms a step) and in `aten::add` (1.50 ms a step)" in evidence


def test_launch_bound_names_a_call_to_the_device_only_if_it_is_in_no_scope(opscope, tmp_path):
    def body(run, index):
        run.spend("cudaMalloc", 6 * MS, "cuda_runtime")
        with run.scope("aten::empty", "cpu_op"):
            run.spend("cudaMalloc", 3 * MS, "cuda_runtime")
        run.device_op("aten::add", "add", 5)

    job(body).write(tmp_path / "trace.json")
    evidence = findings_of(opscope, "trace.json")["launch-bound"]["evidence"]
    assert "the host is in `cudaMalloc` (6.00 ms a step) and in `aten::empty` (3.00 ms a step)" in evidence


def test_steps_after_the_last_task_do_not_thin_a_fault_out(opscope, tmp_path):
    def body(run, index):
        if index < 2:
            reduce(run, index, True)
            run.synchronize()
        else:
            run.work(14 * MS)

    job(body).write(tmp_path / "trace.json")
    [finding] = findings_of(opscope, "trace.json").values()
    assert (finding["id"], finding["share"]) == ("exposed-communication", pytest.approx(4 / 14.1, rel=0.01))


def test_steps_are_slow_only_within_their_label(opscope, tmp_path):
    run = MadeRun()
    for index in range(24):
        with run.scope("serve prefill" if index % 6 == 5 else "serve decode"):
            run.op("aten::mm", (200 if index % 6 == 5 else 500 if index == 8 else 10) * MS)
    run.write(tmp_path / "trace.json")
    [finding] = findings_of(opscope, "trace.json", "--step-scope", "serve *").values()
    assert (finding["id"], finding["cost_ns"]) == ("slow-step", 490e6)


@pytest.mark.parametrize(
    "event",
    [
        {"cat": "user_annotation", "pid": 9, "tid": 10},
        {"cat": "kernel", "pid": 0, "tid": 7, "args": {"stream": 7}},
    ],
    ids=["a scope", "a task with no launch"],
)
def test_what_outlasts_a_slow_step_explains_it_only_up_to_its_end(opscope, tmp_path, event):
    run = MadeRun()
    for index in range(12):
        with run.step(index):
            if index == 5:
                run.events.append(
                    {"ph": "X", "name": "upload", "ts": run.now + 60 * MS, "dur": 900 * MS, **event}
                )
            run.op("aten::mm", (110 if index == 5 else 10) * MS)
    run.write(tmp_path / "trace.json")
    assert "`upload` takes 50.0 ms" in findings_of(opscope, "trace.json")["slow-step"]["evidence"]


def test_a_cache_that_fills_is_no_leak(opscope, tmp_path):
    job(lambda run, index: keep(run, index, index < 4)).write(tmp_path / "trace.json")
    assert findings_of(opscope, "trace.json") == {}


def test_allocations_with_no_address_are_matched_by_size(opscope, tmp_path):
    def body(run, index):
        with run.scope("aten::clone", "cpu_op"):
            run.allocate(100_000)
        for name, size in ("aten::zeros", 100_000), ("aten::ones", 700_000):
            with run.scope(name, "cpu_op"):
                run.allocate(size)
        for size in 100_000, 700_000, 123:
            run.allocate(-size)

    job(body).write(tmp_path / "trace.json")
    [use] = opscope.json("memory", "trace.json")["rows"]
    assert (use["peak_bytes"], use["end_bytes"]) == (1_800_000, 1_000_000)
    assert [(row["op"], row["bytes_per_step"]) for row in use["growing"]] == [("aten::clone", 100_000)]
    assert list(findings_of(opscope, "trace.json")) == ["memory-growth"]


def test_a_name_in_a_finding_stays_text(opscope, tmp_path):
    name = "save\x1b[2J\nnow"
    job(lambda run, index: run.spend(name, (300 if index == 5 else 1) * MS)).write(tmp_path / "trace.json")
    shown = opscope("summary", "trace.json").stdout.partition("Findings")[2]
    assert "save" in shown and "\x1b" not in shown and "\nnow" not in shown


# The sleeps are so long that a loaded machine's pauses stay below the rules' bounds.
TRAINING = """
import time, torch
class Samples(torch.utils.data.Dataset):
    def __len__(self): return 9
    def __getitem__(self, index):
        if FAULTY: time.sleep(0.2)
        return torch.ones(32, 64)
net, kept = torch.nn.Linear(64, 256), []
optimizer = torch.optim.SGD(net.parameters())
for step, batch in enumerate(torch.utils.data.DataLoader(Samples())):
    optimizer.zero_grad()
    output = net(batch)
    output.sum().backward()
    with torch.profiler.record_function("set up" if step == 0 else "work"):
        time.sleep(1.5 if step == 0 else 0.3)
    if FAULTY:
        kept.append(output.detach().clone())
    if FAULTY and step == 5:
        with torch.profiler.record_function("save checkpoint"): time.sleep(3)
    optimizer.step()
"""


def test_a_real_run_with_a_slow_loader_a_slow_step_and_a_leak(opscope):
    done = opscope.run_python("FAULTY = True" + TRAINING, "--memory", "on")
    findings = findings_of(opscope, "trace")
    assert sorted(findings) == ["host-wait", "input-bound", "memory-growth", "slow-step"]
    assert all(f"{fault}: " in done.stderr for fault in findings)
    assert findings["input-bound"]["cost_ns"] >= 8 * 0.2e9
    assert findings["slow-step"]["message"].startswith("Step 5 ")
    assert "`save checkpoint`" in findings["slow-step"]["evidence"]
    assert "32.8 kB a step is allocated by `aten::clone`" in findings["memory-growth"]["evidence"]


def test_its_twin_has_only_the_sleep_that_stands_for_work_though_it_warms_up_slowly(opscope):
    opscope.run_python("FAULTY = False" + TRAINING, "--memory", "on")
    assert list(findings_of(opscope, "trace")) == ["host-wait"]
    assert [step["warmup"] for step in opscope.json("steps", "trace")["rows"]] == [True] + [False] * 8


@pytest.fixture
def slow_start(compile_program):
    """Its first step waits for input. It has STEPS of them."""
    return compile_program("""
        for (int index = 0; index < atoi(getenv("STEPS")); ++index) {
          opscope::Step step{index, {}, index == 0 ? opscope::Warmup::yes : opscope::Warmup::no};
          if (index == 0) { OPSCOPE_SCOPE_KIND(opscope::Kind::data, "load"); usleep(300'000); }
          OPSCOPE_SCOPE("work");
        }""")


def test_warm_up_is_not_judged_but_a_lone_step_is(opscope, slow_start):
    opscope("run", "-o", "three", "--", slow_start, env={"STEPS": "3"})
    assert findings_of(opscope, "three") == {}
    opscope("run", "-o", "one", "--", slow_start, env={"STEPS": "1"})
    assert list(findings_of(opscope, "one")) == ["input-bound"]
    assert [step["warmup"] for step in opscope.json("steps", "one")["rows"]] == [False]


def test_a_cut_file_is_data_loss(opscope, tmp_path):
    path = job(lambda run, _: train(run)).write(tmp_path / "trace.json")
    assert findings_of(opscope, path) == {}
    path.write_text(path.read_text()[:-500])
    assert list(findings_of(opscope, path)) == ["data-loss"]


@pytest.mark.parametrize(
    ("trace", "first"),
    [("kineto-old/tb_resnet50_workers0", "input-bound"), ("kineto-cuda/tl_h100_bert", "launch-bound")],
)
def test_real_traces_whose_fault_is_known(opscope, shared_traces, trace, first):
    assert next(iter(findings_of(opscope, shared_traces / trace))) == first


def test_a_long_pause_between_steps_hides_no_recompilation(opscope):
    run = MadeRun()
    for index in range(STEPS):
        run.work(50_000 * MS * (index == 4))
        with run.step(index):
            compile_again(run, index, True)
    run.write(opscope.directory / "a.json")
    assert "recompilation" in findings_of(opscope, "a.json")
