"""Records the waits for collectives, sends and receives, which PyTorch tells no profiler of."""

from __future__ import annotations

import ctypes
import re
from types import ModuleType
from typing import Any

from . import recorder

_GIVES_WORK = re.compile(r"-> \S*\bWork$", re.MULTILINE)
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

    def heard(original: Any, *listeners: object) -> Any:
        texts = original.__name__.encode(), (original.__doc__ or "").encode()
        _kept.append((original, texts))
        return stand_in(original, original.__self__, original.__module__, *texts, *listeners)

    def hear_method(owner: type, name: str, *listeners: object) -> None:
        setattr(owner, name, as_method(heard(vars(owner)[name].__func__, *listeners)))

    distributed: Any = torch.distributed
    for awaited, poll in (distributed.Work, "is_completed"), (torch._C.Future, "done"):
        hear_method(
            awaited, "wait", collectives.opscope_torch_begin_wait, collectives.opscope_torch_end_wait, None
        )
        hear_method(awaited, poll, None, None, collectives.opscope_torch_polled)
    # Python gets the handle of what these begin. Any other collective is awaited in C++.
    posts = collectives.opscope_torch_begin_post, collectives.opscope_torch_end_post, None
    for name, method in list(vars(distributed.ProcessGroup).items()):
        if type(method).__name__ == "instancemethod" and _GIVES_WORK.search(method.__doc__ or ""):
            hear_method(distributed.ProcessGroup, name, *posts)
    # Each DDP calls it as it is made.
    if hasattr(distributed, "_compute_bucket_assignment_by_size"):
        distributed._compute_bucket_assignment_by_size = heard(
            distributed._compute_bucket_assignment_by_size, None, collectives.opscope_torch_made_ddp, None
        )
    collectives.opscope_torch_hear_waits()
