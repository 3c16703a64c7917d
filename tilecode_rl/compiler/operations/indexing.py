"""`x[key]`, read and written, for arrays, sequences and dicts."""

import operator
from collections import defaultdict
from dataclasses import replace
from typing import Any

from tilecode_rl.compiler.backend.ir import I64, Operand
from tilecode_rl.compiler.errors import LimitError
from tilecode_rl.compiler.operations import registry, sequences
from tilecode_rl.compiler.operations.arrays import (
    MOST_LENGTHS,
    as_array,
    assign,
    for_each_length,
    leading,
    stride,
    view,
)
from tilecode_rl.compiler.operations.lifting import NotKnown, attempt, fold, lift
from tilecode_rl.compiler.operations.mappings import look_up, set_key
from tilecode_rl.compiler.operations.sequences import contents_of, pick_item, position
from tilecode_rl.compiler.values.control_flow import fail_if, present, split, throw
from tilecode_rl.compiler.values.memory import add, element, may_overwrite
from tilecode_rl.compiler.values.operands import integer, test, to_i64
from tilecode_rl.compiler.values.symbolic import (
    BOOLS,
    MAPPINGS,
    MISSING,
    SEQUENCES,
    Array,
    Box,
    DynamicArray,
    LazySequence,
    Number,
    Rows,
    Unknown,
    Value,
    Variant,
    first_unknown,
    is_known,
    is_object,
    kinds_of,
    plain,
    type_name,
)
from tilecode_rl.compiler.values.tracer import Tracer


def get_item(t: Tracer, owner: Value, key: Value) -> Value:
    if unknown := owner if isinstance(owner, Unknown) else first_unknown(key):
        if isinstance(owner, Box) and owner.cls is defaultdict:
            t.write(owner, unknown)
        return replace(unknown, may_be_shared=not isinstance(owner, Array))
    if isinstance(owner, Variant):
        cls, contents = getattr(owner.options[0], "cls", None), contents_of(t, owner)
        if contents is None or isinstance(key, slice) or cls not in (list, dict):
            return split(t, owner, lambda option: get_item(t, option, key))
        return get_item(t, t.new(dict, contents) if cls is dict else contents, key)
    if isinstance(owner, Box) and owner.cls in MAPPINGS:
        return present(t, look_up(t, owner, key), lambda: _missing_key(t, owner, key))
    if isinstance(owner, Box) and owner.cls not in SEQUENCES:
        return t.call(_special(t, owner, "__getitem__"), owner, key)
    if isinstance(key, Variant):
        return split(t, key, lambda option: get_item(t, owner, option))
    if isinstance(owner, DynamicArray) and not kinds_of(key):
        return t.call(registry.by_name["partial item"], owner, owner.array, key)
    if isinstance(owner, Array):
        return _array_item(t, owner, key)
    if is_known(owner):
        try:
            return fold(t, operator.getitem, owner, key)
        except NotKnown:
            if not isinstance(owner, tuple | str | range):
                return t.call(registry.by_name["library item"], owner, key)
    if isinstance(key, slice):
        return _sliced(t, owner, key)
    key = _index(t, key)
    if isinstance(owner, tuple | str | range):
        return pick_item(t, owner, position(t, key, len(owner)))
    if not isinstance(owner, Box | LazySequence) or getattr(owner, "cls", None) in (set, frozenset):
        raise throw(t, TypeError(f"{type_name(owner)} is not subscriptable"))
    size = owner.length() if isinstance(owner, LazySequence) else sequences.length(t, owner)
    if isinstance(size, Unknown):
        return replace(size, may_be_shared=True)
    at = position(t, key, size)
    if isinstance(owner, LazySequence):
        return owner.item(at if isinstance(at, int) else Number(at, (int,)))
    return sequences.item_at(t, owner, at)


def set_item(t: Tracer, owner: Value, key: Value, value: Value) -> None:
    """Assigning MISSING deletes."""
    unknown = first_unknown(key)
    if isinstance(owner, Unknown):
        if owner.may_be_shared:
            raise t.refusal(owner)
    elif isinstance(owner, Variant):
        split(t, owner, lambda option: set_item(t, option, key, value))
    elif isinstance(key, Variant):
        split(t, key, lambda option: set_item(t, owner, option, value))
    elif isinstance(owner, Array):
        if may_overwrite(t, owner.buffer, unknown) if unknown else True:
            _set_array_item(t, owner, key, value)
    elif isinstance(owner, DynamicArray):
        set_item(t, as_array(t, owner), key, value)
    elif not isinstance(owner, Box):
        if isinstance(owner, tuple | str | Number) or owner is None:
            raise throw(t, TypeError(f"{type_name(owner)} does not support item assignment"))
        raise t.refusal(f"changing a {type_name(owner)} is not modelled")
    elif is_object(owner):
        t.call(_special(t, owner, "__setitem__"), owner, key, value)
    elif unknown or isinstance(t.read(owner), Unknown):
        t.write(owner, unknown or t.read(owner))
    elif owner.cls in MAPPINGS:
        set_key(t, owner, key, value)
    elif isinstance(key, slice):
        items = t.call(tuple, value) if value is not MISSING else ()
        if isinstance(owner, Rows) or not (is_known(key) and isinstance(items, tuple)):
            t.write(owner, t.unknown("assigning to this slice of a list is not modelled"))
        else:
            changed = list(t.read(owner))
            if value is MISSING:
                attempt(t, changed.__delitem__, key)
            else:
                attempt(t, changed.__setitem__, key, items)
            t.write(owner, tuple(changed))
    else:
        at = position(t, _index(t, key), sequences.length(t, owner))
        if value is MISSING:
            sequences.remove_at(t, owner, at)
        else:
            sequences.set_item_at(t, owner, at, value)


def _missing_key(t: Tracer, mapping: Box, key: Value) -> Value:
    if mapping.extra is None:
        raise throw(t, KeyError(key if is_known(key) else "a key is missing"))
    value = t.call(mapping.extra)
    set_item(t, mapping, key, value)
    return value


def _special(t: Tracer, owner: Box, name: str) -> Value:
    if not hasattr(owner.cls, name):
        raise throw(t, TypeError(f"{type_name(owner)} has no {name}"))
    return lift(t, getattr(owner.cls, name))


def _index(t: Tracer, key: Value) -> Value:
    return element(t, key, 0) if isinstance(key, Array) and not key.shape else plain(key)


def _sliced(t: Tracer, owner: Value, key: slice) -> Value:
    items = t.read(owner) if isinstance(owner, Box) else owner
    if isinstance(items, Unknown):
        return replace(items, may_be_shared=False)
    if isinstance(items, tuple) and is_known(key):
        part = attempt(t, items.__getitem__, key)
        return sequences.new_sequence(t, list, part) if isinstance(owner, Box) else part
    if isinstance(owner, Box) and owner.cls is list and is_known(key.step):
        return t.call(registry.by_name["list slice"], owner, key.start, key.stop, key.step)
    return t.unknown("this slice is not modelled")


def _array_item(t: Tracer, array: Array, key: Value) -> Value:
    parts = key if isinstance(key, tuple) else (key,)
    if any(map(_is_fancy, parts)):
        try:
            return fold(t, operator.getitem, array, key)
        except NotKnown:
            return t.call(registry.by_name["array gather"], array, parts)

    is_long = bool(parts and array.shape) and array.shape[0] > 8
    if is_long and isinstance(parts[0], slice) and not is_known(parts[0]) and is_known(parts[1:]):
        return _leading_window(t, _array_item(t, array, (slice(None), *parts[1:])), parts[0])

    def read(part: Array) -> Value:
        whole_array = any(x is Ellipsis for x in parts)
        return part if part.shape or whole_array else element(t, part, 0)

    return _with_view(t, array, parts, read)


def _set_array_item(t: Tracer, array: Array, key: Value, value: Value) -> None:
    parts = key if isinstance(key, tuple) else (key,)
    if any(map(_is_fancy, parts)):
        t.call(registry.by_name["array scatter"], array, parts, value)
    else:
        _with_view(t, array, parts, lambda part: assign(t, part, value))


def _is_fancy(part: Value) -> bool:
    is_mask = bool(kinds_of(part)) and set(kinds_of(part)) <= set(BOOLS)
    return (
        is_mask
        or isinstance(part, Box | tuple | range | LazySequence)
        or bool(isinstance(part, Array) and part.shape)
    )


def _with_view(t: Tracer, array: Array, parts: tuple[Value, ...], use: Any) -> Value:
    """`use(array[parts])`, for integers, slices, None and `...`."""
    indexing = sum(part is not None and part is not Ellipsis for part in parts)
    if indexing > len(array.shape):
        raise throw(t, IndexError("too many indices for array"))
    axis = 0
    for k, part in enumerate(parts):
        if part is None or part is Ellipsis:
            axis += 0 if part is None else len(array.shape) - indexing
            continue
        if not is_known(part):
            size, step = array.shape[axis], stride(array, axis)

            def moved(start: Operand, part: Value, k: int = k, step: int = step) -> Value:
                shifted = view(array, array.positions, add(t, array.offset, start, step))
                return _with_view(t, shifted, (*parts[:k], part, *parts[k + 1 :]), use)

            if isinstance(part, Variant):
                return split(t, part, lambda option: moved(0, option))
            if isinstance(part, slice):
                return _window(t, part, size, moved)
            return moved(position(t, _index(t, part), size), 0)
        axis += 1
    return use(view(array, attempt(t, array.positions.__getitem__, parts)))


def _bounds(t: Tracer, part: slice, size: int) -> tuple[Operand, Operand, int | None]:
    """A run-time slice's start and length, and its full length if it is like `[t - 30 : t]`."""
    if part.step not in (None, 1):
        raise t.refusal("a slice with both a step and run-time bounds is not modelled")
    ends = t.call(registry.by_name["slice bounds"], part.start, part.stop, size)
    start, stop = (to_i64(t, x) for x in ends)
    length = t.code.choose(I64, test(t, "slt", start, stop), add(t, stop, start, -1), 0)
    start = t.code.choose(I64, test(t, "slt", start, size), start, 0)
    (base, low), (other, high) = (
        getattr(x, "origin", None) or (x, 0) for x in (part.start, part.stop)
    )
    return start, length, max(high - low, 0) if base is other else None


def _window(t: Tracer, part: slice, size: int, use: Any) -> Value:
    """`use(start, slice(length))`, for a slice with run-time bounds."""
    start, length, full = _bounds(t, part, size)
    if full is not None and full > 8:
        cut = LimitError("a slice is cut short by the end of its array")
        fail_if(t, test(t, "ne", length, full), cut)
        return use(start, slice(full))
    most = min(size, MOST_LENGTHS if full is None else full)
    return for_each_length(t, length, most, lambda n: use(start, slice(n)))


def _leading_window(t: Tracer, array: Array, part: slice) -> Value:
    """The same for reading rows of a long array, which need not be translated for each length."""
    start, length, full = _bounds(t, part, array.shape[0])
    rows = view(array, array.positions, add(t, array.offset, start, stride(array, 0)))
    if full is None:
        return leading(t, rows, integer(length))
    return _window(t, part, array.shape[0], lambda _, part: view(rows, rows.positions[part]))
