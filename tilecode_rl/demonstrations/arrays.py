"""Read NumPy files and arrays: a table, named arrays, or one array for each episode."""

import contextlib
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tilecode_rl.demonstrations.limits import check_bytes, check_columns, check_numbers
from tilecode_rl.demonstrations.names import Role, ambiguous, choose, listed, roles_of
from tilecode_rl.demonstrations.pairing import Array, Track, find_starts, starts_of
from tilecode_rl.demonstrations.tables import Table, Wanted, frame_table, read_table
from tilecode_rl.storage import DAMAGE, read_array, read_member

_MARKS = (Role.EPISODE, Role.START, Role.STEP, Role.DONE, Role.NEXT)
_LENGTHS = ("episode_lengths", "ep_lens", "traj_lengths", "lengths")


class _DamageError(ValueError):
    """Unlike a key that is of no use, damage is never passed over."""


def read_npy(path: Path) -> Array:
    """Read one array, and never an object array."""
    with path.open("rb") as file, _intact(str(path)):
        return read_array(file, path.stat().st_size)


def read_npz(path: Path, wanted: Wanted) -> list[Track]:
    """Read the keys in use, once the archive's declared sizes for them are within the limit."""
    with path.open("rb") as file:
        with _intact(str(path)):
            archive = zipfile.ZipFile(file)
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        sizes = {member.filename.removesuffix(".npy"): member.file_size for member in members}
        if not sizes:
            raise ValueError(
                f"{path} is an archive, but empty of NumPy arrays. "
                "Unpack it, or if it is a spreadsheet, save it as CSV."
            )
        check_bytes(f"{path}, unpacked,", sum(sizes.values()))

        def fetch(key: str) -> Array:
            with _intact(f"Key {key!r} of {path}"):
                return read_member(archive, key)

        return _read_keys(str(path), list(sizes), fetch, wanted)


def read_mapping(arrays: Mapping[Any, Any], wanted: Wanted) -> list[Track]:
    """Read a dict of arrays, or what `np.load` returns for an .npz."""
    keys = {str(key): key for key in arrays}
    return _read_keys("the mapping", list(keys), lambda key: arrays[keys[key]], wanted)


def array_table(data: Any, source: str) -> Table:
    """A table of (steps, columns), or of (episodes, steps, columns)."""
    if isinstance(data, np.ndarray) and data.dtype.names and data.ndim == 1:
        check_numbers(source, data.nbytes // 4)
        return frame_table(pd.DataFrame({key: data[key].tolist() for key in data.dtype.names}))
    track = array_track(data, source, per_episode=3)

    def locate(label: int, row: int | None = None) -> str:
        return track.locate(label)

    chunks = iter([pd.DataFrame(track.values, copy=False)])
    return Table(source, None, chunks, locate, blank_rows=False, starts=track.starts)


def array_tracks(observations: Any, actions: Any, names: Sequence[str]) -> list[Track]:
    """Read two arrays, whose first axis is the episode if both have the axes for that."""
    seen, done = _as_numbers(observations, names[0]), _as_numbers(actions, names[1])
    stacked = isinstance(seen, list) or isinstance(done, list)
    if not isinstance(seen, list) and not isinstance(done, list):
        stacked = seen.ndim > 2 and done.ndim > 1 and seen.shape[1] - done.shape[1] in (0, 1)
    return [
        array_track(data, name, per_episode=2 if stacked else None)
        for data, name in zip((seen, done), names, strict=True)
    ]


def array_track(data: Any, name: str, per_episode: int | None) -> Track:
    """One row a step. With `per_episode` axes or more, the first of them is the episode."""
    data = _as_numbers(data, name)
    starts = None
    if isinstance(data, list):
        if len({episode.shape[1:] for episode in data}) > 1:
            raise ValueError(f"The episodes in {name} differ in width. Give every step one width.")
        starts, data = starts_of([len(episode) for episode in data]), np.concatenate(data)
    elif per_episode is not None and data.ndim >= per_episode and data.size:
        # (steps, 1, width) is how a vector environment of one hands out its steps.
        starts = starts_of(np.full(len(data), data.shape[1])) if data.shape[1] > 1 else None
        data = data.reshape(-1, *data.shape[2:])
    if not data.size:
        raise ValueError(f"{name} is empty: its shape is {data.shape}.")
    check_numbers(name, data.size)
    check_columns(name, data.size // len(data))
    values = data.reshape(len(data), -1)
    if values.dtype != np.float32:
        values = values.astype(np.float64, copy=False)

    def locate(row: int) -> str:
        place = f"row {row} of {name}"
        if starts is not None:
            firsts = np.flatnonzero(starts[: row + 1])
            place += f", episode {len(firsts) - 1}, step {row - firsts[-1]}"
        return f"{place} (counting from 0)"

    return Track(values, [name], locate, starts)


def _as_numbers(data: Any, name: str) -> Array | list[Array]:
    """An array, or a list of them where the episodes differ in length."""
    try:
        episodes = [np.asarray(data)]
    except ValueError:
        try:
            episodes = [np.asarray(episode) for episode in data]
        except ValueError:
            raise ValueError(f"The steps in {name} differ in width. Give all one width.") from None
    for episode in episodes:
        if episode.dtype.kind not in "biuf" or not episode.ndim:
            raise ValueError(
                f"{name} must be an array of numbers with a row for each step, "
                f"not {episode.dtype} of shape {episode.shape}."
            )
    return episodes if len(episodes) > 1 else episodes[0]


def _read_keys(
    source: str, keys: list[str], fetch: Callable[[str], Any], wanted: Wanted
) -> list[Track]:
    check_columns(source, len(keys))
    roles = roles_of(keys)
    if len(keys) == 1 and roles[0] not in wanted:
        return read_table(array_table(fetch(keys[0]), source), wanted)
    names, arrays = [], []
    for role, choice in wanted.items():
        option = role.name.lower()
        if choice is not None:
            chosen = [keys[position] for position in choose(keys, option, choice, source)]
        elif roles.count(role) == 1:
            chosen = [keys[roles.index(role)]]
        else:
            raise ambiguous(source, option, "key", keys)
        names.append(listed(chosen))
        arrays.append(_side_by_side([fetch(key) for key in chosen], chosen))
    if len(wanted) == 1:
        tracks = [array_track(arrays[0], names[0], per_episode=3)]
    else:
        tracks = array_tracks(arrays[0], arrays[1], names)
    if tracks[0].starts is None:
        _mark_episodes(tracks, dict(zip(keys, roles, strict=True)), fetch)
    return tracks


def _side_by_side(arrays: list[Any], keys: list[str]) -> Any:
    if len(arrays) == 1:
        return arrays[0]
    parts = [array_track(data, key, None).values for data, key in zip(arrays, keys, strict=True)]
    if len({len(part) for part in parts}) > 1:
        raise ValueError(f"The lengths of {listed(keys)} do not pair: {list(map(len, parts))}.")
    return np.hstack(parts)


def _mark_episodes(
    tracks: list[Track], roles: dict[str, Role], fetch: Callable[[str], Any]
) -> None:
    """Give each track the episode marks that are as long as it is."""
    total = len(tracks[-1].values)
    marks: dict[int, dict[Role, list[Array]]] = defaultdict(lambda: defaultdict(list))
    for key, role in roles.items():
        if role not in _MARKS and key.lower() not in ("indices", *_LENGTHS):
            continue
        try:
            values = array_track(fetch(key), key, None).values
        except _DamageError:
            raise
        except ValueError:
            if key.lower() == "indices" and len(tracks[0].values) == total + 1:
                tracks[-1].starts = starts_of([total])  # imitation's layout, with one episode
            continue  # Marks that are not numbers leave the episodes unknown.
        if role in _MARKS:
            marks[len(values)][role].append(values if role is Role.NEXT else values[:, 0])
            continue
        counts = values[:, 0].astype(np.float64).clip(0, total + 1)
        lengths = counts if key.lower() in _LENGTHS else np.diff([0, *counts, total])
        if (lengths > 0).all() and (lengths == lengths.round()).all() and lengths.sum() == total:
            tracks[-1].starts = starts_of(lengths)
            return
    for track in tracks:
        if track.starts is None:
            track.starts = find_starts(marks[len(track.values)], tracks[0].values)


@contextlib.contextmanager
def _intact(source: str) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        if "allow_pickle" in str(error):
            raise ValueError(
                f"{source} is an object array. It stays unread, since its pickle could run any "
                "code. Save plain arrays of numbers, joining the episodes with np.concatenate."
            ) from None
        raise _DamageError(
            f"{source} is truncated, damaged or not NumPy data ({error}). Copy or save it again."
        ) from error
