"""libopscope, through ctypes, so that it works in a Python that has nothing installed."""

from __future__ import annotations

import ctypes
import functools
import os
import sys

PARTS = os.path.abspath(os.path.join(__file__, "../../.."))
FILE = os.path.join(os.path.dirname(PARTS), "libopscope.so.0")

OP_KIND = 1
OP_BIT = 1 << OP_KIND
COMPILE_KIND = 7


def load_own_runtime() -> None:
    """The first C++ runtime to be loaded serves the whole process, and PyTorch needs its environment's.

    conda keeps that beside Python. Others name its place in Python's own libraries, from where ctypes looks.
    """
    for path in (os.path.join(sys.base_prefix, "lib", "libstdc++.so.6"), "libstdc++.so.6"):
        try:
            ctypes.CDLL(path)
            return
        except OSError:
            continue


@functools.cache
def library() -> ctypes.CDLL:
    """A copy that is in the process already wins."""
    try:
        found = ctypes.PyDLL(os.path.basename(FILE), os.RTLD_NOLOAD)
    except OSError:
        load_own_runtime()
        found = ctypes.PyDLL(FILE)
    text, size, handle, time = ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64, ctypes.c_int64
    for name, result, arguments in (
        ("opscope_begin", handle, (ctypes.c_uint32, text, size, ctypes.c_void_p, size)),
        ("opscope_end", None, (handle,)),
        ("opscope_step_begin", handle, (ctypes.c_int64, text, size, ctypes.c_uint32)),
        ("opscope_step_end", None, (handle,)),
        ("opscope_step_end_at_last_event", None, (handle,)),
        ("opscope_past_scope", None, (ctypes.c_uint32, text, size, ctypes.c_void_p, size, time, time)),
        ("opscope_request_begin", handle, (text, size, ctypes.c_int64, time)),
        ("opscope_request_join", None, (handle,)),
        ("opscope_request_token", None, (handle, ctypes.c_uint32)),
        ("opscope_request_end", None, (handle, ctypes.c_uint32)),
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
    return ctypes.PyDLL(os.path.join(PARTS, "libopscope_python.so"))


class _Argument(ctypes.Structure):
    """An opscope_arg. Its value is an integer, a text's address and length, or an opscope_tensor."""

    _fields_ = (("key", ctypes.c_char_p), ("type", ctypes.c_uint32), ("value", ctypes.c_int64 * 3))


def _arguments(
    values: dict[str, str | int], tensors: list[tuple[str, list[int]]]
) -> tuple[ctypes.Array[_Argument], list[object]]:
    """With what they point to."""
    integer, text, tensor = 1, 3, 4
    held: list[object] = []
    given = (_Argument * (len(values) + len(tensors)))()

    def address(data: ctypes.Array[ctypes.c_char] | ctypes.Array[ctypes.c_int64]) -> int:
        held.append(data)
        return ctypes.addressof(data)

    for argument, (key, value) in zip(given, values.items()):
        argument.key = key.encode()
        if isinstance(value, int):
            argument.type, argument.value[0] = integer, value
        else:
            data = value.encode(errors="replace")
            argument.type, argument.value[:2] = text, (address(ctypes.create_string_buffer(data)), len(data))
    for at, (element_type, sizes) in enumerate(tensors, len(values)):
        name = address(ctypes.create_string_buffer(element_type.encode()))
        given[at].type = tensor
        given[at].value[:] = name, address((ctypes.c_int64 * len(sizes))(*sizes)), len(sizes)
    return given, held


def begin_scope(kind: int, name: bytes, arguments: dict[str, str | int]) -> int:
    given, _held = _arguments(arguments, [])
    return int(library().opscope_begin(kind, name, len(name), given, len(given)))


def past_operator(
    name: str,
    start_ns: int,
    end_ns: int,
    arguments: dict[str, str | int],
    inputs: list[tuple[str, list[int]]],
) -> None:
    """The times are time.monotonic_ns's."""
    text, (given, _held) = name.encode(errors="replace"), _arguments(arguments, inputs)
    library().opscope_past_scope(OP_KIND, text, len(text), given, len(given), start_ns, end_ns)


def enabled_kinds() -> ctypes.c_uint64:
    return ctypes.c_uint64.in_dll(library(), "opscope_enabled_kinds")


def option(key: str) -> str:
    buffer = ctypes.create_string_buffer(4096)
    library().opscope_get_option(key.encode(), buffer, len(buffer), None)
    return os.fsdecode(buffer.value)
