"""Maps of categories: a classifier's decisions, and a policy's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.plots import style
from tilecode_rl.plots.slices import Region, Slice, cut, read_names
from tilecode_rl.tiling.axes import read_numbers
from tilecode_rl.tiling.fit import value_range, widened

_MAX_SAMPLES = 2000


def decision_regions(
    classifier: Any,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    dims: Sequence[int] | None = None,
    at: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    resolution: int = 200,
    ax: Axes | None = None,
) -> Figure:
    """Colour a plane by the class that a fitted classifier predicts.

    With one of ours, a point is grey where it shares no tile with a training sample.

    Args:
        classifier: One of ours, or with `X` any scikit-learn classifier.
        X, y: Samples, which set the range. With `y`, up to 2,000 of them are drawn on top.
        dims: The two features to vary. By default the first two.
        at: A whole sample, at which the other features are held. By default mid-range.
        names: A name for every feature.
    """
    if not hasattr(classifier, "classes_"):
        raise ValueError(f"This {type(classifier).__name__} has no classes. Fit a classifier.")
    samples = None if X is None else read_numbers("X", X)
    plane = cut(feature_region(classifier, samples, names), dims, at, resolution)
    classes = np.asarray(classifier.classes_)
    points = as_fitted(classifier, plane.points)
    chosen = np.full(len(points), -1)
    known = (
        classifier.visited(points) if hasattr(classifier, "visited") else np.ones(len(points), bool)
    )
    if known.any():
        chosen[known] = np.searchsorted(classes, classifier.predict(points[known]))
    ax = style.frame(ax)
    colours = paint(ax, plane, chosen, classes.tolist(), "class", alpha=1 if y is None else 0.45)
    if samples is not None and y is not None:
        if np.shape(y) != (len(samples),):
            raise ValueError(f"y has shape {np.shape(y)}. Give one label for each row of X.")
        shown = np.random.default_rng(0).permutation(len(samples))[:_MAX_SAMPLES]
        for index, label in enumerate(classes):
            rows = samples[shown[np.asarray(y)[shown] == label]]
            up = rows[:, plane.dims[1]] if len(plane.dims) > 1 else np.full(len(rows), 0.5)
            marker = style.MARKERS[index % len(style.MARKERS)]
            look = {"color": colours[index], "marker": marker, "s": 14}
            ax.scatter(rows[:, plane.dims[0]], up, edgecolors="black", linewidths=0.3, **look)
    return label_plane(ax, plane, type(classifier).__name__)


def feature_region(estimator: Any, samples: Floats | None, names: Sequence[str] | None) -> Region:
    """The box around some samples, or else the one that an estimator tiles."""
    width = estimator.n_features_in_
    if samples is None:
        if not hasattr(estimator, "coder_"):
            raise ValueError(f"A {type(estimator).__name__} has no range of its own. Pass X.")
        low, high = estimator.coder_.low, estimator.coder_.high
    elif samples.shape[1:] != (width,) or not samples.size or not np.isfinite(samples).all():
        raise ValueError(f"X has shape {samples.shape}. Pass finite rows of {width} feature(s).")
    else:
        low, high = value_range(samples, margin=0.05)
        low, high = widened(low, high, low == high)
    return Region(low, high, read_names(names, getattr(estimator, "feature_names_in_", ()), width))


def as_fitted(estimator: Any, points: Floats) -> Any:
    """The points, with the column names that the estimator was fitted on."""
    if not hasattr(estimator, "feature_names_in_"):
        return points
    import pandas as pd

    return pd.DataFrame(points, columns=estimator.feature_names_in_)


def paint(
    ax: Axes, plane: Slice, chosen: Ints, labels: Sequence[Any], title: str, alpha: float = 1
) -> Floats:
    """Colour each cell by its category, or grey for −1, and return the categories' colours."""
    few = len(labels) <= len(style.COLOURS)
    ramp = colormaps["viridis"](np.linspace(0, 1, len(labels)))
    colours = np.vstack([to_rgba_array(style.COLOURS) if few else ramp, to_rgba_array(style.GREY)])
    show(ax, plane, colours[chosen], alpha=alpha)
    listed = list(range(0, len(labels), -(-len(labels) // style.MAX_LINES)))
    listed += [-1] * bool((chosen < 0).any())
    patches = [Patch(color=colours[index], alpha=alpha) for index in listed]
    style.legend(ax, patches, [labels[i] if i >= 0 else "no preference" for i in listed], title)
    return colours


def show(ax: Axes, plane: Slice, cells: Any, **options: Any) -> Any:
    """Draw a value or a colour for each cell."""
    if len(plane.dims) == 1:
        ax.set_yticks([])
    picture = cells.reshape(*plane.shape, *cells.shape[1:])
    look: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    return ax.imshow(picture, extent=plane.extent, **look, **options)


def label_plane(ax: Axes, plane: Slice, title: str, height: str = "") -> Figure:
    """Name a slice's axes, and say where the other dimensions are held."""
    up = plane.labels[1] if len(plane.labels) > 1 else height
    return style.finish(ax, plane.labels[0], up, f"{title}\n{plane.caption}".strip())
