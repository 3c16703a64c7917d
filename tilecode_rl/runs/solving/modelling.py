"""Where real steps are few: fit a plant to some of them, and search in that, round after round."""

import dataclasses
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from tilecode_rl.agents.search.agent import PolicySearch
from tilecode_rl.data.pairing import demonstrations_of
from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.episodes import Episodes
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.policies import Player
from tilecode_rl.identifying.fitting import FEWEST_ROWS, fit_equations
from tilecode_rl.identifying.identify import assemble
from tilecode_rl.identifying.plant import Plant
from tilecode_rl.identifying.series import REWARD, join_stretches, stretches_of_steps
from tilecode_rl.runs.solving.laws import leading_law
from tilecode_rl.runs.solving.search import ScoredAgent, Search
from tilecode_rl.tiling.spaces import FlatSpace

FEWEST_STEPS, MOST_STEPS = 2000, 300_000  # With more, a search on the real steps does as well.
_FEWEST_SECONDS, _MOST_SIGNALS = 10, 18
# Each round's share of the search that is left, and its noise as a share of an action's range.
_ROUNDS = (0.25, 0.1), (0.33, 0.1), (1.0, 0.04)
_ROUND_SHARE, _SMALL_ROUND, _LARGE_ROUND = 0.1, 750, 2500
_TIME_SHARE, _SIMULATED, _MOST_SIMULATED = 0.7, 3000, 12_000_000  # 3000 for each real step.
_WORST_ERROR, _WORST_REWARD_ERROR = 0.85, 0.6
_PLAYING, _FITTING, _SEARCHING = 40, 41, 42  # Uses of the seed.


def search_in_model(search: Search, budget: Budget) -> ScoredAgent | None:
    """The law that was found, for real episodes to judge. None if no model predicts well."""
    task, goal = search.task, search.goal
    if not _suits(search, budget):
        return None
    each = np.clip(_ROUND_SHARE * budget.steps, min(_SMALL_ROUND, budget.steps / 4), _LARGE_ROUND)
    steps = min(_SIMULATED * budget.steps, _MOST_SIMULATED) * (
        1 if math.isinf(budget.seconds) else 5
    )
    simulated = Budget(_TIME_SHARE * budget.seconds_left, steps)
    teacher = task.baseline or (search.replay.agent if search.is_guided and search.replay else None)
    plays: list[Episodes] = []
    inner: ScoredAgent | None = None
    for number, (share, noise) in enumerate(_ROUNDS):
        seed, part = search.seed(_PLAYING, number), budget.part(simulated.seconds / 5, int(each))
        policy = _Explorer(inner.agent if inner else teacher, task.real.action_space, noise, seed)
        plays.append(task.play(policy, part, seed, keep_steps=True))
        expected = min(part.steps_spent / part.seconds_spent * budget.seconds, budget.steps)
        if expected > MOST_STEPS or not (plant := _model_of(search, plays)):
            break
        if inner:
            inner.agent.set_env(plant)
        else:
            options: dict[str, Any] = goal._asdict() | {
                "names": search.names,
                "n_jobs": search.n_jobs,
            }
            inner = ScoredAgent(PolicySearch(plant, seed=search.seed(_SEARCHING), **options), None)
            if task.shown:
                inner.agent.learn_from(task.shown)
        inner.train(
            simulated.share(share), lambda: simulated.limit(0, 0) if budget.interrupted else None
        )
        if not (budget.lasts() and simulated.lasts()):
            break
    if not (inner and (law := leading_law(search))):
        return None
    law.agent.adopt(inner.agent, plays)
    law.trial, search.best = None, law
    search.checkpoint(law)
    search.say(f"Searched for a law in a model of {law.agent.num_timesteps:,} real steps.")
    return law


def _suits(search: Search, budget: Budget) -> bool:
    task = search.task
    seen, done = FlatSpace(task.real.observation_space), FlatSpace(task.real.action_space)
    return (
        budget.steps >= FEWEST_STEPS
        and (budget.steps <= MOST_STEPS or not task.fast)
        and budget.seconds_left >= _FEWEST_SECONDS
        and seen.width + done.width <= _MOST_SIGNALS
        and len(seen.discrete) < seen.width
        and np.isfinite(done.declared_bounds()).all()
        and not task.options.get("action_masks")
    )


def _model_of(search: Search, plays: list[Episodes]) -> Plant | None:
    real, logs = (
        search.task.real,
        [demonstrations_of(x) for x in plays if x.steps and len(x.steps[0])],
    )
    lengths = np.concatenate([np.append(each.lengths, each.unfinished) for each in plays])
    if lengths.sum() < 5 * FEWEST_ROWS or lengths.max() < 5:
        return None
    n_actions, n_seen = (FlatSpace(x).width for x in (real.action_space, real.observation_space))
    series = join_stretches([x for log in logs for x in stretches_of_steps(log)], n_actions)
    rewards = series.rows[np.setdiff1d(series.steps, series.terminals), REWARD]
    if not (np.ptp(rewards) or (len(series.terminals) and rewards[0] >= 0)):
        return None  # Nothing has yet shown what pays.
    names = [f"signal {j}" for j in range(n_actions + n_seen)]
    try:
        rng = np.random.default_rng(search.seed(_FITTING))
        equations, fit = fit_equations(series, names, (), True, None, rng, is_strict=False)
    except np.linalg.LinAlgError:
        return None
    shares = [fit.forecasts[name].share for name in {each.signal for each in fit.effects}]
    is_good = shares and np.mean(shares) < _WORST_ERROR
    if not (is_good and (fit.reward_error or 0.0) < _WORST_REWARD_ERROR):
        search.say("A model of the first steps predicts too poorly to search in.")
        return None
    spaces = real.observation_space, real.action_space
    plant = assemble(series, equations, fit, rewards, *spaces, names, None)
    is_clock = len(series.terminals) and np.ptp(np.concatenate([x.lengths for x in plays])) == 0
    has_ended = any(len(x.lengths) and not x.endings.all() for x in plays) and not is_clock
    longest = (has_ended and time_limit(real)) or int(lengths.max())
    last = series.rows[series.terminals, REWARD].mean() if has_ended else None
    changes = {"max_episode_steps": min(longest, 1000), "last_reward": last}
    plant = dataclasses.replace(plant, goes_on=True, **changes)
    plant.spaces_inferred = False
    return plant


class _Explorer:
    """A policy with offsets that are held for some steps. With no policy, any action is held."""

    def __init__(self, policy: Any, space: spaces.Space[Any], noise: float, seed: int) -> None:
        self._player, self._space = policy and Player(policy), space
        self._low, self._high = FlatSpace(space).declared_bounds()
        self._noise, self._rng = noise, np.random.default_rng(seed)
        self._draws, self._is_whole = np.zeros(len(self._low)), space.dtype.kind != "f"  # type: ignore[union-attr]
        self._change = np.ones(len(self._low))

    def reset(self) -> None:
        self._change[:] = 1.0
        if self._player:
            self._player.begin()

    def __call__(self, observation: Any) -> Any:
        rng, span = self._rng, self._high - self._low
        is_new = rng.random(len(span)) < self._change
        self._draws[is_new] = rng.uniform(-1, 1, is_new.sum())
        self._change[is_new] = rng.choice([0.7, 0.3, 0.08], is_new.sum())
        if self._player:
            size = np.maximum(self._noise * span, (0.5 + self._noise) * self._is_whole)
            action = np.ravel(self._player.act(observation)) + size * self._draws
        else:
            action = self._low + span / 2 + (span + self._is_whole) / 2 * self._draws
        action = np.clip(action.round() if self._is_whole else action, self._low, self._high)
        return action.astype(self._space.dtype).reshape(self._space.shape)[()]
