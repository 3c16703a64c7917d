"""Loops. A short one is written out; any other becomes a real loop, with slots for what changes."""

from collections.abc import Callable
from typing import Any

from tilecode_rl.compiler.backend.ir import F64, I64
from tilecode_rl.compiler.errors import LimitError
from tilecode_rl.compiler.values.control_flow import branch, fail_if, join, leave, pause
from tilecode_rl.compiler.values.memory import add
from tilecode_rl.compiler.values.operands import boolean, integer, test, to_i64
from tilecode_rl.compiler.values.slots import Contents, Slot, SlotMemory
from tilecode_rl.compiler.values.symbolic import (
    IN_MEMORY,
    MISSING,
    ArrayBuffer,
    Box,
    LazySequence,
    Unknown,
    Value,
    Variables,
    same,
)
from tilecode_rl.compiler.values.tracer import FlowPath, Offsets, Tracer, Unreachable

_UNROLLED_SIZE = 600  # Instructions that a loop may take, written out.
_UNROLLED_TURNS = 1024
_MOST_ATTEMPTS = 40
MOST_TURNS = 10**9  # In one step. Nothing could interrupt machine code that never ends.


def repeat(
    t: Tracer,
    more: Callable[[], Value],
    body: Callable[[], None],
    turns_left: Callable[[], int | None] = lambda: None,
    jumps: Callable[[], int] = lambda: 0,
) -> None:
    """`while more(): body()`. `jumps()` counts the breaks and returns met so far."""
    done: list[FlowPath] = []
    before, node = dict(t.store), (t.stack, t.node)
    t.code.block = t.code.successor([t.code.block])  # What the loop makes is defined from here.
    first_block = t.code.block.number

    def stop() -> None:
        raise leave(t, done)

    def turn() -> None:
        body()
        branch(t, more(), lambda: None, stop)

    try:
        unrolled, turns, start = True, 0, t.analysis.module.size
        while (condition := more()) is True and unrolled:
            size, escaped, earlier = t.analysis.module.size, jumps(), dict(t.store)
            body()
            turns, left, now = turns + 1, turns_left(), t.analysis.module.size
            if left is None:
                unrolled = jumps() == escaped and now - start < _UNROLLED_SIZE and turns < 64
            else:
                unrolled = left <= 3 or (left * (now - size) < _UNROLLED_SIZE and left < 128)
            # A list that grows by known steps keeps a known length only if the loop is written out.
            grown = not unrolled and any(
                _has_grown(t, box, earlier, first_block) for box in t.store
            )
            unrolled |= grown and jumps() == escaped and turns + (left or 0) < _UNROLLED_TURNS
        branch(t, condition, lambda: _real_loop(t, turn, before, node), stop)
    except Unreachable:
        pass
    join(t, done)


def for_each(
    t: Tracer,
    items: LazySequence,
    body: Callable[[Value], None],
    jumps: Callable[[], int] = lambda: 0,
) -> None:
    counter = t.new(list, (0,))

    def more() -> Value:
        length = items.length()
        if isinstance(length, Unknown):
            return length
        if isinstance(index := t.read(counter)[0], Unknown):
            return index
        return boolean(t, test(t, "slt", to_i64(t, index), to_i64(t, length)))

    def turn() -> None:
        index = t.read(counter)[0]
        known = not isinstance(index, Unknown)
        t.store[counter] = (integer(add(t, to_i64(t, index), 1)) if known else index,)
        body(items.item(index) if known else index)

    def turns_left() -> int | None:
        length, index = items.length(), t.read(counter)[0]
        if not (isinstance(length, int) and isinstance(index, int)):
            return None
        return 0 if items.is_mixed else length - index

    repeat(t, more, turn, turns_left, jumps)
    t.store.pop(counter, None)


def for_range(t: Tracer, count: Value, body: Callable[[Value], None]) -> None:
    if isinstance(count, int) and count <= 8:
        for index in range(count):
            body(index)
    else:
        for_each(t, LazySequence(lambda: count, lambda index: index), body)


def _has_grown(t: Tracer, box: Box, earlier: dict[Box, Value], first_block: int) -> bool:
    then, now = earlier.get(box, box.initial), t.read(box)
    if box.defined_in and box.defined_in.number >= first_block:
        return False
    return isinstance(then, tuple) and isinstance(now, tuple) and len(then) != len(now)


def _real_loop(t: Tracer, turn: Callable[[], None], before: dict[Box, Value], node: Any) -> None:
    """Translate one turn again and again, until it finds no more that changes."""
    code, entry, place = t.code, pause(t), t.place
    carried: dict[Box, Contents] = {}
    forgotten: dict[Box, Value] = {}  # What no turn may rely on: arrays that are written to.

    def is_old(box: Box) -> bool:
        return box.defined_in is None or entry.block.may_follow(box.defined_in)

    for _ in range(_MOST_ATTEMPTS):
        first, layout = len(code.blocks), Offsets()
        room = code.variable(F64, 0)
        code.block = code.successor([entry.block])
        t.store, t.taints = dict(entry.store), entry.taints
        t.tainted, t.place = [path for path in t.tainted if path is not entry], place
        memory = SlotMemory(t, room, layout, is_old, private=True)
        for box, contents in carried.items():
            contents.write(memory, box)
        code.block = head = code.successor([code.block])
        t.store |= forgotten | {box: contents.read(memory) for box, contents in carried.items()}
        at_head, memory.copied = dict(t.store), {}
        try:
            _count_turn(t)
            turn()
        except Unreachable:
            pass
        else:
            taint = next((d for block, d in t.taints.items() if block not in entry.taints), None)
            for box in list(at_head | t.store):
                now = t.read(box)
                if not is_old(box) or same(now, then := at_head.get(box, box.initial)):
                    continue
                if isinstance(box, ArrayBuffer):
                    lost = taint or (now if isinstance(now, Unknown) else IN_MEMORY)
                    if not isinstance(then, Unknown) and lost is not then:
                        forgotten[box], memory.changed = lost, True
                    continue
                if box not in carried:
                    carried[box], memory.changed = Contents(entry.store.get(box, box.initial)), True
                if box.cls is Variables:
                    _forget_new_variables(t, carried[box], now, before.get(box, box.initial), node)
                t.store[box] = _after_unknown_turns(now, then, taint) if taint else now
            for box, contents in carried.items():
                contents.write(memory, box)
            code.jump(code.block, head)
        if not memory.changed:
            code.resize(room, layout.size)
            raise Unreachable
        code.discard_from(first)
        code.resize(room, 1)
    raise t.refusal("what this loop changes never settles into one form")


def _count_turn(t: Tracer) -> None:
    turns = add(t, t.code.load(I64, t.turns), 1)
    t.code.store(I64, turns, t.turns)
    if not t.taints:
        endless = LimitError(f"loops have turned {MOST_TURNS:,} times in one step")
        fail_if(t, test(t, "ugt", turns, MOST_TURNS), endless)


def _forget_new_variables(t: Tracer, contents: Contents, now: Any, before: Any, node: Any) -> None:
    """A variable first set in a loop is seldom read on a later turn, so it is not kept unasked."""
    for name, value in now.items():
        is_new = before.get(name, MISSING) is MISSING and value is not MISSING
        if is_new and name not in contents.slots and (node, name) not in t.analysis.hints:
            contents.slots[name] = slot = Slot()
            slot.unknown = t.unknown(f"{name} is set inside a loop", [(node, name)], shared=True)


def _after_unknown_turns(now: Value, then: Value, taint: Unknown) -> Value:
    """Contents after an unknown number of turns."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {k: v if same(v, then.get(k, MISSING)) else taint for k, v in now.items()}
    if isinstance(now, tuple) and isinstance(then, tuple) and len(now) == len(then):
        return tuple(a if same(a, b) else taint for a, b in zip(now, then, strict=True))
    return taint
