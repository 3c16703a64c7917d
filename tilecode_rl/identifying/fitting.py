"""Fit every signal's equation, test the result, and refuse what a log cannot show."""

from collections.abc import Sequence

import numpy as np
from scipy import signal

from tilecode_rl._numba.jit import Floats
from tilecode_rl.identifying.equation import Equation, EquationFitter
from tilecode_rl.identifying.fit import Effect, Fit, Forecast
from tilecode_rl.identifying.forecasting import forecast, step_responses
from tilecode_rl.identifying.series import REWARD, TimeSeries
from tilecode_rl.identifying.step_test import step_test

MODELS = 32  # Beside the best one. A search meets half of them.
MOST_SIGNALS, FEWEST_ROWS = 32, 60
_HORIZON, _FORECASTS, _RESPONSE_STEPS = 20, 200, 3000
_FEEDBACK_LAGS, _OWN_SHARE, _OPEN_SHARE, _EVIDENCE = 6, 0.25, 0.7, 25.0
_TEST_MOVES, _ROUNDING = 10, 1e-5


def fit_equations(
    series: TimeSeries,
    names: Sequence[str],
    external: Sequence[int],
    has_rewards: bool,
    step_time: float | None,
    rng: np.random.Generator,
    *,
    targets: Sequence[int] = (),
    is_strict: bool = True,
) -> tuple[list[Equation], Fit]:
    """An equation for each observation but the `external` ones, and last any for the reward.

    `targets` are known to be set points. Unless it `is_strict`, an action whose effect does not
    show is taken to have none.
    """
    actions, at = range(series.n_actions), series.steps
    outputs = [j for j in range(series.n_actions, len(names)) if j not in external]
    targets = sorted({*targets, *set_points(series, outputs)})
    inputs = [j for j in range(len(names)) if j not in targets]
    own = [_own_moves(series, k, [j for j in outputs if j in inputs]) for k in actions]
    fitters = [EquationFitter(series, j, inputs, [*actions, *external]) for j in outputs]
    equations, tiled = [], []
    for j, fitter in zip(outputs, fitters, strict=True):
        linear = (test := _echo(series, j, fitter)) or fitter.linear()
        if not test and all(share > _OPEN_SHARE for share, _ in own):
            test = step_test(series, fitter, linear)
        equations.append(test or linear)
        tiled.append(test or fitter.with_tiles(linear))

    longest = max(-(term.factor // series.width) for each in equations for term in each.terms)
    slowest = min(max(_time_constant(each, series.width) for each in equations), series.depth)
    held = _HeldOut(series, longest + max(_HORIZON, slowest // 2), [moves for _, moves in own])
    errors, unchanged = held.errors(fitters, equations)[outputs], held.unchanged[outputs]
    if any(each.has_tiles for each in tiled):
        others = held.errors(fitters, tiled)[outputs]
        if np.sum((others - errors) / (unchanged + 1e-200)) < 0:
            equations, errors = tiled, others
    forecasts = {
        names[each.column]: Forecast(float(error), float(still), each.has_tiles)
        for each, error, still in zip(equations, errors, unchanged, strict=True)
    }
    reward_error = None
    if has_rewards:
        fitters.append(fitter := EquationFitter(series, REWARD, range(len(names)), ()))
        equations.append(fitter.with_tiles(fitter.linear()))
        reward_error = held.reward_error(fitter, equations[-1])

    # In a single loop, a set point that moves is proof enough of moves of the action's own.
    is_stepped = (
        len(actions) == 1 and (series.rows[at] != series.rows[at - 1])[:, targets].sum() > 1
    )
    for k, (share, moves) in enumerate(own if is_strict else ()):
        without = series._replace(rows=series.rows.copy())
        without.rows[:, k] -= signal.lfilter([1.0], [1.0, -0.97], moves)
        evidence = sum(
            f.evidence(each, without) for f, each in zip(fitters, equations, strict=True)
        )
        is_dictated = share < _OWN_SHARE and not is_stepped
        if evidence <= _EVIDENCE * is_dictated:
            raise _refusal(series, names[k], k, is_dictated, outputs, step_time)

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
    return equations, Fit(rows, step_time, held.horizon, forecasts, effects, reward_error)


class _HeldOut:
    """Tests equations on the held-out third, with weights that were fitted to the rest.

    Forecasts begin at the actions' own moves. Where feedback merely answers a load, the actions say
    little of what comes next.
    """

    def __init__(self, series: TimeSeries, horizon: int, own_moves: list[Floats]) -> None:
        self._series, spans = series, series.split()[1]
        self.horizon = int(min(horizon, np.quantile(np.ptp(spans, axis=1), 0.75)))
        self._rows = np.concatenate([np.arange(first, last) + 1 for first, last in spans])
        starts = np.concatenate([np.arange(a, b - self.horizon + 1) for a, b in spans])
        is_known = series.is_fitted[starts + self.horizon]  # A last row may be only a guess.
        starts = starts[is_known] if is_known.any() else starts
        sizes = np.sum([x**2 / (x.var() + 1e-200) for x in own_moves], axis=0) + 1e-9
        self._starts = starts[np.argsort(-sizes[starts + 1], kind="stable")[:_FORECASTS]]
        self._weights = sizes[self._starts + 1]
        self.unchanged = self._missed_by(series.rows[self._starts, None])

    def errors(self, fitters: list[EquationFitter], equations: list[Equation]) -> Floats:
        blind = [f.refitted(each, self._rows) for f, each in zip(fitters, equations, strict=True)]
        return self._missed_by(forecast(self._series, blind, self._starts, self.horizon))

    def reward_error(self, fitter: EquationFitter, equation: Equation) -> float:
        series = self._series
        at = np.setdiff1d(self._rows[series.is_fitted[self._rows]], series.terminals)
        rewards = series.rows[at, REWARD]
        misses = rewards - fitter.refitted(equation, self._rows).value(series, at)
        # Squares would let one jump that nothing foretells, as of a set point, hide a good fit.
        missed, spread = (np.abs(x - np.median(x)).mean() for x in (misses, rewards))
        return float(missed / (spread + 1e-6 * abs(rewards.mean()) + 1e-200))

    def _missed_by(self, rows: Floats) -> Floats:
        truth = self._series.rows[self._starts[:, None] + np.arange(1, self.horizon + 1)]
        return np.average(np.mean((truth - rows) ** 2, axis=1), 0, self._weights) ** 0.5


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


def _echo(series: TimeSeries, column: int, fitter: EquationFitter) -> Equation | None:
    """The equation of a signal that only repeats the action, if it is one.

    Its past is the action's past, so a choice between the two might as well make it an integrator.
    """
    rows = series.rows[series.is_fitted]
    actions, own = rows[:, : series.n_actions], rows[:, column]
    if not np.ptp(own) or _residual(own, actions).std() > _ROUNDING * own.std():
        return None
    gains = np.linalg.lstsq(actions - actions.mean(axis=0), own - own.mean(), rcond=1e-9)[0]
    return fitter.first_order(0.0, [0] * series.n_actions, gains)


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
    share = left.var() / alone.var() if np.ptp(own) and alone.any() else 0.0
    return float(share), moves


def _refusal(
    series: TimeSeries,
    name: str,
    action: int,
    is_dictated: bool,
    outputs: Sequence[int],
    tick: float | None,
) -> ValueError:
    cause = "no signal answers its moves clearly"
    if not np.ptp(series.rows[series.steps, action]):
        cause = "it never moves"
    elif is_dictated:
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


def _time_constant(equation: Equation, width: int) -> int:
    """Roughly, from how fast the signal decays by itself. One that never does has 0."""
    own = [x.factor % width == equation.column for x in equation.terms for _ in x.knots]
    decay = -equation.weights[0, own].sum()
    return int(1 / decay) if decay > 1e-3 and len(equation.terms) > 2 else 0


def _memory(values: Floats) -> int:
    """The steps after which a signal's autocorrelation has fallen below 1/e."""
    centred = values - values.mean()
    products = signal.fftconvolve(centred, centred[::-1])[len(values) - 1 :]
    return int(np.argmax(products <= products[0] / np.e))


def _residual(target: Floats, causes: Floats) -> Floats:
    causes = (causes - causes.mean(axis=0)) / (causes.std(axis=0) + 1e-100)
    target = target - target.mean()
    return target - causes @ np.linalg.lstsq(causes, target, rcond=1e-9)[0]
