"""Records each call of an nn.Module.

It wraps Module._call_impl, once and for good. Global hooks would break torch.compile's graphs, a hook on each
module would turn off the fused Transformer path, and taking the wrapper off again would recompile.
"""

from __future__ import annotations

import ctypes
import threading
from types import ModuleType
from typing import Any

from . import recorder
from .compiler import hide_from_dynamo
from .layer_names import Layer, LayerNames
from .owners import Owners
from .splice import without_a_frame
from .steps import Steps

_Call = tuple[Layer | None, int, int | None]  # the caller, and the handles of a step and a scope


class _Thread(threading.local):
    layer: Layer | None = None  # the innermost that is being called


class _Calls:
    """What only some calls need. Each name in the wrapper's closure costs every call a cache miss."""

    def __init__(self, torch: ModuleType, library: ctypes.CDLL, steps: Steps, thread: _Thread) -> None:
        make_calls = recorder.hooks().opscope_python_layer_calls
        make_calls.restype = ctypes.py_object
        self._enter, self._leave = make_calls(
            library.opscope_torch_enter_layer, library.opscope_torch_leave_layer
        )
        self._kinds, self._steps, self._thread = recorder.enabled_kinds(), steps, thread
        self._names = LayerNames(Owners(torch))

    def _first_call(self, module: Any, caller: Layer | None) -> Layer:
        try:
            return self._names.name(module, caller)
        except Exception:
            return Layer(type(module).__name__, None, None)

    def enter(self, module: Any) -> _Call:
        caller = self._thread.layer
        if not self._kinds.value:
            return caller, 0, None
        layer = self._names.layers.get(id(module)) or self._first_call(module, caller)
        step = self._steps.begin_implied(module, layer) if caller is None else 0
        self._thread.layer = layer
        if not self._kinds.value & recorder.MODULE_BIT:
            return caller, step, None
        return caller, step, self._enter(layer.outermost if caller is None else layer.nested)

    def leave(self, call: _Call) -> None:
        self._thread.layer, step, scope = call
        if scope is not None:
            self._leave(scope)
        if step:
            self._steps.end_call(step)


def record_layers(torch: ModuleType, library: ctypes.CDLL, steps: Steps) -> None:
    thread, kinds = _Thread(), memoryview(recorder.enabled_kinds()).cast("B")
    calls = _Calls(torch, library, steps, thread)
    original = torch.nn.Module._call_impl
    is_traced = getattr(torch.compiler, "is_dynamo_compiling", lambda: False)

    def _call_impl(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        # All that light mode pays for a layer in most steps. The number is MODULE_BIT.
        if is_traced() or (not kinds[0] & 4 and (steps.are_known or thread.layer)):
            return original(self, *arguments, **keywords)
        call = calls.enter(self)
        try:
            return original(self, *arguments, **keywords)
        finally:
            calls.leave(call)

    for helper in (_Calls.enter, _Calls.leave, LayerNames._forget):
        hide_from_dynamo(torch, helper, with_callees=True)
    torch.nn.Module._call_impl = without_a_frame(original, _call_impl)
    hide_from_dynamo(torch, _call_impl, with_callees=False)
