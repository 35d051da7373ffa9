"""libopscope, through ctypes, so that it works in a Python that has nothing installed."""

from __future__ import annotations

import ctypes
import functools
import os

from . import adapter

OP_KIND = 1
OP_BIT = 1 << OP_KIND
MODULE_BIT = 1 << 2
COMPILE_KIND = 7


@functools.cache
def library() -> ctypes.CDLL:
    """A copy that is in the process already wins."""
    try:
        found = ctypes.PyDLL(adapter.RECORDER.name, os.RTLD_NOLOAD)
    except OSError:
        found = ctypes.PyDLL(str(adapter.RECORDER))
    text, size, handle = ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64
    for name, result, arguments in (
        ("opscope_begin", handle, (ctypes.c_uint32, text, size, ctypes.c_void_p, size)),
        ("opscope_end", None, (handle,)),
        ("opscope_step_begin", handle, (ctypes.c_int64, text, size, ctypes.c_uint32)),
        ("opscope_step_end", None, (handle,)),
        ("opscope_step_mark", None, ()),
        ("opscope_step_extend", None, ()),
        ("opscope_step_restart", None, ()),
        ("opscope_instant", None, (text, size)),
        ("opscope_set_rank", None, (ctypes.c_int32,)),
        ("opscope_get_option", ctypes.c_int, (text, text, size, ctypes.c_void_p)),
    ):
        function = getattr(found, name)
        function.restype, function.argtypes = result, arguments
    return found


@functools.cache
def hooks() -> ctypes.CDLL:
    """What is built with opscope, and needs no PyTorch."""
    library()
    return ctypes.PyDLL(str(adapter.PARTS / "libopscope_python.so"))


def enabled_kinds() -> ctypes.c_uint64:
    return ctypes.c_uint64.in_dll(library(), "opscope_enabled_kinds")


def option(key: str) -> str:
    buffer = ctypes.create_string_buffer(4096)
    library().opscope_get_option(key.encode(), buffer, len(buffer), None)
    return os.fsdecode(buffer.value)
