"""The work of `opscope prepare`, in the Python whose PyTorch it is for."""

from __future__ import annotations

import importlib
import sys

from . import adapter, recording, say


def main() -> int:
    try:
        torch = importlib.import_module("torch")
        recording.load_recorder()
        print(adapter.load(torch)._name)
    except ImportError as error:
        say(f"{sys.executable} cannot import PyTorch ({error}); give the Python that has it with --python")
        return 2
    except adapter.AdapterError as error:
        say(str(error))
        return 2
    return 0
