"""Has the CUDA back end hand CUPTI to another profiler before that starts, and take it back afterwards."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import say
from .splice import without_a_frame

_TORCH = "torch.profiler"
_OTHER, _PYTORCH, _OLD_PYTORCH = range(3)  # as in backend.cpp
_lock = threading.RLock()
_holders: set[object] = set()


def _renew_lock() -> None:
    global _lock  # noqa: PLW0603
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


@functools.cache
def _backend() -> ctypes.CDLL | None:
    """None where it was not built. It is loaded even before CUDA starts, so that it knows to keep out."""
    from . import adapter, recorder

    try:
        recorder.library()
        return ctypes.CDLL(str(adapter.PARTS / "libopscope_cuda.so"))
    except OSError:
        return None


def _kind_of(name: str) -> int | None:
    """None for a profiler that does not use CUPTI."""
    if name != _TORCH:
        return _OTHER
    torch: Any = sys.modules["torch"]
    if not torch.version.cuda:
        return None
    return _OLD_PYTORCH if tuple(map(int, torch.__version__.split(".")[:2])) < (2, 14) else _PYTORCH


def _give_way(holder: object, name: str) -> bool:
    """Gives whether the holder is a new one."""
    kind = _kind_of(name)
    with _lock:
        if kind is None or holder in _holders:
            return False
        _holders.add(holder)
        if backend := _backend():
            backend.opscope_cuda_give_way(name.encode(), kind)
        return True


def _take_back(holder: object) -> None:
    with _lock:
        had_any = bool(_holders)
        _holders.discard(holder)
        if had_any and not _holders and (backend := _backend()):
            backend.opscope_cuda_take_back()


def _starts(start: Callable[..., Any], holder: object, name: str) -> Callable[..., Any]:
    def give_way_and_start(*arguments: Any, **keywords: Any) -> Any:
        is_new = _give_way(holder, name)
        try:
            return start(*arguments, **keywords)
        except BaseException:
            if is_new:
                _take_back(holder)
            raise

    return without_a_frame(start, give_way_and_start)


def _stops(stop: Callable[..., Any], holder: object) -> Callable[..., Any]:
    def stop_and_take_back(*arguments: Any, **keywords: Any) -> Any:
        try:
            return stop(*arguments, **keywords)
        finally:
            _take_back(holder)

    return without_a_frame(stop, stop_and_take_back)


def watch_kineto(profiler: ModuleType) -> None:
    """Even a profile of the CPU alone subscribes to CUPTI."""
    module: Any = profiler
    disable = module._disable_profiler

    @functools.wraps(disable)
    def disable_and_see_to_teardown() -> Any:
        tears_down = os.environ.get("TEARDOWN_CUPTI") == "1"
        # CUPTI is then shut down within some later CUDA call, so no moment is safe for taking it back.
        if tears_down and "kineto" in _holders and _give_way("teardown", _TORCH):
            say("CUDA tasks are not recorded after torch.profiler has shut CUPTI down; unset TEARDOWN_CUPTI")
        return disable()

    module._prepare_profiler = _starts(module._prepare_profiler, "kineto", _TORCH)
    module._disable_profiler = _stops(disable_and_see_to_teardown, "kineto")


def watch_torch_profiler(profiler: ModuleType) -> None:
    """Its collectors other than Kineto use CUPTI until after Kineto has stopped."""
    profile = profiler._KinetoProfile
    profile.prepare_trace = _starts(profile.prepare_trace, "profile", _TORCH)
    profile.stop_trace = _stops(profile.stop_trace, "profile")


def watch_jax(profiler: ModuleType) -> None:
    """Traces and profile-guided compiling both go through a session. A server may start one at any time."""
    native, name = profiler._profiler, "jax.profiler"
    session = native.ProfilerSession

    def held_by_each(method: str) -> Callable[..., Any]:
        """One session may run inside another."""
        original = getattr(session, method)

        @functools.wraps(original)
        def call(self: object, *arguments: Any, **keywords: Any) -> Any:
            held = _starts(original, id(self), name) if method == "__init__" else _stops(original, id(self))
            return held(self, *arguments, **keywords)

        return call

    methods = {key: held_by_each(key) for key in dir(session) if key == "__init__" or key.startswith("stop")}
    native.ProfilerSession = type(session)(session.__name__, (session,), methods)
    native.start_server = _starts(native.start_server, "jax server", name)
    vars(profiler)["stop_server"] = _stops(profiler.stop_server, "jax server")


def _lend_cupti_to_proton(undo: contextlib.ExitStack) -> None:
    """The driver refuses Proton's own copy once another has been used. It loads one at its first start."""
    backend = _backend()
    path = backend and ctypes.CFUNCTYPE(ctypes.c_char_p)(("opscope_cuda_cupti_in_use", backend))()
    if not path:
        return
    import tempfile

    variable = "TRITON_CUPTI_LIB_PATH"
    folder = undo.enter_context(tempfile.TemporaryDirectory())
    os.symlink(os.path.abspath(os.fsdecode(path)), f"{folder}/libcupti.so")
    if variable in os.environ:
        undo.callback(os.environ.update, {variable: os.environ[variable]})
    else:
        undo.callback(os.environ.pop, variable)
    os.environ[variable] = folder


def watch_proton(profile: ModuleType) -> None:
    """Proton holds CUPTI until the last of its sessions is finalized."""
    native = profile.libproton
    start = _starts(native.start, "proton", "Proton")
    finalize, finalize_all = native.finalize, native.finalize_all
    sessions: set[object] = set()

    @functools.wraps(start)
    def start_session(*arguments: Any, **keywords: Any) -> Any:
        with contextlib.ExitStack() as undo:
            with contextlib.suppress(OSError):
                _lend_cupti_to_proton(undo)
            sessions.add(session := start(*arguments, **keywords))
        return session

    @functools.wraps(finalize)
    def finalize_session(session: object, *arguments: Any, **keywords: Any) -> Any:
        sessions.discard(session)
        return (finalize if sessions else _stops(finalize, "proton"))(session, *arguments, **keywords)

    @functools.wraps(finalize_all)
    def finalize_sessions(*arguments: Any, **keywords: Any) -> Any:
        sessions.clear()
        return _stops(finalize_all, "proton")(*arguments, **keywords)

    native.start, native.finalize, native.finalize_all = start_session, finalize_session, finalize_sessions
