"""Tables of steps, and DataFrames, whose rows may be steps or whole episodes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from tilecode_rl.data.cells import unnest
from tilecode_rl.data.episodes import Mask
from tilecode_rl.data.limits import check_columns
from tilecode_rl.data.log import Note
from tilecode_rl.data.names import Role, roles_of


@dataclass
class LogTable:
    """Rows that arrive in chunks, so that only the columns in use are ever held whole."""

    source: str
    header: list[str] | None
    first: pd.DataFrame
    locate: Callable[[Any], str]  # from a row's label
    rest: Iterable[pd.DataFrame] = ()
    by_line: bool = False  # Rows are labelled by their lines, and blank lines were skipped.
    starts: Mask | None = None
    decimal: str = "."
    notes: list[Note] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        """The header, or else the columns' positions."""
        return self.header or [str(position) for position in range(self.first.shape[1])]


def frame_table(frame: pd.DataFrame, source: str) -> LogTable:
    """A DataFrame as a table. An index of times, or a named one, counts as columns."""
    check_columns(source, frame.shape[1])
    labels = frame.index
    if any(labels.names) or isinstance(labels, pd.DatetimeIndex | pd.TimedeltaIndex):
        frame = frame.reset_index(allow_duplicates=True).set_axis(labels)
    header = [str(name) for name in frame.columns]
    return LogTable(source, header, frame, lambda label: f"row {label} of {source}")


def open_frame(frame: pd.DataFrame, source: str) -> LogTable | dict[str, list[Any]]:
    """A table of steps; or, if each row is an episode or a batch, each column's list of them."""
    frame = _spread_dicts(frame)
    if not _holds_episodes(frame):
        return frame_table(frame, source)
    return {str(name): list(map(unnest, column)) for name, column in frame.items()}


def _spread_dicts(frame: pd.DataFrame) -> pd.DataFrame:
    """Give each key of a Dict observation or action its own column, such as `obs.goal`."""
    names = list(map(str, frame.columns))
    parts = []
    for position, role in enumerate(roles_of(names) if len(frame) else ()):
        column = frame.iloc[:, position]
        if role in (Role.OBSERVATION, Role.ACTION, Role.NEXT) and isinstance(column.iloc[0], dict):
            cells = [cell if isinstance(cell, dict) else {} for cell in column]
            column = (
                pd.json_normalize(cells).add_prefix(f"{names[position]}.").set_axis(frame.index)
            )
        parts.append(column)
    spread = any(isinstance(part, pd.DataFrame) for part in parts)
    return pd.concat(parts, axis=1) if spread else frame


def _holds_episodes(frame: pd.DataFrame) -> bool:
    """Whether each row has a list of actions, and as many observations or one more."""
    names = list(map(str, frame.columns))
    roles = roles_of(names)
    if Role.OBSERVATION not in roles or Role.ACTION not in roles or not len(frame):
        return False
    obs, acts = (frame.iloc[:, roles.index(role)] for role in (Role.OBSERVATION, Role.ACTION))
    if not (all(map(_is_list, acts)) and all(map(_is_list, obs))):
        return False
    n_obs, n_acts = (np.array(list(map(len, column))) for column in (obs, acts))
    if not (np.isin(n_obs - n_acts, (0, 1)).all() and n_acts.all()):
        return False
    # A step's two vectors may have such lengths too, but never lengths that vary.
    if np.ptp(n_acts):
        return True
    if Role.REWARD in roles and _is_list(rewards := frame.iloc[0, roles.index(Role.REWARD)]):
        return len(rewards) == n_acts[0] > 1
    return _is_list(obs.iloc[0][0]) and n_acts[0] > 1 and Role.CLOCK not in roles


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list) or (isinstance(cell, np.ndarray) and cell.ndim > 0)
