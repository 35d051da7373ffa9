"""Gets a run's nodes from ONNX Runtime's own profiler, which can only be started with its session."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
import threading
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ... import recorder

_ELEMENT_TYPES = {"float": "float32", "double": "float64", "MLFloat16": "float16", "BFloat16": "bfloat16"}
_ON_THE_CPU = ("CPUExecutionProvider", "AzureExecutionProvider")
# Sessions that are made at once may share their options.
_borrowing = threading.RLock()
_MOST_PROFILE_BYTES = 16 << 20
# Nodes that run a graph again and again, as a model's file spells them. Its nodes come before its weights.
_LOOPS = (b"\x04Loop", b"\x04Scan", b"\x08Sampling", b"BeamSearch", b"GreedySearch")
_NODES_BYTES = 16 << 20


def free_borrowed_options() -> None:
    """In a forked child, which lacks the thread that had them."""
    global _borrowing  # noqa: PLW0603
    _borrowing = threading.RLock()


class Profile:
    """It must not end while a run is going on, so until then runs take turns, by its lock."""

    def __init__(self, path: str) -> None:
        self.lock = threading.RLock()
        self._file = open(path, "rb")  # noqa: SIM115

    def __del__(self) -> None:
        with contextlib.suppress(AttributeError):
            self._file.close()

    def record_last_run(self, start_ns: int) -> None:
        """Once it has ended. It has a clock of its own, by which that run began at `start_ns`."""
        if os.fstat(self._file.fileno()).st_size > _MOST_PROFILE_BYTES:
            raise ValueError("reading the profile would hold the program up")
        # Forked children write into the same file.
        events = [event for event in json.load(self._file) if event["pid"] == os.getpid()]
        zero_us = max(event["ts"] for event in events if event["name"] == "model_run")
        for node in sorted(events, key=lambda event: event["ts"]):
            if node["ts"] < zero_us or not node["name"].endswith("_kernel_time"):
                continue
            facts, begin_ns = node["args"], start_ns + 1000 * (node["ts"] - zero_us)
            inputs = [
                (_ELEMENT_TYPES.get(kind, kind), sizes)
                for given in facts.get("input_type_shape", ())
                for kind, sizes in given.items()
            ]
            name = {"node": node["name"].removesuffix("_kernel_time")}
            recorder.past_operator(facts["op_name"], begin_ns, begin_ns + 1000 * node["dur"], name, inputs)


def _has_loops(session: Any) -> bool:
    """The profiler would hold every node of every turn in memory."""
    if not session._model_path:
        return any(session._model_bytes.find(name, 0, _NODES_BYTES) >= 0 for name in _LOOPS)
    with open(session._model_path, "rb") as file:
        nodes = file.read(_NODES_BYTES)
    return any(name in nodes for name in _LOOPS)


def _stays_on_the_cpu(providers: Any) -> bool:
    """Not if they are wrong, which is for the runtime to say."""
    return isinstance(providers, (list, tuple)) and all(
        (given[0] if isinstance(given, tuple) and given else given) in _ON_THE_CPU for given in providers
    )


def _folder_for_profile(session: Any) -> tempfile.TemporaryDirectory[str] | None:
    try:
        return None if _has_loops(session) else tempfile.TemporaryDirectory(prefix="opscope-")
    except OSError:
        return None


@contextlib.contextmanager
def profiling(runtime: ModuleType, session: Any, providers: Any, found: list[Profile]) -> Iterator[None]:
    """Around the making of a session. The program's own profile comes first, and a GPU's would take CUPTI."""
    with _borrowing if session._sess_options else contextlib.nullcontext():
        options = session._sess_options or runtime.SessionOptions()
        is_free = (
            isinstance(options, runtime.SessionOptions)
            and not options.enable_profiling
            and _stays_on_the_cpu(providers or runtime.get_available_providers())
        )
        folder = _folder_for_profile(session) if is_free else None
        if folder is None:
            yield
            return
        prefix, session._sess_options = options.profile_file_prefix, options
        try:
            options.enable_profiling, options.profile_file_prefix = True, os.path.join(folder.name, "nodes")
            yield
            # The file is open already, so nothing is left behind however the process ends.
            with contextlib.suppress(OSError):
                found.extend(Profile(file.path) for file in os.scandir(folder.name))
            if not found:
                session._sess.end_profiling()
        finally:
            for seen in (options, session._sess_options):
                seen.enable_profiling, seen.profile_file_prefix = False, prefix
            folder.cleanup()
