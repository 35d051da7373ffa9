"""Finds the model that holds a layer, where the model itself is never called."""

from __future__ import annotations

import gc
import sys
import weakref
from types import ModuleType
from typing import Any

from .compiler import hide_from_dynamo
from .splice import without_a_frame

# A search goes through every object of the process.
_MOST_SEARCHES = 8


class Owners:
    """Hears of each layer that is put into a model. One that was made before that must be searched for."""

    def __init__(self, torch: ModuleType) -> None:
        self._searches = 0
        # By id(): those whose holder is known, if they have one; and those holders.
        self._seen: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._parents: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        is_compiling = torch.compiler.is_compiling

        def on_added(parent: Any, _name: str, child: Any) -> None:
            if not is_compiling() and child is not None:
                self._seen[id(parent)] = parent
                if self._parent_of(child) is None:
                    self._parents[id(child)] = parent

        def on_restored(parent: Any, state: Any) -> None:
            if not is_compiling() and isinstance(state, dict):
                self._seen[id(parent)] = parent
                for name, child in state.get("_modules", {}).items():
                    on_added(parent, name, child)

        restore = torch.nn.Module.__setstate__

        # Of a copied or unpickled model.
        def restore_and_hear(self: Any, state: Any) -> Any:
            on_restored(self, state)
            return restore(self, state)

        for helper in (on_added, on_restored):
            hide_from_dynamo(torch, helper, with_callees=True)
        torch.nn.Module.__setstate__ = without_a_frame(restore, restore_and_hear)
        torch.nn.modules.module.register_module_module_registration_hook(on_added)

    def outermost(self, module: Any) -> Any:
        """The module itself, if nothing holds it. Losses and the like are worth no search."""
        is_known = id(module) in self._seen or self._parent_of(module) is not None
        if not is_known and next(module.parameters(), None) is not None:
            self._search()
        passed = {id(module)}
        while (parent := self._parent_of(module)) is not None and id(parent) not in passed:
            passed.add(id(parent))
            module = parent
        return module

    def _parent_of(self, module: Any) -> Any:
        parent = self._parents.get(id(module))
        children = vars(parent).get("_modules", {}).values() if parent is not None else ()
        return parent if any(child is module for child in children) else None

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
        self._seen.update({id(module): module for module in modules})
        for module in modules:
            for child in list(vars(module).get("_modules", {}).values()):
                if self._parent_of(child) is None:
                    self._parents[id(child)] = module
