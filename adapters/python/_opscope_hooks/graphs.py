"""Hears of the updates in a CUDA graph, whose replays run no optimizer's code."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .splice import without_a_frame


def watch_graphs(torch: ModuleType, on_replayed: Callable[[Any], None]) -> Callable[[Any], None]:
    """Gives what to tell of each optimizer that steps. `on_replayed` takes those of a replayed graph."""
    graph = torch.cuda.CUDAGraph
    begin, end, replay = graph.capture_begin, graph.capture_end, graph.replay
    # By the identities of a graph and of its optimizers, as either may be of a class that cannot be hashed.
    updates: dict[int, dict[int, weakref.ref[Any]]] = {}
    capturing: list[int] = []

    def on_update(optimizer: Any) -> None:
        if capturing:
            updates.setdefault(capturing[0], {})[id(optimizer)] = weakref.ref(optimizer)

    def after_replay(replayed: Any) -> None:
        for known in updates.get(id(replayed), {}).values():
            if (optimizer := known()) is not None:
                on_replayed(optimizer)

    def capture_begin(self: Any, *arguments: Any, **keywords: Any) -> Any:
        updates.pop(id(self), None)
        capturing[:] = [id(self)]
        return begin(self, *arguments, **keywords)

    def capture_end(self: Any, *arguments: Any, **keywords: Any) -> Any:
        capturing.clear()
        return end(self, *arguments, **keywords)

    def replay_and_tell(self: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            return replay(self, *arguments, **keywords)
        finally:
            after_replay(self)

    graph.capture_begin = without_a_frame(begin, capture_begin)
    graph.capture_end = without_a_frame(end, capture_end)
    graph.replay = without_a_frame(replay, replay_and_tell)
    return on_update
