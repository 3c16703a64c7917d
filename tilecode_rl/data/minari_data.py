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
from tilecode_rl.data.columns import Wanted
from tilecode_rl.data.episodes import Array
from tilecode_rl.data.limits import check_numbers
from tilecode_rl.data.names import Choice, Role, choose
from tilecode_rl.data.outcomes import Outcome
from tilecode_rl.data.pairing import Track
from tilecode_rl.storage import DAMAGE

_OUTCOMES = {
    Outcome.REWARD: "rewards",
    Outcome.TERMINATED: "terminations",
    Outcome.TRUNCATED: "truncations",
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


def read_minari(dataset: Any, wanted: Wanted) -> list[Track]:
    """Read every episode. For a Dict space, `observation=` and `action=` choose among its keys."""
    source = f"Minari dataset {dataset.spec.dataset_id}"
    fields = {Role.OBSERVATION: "observation", Role.ACTION: "action"}
    keys = {
        role: _keys(getattr(dataset, f"{name}_space"), name, wanted[role], source)
        for role, name in fields.items()
    }
    check_numbers(source, int(dataset.total_steps) * _width(dataset.observation_space))
    episodes: dict[Role | Outcome, list[Array]] = defaultdict(list)
    labels: dict[Role, list[str]] = defaultdict(list)
    try:
        for episode in dataset.iterate_episodes():
            for role, name in fields.items():
                values = getattr(episode, f"{name}s")
                chosen = [(key, values[key]) for key in keys[role]] or [("", values)]
                parts = [part for label, each in chosen for part in _parts(label, each)]
                episodes[role].append(np.hstack([columns for _, columns in parts]))
                labels[role] = [label for label, columns in parts for _ in columns.T]
            for outcome, name in _OUTCOMES.items():
                values = np.asarray(getattr(episode, name), np.float64)
                if values.size == len(episodes[Role.ACTION][-1]):
                    episodes[outcome].append(values.ravel())
    except (*DAMAGE, AssertionError) as error:
        raise ValueError(f"{source} is damaged ({error}). Download or save it again.") from error
    seen, done = (array_track(episodes[role], f"{name}s", 2) for role, name in fields.items())
    seen.labels, done.labels = labels[Role.OBSERVATION], labels[Role.ACTION]
    whole = [each for each in _OUTCOMES if len(episodes[each]) == len(episodes[Role.ACTION])]
    done.outcomes = {outcome: np.concatenate(episodes[outcome]) for outcome in whole}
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
        for part in values:
            yield from _parts(label, part)
    else:
        yield label, np.reshape(values, (len(values), -1))
