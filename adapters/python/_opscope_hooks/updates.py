"""Hears of every update of the parameters, also where PyTorch reports no optimizer's step."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from .compiler import hide_from_dynamo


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

    `on_reported` comes inside PyTorch's range for the step. `on_unreported` comes after a step that was
    compiled, or that a gradient scaler skipped.
    """
    is_compiling = torch.compiler.is_compiling
    is_traced = getattr(torch.compiler, "is_dynamo_compiling", is_compiling)
    heard = [0]

    def before_step(optimizer: Any, _arguments: object, _keywords: object) -> None:
        if not is_compiling():
            heard[0] += 1
            on_reported(optimizer)

    def after_silence(optimizer: Any) -> None:
        if not is_compiling():
            heard[0] += 1
            on_unreported(optimizer)

    def watched(original: Callable[..., Any], place: int) -> Callable[..., Any]:
        """PyTorch's optimizers break the graph, so this frame runs as it is even under torch.compile."""

        @functools.wraps(original)
        def update(*arguments: Any, **keywords: Any) -> Any:
            if is_traced():
                return original(*arguments, **keywords)
            before = heard[0]
            result = original(*arguments, **keywords)
            if heard[0] == before and len(arguments) > place:
                after_silence(arguments[place])
            return result

        hide_from_dynamo(torch, update, with_callees=False)
        return update

    for helper in (before_step, after_silence):
        hide_from_dynamo(torch, helper, with_callees=True)
    importlib.import_module("torch.optim.optimizer").register_optimizer_step_pre_hook(before_step)

    for known in list(optimizer_classes(torch)):
        if "step" in vars(known):
            known.step = watched(known.step, 0)
    add_range = torch.optim.Optimizer.profile_hook_step
    torch.optim.Optimizer.profile_hook_step = staticmethod(lambda step: watched(add_range(step), 0))

    scaler: Any = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
    if hasattr(scaler, "_maybe_opt_step"):
        scaler._maybe_opt_step = watched(scaler._maybe_opt_step, 1)
