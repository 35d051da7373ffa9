"""Tells an evaluation from the calls with no gradients that are part of a step, as a teacher's are."""

from __future__ import annotations

import enum
from collections import Counter

# More in a step are an agent's episode or a generated text, whose length may change at any time.
_MOST_STEADY_CALLS = 4


class Call(enum.Enum):
    OF_THE_STEP = enum.auto()
    EVALUATION = enum.auto()
    # Those before it were an evaluation, and it may be either, as a GAN's generator is called for both.
    AFTER_EVALUATION = enum.auto()


class Inference:
    """Counts the calls with no gradients of each layer, by its key."""

    def __init__(self) -> None:
        self.calls: Counter[int] = Counter()  # in this step
        self._last: dict[int, int] = {}
        self._usual: dict[int, int] = {}  # the most that two steps in a row have had
        self._evaluated: set[int] = set()

    def is_idle(self) -> bool:
        return not self.calls and not self._last

    def judge(self, key: int, *, is_inside_step: bool) -> Call:
        self.calls[key] += 1
        own = max(self._usual.get(key, 0), self._last.get(key, 0))
        if is_inside_step or own > _MOST_STEADY_CALLS or self.calls[key] <= 2 * own:
            self._evaluated.discard(key)
            return Call.OF_THE_STEP
        self._evaluated.add(key)
        return Call.AFTER_EVALUATION if own > 0 else Call.EVALUATION

    def extend_step(self) -> None:
        """The calls since the last step's end turn out to be of that step."""
        for key, calls in self.calls.items():
            self._last[key] = self._last.get(key, 0) + calls
        self.calls.clear()

    def end_step(self, *, saw_layers: bool, is_first: bool) -> None:
        """A step that saw no layer is taken to be like the last that did, less its evaluation."""
        if saw_layers:
            for key in self.calls.keys() & self._last.keys():
                self._usual[key] = max(self._usual.get(key, 0), min(self.calls[key], self._last[key]))
            # An agent has episodes in every step.
            for key in self._last.keys() - self.calls.keys():
                if self._usual.get(key, 0) > _MOST_STEADY_CALLS:
                    del self._usual[key]
            self._last = dict(self.calls)
        else:
            self._last = {key: calls for key, calls in self._last.items() if key not in self._evaluated}
        if is_first:
            self._evaluated.clear()
        self.calls.clear()
