"""Learning the state values of a fixed policy."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

import gymnasium as gym
from numpy.typing import ArrayLike

from tilecode_rl.evaluation import as_function
from tilecode_rl.policy import Linear, TileTable
from tilecode_rl.storage import PathLike, Saved
from tilecode_rl.td.agent import Agent
from tilecode_rl.td.loops.gymnasium import Behaviour
from tilecode_rl.td.policies.epsilon_greedy import UNIFORM
from tilecode_rl.td.policies.policy import Policy
from tilecode_rl.td.rules.choosing import rule_for
from tilecode_rl.td.rules.rule import Rule
from tilecode_rl.td.rules.targets import taken
from tilecode_rl.td.schedule import Schedule
from tilecode_rl.td.settings import CoderOptions, agent_class
from tilecode_rl.tiling.coder import TileCoder

_OWN_POLICY = "the policy is a Python object"


class Predictor(Agent):
    """A learner of state values. A preset gives it only a tiling."""

    _policy: Any = None

    def set_policy(self, policy: Any) -> None:
        """Follow this policy from now on. A file holds none, so call this after `load`."""
        as_function(policy)
        with self._turns:
            self._backend.rule_out_compiling(_OWN_POLICY)
            self._policy = policy

    def value(self, obs: Any) -> Any:
        """The value of one observation, or an array of a batch's."""
        return self._tables.values(self._binding.flat.flatten(obs))[..., 0][()]

    def tile_table(self) -> TileTable:
        """The value function, as data."""
        return TileTable(self.coder, self.weights, (Linear(0),), self._engine.visited)

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"_policy": self._policy}

    def _setup(self, arguments: Mapping[str, Any]) -> None:
        super()._setup(arguments)
        if arguments["policy"] is not None:
            self.set_policy(arguments["policy"])

    def _method(self, settings: Mapping[str, Any]) -> tuple[Rule, Policy]:
        return rule_for(taken, settings), UNIFORM

    def _behaviour(self) -> Behaviour | None:
        if not self._backend.obstacle:
            return None
        if self._policy is None:
            raise ValueError(
                "This predictor followed a policy, which is not saved with it. "
                "Call set_policy(policy) before learn."
            )
        act = as_function(self._policy)
        return lambda _, observation: act(observation)

    def _capture(self, path: Path | None = None) -> Saved:
        saved = super()._capture(path)
        saved.header["own_policy"] = bool(self._backend.obstacle)
        return saved

    def _fill(self, saved: Saved) -> None:
        super()._fill(saved)
        if saved.header["own_policy"]:
            self._backend.rule_out_compiling(_OWN_POLICY)


@agent_class(traces=("accumulating", "replacing", "dutch"), defaults={"trace": "accumulating"})
class TDPrediction(Predictor):
    """TD(λ): δ = R + γ v(S′) − v(S), with accumulating traces unless `trace` says otherwise."""

    def __init__(
        self,
        env: str | gym.Env[Any, Any],
        policy: Any = None,
        *,
        preset: str | None = "auto",
        coder: TileCoder | None = None,
        alpha: float | Schedule | None = None,
        gamma: float | None = None,
        lam: float | None = None,
        initial_value: float | None = None,
        trace: str | None = None,
        trace_cutoff: float = 1e-3,
        n_steps: int | None = None,
        actions: int | ArrayLike | None = None,
        action_masks: bool = False,
        max_episode_steps: int | None = None,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        backend: str = "auto",
        **coder_options: Unpack[CoderOptions],
    ) -> None:
        self._setup(locals())


@agent_class(fixed={"n_steps": None})
class MonteCarloPrediction(Predictor):
    """Gradient Monte Carlo: after an episode, each state in turn moves toward its return.

    A truncated episode's returns end with the value of its last observation.
    """

    def __init__(
        self,
        env: str | gym.Env[Any, Any],
        policy: Any = None,
        *,
        preset: str | None = "auto",
        coder: TileCoder | None = None,
        alpha: float | Schedule | None = None,
        gamma: float | None = None,
        initial_value: float | None = None,
        actions: int | ArrayLike | None = None,
        action_masks: bool = False,
        max_episode_steps: int | None = None,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        backend: str = "auto",
        **coder_options: Unpack[CoderOptions],
    ) -> None:
        self._setup(locals())
