"""Waits for the program to import PyTorch. Every Python under `opscope run` loads this, so it is light."""

from __future__ import annotations

import sys
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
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


class _TorchFinder:
    """Finds torch as the other finders would, and attaches once it has loaded.

    Nothing of opscope's is loaded before then, so PyTorch chooses the C++ runtime, not opscope.
    """

    def __init__(self) -> None:
        self._attached = False
        # Another finder may ask all the others in its turn.
        self._searching: set[int] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch" or self._attached or get_ident() in self._searching:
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

        def execute_and_attach(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == "torch" and hasattr(module, "_C") and not self._attached:
                self._attached = True
                _attach(module)

        try:
            vars(spec.loader)["exec_module"] = execute_and_attach
        except TypeError:
            say(f"PyTorch is not being recorded: its loader, {spec.loader!r}, cannot be watched")


def attach_when_torch_is_imported() -> None:
    if "torch" in sys.modules:
        _attach(sys.modules["torch"])
    else:
        sys.meta_path.insert(0, _TorchFinder())
