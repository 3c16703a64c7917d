"""One score, rounded to the nearest of some ordered levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats, inline
from tilecode_rl.model.heads.head import Choice
from tilecode_rl.model.masks import ActionMask, allows


@dataclass(frozen=True, eq=False)
class Nearest(Choice):
    """A sum of 0 is the first row of `values`, 1 the second, and so on.

    If a mask forbids that level, the nearest allowed one is given; of two as near, the lower.
    """

    def scores(self, sums: Floats) -> Floats:
        return -np.abs(sums[..., self.columns] - np.arange(len(self.values)))

    @staticmethod
    @inline
    def decide(head: Any, sums: Floats, mask: ActionMask, output: Floats, first: int) -> bool:
        column, values = head
        score = min(sums[column], len(values) - 1.0) if sums[column] > 0.0 else 0.0
        best = int(np.rint(score))
        if not allows(mask, values, best, first):
            best = -1
            for level in range(len(values)):
                nearer = best < 0 or abs(level - score) < abs(best - score)
                if nearer and allows(mask, values, level, first):
                    best = level
        for k in range(values.shape[1]):
            output[first + k] = values[best, k]
        return best >= 0
