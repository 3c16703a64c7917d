"""Read the text of a flag. Whether a value makes sense is for the library to say."""

import ast
import contextlib
import math
import re
from typing import Any, overload

from tilecode_rl._checks import whole_number

_WORDS = {"none": None, "null": None, "true": True, "false": False, "inf": math.inf}


def read_values(flag: str, text: str) -> list[Any]:
    """Read values set apart by commas: `0.5`, `1e6`, `spread`, `[4,8]`, `{0:[1,2]}`, `1:0:1e5`.

    The last is a `Schedule`, start:end:steps.
    """
    with contextlib.suppress(SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
        # As a subscript, Python's parser reads all of these. Nothing is evaluated.
        match ast.parse(f"_[{text.strip().rstrip(',')},]", mode="eval").body:
            case ast.Subscript(value=ast.Name(), slice=ast.Tuple(elts=nodes)):
                return [_value(node) for node in nodes]
    raise ValueError(
        f"Cannot read {flag} {text!r:.80}. Write a number or a word, a list such as 4,8 or "
        "[0,1],[2,3], or a schedule as start:end:steps."
    )


def read_map(flag: str, text: str | None) -> dict[str, Any] | None:
    """Read `{low:-0.1,high:0}`, which may also be written as JSON. `None` passes through."""
    match text and read_values(flag, text):
        case None:
            return None
        case [dict() as values]:
            return values
    raise ValueError(f"{flag} must be one map, such as {{low:-0.1,high:0}}, not {text!r:.80}.")


def read_words(text: str | None) -> list[str] | None:
    """Read names set apart by commas. `None` passes through."""
    return None if text is None else [word.strip() for word in text.split(",")]


def read_limits(texts: list[str] | None) -> list[list[Any]] | None:
    """Read each `T=:358` as [name or position, low, high]."""
    rows = []
    for text in texts or ():
        key, _, span = (part.strip() for part in text.rpartition("="))
        try:
            low, high = (float(end) if end.strip() else None for end in span.split(":"))
        except ValueError:
            key = ""
        if not key:
            raise ValueError(
                f"Cannot read --limit {text!r:.80}. Write NAME=LOW:HIGH, or NAME=:HIGH."
            )
        rows.append([int(key) if key.isdecimal() else key, low, high])
    return rows or None


def read_ranges(flag: str, text: str | None) -> list[tuple[float, float]] | None:
    """Read `0:100`, or several such with commas. `None` passes through."""
    if text is None:
        return None
    try:
        pairs = (each.split(":") for each in text.split(","))
        return [(float(low), float(high)) for low, high in pairs]
    except ValueError:
        raise ValueError(f"Cannot read {flag} {text!r:.80}. Write LOW:HIGH, as in 0:100.") from None


def read_pairs(name: str, texts: list[str] | None, example: str) -> list[tuple[str, str]]:
    """Read each NAME=TEXT of a flag that may be repeated."""
    pairs = []
    for text in texts or ():
        key, _, value = (part.strip() for part in text.partition("="))
        if not (key and value):
            raise ValueError(f"Cannot read {name} {text!r:.80}. Write it as in {name} {example}.")
        pairs.append((key, value))
    return pairs


def read_track(texts: list[str] | None) -> dict[str, str | float] | None:
    """Read each `PV=SP` or `level=200`."""
    return {name: _target(text) for name, text in read_pairs("--track", texts, "PV=SP")} or None


def _target(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text


@overload
def read_count(flag: str, text: str, low: int = 1, high: int = ...) -> int: ...
@overload
def read_count(flag: str, text: None, low: int = 1, high: int = ...) -> None: ...
def read_count(flag: str, text: str | None, low: int = 1, high: int | None = None) -> int | None:
    """Read a whole number such as `50000`, `50,000` or `5e4`. `None` passes through."""
    if text is None:
        return None
    if re.fullmatch(r"\d{1,3}(,\d{3})+", text):
        text = text.replace(",", "")
    try:
        number: object = int(text) if text.isdecimal() else float(text)
    except ValueError:
        number = text
    return whole_number(flag, number, low, high)


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=int() | float() | str() | None as value):
            return value
        case ast.Name(id=word):
            return _WORDS.get(word.lower(), word)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand)
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return +_value(operand)
        case ast.BinOp(left=left, op=ast.Div(), right=right) if divisor := _value(right):
            return _value(left) / divisor
        case ast.BinOp(left=ast.Name(id=name), op=ast.Sub(), right=ast.Name(id=version)):
            return f"{name}-{version}"  # A preset's name.
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {_value(key): _value(value) for key, value in zip(keys, values, strict=True)}
        case ast.Slice(lower=start, upper=end, step=steps):
            from tilecode_rl.agents.schedule import Schedule

            return Schedule(_value(start), _value(end), _value(steps))
    raise TypeError(node)
