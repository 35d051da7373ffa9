"""Which collectives are one and the same: groups that share a name, and collectives that have no number."""

import json
import re
import sys

import pytest
from conftest import LOOPBACK, ROOT, STAND_IN_FLAGS, eventually, torchrun

KERNEL = "ncclDevKernel_AllReduce_Sum"


class KinetoRank:
    """One rank's trace, as torch.profiler writes it. Times are in microseconds."""

    def __init__(self, rank, ahead=0):
        self.rank, self.ahead, self.events = rank, ahead, []

    def add(self, category, name, start, end, arguments, place=(1, 1)):
        times = {"ts": 1_000_000 + self.ahead + start, "dur": end - start}
        where = {"pid": place[0], "tid": place[1]}
        self.events.append({"ph": "X", "cat": category, "name": name, "args": arguments, **times, **where})

    def kernel(self, start, end, name=KERNEL, **arguments):
        self.add("kernel", name, start, end, {"device": 0, "stream": 7, **arguments}, (0, 7))

    def numbered(self, number, start, end, name="0", members="[0, 1]", size=2, is_launched_here=True):
        described = {
            "Collective name": "allreduce",
            "Process Group Name": name,
            "Process Group Ranks": members,
            "Group size": size,
            "Seq": number,
        }
        self.add("cpu_op", "record_param_comms", start - 9, start - 1, described)
        self.add("user_annotation", "nccl:all_reduce", start - 8, start - 2, {})
        link = {"correlation": len(self.events)}
        thread = 1 if is_launched_here else 2
        self.add("cuda_runtime", "cudaLaunchKernelExC", start - 6, start - 4, link, (1, thread))
        self.kernel(start, end, **link, **(described if is_launched_here else {}))


@pytest.fixture
def match(opscope, tmp_path):
    def answer(ranks):
        (tmp_path / "kineto").mkdir()
        for own in ranks:
            trace = {"schemaVersion": 1, "distributedInfo": {"rank": own.rank}, "traceEvents": own.events}
            (tmp_path / f"kineto/{own.rank}.json").write_text(json.dumps(trace))
        return opscope.json("ranks", "kineto")

    return answer


def counts_of(answer):
    return {(row["group"], row["name"]): row["count"] for row in answer["collectives"]}


def tally(answer):
    return answer["matched_by"], answer["matched"], answer["matched_by_order"], answer["unmatched"]


def with_numbered_start(ahead=0):
    ranks = [KinetoRank(0), KinetoRank(1, ahead)]
    for own in ranks:
        for number in range(3):
            own.numbered(number, 1000 * number, 1000 * number + 500)
    return ranks


def test_kinetos_subgroups_of_one_name_are_told_apart_by_their_members(match):
    ranks = [KinetoRank(rank) for rank in range(4)]
    for own in ranks:
        own.numbered(0, 0, 100, "0", "[0, 1, 2, 3]", 4)
        own.numbered(0, 200, 300, "2", "[0, 1, 2, 3]", 4)
        for number in range(1, 4):
            start = 1000 * number + (0 if own.rank < 2 else 400)
            own.numbered(number, start, start + 100, "1", "[0, 1]" if own.rank < 2 else "[2, 3]")
    answer = match(ranks)
    assert counts_of(answer) == {
        ("0", "allreduce"): 1,
        ("2", "allreduce"): 1,
        ("1 [0, 1]", "allreduce"): 3,
        ("1 [2, 3]", "allreduce"): 3,
    }
    assert [(row["wait_ns"], row["clock_offset_ns"]) for row in answer["rows"]] == [(0, 0)] * 4


def test_subgroups_of_one_name_whose_members_are_not_listed_are_not_merged(match):
    ranks = [KinetoRank(rank) for rank in range(6)]
    for own in ranks:
        own.numbered(0, 0, 100, "1", "[]", 3)
    answer = match(ranks)
    assert (answer["matched"], answer["unmatched"]) == (0, 6)


# Gives the two halves of the job one name, as split_group does in PyTorch 2.6 to 2.9, where it needs NCCL.
SPLIT = """
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
rank = dist.get_rank()
c10d = dist.distributed_c10d
halves = [dist.new_group([0, 1]), dist.new_group([2, 3])]
half = halves[rank // 2]
half._set_group_name("split")
c10d._world.pg_names[half] = "split"
for _ in range(2 if rank < 2 else 5):
    dist.all_reduce(torch.ones(1), group=half)
"""


def test_recorded_subgroups_of_one_name_are_told_apart(opscope, tmp_path):
    (tmp_path / "job.py").write_text(SPLIT + "dist.barrier()\ndist.destroy_process_group()\n")
    opscope("run", "-o", "trace", "--", *torchrun(4), "job.py", env=LOOPBACK)
    answer = opscope.json("ranks", "trace")
    assert counts_of(answer) == {
        ("0", "barrier"): 1,
        ("split [0, 1]", "all_reduce"): 2,
        ("split [2, 3]", "all_reduce"): 5,
    }
    assert answer["unmatched"] == 0


def test_a_hang_in_one_subgroup_is_not_blamed_on_its_sibling(opscope, tmp_path):
    hang = "if rank == 2: dist.all_reduce(torch.ones(1), group=half)\ntime.sleep(600)\n"
    (tmp_path / "job.py").write_text(SPLIT + hang)

    def last_verdicts():
        done = opscope("status", "trace", "--format", "json", status=None)
        answer = json.loads(done.stdout) if done.returncode == 0 else {"processes": []}
        entered = sorted(group["entered"] for own in answer["processes"] for group in own["collectives"])
        return entered == [1, 1, 4, 5] and answer["verdicts"]

    with opscope.job("--", *torchrun(4), "job.py", env=LOOPBACK):
        [verdict] = eventually(last_verdicts)
    assert (verdict["group"], verdict["sequence"]) == ("split [2, 3]", 5)
    assert (verdict["waiting_ranks"], verdict["absent_ranks"]) == ([2], [3])


@pytest.mark.parametrize("name", [KERNEL, "void vllm::cross_device_reduce_1stage<half, 2>"])
def test_kernels_with_no_number_are_matched_beside_those_with_one(match, name):
    ranks = with_numbered_start(ahead=70_000)
    for own in ranks:
        for place in range(5, 10):
            own.kernel(1000 * place + 300 * own.rank, 1000 * place + 500, name)
    answer = match(ranks)
    assert tally(answer) == ("sequence", 8, 5, 0)
    assert [row["wait_ns"] for row in answer["rows"]] == [5 * 300_000, 0]
    assert "5 of the 8 collectives" in answer["notes"][0]


def test_a_collective_launched_from_another_thread_counts_once_with_its_kernels_times(match):
    ranks = with_numbered_start()
    for own in ranks:
        for number in range(3, 8):
            own.numbered(number, 1000 * number, 1000 * number + 500, is_launched_here=False)
    answer = match(ranks)
    assert [(row["collectives"], row["communication_ns"]) for row in answer["rows"]] == [(8, 8 * 500_000)] * 2
    assert tally(answer) == ("sequence", 8, 5, 0)


@pytest.mark.parametrize("period", [30, 1000])
@pytest.mark.parametrize("last", [20, 21], ids=["fewer", "as many"])
def test_a_rank_that_lacks_its_first_kernel_is_not_matched_one_place_off(match, period, last):
    ranks = with_numbered_start()
    for own, places in zip(ranks, (range(20), range(1, last))):
        for place in places:
            own.kernel(5000 + period * place, 5010 + period * place)
        for place in range(4):
            own.kernel(50_000 + 1000 * place, 50_500 + 1000 * place, "ncclDevKernel_AllGather")
    answer = match(ranks)
    assert counts_of(answer) == {("0", "allreduce"): 3, ("", "ncclDevKernel_AllGather"): 4, ("", KERNEL): 19}
    assert [row["wait_ns"] for row in answer["rows"]] == [0, 0]


def test_a_rank_that_lacks_its_last_kernels_keeps_the_others_that_can_be_tested(match):
    ranks = with_numbered_start()
    for own in ranks:
        for place in range(10 - 2 * own.rank):
            own.kernel(5000 + 100 * place, 5010 + 100 * place)
            own.kernel(5050 + 100 * place, 5060 + 100 * place, "ncclDevKernel_Broadcast")
    answer = match(ranks)
    assert counts_of(answer) == {("0", "allreduce"): 3, ("", KERNEL): 8}
    assert answer["unmatched"] == 2 + 10 + 8


@pytest.mark.parametrize(("ahead", "verdict"), [(0, (19, "too-few-steps")), (70_400, (0, "not-matched"))])
def test_clocks_are_not_fitted_to_hide_that_a_rank_has_fewer(match, ahead, verdict):
    ranks = [KinetoRank(0), KinetoRank(1, ahead)]
    for own in ranks:
        for place in range(own.rank, 20):
            own.kernel(1000 * place, 1000 * place + 500)
    answer = match(ranks)
    assert (answer["matched"], answer["reason"]) == verdict


def test_kernels_that_may_be_sends_are_not_taken_for_collectives(match):
    ranks = with_numbered_start()
    for own in ranks:
        for place in range(5, 10):
            own.kernel(1000 * place, 1000 * place + 500, "ncclDevKernel_SendRecv")
    answer = match(ranks)
    assert (answer["matched"], answer["unmatched"]) == (3, 10)


def test_recorded_replays_and_launches_from_another_thread_count_once(opscope, compile_program, stand_in):
    # A long first kernel holds both ranks' streams back until one moment, so their collectives end together.
    body = f"""
        int64_t number = 0;
        const auto all_reduce = [&](auto launch) {{
          const opscope_collective_info info{{sizeof info, "all_reduce", "0", 2, OPSCOPE_COLLECTIVE_ON_DEVICE,
                                             number++, 64}};
          const opscope_collective collective = opscope_collective_begin(&info);
          launch();
          opscope_collective_end(collective);
        }};
        const auto kernel = [] {{ stand_in_launch("{KERNEL}", 20'000'000, 1); }};
        stand_in_begin_capture(1);
        all_reduce(kernel);
        const uintptr_t graph = stand_in_end_capture(1);
        stand_in_launch("start", 1'000'000'000, 1);
        stand_in_launch("wait", atoll(getenv("START_NS")) - stand_in_stream_time_ns(1), 1);
        for (int round = 0; round < 3; ++round) {{
          all_reduce(kernel);
          all_reduce([&] {{ std::thread(kernel).join(); }});
          stand_in_launch_graph(graph, 1);
        }}
        stand_in_synchronize();"""
    program = compile_program(body, flags=STAND_IN_FLAGS, more_headers=["stand_in.h"])
    start = "import time; print(time.monotonic_ns() + 4 * 10**9)"
    both = f"export START_NS=$({sys.executable} -c '{start}'); RANK=0 {program} & RANK=1 {program}; wait"
    opscope("run", "-o", "trace", "--", "sh", "-c", both, env=stand_in)
    answer = opscope.json("ranks", "trace")
    assert counts_of(answer) == {("0", "all_reduce"): 3, ("", KERNEL): 6}
    assert tally(answer) == ("sequence", 9, 6, 0)


def test_every_c10d_operator_of_this_pytorch_is_recorded_or_left_out_on_purpose():
    torch = pytest.importorskip("torch")
    names = {schema.name for schema in torch._C._jit_get_all_schemas() if schema.name.startswith("c10d::")}
    recorded = re.findall(r'\{"(\w+)", "\w+", \d\}', (ROOT / "adapters/torch/collectives.cpp").read_text())
    between_two_ranks = {"send", "recv_", "recv_any_source_"}
    within_one_rank = {"check_for_nan"}
    assert "c10d::allreduce_" in names
    assert {name.split("::")[1] for name in names} - between_two_ranks - within_one_rank <= set(recorded)
