"""The CMAC primer: hashed against virtual memory, and the model of a Purkinje cell."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from tilecode_rl import CMACRegressor, TileCoder
from tilecode_rl.plots.style import COLOURS

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

SURFACE: dict[str, Any] = {"n_tiles": 20, "n_tilings": 8, "offsets": "uniform"}
CELLS_A_LEVEL = [441, 331, 223, 113, 59, 29]  # The first holds a whole level; the rest are primes.
PURKINJE: dict[str, Any] = {"n_tiles": 5, "n_tilings": 100, "offsets": "uniform"}
PURKINJE_MEMORY: dict[str, Any] = {"hash_size": 100 * 2000, "hashing": "modular"}


def wave(points: NDArray[Any]) -> NDArray[Any]:
    return np.sin(2 * np.pi * points[:, 0]) * np.cos(np.pi * points[:, 1:].mean(axis=1))


def square(rng: np.random.Generator, n: int, width: int) -> NDArray[Any]:
    return rng.random((n, width))


def ring(rng: np.random.Generator, n: int, width: int) -> NDArray[Any]:
    """A closed path, such as a limb repeats: it visits few of the tiles."""
    angles = rng.uniform(0, 2 * np.pi, (n, 1))
    return 0.5 + 0.45 * np.cos(angles + np.arange(width) * np.pi / width)


def held_out_error(model: CMACRegressor, inputs: Any, n: int, width: int) -> float:
    rng = np.random.default_rng(0)
    train, test = inputs(rng, n, width), inputs(rng, n // 4, width)
    return float(np.sqrt(np.mean((model.fit(train, wave(train)).predict(test) - wave(test)) ** 2)))


def hashing(report: Report) -> None:
    n = 1000 if report.quick else 20_000
    virtual = TileCoder([0, 0], [1, 1], **SURFACE).n_features
    sizes = [cells * SURFACE["n_tilings"] for cells in CELLS_A_LEVEL]
    weights = [TileCoder([0, 0], [1, 1], hash_size=size, **SURFACE).n_features for size in sizes]
    figure = Figure((6.4, 3.8), layout="constrained")
    ax, columns = figure.subplots(), {}
    for inputs, line in (square, "o-"), (ring, "s--"):
        for colour, scheme in zip(COLOURS, ("modular", "mix"), strict=False):
            models = (
                CMACRegressor(bounds=(0, 1), hash_size=size, hashing=scheme, **SURFACE)
                for size in sizes
            )
            errors = [held_out_error(model, inputs, n, 2) for model in models]
            label = f"{inputs.__name__.capitalize()}, {scheme}"
            columns[label] = [f"{error:.3f}" for error in errors]
            ax.semilogy(
                [100 * w / virtual for w in weights], errors, line, color=colour, label=label
            )
    ax.set(xlabel="Working memory (% of virtual memory)", ylabel="Held-out RMS error", xlim=0)
    ax.legend()
    shares = [f"{w:,} ({w / virtual:.0%})" for w in weights]
    report.table(
        "primer-hashing", ["Weights", *columns], zip(shares, *columns.values(), strict=True)
    )
    report.figure("primer_hashing", figure)


def purkinje(report: Report) -> None:
    coder = TileCoder([0] * 5, [1] * 5, **PURKINJE, **PURKINJE_MEMORY)
    line = np.full((5000, 5), 0.2011)
    line[:, 0] = (np.arange(len(line)) + 0.5) / len(line)
    tiles = coder.indices(line)
    steps = 1 + np.any(tiles[1:] != tiles[:-1], axis=1).sum()
    hashed = CMACRegressor(bounds=(0, 1), max_iter=10, **PURKINJE, **PURKINJE_MEMORY)
    exact = CMACRegressor(bounds=(0, 1), max_iter=10, **PURKINJE)
    n = 1000 if report.quick else 100_000
    errors = [held_out_error(model, square, n, 5) for model in (hashed, exact)]
    rows = [
        ["Weights", "200,000", f"{coder.n_features:,}"],
        ["Resolution along an axis", "1/500", f"1/{steps}"],
        ["Virtual memory", "", f"{TileCoder([0] * 5, [1] * 5, **PURKINJE).n_features:,}"],
        ["Held-out RMS error, hashed", "", f"{errors[0]:.3f}"],
        ["Held-out RMS error, with no collisions", "", f"{errors[1]:.3f}"],
    ]
    report.table("primer-purkinje", ["Figure", "Primer", "Ours"], rows)

    figure = Figure((9, 3.4), layout="constrained")
    parts = {"The whole axis": slice(None), "A fiftieth of it": slice(2450, 2550)}
    lines = {
        "Target": wave(line),
        "No collisions": exact.predict(line),
        "Hashed": hashed.predict(line),
    }
    for ax, (title, part) in zip(figure.subplots(1, 2), parts.items(), strict=True):
        for colour, (label, values) in zip(("black", *COLOURS), lines.items(), strict=False):
            ax.plot(line[part, 0], values[part], color=colour, linewidth=1.2, label=label)
        ax.set(title=title, xlabel="x₀, with the other inputs fixed", ylabel="Output")
    figure.axes[0].legend()
    report.figure("primer_purkinje", figure)


def main() -> None:
    report = Report(__doc__)
    hashing(report)
    purkinje(report)


if __name__ == "__main__":
    main()
