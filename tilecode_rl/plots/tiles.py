"""A coder's tilings, and the tiles that one point activates."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike

from tilecode_rl.plots import style
from tilecode_rl.plots.slices import MAX_RESOLUTION, Region, cut, read_dims, read_names, read_point
from tilecode_rl.tiling.coder import TileCoder

_MAX_TILINGS = 64
_MAX_EDGES = 100
_MAX_GRIDS = 16


def tilings(
    coder: TileCoder,
    point: ArrayLike | None = None,
    *,
    dims: Sequence[int] | None = None,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw each tiling's grid in its own colour, and fill the tiles that a point activates.

    A single dimension gives a row per tiling. Fine tilings are drawn close around the point, and
    of more than 64 tilings, the first 64. In a plane, the grids of more than 16 are left out.

    Args:
        coder: A `TileCoder`, such as `agent.coder`.
        point: A whole point. By default, the middle of the range.
        dims: The one or two positions to draw. By default the first two.
        names: A name for every position.
    """
    if not isinstance(coder, TileCoder):
        raise ValueError(f"Pass a TileCoder, such as agent.coder, not a {type(coder).__name__}.")
    settings = coder.to_dict()
    labels = read_names(names, (), len(coder.low))
    region = Region(coder.low, coder.high, labels, settings["angles"], settings["discrete"])
    dims, point = read_dims(region, dims), read_point(region, point)
    count = min(coder.n_active, _MAX_TILINGS)
    sides = [_Side(coder, region, dim, point, dim in settings["wrap"]) for dim in dims]
    ax = style.frame(ax, (6.4, 4.8))
    handles: list[Any] = []
    for tiling in range(count):
        colour = style.COLOURS[tiling % len(style.COLOURS)]
        across, row = sides[0], (tiling + 0.6, tiling + 1.4)
        grid: dict[str, Any] = {"color": colour, "linewidth": 0.7, "alpha": 0.7}
        if len(sides) == 1:
            ax.vlines(across.edges(tiling), *row, **grid)
        elif count <= _MAX_GRIDS:
            ax.hlines(sides[1].edges(tiling), *across.range, **grid)
            ax.vlines(across.edges(tiling), *sides[1].range, **grid)
        heights = sides[1].active(tiling) if len(sides) > 1 else [row]
        for (left, right), (bottom, top) in itertools.product(across.active(tiling), heights):
            look: dict[str, Any] = {
                "ec": colour,
                "fc": to_rgba(colour, min(0.2, 1 / count)),
                "lw": 2 if count <= _MAX_GRIDS else 1,
                "zorder": 3,
            }
            tile = ax.add_patch(Rectangle((left, bottom), right - left, top - bottom, **look))
        handles.append(tile)
    mark: Line2D
    if len(sides) > 1:
        (mark,) = ax.plot(sides[0].mark, sides[1].mark, "o", color="black", mec="white", zorder=4)
    else:
        mark = ax.axvline(sides[0].mark, color="black", zorder=4)
        ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.set(xlim=sides[0].view(), ylim=sides[1].view() if len(sides) > 1 else (0.4, count + 0.6))
    keyed = count if count <= len(style.COLOURS) else 0
    numbers = [f"tiling {tiling + 1}" for tiling in range(keyed)]
    style.legend(ax, [mark, *handles[:keyed]], ["the point", *numbers])
    shown = f"{count} of {coder.n_active}" if count < coder.n_active else count
    up = labels[dims[1]] if len(dims) > 1 else "tiling"
    title = f"A point's active tiles in {shown} tiling{'s' * (coder.n_active > 1)}"
    return style.finish(ax, labels[dims[0]], up, title)


class _Side:
    """One axis of the picture, as the coder itself reports it."""

    def __init__(self, coder: TileCoder, region: Region, dim: int, point: Any, wraps: bool) -> None:
        line = cut(region, [dim], point, MAX_RESOLUTION)
        sine = region.sines.get(dim)
        self.range = line.extent[:2]
        self.mark = point[dim] if sine is None else math.atan2(point[sine], point[dim])
        period = self.range[1] - self.range[0]
        self._shifts = (-period, 0, period) if wraps or sine is not None else (0,)
        padding = np.array([-0.5, 0.5]) * (dim in region.discrete)
        self._tiles = np.stack(coder.tile_bounds(line.points), -1)[:, :, dim] + padding
        self._active = np.stack(coder.tile_bounds(point), -1)[:, dim] + padding

    def edges(self, tiling: int) -> Any:
        return np.unique(self._tiles[:, tiling])

    def view(self) -> tuple[float, float]:
        """The whole range, or the point's surroundings where the edges would blur together."""
        if len(np.unique(self._tiles.astype(np.float32))) <= _MAX_EDGES:
            return self.range
        low, high = self._active.min(), self._active.max()
        margin = (high - low) / 4
        return max(low - margin, self.range[0]), min(high + margin, self.range[1])

    def active(self, tiling: int) -> list[Any]:
        """The active tile's span. On a periodic axis it may come back in at the other end."""
        return [self._active[tiling] + shift for shift in self._shifts]
