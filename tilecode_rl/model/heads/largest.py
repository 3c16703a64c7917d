"""The choice with the largest score."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats, inline
from tilecode_rl.model.heads.head import Choice
from tilecode_rl.model.masks import ActionMask, allows


@dataclass(frozen=True, eq=False)
class Largest(Choice):
    """Each choice has a column. The allowed one with the largest sum wins; of equals, the first."""

    relative: bool = False  # Whether the first choice has no column, and scores 0.

    def __post_init__(self) -> None:
        super().__post_init__()
        self._hold("relative", bool(self.relative))

    @property
    def n_columns(self) -> int:
        return len(self.values) - self.relative

    def scores(self, sums: Floats) -> Floats:
        zeros = np.zeros((*sums.shape[:-1], int(self.relative)))
        return np.concatenate([zeros, sums[..., self.columns]], axis=-1)

    @staticmethod
    @inline
    def decide(head: Any, sums: Floats, mask: ActionMask, output: Floats, first: int) -> bool:
        column, values, relative = head
        best, largest = -1, 0.0
        for choice in range(len(values)):
            score = sums[np.uint64(column + choice - relative)] if choice >= relative else 0.0
            if (best < 0 or score > largest) and allows(mask, values, choice, first):
                best, largest = choice, score
        for k in range(values.shape[1]):
            output[first + k] = values[best, k]
        return best >= 0
