"""DataFrames, whose rows may be steps or whole episodes."""

from typing import Any

import numpy as np
import pandas as pd

from tilecode_rl.data.cells import unnest
from tilecode_rl.data.columns import Table, frame_table
from tilecode_rl.data.names import Role, roles_of
from tilecode_rl.data.outcomes import Outcome, find_outcomes


def open_frame(frame: pd.DataFrame, source: str) -> Table | dict[str, list[Any]]:
    """A table of steps; or, if each row is an episode, each column's list of episodes."""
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
    seen, done = (frame.iloc[:, roles.index(role)] for role in (Role.OBSERVATION, Role.ACTION))
    if not (all(map(_is_list, done)) and all(map(_is_list, seen))):
        return False
    n_seen, n_done = (np.array(list(map(len, column))) for column in (seen, done))
    if not (np.isin(n_seen - n_done, (0, 1)).all() and n_done.all()):
        return False
    # A step's two vectors may have such lengths too, but never lengths that vary.
    if np.ptp(n_done):
        return True
    reward = find_outcomes(dict(enumerate(names)))[0].get(Outcome.REWARD)
    if reward is not None and _is_list(frame.iloc[0, reward]):
        return len(frame.iloc[0, reward]) == n_done[0] > 1
    return _is_list(seen.iloc[0][0]) and n_done[0] > 1 and Role.STEP not in roles


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list) or (isinstance(cell, np.ndarray) and cell.ndim > 0)
