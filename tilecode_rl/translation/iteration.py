"""Go through the items of anything that has them."""

from collections.abc import Callable
from dataclasses import replace
from enum import EnumMeta

import numpy as np

from tilecode_rl.translation import sequences
from tilecode_rl.translation.flow import split, throw
from tilecode_rl.translation.indexing import get_item
from tilecode_rl.translation.lifting import MAPPINGS, SEQUENCES, lift
from tilecode_rl.translation.loops import for_each
from tilecode_rl.translation.mappings import keys_of
from tilecode_rl.translation.memory import add
from tilecode_rl.translation.registers import integer, whole
from tilecode_rl.translation.sequences import contents_of, pick_item
from tilecode_rl.translation.trace import SET_ORDER, Trace
from tilecode_rl.translation.values import (
    Array,
    Box,
    Choice,
    Indexed,
    Lazy,
    Rows,
    Unknown,
    Value,
    is_known,
    kinds_of,
    type_name,
)


def iterate(
    t: Trace, iterable: Value, body: Callable[[Value], None], jumps: Callable[[], int] = lambda: 0
) -> None:
    if isinstance(iterable, Lazy):
        if t.read(iterable.used) != {"used": False}:
            raise t.refusal("a generator is read a second time; make it a list")
        t.store[iterable.used] = {"used": True}
        iterable.run(body)
    elif isinstance(iterable, Choice):
        each_option(t, iterable, lambda option: iterate(t, option, body, jumps))
    else:
        for_each(t, indexed(t, iterable), body, jumps)


def each_option(t: Trace, iterable: Value, function: Callable[[Value], Value]) -> Value:
    """Like `split`, but a choice among many lists, as from a table, has an arm for each length."""
    options = iterable.options if isinstance(iterable, Choice) else ()
    if len(options) > 4 and getattr(options[0], "cls", None) is list:
        iterable = contents_of(t, iterable) or iterable
    return split(t, iterable, function)


def indexed(t: Trace, value: Value) -> Indexed:
    """A sequence's length and items. A list's are looked up anew each time, as Python does."""
    if isinstance(value, Indexed):
        return value
    if isinstance(value, Unknown):
        return Indexed(lambda: value, lambda _: replace(value, may_be_shared=True))
    if isinstance(value, range):
        return Indexed(
            lambda: len(value), lambda k: integer(add(t, value.start, whole(t, k), value.step))
        )
    if isinstance(value, Array) and value.shape:
        return Indexed(lambda: value.shape[0], lambda k: get_item(t, value, k))
    if isinstance(value, Box) and value.cls in MAPPINGS:
        return indexed(t, keys_of(t, value))
    if isinstance(value, Box) and value.cls in (set, frozenset):
        if isinstance(items := t.read(value), tuple) and is_known(items):
            return indexed(t, items if value.live and value not in t.store else tuple(set(items)))
        t.findings.dropped.add(SET_ORDER)  # Python promises none. Checks catch what depends on it.
    if isinstance(value, Box) and value.cls in SEQUENCES:
        unlike = not isinstance(value, Rows) and not _are_numbers(t.read(value))
        return Indexed(
            lambda: sequences.length(t, value),
            lambda k: sequences.item_at(t, value, whole(t, k)),
            unlike,
        )
    if isinstance(value, Box) and hasattr(value.cls, "__iter__"):
        return indexed(t, t.call(lift(t, value.cls.__iter__), value))
    if isinstance(value, str | EnumMeta | np.ndarray):
        value = tuple(value)
    if isinstance(value, tuple):
        items = value
        return Indexed(
            lambda: len(items), lambda k: pick_item(t, items, whole(t, k)), not _are_numbers(items)
        )
    if isinstance(value, Lazy | Choice):
        return indexed(t, t.call(list, value))
    if value is None or kinds_of(value) or isinstance(value, Array):
        raise throw(t, TypeError(f"{type_name(value)} is not iterable"))
    raise t.refusal(f"going through a {type_name(value)} is not modelled")


def unpack(t: Trace, value: Value) -> tuple[Value, ...] | Unknown:
    """All the items, or Unknown if their number is."""
    if isinstance(value, tuple):
        return value
    if isinstance(value, Choice):
        value = each_option(t, value, lambda option: unpack(t, option))
        return t.unknown("the number of items varies") if isinstance(value, Choice) else value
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
