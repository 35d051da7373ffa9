"""How long ranks wait for a straggler and for their sends, against timers in real gloo jobs."""

import json
import statistics

import pytest
from conftest import LOOPBACK, torchrun

JOB = """
import json, statistics, time, torch, torch.distributed as dist
from torch.distributed._functional_collectives import all_reduce, wait_tensor
dist.init_process_group("gloo")
rank, tensors = dist.get_rank(), [torch.ones(4) for _ in range(6)]
optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], 0.1)
def work(): time.sleep(0.012 + 0.012 * rank)
def timed(call):
    global waited
    start = time.perf_counter_ns()
    call()
    waited += time.perf_counter_ns() - start
def post(tensor): return work() or dist.all_reduce(tensor, async_op=True)

def at_the_end():
    for handle in [post(tensor) for tensor in tensors]: timed(handle.wait)
def one_behind():
    last = post(tensors[0])
    for tensor in tensors[1:]: timed((last, last := post(tensor))[0].wait)
    timed(last.wait)
def blocking_first():
    for _ in range(4): work()
    timed(lambda: dist.all_reduce(torch.ones(1))), at_the_end()
def with_no_future():
    for _ in range(4): work(), timed(lambda: dist.reduce_scatter_tensor(torch.ones(2), torch.ones(4)))
def functional():
    for tensor in tensors: work(), timed(lambda: wait_tensor(all_reduce(tensor, "sum", dist.group.WORLD)))
def by_futures():
    futures = [post(tensor).get_future() for tensor in tensors]
    timed(lambda: torch.futures.wait_all(futures))
def polled():
    def poll():
        while not all([handle.is_completed() for handle in handles]): time.sleep(0.001)
    handles = [post(tensor) for tensor in tensors]
    timed(poll)
    for handle in handles: handle.wait()
def polled_alone():
    def poll():
        while not future.done(): time.sleep(0.001), tensors[0].sum()
    for tensor in tensors: future = post(tensor).get_future(); timed(poll)
def polled_first():
    def poll():
        for _ in range(30): handle.is_completed() or time.sleep(0.001)
        handle.wait()
    for _ in range(3): work()
    handle = post(tensors[0])
    timed(poll)
def in_cpp():
    for _ in range(4): work()
    timed(lambda: dist._broadcast_coalesced(dist.group.WORLD, tensors, 1 << 20, 1))
def behind_sends():
    for _ in range(4): work()
    for handle in dist.isend(tensors[0], 1 - rank), dist.irecv(tensors[1], 1 - rank): timed(handle.wait)
    timed(lambda: dist.all_reduce(tensors[2]))
def pending():
    handle = dist.isend(tensors[0], 0) if rank else dist.irecv(tensors[0], 1)
    time.sleep(0.04)
    timed(handle.wait)
def busy_between_polls():
    for _ in range(4): work()
    handle = post(tensors[0])
    while not handle.is_completed():
        until = time.thread_time() + 0.0004
        while time.thread_time() < until: pass

timers = {}
for loop in (at_the_end, one_behind, blocking_first, with_no_future, functional, by_futures, behind_sends,
             pending, busy_between_polls, polled, polled_alone, polled_first, in_cpp):
    timers[loop.__name__] = []
    for _ in range(7):
        waited = 0
        loop(), optimizer.step()
        timers[loop.__name__].append(waited)
if rank == 0: print(json.dumps(timers))
dist.destroy_process_group()
time.sleep(0.2)  # gloo's threads abort if they outlast Python: PyTorch's issue 190489
"""


@pytest.mark.parametrize("flags", [[], ["--detail-every", "1000"]])
def test_a_wait_counts_once_and_only_while_a_thread_is_in_it(opscope, tmp_path, flags):
    (tmp_path / "job.py").write_text(JOB)
    done = opscope("run", "-o", "trace", *flags, "--", *torchrun(2), "job.py", env=LOOPBACK)
    for at, (loop, waits_ns) in enumerate(json.loads(done.stdout).items()):
        steps, waited_ns = f"{7 * at + 1}:{7 * at + 7}", statistics.median(waits_ns[1:])
        rows = opscope.json("steps", "trace", "--steps", steps, "--rank", 0)["rows"]
        communication_ns = statistics.median(row["communication_ns"] for row in rows)
        if loop == "pending":
            assert communication_ns <= waited_ns
            continue
        if loop == "busy_between_polls":
            assert communication_ns < 0.25 * statistics.median(row["duration_ns"] for row in rows)
            continue
        if loop.startswith(("polled", "in_cpp")):
            assert communication_ns == pytest.approx(waited_ns, rel=0.25), loop
        answer = opscope.json("ranks", "trace", "--steps", steps)
        assert (answer["straggler"], answer["matched_by"]) == (1, "sequence"), loop
        planted_ns = 12e6 * {
            "blocking_first": 10,
            "with_no_future": 4,
            "behind_sends": 4,
            "polled_first": 4,
            "in_cpp": 4,
        }.get(loop, 6)
        assert 0.75 * planted_ns < answer["cause"]["late_ns"] < 1.05 * waited_ns, loop


ON_A_SHARED_CORE = """
import os, subprocess, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], 0.1)
optimizer.step(), dist.barrier()
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
rival = subprocess.Popen([sys.executable, "-c", "import time\\nwhile time.process_time() < 5: pass"])
for _ in range(8):
    time.sleep(0.1 * dist.get_rank())
    handle = dist.all_reduce(torch.ones(4), async_op=True)
    while not handle.is_completed():
        until = time.thread_time() + 0.0004
        while time.thread_time() < until: pass
    optimizer.step()
rival.kill(), dist.destroy_process_group()
time.sleep(0.2)
"""


def test_a_thread_that_works_between_polls_does_not_wait_when_it_loses_its_core(opscope, tmp_path):
    (tmp_path / "job.py").write_text(ON_A_SHARED_CORE)
    opscope("run", "-o", "trace", "--", *torchrun(2), "job.py", env=LOOPBACK)
    rows = opscope.json("steps", "trace", "--steps", "2:", "--rank", 0)["rows"]
    assert statistics.median(row["communication_ns"] / row["duration_ns"] for row in rows) < 0.1


AHEAD = """
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], 0.1)
optimizer.step(), dist.barrier()
time.sleep(0.04 * dist.get_rank())
for _ in range(12):
    handle = dist.all_reduce(torch.ones(4), async_op=True)
    time.sleep(0.1)
    handle.wait(), optimizer.step()
dist.destroy_process_group()
time.sleep(0.2)
"""


def test_a_rank_that_is_always_behind_and_never_awaited_is_no_straggler(opscope, tmp_path):
    (tmp_path / "job.py").write_text(AHEAD)
    opscope("run", "-o", "trace", "--", *torchrun(2), "job.py", env=LOOPBACK)
    answer = opscope.json("ranks", "trace")
    assert (answer["straggler"], answer["reason"]) == (None, "even")
    assert answer["rows"][1]["last_arrivals"] >= 12


@pytest.mark.parametrize("waits", [False, True])
def test_a_rank_that_is_ahead_of_most_is_named_only_if_it_waits(opscope, tmp_path, waits):
    job = AHEAD.replace("dist.get_rank()", "(dist.get_rank() > 0)")
    if waits:
        job = job.replace("    handle = ", "    time.sleep(0.1 if dist.get_rank() else 0.02)\n    handle = ")
        job = job.replace("    time.sleep(0.1)\n", "")
    (tmp_path / "job.py").write_text(job)
    opscope("run", "-o", "trace", "--", *torchrun(3), "job.py", env=LOOPBACK)
    answer = opscope.json("ranks", "trace")
    assert (answer["straggler"], answer["early_ranks"]) == (None, [0] if waits else [])


NEVER_BLOCKS = """
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
optimizer, queue = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], 0.1), []
def drain():
    while queue and queue[0].is_completed(): queue.pop(0)
# Nothing else keeps the ranks in step.
optimizer.zero_grad(), dist.barrier()
start = time.monotonic()
def sleep_until(seconds): time.sleep(max(0, start + seconds - time.monotonic()))
for step in range(30):
    sleep_until(0.06 * step + 0.03 * dist.get_rank())
    handle = dist.all_reduce(torch.ones(4), async_op=True)
    if step >= 20: handle.get_future().then(lambda _: None)
    elif step >= 10: queue.append(handle), drain()
    sleep_until(0.06 * step + 0.06)
    drain()
    optimizer.step()
dist.barrier(), dist.destroy_process_group()
time.sleep(0.2)
"""


def test_collectives_that_nobody_waits_for_are_no_communication_and_make_no_straggler(opscope, tmp_path):
    (tmp_path / "job.py").write_text(NEVER_BLOCKS)
    opscope("run", "-o", "trace", "--", *torchrun(2), "job.py", env=LOOPBACK)
    for steps in ("1:10", "10:20", "20:29"):
        rows = opscope.json("steps", "trace", "--steps", steps, "--rank", 0)["rows"]
        assert statistics.median(row["communication_ns"] for row in rows) < 5e6, steps
        answer = opscope.json("ranks", "trace", "--steps", steps)
        assert (answer["straggler"], answer["reason"]) == (None, "no-waits"), steps


BESIDE_DDP = """
import sys, time, torch, torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
dist.init_process_group("gloo")
rank, way = dist.get_rank(), sys.argv[1]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
if way == "hook": model.register_comm_hook(None, default_hooks.allreduce_hook)
for _ in range(40 if way == "stray" else 12):
    if way == "empty": dist.all_reduce(torch.ones(0))
    time.sleep(0.01 + 0.04 * rank)
    if way == "hidden":
        handle = dist.all_reduce(torch.ones(4), async_op=True)
        time.sleep(0.08 - 0.04 * rank)
        handle.wait()
    if way == "empty": dist.all_reduce(torch.ones(0))
    model(torch.ones(4)).sum().backward()
    if way == "stray": torch.jit.fork(torch.ones, 1).wait()
    optimizer.step()
dist.destroy_process_group()
time.sleep(0.2)
"""


@pytest.mark.parametrize(("way", "straggler"), [("stray", 1), ("empty", 1), ("hook", 1), ("hidden", None)])
def test_other_waits_and_collectives_beside_ddp_hide_no_straggler_and_make_none(
    opscope, tmp_path, way, straggler
):
    (tmp_path / "job.py").write_text(BESIDE_DDP)
    opscope("run", "-o", "trace", "--", *torchrun(2), "job.py", way, env=LOOPBACK)
    answer = opscope.json("ranks", "trace")
    assert (answer["straggler"], answer["matched_by"]) == (straggler, "sequence")


THROUGH_BACKWARD = """
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
model, side = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4)), dist.new_group([0, 1])
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(12):
    time.sleep(0.1 * dist.get_rank())
    loss = model(torch.ones(4)).sum()
    loss.register_hook(lambda gradient: time.sleep(0.06))
    handle = dist.all_reduce(torch.ones(4), group=side, async_op=True)
    loss.backward(), handle.wait(), optimizer.step()
dist.destroy_process_group()
time.sleep(0.2)
"""


def test_a_collective_that_is_pending_through_ddps_backward_pass_adds_no_lateness(opscope, tmp_path):
    (tmp_path / "job.py").write_text(THROUGH_BACKWARD)
    opscope("run", "-o", "trace", "--", *torchrun(2), "job.py", env=LOOPBACK)
    answer = opscope.json("ranks", "trace")
    assert answer["straggler"] == 1 and 70e6 < answer["cause"]["late_ns"] < 130e6
    # With no communication the job is still as slow as its straggler.
    answer = opscope.json("whatif", "trace", "--without", "communication")
    assert answer["rank"] == 1 and answer["predicted_ns"] >= 160e6


BESIDE_PYTHON = """
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], 0.1)
def prepare():
    time.sleep(0.1)
optimizer.step(), dist.barrier()
for _ in range(20):
    if dist.get_rank() == 0:
        handle = dist.all_reduce(torch.ones(4), async_op=True)
        prepare()
        handle.wait()
    else:
        prepare()
        dist.all_reduce(torch.ones(4))
    optimizer.step()
dist.destroy_process_group()
time.sleep(0.2)
"""


def test_a_collective_that_is_pending_beside_python_is_not_what_the_step_waits_for(opscope, tmp_path):
    (tmp_path / "job.py").write_text(BESIDE_PYTHON)
    opscope("run", "-o", "trace", "--", *torchrun(2), "job.py", env=LOOPBACK)
    steps = opscope.json("steps", "trace", "--rank", 0, "--steps", "2:")["rows"]
    assert sum(row["communication_ns"] for row in steps) < 0.4 * sum(row["duration_ns"] for row in steps)
    # Each rank calls it from a line of its own, and the cure is of both.
    first = opscope.json("summary", "trace")["findings"][0]
    assert (first["id"], first["source"]["function"]) == ("host-wait", "prepare")
    assert first["gain_ns"] > 60e6
