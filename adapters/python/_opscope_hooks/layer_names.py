"""Gives each nn.Module the path that it has in its model, as "ResNet.layer1.0.conv1"."""

from __future__ import annotations

import itertools
import weakref
from typing import Any

from .owners import Owners

# A wrapper has the path of the one module that it holds under this name.
_WRAPPED = {
    "DistributedDataParallel": "module",
    "DataParallel": "module",
    "OptimizedModule": "_orig_mod",
    "FullyShardedDataParallel": "_fsdp_wrapped_module",
    "CheckpointWrapper": "_checkpoint_wrapped_module",
}


def _wrapped_by(module: Any) -> Any:
    for ancestor in type(module).__mro__:
        if ancestor.__name__ in _WRAPPED:
            return module._modules.get(_WRAPPED[ancestor.__name__])
    return None


def _unwrapped(module: Any) -> Any:
    inner = _wrapped_by(module)
    return module if inner is None else _unwrapped(inner)


def _site(name: str) -> bytearray:
    """As layer_calls.cpp takes it."""
    return bytearray(4) + name.encode(errors="replace")


class Layer:
    """A name that ends with its type in brackets is a whole path, wherever its scope lies."""

    def __init__(self, path: str, module: Any, root: Layer | None) -> None:
        self.path, self.key = path, id(module)
        self.root = root or self
        self.nested = _site(f"{path} ({type(_unwrapped(module)).__name__})")
        self.outermost = _site(path) if root is None else self.nested
        self.has_parameters: bool | None = None
        self.was_a_step = False


class LayerNames:
    def __init__(self, owners: Owners) -> None:
        self.layers: dict[int, Layer] = {}  # by id(), as a module may define __eq__
        # Their sites, for layer_calls.cpp.
        self.nested: dict[int, bytearray] = {}
        self.outermost: dict[int, tuple[bytearray, bool]] = {}
        self._watchers: dict[int, weakref.ref[Any]] = {}
        self._roots: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._owners = owners

    def name(self, module: Any, caller: Layer | None) -> Layer:
        """For a module's first call.

        One that its caller does not hold goes under the caller, by its class.
        """
        inner = _unwrapped(module)
        layer = self.layers.get(id(inner))
        if layer is None and caller is None and (owner := self._owners.outermost(module)) is not module:
            # Lightning, for one, calls a model's parts and never the model.
            whole = _unwrapped(owner)
            self._name_tree(
                owner, self.layers.get(id(whole)) or Layer(self._root_name(whole), whole, None), None
            )
            layer = self.layers.get(id(inner))
        if layer is None and caller is not None:
            layer = Layer(f"{caller.path}.{self._name_within(caller, module)}", inner, caller.root)
        self._name_tree(module, layer or Layer(self._root_name(inner), inner, None), None)
        return self.layers[id(module)]

    def _name_within(self, caller: Layer, module: Any) -> str:
        """A layer may have been put in after its caller's first call, as a new head is."""
        watcher = self._watchers.get(caller.key)
        owner = watcher() if watcher and next(module.parameters(), None) is not None else None
        parts = owner.named_modules() if owner is not None else ()
        return next((str(name) for name, part in parts if part is module), type(_unwrapped(module)).__name__)

    def _root_name(self, module: Any) -> str:
        """Two models of one class, as in a GAN, are told apart. Losses and the like are not."""
        plain = type(module).__name__.replace(".", "_")
        if next(module.parameters(), None) is None:
            return plain
        names = (plain if number == 1 else f"{plain}#{number}" for number in itertools.count(1))
        name = next(name for name in names if name not in self._roots)
        self._roots[name] = module
        return name

    def _name_tree(self, module: Any, layer: Layer, old_root: Layer | None) -> None:
        key = id(module)
        self.layers[key], self.nested[key] = layer, layer.nested
        self.outermost.pop(key, None)
        self._watchers[key] = weakref.ref(module, lambda _: self._forget(key))
        for name, child in list(module._modules.items()):
            known = self.layers.get(id(child))
            # A part that was called on its own before now shows to be a part. A shared one keeps its first
            # name.
            is_former_root = known is not None and known.root is known and known is not layer.root
            if child is None or not (known is None or is_former_root or known.root is old_root):
                continue
            is_wrapped = child is _wrapped_by(module)
            own = layer if is_wrapped else Layer(f"{layer.path}.{name}", child, layer.root)
            self._name_tree(child, own, known if is_former_root else old_root)

    def _forget(self, key: int) -> None:
        for known in (self.layers, self.nested, self.outermost, self._watchers):
            known.pop(key, None)
