"""`assess`: play a policy and its baseline from the same starts."""

import contextlib
from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from tilecode_rl._checks import real_number, whole_number
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.registry import make_env
from tilecode_rl.envs.signals import Limits, read_names
from tilecode_rl.runs.assessing.assessment import Assessment, longest_episode
from tilecode_rl.runs.assessing.baseline import Baseline
from tilecode_rl.runs.assessing.performance import record_episodes
from tilecode_rl.tiling.spaces import FlatSpace

EPISODES, MAX_EPISODES = 200, 10**6
RISK = 0.01


def assess(
    agent: Any,
    env: str | gym.Env[Any, Any],
    *,
    baseline: Any = None,
    limits: Any = None,
    risk: float = RISK,
    names: Sequence[str] | None = None,
    n_episodes: int = EPISODES,
    seed: int = 0,
) -> Assessment:
    """Measure any policy on the real environment. Print the result for the verdict.

    Args:
        agent: A function of the observation, or anything with `predict`.
        env: An environment, or its id.
        baseline: The controller to beat, of either kind. It plays from the same starts.
        limits: Ranges for observations, by position or name: `{1: (None, 358)}`.
        risk: The share of episodes that may leave them.
        names: The observations' names. By default, the agent's.
        n_episodes: How many episodes each policy plays.
        seed: Fixes their starts.
    """
    n_episodes = whole_number("n_episodes", n_episodes, 1, MAX_EPISODES)
    seed, risk = whole_number("seed", seed, 0), real_number("risk", risk, 0.0, 0.5)
    real = make_env(env)
    with contextlib.nullcontext() if real is env else contextlib.closing(real):
        flat, own = FlatSpace(real.observation_space), getattr(agent, "model", None)
        named = read_names(getattr(own, "names", None) if names is None else names, flat.width)
        named = named or tuple(flat.names)
        ranges, rival = Limits.of(limits, named), None
        if baseline is not None:
            rival = Baseline(baseline, real.action_space)
            rival.check(real, seed)
        record = record_episodes(agent, real, n_episodes, seed)
        theirs = record_episodes(rival, real, n_episodes, seed) if rival else None
        longest = longest_episode(time_limit(real), *(x.lengths for x in (record, theirs) if x))
    return Assessment(agent, record, theirs, named, ranges, risk, longest)
