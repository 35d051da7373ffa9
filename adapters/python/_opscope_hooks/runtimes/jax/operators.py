"""Gets one call's operators from XLA's own profiler, on the CPU. On a GPU the CUDA back end has them."""

from __future__ import annotations

import sys
import time
from types import ModuleType
from typing import Any

from ... import recorder


class Session:
    """There can be only one in a process, so it lasts for one call, and the user's own waits for its lock."""

    work_ns = 0  # from the first operator's start to the last one's end

    def __init__(self, jax: ModuleType) -> None:
        profiler: Any = sys.modules["jax._src.profiler"]
        self._jax, self._lock = jax, profiler._profile_state.lock
        options = profiler._profiler.ProfileOptions()
        options.python_tracer_level, options.enable_hlo_proto = 0, False
        # The class that `rivals` derives from it would take CUPTI from the CUDA back end.
        native = profiler._profiler.ProfilerSession.__mro__[-2]
        self._epoch_ns = time.monotonic_ns() - time.time_ns()
        self._session = native(options)

    @classmethod
    def start(cls, jax: ModuleType) -> Session | None:
        profiler: Any = sys.modules["jax._src.profiler"]
        state = profiler._profile_state
        if (
            jax.default_backend() != "cpu"
            or jax.process_count() > 1
            or not state.lock.acquire(blocking=False)
        ):
            return None
        session = None
        try:
            if state.profile_session is None and profiler._profiler_server is None:
                session = cls(jax)
            return session
        finally:
            if session is None:
                state.lock.release()

    def finish(self, result: object) -> int:
        """Gives the moment at which the call's results were ready."""
        try:
            self._jax.block_until_ready(result)
        finally:
            ready_ns = time.monotonic_ns()
            try:
                profile = self._session.stop_and_get_profile_data()
            finally:
                self._lock.release()
        self._record(profile)
        return ready_ns

    def _record(self, profile: Any) -> None:
        planes = list(profile.planes)
        zero_ns = self._epoch_ns + next(
            value for plane in planes for key, value in plane.stats if key == "profile_start_time"
        )
        events = (event for plane in planes for line in plane.lines for event in line.events)
        operators = sorted(
            (event.start_ns, event.end_ns, event.name) for event in events if "hlo_op" in dict(event.stats)
        )
        if operators:
            self.work_ns = int(max(end_ns for _, end_ns, _ in operators) - operators[0][0])
        for start_ns, end_ns, name in operators:
            recorder.past_operator(name, zero_ns + int(start_ns), zero_ns + int(end_ns), {}, [])
