"""A linear law beside the tiles."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats, inline
from tilecode_rl.model.part import Part


@dataclass(frozen=True, eq=False)
class LinearTerm(Part):
    """Adds `bias + inputs @ weights` to the sums, where the inputs are the last stage's outputs."""

    weights: Floats  # (input, column)
    bias: Floats  # (column,)

    def __post_init__(self) -> None:
        self._hold_array("weights", np.float64, (None, None))
        self._hold_array("bias", np.float64, self.weights.shape[1:])


@inline
def add_linear(term: Any, inputs: Floats, sums: Floats) -> None:
    weights, bias = term
    for k in range(len(bias)):
        total = bias[k]
        for j in range(len(inputs)):
            total += inputs[j] * weights[j, k]
        sums[k] += total
