"""The methods of lists, tuples, sets and deques."""

import heapq
import operator
from collections import deque
from typing import Any

import numpy as np

from tilecode_rl.compiler import sequences
from tilecode_rl.compiler.iteration import SET_ORDER
from tilecode_rl.compiler.lifting import known
from tilecode_rl.compiler.models.iterables import unordered
from tilecode_rl.compiler.models.python import unknown
from tilecode_rl.compiler.models.table import model, native
from tilecode_rl.compiler.trace import Trace
from tilecode_rl.compiler.values import Box, Unknown, Value


def mutator(*reals: Any) -> Any:
    return model(*reals, pure=False)


@native(pure=False)
def _empty(t: Trace, cls: type, maxlen: Value = None) -> Value:
    return sequences.new_sequence(t, cls, (), known(t, maxlen, "maxlen"))


_append = native(list.append, deque.append, pure=False, splits=False)(sequences.append)


@native(list.clear, deque.clear, set.clear, pure=False)
def _clear(t: Trace, items: Box) -> None:
    sequences.fill(t, items, ())


@native(pure=False)
def _is_untracked(t: Trace, items: Box) -> bool:
    """Have its contents been given up? Then changing them needs no code."""
    if isinstance(contents := t.read(items), Unknown):
        t.write(items, contents)
    return isinstance(contents, Unknown)


@mutator(list.extend, deque.extend, list.__iadd__)
def _extend(items: Any, more: Any) -> Any:
    for item in tuple(more) if more is items else more:
        _append(items, item)
    return items


@model(list, list.copy)
def _list(items: Any = ()) -> Any:
    if isinstance(items, set | frozenset):
        return unknown(SET_ORDER)
    return _extend(_empty(list), items)


model(deque)(lambda items=(), maxlen=None: _extend(_empty(deque, maxlen), items))
model(deque.copy)(lambda items: deque(items, items.maxlen))
model("list sum")(lambda a, b: _extend(list(a), b))
model("list product")(lambda items, times: [item for _ in range(times) for item in items])


@mutator(list.pop, deque.pop)
def _pop(items: Any, index: Any = -1) -> Any:
    item = items[index]
    del items[index]
    return item


mutator(deque.popleft)(lambda items: _pop(items, 0))


@mutator(list.insert, deque.insert)
def _insert(items: Any, index: Any, item: Any) -> None:
    if _is_untracked(items):
        return
    length = len(items)
    index = max(index + length, 0) if index < 0 else min(index, length)
    items.append(item)
    for k in range(length, index, -1):
        items[k] = items[k - 1]
    items[index] = item


@mutator(deque.appendleft)
def _appendleft(items: Any, item: Any) -> None:
    if len(items) == items.maxlen:
        items.pop()
    _insert(items, 0, item)


@mutator(deque.rotate)
def _rotate(items: Any, n: Any = 1) -> None:
    for _ in range(-n % len(items) if items else 0):
        items.append(items.popleft())


@model(list.index, tuple.index, deque.index)
def _index(items: Any, wanted: Any) -> Any:
    for k, item in enumerate(items):
        if item == wanted:
            return k
    raise ValueError("the item is not in the list")


@mutator(list.remove, deque.remove)
def _remove(items: Any, item: Any) -> None:
    del items[_index(items, item)]


model(list.count, tuple.count, deque.count)(lambda items, x: sum(1 for item in items if item == x))


@mutator(list.reverse, deque.reverse)
def _reverse(items: Any) -> None:
    for k in range(len(items) // 2):
        items[k], items[-1 - k] = items[-1 - k], items[k]


@mutator(list.sort)
def _sort(items: Any, *, key: Any = None, reverse: Any = False) -> None:
    """Swaps of neighbours keep equal items in order, as Python does."""
    if _is_untracked(items):
        return
    ranks = [item if key is None else key(item) for item in items]
    for done in range(1, len(items)):
        for k in range(done, 0, -1):
            if ranks[k - 1] < ranks[k] if reverse else ranks[k] < ranks[k - 1]:
                items[k - 1], items[k] = items[k], items[k - 1]
                ranks[k - 1], ranks[k] = ranks[k], ranks[k - 1]


@mutator(heapq.heappush)
def _heappush(heap: Any, item: Any) -> None:
    heap.append(item)
    if not _is_untracked(heap):
        _rise(heap, len(heap) - 1, item)


@mutator(heapq.heappop)
def _heappop(heap: Any) -> Any:
    """As CPython does it, so that the list is left in the same order."""
    last = heap.pop()
    if not heap:
        return last
    least, at = heap[0], 0
    while (child := 2 * at + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[at], at = heap[child], child
    _rise(heap, at, last)
    return least


def _rise(heap: Any, at: Any, item: Any) -> None:
    while at > 0 and item < heap[(at - 1) >> 1]:
        heap[at], at = heap[(at - 1) >> 1], (at - 1) >> 1
    heap[at] = item


@model("slice bounds")
def _slice_bounds(start: Any, stop: Any, length: Any) -> Any:
    def bound(index: Any, default: Any) -> Any:
        if index is None:
            return default
        index = operator.index(index)
        return max(index + length, 0) if index < 0 else min(index, length)

    return bound(start, 0), bound(stop, length)


@model("list slice")
def _slice(items: Any, start: Any, stop: Any, step: Any) -> Any:
    if step is not None and step < 0:
        if start is None and stop is None:
            return [items[k] for k in range(len(items) - 1, -1, step)]
        return unknown("this backward slice is not modelled")
    start, stop = _slice_bounds(start, stop, len(items))
    return [items[k] for k in range(start, stop, step or 1)]


@model("sequence comparison")
def _compare(op: Any, a: Any, b: Any) -> Any:
    if op is operator.eq:
        equal = len(a) == len(b)
        for x, y in zip(a, b, strict=False):
            equal = equal and bool(x == y)
        return equal
    for x, y in zip(a, b, strict=False):
        if x != y:
            return op(x, y)
    return op(len(a), len(b))


@model(operator.contains, fresh=False)
def _contains(container: Any, wanted: Any) -> Any:
    if isinstance(container, dict):
        return dict.__contains__(container, wanted)
    if isinstance(container, np.ndarray):
        return bool(np.any(container == wanted))
    if isinstance(container, str):
        return container.find(wanted) >= 0
    found = False
    for item in unordered(container):
        found = found or bool(item == wanted)
    return found


@mutator(set.add)
def _add(items: Any, item: Any) -> None:
    if not _is_untracked(items) and item not in items:
        _append(items, item)


@mutator(set.update, set.__ior__)
def _update_set(items: Any, *others: Any) -> Any:
    for other in others:
        for item in unordered(other):
            _add(items, item)
    return items


@mutator(set.discard)
def _discard(items: Any, item: Any) -> None:
    if not _is_untracked(items) and item in items:
        _remove_at(items, _index(unordered(items), item))


@native(pure=False)
def _remove_at(t: Trace, items: Box, index: Value) -> None:
    sequences.remove_at(t, items, sequences.position(t, index, sequences.length(t, items)))


@mutator(set.remove)
def _remove_member(items: Any, item: Any) -> None:
    if item not in items:
        raise KeyError("the item is not in the set")
    _discard(items, item)


model(set, set.copy)(lambda items=(): _update_set(_empty(set), items))
model(frozenset)(lambda items=(): _update_set(_empty(frozenset), items))
model(set.union)(lambda items, *others: _update_set(set(items), *others))
model(set.intersection)(lambda a, b: {item for item in unordered(a) if item in b})
model(set.difference)(lambda a, b: {item for item in unordered(a) if item not in b})
model(set.issubset)(lambda a, b: all(item in b for item in unordered(a)))


@model("set operator")
def _set_operator(name: str, a: Any, b: Any) -> Any:
    if name == "eq":
        return len(a) == len(b) and set.issubset(a, b)
    methods: dict[str, Any]
    methods = {"or": set.union, "and": set.intersection, "sub": set.difference, "le": set.issubset}
    return methods[name](a, b) if name in methods else unknown("this use of sets is not modelled")
