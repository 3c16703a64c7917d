"""Sensitivity curves: a sweep's scores against one option."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tilecode_rl.plots import style
from tilecode_rl.plots.curves import half_width

if TYPE_CHECKING:
    from pandas import DataFrame

_MAX_TICKS = 8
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
    x = pd.to_numeric(results[option].map(str), errors="coerce")
    numeric = x.notna().all()
    table = pd.DataFrame(
        {
            "x": x if numeric else results[option].map(str).map(style.literal),
            "y": pd.to_numeric(results[metric]),
            "line": [", ".join(map(str, row)) for row in results[by].astype(object).to_numpy()],
        }
    )
    if table["y"].isna().all():
        raise ValueError(f"No run has a {metric}. Pass another metric.")
    style.check_lines(table["line"].nunique(), "Pass fewer rows, or fewer columns in by.")
    ax = style.frame(ax, (7.4, 4.4) if by else (6.4, 4.4))
    lines = {}
    for index, (label, rows) in enumerate(table.groupby("line", sort=False)):
        points = rows.groupby("x", sort=bool(numeric))["y"].agg(["mean", "std", "count", "size"])
        means = points["mean"].where(points["count"] == points["size"])
        errors = half_width(points["std"], points["count"]).fillna(0)
        look = style.line_style(index)
        lines[label] = ax.errorbar(list(points.index), means, errors, marker="o", capsize=3, **look)
    if numeric and 0 < 16 * x.min() <= x.max():
        ax.set_xscale("log")
        ticks = sorted(x.unique())[:: -(-x.nunique() // _MAX_TICKS)]
        ax.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
        ax.minorticks_off()
    if by:
        style.legend(ax, list(lines.values()), list(lines), ", ".join(by))
    ax.grid(alpha=0.3)
    return style.finish(ax, option, _METRICS.get(metric, metric), title)
