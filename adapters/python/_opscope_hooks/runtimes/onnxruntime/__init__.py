"""Makes a step of each run of an InferenceSession. Its second run has its nodes."""

from __future__ import annotations

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from ... import implied, recorder
from ...splice import without_a_frame
from .nodes import Profile, free_borrowed_options, profiling


class _Model:
    def __init__(self, session: Any, profile: Profile | None = None) -> None:
        path = getattr(session, "_model_path", None)
        name = os.path.basename(os.fsdecode(path)) if path else session.get_modelmeta().graph_name
        identity = os.path.realpath(path) if path else len(session._model_bytes)
        self.label = implied.label_for(name, identity)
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
        name = self._name = model.label + b" (all nodes)"
        self._scope = 0
        if not self._is_detailed:
            self._scope = recorder.library().opscope_begin(recorder.OP_KIND, name, len(name), None, 0)
        self._start_ns = time.monotonic_ns()

    def end(self, session: Any) -> None:
        try:
            if self._is_detailed and self._profile is not None:
                self._end_with_nodes(session, self._profile)
            else:
                recorder.library().opscope_end(self._scope)
                recorder.library().opscope_step_end(self._step)
        finally:
            if self._profile is not None:
                self._profile.lock.release()

    def _end_with_nodes(self, session: Any, profile: Profile) -> None:
        """The time that reading the profile takes is in no step."""
        end_ns = time.monotonic_ns()
        try:
            self._model.end_profile(session)
            profile.record_last_run(self._start_ns)
        except Exception:
            recorder.past_operator(self._name.decode(), self._start_ns, end_ns, {}, [])
        recorder.library().opscope_step_end_at_last_event(self._step)


# By id(), since a session's class need not be hashable.
_models: dict[int, _Model] = {}


def _know(session: Any, profile: Profile | None = None) -> _Model:
    model = _Model(session, profile)
    weakref.finalize(session, _models.pop, id(session), None)
    _models[id(session)] = model
    return model


def _free_locks_in_child() -> None:
    free_borrowed_options()
    for model in list(_models.values()):
        if model.profile is not None:
            model.profile.lock = threading.RLock()


def _begin(session: Any) -> _Run | None:
    try:
        return _Run(_models.get(id(session)) or _know(session))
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
    if (model := _models.get(id(session))) and (profile := model.take_profile()):
        try:
            model.end_profile(session)
        finally:
            profile.lock.release()


def _without_profile(method: Callable[..., Any]) -> Callable[..., Any]:
    def call_without_profile(self: Any, *arguments: Any, **keywords: Any) -> Any:
        _give_up_profile(self)
        return method(self, *arguments, **keywords)

    return without_a_frame(method, call_without_profile)


@contextlib.contextmanager
def _known_after(session: Any, found: list[Profile]) -> Iterator[None]:
    yield
    with contextlib.suppress(Exception):
        _know(session, *found[:1])


def attach(runtime: ModuleType) -> None:
    session, kinds = runtime.InferenceSession, recorder.enabled_kinds()
    create = session._create_inference_session

    def create_with_profile(self: Any, providers: Any, *arguments: Any, **keywords: Any) -> Any:
        found: list[Profile] = []
        with (
            _known_after(self, found),
            profiling(runtime, self, providers, found) if kinds.value else contextlib.nullcontext(),
        ):
            return create(self, providers, *arguments, **keywords)

    runs = ("run", "run_with_ort_values", "run_with_iobinding", "run_with_ortvaluevector")
    wrapped = {name: _in_a_step(getattr(session, name)) for name in runs}
    wrapped |= {name: _without_profile(getattr(session, name)) for name in ("run_async", "end_profiling")}
    wrapped["_create_inference_session"] = without_a_frame(create, create_with_profile)
    for name, method in wrapped.items():
        setattr(next(owner for owner in session.__mro__ if name in vars(owner)), name, method)
    os.register_at_fork(after_in_child=_free_locks_in_child)
