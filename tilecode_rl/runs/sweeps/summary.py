"""Rank a sweep's settings, with bootstrap confidence intervals over seeds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import bootstrap

from tilecode_rl._checks import one_of, real_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.runs.sweeps.folder import option_columns, read_sweep
from tilecode_rl.storage import PathLike

_RESAMPLES = 2000
_VALUES_AT_ONCE = 2**20


def summarise(
    results: pd.DataFrame | PathLike,
    metric: str | None = None,
    *,
    by: str | Sequence[str] | None = None,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Return a row per setting, the highest mean first.

    The columns are the options, `runs`, `failed`, and over the runs that did not fail, `mean`,
    `ci_low` and `ci_high`: a percentile bootstrap interval. A mean that leaves failures out
    flatters its setting, so settings rank first by their share of failed runs.

    Args:
        results: What `sweep` returned, or its folder. In a table of your own with no `status`, a
            run has failed if it has no value.
        metric: A column of numbers. By default the first that has any, of `score`,
            `mean_return` and `mean_training_return`.
        by: The columns that tell settings apart. By default, the grid's options.
        confidence: The interval's level.
    """
    table = results if isinstance(results, pd.DataFrame) else read_sweep(results)
    if table.empty:
        raise ValueError("There are no runs to summarise. Let the sweep finish some first.")
    names = option_columns(table) if by is None else [by] if isinstance(by, str) else list(by)
    for name in names:
        one_of("by", name, table.columns)
    metric = one_of("metric", metric or default_metric(table), table.select_dtypes("number"))
    confidence = real_number("confidence", confidence, 0.01, 0.999)
    values = table[metric].to_numpy(float)
    fine = (table["status"] == "ok").to_numpy() if "status" in table else ~np.isnan(values)
    keys = names or np.zeros(len(table))
    numbers = table.groupby(keys, sort=False, dropna=False).ngroup().to_numpy()
    groups = list(table.groupby(numbers).indices.values())
    summary = table[names].iloc[[rows[0] for rows in groups]]
    summary["runs"] = [len(rows) for rows in groups]
    summary["failed"] = [int((~fine[rows]).sum()) for rows in groups]
    counted = fine & ~np.isnan(values)
    estimates = [_estimate(values[rows[counted[rows]]], confidence) for rows in groups]
    summary[["mean", "ci_low", "ci_high"]] = estimates
    order = np.lexsort((-summary["mean"], summary["failed"] / summary["runs"]))
    return summary.iloc[order].reset_index(drop=True)


def default_metric(results: pd.DataFrame) -> str:
    """The sweep's own score if it has one, else the greedy policy's, else training's."""
    scored = (name for name in ("score", "mean_return") if name in results)
    return next((name for name in scored if results[name].notna().any()), "mean_training_return")


def _estimate(values: Floats, confidence: float) -> tuple[float, float, float]:
    if len(values) < 2:
        return values[0] if len(values) else np.nan, np.nan, np.nan
    # BCa, SciPy's default, has no answer where all seeds agree, as they do on a solved task.
    interval = bootstrap(
        (np.sort(values),),
        np.mean,
        n_resamples=_RESAMPLES,
        batch=max(1, _VALUES_AT_ONCE // len(values)),
        confidence_level=confidence,
        method="percentile",
        rng=0,
    ).confidence_interval
    return values.mean(), interval.low, interval.high
