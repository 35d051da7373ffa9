"""Records the waits for collectives, sends and receives, which PyTorch tells no profiler of."""

from __future__ import annotations

import ctypes
from types import ModuleType

from . import recorder

_kept: list[object] = []


def record_waits(torch: ModuleType, collectives: ctypes.CDLL) -> None:
    if _kept:
        return
    stand_in = ctypes.PYFUNCTYPE(
        ctypes.py_object, *[ctypes.py_object] * 3, *[ctypes.c_char_p] * 2, *[ctypes.c_void_p] * 3
    )(("opscope_python_stand_in", recorder.hooks()))
    as_method = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(
        ("PyInstanceMethod_New", ctypes.pythonapi)
    )
    waits = collectives.opscope_torch_begin_wait, collectives.opscope_torch_end_wait, None
    polls = None, None, collectives.opscope_torch_polled
    for awaited, poll in (torch.distributed.Work, "is_completed"), (torch._C.Future, "done"):
        for name, listeners in ("wait", waits), (poll, polls):
            original = vars(awaited)[name].__func__
            given = (
                original,
                original.__self__,
                original.__module__,
                name.encode(),
                (original.__doc__ or "").encode(),
            )
            _kept.append(given)
            setattr(awaited, name, as_method(stand_in(*given, *listeners)))
    collectives.opscope_torch_hear_waits()
