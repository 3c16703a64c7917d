"""Read demonstrations from whichever kind of source holds them."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from tilecode_rl.data import formats
from tilecode_rl.data.arrays import array_table, array_tracks, read_mapping
from tilecode_rl.data.columns import Table, Wanted
from tilecode_rl.data.frames import open_frame
from tilecode_rl.data.limits import check_bytes
from tilecode_rl.data.minari_data import open_minari, read_minari
from tilecode_rl.data.names import Choice, Role
from tilecode_rl.data.numpy_files import read_npy, read_npz
from tilecode_rl.data.pairing import Demonstrations, Track, pair
from tilecode_rl.data.tables import read_table
from tilecode_rl.data.text import read_text

_LFS_POINTER = b"version https://git-lfs"
_NPY, _ZIP = b"\x93NUMPY", b"PK\x03\x04"
_PICKLES = (".pkl", ".pickle", ".p", ".pt", ".pth", ".joblib")


def load_demonstrations(
    source: Any,
    *,
    observation: Choice = None,
    action: Choice = None,
    state_after_action: bool = False,
) -> Demonstrations:
    """Read a recording, and pair each action with the observation that it answered.

    Args:
        source: A CSV, TSV, JSON lines, Parquet, HDF5, .npz or .npy file; a pair
            `(observations, actions)` of files or arrays; a DataFrame, a dict of arrays or one
            array; a Minari dataset, its folder or its id; or a folder that `imitation` saved.
            A table without names has the action in its last column.
        observation, action: The columns or keys to read, by name or position, where the usual
            names do not settle it.
        state_after_action: Each row holds the state that its action led to, so the action that
            answered this state is in the next row.

    Raises:
        ValueError: The source is ambiguous, incomplete, damaged or larger than 2 GiB.
    """
    wanted: Wanted = {Role.OBSERVATION: observation, Role.ACTION: action}
    if isinstance(source, tuple | list) and len(source) == 2:
        seen, done = _read_two(source[0], source[1], wanted)
    else:
        seen, done = _read(_open(source), _name(source, "the array"), wanted)
    return pair(seen, done, state_after_action)


def _read_two(observations: Any, actions: Any, wanted: Wanted) -> list[Track]:
    first = _open(observations)
    opened = [first, _open(actions, isinstance(first, Table) and first.decimal_commas)]
    names = [_name(observations, "observations"), _name(actions, "actions")]
    plain = not any(isinstance(part, Table | Path | Mapping) for part in opened)
    if plain and all(choice is None for choice in wanted.values()):
        return array_tracks(opened[0], opened[1], names)
    seen, done = (
        _read(part, name, {role: choice})[0]
        for part, name, (role, choice) in zip(opened, names, wanted.items(), strict=True)
    )
    if len(done.values) == len(seen.values) + 1 and _headed_by_zero(first, opened[1], done):
        locate = done.locate
        done = replace(done, values=done.values[1:], locate=lambda row: locate(row + 1))
    return [seen, done]


def _headed_by_zero(observations: Any, actions: Any, done: Track) -> bool:
    """pandas heads an unnamed column with `0`, which only the other file tells from an action."""
    if not (isinstance(observations, Table) and isinstance(actions, Table)):
        return False
    numbered = "".join(observations.header or ()).isdecimal()
    return numbered and actions.header is None and done.values[0].tolist() == [0]


def _read(opened: Any, name: str, wanted: Wanted) -> list[Track]:
    if isinstance(opened, Path):
        is_hdf5 = opened.suffix.lower() in formats.HDF5
        return formats.read_hdf5(opened, wanted) if is_hdf5 else read_npz(opened, wanted)
    if isinstance(opened, Mapping):
        return read_mapping(opened, wanted)
    if hasattr(opened, "iterate_episodes") and len(wanted) == 2:
        return read_minari(opened, wanted)
    return read_table(opened if isinstance(opened, Table) else array_table(opened, name), wanted)


def _open(source: Any, decimal_commas: bool = False) -> Any:
    """A table, an array or a dataset. An archive stays a path, since it is read key by key."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return open_frame(pd.DataFrame(source), "the DataFrame")
    if not isinstance(source, str | os.PathLike):
        return source
    path = Path(source).expanduser()
    if (path / "state.json").is_file():
        return open_frame(formats.read_datasets_folder(path), str(path))
    if path.is_dir() or (not path.exists() and re.search(r"-v\d+$", path.name)):
        return open_minari(path)
    check_bytes(str(path), path.stat().st_size)
    if not path.is_file():
        raise ValueError(f"{path} is not a regular file. Save the demonstrations to one first.")
    with path.open("rb") as file:
        start = file.read(len(_LFS_POINTER))
    if not start:
        raise ValueError(f"{path} is empty.")
    if start == _LFS_POINTER:
        raise ValueError(
            f"{path} is a Git LFS pointer, not the data. "
            "Run `git lfs pull` in its repository, or download the file itself."
        )
    if path.suffix.lower() in _PICKLES:
        raise ValueError(
            f"{path} is a pickle. It stays unread, since it could run any code. If you trust it, "
            "load it yourself and pass load_demonstrations its (observations, actions)."
        )
    if start.startswith(_NPY) or (path.suffix.lower() == ".npy" and not start.startswith(_ZIP)):
        return read_npy(path)
    if start.startswith(_ZIP) or path.suffix.lower() in (".npz", *formats.HDF5):
        return path
    formats.check_unpacked(path)
    if read_frame := formats.frame_reader(path):
        return open_frame(read_frame(path), str(path))
    return read_text(path, decimal_commas)


def _name(source: Any, default: str) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else default
