"""How large a recording may be."""

MAX_BYTES = 2 * 2**30
MAX_NUMBERS = MAX_BYTES // 8
MAX_COLUMNS = 4096

_CURE = "Use a part of the recording: a clone seldom gains from more than a million pairs."


def check_bytes(source: str, size: int) -> None:
    """Refuse a file, or an archive's declared contents, past the limit."""
    if size > MAX_BYTES:
        raise ValueError(
            f"{source} is too large: it holds {size / 2**30:,.1f} GiB, and the size limit is "
            f"{MAX_BYTES / 2**30:g} GiB. {_CURE}"
        )


def check_numbers(source: str, count: int) -> None:
    """Refuse values that would pass the limit once they are 8 bytes each."""
    if count > MAX_NUMBERS:
        raise ValueError(
            f"{source} is too large: the size limit is {MAX_NUMBERS:,} numbers. {_CURE}"
        )


def check_columns(source: str, count: int) -> None:
    """Refuse rows too wide to be the states of a tile-coded policy."""
    if count > MAX_COLUMNS:
        raise ValueError(
            f"{source} has {count:,} values in a row, and the limit is {MAX_COLUMNS:,}. "
            "Record one step a row, with a few features in place of images."
        )
