"""The compiler's imports point down its stages, and form no circle."""

import ast
import graphlib
from pathlib import Path

from tilecode_rl import compiler

ROOT = Path(compiler.__file__).parent
STAGES = [
    *("errors", "objects", "backend", "values", "operations", "library", "frontend"),
    *("verification", "translation", "compile"),
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith(compiler.__name__):
            parts = tuple(node.module.split(".")[2:])
            is_package = ROOT.joinpath(*parts).is_dir()
            yield from ((*parts, alias.name) if is_package else parts for alias in node.names)


def test_imports_point_down_the_stages_and_form_no_circle():
    graph = {p.relative_to(ROOT).with_suffix("").parts: set(imports(p)) for p in ROOT.rglob("*.py")}
    edges = [(module, other) for module, others in graph.items() for other in others]
    assert len(edges) > 100
    assert [(a, b) for a, b in edges if STAGES.index(b[0]) > STAGES.index(a[0])] == []
    graphlib.TopologicalSorter(graph).prepare()
