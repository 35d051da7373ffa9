"""The module that reads traces."""

import importlib
from types import ModuleType


def native() -> ModuleType:
    """The readers are large, and a program that only records never loads them."""
    return importlib.import_module("._reader", __package__)
