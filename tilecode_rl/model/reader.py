"""The one compiled reader of models, put together from the code of each model's own parts.

A model therefore compiles, and runs, nothing for a part that it lacks. Models whose parts are of
the same kinds share their machine code, whatever their sizes.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints, bind, inline, kernel
from tilecode_rl._numba.packed import Packed, Several, on_stack
from tilecode_rl._numba.wide import WideArray, lane_of, wide_zeros
from tilecode_rl.model.heads.head import Head
from tilecode_rl.model.linear import LinearTerm, add_linear
from tilecode_rl.model.masks import ActionMask
from tilecode_rl.model.part import Array
from tilecode_rl.model.stages.stage import Signals, Stage
from tilecode_rl.model.table import ANSWERED, PASSED
from tilecode_rl.tiling.kernel import REFUSED

DONE, NOT_FINITE, NO_TILE, NO_ACTION = range(4)  # What a step returns.


class View(NamedTuple):
    """A model as kernels read it, with the numbers of one step. They may be wide."""

    stages: Any  # (fields, Signals, the later stages), or None
    tables: Any  # (each one's fields, the fallback, who answered)
    linear: Any
    heads: Any  # A run of one kind: (each one's fields and first output, the later runs)
    shifts: Ints
    single: bool  # Whether the output is rounded to float32, as an environment is given it.
    observation: Floats
    state: Floats
    inputs: Floats  # The last stage's outputs.
    sums: Floats
    output: Floats


class Blocks(NamedTuple):
    """The compiled blocks of one step, in their order. A view of floats has only lane 0."""

    observe: Any  # (view, lane, observation) → status
    add_up: Any  # (view, starting) → status. It fills the inputs and the sums of every lane.
    decide: Any  # (view, lane, flags) → status. With no flags, every action is allowed.
    update: Any  # (view): every lane's state moves on.


class Reader:
    """Reads one model, for one thread.

    Given `parameters`, it reads those in place of the model's weights. They may be wide.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        widths: Sequence[int],
        tables: Sequence[Any],
        fallback: Floats | None,
        linear: LinearTerm | None,
        heads: Sequence[Head],
        shifts: Ints,
        single: bool,
        parameters: Array | None,
    ) -> None:
        zeros: Any = wide_zeros if isinstance(parameters, WideArray) else np.zeros
        signals = [zeros(width) for width in widths]
        state = zeros(sum(stage.state_size for stage in stages))
        staged: Any = None
        stop = len(state)
        for i, stage in reversed(list(enumerate(stages))):
            own = Signals(signals[i], state[stop - stage.state_size : stop], signals[i + 1])
            staged, stop = (stage.fields(), own, staged), stop - stage.state_size
        self.tables, self.level = [table.fields() for table in tables], np.zeros(1, np.int64)
        term = linear.fields() if linear else ()
        if parameters is not None:
            weights = split_like(parameters, [*term, *(table.weights for table in tables)])
            term = tuple(next(weights) for _ in term)
            self.tables = [(next(weights), *fields[1:]) for fields in self.tables]
        otherwise = np.zeros(0) if fallback is None else fallback
        levels = (Several(self.tables), otherwise, self.level) if tables else None
        firsts = list(itertools.accumulate([0, *(head.n_outputs for head in heads)]))
        runs = itertools.groupby(zip(heads, firsts, strict=False), lambda pair: type(pair[0]))
        decided: Any = None
        kinds = []
        for kind, run in reversed([(kind, list(run)) for kind, run in runs]):
            decided = Several([(head.fields(), first) for head, first in run]), decided
            kinds.append(kind)
        sums = zeros((linear or tables[0]).weights.shape[1])
        numbers = signals[0], state, signals[-1], sums, zeros(firsts[-1])
        self.view = View(staged, levels, term or None, decided, shifts, single, *numbers)
        self.packed = Packed(self.view)
        reader = tables[0].reader if tables else None
        self.step = _step_for(tuple(map(type, stages)), reader, bool(linear), tuple(kinds))

    @functools.cached_property
    def run(self) -> Any:
        """`run(points, masks, starts, states, sums, outputs)`: see `_run_for`."""
        flat = np.zeros(0)
        return bind(_run_for(*self.step), self.packed, rest=(flat,) * 6)


def split_like(flat: Array, arrays: Sequence[Array]) -> Iterator[Array]:
    """Views of a flat array's parts, in the shapes of these."""
    stops = np.cumsum([array.size for array in arrays])
    if flat.shape != (stops[-1],):
        raise ValueError(f"The model has {stops[-1]} parameters, not {flat.shape}.")
    return (part.reshape(x.shape) for part, x in zip(np.split(flat, stops), arrays, strict=False))


@functools.cache
def _step_for(stages: tuple[Any, ...], table: Any, linear: bool, heads: tuple[Any, ...]) -> Blocks:
    """The step for parts of these kinds. The runs of heads come last one first."""
    apply = move_on = _no_stages
    for stage in reversed(stages):
        apply, move_on = _then(stage.apply, apply), _then(stage.update, move_on)
    choose = _no_heads
    for head in heads:
        choose = _each_head(head.decide, choose)
    read, add = _first_answer(table) if table else _no_tables, add_linear if linear else _no_term
    needs_finite = bool(stages) or linear

    @inline
    def observe(view: View, lane: int, observation: Floats) -> int:
        own = lane_of(view.observation, lane)
        for j in range(len(own)):
            own[j] = observation[j]
            if needs_finite and not math.isfinite(observation[j]):
                return NOT_FINITE
        return DONE

    @inline
    def add_up(view: View, starting: bool) -> int:
        apply(view.stages, starting)
        if read(view.tables, view.inputs, view.sums) == REFUSED:
            return NO_TILE
        add(view.linear, view.inputs, view.sums)
        return DONE

    @inline
    def decide(view: View, lane: int, flags: Floats) -> int:
        sums, output = lane_of(view.sums, lane), lane_of(view.output, lane)
        if not choose(view.heads, sums, ActionMask(flags, view.shifts), output):
            return NO_ACTION
        for k in range(len(output) if view.single else 0):
            output[k] = np.float32(output[k])
        return DONE

    @inline
    def update(view: View) -> None:
        move_on(view.stages, view.output)

    return Blocks(observe, add_up, decide, update)


@functools.cache
def _run_for(observe: Any, add_up: Any, decide: Any, update: Any) -> Any:
    @kernel
    def run(
        view: View,
        points: Floats,
        masks: Floats,
        starts: Floats,
        states: Floats,
        sums: Floats,
        outputs: Floats,
    ) -> int:
        """Step each point. Arrays are flat; all but `points` may be empty, unless there is state.

        Return DONE, or a status plus 4 times the number of the point that it stopped at.
        """
        view, width, size = on_stack(view), len(view.observation), len(view.state)
        count = len(points) // width
        n_flags = len(masks) // max(count, 1)
        for p in range(count):
            for i in range(size):
                view.state[i] = states[p * size + i]
            flags = masks[p * n_flags : (p + 1) * n_flags]
            status = observe(view, 0, points[p * width :])
            status = status or add_up(view, size > 0 and starts[p] != 0.0)
            status = status or decide(view, 0, flags)
            if status != DONE:
                return status + 4 * p
            update(view)
            copy_row(view.state, states, p)
            copy_row(view.sums, sums, p)
            copy_row(view.output, outputs, p)
        return DONE

    return run


@inline
def copy_row(values: Floats, rows: Floats, row: int) -> None:
    """Write `values` as a row of a flat array, if that is long enough."""
    if (row + 1) * len(values) <= len(rows):
        for k in range(len(values)):
            rows[np.uint64(row * len(values) + k)] = values[k]


@functools.cache
def _then(first: Any, later: Any) -> Any:
    @inline
    def both(stages: Any, argument: Any) -> None:
        first(stages[0], stages[1], argument)
        later(stages[2], argument)

    return both


@functools.cache
def _first_answer(read: Any) -> Any:
    @inline
    def first_answer(tables: Any, inputs: Floats, sums: Floats) -> int:
        levels, fallback, level = tables
        for number in range(len(levels)):
            level[0] = number
            status = read(levels[number], inputs, sums)
            if status != PASSED:
                return status
        for k in range(len(fallback)):
            sums[k] = fallback[k]
        return ANSWERED

    return first_answer


@functools.cache
def _each_head(decide: Any, later: Any) -> Any:
    @inline
    def each_head(heads: Any, sums: Floats, mask: ActionMask, output: Floats) -> bool:
        for number in range(len(heads[0])):
            fields, first = heads[0][number]
            if not decide(fields, sums, mask, output, first):
                return False
        return later(heads[1], sums, mask, output)

    return each_head


@inline
def _no_stages(stages: None, argument: Any) -> None:
    pass


@inline
def _no_tables(tables: None, inputs: Floats, sums: Floats) -> int:
    for k in range(len(sums)):
        sums[k] = 0.0
    return ANSWERED


@inline
def _no_term(term: None, inputs: Floats, sums: Floats) -> None:
    pass


@inline
def _no_heads(heads: None, sums: Floats, mask: ActionMask, output: Floats) -> bool:
    return True
