"""Take an environment through every stage, from its source to a checked simulator."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import PassiveEnvChecker

from tilecode_rl._numba.jit import Floats
from tilecode_rl.compiler.frontend.program import Program, trace_program
from tilecode_rl.compiler.objects import Copier, generator_class
from tilecode_rl.compiler.values.slots import Contents
from tilecode_rl.compiler.values.tracer import UNREAD
from tilecode_rl.compiler.verification.generators import require_independent_generators
from tilecode_rl.compiler.verification.restoring import StateReader, put
from tilecode_rl.compiler.verification.sandbox import LOCK, SharedStream
from tilecode_rl.compiler.verification.verifier import Verifier
from tilecode_rl.envs.limits import layers_of, time_limit
from tilecode_rl.envs.simulators.simulator import MismatchError, Simulator
from tilecode_rl.envs.simulators.stock import unwrap


class Translation:
    """Checked machine code, and the way from its states back to real objects.

    It holds no state of any agent's, so the deep copies of an environment share it.
    """

    def __init__(self, verifier: Verifier, parts: list[Any], carries_over: bool) -> None:
        self.verifier, self._parts = verifier, parts
        self.program, self.machine = verifier.program, verifier.machine
        self.dropped = ("info", *sorted(self.program.analysis.dropped))
        reset, act = self.machine.callees
        sizes = self.machine.journal.size, None, self.program.mask_size
        self.simulator = Simulator(reset, act, *sizes, verifier, self.machine.explain, carries_over)

    def own_part(self, state: Floats) -> Floats | None:
        """A copy of the environment's own numbers, less the journal. None before any reset."""
        has_begun = abs(state[0]) == self.machine.fingerprint
        return state[: self.machine.journal.state_size].copy() if has_begun else None

    def new_state(self, own: Floats | None) -> Floats:
        """A whole state, with an empty journal. Zeros stand for the environment as it was found."""
        state = np.zeros(self.machine.journal.size)
        if own is not None:
            state[: len(own)] = own
        return state

    def episode_start(self, own: Floats | None) -> Floats:
        """The negative fingerprint tells the journal that the state was put here, not reached."""
        start = self.verifier.after_first_reset if own is None else own
        return np.concatenate(([-self.machine.fingerprint], start[1:]))

    def restore(self, own: Floats, parts: list[Any]) -> None:
        """Give a state to these objects: those that `translate` returned, or copies of them."""
        targets = dict(zip(map(id, self._parts), parts, strict=True))
        reader = StateReader(
            self.program, _new_generator, own, self.program.analysis.state, targets
        )
        try:
            changes = reader.roots()
        except (IndexError, OverflowError, ValueError) as error:
            raise MismatchError("The saved state does not fit this environment.") from error
        for thing, contents in changes:
            put(thing, contents)


def translate(env: gym.Env[Any, Any]) -> tuple[Translation, list[Any]]:
    """Translate a private copy, and try the result against it.

    Also return the objects of `env` that the translation has counterparts of.
    """
    inner, outer_limit = unwrap(env)
    wanted: set[Any] = set()  # Dicts that a trial has shown to gain keys.
    with LOCK:
        while True:
            streams = SharedStream()
            copier = Copier(streams.instead_of)
            clone = _without_checker(copier(inner))
            private = {id(new): key for key, (old, new) in copier.copies.items() if new is not old}
            hints = wanted | {("live", key) for key in private if private[key] in wanted}
            program = trace_program(clone, set(private), hints)
            _refuse_outside_aliases(program, copier)
            require_independent_generators(inner, program)
            if any(map(_is_partly_unknown, program.roots.values())):
                program.analysis.dropped.add(UNREAD)
            verifier = Verifier(program, program.assemble(), streams)
            try:
                verifier.try_out(outer_limit, time_limit(clone))
                break
            except MismatchError as error:
                if (hint := getattr(error.__cause__, "hint", None)) is None or hint in hints:
                    raise
                wanted.add(private[hint[1]] if hint[0] == "live" else hint)
        pairs = [
            (old, new)
            for old, new in copier.copies.values()
            if new is not old and id(new) in program.analysis.lifted and not generator_class(old)
        ]
        carries_over = verifier.carries_over(time_limit(env))
        translation = Translation(verifier, [new for _, new in pairs], carries_over)
    return translation, [old for old, _ in pairs]


def _new_generator(cls: type) -> Any:
    return np.random.default_rng() if cls is np.random.Generator else cls()


def _without_checker(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """Gymnasium's checker only looks, and only once."""
    for layer in layers_of(env)[-2::-1]:
        if isinstance(layer, gym.Wrapper) and type(layer.env) is PassiveEnvChecker:
            layer.env = layer.env.env
    return env


def _refuse_outside_aliases(program: Program, copier: Copier) -> None:
    """An object reached by a global name is the user's, and would not follow our copy of it."""
    changing = {id(box.live) for box in (*program.roots, *program.analysis.resident)}
    for key, (old, new) in copier.copies.items():
        if id(new) in changing and key in program.analysis.lifted:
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
