"""Finds the model that holds a layer, where the model itself is never called."""

from __future__ import annotations

import gc
import sys
import weakref
from typing import Any

# A search goes through every object of the process.
_MOST_SEARCHES = 8


class Owners:
    def __init__(self) -> None:
        self._searches = 0
        self._seen: dict[int, weakref.ref[Any]] = {}
        self._parents: dict[int, weakref.ref[Any]] = {}

    def outermost(self, module: Any) -> Any:
        """The module itself, if nothing holds it. Losses and the like are worth no search."""
        known = self._seen.get(id(module))
        if (known is None or known() is not module) and next(module.parameters(), None) is not None:
            self._search()
        passed = {id(module)}
        while (parent := self._parent_of(module)) is not None and id(parent) not in passed:
            passed.add(id(parent))
            module = parent
        return module

    def _parent_of(self, module: Any) -> Any:
        reference = self._parents.get(id(module))
        parent = reference() if reference else None
        holds_it = parent is not None and any(child is module for child in parent._modules.values())
        return parent if holds_it else None

    def _search(self) -> None:
        if self._searches == _MOST_SEARCHES:
            return
        self._searches += 1
        objects = gc.get_objects()
        # isinstance() would run the code of proxies.
        base = sys.modules["torch"].nn.Module
        classes = {id(kind): kind for kind in map(type, objects)}
        wanted = {key for key, kind in classes.items() if type.__subclasscheck__(base, kind)}
        modules = [found for found in objects if id(type(found)) in wanted]
        self._seen = {id(module): weakref.ref(module) for module in modules}
        self._parents = {}
        for module in modules:
            for child in list(vars(module).get("_modules", {}).values()):
                self._parents.setdefault(id(child), self._seen[id(module)])
