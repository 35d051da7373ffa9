"""Recording part of a program."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import sys
import time
import warnings
from pathlib import Path
from typing import Any

from . import _reading, _recorder, _runtime, _steps
from ._native import native

_OWN_WHEN_JOINING = {"preset", "kinds", "devices", "backends", "cuda"}


def _spawned_job_id() -> str:
    """The children of one mp.spawn are one job, and nothing in their environment says so."""
    processes: Any = sys.modules.get("multiprocessing")
    parent = processes.parent_process() if processes else None
    if parent is None or os.environ.get("OPSCOPE_JOB_ID"):
        return ""
    with contextlib.suppress(OSError):
        started = Path(f"/proc/{parent.pid}/stat").read_text().rpartition(")")[2].split()[19]
        return f"{os.uname().nodename}-{parent.pid}-{started}"
    return ""


def _remove_earlier_recordings(directory: Path) -> None:
    """Of this same job: this process's own, and those that had ended before it began."""
    ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    began = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")
    for trace in directory.glob("*.opscope"):
        # Other ranks are doing the same.
        with contextlib.suppress(FileNotFoundError):
            files = list(directory.glob(f"{glob.escape(trace.stem)}.*"))
            is_own = trace.name.startswith(f"{os.uname().nodename}-{os.getpid()}-")
            if is_own or all(file.stat().st_mtime < began and file.suffix != ".live" for file in files):
                for file in files:
                    file.unlink(missing_ok=True)


def _uses_cuda() -> bool:
    torch: Any = sys.modules.get("torch")
    return bool(torch and torch.version.cuda and torch.cuda.is_available())


def _connection() -> Any:
    """To PyTorch, if the program has imported it."""
    hooks = _runtime.hooks()
    if "torch" not in sys.modules:
        hooks.attach_when_torch_is_imported()
        return None
    return _runtime.hook_module("recording").connect(sys.modules["torch"])


class Recording:
    """What `record` gives. It can be used again, as if `record` had been called again."""

    _open = 0

    def __init__(
        self, directory: str | os.PathLike[str], overwrite: bool, options: dict[str, object]
    ) -> None:
        self.path = Path(os.path.abspath(directory))
        """The trace's directory. Under `opscope run` it becomes that command's."""
        self._overwrite, self._options = overwrite, options
        self._client = 0

    def start(self) -> Recording:
        if self._client:
            raise _recorder.Error("this recording has started already")
        options = {"job_id": _spawned_job_id(), **self._options}
        if options.get("cuda") not in (False, "off") and options.get("preset") != "host" and _uses_cuda():
            options.setdefault("backends", "cuda")
        is_first = Recording._open == 0 and not os.environ.get("OPSCOPE_OUTPUT")
        text = json.dumps(options, default=os.fspath)
        if self._overwrite and is_first:
            native().remove_other_trace(os.fsencode(self.path), str(options["job_id"]), text)
            _remove_earlier_recordings(self.path)
        if not is_first and (ignored := sorted(set(self._options) - _OWN_WHEN_JOINING)):
            warnings.warn(f"opscope.record joins a recording, and ignores {', '.join(ignored)}", stacklevel=2)
        connection = _connection()
        if connection is not None and is_first:
            connection.prepare(memory=options.get("memory") in (True, "on"))
        try:
            self._client = _recorder.init(os.fsencode(self.path), text)
        except BaseException:
            if connection is not None and is_first:
                connection.rest()
            raise
        Recording._open += 1
        self.path = Path(os.fsdecode(_recorder.option("output")))
        if is_first:
            _steps.restart()
        try:
            _recorder.start(self._client)
        except BaseException:
            self.stop()
            raise
        _runtime.hooks().sample_stacks()
        if _recorder.option("runtimes") == b"on":
            _runtime.hooks().follow_runtimes()
        return self

    def stop(self, *, wait: bool = True) -> None:
        """With `wait`, the devices first finish what has been launched, so that their tasks are kept."""
        client, self._client = self._client, 0
        if not client:
            return
        Recording._open -= 1
        try:
            if wait:
                with contextlib.suppress(_recorder.Error):
                    _recorder.synchronize()
        finally:
            is_last = Recording._open == 0 and not os.environ.get("OPSCOPE_OUTPUT")
            if is_last:
                _runtime.hook_module("stacks").stop()
            _recorder.finalize(client)
            connection = getattr(sys.modules.get("_opscope_hooks.recording"), "connection", None)
            if connection is not None and is_last:
                connection.rest()

    def __enter__(self) -> Recording:
        return self.start()

    def __exit__(self, kind: object, *exception: object) -> None:
        # After Ctrl-C, the device may be what hangs.
        self.stop(wait=kind is None)

    def open(self, **selection: Any) -> _reading.Trace:
        """The same as `opscope.open(self.path)`."""
        return _reading.open(self.path, **selection)


def record(
    directory: str | os.PathLike[str],
    *,
    skip_steps: int = 0,
    record_steps: int = 0,
    memory: bool = False,
    overwrite: bool = False,
    **options: object,
) -> Recording:
    """Records from `with`, or from `start()`, into a trace directory.

    It records nothing until `skip_steps` steps have passed, and then `record_steps` of them, or all. `memory`
    adds PyTorch's allocations. `overwrite` replaces a trace that is there; otherwise this process adds to its
    own, and refuses another's. Any other option of `opscope run` may follow, as `kinds="user,data"` or
    `max_size="200MB"`.
    """
    given = {"skip_steps": skip_steps, "record_steps": record_steps, "memory": memory}
    return Recording(
        directory, overwrite, {**{key: value for key, value in given.items() if value}, **options}
    )
