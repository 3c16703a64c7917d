"""Read Minari datasets."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from tilecode_rl._checks import import_extra, missing_extra
from tilecode_rl.data.episodes import Array
from tilecode_rl.data.keys import read_keys
from tilecode_rl.data.limits import check_numbers
from tilecode_rl.data.log import RawSignal, column_names
from tilecode_rl.data.names import SIGNALS, Choices, Role, choose
from tilecode_rl.storage import DAMAGE


def open_minari(path: Path) -> Any:
    """Open a dataset by its folder, or by the id of one on this machine. Nothing is downloaded."""
    folders = [folder for folder in (path / "data", path) if (folder / "metadata.json").is_file()]
    if path.exists() and not folders:
        raise ValueError(
            f"{path} is a folder, but no Minari dataset, nor one that imitation saved. "
            "Pass a file inside it."
        )
    minari = import_extra("minari", "minari")
    try:
        folder = (
            folders[0] if folders else minari.storage.get_dataset_path(path.as_posix()) / "data"
        )
        metadata = json.loads((folder / "metadata.json").read_bytes())
        if not all(metadata[name] for name in ("observation_space", "action_space")):
            raise KeyError
    except KeyError:
        raise ValueError(
            f"The metadata of {path} lacks a space. It stays unread, since Minari would find the "
            "space by running the entry point that the file names. If you trust it, open it with "
            "minari.MinariDataset and pass load_demonstrations that."
        ) from None
    except DAMAGE as error:
        raise _cannot_open(path, error) from error
    try:
        return minari.MinariDataset(folder)
    except ImportError as error:
        raise ImportError(missing_extra("Minari's storage", "minari")) from error
    except (*DAMAGE, AssertionError) as error:
        raise _cannot_open(path, error) from error


def read_minari(dataset: Any, choices: Choices) -> list[RawSignal]:
    """Read every episode. For a Dict space, `observation=` and `action=` choose among its keys."""
    source = f"Minari dataset {dataset.spec.dataset_id}"
    if any(choice is not None for role, choice in choices.items() if role not in SIGNALS):
        raise ValueError(f"{source} marks its own rewards and episodes. Leave those options out.")
    keys = {
        "observations": _keys(dataset.observation_space, Role.OBSERVATION, choices, source),
        "actions": _keys(dataset.action_space, Role.ACTION, choices, source),
    }
    check_numbers(source, int(dataset.total_steps) * _width(dataset.observation_space))
    arrays: dict[str, list[Any]] = defaultdict(list)
    try:
        for episode in dataset.iterate_episodes():
            for name, own in keys.items():
                values = getattr(episode, name)
                chosen = [(key, values[key]) for key in own] or [(name, values)]
                parts = [part for label, each in chosen for part in _parts(label, each)]
                arrays[name].append(np.hstack([columns for _, columns in parts]))
                arrays[f"{name}_names"] = column_names((label, x.shape[1]) for label, x in parts)
            for name in ("rewards", "terminations", "truncations"):
                arrays[name].append(getattr(episode, name))
    except (*DAMAGE, AssertionError) as error:
        raise ValueError(f"{source} is damaged ({error}). Download or save it again.") from error
    return read_keys(source, arrays, dict.fromkeys(SIGNALS))


def _cannot_open(path: Path, error: BaseException) -> ValueError:
    return ValueError(f"Cannot open {path} as a file or a Minari dataset: {error}")


def _keys(space: spaces.Space[Any], role: Role, choices: Choices, source: str) -> list[str]:
    keys = list(space) if isinstance(space, spaces.Dict) else []
    if choices[role] is None:
        return keys
    return [keys[position] for position in choose(keys, role.name.lower(), choices[role], source)]


def _width(space: spaces.Space[Any]) -> int:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return sum(map(_width, space.values() if isinstance(space, spaces.Dict) else space))
    return int(np.prod(space.shape or ()))


def _parts(label: str, values: Any) -> Iterator[tuple[str, Array]]:
    """An episode's arrays as (steps, width), each with the keys that lead to it."""
    if isinstance(values, Mapping):
        for key in sorted(values):
            yield from _parts(f"{label}/{key}", values[key])
    elif isinstance(values, tuple):
        for position, part in enumerate(values):
            yield from _parts(f"{label}/{position}", part)
    else:
        yield label, np.reshape(values, (len(values), -1))
