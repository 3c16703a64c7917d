"""Fit one distilled policy to a model's answers."""

import math
from typing import NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints, inline, kernel
from tilecode_rl.exporting.compact import Axes, Compact, Tilings
from tilecode_rl.exporting.interface import ARGMAX, LINEAR, Array, Head, columns_of
from tilecode_rl.exporting.lookup import Lookup

_STEP = 1.0  # AdaGrad's first step, for a policy with one tiling.
_RARE = 0.002  # A choice that the model makes less often than this gets no column.


class Examples(NamedTuple):
    """States, and what the model does in them."""

    states: Floats
    targets: Floats  # (n, column): 1 for the choice that is made, or a continuous output's z-score
    stakes: Floats  # (n, head): how much the choice matters, about 1 on average

    def take(self, rows: Array | slice) -> "Examples":
        return Examples(*(part[rows] for part in self))

    def join(self, other: "Examples") -> "Examples":
        return Examples(*map(np.concatenate, zip(self, other, strict=True)))


class Teacher:
    """Labels states, in the terms of a distilled policy's heads."""

    def __init__(self, model: Lookup, states: Floats) -> None:
        self.model, self.heads, self._kept, self._usual_gaps = model, [], [], []
        sums, scales = model.sums(states), []
        for head, columns in columns_of(model.heads):
            decided = head.decide(sums[:, columns])
            kept = np.arange(0) if head.kind == LINEAR else _usual(decided, len(head.values))
            if head.kind == LINEAR:
                head = head._replace(n_columns=decided.shape[1])  # A student needs no gate.
                spread = decided.std(axis=0)
                scales.append([decided.mean(axis=0), np.where(spread > 0, spread, 1e-9)])
            else:
                head = Head(ARGMAX, len(kept) - 1, head.values[kept])
                scales.append([np.zeros(head.n_columns), np.ones(head.n_columns)])
            self.heads.append(head)
            self._kept.append(kept)
            # Gaps between an agent's values are stakes. Gaps in evidence only say where data were.
            valued = model.tables[0].addresses is None
            self._usual_gaps.append(valued * np.median(np.ptp(sums[:, columns], axis=1)))
        self.baseline, self.spread = np.hstack(scales)
        self.linear = np.concatenate([[h.kind == LINEAR] * h.n_columns for h in self.heads])
        limits = np.hstack([_limits(head) for head in self.heads])
        self._limits = np.ascontiguousarray((limits - self.baseline) / self.spread)

    def label(self, states: Floats) -> Examples:
        states = self.model.interface.domain.nearest(states)
        sums, targets, stakes = self.model.sums(states), [], []
        parts = zip(columns_of(self.model.heads), self._kept, self._usual_gaps, strict=True)
        for (head, columns), kept, usual in parts:
            own, stake = sums[:, columns], np.ones(len(states))
            if head.kind == LINEAR:
                targets.append(head.decide(own))
            else:
                scores = own[:, kept] if head.kind == ARGMAX else -np.abs(own - kept)
                targets.append(scores.argmax(axis=1)[:, None] == np.arange(1, len(kept)))
                if head.kind == ARGMAX and usual > 0:
                    stake = np.sqrt(np.ptp(own, axis=1) / usual).clip(0.1, 5)
            stakes.append(stake)
        scaled = (np.hstack(targets) - self.baseline) / self.spread
        return Examples(states, scaled, np.column_stack(stakes))

    def fit(
        self, axes: Axes, tilings: Tilings, examples: Examples, order: Ints, *, sloped: bool
    ) -> Compact:
        """Learn in this order: choices by softmax regression, and the rest by least squares."""
        places, n_columns = axes.places(examples.states), len(self.spread)
        inputs = np.column_stack([np.ones(len(places)), places[:, : len(axes.low)]])
        trend = self._trend(inputs, examples) if sloped else np.zeros((inputs.shape[1], n_columns))
        problem = _Problem(
            tilings.rows(places),
            inputs @ trend,
            np.ascontiguousarray(examples.targets),
            np.ascontiguousarray(examples.stakes),
            np.cumsum([0] + [head.n_columns for head in self.heads]),
            np.array([head.kind == LINEAR for head in self.heads]),
            self._limits,
            np.zeros(n_columns),
        )
        weights, squares = np.zeros((2, tilings.n_rows, n_columns))
        _descend(problem, weights, squares, order)
        steps = np.empty(n_columns)
        for head, columns in columns_of(self.heads):
            largest = np.abs(weights[:, columns]).max(axis=0 if head.kind == LINEAR else None)
            steps[columns] = np.maximum(largest, 1e-9) / 127
        small, trend = (weights / steps).round().astype(np.int8), trend * self.spread
        parts = np.where(self.linear, steps * self.spread, 1.0), self.baseline + trend[0], trend[1:]
        return Compact(self.model.interface, axes, tilings, small, *parts, self.heads)

    def loss(self, student: Compact, examples: Examples) -> float:
        """The stakes of the wrong choices, plus the squared errors of the z-scores, per example."""
        sums, total = student.sums(examples.states), 0.0
        for number, (head, columns) in enumerate(columns_of(self.heads)):
            decided, wanted = head.decide(sums[:, columns]), examples.targets[:, columns]
            if head.kind == LINEAR:
                errors = (decided - self.baseline[columns]) / self.spread[columns] - wanted
                total += (errors**2).sum(axis=1).mean()
            else:
                wrong = decided != wanted @ np.arange(1, head.n_columns + 1)
                total += (examples.stakes[:, number] * wrong).mean()
        return total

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


def _limits(head: Head) -> Floats:
    return head.values if head.kind == LINEAR else np.zeros((2, head.n_columns))


class _Problem(NamedTuple):
    rows: Array  # (n, tiling)
    trends: Floats  # (n, column): what the tiles add to
    targets: Floats
    stakes: Floats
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
        sums[k] = problem.stakes[p, h] * (problem.targets[p, k] - sums[k] / total)
