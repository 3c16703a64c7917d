"""What a kind of head defines."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.model.masks import ActionMask
from tilecode_rl.model.part import Part


@dataclass(frozen=True, eq=False)
class Head(Part):
    """Turns the sums of some columns into the next numbers of the output."""

    column: int  # The first of its columns.

    def __post_init__(self) -> None:
        self._hold("column", whole_number("A head's column", self.column, 0))

    @property
    def n_columns(self) -> int:
        return 1

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def columns(self) -> slice:
        return slice(self.column, self.column + self.n_columns)

    @property
    def limits(self) -> tuple[float, float]:
        """No output lies beyond these."""
        return -np.inf, np.inf

    @staticmethod
    def decide(head: Any, sums: Floats, mask: ActionMask, output: Floats, first: int) -> bool:
        """Compiled: write `output[first:]` from `fields()`. False if the mask allows nothing."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Choice(Head):
    """A head that picks one row of `values`, and obeys masks."""

    values: Floats  # (choice, output), or (choice,) for one output

    def __post_init__(self) -> None:
        super().__post_init__()
        self._hold("values", np.array(self.values, np.float64).reshape(len(self.values), -1))
        self._hold_array("values", np.float64, (None, None))

    @property
    def n_outputs(self) -> int:
        return self.values.shape[1]

    @property
    def limits(self) -> tuple[float, float]:
        return self.values.min(), self.values.max()

    def scores(self, sums: Floats) -> Floats:
        """Map all the sums (..., column) to how much it prefers each choice (..., choice)."""
        raise NotImplementedError
