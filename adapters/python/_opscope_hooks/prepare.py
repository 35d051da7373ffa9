"""The work of `opscope prepare`, in the Python whose PyTorch it is for."""

from __future__ import annotations

import importlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from . import adapter, recorder, say


def main() -> int:
    try:
        torch = importlib.import_module("torch")
        recorder.library()
        sources = [adapter.OPERATORS, adapter.HOST_MEMORY]
        sources += [adapter.COLLECTIVES] if torch.distributed.is_available() else []
        sources += [adapter.CUDA_MEMORY] if torch.version.cuda else []
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            for library in pool.map(lambda source: adapter.load(torch, source), sources):
                print(library._name)
    except ImportError as error:
        say(f"{sys.executable} cannot import PyTorch ({error}); give the Python that has it with --python")
        return 2
    except adapter.AdapterError as error:
        say(str(error))
        return 2
    return 0
