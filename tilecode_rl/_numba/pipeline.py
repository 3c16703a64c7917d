"""How kernels, which are made of many small blocks, are linked and optimised.

numba optimises every function and makes machine code of it, then does both again in each caller.
Here a block stays plain LLVM code until a kernel has linked it. A shared block becomes machine
code once, for all the kernels that call it.
"""

import functools
import gc
import threading
import uuid
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack

from tilecode_rl._numba.passes import run_passes

# Compiling swaps the filters of warnings, so it must wait for any thread that does so too. numba's
# own lock would also hold up code that only comes from the disk.
COMPILING = threading.RLock()


class _NoEngine:
    """The code generator, for a library that never reaches the execution engine."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _PlainLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        pass

    def _called(self, *, through_shared: bool) -> dict[Any, None]:
        """The libraries that it calls, directly or from blocks."""
        found = dict.fromkeys(self._linking_libraries)
        for block in [each for each in found if isinstance(each, BlockLibrary)]:
            if through_shared or not isinstance(block, SharedLibrary):
                found |= block._called(through_shared=through_shared)
        return found

    def _whole(self) -> Any:
        """Its code with that of all that it calls, before LLVM has shaped it for any size."""
        module = self._final_module.clone()
        _link(module, self._called(through_shared=True))
        for function in _defined(module, Linkage.external):
            function.linkage = Linkage.linkonce_odr
        return module


class BlockLibrary(_PlainLibrary):
    @property
    def codegen(self) -> Any:
        return _NoEngine(self._codegen)

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        return self._whole()

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class SharedLibrary(BlockLibrary):
    @functools.cached_property
    def function_name(self) -> str:
        return _defined(self._final_module, Linkage.external)[0].name

    @functools.cached_property
    def compiled(self) -> "KernelLibrary":
        """Its machine code. No other has its name, in any process that shares the disk cache."""
        library = KernelLibrary(self._codegen, f"shared.{uuid.uuid4().hex}")
        library.enable_object_caching()
        library.add_llvm_module(self._final_module.clone())
        library.get_function(self.function_name).name = library.name
        library._linking_libraries = self._linking_libraries
        library.finalize()
        return library


class KernelLibrary(_PlainLibrary):
    def __init__(self, codegen: Any, name: str, unrolls: bool = False) -> None:
        super().__init__(codegen, name)
        self._unrolls = unrolls
        self.needed: dict[KernelLibrary, None] = {}  # Shared blocks, each after those it calls.

    def finalize(self) -> None:
        self._shared_module = self._whole()  # What a hot copy is made of.
        module, called = self._final_module, self._called(through_shared=False)
        shared = [each for each in called if isinstance(each, SharedLibrary)]
        own = {function.name for function in _defined(module, Linkage.external)}
        _link(module, [each for each in called if each not in shared])
        for block in shared:
            module.get_function(block.function_name).name = block.compiled.name
            self.needed |= block.compiled.needed | {block.compiled: None}
            self._dynamic_globals += block.compiled._dynamic_globals
        for function in _defined(module, Linkage.external, Linkage.linkonce_odr):
            if function.name not in own:
                function.linkage = Linkage.internal
                # LLVM may now change its arguments, and the loader would still hand it, by name,
                # to any later code that calls the same block.
                function.name += ".local"
        self._optimise()
        module.verify()
        self._finalize_final_module()

    def _optimise(self) -> None:
        """Level 1 is as fast as 3 until the sizes are known, and quicker to compile."""
        optimise(self._final_module, self._codegen._tm, 1, unrolls=self._unrolls)


class ThoroughLibrary(KernelLibrary):
    """For hot copies and users' code. numba's two rounds also remove needless reference counts."""

    def _optimise(self) -> None:
        self._optimize_final_module()


def optimise(module: Any, target: Any, level: int, *, unrolls: bool) -> None:
    """Run LLVM's usual passes. Unrolling and vectorising loops doubles the time that it takes."""
    options = llvm.create_pipeline_tuning_options(speed_level=level)
    options.loop_vectorization = options.loop_unrolling = unrolls
    options.slp_vectorization = False
    builder = llvm.create_pass_builder(target, options)
    passes = builder.getModulePassManager()
    passes.add_refprune_pass()
    passes.run(module, builder)


def library_of(module: Any) -> Any:
    """Plain LLVM code, for a kernel to link."""
    library = BlockLibrary(cpu_target.target_context.codegen(), module.name)
    library.add_llvm_module(module)
    library.finalize()
    return library


def pipeline(library_class: Any, **options: Any) -> type:
    """A compiler for numba's `pipeline_class`, which puts a function in a library of this class."""

    class Pipeline(Compiler):
        def compile_extra(self, function: Any) -> Any:
            with COMPILING:
                return super().compile_extra(function)

        def _compile_core(self) -> Any:
            state, was_collecting = self.state, gc.isenabled()
            name = state.func_id.func_qualname
            state.library = library_class(state.targetctx.codegen(), name, **options)
            state.library.enable_object_caching()
            if state.flags.nrt:
                return super()._compile_core()
            gc.disable()  # Compiling makes a great many objects, which it would scan many times.
            try:
                with ConfigStack().enter(state.flags.copy()):
                    return run_passes(state)
            finally:
                if was_collecting:
                    gc.enable()

    return Pipeline


def _link(module: Any, libraries: Any) -> None:
    """Blocks come first: another library may hold a weak copy of one."""
    for block in (each for each in libraries if isinstance(each, BlockLibrary)):
        module.link_in(block._final_module, preserve=True)
    for other in (each for each in libraries if not isinstance(each, BlockLibrary)):
        module.link_in(other._get_module_for_linking(), preserve=True)


def _defined(module: Any, *linkages: Any) -> list[Any]:
    return [x for x in module.functions if not x.is_declaration and x.linkage in linkages]
