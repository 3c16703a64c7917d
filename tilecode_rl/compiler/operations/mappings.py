"""Dicts.

One whose keys are known is a Box. If one that gains keys at run time is ever needed, the
translation starts again, and the dicts made at that site are Rows of (key, value) pairs.
"""

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from tilecode_rl.compiler.backend.ir import I64, Operand
from tilecode_rl.compiler.errors import LimitError
from tilecode_rl.compiler.objects import has_plain_fields
from tilecode_rl.compiler.operations import sequences
from tilecode_rl.compiler.values.control_flow import branch, exists, fail_if, throw
from tilecode_rl.compiler.values.merging import select
from tilecode_rl.compiler.values.operands import both, test, to_i64
from tilecode_rl.compiler.values.symbolic import (
    MISSING,
    Array,
    Box,
    LazySequence,
    Number,
    Rows,
    Unknown,
    Value,
    Variant,
    first_unknown,
    is_known,
)
from tilecode_rl.compiler.values.tracer import Tracer


def new_mapping(t: Tracer, cls: type, factory: Value = None) -> Box:
    mapping = sequences.new_sequence(t, cls, ())
    mapping.extra = factory
    if not isinstance(mapping, Rows):
        mapping.initial = {}
    return mapping


def look_up(t: Tracer, mapping: Box, key: Value) -> Value:
    """The value of a key, which is MISSING wherever the key is."""
    contents = t.read(mapping)
    if unknown := contents if isinstance(contents, Unknown) else first_unknown(key):
        return replace(unknown, may_be_shared=True)
    if isinstance(key, Array) or getattr(key, "cls", None) in (list, dict, set):
        raise throw(t, TypeError("the key is of an unhashable type"))
    if isinstance(mapping, Rows):
        return _with_place(
            t, mapping, key, lambda at: sequences.item_at(t, mapping, at)[1], lambda: MISSING
        )
    if is_known(key):
        return contents.get(key, MISSING)
    if isinstance(key, Variant) and is_known(key.options):
        return select(t, key.tag, [contents.get(option, MISSING) for option in key.options])
    return sequences.pick_item(t, [*contents.values(), MISSING], _find(t, list(contents), key))


def set_key(t: Tracer, mapping: Box, key: Value, value: Value) -> None:
    """Assigning MISSING deletes."""
    contents = t.read(mapping)
    if unknown := contents if isinstance(contents, Unknown) else first_unknown(key):
        t.write(mapping, unknown)
    elif isinstance(mapping, Rows) and value is MISSING:
        _with_place(t, mapping, key, lambda at: sequences.remove_at(t, mapping, at), lambda: None)
    elif isinstance(mapping, Rows):
        _with_place(
            t,
            mapping,
            key,
            lambda at: sequences.set_item_at(t, mapping, at, (key, value)),
            lambda: sequences.append(t, mapping, (key, value)),
        )
    elif is_known(key):
        t.set_field(mapping, key, value)
    elif len(contents) < 2 or mapping.extra is not None or value is MISSING:
        t.write(mapping, t.unknown("this dict's keys are known only at run time", [mapping.site]))
    else:
        index = _find(t, list(contents), key)
        gains = LimitError(
            "a dict gains a key that was not known when it was compiled", mapping.site
        )
        fail_if(t, test(t, "eq", index, len(contents)), gains)
        matches = (test(t, "eq", index, k) for k in range(len(contents)))
        pairs = zip(contents.items(), matches, strict=True)
        t.write(mapping, {k: sequences.either(t, match, value, old) for (k, old), match in pairs})


def keys_of(t: Tracer, mapping: Box) -> Value:
    contents = t.read(mapping)
    if isinstance(contents, Unknown):
        return contents
    if isinstance(mapping, Rows):
        return LazySequence(
            lambda: sequences.length(t, mapping),
            lambda k: sequences.item_at(t, mapping, to_i64(t, k))[0],
        )
    keys = tuple(key for key, value in contents.items() if value is not MISSING)
    if any(isinstance(contents[k], Variant) and exists(t, contents[k]) is not True for k in keys):
        return t.unknown("the keys of this dict vary", [mapping.site])
    return keys


def _with_place(t: Tracer, mapping: Rows, key: Value, found: Any, absent: Any) -> Value:
    at = t.call(_place_among, keys_of(t, mapping), key)
    if isinstance(at, Unknown):
        raise t.refusal(at)
    return branch(t, t.call(operator.ge, at, 0), lambda: found(to_i64(t, at)), absent)


def _place_among(keys: Any, key: Any) -> Any:
    """This is translated, not called."""
    for place, candidate in enumerate(keys):
        if candidate == key:
            return place
    return -1


def _find(t: Tracer, keys: list[Any], key: Value) -> Operand:
    """The position of a run-time key among known ones, or the number of keys."""
    is_whole = isinstance(key, Number) and all(np.issubdtype(k, np.integer) for k in key.kinds)
    if is_whole and keys == list(range(len(keys))):
        at = to_i64(t, key)
        return t.code.choose(I64, test(t, "ult", at, len(keys)), at, len(keys))
    if isinstance(key, Box) or any(map(has_plain_fields, keys)):
        raise t.refusal("a dict whose keys are objects is not modelled")
    index: Operand = len(keys)
    for k, candidate in enumerate(keys):
        t.check_size()
        index = t.code.choose(I64, _matches(t, key, candidate), k, index)
    return index


def _matches(t: Tracer, key: Value, candidate: Any) -> Operand:
    if isinstance(key, tuple) and isinstance(candidate, tuple) and len(key) == len(candidate):
        flag: Operand = True
        for pair in zip(key, candidate, strict=True):
            flag = both(t, flag, _matches(t, *pair))
        return flag
    if not isinstance(key, Variant) and (isinstance(key, tuple) or isinstance(candidate, tuple)):
        return False
    equal = t.call(bool, t.call(operator.eq, key, candidate))
    return equal if isinstance(equal, bool) else test(t, "ne", to_i64(t, equal), 0)
