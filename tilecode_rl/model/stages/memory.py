"""Lags and delays of the observation and the action: enough for slopes, integrals and dead time."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints, inline
from tilecode_rl.model.stages.stage import Signals, Stage

OBSERVATION, ACTION, CELL = range(3)  # The kinds of source.


class Cell(NamedTuple):
    """`cell += rate * (source - cell)` at each step. A rate of 1 is a delay of exactly one step."""

    kind: int
    source: int  # A position in the observation or the action, or an earlier cell's number.
    rate: float
    start: float = math.nan  # NaN is the source's first value. An action has none.


@dataclass(frozen=True, eq=False)
class Memory(Stage):
    """The observation, followed by cells that hold only the past.

    Cells are updated once the action is chosen, from this step's observation, this step's action
    as it was given, and the other cells' values before the update.
    """

    kinds: Ints
    sources: Ints
    rates: Floats
    starts: Floats

    takes_wide = True

    @classmethod
    def of(cls, cells: Iterable[Cell]) -> Self:
        return cls(*map(np.array, zip(*cells, strict=True)))

    def __post_init__(self) -> None:
        self._hold_array("kinds", np.int64, (None,))
        self._hold_array("sources", np.int64, self.kinds.shape)
        self._hold_array("rates", np.float64, self.kinds.shape)
        self._hold_array("starts", np.float64, self.kinds.shape, finite=False)
        if not ((self.rates > 0) & (self.rates <= 1)).all():
            raise ValueError("A cell's rate must be above 0, and at most 1.")
        if np.isinf(self.starts).any() or np.isnan(self.starts[self.kinds == ACTION]).any():
            raise ValueError(
                "No action comes before the first. Give each such cell a finite start."
            )

    @property
    def state_size(self) -> int:
        return len(self.rates)

    @property
    def keeps_inputs(self) -> bool:
        return True

    def output_names(self, inputs: Sequence[str], actions: Sequence[str]) -> list[str]:
        cells: list[str] = []
        for kind, source, rate in zip(self.kinds, self.sources, self.rates, strict=True):
            names = {OBSERVATION: inputs, ACTION: actions, CELL: cells}.get(kind, ())
            if not 0 <= source < len(names):
                raise ValueError(
                    f"Cell {len(cells)} has no source. Give it a position in the observation or "
                    "the action, or the number of an earlier cell."
                )
            name = names[source]
            cells.append(f"previous {name}" if rate == 1 else f"{1 / rate:.3g}-step mean of {name}")
        return [*inputs, *cells]

    @staticmethod
    @inline
    def apply(stage: Any, signals: Signals, starting: bool) -> None:
        kinds, sources, _, starts = stage
        inputs, cells, outputs = signals
        for i in range(len(cells) if starting else 0):
            if not math.isnan(starts[i]):
                cells[i] = starts[i]
            else:
                cells[i] = cells[sources[i]] if kinds[i] == CELL else inputs[sources[i]]
        for j in range(len(inputs)):
            outputs[j] = inputs[j]
        for i in range(len(cells)):
            outputs[np.uint64(len(inputs) + i)] = cells[i]

    @staticmethod
    @inline
    def update(stage: Any, signals: Signals, action: Floats) -> None:
        kinds, sources, rates, _ = stage
        inputs, cells, before = signals
        for i in range(len(cells)):
            at = np.uint64(sources[i] + (len(inputs) if kinds[i] == CELL else 0))
            source = action[at] if kinds[i] == ACTION else before[at]
            cells[i] = source if rates[i] == 1.0 else cells[i] + rates[i] * (source - cells[i])
