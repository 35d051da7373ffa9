"""Waits for the program to import PyTorch, another runtime or a profiler.

Every Python under `opscope run` loads this, so it is light.
"""

from __future__ import annotations

import os
import sys
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


def say(message: str) -> None:
    """Writes one line for the user, if there is anywhere to write it."""
    import contextlib

    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(f"opscope: {message}\n")
        sys.stderr.flush()


def _attach(torch: ModuleType) -> None:
    try:
        from . import recording

        recording.attach(torch)
    except Exception as error:
        say(f"PyTorch is not being recorded: {error}")


class _Watcher:
    """Finds modules as the other finders would, and acts once one has loaded."""

    def __init__(self) -> None:
        self.acts: dict[str, list[Callable[[ModuleType], None]]] = {}
        # Another finder may ask all the others in its turn.
        self._searching: set[tuple[int, str]] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.acts or (get_ident(), name) in self._searching:
            return None
        self._searching.add((get_ident(), name))
        try:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 if self in sys.meta_path else 0 :]:
                spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is not None:
                    self._watch(spec)
                    return spec
        finally:
            self._searching.discard((get_ident(), name))
        return None

    def _watch(self, spec: ModuleSpec) -> None:
        execute = getattr(spec.loader, "exec_module", None)
        if execute is None:
            return

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            for act in self.acts.pop(module.__name__, ()):
                act(module)

        # It is part of the import machinery, which warnings and tracebacks pass over by this name.
        execute_and_act.__code__ = execute_and_act.__code__.replace(
            co_filename="<frozen importlib._bootstrap>"
        )
        try:
            vars(spec.loader)["exec_module"] = execute_and_act
        except TypeError:
            say(f"{spec.name} is not being recorded: its loader, {spec.loader!r}, cannot be watched")


_watcher = _Watcher()


def when_imported(name: str, act: Callable[[ModuleType], None]) -> None:
    if name in sys.modules:
        act(sys.modules[name])
        return
    _watcher.acts.setdefault(name, []).append(act)
    if sys.meta_path[:1] != [_watcher]:
        sys.meta_path[:] = [_watcher, *(finder for finder in sys.meta_path if finder is not _watcher)]


def sample_stacks() -> None:
    try:
        from . import stacks

        stacks.start()
    except Exception as error:
        say(f"stacks are not being sampled: {error}")


_is_waiting = False


def attach_when_torch_is_imported() -> None:
    global _is_waiting  # noqa: PLW0603
    if "torch" in sys.modules or not _is_waiting:
        _is_waiting = True
        when_imported("torch", lambda torch: _attach(torch) if hasattr(torch, "_C") else None)


# A module of each runtime, and the folder of its adapter in `runtimes`.
RUNTIMES = {"transformers.generation.utils": "transformers", "jax": "jax", "onnxruntime": "onnxruntime"}
_followed: set[str] = set()


def follow_runtimes() -> None:
    def attach(module: ModuleType) -> None:
        name = RUNTIMES[module.__name__]
        try:
            from importlib import import_module

            from . import garbage

            import_module(f"{__name__}.runtimes.{name}").attach(module)
            garbage.record_collections()
        except Exception as error:
            version = getattr(sys.modules.get(name), "__version__", "")
            say(f"{name} {version} is not being recorded: this version is not known ({error!r})")

    for name in RUNTIMES.keys() - _followed:
        _followed.add(name)
        when_imported(name, attach)


# The modules through which other profilers take CUPTI, and the function of `rivals` for each.
_profilers = {
    "torch.autograd.profiler": "watch_kineto",
    "torch.profiler.profiler": "watch_torch_profiler",
    "jax._src.profiler": "watch_jax",
    "triton.profiler.profile": "watch_proton",
}


def give_way_to_other_profilers() -> None:
    def watch(module: ModuleType, function: str) -> None:
        try:
            from . import rivals

            getattr(rivals, function)(module)
        except Exception as error:
            say(f"{module.__name__} may record no GPU work beside opscope ({error}); give --cuda off")

    while _profilers and os.environ.get("OPSCOPE_CUDA") != "off":
        name, function = _profilers.popitem()
        when_imported(name, lambda module, function=function: watch(module, function))  # type: ignore[misc]
