"""Records the waits for collectives, sends and receives, which PyTorch tells no profiler of."""

from __future__ import annotations

import ctypes
from types import ModuleType

from . import recorder

_texts: list[bytes] = []


def record_waits(torch: ModuleType, collectives: ctypes.CDLL) -> None:
    if _texts:
        return
    wrap = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.py_object, *[ctypes.c_char_p] * 2, *[ctypes.c_void_p] * 2
    )(("opscope_python_call_between", recorder.hooks()))
    as_method = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(
        ("PyInstanceMethod_New", ctypes.pythonapi)
    )
    ends = collectives.opscope_torch_begin_wait, collectives.opscope_torch_end_wait
    for awaited in torch.distributed.Work, torch._C.Future:
        _texts.extend((b"wait", (awaited.wait.__doc__ or "").encode()))
        awaited.wait = as_method(wrap(awaited.wait, *_texts[-2:], *ends))
    collectives.opscope_torch_hear_waits()
