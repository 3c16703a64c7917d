"""What an agent has learned, over a slice of its states."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike

from tilecode_rl._numba.jit import Floats
from tilecode_rl.envs.policies import Policy
from tilecode_rl.plots import grids, style
from tilecode_rl.plots.models import ActionValues, Classifier, Fitted, StateValues, Tiled, model_of
from tilecode_rl.plots.names import Meaning, meaning_of
from tilecode_rl.plots.regions import as_fitted, feature_region, label_plane, paint, show
from tilecode_rl.plots.slices import Region, Slice, cut, read_names
from tilecode_rl.tiling.axes import UNBOUNDED
from tilecode_rl.tiling.fit import widened
from tilecode_rl.tiling.spaces import FlatSpace

_POINTS_AT_ONCE = 512  # An agent may have thousands of actions, each with a value at each point.


def value_map(
    model: Any,
    *,
    dims: Sequence[int] | None = None,
    at: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    resolution: int = 150,
    grid: Sequence[int] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Colour a plane of states by their value. One dimension gives a line.

    A state is grey where all actions have the same value. Never visited, it would otherwise show
    its initial value, which is often the best on the map.

    Args:
        model: An agent, whose value is its best action's; a `CMAC`; or a `CMACRegressor`.
        dims: The positions in the observation to vary. Either position of an angle means the angle.
        at: A whole observation, at which the others are held. `None` entries are mid-range.
        names: A name for every position. Gymnasium's own environments need none.
        resolution: Points along each axis.
        grid: The rows and columns of a grid world whose squares are numbered row by row. They are
            read from an environment that has `nrow` and `ncol`, `shape` or the like.
    """
    squares = grids.grid_of(model, grid)
    plane = squares or _plane(model, dims, at, names, resolution)
    values, name = _values(model, plane.points)
    ax = style.frame(ax)
    if len(plane.dims) == 1:
        ax.plot(plane.centres[0], values, drawstyle="steps-mid", **style.line_style(0))
    else:
        _shade(ax, plane, values, _tied(model, plane.points), "viridis", name)
    if squares:
        grids.mark(ax, model, squares, None, ())
    return label_plane(ax, plane, _title(model, "Value"), name)


def value_surface(
    model: Any,
    *,
    dims: Sequence[int] | None = None,
    at: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    resolution: int = 60,
    cost: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Draw what `value_map` does as a surface. `cost` negates it, into the cost to go."""
    plane = _plane(model, dims, at, names, resolution)
    if len(plane.dims) == 1:
        raise ValueError("A surface needs two dimensions. For one, draw a value map.")
    if ax is not None and ax.name != "3d":
        raise ValueError("A surface needs 3-D axes. Make them with projection='3d'.")
    values, name = _values(model, plane.points)
    axes: Any = style.frame(ax, (6.4, 5.2), projection="3d")
    heights = (-values if cost else values).reshape(plane.shape)
    axes.plot_surface(
        *np.meshgrid(*plane.centres),
        heights,
        cmap="viridis",
        rstride=1,
        cstride=1,
        antialiased=False,
    )
    axes.set_zlabel("cost to go" if cost else name)
    axes.locator_params(nbins=5)
    axes.xaxis.labelpad, axes.yaxis.labelpad, axes.zaxis.labelpad = 6, 12, 8
    axes.set_box_aspect(None, zoom=0.84)  # Leaves room for the axes' names.
    axes.view_init(elev=38)
    return label_plane(axes, plane, _title(model, "Cost to go" if cost else "Value"))


def policy_map(
    model: Any,
    *,
    dims: Sequence[int] | None = None,
    at: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    resolution: int = 150,
    grid: Sequence[int] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Colour a plane of states by the greedy action of an agent or a cloned policy.

    The arguments are those of `value_map`. A state is grey where all actions have the same value,
    as in one never visited. Of a continuous action with several parts, the first is drawn. A
    dashed box holds the ranges that training met, if the model has a record of them.
    """
    if not isinstance(model, Policy) or (greedy := model_of(model)) is None:
        raise ValueError(f"A {type(model).__name__} chooses no actions. Pass an agent that does.")
    squares = grids.grid_of(model, grid)
    plane = squares or _plane(model, dims, at, names, resolution)
    actions = greedy.outputs(plane.points)[:, 0]
    tied = _tied(model, plane.points)
    space, known = model.action_space, _meaning(model).actions
    ax = style.frame(ax)
    if isinstance(space, spaces.Discrete):
        labels = known if len(known) == space.n else range(space.start, space.start + space.n)
        chosen = np.where(tied, -1, actions.astype(np.int64) - space.start)
        paint(ax, plane, chosen, labels, "action", alpha=0.6 if squares else 1)
        if squares:
            grids.mark(ax, model, squares, chosen, labels)
    else:
        name = "action" if space.shape == (1,) else "the action's first part"
        _shade(ax, plane, actions, tied, "cividis", known[0] if len(known) == 1 else name)
        if squares:
            grids.mark(ax, model, squares, None, ())
    if greedy.familiar is not None and not squares:
        _outline(ax, plane, greedy.familiar, state_region(model, names))
    what = "First greedy action" if greedy.state_size else "Greedy action"
    what += " if all are allowed" * greedy.uses_action_masks
    return label_plane(ax, plane, _title(model, what))


def state_region(model: Any, names: Sequence[str] | None) -> Region:
    """The box of inputs that a model tells apart."""
    if isinstance(model, Fitted):
        return feature_region(model, None, names)
    meaning, own = _meaning(model), model_of(model)
    if isinstance(model, Tiled) or own is None:
        tiling = model.coder.to_dict()
        low, high = model.coder.low, model.coder.high
        angles, discrete = meaning.angles or tiling["angles"], tiling["discrete"]
    else:  # What training met supplies any bound that the space lacks.
        bounds, seen = np.array(own.flat.bounds()), own.tiled_range()
        low, high = np.where(
            np.abs(bounds) < UNBOUNDED, bounds, np.nan_to_num(seen, posinf=1, neginf=-1)
        )
        angles, discrete = meaning.angles, own.flat.discrete
        low, high = widened(low, high, (low >= high) & ~np.isin(range(own.width), discrete))
    known = meaning.observations
    if own and (own.names or isinstance(own.observation_space, spaces.Dict)):
        known = tuple(own.signal_names[0])
    return Region(low, high, read_names(names, known, len(low)), angles, discrete)


def _outline(ax: Axes, plane: Slice, familiar: Floats, region: Region) -> None:
    """Box the familiar part of a slice. An angle, or a discrete part, is familiar all over."""
    ends = np.reshape(plane.extent, (2, 2)).astype(np.float64)
    for side, dim in zip(ends, plane.dims, strict=False):
        if dim not in (*region.sines, *region.discrete):
            side[:] = familiar[:, dim].clip(*side)
    ax.add_artist(Rectangle(tuple(ends[:, 0]), *np.ptp(ends, axis=1), fill=False, linestyle="--"))


def _meaning(model: Any) -> Meaning:
    env_id = getattr(model, "env_id", None)
    return meaning_of(env_id, FlatSpace(model.observation_space).width) if env_id else Meaning()


def _title(model: Any, what: str) -> str:
    return f"{what}, {model.env_id}" if getattr(model, "env_id", None) else what


def _plane(model: Any, dims: Any, at: Any, names: Sequence[str] | None, resolution: int) -> Slice:
    if not (isinstance(model, Tiled | Fitted) or model_of(model)):
        raise ValueError(f"Cannot draw a {type(model).__name__}. Pass an agent or a fitted model.")
    dims = _meaning(model).dims if dims is None else dims
    return cut(state_region(model, names), dims, at, resolution)


def _ask(model: Any, points: Floats, question: Callable[[Floats], Any]) -> Any:
    """An answer per point. Only a Tuple or a Dict space, which has no shape, takes them flat."""
    shape = getattr(getattr(model, "observation_space", None), "shape", None)
    batch = points if shape is None else points.reshape(-1, *shape)
    parts = np.split(batch, range(_POINTS_AT_ONCE, len(batch), _POINTS_AT_ONCE))
    return np.concatenate([question(part) for part in parts])


def _tied(model: Any, points: Floats) -> Any:
    """Whether a model has several actions, and values them all alike."""

    def alike(observations: Floats) -> Any:
        values = model.q_values(observations).reshape(len(observations), -1)
        return (np.ptp(values, axis=1) == 0) & (values.shape[1] > 1)

    if not isinstance(model, ActionValues):
        return np.zeros(len(points), bool)
    return _ask(model, points, alike)


def _shade(ax: Axes, plane: Slice, numbers: Floats, tied: Any, scale: str, name: str) -> None:
    colours = colormaps[scale].with_extremes(bad=style.GREY)
    image = show(ax, plane, np.where(tied, np.nan, numbers), cmap=colours)
    label = name + "\n(light grey: all actions tie)" * bool(tied.any())
    ax.figure.colorbar(image, ax=ax, label=label)


def _values(model: Any, points: Floats) -> tuple[Floats, str]:
    if isinstance(model, StateValues | ActionValues):
        read = model.value if isinstance(model, StateValues) else model.q_values
        name = "value of the best action" if isinstance(model, ActionValues) else "value"
        return _ask(model, points, lambda obs: read(obs).reshape(len(obs), -1).max(1)), name
    if isinstance(model, Fitted) and not isinstance(model, Classifier):
        predicted = model.predict(as_fitted(model, points))
        return np.reshape(predicted, (len(points), -1))[:, 0], "prediction"
    raise ValueError(f"A {type(model).__name__} has no values to draw. Pass an agent.")
