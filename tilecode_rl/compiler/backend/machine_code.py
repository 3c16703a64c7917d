"""Turn a program into machine code. LLVM takes a moment, so none is kept on disk."""

import ctypes
import functools
import hashlib
import re
import uuid
import weakref
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from tilecode_rl._numba.packed import Callee
from tilecode_rl._numba.pipeline import library_of, optimise
from tilecode_rl.compiler.backend.ir import Module
from tilecode_rl.compiler.backend.journal import Journal, entry_points
from tilecode_rl.compiler.errors import LimitError, Location

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 6)
_WELL_OPTIMISED = 12_000  # Instructions. More are optimised less, to keep the wait short.
_INLINED = 2500  # Instructions. A longer step gains little from lying inside a hot loop.
Failures = list[tuple[BaseException, Location]]
_MACHINES: "weakref.WeakValueDictionary[bytes, MachineCode]" = weakref.WeakValueDictionary()


class MachineCode:
    """`begin` and `act`, which take addresses in the order of ir.ARGUMENTS.

    Each returns 0, or one more than the position of an entry in `failures`.
    """

    def __init__(
        self, text: str, module: Module, failures: Failures, journal: Journal, fingerprint: float
    ) -> None:
        self.failures, self.journal, self.fingerprint = failures, journal, fingerprint
        self._tables = list(module.tables.values())  # The code holds their addresses.
        self._engine = _engine(text, 2 if module.size < _WELL_OPTIMISED else 1)
        library = functools.cache(lambda: library_of(_parsed(text)))
        self.callees = [
            Callee(
                self._engine.get_function_address(name),
                name,
                uuid.uuid4().hex,
                library if module.size < _INLINED else None,
            )
            for name in ("begin", "act")
        ]
        self.begin, self.act = (_ENTRY(callee.stored) for callee in self.callees)

    def explain(self, status: int) -> str:
        error, where = self.failures[status - 1]
        return (
            f"{where}: {error}"
            if isinstance(error, LimitError)
            else f"{where}: it raises {error!r}"
        )


def assemble(
    module: Module, functions: list[str], failures: Failures, journal: Journal, layout: Any
) -> MachineCode:
    """Equal programs share one machine. A saved state fits those with its journal and layout."""
    fingerprint = 1.0 + int.from_bytes(_hash(repr((journal, layout)).encode())[:6])
    text = module.text([*functions, *entry_points(module, journal, fingerprint)])
    tables = {str(t.numbers.ctypes.data): _hash(t.numbers).hex() for t in module.tables.values()}
    portable = re.sub(r"(?<=inttoptr \(i64 )\d+", lambda address: tables[address[0]], text)
    key = _hash(repr((portable, [(repr(e), *place[:2]) for e, place in failures])).encode())
    if (machine := _MACHINES.get(key)) is None:
        machine = _MACHINES[key] = MachineCode(text, module, failures, journal, fingerprint)
    return machine


def _hash(data: Any) -> bytes:
    return hashlib.sha256(data).digest()


def _parsed(text: str) -> Any:
    module = llvm.parse_assembly(text)
    module.verify()
    for name in ("first", "reset", "step"):
        module.get_function(name).linkage = "internal"
    return module


def _engine(text: str, level: int) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    distributions = ctypes.CDLL(np.random._generator.__file__)
    for name in set(re.findall(r"@(random_\w+)", text)):
        llvm.add_symbol(name, ctypes.cast(distributions[name], ctypes.c_void_p).value)
    target = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=level, jit=True
    )
    module = _parsed(text)
    module.triple, module.data_layout = target.triple, str(target.target_data)
    optimise(module, target, level, unrolls=False)
    engine = llvm.create_mcjit_compiler(module, target)
    engine.finalize_object()
    return engine
