"""A table of float32 rows, each a whole number of SIMD vectors that straddle no cache line.

Replay spends its time adding up a state's active rows and adding to them. Each lane is computed
on its own, in a fixed order, so results do not depend on the processor's vector width.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from tilecode_rl._numba.jit import inline
from tilecode_rl._numba.lanes import load, store, zeros

Rows = NDArray[np.float32]
Tiles = NDArray[Any]  # Where each active tile's row starts in the flat table.

LANES = 8


def row_width(n_columns: int) -> int:
    """Round up to a whole number of vectors."""
    return -(-n_columns // LANES) * LANES


@inline
def sum_rows(table: Rows, tiles: Tiles, total: Rows) -> None:
    """`total[:] = table[rows].sum(axis=0)`, in four sums, so that no addition waits."""
    even = len(tiles) & -4
    for column in range(0, len(total), LANES):
        a = b = c = d = zeros(table)
        for t in range(0, even, 4):
            a, b = a + load(table, tiles[t] + column), b + load(table, tiles[t + 1] + column)
            c, d = c + load(table, tiles[t + 2] + column), d + load(table, tiles[t + 3] + column)
        for t in range(even, len(tiles)):
            a = a + load(table, tiles[np.uint64(t)] + column)
        store(total, column, (a + b) + (c + d))


@inline
def add_to_rows(table: Rows, tiles: Tiles, change: Rows) -> None:
    """`table[rows] += change`."""
    for column in range(0, len(change), LANES):
        vector = load(change, column)
        for t in range(len(tiles)):
            store(table, tiles[t] + column, load(table, tiles[t] + column) + vector)


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line of `array.flat[index]`. No index is too large for a prefetch."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # Read; keep near; data.

    return types.void(array, types.int64), generate
