"""Control flow: follow both arms of a branch, and join what they leave behind."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tilecode_rl.compiler.backend.ir import I64, WORD_BITS, BasicBlock, Operand
from tilecode_rl.compiler.errors import LimitError
from tilecode_rl.compiler.values.merging import select
from tilecode_rl.compiler.values.symbolic import (
    IN_MEMORY,
    MISSING,
    Array,
    ArrayBuffer,
    Box,
    Closure,
    Handle,
    LazyIterator,
    LazySequence,
    Method,
    Unknown,
    Value,
    Variant,
    in_one_order,
    same,
)
from tilecode_rl.compiler.values.tracer import FlowPath, Refusal, Tracer, Unreachable

Arm = Callable[[], Value]
_ORDINARY = (LookupError, ArithmeticError, ValueError, StopIteration)


def pause(t: Tracer, value: Value = None) -> FlowPath:
    path = FlowPath(t.code.block, t.store, value, t.taints)
    if path.taints:
        t.tainted.append(path)
    return path


def resume(t: Tracer, path: FlowPath) -> None:
    t.code.block, t.store, t.taints = path.block, path.store, path.taints
    t.tainted = [other for other in t.tainted if other is not path]


def leave(t: Tracer, exits: list[FlowPath], value: Value = None) -> Unreachable:
    """Jump to wherever `exits` will be joined. The caller raises the result."""
    exits.append(pause(t, value))
    return Unreachable()


def follow(t: Tracer, arm: Arm, exits: list[FlowPath]) -> None:
    """Run an arm, and add its path to `exits` if it reaches its end."""
    try:
        value = arm()
    except Unreachable:
        return
    exits.append(pause(t, value))


def branch(t: Tracer, condition: Value, yes: Arm, no: Arm = lambda: None) -> Value:
    """`yes() if condition else no()`, for a condition that is a bool, a Number or Unknown."""
    if isinstance(condition, bool):
        return yes() if condition else no()
    code, taints, place = t.code, t.taints, t.place
    if isinstance(condition, Unknown):
        # Both arms are followed, to learn what they would change, but neither will ever run.
        taints = {**taints, code.block: condition}
        blocks = code.new_block([code.block]), code.new_block([code.block])
    else:
        blocks = code.fork(code.compare("ne", condition.code, 0))
    starts = [FlowPath(block, dict(t.store), None, taints) for block in blocks]
    t.tainted += starts if taints else []
    exits: list[FlowPath] = []
    for start, arm in zip(starts, (yes, no), strict=True):
        resume(t, start)
        follow(t, arm, exits)
        t.place = place
    return join(t, exits)


def split(t: Tracer, value: Value, function: Callable[[Value], Value]) -> Value:
    """Apply a function to whichever option a Variant holds."""
    if not isinstance(value, Variant):
        return function(value)
    return switch(t, value.tag, len(value.options), lambda k: function(value.options[k]))


def switch(t: Tracer, index: Operand, count: int, arm: Callable[[int], Value]) -> Value:
    """`arm(index)`, for an index below `count`."""
    if isinstance(index := t.facts.get(index, index), int):
        return arm(min(index, count - 1))
    exits: list[FlowPath] = []
    place = t.place

    def informed(k: int) -> Value:
        t.facts[index] = k
        try:
            return arm(k)
        finally:
            del t.facts[index]

    for k in range(count - 1):
        t.check_size()
        match, rest = t.code.fork(t.code.compare("eq", index, k))
        store, t.code.block = t.store, rest
        others = pause(t)
        t.code.block, t.store = match, dict(store)
        follow(t, lambda k=k: informed(k), exits)  # type: ignore[misc]
        resume(t, others)
        t.place = place
    follow(t, lambda: informed(count - 1), exits)
    return join(t, exits)


def or_unknown(t: Tracer, arm: Arm, shared: bool) -> Value:
    """Run code that has no effects. If it is refused, undo it: its result may never be needed."""
    before = FlowPath(t.code.block, dict(t.store), None, t.taints)
    surroundings = t.place, t.node, t.stack, t.handlers, list(t.tainted)
    t.code.block = first = t.code.successor([before.block])
    try:
        return arm()
    except Refusal as refusal:
        t.check_size()
        t.code.discard_from(first.number)
        t.place, t.node, t.stack, t.handlers, t.tainted = surroundings
        resume(t, before)
        return replace(refusal.cause, may_be_shared=shared)


def throw(t: Tracer, error: BaseException) -> Unreachable:
    """Raise in the translated code. The caller raises the result."""
    t.require_certainty()
    for caught, exits in reversed(t.handlers):
        if isinstance(error, caught) and not isinstance(error, LimitError):
            return leave(t, exits, error)
    t.last_error = error, t.place
    t.analysis.failures.append(t.last_error)
    t.code.finish(len(t.analysis.failures))
    return Unreachable()


def fail_if(t: Tracer, flag: Operand, error: BaseException) -> None:
    """Raise in the translated code if an LLVM flag is set."""
    if flag is True:
        raise throw(t, error)
    if flag is False:
        return
    if t.taints and not any(isinstance(error, caught) for caught, _ in t.handlers):
        return
    failed, passed = t.code.fork(flag)
    store, last = t.store, t.last_error
    t.code.block, t.store = failed, dict(store) if t.handlers else store
    throw(t, error)
    t.code.block, t.store, t.last_error = passed, store, last


def may_raise(t: Tracer, result: Unknown) -> None:
    """What is not modelled might have raised, so it is unknown whether a handler runs."""
    for caught, exits in t.handlers:
        if _catches_ordinary(caught):

            def jump(exits: list[FlowPath] = exits) -> None:
                raise leave(t, exits, result)

            branch(t, result, jump)


def _catches_ordinary(caught: Any) -> bool:
    classes = caught if isinstance(caught, tuple) else (caught,)
    return issubclass(Exception, caught) or any(issubclass(each, _ORDINARY) for each in classes)


def present(
    t: Tracer, value: Value, otherwise: Arm, use: Callable[[Value], Value] = lambda x: x
) -> Value:
    """`use(value)`, or `otherwise()` wherever the value is MISSING."""
    if value is MISSING:
        return otherwise()
    if not (isinstance(value, Variant) and any(option is MISSING for option in value.options)):
        return use(value)
    rest = [None if option is MISSING else (option,) for option in value.options]
    return branch(
        t, exists(t, value), lambda: use(select(t, value.tag, rest, gaps=True)[0]), otherwise
    )


def exists(t: Tracer, value: Value) -> Value:
    if isinstance(value, Variant):
        return select(t, value.tag, [option is not MISSING for option in value.options])
    return value if isinstance(value, Unknown) else value is not MISSING


def cover(t: Tracer, arm: Any) -> None:
    """Note, while training, that this arm of one of the user's branches was taken."""
    word, bit = divmod(t.analysis.branches.setdefault(arm, len(t.analysis.branches)), WORD_BITS)
    if word not in t.coverage:
        t.coverage[word] = t.code.variable(I64)
    taken = t.code.integer("or", t.code.load(I64, t.coverage[word]), 1 << bit)
    t.code.store(I64, taken, t.coverage[word])


def join(t: Tracer, exits: Sequence[FlowPath]) -> Value:
    """Go on from all of these paths at once, and return the value that they carry."""
    paths = [path for path in exits if not path.block.discarded]
    if not paths:
        raise Unreachable
    t.tainted = [path for path in t.tainted if path not in paths and not path.block.discarded]
    taints = {block: taint for path in paths for block, taint in path.taints.items()}
    if len(paths) == 1 and not taints:
        resume(t, paths[0])
        return paths[0].value
    settled = [block for block in taints if all(block not in path.taints for path in t.tainted)]
    code = t.code
    code.block = code.successor([path.block for path in paths] + settled)
    t.taints = {block: taint for block, taint in taints.items() if block not in settled}
    which: Operand | Unknown
    if taints:
        which = next(iter(taints.values()))
    else:
        variable = code.variable(I64)
        for number, path in enumerate(paths):
            code.store(I64, number, variable, path.block)
        which = code.load(I64, variable)
    return _merge(t, paths, which)


def _merge(t: Tracer, paths: list[FlowPath], which: Operand | Unknown) -> Value:
    first, here = paths[0].store, t.code.block
    t.store, differing = dict(first), {}
    t.analysis.work += len(paths) * (2 + len(first) // 32)
    changed = [
        box for path in paths[1:] for box, x in path.store.items() if first.get(box) is not x
    ]
    changed += [box for path in paths[1:] for box in first if box not in path.store]
    for box in dict.fromkeys(changed):
        held = [
            path.store.get(box, box.initial) if _exists_at(box, path.block) else None
            for path in paths
        ]
        real = [contents for contents in held if contents is not None]
        if real and all(same(real[0], contents) for contents in real[1:]):
            t.store[box] = real[0]
        elif real:
            differing[box] = held
    values = [path.value for path in paths]
    unaliased = _unaliased_boxes(
        t, here, [*values, *(c for held in differing.values() for c in held)]
    )
    unaliased -= differing.keys()
    for box, held in differing.items():
        t.store[box] = _merge_contents(t, box, which, held, unaliased)
    return select(t, which, values, unaliased)


def _merge_contents(
    t: Tracer, box: Box, which: Any, held: list[Value], unaliased: set[Box]
) -> Value:
    for contents in held:
        if isinstance(contents, Unknown):
            return contents
    if isinstance(box, ArrayBuffer):
        return IN_MEMORY
    if len({len(contents) for contents in held if isinstance(contents, tuple)}) > 1:
        if isinstance(which, Unknown):
            return which
        return t.unknown("the length of this list varies", [box.site] if box.site else [])
    if issubclass(box.cls, dict) and not in_one_order([c for c in held if c is not None]):
        return t.unknown("the order of this dict's keys varies", [box.site])
    return select(t, which, held, unaliased, gaps=True)


def _exists_at(box: Box, block: BasicBlock) -> bool:
    return box.defined_in is None or block.may_follow(box.defined_in)


def _unaliased_boxes(t: Tracer, here: BasicBlock, waiting: list[Value]) -> set[Box]:
    """What was made in one arm and is referred to once, and so can be merged with its like."""
    counts: Counter[Box] = Counter()
    while waiting:
        value = waiting.pop()
        if isinstance(value, tuple | Variant):
            waiting += value if isinstance(value, tuple) else value.options
        elif isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, Array | Method):
            waiting.append(value.buffer if isinstance(value, Array) else value.owner)
        elif isinstance(value, Closure | LazyIterator | LazySequence):
            return set()  # What it refers to cannot be seen.
        elif isinstance(value, Box) and not isinstance(value, Handle):
            if value.defined_in is None or here.always_follows(value.defined_in):
                continue
            counts[value] += 1
            if counts[value] == 1:
                waiting.append(t.read(value))
    return {box for box, count in counts.items() if count == 1 and not box.frozen}
