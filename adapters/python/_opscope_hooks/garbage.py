"""Records the interpreter's garbage collections."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import gc

from . import recorder


@functools.cache
def record_collections() -> None:
    callback = recorder.hooks().opscope_python_on_collection
    callback.argtypes = (ctypes.c_wchar_p, ctypes.py_object)
    callback.restype = None
    gc.callbacks.append(callback)

    # The interpreter's last collections are no work of the program's.
    @atexit.register
    def stop() -> None:
        with contextlib.suppress(ValueError):
            gc.callbacks.remove(callback)
