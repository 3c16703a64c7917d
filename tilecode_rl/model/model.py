"""`Model`: observation → stages of inputs → linear term + active tiles' rows → heads → output."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.model.heads.head import Choice, Head
from tilecode_rl.model.linear import LinearTerm
from tilecode_rl.model.masks import NOTHING_ALLOWED, choices_of, mask_size_of, masks_for
from tilecode_rl.model.part import Array, Part
from tilecode_rl.model.reader import NO_ACTION, NOT_FINITE, Reader, split_like
from tilecode_rl.model.stages.stage import Stage
from tilecode_rl.model.table import Table
from tilecode_rl.tiling.errors import refusal
from tilecode_rl.tiling.kernel import AXIS
from tilecode_rl.tiling.spaces import FlatSpace

VALUE = spaces.Box(-np.inf, np.inf, (), np.float64)  # The output space of a value function.
WHOLE_FLOATS = 2**24  # A float32 holds every whole number up to this one.
_NONE = np.zeros(0)


class Breakdown(NamedTuple):
    """Each tile's and each input's part in one point's sums."""

    output: Any
    sums: Floats  # (column,)
    inputs: Floats  # The last stage's outputs.
    linear: Floats  # (input, column): zeros if there is no linear term. The bias is apart.
    level: int  # Which table answered.
    rows: Ints  # (n_active,): -1 for a tile that a sparse table lacks
    tiles: Floats  # (n_active, column). The table's baseline is apart.


@dataclass(frozen=True, eq=False)
class Model(Part):
    """A learned function as data. It copies no weights, so it follows a learner that writes them.

    Methods take points: flat observations (..., width). Threads may share a model.

    Attributes:
        observation_space: What it is given.
        output_space: What it gives: the action space, or a Box such as `VALUE`.
        heads: They read the sums, and their outputs in turn make up the flat output.
        tables: Most models have one. Of several, the first that finds enough rows answers.
        stages: Applied in order to the flat observation.
        linear: Added to the tables' sums.
        fallback: The tables' sums if none answers. `None` keeps the last one's.
        uses_action_masks: Whether it learned with masks, and so must be given one to act.
        names: Each flat observation's name. By default, a Dict's keys give them.
        familiar: (2, width): the least and the greatest observations that training met.
        action_names: Each flat output's name, if a log gave them.
    """

    observation_space: Any
    output_space: Any
    heads: Sequence[Head]
    tables: Sequence[Any] = ()
    stages: Sequence[Stage] = ()
    linear: LinearTerm | None = None
    fallback: Floats | None = None
    uses_action_masks: bool = False
    names: Sequence[str] | None = None
    familiar: Floats | None = None
    action_names: Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name in ("heads", "tables", "stages"):
            self._hold(name, tuple(getattr(self, name)))
        for name in ("names", "action_names"):
            if getattr(self, name) is not None:
                self._hold(name, tuple(map(str, getattr(self, name))))
        if self.familiar is not None:
            self._hold_array("familiar", np.float64, (2, self.width), finite=False)
        self._check_weights()
        self._check_heads()
        self._hold("_threads", threading.local())

    @cached_property
    def flat(self) -> FlatSpace:
        return FlatSpace(self.observation_space)

    @property
    def width(self) -> int:
        return self.flat.width

    @cached_property
    def n_columns(self) -> int:
        return (self.linear or self.tables[0]).weights.shape[1]

    @cached_property
    def n_outputs(self) -> int:
        return math.prod(self.output_space.shape)

    @cached_property
    def state_size(self) -> int:
        """How many numbers it carries from step to step. With no memory, 0."""
        return sum(stage.state_size for stage in self.stages)

    @cached_property
    def mask_size(self) -> int:
        """The length of a mask, or 0 if it can take none."""
        return 0 if isinstance(self.output_space, spaces.Box) else mask_size_of(self.output_space)

    @cached_property
    def mask_shifts(self) -> Ints:
        """Value v of the action's dimension d has flag `v + mask_shifts[d]`."""
        if not self.mask_size:
            return np.zeros(0, np.int64)
        firsts, counts = choices_of(self.output_space)
        return np.cumsum(counts) - counts - firsts

    @cached_property
    def signal_names(self) -> list[list[str]]:
        """The names of the flat observation, and then of each stage's outputs."""
        names = [list(self.names or self.flat.names)]
        if len(names[0]) != self.width:
            raise ValueError(f"There are {len(names[0])} names for {self.width} observation(s).")
        count = self.n_outputs
        actions = ["action"] if count == 1 else [f"action {k}" for k in range(count)]
        for stage in self.stages:
            names.append(stage.output_names(names[-1], list(self.action_names or actions)))
        return names

    @property
    def parameters(self) -> Floats:
        """A flat copy of the weights: the linear term's, its bias, and then each table's."""
        return np.concatenate(self._weights, axis=None, dtype=np.float64)

    @cached_property
    def takes_wide(self) -> bool:
        """Whether a reader can work out its sums in wide numbers, for many episodes at once."""
        if not (self.linear and all(stage.takes_wide for stage in self.stages)):
            return False
        return all(isinstance(table, Table) and table.kernel == "hat" for table in self.tables)

    @cached_property
    def n_parameters(self) -> int:
        return sum(array.size for array in self._weights)

    def with_parameters(self, parameters: Floats) -> Self:
        """The same model on other `parameters`. It reads a float64 vector in place."""
        views = split_like(np.asarray(parameters, np.float64), self._weights)
        term = self.linear and LinearTerm(next(views), next(views))
        tables = [replace(table, weights=next(views)) for table in self.tables]
        return replace(self, linear=term, tables=tables)

    def sums(self, points: Floats, states: Floats | None = None) -> Floats:
        """What the heads read, (..., n_columns). With no `states`, each point starts an episode."""
        sums = np.empty((*points.shape[:-1], self.n_columns))
        self._run(points, None, *self._memory(points, states), sums, _NONE)
        return sums

    def outputs(self, points: Floats, states: Floats | None = None, masks: Any = None) -> Floats:
        """Flat outputs (..., n_outputs). With no `masks`, every action is allowed."""
        outputs = np.empty((*points.shape[:-1], self.n_outputs))
        self._run(points, masks, *self._memory(points, states), _NONE, outputs)
        return outputs

    def step(
        self, points: Floats, states: Floats | None, starts: Any, masks: Any
    ) -> tuple[Any, Floats]:
        """Outputs as `output_space` holds them, and the next states (..., state_size)."""
        outputs = np.empty((*points.shape[:-1], self.n_outputs))
        starts, states = self._memory(points, states, starts)
        self._run(points, masks, starts, states, _NONE, outputs)
        return self.in_space(outputs), states

    def in_space(self, outputs: Floats) -> Any:
        """Flat outputs, in the shape and the type of `output_space`."""
        space = self.output_space
        return outputs.astype(space.dtype).reshape(outputs.shape[:-1] + space.shape)[()]

    def breakdown(self, point: Floats, state: Floats | None = None, mask: Any = None) -> Breakdown:
        """Why one point gets its output."""
        if point.ndim != 1:
            raise ValueError("This is a batch of observations. Pass one at a time.")
        output, reader = self.in_space(self.outputs(point, state, mask)), self._reader
        inputs, level = self.latest_inputs(), int(reader.level[0])
        weights = self.linear.weights if self.linear else np.zeros(self.n_columns)
        rows, tiles = np.zeros(0, np.int64), np.zeros((0, self.n_columns))
        if self.tables:
            table = self.tables[level]
            rows, strengths = table.active(reader.tables[level], inputs)
            tiles = strengths[:, None] * table.weights[rows] * table.scale
        sums = reader.view.sums.copy()
        return Breakdown(output, sums, inputs, inputs[:, None] * weights, level, rows, tiles)

    def latest_inputs(self) -> Floats:
        """The last stage's outputs, for the last point that this thread gave it."""
        return self._reader.view.inputs.copy()

    def is_familiar(self, points: Floats) -> Array:
        """Whether each point lies within the ranges that training met. True if none are known."""
        low, high = (-np.inf, np.inf) if self.familiar is None else self.familiar
        return np.all((low <= points) & (points <= high), axis=-1)

    def observed_axes(self) -> Array:
        """The first table's AXIS records that read the observation itself."""
        if not (self.tables and all(stage.keeps_inputs for stage in self.stages)):
            return np.zeros(0, AXIS)
        axes = self.tables[0].grid.axes
        return axes[axes["source"] < self.width]

    def tiled_range(self, box: Floats | None = None) -> Floats:
        """Each observation's low and high: in the first table, or in this `box` of its coder's.

        An observation that is not tiled has its familiar range, or else its space's.
        """
        ranges = np.array(self.flat.bounds() if self.familiar is None else self.familiar)
        if len(self.observed_axes()):
            coder, sources = self.tables[0].coder, self.tables[0].sources
            box = np.array([coder.low, coder.high]) if box is None else box
            ranges[:, sources[sources < self.width]] = box[:, sources < self.width]
        return ranges

    def new_reader(self, parameters: Array | None = None) -> Reader:
        """For a kernel of the caller's own, in one thread."""
        widths = [len(names) for names in self.signal_names]
        parts = self.stages, widths, self.tables, self.fallback, self.linear, self.heads
        return Reader(*parts, self.mask_shifts, self.output_space.dtype == np.float32, parameters)

    def error(self, reader: Reader, status: int, what: str = "the observation") -> ValueError:
        """Why a reader's step stopped."""
        if status == NO_ACTION:
            return ValueError(NOTHING_ALLOWED)
        if status == NOT_FINITE:
            lanes = reader.view.observation.view(np.float64).reshape(self.width, -1)
            j = np.argwhere(~np.isfinite(lanes.T))[0, 1]
            return ValueError(f"dimension {j} of {what} is NaN or infinity. Fix what produced it.")
        table = self.tables[reader.level[0]]
        return refusal(table.coder.grid, reader.view.inputs[table.sources], what)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _threads=threading.local())

    @property
    def _weights(self) -> list[Array]:
        return [*(self.linear.fields() if self.linear else ()), *(x.weights for x in self.tables)]

    @property
    def _reader(self) -> Reader:
        own: Any = vars(self._threads)  # type: ignore[attr-defined]
        return own.get("reader") or own.setdefault("reader", self.new_reader())

    def _run(self, points: Floats, masks: Any, *arrays: Floats) -> None:
        if points.shape[-1:] != (self.flat.width,):
            raise ValueError(f"Points have {self.width} number(s) each, not shape {points.shape}.")
        flags = _NONE
        if masks is not None:
            flags = (
                masks_for(self.output_space, masks, points.shape[:-1]).ravel().astype(np.float64)
            )
        starts, states, sums, outputs = arrays
        reader, flat = self._reader, np.asarray(points, np.float64).ravel()
        if result := reader.run(flat, flags, starts, states.ravel(), sums.ravel(), outputs.ravel()):
            row, status = divmod(result, 4)
            raise self.error(reader, status, "the point" if points.ndim == 1 else f"row {row}")

    def _memory(self, points: Floats, states: Any, starts: Any = False) -> tuple[Floats, Floats]:
        """Whether each point starts an episode, and a copy of its state."""
        if not self.state_size:
            return _NONE, _NONE
        shape, count = (*points.shape[:-1], self.state_size), math.prod(points.shape[:-1])
        if states is None:
            return np.ones(count), np.zeros(shape)
        states = np.array(states, np.float64, order="C")
        if states.shape[-1:] != shape[-1:] or states.size != math.prod(shape):
            raise ValueError(
                f"state has shape {states.shape}, but these observations need {shape}. "
                "Pass the state that predict last returned."
            )
        if np.size(starts) not in (1, count):
            raise ValueError(f"episode_start needs {count} flag(s): one for each observation.")
        starts = np.full(count, np.ravel(starts), np.float64)
        if not np.isfinite(states.reshape(count, -1)[starts == 0]).all():
            raise ValueError("state holds NaN or infinity. Pass what predict last returned.")
        return starts, states.reshape(shape)

    def _check_weights(self) -> None:
        n_inputs = len(self.signal_names[-1])
        parts = [*self.tables, self.linear] if self.linear else self.tables
        if len({part.weights.shape[1] for part in parts}) != 1:
            raise ValueError("A model needs a table or a linear term, all with the same columns.")
        if self.linear and len(self.linear.weights) != n_inputs:
            raise ValueError(f"The linear term needs a row for each of {n_inputs} input(s).")
        if len({(table.reader, table.weights.dtype) for table in self.tables}) > 1:
            raise ValueError("A model's tables must all be of one kind.")
        if not all(0 <= t.sources.min() <= t.sources.max() < n_inputs for t in self.tables):
            raise ValueError(f"A table reads an input that is not among the {n_inputs} there are.")
        if self.fallback is not None:
            self._hold_array("fallback", np.float64, (self.n_columns,))

    def _check_heads(self) -> None:
        if sum(head.n_outputs for head in self.heads) != self.n_outputs:
            raise ValueError(f"The heads' outputs do not make up {self.output_space}.")
        if any(head.columns.stop > self.n_columns for head in self.heads):
            raise ValueError(f"A head reads past the last of {self.n_columns} column(s).")
        if self.uses_action_masks or self.mask_size:
            firsts, counts = choices_of(self.output_space)
            for head in self.heads:
                if not isinstance(head, Choice):
                    raise ValueError(f"Only heads that choose can act in {self.output_space}.")
                places = head.values - firsts[: head.n_outputs]
                if ((places < 0) | (places >= counts[: head.n_outputs]) | (places % 1 != 0)).any():
                    raise ValueError(f"A head gives an action outside {self.output_space}.")
                firsts, counts = firsts[head.n_outputs :], counts[head.n_outputs :]
