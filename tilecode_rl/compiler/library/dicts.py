"""The methods of dicts."""

import functools
from collections import OrderedDict, defaultdict
from typing import Any

from tilecode_rl.compiler.library.iterables import computed
from tilecode_rl.compiler.operations import sequences
from tilecode_rl.compiler.operations.indexing import get_item
from tilecode_rl.compiler.operations.iteration import iterate
from tilecode_rl.compiler.operations.mappings import keys_of, look_up, new_mapping, set_key
from tilecode_rl.compiler.operations.registry import implements, impure, intrinsic
from tilecode_rl.compiler.values.control_flow import exists, present, split
from tilecode_rl.compiler.values.symbolic import MAPPINGS, Box, Rows, Unknown, Value
from tilecode_rl.compiler.values.tracer import Tracer


def _methods(name: str) -> list[Any]:
    return [getattr(cls, name) for cls in MAPPINGS]


@intrinsic(*_methods("__contains__"), pure=False, splits=False)
def _has_key(t: Tracer, mapping: Value, key: Value) -> Value:
    return split(t, mapping, lambda one: exists(t, look_up(t, one, key)))


@intrinsic(*_methods("get"), pure=False, splits=False)
def _get(t: Tracer, mapping: Box, key: Value, default: Value = None) -> Value:
    return present(t, look_up(t, mapping, key), lambda: default)


intrinsic(*_methods("keys"), fresh=False)(keys_of)


def _for_keys(mapping: Any, function: Any) -> Any:
    keys = mapping.keys()
    if isinstance(keys, tuple):
        return tuple(function(key) for key in keys)
    return computed(len(keys), lambda k: function(keys[k]))


implements(*_methods("values"), fresh=False)(lambda d: _for_keys(d, lambda key: d[key]))
implements(*_methods("items"), fresh=False)(lambda d: _for_keys(d, lambda key: (key, d[key])))


@intrinsic(pure=False)
def _new_mapping(t: Tracer, cls: type, factory: Value = None) -> Value:
    return new_mapping(t, cls, factory)


@intrinsic(*_methods("clear"), pure=False)
def _clear_mapping(t: Tracer, mapping: Box) -> None:
    sequences.fill(t, mapping, ()) if isinstance(mapping, Rows) else t.write(mapping, {})


@impure(*_methods("update"), dict.__ior__)
def _update(mapping: Any, other: Any = (), /, **more: Any) -> Any:
    _merge(mapping, other if isinstance(other, dict) else {pair[0]: pair[1] for pair in other})
    _merge(mapping, more)
    return mapping


@intrinsic(pure=False)
def _merge(t: Tracer, mapping: Box, other: Value) -> None:
    contents = other if isinstance(other, Unknown) else t.read(other)
    if isinstance(contents, Unknown):
        t.write(mapping, contents)
    elif isinstance(other, Rows):
        iterate(t, other, lambda key: set_key(t, mapping, key, get_item(t, other, key)))
    else:
        for key, value in contents.items():
            present(t, value, lambda: None, functools.partial(set_key, t, mapping, key))


impure(defaultdict)(
    lambda factory=None, other=(): _update(_new_mapping(defaultdict, factory), other)
)
impure(dict, OrderedDict)(lambda other=(), /, **more: _update({}, other, **more))


@implements(*_methods("copy"), fresh=False)
def _copy(mapping: Any) -> Any:
    return _update(_new_mapping(type(mapping), getattr(mapping, "default_factory", None)), mapping)


@impure(*_methods("pop"))
def _pop_key(mapping: Any, key: Any, *default: Any) -> Any:
    if default and key not in mapping:
        return default[0]
    value = mapping[key]
    del mapping[key]
    return value


@impure(*_methods("setdefault"))
def _setdefault(mapping: Any, key: Any, default: Any = None) -> Any:
    if key not in mapping:
        mapping[key] = default
    return mapping[key]
