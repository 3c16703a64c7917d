"""`assess`: play a policy and its baseline from the same starts."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import whole_number
from tilecode_rl.agents.agent import Agent
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.policies import Policy
from tilecode_rl.envs.signals import RISK, Limits, read_risk
from tilecode_rl.identifying.plant import HELD_OUT, Plant
from tilecode_rl.model.acting import ActsByModel, Controller
from tilecode_rl.runs.assessing.assessment import Assessment, Variation, longest_episode
from tilecode_rl.runs.assessing.baseline import Baseline, find_policy
from tilecode_rl.runs.assessing.description import EnvDescription
from tilecode_rl.runs.assessing.performance import Performance, record_episodes
from tilecode_rl.runs.assessing.uncertainty import ModelUncertainty
from tilecode_rl.runs.assessing.varying import read_changes
from tilecode_rl.runs.loading import open_env

EPISODES, MAX_EPISODES = 200, 10**6


def assess(
    agent: Any,
    env: str | gym.Env[Any, Any],
    *,
    baseline: Any = None,
    limits: Any = None,
    risk: float | None = None,
    vary: Mapping[str, Any] | None = None,
    names: Sequence[str] | None = None,
    track: Mapping[str, str | float] | None = None,
    n_episodes: int = EPISODES,
    seed: int = 0,
) -> Assessment:
    """Measure any policy on the real environment. Print the result, or `save` it as a page.

    Args:
        agent: A function of the observation, or anything with `predict`.
        env: An environment, or its id. On an identified plant, or its file, the episodes are
            held-out ones, and the baseline is by default the logged behaviour.
        baseline: The controller to beat, of either kind. It plays from the same starts.
        limits: Ranges for observations, by position or name: `{1: (None, 358)}`. By default, the
            agent's.
        risk: The share of episodes that may leave them. By default the agent's, or 0.01.
        vary: Attributes of the environment, and values to try in turn: `{"gain": [0.56, 1.04]}`.
        names: The observations' names. By default, the agent's.
        track: Set points, by name: `{"PV": "SP", "level": 200}`. By default the episodes show them.
        n_episodes: How many episodes each policy plays, and plays again for each value in `vary`.
        seed: Fixes their starts.
    """
    n_episodes = whole_number("n_episodes", n_episodes, 1, MAX_EPISODES)
    seed, agent = whole_number("seed", seed, 0), find_policy(agent)
    agent = agent.policy if isinstance(agent, Controller) else agent
    settings = agent.settings if isinstance(agent, Agent) else {}
    risk = read_risk("risk", settings.get("risk", RISK) if risk is None else risk)
    real = open_env(env)
    if isinstance(real, Plant):
        real = real.only(HELD_OUT)
        is_logged = baseline is None or getattr(baseline, "__func__", None) is Plant.logged_action
        baseline = real.logged_action if is_logged else baseline
    with contextlib.nullcontext() if real is env else contextlib.closing(real):
        own_names = agent.model.names if isinstance(agent, ActsByModel) else None
        plant = EnvDescription.of(real, own_names if names is None else names, track)
        if limits is None and settings.get("limits"):
            ranges = Limits.of(settings["limits"], agent.names)
        else:
            ranges = Limits.of(limits, plant.names)
        # One that states its spaces is checked against the environment's as it is played.
        player = agent if isinstance(agent, Policy) else _checked(agent, real, seed, "policy")
        baseline = None if baseline is None else _checked(baseline, real, seed, "baseline")
        changes = [] if vary is None else read_changes(vary, real, seed)

        def play_both() -> tuple[Performance, Performance | None]:
            own = record_episodes(player, real, n_episodes, seed)
            if baseline is None:
                return own, None
            return own, record_episodes(baseline, real, n_episodes, seed, keep=own.steps)

        record, theirs = play_both()
        longest = longest_episode(time_limit(real), *(x.lengths for x in (record, theirs) if x))
        result = Assessment(agent, record, theirs, plant, ranges, risk, longest)
        result.modelled = ModelUncertainty.of(real, record, seed)
        for change in changes:
            with change.made():
                record, theirs = play_both()
                has_held = change.holds
            record, theirs = record._replace(steps={}), theirs and theirs._replace(steps={})
            varied = replace(result, record=record, baseline=theirs, variations=[], notes=[])
            variation = Variation(change.name, change.value, change.usual, varied)
            result.variations.append(variation)
            result.notes += _doubts(variation, result, has_held)
    return result


def _checked(policy: Any, env: gym.Env[Any, Any], seed: int, role: str) -> Baseline:
    checked = Baseline(policy, env.action_space, role)
    checked.check(env, seed)
    return checked


def _doubts(variation: Variation, usual: Assessment, has_held: bool) -> list[str]:
    """What shows that a value did not reach the plant, whose robustness it would then flatter."""
    if not has_held:
        return [f"{variation} did not last: the environment changed it as it ran."]
    is_alike = all(map(np.array_equal, variation.result.record[:5], usual.record[:5]))
    if is_alike and not np.array_equal(variation.value, variation.usual):
        return [
            f"{variation} changed nothing at all. If the environment reads it only in __init__, "
            "vary what is worked out from it there."
        ]
    return []
