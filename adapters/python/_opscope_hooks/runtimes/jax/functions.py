"""Names the program's jitted functions."""

from __future__ import annotations

import inspect
import weakref
from typing import Any, NamedTuple

from ... import implied


class Function(NamedTuple):
    name: str  # as JAX has it
    label: bytes
    source: dict[str, str | int]


class Functions:
    def __init__(self) -> None:
        self._by_id: dict[int, Function] = {}
        self.latest: dict[str, Function] = {}  # by name: the last that was jitted or called

    def add(self, jitted: Any, function: Any) -> None:
        """The same code that is jitted again is the same function."""
        code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
        name = str(code.co_name if code else getattr(jitted, "__name__", "jit"))
        label = implied.label_for(str(getattr(jitted, "__name__", name)), code)
        source = {"file": code.co_filename, "line": code.co_firstlineno} if code else {}
        self._by_id[id(jitted)] = self.latest[name] = Function(name, label, source)
        weakref.finalize(jitted, self._by_id.pop, id(jitted), None)

    def on_call(self, jitted: Any) -> bytes:
        """Gives its label."""
        if (function := self._by_id.get(id(jitted))) is None:
            return b"jit"
        self.latest[function.name] = function
        return function.label
