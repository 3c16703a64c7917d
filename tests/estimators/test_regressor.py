import pickle

import numpy as np
import pytest

from tilecode_rl import CMACRegressor


@pytest.fixture
def wave():
    X = np.random.default_rng(0).random((2000, 2))
    return X, np.sin(6 * X[:, 0]) * np.cos(3 * X[:, 1])


@pytest.mark.parametrize("kernel", ["step", "linear"])
def test_one_update_removes_the_learning_rates_share_of_the_error(kernel):
    model = CMACRegressor(bounds=(0, 1), kernel=kernel, learning_rate=0.25, fit_intercept=False)
    assert model.partial_fit([[0.3, 0.6]], [8.0]).predict([[0.3, 0.6]]) == pytest.approx([2.0])
    assert model.loss_curve_ == [64.0]


@pytest.mark.parametrize("options", [{}, {"kernel": "linear"}, {"offsets": "spread"}])
def test_a_smooth_function_is_learned(wave, options):
    X, y = wave
    assert CMACRegressor(**options).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.995


def test_a_small_rate_nears_the_least_squares_fit(wave):
    X, y = wave[0][:300], wave[1][:300]
    options = {"n_tiles": 2, "n_tilings": 2, "learning_rate": 0.005, "decay": 0}
    model = CMACRegressor(**options, max_iter=400, tol=None).fit(X, y)
    features = model.coder_.encode(X).astype(float)
    np.testing.assert_allclose(
        model.predict(X), features @ np.linalg.lstsq(features, y)[0], atol=0.02
    )


def test_a_vector_target_is_one_cmac_a_component(wave):
    X, Y = wave[0], np.column_stack([wave[1], 100 * wave[0][:, 0]])
    model = CMACRegressor(max_iter=3, tol=None)
    apart = np.column_stack([model.fit(X, y).predict(X) for y in Y.T])
    np.testing.assert_allclose(model.fit(X, Y).predict(X), apart, atol=1e-9)
    assert model.fit(X, Y[:, :1]).predict(X).shape == (2000, 1)


def test_uneven_edges_put_resolution_where_it_is_needed():
    X = np.geomspace(1e-3, 1, 1000)[:, None]
    y, edges = np.log(X[:, 0]), {0: np.geomspace(1e-3, 2, 9)}
    assert CMACRegressor(edges=edges).fit(X, y).score(X, y) > 0.999
    assert CMACRegressor(n_tiles=8).fit(X, y).score(X, y) < 0.99


@pytest.mark.parametrize("hashing", ["mix", "modular"])
def test_hashing_caps_the_weights_at_some_cost(wave, hashing):
    exact = CMACRegressor(n_tiles=10, n_tilings=8).fit(*wave)
    hashed = CMACRegressor(n_tiles=10, n_tilings=8, hash_size=500, hashing=hashing).fit(*wave)
    assert hashed.n_visited_ <= 500 < exact.n_visited_
    assert 0.6 < hashed.score(*wave) < exact.score(*wave)


def test_training_stops_by_each_rule(wave):
    assert CMACRegressor(max_iter=7, tol=None).fit(*wave).n_iter_ == 7
    curve = CMACRegressor(target_error=1e-3).fit(*wave).loss_curve_
    assert curve[-1] <= 1e-3 < min(curve[:-1])
    curve = np.array(CMACRegressor(tol=0.2).fit(*wave).loss_curve_)
    progress = 1 - curve[2:] / curve[:-2]
    assert progress[-1] < 0.2 <= progress[:-1].min()


def test_a_constant_target_needs_one_pass(wave):
    model = CMACRegressor().fit(wave[0], np.full(2000, 3.0))
    assert (model.n_iter_, model.predict([[0.5, 0.5]])) == (1, [3.0])


def test_passes_of_partial_fit_equal_a_fit(wave):
    streamed = CMACRegressor().partial_fit(*wave).partial_fit(*wave)
    whole = CMACRegressor(max_iter=2).fit(*wave)
    assert streamed.loss_curve_ == whole.loss_curve_
    assert CMACRegressor(max_iter=2, random_state=1).fit(*wave).loss_curve_ != whole.loss_curve_


@pytest.mark.parametrize(("y", "message"), [([[1.0, 2.0]], "1 target"), ([1e200], "Scale")])
def test_a_bad_target_leaves_the_model_as_it_was(wave, y, message):
    model = CMACRegressor(max_iter=1).fit(*wave)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit([[0.5, 0.5]], y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("learning_rate", 0),
        ("learning_rate", 2),
        ("decay", -1),
        ("max_iter", 0),
        ("tol", "none"),
        ("hash_size", 3),
        ("hashing", "md5"),
    ],
)
def test_a_bad_training_option_is_named(wave, name, value):
    with pytest.raises(ValueError, match=name):
        CMACRegressor(**{name: value}).fit(*wave)
