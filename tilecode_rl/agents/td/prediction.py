"""Learning the state values of a fixed policy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import one_of, real_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.actions import Actions
from tilecode_rl.agents.agent import PREDICTIONS
from tilecode_rl.agents.engine.agent import Algorithm
from tilecode_rl.agents.engine.loops import Behaviour, write_point
from tilecode_rl.agents.engine.rule import Rule
from tilecode_rl.agents.history import UNLIMITED
from tilecode_rl.agents.options import Option, optional, shared_options
from tilecode_rl.agents.settings import agent_class
from tilecode_rl.agents.td import given_policy as given
from tilecode_rl.agents.td.agent import TEXTBOOK_OPTIONS, TextbookAgent, rule_for, trace_options
from tilecode_rl.agents.td.epsilon_greedy import UNIFORM
from tilecode_rl.agents.td.given_policy import GivenPolicy
from tilecode_rl.agents.td.n_step import NStep
from tilecode_rl.agents.td.off_policy import OffPolicy
from tilecode_rl.agents.td.one_step import taken
from tilecode_rl.envs.stepping import read_reward
from tilecode_rl.model.heads.clipped import Clipped
from tilecode_rl.storage import Saved

_SAVED_AS = {"policy": "own_policy", "target_policy": "own_target"}


class Predictor(TextbookAgent):
    """A learner of state values. A preset gives it only a tiling."""

    def __init__(self, env: str | gym.Env[Any, Any], policy: Any = None, **options: Any) -> None:
        super().__init__(env, **options)
        self._policies: dict[str, Any] = {}  # By argument. One that a file has lost is None.
        if policy is not None:
            self.set_policy(policy)

    def set_policy(self, policy: Any) -> None:
        """Follow this policy from now on. A file holds none, so call this after `load`."""
        self._set("policy", policy)

    def value(self, obs: Any) -> Any:
        """The value of one observation, or an array of a batch's."""
        return self.model.sums(self._binding.flat.flatten(obs))[..., 0][()]

    def valued_policy(self, seed: int = 0) -> Callable[..., Any]:
        """The policy whose values these are, as a function from an observation to an action."""
        policy = self._given("target_policy") or self._given("policy")
        actions, rng = self._engine.actions, np.random.default_rng(seed)

        def act(obs: Any, action_masks: Any = None) -> Any:
            if action_masks is None and self.uses_action_masks:
                raise ValueError(
                    "This policy obeys action masks. Pass the state's as action_masks=."
                )
            if policy:
                return policy.action(obs, action_masks, rng)
            return actions.to_env(given.draw(given.equal_chances(actions, action_masks), rng))

        return act

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"_policies": dict(self._policies)}

    def _rule(self) -> Rule:
        raise NotImplementedError

    def _algorithm(self) -> Algorithm:
        actions = Actions.listed(self.action_space, self._settings)
        return Algorithm(self._rule(), UNIFORM, actions, [Clipped(0)], 1)

    def _behaviour(self) -> Behaviour | None:
        if (policy := self._given("policy")) is None:
            return None
        rng = np.random.default_rng(self._seed(PREDICTIONS, self.num_timesteps))

        def act(_: int, obs: Any) -> Any:
            if not self.episode_steps:
                policy.begin()
            return policy.action(obs, self._mask(), rng)

        return act

    def _given(self, name: str) -> GivenPolicy | None:
        """The user's policy of this name, if there is one."""
        if name not in self._policies:
            return None
        if self._policies[name] is None:
            raise ValueError(
                f"This predictor had a {name}, which is not saved with it. "
                f"Call set_{name}(policy) first."
            )
        return GivenPolicy(name, self._policies[name], self._engine.actions)

    def _set(self, name: str, policy: Any) -> None:
        GivenPolicy(name, policy, self._engine.actions)  # It refuses what is no policy.
        with self._lock:
            self._backend.rule_out_compiling("the policy is a Python object")
            self._policies[name] = policy
            self._loops.drop()

    def _mask(self) -> Floats | None:
        """The environment's, for the state to act in."""
        return self._engine.given_mask if self.uses_action_masks else None

    def _store(self, saved: Saved) -> None:
        super()._store(saved)
        saved.header.update({key: name in self._policies for name, key in _SAVED_AS.items()})

    def _load(self, saved: Saved) -> None:
        super()._load(saved)
        self._policies = {name: None for name, key in _SAVED_AS.items() if saved.header.get(key)}
        if self._policies:
            self._backend.rule_out_compiling("the policy is a Python object")


@agent_class(TEXTBOOK_OPTIONS | shared_options("gamma"), coder_options=True)
class MonteCarloPrediction(Predictor):
    """Gradient Monte Carlo: after an episode, each state in turn moves toward its return.

    A truncated episode's returns end with the value of its last observation.
    """

    def _rule(self) -> Rule:
        return NStep(taken, UNLIMITED)


_OFF_POLICY = {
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
    TEXTBOOK_OPTIONS
    | trace_options("accumulating", "replacing", "dutch")
    | shared_options("n_steps")
    | _OFF_POLICY,
    coder_options=True,
)
class TDPrediction(Predictor):
    """TD(λ): δ = R + γ v(S′) − v(S), with accumulating traces unless `trace` says otherwise.

    Given a `target_policy`, it learns that policy's values while `policy` acts. A policy answers
    with an action, or with a probability for each action; off-policy, `policy` must do the latter.
    """

    def __init__(
        self,
        env: str | gym.Env[Any, Any],
        policy: Any = None,
        *,
        target_policy: Any = None,
        **options: Any,
    ) -> None:
        if options.get("correction") is None and target_policy is not None:
            options["correction"] = "importance"
        super().__init__(env, policy, **options)
        if target_policy is not None:
            self.set_target_policy(target_policy)

    def set_target_policy(self, policy: Any) -> None:
        """Learn this policy's values from now on. A file holds none, so call this after `load`."""
        if self._settings["correction"] is None:
            raise ValueError("This predictor learns on-policy. Make one with target_policy=.")
        self._set("target_policy", policy)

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
        engine, flat = self._engine, self._binding.flat
        with self._lock:
            engine.check_sound()
            write_point(flat, obs, engine.origin)
            write_point(flat, obs if terminated and next_obs is None else next_obs, engine.point)
            if target := self._given("target_policy"):
                self._weigh(target, obs, action, behaviour_probability, action_masks)
            elif behaviour_probability is not None:
                raise ValueError(
                    "behaviour_probability needs a target_policy. Pass one, or drop it."
                )
            mask, engine.given_mask[:] = engine.given_mask.copy(), 1.0
            try:
                ending = bool(terminated), bool(truncated)
                return engine.learn_transition(0, read_reward(reward), *ending, 0)
            finally:
                engine.given_mask[:] = mask  # The real episode's next action still obeys it.

    def _rule(self) -> Rule:
        settings = self._settings
        if settings["regularisation"] != 1 and settings["correction"] != "tdrc":
            raise ValueError('Only TDRC has a regularisation. Pass correction="tdrc", or drop it.')
        if settings["correction"] is None:
            return rule_for(taken, settings)
        if settings["n_steps"] != 1 or settings["trace"] != "accumulating":
            raise ValueError(
                "Off-policy learning has a rule for accumulating traces alone. "
                "Leave out n_steps and trace, and use lam."
            )
        return OffPolicy(corrects_gradient=settings["correction"] == "tdrc")

    def _behaviour(self) -> Behaviour | None:
        if (target := self._given("target_policy")) is None:
            return super()._behaviour()
        followed = self._given("policy")
        rng = np.random.default_rng(self._seed(PREDICTIONS, self.num_timesteps))

        def act(_: int, obs: Any) -> Any:
            for policy in () if self.episode_steps else filter(None, (target, followed)):
                policy.begin()
            chances = self._chances(followed, obs, mask := self._mask())
            wanted = target.probabilities(obs, mask, may_be_certain=True)
            number = given.draw(chances, rng)
            ratio = given.importance_ratio(wanted, chances, number)
            self._engine.learner.state.numbers["ratio"] = ratio
            return self._engine.actions.to_env(number)

        return act

    def _weigh(self, target: GivenPolicy, obs: Any, action: Any, chance: Any, mask: Any) -> None:
        """Give the rule a logged step's importance ratio."""
        number = self._engine.actions.number(action)
        wanted = target.probabilities(obs, mask, may_be_certain=True)
        if chance is None:
            chances = self._chances(self._given("policy"), obs, mask)
            ratio = given.importance_ratio(wanted, chances, number)
        else:
            ratio = wanted[number] / real_number("behaviour_probability", chance, 1e-12, 1)
        self._engine.learner.state.numbers["ratio"] = ratio

    def _chances(self, policy: GivenPolicy | None, obs: Any, mask: Any) -> Floats:
        if policy is None:
            return given.equal_chances(self._engine.actions, mask)
        return policy.probabilities(obs, mask, may_be_certain=False)
