"""Records each call of an nn.Module.

It wraps Module._call_impl, once and for good. Global hooks would break torch.compile's graphs, a hook on each
module would turn off the fused Transformer path, and taking the wrapper off again would recompile.
"""

from __future__ import annotations

import ctypes
from types import ModuleType
from typing import Any

from . import recorder
from .compiler import hide_from_dynamo
from .layer_names import Layer, LayerNames
from .owners import Owners
from .splice import without_a_frame
from .steps import Steps

_UNNAMED = Layer("Module", None, None)


class _Parts(ctypes.Structure):
    """As in layer_calls.cpp."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("enter", "leave", "open_updates", "steps")),
        *(
            (name, ctypes.py_object)
            for name in ("nested", "outermost", "has_gradients", "on_call", "on_return", "nothing")
        ),
    )


_kept: list[_Parts] = []


def _calls(torch: ModuleType, library: ctypes.CDLL, steps: Steps) -> Any:
    """Gives the functions for a layer's entry and exit."""
    names = LayerNames(Owners(torch))

    def on_call(module: Any, caller_key: int) -> tuple[bytearray, int]:
        """For an outermost layer, and for one that has no name yet."""
        layer = names.layers.get(id(module))
        if layer is None:
            try:
                layer = names.name(module, names.layers.get(caller_key, _UNNAMED) if caller_key else None)
            except Exception:
                layer = Layer(type(module).__name__, None, None)
        if caller_key:
            return layer.nested, 0
        step = steps.begin_implied(module, layer)
        if layer.has_parameters is not None and layer.key in names.layers:
            names.outermost[id(module)] = layer.outermost, layer.has_parameters
        return layer.outermost, step

    for helper in (on_call, Steps.end_call, LayerNames._forget):
        hide_from_dynamo(torch, helper, with_callees=True)
    functions = (
        ctypes.cast(getattr(library, f"opscope_torch_{name}"), ctypes.c_void_p)
        for name in ("enter_layer", "leave_layer", "open_optimizer_steps")
    )
    objects = (names.nested, names.outermost, torch.is_grad_enabled, on_call, steps.end_call, None)
    _kept.append(_Parts(*functions, ctypes.addressof(steps.state), *objects))
    make_calls = recorder.hooks().opscope_python_layer_calls
    make_calls.restype = ctypes.py_object
    return make_calls(ctypes.byref(_kept[-1]))


def record_layers(torch: ModuleType, library: ctypes.CDLL, steps: Steps) -> None:
    enter, leave = _calls(torch, library, steps)
    original = torch.nn.Module._call_impl
    is_traced = getattr(torch.compiler, "is_dynamo_compiling", lambda: False)

    def _call_impl(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if is_traced() or (call := enter(self)) is None:
            return original(self, *arguments, **keywords)
        try:
            return original(self, *arguments, **keywords)
        finally:
            leave(call)

    torch.nn.Module._call_impl = without_a_frame(original, _call_impl)
    hide_from_dynamo(torch, _call_impl, with_callees=False)
