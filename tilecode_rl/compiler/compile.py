"""`compile_env`, and the environment that it returns."""

import copy
import functools
import logging
from typing import Any

import gymnasium as gym

from tilecode_rl._numba.jit import Floats
from tilecode_rl.compiler.objects import Copier
from tilecode_rl.compiler.translation import Translation, translate
from tilecode_rl.compiler.verification.sandbox import LOCK
from tilecode_rl.envs.changes import snapshot
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.recognition import why_not_compiled
from tilecode_rl.envs.registry import make_env
from tilecode_rl.envs.simulators.simulator import SimulatedEnv, Simulator


def compile_env(env: gym.Env[Any, Any] | str) -> gym.Env[Any, Any]:
    """Translate an environment, wrappers and all, for the compiled training loop.

    Later changes to `env` do not reach the result. Training on the result does reach `env`, whose
    statistics, counters and other attributes end as if it had been stepped itself; training on a
    deep copy of the result does not. Stepped from Python, it runs a private copy of the real
    environment. Its `dropped` names what the compiled loop leaves out, and the logger
    "tilecode_rl" says so once. What already runs on that loop is returned as it is.

    Raises:
        ValueError: naming the file, the line and the construct that cannot be translated.
    """
    env = make_env(env)
    if why_not_compiled(env) is None:
        return env
    fast = TranslatedEnv(env)
    _say_once(type(env.unwrapped).__name__, fast.dropped)
    return fast


@functools.cache
def _say_once(name: str, dropped: tuple[str, ...]) -> None:
    logging.getLogger("tilecode_rl").warning(
        "Compiling %s drops these from training: %s. Scoring uses the real environment.",
        name,
        ", ".join(dropped),
    )


class TranslatedEnv(SimulatedEnv):
    """The real environment for Python, and its translation for the compiled loop."""

    # A deep copy has no source. An unpickled one has no translation either, until it needs one.
    _source: gym.Env[Any, Any] | None = None
    _translation: Translation | None = None
    _state: Floats | None = None  # As last written back.

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.observation_space = copy.deepcopy(env.observation_space)
        self.action_space = copy.deepcopy(env.action_space)
        self.spec, self.metadata = env.unwrapped.spec, dict(env.metadata)
        self.render_mode, self.max_episode_steps = env.render_mode, time_limit(env)
        self._translation, self._source_parts = translate(env)
        self.dropped = self._translation.dropped
        self.original, self._parts = Copier()((env, self._source_parts))
        self._source, self._source_snapshot = env, snapshot(env)

    @property
    def translation(self) -> Translation:
        with LOCK:
            if self._translation is None:
                self._translation, self._parts = translate(self.original)
            return self._translation

    @property
    def simulator(self) -> Simulator:
        return self.translation.simulator._replace(env=self)

    def new_state(self) -> Floats:
        return self.translation.new_state(self._state)

    def episode_start(self) -> Floats:
        return self.translation.episode_start(self._state)

    def write_back(self, state: Floats) -> None:
        with LOCK:
            own = self.translation.own_part(state)
            if own is None or (self._state is not None and own.tobytes() == self._state.tobytes()):
                return
            self.translation.restore(own, self._parts)
            self._state = own
            if self._source is not None:
                was_unchanged = self.follows(self._source)
                self.translation.restore(own, self._source_parts)
                self._source_snapshot = snapshot(self._source) if was_unchanged else {}

    def follows(self, env: gym.Env[Any, Any]) -> bool:
        return env is self._source and snapshot(env) == self._source_snapshot

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        return self.original.reset(seed=seed, **({} if options is None else {"options": options}))

    def step(self, action: Any) -> Any:
        return self.original.step(action)

    def render(self) -> Any:
        return self.original.render()

    def __getattr__(self, name: str) -> Any:
        if name != "action_masks":
            raise AttributeError(f"A compiled environment has no {name!r}. Use the original.")
        return self.original.get_wrapper_attr(name)

    def __deepcopy__(self, memo: Any) -> "TranslatedEnv":
        clone, copier = object.__new__(TranslatedEnv), Copier()
        with LOCK:
            vars(clone).update(copier(self.__getstate__()))
            if self._translation is not None:
                clone._translation, clone._state = self._translation, self._state
                clone._parts = copier(self._parts)
        return clone

    def __getstate__(self) -> dict[str, Any]:
        tied = ("_source", "_translation", "_state", "_parts")
        return {name: value for name, value in vars(self).items() if not name.startswith(tied)}

    def __str__(self) -> str:
        return f"<compiled {self.original}>"
