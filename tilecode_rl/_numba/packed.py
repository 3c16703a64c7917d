"""A named tuple of arrays, handed to kernels as one pointer.

numba passes an array as seven words. For a tuple of twenty, unpacking them costs more than a
learning step on each call from Python, and much of the time that it takes to compile each block.
"""

import functools
import hashlib
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_constant
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_getattr_generic,
    models,
    overload_method,
    register_model,
    unbox,
)

from tilecode_rl._numba.objects import known_object

_GLOBALS: list[Any] = []
_TYPES: dict[Any, Any] = {}


class Packed:
    """The tuple in numba's own layout. Compiled code reads its fields as it would the tuple's."""

    def __init__(self, fields: tuple[Any, ...]) -> None:
        self.fields = fields  # Its arrays must outlive the pointers to them.
        self._bytes = np.frombuffer(_laid_out(fields)[0], np.uint8).copy()
        self._numba_address_ = self._bytes.ctypes.data
        if (form := _form(fields)) not in _TYPES:  # `typeof` takes a millisecond.
            _TYPES[form] = _Pointer(numba.typeof(fields))
        self._numba_type_ = _TYPES[form]


class Several:
    """Tuples of one type, as a field. Kernels see an array, whose type leaves their number open."""

    def __init__(self, items: Sequence[tuple[Any, ...]]) -> None:
        self.items, rows = items, [_laid_out(item)[0] for item in items]
        self.stored = np.array(rows, f"V{len(rows[0])}")

    @property
    def _numba_type_(self) -> Any:
        return types.Array(numba.typeof(self.items[0]), 1, "C")


@dataclass(frozen=True, eq=False)
class Callee:
    """Machine code, as a field. Kernels see its address, and a hot loop takes in its code."""

    stored: int
    name: str
    key: str  # No other code has it.
    library: Any  # A function that gives its LLVM code, or None if that is too long to inline.
    is_on_disk: bool = False  # Whether the key holds in other processes too.
    _numba_type_ = types.int64


class PassesToNumba:
    """An object that users' own numba functions may take as an argument, or read as a global."""

    def _numba_fields(self) -> tuple[Any, ...]:
        raise NotImplementedError

    @property
    def _packed(self) -> Packed:
        if not hasattr(self, "_packed_fields"):
            self._packed_fields = Packed(self._numba_fields())
        return self._packed_fields

    @property
    def _numba_type_(self) -> Any:
        return self._packed._numba_type_

    @property
    def _numba_address_(self) -> int:
        return self._packed._numba_address_


def method_of(fields: type) -> Callable[[Any], Any]:
    """Make a function a method, in compiled code, of whatever is packed as these fields."""

    def register(function: Any) -> Any:
        @functools.wraps(function)
        def choose(pointer: Any, *_: Any, **__: Any) -> Any:
            return function if pointer.fields.instance_class is fields else None

        overload_method(_Pointer, function.__name__, jit_options={"_nrt": True})(choose)
        return function

    return register


def _form(value: Any) -> Any:
    """All that decides a value's type in numba."""
    if isinstance(value, tuple):
        return type(value), *map(_form, value)
    if isinstance(value, Several | Callee):
        return type(value), _form(value.items[0]) if isinstance(value, Several) else None
    if isinstance(value, np.ndarray):
        flags = value.flags
        return value.dtype, value.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable
    return type(value), np.asarray(value).dtype


def _laid_out(value: Any) -> tuple[bytes, int]:
    """A value's bytes, as a C struct would hold them, and their alignment."""
    value = value.stored if isinstance(value, Several | Callee) else value
    if isinstance(value, np.ndarray):  # It has no owner for numba to count references to.
        words = 0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides
        return struct.pack(f"{len(words)}q", *words), 8
    if isinstance(value, tuple):
        data, widest = b"", 1
        for part, alignment in map(_laid_out, value):
            data, widest = data + bytes(-len(data) % alignment) + part, max(widest, alignment)
        return data + bytes(-len(data) % widest), widest
    number = np.asarray(0 if value is None else value)
    if number.dtype.kind not in "biuf":
        raise TypeError(f"Kernels take arrays, numbers and None, not a {type(value).__name__}.")
    return number.tobytes(), number.itemsize


class _Pointer(types.Type):
    def __init__(self, fields: Any) -> None:
        self.fields = fields
        super().__init__(name=f"packed({fields})")

    def __hash__(self) -> int:
        return hash(self.name)  # A string remembers its hash. That of the key is computed anew.

    @property
    def key(self) -> Any:
        return self.fields

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        """Short, since every call in LLVM's text spells it out."""
        return f"packed{hashlib.sha256(self.name.encode()).hexdigest()[:12]}", ()


@register_model(_Pointer)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pointer: _Pointer) -> None:
        fields = manager.lookup(pointer.fields).get_value_type()
        super().__init__(manager, pointer, fields.as_pointer())


@unbox(_Pointer)
def _unbox(pointer: _Pointer, packed: Any, c: Any) -> Any:
    number = c.pyapi.object_getattr(packed, known_object(c.builder, "address"))
    address = c.pyapi.long_as_voidptr(number)
    c.pyapi.decref(number)
    return NativeValue(c.builder.bitcast(address, c.context.get_value_type(pointer)))


@lower_constant(_Pointer)
def _as_global(context: Any, builder: Any, pointer: _Pointer, owner: Any) -> Any:
    _GLOBALS.append(owner)  # The code holds only its address.
    address = context.add_dynamic_addr(builder, owner._numba_address_, info=pointer.name)
    return builder.bitcast(address, context.get_value_type(pointer))


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = _Pointer

    def generic_resolve(self, pointer: _Pointer, name: str) -> Any:
        names = pointer.fields.fields
        return pointer.fields[names.index(name)] if name in names else None


@lower_getattr_generic(_Pointer)
def _read_field(context: Any, builder: Any, pointer: _Pointer, address: Any, name: str) -> Any:
    return builder.load(
        cgutils.gep_inbounds(builder, address, 0, pointer.fields.fields.index(name))
    )


@intrinsic
def on_stack(typing: Any, pointer: Any) -> Any:
    """A copy that lives until the caller returns. LLVM then knows that no store can change it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, builder.load(arguments[0]))

    return pointer(pointer), generate


@intrinsic
def with_length(typing: Any, array: Any, length: Any) -> Any:
    """The same 1-D array, whose length LLVM now knows to be this number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = context.make_array(array)(context, builder, arguments[0])
        result.shape = cgutils.pack_array(builder, [arguments[1]])
        return result._getvalue()

    return array(array, types.intp), generate


@intrinsic
def borrowed(typing: Any, fields: Any) -> Any:
    """The same tuple, whose arrays LLVM now knows to have no count of references to keep."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = arguments[0]
        for place, kind in enumerate(fields):
            if isinstance(kind, types.Array):
                at = [place, context.data_model_manager[kind].get_field_position("meminfo")]
                result = builder.insert_value(
                    result, builder.extract_value(result, at).type(None), at
                )
        return result

    return fields(fields), generate
