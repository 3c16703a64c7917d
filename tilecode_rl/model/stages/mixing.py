"""Weighted sums of the inputs, such as their whitened directions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats, inline
from tilecode_rl.model.stages.stage import Signals, Stage


@dataclass(frozen=True, eq=False)
class Mixing(Stage):
    """`(inputs - centre) @ matrix`, after the inputs themselves if `appended`."""

    matrix: Floats  # (input, mixture)
    centre: Any = None  # (input,). By default, 0.
    appended: bool = False

    takes_wide = True

    def __post_init__(self) -> None:
        self._hold_array("matrix", np.float64, (None, None))
        self._hold("centre", np.zeros(len(self.matrix)) if self.centre is None else self.centre)
        self._hold_array("centre", np.float64, (len(self.matrix),))
        self._hold("appended", bool(self.appended))

    @property
    def keeps_inputs(self) -> bool:
        return self.appended

    def output_names(self, inputs: Sequence[str], actions: Sequence[str]) -> list[str]:
        if len(inputs) != len(self.matrix):
            raise ValueError(f"A mixing of {len(self.matrix)} inputs was given {len(inputs)}.")
        return [*inputs] * self.appended + [f"mixture {k}" for k in range(self.matrix.shape[1])]

    @staticmethod
    @inline
    def apply(stage: Any, signals: Signals, starting: bool) -> None:
        matrix, centre, appended = stage
        inputs, _, outputs = signals
        kept = len(inputs) if appended else 0
        for j in range(kept):
            outputs[j] = inputs[j]
        for k in range(matrix.shape[1]):
            total = 0.0
            for j in range(len(inputs)):
                total += (inputs[j] - centre[j]) * matrix[j, k]
            outputs[np.uint64(kept + k)] = total
