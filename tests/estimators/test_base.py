"""What all three estimators promise."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from tilecode_rl import AlbusClassifier, CMACRegressor, KATAClassifier
from tilecode_rl.estimators.tilings import KATA_FINENESS, choose_coder


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_pass_with_no_exemptions(kind):
    results = estimator_checks.check_estimator(kind())
    assert sum(result["status"] == "passed" for result in results) > 45
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind())


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_the_defaults_classify_real_data(classifier, name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert cross_val_score(classifier(), X, y).mean() >= 0.9


def test_a_grid_search_over_a_pipeline_takes_frames_and_strings(classifier, bands):
    X, y = pd.DataFrame(bands[0], columns=["a", "b"]), pd.Series(list("xyz"))[bands[1]]
    option = f"{classifier.__name__.lower()}__n_tiles"
    search = GridSearchCV(make_pipeline(StandardScaler(), classifier()), {option: [6, 200]}, cv=2)
    with pytest.warns(UserWarning, match="meet no visited tile"):
        search.fit(X, y)
    assert search.best_params_ == {option: 6}
    assert search.best_score_ > 0.9
    assert set(search.predict(X)) == set("xyz")


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("fault", ["nan", "infinity", "nan target", "short target", "text"])
def test_bad_rows_leave_the_model_as_it_was(kind, bands, method, fault):
    frame = pd.DataFrame(bands[0], columns=["a", "b"])
    model = kind().fit(frame, bands[1])
    before = pickle.dumps(model)
    X, y = frame.astype(object), bands[1].astype(float)
    X.iloc[-1, 1] = {"nan": np.nan, "infinity": np.inf, "text": "many"}.get(fault, 0.5)
    y[-1] = np.nan if fault == "nan target" else 0
    if method == "fit":
        X.columns = ["c", "d"]
    with pytest.raises(ValueError, match=r"NaN|infinity|inconsistent|many"):
        getattr(model, method)(X, y[:-1] if fault == "short target" else y)
    assert pickle.dumps(model) == before


def test_a_changed_width_is_refused(kind, bands):
    model = kind().fit(*bands)
    before = pickle.dumps(model)
    for call in model.predict, model.visited, lambda X: model.partial_fit(X, [0]):
        with pytest.raises(ValueError, match="3 features"):
            call([[0.1, 0.2, 0.3]])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "gaussian"}, "kernel must be one of"),
        ({"n_tiles": 0}, "n_tiles"),
        ({"n_tilings": 2.5}, "n_tilings"),
        ({"offsets": "even"}, "offsets"),
        ({"bounds": ([0, 0, 0], [1, 1, 1])}, "2 feature"),
        ({"bounds": 1}, r"\(low, high\)"),
        ({"bounds": (0, np.inf)}, "finite"),
        ({"bounds": (1, 0)}, "each low below"),
        ({"bounds": [(0, 1), (0, 1)]}, "all the lows"),
        ({"wrap": [0]}, "period"),
        ({"edges": [0.5]}, "edges must map"),
        ({"groups": [(0, 5)]}, "groups"),
    ],
)
def test_a_bad_option_is_named_and_leaves_the_model_unfitted(kind, bands, options, message):
    model = kind(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(*bands)
    assert vars(model).keys() == vars(kind()).keys()
    with pytest.raises(NotFittedError):
        model.predict(bands[0])


def test_partial_fit_refuses_an_unknown_class(classifier, bands):
    model = classifier().partial_fit(*bands)
    before = pickle.dumps(model)
    for labels in [0, 7], ["0", "1"]:
        with pytest.raises(ValueError, match="unknown class"):
            model.partial_fit(bands[0][:2], labels)
    with pytest.raises(ValueError, match="the model has"):
        model.partial_fit(*bands, classes=[0, 1, 2, 7])
    assert pickle.dumps(model) == before


def test_a_declared_class_may_arrive_later(classifier):
    model = classifier(bounds=(0, 1), n_tiles=4)
    model.partial_fit([[0.1]], ["near"], classes=["near", "far"]).partial_fit([[0.9]], ["far"])
    assert model.predict([[0.15], [0.85]]).tolist() == ["near", "far"]


def test_missing_or_mixed_labels_are_refused(classifier):
    for labels in ["a", None], ["a", 1]:
        with pytest.raises(ValueError, match="label"):
            classifier().fit([[0], [1]], np.array(labels, dtype=object))


def test_partial_fit_warns_only_when_it_clips_much(kind, bands, recwarn):
    X, y = bands
    model = kind().partial_fit(X[:300], y[:300]).partial_fit(X[300:], y[300:])
    assert not recwarn.list
    with pytest.warns(UserWarning, match="outside the bounds") as caught:
        model.partial_fit(X + 0.5, y)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("value", [0.0, -3.0, 1e18])
def test_a_constant_column_changes_nothing(kind, bands, value):
    X, y = bands
    wide = np.insert(X, 1, value, axis=1)
    expected = kind().fit(X, y).predict(X)
    for bounds in None, (wide.min(axis=0), wide.max(axis=0)):
        model = kind(bounds=bounds).fit(wide, y)
        np.testing.assert_allclose(model.predict(np.insert(X, 1, 5.0, axis=1)), expected)


def test_identical_rows_give_the_commonest_class(classifier):
    assert classifier().fit(np.ones((9, 2)), [0] * 2 + [1] * 7).predict([[1, 1]]) == [1]


def test_a_point_in_no_visited_tile_gets_the_default_answer():
    X, y, points = [[0.0], [0.1], [0.9], [0.95], [1.0]], [0, 0, 2, 2, 2], [[0.0], [0.5]]
    answers = {
        KATAClassifier(n_tiles=10): 2,
        AlbusClassifier(n_tiles=10): 2,
        AlbusClassifier(n_tiles=10, mapping="scalar"): 2,
        CMACRegressor(n_tiles=10): 1.2,
    }
    for model, answer in answers.items():
        assert model.fit(X, y).visited(points).tolist() == [True, False]
        assert model.predict(points) == pytest.approx([0, answer], abs=0.01)


def test_wide_data_are_grouped_unless_a_count_is_given(kind):
    X, y = datasets.load_wine(return_X_y=True)
    groups = kind().fit(X, y).coder_.to_dict()["groups"]
    assert {len(group) for group in groups} == {8}
    assert set().union(*groups) == set(range(13))
    joint = kind(n_tiles=8, n_tilings=16).fit(X[::2], y[::2])
    assert joint.coder_.n_active == 16
    assert not joint.visited(X[1::2]).any()


@pytest.mark.parametrize("width", [1, 5, 8, 30])
def test_default_tilings_stay_within_their_memory_budget(width):
    settings = choose_coder(np.outer([0.0, 1.0], np.ones(width)), 1e9, KATA_FINENESS).to_dict()
    cells = (settings["n_tiles"][0] + 1) ** len(settings["groups"][0])
    assert 2**13 < cells * sum(settings["n_tilings"]) <= 2**24


def test_too_many_features_are_refused(kind):
    with pytest.raises(ValueError, match="1,024"):
        kind().fit(np.eye(2, 1025), [0, 1])


def test_a_huge_value_needs_bounds_and_is_then_clipped(kind, bands):
    X, y = bands
    X[0, 0] = 1e38
    with pytest.raises(ValueError, match="Pass bounds"):
        kind().fit(X, y)
    assert kind(bounds=(0, 1)).fit(X, y).score(X, y) > 0.9
