"""Learning the state values of a fixed policy."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from tilecode_rl._checks import one_of, real_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.agent import PREDICTIONS
from tilecode_rl.agents.loops.gymnasium import Behaviour, write_point
from tilecode_rl.agents.options import Option, optional
from tilecode_rl.agents.policies import given
from tilecode_rl.agents.policies.epsilon_greedy import UNIFORM
from tilecode_rl.agents.policies.given import GivenPolicy
from tilecode_rl.agents.policies.policy import Policy
from tilecode_rl.agents.predictor import OWN_POLICY, Predictor
from tilecode_rl.agents.rules.gradient_td import OffPolicy
from tilecode_rl.agents.rules.rule import Rule
from tilecode_rl.agents.schedule import Schedule
from tilecode_rl.agents.settings import CoderOptions, agent_class
from tilecode_rl.envs.play import as_function
from tilecode_rl.envs.stepping import read_reward
from tilecode_rl.storage import PathLike, Saved
from tilecode_rl.tiling.coder import TileCoder

_ROWS = {
    "correction": Option(
        None,
        optional(partial(one_of, choices=("importance", "tdrc"))),
        "KIND",
        '"importance" sampling, the default with a target_policy, or the steadier "tdrc".',
        old=None,
    ),
    "regularisation": Option(
        1.0, partial(real_number, low=0.0), "X", "TDRC's beta. 0 gives TDC.", old=1.0
    ),
}


@agent_class(
    traces=("accumulating", "replacing", "dutch"), defaults={"trace": "accumulating"}, rows=_ROWS
)
class TDPrediction(Predictor):
    """TD(λ): δ = R + γ v(S′) − v(S), with accumulating traces unless `trace` says otherwise.

    Given a `target_policy`, it learns that policy's values while `policy` acts. A policy answers
    with an action, or with a probability for each action; off-policy, `policy` must do the latter.
    """

    _target_policy: Any = None
    _has_target = False  # Even if a file has lost it.

    def __init__(
        self,
        env: str | gym.Env[Any, Any],
        policy: Any = None,
        *,
        target_policy: Any = None,
        correction: str | None = None,
        regularisation: float | None = None,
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
        if correction is None and target_policy is not None:
            correction = "importance"
        if regularisation is not None and correction != "tdrc":
            raise ValueError('Only TDRC has a regularisation. Pass correction="tdrc", or drop it.')
        self._setup(locals())
        if target_policy is not None:
            self.set_target_policy(target_policy)

    def set_target_policy(self, policy: Any) -> None:
        """Learn this policy's values from now on. A file holds none, so call this after `load`."""
        as_function(policy)
        if self._engine.settings["correction"] is None:
            raise ValueError("This predictor learns on-policy. Make one with target_policy=.")
        with self._turns:
            self._backend.rule_out_compiling(OWN_POLICY)
            self._target_policy, self._has_target = policy, True

    def update(
        self,
        obs: Any,
        action: Any,
        reward: float,
        next_obs: Any,
        terminated: bool,
        truncated: bool,
        *,
        behaviour_probability: float | None = None,
        action_masks: Any = None,
    ) -> float:
        """Learn from a logged step, and return its one-step TD error. No step is counted.

        Traces run on while each `obs` is the last call's `next_obs`. Only a target policy needs
        the rest: the action, the probability with which it was taken (by default, `policy`'s),
        and any mask of `obs`.
        """
        engine, origin = self._engine, np.empty(self._engine.width)
        write_point(self._binding.flat, obs, origin)
        ratio = self._logged_ratio(obs, action, behaviour_probability, action_masks)
        with self._turns:
            engine.check_sound()
            after = obs if terminated and next_obs is None else next_obs
            write_point(self._binding.flat, after, engine.point)
            self._set_ratio(ratio)
            mask, engine.given_mask[:] = engine.given_mask.copy(), 1.0
            try:
                ending = bool(terminated), bool(truncated)
                return engine.learn_transition(origin, 0, read_reward(reward), *ending, 0)
            finally:
                engine.given_mask[:] = mask  # The real episode's next action still obeys it.

    def _logged_ratio(self, obs: Any, action: Any, probability: Any, mask: Any) -> float:
        if not self._has_target:
            if probability is not None:
                raise ValueError(
                    "behaviour_probability needs a target_policy. Pass one, or drop it."
                )
            return 1.0
        number = self._engine.actions.number(action)
        target = self._target().probabilities(obs, mask, may_be_certain=True)
        if probability is None:
            return given.importance_ratio(
                target, self._chances(self._followed(), obs, mask), number
            )
        return float(target[number]) / real_number("behaviour_probability", probability, 1e-12, 1)

    def _chances(self, policy: GivenPolicy | None, obs: Any, mask: Any) -> Floats:
        if policy is None:
            return given.uniform(self._engine.actions, mask)
        return policy.probabilities(obs, mask, may_be_certain=False)

    def _set_ratio(self, ratio: float) -> None:
        if self._has_target:
            self._engine.learner.state.numbers["ratio"] = ratio

    def _target(self) -> GivenPolicy:
        if self._target_policy is None:
            raise ValueError(
                "This predictor had a target policy, which is not saved with it. "
                "Call set_target_policy(policy) before learn or update."
            )
        return GivenPolicy("target_policy", self._target_policy, self._engine.actions)

    def _valued(self) -> GivenPolicy | None:
        return self._target() if self._has_target else self._followed()

    def _method(self, settings: Mapping[str, Any]) -> tuple[Rule, Policy]:
        if settings["correction"] is None:
            return super()._method(settings)
        if settings["n_steps"] != 1 or settings["trace"] != "accumulating":
            raise ValueError(
                "Off-policy learning has a rule for accumulating traces alone. "
                "Leave out n_steps and trace, and use lam."
            )
        return OffPolicy(corrects_gradient=settings["correction"] == "tdrc"), UNIFORM

    def _behaviour(self) -> Behaviour | None:
        if not self._has_target:
            return super()._behaviour()
        target, followed = self._target(), self._followed()
        rng = np.random.default_rng(self._seed(PREDICTIONS, self._engine.steps))

        def act(_: int, obs: Any) -> Any:
            for policy in () if self.episode_steps else filter(None, (target, followed)):
                policy.begin()
            chances = self._chances(followed, obs, mask := self._mask())
            wanted = target.probabilities(obs, mask, may_be_certain=True)
            number = given.draw(chances, rng)
            self._set_ratio(given.importance_ratio(wanted, chances, number))
            return self._engine.actions.to_env(number)

        return act

    def _capture(self, path: Path | None = None) -> Saved:
        saved = super()._capture(path)
        saved.header["own_target"] = self._has_target
        return saved

    def _fill(self, saved: Saved) -> None:
        super()._fill(saved)
        if saved.header.get("own_target") and self._engine.settings["correction"]:
            self._has_target = True
            self._backend.rule_out_compiling(OWN_POLICY)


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
