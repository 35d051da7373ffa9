"""Says when XLA's profiler may be asked for a step's operators."""

from __future__ import annotations

import time

from ... import recorder

_FIRST_STEPS = 3
_SHARE_OF_TIME = 0.003


class Budget:
    """For one label. The first few steps are detailed, and later ones while that costs next to nothing."""

    def __init__(self) -> None:
        self.detailed = 0
        self._due_ns = 0
        self._kinds = recorder.enabled_kinds()
        # Light mode then chooses the steps, by switching operators on and off.
        self._is_told = recorder.option("detail_every") not in ("", "0")

    @property
    def is_insistent(self) -> bool:
        return self._is_told or self.detailed < _FIRST_STEPS

    def allows(self) -> bool:
        return bool(self._kinds.value & recorder.OP_BIT) and (
            self.is_insistent or time.monotonic_ns() >= self._due_ns
        )

    def spend(self, cost_ns: int) -> None:
        self.detailed += 1
        self._due_ns = time.monotonic_ns() + int(cost_ns / _SHARE_OF_TIME)
