"""Python's functions that make or go through sequences."""

import functools
import itertools
import math
import operator
import sys
from typing import Any

import numpy as np

from tilecode_rl.compiler.library.python import either, refuse
from tilecode_rl.compiler.operations.iteration import as_stored, indexed, unpack
from tilecode_rl.compiler.operations.registry import implements, impure, intrinsic, pure
from tilecode_rl.compiler.values.merging import select
from tilecode_rl.compiler.values.symbolic import LazySequence, Value
from tilecode_rl.compiler.values.tracer import Tracer


@intrinsic(pure=False, splits=False)
def computed(t: Tracer, length: Value, item: Value) -> Value:
    """A sequence of this length, whose items come from a function of the index."""
    return LazySequence(lambda: length, lambda k: t.call(item, k))


@implements(range)
def _range(start: Any, stop: Any = None, step: Any = 1) -> Any:
    if stop is None:
        start, stop = 0, start
    start, stop, step = operator.index(start), operator.index(stop), operator.index(step)
    if step == 0:
        raise ValueError("range() arg 3 must not be zero")
    length = stop - start if step == 1 else -((start - stop) // step)
    return computed(max(length, 0), lambda k: start + k * step)


@implements(operator.index)
def _index(x: Any) -> Any:
    if isinstance(x, float | np.floating):
        raise TypeError("a float cannot be interpreted as an integer")
    return int(x)


@implements(enumerate, fresh=False)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    for item in iterable:
        yield start, item
        start += 1


@intrinsic(zip, fresh=False)
def _zip(t: Tracer, *iterables: Value, strict: Value = False) -> Value:
    parts = [indexed(t, each) for each in iterables]
    if strict:
        t.call(_require_equal, tuple(part.length() for part in parts))
    return LazySequence(
        lambda: t.call(min, tuple(part.length() for part in parts), default=0),
        lambda k: tuple(part.item(k) for part in parts),
        any(part.is_mixed for part in parts),
        t.new(dict, {"used": False}),
    )


def _require_equal(lengths: Any) -> None:
    if min(lengths) != max(lengths):
        raise ValueError("zip() arguments have different lengths")


@implements(reversed, fresh=False)
def _reversed(sequence: Any) -> Any:
    length = len(sequence)
    for k in range(length):
        yield sequence[length - 1 - k]


@impure(map)
def _map(function: Any, *iterables: Any) -> Any:
    if len(iterables) == 1:
        return (function(item) for item in iterables[0])
    return (function(*items) for items in zip(*iterables, strict=False))


@impure(filter)
def _filter(function: Any, iterable: Any) -> Any:
    return (item for item in iterable if (item if function is None else function(item)))


@implements(iter, fresh=False)
def _iter(iterable: Any) -> Any:
    yield from iterable


@implements(next, fresh=False)
def _next(iterator: Any, *default: Any) -> Any:
    if isinstance(iterator, tuple):  # What one of itertools' has been worked out to be.
        refuse("`next` of this iterator is not modelled; make it a list")
    for item in iterator:
        return item
    if default:
        return default[0]
    raise StopIteration


@implements(itertools.chain, fresh=False)
def _chain(*iterables: Any) -> Any:
    return (item for iterable in iterables for item in iterable)


@implements(itertools.product)
def _product(first: Any, *rest: Any) -> Any:
    return ((x, *more) for x in first for more in (itertools.product(*rest) if rest else ((),)))


pure(itertools.combinations, itertools.permutations)


@impure(functools.reduce)
def _reduce(function: Any, iterable: Any, *start: Any) -> Any:
    result, is_first = start[0] if start else None, not start
    for item in iterable:
        result, is_first = item if is_first else function(result, item), False
    if is_first:
        raise TypeError("reduce() of an empty iterable with no initial value")
    return result


@intrinsic(fresh=False)
def unordered(t: Tracer, items: Value) -> Value:
    """The items, for a use in which their order cannot matter."""
    return as_stored(t, items) if getattr(items, "cls", None) in (set, frozenset) else items


# The terms whose rounding errors `sum` keeps, and adds at the end (Neumaier, 1974).
_COMPENSATED = (float,) * (sys.version_info >= (3, 12)) + (int,) * (sys.version_info >= (3, 14))


@implements(sum)
def _sum(iterable: Any, start: Any = 0) -> Any:
    lost = 0.0
    for item in unordered(iterable):
        total = start + item
        if type(start) is float and type(item) in _COMPENSATED:
            lost += (start - total) + item if abs(start) >= abs(item) else (item - total) + start
        start = total
    if _COMPENSATED and type(start) is float and lost and math.isfinite(lost):
        return start + lost
    return start


@implements(any)
def _any(iterable: Any) -> Any:
    for item in unordered(iterable):  # noqa: SIM110
        if item:
            return True
    return False


@implements(all)
def _all(iterable: Any) -> Any:
    return not any(not item for item in unordered(iterable))


def _extreme(beats: Any, arguments: Any, key: Any, default: Any) -> Any:
    if len(arguments) == 2 and key is None:
        return either(beats(arguments[1], arguments[0]), arguments[1], arguments[0])
    best = rank = None
    found = False
    items = arguments if len(arguments) > 1 else arguments[0] if key else unordered(arguments[0])
    for item in items:
        this = item if key is None else key(item)
        if not found or beats(this, rank):
            best, rank, found = item, this, True
    if not found:
        if default is ...:
            raise ValueError("the sequence is empty")
        return default
    return without_none(best)


@intrinsic(splits=False, fresh=False)
def without_none(t: Tracer, value: Value) -> Value:
    """A value that began as None, but cannot be None by now."""
    options = getattr(value, "options", ())
    if not any(option is None for option in options):
        return value
    return select(t, value.tag, options, gaps=True)


implements(min)(lambda *items, key=None, default=...: _extreme(operator.lt, items, key, default))
implements(max)(lambda *items, key=None, default=...: _extreme(operator.gt, items, key, default))
implements(divmod)(lambda a, b: (a // b, a % b))


@implements(sorted)
def _sorted(iterable: Any, *, key: Any = None, reverse: Any = False) -> Any:
    items = list(iterable if key else unordered(iterable))
    items.sort(key=key, reverse=reverse)
    return items


@intrinsic(tuple)
def _tuple(t: Tracer, iterable: Value = ()) -> Value:
    items = unpack(t, iterable)
    return tuple(items) if isinstance(items, tuple) else items
