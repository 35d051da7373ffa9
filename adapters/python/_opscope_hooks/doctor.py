"""The part of `opscope doctor` that runs in the user's Python."""

from __future__ import annotations

import ctypes
import importlib
import subprocess
import sys

from . import RUNTIMES, adapter


def _tell(name: str, finding: str, cure: str = "") -> None:
    print("\nopscope-doctor", name, " ".join(finding.split()), cure, sep="\t", flush=True)


def _try_runtimes() -> None:
    """Those that are installed."""
    for module, name in RUNTIMES.items():
        try:
            loaded = importlib.import_module(module)
        except Exception:
            continue
        version = getattr(sys.modules[name], "__version__", "")
        try:
            importlib.import_module(f"{__package__}.runtimes.{name}").attach(loaded)
            _tell(name, f"{version} is hooked")
        except Exception as error:
            _tell(name, f"{version} runs unrecorded ({error!r})", "use a version that the manual lists")


def _try_pytorch() -> None:
    torch = None
    try:
        torch = importlib.import_module("torch")
    except Exception as error:
        _tell(
            "pytorch",
            f"{sys.executable} cannot import it ({error})",
            "give the Python that has it with --python",
        )
    is_built = torch is not None and adapter.is_built(torch)
    try:
        words = adapter.find_compiler()
        compiler = " ".join(words)
        if subprocess.run([*words, "--version"], capture_output=True, check=False).returncode != 0:
            raise adapter.AdapterError(f"{compiler} does not run; set CXX to a C++ compiler")
        _tell("compiler", f"{compiler}, for the PyTorch adapter")
    except adapter.AdapterError as error:
        compiler = ""
        _tell("compiler", *str(error).split("; ", 1))
    if torch is None:
        return
    version = f"{torch.__version__} in {sys.executable}"
    if is_built or compiler:
        _tell("pytorch", f"{version}; its adapter {'is built' if is_built else 'will be built at first use'}")
    else:
        _tell("pytorch", f"{version}; steps and layers can be recorded, but no operators", "see `compiler`")
    backend = adapter.PARTS / "libopscope_cuda.so"
    if torch.version.cuda and backend.exists():
        tell = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_char_p)
        ctypes.CDLL(str(backend)).opscope_cuda_probe(
            tell(lambda *texts: _tell(*(text.decode() for text in texts)))
        )


def main() -> None:
    _try_pytorch()
    _try_runtimes()
