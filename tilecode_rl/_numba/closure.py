"""Give a compiled function data of its own, with nothing compiled anew."""

import uuid
from dataclasses import dataclass

from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from tilecode_rl._numba.packed import Callee, Packed

_WORD, _STATUS = ir.IntType(64), ir.IntType(32)


@dataclass(frozen=True, eq=False)
class _Closure(Callee):
    data: Packed | None = None  # It must outlive the address that the code holds.


@global_compiler_lock
def with_data(function: Callee, n_pointers: int, data: Packed) -> Callee:
    """`function(*pointers, data)`, as a function of the pointers alone."""
    words = [_WORD] * (2 + n_pointers)  # The first two are numba's, for a result and an exception.
    name = f"closure_{uuid.uuid4().hex}"
    library = cpu_target.target_context.codegen().create_library(name)
    module = library.create_ir_module(name)
    outer = ir.Function(module, ir.FunctionType(_STATUS, words), name)
    builder, kind = (
        ir.IRBuilder(outer.append_basic_block()),
        ir.FunctionType(_STATUS, [*words, _WORD]),
    )
    inner = builder.inttoptr(_WORD(function.stored), kind.as_pointer())
    builder.ret(builder.call(inner, [*outer.args, _WORD(data._numba_address_)]))
    library.add_ir_module(module)
    return _Closure(library.get_pointer_to_function(name), name, "closure", None, True, data)
