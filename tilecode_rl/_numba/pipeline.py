"""A shorter way through numba's compiler, for kernels made of many small blocks.

numba optimises every function and makes machine code of it, then does both again in each caller.
Here a block stays plain LLVM code until a kernel has linked it, which halves a first run's wait.
"""

import gc
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes, WithLifting

# They rewrite array expressions, comprehensions and `with`, of which a kernel has none.
_NEEDLESS = (NopythonRewrites, InlineClosureLikes, WithLifting)


class _NoEngine:
    """The code generator, for a library that never reaches the execution engine."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _BlockLibrary(JITCodeLibrary):
    _shared_module: Any

    @property
    def codegen(self) -> Any:
        return _NoEngine(self._codegen)

    def _optimize_functions(self, module: Any) -> None:
        pass

    def finalize(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """Its code, with that of all that it calls. Linking at every level would copy much more."""
        if self._shared_module is None:
            self._ensure_finalized()
            module, libraries = self._final_module.clone(), self._all_called()
            for block in (each for each in libraries if isinstance(each, _BlockLibrary)):
                module.link_in(block._final_module, preserve=True)
            for other in (each for each in libraries if not isinstance(each, _BlockLibrary)):
                module.link_in(other._get_module_for_linking(), preserve=True)
            self._shared_module = _linkable(module)
        return self._shared_module

    def _all_called(self) -> dict[Any, None]:
        found = dict.fromkeys(self._linking_libraries)
        for block in [each for each in found if isinstance(each, _BlockLibrary)]:
            found |= block._all_called()
        return found

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        _hide_blocks(self._final_module)
        super()._optimize_final_module()


class _LoopLibrary(_KernelLibrary):
    unrolls = True

    def _optimize_final_module(self) -> None:
        # A hot copy is made of the code as it is now, before LLVM has shaped it for any size.
        self._shared_module = _linkable(self._final_module.clone())
        _hide_blocks(self._final_module)
        # Level 1 is as fast as 3 until the sizes are known, and quicker to compile.
        optimise(self._final_module, self._codegen._tm, 1, unrolls=self.unrolls)


class _RolledLoopLibrary(_LoopLibrary):
    unrolls = False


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
    library = _BlockLibrary(cpu_target.target_context.codegen(), module.name)
    library.add_llvm_module(module)
    library.finalize()
    return library


def _hide_blocks(module: Any) -> None:
    for function in module.functions:
        if not function.is_declaration and function.linkage == Linkage.linkonce_odr:
            function.linkage = Linkage.internal
            # LLVM may now change its arguments, and the loader would still hand it, by name,
            # to any later code that calls the same block.
            function.name += ".local"


def _linkable(module: Any) -> Any:
    for function in module.functions:
        if not function.is_declaration and function.linkage == Linkage.external:
            function.linkage = Linkage.linkonce_odr
    return module


class _Pipeline(Compiler):
    library_class: Any

    def define_pipelines(self) -> Any:
        (passes,) = super().define_pipelines()
        passes.passes[:] = [each for each in passes.passes if each[0] not in _NEEDLESS]
        passes.finalize()
        return [passes]

    def compile_extra(self, function: Any) -> Any:
        library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        self.state.library = library
        # Compiling makes millions of objects that all survive, which the collector would scan.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class BlockPipeline(_Pipeline):
    library_class = _BlockLibrary


class KernelPipeline(_Pipeline):
    library_class = _KernelLibrary


class LoopPipeline(_Pipeline):
    library_class = _LoopLibrary


class RolledLoopPipeline(_Pipeline):
    library_class = _RolledLoopLibrary
