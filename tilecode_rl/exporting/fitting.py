"""Fit one distilled policy to a model's answers."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints, inline, kernel
from tilecode_rl.exporting.compact import CompactTable, FixedPoint, Tilings
from tilecode_rl.exporting.interface import Domain
from tilecode_rl.model.heads.clipped import Clipped
from tilecode_rl.model.heads.head import Choice, Head
from tilecode_rl.model.heads.largest import Largest
from tilecode_rl.model.linear import LinearTerm
from tilecode_rl.model.model import Model
from tilecode_rl.model.part import Array

_STEP = 1.0  # AdaGrad's first step, for a policy with one tiling.
_RARE = 0.002  # A choice that the model makes less often than this gets no column.


class Examples(NamedTuple):
    """States, and what the model does in them."""

    states: Floats
    targets: Floats  # (n, column): 1 for the choice that is made, or a continuous output's z-score
    importance: Floats  # (n, head): how much the choice matters, about 1 on average

    def take(self, rows: Array | slice) -> "Examples":
        return Examples(*(part[rows] for part in self))

    def join(self, other: "Examples") -> "Examples":
        return Examples(*map(np.concatenate, zip(self, other, strict=True)))


class Teacher:
    """Labels states, in the terms of a distilled policy's heads."""

    def __init__(self, model: Model, states: Floats) -> None:
        self.model, self.domain, self.heads = model, Domain.of(model), list[Head]()
        self._kept: list[Ints] = []  # Each head's choices that a student has.
        self._usual_gaps: list[float] = []
        sums, scales = model.sums(states), []
        for head, outputs in zip(model.heads, self._outputs(states), strict=True):
            column = self.heads[-1].columns.stop if self.heads else 0
            if isinstance(head, Choice):
                kept = _usual(head.scores(sums).argmax(axis=1), len(head.values))
                self.heads.append(Largest(column, head.values[kept], relative=True))
                scales += [(0.0, 1.0, 0.0, 0.0)] * (len(kept) - 1)
            else:
                kept, rounded = np.arange(0), model.output_space.dtype.kind != "f"
                self.heads.append(Clipped(column, 1.0, 0.0, *head.limits, rounded))
                scales.append((outputs.mean(), outputs.std() or 1e-9, *head.limits))
            self._kept.append(kept)
            # Gaps between an agent's values matter. Gaps in evidence only say where data were.
            valued = isinstance(head, Largest) and all(t.addresses is None for t in model.tables)
            self._usual_gaps.append(valued * np.median(np.ptp(sums[:, head.columns], axis=1)))
        self.baseline, self.spread, *limits = np.array(scales).T.copy()
        self.linear = np.concatenate([[isinstance(h, Clipped)] * h.n_columns for h in self.heads])
        self._limits = (limits - self.baseline) / self.spread

    def label(self, states: Floats) -> Examples:
        states = self.domain.nearest(states)
        sums, targets, importance = self.model.sums(states), [], []
        parts = self.model.heads, self._outputs(states), self._kept, self._usual_gaps
        for head, target, kept, usual in zip(*parts, strict=True):
            weight = np.ones(len(states))
            if isinstance(head, Choice):
                chosen = head.scores(sums)[:, kept].argmax(axis=1)
                target = chosen[:, None] == np.arange(1, len(kept))
            if usual > 0:
                weight = np.sqrt(np.ptp(sums[:, head.columns], axis=1) / usual).clip(0.1, 5)
            targets.append(target)
            importance.append(weight)
        scaled = (np.hstack(targets) - self.baseline) / self.spread
        return Examples(states, scaled, np.column_stack(importance))

    def fit(
        self, axes: FixedPoint, tilings: Tilings, examples: Examples, order: Ints, *, sloped: bool
    ) -> Model:
        """Learn in this order: choices by softmax regression, and the rest by least squares."""
        places, n_columns = axes.of(examples.states), len(self.spread)
        inputs = np.column_stack([np.ones(len(places)), places[:, : len(axes.low)]])
        trend = self._trend(inputs, examples) if sloped else np.zeros((inputs.shape[1], n_columns))
        problem = _Problem(
            tilings.rows(places),
            inputs @ trend,
            np.ascontiguousarray(examples.targets),
            np.ascontiguousarray(examples.importance),
            np.cumsum([0] + [head.n_columns for head in self.heads]),
            np.array([isinstance(head, Clipped) for head in self.heads]),
            self._limits,
            np.zeros(n_columns),
        )
        weights, squares = np.zeros((2, tilings.n_rows, n_columns))
        _descend(problem, weights, squares, order)
        steps = np.empty(n_columns)
        for head in self.heads:
            steps[head.columns] = max(np.abs(weights[:, head.columns]).max(), 1e-9) / 127
        small, trend = (weights / steps).round().astype(np.int8), trend * self.spread
        scale = np.where(self.linear, steps * self.spread, 1.0)
        slopes = np.vstack([trend[1:], np.zeros((len(axes.mix), n_columns))])
        return replace(
            self.model,
            heads=self.heads,
            tables=[CompactTable(tilings, small, scale, self.baseline + trend[0])],
            stages=[axes],
            linear=LinearTerm(slopes, np.zeros(n_columns)) if slopes.any() else None,
            fallback=None,
        )

    def loss(self, student: Model, examples: Examples) -> float:
        """The importance of wrong choices, plus the squared errors of the z-scores, per example."""
        sums, total = student.sums(examples.states), 0.0
        for head, importance in zip(self.heads, examples.importance.T, strict=True):
            own, wanted = head.columns, examples.targets[:, head.columns]
            if isinstance(head, Choice):
                wrong = head.scores(sums).argmax(axis=1) != wanted @ np.arange(1, len(head.values))
                total += (importance * wrong).mean()
            else:
                found = (sums[:, own].clip(*head.limits) - self.baseline[own]) / self.spread[own]
                total += ((found - wanted) ** 2).mean()
        return total

    def _outputs(self, states: Floats) -> list[Floats]:
        """Each of the model's heads'."""
        stops = np.cumsum([head.n_outputs for head in self.model.heads])
        return np.hsplit(self.model.outputs(states), stops[:-1])

    def _trend(self, inputs: Floats, examples: Examples) -> Floats:
        """The linear fit of each continuous output, where it is not clipped."""
        trend = np.zeros((inputs.shape[1], len(self.spread)))
        free = (self._limits[0] < examples.targets) & (examples.targets < self._limits[1])
        for k in np.flatnonzero(self.linear):
            x, y = inputs[free[:, k]], examples.targets[free[:, k], k]
            trend[:, k] = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)
        return trend


def _usual(choices: Ints, n_choices: int) -> Ints:
    """The choices that are not rare, or at least two."""
    counts = np.bincount(choices, minlength=n_choices)
    count = max(int((counts > min(_RARE, 0.1 / n_choices) * len(choices)).sum()), 2)
    return np.resize(np.sort(np.argsort(-counts, kind="stable")[:count]), count)


class _Problem(NamedTuple):
    rows: Array  # (n, tiling)
    trends: Floats  # (n, column): what the tiles add to
    targets: Floats
    importance: Floats
    starts: Ints  # Each head's first column, and then the number of columns.
    linear: Array  # (head,)
    limits: Floats  # (low or high, column), as z-scores
    errors: Floats  # Room for one example's.


@kernel
def _descend(problem: _Problem, weights: Floats, squares: Floats, order: Ints) -> None:
    """AdaGrad, with a step that also falls to 0, so that the last examples weigh no more."""
    errors, n_tilings = problem.errors, problem.rows.shape[1]
    for i in range(len(order)):
        p, step = order[i], _STEP / math.sqrt(n_tilings) * (1 - i / len(order))
        for k in range(len(errors)):
            errors[k] = problem.trends[p, k]
            for t in range(n_tilings):
                errors[k] += weights[problem.rows[p, t], k]
        for h in range(len(problem.linear)):
            _turn_into_errors(problem, p, h)
        for k in range(len(errors)):
            for t in range(n_tilings if abs(errors[k]) > 1e-4 else 0):
                row = problem.rows[p, t]
                squares[row, k] += errors[k] * errors[k]
                weights[row, k] += step * errors[k] / math.sqrt(squares[row, k] + 1.0)


@inline
def _turn_into_errors(problem: _Problem, p: int, h: int) -> None:
    """Replace head `h`'s sums by their errors. A sum beyond a limit that is the target has none."""
    sums, first, stop = problem.errors, problem.starts[h], problem.starts[h + 1]
    if problem.linear[h]:
        for k in range(first, stop):
            low, high, target = problem.limits[0, k], problem.limits[1, k], problem.targets[p, k]
            beyond = sums[k] < target <= low or high <= target < sums[k]
            sums[k] = 0.0 if beyond else target - sums[k]
        return
    largest = 0.0
    for k in range(first, stop):
        largest = max(largest, sums[k])
    total = math.exp(-largest)
    for k in range(first, stop):
        sums[k] = math.exp(sums[k] - largest)
        total += sums[k]
    for k in range(first, stop):
        sums[k] = problem.importance[p, h] * (problem.targets[p, k] - sums[k] / total)
