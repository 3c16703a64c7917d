"""What library functions mean. Each file here fills the registry when it is imported."""

import sys
from importlib import import_module

_ALWAYS = (
    "python",
    "iterables",
    "classes",
    "dicts",
    "global_random",
    "containers",
    "mathematics",
    "shapes",
    "selections",
    "reductions",
    "algebra",
    "randomness",
    "outside",
)
_IF_IN_USE = {"scipy.integrate": "integration", "pygame": "geometry", "pandas": "frames"}


def load_library() -> None:
    in_use = [name for library, name in _IF_IN_USE.items() if library in sys.modules]
    for name in (*_ALWAYS, *in_use):
        import_module(f"{__name__}.{name}")
