"""What an agent has learned, over a slice of its states."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from tilecode_rl._numba.jit import Floats
from tilecode_rl.envs.meanings import Meaning, meaning_of
from tilecode_rl.envs.policies import Policy
from tilecode_rl.model.coverage import VisitedShare, familiar_range
from tilecode_rl.model.model import Model
from tilecode_rl.plots import grids, style
from tilecode_rl.plots.regions import as_fitted, feature_region, label_plane, paint, show
from tilecode_rl.plots.slices import Region, Slice, cut, read_names
from tilecode_rl.tiling.fit import value_range, widened

_MARGIN = 0.25  # of the ranges that training met, at either end
_LEAST_VISITED = 0.75  # Training came near a state if it met this share of its tiles.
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

    States that training never came near are greyed out. Where all actions have the same value, no
    colour shows at all: it would be the initial value, which is often the best on the map.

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
    key = _grey_out(ax, plane, model)
    if squares:
        grids.mark(ax, model, squares, None, ())
    return label_plane(ax, plane, _title(model, "Value") + key, name)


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

    The arguments and the grey are those of `value_map`. Of a continuous action with several parts,
    the first is drawn. Of an agent with memory, that of an episode's first step is.
    """
    if not isinstance(model, Policy) or (greedy := model_of(model)) is None:
        raise ValueError(f"A {type(model).__name__} chooses no actions. Pass an agent that does.")
    squares = grids.grid_of(model, grid)
    plane = squares or _plane(model, dims, at, names, resolution)
    actions = greedy.outputs(plane.points)[:, 0]
    tied = _tied(model, plane.points)
    space, known = model.action_space, _meaning(model).actions
    ax = style.frame(ax)
    chosen, labels = None, list[Any]()
    if isinstance(space, spaces.Discrete):
        labels = list(known if len(known) == space.n else space.start + np.arange(space.n))
        chosen = np.where(tied, -1, actions.astype(np.int64) - space.start)
        paint(ax, plane, chosen, labels, "action", alpha=0.6 if squares else 1)
    else:
        name = "action" if space.shape == (1,) else "the action's first part"
        _shade(ax, plane, actions, tied, "cividis", known[0] if len(known) == 1 else name)
    key = _grey_out(ax, plane, model)
    if squares:
        grids.mark(ax, model, squares, chosen, labels)
    what = "First greedy action" if greedy.state_size else "Greedy action"
    what += " if all are allowed" * greedy.uses_action_masks
    return label_plane(ax, plane, _title(model, what) + key)


def model_of(owner: Any) -> Model | None:
    """The model of an agent, a clone or an estimator of ours."""
    model = getattr(owner, "model", None)
    return model if isinstance(model, Model) else None


def has_values(model: Any) -> bool:
    """Whether `value_map` can draw it."""
    is_regressor = hasattr(model, "n_features_in_") and not hasattr(model, "classes_")
    return is_regressor or hasattr(model, "q_values") or hasattr(model, "value")


def state_region(model: Any, names: Sequence[str] | None) -> Region:
    """The box of inputs that a model tells apart, or that around those which training met."""
    if hasattr(model, "n_features_in_"):
        return feature_region(model, None, names)
    meaning, own = _meaning(model), model_of(model)
    axes = own.observed_axes() if own else model.coder.grid.axes
    angles = meaning.angles or axes[["source", "sine"]][axes["sine"] >= 0].tolist()
    discrete, known = axes["source"][axes["discrete"]].tolist(), meaning.observations
    if own is None:
        low, high = model.coder.low, model.coder.high
    else:
        low, high = np.nan_to_num(own.tiled_range(), posinf=1, neginf=-1)
        discrete = sorted({*discrete, *own.flat.discrete})
        continuous = ~np.isin(range(own.width), discrete)
        if own.familiar is not None:
            around = value_range(own.familiar, margin=_MARGIN).clip(*own.flat.declared_bounds())
            low, high = np.where(continuous & np.isfinite(around), around, [low, high])
        low, high = widened(low, high, continuous & (low >= high))
        if own.names or isinstance(own.observation_space, spaces.Dict):
            known = tuple(own.signal_names[0])
    return Region(low, high, read_names(names, known, len(low)), angles, discrete)


def _grey_out(ax: Axes, plane: Slice, owner: Any) -> str:
    """Veil the states that training never came near, and return the key to add to the title."""
    if (model := model_of(owner)) is None:
        return ""
    low, high = familiar_range(model)
    unknown = ((plane.points < low) | (plane.points > high)).any(axis=1)
    unknown |= VisitedShare(model)(plane.points) < _LEAST_VISITED
    if not unknown.any():
        return ""
    veil = np.outer(unknown, to_rgba(style.GREY, 0.9)).reshape(*plane.shape, 4)
    extent = (*plane.extent[:2], *(plane.extent[2:] if len(plane.dims) > 1 else ax.get_ylim()))
    ax.imshow(veil, extent=extent, origin="lower", aspect="auto", interpolation="nearest")
    return " (grey: untrained)"


def _meaning(model: Any) -> Meaning:
    env_id = getattr(model, "env_id", None)
    return meaning_of(env_id, model.model.width) if env_id else Meaning()


def _title(model: Any, what: str) -> str:
    return f"{what}, {model.env_id}" if getattr(model, "env_id", None) else what


def _plane(model: Any, dims: Any, at: Any, names: Sequence[str] | None, resolution: int) -> Slice:
    if not (hasattr(model, "coder") or hasattr(model, "n_features_in_") or model_of(model)):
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

    if not hasattr(model, "q_values"):
        return np.zeros(len(points), bool)
    return _ask(model, points, alike)


def _shade(ax: Axes, plane: Slice, numbers: Floats, tied: Any, scale: str, name: str) -> None:
    colours = colormaps[scale].with_extremes(bad=style.GREY)
    image = show(ax, plane, np.where(tied, np.nan, numbers), cmap=colours)
    ax.figure.colorbar(image, ax=ax, label=name)


def _values(model: Any, points: Floats) -> tuple[Floats, str]:
    if not has_values(model):
        raise ValueError(f"A {type(model).__name__} has no values to draw. Draw its policy map.")
    if hasattr(model, "n_features_in_"):
        predicted = model.predict(as_fitted(model, points))
        return np.reshape(predicted, (len(points), -1))[:, 0], "prediction"
    read = model.value if hasattr(model, "value") else model.q_values
    name = "value of the best action" if hasattr(model, "q_values") else "value"
    return _ask(model, points, lambda obs: read(obs).reshape(len(obs), -1).max(1)), name
