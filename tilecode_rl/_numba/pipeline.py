"""A shorter way through numba's compiler, for kernels made of many small blocks.

numba optimises every function and makes machine code of it, then does both again in each caller.
Here a block stays plain LLVM code until a kernel has linked it, which halves a first run's wait.
"""

import gc
from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target


class _NoEngine:
    """The code generator, for a library that never reaches the execution engine."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _BlockLibrary(JITCodeLibrary):
    @property
    def codegen(self) -> Any:
        return _NoEngine(self._codegen)

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
                # LLVM may now change its arguments, and the loader would still hand it, by name,
                # to any later code that calls the same block.
                function.name += ".local"
        self._keep_for_linking()
        super()._optimize_final_module()

    def _keep_for_linking(self) -> None:
        pass


class _LoopLibrary(_KernelLibrary):
    def _keep_for_linking(self) -> None:
        """A hot copy is made of the code as it is now, before LLVM has shaped it for any size."""
        self._shared_module = _linkable(self._final_module.clone())


def library_of(module: Any) -> Any:
    """Plain LLVM code, for a kernel to link."""
    library = _BlockLibrary(cpu_target.target_context.codegen(), module.name)
    library.add_llvm_module(module)
    library.finalize()
    return library


def _linkable(module: Any) -> Any:
    for function in module.functions:
        if not function.is_declaration and function.linkage == Linkage.external:
            function.linkage = Linkage.linkonce_odr
    return module


class _Pipeline(Compiler):
    library_class: Any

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
