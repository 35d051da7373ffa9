"""Waits for the program to import PyTorch. Every Python under `opscope run` loads this, so it is light."""

from __future__ import annotations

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
    """Finds a module as the other finders would, and acts once it has loaded."""

    def __init__(self, name: str, act: Callable[[ModuleType], None]) -> None:
        self._name = name
        self._act: Callable[[ModuleType], None] | None = act
        # Another finder may ask all the others in its turn.
        self._searching: set[int] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name or self._act is None or get_ident() in self._searching:
            return None
        self._searching.add(get_ident())
        try:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 if self in sys.meta_path else 0 :]:
                spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is not None:
                    self._watch(spec)
                    return spec
        finally:
            self._searching.discard(get_ident())
        return None

    def _watch(self, spec: ModuleSpec) -> None:
        execute = getattr(spec.loader, "exec_module", None)
        if execute is None:
            return

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == self._name and self._act is not None:
                act, self._act = self._act, None
                act(module)

        try:
            vars(spec.loader)["exec_module"] = execute_and_act
        except TypeError:
            say(f"{self._name} is not being recorded: its loader, {spec.loader!r}, cannot be watched")


def when_imported(name: str, act: Callable[[ModuleType], None]) -> None:
    if name in sys.modules:
        act(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, act))


_is_waiting = False


def attach_when_torch_is_imported() -> None:
    """Nothing of opscope's is loaded before then, so PyTorch chooses the C++ runtime, not opscope."""
    global _is_waiting  # noqa: PLW0603
    if "torch" in sys.modules or not _is_waiting:
        _is_waiting = True
        when_imported("torch", lambda torch: _attach(torch) if hasattr(torch, "_C") else None)
