"""Steps that the program states itself."""

from __future__ import annotations

import operator
import sys
import warnings

from . import _recorder

_FORWARD_START, _BACKWARD_END = 1, 2


class step:
    """One iteration. It takes the place of the steps that opscope would find by itself.

    `with opscope.step():` counts from 0, or goes on from the last index that was given. Steps are compared
    only within a label, and warm-up steps stay out of medians. The first step that gives no index is one.
    """

    _next_index = 0

    def __init__(self, index: int | None = None, label: str = "", *, warmup: bool | None = None) -> None:
        self._awaits_entry = False
        if not isinstance(label, str):
            raise TypeError(f"a step's label must be a str, not {type(label).__name__}")
        self._index = None if index is None else operator.index(index)
        self._label, self._warmup = label, warmup
        self._handle = 0
        self._awaits_entry = True

    def __enter__(self) -> step:
        self._awaits_entry = False
        self.index = step._next_index if self._index is None else self._index
        step._next_index = self.index + 1
        warmup = self._index is None and self.index == 0 if self._warmup is None else bool(self._warmup)
        self._handle = _recorder.step_begin(self.index, self._label, warmup)
        return self

    def __exit__(self, *exception: object) -> None:
        _recorder.step_end(self._handle)

    def __del__(self) -> None:
        if self._awaits_entry:
            warnings.warn("opscope.step records nothing without `with`; see opscope.next_step", stacklevel=2)

    def forward_start(self) -> None:
        """Says that the forward pass begins now. With PyTorch's layers, opscope finds that by itself."""
        _recorder.step_reach(self._handle, _FORWARD_START)

    def backward_end(self) -> None:
        """Says that the backward pass has just ended."""
        _recorder.step_reach(self._handle, _BACKWARD_END)


def next_step() -> None:
    """At the end of a loop's body: ends one step there and begins the next."""
    connection = getattr(sys.modules.get("_opscope_hooks.recording"), "connection", None)
    if connection is not None and connection.steps.hand_over():
        _recorder.step_extend()
    else:
        _recorder.step_mark()


def restart() -> None:
    step._next_index = 0
