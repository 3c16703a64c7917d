"""Go through the items of anything that has them."""

from collections.abc import Callable
from dataclasses import replace
from enum import EnumMeta

import numpy as np

from tilecode_rl.compiler.operations import sequences
from tilecode_rl.compiler.operations.indexing import get_item
from tilecode_rl.compiler.operations.lifting import lift
from tilecode_rl.compiler.operations.mappings import keys_of
from tilecode_rl.compiler.operations.sequences import contents_of, pick_item
from tilecode_rl.compiler.values.control_flow import split, throw
from tilecode_rl.compiler.values.loops import for_each
from tilecode_rl.compiler.values.memory import add
from tilecode_rl.compiler.values.operands import integer, to_i64
from tilecode_rl.compiler.values.symbolic import (
    MAPPINGS,
    MISSING,
    SEQUENCES,
    Array,
    Box,
    LazyIterator,
    LazySequence,
    Rows,
    Unknown,
    Value,
    Variant,
    is_known,
    kinds_of,
    type_name,
)
from tilecode_rl.compiler.values.tracer import Tracer

SET_ORDER = "the order of a set is not modelled; sort it, or keep a list"


def iterate(
    t: Tracer, iterable: Value, body: Callable[[Value], None], jumps: Callable[[], int] = lambda: 0
) -> None:
    if isinstance(iterable, LazyIterator):
        _use_up(t, iterable.used)
        iterable.run(body)
    elif isinstance(iterable, Variant):
        each_option(t, iterable, lambda option: iterate(t, option, body, jumps))
    else:
        for_each(t, indexed(t, iterable), body, jumps)


def _use_up(t: Tracer, used: Box) -> None:
    if t.read(used) != {"used": False}:
        raise t.refusal("an iterator is read a second time; make it a list")
    t.store[used] = {"used": True}


def is_varying_set(t: Tracer, value: Value) -> bool:
    if not isinstance(value, Box) or value.cls not in (set, frozenset):
        return False
    return not (isinstance(items := t.read(value), tuple) and is_known(items))


def iterate_set(
    t: Tracer, items: Box, body: Callable[[Value], None], jumps: Callable[[], int] = lambda: 0
) -> None:
    """For a body to which the order cannot matter, so long as its calls have no effects."""
    t.set_loops += 1
    try:
        for_each(t, as_stored(t, items), body, jumps)
    finally:
        t.set_loops -= 1


def as_stored(t: Tracer, box: Box) -> LazySequence:
    """The items of a list or deque, or those of a set in the order that they were added."""
    return LazySequence(
        lambda: sequences.length(t, box),
        lambda k: sequences.item_at(t, box, to_i64(t, k)),
        not isinstance(box, Rows) and not _are_numbers(t.read(box)),
    )


def entries(t: Tracer, owner: Value, name: str) -> Value:
    """`owner.items()` or `owner.values()`, for a loop whose body may change the values to come."""

    def now() -> Value:
        return t.call(t.call(getattr, owner, name))

    first = now()
    if not (isinstance(first, tuple) and getattr(owner, "cls", None) in MAPPINGS):
        return first
    contents = t.read(owner)

    def item(k: Value) -> Value:
        if t.read(owner) is contents:
            return pick_item(t, first, to_i64(t, k))
        if not isinstance(k, int):
            return get_item(t, now(), k)
        value = get_item(t, owner, key := [x for x in contents if contents[x] is not MISSING][k])
        return value if name == "values" else (key, value)

    return replace(indexed(t, first), item=item)


def each_option(t: Tracer, iterable: Value, function: Callable[[Value], Value]) -> Value:
    """Like `split`, but a choice among many lists, as from a table, has an arm for each length."""
    options = iterable.options if isinstance(iterable, Variant) else ()
    if len(options) > 4 and getattr(options[0], "cls", None) is list:
        iterable = contents_of(t, iterable) or iterable
    return split(t, iterable, function)


def indexed(t: Tracer, value: Value) -> LazySequence:
    """A sequence's length and items. A list's are looked up anew each time, as Python does."""
    if isinstance(value, LazySequence):
        if value.used:
            _use_up(t, value.used)
        return value
    if isinstance(value, Unknown):
        return LazySequence(lambda: value, lambda _: replace(value, may_be_shared=True))
    if isinstance(value, range):
        return LazySequence(
            lambda: len(value), lambda k: integer(add(t, value.start, to_i64(t, k), value.step))
        )
    if isinstance(value, Array) and value.shape:
        return LazySequence(lambda: value.shape[0], lambda k: get_item(t, value, k))
    if isinstance(value, Box) and value.cls in MAPPINGS:
        return indexed(t, keys_of(t, value))
    if is_varying_set(t, value):
        return replace(as_stored(t, value), item=lambda _: t.unknown(SET_ORDER))
    if isinstance(value, Box) and value.cls in (set, frozenset):
        items = t.read(value)
        return indexed(t, items if value.live and value not in t.store else tuple(set(items)))
    if isinstance(value, Box) and value.cls in SEQUENCES:
        return as_stored(t, value)
    if isinstance(value, Box) and hasattr(value.cls, "__iter__"):
        return indexed(t, t.call(lift(t, value.cls.__iter__), value))
    if isinstance(value, str | EnumMeta | np.ndarray):
        value = tuple(value)
    if isinstance(value, tuple):
        items = value
        return LazySequence(
            lambda: len(items), lambda k: pick_item(t, items, to_i64(t, k)), not _are_numbers(items)
        )
    if isinstance(value, LazyIterator | Variant):
        return indexed(t, t.call(list, value))
    if value is None or kinds_of(value) or isinstance(value, Array):
        raise throw(t, TypeError(f"{type_name(value)} is not iterable"))
    raise t.refusal(f"going through a {type_name(value)} is not modelled")


def unpack(t: Tracer, value: Value) -> tuple[Value, ...] | Unknown:
    """All the items, or Unknown if their number is."""
    if isinstance(value, tuple):
        return value
    if isinstance(value, Variant):
        value = each_option(t, value, lambda option: unpack(t, option))
        return t.unknown("the number of items varies") if isinstance(value, Variant) else value
    items = indexed(t, value)
    length = items.length()
    if not isinstance(length, int):
        return length if isinstance(length, Unknown) else t.unknown("the number of items varies")
    if length > 100_000:
        raise t.refusal("it makes a list of more than 100,000 items")
    return tuple(items.item(k) for k in range(length))


def _are_numbers(items: Value) -> bool:
    if isinstance(items, tuple):
        return all(map(_are_numbers, items))
    return bool(kinds_of(items))
