"""The saved format: an .npz of arrays and one JSON header, written atomically, with no pickle."""

import contextlib
import errno
import json
import math
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

PathLike = str | os.PathLike[str]

FORMAT = "tilecode-rl"
FORMAT_VERSION = 3
MAX_MODEL_BYTES = 16 * 2**30
MAX_HEADER_BYTES = 256 * 2**20
_REPACKED_BYTES = 16 * 2**20

# What zipfile, json and NumPy raise on damaged bytes.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    MemoryError,
    OSError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)


@dataclass(frozen=True)
class Saved:
    """A model as its file holds it. Nothing in it is trusted until checked."""

    kind: str
    header: dict[str, Any]
    arrays: dict[str, NDArray[Any]]
    path: Path | None = None  # The file that it was read from.

    def array(
        self, name: str, dtype: DTypeLike, shape: tuple[int | None, ...], *, finite: bool = True
    ) -> NDArray[Any]:
        """Return a finite, C-ordered array of this type and shape; `None` is any length."""
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(
            wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
        )
        if array.dtype != dtype or not fits:
            raise ValueError(
                f"array {name!r} is {array.dtype} {array.shape}, not {np.dtype(dtype)} {shape}"
            )
        if finite and array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError(f"array {name!r} holds NaN or infinity")
        return np.asarray(array, order="C")


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that replaces `path` only once it is whole and on disk."""
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name[:40]}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with naming(path):
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put `path` in the error of a failed write: a full disk's has no name."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def check_replaceable(path: PathLike, kind: str | None = None, *, overwrite: bool = False) -> None:
    """Refuse to write over a file of another kind, unless the user asked for that.

    `kind` is that of the model to be written. `None` is any other output, such as a picture or a
    recording, which may replace any file but a model.
    """
    path = Path(path)
    if overwrite or not path.is_file() or not path.stat().st_size:
        return
    if (found := saved_kind(path)) != kind:
        held = f"a saved {found:.60}" if found else f"something other than a {kind}"
        raise ValueError(
            f"{path} holds {held}, which would be lost. Give another name, or pass --overwrite "
            "(overwrite=True) to replace it."
        )


def saved_kind(path: PathLike) -> str | None:
    """The kind of model that a file holds, or None if it holds none. No array is read."""
    with contextlib.suppress(*DAMAGE), zipfile.ZipFile(path) as archive:
        limit = min(max(Path(path).stat().st_size, _REPACKED_BYTES), MAX_HEADER_BYTES)
        return str(_read_header(archive, limit)["kind"])
    return None


def write_model(path: PathLike, model: Saved) -> None:
    """Save a model at exactly `path`."""
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "kind": model.kind}
    text = json.dumps(header | model.header).encode()
    size = sum(np.asarray(array).nbytes for array in model.arrays.values())
    if size + len(text) >= MAX_MODEL_BYTES or len(text) >= MAX_HEADER_BYTES:
        raise ValueError(
            f"This model could not be opened again: a file holds at most {MAX_MODEL_BYTES >> 30} "
            f"GiB, with {MAX_HEADER_BYTES >> 20} MiB of settings. Use fewer tiles, or hash_size."
        )
    with atomic_write(path) as file:
        np.savez(file, header=np.frombuffer(text, np.uint8), **model.arrays)  # type: ignore[arg-type]


def read_model(path: PathLike) -> Saved:
    """Read a file that `write_model` wrote, in this release or an earlier one."""
    with Path(path).open("rb") as file:
        # Models are not compressed, so a small file that unpacks to a huge one is none of ours.
        allowed = max(os.fstat(file.fileno()).st_size, _REPACKED_BYTES)
        with _intact(path):
            archive = zipfile.ZipFile(file)
            header = _read_header(archive, min(allowed, MAX_HEADER_BYTES))
        _check_version(path, header.pop("format_version", None))
        size = sum(member.file_size for member in archive.infolist())
        with _intact(path):
            if size > min(allowed, MAX_MODEL_BYTES):
                raise ValueError(
                    f"it unpacks to {size:,} bytes; a model is not compressed, and holds at most "
                    f"{MAX_MODEL_BYTES >> 30} GiB"
                )
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            arrays = {name: read_member(archive, name) for name in names if name != "header"}
            return Saved(str(header.pop("kind")), header, arrays, Path(path))


def read_member(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """Read one array of an .npz, allocating no more than the archive declares for it."""
    member = archive.getinfo(f"{name}.npy")
    # Python unpacks the other methods with no bound on memory, and NumPy never writes them.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"array {name!r} is compressed in a way that NumPy does not write")
    with archive.open(member) as file:
        return read_array(file, member.file_size)


def read_array(file: IO[bytes], size: int) -> NDArray[Any]:
    """Read an .npy stream of `size` bytes. Object arrays are refused, never unpickled."""
    npy = np.lib.format
    first = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    if not dtype.hasobject and math.prod(shape) * max(dtype.itemsize, 1) > size:
        raise ValueError(f"an array of shape {shape} does not fit in its {size:,} bytes")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _read_header(archive: zipfile.ZipFile, limit: int) -> dict[str, Any]:
    if "header.npy" in archive.namelist():
        if archive.getinfo("header.npy").file_size > limit:
            raise ValueError("its header is too large")
        header = json.loads(read_member(archive, "header").tobytes())
        if isinstance(header, dict) and header.pop("format", None) == FORMAT:
            return header
    raise ValueError("it has no tilecode-rl header")


def _check_version(path: PathLike, version: Any) -> None:
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"{path} has no valid format version. Use an undamaged copy of the file.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} was saved by a newer tilecode-rl, in format version {version}; this release "
            f"reads versions up to {FORMAT_VERSION}. Upgrade tilecode-rl to open it."
        )


@contextlib.contextmanager
def _intact(path: PathLike) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise ValueError(
            f"{path} is truncated, damaged or not a tilecode-rl model ({error}). "
            "Pass a whole file that save() or the tilecode-rl command wrote."
        ) from error


def new_run_folder(parent: Path, name: str) -> Path:
    """Make `<name>_<n>`, numbered as Stable-Baselines3 numbers its runs."""
    parent.mkdir(parents=True, exist_ok=True)
    suffixes = (folder.name.removeprefix(f"{name}_") for folder in parent.glob(f"{name}_*"))
    number = max((int(suffix) for suffix in suffixes if suffix.isdecimal()), default=0)
    while True:
        number += 1
        with contextlib.suppress(FileExistsError):  # Another run has just taken it.
            (folder := parent / f"{name}_{number}").mkdir()
            return folder
