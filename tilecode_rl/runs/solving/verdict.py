"""The winner on fresh episodes of the real environment, beside what it should beat."""

import numpy as np
from gymnasium.spaces import Box

from tilecode_rl._checks import significant
from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.search.law import constant_law, reaches, sum_for
from tilecode_rl.agents.search.objective import WORST
from tilecode_rl.agents.search.rollouts import finite
from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.policies import RandomPolicy
from tilecode_rl.model.acting import ModelPolicy
from tilecode_rl.model.model import Model
from tilecode_rl.runs.assessing.assess import EPISODES
from tilecode_rl.runs.assessing.assessment import CONSTANT, RANDOM, Assessment, longest_episode
from tilecode_rl.runs.assessing.description import EnvDescription
from tilecode_rl.runs.assessing.performance import Performance, record_episodes
from tilecode_rl.runs.assessing.statistics import FEWEST_EPISODES
from tilecode_rl.runs.assessing.uncertainty import ModelUncertainty
from tilecode_rl.runs.solving.judging import learned, play_each, scores_of
from tilecode_rl.runs.solving.search import Search

_RANDOM_EPISODES, _CONSTANT_EPISODES = 30, 20
_SIMULATED_CONSTANTS, _REAL_CONSTANTS = 65, 3
_MEMORY_GAIN = 0.05  # The share of the return for which memory is worth a warning.
_SCORE, _CONSTANTS, _CHECKING = 21, 32, 33  # Uses of the seed.


def assess_winner(search: Search, budget: Budget) -> Assessment | None:
    """None if the budget is too small for a fair score."""
    assert search.best
    task, agent, seed = search.task, search.best.agent, search.seed(_SCORE)
    share = 0.55 if task.baseline else 0.9 if task.fast or search.is_guided else 0.6
    record = task.record(agent, budget.share(share), seed, EPISODES)
    if not record.is_fair:
        search.say(
            f"The budget is too small for a fair score: {len(record.returns):,} episode(s) ended, "
            f"and another was still running after {record.unfinished:,} steps."
        )
        return None
    theirs = None
    if task.baseline:
        theirs = task.record(task.baseline, budget, seed, len(record.returns))
        if not theirs.is_fair:
            return None
        record = record.first(len(theirs.returns))
    limit = None if search.state.cut else time_limit(task.real)
    longest = longest_episode(limit, record.lengths, agent.episode_lengths)
    plant = EnvDescription.of(task.real, agent.names)
    result = Assessment(agent, record, theirs, plant, search.limits, search.goal.risk, longest)
    result.modelled = ModelUncertainty.of(task.real, record, seed)
    if task.fast and search.limits:
        (score,) = scores_of(search, [agent], budget, search.seed(_CHECKING))
        result.simulated_violations = int((score.peaks > 0).sum()), len(score.peaks)
    # A real plant that has a controller is spared these, and a model would only guess at them.
    if not task.plant and (task.fast or not search.is_guided):
        for name, play, share in (CONSTANT, _best_constant, 0.7), (RANDOM, _random_play, 1.0):
            try:
                returns = play(search, budget.share(share), seed, record)
            except (ArithmeticError, ValueError) as error:  # An unstable plant may overflow.
                search.say(f"Left out {name}: {error!r:.200}")
                continue
            if len(returns) and returns.min() > WORST:
                result.others[name] = returns
    return result


def memory_advice(search: Search, budget: Budget) -> str | None:
    """Say so if the user allowed no memory, and the short search with it did clearly better."""
    probe, risk = search.laws.get(True), search.goal.risk
    if search.goal.memory or not (probe and probe.agent.uses_memory and search.best):
        return None
    scores = scores_of(search, [probe.agent, search.best.agent], budget, search.seed(_CHECKING))
    if not scores or len(scores[0].returns) < FEWEST_EPISODES:
        return None
    if not scores[0].beats(scores[1], (risk, risk), _MEMORY_GAIN, learned(probe.agent, scores[0])):
        return None
    means = " against ".join(significant(score.returns.mean()) for score in scores)
    return (
        f"Memory would pay here: a short search with it returns {means}. Pass memory=True "
        "(--memory), if the controller may keep state between steps."
    )


def _random_play(search: Search, budget: Budget, seed: int, record: Performance) -> Floats:
    env, count = search.task.training_env(), min(len(record.returns), _RANDOM_EPISODES)
    played = record_episodes(RandomPolicy(env.action_space, seed), env, count, seed, budget)
    return played.returns if played.is_fair else np.zeros(0)


def _best_constant(search: Search, budget: Budget, seed: int, record: Performance) -> Floats:
    """Chosen on other episodes, and played on the verdict's. Under a mask, the nearest allowed."""
    assert search.best
    task, agent, choosing = search.task, search.best.agent, search.seed(_CONSTANTS)
    law = constant_law(agent.observation_space, agent.action_space, agent.uses_action_masks, True)
    usual = np.median(np.vstack([steps.actions for steps in record.steps.values()]), axis=0)
    count = len(record.returns)
    if task.fast:

        def returns(rows: Floats, seed: int, count: int) -> Floats:
            return finite(play_each(agent.simulator, law, rows, count, seed).returns)

        rows = _constants(law, usual, _SIMULATED_CONSTANTS, choosing)
        room = search.scoring_steps / record.lengths.mean() / len(rows)
        best = returns(rows, choosing, int(np.clip(room, 1, _CONSTANT_EPISODES))).mean(axis=1)
        return returns(rows[best.argmax(), None], seed, count)[0]
    rows = _constants(law, usual, _REAL_CONSTANTS, 0)
    policies = [ModelPolicy(law.with_parameters(row)) for row in rows]
    trying = budget.share(0.6)
    tried = [task.record(policy, trying, choosing, 1).returns for policy in policies]
    if not all(map(len, tried)):
        return np.zeros(0)
    played = task.record(policies[int(np.argmax(tried))], budget, seed, count)
    return played.returns if played.is_fair else np.zeros(0)


def _constants(law: Model, usual: Floats, count: int, seed: int) -> Floats:
    """Parameters for constant actions: evenly spaced along the diagonal, and as many others.

    The winner's usual action is one too. If that is all that it learned, any grid would flatter it.
    """
    assert law.linear
    diagonal = np.linspace(-1, 1, count)[:, None] * np.ones(law.n_columns)
    others = np.random.default_rng(seed).uniform(-1, 1, diagonal.shape)
    is_wide = law.n_columns > 1 and count > _REAL_CONSTANTS
    biases = law.linear.bias + reaches(law) * (
        np.vstack([diagonal, others]) if is_wide else diagonal
    )
    biases = np.vstack([biases, list(map(sum_for, law.heads, usual))])
    biases = biases if isinstance(law.output_space, Box) else np.unique(biases.round(), axis=0)
    return np.pad(biases, ((0, 0), (law.linear.weights.size, 0)))
