"""One number, kept within its limits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tilecode_rl._checks import real_number
from tilecode_rl._numba.jit import Floats, inline
from tilecode_rl.model.heads.head import Head
from tilecode_rl.model.masks import ActionMask


@inline
def clipped(head: Any, sums: Floats) -> float:
    column, scale, offset, low, high, rounded = head
    value = offset + scale * sums[np.uint64(column)]
    if rounded:
        value = np.rint(value)
    return low if value < low else high if value > high else value


@dataclass(frozen=True, eq=False)
class Clipped(Head):
    """`clip(offset + scale * sum, low, high)`: a continuous action, or a value."""

    scale: float = 1.0
    offset: float = 0.0
    low: float = -np.inf
    high: float = np.inf
    rounded: bool = False  # Whether it gives whole numbers.

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("scale", "offset"):
            self._hold(name, real_number(f"A head's {name}", getattr(self, name)))
        for name, kind in (("low", float), ("high", float), ("rounded", bool)):
            self._hold(name, kind(getattr(self, name)))
        if not self.low <= self.high:
            raise ValueError(f"A head's low, {self.low:g}, is above its high, {self.high:g}.")

    @property
    def limits(self) -> tuple[float, float]:
        return self.low, self.high

    @staticmethod
    @inline
    def decide(head: Any, sums: Floats, mask: ActionMask, output: Floats, first: int) -> bool:
        output[np.uint64(first)] = clipped(head, sums)
        return True
