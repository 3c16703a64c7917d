"""The CMAC primer: how many weights the levels take, and how the fit improves as they grow."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.sparse.linalg import lsqr

from tilecode_rl import CMACRegressor, TileCoder
from tilecode_rl.plots.style import COLOURS

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

LEVELS = [1, 2, 3, 4, 5]
PUBLISHED = {"weights": [25, 61, 97, 133, 169], "cells": [25, 100, 225, 400, 625]}
TILING: dict[str, Any] = {"n_tiles": 5, "offsets": "uniform"}
SIDE = 60  # Points an axis: enough to fall in every cell.


def surface(points: NDArray[Any]) -> NDArray[Any]:
    return np.sin(2 * np.pi * points[:, 0]) * np.cos(np.pi * points[:, 1])


def count(report: Report, grid: NDArray[Any]) -> None:
    coders = [TileCoder([0, 0], [1, 1], n_tilings=levels, **TILING) for levels in LEVELS]
    ours = {
        "weights": [coder.n_features for coder in coders],
        "cells": [len(np.unique(coder.indices(grid), axis=0)) for coder in coders],
    }
    wide = TileCoder([0] * 10, [1] * 10, n_tiles=4, n_tilings=5, offsets="uniform")
    rows = [
        [
            f"5 × 5 grid, 1 to 5 levels: {what}",
            *(", ".join(map(str, each[what])) for each in (PUBLISHED, ours)),
        ]
        for what in ours
    ]
    rows.append(
        ["10 dimensions, 4 blocks an axis, 5 levels: weights", "5,242,880", f"{wide.n_features:,}"]
    )
    report.table("primer-counts", ["Figure", "Primer", "Ours"], rows)

    figure = Figure((8, 3.2), layout="constrained")
    for ax, what in zip(figure.subplots(1, 2), ours, strict=True):
        ax.plot(LEVELS, PUBLISHED[what], "o", color=COLOURS[1], markersize=11, label="Primer")
        ax.plot(LEVELS, ours[what], "x-", color=COLOURS[0], label="Ours")
        ax.set(xlabel="Levels", ylabel=what.capitalize(), xticks=LEVELS, ylim=0)
    figure.axes[0].legend()
    report.figure("primer_counts", figure)


def fit(report: Report, grid: NDArray[Any]) -> None:
    target, rows = surface(grid), []
    figure = Figure((13, 5), layout="constrained")
    top, bottom = figure.subfigures(2, 1)
    pictures, curves = top.subplots(1, 6, sharey=True), bottom.subplots()
    shown = {"Target": target}
    for i, levels in enumerate(LEVELS):
        model = CMACRegressor(
            n_tilings=levels,
            bounds=(0, 1),
            learning_rate=0.02,
            decay=0,
            fit_intercept=False,
            tol=None,
            max_iter=5 if report.quick else 40,
            **TILING,
        ).fit(grid, target)
        label = f"{levels} level{'s' * (levels > 1)}"
        shown[label] = model.predict(grid)
        features = model.coder_.encode(grid, sparse=True).astype(float)
        best = features @ lsqr(features, target, atol=1e-12, btol=1e-12)[0]
        errors = (np.sqrt(np.mean((each - target) ** 2)) for each in (shown[label], best))
        rows.append([levels, model.n_visited_, *(f"{error:.4f}" for error in errors)])
        passes = np.arange(model.n_iter_) + 1
        curves.semilogy(passes, model.loss_curve_, color=COLOURS[i], label=label)
    for ax, (label, values) in zip(pictures, shown.items(), strict=True):
        image = ax.imshow(
            values.reshape(SIDE, SIDE),
            origin="lower",
            extent=(0, 1, 0, 1),
            cmap="PuOr",
            vmin=-1,
            vmax=1,
        )
        ax.set(title=label, xlabel="x₀")
    pictures[0].set_ylabel("x₁")
    top.colorbar(image, ax=pictures, label="Output")
    curves.set(xlabel="Pass", ylabel="Mean squared error")
    curves.legend(ncols=5)
    report.show(["Levels", "Weights", "RMS error", "Least squares"], rows)
    report.figure("primer_fit", figure)


def main() -> None:
    report = Report(__doc__)
    axis = (np.arange(SIDE) + 0.4) / SIDE  # No point lies on a tile's edge.
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    count(report, grid)
    fit(report, grid)


if __name__ == "__main__":
    main()
