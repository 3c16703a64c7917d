"""A model as entries of a saved file. Each part is saved as its fields, and checks them itself."""

import importlib
import pkgutil
from types import ModuleType
from typing import Any

import numpy as np

from tilecode_rl._checks import one_of
from tilecode_rl.model import heads, stages
from tilecode_rl.model.linear import LinearTerm
from tilecode_rl.model.model import Model
from tilecode_rl.model.part import Array, Part
from tilecode_rl.model.table import Table
from tilecode_rl.storage import Saved
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.spaces import space_from_dict, space_to_dict

_SPACES = "observation_space", "output_space"


def model_to_saved(model: Model, name: str = "model") -> tuple[dict[str, Any], dict[str, Array]]:
    """Entries for a `Saved` header and for its arrays, all under `name`."""
    arrays: dict[str, Array] = {}

    def plain(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[path] = value
            return {"array": path}
        if isinstance(value, Part):
            fields = {key: plain(x, f"{path}.{key}") for key, x in value.__getstate__().items()}
            return {"kind": type(value).__name__, **fields}
        if isinstance(value, tuple):
            return [plain(entry, f"{path}.{i}") for i, entry in enumerate(value)]
        return value.to_dict() if isinstance(value, TileCoder) else value

    spaces = {key: space_to_dict(getattr(model, key)) for key in _SPACES}
    return {name: plain(model, name) | spaces}, arrays


def model_from_saved(saved: Saved, name: str = "model") -> Model:
    """Check and rebuild what `model_to_saved` described."""

    def build(kind: Any, entry: dict[str, Any], **made: Any) -> Any:
        fields = {
            key: np.array(saved.arrays[x["array"]]) if isinstance(x, dict) else x
            for key, x in entry.items()
            if key != "kind" and key not in made
        }
        return kind(**fields, **made)

    entry = saved.header[name]
    model: Model = build(
        Model,
        entry,
        **{key: space_from_dict(entry[key]) for key in _SPACES},
        heads=[build(_kind_in(heads, each["kind"]), each) for each in entry["heads"]],
        stages=[build(_kind_in(stages, each["kind"]), each) for each in entry["stages"]],
        tables=[build(Table, t, coder=TileCoder.from_dict(t["coder"])) for t in entry["tables"]],
        linear=build(LinearTerm, entry["linear"]) if entry["linear"] else None,
    )
    if not all(np.isfinite(table.weights).all() for table in model.tables):
        raise ValueError("its weights hold NaN or infinity")
    return model


def _kind_in(package: ModuleType, name: str) -> Any:
    """The class of this name, which lives in the package's module of the same name."""
    modules = {each.name for each in pkgutil.iter_modules(package.__path__)} - {"head", "stage"}
    one_of(
        "The kind of a part", name, sorted(module.title().replace("_", "") for module in modules)
    )
    module = next(each for each in modules if each.replace("_", "") == name.lower())
    return getattr(importlib.import_module(f"{package.__name__}.{module}"), name)
