import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import tilecode_rl
from tilecode_rl._numba.jit import inline, jit, kernel, noinline

PACKAGE = Path(tilecode_rl.__file__).parent


def small_package(folder):
    """The cache's own module, with a kernel that inlines a function from another file."""
    (package := folder / "tilecode_rl").mkdir()
    shutil.copytree(PACKAGE / "_numba", package / "_numba", ignore=shutil.ignore_patterns("__*__"))
    (package / "__init__.py").touch()
    (package / "outer.py").write_text(
        "from tilecode_rl._numba.jit import kernel\nfrom tilecode_rl.inner import inner\n"
        "@kernel\ndef outer(): return inner()\n"
    )
    return package


def answer(package, value, **variables):
    (package / "inner.py").write_text(
        f"from tilecode_rl._numba.jit import inline\n@inline\ndef inner(): return {value}\n"
    )
    program = "from tilecode_rl.outer import outer; print(outer(), len(outer.stats.cache_hits))"
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", program]
    return subprocess.check_output(command, cwd=package.parent, env=env | variables).split()


def test_editing_an_inlined_function_refreshes_its_cached_caller(tmp_path):
    package = small_package(tmp_path)
    answers = [answer(package, value) for value in (1, 1, 2)]
    assert answers == [[b"1", b"0"], [b"1", b"1"], [b"2", b"0"]]


def test_kernels_run_where_no_cache_folder_can_be_written(tmp_path):
    package = small_package(tmp_path)
    (blocked := package / "__pycache__").touch()  # A file in the way stops root too.
    assert answer(package, 7, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == [b"7", b"0"]


def test_other_compiled_code_can_call_a_block_that_a_kernel_has_optimised():
    @inline
    def wave(x):
        return np.sin(x) + np.cos(x) * np.tan(x) + np.arctan(x) + np.tanh(x)

    @noinline
    def block(x, n):  # Too large for LLVM to inline twice.
        for _ in range(n % 5):
            x = wave(wave(wave(wave(wave(wave(wave(wave(x))))))))
        return x

    def twice(x, n):
        return block(x, n) + block(2 * x, n + 1)

    assert kernel(twice)(0.5, 3) == jit(twice)(0.5, 3)
