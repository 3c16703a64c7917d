"""Sensitivity curves: a sweep's scores against one option."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tilecode_rl._numba.jit import Floats
from tilecode_rl.plots import style
from tilecode_rl.plots.curves import half_width

if TYPE_CHECKING:
    from pandas import DataFrame

_MAX_TICKS = 8
_LETTERS_ACROSS = 56
_METRICS = {
    "mean_return": "Mean return of the greedy policy",
    "mean_training_return": "Mean return during training",
}


def sensitivity_curves(
    results: "DataFrame",
    option: str,
    *,
    by: str | Sequence[str] = (),
    metric: str = "mean_return",
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw a score against an option, with the 95% confidence interval of each mean.

    A point is the mean of every row that has its values. Where a row has no score, as after
    divergence, the point is left out: the mean of the survivors would flatter it.

    Args:
        results: A row per run, as `sweep` returns.
        option: The column along the horizontal axis.
        by: Columns whose values get a line each.
        metric: The column of scores.
    """
    import pandas as pd

    by = [by] if isinstance(by, str) else list(by)
    if missing := [name for name in (option, metric, *by) if name not in results.columns]:
        known = ", ".join(map(str, results.columns))
        raise ValueError(f"The results have no column {missing[0]!r}. They have: {known}.")
    spelt = results[option].map(str)
    x = pd.to_numeric(spelt, errors="coerce")
    numeric = x.notna().all()
    places, words = pd.factorize(spelt)
    table = pd.DataFrame(
        {
            "x": x if numeric else places,
            "y": pd.to_numeric(results[metric]),
            "line": [", ".join(map(str, row)) for row in results[by].astype(object).to_numpy()],
        }
    )
    if table["y"].isna().all():
        raise ValueError(f"No run has a {metric}. Pass another metric.")
    n_lines = table["line"].nunique()
    style.check_lines(n_lines, "Pass fewer rows, or fewer columns in by.")
    ax = style.frame(ax, (7.4, 4.4) if by else (6.4, 4.4))
    lines = {}
    for index, (label, rows) in enumerate(table.groupby("line", sort=False)):
        points = rows.groupby("x")["y"].agg(["mean", "std", "count", "size"])
        means = points["mean"].where(points["count"] == points["size"])
        errors = half_width(points["std"], points["count"]).fillna(0)
        look, across = style.line_style(index), points.index.to_numpy()
        look["marker"] = style.MARKERS[index // len(style.COLOURS)]
        if not numeric:  # Nothing lies between two words, so their points stand side by side.
            look["linestyle"], across = "none", across + (index - (n_lines - 1) / 2) / n_lines / 2
        lines[label] = ax.errorbar(across, means, errors, capsize=3, **look)
    if not numeric:
        width = max(_LETTERS_ACROSS // len(words), 10)
        ax.set_xticks(range(len(words)), [style.folded(word, width) for word in words])
        ax.tick_params("x", labelrotation=90 * (width * len(words) > _LETTERS_ACROSS))
        ax.set_xlim(-0.5, len(words) - 0.5)
    elif _suits_logarithm(np.unique(x)):
        ax.set_xscale("log")
        ticks = sorted(x.unique())[:: -(-x.nunique() // _MAX_TICKS)]
        ax.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
        ax.minorticks_off()
    if by:
        style.legend(ax, list(lines.values()), list(lines), ", ".join(by))
    ax.grid(alpha=0.3)
    return style.finish(
        ax, f"{option}  (bars: 95% interval over seeds)", _METRICS.get(metric, metric), title
    )


def _suits_logarithm(values: Floats) -> bool:
    """Whether ascending values span a wide range, and their logarithms leave smaller gaps."""
    if not 0 < 16 * values[0] <= values[-1]:
        return False
    linear, logarithmic = (np.diff(axis).max() / np.ptp(axis) for axis in (values, np.log(values)))
    return bool(logarithmic < linear)
