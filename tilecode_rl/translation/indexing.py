"""`x[key]`, read and written, for arrays, sequences and dicts."""

import operator
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from tilecode_rl.translation import sequences
from tilecode_rl.translation.arrays import MOST_LENGTHS, assign, for_each_length, view
from tilecode_rl.translation.emitting import WHOLE, Operand
from tilecode_rl.translation.flow import fail_if, present, split, throw
from tilecode_rl.translation.lifting import MAPPINGS, SEQUENCES, NotKnown, attempt, fold, lift
from tilecode_rl.translation.memory import add, element, may_overwrite
from tilecode_rl.translation.merging import select
from tilecode_rl.translation.models import table
from tilecode_rl.translation.registers import test, whole
from tilecode_rl.translation.sequences import contents_of, pick_item, position
from tilecode_rl.translation.trace import Limit, Trace
from tilecode_rl.translation.values import (
    BOOLS,
    MISSING,
    Array,
    Box,
    Choice,
    Indexed,
    Number,
    Rows,
    Unknown,
    Value,
    first_unknown,
    is_known,
    kinds_of,
    plain,
    type_name,
)


def get_item(t: Trace, owner: Value, key: Value) -> Value:
    if unknown := owner if isinstance(owner, Unknown) else first_unknown(key):
        if isinstance(owner, Box) and owner.cls is defaultdict:
            t.write(owner, unknown)
        return replace(unknown, may_be_shared=not isinstance(owner, Array))
    if isinstance(owner, Choice):
        cls, contents = getattr(owner.options[0], "cls", None), contents_of(t, owner)
        if contents is None or isinstance(key, slice) or cls not in (list, dict):
            return split(t, owner, lambda option: get_item(t, option, key))
        return get_item(t, t.new(dict, contents) if cls is dict else contents, key)
    if isinstance(owner, Box) and owner.cls in MAPPINGS:
        return present(t, look_up(t, owner, key), lambda: _missing_key(t, owner, key))
    if isinstance(owner, Box) and owner.cls not in SEQUENCES:
        return t.call(_special(t, owner, "__getitem__"), owner, key)
    if isinstance(key, Choice):
        return split(t, key, lambda option: get_item(t, owner, option))
    if isinstance(owner, Array):
        return _array_item(t, owner, key)
    if is_known(owner):
        try:
            return fold(t, operator.getitem, owner, key)
        except NotKnown:
            if not isinstance(owner, tuple | str | range):
                return t.call(table.by_name["library item"], owner, key)
    if isinstance(key, slice):
        return _sliced(t, owner, key)
    key = _index(t, key)
    if isinstance(owner, tuple | str | range):
        return pick_item(t, owner, position(t, key, len(owner)))
    if not isinstance(owner, Box | Indexed) or getattr(owner, "cls", None) in (set, frozenset):
        raise throw(t, TypeError(f"{type_name(owner)} is not subscriptable"))
    size = owner.length() if isinstance(owner, Indexed) else sequences.length(t, owner)
    if isinstance(size, Unknown):
        return replace(size, may_be_shared=True)
    at = position(t, key, size)
    if isinstance(owner, Indexed):
        return owner.item(at if isinstance(at, int) else Number(at, (int,)))
    return sequences.item_at(t, owner, at)


def set_item(t: Trace, owner: Value, key: Value, value: Value) -> None:
    """Assigning MISSING deletes."""
    unknown = first_unknown(key)
    if isinstance(owner, Unknown):
        if owner.may_be_shared:
            raise t.refusal(owner)
    elif isinstance(owner, Choice):
        split(t, owner, lambda option: set_item(t, option, key, value))
    elif isinstance(key, Choice):
        split(t, key, lambda option: set_item(t, owner, option, value))
    elif isinstance(owner, Array):
        if may_overwrite(t, owner.buffer, unknown) if unknown else True:
            _set_array_item(t, owner, key, value)
    elif not isinstance(owner, Box):
        if isinstance(owner, tuple | str | Number) or owner is None:
            raise throw(t, TypeError(f"{type_name(owner)} does not support item assignment"))
        raise t.refusal(f"changing a {type_name(owner)} is not modelled")
    elif owner.cls not in (*MAPPINGS, *SEQUENCES):
        t.call(_special(t, owner, "__setitem__"), owner, key, value)
    elif unknown or isinstance(t.read(owner), Unknown):
        t.write(owner, unknown or t.read(owner))
    elif owner.cls in MAPPINGS:
        _set_key(t, owner, key, value)
    elif isinstance(key, slice):
        items = t.call(tuple, value) if value is not MISSING else ()
        if isinstance(owner, Rows) or not (is_known(key) and isinstance(items, tuple)):
            t.write(owner, t.unknown("assigning to this slice of a list is not modelled"))
        else:
            changed = list(t.read(owner))
            attempt(
                t,
                *(
                    (changed.__delitem__, key)
                    if value is MISSING
                    else (changed.__setitem__, key, items)
                ),
            )
            t.write(owner, tuple(changed))
    else:
        at = position(t, _index(t, key), sequences.length(t, owner))
        if value is MISSING:
            sequences.remove_at(t, owner, at)
        else:
            sequences.set_item_at(t, owner, at, value)


def look_up(t: Trace, mapping: Box, key: Value) -> Value:
    """The value of a key, which is MISSING wherever the key is."""
    contents = t.read(mapping)
    if unknown := contents if isinstance(contents, Unknown) else first_unknown(key):
        return replace(unknown, may_be_shared=True)
    if is_known(key) or isinstance(key, Box):
        return attempt(t, contents.get, key, MISSING)
    if isinstance(key, Choice) and is_known(key.options):
        return select(t, key.tag, [contents.get(option, MISSING) for option in key.options])
    index = _find_key(t, list(contents), key)
    return pick_item(t, [*contents.values(), MISSING], index)


def _find_key(t: Trace, keys: list[Any], key: Value) -> Operand:
    """The position of a run-time key, or the number of keys."""
    if isinstance(key, Array):
        raise throw(t, TypeError("unhashable type: 'numpy.ndarray'"))
    if (
        isinstance(key, Number)
        and keys == list(range(len(keys)))
        and all(np.issubdtype(kind, np.integer) for kind in key.kinds)
    ):
        at = whole(t, key)
        return t.code.choose(WHOLE, test(t, "ult", at, len(keys)), at, len(keys))
    index: Operand = len(keys)
    for k, candidate in enumerate(keys):
        t.check_size()
        if isinstance(candidate, tuple) == isinstance(key, tuple) or isinstance(key, Choice):
            equal = t.call(bool, t.call(operator.eq, key, candidate))
            flag = equal if isinstance(equal, bool) else test(t, "ne", whole(t, equal), 0)
            index = t.code.choose(WHOLE, flag, k, index)
    return index


def _set_key(t: Trace, mapping: Box, key: Value, value: Value) -> None:
    if is_known(key):
        t.set_field(mapping, key, value)
        return
    contents = t.read(mapping)
    if not contents or mapping.cls is defaultdict:
        t.write(mapping, t.unknown("this dict gains keys that are known only at run time"))
        return
    index = _find_key(t, list(contents), key)
    gains = Limit("a dict gains a key that was not known when it was compiled")
    fail_if(t, test(t, "eq", index, len(contents)), gains)
    changed = {
        name: sequences.either(t, test(t, "eq", index, k), value, old)
        for k, (name, old) in enumerate(contents.items())
    }
    t.write(mapping, changed)


def _missing_key(t: Trace, mapping: Box, key: Value) -> Value:
    if mapping.extra is None:
        raise throw(t, KeyError(key if is_known(key) else "a key is missing"))
    value = t.call(mapping.extra)
    set_item(t, mapping, key, value)
    return value


def _special(t: Trace, owner: Box, name: str) -> Value:
    if not hasattr(owner.cls, name):
        raise throw(t, TypeError(f"{type_name(owner)} has no {name}"))
    return lift(t, getattr(owner.cls, name))


def _index(t: Trace, key: Value) -> Value:
    return element(t, key, 0) if isinstance(key, Array) and not key.shape else plain(key)


def _sliced(t: Trace, owner: Value, key: slice) -> Value:
    items = t.read(owner) if isinstance(owner, Box) else owner
    if isinstance(items, Unknown):
        return replace(items, may_be_shared=False)
    if isinstance(items, tuple) and is_known(key):
        part = attempt(t, items.__getitem__, key)
        return sequences.new_sequence(t, list, part) if isinstance(owner, Box) else part
    if isinstance(owner, Box) and owner.cls is list and is_known(key.step):
        return t.call(table.by_name["list slice"], owner, key.start, key.stop, key.step)
    return t.unknown("this slice is not modelled")


def _array_item(t: Trace, array: Array, key: Value) -> Value:
    parts = key if isinstance(key, tuple) else (key,)
    if any(map(_is_fancy, parts)):
        try:
            return fold(t, operator.getitem, array, key)
        except NotKnown:
            return t.call(table.by_name["array gather"], array, parts)

    def read(part: Array) -> Value:
        whole_array = any(x is Ellipsis for x in parts)
        return part if part.shape or whole_array else element(t, part, 0)

    return _with_view(t, array, parts, read)


def _set_array_item(t: Trace, array: Array, key: Value, value: Value) -> None:
    parts = key if isinstance(key, tuple) else (key,)
    if any(map(_is_fancy, parts)):
        t.call(table.by_name["array scatter"], array, parts, value)
    else:
        _with_view(t, array, parts, lambda part: assign(t, part, value))


def _is_fancy(part: Value) -> bool:
    is_mask = bool(kinds_of(part)) and set(kinds_of(part)) <= set(BOOLS)
    return (
        is_mask
        or isinstance(part, Box | tuple | range)
        or bool(isinstance(part, Array) and part.shape)
    )


def _with_view(t: Trace, array: Array, parts: tuple[Value, ...], use: Any) -> Value:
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
            size, steps = array.shape[axis], np.diff(array.positions, axis=axis)
            stride = int(steps.flat[0]) if steps.size else 0

            def moved(start: Operand, part: Value, k: int = k, stride: int = stride) -> Value:
                shifted = view(array, array.positions, add(t, array.offset, start, stride))
                return _with_view(t, shifted, (*parts[:k], part, *parts[k + 1 :]), use)

            if isinstance(part, Choice):
                return split(t, part, lambda option: moved(0, option))
            if isinstance(part, slice):
                return _window(t, part, size, moved)
            return moved(position(t, _index(t, part), size), 0)
        axis += 1
    return use(view(array, attempt(t, array.positions.__getitem__, parts)))


def _window(t: Trace, part: slice, size: int, use: Any) -> Value:
    """`use(start, slice(length))`, for a slice with run-time bounds."""
    if part.step not in (None, 1):
        raise t.refusal("a slice with both a step and run-time bounds is not modelled")
    start, stop = (
        whole(t, x) for x in t.call(table.by_name["slice bounds"], part.start, part.stop, size)
    )
    length = add(t, stop, start, -1)
    length = t.code.choose(WHOLE, test(t, "slt", length, 0), 0, length)
    (base, low), (other, high) = (
        getattr(x, "origin", None) or (x, 0) for x in (part.start, part.stop)
    )
    if base is other and high - low > 8:  # Such as prices[t - 30 : t].
        cut = Limit("a slice is cut short by the end of its array")
        fail_if(t, test(t, "ne", length, high - low), cut)
        return use(start, slice(high - low))
    most = max(high - low, 0) if base is other else MOST_LENGTHS
    return for_each_length(t, length, min(size, most), lambda n: use(start, slice(n)))
