"""PyTorch's flight-recorder dumps: real ones under gloo, and made ones in NCCL's form."""

import json
import os
import pickle
import random
import subprocess
import sys

import pytest
from conftest import LOOPBACK, ROOT

GROUPS = {"0": [0, 1, 2, 3], "1": [0, 1], "2": [2, 3], "3": [1, 3], "4": [0, 1]}


@pytest.fixture(scope="module")
def gloo_dumps(tmp_path_factory):
    directory = tmp_path_factory.mktemp("gloo")
    command = [sys.executable, ROOT / "tests/e2e/hung_job.py", directory]
    subprocess.run(command, env=os.environ | LOOPBACK, check=True, timeout=240)
    return directory


def call(group, sequence, name="all_reduce", done=False, sizes=(8,), dtype="Float"):
    is_transfer = name.startswith(("send", "recv"))
    return {
        "pg_id": int(group),
        "process_group": (group, "default_pg" if group == "0" else "undefined"),
        "collective_seq_id": 0 if is_transfer else sequence,
        "p2p_seq_id": sequence if is_transfer else 0,
        "profiling_name": f"nccl:{name}",
        "input_sizes": [list(sizes)],
        "input_dtypes": [dtype],
        "state": "completed" if done else "scheduled",
        "retired": done,
        "is_p2p": is_transfer,
        "timeout_ms": 600_000,
        "frames": [{"name": "sync", "filename": "/job/train.py", "line": 40 + int(group)}],
    }


def dump_of(rank, calls):
    return {
        "version": "2.9",
        "pg_config": {
            name: {"name": name, "desc": "", "ranks": str(ranks)}
            for name, ranks in GROUPS.items()
            if rank in ranks
        },
        "entries": [entry | {"time_created_ns": 10**18 + at} for at, entry in enumerate(calls)],
    }


@pytest.fixture
def status_of(opscope, tmp_path):
    def ask(*calls_by_rank):
        (tmp_path / "dumps").mkdir()
        for rank, calls in enumerate(calls_by_rank):
            if calls is not None:
                dump = dump_of(rank, calls)
                # Each protocol, and JSON, gives the same.
                content = pickle.dumps(dump, rank + 2) if rank != 1 else json.dumps(dump).encode()
                (tmp_path / f"dumps/_dump_{rank}").write_bytes(content)
        return opscope.json("status", "dumps")

    return ask


@pytest.mark.parametrize("form", ["pickle", "json"])
def test_a_rank_that_never_came_under_gloo(opscope, gloo_dumps, form):
    assert opscope.json("status", gloo_dumps / "healthy" / form)["verdicts"] == []
    status = opscope.json("status", gloo_dumps / "absent" / form)
    (verdict,) = status["verdicts"]
    assert status["culprit_ranks"] == verdict["absent_ranks"] == [1]
    assert (verdict["name"], verdict["sequence"], verdict["waiting_ranks"]) == ("all_reduce", 2, [0, 2])
    assert ("absent" in [frame["function"] for frame in verdict["stack"]]) == (form == "pickle")


def test_gloo_counts_a_send_that_it_does_not_list(opscope, gloo_dumps):
    verdicts = opscope.json("status", gloo_dumps / "absent_after_a_send/pickle")["verdicts"]
    # The dumps still hold the earlier hang.
    assert [verdict["absent_ranks"] for verdict in verdicts if verdict["difference"] is None] == [[1], [1]]


def test_a_rank_that_may_wait_in_a_receive_is_no_culprit(opscope, gloo_dumps):
    status = opscope.json("status", gloo_dumps / "waits_in_a_receive/pickle")
    assert status["culprit_ranks"] == []
    assert "Rank 1 sends or receives, which gloo does not list" in status["verdicts"][0]["message"]


def test_a_dump_that_was_taken_earlier_makes_no_culprit(status_of):
    early = [call("0", 1, done=True)]
    late = [*early, call("0", 2, done=True), call("0", 3)]
    status = status_of(late, early, late, late)
    assert status["culprit_ranks"] == [] and "Rank 1's dump is older" in status["verdicts"][0]["message"]


def test_two_jobs_dumps_are_not_one(opscope, gloo_dumps):
    assert (
        "two jobs"
        in opscope("status", gloo_dumps / "healthy/json", gloo_dumps / "absent/json", status=2).stderr
    )


def test_a_dump_that_cannot_be_read_makes_no_culprit(opscope, gloo_dumps, tmp_path):
    for dump in (gloo_dumps / "healthy/pickle").iterdir():
        (tmp_path / dump.name).write_bytes(dump.read_bytes()[: -200 if dump.name == "trace_1" else None])
    status = opscope.json("status", ".")
    assert status["culprit_ranks"] == [] and not status["quality"]["complete"]
    assert "`opscope status .` reads it" in opscope("summary", ".").stdout


def test_ranks_that_called_different_collectives_under_gloo(opscope, gloo_dumps):
    verdicts = opscope.json("status", gloo_dumps / "other_operation/pickle")["verdicts"]
    (verdict,) = [verdict for verdict in verdicts if verdict["difference"] == "operation"]
    assert [(at["name"], at["ranks"]) for at in verdict["variants"]] == [
        ("all_reduce", [0, 1]),
        ("broadcast", [2]),
    ]


def test_a_wait_is_followed_through_groups_and_transfers(opscope, status_of):
    status = status_of([call("1", 7)], [call("3", 2, "recv 0<-1")], [call("2", 4, done=True)], [call("2", 5)])
    assert status["culprit_ranks"] == [2]
    assert status["verdicts"][0]["message"].startswith(
        "Rank 2 never entered all_reduce #5 of group 2; rank 3 waited there at train.py:42."
    )
    assert [verdict["peer"] for verdict in status["verdicts"]] == [None, None, 3]
    assert opscope("status", "dumps").stdout.startswith("Culprit: rank 2\n")
    for verb, name in (("convert", "out.optables"), ("export --to chrome", "out.json")):
        opscope(*verb.split(), "dumps", "-o", name)
        assert opscope.json("status", name)["verdicts"] == status["verdicts"]
    assert opscope.rows("ops", trace="dumps")["all_reduce"]["count"] == 1


@pytest.mark.parametrize(
    ("odd", "difference"),
    [({"sizes": (9,)}, "sizes"), ({"dtype": "Half"}, "types"), ({"name": "broadcast"}, "operation")],
)
def test_the_rank_that_differs_is_the_culprit(status_of, odd, difference):
    status = status_of(*[[call("0", 3, **(odd if rank == 2 else {})), call("0", 4)] for rank in range(4)])
    (verdict,) = status["verdicts"]
    assert (verdict["difference"], verdict["sequence"], status["culprit_ranks"]) == (difference, 3, [2])


def test_sizes_may_differ_in_an_all_to_all_and_shapes_anywhere(status_of):
    calls = [
        [call("0", 3, "all_to_all", sizes=(rank,)), call("0", 4, sizes=(2, 4) if rank else (8,))]
        for rank in range(4)
    ]
    status = status_of(*calls)
    assert [verdict["difference"] for verdict in status["verdicts"]] == [None] and status[
        "culprit_ranks"
    ] == []


def test_two_groups_in_different_orders(status_of):
    status = status_of([call("1", 1), call("4", 1)], [call("4", 1), call("1", 1)], [], [])
    assert [verdict["difference"] for verdict in status["verdicts"]] == ["order", "order"]
    assert status["culprit_ranks"] == []


def test_a_rank_that_cannot_finish_what_others_did(status_of):
    others = [call("0", 1, done=True), call("0", 2)]
    status = status_of(others, others, others, [call("0", 1), call("0", 2)])
    assert status["culprit_ranks"] == [3] and status["verdicts"][0]["finished_ranks"] == [0, 1, 2]


def test_a_rank_that_left_no_dump(status_of):
    status = status_of([call("0", 9)], None, [call("0", 9)], [call("0", 9)])
    assert status["culprit_ranks"] == status["verdicts"][0]["unseen_ranks"] == [1]


def gloo_call(group, sequence, ms, name="all_reduce", retired=True):
    return call(group, sequence) | {
        "profiling_name": f"gloo:{name}",
        "retired": retired,
        "timeout_ms": 1500,
        "time_created_ns": 10**18 + ms * 10**6,
    }


START = gloo_call("0", 1, 0, "barrier")
WORLD, SUBGROUP = gloo_call("0", 2, 5), gloo_call("1", 1, 5)
BROADCAST, AFTER = gloo_call("0", 2, 5, "broadcast"), gloo_call("0", 3, 6)


@pytest.mark.parametrize(
    ("calls_by_rank", "culprits", "calls_named"),
    [
        # Healthy: one dump was taken a moment before its last call was marked.
        ([[WORLD], [WORLD | {"retired": False}], [WORLD]], [], []),
        # Ranks 1 and 2 wait in a subgroup that rank 3 never used.
        ([[WORLD], [SUBGROUP], [SUBGROUP], []], [3], [("0", 2)]),
        # The same, where the last rank left no dump.
        ([[WORLD], [SUBGROUP], [SUBGROUP]], [], [("0", 2)]),
        # All passed the barrier, and wait in a subgroup for the rank that left no dump.
        ([None, [SUBGROUP], [SUBGROUP], [SUBGROUP]], [0], [("1", 1)]),
        # Rank 1 stops after a broadcast.
        ([[BROADCAST, AFTER], [BROADCAST], [BROADCAST, AFTER]], [1], [("0", 3)]),
        # Rank 2 may still be in it, with rank 1.
        ([[BROADCAST, AFTER], None, [BROADCAST], [BROADCAST, AFTER]], [], [("0", 3)]),
    ],
)
def test_a_call_that_gloo_retired_may_have_timed_out(opscope, tmp_path, calls_by_rank, culprits, calls_named):
    for rank, calls in enumerate(calls_by_rank):
        if calls is not None:
            dump = {"version": "2.10", "pg_config": {}, "entries": [START, *calls]}
            (tmp_path / f"rank_{rank}").write_bytes(pickle.dumps(dump))
    status = opscope.json("status", ".")
    assert status["culprit_ranks"] == culprits
    assert [(verdict["group"], verdict["sequence"]) for verdict in status["verdicts"]] == calls_named


class MakesDirectory:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("protocol", range(6))
def test_a_pickle_that_names_code_is_refused(opscope, tmp_path, protocol):
    (tmp_path / "dump").write_bytes(pickle.dumps(dump_of(0, []) | {"x": MakesDirectory()}, protocol))
    message = opscope("status", "dump", status=2).stderr
    assert ("names code" if protocol >= 2 else "not a trace") in message and not (tmp_path / "ran").exists()


def test_cut_foreign_and_endless_pickles(opscope, tmp_path):
    entry = call("0", 1) | {"time_created_ns": 1, "input_sizes": [[1] * 3000] * 3000}
    for content, words in [
        (pickle.dumps(dump_of(0, [call("0", 1)]))[:-20], "cut short"),
        (json.dumps(dump_of(0, [call("0", 1)])).encode()[:-20], "cut short"),
        (pickle.dumps({"weights": [1.5]}), "no flight-recorder dump"),
        (pickle.dumps(dump_of(0, []) | {"entries": [entry] * 3000}), "repeats its objects"),
    ]:
        (tmp_path / "dump").write_bytes(content)
        assert words in opscope("status", "dump", status=2).stderr


def long_calls(order, count):
    """Calls of a few forms in two groups. Some share their objects, as PyTorch's do."""
    sequences, calls = {"0": 0, "1": 0}, []
    for _ in range(count):
        group = order.choice("001")
        sequences[group] += 1
        name, size = order.choice([("all_reduce", 8), ("all_reduce", 70_000), ("broadcast", 300)])
        calls.append(call(group, sequences[group], name, done=True, sizes=(size,)))
    return calls


@pytest.mark.parametrize("seed", range(8))
def test_finished_calls_that_are_passed_over_change_no_answer(opscope, tmp_path, seed):
    """JSON is always read whole. In some seeds, a rank has gone far past the call that the others are in."""
    order = random.Random(seed)
    calls = long_calls(order, 1200)
    for form in ("pickle", "json"):
        (tmp_path / form).mkdir()
    stop = order.randrange(900, 1100)
    for rank in range(4):
        own = [dict(entry) for entry in calls if rank in GROUPS[entry["process_group"][0]]]
        place = sum(rank in GROUPS[entry["process_group"][0]] for entry in calls[:stop])
        if rank == 0 and seed % 2:
            own[place]["input_sizes"] = [[5]]
        else:
            own = own[:place] + [entry | {"state": "scheduled", "retired": False} for entry in own[place:]]
            own = own[: place + order.randrange(3)]
        dump = dump_of(rank, own)
        if seed % 4 == 3:
            dump["entries"][-1]["frames"] = dump["entries"][500]["frames"]
        else:
            dump = json.loads(json.dumps(dump), object_pairs_hook=interned)
        (tmp_path / f"pickle/_dump_{rank}").write_bytes(pickle.dumps(dump, rank + 2))
        (tmp_path / f"json/_dump_{rank}").write_text(json.dumps(dump))
    for verb in ("status", "ops"):
        assert opscope.json(verb, "pickle") == opscope.json(verb, "json")
    opscope("convert", "pickle", "-o", "stored.optables")
    assert opscope.json("status", "stored.optables")["verdicts"] == opscope.json("status", "json")["verdicts"]


def interned(value):
    """PyTorch pickles each text once."""
    if isinstance(value, str):
        return sys.intern(value)
    if isinstance(value, list) and value and isinstance(value[0], tuple):
        return {sys.intern(key): interned(item) for key, item in value}
    return [interned(item) for item in value] if isinstance(value, list) else value
