"""Connects a loaded PyTorch, and the interpreter's garbage collector, to the recorder."""

from __future__ import annotations

import ctypes
import functools
import gc
import os
from threading import get_ident
from types import ModuleType
from typing import Any

from . import adapter, say

# Set once the user has been told, so that child processes neither tell again nor try to build again.
_NO_ADAPTER = "OPSCOPE_TORCH_ADAPTER"


def load_recorder() -> ctypes.CDLL:
    """A copy that is in the process already wins."""
    try:
        return ctypes.PyDLL(adapter.RECORDER.name, os.RTLD_NOLOAD)
    except OSError:
        return ctypes.PyDLL(str(adapter.RECORDER))


def _record_collections(hooks: ctypes.CDLL) -> None:
    callback = hooks.opscope_python_on_collection
    callback.argtypes = (ctypes.c_wchar_p, ctypes.py_object)
    callback.restype = None
    gc.callbacks.append(callback)


def _record_ranges(torch: ModuleType, hooks: ctypes.CDLL) -> None:
    """Without the adapter: record_function ranges, which PyTorch puts around steps and data waits too."""
    begin, end = hooks.opscope_python_begin_range, hooks.opscope_python_end_range
    begin.argtypes, begin.restype = (ctypes.c_char_p, ctypes.c_size_t), ctypes.c_uint64
    end.argtypes, end.restype = (ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64), None
    range_type = torch.autograd.profiler.record_function
    enter, leave = range_type.__enter__, range_type.__exit__
    # As a decorator, one object serves every call, so the open scopes cannot be kept on it alone.
    open_scopes: dict[tuple[int, int], list[int]] = {}

    def enter_and_begin(self: Any) -> Any:
        result = enter(self)
        name = self.name.encode(errors="replace")
        open_scopes.setdefault((id(self), get_ident()), []).append(begin(name, len(name)))
        return result

    def end_and_leave(self: Any, *exception: object) -> Any:
        key = (id(self), get_ident())
        if key in open_scopes:
            name = self.name.encode(errors="replace")
            end(name, len(name), open_scopes[key].pop())
            if not open_scopes[key]:
                del open_scopes[key]
        return leave(self, *exception)

    range_type.__enter__, range_type.__exit__ = enter_and_begin, end_and_leave


def _follow_rank(torch: ModuleType, recorder: ctypes.CDLL) -> None:
    """Every way to set up the default process group ends in this one function of PyTorch's."""
    c10d: Any = getattr(getattr(torch, "distributed", None), "distributed_c10d", None)
    update = getattr(c10d, "_update_default_pg", None)
    if update is None:
        return

    @functools.wraps(update)
    def update_and_tell(group: Any) -> None:
        update(group)
        if hasattr(group, "rank"):
            recorder.opscope_set_rank(ctypes.c_int32(group.rank()))

    c10d._update_default_pg = update_and_tell


def _record_operators(torch: ModuleType) -> bool:
    if os.environ.get(_NO_ADAPTER) == "off":
        return False
    try:
        if adapter.load(torch).opscope_torch_attach() != 0:
            raise adapter.AdapterError("PyTorch refused the callback")
    except adapter.AdapterError as error:
        say(f"PyTorch's operators are not being recorded, but steps, data waits and ranges are: {error}")
        os.environ[_NO_ADAPTER] = "off"
        return False
    return True


def attach(torch: ModuleType) -> None:
    recorder = load_recorder()
    if not ctypes.c_uint64.in_dll(recorder, "opscope_enabled_kinds").value:
        return
    hooks = ctypes.PyDLL(str(adapter.PARTS / "libopscope_python.so"))
    if not _record_operators(torch):
        _record_ranges(torch, hooks)
    _follow_rank(torch, recorder)
    _record_collections(hooks)
    # The first event opens the recording, and so begins the first step.
    name = b"PyTorch is imported"
    recorder.opscope_instant(name, ctypes.c_size_t(len(name)))
