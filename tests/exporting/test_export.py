"""Names, files and refusals."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from tilecode_rl import CMACRegressor, KATAClassifier, Sarsa, export

AWKWARD = ["a */ int b; /*", "ends in \\", "what??/", "two\nlines @", "flow (m³/h)\u202e"]


@pytest.fixture(scope="module")
def agent():
    return Sarsa("MountainCar-v0", preset=None, n_tilings=2, n_tiles=3, seed=0).learn(500)


@pytest.fixture(scope="module")
def classifier():
    table = pd.DataFrame(np.eye(5), columns=AWKWARD)
    return KATAClassifier(n_tilings=2, n_tiles=2).fit(table, AWKWARD)


def test_any_names_give_valid_headers_that_share_a_program(agent, classifier, compiled, tmp_path):
    stems = {"2 pumps": "model_2_pumps", "my-pump.v2": "my_pump_v2", "_泵": "model", "int": "int"}
    paths = [export(agent, tmp_path / f"{stem}.h").path for stem in stems]
    for path, name in zip(paths, stems.values(), strict=True):
        assert f"int {name}_act(const float *observation, float *action)" in path.read_text("utf-8")
    named = export(classifier, tmp_path / "named.h").path
    numbers, _ = compiled([*paths, named]).run(named, np.eye(5))
    assert classifier.classes_[numbers[:, 0].astype(int)].tolist() == AWKWARD
    assert "observation[4]: flow (m³/h)_\n" in named.read_text("utf-8")


def test_a_header_may_be_included_twice_but_two_of_one_name_clash(agent, compiled, tmp_path):
    first = export(agent, tmp_path / "pump.h").path
    compiled([first, first])
    other = export(Sarsa("CartPole-v1", n_tilings=1), tmp_path / "other" / "pump.h").path
    with pytest.raises(AssertionError, match="redefin"):
        compiled([first, other])


def test_a_graph_gives_the_classes_themselves(classifier, run_onnx, tmp_path):
    assert run_onnx(export(classifier, tmp_path / "named.onnx").path)(np.eye(5)).tolist() == AWKWARD


def test_weights_stay_doubles_where_floats_would_break_ties(compiled, tmp_path):
    agent = Sarsa("MountainCar-v0", preset=None, n_tilings=2, n_tiles=1)
    agent.weights[:] = [0, 1, 1 + 1e-12]
    path = export(agent, tmp_path / "close.h").path
    assert compiled([path]).run(path, [[0, 0]])[0].tolist() == [[2]]


def test_tiles_too_fine_for_a_32_bit_double_stop_its_compiler(tmp_path):
    x = np.linspace(0, 1, 50)[:, None]
    for offset, refused in ((0, False), (1e6, True)):
        path = export(CMACRegressor().fit(x + offset, x), tmp_path / "fine.h").path
        assert ("sizeof(double) >= 8 ? 1 : -1" in path.read_text()) == refused


def test_only_an_earlier_export_is_replaced(agent, tmp_path):
    own, model = tmp_path / "own.h", tmp_path / "model.h"
    own.write_text("#define PUMP_PIN 9\n")
    agent.save(model)
    for path in (own, model):
        before = path.read_bytes()
        with pytest.raises(ValueError, match="would be lost"):
            export(agent, path)
        assert path.read_bytes() == before
    first = export(agent, own, overwrite=True).path.read_bytes()
    assert export(agent, own).path.read_bytes() == first


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("pump.npz", {}, "names no format"),
        ("pump.h", {"max_bytes": 0}, "max_bytes must be"),
        ("pump.h", {"max_bytes": "8KB"}, "max_bytes must be"),
        ("pump.h", {"env": "CartPole-v1"}, "made for"),
    ],
)
def test_bad_arguments_write_nothing(agent, name, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        export(agent, tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == []


def test_models_that_cannot_be_exported_are_named(classifier, tmp_path):
    diverged = Sarsa("MountainCar-v0", preset=None)
    diverged.weights[0] = np.nan
    env = gym.make("MountainCar-v0")
    env.action_space = gym.spaces.Discrete(3, start=2**24)
    for model, options, message in [
        ("agent.npz", {}, "A str cannot be exported"),
        (KATAClassifier(), {}, "not fitted"),
        (classifier, {"env": "CartPole-v1"}, "Leave out env"),
        (diverged, {}, "NaN or infinity"),
        (Sarsa(env, preset=None), {}, "A float cannot hold"),
    ]:
        with pytest.raises(ValueError, match=message):
            export(model, tmp_path / "pump.h", **options)
