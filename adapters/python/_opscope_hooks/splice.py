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
    return next(node for node in ast.walk(ast.parse(source)) if isinstance(node, _Function))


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


class _Returns(ast.NodeTransformer):
    """Puts what the function returns in the place of its call, within the wrapper's own `return`."""

    def __init__(self, around: ast.Call) -> None:
        self._around = around

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.Return):
            return node if isinstance(node, _Function) else super().visit(node)
        call = copy.deepcopy(self._around)
        call.args[0] = node.value or ast.copy_location(ast.Constant(None), node)
        return ast.copy_location(ast.Return(call), node)


class _Around(ast.NodeTransformer):
    """Turns the wrapper's statements into ones that can stand in the function."""

    def __init__(self, inner: _Function, callee: str, shared: dict[str, str]) -> None:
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
        self.names.add(node.id)
        node.id = self._shared.get(node.id, _PREFIX + node.id)
        return node

    def _is_the_call(self, node: ast.AST | None) -> bool:
        return isinstance(node, ast.Call) and getattr(node.func, "id", None) == self._callee

    def visit_Return(self, node: ast.Return) -> Any:
        value = node.value
        body = [*copy.deepcopy(self._inner.body), ast.copy_location(ast.Return(None), self._inner.body[-1])]
        if self._is_the_call(value):
            return body
        if not isinstance(value, ast.Call) or not value.args or not self._is_the_call(value.args[0]):
            return self.generic_visit(node)
        value.args[0] = ast.Constant(None)
        returns = _Returns(self.visit(value))
        return [returns.visit(statement) for statement in body]


def _shared_parameters(wrapper: ast.arguments, function: ast.arguments) -> dict[str, str]:
    """The function's name for each of the wrapper's parameters that holds the same."""
    own, its = ([one.arg for one in (*given.posonlyargs, *given.args)] for given in (wrapper, function))
    if own != its[: len(own)]:
        raise ValueError("its first parameters are not the wrapper's")
    shared = {name: name for name in own}
    if own == its and not function.kwonlyargs:
        rests = (wrapper.vararg, function.vararg), (wrapper.kwarg, function.kwarg)
        shared |= {ours.arg: theirs.arg for ours, theirs in rests if ours and theirs}
    return shared


def _spliced(function: Any, wrapper: Any) -> types.FunctionType:
    code, outer = function.__code__, wrapper.__code__
    inner, outside = definition_of(code), definition_of(outer)
    if code.co_flags & _RESUMES or _outline(_compiled(inner, code, [*code.co_freevars])) != _outline(code):
        raise ValueError("its source does not give the function")
    shared = _shared_parameters(outside.args, inner.args)
    own_cells = dict(zip(outer.co_freevars, wrapper.__closure__))
    callee = next(name for name, cell in own_cells.items() if cell.cell_contents is function)
    around = _Around(inner, callee, shared)
    whole = copy.copy(inner)
    whole.body = around.visit(outside).body
    if any(
        rest and rest.arg in around.names - shared.keys()
        for rest in (outside.args.vararg, outside.args.kwarg)
    ):
        raise ValueError("the wrapper needs arguments that the function has by other names")
    known = {**vars(builtins), **wrapper.__globals__}
    for name in (around.names - {*own_cells, *outer.co_varnames}) & known.keys():
        own_cells[name] = types.CellType(known[name])
    cells = {_PREFIX + name: cell for name, cell in own_cells.items()}
    cells |= zip(code.co_freevars, function.__closure__ or ())
    made = _compiled(whole, code, [*cells])
    made = _renamed(made, f"outer.<locals>.{code.co_name}", getattr(code, "co_qualname", ""))
    closure = tuple(cells[name] for name in made.co_freevars)
    result = types.FunctionType(made, function.__globals__, code.co_name, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def without_a_frame(function: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """Gives what acts as `wrapper` does, and looks like `function`.

    The wrapper has the function in its closure, and calls it with the arguments that it was given, only as
    `return function(...)` or `return other(function(...), ...)`. It names only the leading parameters of the
    function's that it needs, and defines no function. Where there is no source to compile, it keeps its
    frame, which warnings do not count.
    """
    if isinstance(function, types.FunctionType):
        with contextlib.suppress(OSError, SyntaxError, ValueError, StopIteration, tokenize.TokenError):
            result = functools.update_wrapper(_spliced(function, wrapper), function)
            result.__dict__ = dict(vars(function))
            return result
    return _passed_over(function, wrapper)


def _passed_over(function: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return wrapper(*arguments, **keywords)
        except BaseException as error:
            # The first two are this frame and the wrapper's. Before 3.11, `raise` puts them back.
            entry: Any = error.__traceback__
            error.__traceback__ = entry.tb_next and entry.tb_next.tb_next
            raise

    for ours in (call, wrapper):
        ours.__code__ = ours.__code__.replace(co_filename=_UNCOUNTED)
    # A method that is written in C may have None for a name.
    named = [name for name in functools.WRAPPER_ASSIGNMENTS if getattr(function, name, None) is not None]
    return functools.update_wrapper(call, function, named)
