"""Small operations that numba's Python cannot spell."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tilecode_rl._numba.jit import inline
from tilecode_rl.envs.simulators.simulator import GENERATOR


@intrinsic
def as_sequence(typing: Any, values: Any) -> Any:
    """Make a number or a mixed tuple into a tuple of floats. An array or list passes through."""
    if isinstance(values, types.Array | types.List):

        def share(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            if context.enable_nrt:
                context.nrt.incref(builder, values, arguments[0])
            return arguments[0]

        return values(values), share

    is_tuple = isinstance(values, types.BaseTuple)
    kinds = list(values) if is_tuple else [values]

    def convert(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        items = cgutils.unpack_tuple(builder, arguments[0]) if is_tuple else arguments
        pairs = zip(items, kinds, strict=True)
        floats = [context.cast(builder, item, kind, types.float64) for item, kind in pairs]
        return context.make_tuple(builder, signature.return_type, floats)

    return types.UniTuple(types.float64, len(kinds))(values), convert


@intrinsic(prefer_literal=True)
def as_tuple(typing: Any, row: Any, size: Any) -> Any:
    """The first floats behind a pointer."""

    def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places = (cgutils.gep(builder, arguments[0], i) for i in range(size.literal_value))
        items = list(map(builder.load, places))
        return context.make_tuple(builder, signature.return_type, items)

    return types.UniTuple(types.float64, size.literal_value)(row, size), load


@intrinsic
def generator_at(typing: Any, bitgen: Any) -> Any:
    """The Generator whose bitgen_t (numpy/random/bitgen.h) lies here."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = context.make_helper(builder, types.NumPyRandomBitGeneratorType("bit_generator"))
        fields = "state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double"
        for k, name in enumerate(fields):
            setattr(bits, name, builder.load(cgutils.gep(builder, arguments[0], k)))
        generator = context.make_helper(builder, GENERATOR)
        generator.bit_generator = bits._getvalue()
        return generator._getvalue()

    return GENERATOR(bitgen), build


@intrinsic(prefer_literal=True)
def stack_floats(typing: Any, size: Any) -> Any:
    """An array of constant size that lives until the caller returns, and costs no allocation."""
    row = types.float64[::1]

    def allocate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(row)(context, builder)
        data = cgutils.alloca_once(builder, ir.DoubleType(), size=size.literal_value)
        length, stride = (context.get_constant(types.intp, n) for n in (size.literal_value, 8))
        context.populate_array(
            array, data=data, shape=[length], strides=[stride], itemsize=stride, meminfo=None
        )
        return array._getvalue()

    return row(size), allocate


@intrinsic
def pow_square(typing: Any, x: Any) -> Any:
    """The C library's `pow(x, 2)`, in x's own precision, as NumPy squares a scalar.

    numba would multiply instead, which differs in the last bit about once in 2,000.
    """

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        real = arguments[0].type
        name = "powf" if x == types.float32 else "pow"
        power = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(real, [real, real]), name
        )
        power.attributes.add("nobuiltin")
        return builder.call(power, [arguments[0], real(2.0)])

    return x(x), call


@intrinsic
def _multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once."""
    return a(a, b, c), lambda context, builder, signature, arguments: builder.fma(*arguments)


@inline
def square(x: float) -> float:
    """`pow_square` of a float64, calling `pow` only where it could differ from the product.

    `pow` errs by at most 0.54 of the last place. So the two agree unless the exact square lies
    within 0.04 of halfway between two floats, and the test below leaves a margin of 0.055.
    """
    product = x * x
    residue = _multiply_add(x, x, -product)
    return product if product + 1.125 * residue == product else pow_square(x)
