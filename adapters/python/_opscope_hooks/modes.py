"""Hears when a program switches a model to evaluation, and back to training."""

from __future__ import annotations

import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .compiler import hide_from_dynamo
from .splice import without_a_frame


class _Thread(threading.local):
    is_switching = False


def watch_modes(torch: ModuleType, on_eval: Callable[[Any], None], on_train: Callable[[Any], None]) -> None:
    """Both take the module before it is switched, and do not hear of the layers that are switched with it."""
    original, is_compiling, thread = torch.nn.Module.train, torch.compiler.is_compiling, _Thread()

    def train(self: Any, mode: bool = True) -> Any:
        if is_compiling() or thread.is_switching:
            return original(self, mode)
        (on_train if mode else on_eval)(self)
        try:
            thread.is_switching = True
            return original(self, mode)
        finally:
            thread.is_switching = False

    for helper in (on_eval, on_train):
        hide_from_dynamo(torch, helper, with_callees=True)
    torch.nn.Module.train = without_a_frame(original, train)
    hide_from_dynamo(torch, torch.nn.Module.train, with_callees=False)
