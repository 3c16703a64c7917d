"""An agent's environment: its spaces, how a saved file names it, and the loop that steps it."""

from collections.abc import Sequence
from typing import Any, cast

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import one_of
from tilecode_rl._jit import Floats
from tilecode_rl.environments.recognition import find_simulator, why_not_compiled
from tilecode_rl.environments.registry import describe_stock, make_env, rebuild_stock
from tilecode_rl.simulators.simulator import Simulator
from tilecode_rl.storage import Saved
from tilecode_rl.td.compiled_loop import CompiledLoop
from tilecode_rl.td.engine import Engine
from tilecode_rl.td.gymnasium_loop import Behaviour, GymnasiumLoop
from tilecode_rl.td.settings import BACKENDS
from tilecode_rl.tiling.spaces import FlatSpace, space_from_dict, space_to_dict


class Habitat:
    """Holds the environment, or after loading what is known of it."""

    def __init__(self, observation_space: Any, action_space: Any, backend: str) -> None:
        self.flat = FlatSpace(observation_space)
        self.observation_space, self.action_space = observation_space, action_space
        self.wanted = one_of("backend", backend, BACKENDS)
        self.env_id: str | None = None
        self.reason: str | None = None  # Why the loop is not the compiled one.
        self.obstacle: str | None = None  # A reason that lies in the agent.
        self._env: gym.Env[Any, Any] | None = None
        self._stock: dict[str, Any] | None = None
        self._loop: CompiledLoop | GymnasiumLoop | None = None
        self._paused: tuple[Floats, dict[str, Any]] | None = None  # A saved simulator's state.

    @property
    def env(self) -> gym.Env[Any, Any]:
        if self._env is None:
            if self._stock is None:
                raise ValueError(
                    f"This model learned on a wrapped, changed or user's environment "
                    f"({self.env_id or 'with no id'}), which a file cannot rebuild. "
                    "Pass it: load(path, env=...), or --env on the command line."
                )
            self.attach(rebuild_stock(self._stock))
        assert self._env is not None
        return self._env

    def attach(self, env_or_id: Any) -> None:
        """Use this environment from now on."""
        env = make_env(env_or_id)
        if _outline(env.observation_space) != _outline(self.observation_space) or (
            env.action_space != self.action_space
        ):
            raise ValueError(
                f"The model maps {self.observation_space} to {self.action_space}, but this "
                f"environment has {env.observation_space} and {env.action_space}. "
                "Pass the environment that it was made for."
            )
        self.reason = self._why_gymnasium(env)
        self._env, self._loop = env, None
        env_id = env.unwrapped.spec.id if env.unwrapped.spec else None
        if env_id != self.env_id:
            self.env_id, self._paused = env_id, None

    def rule_out_compiling(self, obstacle: str) -> None:
        """Use a new Gymnasium loop from now on, whatever the environment."""
        if self.wanted == "compiled":
            raise _cannot_compile(obstacle)
        self.obstacle, self.reason, self._loop = obstacle, obstacle, None

    def loop(
        self, engine: Engine, rows: Floats, behaviour: Sequence[Any] | Behaviour, seed: int
    ) -> CompiledLoop | GymnasiumLoop:
        """The loop for the environment as it is now: it may have been changed since last time."""
        env = self.env
        self.reason = self._why_gymnasium(env)
        kind = GymnasiumLoop if self.reason else CompiledLoop
        if isinstance(self._loop, kind):
            if not isinstance(self._loop, CompiledLoop):
                return self._loop
            if self._loop.simulator == find_simulator(env):  # Its time limit may have changed.
                return self._loop
        if self.reason:
            self._loop = GymnasiumLoop(engine, env, behaviour, seed)
        else:
            self._loop = CompiledLoop(engine, cast(Simulator, find_simulator(env)), rows, seed)
            world = self._loop.world
            if self._paused and self._paused[0].shape == world.state.shape:
                world.state[:], world.rng.bit_generator.state = self._paused
            else:
                engine.place["running"] = False
        self._paused = None
        return self._loop

    def capture(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        """The header's entries and the arrays."""
        paused = self._paused
        if isinstance(self._loop, CompiledLoop):
            paused = self._loop.world.state, dict(self._loop.world.rng.bit_generator.state)
        header = {
            "observation_space": space_to_dict(self.observation_space),
            "action_space": space_to_dict(self.action_space),
            "backend": self.wanted,
            "backend_reason": self.reason,
            "id": self.env_id,
            "stock": self._stock if self._env is None else describe_stock(self._env),
            "generator": paused[1] if paused else None,
        }
        return header, {"simulator_state": paused[0]} if paused else {}

    @classmethod
    def restore(cls, saved: Saved) -> "Habitat":
        data = saved.header["environment"]
        spaces = (space_from_dict(data[name]) for name in ("observation_space", "action_space"))
        habitat = cls(next(spaces), next(spaces), data["backend"])
        habitat.env_id, habitat.reason = (
            None if data[name] is None else str(data[name]) for name in ("id", "backend_reason")
        )
        habitat._stock = data["stock"]
        if data["generator"] is not None:
            np.random.default_rng().bit_generator.state = data["generator"]  # NumPy checks it.
            state = saved.array("simulator_state", np.float64, (None,))
            habitat._paused = state, data["generator"]
        return habitat

    def _why_gymnasium(self, env: gym.Env[Any, Any]) -> str | None:
        if self.wanted == "gymnasium":
            return "backend='gymnasium' was asked for"
        reason = self.obstacle or why_not_compiled(env)
        if reason and self.wanted == "compiled":
            raise _cannot_compile(reason)
        return reason


def _cannot_compile(reason: str) -> ValueError:
    return ValueError(f"backend='compiled' cannot run this task: {reason}. Use backend='auto'.")


def _outline(space: Any) -> list[Any]:
    """What a coder relies on. A Box's bounds may differ, as in a variant of the task."""
    leaves = FlatSpace(space).leaves
    return [
        (path, leaf.shape if isinstance(leaf, gym.spaces.Box) else leaf) for path, leaf in leaves
    ]
