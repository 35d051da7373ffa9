"""opscope.scope as a decorator."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from types import CodeType
from typing import Any

from ._recorder import scope

# Python's warnings and logging do not count a frame whose file has these words in its name.
_UNCOUNTED = "<opscope.scope, passed over like importlib._bootstrap>"


@functools.cache
def _uncounted(code: CodeType) -> CodeType:
    """So that a stacklevel reaches the caller of the decorated function, and not its wrapper."""
    return code.replace(co_filename=_UNCOUNTED)


def _hide_wrapper(error: BaseException) -> None:
    """Takes the wrapper out of the traceback. From Python 3.11 on, a bare `raise` does not put it back."""
    rest = error.__traceback__
    while rest is not None and rest.tb_frame.f_code.co_filename == _UNCOUNTED:
        rest = rest.tb_next
    # The error's own class may forbid setting attributes.
    BaseException.with_traceback(error, rest)


def _around_generator(function: Callable[..., Any], fresh: Callable[[], scope]) -> Callable[..., Any]:
    """Each turn is a scope, as what the consumer does between turns is not the generator's time."""

    def turn(resume: Callable[[Any], Any], given: Any) -> Any:
        with fresh():
            return resume(given)

    def wrapper(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        try:
            inner = function(*arguments, **keywords)
            resume, given = inner.send, None
            while True:
                try:
                    item = turn(resume, given)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, given = inner.send, (yield item)
                except GeneratorExit:
                    inner.close()
                    raise
                except BaseException as error:
                    _hide_wrapper(error)
                    resume, given = inner.throw, error
        except BaseException as error:
            _hide_wrapper(error)
            raise

    turn.__code__ = _uncounted(turn.__code__)
    return wrapper


def _around_async_generator(function: Callable[..., Any], fresh: Callable[[], scope]) -> Callable[..., Any]:
    async def wrapper(*arguments: Any, **keywords: Any) -> AsyncGenerator[Any, Any]:
        try:
            inner = function(*arguments, **keywords)
            resume, given = inner.asend, None
            while True:
                try:
                    with fresh():
                        item = await resume(given)
                except StopAsyncIteration:
                    return
                try:
                    resume, given = inner.asend, (yield item)
                except GeneratorExit:
                    await inner.aclose()
                    raise
                except BaseException as error:
                    _hide_wrapper(error)
                    resume, given = inner.athrow, error
        except BaseException as error:
            _hide_wrapper(error)
            raise

    return wrapper


def decorate(function: Any, model: scope) -> Any:
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(decorate(function.__func__, model))
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"opscope.scope decorates functions, not {type(function).__name__} objects")
    fresh = model.__copy__

    # These two call no function of ours to hide themselves, as the error may be that the stack is full.
    def plain(*arguments: Any, **keywords: Any) -> Any:
        try:
            with fresh():
                return function(*arguments, **keywords)
        except BaseException as error:
            BaseException.with_traceback(error, error.__traceback__.tb_next)  # type: ignore[union-attr]
            raise

    async def coroutine(*arguments: Any, **keywords: Any) -> Any:
        try:
            with fresh():
                return await function(*arguments, **keywords)
        except BaseException as error:
            BaseException.with_traceback(error, error.__traceback__.tb_next)  # type: ignore[union-attr]
            raise

    wrapper: Callable[..., Any] = coroutine if inspect.iscoroutinefunction(function) else plain
    if inspect.isgeneratorfunction(function):
        wrapper = _around_generator(function, fresh)
    elif inspect.isasyncgenfunction(function):
        wrapper = _around_async_generator(function, fresh)
    wrapper.__code__ = _uncounted(wrapper.__code__)
    return functools.wraps(function)(wrapper)


def decorate_by_own_name(function: Any, kind: str) -> Any:
    return decorate(function, scope(getattr(function, "__qualname__", type(function).__name__), kind))
