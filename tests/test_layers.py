"""The package's shape: imports point down the layers, and heavy libraries load only when used."""

import ast
import collections
import doctest
import graphlib
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest
from numba.extending import is_jitted

import tilecode_rl

PACKAGE = Path(tilecode_rl.__file__).parent
PAGE = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text("utf-8")
ROWS = re.findall(r"^\| \d+ \| (.*?) \|", PAGE, re.MULTILINE)
LAYERS = [re.findall(r"`(\w+)", row) for row in reversed(ROWS)]
HEIGHT = {room: height for height, rooms in enumerate(LAYERS) for room in rooms}
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path
    for path in sorted(PACKAGE.rglob("*.py"))
    if path.parent != PACKAGE or not path.name.startswith("__")
}


COMPILER_STAGES = [
    *("deadline", "errors", "objects", "backend", "values", "operations", "library", "frontend"),
    *("verification", "translation", "compile"),
]
NODES = {m: list(ast.walk(ast.parse(path.read_bytes()))) for m, path in MODULES.items()}


def imported_by(module):
    """Wherever the import stands: in a function, or for types alone."""
    for node in NODES[module]:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, _, name = (prefix + alias.name).partition(".")
                owner = name.rpartition(".")[0]
                if package == "tilecode_rl" and name:
                    options = name, f"{name}.__init__", owner, f"{owner}.__init__"
                    yield next(each for each in options if each in MODULES)


IMPORTS = {module: set(imported_by(module)) for module in MODULES}
EDGES = [(a.split("."), b.split(".")) for a in IMPORTS for b in IMPORTS[a]]


def test_imports_point_down_the_layers():
    assert len(EDGES) > 500
    assert [(a, b) for a, b in EDGES if a[0] != b[0] and HEIGHT[b[0]] >= HEIGHT[a[0]]] == []


def test_the_compilers_imports_point_down_its_stages():
    inside, height = [(a, b) for a, b in EDGES if a[0] == b[0] == "compiler"], COMPILER_STAGES.index
    assert [(a, b) for a, b in inside if height(b[1]) > height(a[1])] == []


def test_no_imports_form_a_circle():
    graphlib.TopologicalSorter(IMPORTS).prepare()


def test_no_two_classes_share_a_name():
    nodes = (node for module in MODULES for node in NODES[module])
    names = collections.Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_every_kernel_has_a_disk_cache():
    sources = (m for m, path in MODULES.items() if b"\n@kernel" in path.read_bytes())
    members = [
        f for m in sources for f in vars(importlib.import_module(f"tilecode_rl.{m}")).values()
    ]
    kernels = [f for f in members if is_jitted(f) and f.targetoptions.get("no_cfunc_wrapper")]
    kernels = [f for f in kernels if not f.targetoptions.get("no_cpython_wrapper")]
    assert len(kernels) > 5
    assert [f.__name__ for f in kernels if f.stats.cache_path is None] == []


def test_every_public_name_resolves():
    found = [getattr(tilecode_rl, name).__name__ for name in tilecode_rl.__all__]
    assert [name.removeprefix("tilecode_rl.") for name in found] == dir(tilecode_rl)


@pytest.mark.parametrize(
    "module", [m for m, path in MODULES.items() if b"    >>> " in path.read_bytes()]
)
def test_docstring_examples_run(module):
    result = doctest.testmod(importlib.import_module(f"tilecode_rl.{module}"))
    assert (result.failed, result.attempted > 0) == (0, True)


def test_training_loads_no_heavy_library_and_a_second_process_compiles_nothing():
    program = """
import sys
from numba.core import event
from tilecode_rl import Sarsa, TileCodeObservation, TileCoder, evaluate, load
with event.install_recorder("numba:compile") as compiled:
    evaluate(Sarsa("MountainCar-v0").learn(100_000), "MountainCar-v0", n_episodes=1)
heavy = {"torch", "sklearn", "pandas", "matplotlib", "tensorboard"} & sys.modules.keys()
print(sorted(heavy), len(compiled.buffer))
"""
    outputs = [subprocess.check_output([sys.executable, "-c", program], text=True) for _ in "12"]
    assert outputs[1].strip() == "[] 0"
