"""Three-fold accuracy of KATA and of Albus's classifier on the seven parity sets."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from parity_sets import ALIGNED, SAMPLES, SETS, UNALIGNED, name, parity, tile_models
from sklearn.model_selection import KFold, cross_val_score

from tilecode_rl.plots.style import COLOURS

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

TILINGS = {"aligned": ALIGNED, "unaligned": UNALIGNED}


def main() -> None:
    report = Report(__doc__)
    sets, n = (SETS[:2], 6000) if report.quick else (SETS, SAMPLES)
    names, methods = [name(*each) for each in sets], list(tile_models(ALIGNED))
    figure = Figure((10, 3.8), layout="constrained")
    columns = []
    for ax, (title, tiling) in zip(
        figure.subplots(1, 2, sharey=True, sharex=True), TILINGS.items(), strict=True
    ):
        for i, (method, model) in enumerate(tile_models(tiling).items()):
            scores = [
                cross_val_score(model, *parity(n, *each), cv=KFold(3)).mean() for each in sets
            ]
            columns.append([f"{score:.4f}" for score in scores])
            places = np.arange(len(sets)) + (i - 1) / 5
            ax.plot(scores, places, "os^"[i], color=COLOURS[i], label=method)
        ax.set(title=f"{title.capitalize()} tiles", xlabel="Three-fold accuracy")
        ax.grid(axis="x", alpha=0.3)
    figure.axes[0].set_yticks(range(len(sets)), names)
    figure.axes[0].set_ylabel("Parity set")
    figure.axes[0].invert_yaxis()
    figure.axes[0].legend(loc="upper left")
    header = ["Set", *methods, *(f"{method}, unaligned" for method in methods)]
    report.table("parity-accuracy", header, zip(names, *columns, strict=True))
    report.figure("parity_accuracy", figure)


if __name__ == "__main__":
    main()
