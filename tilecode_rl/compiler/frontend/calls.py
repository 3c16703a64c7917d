"""Call a function: by our implementation, by reading its source, or not at all."""

import ast
import contextlib
import dataclasses
import functools
import inspect
from enum import EnumMeta
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from tilecode_rl.compiler.frontend.scopes import Scope
from tilecode_rl.compiler.frontend.source import NoSource, definition_of, local_names, yields
from tilecode_rl.compiler.frontend.statements import Statements
from tilecode_rl.compiler.objects import is_plain_class
from tilecode_rl.compiler.operations import registry
from tilecode_rl.compiler.operations.attributes import get_attribute, set_field
from tilecode_rl.compiler.operations.indexing import set_item
from tilecode_rl.compiler.operations.lifting import NotKnown, attempt, fold, known, lift
from tilecode_rl.compiler.operations.registry import Implementation
from tilecode_rl.compiler.values.control_flow import follow, join, or_unknown, split, throw
from tilecode_rl.compiler.values.symbolic import (
    Array,
    Box,
    Closure,
    LazyIterator,
    Method,
    Unknown,
    Value,
    Variables,
    Variant,
    box_of,
    is_known,
    type_name,
)
from tilecode_rl.compiler.values.tracer import Tracer

_DEEPEST = 60
Arguments = tuple[Value, ...]
Keywords = dict[str, Value]


class Interpreter(Tracer):
    def call(self, function: Value, /, *arguments: Value, **keywords: Value) -> Value:
        return _call(self, function, arguments, keywords)


def _call(t: Tracer, function: Value, arguments: Arguments, keywords: Keywords) -> Value:
    t.check_size(3)
    if isinstance(function, Unknown):
        raise t.refusal(function)
    if isinstance(function, Variant):
        return split(t, function, lambda option: _call(t, option, arguments, keywords))
    if isinstance(function, Method):
        return _call(t, function.function, (function.owner, *arguments), keywords)
    if isinstance(function, Closure):
        values = _bind(
            t, function.node, function.defaults, function.keyword_defaults, arguments, keywords
        )
        return _run(t, function.node, function.scope.function, function.scope, values)
    if isinstance(function, Box):
        return _call(t, get_attribute(t, function, "__call__"), arguments, keywords)
    if not (callable(function) or isinstance(function, Implementation)):
        raise throw(t, TypeError(f"{type_name(function)} is not callable"))
    if entry := registry.find(function):
        return _apply(t, entry, function, arguments, keywords)
    if isinstance(function, functools.partial):
        more = {name: lift(t, value) for name, value in function.keywords.items()}
        return _call(
            t, lift(t, function.func), (*lift(t, function.args), *arguments), more | keywords
        )
    if isinstance(function, FunctionType) and {"dispatch", "registry"} <= vars(function).keys():
        chosen = vars(function)["dispatch"](known(t, t.call(type, arguments[0]), "this type"))
        return t.call(chosen, *arguments, **keywords)
    if isinstance(function, type):
        return _construct(t, registry.STAND_INS.get(function, function), arguments, keywords)
    if isinstance(function, FunctionType) and not registry.is_opaque(function):
        return _read(t, function, arguments, keywords)
    if inner := getattr(function, "py_func", None):  # Numba has compiled it.
        return _call(t, inner, arguments, keywords)
    if hasattr(function, "cache_info"):
        return _cached(t, function.__wrapped__, arguments, keywords)
    raise _not_modelled(t, function)


def _cached(t: Tracer, function: Any, arguments: Arguments, keywords: Keywords) -> Value:
    """A cache makes no difference only to a function of plain values, with no effects."""
    reason = "this cached function could give a stale result; remove the cache"
    if any(isinstance(x, Box) for x in (*arguments, *keywords.values())):
        raise t.refusal(reason)
    with t.without_effects(reason):
        result = _call(t, function, arguments, keywords)
    for part in result if isinstance(result, tuple) else (result,):
        if isinstance(box := box_of(part), Box) and box.defined_in:
            box.frozen = True  # Every caller gets this same one.
    return result


def _writes_in_place(real: Any, arguments: Arguments, keywords: Keywords) -> bool:
    """Is a library function told to change an argument, other than by `out=`?"""
    if len(arguments) > getattr(real, "nin", len(arguments)) or "where" in keywords:
        return True
    if len(arguments) < 2 and not keywords:
        return False
    given = dict(zip(_parameters(real), arguments, strict=False))
    if given.get("out") is not None or (given | keywords).get("overwrite_input"):
        return True
    return real is np.nan_to_num and (given | keywords).get("copy", True) is not True


@functools.lru_cache(1024)
def _parameters(real: Any) -> tuple[str, ...]:
    try:
        return tuple(inspect.signature(real).parameters)
    except (TypeError, ValueError):
        return ()


def _not_modelled(t: Tracer, function: Any) -> Exception:
    name = getattr(function, "__qualname__", type(function).__name__)
    return t.refusal(f"{name} is not modelled, and may have an effect outside the environment")


def _apply(
    t: Tracer, entry: Implementation, real: Any, arguments: Arguments, keywords: Keywords
) -> Value:
    values = (*arguments, *keywords.values())
    if entry.pure:
        if _writes_in_place(real, arguments, keywords):
            raise t.refusal("`where`, and changing an argument but by `out=`, are not modelled")
        if "out" in keywords:
            out, rest = keywords["out"], {k: v for k, v in keywords.items() if k != "out"}
            result = _apply(t, entry, real, arguments, rest)
            if out is None:
                return result
            set_item(t, out, ..., result)
            return out
        may_call = any(isinstance(x, Closure | LazyIterator) for x in values)
        for value in values:
            if entry.fresh and isinstance(value, Box | Array):
                value = t.read(box_of(value))
            if isinstance(value, Unknown) and not may_call:
                shared = value.may_be_shared and not entry.fresh
                return dataclasses.replace(value, may_be_shared=shared)
        is_real = real is not entry and real is not entry.function
        if entry.fresh and is_real and not any(map(registry.may_have_effects, values)):
            with contextlib.suppress(NotKnown):
                return fold(t, real, *arguments, **keywords)
    choices = [k for k, value in enumerate(values) if isinstance(value, Variant)]
    if choices and entry.splits:

        def again(option: Value) -> Value:
            new = (*values[: choices[0]], option, *values[choices[0] + 1 :])
            named = dict(zip(keywords, new[len(arguments) :], strict=True))
            return _apply(t, entry, real, new[: len(arguments)], named)

        return split(t, values[choices[0]], again)
    given = (t, *arguments) if entry.intrinsic else arguments
    if entry.function is None or not _accepts(entry.function, len(given), tuple(keywords)):
        if not entry.pure or any(
            registry.may_have_effects(x) or isinstance(x, Closure | LazyIterator) for x in values
        ):
            raise _not_modelled(t, real)
        name = getattr(real, "__name__", "this")
        shares = any(isinstance(x, Array | Box) for x in values) and name in registry.MAY_SHARE
        return t.unknown(f"{name} is not modelled with these arguments", shared=shares)
    if entry.intrinsic:
        return entry.function(*given, **keywords)
    if not entry.pure or any(map(_may_run_code, values)):
        return _read(t, entry.function, arguments, keywords)
    return or_unknown(t, lambda: _read(t, entry.function, arguments, keywords), not entry.fresh)


def _may_run_code(value: Value) -> bool:
    has_methods = isinstance(value, Box) and is_plain_class(value.cls)
    return (
        has_methods or isinstance(value, Closure | LazyIterator) or registry.may_have_effects(value)
    )


@functools.cache
def _accepts(function: Any, count: int, names: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(names))
    except TypeError:
        return False
    return True


def _read(t: Tracer, function: Any, arguments: Arguments, keywords: Keywords) -> Value:
    if function.__code__.co_filename == "<string>" and arguments and _is_dataclass(arguments[0]):
        if function.__name__ == "__init__":
            return _fill_dataclass(t, function, arguments, keywords)
        if function.__name__ == "__eq__":
            return t.call(registry.by_name["dataclass equality"], *arguments)
    try:
        node = definition_of(function.__code__, function.__globals__)
    except NoSource as error:
        raise t.refusal(f"{function.__qualname__} cannot be translated, as {error}") from None
    named = {name: lift(t, value) for name, value in (function.__kwdefaults__ or {}).items()}
    values = _bind(t, node, lift(t, function.__defaults__ or ()), named, arguments, keywords)
    return _run(t, node, function, None, values)


def _bind(
    t: Tracer,
    node: Any,
    defaults: Arguments,
    named: Keywords,
    arguments: Arguments,
    keywords: Keywords,
) -> Keywords:
    """Give each parameter its value."""
    form = node.args
    ordered = [parameter.arg for parameter in (*form.posonlyargs, *form.args)]
    names = [*ordered, *(parameter.arg for parameter in form.kwonlyargs)]
    given = dict(zip(ordered, arguments, strict=False))
    extra, rest = arguments[len(ordered) :], {k: v for k, v in keywords.items() if k not in names}
    values = dict(zip(ordered[::-1], defaults[::-1], strict=False)) | named | keywords | given
    surplus = (extra and not form.vararg) or (rest and not form.kwarg) or given.keys() & keywords
    if surplus or any(name not in values for name in names):
        name = getattr(node, "name", "a lambda")
        raise throw(t, TypeError(f"{name} does not take these arguments"))
    values = {name: values[name] for name in names}
    if form.vararg:
        values[form.vararg.arg] = extra
    if form.kwarg:
        values[form.kwarg.arg] = t.new(dict, rest)
    return values


def _run(t: Tracer, node: Any, function: Any, parent: Scope | None, values: Keywords) -> Value:
    is_ours = (function.__module__ or "").startswith(("tilecode_rl.", "gymnasium.spaces"))
    stack = (*t.stack, t.node)
    if len(stack) > _DEEPEST:
        t.require_certainty()
        raise t.refusal(f"calls nest more than {_DEEPEST} deep; turn recursion into a loop")

    def run(consume: Any = None) -> Value:
        scope = Scope(function, local_names(node), t.new(Variables, values), parent, is_ours)
        scope.first_argument = next(iter(values.values()), None)
        outer, t.stack = (t.stack, t.node, t.place), stack

        def hand_over(item: Value) -> None:
            inner, (t.stack, t.node, t.place) = (t.stack, t.node, t.place), outer
            try:
                consume(item)
            finally:
                t.stack, t.node, t.place = inner

        scope.consume, body = hand_over, Statements(t, scope)
        try:
            execute = body.visit if isinstance(node, ast.Lambda) else body.run
            follow(t, lambda: execute(node.body), scope.returns)
        finally:
            t.stack = outer[0]
        t.node, t.place = outer[1:]
        for path in () if scope.captured else scope.returns:
            path.store.pop(scope.variables, None)
        return join(t, scope.returns)

    return LazyIterator(run, t.new(dict, {"used": False})) if yields(node) else run()


def _construct(t: Tracer, cls: Any, arguments: Arguments, keywords: Keywords) -> Value:
    if issubclass(cls, BaseException):
        error = cls.__new__(cls)
        error.args = tuple(value for value in arguments if is_known(value))
        return error
    if isinstance(cls, EnumMeta):
        return t.call(registry.by_name["enum member"], cls, *arguments)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return attempt(t, cls, *arguments, **keywords)
    if not is_plain_class(cls) or type(cls).__call__ is not type.__call__:
        raise _not_modelled(t, cls)
    if cls is SimpleNamespace:
        return t.new(cls, keywords)
    if isinstance(cls.__new__, FunctionType):
        raise t.refusal(f"{cls.__name__} defines __new__, which is not modelled")
    made = t.new(cls, {})
    t.call(cls.__init__, made, *arguments, **keywords)
    return made


def _is_dataclass(value: Value) -> bool:
    return isinstance(value, Box) and dataclasses.is_dataclass(value.cls)


def _fill_dataclass(t: Tracer, init: Any, arguments: Arguments, keywords: Keywords) -> None:
    """A dataclass's `__init__` has no source."""
    made, given = arguments[0], attempt(t, inspect.signature(init).bind, *arguments, **keywords)
    for field in dataclasses.fields(made.cls):
        if field.name in given.arguments:
            set_field(t, made, field.name, given.arguments[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            set_field(t, made, field.name, t.call(field.default_factory))
        elif field.default is not dataclasses.MISSING:
            set_field(t, made, field.name, lift(t, field.default))
    if hasattr(made.cls, "__post_init__"):
        t.call(made.cls.__post_init__, made)
