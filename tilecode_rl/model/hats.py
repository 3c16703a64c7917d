"""Tiles that taper to nothing along one axis each.

There are few, so every one is computed. That needs no index, and so works on wide numbers too.
"""

from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats, inline
from tilecode_rl.model.part import Array
from tilecode_rl.tiling.kernel import Grid

HAT = np.dtype(
    [
        ("source", "u8"),  # The input that it reads.
        ("tiling", "i8"),
        ("centre", "f8"),
        ("slope", "f8"),  # 1 over half its width.
        ("low", "f8"),  # The axis's range, toward whose ends it fades out.
        ("high", "f8"),
    ]
)


def hats_of(grid: Grid, terms: Array, n_features: int) -> Array:
    """A HAT record for each index of a coder, whose TERM records these are."""
    axes, origins = grid.axes[terms["axis"]], grid.origins[: grid.n_active]
    hats = np.zeros(n_features, HAT)
    hats["tiling"] = tiling = origins.searchsorted(np.arange(n_features), "right") - 1
    for name in ("source", "low", "high"):
        hats[name] = axes[name][tiling]
    widths = (axes["span"] / axes["tiles"])[tiling]
    numbers = np.arange(n_features) - origins[tiling]
    hats["centre"] = hats["low"] + widths * (numbers + terms["threshold"][tiling] - 0.5)
    hats["slope"] = 2 / widths
    return hats


def strengths_at(hats: Array, inputs: Floats) -> Floats:
    """Map inputs (..., input) to each hat's strength (..., hat)."""
    x = inputs[..., hats["source"]]
    fade = np.clip(np.minimum(x - hats["low"], hats["high"] - x) * hats["slope"], 0.0, 1.0)
    return fade * np.maximum(1.0 - np.abs(x - hats["centre"]) * hats["slope"], 0.0)


@inline
def strength_of(hat: Any, inputs: Floats) -> float:
    """`strengths_at`, for kernels."""
    x = inputs[hat.source]
    fade = min(max(min(x - hat.low, hat.high - x) * hat.slope, 0.0), 1.0)
    return fade * max(1.0 - abs(x - hat.centre) * hat.slope, 0.0)
