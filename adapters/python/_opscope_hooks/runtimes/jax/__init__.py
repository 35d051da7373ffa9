"""Records the calls of the program's jitted functions as steps, with their compiling and their operators."""

from __future__ import annotations

import atexit
import ctypes
import sys
from types import ModuleType
from typing import Any

from ... import recorder
from ...splice import without_a_frame
from .calls import Calls
from .compiling import Compiling
from .functions import Functions

_HAS_VECTORCALL = 1 << 11
# In a PyTypeObject, counted in words.
_BASIC_SIZE, _VECTORCALL_OFFSET = 4, 7


def _vectorcall_offset(kind: type) -> int:
    words = (ctypes.c_ssize_t * (_VECTORCALL_OFFSET + 1)).from_address(id(kind))
    offset: int = words[_VECTORCALL_OFFSET]
    if not kind.__flags__ & _HAS_VECTORCALL or words[_BASIC_SIZE] != kind.__basicsize__ or offset <= 0:
        raise TypeError(f"{kind.__name__} is not called by vectorcall")
    return offset


def _hear_waits(array: Any, client: Any, calls: Calls) -> None:
    def heard(wait: Any) -> Any:
        def wait_in_a_scope(*arguments: Any, **keywords: Any) -> Any:
            state = calls.before_wait()
            try:
                return wait(*arguments, **keywords)
            finally:
                calls.after_wait(state)

        return without_a_frame(wait, wait_in_a_scope)

    array.block_until_ready = heard(array.block_until_ready)
    array._value = property(heard(array._value.fget))
    client.batched_block_until_ready = heard(client.batched_block_until_ready)


def attach(jax: ModuleType) -> None:
    pjit: Any = sys.modules["jax._src.pjit"]
    client: Any = sys.modules["jax._src.api"].xc
    make, kind = pjit._cpp_pjit, pjit._jax.PjitFunction
    offset = _vectorcall_offset(kind)
    hear = recorder.hooks().opscope_python_hear_calls
    hear.argtypes = (ctypes.c_void_p, ctypes.py_object, ctypes.py_object)
    functions = Functions()
    calls = Calls(jax, client.ArrayImpl, functions)
    Compiling(jax.monitoring, functions)
    before, after = calls.before, calls.after
    # A jitted function may be called after this module has been cleared.
    for listener in (before, after):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(listener))

    def heard(jitted: Any, function: Any) -> Any:
        # Most of jax.numpy is jitted too.
        package = str(getattr(function, "__module__", "")).partition(".")[0]
        if type(jitted) is kind and package not in ("jax", "jaxlib"):
            functions.add(jitted, function)
            hear(id(jitted) + offset, before, after)
        return jitted

    def make_and_hear(fun: Any, *arguments: Any, **keywords: Any) -> Any:
        return heard(make(fun, *arguments, **keywords), fun)

    _hear_waits(client.ArrayImpl, client, calls)
    pjit._cpp_pjit = without_a_frame(make, make_and_hear)
    atexit.register(calls.finish)
