"""Starts the native sampler of stacks in this process, and in each one that it forks."""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import sys

from . import recorder, say

# Set once the user has been told, so that child processes do not tell again.
_TOLD = "OPSCOPE_TOLD_OF_STACKS"
_FORK_WARNING = r"This process \(pid=\d+\) is multi-threaded, use of fork"

_is_wanted = False


@functools.cache
def _sampler() -> ctypes.CDLL:
    recorder.library()
    sampler = ctypes.PyDLL(os.path.join(recorder.PARTS, "libopscope_stacks.so"))
    sampler.opscope_stacks_start.restype = ctypes.c_char_p
    # The first to be registered runs last, just before the interpreter is taken apart.
    atexit.register(sampler.opscope_stacks_stop)
    os.register_at_fork(before=_hide_own_threads, after_in_child=_start_in_child)
    return sampler


def _has_only_our_threads() -> bool:
    def is_ours(tid: str) -> bool:
        with open(f"/proc/self/task/{tid}/comm", "rb") as name:
            return name.read().startswith(b"opscope")

    try:
        return sum(not is_ours(tid) for tid in os.listdir("/proc/self/task")) <= 1
    except OSError:
        return False


def _hide_own_threads() -> None:
    """From 3.12, Python warns of a fork beside other threads. Those of opscope are safe, and do not count."""
    if sys.version_info < (3, 12):
        return
    import re
    import warnings

    entry = ("ignore", re.compile(_FORK_WARNING), DeprecationWarning, None, 0)
    others = [known for known in warnings.filters if known != entry]
    warnings.filters[:] = [entry, *others] if _has_only_our_threads() else others


def _start_in_child() -> None:
    # A child of subprocess is about to run another program, and its preexec_fn may need to be alone.
    caller = sys._getframe().f_back
    if _is_wanted and (caller is None or caller.f_code.co_name != "_execute_child"):
        start()


def start() -> None:
    """Does nothing unless a recording wants samples."""
    global _is_wanted  # noqa: PLW0603
    _is_wanted = True
    version = sys.version_info.minor if sys.implementation.name == "cpython" else 0
    fault = _sampler().opscope_stacks_start(version, b"start", sys._getframe().f_lineno)
    if fault and _TOLD not in os.environ:
        os.environ[_TOLD] = "1"
        say(f"stacks are not being sampled in Python {sys.version.split()[0]}: {fault.decode()}")


def stop() -> None:
    global _is_wanted  # noqa: PLW0603
    _is_wanted = False
    _sampler().opscope_stacks_stop()
