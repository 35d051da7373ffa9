"""The cell magic `%%opscope`."""

from __future__ import annotations

import functools
import tempfile
from typing import Any

from ._reading import Trace
from ._recording import Recording, record


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    """It goes when the kernel ends."""
    return tempfile.TemporaryDirectory(prefix="opscope-cells-")


def _recording(directory: str | None = None, **options: Any) -> Recording:
    return record(directory or tempfile.mkdtemp(dir=_scratch().name), **options)


def load_ipython_extension(shell: Any) -> None:
    """For `%load_ext opscope`."""

    def record_cell(line: str, cell: str) -> Trace:
        """Records the cell, and gives its trace. The line has the arguments of opscope.record, if any."""
        recording: Recording = shell.ev(f"lambda record: record({line})")(_recording)
        source = shell.transform_cell(cell)
        code = shell.compile(source, shell.compile.cache(source), "exec")
        with recording:
            shell.ex(code)
        return recording.open()

    shell.register_magic_function(record_cell, "cell", "opscope")
