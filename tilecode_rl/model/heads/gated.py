"""A continuous action that can jump to either limit."""

from dataclasses import dataclass
from typing import Any

from tilecode_rl._numba.jit import Floats, inline
from tilecode_rl.model.heads.clipped import Clipped, clipped
from tilecode_rl.model.masks import ActionMask


@dataclass(frozen=True, eq=False)
class Gated(Clipped):
    """A clipped number, and two more columns: what `low` and `high` would gain over it.

    The limit that gains more, and more than 0, is given in its place. Of equals, that is `low`.
    """

    @property
    def n_columns(self) -> int:
        return 3

    @staticmethod
    @inline
    def decide(head: Any, sums: Floats, mask: ActionMask, output: Floats, first: int) -> bool:
        column, _, _, low, high, _ = head
        lower, higher = sums[column + 1], sums[column + 2]
        if lower > 0.0 or higher > 0.0:
            output[first] = low if lower >= higher else high
        else:
            output[first] = clipped(head, sums)
        return True
