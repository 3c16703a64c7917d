import pickle

import numpy as np
import pandas as pd
import pytest

from tilecode_rl import AlbusClassifier, KATAClassifier

TILING = {"bounds": (0, 1), "n_tiles": 5, "n_tilings": 8}


def assert_same(model, other, X):
    assert model.classes_.tolist() == other.classes_.tolist()
    assert model.n_visited_ == other.n_visited_
    np.testing.assert_allclose(model.class_count_, other.class_count_)
    np.testing.assert_allclose(model.predict_proba(X), other.predict_proba(X), atol=1e-12)


def test_order_and_batches_do_not_matter(bands):
    X, y = bands
    streamed = KATAClassifier(**TILING)
    for rows in np.array_split(np.argsort(y), 7):
        streamed.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
    assert_same(streamed, KATAClassifier(**TILING).fit(X, y), X)


@pytest.mark.parametrize("options", [{}, {"priors": "uniform"}, {"n_tiles": 3000}])
def test_shards_that_lack_classes_merge_into_one_fit(bands, options):
    X, y = bands[0], np.array(["z", "mm", "aaa"])[bands[1]]
    shards = [
        KATAClassifier(**TILING | options).fit(X[rows], y[rows].tolist())
        for rows in np.array_split(np.argsort(bands[1]), 6)
    ]
    before = pickle.dumps(shards[1:])
    assert shards[0].merge(*shards[1:]) is shards[0]
    assert_same(shards[0], KATAClassifier(**TILING | options).fit(X, y), X)
    assert pickle.dumps(shards[1:]) == before


def test_a_model_merged_with_itself_counts_each_row_twice(bands):
    model = KATAClassifier(**TILING).fit(*bands)
    doubled = KATAClassifier(**TILING).fit(*bands, sample_weight=np.full(600, 2))
    assert_same(model.merge(model), doubled, bands[0])


def test_unlike_models_are_not_merged(bands):
    X, y = pd.DataFrame(bands[0], columns=["a", "b"]), bands[1]
    model = KATAClassifier(**TILING, priors=[0.2, 0.3, 0.5]).fit(X, y)
    like, before = KATAClassifier(**TILING).fit(X, y), pickle.dumps(model)
    unlike = {
        "n_tiles": KATAClassifier(**TILING | {"n_tiles": 6}).fit(X, y),
        "low, high": KATAClassifier(**TILING | {"bounds": None}).fit(X, y),
        "offsets": KATAClassifier(**TILING, offsets="uniform").fit(X, y),
        "kernel": KATAClassifier(**TILING, kernel="step").fit(X, y),
        "different features": KATAClassifier(**TILING).fit(X[["b", "a"]], y),
        "string and number": KATAClassifier(**TILING).fit(X, y.astype(str)),
        "priors has 3": KATAClassifier(**TILING).fit(X, y + 1),
        "not fitted": KATAClassifier(**TILING),
        "AlbusClassifier": AlbusClassifier(**TILING).fit(X, y),
    }
    for message, other in unlike.items():
        with pytest.raises(ValueError, match=message):
            model.merge(like, other)
    assert pickle.dumps(model) == before


def test_weights_equal_repeated_rows_even_with_default_tilings(bands):
    X, y = bands
    weights = np.random.default_rng(0).integers(0, 9, len(y)) * (X[:, 0] < 0.8)
    repeated = KATAClassifier().fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_same(KATAClassifier().fit(X, y, sample_weight=weights), repeated, X)


def test_weights_that_sum_to_one_do_not_coarsen_the_tiles(bands):
    weighted = KATAClassifier().fit(*bands, sample_weight=np.full(600, 1 / 600))
    assert weighted.coder_ == KATAClassifier().fit(*bands).coder_


@pytest.mark.parametrize("weight", [-1.0, np.nan, 1e200])
def test_a_bad_weight_leaves_the_model_as_it_was(bands, weight):
    model = KATAClassifier().fit(*bands)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="weight"):
        model.partial_fit(bands[0][:2], [0, 1], sample_weight=[1.0, weight])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("priors", "odds"), [(None, 9), ("uniform", 1), ([0.5, 0.5], 1), ({1: 0.8, 0: 0.2}, 0.25)]
)
def test_a_prior_counts_once(priors, odds):
    rng = np.random.default_rng(0)
    y = np.arange(200_000) % 10 == 0
    X = rng.normal(2 * y - 1.0)[:, None]
    model = KATAClassifier(n_tiles=30, priors=priors).fit(X, y.astype(int))
    line = np.linspace(-2, 2, 801)
    border = line[model.predict(line[:, None]).argmax()]
    assert border == pytest.approx(np.log(odds) / 2, abs=0.05)


def test_a_series_of_priors_is_read_by_label(bands):
    frequencies = pd.Series(bands[1]).value_counts(normalize=True)
    assert frequencies.index[0] != 0
    given, default = KATAClassifier(priors=frequencies).fit(*bands), KATAClassifier().fit(*bands)
    np.testing.assert_allclose(given.class_prior_, default.class_prior_)
    assert_same(given, default, bands[0])


@pytest.mark.parametrize(
    "priors", [[0.5, 0.5], [1, 1, 1], [1.5, -0.5, 0], [np.nan, 0.5, 0.5], {0: 0.5, 9: 0.5}, "even"]
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_priors_that_do_not_fit_leave_the_model_as_it_was(bands, priors, method):
    model = KATAClassifier().fit(*bands).set_params(priors=priors)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="priors"):
        getattr(model, method)(*bands)
    assert pickle.dumps(model) == before


def test_a_point_with_no_evidence_gets_the_priors():
    model = KATAClassifier(n_tiles=10, priors=[0.3, 0.7]).fit([[0], [1]], ["a", "b"])
    why = model.explain([0.5])
    assert why.probabilities.tolist() == model.predict_proba([[0.5]])[0].tolist() == [0.3, 0.7]
    assert why.prediction == "b"
    assert not why.visited.any()
    assert not why.contributions.any()


def test_an_explanation_adds_up_to_the_decision(bands):
    X, y = bands[0] * [100, 0.01] + [500, -1], bands[1]
    model = KATAClassifier(n_tiles=4, n_tilings=8, kernel="step", priors=[0.6, 0.3, 0.1]).fit(X, y)
    why = model.explain(X[:20])
    np.testing.assert_allclose(why.contributions.sum(axis=1), model.predict_proba(X[:20]))
    np.testing.assert_array_equal(why.prediction, model.predict(X[:20]))

    one = model.explain(X[3])
    np.testing.assert_array_equal(one.evidence, why.evidence[3])
    for lower, upper, evidence in zip(one.lower, one.upper, one.evidence, strict=True):
        inside = np.all((lower - 1e-12 <= X) & (upper + 1e-12 >= X), axis=1)
        assert inside[3]
        assert evidence.tolist() == np.bincount(y[inside], minlength=3).tolist()


@pytest.mark.filterwarnings("error")
def test_a_frames_row_can_be_explained(bands):
    X = pd.DataFrame(bands[0], columns=["a", "b"])
    model = KATAClassifier().fit(X, bands[1])
    np.testing.assert_allclose(model.explain(X.iloc[0]).probabilities, model.predict_proba(X)[0])


def test_a_wrapped_feature_shares_evidence_across_its_seam():
    model = KATAClassifier(bounds=(0, 24), n_tiles=6, wrap=[0]).fit(
        [[23.5], [12]], ["night", "day"]
    )
    assert model.predict([[0.5], [47.0]]).tolist() == ["night", "night"]


def test_large_sample_weights_do_not_choose_tiles_too_fine_for_the_rows():
    X = np.random.default_rng(0).random((1200, 2))
    y = X[:, 0] > 0.5
    model = KATAClassifier().fit(X[:200], y[:200], sample_weight=np.full(200, 1e6))
    assert model.score(X[200:], y[200:]) > 0.95
