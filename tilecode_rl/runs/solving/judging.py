"""Choosing among agents on fresh episodes: by the limits, then the return, then simplicity."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilecode_rl.agents.search.agent import PolicySearch
from tilecode_rl.agents.search.law import MEMORY_PRICE
from tilecode_rl.agents.search.objective import Score, peaks_of
from tilecode_rl.agents.search.rollouts import finite
from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.episodes import episode_seed
from tilecode_rl.envs.simulated_play import SimulatedPlay
from tilecode_rl.runs.solving.search import ScoredAgent, Search

_FIRST_EPISODES, _MOST_EPISODES, _REAL_EPISODES = 30, 4000, 50
_STEPS = 300_000  # For each agent, on a simulator.
_VIOLATIONS = 20  # With limits, there are enough episodes to expect this many at the risk.
_CHOOSING = 30  # A use of the seed.


def simulate(search: Search, agent: Any, n_episodes: int, seed: int) -> Score:
    """Episodes that any other agent can be given too. They count against no budget."""
    player = SimulatedPlay(agent.model, agent.simulator)
    seeds = [episode_seed(seed, number) for number in range(n_episodes)]
    return _score(search, player.play(n_episodes, seeds, ranges=bool(search.limits)))


def scores_of(search: Search, agents: Sequence[Any], budget: Budget, seed: int) -> list[Score]:
    """On the same episodes: simulated ones, or else the real ones that all had time to finish."""
    if search.task.fast:
        length = max(simulate(search, x, _FIRST_EPISODES, seed).lengths.mean() for x in agents)
        count = min(_STEPS / length, 1000)
        if search.limits:
            count = max(count, min(_VIOLATIONS / max(search.goal.risk, 1e-9), 10 * _STEPS / length))
        count = math.ceil(np.clip(count, _FIRST_EPISODES, _MOST_EPISODES))
        return [simulate(search, agent, count, seed) for agent in agents]
    records, count = [], _REAL_EPISODES
    for done, agent in enumerate(agents):
        records.append(
            search.task.record(agent, budget.share(1 / (len(agents) - done)), seed, count)
        )
        count = len(records[-1].returns)
    return [_score(search, record.first(count)) for record in records] if count else []


def select(search: Search, others: Sequence[ScoredAgent | None], budget: Budget) -> None:
    """Make the best of these and of the laws the search's best, and save it."""
    search.selections += 1
    laws = [each for has, each in search.laws.items() if search.goal.memory or not has]
    sound = [each for each in dict.fromkeys([*laws, *others]) if each and not each.diverged]
    seed, risk = search.seed(_CHOOSING, search.selections), search.goal.risk
    if scores := sound and scores_of(search, [each.agent for each in sound], budget, seed):
        for each, score in zip(sound, scores, strict=True):
            each.judge(score, risk)
        simplest, *rest = sorted(sound, key=lambda each: _complexity(each.agent))
        for each in rest:
            assert each.judged and simplest.judged
            costs_state = each.agent.model.state_size and not simplest.agent.model.state_size
            if each.judged.beats(simplest.judged, (risk, risk), MEMORY_PRICE * bool(costs_state)):
                simplest = each
        search.best = simplest
    search.checkpoint(search.best)


def _complexity(agent: Any) -> tuple[bool, bool]:
    """A law is simpler than a table of values, and steadier, but state costs the user most."""
    return bool(agent.model.state_size), not isinstance(agent, PolicySearch)


def _score(search: Search, played: Any) -> Score:
    limits = search.limits
    sizes = np.abs(np.where(np.isfinite(limits.high), limits.high, limits.low))
    peaks = peaks_of(limits.excess(played.least, played.greatest), np.where(sizes, sizes, 1.0))
    return Score(finite(played.returns), played.lengths, peaks)
