"""Requests that a server states itself."""

from __future__ import annotations

import functools

from . import _recorder, _runtime

_DONE, _CANCELLED, _FAILED = range(3)


@functools.cache
def _record_collections() -> None:
    """They are a common cause of slow requests."""
    _runtime.hook_module("garbage").record_collections()


class request:
    """One unit of inference. It begins when it is made, and any thread or task may go on with it.

    At the end of a `with` it ends: as failed after an Exception, and as cancelled after any other error, such
    as asyncio's CancelledError. `arrival_ns` is an earlier time of `now_ns`.
    """

    __slots__ = ("_handle",)

    def __init__(self, name: str | int = "", prompt_tokens: int = 0, *, arrival_ns: int = 0) -> None:
        self._handle = _recorder.request_begin(str(name), prompt_tokens, arrival_ns)
        if self._handle:
            _record_collections()

    def __enter__(self) -> request:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._end(_DONE if kind is None else _FAILED if issubclass(kind, Exception) else _CANCELLED)

    def join(self) -> None:
        """It takes part in the step that is open, or else in the next. The first call ends its queueing."""
        _recorder.request_join(self._handle)

    def token(self, count: int = 1) -> None:
        """So many more of its tokens are ready."""
        _recorder.request_token(self._handle, count)

    def end(self) -> None:
        self._end(_DONE)

    def cancel(self) -> None:
        self._end(_CANCELLED)

    def fail(self) -> None:
        self._end(_FAILED)

    def _end(self, outcome: int) -> None:
        handle, self._handle = self._handle, 0
        _recorder.request_end(handle, outcome)
