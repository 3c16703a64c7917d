import numpy as np
import pytest
from sklearn.metrics import get_scorer

from tilecode_rl import AlbusClassifier, CMACRegressor, KATAClassifier

X, TEST = np.random.default_rng(0).uniform(size=(2, 600, 2))
RANKING = ["accuracy", "f1", "roc_auc", "average_precision"]


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (AlbusClassifier(), RANKING),
        (AlbusClassifier(mapping="scalar"), RANKING),
        (KATAClassifier(), [*RANKING, "roc_auc_ovr"]),
        (CMACRegressor(), ["r2", "explained_variance"]),
    ],
)
def test_scikit_learns_scorers_rate_a_good_model_well(model, names):
    model.fit(X, (X[:, 0] > 0.4).astype(int))
    for name in names:
        assert get_scorer(name)(model, TEST, (TEST[:, 0] > 0.4).astype(int)) > 0.9, name


@pytest.mark.parametrize("mapping", ["vector", "scalar"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_decision_function_agrees_with_predict_even_in_unvisited_tiles(mapping, n_classes):
    labels = (np.sqrt(X[:, 0]) * n_classes).astype(int)
    model = AlbusClassifier(mapping=mapping, bounds=(0, 2), n_tiles=16).fit(X, labels)
    scores = model.decision_function(2 * TEST)
    assert 0 < model.visited(2 * TEST).mean() < 1
    chosen = scores > 0 if n_classes == 2 else scores.argmax(axis=1)
    np.testing.assert_array_equal(chosen, model.predict(2 * TEST))
