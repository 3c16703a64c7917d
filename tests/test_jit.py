import os
import shutil
import subprocess
import sys
from pathlib import Path

import tilecode_rl

PACKAGE = Path(tilecode_rl.__file__).parent


def small_package(folder):
    """The cache's own module, with a kernel that inlines a function from another file."""
    (package := folder / "tilecode_rl").mkdir()
    for name in ("_jit.py", "_pipeline.py"):
        shutil.copy(PACKAGE / name, package)
    (package / "__init__.py").touch()
    (package / "outer.py").write_text(
        "from tilecode_rl._jit import kernel\nfrom tilecode_rl.inner import inner\n"
        "@kernel\ndef outer(): return inner()\n"
    )
    return package


def answer(package, value, **variables):
    (package / "inner.py").write_text(
        f"from tilecode_rl._jit import inline\n@inline\ndef inner(): return {value}\n"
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
