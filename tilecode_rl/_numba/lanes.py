"""Short SIMD vectors for kernels, on any processor that LLVM knows.

A step's loops run over a handful of tilings or actions. LLVM's own vectoriser spends longer
entering such a loop than running it, so the hottest ones name their vectors. Each lane is
computed on its own, so results equal those of scalar code.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 4


def padded(count: int) -> int:
    """Round up to a whole number of vectors."""
    return -(-count // LANES) * LANES


def vector_view(count: int, dtype: Any) -> Any:
    """Zeros, with room behind them for the rest of their last vector."""
    return np.zeros(padded(count), dtype)[:count]


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type = signature.args[0]
    data = context.make_array(array_type)(context, builder, arguments[0]).data
    vector = context.get_value_type(_Lanes(array_type.dtype))
    return builder.bitcast(cgutils.gep_inbounds(builder, data, arguments[1]), vector.as_pointer())


def _spread(builder: Any, value: Any) -> Any:
    vector = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    for lane in range(LANES):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


@intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    """`array.flat[start : start + LANES]`, of a C-ordered array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments), align=8)

    return _Lanes(array.dtype)(array, types.int64), generate


@intrinsic
def load_few(typing: Any, array: Any, start: Any, count: Any) -> Any:
    """`array.flat[start : start + count]` as float64, and then zeros. Nothing further is read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _pointer(context, builder, signature, arguments)
        vector, places = pointer.type.pointee, ir.VectorType(ir.IntType(64), LANES)
        wanted = builder.icmp_signed(
            "<", places(list(range(LANES))), _spread(builder, arguments[2])
        )
        given = pointer, ir.IntType(32)(1), wanted, vector(None)
        kind = ir.FunctionType(vector, [each.type for each in given])
        name = f"llvm.masked.load.v{LANES}f{array.dtype.bitwidth}.p0"
        found = builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given)
        return builder.fpext(found, ir.VectorType(ir.DoubleType(), LANES))

    return _Lanes(types.float64)(array, types.int64, types.int64), generate


@intrinsic
def zeros(typing: Any, array: Any) -> Any:
    """A vector of zeros, of this array's type."""
    lanes = _Lanes(array.dtype)
    return lanes(array), lambda context, *_: context.get_constant_null(lanes)


@intrinsic
def lane(typing: Any, lanes: Any, number: Any) -> Any:
    """`lanes[number]`."""
    return lanes.dtype(lanes, types.int64), lambda _, builder, __, x: builder.extract_element(*x)


@intrinsic
def store(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    """`array.flat[start : start + LANES] = lanes`, of a C-ordered array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=8)

    return types.void(array, types.int64, _Lanes(array.dtype)), generate


@intrinsic
def where_at_least(typing: Any, value: Any, bounds: Any, chosen: Any, otherwise: Any) -> Any:
    """`np.where(value >= bounds, chosen, otherwise)`, for a vector of bounds and whole numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, chosen, otherwise = (_spread(builder, arguments[i]) for i in (0, 2, 3))
        return builder.select(builder.fcmp_ordered(">=", value, arguments[1]), chosen, otherwise)

    whole = types.int64
    return _Lanes(whole)(types.float64, _Lanes(types.float64), whole, whole), generate


@intrinsic
def narrow_product(typing: Any, left: Any, right: Any) -> Any:
    """`left * right`, for lanes from 0 to 2**32 - 1: AVX2 has no full 64-bit product."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        low_half = ir.Constant(arguments[0].type, [2**32 - 1] * LANES)
        return builder.mul(*(builder.and_(argument, low_half) for argument in arguments))

    whole = _Lanes(types.int64)
    return whole(whole, whole), generate


@intrinsic
def rolled(typing: Any, counter: Any, bound: Any = None) -> Any:
    """`counter`, hidden from LLVM, which then leaves the loop that it counts as written.

    Unrolling adds a prologue that costs more than a loop of two or three turns. A loop whose
    `bound` turns out to be a constant needs none, so there the counter stays in sight.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = arguments[0].type
        identity = ir.FunctionType(whole, [whole])
        hidden = builder.asm(identity, "", "=r,0", arguments[:1], side_effect=False)
        hidden.attributes.add("readnone")
        hidden.attributes.add("nounwind")
        if bound != types.int64:
            return hidden
        test = ir.FunctionType(ir.IntType(1), [whole])
        is_constant = cgutils.get_or_insert_function(builder.module, test, "llvm.is.constant.i64")
        return builder.select(builder.call(is_constant, arguments[1:]), arguments[0], hidden)

    return types.int64(types.int64, types.Omitted(None) if bound is None else bound), generate


def _define(operation: Callable[..., Any], on_floats: str, on_integers: str) -> None:
    @type_callable(operation)
    def result_type(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, _Lanes) and left == right else None

    @lower_builtin(operation, _Lanes, _Lanes)
    def generate(context: Any, builder: Any, signature: Any, pair: Any) -> Any:
        is_real = signature.return_type.dtype == types.float64
        return getattr(builder, on_floats if is_real else on_integers)(*pair)


_define(operator.add, "fadd", "add")
_define(operator.mul, "fmul", "mul")
