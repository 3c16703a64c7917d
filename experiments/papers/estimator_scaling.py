"""KATA's time and memory from one to ten million samples."""

import statistics
import sys
from pathlib import Path

from matplotlib.figure import Figure
from parity_sets import ALIGNED, name, parity, timed, warm_up

from tilecode_rl import KATAClassifier
from tilecode_rl.plots.style import COLOURS

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

SIZES = [1_000_000, 2_000_000, 5_000_000, 10_000_000]
SETS = [(2, 2), (5, 2)]


def main() -> None:
    report = Report(__doc__)
    sizes = [size // 500 for size in SIZES] if report.quick else SIZES
    warm_up()
    figure = Figure((9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    rows = []
    for colour, marker, each in zip(COLOURS, "os", SETS, strict=False):
        X, y = parity(sizes[-1], *each)
        times, megabytes = [], []
        for n in sizes:
            model = KATAClassifier(**ALIGNED)
            times.append(statistics.median(timed(model.fit, X[:n], y[:n])[0] for _ in range(3)))
            megabytes.append(model.nbytes_ / 1e6)
            cost = f"{times[-1] / n * 1e6:.2f}", f"{model.n_visited_:,}", f"{megabytes[-1]:.2f}"
            rows.append([name(*each), f"{n:,}", *cost])
        for ax, values in (left, times), (right, megabytes):
            ax.plot(
                [n / 1e6 for n in sizes], values, color=colour, marker=marker, label=name(*each)
            )
    left.set(xlabel="Samples (millions)", ylabel="Training time (s)", xlim=0, ylim=0)
    right.set(xlabel="Samples (millions)", ylabel="Model's memory (MB)", yscale="log", xlim=0)
    left.legend()
    report.show(["Set", "Samples", "µs a sample", "Visited tiles", "MB"], rows)
    report.figure("kata_scaling", figure)


if __name__ == "__main__":
    main()
