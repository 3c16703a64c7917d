"""Lists, sets and deques.

One whose length is known is a Box of values. If a length that varies is ever needed, the
translation starts again, and the lists made at that site are Rows in memory from birth.
"""

import itertools
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tilecode_rl.compiler.backend.ir import F64, I64, Operand
from tilecode_rl.compiler.errors import LimitError
from tilecode_rl.compiler.values.control_flow import branch, fail_if, throw
from tilecode_rl.compiler.values.memory import add, address, may_overwrite
from tilecode_rl.compiler.values.merging import select
from tilecode_rl.compiler.values.operands import boolean, integer, test, to_f64, to_i64
from tilecode_rl.compiler.values.slots import Slot, SlotMemory, count
from tilecode_rl.compiler.values.symbolic import (
    IN_MEMORY,
    KINDS,
    REALS,
    Box,
    Handle,
    Rows,
    Unknown,
    Value,
    Variant,
    kinds_of,
    type_name,
)
from tilecode_rl.compiler.values.tracer import Offsets, Tracer

CAPACITY = 4096  # Items in a list whose length varies.


@dataclass(eq=False)
class Items:
    """How the varying lists made at one site hold each item."""

    slot: Slot = field(default_factory=Slot)
    layout: Offsets = field(default_factory=Offsets)
    capacity: int = 0

    @property
    def width(self) -> int:
        return max(self.layout.size, 1)

    @property
    def size(self) -> int:
        return 1 + self.capacity * self.width


def new_sequence(t: Tracer, cls: type, items: Sequence[Value], maxlen: int | None = None) -> Box:
    site = t.stack, t.node
    if site not in t.analysis.hints:
        kept = items if maxlen is None else items[max(len(items) - maxlen, 0) :]
        return Box(cls, tuple(kept), t.code.block, site=site, extra=maxlen)
    rows = _rows(t, cls, site, maxlen, len(items))
    rows.defined_in, rows.address = t.code.block, t.allocate(rows.size)
    fill(t, rows, items)
    return rows


def live_rows(t: Tracer, thing: Any, items: list[Value]) -> Rows:
    rows = _rows(t, type(thing), ("live", id(thing)), getattr(thing, "maxlen", None), len(items))
    rows.live, rows.extra = thing, getattr(thing, "default_factory", rows.extra)
    t.analysis.resident[rows], t.analysis.changed = items, True
    return rows


def _rows(t: Tracer, cls: type, site: Any, maxlen: int | None, length: int) -> Rows:
    items = t.analysis.items.setdefault(site, Items())
    if (capacity := CAPACITY + length if maxlen is None else maxlen + 1) > items.capacity:
        items.capacity, t.analysis.changed = capacity, True
    return Rows(cls, IN_MEMORY, site=site, extra=maxlen, size=items.size, capacity=items.capacity)


def fill(t: Tracer, box: Box, items: Sequence[Value]) -> None:
    """Replace all the items."""
    if not isinstance(box, Rows):
        t.write(box, tuple(items))
    elif may_overwrite(t, box):
        t.code.store(F64, 0.0, address(t, box))
        for item in items:
            append(t, box, item)


def contents_of(t: Tracer, value: Value) -> Value:
    """What a box holds. For a Variant between boxes of one class, what the chosen one holds."""
    if isinstance(value, Variant):
        classes = {getattr(option, "cls", None) for option in value.options}
        plain = all(isinstance(x, Box) and not isinstance(x, Rows | Handle) for x in value.options)
        if not plain or len(classes) > 1:
            return None
        return select(t, value.tag, [t.read(option) for option in value.options])
    return t.read(value)


def length(t: Tracer, box: Box) -> Value:
    contents = t.read(box)
    if isinstance(contents, Unknown):
        return replace(contents, may_be_shared=False)
    return integer(count(t, box)) if isinstance(box, Rows) else len(contents)


def position(t: Tracer, index: Value, size: Value) -> Operand:
    """An index counted from the start, having raised IndexError if it is out of range."""
    kinds = kinds_of(index)
    if not kinds or set(kinds) <= set(REALS):
        raise throw(t, TypeError(f"indices must be integers, not {type_name(index)}"))
    for kind in set(kinds) & set(REALS):
        is_float = test(t, "eq", index.tag, KINDS.index(kind))
        fail_if(t, is_float, TypeError("indices must be integers, not float"))
    at, size = to_i64(t, index), to_i64(t, size)
    at = t.code.choose(I64, test(t, "slt", at, 0), add(t, at, size), at)
    if isinstance(at, int) and isinstance(size, int):
        fail_if(t, not 0 <= at < size, IndexError("index out of range"))
    else:
        fail_if(t, test(t, "uge", at, size), IndexError("index out of range"))
    return at


def pick_item(t: Tracer, items: Sequence[Value], at: Operand) -> Value:
    if not items:
        raise throw(t, IndexError("index out of range"))
    return items[at] if isinstance(at, int) else select(t, at, items)


def item_at(t: Tracer, box: Box, at: Operand) -> Value:
    """The item at a position that is in range."""
    contents = t.read(box)
    if isinstance(contents, Unknown):
        return replace(contents, may_be_shared=True)
    if not isinstance(box, Rows):
        return pick_item(t, contents, at)
    items = t.analysis.items[box.site]
    if not (items.slot.forms or items.slot.unknown):
        raise throw(t, IndexError("index out of range"))
    room = t.allocate(items.width)  # The list may shift while the item is still in use.
    t.code.copy(_row(t, box, at), room, items.width)
    return items.slot.read(SlotMemory(t, room, items.layout))


def set_item_at(t: Tracer, box: Box, at: Operand, value: Value) -> None:
    contents = t.read(box)
    if isinstance(box, Rows):
        if may_overwrite(t, box):
            items = t.analysis.items[box.site]
            memory = SlotMemory(t, _row(t, box, at), items.layout)
            items.slot.write(memory, value)
            for copied, form in memory.copied.items():
                memory.changed |= not form.shared
                copied.frozen = form.shared = True
            t.analysis.changed |= memory.changed
    elif isinstance(contents, Unknown):
        t.write(box, contents)
    elif isinstance(at, int):
        t.write(box, (*contents[:at], value, *contents[at + 1 :]))
    else:
        t.write(
            box,
            tuple(either(t, test(t, "eq", at, k), value, old) for k, old in enumerate(contents)),
        )


def append(t: Tracer, box: Box, value: Value) -> None:
    contents = t.read(box)
    if not isinstance(box, Rows):
        if isinstance(contents, tuple):
            contents = (*contents, value)[int(len(contents) == box.extra) :]
        t.write(box, contents)
    elif may_overwrite(t, box):
        at = count(t, box)
        full = LimitError(
            f"a list has grown past {box.capacity:,} items, which compiled code cannot hold"
        )
        fail_if(t, test(t, "eq", at, box.capacity), full)
        set_item_at(t, box, at, value)
        t.code.store(F64, to_f64(t, add(t, at, 1)), address(t, box))
        if box.cls is deque and box.extra is not None:
            branch(t, boolean(t, test(t, "eq", at, box.extra)), lambda: remove_at(t, box, 0))


def remove_at(t: Tracer, box: Box, at: Operand) -> None:
    contents = t.read(box)
    if isinstance(box, Rows):
        if may_overwrite(t, box):
            left = add(t, count(t, box), -1)
            moved = add(t, 0, add(t, left, at, -1), t.analysis.items[box.site].width)
            t.code.copy(_row(t, box, add(t, at, 1)), _row(t, box, at), moved)
            t.code.store(F64, to_f64(t, left), address(t, box))
    elif isinstance(contents, tuple):
        pairs = enumerate(itertools.pairwise(contents))
        t.write(box, tuple(either(t, test(t, "slt", k, at), *pair) for k, pair in pairs))


def either(t: Tracer, flag: Operand, yes: Value, no: Value) -> Value:
    if isinstance(flag, bool):
        return yes if flag else no
    return select(t, boolean(t, flag).code, [no, yes])


def _row(t: Tracer, rows: Rows, at: Operand) -> Operand:
    return t.code.shifted(address(t, rows), add(t, 1, at, t.analysis.items[rows.site].width))
