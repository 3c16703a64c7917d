"""Let the training loop call machine code.

The loop takes numba's functions. A trampoline is a pair of them that call through a named table of
addresses. They hold nothing of any environment, so numba compiles each pair once, and caches it.
"""

import ctypes
import weakref
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tilecode_rl._numba.jit import cached, jit
from tilecode_rl.envs.simulators.intrinsics import pointee, stack_floats
from tilecode_rl.envs.simulators.simulator import ACT, RESET, MismatchError

_BEGIN, _ACT, _STATUS = range(3)
_BIT_GENERATOR = types.NumPyRandomBitGeneratorType("bit_generator")
# numba's names for the fields of NumPy's bitgen_t (numpy/random/bitgen.h).
_BITGEN_T = ("state", *(f"fnptr_next_{kind}" for kind in ("uint64", "uint32", "double", "uint64")))
_TRAMPOLINES: list["Trampoline"] = []


class Trampoline:
    def __init__(self, number: int) -> None:
        self.table = (ctypes.c_int64 * 3)()
        self.machine: Any = lambda: (
            None
        )  # A weak reference: the trampoline is free once it is dead.
        llvm.add_symbol(_symbol(number), ctypes.addressof(self.table))

        def reset(state: Any, rng: Any, observation: Any) -> None:
            if _enter(number, _BEGIN, state, state, observation, state, rng):
                raise Stopped(number)

        def act(pointer: Any, index: int) -> tuple[float, bool, bool]:
            world, outcome = pointee(pointer), stack_floats(3)
            action = world.actions[np.uint64(index)]
            if _enter(number, _ACT, world.state, action, world.observation, outcome, world.rng):
                raise Stopped(number)
            return outcome[0], outcome[1] != 0, outcome[2] != 0

        for function in (reset, act):
            function.__qualname__ += f"_{number}"
        self.reset, self.act = (cached(jit(function, _nrt=False)) for function in (reset, act))
        self.reset.compile(RESET)
        self.act.compile(ACT)


class Stopped(MismatchError):
    """Raised by a trampoline. Compiled code can pass it only a constant."""

    def __init__(self, number: int) -> None:
        trampoline = _TRAMPOLINES[number]
        cause = trampoline.machine().explain(trampoline.table[_STATUS])
        super().__init__(
            f"The compiled environment stopped at {cause}. Step the real one, with backend='auto'."
        )

    def __reduce__(self) -> Any:
        return MismatchError, self.args


def trampoline_for(machine: Any) -> Trampoline:
    """The machine's trampoline, which is its own for as long as it lives."""
    for wanted in (machine, None):
        for trampoline in _TRAMPOLINES:
            if trampoline.machine() is wanted:
                trampoline.machine, trampoline.table[:_STATUS] = (
                    weakref.ref(machine),
                    machine.addresses,
                )
                return trampoline
    _TRAMPOLINES.append(Trampoline(len(_TRAMPOLINES)))
    return trampoline_for(machine)


def _symbol(number: int) -> str:
    return f"tilecode_rl_trampoline_{number}"


@intrinsic(prefer_literal=True)
def _enter(
    typing: Any,
    number: Any,
    entry: Any,
    state: Any,
    action: Any,
    observation: Any,
    outcome: Any,
    generator: Any,
) -> Any:
    """Call an entry point, and leave any status but 0 in the table."""

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, row, name = (
            ir.IntType(64),
            ir.DoubleType().as_pointer(),
            _symbol(number.literal_value),
        )
        table = builder.module.globals.get(name) or ir.GlobalVariable(builder.module, word, name)
        address = builder.load(builder.gep(table, [word(entry.literal_value)]))
        function = builder.inttoptr(address, ir.FunctionType(word, [row] * 6).as_pointer())
        arrays = zip(signature.args[2:6], arguments[2:6], strict=True)
        rows = [context.make_array(kind)(context, builder, array).data for kind, array in arrays]
        outer = context.make_helper(builder, generator, arguments[6])
        bits = context.make_helper(builder, _BIT_GENERATOR, outer.bit_generator)
        fields = [getattr(bits, name) for name in _BITGEN_T]
        bitgen = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, fields))
        status = builder.call(
            function, [rows[0], row(None), *rows[1:], builder.bitcast(bitgen, row)]
        )
        with builder.if_then(builder.icmp_signed("!=", status, word(0)), likely=False):
            builder.store(status, builder.gep(table, [word(_STATUS)]))
        return status

    return types.int64(number, entry, state, action, observation, outcome, generator), call
