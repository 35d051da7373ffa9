"""A trace that is read in pieces gives the answers of a whole read."""

import subprocess
import sys

import pytest
from conftest import BUILD, ROOT, differences

QUESTIONS = [
    ["summary"],
    ["ops"],
    ["ops", "--by", "shape"],
    ["ops", "--by", "module"],
    ["tasks", "--by", "shape"],
    ["steps"],
    ["ranks"],
]
SELECTIONS = [[], ["--steps", "40:90"], ["--steps", "299"], ["--time", "30ms:70ms"], ["--step-scope", "iteration"]]


def record_tangle(opscope, seed, *flags, killed=False):
    """A small pool makes small blocks, and so many places to cut at."""
    job = [BUILD / "tests/tangled_job", seed, 300, *["killed"] * killed]
    opscope("run", "-q", "-o", "trace", "--pool-size", "256KB", "--on-full", "wait", *flags, "--", *job, status=None)


def assert_same_in_pieces(opscope, questions, selections, sizes, trace="trace"):
    for question in questions:
        for selection in selections:
            whole = opscope.json(*question, trace, *selection)
            for size in sizes:
                pieces = opscope.json(*question, trace, *selection, env={"OPSCOPE_PIECE_EVENTS": str(size)})
                assert differences(whole, pieces) == [], (question, selection, size)


@pytest.mark.parametrize(("seed", "killed"), [(1, False), (2, True)])
def test_scopes_and_launches_that_cross_windows_count_once(opscope, seed, killed):
    record_tangle(opscope, seed, killed=killed)
    assert opscope.rows("tasks")["gemm"]["count"] > 3000
    assert_same_in_pieces(opscope, QUESTIONS, SELECTIONS, [500, 7000])
