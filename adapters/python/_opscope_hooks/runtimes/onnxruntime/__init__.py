"""Makes a step of each run of an InferenceSession. Some runs have their nodes, from its own profiler."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
import time
import weakref
from pathlib import Path
from types import ModuleType
from typing import Any

from ... import implied, recorder
from ...splice import without_a_frame
from ..budget import Budget

_ELEMENT_TYPES = {"float": "float32", "double": "float64", "MLFloat16": "float16", "BFloat16": "bfloat16"}


class _Model:
    def __init__(self, runtime: ModuleType, session: Any) -> None:
        path = getattr(session, "_model_path", None)
        name = os.path.basename(os.fsdecode(path)) if path else session.get_modelmeta().graph_name
        self.label = name.encode(errors="replace")
        self.budget = Budget()
        self.usual_ns = 0
        # The user's own profile comes first, and on a GPU the profiler would take CUPTI from us.
        self.has_nodes = (
            hasattr(runtime.RunOptions, "enable_profiling")
            and not session.get_session_options().enable_profiling
            and session.get_providers() == ["CPUExecutionProvider"]
        )


def _record_nodes(profile: Path, start_ns: int) -> None:
    """The profile has a clock of its own, by which the run began at `start_ns`."""
    events = json.loads(profile.read_bytes())
    zero_us = next(event["ts"] for event in events if event["name"] == "model_run")
    nodes = [event for event in events if event["cat"] == "Node" and event["name"].endswith("_kernel_time")]
    for node in sorted(nodes, key=lambda node: node["ts"]):
        facts, begin_ns = node["args"], start_ns + 1000 * (node["ts"] - zero_us)
        inputs = [
            (_ELEMENT_TYPES.get(kind, kind), sizes)
            for given in facts.get("input_type_shape", ())
            for kind, sizes in given.items()
        ]
        name = {"node": node["name"].removesuffix("_kernel_time")}
        recorder.past_operator(facts["op_name"], begin_ns, begin_ns + 1000 * node["dur"], name, inputs)


class _Run:
    def __init__(self, runtime: ModuleType, model: _Model, options: Any) -> None:
        self._model, self.options = model, options
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._made_ns = time.monotonic_ns()
        if options is None and model.has_nodes and not implied.is_new(model.label) and model.budget.allows():
            with contextlib.suppress(OSError):
                self._folder = tempfile.TemporaryDirectory(prefix="opscope-")
                self.options = runtime.RunOptions()
                self.options.enable_profiling = True
                self.options.profile_file_prefix = os.path.join(self._folder.name, "nodes")
        is_detailed = self._folder is not None
        self._step = 0 if implied.thread.is_in_step else implied.begin(model.label, detailed=is_detailed)
        name = model.label + (b" (between nodes)" if is_detailed else b" (all nodes)")
        self._scope = recorder.library().opscope_begin(recorder.OP_KIND, name, len(name), None, 0)
        self._start_ns = time.monotonic_ns()

    def end(self) -> None:
        model, took_ns = self._model, time.monotonic_ns() - self._start_ns
        if self._folder is None:
            model.usual_ns = took_ns
        else:
            try:
                with self._folder as folder:
                    for profile in Path(folder).iterdir():
                        _record_nodes(profile, self._start_ns)
            except (OSError, ValueError, LookupError, StopIteration, TypeError):
                model.has_nodes = False
            all_ns = time.monotonic_ns() - self._made_ns
            model.budget.spend(all_ns - min(model.usual_ns, took_ns))
        recorder.library().opscope_end(self._scope)
        recorder.library().opscope_step_end(self._step)


def attach(runtime: ModuleType) -> None:
    session = runtime.capi.onnxruntime_inference_collection.Session
    models: weakref.WeakKeyDictionary[Any, _Model] = weakref.WeakKeyDictionary()
    kinds = recorder.enabled_kinds()
    run, run_values, run_bound = session.run, session.run_with_ort_values, session.run_with_iobinding

    def begin(self: Any, options: Any) -> _Run | None:
        try:
            if not kinds.value:
                return None
            return _Run(runtime, models.get(self) or models.setdefault(self, _Model(runtime, self)), options)
        except Exception:
            return None

    def run_in_a_step(self: Any, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        if step := begin(self, run_options):
            run_options = step.options
        try:
            return run(self, output_names, input_feed, run_options)
        finally:
            if step:
                step.end()

    def run_values_in_a_step(
        self: Any, output_names: Any, input_dict_ort_values: Any, run_options: Any = None
    ) -> Any:
        if step := begin(self, run_options):
            run_options = step.options
        try:
            return run_values(self, output_names, input_dict_ort_values, run_options)
        finally:
            if step:
                step.end()

    def run_bound_in_a_step(self: Any, iobinding: Any, run_options: Any = None) -> Any:
        if step := begin(self, run_options):
            run_options = step.options
        try:
            return run_bound(self, iobinding, run_options)
        finally:
            if step:
                step.end()

    session.run = without_a_frame(run, run_in_a_step)
    session.run_with_ort_values = without_a_frame(run_values, run_values_in_a_step)
    session.run_with_iobinding = without_a_frame(run_bound, run_bound_in_a_step)
