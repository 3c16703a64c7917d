"""Open a file or folder as a table, an array, named arrays or a Minari dataset."""

import contextlib
import functools
import io
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import pandas as pd
from pandas.io.common import get_handle, infer_compression

from tilecode_rl._checks import import_extra
from tilecode_rl.data import limits
from tilecode_rl.data.frames import LogTable, open_frame
from tilecode_rl.data.log import Note
from tilecode_rl.data.minari_data import open_minari
from tilecode_rl.data.names import listed
from tilecode_rl.data.text import read_text
from tilecode_rl.storage import DAMAGE, read_array, read_member

_LFS_POINTER = b"version https://git-lfs"
_NPY, _ZIP = b"\x93NUMPY", b"PK\x03\x04"
_PICKLES = (".pkl", ".pickle", ".p", ".pt", ".pth", ".joblib")
_PACKED: dict[str, Any] = {"compression": "infer", "is_text": False}


def open_path(path: Path, stack: contextlib.ExitStack, decimal_commas: bool) -> Any:
    """What a path holds. An archive is read key by key, so it stays open as long as `stack`."""
    if (path / "state.json").is_file():
        return open_frame(_read_datasets_folder(path), str(path))
    if path.is_dir() or (not path.exists() and re.search(r"-v\d+$", path.name)):
        return open_minari(path)
    start, suffix = _first_bytes(path), path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return _read_workbook(path)
    if start.startswith(_NPY) or (suffix == ".npy" and not start.startswith(_ZIP)):
        with path.open("rb") as file, _intact(path, "NumPy data"):
            return read_array(file, path.stat().st_size)
    if suffix == ".npz" or (start.startswith(_ZIP) and not _is_zipped_text(path)):
        return _open_npz(path, stack)
    if suffix in (".hdf5", ".h5"):
        return _open_hdf5(path, stack)
    if suffix in (".parquet", ".pq"):
        return open_frame(_read_parquet(path), str(path))
    if infer_compression(path, "infer"):
        _check_unpacked(path)
        suffix = Path(path.stem).suffix.lower()
    if suffix in (".jsonl", ".ndjson", ".json"):
        return open_frame(_read_json_lines(path), str(path))
    return read_text(str(path), functools.partial(_open_text, path), decimal_commas)


class _Archive(Mapping[str, Any]):
    """Named arrays, each of which is read only when it is asked for."""

    def __init__(self, keys: list[str], fetch: Callable[[str], Any]) -> None:
        self._keys, self._fetch = keys, fetch

    def __getitem__(self, key: str) -> Any:
        return self._fetch(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


def _first_bytes(path: Path) -> bytes:
    """Refuse what is no log at all."""
    limits.check_bytes(str(path), path.stat().st_size)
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
    return start


def _is_zipped_text(path: Path) -> bool:
    with _intact(path, "an archive"), zipfile.ZipFile(path) as archive:
        arrays = any(name.endswith(".npy") for name in archive.namelist())
    return path.suffix.lower() == ".zip" and not arrays


def _check_unpacked(path: Path) -> None:
    """Refuse a compressed file that is damaged or unpacks past the limit, before parsing it."""
    size = 0
    with _intact(path, f"one {path.suffix} file"), get_handle(path, "rb", **_PACKED) as packed:
        while size <= limits.MAX_BYTES and (block := packed.handle.read(2**20)):
            size += len(block)
    limits.check_bytes(f"The start of {path}, unpacked,", size)


@contextlib.contextmanager
def _open_text(path: Path) -> Iterator[IO[str]]:
    with get_handle(path, "rb", **_PACKED) as packed:
        yield io.TextIOWrapper(packed.handle, encoding="utf-8-sig", errors="replace")


def _read_workbook(path: Path) -> LogTable:
    """The largest sheet, as text: it may have a title or a row of units, as a CSV file may."""
    with _intact(path, "an Excel workbook"), zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    limits.check_bytes(f"{path}, unpacked,", size)
    with _intact(path, "an Excel workbook"):
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl"
        )
    name = max(sheets, key=lambda each: sheets[each].size)
    text = sheets.pop(name).fillna("#ERROR").to_csv(sep="\t", header=False, index=False)
    table = read_text(f"{path}, sheet {name!r}", lambda: io.StringIO(text, newline=None))
    if others := [each for each, sheet in sheets.items() if sheet.size]:
        cure = "To read another, pass pandas.read_excel(path, sheet), or save it as CSV."
        table.notes.append(Note(f"Sheet {name!r} was read, and not {listed(others)}. {cure}"))
    return table


def _open_npz(path: Path, stack: contextlib.ExitStack) -> _Archive:
    with _intact(path, "NumPy data"):
        archive = stack.enter_context(zipfile.ZipFile(path))
    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    if not members:
        raise ValueError(
            f"{path} is an archive, but empty of NumPy arrays. "
            "Unpack it, or if it is a spreadsheet, save it as .xlsx or CSV."
        )
    limits.check_bytes(f"{path}, unpacked,", sum(member.file_size for member in members))

    def fetch(key: str) -> Any:
        with _intact(f"Key {key!r} of {path}", "NumPy data"):
            return read_member(archive, key)

    return _Archive([member.filename.removesuffix(".npy") for member in members], fetch)


def _open_hdf5(path: Path, stack: contextlib.ExitStack) -> _Archive:
    """D4RL has an array for each key. d3rlpy has one for each key and episode: `actions_7`."""
    h5py = import_extra("h5py", "hdf5")
    arrays: dict[str, Any] = {}

    def collect(name: str, item: Any) -> None:
        # An external or virtual dataset would read other files of this machine.
        inside = isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual)
        if inside and not name.startswith(("infos/", "metadata/")):
            arrays[name] = item

    with _intact(path, "HDF5"):
        stack.enter_context(h5py.File(path, "r")).visititems(collect)
        by_episode = "num_episodes" in arrays and "actions_0" in arrays
        parts = {name: [item] for name, item in arrays.items()}
        if by_episode:
            episodes = range(int(arrays["num_episodes"][()]))
            keys = [name.removesuffix("_0") for name in arrays if re.fullmatch(r"\D+_0", name)]
            parts = {key: [arrays[f"{key}_{each}"] for each in episodes] for key in keys}

    def fetch(key: str) -> Any:
        limits.check_bytes(f"Key {key!r} of {path}", sum(part.nbytes for part in parts[key]))
        with _intact(path, "HDF5"):
            values = [part[()] for part in parts[key]]
        return values if by_episode else values[0]

    return _Archive(list(parts), fetch)


def _read_datasets_folder(path: Path) -> pd.DataFrame:
    """Read what Hugging Face's `save_to_disk` wrote, as `imitation` does: an episode a row."""
    datasets = import_extra("datasets", "datasets")
    limits.check_bytes(str(path), sum(file.stat().st_size for file in path.glob("*.arrow")))
    with _intact(path, "a folder of datasets"):
        return datasets.load_from_disk(path.resolve()).to_pandas()


def _read_json_lines(path: Path) -> pd.DataFrame:
    with _open_text(path) as file, _intact(path, "JSON with an object on each line"):
        frame = pd.read_json(file, lines=True, precise_float=True, dtype=False)
        if 0 in frame and isinstance(frame.iloc[0, 0], dict):
            raise ValueError("it is one list of objects")
    return frame.set_axis(range(1, len(frame) + 1))  # Errors name a row by its label.


def _read_parquet(path: Path) -> pd.DataFrame:
    parquet = import_extra("pyarrow.parquet", "parquet")
    with _intact(path, "Parquet"):
        metadata = parquet.read_metadata(path)
    limits.check_numbers(str(path), metadata.num_rows * metadata.num_columns)
    with _intact(path, "Parquet"):
        return pd.read_parquet(path)


@contextlib.contextmanager
def _intact(source: Path | str, kind: str) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, lzma.LZMAError, tarfile.TarError, AttributeError, IndexError) as error:
        if "allow_pickle" in str(error):
            raise ValueError(
                f"{source} is an object array. It stays unread, since its pickle could run any "
                "code. Save plain arrays of numbers, joining the episodes with np.concatenate."
            ) from None
        raise ValueError(
            f"{source} is truncated, damaged or not {kind} ({error}). Copy or save it again."
        ) from error
