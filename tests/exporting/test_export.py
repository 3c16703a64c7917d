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
    own.write_text(
        "/* Interlocks for the policy written by tilecode-rl.\n */\n#define PUMP_PIN 9\n"
    )
    edited = export(agent, tmp_path / "edited.h").path
    edited.write_text(edited.read_text().replace("return 1;", "return stop_pump();"))
    agent.save(model)
    for path in (own, model, edited):
        before = path.read_bytes()
        with pytest.raises(ValueError, match="would be lost"):
            export(agent, path)
        assert path.read_bytes() == before
    first = export(agent, own, overwrite=True).path.read_bytes()
    own.write_bytes(first.replace(b"\n", b"\r\n"))
    assert export(agent, own).path.read_bytes() == first


@pytest.mark.parametrize("flag", ["-ffast-math", "-fsingle-precision-constant"])
def test_a_firmware_flag_changes_no_action_and_lets_no_nan_in(flag, compiled, tmp_path):
    rng, agent = np.random.default_rng(0), Sarsa("MountainCar-v0")
    agent.weights[:] = rng.normal(size=agent.weights.shape)
    points = np.float32(rng.uniform([-1.5, -0.1], [0.9, 0.1], (2000, 2)))
    path = export(agent, tmp_path / "car.h").path
    # Linked with that flag, a library would change this process's arithmetic too.
    flags = ["-ffinite-math-only", "-freciprocal-math"] if flag == "-ffast-math" else [flag]
    actions, statuses = compiled([path], "-O2", *flags).run(path, [*points, [np.nan, 0]])
    assert actions[:-1, 0].tolist() == agent.predict(points)[0].tolist()
    assert statuses[-2:].tolist() == [0, 1]


class Tank(gym.Env):
    """A level that is measured from far away, and a device that counts its commands."""

    action_space = gym.spaces.Box(-1, 1, (1,))
    commands = 0

    def __init__(self, offset):
        self.offset, box = offset, gym.spaces.Box(offset - 1, offset + 1, (1,), np.float64)
        self.observation_space = gym.spaces.Dict({"target": gym.spaces.Discrete(2), "level": box})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = self.np_random.uniform(0.1, 0.5)
        return {"target": 0, "level": np.array([self.offset + self.level])}, {}

    def step(self, action):
        Tank.commands += 1
        self.level += 0.05 * float(action[0])
        seen = {"target": 0, "level": np.array([self.offset + self.level])}
        return seen, -abs(self.level - 0.25), False, False, {}


def regulator(offset):
    env = gym.wrappers.TimeLimit(Tank(offset), 10)
    agent = Sarsa(env, preset=None, n_tilings=1, n_tiles=64, actions=3, backend="gymnasium")
    for level in np.linspace(0.01, 0.49, 40):
        agent.weights[agent.coder.indices([offset + level, 0]), 0 if level > 0.25 else 2] = 1
    return agent


def test_a_file_names_its_inputs_and_the_ranges_that_training_met(compiled, run_onnx, tmp_path):
    path = export(regulator(0), tmp_path / "tank.h").path
    assert (
        "observation[0]: level\n *     from 0 to 0.5\n * observation[1]: target" in path.read_text()
    )
    library = compiled([path])
    library.run(path, [[0.3, 0], [0.6, 0], [-0.1, 0], [0.3, 1], [np.nan, 0]])
    assert library.familiar.tolist() == [1, 0, 0, 0, 0]
    facts = run_onnx(export(regulator(0), tmp_path / "tank.onnx").path).facts
    assert facts == {
        "names": ["level", "target"],
        "familiar_low": [0, 0],
        "familiar_high": [0.5, 0],
    }


def test_what_floats_cost_is_measured(tmp_path):
    near, far = regulator(0), regulator(2.0**23)
    report = export(near, tmp_path / "near.h", env=near.env)
    assert (report.worst_gap, report.returns_after.tolist()) == (0, report.returns_before.tolist())
    assert "±" in str(report)
    for options in ({}, {"env": far.env}):
        with pytest.raises(ValueError, match="32-bit floats, too coarse"):
            export(far, tmp_path / "far.h", **options)


def test_a_device_is_stepped_only_when_it_is_handed_over(tmp_path):
    agent, before = regulator(0), Tank.commands
    assert export(agent, tmp_path / "tank.h", max_bytes=2**20).returns_after is None
    assert Tank.commands == before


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
