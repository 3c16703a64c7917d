"""Compare machine code with the real environment, one transition at a time.

Both start from the same state, with the same generator. Left to run freely, a chaotic system would
part from its twin over a last bit.
"""

import copy
import math
import operator
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from tilecode_rl._numba.jit import Floats
from tilecode_rl.compiler.backend.journal import Segment
from tilecode_rl.compiler.backend.machine_code import MachineCode
from tilecode_rl.compiler.deadline import check_deadline
from tilecode_rl.compiler.errors import LimitError
from tilecode_rl.compiler.frontend.program import Program, flat_mask
from tilecode_rl.compiler.objects import has_plain_fields
from tilecode_rl.compiler.values.symbolic import MISSING
from tilecode_rl.compiler.values.tracer import UNREAD
from tilecode_rl.compiler.verification.restoring import ANYTHING, StateReader, fields_of, put
from tilecode_rl.compiler.verification.sandbox import LOCK, SharedStream, sandbox
from tilecode_rl.envs.simulators.simulator import MismatchError
from tilecode_rl.model.masks import choices_of
from tilecode_rl.tiling.spaces import leaves_of

SHARE_OF_TIME = 0.02  # For checks of ordinary transitions. One through a new branch is always made.
_TRIAL_STEPS, _COMPARED_AT_FIRST, _THEN_EVERY = 2000, 40, 50
_PROBED_STEPS, _DISTANT_PAST = 300, 1e7
# NumPy's sines, exponentials and matrix products differ from the C library's in the last bits.
_TOLERANCE, _FLOAT32_TOLERANCE = 1e-9, 2e-5
_LARGEST_ROUNDING = 0.005  # A result that moves further has crossed a threshold.


class Verifier:
    """Holds the private copy that was translated, and steps it for real."""

    def __init__(self, program: Program, machine: MachineCode, streams: SharedStream) -> None:
        self.program, self.machine, self._streams = program, machine, streams
        self._rng = np.random.default_rng(0)
        self._state = np.zeros(machine.journal.size)
        self._action, self._outcome = np.zeros(machine.journal.action_size), np.zeros(3)
        self._seen = np.zeros(program.observation_size + program.mask_size)
        rows = (self._outcome, self._state, self._state, self._action, self._seen)
        generator = self._rng.bit_generator.ctypes.bit_generator.value
        self._addresses = *(row.ctypes.data for row in rows), generator
        self._tolerance = _FLOAT32_TOLERANCE if program.analysis.rounds_to_float32 else _TOLERANCE
        self._next_check = self._slack = 0.0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Verifier) and other.machine is self.machine

    def __hash__(self) -> int:
        return id(self.machine)

    def __call__(self, state: Floats) -> None:
        """Check what training has just done."""
        journal, began = self.machine.journal, time.perf_counter()
        try:
            segments = list(journal.take_closed(state))
            if not segments and began < self._next_check:
                return
            with LOCK:
                for segment in segments or [journal.latest(state)]:
                    self._replay(segment)
        except (IndexError, OverflowError) as error:
            raise MismatchError("The saved state does not fit this environment.") from error
        self._next_check = began + (time.perf_counter() - began) / SHARE_OF_TIME

    def try_out(self, limit: int | None, own_limit: int | None) -> None:
        """Play at random. Episodes are cut at `limit`, and by its own wrappers at `own_limit`."""
        self._compare(is_reset=True, restore=False)
        self.after_first_reset = self._state[: self.machine.journal.state_size].copy()
        length, journal, chooser = 0, self.machine.journal, np.random.default_rng(0)
        actions = _random_actions(self.program.env.action_space, chooser)
        for step in range(_TRIAL_STEPS):
            check_deadline()
            self._choose(actions[step // (1 if step < _TRIAL_STEPS // 2 else 10)], step)
            completed = self._advance(False, step < _COMPARED_AT_FIRST or step % _THEN_EVERY == 0)
            length += 1
            if not completed or self._outcome[1:].any() or length == limit:
                length = 0
                if not self._advance(True, step < 10 * _COMPARED_AT_FIRST):
                    break
            elif length == own_limit:
                raise ValueError(
                    "Cannot compile a wrapper that carries on past the time limit inside it."
                )
            if self._state[journal.state_size]:
                kept = self._state.copy(), self._rng.bit_generator.state, self._seen.copy()
                for segment in journal.take_closed(kept[0]):
                    self._replay(segment)
                self._state[:], self._rng.bit_generator.state, self._seen[:] = kept

    def carries_over(self, limit: int | None) -> bool:
        """After `try_out`: do the same draws and actions give other results after another past?

        The pasts are one reset, the whole trial, and two made up, with every number moved.
        """
        early = self.after_first_reset
        moved = [np.append(early[0], early[1:] + shift) for shift in (1.0, _DISTANT_PAST)]
        pasts = self._state[: len(early)].copy(), *moved
        actions = _random_actions(self.program.env.action_space, np.random.default_rng(1))
        usual = list(self._results(early, actions, limit))
        return any(
            any(map(operator.ne, usual, self._results(past, actions, limit))) for past in pasts
        )

    def _results(self, past: Floats, actions: Floats, limit: int | None) -> Iterator[Any]:
        """What the machine code gives for some random play, from a reset of this state."""
        self._state[: len(past)], length = past, None
        self._rng.bit_generator.state = np.random.PCG64(0).state
        for step, action in enumerate(actions[:_PROBED_STEPS]):
            self._choose(action, step)
            self._outcome[:] = 0.0
            status = self._run(is_reset=length is None)
            yield status, self._seen.tobytes(), self._outcome.tobytes()
            length = 0 if length is None else length + 1
            if status or self._outcome[1:].any() or length == limit:
                length = None

    def _choose(self, action: Floats, step: int) -> None:
        """Take this action next, or under a mask, one that is allowed."""
        self._action[:] = action
        if self.program.mask_size:
            firsts, counts = choices_of(self.program.env.action_space)
            masks = np.split(self._seen[self.program.observation_size :], np.cumsum(counts)[:-1])
            for k, allowed in enumerate(map(np.flatnonzero, masks)):
                if allowed.size:
                    self._action[k] = firsts[k] + allowed[step * (k + 1) * 7919 % 97 % allowed.size]

    def _advance(self, is_reset: bool, compare: bool) -> bool:
        """Take a transition. False if it raises, as the real environment does."""
        if compare:
            return self._compare(is_reset)
        if self._run(is_reset):
            return self._replay(self.machine.journal.latest(self._state))
        return True

    def _run(self, is_reset: bool) -> int:
        return int((self.machine.begin if is_reset else self.machine.act)(*self._addresses))

    def _replay(self, segment: Segment) -> bool:
        """Run up to a segment's last transition, and compare that."""
        self._state[: len(segment.state)] = segment.state
        segment.rewind(self._rng)
        for k, (is_reset, *action) in enumerate(segment.events.tolist(), 1):
            self._action[:] = action
            if k == len(segment.events):
                return self._compare(bool(is_reset))
            self._run(bool(is_reset))
        return True

    def _compare(self, is_reset: bool, restore: bool = True) -> bool:
        program, real_rng = self.program, self._streams.generator.bit_generator
        reader = StateReader(program, self._streams, self._state, program.analysis.state)
        before = self._state[: self.machine.journal.state_size].copy()
        for thing, contents in reader.roots() if restore else ():
            put(thing, contents)
        real_rng.state = draws = self._rng.bit_generator.state
        status = self._run(is_reset)
        if status and isinstance(self.machine.failures[status - 1][0], LimitError):
            stopped = MismatchError(f"Cannot compile {self.machine.explain(status)}.")
            raise stopped from self.machine.failures[status - 1][0]
        try:
            real = self._real(is_reset)
        except Exception as error:
            # What is not modelled, such as a history, is not restored either, and may be too short.
            if status or (restore and UNREAD in program.analysis.dropped and _lacks_items(error)):
                return not status
            raise self._mismatch(
                is_reset, before if restore else None, f"the real one raises {error!r}"
            ) from error
        difference: str | None
        if status:
            difference = f"the compiled one stops at {self.machine.explain(status)}"
        else:
            self._slack = 0.0
            if (difference := self._difference(is_reset, real, reader)) and restore:
                self._slack = self._sensitivity(is_reset, before, draws)
                difference = self._difference(is_reset, real, reader)
        if difference:
            raise self._mismatch(is_reset, before if restore else None, difference)
        return True

    def _sensitivity(self, is_reset: bool, before: Floats, draws: Any) -> float:
        """How far the last bits of the state can move a result, as in `1000 * (old - new)`."""
        rows, size = (self._state[: len(before)], self._seen, self._outcome), len(before)
        nudges = np.random.default_rng(0).uniform(-0.1, 0.1, (8, size)) * self._tolerance
        results = []
        for nudge in (*nudges, 0.0):  # The last run puts everything back.
            self._state[:size] = np.where(before == np.round(before), before, before * (1 + nudge))
            self._rng.bit_generator.state = draws
            self._run(is_reset)
            results.append(np.concatenate(rows))
        with np.errstate(invalid="ignore"):
            moves = np.abs(np.array(results) - results[-1])
        return 8 * float(moves[moves < _LARGEST_ROUNDING].max(initial=0.0))  # NumPy errs by a few.

    def _real(self, is_reset: bool) -> tuple[Floats, list[float]]:
        program, env = self.program, self.program.env
        with sandbox(self._streams, program.analysis.random_names.values()):
            observation, *outcome, info = env.reset() if is_reset else env.step(self._real_action())
            parts = []
            for path, _ in leaves_of(env.observation_space):
                part = observation
                for key in path:
                    part = part[key]
                parts.append(np.array(part, np.float64))
            if program.mask_source is not None:
                parts.append(flat_mask(program.mask_source, observation, info))
        if outcome:
            outcome = [float(np.ravel(outcome[0])[0]), *map(bool, outcome[1:])]
        if not math.isfinite(sum(outcome)):
            raise ValueError("the reward is NaN or infinite")
        return np.concatenate(parts, axis=None), outcome

    def _real_action(self) -> Any:
        space = self.program.env.action_space
        if isinstance(space, spaces.Discrete):
            return int(self._action[0])
        return self._action.astype(space.dtype).reshape(space.shape)

    def _difference(self, is_reset: bool, real: Any, reader: StateReader) -> str | None:
        pairs: list[tuple[str, Any, Any]] = [("the observation", real[0], self._seen)]
        if not is_reset:
            names = "the reward", "terminated", "truncated"
            pairs += zip(names, real[1], self._outcome.tolist(), strict=True)
        for thing, contents in replace(reader, to_compare=True).roots():
            if isinstance(contents, dict):
                fields = fields_of(thing)
                pairs += [(repr(key), fields.get(key, MISSING), x) for key, x in contents.items()]
            else:
                pairs.append((f"a {type(thing).__name__}", thing, put(copy.copy(thing), contents)))
        for name, theirs, ours in pairs:
            if not self._agree(theirs, ours):
                return f"{name} is really {theirs!r:.300}, but {ours!r:.300} when compiled"
        if self._streams.generator.bit_generator.state != self._rng.bit_generator.state:
            return "they make different random draws"
        return None

    def _agree(self, theirs: Any, ours: Any) -> bool:
        if theirs is ours or ours is ANYTHING:
            return True
        if isinstance(ours, np.ndarray):
            if np.shape(theirs) != ours.shape:
                return False
            return bool((theirs == ours).all()) or all(
                map(self._agree, np.ravel(theirs).tolist(), ours.ravel().tolist())
            )
        if isinstance(ours, float | np.floating) and isinstance(
            theirs, int | float | np.number | np.bool_
        ):
            a, b = float(theirs), float(ours)
            return math.isclose(
                a, b, rel_tol=self._tolerance, abs_tol=self._tolerance + self._slack
            ) or (a != a and b != b)
        if isinstance(ours, list | tuple) or type(ours).__name__ == "deque":
            return (
                hasattr(theirs, "__len__")
                and len(theirs) == len(ours)
                and all(map(self._agree, theirs, ours))
            )
        if isinstance(ours, dict) or has_plain_fields(ours):
            if not (isinstance(theirs, dict) or type(theirs) is type(ours)):
                return False
            real, kept = fields_of(theirs), fields_of(ours)
            return real.keys() == kept.keys() and all(self._agree(real[k], kept[k]) for k in real)
        return bool(np.all(theirs == ours))

    def _mismatch(self, is_reset: bool, before: Floats | None, difference: str) -> MismatchError:
        start: Any = "the state that it was given in"
        if before is not None:
            roots = StateReader(
                self.program, self._streams, before, self.program.analysis.state
            ).roots()
            fields = [contents for _, contents in roots if isinstance(contents, dict)]
            start = {
                k: v for each in fields for k, v in each.items() if not str(k).startswith("_np_")
            }
        call = "reset()" if is_reset else f"step({self._real_action()!r})"
        return MismatchError(
            f"The compiled {type(self.program.env.unwrapped).__name__} differs from the real one. "
            f"On {call} from {start!s:.600}, {difference}. If the environment's class or globals "
            "have changed, compile it again; otherwise train with backend='auto'."
        )


def _lacks_items(error: Exception) -> bool:
    """Could this come of a list that is too short?"""
    if isinstance(error, ValueError):
        return any(words in str(error) for words in ("not in ", "empty", "zero-size"))
    return isinstance(error, LookupError | ZeroDivisionError)


def _random_actions(space: Any, rng: np.random.Generator) -> Any:
    if isinstance(space, spaces.Box):
        low, high = (np.clip(bound, -1e3, 1e3).ravel() for bound in (space.low, space.high))
        return rng.uniform(low, high, (_TRIAL_STEPS, len(low))).astype(space.dtype)
    firsts, counts = choices_of(space)
    return firsts + rng.integers(0, counts, (_TRIAL_STEPS, len(counts)))
