"""Says when XLA's profiler may be asked for a step's operators."""

from __future__ import annotations

import time

from ... import recorder

_FIRST_STEPS = 3
_SHARE_OF_TIME = 0.003


def is_light_mode() -> bool:
    """It chooses the detailed steps, by switching operators on as one begins."""
    return recorder.option("detail_every") not in ("", "0")


class Budget:
    """For one label. The first few steps are detailed, and later ones while that costs next to nothing."""

    def __init__(self) -> None:
        self.detailed = 0
        self._due_ns = 0
        self._kinds = recorder.enabled_kinds()
        self._is_told = is_light_mode()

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
