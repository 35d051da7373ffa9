"""The two promises: stored traces open to the same answers, and nothing that programs rely on goes away."""

import gzip
import json
import re
import sys

import pytest
from conftest import ROOT, differences

sys.path.insert(0, str(ROOT / "tests/compat"))
import surface


def cut_to(stored, now):
    """`now` without the fields that have been added since."""
    if isinstance(stored, dict) and isinstance(now, dict):
        return {
            key: stored[key] if key in surface.FREE_TO_CHANGE else cut_to(stored[key], now[key])
            for key in stored
            if key in now
        }
    if isinstance(stored, list) and isinstance(now, list) and len(stored) == len(now):
        return list(map(cut_to, stored, now))
    return now


@pytest.mark.parametrize("in_windows", [False, True], ids=["whole", "in windows"])
@pytest.mark.parametrize("trace", surface.TRACES, ids=str)
def test_a_stored_trace_gives_its_stored_answers(trace, in_windows, monkeypatch):
    if in_windows:
        monkeypatch.setenv("OPSCOPE_PIECE_EVENTS", "500")
    stored = json.loads(gzip.decompress(surface.stored_answers(trace).read_bytes()))
    assert stored["summary"]["quality"]["events"] > 0
    assert differences(stored, cut_to(stored, surface.answers_of(trace))) == []


def test_each_format_version_has_stored_traces():
    newest = int(re.search(r"kVersion = (\d+)", (ROOT / "src/format/layout.hpp").read_text())[1])
    assert {trace.parts[0] for trace in surface.TRACES} == {f"v{number + 1}" for number in range(newest)}


@pytest.mark.parametrize("name", surface.LISTS)
def test_nothing_is_removed_or_changed_and_all_is_listed(name):
    stored, now = surface.stored_lines(name), surface.LISTS[name]()
    assert sorted(stored - now) == [], "programs may rely on these"
    assert sorted(now - stored) == [], "run tests/compat/surface.py to add these"
