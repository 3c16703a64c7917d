"""The one place that configures numba and its disk cache."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.extending import is_jitted
from numpy.typing import NDArray

from tilecode_rl._numba.packed import Callee
from tilecode_rl._numba.pipeline import (
    BlockLibrary,
    KernelLibrary,
    SharedLibrary,
    ThoroughLibrary,
    pipeline,
)

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
F = TypeVar("F", bound=Callable[..., Any])

if numba.config.DISABLE_JIT:
    raise ImportError(
        "tilecode-rl's kernels cannot run as plain Python. Unset NUMBA_DISABLE_JIT. To step "
        "through your own environment, pass backend='gymnasium'."
    )

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^(?:from|import) tilecode_rl\.([\w.]+)", re.MULTILINE)
# No fastmath: replicas match Gymnasium bit for bit, and NaN checks must survive.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_KERNEL = _OPTIONS | {"_nrt": False, "no_cfunc_wrapper": True}
_KERNEL["pipeline_class"] = pipeline(KernelLibrary)
_BLOCK = _KERNEL | {"no_cpython_wrapper": True}
_INLINE = _BLOCK | {"pipeline_class": pipeline(BlockLibrary), "forceinline": True}
_SHARED = _BLOCK | {"pipeline_class": pipeline(SharedLibrary)}
_THOROUGH = {"pipeline_class": pipeline(ThoroughLibrary)}


def inline(function: F) -> F:
    """Compile a building block of kernels. It cannot allocate, and Python cannot call it."""
    return cast(F, numba.njit(**_INLINE)(_named(function)))


def noinline(function: F) -> F:
    """A building block too large or too rarely run to copy into kernels, unless they are hot."""
    return cast(F, numba.njit(**_SHARED)(_named(function)))


def in_python(block: F) -> F:
    """A block that calls no other, as Python runs it."""
    return cast(F, cast(Any, block).py_func)


def kernel(function: F, **options: Any) -> F:
    """Compile and cache a function that Python calls.

    It runs without the GIL and without reference counting, so it cannot allocate: the caller
    owns every array. It returns a scalar, since Ctrl-C during the boxing of a tuple of arrays
    would arrive as a SystemError.
    """
    dispatcher = numba.njit(**_KERNEL | options)(_named(function))
    # A user's function may read globals that no cache key would cover.
    files = (Path(each.__code__.co_filename) for each in _enclosed(function))
    ours = all(file.is_relative_to(_PACKAGE) for file in files)
    return cast(F, cached(dispatcher) if ours else dispatcher)


def unrolled_kernel(function: F) -> F:
    """A kernel whose inner loops gain from unrolling and vectorising. It compiles half as fast."""
    return kernel(function, pipeline_class=pipeline(KernelLibrary, unrolls=True))


def derived_kernel(function: Any, signature: Any, key: str | None, from_disk: bool) -> Any:
    """Compile code that `key` identifies, or only look for it on disk. None keeps it off disk."""
    function.__qualname__ = f"derived.{key}"
    dispatcher = numba.njit(**_KERNEL | _THOROUGH)(function)
    cache = (cached(dispatcher) if key else dispatcher)._cache
    if not from_disk:
        return dispatcher.compile(signature)
    with global_compiler_lock:
        found = cache.load_overload(signature, dispatcher.targetctx)
    return found and found.entry_point


def callee(function: Any, signature: Any, *, made_from: Any = None, **options: Any) -> Callee:
    """Compile a function that kernels call by its address. One `made_from` ours is cached."""
    dispatcher = numba.njit(**_BLOCK | ({} if made_from else _THOROUGH) | options)(function)
    (cached(dispatcher, made_from=made_from) if made_from else dispatcher).compile(signature)
    result, key = dispatcher.overloads[signature.args], source_key(dispatcher)
    address = result.library.get_pointer_to_function(name := result.fndesc.mangled_name)
    return Callee(
        address, name, f"{function.__name__} {key or name}", lambda: result.library, bool(key)
    )


def source_key(dispatcher: Any) -> str | None:
    """What tells a cached function's code from all other, in any process."""
    return repr(dispatcher._cache.origin) if isinstance(dispatcher._cache, _SourceCache) else None


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that may allocate, such as a user's. Nothing is cached."""
    return numba.njit(**_OPTIONS, **options)(function)


def cached(dispatcher: Any, *, made_from: Callable[..., Any] | None = None) -> Any:
    """Keep a dispatcher's code on disk, where some cache folder is writable.

    A closure passes `made_from`: the package's function that decides what it closes over.
    """
    if made_from:
        # Machine code is looked up by name, so closures loaded from disk must not share one.
        dispatcher.py_func.__qualname__ += f".{made_from.__module__}.{made_from.__name__}"
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _SourceCache(dispatcher.py_func, made_from or dispatcher.py_func)
    return dispatcher


def bind(function: Callable[..., Any], *arguments: Any, rest: tuple[Any, ...] = ()) -> Any:
    """Fix a kernel's first arguments, and skip numba's type dispatch on every later call.

    Dispatch costs more than a whole learning step. Without it nothing checks types, so the
    remaining arguments must be numbers, or arrays typed exactly like the examples in `rest`.
    """
    signature = tuple(numba.typeof(argument) for argument in (*arguments, *rest))
    return functools.partial(cast(Any, function).compile(signature), *arguments)


class _WithSharedBlocks(CompileResultCacheImpl):
    """An entry holds the machine code of the shared blocks that its kernel calls."""

    def reduce(self, result: Any) -> Any:
        blocks = [block.serialize_using_object_code() for block in result.library.needed]
        return blocks, super().reduce(result)

    def rebuild(self, context: Any, entry: Any) -> Any:
        blocks, result = entry
        for block in blocks:
            if not context.codegen()._engine.is_symbol_defined(block[0]):
                context.codegen().unserialize_library(block)
        return super().rebuild(context, result)


class _SourceCache(FunctionCache):  # numba's own cache watches the caller's file alone.
    """Names each entry after its signature and every source file that it could have inlined.

    One index per entry also keeps two processes from claiming one file for different code.
    """

    _impl_class = _WithSharedBlocks

    def __init__(self, function: Callable[..., Any], origin: Callable[..., Any]) -> None:
        super().__init__(function)
        self._functions = function, origin, *_enclosed(function)

    @functools.cached_property
    def origin(self) -> Any:
        files = {each.__code__.co_filename for each in self._functions}
        return self._functions[1].__qualname__, sorted(_digest(Path(file)) for file in files)

    def _index_key(self, signature: Any, codegen: Any) -> str:
        identity = repr((signature, codegen.magic_tuple(), self.origin, np.__version__))
        key = hashlib.sha256(identity.encode()).hexdigest()[:20]
        name = f"{self._impl.filename_base}.{key}"
        self._cache_file = IndexDataCacheFile(self._cache_path, name, key)
        return key

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler, which takes longer than the rest of a
        # start-up. Finished code needs only the runtime.
        rtsys.initialize(context)
        with contextlib.suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # A full disk costs the cache, not the run.
            super().save_overload(signature, data)


def _named(function: F) -> F:
    """Name a closure after what it holds: machine code is looked up by name, from disk too."""
    if function.__closure__:
        held = [cell.cell_contents for cell in function.__closure__]
        names = [f"{x.__module__}.{x.py_func.__qualname__}" if is_jitted(x) else x for x in held]
        function.__qualname__ += f".{hashlib.sha256(repr(names).encode()).hexdigest()[:12]}"
    return function


def _enclosed(function: Callable[..., Any]) -> list[Callable[..., Any]]:
    """The compiled functions that a closure holds, directly or not."""
    held = (cell.cell_contents for cell in function.__closure__ or ())
    direct = [each.py_func for each in held if is_jitted(each)]
    return list({f: None for each in direct for f in (each, *_enclosed(each))})


@functools.cache
def _digest(path: Path) -> str:
    """Hash a source file with all that it imports from this package, directly or not."""
    found: dict[Path, bytes] = {}
    waiting = [path]
    while waiting:
        if (file := waiting.pop()) not in found:
            found[file], imported = _read_source(file)
            waiting += imported
    return hashlib.sha256(b"".join(sorted(found.values()))).hexdigest()


@functools.cache
def _read_source(path: Path) -> tuple[bytes, list[Path]]:
    """A file's hash, and the files that it imports from. A room stands for all of its files."""
    source = path.read_bytes()
    imported: list[Path] = []
    for module in _IMPORT.findall(source):
        target = _PACKAGE.joinpath(*module.decode().split("."))
        imported += target.glob("*.py") if target.is_dir() else [target.with_suffix(".py")]
    return hashlib.sha256(source).digest(), imported
