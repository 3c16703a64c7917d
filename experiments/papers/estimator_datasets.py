"""Both classifiers at their defaults, and two peers, on scikit-learn's bundled data."""

import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from parity_sets import peers
from sklearn import datasets
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tilecode_rl import AlbusClassifier, KATAClassifier
from tilecode_rl.plots.style import COLOURS

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

DATA = {
    "Iris": datasets.load_iris,
    "Wine": datasets.load_wine,
    "Breast cancer": datasets.load_breast_cancer,
    "Digits": datasets.load_digits,
}
TILES = [1, 2, 3, 4, 5, 6, 8]


def share_visited(model: KATAClassifier, X: Any, y: Any) -> float:
    return float(model.visited(X).mean())


def main() -> None:
    report = Report(__doc__)
    splits, repeats = (2, 1) if report.quick else (5, 3)
    folds = RepeatedStratifiedKFold(n_splits=splits, n_repeats=repeats, random_state=2024)
    models = {"KATA": KATAClassifier(), "Albus": AlbusClassifier()} | peers(report.quick)
    models["k-NN"] = make_pipeline(StandardScaler(), models["k-NN"])
    figure = Figure((6.4, 3.6), layout="constrained")
    ax, rows = figure.subplots(), []
    for i, title in enumerate(list(DATA)[:2] if report.quick else DATA):
        X, y = DATA[title](return_X_y=True)
        scores = [cross_val_score(model, X, y, cv=folds).mean() for model in models.values()]
        shares = [
            cross_val_score(KATAClassifier(n_tiles=n), X, y, cv=folds, scoring=share_visited).mean()
            for n in TILES
        ]
        rows.append(
            [
                title,
                f"{len(X):,} × {X.shape[1]}",
                *(f"{s:.3f}" for s in scores),
                f"{shares[-1]:.1%}",
            ]
        )
        ax.plot(TILES, shares, color=COLOURS[i], marker="os^v"[i], label=f"{title}, {X.shape[1]}-D")
    ax.set(
        xlabel="Tiles an axis, with no groups", ylabel="Share of held-out rows in a visited tile"
    )
    figure.legend(loc="outside right upper")
    header = ["Data", "Rows × features", *models, "In a visited tile at `n_tiles=8`"]
    report.table("estimator-datasets", header, rows)
    report.figure("estimator_datasets", figure)


if __name__ == "__main__":
    main()
