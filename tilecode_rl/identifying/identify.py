"""`identify`: from a log, or from played steps, to a `Plant`."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from tilecode_rl._checks import real_number, whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.data.loading import read_log
from tilecode_rl.data.log import Log
from tilecode_rl.data.names import Choice, Role, choose
from tilecode_rl.envs.play import MAX_EPISODE_STEPS
from tilecode_rl.identifying.equation import Equation
from tilecode_rl.identifying.fit import Fit
from tilecode_rl.identifying.fitting import FEWEST_ROWS, MODELS, MOST_SIGNALS, fit_equations
from tilecode_rl.identifying.kernel import CLIPPED, ENDED, FAMILIAR, PRICE, Dynamics
from tilecode_rl.identifying.plant import HELD_OUT, SEARCHED, Plant
from tilecode_rl.identifying.rewards import Reward, rewards_at, tracking
from tilecode_rl.identifying.series import (
    REWARD,
    Stretch,
    TimeSeries,
    join_stretches,
    stretches_of_log,
)
from tilecode_rl.tiling.spaces import FlatSpace

GAIN_MARGIN = 0.1  # No log shows how wrong the form of a model is, so gains vary by this more.
_EPISODE_STEPS, _LONGEST_EPISODE, _MOST_LEVELS = 300, 3000, 16
_NEAR, _FAR = 0.25, 10.0  # Beyond a signal's logged range, in units of that range.
_SEEN = "the observations"


def identify(
    source: Any,
    *,
    action: Choice = None,
    observation: Choice = None,
    external: Choice = None,
    track: Mapping[str, str | float] | None = None,
    reward: Reward | Choice = None,
    action_range: Any = None,
    max_episode_steps: int | None = None,
    episode: Choice = None,
    seed: int | None = 0,
) -> Plant:
    """Fit a plant to a log, and return it as an environment. `print(plant.fit)` says how well.

    Args:
        source: Whatever `load_demonstrations` reads. A row holds an observation, and the action
            that answered it.
        action, observation, episode: The columns, as for `load_demonstrations`.
        external: The observations that do not answer to the action. They are replayed.
        track: Each controlled signal's set point, a column or a number: `{"PV": "SP"}`. It gives
            the observations, the external ones, and a reward, unless those are given too.
        reward: `reward(obs, action, previous_action)`, where `obs` is what the action led to. Or
            a column. With neither this nor `track`, the log's own rewards are modelled.
        action_range: (low, high), for all actions or for each. By default, the logged one.
        max_episode_steps: By default 300, or more for a slow plant. No more than the log allows.
        seed: Fixes the plausible models.

    Raises:
        ValueError: The log cannot show an action's effect. The message gives the test to run.
    """
    rng = np.random.default_rng(None if seed is None else whole_number("seed", seed, 0))
    length = max_episode_steps
    if length is not None:
        length = whole_number("max_episode_steps", length, 1, MAX_EPISODE_STEPS)
    track, function = {} if track is None else track, reward if callable(reward) else None
    if not isinstance(track, Mapping):
        raise ValueError(f'track must be a dict such as {{"PV": "SP"}}, not {track!r:.80}.')
    is_modelled = function is None and (reward is not None or not track)
    if observation is None and track:
        observation = _implied_observations(track, external)
    choices: Any = {Role.OBSERVATION: observation, Role.ACTION: action, Role.EPISODE: episode}
    log = read_log(source, choices | {Role.REWARD: reward if is_modelled else ""})
    if is_modelled and Role.REWARD not in log.outcomes:
        raise ValueError(
            'The log has no reward, so say what is wanted: track={"PV": "SP"} (--track PV=SP) to '
            "hold a signal at its set point, or reward=."
        )
    seen, count = log.observation_names, len(log.action_names)
    track, names = _read_track(track, seen), [*log.action_names, *seen]
    targets = [count + seen.index(x) for x in track.values() if isinstance(x, str)]
    others = (
        choose(seen, "external", external, _SEEN)
        if external is not None and np.size(external)
        else []
    )
    if len(replayed := sorted({*targets, *(count + j for j in others)})) == len(seen):
        raise ValueError("Every observation is external. Name one that answers to the action.")
    stretches, step_time = _read_stretches(log)
    series = join_stretches(stretches, count)
    space, rewards = _action_space(series, action_range), series.rows[series.steps, REWARD]
    if function:
        rewards = rewards_at(function, series.rows, count, rng.choice(series.steps, 1000))

    equations, fit = fit_equations(
        series, names, replayed, is_modelled, step_time, rng, targets=targets
    )
    for each, k in itertools.product(equations[: len(fit.forecasts)], range(count)):
        factors = np.exp(GAIN_MARGIN * rng.normal(size=(MODELS, 1)))
        each.weights[1:, each.reads(k, series.width)] *= factors
    if not (function or is_modelled):
        equations.append(tracking(series, names, track, 1 + MODELS))
        rewards = equations[-1].value(series, series.steps)
    for text in fit.warnings:
        warnings.warn(text, stacklevel=2)
    box = spaces.Box(-np.inf, np.inf, (len(seen),), np.float64)
    plant = assemble(series, equations, fit, rewards, box, space, names, length)
    plant.track, plant.reward = track, function
    return plant


def assemble(
    series: TimeSeries,
    equations: Sequence[Equation],
    fit: Fit,
    rewards: Floats,
    observation_space: gym.Space[Any],
    action_space: gym.Space[Any],
    names: Sequence[str],
    length: int | None,
) -> Plant:
    """`rewards` is a sample of the logged ones, which sets the cost of straying."""
    terms, count = [term for each in equations for term in each.terms], series.n_actions
    term_ends = np.cumsum([0, *(len(each.terms) for each in equations)])
    knot_ends = np.cumsum([0, *(len(term.knots) for term in terms)])
    taps = [(term.factor, term.axis, term.origin) for term in terms]
    dynamics = Dynamics(
        series.rows,
        np.column_stack([[each.column for each in equations], term_ends[:-1], term_ends[1:]]),
        np.column_stack([taps, knot_ends[:-1], knot_ends[1:]]),
        np.array([term.centre for term in terms]),
        np.concatenate([term.knots for term in terms]),
        np.hstack([each.weights for each in equations]),
        _bounds(series, action_space, float(rewards.std() or np.abs(rewards).mean())),
    )
    searched, held = series.split()
    pieces = np.vstack([np.insert(searched, 2, SEARCHED, 1), np.insert(held, 2, HELD_OUT, 1)])
    slowest = max((each.delay + each.lag for each in fit.effects), default=0)
    length = length or int(np.clip(8 * slowest, _EPISODE_STEPS, _LONGEST_EPISODE))
    length = min(length, *(int(np.ptp(each, axis=1).max()) for each in (searched, held)))
    described = observation_space, action_space, tuple(names[count:]), tuple(names[:count])
    return Plant(dynamics, pieces, fit, *described, {}, length, series.is_episodic)


def _bounds(series: TimeSeries, action_space: gym.Space[Any], cost: float) -> Floats:
    """A signal that often sits at its extreme, such as an empty queue, cannot pass it."""
    rows, bounds = series.rows[series.steps], np.zeros((PRICE + 1, series.width))
    extremes = np.array([series.rows.min(axis=0), series.rows.max(axis=0)])
    spans, outward = np.ptp(extremes, axis=0), np.array([[-1.0], [1.0]])
    moves = (rows != series.rows[series.steps - 1]).mean(axis=0) > 0.2
    is_stop = ((rows == extremes[:, None]).mean(axis=1) > 0.03) & moves
    bounds[CLIPPED:ENDED] = extremes + _FAR * outward * spans * ~is_stop
    bounds[CLIPPED:ENDED, : series.n_actions] = FlatSpace(action_space).declared_bounds()
    bounds[FAMILIAR:PRICE] = extremes + _NEAR * outward * spans
    bounds[PRICE] = cost / np.where(spans, _NEAR * spans, np.inf)
    # An episode ends beyond where any went on, on the sides where several ended.
    alive = outward[..., None] * np.delete(series.rows, series.terminals, axis=0)
    edges = alive.max(axis=1)
    ended = (outward[..., None] * series.rows[series.terminals] > edges[:, None]).sum(axis=1)
    is_edge = ended >= max(2, 0.1 * len(series.terminals))
    bounds[ENDED:FAMILIAR] = outward * np.where(is_edge, edges, np.inf)
    return bounds


def _implied_observations(track: Mapping[str, Any], external: Any) -> list[Any]:
    named = [x for name, target in track.items() for x in (target, name) if isinstance(x, str)]
    others = external.split(",") if isinstance(external, str) else external
    return list(dict.fromkeys([*named, *np.ravel([] if others is None else others).tolist()]))


def _read_track(track: Mapping[str, Any], names: Sequence[str]) -> dict[str, str | float]:
    def spelt(name: Any) -> str:
        return names[choose(names, "track", name, _SEEN)[0]]

    return {
        spelt(name): spelt(x) if isinstance(x, str) else real_number(f"{name}'s set point", x)
        for name, x in track.items()
    }


def _read_stretches(log: Log) -> tuple[list[Stretch], float | None]:
    """Pass on what the reader assumed, and refuse a log of the wrong size."""
    if not log.ordered:
        raise ValueError("The log's rows are not in the order of time. Sort them, or give a clock.")
    if (count := len(log.action_names) + len(log.observation_names)) > MOST_SIGNALS:
        raise ValueError(
            f"The log has {count:,} signals, and identify takes up to {MOST_SIGNALS}. Name those "
            "that matter with observation= (--observation)."
        )
    stretches, step_time, notes = stretches_of_log(log)
    for text in [note.text for note in log.notes if note.warns] + notes:
        warnings.warn(text, stacklevel=3)
    stretches = [each for each in stretches if len(each.rows) > 5]
    if (count := sum(int(each.is_read.sum()) for each in stretches)) < FEWEST_ROWS:
        raise ValueError(
            f"The log has only {count} consecutive rows that can be read, and identify needs "
            f"{FEWEST_ROWS}. Log a few thousand, with ten or more moves of the set point or action."
        )
    return stretches, step_time


def _action_space(series: TimeSeries, action_range: Any) -> gym.Space[Any]:
    """Unless a range is given, a few consecutive whole numbers are choices."""
    logged = series.rows[series.steps, : series.n_actions]
    low, high = logged.min(axis=0), logged.max(axis=0)
    if action_range is None:
        counts = np.array([len(np.unique(column)) for column in logged.T])
        if (
            (logged % 1 == 0).all()
            and (counts == high - low + 1).all()
            and counts.max() <= _MOST_LEVELS
        ):
            if len(counts) == 1:
                return spaces.Discrete(int(counts[0]), start=int(low[0]))
            return spaces.MultiDiscrete(counts, start=low.astype(np.int64))
    else:
        try:
            ends = np.array(action_range, float)
            is_pairs = ends.ndim == 2 and ends.shape[1] == 2 and (ends[:, 0] < ends[:, 1]).all()
            low, high = (np.broadcast_to(x, len(low)) for x in (ends.T if is_pairs else ends))
        except (TypeError, ValueError):
            low = high = np.array(np.nan)
        if not (np.isfinite([low, high]).all() and (low < high).all()):
            raise ValueError(
                "action_range must be (low, high), or one such pair for each action, not "
                f"{action_range!r:.80}."
            )
    return spaces.Box(low.astype(np.float32), high.astype(np.float32))
