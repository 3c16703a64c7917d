import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from tilecode_rl import KATAClassifier, load
from tilecode_rl.storage import read_model, write_model

FORMAT_1 = Path(__file__).parents[1] / "data" / "format_1"
POINTS = [[0.1, 0.2], [0.5, 0.45], [0.9, 0.8]]
KATA = [[1.0, 0.0, 0.0], [0.176114, 0.823886, 0.0], [0.0, 0.0, 1.0]]
ALBUS = ["low", "mid", "top"]
REGRESSOR = [[0.032185, -0.247455], [0.494693, -0.969038], [0.917536, -1.538844]]


def test_the_first_formats_files_still_predict_the_same():
    frame = pd.DataFrame(POINTS, columns=["a", "b"])
    kata, wide = load(FORMAT_1 / "kata_classifier.npz"), load(FORMAT_1 / "kata_classifier_wide.npz")
    np.testing.assert_allclose(kata.predict_proba(frame), KATA, atol=1e-6)
    assert wide.predict(np.outer([0, 0.5, 1], np.ones(30))).tolist() == [0, 1, 2]
    assert load(FORMAT_1 / "albus_classifier.npz").predict(POINTS).tolist() == ALBUS
    regressor = load(FORMAT_1 / "cmac_regressor.npz")
    np.testing.assert_allclose(regressor.predict(POINTS), REGRESSOR, atol=1e-6)


def test_estimators_that_the_release_pickled_still_predict_the_same():
    X = np.linspace(0, 1, 8)[:, None]
    for model, predicted in pickle.loads((Path(__file__).parent / "released.pickle").read_bytes()):
        assert model.predict(X).tolist() == pytest.approx(predicted)


def test_a_copy_goes_on_learning_as_the_original_does(kind, bands, tmp_path):
    X, y = pd.DataFrame(bands[0], columns=["größe", "=1+1"]), bands[1]
    model = kind(
        bounds=(np.zeros(2), pd.Series([1, 1])),
        n_tiles=np.int64(5),
        edges={np.int64(0): np.array([0.2, 0.3, 0.8])},
        groups=[range(2), (1,)],
        wrap=(1,),
    ).fit(X[:50], y[:50])
    model.save(tmp_path / "model.npz")
    copies = [load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))]
    first, second = model.predict(X), model.partial_fit(X, y).predict(X)
    for copy in copies:
        assert type(copy) is kind
        assert copy.feature_names_in_.tolist() == X.columns.tolist()
        np.testing.assert_array_equal(copy.predict(X), first)
        np.testing.assert_array_equal(copy.partial_fit(X, y).predict(X), second)
        np.testing.assert_array_equal(clone(copy).fit(X[:50], y[:50]).predict(X), first)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["é", "b", "long label"]),
        np.array(["1", "2", ""], dtype=object),
        pd.Series(["a", "b", "c"], dtype="category"),
        np.array([True, False, True]),
        np.array([3, 200, 7], np.uint8),
        np.array([-1.0, 2.0, 5.0]),
    ],
)
def test_labels_keep_their_type(classifier, labels, tmp_path):
    X = [[0.0], [1.0], [2.0]]
    model = classifier(n_tiles=5).fit(X, labels)
    model.save(tmp_path / "model.npz")
    found = load(tmp_path / "model.npz").predict(X)
    assert found.tolist() == list(labels)
    assert found.dtype == model.classes_.dtype


def test_priors_by_class_survive_a_file(bands, tmp_path):
    KATAClassifier(priors={2: 0.5, 0: 0.2, 1: 0.3}).fit(*bands).save(tmp_path / "model.npz")
    model = load(tmp_path / "model.npz").partial_fit(*bands)
    assert model.class_prior_ == pytest.approx([0.2, 0.3, 0.5])


def test_an_unfitted_model_is_not_saved(kind, tmp_path):
    with pytest.raises(NotFittedError):
        kind().save(tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())


DAMAGE = {
    "a key past the table": ("table.keys", lambda keys: keys + 2**40),
    "a negative key": ("table.keys", lambda keys: -1 - keys),
    "a repeated key": ("table.keys", lambda keys: keys[[0, *range(len(keys) - 1)]]),
    "keys of another type": ("table.keys", lambda keys: keys.astype(np.int32)),
    "a missing row": ("table.weights", lambda weights: weights[1:]),
    "a missing column": ("table.weights", lambda weights: weights[:, 1:]),
    "NaN": ("table.weights", lambda weights: weights * np.nan),
    "negative counts": ("table.weights", lambda weights: -weights),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["kata_classifier", "albus_classifier", "cmac_regressor"])
def test_a_damaged_table_is_refused(name, damage, tmp_path):
    saved, (array, change) = read_model(FORMAT_1 / f"{name}.npz"), DAMAGE[damage]
    arrays = {**saved.arrays, array: change(saved.arrays[array])}
    write_model(tmp_path / "model.npz", replace(saved, arrays=arrays))
    with pytest.raises(ValueError, match="not a valid"):
        load(tmp_path / "model.npz")


@pytest.mark.parametrize(
    "change",
    [
        {"classes": ["low", "mid"], "priors": None},
        {"classes": ["top", "mid", "low"]},
        {"feature_names": ["a"]},
        {"priors": [1, 1, 1]},
    ],
)
def test_a_header_that_does_not_fit_its_table_is_refused(change, tmp_path):
    saved = read_model(FORMAT_1 / "kata_classifier.npz")
    write_model(tmp_path / "model.npz", replace(saved, header=saved.header | change))
    with pytest.raises(ValueError, match="not a valid"):
        load(tmp_path / "model.npz")
