"""Fit every signal's equation, test the result, and refuse what a log cannot show."""

from collections.abc import Sequence

import numpy as np
from scipy import signal

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.identifying.equation import Equation, EquationFitter
from tilecode_rl.identifying.fit import Effect, Fit, Forecast
from tilecode_rl.identifying.forecasting import forecast, step_responses
from tilecode_rl.identifying.series import REWARD, TimeSeries

MODELS = 32  # Beside the best one. A search meets half of them.
MOST_SIGNALS, FEWEST_ROWS = 32, 60
_HORIZON, _FORECASTS, _RESPONSE_STEPS = 20, 200, 3000
_FEEDBACK_LAGS, _OWN_SHARE, _EVIDENCE = 6, 0.25, 50.0
_TEST_MOVES = 10


def fit_equations(
    series: TimeSeries,
    names: Sequence[str],
    external: Sequence[int],
    has_rewards: bool,
    step_time: float | None,
    rng: np.random.Generator,
    *,
    is_strict: bool = True,
) -> tuple[list[Equation], Fit]:
    """An equation for each observation but the `external` ones, and last any for the reward.

    Unless it `is_strict`, an action whose effect does not show is taken to have none.
    """
    actions, held = range(series.n_actions), series.split()[1]
    outputs = [j for j in range(series.n_actions, len(names)) if j not in external]
    unused = set_points(series, outputs)
    inputs = [j for j in range(len(names)) if j not in unused]
    fitters = [EquationFitter(series, j, inputs, [*actions, *external]) for j in outputs]
    linear = [fitter.linear() for fitter in fitters]
    tiled = [fitter.with_tiles(each) for fitter, each in zip(fitters, linear, strict=True)]

    taps = (term.factor for each in linear for term in each.terms)
    longest = max(-(tap // series.width) for tap in taps)
    horizon = int(min(longest + _HORIZON, np.quantile(np.ptp(held, axis=1), 0.75)))
    left_out = np.concatenate([np.arange(first, last) + 1 for first, last in held])
    starts = np.concatenate([np.arange(first, last - horizon + 1) for first, last in held])
    # Where feedback merely answers a load, the actions say little of what comes next.
    own = [_own_moves(series, k, [j for j in outputs if j not in unused]) for k in actions]
    sizes = sum(moves**2 / (moves.var() + 1e-200) for _, moves in own) + np.full(
        len(series.rows), 1e-9
    )
    starts = starts[np.argsort(-sizes[starts + 1], kind="stable")[:_FORECASTS]]
    truth = series.rows[starts[:, None] + np.arange(1, horizon + 1)]

    def size_of(errors: Floats) -> Floats:
        return np.average((errors**2).mean(axis=1), 0, sizes[starts + 1])[outputs] ** 0.5

    def errors_of(equations: list[Equation]) -> Floats:
        blind = [f.refitted(each, left_out) for f, each in zip(fitters, equations, strict=True)]
        return size_of(truth - forecast(series, blind, starts, horizon))

    unchanged = size_of(truth - series.rows[starts, None])
    equations, errors = linear, errors_of(linear)
    if any(a is not b for a, b in zip(linear, tiled, strict=True)):
        others = errors_of(tiled)
        if np.sum((others - errors) / (unchanged + 1e-200)) < 0:
            equations, errors = tiled, others
    forecasts = {
        names[x.column]: Forecast(float(error), float(still), x.weights.size > len(x.terms))
        for x, error, still in zip(equations, errors, unchanged, strict=True)
    }

    reward_error = None
    if has_rewards:
        fitters.append(fitter := EquationFitter(series, REWARD, range(len(names)), ()))
        equations.append(found := fitter.with_tiles(fitter.linear()))
        at = np.setdiff1d(left_out[series.is_fitted[left_out]], series.terminals)
        rewards = series.rows[at, REWARD]
        misses = rewards - fitter.refitted(found, left_out).value(series, at)
        reward_error = float(misses.std() / (rewards.std() + 1e-9 * abs(rewards.mean()) + 1e-200))

    for k, (share, moves) in enumerate(own if is_strict else ()):
        moved = series._replace(rows=series.rows.copy())
        moved.rows[:, k] -= signal.lfilter([1.0], [1.0, -0.9], moves)
        evidence = sum(f.evidence(each, moved) for f, each in zip(fitters, equations, strict=True))
        if not evidence or (share < _OWN_SHARE and evidence < _EVIDENCE):
            raise _refusal(series, names[k], k, share, outputs, step_time)

    equations = [f.plausible(each, MODELS, rng) for f, each in zip(fitters, equations, strict=True)]
    effects = []
    for k in actions:
        responses = step_responses(series, equations[: len(outputs)], k, _RESPONSE_STEPS)
        effects += [
            Effect.of(names[k], names[j], responses[..., j], longest + _HORIZON)
            for j in outputs
            if responses[0, :, j].any()
        ]
    rows = int(series.is_fitted.sum())
    return equations, Fit(rows, step_time, horizon, forecasts, effects, reward_error)


def set_points(series: TimeSeries, outputs: Sequence[int]) -> list[int]:
    """The observations that another follows. They act only through the logged controller."""
    at, found = series.steps, []
    rows, changes = series.rows[at], (series.rows[at] != series.rows[at - 1]).mean(axis=0)
    for j in range(series.n_actions, series.width + REWARD):
        others = [
            i for i in outputs if i != j and (j not in outputs or changes[j] < changes[i] / 5)
        ]
        gaps = rows[:, others] - rows[:, [j]]
        is_level = np.abs(gaps.mean(axis=0)) < 0.5 * rows[:, j].std()
        if np.any(
            is_level & (gaps.var(axis=0) < rows[:, others].var(axis=0) + 0.7 * rows[:, j].var())
        ):
            found.append(j)
    return found


def _own_moves(series: TimeSeries, action: int, outputs: Sequence[int]) -> tuple[float, Floats]:
    """The share of an action's moves that feedback and the other actions leave unexplained.

    Only those show its effect. Also returns that part of the action, for each row.
    """
    at, lags = np.flatnonzero(series.is_fitted), range(1, min(_FEEDBACK_LAGS, series.depth) + 1)
    own, rows = series.rows[at, action], series.rows
    past = [np.ones(len(at)), *(rows[at - lag, action] for lag in lags[:3])]
    causes = [rows[at - lag, j] for j in outputs for lag in lags]
    causes += [
        rows[at - lag + 1, k] for k in range(series.n_actions) for lag in lags if k != action
    ]
    alone, left = (_residual(own, np.column_stack(x)) for x in (past, past + causes))
    moves = np.zeros(len(rows))
    moves[at] = left
    share = left.var() / alone.var() if np.ptp(own) else np.nan
    return float(share), moves


def _refusal(
    series: TimeSeries,
    name: str,
    action: int,
    own: float,
    outputs: Sequence[int],
    tick: float | None,
) -> ValueError:
    cause = "no signal answers its moves clearly"
    if np.isnan(own):
        cause = "it never moves"
    elif own < _OWN_SHARE:
        cause = "it moves only as feedback or another action dictates"
    hold = int(np.clip(4 * max(_memory(series.rows[series.steps, j]) for j in outputs), 20, 2000))
    size = np.ptp(series.rows[:, action]) / 4
    step = f"by about {size:.2g}" if size else "by about a tenth of its range"
    time = f" ({_TEST_MOVES * hold * tick / 60:,.0f} minutes)" if tick else ""
    return ValueError(
        f"The log cannot show what {name} does: {cause}. Log a test: step {name} alone {step}, up "
        f"and down, {_TEST_MOVES} times, and hold each step for about {hold:,} rows. That takes "
        f"{_TEST_MOVES * hold:,} rows{time}. In a closed loop, stepping the set point will do."
    )


def _memory(values: Floats) -> Ints:
    """The steps after which a signal's autocorrelation has fallen below 1/e."""
    centred = values - values.mean()
    products = signal.fftconvolve(centred, centred[::-1])[len(values) - 1 :]
    return np.argmax(products <= products[0] / np.e)


def _residual(target: Floats, causes: Floats) -> Floats:
    causes = (causes - causes.mean(axis=0)) / (causes.std(axis=0) + 1e-100)
    target = target - target.mean()
    return target - causes @ np.linalg.lstsq(causes, target, rcond=1e-9)[0]
