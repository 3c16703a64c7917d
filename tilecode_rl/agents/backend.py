"""Whether an agent trains on a simulator or on the real environment, as that is now."""

import warnings
from typing import Any

import gymnasium as gym

from tilecode_rl._checks import one_of
from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.options import BACKENDS
from tilecode_rl.envs.binding import EnvBinding
from tilecode_rl.envs.changes import Snapshot, snapshot
from tilecode_rl.envs.recognition import find_simulator, why_not_compiled
from tilecode_rl.envs.simulated_play import SimulatedPlay
from tilecode_rl.envs.simulators.simulator import Simulator
from tilecode_rl.model.model import Model
from tilecode_rl.progress import ADVICE


class Backend:
    """Finds the environment's simulator. `mask_size` is 0 for an agent that obeys no masks."""

    def __init__(self, binding: EnvBinding, wanted: str, mask_size: int) -> None:
        self._binding, self._mask_size = binding, mask_size
        self.wanted = one_of("backend", wanted, BACKENDS)
        self.reason: str | None = None  # Why training is not compiled.
        self.warns_of_masks = False
        self._obstacle: str | None = None  # A reason that lies in the agent.
        self.translates = False  # Whether "auto" tries a translation too.
        self._translation: Any = None
        self._refused: tuple[Any, str] | None = None  # What could not be translated, and why.
        self._seen: Snapshot | None = None  # The environment, when `_found` was found.
        self._found: Simulator | None = None

    def attach(self, env_or_id: Any, *, translate: bool = False) -> None:
        """Use this environment from now on. Acting needs no translation, so that can wait."""
        env = self._binding.fitting(env_or_id)
        waits = self._may_translate and not translate
        self.reason, self._seen = None if waits else self._why_gymnasium(env), None
        self._binding.attach(env)

    def rule_out_compiling(self, obstacle: str) -> None:
        """Train on the real environment from now on, whatever it is."""
        if self.wanted == "compiled":
            raise ValueError(
                f"backend='compiled' cannot run this task: {obstacle}. Use backend='auto'."
            )
        self._obstacle = self.reason = obstacle

    def for_training(self) -> Simulator | None:
        """Look closely at the environment. Return its simulator, or None to step it from Python."""
        self.reason, self._seen = self._why_gymnasium(self._binding.env), None
        if self.reason:
            return None
        if (simulator := self.for_scoring()) is None:
            raise ValueError(
                f"The environment gives no action mask of the right length, {self._mask_size}. "
                "Leave out action_masks."
            )
        self.notice_masks(simulator.mask_size > 0)
        return simulator

    def for_scoring(self) -> Simulator | None:
        """The simulator, if there is one, whichever loop trains."""
        if self.has_changed():
            env = self._binding.env
            found = find_simulator(self._compilable(env))
            self._found = found if found and self._mask_size in (0, found.mask_size) else None
            self._seen = snapshot(env)
        return self._found

    def play(
        self, model: Model, n_episodes: int, seed: int, max_steps: int | None
    ) -> Floats | None:
        """A model's returns on the simulator, if there is one."""
        if (simulator := self.for_scoring()) is None:
            return None
        return SimulatedPlay(model, simulator).play(n_episodes, seed, max_steps=max_steps).returns

    def has_changed(self) -> bool:
        """A quick look at the environment's attributes, since its simulator was last found."""
        return self._seen is None or self._seen != snapshot(self._binding.env)

    def notice_masks(self, has_masks: bool) -> None:
        """Say, once, that the environment has masks, if the user has not chosen what to do."""
        if has_masks and self.warns_of_masks and ADVICE.get():
            self.warns_of_masks = False
            warnings.warn(
                "The environment gives action masks, but this agent was made without them, so it "
                "takes forbidden actions. Pass action_masks=True, or False to ignore them.",
                stacklevel=2,
            )

    def _why_gymnasium(self, env: gym.Env[Any, Any]) -> str | None:
        if self.wanted == "gymnasium":
            return "backend='gymnasium' was asked for"
        reason = self._obstacle or why_not_compiled(self._compilable(env))
        return self._refused[1] if self._refused and self._refused[0] is env else reason

    @property
    def _may_translate(self) -> bool:
        return self.wanted == "compiled" or (self.wanted == "auto" and self.translates)

    def _compilable(self, env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
        """TD learners translate only if asked: programs rely on their environment's steps."""
        is_refused = self._obstacle or (self._refused and self._refused[0] is env)
        if is_refused or not (self._may_translate and why_not_compiled(env)):
            return env
        if self._translation is None or not self._translation.follows(env):
            from tilecode_rl.compiler.compile import compile_env  # It is slow to import.

            try:
                self._translation = compile_env(env)
            except ValueError as refusal:
                if self.wanted == "compiled":
                    raise
                self._refused = env, str(refusal).rstrip(".")
                return env
        return self._translation
