"""Grid worlds, whose squares are numbered row by row, drawn as their grids."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from matplotlib.axes import Axes

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Ints
from tilecode_rl.plots import style
from tilecode_rl.plots.slices import Slice

_ARROWS = {"left": "←", "down": "↓", "right": "→", "up": "↑"}
_LABEL = {"facecolor": "white", "edgecolor": "none", "alpha": 0.6, "pad": 1}
_MOST_MARKED = 400  # Squares. More leave no room for a mark in each.
# The attributes in which grid worlds keep their rows and columns.
_SIDES = (("nrow", "ncol"), ("n_rows", "n_cols"), ("rows", "cols"), ("height", "width"))


def grid_of(model: Any, given: Sequence[int] | None) -> Slice | None:
    """The squares of a grid world: of the `given` rows and columns, or of its environment's."""
    space = getattr(model, "observation_space", None)
    count = int(space.n) if isinstance(space, Discrete) else None
    if given is not None:
        shapes = [tuple(whole_number("Each of grid", side) for side in np.ravel(given).tolist())]
    else:
        shapes = _shapes(_world(model)) if count else []
    for shape in shapes:
        if len(shape) == 2 and shape[0] * shape[1] == count:
            rows, columns = shape
            points = space.start + np.arange(count, dtype=float)[:, None]  # type: ignore[union-attr]
            centres = [np.arange(float(columns)), np.arange(float(rows))]
            extent = (-0.5, columns - 0.5, -0.5, rows - 0.5)
            return Slice([0, 0], points, (rows, columns), centres, extent, ["column", "row"], "")
    if given is not None:
        raise ValueError(
            f"grid must be the rows and columns of a Discrete observation's squares, but {given} "
            f"does not fit {space}."
        )
    return None


def mark(ax: Axes, model: Any, grid: Slice, chosen: Ints | None, names: Sequence[Any]) -> None:
    """Put the first row on top, and in each square its letter on the map and its action's arrow."""
    rows, columns = grid.shape
    ax.set(aspect="equal", ylim=(rows - 0.5, -0.5))
    ax.locator_params(integer=True)
    if rows * columns > _MOST_MARKED:
        return
    letters = np.asarray(getattr(_world(model), "desc", ()))
    for square, (row, column) in enumerate(np.ndindex(rows, columns)):
        if chosen is not None and chosen[square] >= 0:
            arrow = _ARROWS.get(names[chosen[square]], "")
            ax.text(column, row, arrow, ha="center", va="center", fontsize="large")
        if letters.shape == grid.shape:
            letter = style.literal(letters.astype(str)[row, column])
            ax.text(column - 0.44, row - 0.44, letter, va="top", fontsize="small", bbox=_LABEL)


def _world(model: Any) -> Any:
    with contextlib.suppress(ValueError, AttributeError):  # A loaded model may have none.
        return model.env.unwrapped


def _shapes(world: Any) -> list[tuple[int, ...]]:
    found: list[Any] = [tuple(getattr(world, name, None) for name in names) for names in _SIDES]
    found += [getattr(world, "shape", None), (getattr(world, "size", None),) * 2]
    return [
        shape
        for shape in found
        if isinstance(shape, tuple) and all(isinstance(n, int | np.integer) for n in shape)
    ]
