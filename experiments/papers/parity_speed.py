"""KATA's speed on the parity sets, against Albus's classifier, k-NN and histogram boosting."""

import statistics
import sys
from pathlib import Path

from parity_sets import ALIGNED, SAMPLES, SETS, name, parity, peers, tile_models, timed, warm_up
from threadpoolctl import threadpool_limits

from tilecode_rl import AlbusClassifier

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

TEST_ROWS = 20_000  # k-NN would take minutes over whole folds.


def measure(dimensions: int, classes: int, quick: bool) -> tuple[list[str], list[str]]:
    """One set's rows of the two tables, from one fold."""
    X, y = parity(6000 if quick else SAMPLES, dimensions, classes)
    cut = len(X) * 2 // 3
    train, X_test, y_test = (X[:cut], y[:cut]), X[cut:][:TEST_ROWS], y[cut:][:TEST_ROWS]
    models = tile_models(ALIGNED) | peers(quick)
    fit, predict, accuracy = {}, {}, {}
    for method, model in models.items():
        repeats = range(3 if method == "KATA" else 1)  # Its runs are short, and so the noisiest.
        fit[method] = statistics.median(timed(model.fit, *train)[0] for _ in repeats)
        runs = [timed(model.predict, X_test) for _ in repeats]
        predict[method] = statistics.median(seconds for seconds, _ in runs)
        accuracy[method] = (runs[0][1] == y_test).mean()
    one_epoch = AlbusClassifier(mapping="scalar", max_iter=1, validation_fraction=0, **ALIGNED)
    against_albus = [
        f"{cut / fit['KATA'] / 1e6:.1f}",
        *(
            f"{fit[method] / fit['KATA']:.1f}× ({models[method].n_iter_})"
            for method in ("Albus, scalar", "Albus, vector")
        ),
        f"{timed(one_epoch.fit, *train)[0] / fit['KATA']:.1f}×",
    ]
    against_peers = [
        *(
            f"{times[method] / times['KATA']:.1f}×"
            for times in (fit, predict)
            for method in peers(quick)
        ),
        *(f"{accuracy[method]:.3f}" for method in ("KATA", *peers(quick))),
    ]
    return [name(dimensions, classes), *against_albus], [name(dimensions, classes), *against_peers]


def main() -> None:
    report = Report(__doc__)
    warm_up()
    with threadpool_limits(1):
        rows = [measure(*each, report.quick) for each in (SETS[:1] if report.quick else SETS)]
    albus = ["KATA, million samples/s", "Scalar (epochs)", "Vector (epochs)", "One scalar epoch"]
    report.table("parity-speed", ["Set", *albus], [row[0] for row in rows])
    others = [f"{method}: {what}" for what in ("fit", "predict") for method in peers(False)]
    others += [f"{method}: accuracy" for method in ("KATA", *peers(False))]
    report.table("parity-peers", ["Set", *others], [row[1] for row in rows])


if __name__ == "__main__":
    main()
