"""Read Minari datasets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from tilecode_rl._checks import import_extra, missing_extra
from tilecode_rl.demonstrations.arrays import array_track
from tilecode_rl.demonstrations.limits import check_numbers
from tilecode_rl.demonstrations.names import Choice, Role, choose
from tilecode_rl.demonstrations.pairing import Array, Track
from tilecode_rl.demonstrations.tables import Wanted
from tilecode_rl.storage import DAMAGE


def open_minari(path: Path) -> Any:
    """Open a dataset by its folder, or by the id of one on this machine. Nothing is downloaded."""
    folders = [folder for folder in (path / "data", path) if (folder / "metadata.json").is_file()]
    if path.exists() and not folders:
        raise ValueError(f"{path} is a folder, but no Minari dataset. Pass a file inside it.")
    minari = import_extra("minari", "minari")
    try:
        return minari.MinariDataset(folders[0]) if folders else minari.load_dataset(path.as_posix())
    except ImportError as error:
        raise ImportError(missing_extra("Minari's storage", "minari")) from error
    except (*DAMAGE, AssertionError) as error:
        raise ValueError(f"Cannot open {path} as a file or a Minari dataset: {error}") from error


def read_minari(dataset: Any, wanted: Wanted) -> list[Track]:
    """Read every episode. For a Dict space, `observation=` and `action=` choose among its keys."""
    source = f"Minari dataset {dataset.spec.dataset_id}"
    fields = {Role.OBSERVATION: "observation", Role.ACTION: "action"}
    keys = {
        role: _keys(getattr(dataset, f"{name}_space"), name, wanted[role], source)
        for role, name in fields.items()
    }
    check_numbers(source, int(dataset.total_steps) * _width(dataset.observation_space))
    episodes: dict[Role, list[Array]] = {role: [] for role in fields}
    try:
        for episode in dataset.iterate_episodes():
            for role, name in fields.items():
                values = getattr(episode, f"{name}s")
                chosen = tuple(values[key] for key in keys[role]) if keys[role] else values
                episodes[role].append(_flatten(chosen))
    except (*DAMAGE, AssertionError) as error:
        raise ValueError(f"{source} is damaged ({error}). Download or save it again.") from error
    return [array_track(episodes[role], f"{name}s", per_episode=2) for role, name in fields.items()]


def _keys(space: spaces.Space[Any], option: str, choice: Choice, source: str) -> list[str]:
    keys = list(space) if isinstance(space, spaces.Dict) else []
    if choice is None:
        return keys
    return [keys[position] for position in choose(keys, option, choice, source)]


def _width(space: spaces.Space[Any]) -> int:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return sum(map(_width, space.values() if isinstance(space, spaces.Dict) else space))
    return int(np.prod(space.shape or ()))


def _flatten(values: Any) -> Array:
    if isinstance(values, Mapping):
        values = tuple(values[key] for key in sorted(values))
    if isinstance(values, tuple):
        return np.hstack([_flatten(part) for part in values])
    return np.reshape(values, (len(values), -1))
