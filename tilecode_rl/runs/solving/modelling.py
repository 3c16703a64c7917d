"""Where real steps are few: fit a plant to some of them, and search in that, round after round."""

import math
from typing import Any

import numpy as np

from tilecode_rl.agents.search.agent import PolicySearch
from tilecode_rl.data.pairing import demonstrations_of
from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.episodes import TRUNCATED, Episodes
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.identifying.fit import Fit
from tilecode_rl.identifying.fitting import FEWEST_ROWS, fit_equations
from tilecode_rl.identifying.identify import assemble
from tilecode_rl.identifying.kernel import CLIPPED, ENDED
from tilecode_rl.identifying.plant import Plant
from tilecode_rl.identifying.series import REWARD, join_stretches, stretches_of_steps
from tilecode_rl.runs.solving.laws import leading_law
from tilecode_rl.runs.solving.rehearsal import rehearsing
from tilecode_rl.runs.solving.search import ScoredAgent, Search
from tilecode_rl.tiling.spaces import FlatSpace

_FEWEST_STEPS, _MOST_STEPS = 2000, 300_000  # With more, a search on the real steps does as well.
_SECONDS_FOR_SIGNAL, _MOST_SIGNALS = 2.5, 18
_FIRST_SHARE, _FIRST_STEPS, _LATER_SHARE, _LATER_STEPS = 0.3, 4000, 0.2, 2400
# The noise of each later round's play, as a share of an action's range.
_NOISES = 0.1, 0.05
_TIME_SHARE, _SIMULATED, _MOST_SIMULATED = 0.6, 3000, 24_000_000  # 3000 for each real step.
_WITH_TIME = 4  # Times as many, if a limit of seconds bounds them.
_WITHOUT_MEMORY = 1 / 8  # Times as many for each observation, since such a law has few weights.
_TILED = 10_000_000  # The fewest steps in a model that pay for trying tiles.
_WORST_ERROR = 0.6  # Of forecasts, and of rewards.
_RECENT = 5  # Episodes.
_SHORTEST_EPISODE, _LONGEST_EPISODE, _FEW_STARTS = 200, 1000, 30
_LONGER = 4  # Where all episodes failed, the model's may last this many times the longest.
_PLAYING, _FITTING, _SEARCHING = 40, 41, 42  # Uses of the seed.


def search_in_model(search: Search, replay: ScoredAgent, budget: Budget) -> ScoredAgent | None:
    """The law that was found, for real episodes to judge. None if replay is likelier to win.

    The first steps are the replay learner's, so a model that fails has cost none.
    """
    if not _suits(search, budget):
        return None
    with rehearsing(search):
        return _search_in_rounds(search, replay, budget)


def _search_in_rounds(search: Search, replay: ScoredAgent, budget: Budget) -> ScoredAgent | None:
    replay.train(budget.part(steps=1))  # So compiling is no part of its speed.
    first = budget.share(_FIRST_SHARE).part(steps=_FIRST_STEPS)
    search.train(replay, first, lambda _: True)
    expected = min(first.steps_spent / first.seconds_spent * budget.seconds, budget.steps)
    if expected > _MOST_STEPS or replay.diverged or not budget.lasts():
        return None
    fitting = Budget()
    plant = _model_of(search, plays := [replay.agent.own_steps()])
    if not (plant and _predicts_well(plant.fit)):
        search.say("A model of the first steps predicts too poorly to search in.")
        return None
    refit_seconds = 2 * fitting.seconds_spent
    options: Any = search.goal._asdict() | {"names": search.names, "n_jobs": search.n_jobs}
    inner = ScoredAgent(PolicySearch(plant, seed=search.seed(_SEARCHING), **options), None)
    if search.task.shown:
        inner.agent.learn_from(search.task.shown)
    steps = min(_SIMULATED * budget.steps, _MOST_SIMULATED)
    steps *= 1 if math.isinf(budget.seconds) else _WITH_TIME
    steps *= 1 if search.goal.memory else min(_WITHOUT_MEMORY * len(plant.names), 1)
    if steps < _TILED:
        inner.agent.forgo_tiles()
    simulated = Budget(_TIME_SHARE * budget.seconds_left, steps)
    each = int(min(_LATER_SHARE * budget.steps, _LATER_STEPS))

    def watch() -> None:
        search.update(search.budget.share_spent, "searching in a model")
        if budget.interrupted:
            simulated.interrupt()

    for number, noise in enumerate(_NOISES):
        inner.train(simulated.share(1 / (len(_NOISES) + 2 - number)), watch)
        seed, part = search.seed(_PLAYING, number), budget.part(simulated.seconds_left / 4, each)
        explorer = _Explorer(inner.agent, noise, seed)
        plays.append(search.task.play(explorer, part, seed, keep_steps=True))
        if not (number or search.is_guided or search.limits):
            search.train(replay, budget.part(simulated.seconds_left / 4, each), lambda _: True)
            plays[0] = replay.agent.own_steps()
            if _is_ahead(replay.agent, plays[-1]):
                search.say("The replay learner is ahead of a model's law, so it goes on alone.")
                return None
        if simulated.seconds_left > 2 * refit_seconds and not budget.interrupted:
            inner.agent.set_env(_model_of(search, plays) or inner.agent.env)
    inner.train(simulated, watch)
    if law := leading_law(search):
        law.agent.adopt(inner.agent, plays)
        law.trial = None
        search.say(f"Searched for a law in a model of {law.agent.num_timesteps:,} real steps.")
    return law


def _is_ahead(agent: Any, other: Episodes) -> bool:
    """Lately, and for each step too: failing at once may cost less than a law's noise does."""
    returns, lengths = agent.episode_returns[-_RECENT:], agent.episode_lengths[-_RECENT:]
    return bool(
        len(returns)
        and len(other.returns)
        and returns.mean() > other.returns.mean()
        and returns.sum() / lengths.sum() > other.returns.sum() / other.lengths.sum()
    )


def _suits(search: Search, budget: Budget) -> bool:
    task = search.task
    seen, done = FlatSpace(task.real.observation_space), FlatSpace(task.real.action_space)
    return (
        budget.steps >= _FEWEST_STEPS
        and (budget.steps <= _MOST_STEPS or not task.fast)
        and budget.seconds_left >= _SECONDS_FOR_SIGNAL * (seen.width + done.width)
        and seen.width + done.width <= _MOST_SIGNALS
        and len(seen.discrete) < seen.width
        and bool(np.isfinite(done.declared_bounds()).all())
        and not task.options.get("action_masks")
    )


def _predicts_well(fit: Fit) -> bool:
    moved = {each.signal for each in fit.effects}
    shares = [each.share for name, each in fit.forecasts.items() if name in moved] or [math.inf]
    return max(float(np.mean(shares)), fit.reward_error or 0.0) < _WORST_ERROR


def _model_of(search: Search, plays: list[Episodes]) -> Plant | None:
    real = search.task.real
    spaces = real.observation_space, real.action_space
    logs = [demonstrations_of(x) for x in plays if x.steps and len(x.steps.rewards)]
    lengths = np.concatenate([np.append(each.lengths, each.unfinished) for each in plays])
    if lengths.sum() < 5 * FEWEST_ROWS or lengths.max() < 3:
        return None
    n_seen, n_actions = (FlatSpace(space).width for space in spaces)
    series = join_stretches([x for log in logs for x in stretches_of_steps(log)], n_actions)
    rewards = series.rows[np.setdiff1d(series.steps, series.terminals), REWARD]
    if not (np.ptp(rewards) or (len(series.terminals) and rewards[0] >= 0)):
        return None  # Nothing has yet shown what pays.
    names = [f"signal {j}" for j in range(n_actions + n_seen)]
    rng = np.random.default_rng(search.seed(_FITTING))
    try:
        with np.errstate(all="ignore"):
            equations, fit = fit_equations(series, names, (), True, None, rng, is_strict=False)
    except ValueError:  # Numbers too wild for least squares.
        return None
    if len(np.unique(np.concatenate([each.lengths[:-1] for each in plays]))) < 2:
        series = series._replace(terminals=series.terminals[:0])  # A clock ended them.
    unseen = series.terminals[~series.is_fitted[series.terminals]]  # Replay keeps no last state.
    for each in equations[:-1]:
        change = each.value(series, unseen)
        series.rows[unseen, each.column] = series.rows[unseen - 1, each.column] + change
    plant = assemble(series, equations, fit, rewards, *spaces, names, None)
    # A reference that wandered further in the model than it ever did would make failing pay.
    moved = {each.signal for each in fit.effects}
    others = [j for j in range(n_actions, len(names)) if names[j] not in moved]
    plant.dynamics.bounds[CLIPPED:ENDED, others] = np.quantile(series.rows, [0, 1], 0)[:, others]
    length = lengths.max()
    if len(series.terminals):
        if not any(TRUNCATED in each.endings for each in plays):
            length = min(max(_LONGER * length, _SHORTEST_EPISODE), time_limit(real) or length)
        last = float(series.rows[series.terminals, REWARD].mean())
        # If failing costs the same at any time, a search that always fails learns to fail sooner.
        plant.ending = last, float(max(-rewards.min(), 0.0) * (last < rewards.min()))
    if search.state.cut:  # That limit is arbitrary, and shorter episodes give more generations.
        length = min(length, max(plant.max_episode_steps, _SHORTEST_EPISODE))
    plant.max_episode_steps = int(min(length, _LONGEST_EPISODE))
    plant.starts, plant.spaces_inferred = series.spans[:, 0].copy(), False
    if len(logs) > 1 and len(plant.starts) < _FEW_STARTS:  # Half begin wherever a law has been.
        later = series.steps[len(logs[0]) :] - 1
        plant.starts = np.append(later, np.resize(plant.starts, len(later)))
    return plant


class _Explorer:
    """An agent's actions with offsets, each of which is held for a few steps or for many."""

    def __init__(self, agent: Any, noise: float, seed: int) -> None:
        self._act, self._space = agent.controller(), agent.action_space
        self._low, self._high = FlatSpace(self._space).declared_bounds()
        self._is_whole, self._rng = self._space.dtype.kind != "f", np.random.default_rng(seed)
        self._sizes = np.maximum(noise * (self._high - self._low), (0.5 + noise) * self._is_whole)
        self._offsets, self._chances = np.zeros(len(self._low)), np.ones(len(self._low))
        self.reset = self._act.reset

    def __call__(self, observation: Any) -> Any:
        is_new = self._rng.random(len(self._low)) < self._chances
        self._offsets[is_new] = self._rng.uniform(-1, 1, is_new.sum())
        self._chances[is_new] = self._rng.choice([0.7, 0.3, 0.08], is_new.sum())
        action = np.ravel(self._act(observation)) + self._sizes * self._offsets
        action = np.clip(action.round() if self._is_whole else action, self._low, self._high)
        return action.astype(self._space.dtype).reshape(self._space.shape)[()]
