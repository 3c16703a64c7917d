"""Wide numbers: `WIDTH` floats that a kernel adds and multiplies as if they were one.

A block that only does arithmetic on its arrays' entries takes wide arrays unchanged, and then
serves that many episodes at once. Each lane is computed on its own, so results are those of floats.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typeconv import Conversion
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
    typeof_impl,
)
from numba.np.arrayobj import populate_array

WIDTH = 16
_VECTOR, _BYTES = ir.VectorType(ir.DoubleType(), WIDTH), 8 * WIDTH


class WideArray(np.ndarray):
    """Kernels see an array of wide numbers. Python sees their lanes in `view(np.float64)`."""


def wide_zeros(count: int) -> WideArray:
    """None of them straddles more cache lines than it must."""
    room = np.zeros((count + 1) * _BYTES, np.uint8)
    skipped = -room.ctypes.data % _BYTES
    return room[skipped : skipped + count * _BYTES].view(f"V{_BYTES}").view(WideArray)


class _Wide(types.Type):
    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == types.float64 else None


_WIDE = _Wide("wide")


@register_model(_Wide)
class _WideModel(models.PrimitiveModel):
    def __init__(self, manager: Any, wide: _Wide) -> None:
        super().__init__(manager, wide, _VECTOR)


@typeof_impl.register(WideArray)
def _type_of(array: WideArray, context: Any) -> Any:
    return types.Array(_WIDE, array.ndim, "C")


@lower_cast(types.Float, _Wide)
def _in_every_lane(context: Any, builder: Any, real: Any, wide: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


@intrinsic
def lane_of(typing: Any, array: Any, lane: Any) -> Any:
    """One lane of a 1-D wide array, as floats. An array of floats is its own lane 0."""
    if array.dtype != _WIDE:
        return array(array, types.int64), lambda _, __, ___, arguments: arguments[0]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = context.make_array(array)(context, builder, arguments[0])
        own = context.make_array(signature.return_type)(context, builder)
        data = builder.gep(builder.bitcast(whole.data, own.data.type), arguments[1:])
        stride, size = (context.get_constant(types.intp, n) for n in (_BYTES, 8))
        return populate_array(own, data, whole.shape, [stride], size, None)._getvalue()

    return types.float64[:](array, types.int64), generate


def _define(operation: Callable[..., Any], build: Callable[..., Any], count: int = 2) -> None:
    signature = _WIDE(*[_WIDE] * count)

    def unary(value: Any) -> Any:
        return signature if value == _WIDE else None

    def binary(left: Any, right: Any) -> Any:
        return signature if _WIDE in (left, right) else None

    type_callable(operation)(lambda context: unary if count == 1 else binary)
    lower_builtin(operation, *[_Wide] * count)(lambda _, builder, __, x: build(builder, *x))


def _magnitude(builder: Any, value: Any) -> Any:
    bits = ir.VectorType(ir.IntType(64), WIDTH)
    return builder.bitcast(builder.and_(builder.bitcast(value, bits), bits(2**63 - 1)), _VECTOR)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.iadd, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))
_define(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))
_define(abs, _magnitude, 1)
