"""Builds each part of the adapter against the PyTorch in this process, once, and loads it from a cache."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import hashlib
import os
import shlex
import shutil
import stat
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from . import recorder, say

PARTS = Path(recorder.PARTS)
RECORDER = Path(recorder.FILE)
_INCLUDE = PARTS.parents[1] / "include"
OPERATORS, COLLECTIVES, HOST_MEMORY, CUDA_MEMORY = (
    PARTS / f"torch/{name}.cpp" for name in ("operators", "collectives", "host_memory", "cuda_memory")
)


class AdapterError(Exception):
    """The message gives the cause and the cure."""


def _libtorch(torch: ModuleType) -> Path:
    return (Path(torch.__path__[0]) / "lib/libtorch_cpu.so").resolve()


def _file_name(torch: ModuleType, source: Path) -> str:
    """The same for the same build of PyTorch wherever it is installed, so a cache can be copied."""
    library = _libtorch(torch)
    facts = (torch.__version__, torch.version.git_version, library.exists() and library.stat().st_size)
    digest = hashlib.sha256(repr((facts, os.uname().machine)).encode())
    for path in (source, *sorted(OPERATORS.parent.glob("*.hpp")), *sorted(_INCLUDE.glob("opscope/c/*.h"))):
        digest.update(path.read_bytes())
    return f"torch-{torch.__version__}-{source.stem}-{digest.hexdigest()[:16]}.so"


def _cache_directory() -> Path:
    chosen = os.environ.get("OPSCOPE_CACHE_DIR")
    return Path(
        chosen or os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "opscope")
    )


def _writable_cache_directory() -> Path:
    directory = _cache_directory()
    with contextlib.suppress(OSError):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(directory, os.W_OK):
            return directory
    # Code is loaded from here, so it must be a place that nobody else can write to.
    spare = Path(tempfile.gettempdir()) / f"opscope-{os.geteuid()}"
    with contextlib.suppress(OSError):
        spare.mkdir(mode=0o700, exist_ok=True)
        status = spare.lstat()
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o077:
            return spare
    raise AdapterError(f"cannot write to {directory}; set OPSCOPE_CACHE_DIR")


@contextlib.contextmanager
def _only_builder(target: Path) -> Iterator[None]:
    """Ranks that start together wait for one build. Without locks each builds, and the last rename wins."""
    with open(target.with_suffix(".lock"), "a") as lock:
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def find_compiler() -> list[str]:
    chosen = os.environ.get("CXX")
    for words in [shlex.split(chosen)] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if words and shutil.which(words[0]):
            return words
    raise AdapterError(
        f"there is no C++ compiler{f' named {chosen}' if chosen else ''}; install g++, or run "
        "`opscope prepare` on a machine with this PyTorch and a compiler, and copy its cache to "
        f"{_cache_directory()}"
    )


def compile_flags(torch: ModuleType) -> list[str]:
    # conda keeps the headers beside the real libtorch rather than in the package.
    includes = (_INCLUDE, Path(torch.__path__[0]) / "include", _libtorch(torch).parents[1] / "include")
    return [
        "-DNDEBUG",
        "-DUSE_DISTRIBUTED",
        f"-D_GLIBCXX_USE_CXX11_ABI={int(getattr(torch._C, '_GLIBCXX_USE_CXX11_ABI', True))}",
        *(f"-I{path}" for path in includes),
    ]


def _cuda_flags(torch: ModuleType) -> list[str]:
    """PyPI's PyTorch has only some of the toolkit's headers beside it, and Triton has the rest."""
    packages = Path(torch.__path__[0]).parent
    toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda")
    folders = [*sorted(packages.glob("nvidia/*/include")), toolkit / "include"]
    return [
        *(f"-I{folder}" for folder in (*folders, packages / "triton/backends/nvidia/include")),
        "-lc10_cuda",
    ]


def is_built(torch: ModuleType, source: Path = OPERATORS) -> bool:
    return (_cache_directory() / _file_name(torch, source)).exists()


def _build(torch: ModuleType, source: Path, target: Path) -> None:
    compiler = find_compiler()
    part = "" if source == OPERATORS else f" ({source.stem.replace('_', ' ')})"
    say(f"building the adapter for PyTorch {torch.__version__}{part}; this happens once ...")
    started = time.monotonic()
    log = target.with_suffix(".log")
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch, open(log, "w") as output:
        built = Path(scratch) / target.name
        command = [
            *compiler,
            "-O2",
            "-fPIC",
            "-fno-plt",
            "-shared",
            "-fvisibility=hidden",
            *compile_flags(torch),
        ]
        command += [str(source), "-o", str(built), str(RECORDER)]
        command += [f"-L{_libtorch(torch).parent}", "-ltorch_cpu", "-lc10"]
        command += _cuda_flags(torch) if source == CUDA_MEMORY else []
        for standard in ("-std=c++20", "-std=c++17"):
            print(*map(shlex.quote, [*command, standard]), file=output, flush=True)
            done = subprocess.run(
                [*command, standard], stdin=subprocess.DEVNULL, stdout=output, stderr=output, check=False
            )
            if done.returncode == 0 and built.exists():
                built.replace(target)
                break
        else:
            raise AdapterError(
                f"the adapter does not compile; {log} has the errors, and CXX chooses the compiler"
            )
    log.unlink()
    say(f"built in {time.monotonic() - started:.0f} s, and kept in {target.parent}")


def _try_to_load(path: Path) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(str(path.absolute()))
    except OSError:
        return None


def load(torch: ModuleType, source: Path = OPERATORS) -> ctypes.CDLL:
    """libopscope and libtorch must be loaded already. A cached file that does not load is built again."""
    try:
        name = _file_name(torch, source)
        library = _try_to_load(_cache_directory() / name)
        if library is not None:
            return library
        target = _writable_cache_directory().absolute() / name
        with _only_builder(target):
            library = _try_to_load(target)
            if library is None:
                _build(torch, source, target)
        return library or ctypes.CDLL(str(target))
    except OSError as error:
        raise AdapterError(f"the adapter cannot be built or loaded: {error}") from error
