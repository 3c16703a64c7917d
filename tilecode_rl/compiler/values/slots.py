"""Keep a value in memory, from one step or one turn of a loop to the next.

A slot learns the forms that its value takes by being written. Each new form marks the memory as
`changed`, and the code is then translated again, until a pass teaches nothing new.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from tilecode_rl.compiler.backend.ir import F64, I64, Operand
from tilecode_rl.compiler.errors import LimitError
from tilecode_rl.compiler.values.control_flow import branch, fail_if
from tilecode_rl.compiler.values.memory import address, copy_out, known_contents, positions
from tilecode_rl.compiler.values.merging import pick
from tilecode_rl.compiler.values.operands import boolean, integer, tag_of, test, to_f64, to_i64
from tilecode_rl.compiler.values.scalars import loaded, storable
from tilecode_rl.compiler.values.symbolic import (
    IN_MEMORY,
    MISSING,
    REALS,
    Array,
    ArrayBuffer,
    Box,
    Handle,
    Marker,
    Method,
    Number,
    RandomStream,
    Rows,
    Unknown,
    Value,
    Variant,
    box_of,
    in_one_order,
    in_order,
    is_known,
    kinds_of,
    options_of,
    retuple,
    same,
)
from tilecode_rl.compiler.values.tracer import Offsets, Tracer

_MOST_GROWTH = 12  # A slot that takes a new form this often is given up, such as a growing string.


@dataclass(eq=False)
class SlotMemory:
    """A row of numbers that holds slots."""

    t: Tracer
    start: Operand
    layout: Offsets
    # Does this box outlive the memory? Then it need not be copied.
    is_old: Callable[[Box], bool] = field(default=lambda box: box.defined_in is None)
    private: bool = False  # Nothing else reads it, so whole numbers can be kept as they are.
    changed: bool = False
    last_read: dict["Slot", Value] = field(default_factory=dict)
    resident: dict[ArrayBuffer, "Block"] = field(default_factory=dict)
    copied: dict[Box, "Copy"] = field(default_factory=dict)

    def cell(self, key: Any, size: int = 1) -> Operand:
        return self.t.code.shifted(self.start, self.layout.offset(key, size))

    def put(self, key: Any, number: Value) -> None:
        t, cell = self.t, self.cell(key)
        if self.private:
            bits = t.code.compute(F64, "bitcast i64 {} to double", to_i64(t, number))
        t.code.store(F64, bits if self.private else storable(t, number), cell)

    def get(self, key: Any) -> Operand:
        t, number = self.t, self.t.code.load(F64, self.cell(key))
        if self.private:
            return t.code.compute(I64, "bitcast double {} to i64", number)
        return to_i64(t, number)


class Slot:
    """Holds one value. With several forms, it also holds which one is in use."""

    def __init__(self) -> None:
        self.forms: dict[Any, Form] = {}
        self.unknown: Unknown | None = None
        self.growth = 0

    def write(self, memory: SlotMemory, value: Value) -> None:
        t = memory.t
        if self.unknown or (isinstance(value, Number) and memory.last_read.get(self) is value):
            return
        options = options_of(value)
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
        tag, order = value.tag if isinstance(value, Variant) else 0, list(self.forms)
        if len(order) > 1:
            places = {key: k for k, key in enumerate(order)}
            memory.put(
                self, integer(pick(t, I64, tag, dict(enumerate(map(places.__getitem__, keys)))))
            )
        for k, (key, option) in enumerate(zip(keys, options, strict=True)):
            if key[0] is not Fixed:
                in_use = boolean(t, test(t, "eq", tag, k))
                branch(t, in_use, lambda f=self.forms[key], x=option: f.write(memory, x))  # type: ignore[misc]

    def read(self, memory: SlotMemory) -> Value:
        if self.unknown:
            return self.unknown
        options = tuple(form.read(memory) for form in self.forms.values())
        value = options[0] if len(options) == 1 else Variant(memory.get(self), options)
        memory.last_read[self] = value
        return value


class Form:
    def write(self, memory: SlotMemory, value: Value) -> None:
        raise NotImplementedError

    def read(self, memory: SlotMemory) -> Value:
        raise NotImplementedError


class Fixed(Form):
    """Always the same value, which so takes no room."""

    def __init__(self, value: Value) -> None:
        self.value = value

    def read(self, memory: SlotMemory) -> Value:
        return self.value


class Scalar(Form):
    """A number. It stays a constant until a second one is written."""

    def __init__(self, value: Value) -> None:
        self.constant = MISSING if isinstance(value, Number) else value
        self.kinds = kinds_of(value)

    def write(self, memory: SlotMemory, value: Value) -> None:
        if same(value, self.constant):
            return
        kinds = in_order((*self.kinds, *kinds_of(value)))
        memory.changed |= self.constant is not MISSING or kinds != self.kinds
        self.constant, self.kinds = MISSING, kinds
        if set(kinds) & set(REALS):
            memory.t.code.store(F64, to_f64(memory.t, value), memory.cell(self))
        else:
            memory.put(self, value)
        if len(kinds) > 1:
            memory.put((self, "tag"), Number(tag_of(value), (bool,)))

    def read(self, memory: SlotMemory) -> Value:
        if self.constant is not MISSING:
            return self.constant
        tag = memory.get((self, "tag")) if len(self.kinds) > 1 else 0
        if set(self.kinds) & set(REALS):
            return loaded(memory.t, memory.t.code.load(F64, memory.cell(self)), self.kinds, tag)
        return Number(memory.get(self), self.kinds, tag)


class Parts(Form):
    """A tuple."""

    def __init__(self, value: Value) -> None:
        self.prototype, self.slots = value, [Slot() for _ in value]

    def write(self, memory: SlotMemory, value: Value) -> None:
        for slot, part in zip(self.slots, value, strict=True):
            slot.write(memory, part)

    def read(self, memory: SlotMemory) -> Value:
        return retuple(self.prototype, [slot.read(memory) for slot in self.slots])


class ArrayView(Form):
    """Part of an array that outlives the slot. Only where it begins is kept."""

    def __init__(self, value: Array) -> None:
        self.array, self.offset = value, Slot()

    def write(self, memory: SlotMemory, value: Array) -> None:
        self.offset.write(memory, integer(value.offset))

    def read(self, memory: SlotMemory) -> Value:
        t, array = memory.t, self.array
        offset = to_i64(t, self.offset.read(memory))
        if not isinstance(offset, int) and array.positions.size:  # A saved state is not trusted.
            low, high = -int(array.positions.min()), array.buffer.size - int(array.positions.max())
            for outside in test(t, "slt", offset, low), test(t, "sge", offset, high):
                fail_if(t, outside, LimitError("the saved state does not fit this environment"))
        return replace(array, offset=offset)


class Reference(Form):
    """An object in a pool. Only its serial number is kept."""

    def __init__(self, value: Handle) -> None:
        self.prototype = value

    def write(self, memory: SlotMemory, value: Handle) -> None:
        holders = (getattr(box, "number", math.inf) for box in memory.t.being_copied)
        if value.pool.number >= min(holders, default=math.inf):
            raise memory.t.refusal("objects that refer to their like in a list are not modelled")
        memory.put(self, Number(value.serial, (bool,)))  # As a bool, its size is not checked.

    def read(self, memory: SlotMemory) -> Value:
        return replace(self.prototype, defined_in=memory.t.code.block, serial=memory.get(self))


class Copy(Form):
    """Something that can change, copied into the slot.

    If it is copied twice, the copies would no longer change together. So both are frozen.
    """

    shared = False

    def claim(self, memory: SlotMemory, box: Box) -> None:
        other = memory.copied.setdefault(box, self)
        if (other is not self or box.frozen) and not (self.shared and other.shared):
            self.shared = other.shared = memory.changed = True


class Record(Copy):
    """A list, set, deque, dict or object."""

    def __init__(self, value: Box) -> None:
        self.prototype, self.contents = value, Contents({})

    def write(self, memory: SlotMemory, value: Box) -> None:
        if value in memory.t.being_copied:
            raise memory.t.refusal("it keeps an object that refers to itself")
        self.claim(memory, value)
        memory.t.being_copied.add(value)
        self.contents.write(memory, value)
        memory.t.being_copied.remove(value)

    def read(self, memory: SlotMemory) -> Value:
        defined_in, contents = memory.t.code.block, self.contents.read(memory)
        return replace(self.prototype, initial=contents, defined_in=defined_in, frozen=self.shared)


class Block(Copy):
    """An array, or a list whose length varies."""

    def __init__(self, value: Array | Rows) -> None:
        self.prototype = value
        self.contents: Value = None
        self.moves = False  # It is stored in another slot too, so it must be out of the way first.

    def write(self, memory: SlotMemory, value: Array | Rows) -> None:
        t, buffer = memory.t, box_of(value)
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
        owner = memory.resident.get(buffer)
        if isinstance(self.contents, Unknown) or (
            owner is self and getattr(value, "is_whole", True)
        ):
            return
        if owner:
            owner.moves = memory.changed = True
        self._copy(t, value, memory.cell(self, self.size(t)))

    def read(self, memory: SlotMemory) -> Value:
        t, prototype, size = memory.t, self.prototype, self.size(memory.t)
        old = box_of(prototype)
        start = None if isinstance(self.contents, Unknown) else memory.cell(self, size)
        buffer = replace(
            old, initial=self.contents, defined_in=t.code.block, size=size, in_slot=True
        )
        buffer.address, buffer.frozen, buffer.live = start or t.allocate(1), self.shared, None
        value: Value = (
            Array(buffer, positions(prototype.shape)) if isinstance(prototype, Array) else buffer
        )
        if self.moves and start:
            self._copy(t, value, room := t.allocate(size))
            buffer.address = room
        else:
            memory.resident[buffer] = self
        return value

    def size(self, t: Tracer) -> int:
        if isinstance(self.prototype, Array):
            return self.prototype.positions.size
        return int(t.analysis.items[self.prototype.site].size)

    def _copy(self, t: Tracer, value: Array | Rows, target: Operand) -> None:
        if isinstance(value, Array):
            copy_out(t, value, target)
            return
        used = t.code.integer("mul", count(t, value), t.analysis.items[value.site].width)
        t.code.copy(address(t, value), target, t.code.integer("add", used, 1))


class Contents:
    """What a box holds. A field that never differs from `base` takes no slot."""

    def __init__(self, base: Value) -> None:
        self.base = base
        self.slots: dict[Any, Slot] = {}
        self.length: int | None = None
        self.unknown: Unknown | None = None

    def write(self, memory: SlotMemory, box: Box) -> None:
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

    def read(self, memory: SlotMemory) -> Value:
        if self.unknown:
            return self.unknown
        fields = {key: slot.read(memory) for key, slot in self.slots.items()}
        return {**self.base, **fields} if self.length is None else tuple(fields.values())


def count(t: Tracer, rows: Rows) -> Operand:
    """The length of a varying list. A saved state is not trusted, so it is kept in range."""
    length = to_i64(t, t.code.load(F64, address(t, rows)))
    return t.code.choose(I64, test(t, "ule", length, rows.capacity), length, 0)


def _form_key(memory: SlotMemory, value: Value) -> tuple[Any, ...] | None:
    """The class of form that holds a value, then what tells such forms apart."""
    if kinds_of(value):
        return (Scalar,)
    if isinstance(value, tuple) and not (len(value) > 64 and is_known(value)):
        return Parts, type(value), len(value)
    if isinstance(value, Array):
        if memory.is_old(value.buffer):
            return ArrayView, value.buffer, value.shape, value.positions.tobytes()
        return Block, value.kind, value.shape
    if isinstance(value, Handle):
        return Reference, value.pool
    if isinstance(value, Box) and not memory.is_old(value):
        if isinstance(value, Rows):
            return Block, value.site, value.extra, value.capacity
        if getattr(value.cls, "is_transient", False) and not memory.private:
            return None
        return Record, value.cls, value.extra
    if isinstance(value, Method):
        owner = _form_key(memory, value.owner)
        return (Fixed, value) if owner and owner[0] is Fixed else None
    if isinstance(value, str | RandomStream | Marker | Box | range):
        return Fixed, type(value), value
    return (Fixed, id(value)) if is_known(value) else None
