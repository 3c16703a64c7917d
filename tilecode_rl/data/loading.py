"""Read a log from whichever kind of source holds it."""

import contextlib
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from tilecode_rl.data.arrays import array_signals, array_table
from tilecode_rl.data.files import open_path
from tilecode_rl.data.frames import LogTable, open_frame
from tilecode_rl.data.keys import read_keys
from tilecode_rl.data.log import Log, RawSignal, join
from tilecode_rl.data.minari_data import read_minari
from tilecode_rl.data.names import SIGNALS, Choice, Choices, Role, choose
from tilecode_rl.data.pairing import Demonstrations, pair
from tilecode_rl.data.tables import read_table


def load_demonstrations(
    source: Any,
    *,
    observation: Choice = None,
    action: Choice = None,
    reward: Choice = None,
    terminated: Choice = None,
    truncated: Choice = None,
    episode: Choice = None,
    state_after_action: bool = False,
) -> Demonstrations:
    """Read a log, and pair each action with the observation that it answered.

    An unreadable row is left out. That, and any assumption that may change what is learned, is
    a warning.

    Args:
        source: A CSV, TSV, Excel, JSON lines, Parquet, HDF5, .npz or .npy file; a pair
            `(observations, actions)` of files or arrays; a DataFrame, a dict of arrays or one
            array; a Minari dataset, its folder or its id; or a folder that `imitation` saved.
            A table without names has the action in its last column.
        observation, action, reward, terminated, truncated, episode: The columns or keys to read,
            by name or position, where the usual names do not settle it. Several rewards are
            added up. For the last four, "" says that the log has none.
        state_after_action: Each row holds the state that its action led to, so the action that
            answered this state is in the next row.

    Raises:
        ValueError: The source is ambiguous, unreadable, damaged or larger than 2 GiB.
    """
    choices = {
        Role.OBSERVATION: observation,
        Role.ACTION: action,
        Role.REWARD: reward,
        Role.TERMINATED: terminated,
        Role.TRUNCATED: truncated,
        Role.EPISODE: episode,
    }
    demos, notes = pair(read_log(source, choices), state_after_action)
    for note in notes:
        if note.warns:
            warnings.warn(note.text, stacklevel=2)
    return demos


def read_log(source: Any, choices: Choices) -> Log:
    """A source's named numeric columns, with its rows in time order and its gaps marked.

    `source` and each role's choice are as for `load_demonstrations`.
    """
    choices = dict.fromkeys(SIGNALS) | dict(choices)
    with contextlib.ExitStack() as stack:
        if isinstance(source, tuple | list) and len(source) == 2:
            return join(*_read_two(source[0], source[1], choices, stack))
        return join(*_read(_open(source, stack), _name(source, "the arrays"), choices))


def _read_two(
    observations: Any, actions: Any, choices: Choices, stack: contextlib.ExitStack
) -> list[RawSignal]:
    first = _open(observations, stack)
    second = _open(actions, stack, isinstance(first, LogTable) and first.decimal == ",")
    names = [_name(observations, "observations"), _name(actions, "actions")]
    plain = not any(isinstance(part, LogTable | Mapping) for part in (first, second))
    if plain and all(choice is None for choice in choices.values()):
        return array_signals(first, second, names)
    # Any other role is looked for beside the actions, and else beside the observations.
    late = {role for role in choices.keys() - SIGNALS if _has(second, choices[role])}
    of_obs: Choices = {
        r: "" if r in late else c for r, c in choices.items() if r is not Role.ACTION
    }
    of_acts = {
        r: c if r in late or c is None else "" for r, c in choices.items() if r not in SIGNALS
    }
    (obs,) = _read(first, names[0], of_obs)
    (acts,) = _read(second, names[1], of_acts | {Role.ACTION: choices[Role.ACTION]})
    inputs, outputs = ({name.partition("[")[0] for name in each.names} for each in (obs, acts))
    if _names_in(first) == _names_in(second) != [] and inputs.isdisjoint(outputs):
        raise ValueError(
            "The two sources have the same columns, so they are two logs, and one's actions did "
            "not answer the other's observations. Join them into one table."
        )
    if len(acts.values) == len(obs.values) + 1 and _headed_by_zero(first, second, acts):
        acts.values = acts.values[1:]
    return [obs, acts]


def _names_in(opened: Any) -> list[str]:
    if isinstance(opened, LogTable):
        return opened.names
    return list(map(str, opened)) if isinstance(opened, Mapping) else []


def _has(opened: Any, choice: Choice) -> bool:
    try:
        return choice is not None and bool(choose(_names_in(opened), "", choice, ""))
    except ValueError:
        return False


def _headed_by_zero(observations: Any, actions: Any, acts: RawSignal) -> bool:
    """pandas heads an unnamed column with `0`, which only the other file tells from an action."""
    if not (isinstance(observations, LogTable) and isinstance(actions, LogTable)):
        return False
    numbered = "".join(observations.header or ()).isdecimal()
    return numbered and actions.header is None and acts.values[0].tolist() == [0]


def _read(opened: Any, name: str, choices: Choices) -> list[RawSignal]:
    if isinstance(opened, Mapping):
        return read_keys(name, opened, choices)
    if hasattr(opened, "iterate_episodes") and choices.keys() >= set(SIGNALS):
        return read_minari(opened, choices)
    return read_table(
        opened if isinstance(opened, LogTable) else array_table(opened, name), choices
    )


def _open(source: Any, stack: contextlib.ExitStack, decimal_commas: bool = False) -> Any:
    """A table, an array, named arrays or a Minari dataset."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return open_frame(pd.DataFrame(source), "the DataFrame")
    if isinstance(source, str | os.PathLike):
        return open_path(Path(source).expanduser(), stack, decimal_commas)
    return source


def _name(source: Any, default: str) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else default
