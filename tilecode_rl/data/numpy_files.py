"""Read .npy and .npz files, with no pickle."""

import contextlib
import zipfile
from collections.abc import Iterator
from pathlib import Path

from tilecode_rl.data.arrays import DamageError, read_keys
from tilecode_rl.data.columns import Wanted
from tilecode_rl.data.episodes import Array
from tilecode_rl.data.limits import check_bytes
from tilecode_rl.data.pairing import Track
from tilecode_rl.storage import DAMAGE, read_array, read_member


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

        return read_keys(str(path), list(sizes), fetch, wanted)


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
        raise DamageError(
            f"{source} is truncated, damaged or not NumPy data ({error}). Copy or save it again."
        ) from error
