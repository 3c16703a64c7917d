"""Read plain arrays: a table, or a row for each step, or an array for each episode."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tilecode_rl.data.episodes import Array, starts_of
from tilecode_rl.data.frames import LogTable, frame_table
from tilecode_rl.data.limits import check_columns, check_numbers
from tilecode_rl.data.log import RawSignal, column_names


def array_table(data: Any, source: str) -> LogTable:
    """A table of (steps, columns), or of (episodes, steps, columns)."""
    if isinstance(data, np.ndarray) and data.dtype.names and data.ndim == 1:
        check_numbers(source, data.nbytes // 4)
        columns = {key: data[key].tolist() for key in data.dtype.names}
        return frame_table(pd.DataFrame(columns), source)
    signal = array_signal(data, source, per_episode=3)
    frame = pd.DataFrame(signal.values, copy=False)
    return LogTable(source, None, frame, signal.locate, starts=signal.starts)


def array_signals(observations: Any, actions: Any, names: Sequence[str]) -> list[RawSignal]:
    """Read two arrays, whose first axis is the episode if both have the axes for that."""
    obs, acts = _as_numbers(observations, names[0]), _as_numbers(actions, names[1])
    stacked = isinstance(obs, list) or isinstance(acts, list)
    if not isinstance(obs, list) and not isinstance(acts, list):
        stacked = obs.ndim > 2 and acts.ndim > 1 and obs.shape[1] - acts.shape[1] in (0, 1)
    return [
        array_signal(data, name, per_episode=2 if stacked else None)
        for data, name in zip((obs, acts), names, strict=True)
    ]


def array_signal(data: Any, name: str, per_episode: int | None) -> RawSignal:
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

    return RawSignal(values, column_names([(name, values.shape[1])]), locate, starts)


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
                f"not {episode.dtype} of shape {episode.shape}. Put any other log, or several, "
                "into one file or DataFrame."
            )
    return episodes if len(episodes) > 1 else episodes[0]
