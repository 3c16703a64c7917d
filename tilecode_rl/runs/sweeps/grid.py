"""A sweep's grid and seeds, spelt out, and the form that an option takes in a table."""

import dataclasses
import hashlib
import inspect
import itertools
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from tilecode_rl._checks import whole_number
from tilecode_rl.agents.own_rule.rule import UpdateRule
from tilecode_rl.tiling.coder import TileCoder

MAX_RUNS = 1_000_000
# Leaving out any other option is the same as giving None.
DEFAULTS = {"agent": "sarsa", "preset": "auto"}

Setting = dict[str, Any]
Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]]


def read_seeds(seeds: int | Iterable[int]) -> list[int]:
    """The seeds themselves. A number is a count, from seed 0."""
    if not isinstance(seeds, Iterable):
        return list(range(whole_number("seeds", seeds, 1, MAX_RUNS)))
    first = itertools.islice(seeds, MAX_RUNS + 1)
    listed = [whole_number("Each seed", seed, 0, 2**63 - 1) for seed in first]
    if not listed:
        raise ValueError("seeds is empty. Give a count, such as 10, or the seeds themselves.")
    if len(set(listed)) < len(listed):
        raise ValueError("seeds lists a seed twice, so one run would count double. List each once.")
    return listed


def expand(grid: Grid, n_seeds: int) -> list[Setting]:
    """Every combination of a grid's values, the last option changing fastest.

    A list of grids gives each one's combinations in turn.
    """
    parts: Any = [grid] if isinstance(grid, Mapping) else grid
    if not (isinstance(parts, Sequence) and parts and all(isinstance(p, Mapping) for p in parts)):
        raise ValueError(
            "grid must map options to their values, as in {'alpha': [0.1, 0.5]}, or be a list of "
            f"such grids, not {grid!r:.80}."
        )
    parts = [{name: _values(name, given) for name, given in part.items()} for part in parts]
    for name in DEFAULTS:
        if any(name in part for part in parts):
            parts = [part | {name: part.get(name, [DEFAULTS[name]])} for part in parts]
    size = n_seeds * sum(math.prod(map(len, part.values())) for part in parts)
    if size > MAX_RUNS:
        raise ValueError(
            f"The sweep has {size:,} runs or more, and the limit is {MAX_RUNS:,}. "
            "Use fewer values or seeds, or split it."
        )
    return [
        dict(zip(part, values, strict=True))
        for part in parts
        for values in itertools.product(*part.values())
    ]


def require_distinct(settings: Iterable[Setting]) -> None:
    """Refuse settings that a table shows alike: a summary would count them as one."""
    seen: dict[str, Setting] = {}
    for setting in settings:
        shown = {name: value for name, value in setting.items() if value is not None}
        if seen.setdefault(digest(shown), setting) is not setting:
            raise ValueError(
                f"The grid lists {spell(setting) or 'the defaults'} twice. List each value once, "
                "and give each function a name of its own."
            )


def plain(value: Any) -> Any:
    """A value as JSON holds it, so that equal settings compare equal however they were typed."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if inspect.iscode(value):
        value = value.co_code, value.co_names, value.co_consts
    if isinstance(value, Mapping):
        return {str(name): plain(part) for name, part in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [plain(part) for part in value]
    if isinstance(value, TileCoder):
        return f"{value!r} {digest(value.to_dict())[:8]}"
    if isinstance(value, UpdateRule):
        return repr(value)  # Its name, and a digest of its code.
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = ", ".join(str(plain(field)) for field in dataclasses.astuple(value))
        return f"{type(value).__name__}({fields})"
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Real):
        number = float(value)
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return getattr(value, "__name__", type(value).__name__)


def cell(value: Any) -> Any:
    """A plain value as a table holds it: hashable, so that pandas can group by it."""
    if isinstance(value, list):
        return tuple(map(cell, value))
    return json.dumps(value) if isinstance(value, dict) else value


def digest(value: Any) -> str:
    """A name for a value that no other value has."""
    return hashlib.sha256(json.dumps(plain(value), sort_keys=True).encode()).hexdigest()


def code_digests(*settings: Setting) -> dict[str, str]:
    """A table shows only a function's name. These change when it is edited."""
    return {
        spell({name: value}): digest(value.__code__)[:8]
        for setting in settings
        for name, value in setting.items()
        if inspect.isfunction(value)
    }


def spell(setting: Setting) -> str:
    """A setting as a message shows it."""
    return ", ".join(f"{name}={plain(value)!r}" for name, value in setting.items())


def _values(name: str, given: Any) -> list[Any]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        return [given]
    if isinstance(given, set | frozenset):  # The order of a set of strings varies by process.
        given = sorted(given, key=repr)
    values = list(itertools.islice(given, MAX_RUNS + 1))
    if not values:
        raise ValueError(f"The grid gives {name!r} no values. List some, or leave it out.")
    return [value.item() if isinstance(value, np.generic) else value for value in values]
