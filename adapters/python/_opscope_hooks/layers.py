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


class _Thread(threading.local):
    layer: Layer | None = None  # the innermost that is being called


def record_layers(torch: ModuleType, library: ctypes.CDLL, steps: Steps) -> None:
    make_calls = recorder.hooks().opscope_python_layer_calls
    make_calls.restype = ctypes.py_object
    enter, leave = make_calls(library.opscope_torch_enter_layer, library.opscope_torch_leave_layer)
    kinds, module_bit = recorder.enabled_kinds(), recorder.MODULE_BIT
    first_kinds = memoryview(kinds).cast("B")
    names, thread = LayerNames(Owners(torch)), _Thread()
    layers = names.layers
    original = torch.nn.Module._call_impl
    is_traced = getattr(torch.compiler, "is_dynamo_compiling", lambda: False)

    def first_call(module: Any, caller: Layer | None) -> Layer:
        try:
            return names.name(module, caller)
        except Exception:
            return Layer(type(module).__name__, None, None)

    def _call_impl(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        # All that light mode pays for a layer in most steps.
        if is_traced() or (not first_kinds[0] & module_bit and (steps.are_known or thread.layer)):
            return original(self, *arguments, **keywords)
        caller = thread.layer
        if not first_kinds[0] & module_bit and (caller is not None or not kinds.value):
            return original(self, *arguments, **keywords)
        layer = layers.get(id(self)) or first_call(self, caller)
        step = steps.begin_implied(self, layer) if caller is None else 0
        scope = None
        try:
            thread.layer = layer
            if first_kinds[0] & module_bit:
                scope = enter(layer.outermost if caller is None else layer.nested)
            return original(self, *arguments, **keywords)
        finally:
            thread.layer = caller
            if scope is not None:
                leave(scope)
            if step:
                steps.end_call(step)

    for helper in (first_call, Steps.begin_implied, Steps.end_call, LayerNames._forget):
        hide_from_dynamo(torch, helper, with_callees=True)
    torch.nn.Module._call_impl = without_a_frame(original, _call_impl)
    hide_from_dynamo(torch, _call_impl, with_callees=False)
