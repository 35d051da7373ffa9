"""Hears of every update of the parameters, also where PyTorch reports no optimizer's step."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from .compiler import hide_from_dynamo
from .graphs import watch_graphs
from .splice import without_a_frame


def optimizer_classes(torch: ModuleType) -> Iterator[Any]:
    """Those of which one has been made: PyTorch wraps the class's step then."""
    classes = list(torch.optim.Optimizer.__subclasses__())
    for known in classes:
        if getattr(known.step, "hooked", False):
            yield known
        classes += known.__subclasses__()


def watch_updates(
    torch: ModuleType, on_reported: Callable[[Any], None], on_unreported: Callable[[Any], None]
) -> None:
    """Both take the optimizer.

    `on_reported` comes inside PyTorch's range for the step. `on_unreported` comes after a step that a
    gradient scaler skipped, or that a CUDA graph replayed.
    """
    is_compiling = torch.compiler.is_compiling
    heard = [0]
    note_for_graphs = watch_graphs(torch, on_unreported)

    def before_step(optimizer: Any, _arguments: object, _keywords: object) -> None:
        if not is_compiling():
            heard[0] += 1
            note_for_graphs(optimizer)
            on_reported(optimizer)

    hide_from_dynamo(torch, before_step, with_callees=True)
    importlib.import_module("torch.optim.optimizer").register_optimizer_step_pre_hook(before_step)
    # PyTorch's optimizers break the graph, so the frame that reports a step can run as it is, even under
    # torch.compile. All of those frames have one code.
    hide_from_dynamo(torch, torch.optim.Optimizer.profile_hook_step(before_step), with_callees=False)

    scaler: Any = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
    if not hasattr(scaler, "_maybe_opt_step"):
        return
    step_or_skip = scaler._maybe_opt_step

    def after_scaler(optimizer: Any, heard_before: int) -> None:
        if heard[0] == heard_before and not is_compiling():
            on_unreported(optimizer)

    def step_or_tell(self: Any, optimizer: Any, *arguments: Any, **keywords: Any) -> Any:
        heard_before = heard[0]
        try:
            return step_or_skip(self, optimizer, *arguments, **keywords)
        finally:
            after_scaler(optimizer, heard_before)

    scaler._maybe_opt_step = without_a_frame(step_or_skip, step_or_tell)
    hide_from_dynamo(torch, after_scaler, with_callees=True)
