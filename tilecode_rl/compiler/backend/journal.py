"""The entry points, which keep a record of what training did, so that it can be checked.

The record lies in the world's state, after the environment's own. It is a few segments, each a
snapshot of the state and the generator, followed by the resets and actions since. The newest
segment is used over and over, until a step takes a branch that none has taken before. That closes
the segment, and it is kept until it has been checked.
"""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.compiler.backend.ir import (
    ARGUMENTS,
    F64,
    I1,
    I64,
    OUTCOME_SIZE,
    POINTER,
    WORD_BITS,
    FunctionBuilder,
    Module,
    Operand,
)
from tilecode_rl.envs.world import memory_of

# A PCG64's state is 32 bytes behind one pointer and 8 beside it, kept as ten 32-bit numbers.
_GENERATOR_SIZE = 10
_PCG64_NEXT = ctypes.cast(np.random.PCG64(0).ctypes.next_uint64, ctypes.c_void_p).value or 0


class Journal(NamedTuple):
    """Where things lie: the state, the open segment's number, branches seen, segments, scratch."""

    state_size: int
    words: int
    action_size: int
    events: int  # In a segment. Each is 1 for a reset or 0 for a step, then the action.
    segments: int
    scratch_size: int

    @classmethod
    def of(cls, size: int, branches: int, action_size: int, scratch_size: int) -> "Journal":
        events, segments = min(max(size // 8, 32), 1024), 16 if size < 256 else 4
        return cls(size, branches // WORD_BITS + 1, action_size, events, segments, scratch_size)

    @property
    def first_segment(self) -> int:
        return self.state_size + 1 + self.words

    @property
    def first_event(self) -> int:
        return 1 + _GENERATOR_SIZE + self.state_size

    @property
    def segment_size(self) -> int:
        return self.first_event + self.events * (1 + self.action_size)

    @property
    def scratch(self) -> int:
        return self.first_segment + self.segments * self.segment_size

    @property
    def size(self) -> int:
        return self.scratch + self.scratch_size

    def take_closed(self, state: Floats) -> Iterator["Segment"]:
        """The segments that end in a new branch. Their room is then free again."""
        closed = [self._segment(state, k) for k in range(self._open(state))]
        if closed:
            state[self.state_size] = state[self.first_segment] = 0.0
        return iter(closed)

    def latest(self, state: Floats) -> "Segment":
        return self._segment(state, self._open(state))

    def _open(self, state: Floats) -> int:
        return int(np.clip(state[self.state_size], 0, self.segments - 1))

    def _segment(self, state: Floats, number: int) -> "Segment":
        row = state[self.first_segment + number * self.segment_size :][: self.segment_size].copy()
        events = row[self.first_event :].reshape(self.events, -1)[: max(int(row[0]), 0)]
        return Segment(
            row[1 : 1 + _GENERATOR_SIZE], row[1 + _GENERATOR_SIZE : self.first_event], events
        )


class Segment(NamedTuple):
    generator: Floats
    state: Floats
    events: Floats

    def rewind(self, rng: np.random.Generator) -> None:
        """Put a PCG64 as the training loop's was."""
        halves, (numbers, spare) = self.generator.astype(np.uint32), memory_of(rng.bit_generator)
        numbers[:], spare[:] = np.split(halves.view(np.int64), [len(numbers)])
        state: Any = rng.bit_generator.state
        state["state"]["inc"] |= 1  # In a damaged file it may be 0, and draws might not end.
        rng.bit_generator.state = state


def entry_points(module: Module, journal: Journal, fingerprint: float) -> list[str]:
    """`begin` and `act`. A state without this fingerprint is new, or another program's.

    One with its negative has been copied into place, so `begin` starts the open segment anew.
    """
    return [_Entry(name, module, journal, fingerprint).text() for name in ("begin", "act")]


class _Entry(FunctionBuilder):
    def __init__(self, name: str, module: Module, journal: Journal, fingerprint: float) -> None:
        super().__init__(name, module)
        self.journal, self.state = journal, self.arguments["state"]
        self.outcome = self.variable(F64, OUTCOME_SIZE + journal.words)
        self.copy(None, self.outcome, OUTCOME_SIZE + journal.words)
        found: Operand = self.load(F64, self.state)
        was_copied: Operand = False
        if name == "begin":
            was_copied = self.compare("oeq", found, -fingerprint)
            found = self.choose(F64, was_copied, fingerprint, found)
            self.store(F64, found, self.state)
        is_new = self.compare("une", found, fingerprint)

        def start() -> None:
            self.copy(None, self.state, journal.scratch)
            self._run("first")
            self.store(F64, fingerprint, self.state)
            if name == "begin":
                self.finish(0)

        self._if(is_new, start)
        number = self._count_below(self.shifted(self.state, journal.state_size), journal.segments)
        start_of = self.integer("mul", number, journal.segment_size)
        segment = self.shifted(self.shifted(self.state, journal.first_segment), start_of)
        self._note_event(segment, was_copied)
        self._run("reset" if name == "begin" else "step")
        self._close_if_new(number, segment)
        if name == "act":
            self.copy(self.outcome, self.arguments["outcome"], OUTCOME_SIZE)
            self._if(
                is_new, lambda: self.store(F64, 1.0, self.shifted(self.arguments["outcome"], 2))
            )
        self.finish(0)

    def _if(self, flag: Operand, then: Callable[[], Any]) -> None:
        self.block, skipped = self.fork(flag)
        then()
        ended = self.block.ending.startswith("ret")
        self.block = self.successor([skipped] if ended else [skipped, self.block])

    def _run(self, name: str) -> None:
        scratch = self.shifted(self.state, self.journal.scratch)
        given = self.arguments | {"scratch": scratch, "outcome": self.outcome}
        listed = ", ".join("double* {}" for _ in ARGUMENTS)
        call = f"call i32 @{name}({listed})" + " alwaysinline" * (name == "step")
        status = self.compute("i32", call, *given.values(), pure=False)
        self._if(self.compute(I1, "icmp ne i32 {}, 0", status), lambda: self.finish(status))

    def _whole(self, pointer: Operand) -> Operand:
        number = self.compute(I64, "fptosi double {} to i64", self.load(F64, pointer))
        return self.compute(I64, "freeze i64 {}", number)

    def _bits(self, row: Operand, k: int) -> Operand:
        return self.compute(I64, "bitcast double {} to i64", self.load(F64, self.shifted(row, k)))

    def _put(self, number: Operand, pointer: Operand) -> None:
        self.store(F64, self.compute(F64, "sitofp i64 {} to double", number), pointer)

    def _count_below(self, pointer: Operand, limit: int) -> Operand:
        number = self._whole(pointer)
        return self.choose(I64, self.compare("ult", number, limit), number, 0)

    def _note_event(self, segment: Operand, anew: Operand) -> None:
        journal = self.journal
        count = self.choose(I64, anew, 0, self._count_below(segment, journal.events))
        self._if(self.compare("eq", count, 0), lambda: self._snapshot(segment))
        self._put(self.integer("add", count, 1), segment)
        offset = self.integer("mul", count, 1 + journal.action_size)
        event = self.shifted(self.shifted(segment, journal.first_event), offset)
        self.store(F64, float(self.name == "begin"), event)
        if self.name == "act":
            self.copy(self.arguments["action"], self.shifted(event, 1), journal.action_size)

    def _snapshot(self, segment: Operand) -> None:
        self.copy(self.state, self.shifted(segment, 1 + _GENERATOR_SIZE), self.journal.state_size)
        generator, word = self.arguments["generator"], self._bits

        def behind(pointer: Operand) -> Operand:
            return self.compute(POINTER, "inttoptr i64 {} to double*", word(pointer, 0))

        def save() -> None:
            outer = behind(generator)
            inner = behind(outer)
            for k, bits in enumerate([*(word(inner, k) for k in range(4)), word(outer, 1)]):
                self._put(self.integer("and", bits, 2**32 - 1), self.shifted(segment, 1 + 2 * k))
                self._put(self.integer("lshr", bits, 32), self.shifted(segment, 2 + 2 * k))

        self._if(self.compare("eq", word(generator, 1), _PCG64_NEXT), save)

    def _close_if_new(self, number: Operand, segment: Operand) -> None:
        journal, merged = self.journal, []
        is_new: Operand = False
        for k in range(journal.words):
            cell = self.shifted(self.state, journal.state_size + 1 + k)
            seen = self._whole(cell)
            now = self.integer("or", seen, self._bits(self.outcome, OUTCOME_SIZE + k))
            is_new = self.choose(I1, is_new, True, self.compare("ne", now, seen))
            merged.append((now, cell))

        def close() -> None:
            for now, cell in merged:
                self._put(now, cell)
            self._put(self.integer("add", number, 1), self.shifted(self.state, journal.state_size))
            self.store(F64, 0.0, self.shifted(segment, journal.segment_size))

        has_room = self.compare("ult", number, journal.segments - 1)
        self._if(self.choose(I1, is_new, has_room, False), close)
