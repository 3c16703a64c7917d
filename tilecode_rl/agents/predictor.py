"""What the predictors share: a policy to follow, and its state values."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.agent import PREDICTIONS, Agent
from tilecode_rl.agents.loops.gymnasium import Behaviour
from tilecode_rl.agents.policies import given
from tilecode_rl.agents.policies.epsilon_greedy import UNIFORM
from tilecode_rl.agents.policies.given import GivenPolicy
from tilecode_rl.agents.policies.policy import Policy
from tilecode_rl.agents.rules.choosing import rule_for
from tilecode_rl.agents.rules.rule import Rule
from tilecode_rl.agents.rules.targets import taken
from tilecode_rl.envs.play import as_function
from tilecode_rl.policy import Linear, TileTable
from tilecode_rl.storage import Saved

OWN_POLICY = "the policy is a Python object"


class Predictor(Agent):
    """A learner of state values. A preset gives it only a tiling."""

    _policy: Any = None
    _has_policy = False  # Even if a file has lost it.

    def set_policy(self, policy: Any) -> None:
        """Follow this policy from now on. A file holds none, so call this after `load`."""
        as_function(policy)
        with self._turns:
            self._backend.rule_out_compiling(OWN_POLICY)
            self._policy, self._has_policy = policy, True

    def value(self, obs: Any) -> Any:
        """The value of one observation, or an array of a batch's."""
        return self._tables.values(self._binding.flat.flatten(obs))[..., 0][()]

    def valued_policy(self, seed: int = 0) -> Callable[..., Any]:
        """The policy whose values these are, as a function from an observation to an action."""
        policy, actions, rng = self._valued(), self._engine.actions, np.random.default_rng(seed)

        def act(obs: Any, action_masks: Any = None) -> Any:
            if policy:
                return policy.action(obs, action_masks, rng)
            return actions.to_env(given.draw(given.uniform(actions, action_masks), rng))

        return act

    def tile_table(self) -> TileTable:
        """The value function, as data."""
        return TileTable(self.coder, self.weights, (Linear(0),), self._engine.visited)

    def __reduce__(self) -> tuple[Any, ...]:
        policies = {k: v for k, v in vars(self).items() if k in ("_policy", "_target_policy")}
        return *super().__reduce__(), policies

    def _setup(self, arguments: Mapping[str, Any]) -> None:
        super()._setup(arguments)
        if arguments["policy"] is not None:
            self.set_policy(arguments["policy"])

    def _method(self, settings: Mapping[str, Any]) -> tuple[Rule, Policy]:
        return rule_for(taken, settings), UNIFORM

    def _followed(self) -> GivenPolicy | None:
        """The policy that acts, or None for the uniform one."""
        if not self._has_policy:
            return None
        if self._policy is None:
            raise ValueError(
                "This predictor followed a policy, which is not saved with it. "
                "Call set_policy(policy) before learn."
            )
        return GivenPolicy("policy", self._policy, self._engine.actions)

    def _valued(self) -> GivenPolicy | None:
        return self._followed()

    def _behaviour(self) -> Behaviour | None:
        if (policy := self._followed()) is None:
            return None
        rng = np.random.default_rng(self._seed(PREDICTIONS, self._engine.steps))

        def act(_: int, obs: Any) -> Any:
            if not self.episode_steps:
                policy.begin()
            return policy.action(obs, self._mask(), rng)

        return act

    def _mask(self) -> Floats | None:
        """The environment's, for the state to act in."""
        return self._engine.given_mask if self.uses_action_masks else None

    def _capture(self, path: Path | None = None) -> Saved:
        saved = super()._capture(path)
        saved.header["own_policy"] = self._has_policy
        return saved

    def _fill(self, saved: Saved) -> None:
        super()._fill(saved)
        if saved.header["own_policy"]:
            self._has_policy = True
            self._backend.rule_out_compiling(OWN_POLICY)
