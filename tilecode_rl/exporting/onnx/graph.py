"""An ONNX graph, built by writing arithmetic. It keeps to what onnxruntime has for each type."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tilecode_rl._checks import import_extra

OPSET = 18  # The first with bitwise operators.
IR_VERSION = 8


class Graph:
    """Collects nodes and constants."""

    def __init__(self) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self.nodes: list[Any] = []
        self.constants: dict[tuple[Any, ...], Any] = {}
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []

    def input(self, name: str, dtype: DTypeLike, *shape: int) -> "Tensor":
        """Declare an input, with a row of this shape for each point."""
        self.inputs.append(self._described(name, dtype, shape))
        return Tensor(self, name, np.dtype(dtype))

    def output(self, name: str, value: "Tensor", *shape: int) -> None:
        value.apply("Identity", output=name)
        self.outputs.append(self._described(name, value.dtype, shape))

    def constant(self, values: Any, dtype: DTypeLike | None = None) -> "Tensor":
        array = np.asarray(values, dtype)
        key = array.dtype.str, array.shape, array.tobytes()
        if key not in self.constants:
            name = f"c{len(self.constants)}"
            self.constants[key] = self.onnx.numpy_helper.from_array(array, name)
        return Tensor(self, self.constants[key].name, array.dtype)

    def node(self, kind: str, inputs: list["Tensor"], dtype: DTypeLike, **options: Any) -> "Tensor":
        output, names = options.pop("output", f"t{len(self.nodes)}"), [x.name for x in inputs]
        self.nodes.append(self.onnx.helper.make_node(kind, names, [output], **options))
        return Tensor(self, output, np.dtype(dtype))

    def type_of(self, dtype: DTypeLike) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _described(self, name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self.type_of(dtype), ["n", *shape])


class Tensor:
    """A value in a graph. A plain operand takes its type."""

    def __init__(self, graph: Graph, name: str, dtype: np.dtype[Any]) -> None:
        self.graph, self.name, self.dtype = graph, name, dtype

    def apply(self, kind: str, *others: Any, gives: Any = None, **options: Any) -> "Tensor":
        inputs = [self, *map(self.like, others)]
        return self.graph.node(kind, inputs, gives or self.dtype, **options)

    def like(self, other: Any) -> "Tensor":
        return other if isinstance(other, Tensor) else self.graph.constant(other, self.dtype)

    def __add__(self, other: Any) -> "Tensor":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.apply("Div", other)

    def __lt__(self, other: Any) -> "Tensor":
        return self.apply("Less", other, gives=bool)

    def __gt__(self, other: Any) -> "Tensor":
        return self.apply("Greater", other, gives=bool)

    def __le__(self, other: Any) -> "Tensor":
        return self.apply("LessOrEqual", other, gives=bool)

    def __ge__(self, other: Any) -> "Tensor":
        return self.apply("GreaterOrEqual", other, gives=bool)

    def __and__(self, other: Any) -> "Tensor":
        return self.apply("And", other)

    def __or__(self, other: Any) -> "Tensor":
        return self.apply("Or", other)

    def __rshift__(self, count: Any) -> "Tensor":
        """Shift an int64's bits as unsigned ones."""
        return self.to(np.uint64).apply("BitShift", count, direction="RIGHT").to(np.int64)

    def equals(self, other: Any) -> "Tensor":
        return self.apply("Equal", other, gives=bool)

    def to(self, dtype: DTypeLike) -> "Tensor":
        if np.dtype(dtype) == self.dtype:
            return self
        return self.apply("Cast", gives=dtype, to=self.graph.type_of(dtype))

    def unless(self, condition: "Tensor", other: Any) -> "Tensor":
        """This value, or `other` where the condition holds."""
        return self.graph.node("Where", [condition, self.like(other), self], self.dtype)

    def beside(self, *others: "Tensor") -> "Tensor":
        return self.apply("Concat", *others, axis=1)

    def refusing(self, condition: "Tensor", message: str) -> "Tensor":
        """This value, unless the condition holds. ONNX can fail only by an index out of bounds."""
        return self * self.like([1.0]).take(condition.to(np.int64), name=message)

    def clip(self, low: Any, high: Any) -> "Tensor":
        return self.unless(self < low, low).unless(self > high, high)

    def take(self, indices: Any, axis: int = 0, **options: Any) -> "Tensor":
        return self.apply("Gather", self._integers(indices), axis=axis, **options)

    def reshape(self, *shape: int) -> "Tensor":
        """The shape of each point's part. The number of points stays, even if it is 0."""
        return self.apply("Reshape", self._integers([0, *shape]))

    def sum(self, axis: int, *, keep: bool = False) -> "Tensor":
        return self.apply("ReduceSum", self._integers([axis]), keepdims=int(keep))

    def floor(self) -> "Tensor":
        """As int64, for doubles within ±2⁶²."""
        whole = self.to(np.int64)
        return whole - (whole.to(np.float64) > self).to(np.int64)

    def wrap(self, low: Any, high: Any, wraps: Any) -> "Tensor":
        """Bring the columns that wrap into their range."""
        span = np.where(wraps, high - low, 1.0)
        rest = (self - low).apply("Mod", span, fmod=1)
        outside = ((self < low) | (self >= high)) & wraps
        return self.unless(outside, rest.unless(rest < 0, rest + span) + low)

    def _integers(self, values: Any) -> "Tensor":
        return values if isinstance(values, Tensor) else self.graph.constant(values, np.int64)


def atan2(y: Tensor, x: Tensor) -> Tensor:
    """In doubles, for which onnxruntime has no Atan. Multiples of π/4 come out exactly."""
    rise, run = y.apply("Abs"), x.apply("Abs")
    steep = rise > run
    ratio = rise.unless(steep, run) / run.unless(steep, rise)
    for _ in range(2):  # Halve the angle, so that the series is short.
        ratio = ratio / ((ratio * ratio + 1).apply("Sqrt") + 1)
    square, series = ratio * ratio, ratio.like(0.0)
    for power in range(23, 0, -2):
        series = ratio.like(1 / power) - series * square
    angle = (ratio * series * 4).unless(rise.equals(run), math.pi / 4)
    angle = angle.unless(rise.equals(0) & run.equals(0), 0)
    angle = angle.unless(steep, angle.like(math.pi / 2) - angle)
    angle = angle.unless(_has_minus(x), angle.like(math.pi) - angle)
    return angle.unless(_has_minus(y), angle * -1)


def _has_minus(x: Tensor) -> Tensor:
    return (x < 0) | (x.like(1.0) / x < 0)
