"""`whatif` on ranks that wait for each other."""

import json

import pytest
from conftest import LOOPBACK, torchrun
from made_run import MS
from predicted_run import JOBS, Run, mean_ns, median_step


def write_ranks(opscope, name, kernels, transfer=MS, ahead=0):
    runs = [Run(rank=rank, ranks=len(kernels)) for rank in range(len(kernels))]
    for index in range(8):
        steps = [run.step(index) for run in runs]
        for step in steps:
            step.__enter__()
        for _ in range(3):
            arrivals = [run.launch("gemm", kernel) for run, kernel in zip(runs, kernels)]
            for run, arrival in zip(runs, arrivals):
                run.launch("ncclDevKernel_AllReduce_Sum", max(arrivals) - arrival + transfer)
        for run, step in zip(runs, steps):
            run.synchronize()
            step.__exit__(None, None, None)
    (opscope.directory / name).mkdir()
    for rank, run in enumerate(runs):
        for event in run.events:
            event["ts"] += rank * ahead
        run.write(opscope.directory / name / f"{rank}.json")
    return name


@pytest.mark.parametrize(
    ("flags", "kernels", "transfer"),
    [
        ("--without straggler", [2 * MS] * 3, MS),
        ("--scale class:communication=0.5", [3 * MS, 2 * MS, 2 * MS], MS / 2),
        ("--scale gemm=0.5", [1.5 * MS, MS, MS], MS),
    ],
)
def test_ranks_wait_for_each_other_in_the_replay(opscope, flags, kernels, transfer):
    slow = write_ranks(opscope, "slow", [3 * MS, 2 * MS, 2 * MS], ahead=70_000)
    answer = opscope.json("whatif", slow, *flags.split())
    assert answer["joined_collectives"] == 24 and answer["lone_collectives"] == 0
    real_ns = median_step(opscope, write_ranks(opscope, "changed", kernels, transfer))
    assert answer["predicted_ns"] == pytest.approx(real_ns, rel=0.005)


@pytest.mark.parametrize("copy", [50, 1500])
def test_a_wait_for_one_bucket_is_not_taken_for_the_next_ones_transfer(opscope, copy):
    """The first ends before the late rank posts the second, which may end while the first is copied."""

    def write(name, extra):
        runs = [Run(rank=rank, ranks=2) for rank in range(2)]
        for index in range(12):
            with runs[0].step(index), runs[1].step(index):
                runs[1].spend("extra", extra)
                ends = []
                for bucket, work in enumerate([5 * MS, MS]):
                    for run in runs:
                        run.op("aten::mm", work)
                        run.op("c10d::allreduce_", 20)
                    ends.append(max(run.now for run in runs) + 300)
                    for run in runs:
                        place = {"pid": 9, "tid": 11 + bucket, "ts": run.now, "dur": ends[-1] - run.now}
                        run.events.append(
                            {"ph": "X", "cat": "user_annotation", "name": "gloo:all_reduce", **place}
                        )
                for run in runs:
                    for end in ends:
                        run.now = max(run.now, end + 10)
                        run.op("aten::copy_", copy)
                    run.op("aten::add_", 3 * MS)
        for rank, run in enumerate(runs):
            run.write(opscope.directory / name / f"{rank}.json")
        return name

    real_ns = median_step(opscope, write("cured", 0))
    for cure in (["--scale", "extra=0"], ["--without", "straggler"]):
        answer = opscope.json("whatif", write("slow", 20 * MS), *cure)
        assert answer["predicted_ns"] == pytest.approx(real_ns, rel=0.1), cure


def test_python_and_its_executors_give_the_commands_answers(opscope, run_with_package):
    slow = write_ranks(opscope, "slow", [3 * MS, 2 * MS, 2 * MS])
    script = """
import concurrent.futures, json, opscope
for executor in (None, concurrent.futures.ThreadPoolExecutor(2)):
    trace = opscope.open("slow", executor=executor)
    faster = trace.whatif({"gemm": 0.5}, "straggler")
    print(json.dumps([trace.path("kind"), faster, trace.roofline(), trace.summary()]))
"""
    verbs = (
        ["path", "--by", "kind"],
        ["whatif", "--scale", "gemm=0.5", "--without", "straggler"],
        ["roofline"],
        ["summary"],
    )
    right = [opscope.json(*words, slow) for words in verbs]
    assert right[-1]["findings"][0]["gain_ns"] == pytest.approx(3e6, rel=0.01)
    assert [json.loads(line) for line in run_with_package(script).splitlines()] == [right, right]


def test_real_ranks_gain_only_by_the_late_ones_work(opscope):
    command = [*torchrun(2), JOBS, "ranks", 12, "prepare=1,log=30,reshuffle=200"]
    opscope("run", "-o", "trace", "--", *command, env=LOOPBACK)
    gains = {
        name: opscope.json("whatif", "trace", "--steps", "3:", "--scale", f"{name}=0.5")["gain_ns"]
        for name in ("log", "reshuffle")
    }
    late_ns = mean_ns(opscope, "reshuffle")
    assert gains["log"] < 0.05 * late_ns
    assert gains["reshuffle"] == pytest.approx(late_ns / 2, rel=0.2)


@pytest.mark.parametrize("receive", ["dist.recv(tensor, rank - 1)", "early.wait()"])
def test_the_stages_of_a_real_pipeline_wait_for_each_other(opscope, tmp_path, receive):
    (tmp_path / "job.py").write_text(f"""
import time, torch, torch.distributed as dist
from torch.profiler import record_function
dist.init_process_group("gloo")
rank, tensor = dist.get_rank(), torch.ones(4)
dist.barrier()
for _ in range(12):
    with record_function("turn"):
        early = dist.irecv(tensor, rank - 1) if rank and {"early" in receive} else None
        with record_function("log"): time.sleep(0.02 if rank else 0)
        if rank: {receive}
        with record_function("stage"): time.sleep(0.04)
        if rank < 2:
            dist.send(tensor, rank + 1)
            dist.recv(tensor, rank + 1)
        if rank: dist.send(tensor, rank - 1)
dist.destroy_process_group()
time.sleep(0.2)
""")
    opscope("run", "-o", "trace", "--", *torchrun(3), "job.py", env=LOOPBACK)
    steps = ["--step-scope", "turn", "--steps", "2:"]
    stage = opscope.rows("ops", *steps)["stage"]
    faster = opscope.json("whatif", "trace", *steps, "--scale", "stage=0.75")
    assert faster["gain_ns"] == pytest.approx(3 * stage["total_ns"] / stage["count"] / 4, rel=0.1)
    assert opscope.json("whatif", "trace", *steps, "--scale", "log=0")["gain_ns"] < 0.1 * faster["gain_ns"]


@pytest.mark.parametrize("ranks", [2, 3])
def test_receives_with_no_channel_are_paired_only_between_two_ranks(opscope, ranks):
    for rank in range(ranks):
        run = Run(rank=rank, ranks=ranks)
        for index in range(8):
            with run.step(index):
                for sender in range(ranks):
                    if sender == rank:
                        run.spend("stage", 10 * MS)
                        run.spend("gloo:send", 50)
                    elif (sender + 1) % ranks == rank:
                        run.spend("gloo:recv", 10 * MS + 50)
                    else:
                        run.spend("rest", 10 * MS + 50)
        run.write(opscope.directory / f"job/{rank}.json")
    answer = opscope.json("whatif", "job", "--scale", "stage=0.5")
    if ranks == 2:
        assert answer["gain_ns"] == pytest.approx(10e6, rel=0.1)
    else:
        assert answer["predicted_ns"] is None and "does not say for whom" in answer["message"]


def test_ranks_wait_for_each_other_in_kernels_that_send_and_receive(opscope):
    def write(name, kernel):
        runs = [Run(rank=rank, ranks=2) for rank in range(2)]
        for index in range(8):
            with runs[0].step(index), runs[1].step(index):
                ends = [run.launch("fill", 10) for run in runs]
                for sender in range(2):
                    ends[sender] = runs[sender].launch("gemm", kernel)
                    until = max(ends) + 300
                    ends = [run.launch("ncclDevKernel_SendRecv", until - end) for run, end in zip(runs, ends)]
                for run in runs:
                    numbered = {"Collective name": "allreduce", "Process Group Name": "0", "Seq": index}
                    run.launch("ncclDevKernel_AllReduce_Sum", 100, **numbered)
                    run.synchronize()
        for rank, run in enumerate(runs):
            run.write(opscope.directory / name / f"{rank}.json")
        return name

    answer = opscope.json("whatif", write("slow", 4 * MS), "--scale", "gemm=0.5")
    assert answer["joined_collectives"] == 24
    real_ns = median_step(opscope, write("changed", 2 * MS))
    assert answer["predicted_ns"] == pytest.approx(real_ns, rel=0.01)
