"""Checks of users' options, and of optional extras, and the printing of numbers."""

import difflib
import math
from collections.abc import Iterable
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import Any

MAX_WORKERS = 4096


def whole_number(name: str, value: Any, low: int = 1, high: int | None = None) -> int:
    """Return `value` as an int in [low, high]. A float such as 1e6 is fine."""
    whole = isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer())
    if isinstance(value, bool) or not whole or value < low or (high is not None and value > high):
        span = f"of at least {low}" if high is None else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be a whole number {span}, not {value!r}.")
    return int(value)


def real_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` as a finite float in [low, high]."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and low <= number <= high):
        span = f" of at least {low:g}" if math.isfinite(low) else ""
        span = f" from {low:g} to {high:g}" if math.isfinite(high) else span
        raise ValueError(f"{name} must be a finite number{span}, not {value!r}.")
    return number


def read_n_jobs(n_jobs: int | None) -> int:
    """The cores to use. None and -1 are all of them."""
    from joblib import cpu_count  # It is slow to import.

    return cpu_count() if n_jobs in (None, -1) else whole_number("n_jobs", n_jobs, 1, MAX_WORKERS)


def one_of(name: str, value: Any, choices: Iterable[str]) -> str:
    """Return `value` if it is one of `choices`."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, not {value!r}.")
    return value


def known_options(given: Iterable[str], known: Iterable[str]) -> None:
    """Refuse a misspelt option, and name the nearest real one."""
    known = sorted(known)
    for name in given:
        if name not in known:
            near = difflib.get_close_matches(str(name), known, n=1)
            cure = f"Did you mean {near[0]!r}?" if near else f"The options: {', '.join(known)}."
            raise ValueError(f"There is no option {name!r}. {cure}")


def significant(value: float, decimals: int = 2, digits: int = 3) -> str:
    """A number with `decimals` places, or with `digits` significant ones if that shows more.

    >>> [significant(x) for x in (-98.765, 0.5, -0.00012345, 3e-9, 0.0)]
    ['-98.77', '0.500', '-0.000123', '3.00e-09', '0.00']
    """
    if 0 < abs(value) < 10.0 ** (digits - decimals - 1):
        return f"{value:#.{digits}g}"
    return f"{value + 0.0:.{decimals}f}" if abs(value) < 1e15 else f"{value:.{digits}g}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that an extra provides, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(missing_extra(module, extra)) from error


def missing_extra(what: str, extra: str) -> str:
    """The message for something that needs an extra."""
    return (
        f"{what} is not installed. It comes with tilecode-rl[{extra}]: "
        f'in your clone of tilecode-rl, run pip install ".[{extra}]"'
    )
