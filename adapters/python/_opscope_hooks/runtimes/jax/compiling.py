"""Records tracing, lowering and compiling, each with the function that it is for."""

from __future__ import annotations

import re
import threading
from types import ModuleType

from ... import recorder
from .functions import Functions

_STAGES = {
    "/jax/core/compile/jaxpr_trace_duration": "trace",
    "/jax/core/compile/jaxpr_to_mlir_module_duration": "lower",
    "/jax/core/compile/backend_compile_duration": "compile",
}


class _Thread(threading.local):
    depth = 0
    scope = 0


class Compiling:
    """JAX reports a stage's start as a scalar, and its end as a span of time."""

    def __init__(self, monitoring: ModuleType, functions: Functions) -> None:
        self._thread = _Thread()
        self._functions = functions
        monitoring.register_scalar_listener(self._on_start)
        monitoring.register_event_time_span_listener(self._on_end)

    def _on_start(self, event: str, _time: float, fun_name: str = "", **_others: object) -> None:
        if event not in _STAGES:
            return
        # Tracing a function traces those that it calls.
        self._thread.depth += 1
        if self._thread.depth == 1:
            function = re.sub(r"^p?jit\((.*)\)$", r"\1", str(fun_name))
            known = self._functions.latest.get(function)
            label = known.label if known else function.encode(errors="replace")
            name = f"jax: {_STAGES[event]} ".encode() + label
            facts = {"function": function, **known.source} if known and known.source else {}
            self._thread.scope = recorder.begin_scope(recorder.COMPILE_KIND, name, facts)

    def _on_end(self, event: str, *_times: float, **_others: object) -> None:
        if event in _STAGES and self._thread.depth > 0:
            self._thread.depth -= 1
            if self._thread.depth == 0:
                recorder.library().opscope_end(self._thread.scope)
