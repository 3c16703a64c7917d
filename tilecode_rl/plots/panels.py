"""Small pictures for a web page. Their titles are the page's, so they reflow and stay text."""

import base64
import io
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tilecode_rl._numba.jit import Floats
from tilecode_rl.plots import style

LOOKS: dict[str, dict[str, Any]] = {
    "policy": {"color": style.COLOURS[0], "linewidth": 1.6, "zorder": 3},
    "baseline": {"color": style.COLOURS[1], "linewidth": 1.0, "zorder": 4},
    "target": {"color": "#333333", "linewidth": 1.0, "linestyle": "--", "zorder": 2},
    "limit": {"color": "#C1121F", "linewidth": 1.2, "linestyle": ":", "zorder": 5},
}
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "tilecode-rl", "text.usetex": False}
_BINS = 30


def trace(lines: dict[str, Floats], limits: Iterable[float], is_held: bool, ticks: Any) -> str:
    """Signals against the step, by their look. `ticks` names the values of a choice."""
    ax = _panel()
    for look, values in lines.items():
        drawn = "steps-post" if is_held or look == "target" else "default"
        ax.plot(values, drawstyle=drawn, marker="o" * (len(values) == 1), **LOOKS[look])
    for limit in limits:
        ax.axhline(limit, **LOOKS["limit"])
    ax.locator_params("x", integer=True, min_n_ticks=1)
    return _finish(ax, ticks)


def response(
    values: Floats, actions: Floats, known: Floats, at: float, turns: list[int], ticks: Any
) -> str:
    """An action against one signal: grey outside `known`, dashed `at`, ringed where it turns."""
    ax = _panel()
    ax.plot(values, actions, drawstyle="steps-mid" if ticks else "default", **LOOKS["policy"])
    ax.plot(values[turns], actions[turns], "o", color=LOOKS["limit"]["color"], fillstyle="none")
    ax.axvline(at, **LOOKS["target"])
    for low, high in (values[0], known[0]), (known[1], values[-1]):
        if low < high:
            ax.axvspan(low, high, color=style.GREY, linewidth=0)
    ax.margins(x=0)
    return _finish(ax, ticks)


def histogram(**samples: Floats | None) -> str:
    """Counts of episodes, by their look."""
    ax = _panel()
    finite = {look: x[np.isfinite(x)] for look, x in samples.items() if x is not None}
    every = np.concatenate([*finite.values()])
    low, high = (every.min(), every.max()) if len(every) else (0.0, 0.0)
    margin = 0.02 * (high - low) + 1e-4 * abs(high) or 1.0
    edges = np.linspace(low - margin, high + margin, _BINS + 1)
    for look, values in finite.items():
        counts = np.histogram(values, edges)[0]
        ax.stairs(counts, edges, fill=True, color=LOOKS[look]["color"], alpha=0.2)
        ax.stairs(counts, edges, **LOOKS[look])
    ax.locator_params("y", integer=True)
    return _finish(ax, None)


def as_address(figure: Figure) -> str:
    """The figure as a data: address. In an <img>, a browser runs nothing that an SVG holds."""
    file = io.BytesIO()
    with matplotlib.rc_context(_SVG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser's fonts draw the text.
        figure.savefig(file, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def _panel() -> Axes:
    """Fixed margins keep the panels' steps in line, and draw in half the time."""
    ax = Figure((4.8, 1.7)).add_axes((0.14, 0.15, 0.83, 0.76))
    ax.locator_params(nbins=5)
    ax.ticklabel_format(useOffset=False, scilimits=(-4, 6))
    return ax


def _finish(ax: Axes, ticks: Sequence[tuple[float, str]] | None) -> str:
    if ticks:
        ax.set_yticks([x for x, _ in ticks], [style.folded(name, 8) for _, name in ticks])
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=9)
    ax.grid(alpha=0.25)
    return as_address(ax.get_figure(root=True))  # type: ignore[arg-type]
