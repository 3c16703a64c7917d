"""The nodes for each kind of stage."""

import functools
from collections.abc import Callable

import numpy as np

from tilecode_rl.exporting.onnx.graph import Tensor
from tilecode_rl.model.stages.memory import ACTION, CELL, Memory
from tilecode_rl.model.stages.mixing import Mixing
from tilecode_rl.model.stages.stage import Stage

Update = Callable[[Tensor], Tensor] | None  # From the action to the stage's next state.


@functools.singledispatch
def stage_nodes(
    stage: Stage, inputs: Tensor, width: int, state: Tensor, starting: Tensor
) -> tuple[Tensor, Update]:
    """The outputs for inputs (n, width). `starting` is (n, 1)."""
    raise ValueError(f"A stage of kind {type(stage).__name__} cannot be written as ONNX.")


@stage_nodes.register
def _mixing(
    stage: Mixing, inputs: Tensor, width: int, state: Tensor, starting: Tensor
) -> tuple[Tensor, Update]:
    mixed = (inputs - stage.centre).apply("MatMul", stage.matrix)
    return inputs.beside(mixed) if stage.appended else mixed, None


@stage_nodes.register
def _memory(
    stage: Memory, inputs: Tensor, width: int, state: Tensor, starting: Tensor
) -> tuple[Tensor, Update]:
    roots, starts = np.where(stage.kinds == ACTION, 0, stage.sources), stage.starts.copy()
    for i in np.flatnonzero(stage.kinds == CELL):  # A chain starts as its first cell does.
        source = stage.sources[i]
        roots[i], starts[i] = roots[source], starts[source if np.isnan(starts[i]) else i]
    constant = inputs.graph.constant(~np.isnan(starts))
    cells = state.unless(starting, inputs.take(roots, 1).unless(constant, np.nan_to_num(starts)))
    outputs = inputs.beside(cells)
    firsts = np.select([stage.kinds == CELL, stage.kinds == ACTION], [width, width + len(roots)])

    def update(action: Tensor) -> Tensor:
        sources = outputs.beside(action).take(firsts + stage.sources, 1)
        return cells + (sources - cells) * stage.rates

    return outputs, update
