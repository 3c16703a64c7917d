"""The methods of lists, tuples, sets and deques."""

import heapq
import operator
from collections import deque
from typing import Any

import numpy as np

from tilecode_rl.compiler.library.iterables import unordered
from tilecode_rl.compiler.library.python import unknown
from tilecode_rl.compiler.operations import sequences
from tilecode_rl.compiler.operations.iteration import SET_ORDER
from tilecode_rl.compiler.operations.lifting import known
from tilecode_rl.compiler.operations.registry import implements, impure, intrinsic
from tilecode_rl.compiler.values.symbolic import Box, Unknown, Value
from tilecode_rl.compiler.values.tracer import Tracer


@intrinsic(pure=False)
def _empty(t: Tracer, cls: type, maxlen: Value = None) -> Value:
    return sequences.new_sequence(t, cls, (), known(t, maxlen, "maxlen"))


_append = intrinsic(list.append, deque.append, pure=False, splits=False)(sequences.append)


@intrinsic(list.clear, deque.clear, set.clear, pure=False)
def _clear(t: Tracer, items: Box) -> None:
    sequences.fill(t, items, ())


@intrinsic(pure=False)
def _is_untracked(t: Tracer, items: Box) -> bool:
    """Have its contents been given up? Then changing them needs no code."""
    if isinstance(contents := t.read(items), Unknown):
        t.write(items, contents)
    return isinstance(contents, Unknown)


@impure(list.extend, deque.extend, list.__iadd__)
def _extend(items: Any, more: Any) -> Any:
    for item in tuple(more) if more is items else more:
        _append(items, item)
    return items


@implements(list, list.copy)
def _list(items: Any = ()) -> Any:
    if isinstance(items, set | frozenset):
        return unknown(SET_ORDER)
    return _extend(_empty(list), items)


implements(deque)(lambda items=(), maxlen=None: _extend(_empty(deque, maxlen), items))
implements(deque.copy)(lambda items: deque(items, items.maxlen))
implements("list sum")(lambda a, b: _extend(list(a), b))
implements("list product")(lambda items, times: [item for _ in range(times) for item in items])


@impure(list.pop, deque.pop)
def _pop(items: Any, index: Any = -1) -> Any:
    item = items[index]
    del items[index]
    return item


impure(deque.popleft)(lambda items: _pop(items, 0))


@impure(list.insert, deque.insert)
def _insert(items: Any, index: Any, item: Any) -> None:
    if _is_untracked(items):
        return
    length = len(items)
    if isinstance(items, deque) and length == items.maxlen:
        raise IndexError("the deque is full")
    index = max(index + length, 0) if index < 0 else min(index, length)
    items.append(item)
    for k in range(length, index, -1):
        items[k] = items[k - 1]
    items[index] = item


@impure(deque.appendleft)
def _appendleft(items: Any, item: Any) -> None:
    if len(items) == items.maxlen:
        items.pop()
    _insert(items, 0, item)


@impure(deque.rotate)
def _rotate(items: Any, n: Any = 1) -> None:
    for _ in range(-n % len(items) if items else 0):
        items.append(items.popleft())


@implements(list.index, tuple.index, deque.index)
def _index(items: Any, wanted: Any) -> Any:
    for k, item in enumerate(items):
        if item == wanted:
            return k
    raise ValueError("the item is not in the list")


@impure(list.remove, deque.remove)
def _remove(items: Any, item: Any) -> None:
    del items[_index(items, item)]


implements(list.count, tuple.count, deque.count)(
    lambda items, x: sum(1 for item in items if item == x)
)


@impure(list.reverse, deque.reverse)
def _reverse(items: Any) -> None:
    for k in range(len(items) // 2):
        items[k], items[-1 - k] = items[-1 - k], items[k]


@impure(list.sort)
def _sort(items: Any, *, key: Any = None, reverse: Any = False) -> None:
    """Swaps of neighbours keep equal items in order, as Python does."""
    if _is_untracked(items):
        return
    ranks = [item if key is None else key(item) for item in items]
    for rank in ranks:
        if isinstance(rank, float | np.floating) and rank != rank:
            raise NotImplementedError("where Python's sort leaves a NaN is not modelled")
    for done in range(1, len(items)):
        for k in range(done, 0, -1):
            if ranks[k - 1] < ranks[k] if reverse else ranks[k] < ranks[k - 1]:
                items[k - 1], items[k] = items[k], items[k - 1]
                ranks[k - 1], ranks[k] = ranks[k], ranks[k - 1]


@impure(heapq.heappush)
def _heappush(heap: Any, item: Any) -> None:
    heap.append(item)
    if not _is_untracked(heap):
        _rise(heap, len(heap) - 1, item)


@impure(heapq.heappop)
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


@implements("slice bounds")
def _slice_bounds(start: Any, stop: Any, length: Any) -> Any:
    def bound(index: Any, default: Any) -> Any:
        if index is None:
            return default
        index = operator.index(index)
        return max(index + length, 0) if index < 0 else min(index, length)

    return bound(start, 0), bound(stop, length)


@implements("list slice")
def _slice(items: Any, start: Any, stop: Any, step: Any) -> Any:
    if step is not None and step < 0:
        if start is None and stop is None:
            return [items[k] for k in range(len(items) - 1, -1, step)]
        return unknown("this backward slice is not modelled")
    start, stop = _slice_bounds(start, stop, len(items))
    return [items[k] for k in range(start, stop, step or 1)]


@implements("sequence comparison")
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


@implements(operator.contains, fresh=False)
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


@impure(set.add)
def _add(items: Any, item: Any) -> None:
    if not _is_untracked(items) and item not in items:
        _append(items, item)


@impure(set.update, set.__ior__)
def _update_set(items: Any, *others: Any) -> Any:
    for other in others:
        for item in unordered(other):
            _add(items, item)
    return items


@impure(set.discard)
def _discard(items: Any, item: Any) -> None:
    if not _is_untracked(items) and item in items:
        _remove_at(items, _index(unordered(items), item))


@intrinsic(pure=False)
def _remove_at(t: Tracer, items: Box, index: Value) -> None:
    sequences.remove_at(t, items, sequences.position(t, index, sequences.length(t, items)))


@impure(set.remove)
def _remove_member(items: Any, item: Any) -> None:
    if item not in items:
        raise KeyError("the item is not in the set")
    _discard(items, item)


implements(set, set.copy)(lambda items=(): _update_set(_empty(set), items))
implements(frozenset)(lambda items=(): _update_set(_empty(frozenset), items))
implements(set.union)(lambda items, *others: _update_set(set(items), *others))
implements(set.intersection)(lambda a, b: {item for item in unordered(a) if item in b})
implements(set.difference)(lambda a, b: {item for item in unordered(a) if item not in b})
implements(set.issubset)(lambda a, b: all(item in b for item in unordered(a)))


@implements("set operator")
def _set_operator(name: str, a: Any, b: Any) -> Any:
    if name == "eq":
        return len(a) == len(b) and set.issubset(a, b)
    methods: dict[str, Any]
    methods = {"or": set.union, "and": set.intersection, "sub": set.difference, "le": set.issubset}
    return methods[name](a, b) if name in methods else unknown("this use of sets is not modelled")
