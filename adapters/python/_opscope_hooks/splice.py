"""Wraps a function without adding a frame.

A frame of ours would take the place of the caller's in a warning's stacklevel, in a log record and in a
traceback. So the function is compiled anew from its source, with the wrapper's statements around its own.
"""

from __future__ import annotations
import __future__

import ast
import builtins
import contextlib
import copy
import functools
import inspect
import tokenize
import types
from collections.abc import Callable
from typing import Any

_PREFIX = "_opscope_"
# Python's warnings and logging do not count a frame whose file has these words in its name.
_UNCOUNTED = "<opscope, passed over like importlib._bootstrap>"
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_RESUMES = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def definition_of(code: types.CodeType) -> _Function:
    """With the lines and columns that it has in its file."""
    lines, first = inspect.getsourcelines(code)
    is_indented = lines[0][0].isspace()
    source = "\n" * (first - 1 - is_indented) + "if True:\n" * is_indented + "".join(lines)
    found = next(node for node in ast.walk(ast.parse(source)) if isinstance(node, _Function))
    found.decorator_list = []
    return found


def _compiled(definition: _Function, like: types.CodeType, outer_names: list[str]) -> types.CodeType:
    module: Any = ast.parse(f"def outer({', '.join(outer_names)}): pass")
    module.body[0].body = [definition]
    flags = like.co_flags & __future__.annotations.compiler_flag
    code: types.CodeType = compile(module, like.co_filename, "exec", flags, dont_inherit=True)
    for name in ("outer", definition.name):
        code = next(inner for inner in code.co_consts if getattr(inner, "co_name", None) == name)
    return code


def _renamed(code: types.CodeType, old: str, new: str) -> types.CodeType:
    """Gives it and the functions inside it their qualified names."""
    constants = tuple(
        _renamed(value, old, new) if isinstance(value, types.CodeType) else value for value in code.co_consts
    )
    name: str | None = getattr(code, "co_qualname", None)
    changes: dict[str, Any] = {"co_qualname": name.replace(old, new, 1)} if name else {}
    return code.replace(co_consts=constants, **changes)


def _outline(code: types.CodeType) -> object:
    return code.co_name, code.co_names, code.co_varnames, code.co_freevars


class _Around(ast.NodeTransformer):
    """Turns the wrapper's statements into ones that can stand in the function."""

    def __init__(self, inner: _Function, callee: str, shared: tuple[str, ...]) -> None:
        self._inner = inner
        self._callee = callee
        self._shared = shared
        self.names: set[str] = set()

    def visit(self, node: ast.AST) -> Any:
        if hasattr(node, "lineno"):
            line, column = self._inner.lineno, self._inner.col_offset
            vars(node).update(lineno=line, end_lineno=line, col_offset=column, end_col_offset=column)
        return super().visit(node)

    def visit_Name(self, node: ast.Name) -> ast.Name:
        if node.id not in self._shared:
            self.names.add(node.id)
            node.id = _PREFIX + node.id
        return node

    def visit_Return(self, node: ast.Return) -> Any:
        if not isinstance(node.value, ast.Call) or getattr(node.value.func, "id", None) != self._callee:
            return self.generic_visit(node)
        return [*copy.deepcopy(self._inner.body), ast.copy_location(ast.Return(None), self._inner.body[-1])]


def _spliced(function: Any, wrapper: Any) -> types.FunctionType:
    code, outer = function.__code__, wrapper.__code__
    inner = definition_of(code)
    if code.co_flags & _RESUMES or _outline(_compiled(inner, code, [])) != _outline(code):
        raise ValueError("its source does not give the function")
    shared = outer.co_varnames[: outer.co_argcount]
    if shared != code.co_varnames[: len(shared)]:
        raise ValueError("its first parameters are not the wrapper's")
    cells = dict(zip(outer.co_freevars, wrapper.__closure__))
    callee = next(name for name, cell in cells.items() if cell.cell_contents is function)
    around = _Around(inner, callee, shared)
    whole = copy.copy(inner)
    whole.body = around.visit(definition_of(outer)).body
    known = {**vars(builtins), **wrapper.__globals__}
    for name in (around.names - {*cells, *outer.co_varnames}) & known.keys():
        cells[name] = types.CellType(known[name])
    made = _compiled(whole, code, [_PREFIX + name for name in cells])
    made = _renamed(made, f"outer.<locals>.{code.co_name}", function.__qualname__)
    closure = tuple(cells[name[len(_PREFIX) :]] for name in made.co_freevars)
    result = types.FunctionType(made, function.__globals__, code.co_name, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def without_a_frame(function: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """Gives what acts as `wrapper` does, and looks like `function`.

    The wrapper has the function in its closure, and calls it only as `return function(...)`, with the
    arguments that it was given. It names only the leading parameters of the function's that it needs, and
    defines no function. Where there is no source to compile, the wrapper itself serves.
    """
    if isinstance(function, types.FunctionType):
        with contextlib.suppress(OSError, SyntaxError, ValueError, StopIteration, tokenize.TokenError):
            result = functools.update_wrapper(_spliced(function, wrapper), function)
            if not hasattr(function, "__wrapped__"):
                del vars(result)["__wrapped__"]
            return result
    return passed_over(function, wrapper)


def passed_over(function: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """For a wrapper that must keep its frame: it looks like `function`, and warnings do not count it."""
    wrapper.__code__ = wrapper.__code__.replace(co_filename=_UNCOUNTED)
    # A method that is written in C may have None for a name.
    named = [name for name in functools.WRAPPER_ASSIGNMENTS if getattr(function, name, None) is not None]
    return functools.update_wrapper(wrapper, function, named)


def drop_passed_over(error: BaseException) -> None:
    """Takes such wrappers out of its traceback, for a bare `raise`. Before 3.11, the raising one stays."""
    kept = []
    entry = error.__traceback__
    while entry is not None:
        if entry.tb_frame.f_code.co_filename != _UNCOUNTED:
            kept.append(entry)
        entry = entry.tb_next
    for entry, inner in zip(kept, [*kept[1:], None]):
        entry.tb_next = inner
    error.__traceback__ = kept[0] if kept else None
