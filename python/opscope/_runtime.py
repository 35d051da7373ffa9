"""Where the package's own files lie, and what must be loaded before them."""

from __future__ import annotations

import importlib.util
import os
import sys
from types import ModuleType

TREE = os.path.dirname(os.path.abspath(__file__))


def hooks() -> ModuleType:
    """What connects PyTorch to the recorder. Under `opscope run` it is loaded already."""
    name = "_opscope_hooks"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(
            name, os.path.join(TREE, "lib/opscope/python", name, "__init__.py")
        )
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def hook_module(name: str) -> ModuleType:
    return importlib.import_module(f"{hooks().__name__}.{name}")


hook_module("recorder").load_own_runtime()
