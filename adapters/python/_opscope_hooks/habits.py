"""Tells an evaluation from the calls with no gradients that begin each step, as a GAN's generator has."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

_LEAST_STEPS = 4
# More are an agent's episode or a generated text, whose length may change at any time.
_MOST_CALLS = 4


class _Habit(NamedTuple):
    calls: int = 0
    steps: int = 0  # in a row that began with so many
    was_broken: bool = False  # by the last step


class Habits:
    """Of each layer, by its key."""

    def __init__(self) -> None:
        self._calls: Counter[int] = Counter()
        self._habits: dict[int, _Habit] = {}

    def is_broken_by(self, key: int) -> bool:
        """Counts a call, and gives whether it is more than this layer's steps begin with."""
        self._calls[key] += 1
        return self._is_broken(key)

    def end_step(self) -> None:
        if self._calls:
            self._habits = {key: self._next_habit(key) for key in self._calls}
            self._calls.clear()

    def _is_broken(self, key: int) -> bool:
        calls, steps, was_broken = self._habits.get(key, _Habit())
        return steps >= _LEAST_STEPS and calls <= _MOST_CALLS and not was_broken and self._calls[key] > calls

    def _next_habit(self, key: int) -> _Habit:
        habit, calls = self._habits.get(key, _Habit()), self._calls[key]
        if self._is_broken(key):
            return habit._replace(was_broken=True)
        return _Habit(calls, habit.steps + 1 if calls == habit.calls else 1)
