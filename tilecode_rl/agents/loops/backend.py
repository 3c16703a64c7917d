"""Which loop trains an agent, as its environment is now."""

from typing import Any

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import one_of
from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.engine import Engine
from tilecode_rl.agents.learner import UNLIMITED
from tilecode_rl.agents.loops.compiled import CompiledLoop
from tilecode_rl.agents.loops.gymnasium import Behaviour, GymnasiumLoop
from tilecode_rl.agents.loops.scoring import greedy_returns
from tilecode_rl.agents.options import BACKENDS
from tilecode_rl.agents.state import Tables
from tilecode_rl.envs.binding import EnvBinding
from tilecode_rl.envs.changes import Snapshot, snapshot
from tilecode_rl.envs.endless import ENDLESS_STEPS
from tilecode_rl.envs.recognition import find_simulator, why_not_compiled
from tilecode_rl.envs.simulators.simulator import Simulator

Loop = CompiledLoop | GymnasiumLoop


class Backend:
    """Builds a loop, and keeps it for as long as it fits the environment."""

    def __init__(self, binding: EnvBinding, wanted: str) -> None:
        self._binding, self.wanted = binding, one_of("backend", wanted, BACKENDS)
        self.reason: str | None = None  # Why the loop is not the compiled one.
        self.obstacle: str | None = None  # A reason that lies in the agent.
        self.loop: Loop | None = None
        self.paused: tuple[Floats, dict[str, Any]] | None = None  # A saved simulator's state.
        self._seen: Snapshot | None = None
        self._translated: tuple[Any, Snapshot, gym.Env[Any, Any]] | None = None

    def attach(self, env_or_id: Any, *, translate: bool = False) -> None:
        """Use this environment from now on. Acting needs no translation, so that can wait."""
        env, earlier = self._binding.fitting(env_or_id), self._binding.env_id
        waits = self.wanted == "compiled" and not translate
        self.reason, self.loop = None if waits else self._why_gymnasium(env), None
        self._binding.attach(env)
        if self._binding.env_id != earlier:
            self.paused = None

    def rule_out_compiling(self, obstacle: str) -> None:
        """Use a new Gymnasium loop from now on, whatever the environment."""
        if self.wanted == "compiled":
            raise ValueError(
                f"backend='compiled' cannot run this task: {obstacle}. Use backend='auto'."
            )
        self.obstacle, self.reason, self.loop = obstacle, obstacle, None

    def play(
        self, engine: Engine, tables: Tables, n_episodes: int, seed: int, longest: int = UNLIMITED
    ) -> Floats | None:
        """Greedy returns on a simulator, if there is one. `longest` replaces a distant limit."""
        loop = self.loop
        simulator = (
            loop.simulator if isinstance(loop, CompiledLoop) else self._find_simulator(engine)
        )
        if simulator is None:
            return None
        limit = min(simulator.time_limit or ENDLESS_STEPS, engine.step_limit)
        limit = min(limit, longest) if limit > ENDLESS_STEPS else limit
        engine.widen_row(simulator.mask_size)
        return greedy_returns(engine, tables, simulator, n_episodes, limit, seed)

    def is_unchanged(self) -> bool:
        """A quick look, between two chunks: whether the loop may go on as it is."""
        if isinstance(self.loop, GymnasiumLoop):
            return not self.loop.check_for_changes()
        return self.loop is not None and self._seen == snapshot(self._binding.env)

    def renew(self, engine: Engine, behaviour: Behaviour | None, seed: int) -> bool:
        """Make `loop` fit the environment. Return whether the task may be another one now."""
        env, loop = self._binding.env, self.loop
        self.reason = self._why_gymnasium(env)
        if self.reason:
            if isinstance(loop, GymnasiumLoop):
                return loop.check_for_changes()
            self.loop = GymnasiumLoop(engine, env, behaviour, seed)
            self.loop.check_for_changes()
        else:
            simulator, self._seen = self._find_simulator(engine), snapshot(env)
            if simulator is None:
                raise ValueError(
                    "The environment gives no action mask of the right length, "
                    f"{len(engine.given_mask)}. Leave out action_masks."
                )
            if isinstance(loop, CompiledLoop) and loop.simulator == simulator:
                return False
            engine.widen_row(simulator.mask_size)
            self.loop = CompiledLoop(engine, simulator, seed)
            world = self.loop.world
            if self.paused and self.paused[0].shape == world.state.shape:
                world.state[:], world.rng.bit_generator.state = self.paused
            else:
                engine.episode["running"] = False
        self.paused = None
        return True

    def position(self) -> tuple[Floats, dict[str, Any]] | None:
        """The simulator's state and its generator's, for an exact resume."""
        if isinstance(self.loop, CompiledLoop):
            return self.loop.world.state, dict(self.loop.world.rng.bit_generator.state)
        return self.paused

    def pause_at(self, state: Floats, generator: Any) -> None:
        np.random.default_rng().bit_generator.state = generator  # NumPy checks it.
        self.paused = state, generator

    def _find_simulator(self, engine: Engine) -> Simulator | None:
        simulator = find_simulator(self._compilable(self._binding.env))
        wants_masks = engine.learner.mask is not None
        if simulator and wants_masks and simulator.mask_size != len(engine.given_mask):
            return None
        return simulator

    def _why_gymnasium(self, env: gym.Env[Any, Any]) -> str | None:
        if self.wanted == "gymnasium":
            return "backend='gymnasium' was asked for"
        return self.obstacle or why_not_compiled(self._compilable(env))

    def _compilable(self, env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
        """Only `backend="compiled"` translates: programs rely on their environment's steps."""
        if self.wanted != "compiled" or not why_not_compiled(env):
            return env
        from tilecode_rl.compiler.compile import compile_env

        now = snapshot(env)
        if not self._translated or self._translated[0] is not env or self._translated[1] != now:
            self._translated = env, now, compile_env(env)
        return self._translated[2]
