import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tilecode_rl import AlbusClassifier, CMACRegressor, KATAClassifier, load
from tilecode_rl.estimators import locks

TILING = {"bounds": (0, 1), "n_tiles": 40, "n_tilings": 8}
X = np.random.default_rng(0).uniform(size=(20_000, 3))
Y = (X[:, 0] > 0.5).astype(int)


def together(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result(timeout=120) for future in [pool.submit(job) for job in jobs]]


@pytest.mark.parametrize("kind", [KATAClassifier, AlbusClassifier, CMACRegressor])
def test_learning_saving_and_predicting_take_turns(kind, tmp_path):
    model = kind(**TILING).partial_fit(X[:100], Y[:100])

    def learn(half):
        for rows in np.array_split(np.arange(100 + half, len(X), 2), 10):
            model.partial_fit(X[rows], Y[rows])

    def use():
        for _ in range(4):
            model.save(tmp_path / "model.npz")
            for each in (model, load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
                assert np.abs(each.predict(X[:100]) - Y[:100]).mean() < 0.3

    together(lambda: learn(0), lambda: learn(1), use)
    alone = kind(**TILING).partial_fit(X, Y)
    assert model.n_visited_ == alone.n_visited_
    if kind is KATAClassifier:
        np.testing.assert_allclose(model.predict_proba(X[:500]), alone.predict_proba(X[:500]))
    else:
        assert model.n_iter_ == 21


def test_a_prediction_waits_for_a_fit_that_starts_afresh():
    model = KATAClassifier(**TILING).fit(X, Y)
    expected = model.predict(X[:50]).tolist()
    _, answers = together(
        lambda: [model.fit(X, Y) for _ in range(3)],
        lambda: [model.predict(X[:50]).tolist() for _ in range(100)],
    )
    assert answers == [expected] * 100


def test_models_may_merge_each_other_at_once():
    a, b = (KATAClassifier(**TILING).fit(X[:500], Y[:500]) for _ in range(2))
    together(lambda: a.merge(b), lambda: b.merge(a))
    assert sorted(model.class_count_.sum() for model in (a, b)) == [1000, 1500]


def test_a_copy_shares_no_table_and_a_lock_goes_with_its_model():
    model = KATAClassifier(**TILING).fit(X[:100], Y[:100])
    twin = copy.copy(model).partial_fit(X[:100], Y[:100])
    assert (model.class_count_.sum(), twin.class_count_.sum()) == (100, 200)
    key = id(twin)
    del twin
    assert key not in locks._LOCKS
