"""A loop that has run for long is compiled again, for the very arguments that it is given.

A loop's own code serves every tiling, model and simulator. Its hot copy is the same LLVM code,
told four things more: the short lengths, the whole numbers, which arrays share no memory, and
what its `Callee`s do. LLVM then unrolls, inlines, and keeps a step's numbers in registers. No
arithmetic changes, so neither does any result.
"""

import hashlib
import math
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tilecode_rl._numba.jit import derived_kernel, source_key
from tilecode_rl._numba.packed import Callee, Packed

HOT_STEPS = 8_000_000  # They take about as long as the compiling does.
_SHORT = 256
_MOST_BLOCKS = 200  # With more separate arrays, LLVM would take long and gain little.
_steps: Counter[Any] = Counter()
_hot: dict[Any, Any] = {}  # By form: the hot copy, or None if the disk had none.
_compiling = threading.Lock()


class _ArrayFacts(NamedTuple):
    """What a hot copy takes for granted about an array. None is left open."""

    block: int | None  # The allocation that it lies in.
    offset: int  # In bytes, from the first array there.
    shape: tuple[int | None, ...]


class Loop:
    """Calls `kernel(*packs, *numbers)`, or else its hot copy.

    The kernel reaches memory only through those arguments' arrays, and no other thread writes
    them while it runs.
    """

    def __init__(self, kernel: Any, packs: Sequence[Packed], n_numbers: int) -> None:
        self._kernel, self._packs = kernel, packs
        self._types = (*(pack._numba_type_ for pack in self._packs), *[types.int64] * n_numbers)
        self._blocks: dict[int, tuple[int, int]] = {}  # By id: its number, and first address.
        self._leaves = [leaf for pack in packs for leaf in _leaves(pack.fields)]
        self._facts = tuple(map(self._facts_of, self._leaves))
        self._form = kernel, self._types, self._facts
        if self._form not in _hot:
            _hot.setdefault(self._form, self._hot_copy(from_disk=True))
        self._general: Any = None if _hot[self._form] else kernel.compile(self._types)

    def __call__(self, *numbers: int) -> int:
        if hot := _hot[self._form]:
            return hot((*self._packs, *numbers))
        return self._general(*self._packs, *numbers)

    def count(self, steps: int) -> None:
        """Note work done. Loops of one form share a count, and the rest run on as one compiles."""
        if _hot[self._form] or len(self._blocks) > _MOST_BLOCKS:
            return
        _steps[self._form] += steps
        if _steps[self._form] >= HOT_STEPS and _compiling.acquire(blocking=False):
            try:
                _hot[self._form] = _hot[self._form] or self._hot_copy(from_disk=False)
            finally:
                _compiling.release()

    def _facts_of(self, leaf: Any) -> Any:
        if isinstance(leaf, Callee):
            return leaf.key
        if not isinstance(leaf, np.ndarray):
            return int(leaf) if isinstance(leaf, int | np.integer) else None
        shape = tuple(n if n <= _SHORT else None for n in leaf.shape)
        owner, address = leaf, leaf.ctypes.data
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if not owner.flags.owndata:  # Whoever owns it may reach it in another way.
            return _ArrayFacts(None, 0, shape)
        block, first = self._blocks.setdefault(id(owner), (len(self._blocks), address))
        return _ArrayFacts(block, address - first, shape)

    def _hot_copy(self, *, from_disk: bool) -> Any:
        callees = [leaf for leaf in self._leaves if isinstance(leaf, Callee)]
        source, key = source_key(self._kernel), None
        if source and all(callee.is_on_disk for callee in callees):
            key = hashlib.sha256(repr((source, self._facts)).encode()).hexdigest()[:20]

        @intrinsic
        def enter(typing: Any, arguments: Any) -> Any:
            return types.int64(arguments), self._generate

        signature = (types.Tuple(self._types),)
        return derived_kernel(lambda arguments: enter(arguments), signature, key, from_disk)

    def _generate(self, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """Call a new function that takes each block as a `noalias` argument."""
        self._kernel.compile(self._types)
        general, convention = self._kernel.overloads[self._types], context.call_conv
        kinds = *self._types, *[types.voidptr] * len(self._blocks)
        inner = ir.Function(builder.module, convention.get_function_type(types.int64, kinds), "hot")
        inner.linkage = "internal"
        inner.attributes.add("noinline")
        blocks = inner.args[2 + len(self._types) :]
        for block in blocks:
            block.add_attribute("noalias")

        body = ir.IRBuilder(inner.append_basic_block())
        given = list(inner.args[: 2 + len(self._types)])
        told = _Rewriter(context, body, self._facts, blocks)
        for k, pack in enumerate(self._packs, 2):
            given[k] = told.copy_of(pack, given[k])
        context.active_code_library.add_linking_library(general.library)
        function = context.declare_function(builder.module, general.fndesc)
        body.ret(body.call(function, given, attrs=["alwaysinline"]))

        values = cgutils.unpack_tuple(builder, arguments[0])
        finder = _Rewriter(context, builder, self._facts, None)
        for pack, pointer in zip(self._packs, values, strict=False):
            finder.copy_of(pack, pointer)
        status, result = convention.call_function(
            builder, inner, types.int64, kinds, [*values, *finder.firsts]
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result


class _Rewriter:
    """Copies packed tuples, with the facts written in. With no `blocks`, it only finds `firsts`."""

    def __init__(self, context: Any, builder: Any, facts: Sequence[Any], blocks: Any) -> None:
        self._context, self._builder = context, builder
        self._facts, self._blocks = iter(facts), blocks
        self.firsts: list[Any] = []  # Where each block's first array begins.

    def copy_of(self, pack: Packed, pointer: Any) -> Any:
        value = self._told(pack.fields, pack._numba_type_.fields, self._builder.load(pointer))
        return cgutils.alloca_once_value(self._builder, value)

    def _told(self, real: Any, kind: Any, value: Any) -> Any:
        context, builder = self._context, self._builder
        if isinstance(real, tuple):
            parts = map(self._told, real, kind, cgutils.unpack_tuple(builder, value, len(real)))
            return context.make_tuple(builder, kind, list(parts))
        facts = next(self._facts)
        if isinstance(facts, _ArrayFacts):
            array = context.make_array(kind)(context, builder, value)
            array.data = builder.bitcast(self._data(array, facts), array.data.type)
            return self._shaped(array, facts.shape)
        if isinstance(real, Callee):
            return self._address(real, value) if real.library and self._blocks else value
        return value if facts is None else value.type(facts)

    def _data(self, array: Any, facts: _ArrayFacts) -> Any:
        data = self._builder.bitcast(array.data, cgutils.voidptr_t)
        if facts.block == len(self.firsts):
            self.firsts.append(data)
        if facts.block is None or not self._blocks:
            return data
        return self._builder.gep(self._blocks[facts.block], [cgutils.intp_t(facts.offset)])

    def _shaped(self, array: Any, shape: tuple[Any, ...]) -> Any:
        for axis, length in enumerate(shape):
            if length is not None:
                array.shape = self._builder.insert_value(array.shape, cgutils.intp_t(length), axis)
        if None not in shape:
            array.nitems = cgutils.intp_t(math.prod(shape))
        return array._getvalue()

    def _address(self, callee: Callee, value: Any) -> Any:
        self._context.active_code_library.add_linking_library(callee.library())
        kind = ir.FunctionType(ir.VoidType(), [])  # Each call says what it takes.
        function = cgutils.get_or_insert_function(self._builder.module, kind, callee.name)
        return self._builder.ptrtoint(function, value.type)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for part in value:
            yield from _leaves(part)
    else:
        yield value
