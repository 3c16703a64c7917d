"""`compile_env`, and the environment that it returns."""

import copy
import functools
import logging
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import PassiveEnvChecker

from tilecode_rl.compiler.copying import Copier
from tilecode_rl.compiler.machine import assemble
from tilecode_rl.compiler.program import Program, translate
from tilecode_rl.compiler.sandbox import LOCK, Streams
from tilecode_rl.compiler.slots import Contents
from tilecode_rl.compiler.sockets import socket_for
from tilecode_rl.compiler.trace import UNREAD
from tilecode_rl.compiler.verifying import Verifier
from tilecode_rl.envs.limits import layers_of, time_limit
from tilecode_rl.envs.recognition import why_not_compiled
from tilecode_rl.envs.registry import make_env
from tilecode_rl.envs.simulators.simulator import MismatchError, SimulatedEnv, Simulator
from tilecode_rl.envs.simulators.stock import unwrap


def compile_env(env: gym.Env[Any, Any] | str) -> gym.Env[Any, Any]:
    """Translate an environment, wrappers and all, for the compiled training loop.

    The result is a snapshot: later changes to `env` do not reach it, and `env` is left as it was.
    Stepped from Python, it runs a private copy of the real environment. Its `dropped` names what
    the compiled loop leaves out, and the logger "tilecode_rl" says so once. What already runs on
    that loop is returned as it is.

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

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.observation_space = copy.deepcopy(env.observation_space)
        self.action_space = copy.deepcopy(env.action_space)
        self.spec, self.metadata = env.unwrapped.spec, dict(env.metadata)
        self.render_mode, self.max_episode_steps = env.render_mode, time_limit(env)
        self._simulator: Simulator | None
        self._simulator, self.dropped = _simulate(env)
        self.original, self._running = Copier()(env), Copier()(env)

    @property
    def simulator(self) -> Simulator:
        if self._simulator is None:
            self._simulator = _simulate(self.original)[0]
        return self._simulator

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        return self._running.reset(seed=seed, **({} if options is None else {"options": options}))

    def step(self, action: Any) -> Any:
        return self._running.step(action)

    def render(self) -> Any:
        return self._running.render()

    def __getattr__(self, name: str) -> Any:
        if name != "action_masks":
            raise AttributeError(f"A compiled environment has no {name!r}. Use the original.")
        return self._running.get_wrapper_attr(name)

    def __deepcopy__(self, memo: Any) -> "TranslatedEnv":
        twin = object.__new__(TranslatedEnv)
        shared = {"_simulator": self._simulator, "original": self.original}
        vars(twin).update(
            Copier()({k: v for k, v in vars(self).items() if k not in shared}), **shared
        )
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_simulator": None}

    def __str__(self) -> str:
        return f"<compiled {self.original}>"


def _simulate(env: gym.Env[Any, Any]) -> tuple[Simulator, tuple[str, ...]]:
    with LOCK:
        program, verifier = verified(env)
        socket = socket_for(verifier.machine)
    size = verifier.machine.journal.size
    simulator = Simulator(socket.reset, None, socket.act, size, None, program.mask_size, verifier)
    return simulator, ("info", *sorted(program.findings.dropped))


def verified(env: gym.Env[Any, Any]) -> tuple[Program, Verifier]:
    """Translate a private copy, and try the result against it."""
    inner, outer_limit = unwrap(env)
    wanted: set[Any] = set()  # Dicts that a trial has shown to gain keys.
    while True:
        streams = Streams()
        copier = Copier(streams.instead_of)
        twin = copier(inner)
        for layer in layers_of(twin)[-2::-1]:
            if isinstance(layer, gym.Wrapper) and type(layer.env) is PassiveEnvChecker:
                layer.env = layer.env.env  # The checker only looks, and only once.
        private = {id(new): key for key, (old, new) in copier.copies.items() if new is not old}
        hints = wanted | {("live", key) for key in private if private[key] in wanted}
        program = translate(twin, set(private), hints)
        _refuse_outside_aliases(program, copier)
        if any(map(_is_partly_unknown, program.roots.values())):
            program.findings.dropped.add(UNREAD)
        verifier = Verifier(program, assemble(program), streams)
        try:
            verifier.try_out(outer_limit, time_limit(twin))
        except MismatchError as error:
            if (hint := getattr(error.__cause__, "hint", None)) is None or hint in hints:
                raise
            wanted.add(private[hint[1]] if hint[0] == "live" else hint)
        else:
            return program, verifier


def _refuse_outside_aliases(program: Program, copier: Copier) -> None:
    """An object reached by a global name is the user's, and would not follow our copy of it."""
    changing = {id(box.live) for box in (*program.roots, *program.findings.homes)}
    for key, (old, new) in copier.copies.items():
        if id(new) in changing and key in program.findings.lifted:
            raise ValueError(
                f"Cannot compile this environment: it changes a {type(old).__name__} that it also "
                "reads through a global name. Reach it through `self` or `self.env` alone."
            )


def _is_partly_unknown(part: Any) -> bool:
    if getattr(part, "unknown", None):
        return True
    if isinstance(part, Contents):
        return any(map(_is_partly_unknown, part.slots.values()))
    forms = getattr(part, "forms", {}).values()
    return any(_is_partly_unknown(getattr(form, "contents", None)) for form in forms)
