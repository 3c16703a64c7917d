"""Python's own objects, read by a kernel.

Checking an observation in Python and copying it takes as long as learning from it does.
"""

from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

# Cached code finds these by name, since their addresses differ from process to process.
_KNOWN = {
    "ndarray": np.ndarray,
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
    "address": "_numba_address_",
}
for _name, _object in _KNOWN.items():
    llvm.add_symbol(f"tilecode_rl.{_name}", id(_object))

_POINTER, _WORD = cgutils.voidptr_t, cgutils.intp_t
_HEADER = ir.ArrayType(cgutils.int8_t, object.__basicsize__ - np.intp().itemsize)
# NumPy's PyArrayObject: header, type, data, ndim, shape, strides, base, dtype.
_NDARRAY = ir.LiteralStructType(
    [_HEADER, _POINTER, _POINTER, cgutils.int32_t, *[_WORD.as_pointer()] * 2, _POINTER, _POINTER]
)


class _Object(types.Opaque):
    pass


class AnyObject:
    """For `bind`: the example of an argument that may be any object at all."""

    _numba_type_ = _Object("object")


register_model(_Object)(models.OpaqueModel)
unbox(_Object)(lambda kind, pointer, c: NativeValue(pointer))


def known_object(builder: Any, name: str) -> Any:
    symbol = f"tilecode_rl.{name}"
    found = builder.module.globals.get(symbol)
    return found or ir.GlobalVariable(builder.module, cgutils.int8_t, symbol)


@intrinsic
def copy_vector(typing: Any, source: Any, target: Any) -> Any:
    """`target[:] = source`, if that is an array of floats of this shape. Return whether it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = builder.bitcast(arguments[0], _NDARRAY.as_pointer())
        vector = context.make_array(target)(context, builder, arguments[1])
        is_copied = cgutils.alloca_once_value(builder, cgutils.false_bit)

        def field(place: int) -> Any:
            return builder.load(cgutils.gep_inbounds(builder, array, 0, place))

        def if_equal(left: Any, right: Any) -> Any:
            return builder.if_then(builder.icmp_unsigned("==", left, right))

        for real in (ir.FloatType(), ir.DoubleType()):
            with (
                if_equal(field(1), known_object(builder, "ndarray")),
                if_equal(field(7), known_object(builder, str(real))),
                if_equal(field(3), cgutils.int32_t(1)),
                if_equal(builder.load(field(4)), vector.nitems),
            ):
                data, stride = field(2), builder.load(field(5))
                with cgutils.for_range(builder, vector.nitems) as loop:
                    item = builder.gep(data, [builder.mul(loop.index, stride)])
                    number = builder.load(builder.bitcast(item, real.as_pointer()), align=1)
                    place = builder.gep(vector.data, [loop.index])
                    builder.store(builder.fpext(number, ir.DoubleType()), place)
                builder.store(cgutils.true_bit, is_copied)
        return builder.load(is_copied)

    return types.boolean(source, target), generate
