"""PyTorch's memory snapshots."""

import pickle

import pytest

MB = 1 << 20
BASE = 0x7F00_0000_0000


def frames(function, line):
    return [
        {"name": "at::empty", "filename": "??", "line": 0},
        {"name": "linear", "filename": "/env/site-packages/torch/nn/functional.py", "line": 5},
        {"name": function, "filename": "/job/model.py", "line": line},
        {"name": "<module>", "filename": "/job/train.py", "line": 9},
    ]


def block(offset, size, stack=()):
    return {
        "address": BASE + offset * MB,
        "size": size * MB,
        "state": "active_allocated",
        "frames": list(stack),
    }


def event(action, offset, size, stack=()):
    return {"action": action, "addr": BASE + offset * MB, "size": size * MB, "frames": list(stack)}


def freed(offset, size):
    return [event("free_requested", offset, size), event("free_completed", offset, size)]


def snapshot(request_mb=30, timed=True):
    """Two segments, of 20 and 60 MB. Blocks of 4 and 6 MB were there before the history began."""
    events = [
        event("segment_alloc", 100, 60),
        event("alloc", 100, 25, frames("attention", 12)),
        event("alloc", 125, 10, frames("cache", 30)),
        event("alloc", 135, 25, frames("attention", 12)),
        *freed(4, 6),
        *freed(100, 25),
        *freed(135, 25),
        {"action": "oom", "size": request_mb * MB, "device_free": MB, "frames": frames("head", 77)},
    ]
    segments = [
        {"device": 1, "address": BASE, "total_size": 20 * MB, "blocks": [block(0, 4)]},
        {"device": 1, "address": BASE + 100 * MB, "total_size": 60 * MB, "blocks": [block(125, 10)]},
    ]
    times = [{"time_us": 1_700_000_000_000_000 + at // 2} if timed else {} for at in range(len(events))]
    return {"segments": segments, "device_traces": [[], [one | time for one, time in zip(events, times)]]}


@pytest.mark.parametrize("timed", [True, False])
def test_the_peak_by_line_and_the_reserve(opscope, tmp_path, timed):
    (tmp_path / "snap").write_bytes(pickle.dumps(snapshot(timed=timed)))
    answer = opscope.json("memory", "snap")
    (row,) = answer["rows"]
    assert (row["device"], row["allocations"]) == (1, 3)
    assert (row["peak_bytes"], row["earlier_bytes"], row["end_bytes"]) == (70 * MB, 10 * MB, 14 * MB)
    holders = [(at["function"], at["line"], at["bytes"], at["blocks"]) for at in row["holders"]]
    assert holders == [("attention", 12, 50 * MB, 2), ("cache", 30, 10 * MB, 1)]
    end = row["at_end"]
    assert (row["peak_reserved_bytes"], end["stranded_bytes"], end["largest_free_bytes"]) == (
        80 * MB,
        66 * MB,
        25 * MB,
    )
    assert any("no times" in note for note in answer["quality"]["notes"]) != timed
    opscope("convert", "snap", "-o", "snap.optables")
    assert opscope.json("memory", "snap.optables")["rows"] == answer["rows"]


@pytest.mark.parametrize(("request_mb", "advice"), [(30, "expandable_segments"), (90, "less must be held")])
def test_the_request_that_failed(opscope, tmp_path, request_mb, advice):
    (tmp_path / "snap").write_bytes(pickle.dumps(snapshot(request_mb)))
    (failure,) = opscope.json("memory", "snap")["rows"][0]["failures"]
    assert (failure["requested_bytes"], failure["allocated_bytes"]) == (request_mb * MB, 14 * MB)
    assert failure["source"] == {"file": "/job/model.py", "line": 77, "function": "head"}
    assert [frame["function"] for frame in failure["stack"]] == ["<module>", "head", "linear"]
    text = " ".join(opscope("memory", "snap").stdout.split())
    assert text.startswith("Out of memory") and advice in text
    opscope("report", "snap", "-o", "page.html")
    assert (tmp_path / "page.html").stat().st_size > 0


def test_a_freed_block_has_the_rest_that_was_too_small_to_split_off(opscope, tmp_path):
    def exact(action, offset, size):
        return {"action": action, "addr": BASE + offset * MB, "size": size}

    # The first two lie in holes of 10 MB. The third leaves over a megabyte, which is split off.
    sizes = {0: 9 * MB + 1, 10: 9 * MB + 1, 100: 18 * MB + 1}
    events = [exact("alloc", offset, sizes[offset]) for offset in (10, 0, 100)]
    events += [exact("free_requested", offset, sizes[offset]) for offset in (10, 0, 100)]
    segments = [{"address": BASE + offset * MB, "total_size": 20 * MB, "blocks": []} for offset in (0, 100)]
    (tmp_path / "snap").write_bytes(pickle.dumps({"segments": segments, "device_traces": [events]}))
    assert opscope.json("memory", "snap")["rows"][0]["peak_bytes"] == 38 * MB + 512

    last = {"address": BASE + 19 * MB, "size": 1024, "requested_size": 512, "state": "active_allocated"}
    segments = [{"address": BASE, "total_size": 20 * MB, "is_expandable": True, "blocks": [last]}]
    events = [exact(action, 0, 2 * MB) for action in ("alloc", "free_requested")]
    (tmp_path / "npu").write_bytes(pickle.dumps({"segments": segments, "device_traces": [events]}))
    assert opscope.json("memory", "npu")["rows"][0]["peak_bytes"] == 2 * MB + 512 + 1024


def test_an_expandable_segment_that_shrank(opscope, tmp_path):
    events = [event("segment_map", 0, 20), event("segment_map", 20, 20), event("segment_unmap", 10, 30)]
    segment = {"address": BASE, "total_size": 10 * MB, "is_expandable": True, "blocks": []}
    (tmp_path / "snap").write_bytes(pickle.dumps({"segments": [segment], "device_traces": [events]}))
    (row,) = opscope.json("memory", "snap")["rows"]
    assert (row["peak_reserved_bytes"], row["at_end"]["reserved_bytes"], row["peak_bytes"]) == (
        40 * MB,
        10 * MB,
        0,
    )


def test_without_a_history_the_blocks_tell(opscope, tmp_path):
    segment = {
        "address": BASE,
        "total_size": 20 * MB,
        "blocks": [block(0, 4, frames("build", 3)), block(4, 2)],
    }
    (tmp_path / "snap").write_bytes(pickle.dumps({"segments": [segment], "device_traces": [[]]}))
    (row,) = opscope.json("memory", "snap")["rows"]
    assert (row["peak_bytes"], row["earlier_bytes"], row["holders"][0]["line"]) == (6 * MB, 2 * MB, 3)


def test_an_expandable_segments_free_pages_are_not_stranded(opscope, tmp_path):
    blocks = [block(0, 5), block(70, 30)]
    segment = {"address": BASE, "total_size": 100 * MB, "is_expandable": True, "blocks": blocks}
    (tmp_path / "snap").write_bytes(pickle.dumps({"segments": [segment], "device_traces": [[]]}))
    end = opscope.json("memory", "snap")["rows"][0]["at_end"]
    assert (end["stranded_bytes"], end["largest_free_bytes"]) == (25 * MB, 65 * MB)


def test_a_request_that_the_device_had_room_for_met_a_limit(opscope, tmp_path):
    capped = snapshot()
    capped["device_traces"][1][-1]["device_free"] = 70_000 * MB
    (tmp_path / "snap").write_bytes(pickle.dumps(capped))
    assert not opscope.json("memory", "snap")["rows"][0]["failures"][0]["by_fragmentation"]
    assert "set_per_process_memory_fraction" in opscope("memory", "snap").stdout
