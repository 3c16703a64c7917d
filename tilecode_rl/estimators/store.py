"""A growing map from tiles' keys to rows of weights, in which no two tiles share a row."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats, Ints, inline, kernel
from tilecode_rl.estimators.geometry import Active
from tilecode_rl.tiling.kernel import scramble

MAX_BYTES = 8 * 2**30
_DIRECT_SLOTS = 8  # a row, at most: past that, a slot for every possible key wastes memory.


class Store(NamedTuple):
    """Rows are filled in the order of first visit; `slots` finds a key's row."""

    slots: NDArray[np.int32]  # a row, or -1
    direct: bool  # Whether each possible key has its own slot. If not, slots are probed in turn.
    keys: Ints  # (row, word)
    weights: Floats  # (row, column)
    used: Ints  # (1,): how many rows are filled


def new_store(spans: list[int], keys: Ints, weights: Floats, capacity: int) -> Store:
    """Copy these rows into a store that has room for `capacity`."""
    if capacity * 8 * (len(spans) + weights.shape[1]) > MAX_BYTES:
        raise ValueError(
            f"After {len(keys):,} visited tiles with {weights.shape[1]:,} weight(s) each, the "
            f"table would outgrow its limit of {MAX_BYTES / 2**30:g} GiB. Fit again with fewer "
            "tiles or tilings, or with groups of a few dimensions."
        )
    direct = len(spans) == 1 and spans[0] <= _DIRECT_SLOTS * capacity
    store = Store(
        np.full(spans[0] if direct else 1 << (2 * capacity - 1).bit_length(), -1, np.int32),
        direct,
        np.empty((capacity, len(spans)), np.int64),
        np.zeros((capacity, weights.shape[1])),
        np.array([len(keys)], np.int64),
    )
    store.keys[: len(keys)], store.weights[: len(keys)] = keys, weights
    if not _index_rows(store):
        raise ValueError("a tile is listed twice")
    return store


@inline
def _home(store: Store, key: Ints) -> np.uint64:
    """The first slot to try."""
    if store.direct:
        return np.uint64(key[0])
    bits = np.uint64(0)
    for word in range(len(key)):
        bits = scramble(bits + np.uint64(key[word]))
    return bits & np.uint64(len(store.slots) - 1)


@inline
def _holds(store: Store, row: int, key: Ints) -> bool:
    same = True
    for word in range(len(key)):
        same &= store.keys[np.uint64(row), word] == key[word]
    return same


@inline
def _slot(store: Store, key: Ints) -> np.uint64:
    """The slot that holds this key, or the empty one where it belongs."""
    slot = _home(store, key)
    while not store.direct and store.slots[slot] >= 0 and not _holds(store, store.slots[slot], key):
        slot = (slot + np.uint64(1)) & np.uint64(len(store.slots) - 1)
    return slot


@inline
def _claim(store: Store, key: Ints) -> int:
    """This key's row, which is a new one if the store lacks it."""
    slot = _slot(store, key)
    if store.slots[slot] < 0:
        row = store.used[0]
        store.slots[slot], store.used[0] = row, row + 1
        for word in range(len(key)):
            store.keys[row, word] = key[word]
    return store.slots[slot]


@inline
def aim(store: Store, active: Active, p: int) -> None:
    """Note the first slot of each of point `p`'s tiles, and start fetching it from memory."""
    n_active = active.rows.shape[1]
    for t in range(n_active):
        slot = _home(store, active.keys[:, np.uint64(p * n_active + t)])
        active.rows[p, t] = slot
        _prefetch(store.slots, slot)


@inline
def find_rows(store: Store, active: Active, n_points: int, grow: bool) -> int:
    """After `aim`, write each tile's row. An unvisited tile gets a new one if `grow`, else -1.

    Return how many points were done: fewer than all, if the store is full.
    """
    keys, rows, n_active = active.keys, active.rows, active.rows.shape[1]
    for p in range(n_points):
        for t in range(n_active):
            row = rows[p, t] = store.slots[np.uint64(rows[p, t])]
            _prefetch(store.weights, row * store.weights.shape[1])
            if not store.direct:
                _prefetch(store.keys, row * len(keys))
    for p in range(n_points):
        if grow and store.used[0] + n_active > len(store.keys):
            return p
        for t in range(n_active):
            row, key = rows[p, t], keys[:, np.uint64(p * n_active + t)]
            if row < 0 or not (store.direct or _holds(store, row, key)):
                rows[p, t] = _claim(store, key) if grow else store.slots[_slot(store, key)]
    return n_points


@intrinsic
def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Hint that `array.flat[index]` will be read soon. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 2, 1)]  # a read; into level 2; of data
        kind = ir.FunctionType(ir.VoidType(), [address.type] + [cgutils.int32_t] * 3)
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, *flags])

    return types.void(array, types.int64), generate


@kernel
def _index_rows(store: Store) -> bool:
    """Fill the empty slots from the rows. False if a key is repeated."""
    for row in range(store.used[0]):
        slot = _slot(store, store.keys[row])
        if store.slots[slot] >= 0:
            return False
        store.slots[slot] = row
    return True


@kernel
def add_rows(store: Store, keys: Ints, weights: Floats, columns: Ints) -> None:
    """Add another store's rows to these columns. The store must have room for them all."""
    for i in range(len(keys)):
        row = _claim(store, keys[i])
        for k in range(len(columns)):
            store.weights[row, columns[k]] += weights[i, k]
