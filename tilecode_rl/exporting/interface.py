"""What an exported function takes and gives, whichever tables lie between."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.policy import gate
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.kernel import CLIP, RAISE

Array = NDArray[Any]

ARGMAX, NEAREST, LINEAR = "argmax", "nearest", "linear"
FLOAT_MAX = float(np.finfo(np.float32).max)


class Head(NamedTuple):
    """Turns some columns of a point's sums into the next numbers of the output.

    ARGMAX gives the row of `values` whose sum is largest, the first on a tie. With a column too
    few, the first row's sum is 0. NEAREST rounds its one sum to a row's number. LINEAR gives the
    sums themselves, clipped between the two rows of `values`. With one output and three columns,
    it is gated, as a `Linear` head is.
    """

    kind: str
    n_columns: int
    values: Floats  # (row, output)
    rounded: bool = False  # Whether LINEAR gives whole numbers.
    flags: Ints | None = None  # (row, output): the places in a mask that must allow each row

    @property
    def relative(self) -> bool:
        """Whether the sums are measured from that of the first choice."""
        return self.kind == ARGMAX and self.n_columns < len(self.values)

    @property
    def gated(self) -> bool:
        return self.kind == LINEAR and self.n_columns > self.values.shape[1]

    def decide(self, sums: Floats) -> Array:
        """Map this head's sums (n, n_columns) to row numbers (n,), or LINEAR's outputs."""
        if self.gated:
            low, high = self.values[:, 0]
            return gate(sums[:, 0].clip(low, high), sums[:, 1:], low, high)[:, None]
        if self.kind == LINEAR:
            return np.clip(sums.round() if self.rounded else sums, *self.values)
        if self.kind == NEAREST:
            return sums[:, 0].round().clip(0, len(self.values) - 1).astype(np.int64)
        if self.relative:
            sums = np.hstack([np.zeros((len(sums), 1)), sums])
        return sums.argmax(axis=1)


def columns_of(heads: Sequence[Head]) -> list[tuple[Head, slice]]:
    """Each head with its columns, which follow those of the head before."""
    stops = np.cumsum([head.n_columns for head in heads]).tolist()
    return [(h, slice(stop - h.n_columns, stop)) for h, stop in zip(heads, stops, strict=True)]


def outputs_of(heads: Sequence[Head], sums: Floats) -> Floats:
    """Map sums (n, column) to flat outputs (n, output)."""
    decisions = ((head, head.decide(sums[:, columns])) for head, columns in columns_of(heads))
    return np.hstack([d if head.kind == LINEAR else head.values[d] for head, d in decisions])


def agreement(heads: Sequence[Head], wanted: Floats, found: Floats) -> float:
    """The share of equal outputs, or R² where they are continuous."""
    if all(head.kind != LINEAR for head in heads):
        return float((wanted == found).all(axis=1).mean())
    errors, variances = ((wanted - found) ** 2).mean(axis=0), wanted.var(axis=0)
    rounding = np.maximum(1e-8 * (wanted**2).mean(axis=0), 1e-300)
    return float(1 - (errors / np.maximum(variances, rounding)).mean())


class Domain(NamedTuple):
    """The float32 inputs that the model accepts. NaN lies between no limits."""

    lowest: NDArray[np.float32]
    highest: NDArray[np.float32]
    whole: NDArray[np.bool_]

    @classmethod
    def finite(cls, width: int) -> "Domain":
        limit = np.full(width, FLOAT_MAX, np.float32)
        return cls(-limit, limit, np.zeros(width, bool))

    @classmethod
    def of_coder(cls, coder: TileCoder, *, finite: bool) -> "Domain":
        """What the coder accepts, less the infinities if `finite`."""
        highest = np.full(coder.grid.width, FLOAT_MAX if finite else np.inf, np.float32)
        lowest, whole = -highest, np.zeros(len(highest), bool)
        for axis in coder.grid.axes:
            j = axis["source"]
            whole[j] |= axis["discrete"]
            if axis["beyond"] == RAISE:
                lowest[j], highest[j] = -_rounded_down(-axis["low"]), _rounded_down(axis["high"])
            elif axis["beyond"] != CLIP and axis["sine"] < 0:
                lowest[j], highest[j] = -FLOAT_MAX, FLOAT_MAX
        return cls(lowest, highest, whole)

    def nearest(self, points: Floats) -> Floats:
        """The accepted points that lie nearest to these."""
        points = points.clip(self.lowest.clip(-FLOAT_MAX), self.highest.clip(None, FLOAT_MAX))
        return np.where(self.whole, points.round(), points).astype(np.float32).astype(np.float64)


class Interface(NamedTuple):
    """The exported function, seen from outside."""

    title: str
    acts: bool  # Whether the output is an action, or else a prediction.
    domain: Domain
    shape: tuple[int, ...]  # of one output
    whole: bool  # Whether the outputs are whole numbers.
    input_names: Sequence[str] = ()
    labels: Array | None = None  # Classes that a float cannot hold. The output is their number.
    mask_size: int = 0  # The flags in an action mask, if the policy takes one.


def _rounded_down(value: float) -> np.float32:
    near = np.float32(value)
    return near if float(near) <= value else np.nextafter(near, np.float32(-np.inf))
