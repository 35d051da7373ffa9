"""A step begins with a call of a jitted function, and lasts until the next.

A call returns before its work is done. So the time that counts as compute is that in the call, in a wait for
a result, and until a moment at which the last call is seen to be still running. One that ends unseen is taken
to last as long as its operators did in the fastest of its detailed steps.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import time
import weakref
from types import ModuleType
from typing import Any

from ... import implied, recorder
from .budget import Budget, is_light_mode
from .functions import Functions
from .operators import Session

_LEAST_OVERLAP_NS = 200_000
_MOST_RELEARNT = 4  # as each time takes detailed steps beyond the budget
_DRAIN = b"(waiting for queued calls)"


class _Step:
    """A thread's open step, which ends with the thread at the latest."""

    def __init__(self) -> None:
        self.handle = 0
        self._end = recorder.library().opscope_step_end_at_last_event

    def end_at_last_event(self) -> None:
        handle, self.handle = self.handle, 0
        self._end(handle)

    __del__ = end_at_last_event


class _Thread(threading.local):
    is_busy = False  # in a call or a wait
    name = b""  # of the last call
    result: weakref.ref[Any] | None = None  # one array of the last call's, until that is known to be ready
    seen_ns = 0
    due_ns = 0  # when the last call is expected to end
    queued = 0  # calls since the last wait that began while the one before was running
    has_drained = False

    def __init__(self) -> None:
        self.step = _Step()


class Calls:
    def __init__(self, jax: ModuleType, array: type, functions: Functions) -> None:
        self._jax, self._array, self._functions = jax, array, functions
        self._is_outside_traces = sys.modules["jax._src.core"].trace_state_clean
        self._library, self._kinds = recorder.library(), recorder.enabled_kinds()
        self._thread = _Thread()
        self._budgets: dict[bytes, Budget] = {}
        self._versions: dict[bytes, int] = {}
        self._relearnt = 0
        self._lengths_ns: dict[bytes, int] = {}
        self._has_operators, self._is_light = True, is_light_mode()

    def _begin_scope(self, name: bytes) -> int:
        return int(self._library.opscope_begin(recorder.OP_KIND, name, len(name), None, 0))

    def _begin_step(self, name: bytes, *, is_detailed: bool) -> None:
        self._thread.step.handle = (
            0 if implied.thread.is_in_step else implied.begin(name, detailed=is_detailed)
        )

    def _still_running(self) -> Any:
        """Gives the last call's array if that is not ready, and records the time since as its own."""
        thread = self._thread
        array = thread.result() if thread.result else None
        until_ns = time.monotonic_ns()
        if array is None or array.is_deleted() or array.is_ready():
            array, until_ns = None, min(until_ns, thread.due_ns)
            thread.result, thread.queued, thread.due_ns = None, 0, 0
        if until_ns - thread.seen_ns > _LEAST_OVERLAP_NS:
            name = thread.name + b" (beside Python)"
            self._library.opscope_past_scope(
                recorder.OP_KIND, name, len(name), None, 0, thread.seen_ns, until_ns
            )
        return array

    def _forget_if_compiled(self, function: Any, name: bytes) -> None:
        """With other shapes, its calls take another time."""
        versions = getattr(function, "_cache_size", int)()
        if self._versions.get(name) != versions:
            self._versions[name] = versions
            if self._lengths_ns.pop(name, None) is not None and self._relearnt < _MOST_RELEARNT:
                self._relearnt += 1
                self._budgets.pop(name, None)

    def _first_array(self, result: Any) -> Any:
        while isinstance(result, (tuple, list, dict)) and result:
            result = next(iter(result.values() if isinstance(result, dict) else result))
        leaves = [result] if isinstance(result, self._array) else self._jax.tree_util.tree_leaves(result)
        return leaves[0] if leaves and isinstance(leaves[0], self._array) else None

    def _profile(self, name: bytes, running: Any) -> Session | None:
        if not self._has_operators:
            return None
        budget = self._budgets.get(name) or self._budgets.setdefault(name, Budget())
        # Earlier calls must be out of the way, and waiting for them costs their overlap.
        if not budget.allows() or (running is not None and not budget.is_insistent):
            return None
        try:
            if running is not None and self._jax.default_backend() == "cpu":
                running.block_until_ready()
            session = Session.start(self._jax)
        except Exception:
            self._has_operators, session = False, None
        if session is None:
            budget.spend(_LEAST_OVERLAP_NS)
        return session

    def before(self, function: Any) -> tuple[int, Session | None, int] | None:
        thread = self._thread
        if thread.is_busy or not self._kinds.value or not self._is_outside_traces():
            return None
        running = self._still_running()
        thread.queued += running is not None
        name = thread.name = self._functions.on_call(function)
        self._library.opscope_step_end(thread.step.handle)
        is_warm = not implied.is_new(name)
        self._forget_if_compiled(function, name)
        if self._is_light:
            self._begin_step(name, is_detailed=False)
        thread.is_busy = True
        try:
            session = self._profile(name, running) if is_warm else None
        finally:
            thread.is_busy = False
        if not self._is_light:
            self._begin_step(name, is_detailed=session is not None)
        thread.is_busy = True
        return self._begin_scope(name), session, time.monotonic_ns()

    def after(self, state: tuple[int, Session | None, int] | None, result: object = None) -> None:
        if state is None:
            return
        thread, (scope, session, start_ns) = self._thread, state
        try:
            if session is not None:
                ready_ns = start_ns
                # An error of the call's is the program's to meet, when it uses the result.
                with contextlib.suppress(Exception):
                    ready_ns = session.finish(result)
                    length_ns = session.work_ns
                    self._lengths_ns[thread.name] = min(
                        self._lengths_ns.get(thread.name, length_ns), length_ns
                    )
                self._budgets[thread.name].spend(time.monotonic_ns() - ready_ns + (ready_ns - start_ns) // 10)
            array = self._first_array(result)
            thread.result = weakref.ref(array) if array is not None else None
            is_running = (
                session is None and array is not None and not array.is_deleted() and not array.is_ready()
            )
            thread.due_ns = time.monotonic_ns() + self._lengths_ns.get(thread.name, 0) if is_running else 0
        finally:
            thread.is_busy, thread.seen_ns = False, time.monotonic_ns()
            self._library.opscope_end(scope)

    def before_wait(self) -> int | None:
        thread = self._thread
        if thread.is_busy or not thread.name or not self._kinds.value:
            return None
        # A wait for many calls is no part of the last one's step. A program that ends with one gets no more.
        if self._still_running() is not None and thread.queued > 1:
            self._library.opscope_step_end(thread.step.handle)
            thread.step.handle = implied.begin(_DRAIN) if thread.step.handle and thread.has_drained else 0
            thread.has_drained = True
        thread.is_busy, thread.queued = True, 0
        return self._begin_scope(thread.name + b" (waited for)")

    def after_wait(self, scope: int | None) -> None:
        if scope is not None:
            self._thread.is_busy, self._thread.seen_ns, self._thread.due_ns = False, time.monotonic_ns(), 0
            self._library.opscope_end(scope)

    def finish(self) -> None:
        self._thread.step.end_at_last_event()
