"""Comparing runs."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ._native import native
from ._reading import PrintedDict, StrPath, Trace
from ._reading import open as open_trace
from ._recorder import Error

if TYPE_CHECKING:
    from ._reader import Comparison, OpenTrace

Runs = Trace | StrPath | Iterable[Trace | StrPath]


class Diff(PrintedDict):
    """The JSON of `opscope diff`, as a dict. It prints as its table."""

    def __init__(self, comparison: Comparison) -> None:
        super().__init__(json.loads(comparison.text("json", 0)))
        self._comparison = comparison

    def text(self, top: int = 15) -> str:
        return self._comparison.text("table", top).rstrip("\n")

    def markdown(self, top: int = 15) -> str:
        return self._comparison.text("markdown", top)

    def report(self, path: StrPath) -> None:
        native().write_file(os.fsencode(path), self._comparison.text("html", 0))


def _opened(name: str, runs: Runs) -> list[OpenTrace]:
    listed = [runs] if isinstance(runs, (Trace, str, os.PathLike)) else list(runs)
    if not listed:
        raise Error(f"{name}: give at least one run")
    return [(run if isinstance(run, Trace) else open_trace(run))._trace for run in listed]


def diff(base: Runs, new: Runs, *, paired: bool = False, fail_above: float | None = None) -> Diff:
    """Each side is a trace or a path, or several, one for each run. `fail_above` is a percentage."""
    if fail_above is not None and not (math.isfinite(fail_above) and fail_above >= 0):
        raise Error(f"fail_above: {fail_above} is not a percentage, such as 5")
    sides = _opened("base", base), _opened("new", new)
    if paired and len(sides[0]) != len(sides[1]):
        raise Error("paired: give as many new runs as base runs")
    return Diff(native().compare(*sides, paired, None if fail_above is None else fail_above / 100))
