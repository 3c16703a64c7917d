"""Training time and accuracy against the number of samples, on each parity set."""

import sys
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from parity_sets import ALIGNED, SAMPLES, SETS, name, parity, peers, tile_models, timed, warm_up
from threadpoolctl import threadpool_limits

from tilecode_rl.plots.style import COLOURS

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

SIZES = [1000, 3000, 10_000, 30_000, 100_000, 300_000, SAMPLES]
LARGEST_FOR_PEERS = 100_000  # parity_speed.py times them on a full fold.
TEST_ROWS = 10_000


def main() -> None:
    report = Report(__doc__)
    warnings.filterwarnings("ignore", ".*meet no visited tile")  # Expected of the fewest samples.
    sets, sizes = (SETS[:1], SIZES[:2]) if report.quick else (SETS, SIZES)
    warm_up()
    figure = Figure((14, 5.4), layout="constrained")
    panels = figure.subplots(2, len(sets), sharex=True, sharey="row", squeeze=False)
    for (top, bottom), each in zip(panels.T, sets, strict=True):
        X, y = parity(sizes[-1] + TEST_ROWS, *each)
        tiled = tile_models(ALIGNED)
        for i, (method, model) in enumerate((tiled | peers(report.quick)).items()):
            counts = [n for n in sizes if method in tiled or n <= LARGEST_FOR_PEERS]
            results = [
                (timed(model.fit, X[:n], y[:n])[0], model.score(X[-TEST_ROWS:], y[-TEST_ROWS:]))
                for n in counts
            ]
            style = {"color": COLOURS[i], "marker": "os^vD"[i], "markersize": 4, "label": method}
            top.loglog(counts, np.transpose(results)[0], **style)
            bottom.plot(counts, np.transpose(results)[1], **style)
        top.set_title(name(*each), fontsize="medium")
    panels[0, 0].set_ylabel("Training time (s)")
    panels[1, 0].set_ylabel("Held-out accuracy")
    figure.supxlabel("Training samples", fontsize="medium")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    report.figure("parity_samples", figure)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
