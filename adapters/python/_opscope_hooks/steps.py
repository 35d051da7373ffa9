"""Finds a program's steps: by its optimizers, or, where it has none, by its outermost layers."""

from __future__ import annotations

import ctypes
import importlib
import itertools
import weakref
from types import ModuleType
from typing import Any

from . import recorder
from .compiler import hide_from_dynamo
from .layer_names import Layer

# As in named_range.hpp and events.h.
_GOES_ON, _ENDS, _EXTENDS_THE_LAST = range(3)
_WARMUP, _IMPLIED = 1, 2
# The most steps that other optimizers may take within one iteration, as a critic does in a WGAN.
_MOST_IN_AN_ITERATION = 16


class Steps:
    """With several optimizers, the one that joined the first iterations last ends each step."""

    def __init__(self, torch: ModuleType, library: ctypes.CDLL) -> None:
        self._torch = torch
        self.restart()
        optimizers = importlib.import_module("torch.optim.optimizer")
        is_compiling = torch.compiler.is_compiling

        def before_step(optimizer: Any, _arguments: object, _keywords: object) -> None:
            if not is_compiling() and library.opscope_torch_open_optimizer_steps() == 1:
                library.opscope_torch_plan_step_ending(self._ending(optimizer))

        hide_from_dynamo(torch, before_step, with_callees=True)
        optimizers.register_optimizer_step_pre_hook(before_step)

    def restart(self) -> None:
        """For each recording."""
        self._implied = itertools.count()
        self._seen: dict[int, weakref.ref[Any]] = {}
        self._closer: weakref.ref[Any] | None = None
        self._since_closer = 0
        self._ended = 0
        self._program_marks = False
        self.are_known = False  # so that no layer's call is a step

    def hand_over(self) -> bool:
        """The program marks its own steps from now on.

        Gives whether this is news, after an optimizer's mark.
        """
        was_ours, self._program_marks = not self._program_marks, True
        self.are_known = True
        return was_ours and self._ended > 0

    def _ending(self, optimizer: Any) -> int:
        if self._program_marks:
            return _GOES_ON
        closer = self._closer() if self._closer else None
        known = self._seen.get(id(optimizer))
        is_new = known is None or known() is not optimizer
        if is_new:
            self._seen = {key: seen for key, seen in self._seen.items() if seen() is not None}
            self._seen[id(optimizer)] = weakref.ref(optimizer)
        elif closer is not None and closer is not optimizer and self._since_closer < _MOST_IN_AN_ITERATION:
            self._since_closer += 1
            return _GOES_ON
        joins = (
            is_new and closer is not None and self._ended <= _MOST_IN_AN_ITERATION and not self._since_closer
        )
        self._closer, self._since_closer = self._seen[id(optimizer)], 0
        self._ended += not joins
        self.are_known = True
        return _EXTENDS_THE_LAST if joins else _ENDS

    def _has_optimizer(self) -> bool:
        """PyTorch wraps a class's step when the first optimizer of that class is made."""
        classes = list(self._torch.optim.Optimizer.__subclasses__())
        for known in classes:
            if getattr(known.step, "hooked", False):
                return True
            classes += known.__subclasses__()
        return False

    def begin_implied(self, module: Any, layer: Layer) -> int:
        """For a call of an outermost layer. Gives the step's handle, or 0 if the call is no step."""
        torch = self._torch
        if self.are_known:
            return 0
        if layer.has_parameters is None:
            layer.has_parameters = next(torch.nn.Module.parameters(module), None) is not None
        if (
            not layer.has_parameters
            or torch.compiler.is_compiling()
            or torch._C._current_graph_task_id() != -1
            or torch.utils.data.get_worker_info() is not None
            or (torch.is_grad_enabled() and self._has_optimizer())
        ):
            return 0
        flags = _IMPLIED | (0 if layer.was_a_step else _WARMUP)
        layer.was_a_step = True
        label = layer.path.encode(errors="replace")
        return int(recorder.library().opscope_step_begin(next(self._implied), label, len(label), flags))
