"""With no size limit, C and ONNX answer and refuse as Python does."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl import (
    ActorCritic,
    AlbusClassifier,
    CMACRegressor,
    KATAClassifier,
    ReplayQLearning,
    Sarsa,
    TileCoder,
    export,
    load,
)
from tilecode_rl.model.acting import ModelPolicy
from tilecode_rl.model.heads.clipped import Clipped
from tilecode_rl.model.heads.gated import Gated
from tilecode_rl.model.heads.largest import Largest
from tilecode_rl.model.heads.nearest import Nearest
from tilecode_rl.model.linear import LinearTerm
from tilecode_rl.model.model import Model
from tilecode_rl.model.table import Table

SAVED = sorted((Path(__file__).parents[1] / "data" / "format_1").glob("*.npz"))
N_RANDOM = 24


class Case(NamedTuple):
    model: Any
    points: np.ndarray


class Spaces(gym.Env):
    def __init__(self, width, action_space):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (width,))
        self.action_space = action_space


def many_heads(rng):
    """Every kind of head on every kind of axis, with a column that no head reads."""
    groups = [(0, 1), (2,), (1, 2)]
    coder = TileCoder([0, 0, 0], [1, 1, 2], wrap=[1], discrete=[2], n_tilings=2, groups=groups)
    weights = rng.normal(size=(coder.n_features, 10)).astype(np.float32)
    heads = [Largest(4, rng.random((3, 2))), Clipped(1, 2.0, 0.5, -3, 4), Nearest(2, [7, 8, 9])]
    model = Model(
        gym.spaces.Box(-np.inf, np.inf, (3,)),
        gym.spaces.Box(-9, 9, (5, 1)),
        [*heads, Gated(7, 0.5, 1.0, -2, 3)],
        [Table(coder, weights)],
        linear=LinearTerm(rng.normal(size=(3, 10)), rng.normal(size=10)),
    )
    return Case(ModelPolicy(model), points_around(coder.low, coder.high, rng, [2]))


def random_coder(rng):
    width = int(rng.integers(1, 6))
    low = rng.normal(0, 3, width).round(1)
    high = low + 10 ** rng.uniform(-1, 1.5, width)
    options = {"wrap": [], "angles": [], "discrete": [], "edges": {}}
    free = list(rng.permutation(width).tolist())
    if width > 1 and rng.random() < 0.3:
        options["angles"] = [(free.pop(), free.pop())]
        low[list(options["angles"][0])], high[list(options["angles"][0])] = -1, 1
    for j in free:
        kind = rng.choice(["plain", "wrap", "discrete", "edges", "wrapped edges"])
        if kind == "discrete":
            low[j], high[j] = np.floor(low[j]), np.floor(low[j]) + rng.integers(1, 4)
            options["discrete"].append(j)
        if "wrap" in kind:
            options["wrap"].append(j)
        if "edges" in kind:
            options["edges"][j] = np.sort(rng.uniform(low[j], high[j], rng.integers(1, 6)))
    if len(free) > 1 and not options["angles"] and rng.random() < 0.5:
        options["groups"] = [rng.permutation(free)[: rng.integers(1, 4)].tolist() for _ in "abc"]
    rule = str(rng.choice(["clip", "raise", "extend"]))
    if rule == "extend" or width > 3 or rng.random() < 0.5:
        options["hash_size"] = int(rng.integers(30, 900))
        options["hashing"] = "mix" if rule == "extend" else str(rng.choice(["mix", "modular"]))
    counts = {"n_tilings": int(rng.integers(1, 10)), "n_tiles": int(rng.integers(1, 6))}
    offsets = str(rng.choice(["asymmetric", "uniform", "spread"]))
    return TileCoder(low, high, offsets=offsets, out_of_range=rule, **counts, **options)


def points_around(low, high, rng, discrete=()):
    """Inside the range, outside it, on its tiles' edges, and with values that may be refused."""
    shape = 700, len(low)
    shares = [rng.random(shape), rng.uniform(-1, 2, shape), rng.integers(0, 13, shape) / 12]
    points = low + np.vstack(shares) * (high - low)
    points[:, discrete] = points[:, discrete].round()
    odd = points[:60].copy()
    values = np.resize([np.nan, np.inf, -np.inf, 3e38, -1e20, 0.5, -0.0, 1e-42, 2.0**23 + 1], 60)
    odd[np.arange(60), rng.integers(len(low), size=60)] = values
    return np.vstack([odd, points]).astype(np.float32)


def random_agent(coder, rng):
    space = gym.spaces.Discrete(int(rng.integers(1, 5)), start=int(rng.integers(-2, 2)))
    if rng.random() < 0.3:
        space = gym.spaces.Box(-2.0, 5.0, (2,))
    agent = Sarsa(Spaces(len(coder.low), space), coder=coder, preset=None)
    visited = rng.random((coder.n_features, 1)) < rng.choice([0.05, 1.0])
    agent.weights[:] = 100 + rng.normal(size=agent.weights.shape) * visited
    return Case(agent, points_around(coder.low, coder.high, rng, coder.to_dict()["discrete"]))


def estimators(rng):
    x = rng.normal(size=(150, 3)) * [1, 10, 0.1]
    y, wide = np.digitize(x[:, 0] + x[:, 1] / 10, [-1, 0.5]), rng.normal(size=(40, 30))
    small = {"n_tilings": 5, "n_tiles": 6}
    fitted = {
        "kata": KATAClassifier(**small).fit(x, 10 * y - 3),
        "kata_ties": KATAClassifier(kernel="step", priors="uniform", **small).fit(x, y),
        "kata_no_prior": KATAClassifier(priors=[0, 0.3, 0.7], n_tilings=1).fit(x[:, :1], y),
        "kata_long_keys": KATAClassifier(**small).fit(wide, y[:40]),
        "albus": AlbusClassifier(**small).fit(x, y),
        "albus_scalar": AlbusClassifier(mapping="scalar", **small).fit(x, y),
        "regressor": CMACRegressor(kernel="linear", **small).fit(x, x[:, :2] ** 2),
        "regressor_hashed": CMACRegressor(hash_size=90, **small).fit(x, 1e6 + x[:, 0]),
    }
    for name, model in fitted.items():
        seen = wide if model.n_features_in_ == 30 else x[:, : model.n_features_in_]
        near = seen + 0.02 * seen.std(axis=0) * rng.normal(size=seen.shape)
        around = points_around(model.coder_.low, model.coder_.high, rng)
        yield name, Case(model, np.vstack([around, near]).astype(np.float32))


def saved_models(rng):
    for path in SAVED:
        model = load(path)
        if hasattr(model, "levels"):
            inputs = model.levels.inputs
            reach = 2 * np.abs(np.linalg.pinv(inputs.matrix)).sum(axis=0)
            low, high = inputs.centre - reach, inputs.centre + reach
        else:
            coder = model.coder_ if hasattr(model, "fit") else model.coder
            low, high = coder.low, coder.high
        yield path.stem, Case(model, points_around(low, high, rng))


@pytest.fixture(scope="module")
def cases():
    rng = np.random.default_rng(0)
    found = {f"random_{i}": random_agent(random_coder(rng), rng) for i in range(N_RANDOM)}
    turn = rng.uniform(-4, 4, 500)
    data = np.column_stack([np.cos(turn), np.sin(turn), rng.exponential(size=(500, 2))])
    found["from_data"] = random_agent(TileCoder.from_data(data, n_tilings=12, hash_size=600), rng)
    for env in ("Pendulum-v1", "CartPole-v1"):
        for kind in (ActorCritic, ReplayQLearning):
            agent = kind(env, n_tilings=8, seed=0).learn(3000)
            points = points_around(agent.coder.low, agent.coder.high, rng)
            found[f"{kind.__name__}_{env}"] = Case(agent, points)
    found["heads"] = many_heads(rng)
    with warnings.catch_warnings(action="ignore"):
        return found | dict(estimators(rng)) | dict(saved_models(rng))


def python_answers(model, points):
    """Which points Python accepts, and its answers for those."""

    def answer(batch):
        with warnings.catch_warnings(action="ignore"):
            if hasattr(model, "fit"):
                return model.predict(batch)
            return (
                model.value(batch) if "Prediction" in repr(type(model)) else model.predict(batch)[0]
            )

    def accepts(batch):
        try:
            answer(batch)
        except ValueError:
            half = len(batch) // 2
            return accepts(batch[:half]) + accepts(batch[half:]) if half else [False]
        return [True] * len(batch)

    accepted = np.array(accepts(points))
    return accepted, answer(points[accepted])


@pytest.fixture(scope="module")
def answers(cases):
    return {name: python_answers(*case) for name, case in cases.items()}


def share_equal(found, wanted):
    found, wanted = found.reshape(len(found), -1), wanted.reshape(len(found), -1)
    if wanted.dtype.kind != "f":
        return (found == wanted).all(axis=1).mean()
    return np.isclose(found, wanted, rtol=1e-6, atol=1e-5 * wanted.std()).all(axis=1).mean()


def test_headers_answer_and_refuse_as_python_does(cases, answers, compiled, tmp_path):
    paths = {name: export(case.model, tmp_path / f"{name}.h").path for name, case in cases.items()}
    library = compiled(list(paths.values()))
    for name, (model, points) in cases.items():
        accepted, wanted = answers[name]
        if wanted.dtype.kind in "OU":
            wanted = np.searchsorted(model.classes_, wanted)
        found, statuses = library.run(paths[name], points, wanted[0].size)
        assert (statuses == 0).tolist() == accepted.tolist(), name
        assert np.isnan(found[~accepted]).all(), name
        assert share_equal(found[accepted], wanted) >= 0.9995, name


def test_graphs_answer_and_refuse_as_python_does(cases, answers, run_onnx, tmp_path):
    for name, (model, points) in cases.items():
        accepted, wanted = answers[name]
        graph = run_onnx(export(model, tmp_path / f"{name}.onnx").path)
        found = graph(points[accepted])
        assert found.shape == wanted.shape, name
        assert share_equal(found, wanted) >= 0.9995, name
        assert graph(points[:0]).shape == (0, *wanted.shape[1:]), name
        for point in points[~accepted][:20]:
            with pytest.raises(Exception, match="the model refuses"):
                graph(point[None])


def test_the_documented_formula_gives_the_mixed_indices():
    def scrambled(bits):
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return bits ^ bits >> 31

    def odd(n):
        return scrambled(n * 0x9E3779B97F4A7C15 % 2**64) | 1

    coder, point = TileCoder([0, 0], [1, 2], n_tilings=4, hash_size=43), np.array([0.33, 1.71])
    positions, size, indices = point / [1, 2] * 8, 43 // 4, []
    for t, offsets in enumerate(coder.to_dict()["offsets"]):
        cells = (positions // 1 + (positions % 1 >= 1 - np.array(offsets))).astype(int).tolist()
        address = odd(-1 - t) + sum(cell * odd(j + 1) for j, cell in enumerate(cells))
        indices.append(t * size + ((scrambled(address % 2**64) >> 32) * size >> 32))
    assert coder.indices(point).tolist() == indices
