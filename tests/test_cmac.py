import pickle

import numpy as np
import pytest

from tilecode_rl import CMAC, TileCoder

SQUARE = TileCoder([0, 0], [1, 1], n_tilings=6)


@pytest.mark.parametrize("n_outputs", [1, 3, 4, 9])
def test_a_value_is_the_sum_of_the_active_weights(n_outputs):
    rng = np.random.default_rng(0)
    values = CMAC(SQUARE, n_outputs=n_outputs)
    values.weights = rng.normal(size=(SQUARE.n_features, n_outputs))
    x = rng.uniform(-0.5, 1.5, (4, 25, 2))
    assert np.allclose(values.value(x), values.weights[SQUARE.indices(x)].sum(axis=2))
    assert np.array_equal(values.value(x[0, 0]), values.value(x)[0, 0])


@pytest.mark.parametrize("options", [{"n_tilings": 32}, {"n_tilings": 16, "hash_size": 64}])
def test_one_update_removes_alpha_of_the_error_from_one_output(options):
    values = CMAC(TileCoder([0, 0], [1, 1], **options), n_outputs=3, initial_value=2.0)
    values.update([0.3, 0.6], 10.0, alpha=0.5, output=1)
    assert values.value([0.3, 0.6]).tolist() == [2.0, 7.0, 2.0]


@pytest.mark.parametrize("errors", [2.0, [1.0, -2.0, 3.0]])
def test_a_batch_updates_as_its_points_do_in_turn(errors):
    x = np.array([[0.1, 0.1], [0.12, 0.1], [0.9, 0.5]])
    values, expected = CMAC(SQUARE), np.zeros(SQUARE.n_features)
    values.update(x, errors, alpha=0.3)
    for point, error in zip(x, np.broadcast_to(errors, 3), strict=True):
        expected[SQUARE.indices(point)] += 0.3 * error / 6
    assert np.allclose(values.weights[:, 0], expected)


def test_small_steps_near_the_least_squares_fit():
    coder = TileCoder([0], [1], n_tilings=2, n_tiles=3)
    x = np.random.default_rng(0).random((30, 1))
    y = np.sin(6 * x[:, 0])
    values = CMAC(coder)
    for _ in range(3000):
        values.update(x, y - values.value(x)[:, 0], alpha=0.05)
    features = coder.encode(x).astype(float)
    assert np.allclose(values.value(x)[:, 0], features @ np.linalg.lstsq(features, y)[0], atol=1e-4)


def test_weights_are_live_and_survive_pickling():
    values = CMAC(SQUARE, initial_value=3.0)
    values.weights *= 2
    twin = pickle.loads(pickle.dumps(values))
    twin.weights[:] += 1
    assert values.value([0.5, 0.5]).tolist() == [6.0]
    assert twin.value([0.5, 0.5]).tolist() == [12.0]


def test_weights_of_another_shape_are_refused():
    with pytest.raises(ValueError, match="weights have shape"):
        CMAC(SQUARE, n_outputs=2).weights = [1.0, 2.0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": [[0, 0], [np.nan, 0]]}, "NaN"),
        ({"x": [0, 0, 0]}, "shape"),
        ({"error": [1.0, np.nan]}, "nothing was updated"),
        ({"error": [1.0, 1e308], "alpha": 100}, "nothing was updated"),
        ({"error": [1.0, 2.0, 3.0]}, "3 errors for 2"),
        ({"error": "big"}, "error must hold numbers"),
        ({"alpha": -0.1}, "alpha"),
        ({"output": 2}, "output"),
        ({"output": -1}, "output"),
    ],
)
def test_a_bad_update_is_refused_and_changes_nothing(change, message):
    values = CMAC(SQUARE, n_outputs=2)
    with pytest.raises(ValueError, match=message):
        values.update(**{"x": [[0, 0], [1, 1]], "error": 1.0, "alpha": 0.5, **change})
    assert not values.weights.any()


@pytest.mark.parametrize(
    ("coder", "options", "message"),
    [
        (None, {}, "must be a TileCoder"),
        (SQUARE, {"n_outputs": 0}, "n_outputs"),
        (SQUARE, {"initial_value": np.nan}, "initial_value"),
        (TileCoder([0, 0], 1, n_tiles=10_000), {}, "hash_size"),
    ],
)
def test_bad_options_are_refused(coder, options, message):
    with pytest.raises(ValueError, match=message):
        CMAC(coder, **options)
