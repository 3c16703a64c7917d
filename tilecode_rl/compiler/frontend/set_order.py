"""Recognise loops whose result is the same in any order, and so may go through a set.

A set's order depends on hashes and on its past, which are not modelled. Any other loop over one
that varies gets unknown items. Sums of floats may differ in their last bits.
"""

import ast
from collections.abc import Iterator
from typing import Any

_REDUCTIONS = (sum, any, all, min, max, set, frozenset, sorted)


def reduces(function: Any, call: ast.Call) -> bool:
    """Does this call take a comprehension, and ignore the order of its items?"""
    if len(call.args) != 1 or any(keyword.arg == "key" for keyword in call.keywords):
        return False
    is_comprehension = isinstance(call.args[0], ast.GeneratorExp | ast.ListComp)
    return is_comprehension and any(function is each for each in _REDUCTIONS)


def temporaries(loop: ast.For) -> set[str] | None:
    """The variables whose last value depends on the order. None if anything else might.

    Beside setting those, the body may add to totals, keep a minimum or a maximum, and store
    constants, so long as it reads none of them. The caller sees that its calls have no effects.
    """
    blocks = list(_blocks(loop.body))
    statements = [statement for block in blocks for statement in block]
    if not _is_local(loop.target):
        return None
    names, read = _names(loop.target), list[ast.expr]()
    updates: dict[str, set[str]] = {}
    for statement in statements:
        if update := _update(statement):
            target, how, operand = update
            while isinstance(target, ast.Subscript):
                read.append(target.slice)
                target = target.value
            updates.setdefault(ast.unparse(target), set()).add(how)
            read.append(operand)
        elif isinstance(statement, ast.Assign) and all(map(_is_local, statement.targets)):
            names.update(*map(_names, statement.targets))
            read.append(statement.value)
        elif isinstance(statement, ast.If):
            read.append(statement.test)
        elif isinstance(statement, ast.Expr):
            read.append(statement.value)
        elif not isinstance(statement, ast.Pass | ast.Continue | ast.Break | ast.Return):
            return None
    parts = [part for expression in read for part in ast.walk(expression)]
    reached = {ast.unparse(part) for part in parts if isinstance(part, ast.Name | ast.Attribute)}
    if any(isinstance(part, ast.NamedExpr | ast.Yield | ast.YieldFrom) for part in parts):
        return None
    calls = [part for part in parts if isinstance(part, ast.Call)]
    lent = {ast.unparse(x) for c in calls for x in (getattr(c.func, "value", c.func), *c.args)}
    for total, ways in updates.items():
        is_read = total in reached or any(total.startswith(f"{owner}.") for owner in lent)
        if total not in names and (len(ways) > 1 or is_read):
            return None
    return names if _leaves_alike(blocks) else None


def _leaves_alike(blocks: list[list[ast.stmt]]) -> bool:
    """With a `break` or `return`, it must not matter which item is the first to reach it."""
    exits = [b for b in blocks if any(isinstance(s, ast.Break | ast.Return) for s in b)]
    if len(exits) != 1:
        return not exits
    for block in blocks:
        for statement in block:
            if isinstance(statement, ast.Return) and not _is_constant(statement.value):
                return False
            if update := _update(statement):
                target, _, operand = update
                is_plain = _is_constant(operand) and not isinstance(target, ast.Subscript)
                if block is not exits[0] or not is_plain:
                    return False
    return True


def _update(statement: ast.stmt) -> tuple[ast.expr, str, ast.expr] | None:
    """The target, the way and the operand of an update that commutes with its like."""
    if isinstance(statement, ast.AugAssign) and isinstance(statement.op, ast.Add | ast.Sub):
        return statement.target, "sum", statement.value
    if not isinstance(statement, ast.Assign) or len(statement.targets) > 1:
        return None
    target, value = statement.targets[0], statement.value
    if _is_constant(value):
        return target, ast.unparse(value), value
    if isinstance(value, ast.Call) and len(value.args) == 2 and not value.keywords:
        how = ast.unparse(value.func)
        if how in ("min", "max") and ast.unparse(value.args[0]) == ast.unparse(target):
            return target, how, value.args[1]
    return None


def _blocks(body: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    yield body
    for statement in body:
        if isinstance(statement, ast.If):
            yield from _blocks(statement.body)
            yield from _blocks(statement.orelse)


def _is_constant(node: ast.expr | None) -> bool:
    return node is None or isinstance(getattr(node, "operand", node), ast.Constant)


def _is_local(target: ast.expr) -> bool:
    return isinstance(target, ast.Name) or (
        isinstance(target, ast.Tuple) and all(map(_is_local, target.elts))
    )


def _names(target: ast.expr) -> set[str]:
    return {part.id for part in ast.walk(target) if isinstance(part, ast.Name)}
