"""Episodes for scoring and shrinking: their returns, and the states that they pass through."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.conversions import Conversions, normalisers
from tilecode_rl.envs.play import play
from tilecode_rl.envs.recognition import find_simulator
from tilecode_rl.envs.registry import make_env
from tilecode_rl.envs.simulated_play import SimulatedPlay
from tilecode_rl.envs.simulators.stock import GYMNASIUM_ENVS
from tilecode_rl.exporting.interface import Interface
from tilecode_rl.model.acting import ModelPolicy
from tilecode_rl.model.model import Model


class VisitedStates(NamedTuple):
    returns: Floats
    lengths: Ints
    states: Floats  # (step, d), episode after episode


class ExportedPolicy(ModelPolicy):
    """A form of the model as its file acts: on observations that were put in floats."""

    def __init__(self, model: Model, interface: Interface, owner: Any) -> None:
        super().__init__(model)
        self._interface, self.spaces_inferred = interface, getattr(owner, "spaces_inferred", False)

    def predict(self, obs: Any, *arguments: Any, **options: Any) -> tuple[Any, Any]:
        point = self._interface.received(self.model.flat.flatten(obs))
        shape = self.observation_space.shape
        return super().predict(
            point if shape is None else point.reshape(shape), *arguments, **options
        )


class Testbed:
    """Plays policies in one environment."""

    def __init__(self, env: gym.Env[Any, Any], interface: Interface, owner: Any) -> None:
        self.env, self._interface, self._owner = env, interface, owner
        simulator = find_simulator(env)
        self._simulator = None if simulator and simulator.mask_size else simulator

    @property
    def compiled(self) -> bool:
        """Whether `simulate` is many times as quick as `play`."""
        return self._simulator is not None

    def play(self, policy: Any, seed: int, steps: int | None, **limits: Any) -> VisitedStates:
        """Play the real environment for about this many steps. A `Model` acts as its file would."""
        if isinstance(policy, Model):
            policy = ExportedPolicy(policy, self._interface, self._owner)
        budget = Budget(steps=steps)
        played = play(policy, self.env, seed=seed, budget=budget, keep_steps=True, **limits)
        assert played.steps is not None
        states = played.steps.observations[: played.lengths.sum()]
        return VisitedStates(played.returns, played.lengths, states)

    def simulate(self, model: Model, seed: int, steps: int) -> VisitedStates:
        """Like `play`, but on the environment's compiled simulator if it has one."""
        if self._simulator is None:
            return self.play(model, seed, steps)
        simulated = SimulatedPlay(model, self._simulator)
        played = simulated.play(steps, seed, total_steps=steps, keep_steps=steps)
        return VisitedStates(played.returns, played.lengths, played.observations)


@contextlib.contextmanager
def opened(owner: Any, env: Any) -> Iterator[gym.Env[Any, Any] | None]:
    """The user's environment, or else a copy of the policy's own if that is surely no device.

    Its running statistics stand still meanwhile, as they do in the file.
    """
    with contextlib.ExitStack() as stack:
        real = _own_simulation(owner) if env is None else make_env(env)
        if real is not None and real is not env:
            stack.callback(real.close)
        for layer in [] if real is None else normalisers(real):
            stack.callback(setattr, layer, "update_running_mean", layer.update_running_mean)
            layer.update_running_mean = False
        yield real


def _own_simulation(policy: Any) -> gym.Env[Any, Any] | None:
    """A copy, so that an episode that the agent is in the middle of goes on undisturbed."""
    with contextlib.suppress(Exception):  # A loaded model may have none, or none that is copied.
        env = policy.env
        is_stock = type(env.unwrapped).__module__.startswith(GYMNASIUM_ENVS)
        is_known = (is_stock or find_simulator(env.unwrapped)) and not Conversions.of(env).left_out
        if is_known or policy.backend == "compiled":  # Only pure arithmetic is ever compiled.
            return copy.deepcopy(env)
    return None
