"""What a user says of the observations: their names, and the limits that they must keep."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from tilecode_rl._checks import real_number
from tilecode_rl._numba.jit import Floats, Ints

RISK = 0.01
_EXAMPLE = 'such as {1: (None, 358)} or {"level": (0.1, 0.9)}'


def read_risk(name: str, risk: Any) -> float:
    """The share of episodes that may pass a limit."""
    return real_number(name, risk, 0.0, 0.5)


def read_names(names: Any, width: int | None = None) -> tuple[str, ...] | None:
    """One distinct name for each number of the flat observation, or None."""
    if names is None:
        return None
    listed = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    if not all(isinstance(name, str) and name.strip() for name in listed):
        raise ValueError(f"names must be a list of words, not {names!r:.80}.")
    if width not in (None, len(listed)):
        raise ValueError(
            f"There are {len(listed)} name(s) for {width} observation(s). Give one for each."
        )
    if repeated := [name for name in listed if listed.count(name) > 1]:
        raise ValueError(f"Two observations are named {repeated[0]!r:.80}. Give each its own name.")
    return tuple(map(str, listed))


def list_limits(name: str, limits: Any) -> list[list[Any]]:
    """A user's limits as rows of [position or name, low, high], with None for an open side."""
    try:
        pairs = isinstance(limits, Mapping)
        rows = [(key, *ends) for key, ends in limits.items()] if pairs else list(limits)
        rows = [(key, low, high) for key, low, high in rows]
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} must map observations to (low, high), {_EXAMPLE}, not {limits!r:.80}."
        ) from None
    listed = []
    for key, low, high in rows:
        what = f"The limit on {key!r:.80}"
        low = None if low is None or low == -math.inf else real_number(what, low)
        high = None if high is None or high == math.inf else real_number(what, high)
        if low is not None and high is not None and low > high:
            raise ValueError(f"{what} has its low, {low:g}, above its high, {high:g}. Swap them.")
        if low is None and high is None:
            raise ValueError(f"{what} is open on both sides. Give it a low or a high.")
        listed.append([int(key) if isinstance(key, Integral) else str(key), low, high])
    return listed


class Limits(NamedTuple):
    """Ranges for some observations, an entry for each. An open side is infinite."""

    positions: Ints
    low: Floats
    high: Floats

    @classmethod
    def of(cls, limits: Any, names: Sequence[str]) -> Self:
        """Read a user's limits, or None, on observations of these names."""
        rows = [] if limits is None else list_limits("limits", limits)
        return cls(
            np.array([_position(key, names) for key, _, _ in rows], np.int64),
            np.array([-math.inf if low is None else low for _, low, _ in rows], float),
            np.array([math.inf if high is None else high for _, _, high in rows], float),
        )

    def __bool__(self) -> bool:
        return bool(len(self.positions))

    def excess(self, least: Floats, greatest: Floats) -> Floats:
        """How far episodes with these extremes (..., width) passed each limit; below 0 if not."""
        at = self.positions
        return np.maximum(greatest[..., at] - self.high, self.low - least[..., at])

    def describe(self, names: Sequence[str]) -> list[str]:
        return [
            f"{low:g} ≤ " * math.isfinite(low) + names[at] + f" ≤ {high:g}" * math.isfinite(high)
            for at, low, high in zip(self.positions, self.low, self.high, strict=True)
        ]


def _position(key: int | str, names: Sequence[str]) -> int:
    if isinstance(key, str) and key in names:
        return list(names).index(key)
    if isinstance(key, int) and 0 <= key < len(names):
        return key
    raise ValueError(
        f"There is a limit on {key!r:.80}, which is not an observation. Give a position from 0 to "
        f"{len(names) - 1}, or one of the names: {', '.join(names):.300}. names= sets those."
    )
