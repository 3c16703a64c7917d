"""Read Minari datasets."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from tilecode_rl._checks import import_extra, missing_extra
from tilecode_rl.data.arrays import array_track
from tilecode_rl.data.episodes import Array
from tilecode_rl.data.limits import check_numbers
from tilecode_rl.data.log import Track, column_names
from tilecode_rl.data.names import SIGNALS, Choice, Choices, Role, choose
from tilecode_rl.storage import DAMAGE

_OUTCOMES = {
    Role.REWARD: "rewards",
    Role.TERMINATED: "terminations",
    Role.TRUNCATED: "truncations",
}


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


def read_minari(dataset: Any, choices: Choices) -> list[Track]:
    """Read every episode. For a Dict space, `observation=` and `action=` choose among its keys."""
    source = f"Minari dataset {dataset.spec.dataset_id}"
    if any(choice is not None for role, choice in choices.items() if role not in SIGNALS):
        raise ValueError(f"{source} marks its own rewards and episodes. Leave those options out.")
    fields = {Role.OBSERVATION: "observation", Role.ACTION: "action"}
    keys = {
        role: _keys(getattr(dataset, f"{name}_space"), name, choices[role], source)
        for role, name in fields.items()
    }
    check_numbers(source, int(dataset.total_steps) * _width(dataset.observation_space))
    episodes: dict[Role, list[Array]] = defaultdict(list)
    names: dict[Role, list[str]] = {}
    try:
        for episode in dataset.iterate_episodes():
            for role, name in fields.items():
                values = getattr(episode, f"{name}s")
                chosen = [(key, values[key]) for key in keys[role]] or [(f"{name}s", values)]
                parts = [part for label, each in chosen for part in _parts(label, each)]
                episodes[role].append(np.hstack([columns for _, columns in parts]))
                names[role] = column_names((label, part.shape[1]) for label, part in parts)
            for outcome, name in _OUTCOMES.items():
                episodes[outcome].append(np.ravel(getattr(episode, name)).astype(np.float64))
    except (*DAMAGE, AssertionError) as error:
        raise ValueError(f"{source} is damaged ({error}). Download or save it again.") from error
    seen, done = (array_track(episodes[role], f"{name}s", 2) for role, name in fields.items())
    seen.names, done.names = names[Role.OBSERVATION], names[Role.ACTION]
    for outcome, name in _OUTCOMES.items():
        done.beside[outcome] = [np.concatenate(episodes[outcome])]
        if len(done.beside[outcome][0]) != len(done.values):
            raise ValueError(f"{source} is damaged: its {name} are not one for each action.")
    return [seen, done]


def _cannot_open(path: Path, error: BaseException) -> ValueError:
    return ValueError(f"Cannot open {path} as a file or a Minari dataset: {error}")


def _keys(space: spaces.Space[Any], option: str, choice: Choice, source: str) -> list[str]:
    keys = list(space) if isinstance(space, spaces.Dict) else []
    if choice is None:
        return keys
    return [keys[position] for position in choose(keys, option, choice, source)]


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
