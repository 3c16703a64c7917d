"""Keep a value in memory, from one step or one turn of a loop to the next.

A slot learns the forms that its value takes by being written. Each new form marks the memory as
`changed`, and the code is then translated again, until a pass teaches nothing new.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from tilecode_rl.compiler.emitting import REAL, WHOLE, Operand
from tilecode_rl.compiler.flow import branch, fail_if
from tilecode_rl.compiler.memory import address, copy_out, known_contents, positions
from tilecode_rl.compiler.merging import pick
from tilecode_rl.compiler.registers import boolean, integer, real, tag_of, test, whole
from tilecode_rl.compiler.scalars import loaded, storable
from tilecode_rl.compiler.trace import Layout, Limit, Trace
from tilecode_rl.compiler.values import (
    IN_MEMORY,
    MISSING,
    REALS,
    Array,
    Box,
    Buffer,
    Choice,
    Handle,
    Marker,
    Method,
    Number,
    Rows,
    Stream,
    Unknown,
    Value,
    in_one_order,
    in_order,
    is_known,
    kinds_of,
    retuple,
    same,
)

_MOST_GROWTH = 12  # A slot that takes a new form this often is given up, such as a growing string.


@dataclass(eq=False)
class Memory:
    """A row of numbers that holds slots."""

    t: Trace
    start: Operand
    layout: Layout
    is_old: Callable[[Box], bool]  # Does this box outlive the memory? Then it need not be copied.
    private: bool = False  # Nothing else reads it, so whole numbers can be kept as they are.
    changed: bool = False
    last_read: dict["Slot", Value] = field(default_factory=dict)
    homes: dict[Buffer, "Block"] = field(default_factory=dict)
    copied: dict[Box, "Copy"] = field(default_factory=dict)

    def cell(self, key: Any, size: int = 1) -> Operand:
        return self.t.code.shifted(self.start, self.layout.offset(key, size))

    def put(self, key: Any, number: Value) -> None:
        t, cell = self.t, self.cell(key)
        if self.private:
            bits = t.code.compute(REAL, "bitcast i64 {} to double", whole(t, number))
        t.code.store(REAL, bits if self.private else storable(t, number), cell)

    def get(self, key: Any) -> Operand:
        t, number = self.t, self.t.code.load(REAL, self.cell(key))
        if self.private:
            return t.code.compute(WHOLE, "bitcast double {} to i64", number)
        return whole(t, number)


class Slot:
    """Holds one value. With several forms, it also holds which one is in use."""

    def __init__(self) -> None:
        self.forms: dict[Any, Form] = {}
        self.unknown: Unknown | None = None
        self.growth = 0

    def write(self, memory: Memory, value: Value) -> None:
        t = memory.t
        if self.unknown or (isinstance(value, Number) and memory.last_read.get(self) is value):
            return
        options = value.options if isinstance(value, Choice) else (value,)
        keys = [_form_key(memory, option) or () for option in options]
        self.growth += any(key not in self.forms for key in keys)
        if not all(keys) or self.growth > _MOST_GROWTH:
            cause = t.unknown("it keeps a value that is not a number, array, list, dict or object")
            self.unknown = (
                value if isinstance(value, Unknown) else replace(cause, may_be_shared=True)
            )
            memory.changed = True
            return
        for key, option in zip(keys, options, strict=True):
            if key not in self.forms:
                self.forms[key], memory.changed = key[0](option), True
        tag, order = value.tag if isinstance(value, Choice) else 0, list(self.forms)
        if len(order) > 1:
            places = {key: k for k, key in enumerate(order)}
            memory.put(
                self, integer(pick(t, WHOLE, tag, dict(enumerate(map(places.__getitem__, keys)))))
            )
        for k, (key, option) in enumerate(zip(keys, options, strict=True)):
            if key[0] is not Fixed:
                in_use = boolean(t, test(t, "eq", tag, k))
                branch(t, in_use, lambda f=self.forms[key], x=option: f.write(memory, x))  # type: ignore[misc]

    def read(self, memory: Memory) -> Value:
        if self.unknown:
            return self.unknown
        options = tuple(form.read(memory) for form in self.forms.values())
        value = options[0] if len(options) == 1 else Choice(memory.get(self), options)
        memory.last_read[self] = value
        return value


class Form:
    def write(self, memory: Memory, value: Value) -> None:
        raise NotImplementedError

    def read(self, memory: Memory) -> Value:
        raise NotImplementedError


class Fixed(Form):
    """Always the same value, which so takes no room."""

    def __init__(self, value: Value) -> None:
        self.value = value

    def read(self, memory: Memory) -> Value:
        return self.value


class Scalar(Form):
    """A number. It stays a constant until a second one is written."""

    def __init__(self, value: Value) -> None:
        self.constant = MISSING if isinstance(value, Number) else value
        self.kinds = kinds_of(value)

    def write(self, memory: Memory, value: Value) -> None:
        if same(value, self.constant):
            return
        kinds = in_order((*self.kinds, *kinds_of(value)))
        memory.changed |= self.constant is not MISSING or kinds != self.kinds
        self.constant, self.kinds = MISSING, kinds
        if set(kinds) & set(REALS):
            memory.t.code.store(REAL, real(memory.t, value), memory.cell(self))
        else:
            memory.put(self, value)
        if len(kinds) > 1:
            memory.put((self, "tag"), Number(tag_of(value), (bool,)))

    def read(self, memory: Memory) -> Value:
        if self.constant is not MISSING:
            return self.constant
        tag = memory.get((self, "tag")) if len(self.kinds) > 1 else 0
        if set(self.kinds) & set(REALS):
            return loaded(memory.t, memory.t.code.load(REAL, memory.cell(self)), self.kinds, tag)
        return Number(memory.get(self), self.kinds, tag)


class Parts(Form):
    """A tuple."""

    def __init__(self, value: Value) -> None:
        self.model, self.slots = value, [Slot() for _ in value]

    def write(self, memory: Memory, value: Value) -> None:
        for slot, part in zip(self.slots, value, strict=True):
            slot.write(memory, part)

    def read(self, memory: Memory) -> Value:
        return retuple(self.model, [slot.read(memory) for slot in self.slots])


class View(Form):
    """Part of an array that outlives the slot. Only where it begins is kept."""

    def __init__(self, value: Array) -> None:
        self.array, self.offset = value, Slot()

    def write(self, memory: Memory, value: Array) -> None:
        self.offset.write(memory, integer(value.offset))

    def read(self, memory: Memory) -> Value:
        t, array = memory.t, self.array
        offset = whole(t, self.offset.read(memory))
        if not isinstance(offset, int) and array.positions.size:  # A saved state is not trusted.
            low, high = -int(array.positions.min()), array.buffer.size - int(array.positions.max())
            for outside in test(t, "slt", offset, low), test(t, "sge", offset, high):
                fail_if(t, outside, Limit("the saved state does not fit this environment"))
        return replace(array, offset=offset)


class Reference(Form):
    """An object in a pool. Only its serial number is kept."""

    def __init__(self, value: Handle) -> None:
        self.model = value

    def write(self, memory: Memory, value: Handle) -> None:
        holders = (getattr(box, "number", math.inf) for box in memory.t.being_copied)
        if value.pool.number >= min(holders, default=math.inf):
            raise memory.t.refusal("objects that refer to their like in a list are not modelled")
        memory.put(self, Number(value.serial, (bool,)))  # As a bool, its size is not checked.

    def read(self, memory: Memory) -> Value:
        return replace(self.model, born=memory.t.code.block, serial=memory.get(self))


class Copy(Form):
    """Something that can change, copied into the slot.

    If it is copied twice, the copies would no longer change together. So both are frozen.
    """

    shared = False

    def claim(self, memory: Memory, box: Box) -> None:
        other = memory.copied.setdefault(box, self)
        if (other is not self or box.frozen) and not (self.shared and other.shared):
            self.shared = other.shared = memory.changed = True


class Record(Copy):
    """A list, set, deque, dict or object."""

    def __init__(self, value: Box) -> None:
        self.model, self.contents = value, Contents({})

    def write(self, memory: Memory, value: Box) -> None:
        if value in memory.t.being_copied:
            raise memory.t.refusal("it keeps an object that refers to itself")
        self.claim(memory, value)
        memory.t.being_copied.add(value)
        self.contents.write(memory, value)
        memory.t.being_copied.remove(value)

    def read(self, memory: Memory) -> Value:
        born, contents = memory.t.code.block, self.contents.read(memory)
        return replace(self.model, initial=contents, born=born, frozen=self.shared)


class Block(Copy):
    """An array, or a list whose length varies."""

    def __init__(self, value: Array | Rows) -> None:
        self.model = value
        self.contents: Value = None
        self.moves = False  # It is stored in another slot too, so it must be out of the way first.

    def write(self, memory: Memory, value: Array | Rows) -> None:
        t, buffer = memory.t, value.buffer if isinstance(value, Array) else value
        self.claim(memory, buffer)
        known = known_contents(t, value) if isinstance(value, Array) else None
        contents = t.read(buffer) if known is None else known.ravel()
        if known is None and not isinstance(contents, Unknown):
            contents = IN_MEMORY
        if not (isinstance(self.contents, Unknown) or same(contents, self.contents)):
            merged = (
                contents if self.contents is None or isinstance(contents, Unknown) else IN_MEMORY
            )
            memory.changed |= merged is not self.contents
            self.contents = merged
        home = memory.homes.get(buffer)
        if isinstance(self.contents, Unknown) or (
            home is self and getattr(value, "is_whole", True)
        ):
            return
        if home:
            home.moves = memory.changed = True
        self._copy(t, value, memory.cell(self, self.size(t)))

    def read(self, memory: Memory) -> Value:
        t, model, size = memory.t, self.model, self.size(memory.t)
        old = model.buffer if isinstance(model, Array) else model
        start = None if isinstance(self.contents, Unknown) else memory.cell(self, size)
        buffer = replace(old, initial=self.contents, born=t.code.block, size=size, is_home=True)
        buffer.address, buffer.frozen, buffer.live = start or t.room(1), self.shared, None
        value: Value = Array(buffer, positions(model.shape)) if isinstance(model, Array) else buffer
        if self.moves and start:
            self._copy(t, value, room := t.room(size))
            buffer.address = room
        else:
            memory.homes[buffer] = self
        return value

    def size(self, t: Trace) -> int:
        if isinstance(self.model, Array):
            return self.model.positions.size
        return int(t.findings.items[self.model.site].size)

    def _copy(self, t: Trace, value: Array | Rows, target: Operand) -> None:
        if isinstance(value, Array):
            copy_out(t, value, target)
            return
        used = t.code.compute(
            WHOLE, "mul i64 {}, {}", count(t, value), t.findings.items[value.site].width
        )
        t.code.copy(address(t, value), target, t.code.compute(WHOLE, "add i64 {}, 1", used))


class Contents:
    """What a box holds. A field that never differs from `base` takes no slot."""

    def __init__(self, base: Value) -> None:
        self.base = base
        self.slots: dict[Any, Slot] = {}
        self.length: int | None = None
        self.unknown: Unknown | None = None

    def write(self, memory: Memory, box: Box) -> None:
        t, contents = memory.t, memory.t.read(box)
        if isinstance(contents, tuple) and self.length not in (None, len(contents)):
            contents = t.unknown("the length of this list varies", [box.site] if box.site else [])
        is_mapping = isinstance(contents, dict) and issubclass(box.cls, dict)
        if is_mapping and not in_one_order([{**self.base, **self.slots}, contents]):
            contents = t.unknown("the order of this dict's keys varies", [box.site])
        if isinstance(contents, Unknown) and not self.unknown:
            self.unknown, memory.changed = contents, True
        if self.unknown:
            return
        base = self.base
        if isinstance(contents, tuple):
            self.length, contents, base = len(contents), dict(enumerate(contents)), {}
        for key in {**base, **self.slots, **contents}:
            value = contents.get(key, MISSING)
            if key not in self.slots and not same(value, base.get(key, MISSING)):
                self.slots[key], memory.changed = Slot(), True
            if key in self.slots:
                self.slots[key].write(memory, value)

    def read(self, memory: Memory) -> Value:
        if self.unknown:
            return self.unknown
        fields = {key: slot.read(memory) for key, slot in self.slots.items()}
        return {**self.base, **fields} if self.length is None else tuple(fields.values())


def count(t: Trace, rows: Rows) -> Operand:
    """The length of a varying list. A saved state is not trusted, so it is kept in range."""
    length = whole(t, t.code.load(REAL, address(t, rows)))
    return t.code.choose(WHOLE, test(t, "ule", length, rows.capacity), length, 0)


def _form_key(memory: Memory, value: Value) -> tuple[Any, ...] | None:
    """The class of form that holds a value, then what tells such forms apart."""
    if kinds_of(value):
        return (Scalar,)
    if isinstance(value, tuple) and not (len(value) > 64 and is_known(value)):
        return Parts, type(value), len(value)
    if isinstance(value, Array):
        if memory.is_old(value.buffer):
            return View, value.buffer, value.shape, value.positions.tobytes()
        return Block, value.kind, value.shape
    if isinstance(value, Handle):
        return Reference, value.pool
    if isinstance(value, Box) and not memory.is_old(value):
        if isinstance(value, Rows):
            return Block, value.site, value.extra, value.capacity
        if getattr(value.cls, "is_fleeting", False) and not memory.private:
            return None
        return Record, value.cls, value.extra
    if isinstance(value, Method):
        owner = _form_key(memory, value.owner)
        return (Fixed, value) if owner and owner[0] is Fixed else None
    if isinstance(value, str | Stream | Marker | Box | range):
        return Fixed, type(value), value
    return (Fixed, id(value)) if is_known(value) else None
