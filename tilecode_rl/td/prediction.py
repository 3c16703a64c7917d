"""Learning the state values of a fixed policy."""

from collections.abc import Sequence
from typing import Any, Self

import gymnasium as gym

from tilecode_rl.evaluation import as_function
from tilecode_rl.storage import PathLike, Saved
from tilecode_rl.td.agent import Agent
from tilecode_rl.td.gymnasium_loop import Behaviour
from tilecode_rl.td.learner import STATE
from tilecode_rl.td.settings import Method
from tilecode_rl.tiling.coder import TileCoder

_OPTIONS = frozenset(("alpha", "gamma", "initial_value", "actions", "total_timesteps"))
_OWN_POLICY = "the policy is a Python object"


class Predictor(Agent):
    """A learner of state values."""

    _policy: Any = None

    def __init__(
        self,
        env: str | gym.Env[Any, Any],
        policy: Any = None,
        *,
        preset: str | None = "auto",
        coder: TileCoder | None = None,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        backend: str = "auto",
        **options: Any,
    ) -> None:
        """Options are the agents'. A preset gives only the tiling; gamma is 1 unless set.

        Args:
            env: A Gymnasium environment, or its id.
            policy: An object with `predict`, or a function from an observation to an action.
                `None` takes actions uniformly at random, and can run on the compiled loop.
        """
        super().__init__(
            env,
            preset=preset,
            coder=coder,
            seed=seed,
            tensorboard_log=tensorboard_log,
            backend=backend,
            options=options,
        )
        if policy is not None:
            self.set_policy(policy)

    def set_policy(self, policy: Any) -> None:
        """Follow this policy from now on. A file holds none, so call this after `load`."""
        as_function(policy)
        self._habitat.rule_out_compiling(_OWN_POLICY)
        self._policy = policy

    def value(self, obs: Any) -> Any:
        """The value of one observation, or an array of a batch's."""
        return self._values.value(self._habitat.flat.flatten(obs))[..., 0][()]

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"_policy": self._policy}

    def _behaviour(self) -> Sequence[Any] | Behaviour:
        if not self._habitat.obstacle:
            return super()._behaviour()
        if self._policy is None:
            raise ValueError(
                "This predictor followed a policy, which is not saved with it. "
                "Call set_policy(policy) before learn."
            )
        act = as_function(self._policy)
        return lambda _, observation: act(observation)

    def _capture(self) -> Saved:
        saved = super()._capture()
        saved.header["own_policy"] = bool(self._habitat.obstacle)
        return saved

    @classmethod
    def _restore(cls, saved: Saved) -> Self:
        predictor = super()._restore(saved)
        if saved.header["own_policy"]:
            predictor._habitat.rule_out_compiling(_OWN_POLICY)
        return predictor


class TDPrediction(Predictor):
    """TD(λ): δ = R + γ v(S′) − v(S), with accumulating traces unless `trace` says otherwise."""

    _method = Method(
        "TDPrediction",
        STATE,
        _OPTIONS | {"lam", "trace", "trace_cutoff", "n_steps"},
        ("accumulating", "replacing", "dutch"),
        tuned=False,
    )


class MonteCarloPrediction(Predictor):
    """Gradient Monte Carlo: after an episode, each state in turn moves toward its return.

    A truncated episode's returns end with the value of its last observation.
    """

    _method = Method("MonteCarloPrediction", STATE, _OPTIONS, tuned=False, monte_carlo=True)
