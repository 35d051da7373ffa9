"""Finds the record_function ranges in which a coroutine waits, and which therefore do not nest."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from types import CodeType, FrameType, ModuleType
from typing import Any

from .compiler import hide_from_dynamo
from .splice import definition_of, without_a_frame

_WAITS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_PAUSES = (ast.Await, ast.AsyncFor, ast.AsyncWith, ast.Yield)


@functools.lru_cache(maxsize=1024)
def _may_pause(code: CodeType, line: int) -> bool:
    """Whether the `with` statement on that line may. Without its source, it may."""
    # The file may have become anything since it was imported.
    with contextlib.suppress(Exception):
        for node in ast.walk(definition_of(code)):
            if isinstance(node, ast.With) and node.lineno <= line <= node.items[-1].context_expr.lineno:
                return any(
                    isinstance(inner, _PAUSES) or getattr(inner, "is_async", False)
                    for inner in ast.walk(node)
                )
    return True


def waits_in_range(frame: FrameType | None) -> bool:
    """`frame` enters a range: for itself, or for its user, as a `contextmanager` or an `__enter__` does."""
    if frame is not None and frame.f_code.co_flags & inspect.CO_GENERATOR:
        frame = frame.f_back
        if frame is None or "enter" not in frame.f_code.co_name:
            return False
    if frame is not None and "enter" in frame.f_code.co_name and not frame.f_code.co_flags & _WAITS:
        return waits_in_range(frame.f_back)
    if frame is None or not frame.f_code.co_flags & _WAITS:
        return False
    return _may_pause(frame.f_code, frame.f_lineno)


def watch_awaits(torch: ModuleType, plan: Callable[[bool], None]) -> None:
    """`plan` is told whether the range that begins on this thread is such a one."""
    original = torch.autograd.profiler.record_function.__enter__
    # Every event loop sets them for its thread. A look at the frames costs more than the range does.
    loop_hooks = sys.get_asyncgen_hooks

    def enter(self: Any) -> Any:
        if loop_hooks()[0] is None or not waits_in_range(sys._getframe().f_back):
            return original(self)
        try:
            plan(True)
            return original(self)
        finally:
            plan(False)

    hide_from_dynamo(torch, waits_in_range, with_callees=True)
    torch.autograd.profiler.record_function.__enter__ = without_a_frame(original, enter)
