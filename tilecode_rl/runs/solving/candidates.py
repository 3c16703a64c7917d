"""The learners and settings that a search tries, as data, and their options for a given task."""

import math
from typing import Any, NamedTuple

import gymnasium as gym

from tilecode_rl.agents.schedule import Schedule
from tilecode_rl.runs.solving.measuring import Measures
from tilecode_rl.tiling.spaces import FlatSpace

SARSA, REPLAY, ACTOR_CRITIC = "sarsa", "replay-q-learning", "actor-critic"
POLICY_SEARCH = "policy-search"

# Sarsa(λ) on one grid of tiles. The first value of each is the first guess. Exploration dies away,
# so Q-learning would end at the same policy, after a wait to compile its own loop.
ONLINE: dict[str, list[Any]] = {
    "gamma": [None, 0.97, 0.99, 0.997],  # None is 1 where a goal is sought, and otherwise 0.99.
    "lam": [0.6, 0.3, 0.8, 0.9],
    "alpha": [0.4, 0.2, 0.1],
    "epsilon": [0.0, 0.02, 0.05, 0.2],
    "steps_per_weight": [100, 30, 400, 2000],  # So a longer run gets finer tiles.
    "actions": [7, 3, 5],
}
# What is varied in the learners that fit their own tiles. Their defaults come first.
VARIED: dict[str, list[dict[str, Any]]] = {
    REPLAY: [{}, {"gamma": 0.97}, {"gamma": 0.997}],
    ACTOR_CRITIC: [{}, {"gamma": 0.97}, {"gamma": 0.997}],
}
_MOST_AXES = 8  # One grid cannot cover more.
_MOST_ACTIONS = 32
_MOST_TILES = 32
_MOST_WEIGHTS = 2**23
_FALL = 25  # The first step size over the last.


class Candidate(NamedTuple):
    """A learner's name, and choices that hold for a run of any length."""

    agent: str
    choices: dict[str, Any]


def known_candidate(agent: Any, choices: Any) -> Candidate:
    """A candidate that a file names, if it is one that a search could have drawn."""
    if agent == SARSA:
        known = choices.keys() == ONLINE.keys() and all(choices[k] in ONLINE[k] for k in ONLINE)
    else:
        known = choices in VARIED[agent]
    if not known:
        raise ValueError(f"No search draws {choices!r:.200}.")
    return Candidate(agent, choices)


def first_guess(env: gym.Env[Any, Any], measures: Measures) -> list[Candidate]:
    """Sarsa with the likeliest choices, or nothing if no one grid can cover the task."""
    fits = len(measures.low) - len(measures.angles) <= _MOST_AXES and _n_actions(
        env.action_space, 3
    )
    return [Candidate(SARSA, {name: each[0] for name, each in ONLINE.items()})] if fits else []


def draw_candidates(
    count: int, env: gym.Env[Any, Any], measures: Measures, seed: int
) -> list[Candidate]:
    """The likeliest first. None is a replay learner, since a search already has one."""
    from sklearn.model_selection import ParameterSampler

    actors = [Candidate(ACTOR_CRITIC, choices) for choices in VARIED[ACTOR_CRITIC]]
    if not (drawn := first_guess(env, measures)):
        return actors[:count]
    careful = drawn[0].choices | {"gamma": 0.99, "lam": 0.8, "alpha": 0.1, "epsilon": 0.05}
    sampled = ParameterSampler(ONLINE, count, random_state=seed)
    drawn += [Candidate(SARSA, {k: each[k] for k in ONLINE}) for each in (careful, *sampled)]
    if isinstance(env.action_space, gym.spaces.Box):
        for place, actor in enumerate(actors):
            drawn.insert(1 + 3 * place, actor)
    else:
        drawn.insert(5, actors[0])
    return drawn[:count]


def options_of(
    candidate: Candidate, env: gym.Env[Any, Any], measures: Measures, steps: int
) -> dict[str, Any]:
    """An online learner's options, for a run of about this many steps."""
    choices, steps = candidate.choices, int(float(f"{max(steps, 1000):.2g}"))
    episodes = scoring_episodes(measures, steps / 200)
    interval = max(steps // 20, round(8 * episodes * measures.episode_steps))
    keeping = {"keep_best_steps": interval, "keep_best_episodes": episodes}
    if candidate.agent == ACTOR_CRITIC:
        return choices | keeping
    seeks_goal = measures.terminates and measures.worst_reward < 0 and measures.best_reward <= 0
    gamma = choices["gamma"] or (1.0 if seeks_goal else 0.99)
    levels = choices["actions"] if _n_actions(env.action_space, choices["actions"]) else 3
    n_actions = _n_actions(env.action_space, levels)
    return {
        "preset": None,
        "alpha": Schedule(choices["alpha"], choices["alpha"] / _FALL, steps),
        "gamma": gamma,
        "lam": choices["lam"],
        "epsilon": choices["epsilon"] and Schedule(choices["epsilon"], 0.0, steps),
        "initial_value": measures.optimistic_value(gamma),
        **keeping,
        **({"actions": levels} if isinstance(env.action_space, gym.spaces.Box) else {}),
        **_tiling(env, measures, steps / choices["steps_per_weight"] / n_actions, n_actions),
    }


def scoring_episodes(measures: Measures, steps: float) -> int:
    """How many episodes score a policy in about this many steps."""
    return int(min(max(steps / measures.episode_steps, 30), 1000))


def _n_actions(space: gym.Space[Any], levels: int) -> int:
    """The columns of a table with one for every action, or 0 if they would be too many."""
    if isinstance(space, gym.spaces.Discrete):
        return int(space.n)
    low, high = FlatSpace(space).declared_bounds()
    counts = [levels] * len(low) if isinstance(space, gym.spaces.Box) else (high - low + 1).tolist()
    fits = math.prod(counts) <= _MOST_ACTIONS and math.isfinite((high - low).sum())
    return int(math.prod(counts)) if fits else 0


def _tiling(
    env: gym.Env[Any, Any], measures: Measures, cells: float, n_actions: int
) -> dict[str, Any]:
    """A grid of about this many cells, over the measured ranges."""
    discrete, sines = (
        FlatSpace(env.observation_space).discrete,
        [sine for _, sine in measures.angles],
    )
    axes = [j for j in range(len(measures.low)) if j not in (*discrete, *sines)]
    states = math.prod(measures.high[j] - measures.low[j] + 1 for j in discrete)
    options: dict[str, Any] = {}
    if axes:

        def tiles(most: int) -> list[int]:
            return [min(most, n_values) for n_values in measures.n_values]

        def size(most: int) -> float:
            return states * math.prod(tiles(most)[j] for j in axes)

        most = next((n for n in range(_MOST_TILES, 2, -1) if size(n) <= cells), 2)
        options = {"low": measures.low, "high": measures.high, "n_tiles": tiles(most)}
        options |= {"n_tilings": 16 if len(axes) <= 4 else 32}
        options |= {"angles": measures.angles} if measures.angles else {}
        states *= options["n_tilings"] * math.prod(tiles(most)[j] + 1 for j in axes)
    if states * n_actions > _MOST_WEIGHTS:
        options["hash_size"] = _MOST_WEIGHTS // n_actions
    return options
