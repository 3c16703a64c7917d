"""A model as an ONNX file."""

import json
from typing import Any

import numpy as np

from tilecode_rl.envs.conversions import Affine
from tilecode_rl.exporting.compact import CompactTable
from tilecode_rl.exporting.interface import FLOAT_MAX, Domain, Interface
from tilecode_rl.exporting.onnx.compact import compact_sums
from tilecode_rl.exporting.onnx.graph import IR_VERSION, OPSET, Graph, Tensor
from tilecode_rl.exporting.onnx.heads import MaskInput, head_nodes
from tilecode_rl.exporting.onnx.stages import stage_nodes
from tilecode_rl.exporting.onnx.tables import table_sums
from tilecode_rl.model.model import Model

_REFUSAL = "an observation is NaN, or another value that the model refuses"


def write_onnx(model: Model, interface: Interface) -> bytes:
    """The file's bytes."""
    graph, space = Graph(), model.output_space
    observations = graph.input("observation", np.float32, model.width)
    seen = _converted(observations, interface.conversions.observation).to(np.float32)
    outputs, next_state = _step(model, _checked(seen, interface.domain))
    outputs = _converted(outputs, interface.conversions.action).reshape(*space.shape)
    outputs = outputs.to(np.float32 if space.dtype.kind == "f" else np.int64)
    if interface.labels is not None:
        labels = np.array(interface.labels.tolist())
        outputs = graph.constant(labels, object if labels.dtype.kind == "U" else None).take(outputs)
    graph.output(interface.output, outputs, *space.shape)
    if next_state:
        graph.output("next_state", next_state.to(np.float32), model.state_size)
    helper, used = graph.onnx.helper, {name for node in graph.nodes for name in node.input}
    constants = [each for each in graph.constants.values() if each.name in used]
    file = helper.make_model(
        helper.make_graph(graph.nodes, interface.title, graph.inputs, graph.outputs, constants),
        producer_name="tilecode-rl",
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )
    low, high = interface.plant_ranges.tolist()
    facts = {"names": model.signal_names[0], "familiar_low": low, "familiar_high": high}
    facts |= {"wrappers": notes} if (notes := interface.wrapper_notes()) else {}
    helper.set_model_props(file, {key: json.dumps(value) for key, value in facts.items()})
    return file.SerializeToString()


def is_our_graph(data: bytes) -> bool:
    """Whether the file's first two fields are its version, and our name as its producer."""
    return data.startswith(b"\x08%c\x12\x0btilecode-rl" % IR_VERSION)


def _step(model: Model, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
    """Flat outputs, and the next state if there is one."""
    graph, updates, first = inputs.graph, list[Any](), 0
    state = starting = inputs  # No stage without memory reads them.
    if model.state_size:
        state = graph.input("state", np.float32, model.state_size).to(np.float64)
        starting = graph.input("episode_start", bool).reshape(1)
    for stage, names in zip(model.stages, model.signal_names, strict=False):
        own = state.take(first + np.arange(stage.state_size), 1) if stage.state_size else state
        inputs, update = stage_nodes(stage, inputs, len(names), own, starting)
        updates, first = updates + ([update] if update else []), first + stage.state_size
    sums, parts, first = _sums(model, inputs), [], 0
    flags = _optional_mask(graph, model.mask_size) if model.uses_action_masks else None
    for head in model.heads:
        mask = MaskInput(flags, model.mask_shifts[first:]) if flags else None
        parts.append(head_nodes(head, sums.take(np.r_[head.columns], 1), mask))
        first += head.n_outputs
    outputs = Tensor.beside(*parts)
    if not updates:
        return outputs, None
    given = outputs.to(model.output_space.dtype).to(np.float64)
    return outputs, Tensor.beside(*(update(given) for update in updates))


def _sums(model: Model, inputs: Tensor) -> Tensor:
    sums: Any = 0.0
    if model.tables and isinstance(model.tables[0], CompactTable):
        sums = compact_sums(model.tables[0], inputs)
    elif model.tables:
        sums = table_sums(model, inputs)
    if model.linear:
        weights, bias = model.linear.fields()
        sums = inputs.to(np.float64).apply("MatMul", weights) + bias + sums
    return sums


def _optional_mask(graph: Graph, size: int) -> Tensor:
    """The input `action_mask`, or else one row that allows everything."""
    helper, flag = graph.onnx.helper, graph.type_of(bool)
    kind = helper.make_optional_type_proto(helper.make_tensor_type_proto(flag, ["m", size]))
    graph.inputs.append(helper.make_value_info("action_mask", kind))
    everything = graph.onnx.numpy_helper.from_array(np.ones((1, size), bool))
    nodes = {
        "then_branch": helper.make_node("OptionalGetElement", ["action_mask"], ["given"]),
        "else_branch": helper.make_node("Constant", [], ["everything"], value=everything),
    }
    branches = {
        name: helper.make_graph(
            [node], name, [], [helper.make_tensor_value_info(node.output[0], flag, [None, size])]
        )
        for name, node in nodes.items()
    }
    is_given = Tensor(graph, "action_mask", np.dtype(bool)).apply("OptionalHasElement")
    return is_given.apply("If", **branches)


def _converted(values: Tensor, affine: Affine | None) -> Tensor:
    if affine is None:
        return values
    low, high = np.clip([affine.low, affine.high], -FLOAT_MAX, FLOAT_MAX)
    return (values.to(np.float64) * affine.scale + affine.offset).clip(low, high)


def _checked(observations: Tensor, domain: Domain) -> Tensor:
    """The observations as doubles."""
    accepted = (observations >= domain.lowest) & (observations <= domain.highest)
    points = observations.to(np.float64)
    if domain.whole.any():
        accepted &= observations.apply("Floor").to(np.float64).equals(points) | ~domain.whole
    return points.refusing(accepted.apply("Not"), _REFUSAL)
