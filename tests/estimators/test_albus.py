import numpy as np
import pytest

from tilecode_rl import AlbusClassifier


@pytest.fixture
def board():
    X = np.random.default_rng(0).random((12_000, 2))
    return X, (X * 3).astype(int).sum(axis=1) % 3


def test_the_vector_mapping_beats_the_scalar_where_classes_have_no_order(board):
    X, y = board
    scalar, vector = (
        AlbusClassifier(mapping=mapping, n_tiles=10)
        .fit(X[2000:], y[2000:])
        .score(X[:2000], y[:2000])
        for mapping in ("scalar", "vector")
    )
    assert 0.9 < scalar < vector - 0.01


def test_both_mappings_agree_on_two_classes(board):
    X, y = board[0][:900], board[1][:900] == 0
    scalar, vector = (AlbusClassifier(mapping=each).fit(X, y) for each in ("scalar", "vector"))
    np.testing.assert_array_equal(scalar.predict(board[0]), vector.predict(board[0]))


def test_training_stops_at_the_first_epoch_that_gains_too_little(board):
    model = AlbusClassifier(n_tiles=3, update="paper", learning_rate=0.3).fit(*board)
    gains = np.diff(model.validation_scores_)
    assert 2 < model.n_iter_ == len(model.validation_scores_) < model.max_iter
    assert gains[-1] < 0.001 <= gains[:-1].min()
    assert model.set_params(tol=None, max_iter=4).fit(*board).n_iter_ == 4


def test_held_out_rows_are_learned_in_the_end(board):
    assert AlbusClassifier(n_tiles=5000, n_tilings=2).fit(*board).score(*board) == 1.0


def test_few_rows_are_not_held_out(bands):
    model = AlbusClassifier().fit(*bands)
    assert model.validation_scores_ == []
    assert model.loss_curve_[-1] < model.loss_curve_[0] / 2


@pytest.mark.parametrize(("update", "left"), [("normalised", 0.0), ("paper", 7 / 8)])
def test_the_papers_step_removes_one_tilings_share_of_the_error(update, left):
    model = AlbusClassifier(n_tilings=8, kernel="step", update=update, max_iter=2).fit([[0.5]], [1])
    assert model.loss_curve_ == pytest.approx([1.0, left**2])


def test_the_decaying_gain_withstands_noisy_labels_in_a_stream():
    rng = np.random.default_rng(0)
    X = rng.random((6000, 1))
    truth = X[:, 0] > 0.5
    noisy = truth ^ (rng.random(6000) < 0.3)
    constant, decaying = AlbusClassifier(decay=0), AlbusClassifier()
    for rows in np.split(np.arange(6000), 6):
        for model in constant, decaying:
            model.partial_fit(X[rows], noisy[rows])
    assert constant.score(X, truth) < 0.9 < 0.95 < decaying.score(X, truth)


@pytest.mark.parametrize(
    ("name", "value"), [("mapping", "matrix"), ("update", "lms"), ("validation_fraction", 1.0)]
)
def test_a_bad_option_is_named(bands, name, value):
    with pytest.raises(ValueError, match=name):
        AlbusClassifier(**{name: value}).fit(*bands)
