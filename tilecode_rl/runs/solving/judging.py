"""Choosing among agents on fresh episodes: by the limits, then the return, then simplicity."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilecode_rl.agents.search.agent import PolicySearch
from tilecode_rl.agents.search.law import MEMORY_PRICE
from tilecode_rl.agents.search.objective import Batch, Score, peaks_of
from tilecode_rl.agents.search.rollouts import SimulatedRollouts, finite
from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.episodes import episode_seed
from tilecode_rl.envs.simulated_play import Played
from tilecode_rl.envs.simulators.simulator import Simulator
from tilecode_rl.model.model import Model
from tilecode_rl.runs.assessing.statistics import FEWEST_EPISODES
from tilecode_rl.runs.solving.search import ScoredAgent, Search

_FIRST_EPISODES, _MOST_EPISODES, _REAL_EPISODES = 30, 4000, 50
_TIE = 0.1  # Of what was learned: the least span by which memory's price is reckoned.
_STEPS = 300_000  # For each agent, on a simulator.
_VIOLATIONS = 20  # With limits, there are enough episodes to expect this many at the risk.
_FEWEST_FOR_A_TIE = 20
_CHOOSING = 30  # A use of the seed.


def simulate(search: Search, agent: Any, n_episodes: int, seed: int) -> Score:
    """Episodes that any other agent can be given too. They count against no budget."""
    played = play_each(agent.simulator, agent.model, None, n_episodes, seed, bool(search.limits))
    return _score(search, Played._make(x[0] if len(x) else x for x in played))


def play_each(
    simulator: Simulator, model: Model, rows: Any, n_episodes: int, seed: int, ranges: bool = False
) -> Played:
    """(row, episode): the model with each row as its parameters, or with None as it is."""
    seeds = np.array([episode_seed(seed, number) for number in range(n_episodes)])
    batch = Batch(model, np.zeros((1, 0)) if rows is None else rows, seeds)
    return SimulatedRollouts(model, simulator).play(batch, ranges)


def scores_of(search: Search, agents: Sequence[Any], budget: Budget, seed: int) -> list[Score]:
    """On the same episodes: simulated ones, or else the real ones that all had time to finish."""
    if search.task.fast:
        longest = max(x.episode_lengths.max(initial=1) for x in agents)
        fewest = int(np.clip(search.scoring_steps / longest, FEWEST_EPISODES, _FIRST_EPISODES))
        length = max(simulate(search, x, fewest, seed).lengths.mean() for x in agents)
        count = min(_STEPS / length, 1000)
        if search.limits:
            count = max(count, min(_VIOLATIONS / max(search.goal.risk, 1e-9), 10 * _STEPS / length))
        count = math.ceil(
            np.clip(min(count, search.scoring_steps / length), fewest, _MOST_EPISODES)
        )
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
    given = dict.fromkeys([search.imitation, *laws, *others])
    sound = [each for each in given if each and not each.diverged]
    seed, risk = search.seed(_CHOOSING, search.selections), search.goal.risk
    if scores := sound and scores_of(search, [each.agent for each in sound], budget, seed):
        for each, score in zip(sound, scores, strict=True):
            each.judge(score, risk)
        # A few episodes show no tie. Then only a copy of the user's controller is given the doubt.
        is_thin = len(scores[0].returns) < _FEWEST_FOR_A_TIE
        simplest, *rest = sound if is_thin else sorted(sound, key=lambda x: _complexity(x.agent))
        for each in rest:
            assert each.judged and simplest.judged
            costs_state = each.agent.model.state_size and not simplest.agent.model.state_size
            price, span = MEMORY_PRICE * bool(costs_state), _TIE * learned(each.agent, each.judged)
            by = None if is_thin and simplest is not search.imitation else price
            if each.judged.beats(simplest.judged, (risk, risk), by, span):
                simplest = each
        search.best = simplest
    else:  # With nothing to go on, the user's own controller is the safest.
        search.best = search.imitation or search.best
    search.checkpoint(search.best)


def learned(agent: Any, score: Score) -> float:
    """How far it has come since its first episodes. No offset of the rewards changes that."""
    first = agent.episode_returns[:_FIRST_EPISODES]
    return float(score.returns.mean() - np.median(first)) if len(first) else 0.0


def _complexity(agent: Any) -> tuple[bool, bool]:
    """A law is simpler than a table of values, and steadier, but state costs the user most."""
    return bool(agent.model.state_size), not isinstance(agent, PolicySearch)


def _score(search: Search, played: Any) -> Score:
    limits = search.limits
    sizes = np.abs(np.where(np.isfinite(limits.high), limits.high, limits.low))
    peaks = peaks_of(limits.excess(played.least, played.greatest), np.where(sizes, sizes, 1.0))
    return Score(finite(played.returns), played.lengths, peaks)
