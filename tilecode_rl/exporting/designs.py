"""The axes and tilings of distilled policies, drawn to suit the states."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.exporting.compact import FARTHEST, TOP, FixedPoint, Tilings
from tilecode_rl.exporting.fitting import Examples
from tilecode_rl.model.model import Model
from tilecode_rl.model.part import Array
from tilecode_rl.tiling.fit import value_range
from tilecode_rl.tiling.kernel import WRAP

_TAIL = 0.0005
_MARGIN = 0.1
_MOST_MIXED = 4
_WIDEST_MIXED = 256  # Sums of more places would overflow 32 bits.


class Design(NamedTuple):
    n_tilings: int
    n_terms: int  # The axes in each tiling.
    width: float  # of a typical tile, in standard deviations
    mixed: bool  # Whether there are axes along which the outputs change, beside the inputs.
    sloped: bool = False  # Whether continuous outputs have a linear term beside the tiles.
    seed: int = 0


def fit_axes(model: Model, examples: Examples) -> FixedPoint:
    """Ranges that hold the states, and the best linear guesses of the targets as mixed axes."""
    states, width = examples.states, examples.states.shape[1]
    wrap_low, period = np.zeros((2, width))
    for axis in model.observed_axes():
        if axis["beyond"] == WRAP and axis["sine"] < 0:
            wrap_low[axis["source"]], period[axis["source"]] = axis["low"], axis["span"]
    low, high = value_range(states, _TAIL, _MARGIN)
    low, high = np.where(period > 0, [wrap_low, wrap_low + period], [low, high])
    with np.errstate(divide="ignore"):
        room = np.minimum((TOP - 2) / (high - low), (FARTHEST - 2) / np.maximum(-low, high))
    exponent = np.floor(np.log2(np.abs(room))).clip(None, 100).astype(np.int64)
    first, last = (np.floor(end * 2.0**exponent).astype(np.int64) for end in (low, high))
    none = np.zeros(0, np.int64)
    axes = FixedPoint(
        wrap_low, period, exponent, first, last - first, none.reshape(0, width), none, none
    )
    return _with_mixed(axes, examples) if 1 < width <= _WIDEST_MIXED else axes


def unmixed(axes: FixedPoint) -> FixedPoint:
    return replace(axes, mix=axes.mix[:0], bias=axes.bias[:0], shift=axes.shift[:0])


def _with_mixed(axes: FixedPoint, examples: Examples) -> FixedPoint:
    places = axes.of(examples.states)
    centre, spread = places.mean(axis=0), places.std(axis=0).clip(1.0)
    z, targets = (places - centre) / spread, examples.targets - examples.targets.mean(axis=0)
    slopes = np.linalg.solve(z.T @ z / len(z) + 1e-4 * np.eye(len(centre)), z.T @ targets / len(z))
    slopes = slopes[:, np.argsort(-(z @ slopes).var(axis=0))[:_MOST_MIXED]].T / spread
    largest = np.abs(slopes).max(axis=1, keepdims=True).clip(1e-300)
    mix = np.ascontiguousarray((127 * slopes / largest).round(), np.int64)
    low, high = np.quantile(places @ mix.T, [_TAIL, 1 - _TAIL], axis=0)
    shift = np.ceil(np.log2((1.2 * (high - low) / TOP).clip(1.0))).astype(np.int64)
    bias = (2.0**shift * TOP / 2 - (low + high) / 2).astype(np.int64)
    return replace(axes, mix=mix, bias=bias, shift=shift)


def draw_tilings(design: Design, axes: FixedPoint, states: Floats, whole: Array) -> Tilings:
    """Tilings of varied axes and widths, with one row so far. `whole` marks discrete inputs."""
    rng, places = np.random.default_rng(design.seed), axes.of(states)
    spreads, width = places.std(axis=0), len(axes.low)
    varying = np.flatnonzero(spreads > 0) if spreads.any() else np.zeros(1, np.int64)
    uses, chosen = np.zeros(len(varying)), []
    for _ in range(design.n_tilings):  # The least used are favoured, so that none is left out.
        members = np.argsort(uses + 2 * rng.random(len(uses)))[: design.n_terms]
        uses[members] += np.where(varying[members] < width, 1.0, 0.5)
        chosen.append(np.sort(varying[members]))
    axis = np.array(chosen)
    widths = design.width * spreads[axis] * 2 ** rng.uniform(-0.5, 0.5, axis.shape)
    scale = (2**16 / widths.clip(1.0)).round().clip(1, 2**16 - 1)
    offset = rng.integers(256, size=axis.shape)
    for j in np.flatnonzero(whole & (axes.exponent > 0) & (axes.exponent <= 16)):
        scale[axis == j] = 2 ** (16 - axes.exponent[j])  # One tile a value.
    return Tilings(axis, scale.astype(np.int64), offset, 1)
