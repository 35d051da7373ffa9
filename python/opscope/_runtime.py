"""Where the package's own files lie, and what must be loaded before them."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
from types import ModuleType

TREE = os.path.dirname(os.path.abspath(__file__))

# The first C++ runtime to be loaded serves the whole process, and a conda environment's PyTorch needs that
# environment's.
_OWN_RUNTIME = os.path.join(sys.base_prefix, "lib", "libstdc++.so.6")
if os.path.exists(_OWN_RUNTIME):
    import ctypes

    with contextlib.suppress(OSError):
        ctypes.CDLL(_OWN_RUNTIME)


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
