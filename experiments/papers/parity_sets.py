"""The seven parity sets of Cornforth and Newth, and the models that the other scripts fit."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neighbors import KNeighborsClassifier

from tilecode_rl import AlbusClassifier, KATAClassifier
from tilecode_rl.plots.style import COLOURS

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

SETS = [(2, 2), (3, 2), (4, 2), (5, 2), (2, 3), (2, 4), (2, 5)]  # (dimensions, classes)
SAMPLES = 1_000_000
# Between them the tilings cut an axis every 1/160, which is on most class borders.
ALIGNED = {"n_tiles": 10, "n_tilings": 16, "bounds": (0.0, 1.0)}
UNALIGNED = ALIGNED | {"bounds": (-1 / 320, 1 - 1 / 320)}


def parity(n: int, dimensions: int, classes: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Uniform points, labelled by the sum of their blocks' numbers, modulo the classes."""
    X = np.random.default_rng([dimensions, classes]).random((n, dimensions))
    return X, (X * classes).astype(np.int64).sum(axis=1) % classes


def name(dimensions: int, classes: int) -> str:
    return f"{dimensions}-D, {classes} classes"


def tile_models(tiling: dict[str, Any]) -> dict[str, Any]:
    """Each mapping has the decay that served it best on other samples."""
    return {
        "KATA": KATAClassifier(**tiling),
        "Albus, scalar": AlbusClassifier(mapping="scalar", decay=0.1, **tiling),
        "Albus, vector": AlbusClassifier(**tiling),
    }


def peers(quick: bool) -> dict[str, Any]:
    boosting = HistGradientBoostingClassifier(max_iter=3 if quick else 100, random_state=0)
    return {"k-NN": KNeighborsClassifier(), "Boosting": boosting}


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """A call's processor time, summed over its threads, and its result."""
    start = time.process_time()
    result = call(*arguments)
    return time.process_time() - start, result


def warm_up() -> None:
    """Load the kernels, so that no timing includes that."""
    X, y = parity(100, 2, 2)
    for model in tile_models(ALIGNED).values():
        model.fit(X, y).predict(X[:1])


def main() -> None:
    report = Report(__doc__)
    figure = Figure((10, 2.9), layout="constrained")
    for ax, classes in zip(figure.subplots(1, 4, sharey=True), range(2, 6), strict=True):
        X, y = parity(1000 if report.quick else 20_000, 2, classes)
        ax.scatter(*X.T, c=y, s=2, linewidths=0, cmap=ListedColormap(COLOURS[:classes]))
        ax.set(title=name(2, classes), xlabel="x₀", xlim=(0, 1), ylim=(0, 1), aspect=1)
    figure.axes[0].set_ylabel("x₁")
    report.figure("parity_sets", figure)


if __name__ == "__main__":
    main()
