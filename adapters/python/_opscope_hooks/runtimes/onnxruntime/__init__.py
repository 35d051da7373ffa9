"""Makes a step of each run of an InferenceSession. Its second run has its nodes."""

from __future__ import annotations

import contextlib
import os
import time
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ... import implied, recorder
from ...splice import passed_over, without_a_frame
from .nodes import Profile, profiling


class _Model:
    def __init__(self, session: Any, profile: Profile | None = None) -> None:
        path = getattr(session, "_model_path", None)
        name = os.path.basename(os.fsdecode(path)) if path else session.get_modelmeta().graph_name
        self.label: bytes = name.encode(errors="replace")
        self.profile, self.runs = profile, 0

    def take_profile(self) -> Profile | None:
        """Gives it locked, if it has not ended."""
        if (profile := self.profile) is not None:
            profile.lock.acquire()
            if self.profile is not None:
                return profile
            profile.lock.release()
        return None

    def end_profile(self, session: Any) -> None:
        self.profile = None
        session._sess.end_profiling()


class _Run:
    def __init__(self, model: _Model) -> None:
        self._model, self._profile = model, model.take_profile()
        model.runs += 1
        self._is_detailed = self._profile is not None and model.runs > 1
        self._step = 0
        if not implied.thread.is_in_step:
            self._step = implied.begin(model.label, warmup=model.runs == 1, detailed=self._is_detailed)
        name = model.label + (b" (between nodes)" if self._is_detailed else b" (all nodes)")
        self._scope = recorder.library().opscope_begin(recorder.OP_KIND, name, len(name), None, 0)
        self._start_ns = time.monotonic_ns()

    def end(self, session: Any) -> None:
        if self._profile is not None:
            try:
                if self._is_detailed:
                    with contextlib.suppress(Exception):
                        self._model.end_profile(session)
                        self._profile.record_last_run(self._start_ns)
            finally:
                self._profile.lock.release()
        recorder.library().opscope_end(self._scope)
        recorder.library().opscope_step_end(self._step)


_models: weakref.WeakKeyDictionary[Any, _Model] = weakref.WeakKeyDictionary()


def _begin(session: Any) -> _Run | None:
    try:
        return _Run(_models.get(session) or _models.setdefault(session, _Model(session)))
    except Exception:
        return None


def _in_a_step(run: Callable[..., Any]) -> Callable[..., Any]:
    def run_in_a_step(self: Any, *arguments: Any, **keywords: Any) -> Any:
        step = _begin(self)
        try:
            return run(self, *arguments, **keywords)
        finally:
            if step is not None:
                step.end(self)

    return without_a_frame(run, run_in_a_step)


def _give_up_profile(session: Any) -> None:
    if (model := _models.get(session)) and (profile := model.take_profile()):
        try:
            model.end_profile(session)
        finally:
            profile.lock.release()


def _without_profile(method: Callable[..., Any]) -> Callable[..., Any]:
    def call_without_profile(self: Any, *arguments: Any, **keywords: Any) -> Any:
        _give_up_profile(self)
        return method(self, *arguments, **keywords)

    return without_a_frame(method, call_without_profile)


def attach(runtime: ModuleType) -> None:
    session, kinds = runtime.InferenceSession, recorder.enabled_kinds()
    create = session._create_inference_session

    def create_with_profile(self: Any, providers: Any, *arguments: Any, **keywords: Any) -> None:
        found: list[Profile] = []
        with profiling(runtime, self, providers, found) if kinds.value else contextlib.nullcontext():
            create(self, providers, *arguments, **keywords)
        _models[self] = _Model(self, *found[:1])

    runs = ("run", "run_with_ort_values", "run_with_iobinding", "run_with_ortvaluevector")
    wrapped = {name: _in_a_step(getattr(session, name)) for name in runs}
    wrapped |= {name: _without_profile(getattr(session, name)) for name in ("run_async", "end_profiling")}
    wrapped["_create_inference_session"] = passed_over(create, create_with_profile)
    for name, method in wrapped.items():
        setattr(session, name, method)
