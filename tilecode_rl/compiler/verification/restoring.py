"""Read a compiled state back into real objects: the reverse of `slots`.

Each function also takes the `old` real object, from which it borrows whatever is not modelled.
"""

from collections import defaultdict, deque
from dataclasses import dataclass, field, replace
from types import MethodType
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.compiler.frontend.program import Program
from tilecode_rl.compiler.objects import (
    Copier,
    blank,
    generator_class,
    plain_fields,
    set_plain_field,
)
from tilecode_rl.compiler.operations.registry import real_class
from tilecode_rl.compiler.values import slots
from tilecode_rl.compiler.values.memory import strided
from tilecode_rl.compiler.values.symbolic import (
    IN_MEMORY,
    KINDS,
    MAPPINGS,
    MISSING,
    SEQUENCES,
    Array,
    ArrayBuffer,
    Box,
    Method,
    RandomStream,
    Rows,
    Unknown,
    retuple,
)
from tilecode_rl.compiler.values.tracer import Offsets

ANYTHING = type("Anything", (int,), {})()


@dataclass
class StateReader:
    program: Program
    stream: Any  # From a class of generator to the one that stands for it.
    row: Floats
    layout: Offsets
    # By id, the objects to fill in place of the translated copy's own.
    targets: dict[int, Any] = field(default_factory=dict)
    to_compare: bool = False  # Then what a list's items do not model is ANYTHING.
    is_item: bool = False
    resident: dict[Any, Floats] = field(default_factory=dict)
    pooled: dict[Any, Any] = field(default_factory=dict)  # Each object is made once.

    def roots(self) -> list[tuple[Any, Any]]:
        """Each real object that changes, with the fields, items or elements that it should hold."""
        found: list[tuple[Any, Any]] = []
        buffers = (each for each in self.program.analysis.resident if each.initial is IN_MEMORY)
        self.resident = {buffer: self._cells(buffer, buffer.size) for buffer in buffers}
        self.pooled = {}
        for buffer, cells in self.resident.items():
            if type(buffer) is Rows:
                found.append((self._real(buffer.live), self._rows(buffer, cells)))
            elif type(buffer) is ArrayBuffer:
                array = self._real(buffer.live)
                found.append((array, cells.astype(buffer.cls).reshape(array.shape)))
        for box, contents in self.program.roots.items():
            if not contents.unknown:
                found.append((self._real(box.live), self._root(contents, box.live)))
        return found

    def _real(self, thing: Any) -> Any:
        return self.targets.get(id(thing), thing)

    def _root(self, contents: slots.Contents, live: Any) -> Any:
        target = self._real(live)
        fields = self._contents(contents, target)
        if target is live:
            return fields
        # What is not modelled must still exist, if a flag or a length says that it has been made.
        ours = fields_of(live)
        for key, slot in contents.slots.items():
            if slot.unknown and fields[key] is MISSING and key in ours:
                fields[key] = Copier()(ours[key])
        if isinstance(fields, list):
            return [None if item is MISSING else item for item in fields]
        # Gymnasium's own seeding stands.
        return {k: v for k, v in fields.items() if k not in ("_np_random", "_np_random_seed")}

    def _cells(self, key: Any, size: int = 1) -> Floats:
        return self.row[self.layout.offsets[key] :][:size]

    def _slot(self, slot: slots.Slot, old: Any) -> Any:
        if slot.unknown:
            return self._unmodelled(old)
        forms = list(slot.forms.values())
        form = forms[int(self._cells(slot)[0]) if len(forms) > 1 else 0]
        match form:
            case slots.Fixed(value=RandomStream()) if self.targets and generator_class(old):
                return old
            case slots.Fixed():
                return self._fixed(form.value)
            case slots.Scalar() if form.constant is not MISSING:
                return form.constant
            case slots.Scalar():
                if len(form.kinds) == 1:
                    return form.kinds[0](self._cells(form)[0])
                return KINDS[int(self._cells((form, "tag"))[0])](self._cells(form)[0])
            case slots.Parts():
                fits = isinstance(old, tuple) and len(old) == len(form.slots)
                olds = old if fits else [0] * len(form.slots)
                return retuple(form.prototype, map(self._slot, form.slots, olds))
            case slots.ArrayView():
                return _view(
                    self._real(form.array.buffer.live), form.array, self._slot(form.offset, 0)
                )
            case slots.Reference():
                pool = form.prototype.pool
                if pool not in self.resident:
                    return self._unmodelled(old)
                key = pool, int(self._cells(form)[0]) % pool.capacity
                if key not in self.pooled:
                    self.pooled[key] = self._item(pool, self.resident[pool], key[1])
                return self.pooled[key]
            case slots.Record():
                made = _empty(form.prototype)
                if form.contents.unknown:
                    return self._unmodelled(old if type(old) is type(made) else made)
                contents = self._contents(
                    form.contents, *((old,) if type(old) is type(made) else (made, 0))
                )
                return frozenset(contents) if isinstance(made, frozenset) else put(made, contents)
            case slots.Block(prototype=Array(shape=shape, kind=kind) as array):
                if isinstance(form.contents, Unknown):
                    is_array = isinstance(old, np.ndarray)
                    return self._unmodelled(old if is_array else np.zeros(shape, kind))
                return self._cells(form, array.positions.size).astype(kind).reshape(shape)
        assert isinstance(form, slots.Block) and isinstance(form.prototype, Rows)
        if isinstance(form.contents, Unknown):
            return self._unmodelled(old)
        return put(
            _empty(form.prototype),
            self._rows(form.prototype, self.row[self.layout.offsets[form] :]),
        )

    def _unmodelled(self, old: Any) -> Any:
        return ANYTHING if self.to_compare and self.is_item else old

    def _contents(self, contents: slots.Contents, old: Any, absent: Any = MISSING) -> Any:
        olds = fields_of(old)
        fields = {
            key: self._slot(slot, olds.get(key, absent)) for key, slot in contents.slots.items()
        }
        return fields if contents.length is None else list(fields.values())

    def _rows(self, rows: Rows, cells: Floats) -> list[Any]:
        return [self._item(rows, cells, k) for k in range(min(int(cells[0]), rows.capacity))]

    def _item(self, rows: Rows, cells: Floats, k: int) -> Any:
        items = self.program.analysis.items[rows.site]
        row = cells[1 + k * items.width :]
        return replace(self, row=row, layout=items.layout, is_item=True)._slot(items.slot, 0)

    def _fixed(self, value: Any) -> Any:
        if isinstance(value, Method):
            owner = self._fixed(value.owner)
            if isinstance(value.owner, RandomStream):
                return getattr(owner, value.function.__name__)
            return MethodType(self._real(value.function), owner)
        if isinstance(value, RandomStream):
            return self.stream(value.cls)
        return self._real(value.live if isinstance(value, Box) else value)


def fields_of(thing: Any) -> dict[Any, Any]:
    if isinstance(thing, SEQUENCES):
        return dict(enumerate(thing))
    return dict(thing) if isinstance(thing, MAPPINGS) else plain_fields(thing)


def put(thing: Any, contents: Any) -> Any:
    """Change a real object in place."""
    if isinstance(thing, np.ndarray):
        thing[...] = contents
    elif isinstance(contents, list):
        thing.clear()
        (thing.update if isinstance(thing, set | dict) else thing.extend)(contents)
    else:
        for key, value in contents.items():
            if isinstance(thing, dict):
                thing.pop(key, None) if value is MISSING else thing.__setitem__(key, value)
            elif value is not MISSING:
                set_plain_field(thing, key, value)
            elif key in plain_fields(thing):
                object.__delattr__(thing, key)
    return thing


def _empty(prototype: Box) -> Any:
    if prototype.cls in (deque, defaultdict):
        return (
            deque(maxlen=prototype.extra)
            if prototype.cls is deque
            else defaultdict(prototype.extra)
        )
    return (
        prototype.cls()
        if prototype.cls in (*SEQUENCES, *MAPPINGS)
        else blank(real_class(prototype.cls))
    )


def _view(base: Any, array: Array, offset: int) -> Any:
    places = array.positions + offset
    if array.is_whole and base.shape == array.shape:
        return base
    if not (base.flags.c_contiguous and places.size):
        return base.ravel()[places]
    return strided(base.ravel(), places)
