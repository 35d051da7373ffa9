"""Connects a loaded PyTorch, and the interpreter's garbage collector, to the recorder."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from pathlib import Path
from threading import get_ident
from types import ModuleType
from typing import Any

from . import adapter, compiler, garbage, layers, recorder, say
from .awaits import waits_in_range, watch_awaits
from .splice import without_a_frame
from .steps import Steps
from .waits import record_waits

# Set once the user has been told, so that child processes neither tell again nor try to build again.
_NO_ADAPTER = "OPSCOPE_TORCH_ADAPTER"


def _record_ranges(torch: ModuleType, hooks: ctypes.CDLL) -> None:
    """Without the adapter: record_function ranges, which PyTorch puts around steps and data waits too."""
    begin, end = hooks.opscope_python_begin_range, hooks.opscope_python_end_range
    begin.argtypes, begin.restype = (ctypes.c_char_p, ctypes.c_size_t, ctypes.c_bool), ctypes.c_uint64
    end.argtypes, end.restype = (ctypes.c_char_p, ctypes.c_size_t, ctypes.c_bool, ctypes.c_uint64), None
    range_type = torch.autograd.profiler.record_function
    enter, leave = range_type.__enter__, range_type.__exit__
    # As a decorator, one object serves every call, so the open scopes cannot be kept on it alone.
    open_scopes: dict[tuple[int, int], list[tuple[bool, int]]] = {}

    def begin_range(self: Any) -> None:
        name = self.name.encode(errors="replace")
        waits = waits_in_range(sys._getframe(1).f_back)
        open_scopes.setdefault((id(self), get_ident()), []).append((waits, begin(name, len(name), waits)))

    def end_range(self: Any) -> None:
        key = (id(self), get_ident())
        if key in open_scopes:
            name = self.name.encode(errors="replace")
            end(name, len(name), *open_scopes[key].pop())
            if not open_scopes[key]:
                del open_scopes[key]

    def enter_and_begin(self: Any) -> Any:
        has_entered = True
        try:
            return enter(self)
        except BaseException:
            has_entered = False
            raise
        finally:
            if has_entered:
                begin_range(self)

    def end_and_leave(self: Any, *exception: object) -> Any:
        end_range(self)
        return leave(self, *exception)

    for helper in (begin_range, end_range):
        compiler.hide_from_dynamo(torch, helper, with_callees=True)
    range_type.__enter__ = without_a_frame(enter, enter_and_begin)
    range_type.__exit__ = without_a_frame(leave, end_and_leave)


def _call_part(torch: ModuleType, source: Path, function: str, *arguments: object) -> ctypes.CDLL:
    if os.environ.get(_NO_ADAPTER) == "off":
        raise adapter.AdapterError("")
    library = adapter.load(torch, source)
    if getattr(library, function)(*arguments) != 0:
        raise adapter.AdapterError("PyTorch refused it")
    # Calls from here on are too short to be worth letting go of the interpreter's lock.
    return ctypes.PyDLL(library._name)


class Connection:
    """Made once in a process. It outlasts recordings, and costs next to nothing between them."""

    def __init__(self, torch: ModuleType) -> None:
        self._torch = torch
        self._memory_parts: set[Path] = set()
        self._operators = self._attach_operators()
        library = self._operators or recorder.hooks()
        if self._operators is None:
            _record_ranges(torch, library)
        else:
            watch_awaits(torch, library.opscope_torch_plan_range)
        garbage.record_collections()
        self._follow_groups()
        self.steps = Steps(torch, library)
        layers.record_layers(torch, library, self.steps)
        compiler.record_compiling(torch)

    def _attach_operators(self) -> ctypes.CDLL | None:
        try:
            return _call_part(self._torch, adapter.OPERATORS, "opscope_torch_attach", 0)
        except adapter.AdapterError as error:
            if str(error):
                say(
                    "PyTorch's operators are not being recorded, but steps, layers, data waits and "
                    f"ranges are: {error}"
                )
            os.environ[_NO_ADAPTER] = "off"
            return None

    def _try_part(self, what: str, source: Path, function: str, *arguments: object) -> ctypes.CDLL | None:
        try:
            return _call_part(self._torch, source, function, *arguments)
        except adapter.AdapterError as error:
            if str(error):
                say(f"{what} are not being recorded: {error}")
            return None

    def _follow_groups(self) -> None:
        """Every way to set up the default process group ends in this one function of PyTorch's."""
        c10d: Any = getattr(getattr(self._torch, "distributed", None), "distributed_c10d", None)
        update = getattr(c10d, "_update_default_pg", None)
        if update is None:
            return

        def follow(group: Any) -> None:
            if hasattr(group, "rank"):
                recorder.library().opscope_set_rank(group.rank())
                part = self._try_part(
                    "collectives' groups and numbers",
                    adapter.COLLECTIVES,
                    "opscope_torch_follow_collectives",
                    self._operators.opscope_torch_join_operators if self._operators else None,
                )
                # Under NCCL it is a stream that waits.
                if part is not None and "nccl" not in str(c10d._world.pg_backend_config.get(group, "")):
                    record_waits(self._torch, part)

        @functools.wraps(update)
        def update_and_follow(group: Any) -> None:
            update(group)
            follow(group)

        c10d._update_default_pg = update_and_follow
        follow(c10d.GroupMember.WORLD)

    def _record_memory(self, on: bool) -> None:
        def switch(source: Path, function: str) -> None:
            if on or source in self._memory_parts:
                self._memory_parts.add(source)
                self._try_part(f"allocations ({source.stem.replace('_', ' ')})", source, function, on)

        if on and self._operators is None:
            say("allocations are not being recorded: they need the adapter")
        switch(adapter.HOST_MEMORY, "opscope_torch_record_host_memory")
        if self._torch.version.cuda and (on or adapter.CUDA_MEMORY in self._memory_parts):
            self._torch.cuda._lazy_call(
                lambda: switch(adapter.CUDA_MEMORY, "opscope_torch_record_cuda_memory")
            )

    def prepare(self, *, memory: bool) -> None:
        """Before a recording opens, so that building the adapter is no part of its first step."""
        self._record_memory(memory)
        self.steps.restart()
        if self._operators is not None:
            self._operators.opscope_torch_attach(1)

    def rest(self) -> None:
        """After the last recording has closed."""
        self._record_memory(False)
        if self._operators is not None:
            self._operators.opscope_torch_attach(0)


connection: Connection | None = None


def connect(torch: ModuleType) -> Connection:
    global connection  # noqa: PLW0603
    recorder.library()
    connection = connection or Connection(torch)
    return connection


def attach(torch: ModuleType) -> None:
    """For a PyTorch that is imported while a recording is open, or is to open at the first event."""
    is_wanted = recorder.enabled_kinds().value or (
        recorder.option("paused") == "on" and recorder.option("output")
    )
    if connection is not None or not is_wanted:
        return
    connect(torch).prepare(memory=recorder.option("memory") == "on")
    # The first event opens the recording, and so begins the first step.
    name = b"PyTorch is imported"
    recorder.library().opscope_instant(name, len(name))
