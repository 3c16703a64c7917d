"""A growing map from tiles' addresses to rows of weights."""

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
_DIRECT_SLOTS = 8  # a row, at most: past that, a slot for every possible address wastes memory.


class Store(NamedTuple):
    """Rows are filled in the order of first visit; `slots` finds an address's row."""

    slots: NDArray[np.int32]  # a row, or -1
    direct: bool  # Whether each possible address has its own slot. If not, they are probed in turn.
    addresses: Ints
    weights: Floats  # (row, column)
    used: Ints  # (1,): how many rows are filled


def new_store(n_addresses: int, addresses: Ints, weights: Floats, capacity: int) -> Store:
    """Copy these rows into a store that has room for `capacity`."""
    count, n_columns = weights.shape
    if capacity * 8 * (1 + n_columns) > MAX_BYTES:
        raise ValueError(
            f"After {count:,} visited tiles with {n_columns:,} weight(s) each, the table would "
            f"outgrow its limit of {MAX_BYTES / 2**30:g} GiB. Fit again with fewer tiles or "
            "tilings, or with groups of a few dimensions."
        )
    direct = n_addresses <= _DIRECT_SLOTS * capacity
    slots = np.full(n_addresses if direct else 1 << (2 * capacity - 1).bit_length(), -1, np.int32)
    rows = np.empty(capacity, np.int64), np.zeros((capacity, n_columns))
    store = Store(slots, direct, *rows, np.array([count], np.int64))
    store.addresses[:count], store.weights[:count] = addresses, weights
    if not _index_rows(store):
        raise ValueError("a tile is listed twice")
    return store


@kernel
def _index_rows(store: Store) -> bool:
    """Fill the empty slots from the rows. False if an address is repeated."""
    for row in range(store.used[0]):
        slot = _slot(store, store.addresses[row])
        if store.slots[slot] >= 0:
            return False
        store.slots[slot] = row
    return True


@kernel
def add_rows(store: Store, addresses: Ints, weights: Floats, columns: Ints) -> None:
    """Add another store's rows to these columns. The store must have room for them all."""
    for i in range(len(addresses)):
        row = _claim(store, addresses[i])
        for k in range(len(columns)):
            store.weights[row, columns[k]] += weights[i, k]


@inline
def prefetch_slots(store: Store, active: Active, p: int) -> None:
    """Note the first slot of each of point `p`'s tiles, and start fetching it from memory."""
    n_active = active.rows.shape[1]
    for t in range(n_active):
        slot = active.rows[p, t] = _home(store, active.addresses[np.uint64(p * n_active + t)])
        _prefetch(store.slots, slot)


@inline
def find_rows(store: Store, active: Active, n_points: int, grow: bool) -> int:
    """Turn each tile's first slot into its row. A new tile gets a new row if `grow`, else -1.

    Return how many points were done: fewer than all, if the store is full.
    """
    rows, n_active = active.rows, active.rows.shape[1]
    for p in range(n_points):
        for t in range(n_active):
            row = rows[p, t] = store.slots[np.uint64(rows[p, t])]
            _prefetch(store.weights, row * store.weights.shape[1])
            if not store.direct:
                _prefetch(store.addresses, row)
    for p in range(n_points):
        if grow and store.used[0] + n_active > len(store.addresses):
            return p
        for t in range(n_active):
            row, address = rows[p, t], active.addresses[np.uint64(p * n_active + t)]
            if row < 0 or not (store.direct or store.addresses[np.uint64(row)] == address):
                rows[p, t] = _claim(store, address) if grow else store.slots[_slot(store, address)]
    return n_points


@inline
def _home(store: Store, address: int) -> np.uint64:
    """The first slot to try."""
    bits = np.uint64(address)
    return bits if store.direct else scramble(bits) & np.uint64(len(store.slots) - 1)


@inline
def _slot(store: Store, address: int) -> np.uint64:
    """The slot that holds this address's row, or the empty one where it belongs."""
    slot = _home(store, address)
    while store.slots[slot] >= 0 and store.addresses[np.uint64(store.slots[slot])] != address:
        slot = (slot + np.uint64(1)) & np.uint64(len(store.slots) - 1)
    return slot


@inline
def _claim(store: Store, address: int) -> int:
    """This address's row, which is a new one if the store lacks it."""
    slot = _slot(store, address)
    if store.slots[slot] < 0:
        row = store.used[0]
        store.slots[slot], store.addresses[row], store.used[0] = row, address, row + 1
    return store.slots[slot]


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
