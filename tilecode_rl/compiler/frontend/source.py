"""Find the syntax tree of a live function."""

import ast
import functools
import linecache
import sys
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

Definition = ast.FunctionDef | ast.Lambda


class NoSource(Exception):
    """The text that a function was made from cannot be had."""


def definition_of(code: CodeType, scope: dict[str, Any]) -> Definition:
    """The `def` or `lambda` that made `code`."""
    text = "".join(linecache.getlines(code.co_filename, scope))
    if not text and code.co_filename == "<string>" and "-c" in sys.orig_argv[:-1]:
        text = sys.orig_argv[sys.orig_argv.index("-c") + 1]
    return _find(code, text)


@functools.lru_cache(maxsize=1024)
def yields(node: Definition) -> bool:
    """Is this a generator function?"""
    return any(isinstance(part, ast.Yield | ast.YieldFrom) for part in _own_nodes(node))


@functools.lru_cache(maxsize=1024)
def local_names(node: Definition) -> frozenset[str]:
    """The names that a function binds itself."""
    names = {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
    outer: set[str] = set()
    for part in _own_nodes(node):
        if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Load):
            names.add(part.id)
        elif isinstance(part, ast.FunctionDef | ast.ExceptHandler | ast.MatchAs) and part.name:
            names.add(part.name)
        elif isinstance(part, ast.alias):
            names.add(part.asname or part.name.partition(".")[0])
        elif isinstance(part, ast.Nonlocal | ast.Global):
            outer.update(part.names)
    return frozenset(names - outer)


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """A function's nodes, less the insides of inner functions and comprehensions' variables."""
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, ast.comprehension) and child is node.target):
            yield child
            if not isinstance(child, Definition):
                yield from _own_nodes(child)


@functools.lru_cache(maxsize=1024)
def _find(code: CodeType, text: str) -> Definition:
    nodes, compiled = _parse(text)
    place = code.co_name, code.co_firstlineno
    if place not in nodes:
        raise NoSource("its source cannot be read; define it in a file or a notebook")
    # pytest rewrites assertions, and so the names.
    rewritten = any(name.startswith("@py") for name in (*code.co_names, *code.co_varnames))
    if not rewritten and _outline(code) not in map(_outline, compiled.get(place, ())):
        raise NoSource("its file has been edited since it was imported; import it again")
    if len(nodes[place]) == 1:
        return nodes[place][0]
    # Lambdas that share a line are told apart by where their instructions came from.
    spans = [span for span in code.co_positions() if span[2] or span[3]]
    holders = [node for node in nodes[place] if spans and all(_holds(node, s) for s in spans)]
    if not holders:
        raise NoSource("it shares its line with another lambda; give each a line")
    return max(holders, key=lambda node: node.col_offset)


@functools.lru_cache(maxsize=64)
def _parse(text: str) -> tuple[dict[Any, list[Definition]], dict[Any, list[CodeType]]]:
    """A file's definitions and their code, each by name and first line."""
    nodes: dict[Any, list[Definition]] = {}
    compiled: dict[Any, list[CodeType]] = {}
    try:
        with global_compiler_lock, warnings.catch_warnings(action="ignore"):  # Not thread-safe.
            tree = ast.parse(text)
            waiting = [compile(tree, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)]
    except SyntaxError:
        return nodes, compiled
    for node in ast.walk(tree):
        if isinstance(node, Definition):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            nodes.setdefault((getattr(node, "name", "<lambda>"), first), []).append(node)
    while waiting:
        code = waiting.pop()
        compiled.setdefault((code.co_name, code.co_firstlineno), []).append(code)
        waiting += [part for part in code.co_consts if isinstance(part, CodeType)]
    return nodes, compiled


def _outline(code: CodeType) -> Any:
    numbers = [part for part in code.co_consts if isinstance(part, int | float)]
    return code.co_names, code.co_varnames, numbers


def _holds(node: Any, span: Any) -> bool:
    line, last_line, column, last_column = span
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return bool(start <= (line, column) and (last_line, last_column) <= end)
