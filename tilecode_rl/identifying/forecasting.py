"""Running fitted equations forward: for a forecast, and for a step response."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, signal

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.identifying.equation import Equation
from tilecode_rl.identifying.series import TimeSeries
from tilecode_rl.identifying.terms import features


def forecast(
    series: TimeSeries, equations: Sequence[Equation], starts: Ints, horizon: int
) -> Floats:
    """(start, step, column): the rows after each start, from its past and the later inputs alone.

    The load is what D expects from that past.
    """
    depth, firsts = series.depth, series.spans[:, 0]
    firsts = firsts[firsts.searchsorted(starts, "right") - 1]
    rows = series.rows[starts[:, None] + np.arange(-depth, horizon + 1)]
    own, at = series._replace(rows=rows), np.arange(len(starts)) * rows.shape[1] + depth
    loads = []
    for each in equations:
        size = len(each.whitener) - 1
        past = np.maximum(starts[:, None] - np.arange(size), firsts[:, None])
        left = series.rows[past, each.column] - series.rows[past - 1, each.column]
        left -= each.value(series, past.ravel()).reshape(past.shape)
        state = -left @ linalg.hankel(each.whitener[1:])  # `lfiltic`, for every start at once.
        loads.append(
            signal.lfilter([1.0], each.whitener, np.zeros((len(at), horizon)), zi=state)[0]
        )
    for step in range(1, horizon + 1):
        for each, load in zip(equations, loads, strict=True):
            change = each.value(own, at + step) + load[:, step - 1]
            now = rows[:, depth + step - 1, each.column] + change
            rows[:, depth + step, each.column] = now.clip(-1e100, 1e100)
    return rows[:, depth + 1 :]


def step_responses(
    series: TimeSeries, equations: Sequence[Equation], action: int, steps: int
) -> Floats:
    """(model, step, column): the change for 1 more of an action, about the signals' medians."""
    depth, count, logged = series.depth, len(equations[0].weights), series.rows[series.steps]
    rest, sizes = np.median(logged, axis=0), 1e-4 * logged.std(axis=0) + 1e-100
    rest = np.where(rest < logged.max(axis=0), rest, rest - 2 * sizes)
    taps = sorted({tap for x in equations for term in x.terms for tap in (term.factor, term.axis)})
    nudged = np.tile(rest, (1 + len(taps), depth + 1, 1))
    at = np.arange(len(nudged)) * (depth + 1) + depth
    sizes = sizes[np.remainder(taps, series.width)]
    nudged.ravel()[at[1:] * series.width + taps] += sizes
    values = np.array(
        [x.weights @ features(x.terms, series._replace(rows=nudged), at) for x in equations]
    )
    slopes, columns = (values[..., 1:] - values[..., :1]) / sizes, [x.column for x in equations]
    rows = np.zeros((count, depth + steps, series.width))
    rows[:, depth:, action] = 1.0
    for row in range(depth, depth + steps):
        read = rows.reshape(count, -1)[:, row * series.width + np.array(taps)]
        now = rows[:, row - 1, columns] + (slopes * read).sum(axis=2).T
        rows[:, row, columns] = now.clip(-1e100, 1e100)
    return rows[:, depth:]
