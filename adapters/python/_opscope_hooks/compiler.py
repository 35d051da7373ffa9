"""Keeps out of torch.compile's way, and records the time that it takes and the kernels that it makes."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any

from . import _Watcher, recorder, when_imported
from .splice import without_a_frame

_TRIGGERS = {
    "LAZY_BACKWARD": "compile backward",
    "TRITON_AUTOTUNING": "autotune",
    "CUDAGRAPH_RECORDING": "record CUDA graph",
}


def hide_from_dynamo(torch: ModuleType, function: Callable[..., Any], *, with_callees: bool) -> None:
    """Where Dynamo looks for frames to compile, it passes over this one, as it does over PyTorch's own."""
    frames: Any = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
    if hasattr(frames, "set_code_exec_strategy"):
        action = frames._FrameAction
        strategy = frames._FrameExecStrategy(action.SKIP, action.SKIP if with_callees else action.DEFAULT)
        frames.set_code_exec_strategy(function.__code__, strategy)
    elif hasattr(frames, "skip_code"):
        frames.skip_code(function.__code__)


def _scope_name(trigger: Any, compile_id: object) -> bytes:
    """An id is the frame's number, a slash, and how often that frame has been compiled before."""
    frame, _, count = str(compile_id).rpartition("/")
    what = _TRIGGERS.get(
        getattr(trigger, "name", ""), "compile" if count in ("0", "None", "") else "recompile"
    )
    return f"torch.compile: {what}{f' frame {frame}' if frame else ''}".encode()


def _guard_without_values(reason: str) -> str:
    """A guard names a variable and the value that it had. Of a tensor it gives only shapes and types."""
    guard = re.sub(r"^\S+: ", "", reason.split("\n")[0].split("; ")[0].split("#")[0]).strip()
    if re.match(r"tensor '[^']*' [\w ]*mismatch", guard):
        return guard
    variable = re.search(r"(?!___|\d)\b(?:len\()?[\w.]+(?:\[[^]]*\]|\.\w+|\(\))*\)?", guard)
    name = variable[0] if variable else "a value"
    return f"{name if name.count('(') == name.count(')') else name.rstrip(')')} changed"


def _what_is_compiled() -> dict[str, str | int]:
    """The function, and why it is compiled again. Dynamo tells neither, but has both in a frame above."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and "recompile_reason" not in (
        *frame.f_code.co_varnames,
        *frame.f_code.co_cellvars,
    ):
        frame = frame.f_back
    variables = frame.f_locals if frame is not None else {}
    code, reason = variables.get("code"), variables.get("recompile_reason")
    if not isinstance(code, CodeType):
        return {}
    name = getattr(code, "co_qualname", code.co_name)
    facts: dict[str, str | int] = {"function": name, "file": code.co_filename, "line": code.co_firstlineno}
    return {**facts, "guard": _guard_without_values(reason)} if isinstance(reason, str) else facts


def _record_compiling(callbacks: ModuleType) -> None:
    """Registered callbacks would not do: torch._dynamo.reset() forgets them."""
    handler: Any = getattr(callbacks, "CompilationCallbackHandler", None)
    install = getattr(handler, "install_callbacks", None)
    if install is None:
        return

    @functools.wraps(install)
    @contextlib.contextmanager
    def install_in_a_scope(self: Any, *arguments: Any, **keywords: Any) -> Iterator[None]:
        trigger, compile_id = (*arguments, *keywords.values(), None, None)[:2]
        name = _scope_name(trigger, compile_id)
        scope = recorder.begin_scope(recorder.COMPILE_KIND, name, _what_is_compiled())
        try:
            with install(self, *arguments, **keywords):
                yield
        finally:
            recorder.library().opscope_end(scope)

    handler.install_callbacks = install_in_a_scope


def _record_kernels(heuristics: ModuleType) -> None:
    """Makes each of Inductor's Triton kernels an operator. PyTorch does so only for its own profiler."""
    autotuner: Any = getattr(heuristics, "CachingAutotuner", None)
    run = getattr(autotuner, "run", None)
    if run is None:
        return
    library = recorder.library()
    begin, end = library.opscope_begin, library.opscope_end
    first_kinds = memoryview(recorder.enabled_kinds()).cast("B")
    profiler = sys.modules["torch.autograd.profiler"]

    def run_in_a_scope(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if not first_kinds[0] & recorder.OP_BIT or profiler._is_profiler_enabled:
            return run(self, *arguments, **keywords)
        name = self.inductor_meta.get("kernel_name", "triton kernel").encode()
        scope = begin(recorder.OP_KIND, name, len(name), None, 0)
        try:
            return run(self, *arguments, **keywords)
        finally:
            end(scope)

    autotuner.run = without_a_frame(run, run_in_a_scope)
    hide_from_dynamo(sys.modules["torch"], autotuner.run, with_callees=False)


def record_compiling(torch: ModuleType) -> None:
    # A compiled function may import something.
    hide_from_dynamo(torch, _Watcher.find_spec, with_callees=False)
    when_imported("torch._dynamo.callback", _record_compiling)
    when_imported("torch._inductor.runtime.triton_heuristics", _record_kernels)
