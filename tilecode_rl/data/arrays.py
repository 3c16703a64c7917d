"""Read arrays: a table, named arrays, or one array for each episode."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tilecode_rl.data.columns import Table, Wanted, frame_table, outcome_columns
from tilecode_rl.data.episodes import Array, find_order, find_starts, starts_of
from tilecode_rl.data.limits import check_columns, check_numbers
from tilecode_rl.data.names import Role, ambiguous, choose, listed, roles_of
from tilecode_rl.data.outcomes import Outcome
from tilecode_rl.data.pairing import Track
from tilecode_rl.data.tables import read_table

_MARKS = (Role.EPISODE, Role.STREAM, Role.START, Role.STEP, Role.DONE, Role.NEXT)
_LENGTHS = ("episode_lengths", "ep_lens", "traj_lengths", "lengths")


class DamageError(ValueError):
    """Unlike a key that is of no use, damage is never passed over."""


def read_mapping(arrays: Mapping[Any, Any], wanted: Wanted) -> list[Track]:
    """Read a dict of arrays, or what `np.load` returns for an .npz."""
    keys = {str(key): key for key in arrays}
    return read_keys("the mapping", list(keys), lambda key: arrays[keys[key]], wanted)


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


def read_keys(
    source: str, keys: list[str], fetch: Callable[[str], Any], wanted: Wanted
) -> list[Track]:
    """Read named arrays, fetching only those in use."""
    check_columns(source, len(keys))
    roles, fetch = roles_of(keys), functools.cache(fetch)
    if len(keys) == 1 and roles[0] not in wanted:
        return read_table(array_table(fetch(keys[0]), source), wanted)
    chosen = {}
    for role, choice in wanted.items():
        if choice is not None:
            chosen[role] = choose(keys, role.name.lower(), choice, source)
        elif roles.count(role) == 1:
            chosen[role] = [roles.index(role)]
        else:
            raise ambiguous(source, role.name.lower(), "key", keys)
    groups = [[keys[position] for position in positions] for positions in chosen.values()]
    arrays, labels = zip(*(_side_by_side(group, fetch) for group in groups), strict=True)
    names = list(map(listed, groups))
    if len(wanted) == 1:
        tracks = [array_track(arrays[0], names[0], per_episode=3)]
    else:
        tracks = array_tracks(arrays[0], arrays[1], names)
    for track, each in zip(tracks, labels, strict=True):
        track.labels = each
    if tracks[0].starts is None:
        _mark_episodes(tracks, dict(zip(keys, roles, strict=True)), fetch)
    led_to, tracks[0].notes = outcome_columns(keys, roles, chosen)
    for outcome, positions in led_to.items():
        with _if_of_use():
            _add_outcome(tracks, outcome, _side_by_side([keys[p] for p in positions], fetch)[0])
    return tracks


def _side_by_side(keys: list[str], fetch: Callable[[str], Any]) -> tuple[Any, list[str]]:
    """These keys as one array, and where there are several, the key behind each column."""
    if len(keys) == 1:
        return fetch(keys[0]), []
    tracks = [array_track(fetch(key), key, None) for key in keys]
    parts = [track.values for track in tracks]
    if len({len(part) for part in parts}) > 1:
        raise ValueError(f"The lengths of {listed(keys)} do not pair: {list(map(len, parts))}.")
    labels = [key for key, part in zip(keys, parts, strict=True) for _ in range(part.shape[1])]
    return np.hstack(parts), labels


def _add_outcome(tracks: list[Track], outcome: Outcome, data: Any) -> None:
    """Give an outcome to the track that is as long as it is. A flag may be one an episode."""
    values = array_track(data, outcome.name, None).values
    shape = (-1, tracks[0].values.shape[1]) if outcome is Outcome.NEXT else (-1,)
    values = values.reshape(shape)
    for track in reversed(tracks):
        if len(values) == len(track.values):
            track.outcomes[outcome] = values
            return
    starts = tracks[-1].starts
    is_flag = outcome in (Outcome.DONE, Outcome.TERMINATED, Outcome.TRUNCATED)
    if is_flag and starts is not None and len(values) == starts.sum():
        tracks[-1].outcomes[outcome] = np.roll(starts, -1) * values[starts.cumsum() - 1]
    elif outcome is Outcome.REWARD:
        counts = f"{len(values):,} for {len(tracks[-1].values):,} actions"
        tracks[0].notes.append(f"No rewards were read: there are {counts}.")


@contextlib.contextmanager
def _if_of_use() -> Iterator[None]:
    """Pass over a key that holds no numbers, or not as many as it should."""
    try:
        yield
    except DamageError:
        raise
    except ValueError:
        pass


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
        except DamageError:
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
    tracks[0].order = find_order(marks[len(tracks[0].values)], tracks[0].starts)
