"""Jobs of several ranks: real gloo jobs under each launcher, and other profilers' traces."""

import subprocess
import sys
import time

import pytest
from conftest import DDP_JOB, LOOPBACK, torchrun


def test_a_delay_in_one_ranks_data_loading_is_named(opscope):
    done = opscope("run", "-o", "trace", "--", *torchrun(4), DDP_JOB, 30, "late=2", env=LOOPBACK)
    assert "4 ranks" in done.stderr and "opscope ranks trace" in done.stderr
    answer = opscope.json("ranks", "trace")
    assert answer["quality"]["complete"] and answer["quality"]["notes"] == []
    assert (
        answer["straggler"],
        answer["cause"]["part"],
        answer["matched_by"],
        answer["alignment_error_ns"],
    ) == (
        2,
        "data",
        "sequence",
        0,
    )
    assert answer["cause"]["scope"].startswith("enumerate(DataLoader)")
    assert answer["cause"]["excess_ns"] == pytest.approx(40e6, rel=0.25)
    rows = answer["rows"]
    assert [(row["rank"], row["steps"]) for row in rows] == [(rank, 29) for rank in range(4)]
    assert rows[2]["last_arrivals"] >= 27 and all(
        row["wait_ns"] > 5 * rows[2]["wait_ns"] for row in rows if row["rank"] != 2
    )
    assert all(row["wait_ns"] + row["transfer_ns"] == row["communication_ns"] for row in rows)
    all_reduce = next(row for row in answer["collectives"] if row["name"] == "all_reduce")
    assert (all_reduce["group"], all_reduce["count"], all_reduce["bytes"]) == (
        "0",
        29,
        4 * 29 * 4 * (64 * 65 + 65),
    )
    assert [
        step["collectives"] for step in opscope.json("steps", "trace", "--steps", "5:7", "--rank", 1)["rows"]
    ] == [1, 1]
    assert list(opscope.rows("ops", "--by", "module")) == [
        "Sequential",
        "Sequential.0",
        "Sequential.1",
        "Sequential.2",
    ]
    assert opscope("ranks", "trace").stdout.startswith("Rank 2 is the straggler")
    assert opscope.json("ranks", "trace", "--steps", 7)["straggler"] is None

    # Without one rank's file, that is said, and the rest are still analysed.
    pid = next(row["pid"] for row in opscope.json("status", "trace")["processes"] if row["rank"] == 1)
    next(opscope.directory.glob(f"trace/*-{pid}-*")).unlink()
    answer = opscope.json("ranks", "trace")
    assert (answer["missing_ranks"], answer["straggler"]) == ([1], 2)
    assert answer["quality"]["notes"] == ["the job has 4 ranks, and there is no recording of rank 1"]

    # Ranks that were converted apart do not miss each other.
    processes = opscope.json("status", "trace")["processes"]
    pids = [row["pid"] for row in processes if row["role"] == "main"]
    stored = [f"{pid}.optables" for pid in pids]
    for pid, name in zip(pids, stored, strict=True):
        opscope("convert", *opscope.directory.glob(f"trace/*-{pid}-*"), "-o", name)
    assert opscope.json("ranks", *stored)["quality"]["notes"] == answer["quality"]["notes"]


def test_the_same_job_without_the_delay_names_none_and_mp_spawn_works(opscope):
    opscope("run", "-o", "trace", "--", sys.executable, DDP_JOB, 30, "spawn=4", env=LOOPBACK)
    answer = opscope.json("ranks", "trace")
    assert answer["straggler"] is None and answer["matched"] >= 29 and answer["quality"]["complete"]
    assert [(row["rank"], row["steps"]) for row in answer["rows"]] == [(rank, 29) for rank in range(4)]


def test_one_run_for_each_rank_under_mpirun(opscope):
    mpirun = [
        "mpirun",
        "--allow-run-as-root",
        "--oversubscribe",
        "-x",
        "GLOO_SOCKET_IFNAME=lo",
        "--mca",
        "oob_tcp_if_include",
        "lo",
        "-n",
        "3",
    ]
    command = [*mpirun, opscope.path, "run", "-o", "trace", "--", sys.executable, DDP_JOB, "4"]
    done = subprocess.run(
        command, cwd=opscope.directory, capture_output=True, text=True, timeout=300, check=True
    )
    assert (
        done.stderr.count("\nMore: opscope") == 1
        and "3 ranks" in done.stderr
        and "incomplete" not in done.stderr
    )
    assert [row["steps"] for row in opscope.json("ranks", "trace")["rows"]] == [3, 3, 3]


def test_two_groups_that_interleave_with_sends_between(opscope, tmp_path):
    (tmp_path / "job.py").write_text("""
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
rank, tensor = dist.get_rank(), torch.ones(4)
first, second = dist.new_group([0, 1]), dist.new_group([0, 1, 2])
dist.barrier()
for _ in range(3):
    if rank == 0: dist.send(tensor, 2, second)
    if rank == 2: dist.recv(tensor, 0, second)
    if rank == 1: time.sleep(0.2)
    order = {0: [(first, 1), (second, 100)], 1: [(second, 100), (first, 1)], 2: [(second, 100)]}[rank]
    works = [dist.all_reduce(torch.ones(size), group=group, async_op=True) for group, size in order]
    for work in works: work.wait()
dist.all_gather([torch.ones(4) for _ in range(3)], tensor, second)
dist.broadcast(tensor, 0, second)
dist.destroy_process_group()
time.sleep(0.2)  # gloo's threads abort if they outlast Python: PyTorch's issue 190489
""")
    opscope("run", "-o", "trace", "--", *torchrun(3), "job.py", env=LOOPBACK)
    answer = opscope.json("ranks", "trace")
    figures = {(row["group"], row["name"]): (row["count"], row["bytes"]) for row in answer["collectives"]}
    assert figures == {
        ("0", "barrier"): (1, None),
        ("1", "all_reduce"): (3, 24),
        ("2", "all_reduce"): (3, 3600),
        ("2", "all_gather"): (1, 48),
        ("2", "broadcast"): (1, 48),
    }
    assert answer["unmatched"] == 0 and answer["rows"][1]["last_arrivals"] >= 6


@pytest.mark.parametrize("call", ["all_reduce(torch.ones(4))", "broadcast(torch.ones(4), 1)"])
def test_ranks_that_begin_to_record_at_different_steps_are_not_matched_by_number(
    opscope, run_with_package, tmp_path, call
):
    (tmp_path / "job.py").write_text(f"""
import contextlib, time, opscope, torch, torch.distributed as dist
dist.init_process_group("gloo")
rank = dist.get_rank()
with contextlib.ExitStack() as stack:
    for index in range(24):
        if index == (2, 0)[rank]: stack.enter_context(opscope.record("trace"))
        with opscope.step(index):
            time.sleep(0.01 + index % 5 / 500 + (0.04 if rank == 1 else 0))
            dist.{call}
dist.destroy_process_group()
time.sleep(0.2)
""")
    command = [str(word) for word in (*torchrun(2), "job.py")]
    run_with_package(
        f"import os, subprocess; subprocess.run({command}, env=os.environ | {LOOPBACK}, check=True)"
    )
    answer = opscope.json("ranks", "trace")
    if call.startswith("broadcast"):
        assert answer["straggler"] is None and "could not be matched" in answer["message"]
        return
    assert answer["straggler"] == 1
    assert answer["rows"][1]["wait_ns"] < 0.2 * answer["rows"][0]["wait_ns"]
    assert answer["rows"][1]["late_ns"] == pytest.approx(40e6, rel=0.25)


RANK_PROGRAM = """
    for (int step = 0; step < 3; ++step) {
      opscope::Step scope{step};
      const opscope_collective_info info{sizeof info, "all_reduce", "0", 3, 0, step, 8};
      const opscope_collective collective = opscope_collective_begin(&info);
      usleep(100'000);
      if (step == 2 && getenv("DIES")) raise(SIGKILL);
      opscope_collective_end(collective);
    }"""


def test_a_killed_and_a_duplicate_rank_are_named(opscope, compile_program):
    program = compile_program(RANK_PROGRAM)
    opscope(
        "run",
        "-o",
        "trace",
        "--",
        "sh",
        "-c",
        f"for rank in 0 2 2; do RANK=$rank {program} & done; DIES=1 RANK=1 {program}; wait",
    )
    answer = opscope.json("ranks", "trace")
    assert (answer["failed_ranks"], answer["duplicate_ranks"], answer["missing_ranks"]) == ([1], [2], [])
    assert [(row["rank"], row["collectives"]) for row in answer["rows"]] == [(0, 2), (1, 2)]
    notes = " ".join(answer["quality"]["notes"])
    assert "rank 1: process" in notes and "are both rank 2" in notes


def test_a_restart_is_a_new_attempt_and_no_duplicate(opscope, compile_program):
    both = "RANK=0 {0} & RANK=1 {0}; wait".format(compile_program(RANK_PROGRAM))
    opscope("run", "-o", "trace", "--", "sh", "-c", f"{both}; {both}")
    answer = opscope.json("ranks", "trace")
    assert (answer["duplicate_ranks"], answer["matched"], answer["unmatched"]) == ([], 6, 0)


def test_imported_traces(opscope, shared_traces):
    dlrm = opscope.json("ranks", shared_traces / "kineto-cuda/param_dlrm_8rank")
    assert (dlrm["matched_by"], dlrm["matched"], dlrm["straggler"], dlrm["rows"][7]["last_arrivals"]) == (
        "order",
        8,
        None,
        5,
    )
    assert dlrm["alignment_error_ns"] <= 7000 and "matched by order and name" in dlrm["notes"][0]
    sampled = opscope.json("ranks", shared_traces / "kineto-cuda/hta_2rank_sampled")
    assert (sampled["matched_by"], sampled["matched"], sampled["straggler"]) == (
        None,
        0,
        None,
    ) and "was refused" in sampled["notes"][0]
    ascend = opscope.json("ranks", shared_traces / "ascend-torch_npu/level1_2rank")
    assert (ascend["matched_by"], ascend["matched"], ascend["collectives"][0]["group"]) == (
        "sequence",
        4,
        "586",
    )
    assert "only one rank" in opscope("ranks", shared_traces / "kineto-cuda/tl_h100_bert").stdout


@pytest.mark.parametrize("every", [1, 2])
def test_a_wait_between_steps_counts_and_steps_with_no_collective_do_not(opscope, compile_program, every):
    program = compile_program(f"""
        opscope::instant("ready");
        puts("ready");
        fflush(stdout);
        long long begin_ns = 0;
        if (scanf("%lld", &begin_ns) != 1) return 1;
        for (int step = 0; step < 20; ++step) {{
          const int64_t began_ns = begin_ns + step * 60'000'000LL;
          const auto until = [&](int ms) {{
            while (opscope_now_ns() < began_ns + ms * 1'000'000) usleep(200);
          }};
          {{ OPSCOPE_SCOPE_KIND(opscope::Kind::data, "load"); until(*getenv("RANK") == '1' ? 45 : 5); }}
          opscope::Step scope{{step}};
          if (step % {every} != 0) {{ until(60); continue; }}
          const opscope_collective_info info{{sizeof info, "all_reduce", "0", 3, 0, step / {every}, 8}};
          const opscope_collective collective = opscope_collective_begin(&info);
          until(60);
          opscope_collective_end(collective);
        }}""")
    shared = {"OPSCOPE_OUTPUT": "trace", "JOB_ID": "one"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    ranks = [
        subprocess.Popen([program], cwd=opscope.directory, env={**shared, "RANK": rank}, **pipes)
        for rank in "012"
    ]
    assert [rank.stdout.readline() for rank in ranks] == ["ready\n"] * 3
    begin_ns = time.monotonic_ns()
    for rank in ranks:
        print(begin_ns, file=rank.stdin, flush=True)
    for rank in ranks:
        rank.communicate()
    assert [rank.returncode for rank in ranks] == [0, 0, 0]
    answer = opscope.json("ranks", "trace")
    assert (answer["straggler"], answer["cause"]["part"], answer["cause"]["scope"]) == (1, "data", "load")
