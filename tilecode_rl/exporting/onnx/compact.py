"""The nodes of a distilled policy."""

import numpy as np

from tilecode_rl.exporting.compact import FARTHEST, MULTIPLIER, TOP, CompactTable, FixedPoint
from tilecode_rl.exporting.onnx.graph import Tensor
from tilecode_rl.exporting.onnx.stages import Update, stage_nodes


@stage_nodes.register
def _places(
    stage: FixedPoint, inputs: Tensor, width: int, state: Tensor, starting: Tensor
) -> tuple[Tensor, Update]:
    if stage.period.any():
        inputs = inputs.wrap(stage.wrap_low, stage.wrap_low + stage.period, stage.period > 0)
    fixed = (inputs * 2.0**stage.exponent).clip(-FARTHEST, FARTHEST).to(np.int64)
    places = (fixed - stage.low).clip(0, stage.top)
    if len(stage.mix):
        totals = places.apply("MatMul", stage.mix.T) + stage.bias
        places = places.beside((totals / 2**stage.shift).clip(0, TOP))
    return places, None


def compact_sums(table: CompactTable, places: Tensor) -> Tensor:
    tilings, graph = table.tilings, places.graph
    axis, scale, offset = (graph.constant(each, np.uint16).to(np.int64) for each in tilings[:3])
    cells = (places.take(axis, 1) * scale + offset * 256) / 2**16
    bits = cells.like(np.arange(len(tilings.axis)) << 16)
    for k in range(tilings.axis.shape[1]):
        bits = ((bits + cells.take(k, 2)) * MULTIPLIER).apply("BitwiseAnd", 2**32 - 1)
    rows = bits / 2**16 * tilings.n_rows / 2**16
    totals = graph.constant(table.weights).take(rows).to(np.float64).sum(1)
    return totals * table.scale + table.baseline
