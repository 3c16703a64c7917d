"""Read CSV and TSV files: find the separator and the header, then let pandas parse the rest."""

import contextlib
import csv
import io
import itertools
import statistics
import warnings
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

import pandas as pd

from tilecode_rl.data.cells import DECIMAL_COMMA, GROUPED, parse_cell
from tilecode_rl.data.frames import LogTable
from tilecode_rl.data.limits import check_columns
from tilecode_rl.data.names import Role, hints_of, listed, roles_of, words_of
from tilecode_rl.data.times import STAMP

Opener = Callable[[], contextlib.AbstractContextManager[IO[str]]]

# A comma may be a decimal sign, and a space may stand inside a vector, so they come last.
_SEPARATORS = "\t;|, "
_SAMPLE_ROWS, _LONGEST_OUTAGE = 100, 2000  # rows with numbers, and rows without
_SAMPLE_CHARACTERS = 2**20
_CELLS_A_CHUNK = 2**19
# From 3.1, pandas reads floats exactly by default, and warns of this option.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT_FLOATS = {"float_precision": "round_trip"} if _OLD_PANDAS else {}


class _Row(NamedTuple):
    cells: list[str]  # less any empty ones at the end
    n_numbers: int
    lines: range
    span: int  # the count of cells, with those empty ones


def read_text(path: str, open_text: Opener, decimal_commas: bool = False) -> LogTable:
    """Open a text table. Its rows are read in chunks, and labelled by their lines.

    `decimal_commas` settles whether a line such as `1,0` is one number or two.
    """
    with open_text() as file:
        head = file.read(_SAMPLE_CHARACTERS)
    if "\0" in head:
        raise ValueError(
            f"{path} is neither UTF-8 text nor a NumPy file. Save it as CSV UTF-8, .npz or .npy."
        )
    if head.lstrip("[ \r\n").startswith('{"'):
        raise ValueError(f"{path} holds JSON, not CSV. Save it with an object a line, as .jsonl.")
    samples = {separator: _sample(head, separator) for separator in _SEPARATORS}
    separator = _find_separator(samples)
    if separator == "," and decimal_commas and _has_decimal_commas(samples[";"]):
        separator = ";"
    rows = samples[separator]
    data = [row for row in rows if row.n_numbers]
    if not data:
        raise ValueError(f"{path} is empty: it has no rows of numbers.")
    header, first = _find_header(rows, data)
    width = len(header) if header else statistics.mode(len(row.cells) for row in data)
    check_columns(path, width)
    if header and Role.ACTION in roles_of(header[0].split(",")[1:]) and width == 1:
        raise ValueError(
            f"The commas inside the vectors of {path} cannot be told from those between its "
            "columns. Put quotes around each vector, or set its numbers apart with spaces."
        )
    decimal = _find_decimal([row for row in data if row.lines.start >= first])

    def locate(line: object) -> str:
        return f"line {line} of {path}"

    chunks = _chunks(path, open_text, separator, decimal, first, header, width)
    top = next(chunks, pd.DataFrame())
    return LogTable(path, header, top, locate, chunks, by_line=True, decimal=decimal)


def _sample(head: str, separator: str) -> list[_Row]:
    """The first rows that hold anything, as this separator splits them."""
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    rows: list[_Row] = []
    start = n_data = 0
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                remark = cells[0].partition(" ")[0] == "#"
                n_numbers = 0 if remark else sum(bool(parse_cell(cell)) for cell in cells)
                rows.append(_Row(cells, n_numbers, range(start, reader.line_num), len(record)))
                n_data += n_numbers > 0
            start = reader.line_num
            if n_data == _SAMPLE_ROWS or len(rows) - n_data == _LONGEST_OUTAGE:
                break
    except csv.Error:
        pass  # An overlong cell: the rows before it decide, and pandas reports any real fault.
    return rows


def _has_decimal_commas(rows: list[_Row]) -> bool:
    return any(DECIMAL_COMMA.fullmatch(cell) for row in rows for cell in row.cells)


def _find_decimal(rows: list[_Row]) -> str:
    """A comma, unless it may group thousands: 1,250 beside 0.5, or in a column with 980."""
    columns = itertools.zip_longest(*(row.cells for row in rows), fillvalue="")
    commas = [cells for cells in columns if any(map(DECIMAL_COMMA.fullmatch, cells))]
    cells = [cell for column in commas for cell in column]
    if any("," in cell and not GROUPED["."].fullmatch(cell) for cell in cells):
        return ","
    points = any("." in cell and parse_cell(cell) for row in rows for cell in row.cells)
    hundreds = any(len(cell.lstrip("-")) == 3 and cell.lstrip("-").isdecimal() for cell in cells)
    return "," if commas and not (points or hundreds) else "."


def _find_separator(samples: dict[str, list[_Row]]) -> str:
    """The first separator that splits most rows of numbers, and cuts no vector in two."""

    def splits(row: _Row) -> bool:
        whole = all(cell.count("[") == cell.count("]") for cell in row.cells)
        return len(row.cells) > 1 and row.n_numbers > 0 and whole

    counts = {separator: sum(map(splits, rows)) for separator, rows in samples.items()}
    best = max(counts.values())
    unsplit = sum(row.n_numbers > 0 for row in samples["\t"])
    if 2 * best < unsplit:
        return "\t"
    return next((separator for separator, count in counts.items() if 2 * count > best), ",")


def _find_header(rows: list[_Row], data: list[_Row]) -> tuple[list[str] | None, int]:
    """Return the names, if any, and how many lines stand above the first row of data."""
    width = statistics.mode(len(row.cells) for row in data)
    widths = range(width, statistics.mode(row.span for row in data) + 1)
    usual = statistics.median(row.n_numbers for row in data)
    above = list(itertools.takewhile(lambda row: 2 * row.n_numbers <= usual, rows))
    for row, following in itertools.pairwise(rows[max(len(above) - 1, 0) : len(above) + 2]):
        if len(row.cells) == width and _is_numbered_header(row.cells, following.cells):
            return row.cells, row.lines.stop

    def names(row: _Row) -> list[str]:
        cells = row.cells[1:] if row.cells[0] == "#" and len(row.cells) > width else row.cells
        return [cell.removeprefix("#").strip() for cell in cells]  # as np.savetxt writes it

    def merit(row: _Row) -> tuple[bool, int, int]:
        """Of equals, the first wins: a row of units stands below the names."""
        hints = hints_of(names(row))
        n_known = sum(hint.sure for hint in hints) + (Role.ACTION in roles_of(row.cells))
        return len(hints) in widths, n_known, len(set(filter(None, row.cells)))

    def starts_data(row: _Row) -> bool:
        lead = next(filter(None, row.cells))
        return bool(STAMP.fullmatch(lead) or (row.n_numbers and parse_cell(lead)))

    def could_name(row: _Row) -> bool:
        filled = sum(map(bool, names(row)))
        titled = len(names(row)) not in widths and Role.ACTION not in roles_of(row.cells)
        worded = 2 * filled >= min(width, 3) and filled > row.n_numbers
        return worded and not (starts_data(row) or titled)

    header = max(filter(could_name, above), key=merit, default=None)
    if header is None:
        begun = (row for row in data if starts_data(row) or 2 * row.n_numbers > usual)
        return None, next(begun).lines.start
    below = (row for row in rows if row.lines.start >= header.lines.stop)
    first = next((row for row in below if row.n_numbers or starts_data(row)), None)
    return names(header), first.lines.start if first else header.lines.stop


def _is_numbered_header(cells: list[str], below: list[str]) -> bool:
    """Whether a row is the `0,1,2` or `0,1,action` that pandas writes above unnamed columns."""
    indexed = not cells[0]
    numbers = [cell for cell in cells[indexed:] if parse_cell(cell) is not None]
    if not numbers or numbers != [str(n) for n in range(len(numbers))]:
        return False
    if len(numbers) < len(cells) - indexed:
        pairs = zip(roles_of(cells), below, strict=False)
        return any(role is Role.ACTION and parse_cell(cell) for role, cell in pairs)
    return indexed or (len(cells) > 1 and not below[0].lstrip("-").isdecimal())


def _chunks(
    path: str,
    open_text: Opener,
    separator: str,
    decimal: str,
    first: int,
    header: list[str] | None,
    width: int,
) -> Iterator[pd.DataFrame]:
    with open_text() as file, _regular(path, first):
        for _ in range(first):
            file.readline()
        reader = pd.read_csv(
            file,
            sep=r"\s+" if separator == " " else separator,
            decimal="." if separator == "," else decimal,
            names=range(width + 1),  # The spare column catches rows that are too long.
            index_col=False,
            skipinitialspace=True,
            skip_blank_lines=False,  # so that labels count lines
            keep_default_na=False,  # so that a row of n/a is not blank
            na_values=[""],
            low_memory=False,
            **_EXACT_FLOATS,
            chunksize=_CELLS_A_CHUNK // width,
        )
        while (chunk := _next_chunk(reader)) is not None:
            chunk.index += first + 1
            if (long := chunk.pop(width).dropna()).size:
                raise ValueError(
                    f"Line {long.index[0]} of {path} has more cells than the table's {width} "
                    "columns. Put quotes around any cell that holds the separator."
                )
            chunk = chunk.dropna(how="all")
            if len(chunk := _without_headers(chunk, header, path) if header else chunk):
                yield chunk


def _without_headers(chunk: pd.DataFrame, header: list[str], path: str) -> pd.DataFrame:
    """Appending one file to another repeats the header, which must then be the same."""
    if header[-1].isdecimal():
        return chunk
    repeats = chunk[len(header) - 1].isin(header[-1:])
    for line, *cells in chunk[repeats].drop_duplicates().itertuples():
        pairs = zip(header, map(str, cells), strict=True)
        if any(words_of(a) != words_of(b) for a, b in pairs if a and not a.isdecimal()):
            raise ValueError(
                f"Line {line} of {path} is a second header, with other columns than the first: "
                f"{listed(header)}. Give the files the same columns before you join them."
            )
    return chunk[~repeats]


def _next_chunk(reader: Iterator[pd.DataFrame]) -> pd.DataFrame | None:
    # pandas only warns of a long first row, which the spare column turns into an error.
    with warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):
        return next(reader, None)


@contextlib.contextmanager
def _regular(path: str, first: int) -> Iterator[None]:
    try:
        yield
    except (pd.errors.ParserError, OverflowError) as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise ValueError(
            f"{path} is not a regular table: {cause} (counting from line {first + 1}). "
            "Give every row the same cells, and close every quote."
        ) from error
