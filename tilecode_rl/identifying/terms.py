"""The terms that an equation may have, and what each must explain to be worth having."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.identifying.series import REWARD, ZERO, TimeSeries

_DENSE_LAGS = 32
_KNOTS = 0, 0.04, 0.15, 0.32, 0.5, 0.68, 0.85, 0.96, 1  # Quantiles of the axis.
_MOST_AXES, _FAR = 7, 2.0
# The share of the error that these must explain, however long the log. Another signal can explain
# a little merely because it shows the same load.
_TABLE_SHARE, _OTHER_SHARE = 0.01, 0.15


class Term(NamedTuple):
    """(factor − centre) × a weight, or with several knots × a CMAC's value at (axis − origin).

    The three signals are taps. The tiles are hats, one on each knot.
    """

    factor: int
    centre: float
    axis: int
    origin: int
    knots: tuple[float, ...] = (0.0,)

    def features(self, series: TimeSeries, at: Ints) -> Floats:
        """(weight, row)."""
        factor = series.read(self.factor, at) - self.centre
        if len(self.knots) == 1:
            return factor[None]
        place = series.read(self.axis, at) - series.read(self.origin, at)
        return factor * np.array([np.interp(place, self.knots, x) for x in np.eye(len(self.knots))])


def features(terms: Sequence[Term], series: TimeSeries, at: Ints) -> Floats:
    return np.vstack([term.features(series, at) for term in terms])


class TermMenu:
    """For one column's equation. `inputs` may act on it, the `delayed` after a dead time."""

    def __init__(
        self, series: TimeSeries, column: int, inputs: Sequence[int], delayed: Sequence[int]
    ) -> None:
        self._series, self._column, self._inputs, self._delayed = series, column, inputs, delayed
        self._is_reward, self._means = column == REWARD, series.rows[series.steps].mean(axis=0)
        self.constant = Term(zero := series.tap(ZERO), -1.0, zero, zero)

    def linear(self, used: list[Term]) -> list[Term]:
        """Every short lag, some long ones, and those near any in use."""
        series, found = self._series, []
        far = np.geomspace(_DENSE_LAGS, 10 * _DENSE_LAGS, 22).astype(int)
        for column in self._inputs if self._is_reward else {self._column, *self._inputs}:
            taps = (x.factor for x in used if x.factor % series.width == column)
            own = [-(tap // series.width) for tap in taps]
            lags = set(range(2 if self._is_reward else max(own, default=0) + 2))
            lags = lags if column == self._column else lags - {3}
            if column in self._delayed:
                lags = {*range(_DENSE_LAGS), *far, *(x + i for x in own for i in range(-3, 4))}
            first = 0 if self._is_reward or column < series.n_actions else 1
            found += [self.term(column, x) for x in sorted(lags) if first <= x <= series.depth]
        return found

    def tables(self, used: list[Term]) -> list[Term]:
        """Along each signal, for a curve or for another's gain.

        A reward may be of differences too, and of products, which make up any quadratic cost.
        """
        series, n_actions, at = self._series, self._series.n_actions, self._series.steps
        if self._is_reward:
            taps = [series.tap(column, lag) for column in self._inputs for lag in (0, 1)]
            seen = [series.tap(column) for column in self._inputs if column >= n_actions]
            pairs = [(series.tap(k), series.tap(k, 1)) for k in range(n_actions)]
            pairs += [(a, b) for a, b in itertools.combinations(seen, 2) if self._are_alike(a, b)]
            pairs += [
                (a - series.width, b)
                for a, b in itertools.permutations(seen, 2)
                if self._is_set_for(a, b)
            ]
            axes, factors = pairs + [(tap, series.tap(ZERO)) for tap in taps], [self.constant]
        else:
            linear = [x for x in used[1:] if len(x.knots) == 1]
            linear += [self.term(column, int(column >= n_actions)) for column in self._inputs]
            firsts: dict[int, Term] = {}
            for term in linear:
                firsts.setdefault(term.factor % series.width, term)
            factors = [self.constant, *list(firsts.values())[:_MOST_AXES]]
            axes = [(term.factor, series.tap(ZERO)) for term in factors[1:]]
        tables = []
        for axis, origin in axes:
            places = series.read(axis, at) - series.read(origin, at)
            if len(knots := np.unique(places)) > len(_KNOTS):
                knots = np.quantile(places, _KNOTS)
                if origin != series.tap(ZERO):
                    knots[np.abs(knots[1:-1]).argmin() + 1] = 0.0
            if len(knots := np.unique(knots)) > 1:
                tiles = axis, origin, tuple(knots.tolist())
                tables += [Term(x.factor, x.centre, *tiles) for x in factors if x.factor != axis]
        return tables + self._products() if self._is_reward else tables

    def _products(self) -> list[Term]:
        """A table with two knots, far apart, is a line."""
        found, rows = [], self._series.rows
        moving = [column for column in self._inputs if np.ptp(rows[:, column])]
        for one, other in itertools.combinations_with_replacement(moving, 2):
            ends = self._means[other] + np.ptp(rows[:, other]) * np.array([-_FAR, _FAR])
            found.append(self.term(one, 0)._replace(axis=other, knots=tuple(ends.tolist())))
        return found

    def _are_alike(self, one: int, other: int) -> bool:
        """Whether two signals overlap, as a set point and its reading do."""
        at = self._series.steps
        gaps = self._series.read(one, at) - self._series.read(other, at)
        return bool(gaps.min() < 0 < gaps.max())

    def _is_set_for(self, one: int, other: int) -> bool:
        """Whether one may be the other's aim. A reward may be of its last value, or its new one."""
        moves = np.diff(self._series.read(one, self._series.steps)) != 0
        has_room = moves.mean() < 0.1 or len(self._inputs) <= _MOST_AXES  # Else, too many pairs.
        return bool(has_room and self._are_alike(one, other))

    def near(self, used: list[Term]) -> list[Term]:
        """The candidates within a few steps of a term in use."""
        found, taps = self.linear(used), [term.factor for term in used]
        gaps = np.subtract.outer([term.factor for term in found], taps) / self._series.width
        return [found[i] for i in np.flatnonzero(np.isin(gaps, range(-3, 4)).any(axis=1))]

    def term(self, column: int, lag: int) -> Term:
        tap = self._series.tap(column, int(lag))
        return self.constant._replace(factor=tap, centre=float(self._means[column]))

    def prices(self, terms: list[Term], count: int) -> Floats:
        """In units of twice the log likelihood. BIC's, and more for a longer lag."""
        width, prices = self._series.width, []
        for term in terms:
            column = term.factor % width
            is_plain = column in self._delayed or column == self._column
            least = _TABLE_SHARE if len(term.knots) > 1 else 0.0 if is_plain else _OTHER_SHARE
            least *= not self._is_reward
            lag = max(-(term.factor // width), 0)
            price = len(term.knots) * math.log(count) + 3 * math.log(2 + lag)
            prices.append(max(price, least * count))
        return np.array(prices)
