"""The action-value agents. Each differs only in its TD error, δ, which drives Albus's update."""

from collections.abc import Mapping
from typing import Any, Unpack

import gymnasium as gym
from numpy.typing import ArrayLike

from tilecode_rl.agents.acting import ValueAgent
from tilecode_rl.agents.policies.epsilon_greedy import EPSILON_GREEDY
from tilecode_rl.agents.policies.policy import Policy
from tilecode_rl.agents.rules.choosing import rule_for
from tilecode_rl.agents.rules.one_step import Differential
from tilecode_rl.agents.rules.rule import Rule
from tilecode_rl.agents.rules.targets import expected, greedy, taken
from tilecode_rl.agents.schedule import Schedule
from tilecode_rl.agents.settings import CoderOptions, agent_class
from tilecode_rl.storage import PathLike
from tilecode_rl.tiling.coder import TileCoder

_TRACES = ("replacing", "clearing", "accumulating")


@agent_class(tuned=True, traces=(*_TRACES, "dutch"))
class Sarsa(ValueAgent):
    """On-policy control: δ = R + γ q(S′, A′) − q(S, A).

    `lam` gives Sarsa(λ), `trace="dutch"` true online Sarsa(λ), and `n_steps` n-step Sarsa
    (Sutton and Barto, 2018, chapters 10 and 12).
    """

    _draws_next_action = True

    def __init__(
        self,
        env: str | gym.Env[Any, Any],
        *,
        preset: str | None = "auto",
        coder: TileCoder | None = None,
        alpha: float | Schedule | None = None,
        gamma: float | None = None,
        lam: float | None = None,
        epsilon: float | Schedule | None = None,
        initial_value: float | None = None,
        trace: str | None = None,
        trace_cutoff: float = 1e-3,
        n_steps: int | None = None,
        actions: int | ArrayLike | None = None,
        action_masks: bool = False,
        max_episode_steps: int | None = None,
        keep_best: bool | None = None,
        keep_best_steps: int | None = None,
        keep_best_episodes: int | None = None,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        backend: str = "auto",
        **coder_options: Unpack[CoderOptions],
    ) -> None:
        self._setup(locals())

    def _method(self, settings: Mapping[str, Any]) -> tuple[Rule, Policy]:
        return rule_for(taken, settings), EPSILON_GREEDY


@agent_class(tuned=True, traces=_TRACES, fixed={"n_steps": 1})
class QLearning(ValueAgent):
    """Off-policy control: δ = R + γ max q(S′, ·) − q(S, A).

    `lam` gives Watkins's Q(λ), whose traces are cut by each exploratory action.
    """

    def __init__(
        self,
        env: str | gym.Env[Any, Any],
        *,
        preset: str | None = "auto",
        coder: TileCoder | None = None,
        alpha: float | Schedule | None = None,
        gamma: float | None = None,
        lam: float | None = None,
        epsilon: float | Schedule | None = None,
        initial_value: float | None = None,
        trace: str | None = None,
        trace_cutoff: float = 1e-3,
        actions: int | ArrayLike | None = None,
        action_masks: bool = False,
        max_episode_steps: int | None = None,
        keep_best: bool | None = None,
        keep_best_steps: int | None = None,
        keep_best_episodes: int | None = None,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        backend: str = "auto",
        **coder_options: Unpack[CoderOptions],
    ) -> None:
        self._setup(locals())

    def _method(self, settings: Mapping[str, Any]) -> tuple[Rule, Policy]:
        return rule_for(greedy, settings), EPSILON_GREEDY


@agent_class(tuned=True, traces=_TRACES)
class ExpectedSarsa(ValueAgent):
    """δ = R + γ Σ π(a | S′) q(S′, a) − q(S, A), where π is the ε-greedy policy.

    `lam` adds Sarsa's traces, and `n_steps` ends each n-step return with that expectation.
    """

    def __init__(
        self,
        env: str | gym.Env[Any, Any],
        *,
        preset: str | None = "auto",
        coder: TileCoder | None = None,
        alpha: float | Schedule | None = None,
        gamma: float | None = None,
        lam: float | None = None,
        epsilon: float | Schedule | None = None,
        initial_value: float | None = None,
        trace: str | None = None,
        trace_cutoff: float = 1e-3,
        n_steps: int | None = None,
        actions: int | ArrayLike | None = None,
        action_masks: bool = False,
        max_episode_steps: int | None = None,
        keep_best: bool | None = None,
        keep_best_steps: int | None = None,
        keep_best_episodes: int | None = None,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        backend: str = "auto",
        **coder_options: Unpack[CoderOptions],
    ) -> None:
        self._setup(locals())

    def _method(self, settings: Mapping[str, Any]) -> tuple[Rule, Policy]:
        return rule_for(expected, settings), EPSILON_GREEDY


@agent_class()
class DifferentialSarsa(ValueAgent):
    """One-step control for continuing tasks: δ = R − R̄ + q(S′, A′) − q(S, A), and R̄ ← R̄ + βδ."""

    _draws_next_action = True

    def __init__(
        self,
        env: str | gym.Env[Any, Any],
        *,
        preset: str | None = "auto",
        coder: TileCoder | None = None,
        alpha: float | Schedule | None = None,
        epsilon: float | Schedule | None = None,
        initial_value: float | None = None,
        beta: float | None = None,
        actions: int | ArrayLike | None = None,
        action_masks: bool = False,
        max_episode_steps: int | None = None,
        keep_best: bool | None = None,
        keep_best_steps: int | None = None,
        keep_best_episodes: int | None = None,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        backend: str = "auto",
        **coder_options: Unpack[CoderOptions],
    ) -> None:
        self._setup(locals())

    @property
    def average_reward(self) -> float:
        """R̄, the estimate of the reward per step."""
        return float(self._engine.learner.state[0]["average_reward"])

    def _method(self, settings: Mapping[str, Any]) -> tuple[Rule, Policy]:
        return Differential(), EPSILON_GREEDY
