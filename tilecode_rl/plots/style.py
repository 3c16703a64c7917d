"""What the pictures share: colours, frames, and text that stays text."""

import io
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from tilecode_rl.storage import atomic_write

# Okabe and Ito's palette, which colour-blind readers can tell apart. Yellow is faintest, so last.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#F0E442")
GREY = "#DDDDDD"
MARKERS = "os^vD<>P"
_DASHES = ("-", "--", ":", "-.")
MAX_LINES = len(COLOURS) * len(_DASHES)


def frame(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4), **options: Any) -> Axes:
    """The caller's axes, or those of a new figure."""
    return Figure(size, layout="constrained").add_subplot(**options) if ax is None else ax


def finish(ax: Axes, x: str, y: str, title: str | None) -> Figure:
    """Name the axes, and return their figure."""
    for axis in (ax.xaxis, ax.yaxis) if ax.name == "3d" else (ax.xaxis,):
        if isinstance(ticks := axis.get_major_formatter(), ScalarFormatter):
            ticks.set_powerlimits((-3, 5))  # Longer labels would run into each other.
    ax.set_xlabel(literal(x))
    ax.set_ylabel(literal(y))
    if title:
        ax.set_title(literal(title), fontsize="medium", wrap=True)
    return cast(Figure, ax.get_figure(root=True))


def line_style(index: int) -> dict[str, Any]:
    """Each line gets another colour, and past the last colour another dash."""
    dash, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": _DASHES[dash]}


def check_lines(count: int, cure: str) -> None:
    """Refuse a picture whose lines could not be told apart."""
    if count > MAX_LINES:
        raise ValueError(f"{count:,} lines are too many to tell apart; {MAX_LINES} fit. {cure}")


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[Any], title: str = "") -> None:
    """A legend beside the axes, where it hides nothing."""
    ax.legend(
        handles,
        [folded(label, 40) for label in labels],
        title=folded(title, 40),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        alignment="left",
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        ncols=1 + len(labels) // 20,
    )


def literal(text: Any) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def folded(text: Any, width: int) -> str:
    """Literal text in short lines, since a long one would squeeze the axes away."""
    return literal(textwrap.fill(str(text), width, break_on_hyphens=False))


def as_png(figure: Figure) -> bytes:
    """The figure as a PNG file's bytes."""
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100, pil_kwargs={"compress_level": 3})
    return file.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    """Write a figure atomically, in the format of the file's suffix."""
    with atomic_write(path) as file:
        if path.suffix.lower() == ".png":
            file.write(as_png(figure))
        else:
            figure.savefig(file, format=path.suffix.lower()[1:])
