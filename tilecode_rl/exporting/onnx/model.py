"""A model as an ONNX file: its check of the inputs, a distilled policy's sums, and its heads."""

import numpy as np

from tilecode_rl._numba.jit import Ints
from tilecode_rl.exporting.compact import FARTHEST, MULTIPLIER, TOP, Compact
from tilecode_rl.exporting.interface import LINEAR, NEAREST, Domain, Head, columns_of
from tilecode_rl.exporting.lookup import Lookup
from tilecode_rl.exporting.onnx.graph import IR_VERSION, OPSET, Graph, Tensor
from tilecode_rl.exporting.onnx.lookup import lookup_sums

_MASK = "action_mask"
_REFUSAL = "an observation is NaN, or another value that the model refuses"


def write_onnx(model: Lookup | Compact) -> bytes:
    """The file's bytes."""
    graph, interface = Graph(), model.interface
    observations = Tensor(graph, "observation", np.dtype(np.float32))
    points = _checked(observations, interface.domain)
    sums = (
        _compact_sums(model, points) if isinstance(model, Compact) else lookup_sums(model, points)
    )
    parts = [
        _decide(head, sums.take(np.arange(columns.start, columns.stop), 1))
        for head, columns in columns_of(model.heads)
    ]
    outputs = parts[0].apply("Concat", *parts[1:], axis=1).reshape(*interface.shape)
    outputs = outputs.to(np.int64 if interface.whole else np.float32)
    if interface.labels is not None:
        labels = np.array(interface.labels.tolist())
        outputs = graph.constant(labels, object if labels.dtype.kind == "U" else None).take(outputs)
    outputs = outputs.apply("Identity", output="action" if interface.acts else "prediction")
    helper, width = graph.onnx.helper, len(interface.domain.whole)
    ends = [
        [helper.make_tensor_value_info(end.name, graph.type_of(end.dtype), ["n", *shape])]
        for end, shape in ((observations, [width]), (outputs, interface.shape))
    ]
    constants = list(graph.constants.values())
    if interface.mask_size:  # An input that is also a constant may be left out.
        size = interface.mask_size
        ends[0].append(helper.make_tensor_value_info(_MASK, graph.type_of(bool), ["m", size]))
        constants.append(graph.onnx.numpy_helper.from_array(np.ones((1, size), bool), _MASK))
    return helper.make_model(
        helper.make_graph(graph.nodes, interface.title, *ends, constants),
        producer_name="tilecode-rl",
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    ).SerializeToString()


def _checked(observations: Tensor, domain: Domain) -> Tensor:
    """The observations as doubles. ONNX has no way to refuse one but an index out of bounds."""
    accepted = (observations >= domain.lowest) & (observations <= domain.highest)
    points = observations.to(np.float64)
    if domain.whole.any():
        accepted &= observations.apply("Floor").to(np.float64).equals(points) | ~domain.whole
    return points * points.like([1.0]).take(accepted.apply("Not").to(np.int64), name=_REFUSAL)


def _masked(sums: Tensor, flags: Ints) -> Tensor:
    mask = Tensor(sums.graph, _MASK, np.dtype(bool))
    allowed = mask.take(flags, 1).to(np.float64).sum(2).equals(flags.shape[1])
    stuck = allowed.to(np.float64).sum(1, keep=True).equals(0).to(np.int64)
    sums = sums * sums.like([1.0]).take(stuck, name=f"a mask allows no action ({stuck.name})")
    return sums.unless(allowed.apply("Not"), -np.inf)


def _compact_sums(model: Compact, points: Tensor) -> Tensor:
    axes, tilings, graph = model.axes, model.tilings, points.graph
    if axes.period.any():
        points = points.wrap(axes.wrap_low, axes.wrap_low + axes.period, axes.period > 0)
    fixed = (points * 2.0**axes.exponent).clip(-FARTHEST, FARTHEST).to(np.int64)
    places = (fixed - axes.low).clip(0, axes.top)
    trend = places.to(np.float64).apply("MatMul", model.slopes) if model.slopes.any() else 0.0
    if len(axes.mix):
        totals = places.apply("MatMul", axes.mix.T) + axes.bias
        places = places.apply("Concat", (totals / 2**axes.shift).clip(0, TOP), axis=1)
    axis, scale, offset = (graph.constant(each, np.uint16).to(np.int64) for each in tilings[:3])
    cells = (places.take(axis, 1) * scale + offset * 256) / 2**16
    bits = cells.like(np.arange(len(tilings.axis)) << 16)
    for k in range(tilings.axis.shape[1]):
        bits = ((bits + cells.take(k, 2)) * MULTIPLIER).apply("BitwiseAnd", 2**32 - 1)
    rows = bits / 2**16 * tilings.n_rows / 2**16
    totals = graph.constant(model.weights).take(rows).to(np.float64).sum(1)
    return totals * model.scale + model.baseline + trend


def _decide(head: Head, sums: Tensor) -> Tensor:
    """This head's outputs, (n, output)."""
    if head.gated:
        number, gains = sums.take([0], 1).clip(*head.values), sums.take([1, 2], 1)
        gains = (number * 0).apply("Concat", gains, axis=1)
        best = gains.apply("ArgMax", gives=np.int64, axis=1, keepdims=1)
        options = number.apply("Concat", number * 0 + head.values.T, axis=1)
        return options.apply("GatherElements", best, axis=1)
    if head.kind == LINEAR:
        return (sums.apply("Round") if head.rounded else sums).clip(*head.values)
    if head.kind == NEAREST:
        numbers = sums.take(0, 1).apply("Round").clip(0, len(head.values) - 1).to(np.int64)
    else:
        if head.relative:
            sums = (sums.take([0], 1) * 0).apply("Concat", sums, axis=1)
        if head.flags is not None:
            sums = _masked(sums, head.flags)
        numbers = sums.apply("ArgMax", gives=np.int64, axis=1, keepdims=0)
    return sums.like(head.values).take(numbers)
