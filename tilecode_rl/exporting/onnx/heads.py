"""The nodes for each kind of head."""

import functools
from typing import NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Ints
from tilecode_rl.exporting.onnx.graph import Tensor
from tilecode_rl.model.heads.clipped import Clipped
from tilecode_rl.model.heads.gated import Gated
from tilecode_rl.model.heads.head import Choice, Head
from tilecode_rl.model.heads.largest import Largest
from tilecode_rl.model.heads.nearest import Nearest


class MaskInput(NamedTuple):
    flags: Tensor
    shifts: Ints  # `Model.mask_shifts`, from this head's first output on


@functools.singledispatch
def head_nodes(head: Head, sums: Tensor, mask: MaskInput | None) -> Tensor:
    """Map the sums of the head's own columns (n, column) to its outputs (n, output)."""
    raise ValueError(f"A head of kind {type(head).__name__} cannot be written as ONNX.")


@head_nodes.register
def _clipped(head: Clipped, sums: Tensor, mask: MaskInput | None) -> Tensor:
    value = sums * head.scale + head.offset
    return (value.apply("Round") if head.rounded else value).clip(head.low, head.high)


@head_nodes.register
def _gated(head: Gated, sums: Tensor, mask: MaskInput | None) -> Tensor:
    number, lower, higher = (sums.take([k], 1) for k in range(3))
    limit = sums.like(head.high).unless(lower >= higher, head.low)
    return _clipped(head, number, mask).unless((lower > 0) | (higher > 0), limit)


@head_nodes.register
def _largest(head: Largest, sums: Tensor, mask: MaskInput | None) -> Tensor:
    return _best(head, (sums.take([0], 1) * 0).beside(sums) if head.relative else sums, mask)


@head_nodes.register
def _nearest(head: Nearest, sums: Tensor, mask: MaskInput | None) -> Tensor:
    level, levels = sums.clip(0, len(head.values) - 1), np.arange(len(head.values))
    scores = (level - levels).apply("Abs") * -1
    return _best(head, scores.unless((level.apply("Round") - levels).equals(0), 1), mask)


def _best(head: Choice, scores: Tensor, mask: MaskInput | None) -> Tensor:
    if mask is not None:
        flags = head.values.astype(np.int64) + mask.shifts[: head.n_outputs]
        allowed = mask.flags.take(flags, 1).to(np.float64).sum(2).equals(head.n_outputs)
        stuck = allowed.to(np.float64).sum(1, keep=True).equals(0)
        scores = scores.refusing(stuck, f"a mask allows no action ({stuck.name})")
        scores = scores.unless(allowed.apply("Not"), -np.inf)
    best = scores.apply("ArgMax", gives=np.int64, axis=1, keepdims=0)
    return scores.like(head.values).take(best)
