"""Control flow: follow both arms of a branch, and join what they leave behind."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tilecode_rl.compiler.emitting import FLAG, WHOLE, Block, Operand
from tilecode_rl.compiler.merging import select
from tilecode_rl.compiler.trace import Dead, Limit, Path, Refusal, Trace
from tilecode_rl.compiler.values import (
    IN_MEMORY,
    MISSING,
    Array,
    Box,
    Buffer,
    Choice,
    Closure,
    Handle,
    Indexed,
    Lazy,
    Method,
    Number,
    Unknown,
    Value,
    in_one_order,
    same,
)

Arm = Callable[[], Value]
_ORDINARY = (LookupError, ArithmeticError, ValueError, StopIteration)


def pause(t: Trace, value: Value = None) -> Path:
    path = Path(t.code.block, t.store, value, t.doubts)
    if path.doubts:
        t.doubtful.append(path)
    return path


def resume(t: Trace, path: Path) -> None:
    t.code.block, t.store, t.doubts = path.block, path.store, path.doubts
    t.doubtful = [other for other in t.doubtful if other is not path]


def leave(t: Trace, exits: list[Path], value: Value = None) -> Dead:
    """Jump to wherever `exits` will be joined. The caller raises the result."""
    exits.append(pause(t, value))
    return Dead()


def follow(t: Trace, arm: Arm, exits: list[Path]) -> None:
    """Run an arm, and add its path to `exits` if it reaches its end."""
    try:
        value = arm()
    except Dead:
        return
    exits.append(pause(t, value))


def branch(t: Trace, condition: Value, yes: Arm, no: Arm = lambda: None) -> Value:
    """`yes() if condition else no()`, for a condition that is a bool, a Number or Unknown."""
    if isinstance(condition, bool):
        return yes() if condition else no()
    code, doubts, place = t.code, t.doubts, t.place
    if isinstance(condition, Unknown):
        # Both arms are followed, to learn what they would change, but neither will ever run.
        doubts = {**doubts, code.block: condition}
        blocks = code.new_block([code.block]), code.new_block([code.block])
    else:
        blocks = code.fork(code.compute(FLAG, "icmp ne i64 {}, 0", condition.code))
    starts = [Path(block, dict(t.store), None, doubts) for block in blocks]
    t.doubtful += starts if doubts else []
    exits: list[Path] = []
    for start, arm in zip(starts, (yes, no), strict=True):
        resume(t, start)
        follow(t, arm, exits)
        t.place = place
    return join(t, exits)


def split(t: Trace, value: Value, function: Callable[[Value], Value]) -> Value:
    """Apply a function to whichever option a Choice holds."""
    if not isinstance(value, Choice):
        return function(value)
    return switch(t, value.tag, len(value.options), lambda k: function(value.options[k]))


def switch(t: Trace, index: Operand, count: int, arm: Callable[[int], Value]) -> Value:
    """`arm(index)`, for an index below `count`."""
    if isinstance(index := t.facts.get(index, index), int):
        return arm(min(index, count - 1))
    exits: list[Path] = []
    place = t.place

    def informed(k: int) -> Value:
        t.facts[index] = k
        try:
            return arm(k)
        finally:
            del t.facts[index]

    for k in range(count - 1):
        t.check_size()
        match, rest = t.code.fork(t.code.compute(FLAG, "icmp eq i64 {}, {}", index, k))
        store, t.code.block = t.store, rest
        others = pause(t)
        t.code.block, t.store = match, dict(store)
        follow(t, lambda k=k: informed(k), exits)  # type: ignore[misc]
        resume(t, others)
        t.place = place
    follow(t, lambda: informed(count - 1), exits)
    return join(t, exits)


def or_unknown(t: Trace, arm: Arm, shared: bool) -> Value:
    """Run code that has no effects. If it is refused, undo it: its result may never be needed."""
    before = Path(t.code.block, dict(t.store), None, t.doubts)
    surroundings = t.place, t.node, t.stack, t.handlers, list(t.doubtful)
    t.code.block = first = t.code.successor([before.block])
    try:
        return arm()
    except Refusal as refusal:
        t.check_size()
        t.code.discard_from(first.number)
        t.place, t.node, t.stack, t.handlers, t.doubtful = surroundings
        resume(t, before)
        return replace(refusal.cause, may_be_shared=shared)


def throw(t: Trace, error: BaseException) -> Dead:
    """Raise in the translated code. The caller raises the result."""
    t.require_certainty()
    for caught, exits in reversed(t.handlers):
        if isinstance(error, caught) and not isinstance(error, Limit):
            return leave(t, exits, error)
    t.last_error = error, t.place
    t.findings.failures.append(t.last_error)
    t.code.finish(len(t.findings.failures))
    return Dead()


def fail_if(t: Trace, flag: Operand, error: BaseException) -> None:
    """Raise in the translated code if an LLVM flag is set."""
    if flag is True:
        raise throw(t, error)
    if flag is False:
        return
    if t.doubts and not any(isinstance(error, caught) for caught, _ in t.handlers):
        return
    failed, passed = t.code.fork(flag)
    store, last = t.store, t.last_error
    t.code.block, t.store = failed, dict(store) if t.handlers else store
    throw(t, error)
    t.code.block, t.store, t.last_error = passed, store, last


def may_raise(t: Trace, result: Unknown) -> None:
    """What is not modelled might have raised, so it is unknown whether a handler runs."""
    for caught, exits in t.handlers:
        if _catches_ordinary(caught):

            def jump(exits: list[Path] = exits) -> None:
                raise leave(t, exits, result)

            branch(t, result, jump)


def _catches_ordinary(caught: Any) -> bool:
    classes = caught if isinstance(caught, tuple) else (caught,)
    return issubclass(Exception, caught) or any(issubclass(each, _ORDINARY) for each in classes)


def present(
    t: Trace, value: Value, otherwise: Arm, use: Callable[[Value], Value] = lambda x: x
) -> Value:
    """`use(value)`, or `otherwise()` wherever the value is MISSING."""
    if value is MISSING:
        return otherwise()
    if not (isinstance(value, Choice) and any(option is MISSING for option in value.options)):
        return use(value)
    rest = [None if option is MISSING else (option,) for option in value.options]
    return branch(
        t, exists(t, value), lambda: use(select(t, value.tag, rest, gaps=True)[0]), otherwise
    )


def exists(t: Trace, value: Value) -> Value:
    if isinstance(value, Choice):
        return select(t, value.tag, [option is not MISSING for option in value.options])
    return value if isinstance(value, Unknown) else value is not MISSING


def cover(t: Trace, arm: Any) -> None:
    """Note, while training, that this arm of one of the user's branches was taken."""
    word, bit = divmod(t.findings.branches.setdefault(arm, len(t.findings.branches)), 52)
    if word not in t.coverage:
        t.coverage[word] = t.code.variable(WHOLE)
    taken = t.code.compute(WHOLE, "or i64 {}, {}", t.code.load(WHOLE, t.coverage[word]), 1 << bit)
    t.code.store(WHOLE, taken, t.coverage[word])


def join(t: Trace, exits: Sequence[Path]) -> Value:
    """Go on from all of these paths at once, and return the value that they carry."""
    paths = [path for path in exits if not path.block.discarded]
    if not paths:
        raise Dead
    t.doubtful = [path for path in t.doubtful if path not in paths and not path.block.discarded]
    doubts = {block: doubt for path in paths for block, doubt in path.doubts.items()}
    if len(paths) == 1 and not doubts:
        resume(t, paths[0])
        return paths[0].value
    settled = [block for block in doubts if all(block not in path.doubts for path in t.doubtful)]
    code = t.code
    code.block = code.successor([path.block for path in paths] + settled)
    t.doubts = {block: doubt for block, doubt in doubts.items() if block not in settled}
    which: Operand | Unknown
    if doubts:
        which = next(iter(doubts.values()))
    else:
        variable = code.variable(WHOLE)
        for number, path in enumerate(paths):
            code.store(WHOLE, number, variable, path.block)
        which = code.load(WHOLE, variable)
    return _merge(t, paths, which)


def _merge(t: Trace, paths: list[Path], which: Operand | Unknown) -> Value:
    first, here = paths[0].store, t.code.block
    t.store, differing = dict(first), {}
    t.findings.work += len(paths) * (2 + len(first) // 32)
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
    lone = _lone_boxes(t, here, [*values, *(c for held in differing.values() for c in held)])
    lone -= differing.keys()
    for box, held in differing.items():
        t.store[box] = _merge_contents(t, box, which, held, lone)
    return select(t, which, values, lone)


def _merge_contents(t: Trace, box: Box, which: Any, held: list[Value], lone: set[Box]) -> Value:
    for contents in held:
        if isinstance(contents, Unknown):
            return contents
    if isinstance(box, Buffer):
        return IN_MEMORY
    if len({len(contents) for contents in held if isinstance(contents, tuple)}) > 1:
        if isinstance(which, Unknown):
            return which
        return t.unknown("the length of this list varies", [box.site] if box.site else [])
    if issubclass(box.cls, dict) and not in_one_order([c for c in held if c is not None]):
        return t.unknown("the order of this dict's keys varies", [box.site])
    return select(t, which, held, lone, gaps=True)


def _exists_at(box: Box, block: Block) -> bool:
    return box.born is None or block.may_follow(box.born)


def _lone_boxes(t: Trace, here: Block, waiting: list[Value]) -> set[Box]:
    """What was made in one arm and is referred to once, and so can be merged with its like."""
    counts: Counter[Box] = Counter()
    while waiting:
        value = waiting.pop()
        if isinstance(value, Number | Handle):
            continue
        if isinstance(value, tuple | dict | Choice):
            parts: Any = (
                value.values() if isinstance(value, dict) else getattr(value, "options", value)
            )
            waiting += parts
        elif isinstance(value, Array | Method):
            waiting.append(value.buffer if isinstance(value, Array) else value.owner)
        elif isinstance(value, Closure | Lazy | Indexed):
            return set()  # What it refers to cannot be seen.
        elif isinstance(value, Box) and value.born and not here.always_follows(value.born):
            counts[value] += 1
            if counts[value] == 1:
                waiting.append(t.read(value))
    return {box for box, count in counts.items() if count == 1 and not box.frozen}
