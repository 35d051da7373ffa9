"""The work of `opscope prepare`, in the Python whose PyTorch it is for."""

from __future__ import annotations

import importlib
import sys

from . import adapter, recorder, say


def main() -> int:
    try:
        torch = importlib.import_module("torch")
        recorder.library()
        sources = [adapter.OPERATORS, adapter.HOST_MEMORY]
        sources += [adapter.COLLECTIVES] if torch.distributed.is_available() else []
        sources += [adapter.CUDA_MEMORY] if torch.version.cuda else []
        for source in sources:
            print(adapter.load(torch, source)._name)
    except ImportError as error:
        say(f"{sys.executable} cannot import PyTorch ({error}); give the Python that has it with --python")
        return 2
    except adapter.AdapterError as error:
        say(str(error))
        return 2
    return 0
