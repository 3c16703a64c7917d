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

Rows = NDArray[np.float32]
Tiles = NDArray[Any]  # Where each active tile's row starts in the flat table.

LANES = 8
_WIDE = 2 * LANES  # A whole cache line.
_CHAINS = 4  # Sums kept apart, so that no addition waits for the one before it.


def row_width(n_columns: int) -> int:
    """Round up to a whole number of vectors."""
    return -(-n_columns // LANES) * LANES


@inline
def sum_rows(table: Rows, tiles: Tiles, total: Rows) -> None:
    """`total[:] = table[rows].sum(axis=0)`."""
    wide = len(total) - len(total) % _WIDE
    for column in range(0, wide, _WIDE):
        _sum_wide(table, tiles, total, column)
    if wide < len(total):
        _sum_narrow(table, tiles, total, wide)


@inline
def add_to_rows(table: Rows, tiles: Tiles, change: Rows) -> None:
    """`table[rows] += change`."""
    wide = len(change) - len(change) % _WIDE
    for column in range(0, wide, _WIDE):
        _add_wide(table, tiles, change, column)
    if wide < len(change):
        _add_narrow(table, tiles, change, wide)


class _Operands:
    """The pointers that both intrinsics work with."""

    def __init__(
        self, context: Any, builder: Any, signature: Any, arguments: Any, kind: Any
    ) -> None:
        table, self._tiles, row = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], arguments[:3], strict=True)
        )
        self._builder, self._table = builder, builder.gep(table.data, [arguments[3]])
        self.count = self._tiles.nitems
        self.row = builder.bitcast(builder.gep(row.data, [arguments[3]]), kind.as_pointer())

    def active(self, tiling: Any) -> Any:
        builder = self._builder
        start = builder.zext(builder.load(builder.gep(self._tiles.data, [tiling])), tiling.type)
        return builder.bitcast(builder.gep(self._table, [start]), self.row.type)


def _vector_code(lanes: int) -> tuple[Any, Any]:
    """Code that sums, and code that adds to, this many columns of the active rows."""
    kind = ir.VectorType(ir.FloatType(), lanes)

    @intrinsic
    def sum_vectors(typing: Any, table: Any, tiles: Any, total: Any, column: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = _Operands(context, builder, signature, arguments, kind)
            whole = operands.count.type
            sums = [cgutils.alloca_once_value(builder, kind(None)) for _ in range(_CHAINS)]

            def add(chain: Any, tiling: Any) -> None:
                vector = builder.load(operands.active(tiling), align=4)
                builder.store(builder.fadd(builder.load(chain), vector), chain)

            even = builder.and_(operands.count, whole(-_CHAINS))
            with cgutils.for_range_slice(builder, whole(0), even, whole(_CHAINS)) as (tiling, _):
                for k, chain in enumerate(sums):
                    add(chain, builder.add(tiling, whole(k)))
            with cgutils.for_range_slice(builder, even, operands.count, whole(1)) as (tiling, _):
                add(sums[0], tiling)
            a, b, c, d = map(builder.load, sums)
            builder.store(
                builder.fadd(builder.fadd(a, b), builder.fadd(c, d)), operands.row, align=4
            )

        return types.void(table, tiles, total, types.int64), generate

    @intrinsic
    def add_to_vectors(typing: Any, table: Any, tiles: Any, change: Any, column: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = _Operands(context, builder, signature, arguments, kind)
            vector = builder.load(operands.row, align=4)
            with cgutils.for_range(builder, operands.count) as loop:
                row = operands.active(loop.index)
                builder.store(builder.fadd(builder.load(row, align=4), vector), row, align=4)

        return types.void(table, tiles, change, types.int64), generate

    return sum_vectors, add_to_vectors


_sum_narrow, _add_narrow = _vector_code(LANES)
_sum_wide, _add_wide = _vector_code(_WIDE)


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
