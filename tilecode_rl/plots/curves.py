"""Learning curves."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from tilecode_rl._checks import one_of, whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.plots import style
from tilecode_rl.tiling.axes import read_numbers

_ALIKE = (
    "Either no episode has ended differently yet, or the runs made the same updates, as Sarsa, "
    "Q-learning and Expected Sarsa do when epsilon is 0."
)


class _Run(NamedTuple):
    returns: Floats
    lengths: Floats | None


class _Curve(NamedTuple):
    x: Floats
    mean: Floats
    low: Floats
    high: Floats


def learning_curves(
    runs: Any,
    *,
    x: str | None = None,
    y: str = "return",
    n_points: int = 200,
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw training episodes' returns, with a band over seeds.

    A line of several runs ends with the shortest, and its band is the 95% confidence interval of
    their mean, cut at their lowest and highest episode. A single run's band holds the middle 80%
    of its episodes.

    Args:
        runs: A run, a list of runs that differ in their seed, or a dict of either by label. A run
            is an agent, a table with `return` and `length` columns, or an array of returns.
            Rows of what `sweep(..., curves=True)` returned are a list of runs.
        x: "steps" or "episodes". By default, steps where the episodes' lengths are known.
        y: "return" or "length".
        n_points: The most points on a line. Each is the mean of the episodes that it covers.
    """
    groups = {str(label): _read_group(group) for label, group in _labelled(runs).items()}
    style.check_lines(len(groups), "Pass fewer, or put the seeds of one setting in one list.")
    timed = all(run.lengths is not None for group in groups.values() for run in group)
    x = one_of("x", x or ("steps" if timed else "episodes"), ("steps", "episodes"))
    y = one_of("y", y, ("return", "length"))
    if not timed and (x, y) != ("episodes", "return"):
        raise ValueError("This picture needs the episodes' lengths. Pass agents, or tables.")
    n_points = whole_number("n_points", n_points, 2, 100_000)
    ax = style.frame(ax, (8.4, 4.4) if any(groups) else (6.4, 4.4))
    lines, labels, bands = [], [], set()
    opacity = min(0.2, 0.6 / len(groups))  # Many bands on top of each other would hide the lines.
    first_with: dict[bytes, str] = {}
    for index, (label, group) in enumerate(groups.items()):
        series = [_series(run, x, y) for run in group if len(run.returns)]
        curve = _mean_of_runs(series, n_points) if len(series) > 1 else _one_run(series, n_points)
        look = style.line_style(index)
        twin = first_with.setdefault(curve.x.tobytes() + curve.mean.tobytes(), label)
        if twin != label and len(curve.x):
            warnings.warn(f"{label} and {twin} have the very same curve. {_ALIKE}", stacklevel=2)
            label, look["linestyle"] = f"{label} (coincides with {twin})", (index, (2, 3))
        labels.append(label)
        lines += ax.plot(curve.x, curve.mean, marker="o" * (len(curve.x) == 1), **look)
        ax.fill_between(curve.x, curve.low, curve.high, color=look["color"], alpha=opacity, lw=0)
        bands.add("95% interval over seeds" if len(series) > 1 else "middle 80% of episodes")
    if any(groups):
        style.legend(ax, lines, labels)
    if not any(len(run.returns) for group in groups.values() for run in group):
        ax.text(0.5, 0.5, "No episode has ended.", ha="center", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.set_xlim(left=0)
    ax.grid(alpha=0.3)
    height = "Return per training episode" if y == "return" else "Steps per training episode"
    across = "Environment steps" if x == "steps" else "Episodes"
    return style.finish(ax, f"{across}  (band: {' or '.join(sorted(bands))})", height, title)


def half_width(deviation: Any, count: Any) -> Any:
    """Half of the 95% confidence interval of a mean, by Student's t."""
    from scipy.special import stdtrit

    return stdtrit(count - 1, 0.975) * deviation / np.sqrt(count)


def _labelled(runs: Any) -> Mapping[Any, Any]:
    labelled = runs if isinstance(runs, Mapping) and not _is_table(runs) else {"": runs}
    if not labelled:
        raise ValueError("There are no runs to draw. Pass at least one.")
    return labelled


def _is_table(run: Any) -> bool:
    return hasattr(run, "keys") and "return" in run


def _read_group(group: Any) -> list[_Run]:
    if "episode_returns" in getattr(group, "columns", ()):
        return [_read_run(row) for row in group.itertuples()]
    listed = np.iterable(group) and not _is_table(group)
    several = listed and not np.isscalar(next(iter(group), 0))
    return [_read_run(run) for run in (group if several else [group])]


def _read_run(run: Any) -> _Run:
    lengths: Any
    if hasattr(run, "episode_returns"):
        returns, lengths = run.episode_returns, run.episode_lengths
    else:
        returns, lengths = (run["return"], run.get("length")) if _is_table(run) else (run, None)
    returns = read_numbers("A run's returns", returns)
    lengths = None if lengths is None else read_numbers("A run's lengths", lengths)
    fits = lengths is None or (lengths.shape == returns.shape and (lengths > 0).all())
    if returns.ndim != 1 or not np.isfinite(returns).all() or not fits:
        raise ValueError(
            "A run needs one finite return for each episode, and any lengths must be positive. "
            "Pass an agent, a table with 'return' and 'length' columns, or an array of returns."
        )
    return _Run(returns, lengths)


def _series(run: Any, x: str, y: str) -> tuple[Floats, Floats]:
    """Where each episode ended, and its height."""
    ends = run.lengths.cumsum() if x == "steps" else np.arange(1.0, len(run.returns) + 1)
    return ends, run.returns if y == "return" else run.lengths


def _bin_starts(ends: Floats, last: float, n_points: int) -> Any:
    """The first episode in each of the equal stretches up to `last` that holds any."""
    starts = np.unique(np.searchsorted(ends, np.linspace(0, last, n_points + 1)[:-1], "right"))
    return starts[starts < len(ends)]


def _bin_means(values: Floats, starts: Any) -> Floats:
    return np.add.reduceat(values, starts) / np.diff(starts, append=len(values))


def _one_run(series: list[tuple[Floats, Floats]], n_points: int) -> _Curve:
    if not series:
        return _Curve(*np.empty((4, 0)))
    ends, heights = series[0]
    starts = _bin_starts(ends, ends[-1], n_points)
    spread = [np.percentile(part, (10, 90)) for part in np.split(heights, starts[1:])]
    return _Curve(_bin_means(ends, starts), _bin_means(heights, starts), *np.transpose(spread))


def _mean_of_runs(series: list[tuple[Floats, Floats]], n_points: int) -> _Curve:
    last = min(ends[-1] for ends, _ in series)
    binned = []
    for ends, heights in series:
        kept = np.searchsorted(ends, last) + 1
        starts = _bin_starts(ends[:kept], last, n_points)
        binned.append((_bin_means(ends[:kept], starts), _bin_means(heights[:kept], starts)))
    x = max((centres for centres, _ in binned), key=len)
    rows = np.array([np.interp(x, *run) for run in binned])
    mean, half = rows.mean(axis=0), half_width(rows.std(axis=0, ddof=1), len(rows))
    # With few seeds, Student's interval reaches returns that the task cannot give.
    seen = min(heights.min() for _, heights in series), max(heights.max() for _, heights in series)
    return _Curve(x, mean, *np.clip([mean - half, mean + half], *seen))
