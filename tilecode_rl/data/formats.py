"""Formats that one call of a library reads. A file's suffix chooses among them."""

import bz2
import contextlib
import gzip
import lzma
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd

from tilecode_rl._checks import import_extra
from tilecode_rl.data import limits
from tilecode_rl.data.arrays import DamageError, read_keys
from tilecode_rl.data.columns import Wanted
from tilecode_rl.data.pairing import Track
from tilecode_rl.storage import DAMAGE

HDF5 = (".hdf5", ".h5")
_PACKED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def open_text(path: Path) -> IO[str]:
    """Open a text file, which its suffix may say is compressed."""
    opener = _PACKED.get(path.suffix.lower(), open)
    return opener(path, "rt", encoding="utf-8-sig", errors="replace")


def check_unpacked(path: Path) -> None:
    """Refuse a compressed file that is damaged or unpacks past the limit, before parsing it."""
    if opener := _PACKED.get(path.suffix.lower()):
        with _intact(path, f"a {path.suffix} file"), opener(path, "rb") as file:
            size = file.seek(limits.MAX_BYTES + 1)
        limits.check_bytes(f"The start of {path}, unpacked,", size)


def frame_reader(path: Path) -> Callable[[Path], pd.DataFrame] | None:
    """The reader for a file's suffix, unless it is CSV or its like."""
    name = Path(path.stem) if path.suffix.lower() in _PACKED else path
    if name.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        return _read_json_lines
    return _read_parquet if path.suffix.lower() in (".parquet", ".pq") else None


def read_datasets_folder(path: Path) -> pd.DataFrame:
    """Read what Hugging Face's `save_to_disk` wrote, as `imitation` does: an episode a row."""
    datasets = import_extra("datasets", "datasets")
    limits.check_bytes(str(path), sum(file.stat().st_size for file in path.glob("*.arrow")))
    with _intact(path, "a folder of datasets"):
        return datasets.load_from_disk(path.resolve()).to_pandas()


def read_hdf5(path: Path, wanted: Wanted) -> list[Track]:
    """Read named arrays, as in D4RL's files."""
    h5py = import_extra("h5py", "hdf5")
    arrays = {}

    def collect(name: str, item: Any) -> None:
        # An external or virtual dataset would read other files of this machine.
        inside = isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual)
        if inside and not name.startswith(("infos/", "metadata/")):
            arrays[name] = item

    def fetch(key: str) -> Any:
        limits.check_bytes(f"Key {key!r} of {path}", arrays[key].nbytes)
        with _intact(path, "HDF5"):
            return arrays[key][()]

    with contextlib.ExitStack() as stack:
        with _intact(path, "HDF5"):
            stack.enter_context(h5py.File(path, "r")).visititems(collect)
        return read_keys(str(path), list(arrays), fetch, wanted)


def _read_json_lines(path: Path) -> pd.DataFrame:
    with open_text(path) as file, _intact(path, "JSON with an object on each line"):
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
def _intact(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, lzma.LZMAError, AttributeError, IndexError) as error:
        raise DamageError(
            f"{path} is truncated, damaged or not {kind} ({error}). Copy or save it again."
        ) from error
