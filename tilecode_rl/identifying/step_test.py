"""A first-order model with dead time, fitted by its simulated output: the classic step test.

A few hundred rows are too few to learn a load's habits from. A free model of the load then explains
slow responses away. With no feedback, the load biases nothing, so it can be ignored.
"""

from typing import NamedTuple

import numpy as np
from scipy import signal

from tilecode_rl._numba.jit import Floats
from tilecode_rl.identifying.equation import Equation, EquationFitter
from tilecode_rl.identifying.forecasting import forecast
from tilecode_rl.identifying.series import TimeSeries

_MOST_ROWS, _TIME_CONSTANTS, _DELAYS = 1500, 40, 30
_MISSED, _STRONG = 0.1, 0.25  # Of the signal's spread. A load that is larger cannot be ignored.


class StepTest(NamedTuple):
    """A lag and a weight for each action, and those actions that move the signal much."""

    error: float
    pole: float
    lags: list[int]
    weights: Floats
    strong: list[int]


def step_test(series: TimeSeries, fitter: EquationFitter, equation: Equation) -> Equation | None:
    """To replace this equation, if the log is one short stretch that it follows better."""
    if len(series.spans) > 1 or len(at := series.steps) > _MOST_ROWS:
        return None
    column, poles = equation.column, np.exp(-1 / np.geomspace(2, len(at), _TIME_CONSTANTS))
    best = min((_fit(series, column, pole) for pole in poles), key=lambda fit: fit.error)
    own = forecast(series, [equation], at[:1] - 1, len(at))[0, :, column]
    logged = series.rows[at, column]
    found = {k for k in range(series.n_actions) if equation.reads(k, series.width).any()}
    if best.error > min(_MISSED * logged.std(), np.std(own - logged)):
        return None
    if found and not found.issuperset(best.strong):  # An action may stand in for a curve.
        return None
    return fitter.first_order(best.pole, best.lags, best.weights)


def _fit(series: TimeSeries, column: int, pole: float) -> StepTest:
    at, count = series.steps, series.n_actions
    lags = np.unique(np.linspace(0, min(series.depth, len(at) // 6), _DELAYS).astype(int))
    rows, target = at - lags[:, None], series.rows[at, column]
    moves = series.rows[:, :count].T[:, rows]  # (action, lag, row)
    responses = signal.lfilter([1.0], [1.0, -pole], moves - moves[..., :1])
    start = [np.ones(len(at)), pole ** np.arange(len(at))]  # It need not begin at rest.
    chosen = np.zeros(count, np.int64)
    for k in [*range(count)] * 2:
        rest = np.vstack([start, np.delete(responses[range(count), chosen], k, axis=0)]).T
        both = np.vstack([responses[k], target]).T
        *own, left = (both - rest @ np.linalg.lstsq(rest, both)[0]).T
        chosen[k] = np.argmax(np.dot(own, left) ** 2 / (np.square(own).sum(axis=1) + 1e-200))
    inputs = np.vstack([start, responses[range(count), chosen]]).T
    weights = np.linalg.lstsq(inputs, target)[0]
    strong = np.flatnonzero((inputs * weights).std(axis=0)[-count:] > _STRONG * target.std())
    error = np.std(target - inputs @ weights)
    return StepTest(error, pole, lags[chosen].tolist(), weights[-count:], strong.tolist())
