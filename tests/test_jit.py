import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilecode_rl
from tilecode_rl._numba.jit import bind, inline, jit, kernel, noinline
from tilecode_rl._numba.objects import AnyObject, copy_vector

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
    return output(package, program, **variables)


def output(package, program, **variables):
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


def test_a_shared_block_comes_from_the_cache_with_each_kernel_that_calls_it(tmp_path):
    package = small_package(tmp_path)
    (package / "outer.py").write_text(
        "from tilecode_rl._numba.jit import kernel, noinline\n"
        "@noinline\ndef double(x): return 2 * x\n"
        "@noinline\ndef quadruple(x): return double(double(x))\n"
        "@kernel\ndef first(x): return quadruple(x) + 1\n"
        "@kernel\ndef second(x): return quadruple(x) + double(x)\n"
        "@kernel\ndef third(x): return double(x) - 1\n"
    )
    program = "from tilecode_rl.outer import *; print({}, len(double.signatures))"
    assert output(package, program.format("first(1), second(1)")) == [b"5", b"6", b"1"]
    assert output(package, program.format("second(1), first(1)")) == [b"6", b"5", b"0"]
    assert output(package, program.format("second(1), third(2)")) == [b"6", b"3", b"1"]


def ranges(table, n):
    total = 0
    for i in range(n, -2, -1):
        for j in range(-1, i, 2):
            total = 3 * total % 1009 + j
    for i in range(np.uint64(n)):
        total += int(i)
    return total


def swaps(table, n):
    a, b = 1, 2.5
    while n > 0:
        a, b, n = b, a + n, n - 1
    return a - 2 * b


def indexing(table, n):
    table[-1, n - 3] = table[0, -n] + table.shape[1] * len(table)
    table[1][np.uint8(n)] += n
    return table[-1, n - 3] + table[1:, 1:][0, n] + table.T[n, 1]


def numbers(table, n):
    x = table[0, n] if n else np.nan
    extremes = max(1.5, x, n) + min(1, n) + np.isnan(min(x, 2)) + 10 * np.isnan(min(2, x))
    return extremes + int(-2.7 * n) + (n - 5) ** 2 + (table[1, 1] / 7) ** 3 + 1.5**n


@pytest.mark.parametrize("function", [ranges, swaps, indexing, numbers])
def test_a_kernel_computes_what_numbas_own_passes_do(function):
    ours, numbas = kernel(function), jit(function)
    for n in range(4):
        tables = [np.arange(15.0).reshape(3, 5) / 4 for _ in range(2)]
        assert ours(tables[0], n) == numbas(tables[1], n)
        np.testing.assert_array_equal(*tables)


def test_a_kernel_copies_a_vector_of_floats_and_leaves_any_other_object_to_python():
    target, row = np.zeros(3), np.arange(1.0, 7.0)
    copy = bind(kernel(lambda out, source: copy_vector(source, out)), target, rest=(AnyObject(),))
    others = row[:2], row[None, :3], row[:3, None], np.array(1.0), row[:3].astype(">f8")
    others += row[:3].astype(np.float16), np.arange(3), np.ma.array(row[:3]), [1.0, 2, 3], None
    assert not any(map(copy, others)) and not target.any()
    for source in row[:3], row[::-2], row[3:].astype(np.float32), np.broadcast_to(7.0, 3):
        assert copy(source)
        np.testing.assert_array_equal(target, source)
