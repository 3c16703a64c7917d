"""The reader against slow, obvious references."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from tilecode_rl import TileCoder
from tilecode_rl.model.acting import ModelPolicy
from tilecode_rl.model.heads.clipped import Clipped
from tilecode_rl.model.heads.largest import Largest
from tilecode_rl.model.heads.nearest import Nearest
from tilecode_rl.model.linear import LinearTerm
from tilecode_rl.model.model import VALUE, Model
from tilecode_rl.model.saving import model_from_saved, model_to_saved
from tilecode_rl.model.stages.memory import ACTION, CELL, OBSERVATION, Cell, Memory
from tilecode_rl.model.stages.mixing import Mixing
from tilecode_rl.model.table import Table
from tilecode_rl.storage import Saved, read_model, write_model

PLANE = Box(-np.inf, np.inf, (2,), np.float64)
CELLS = [
    Cell(OBSERVATION, 1, 0.3),
    Cell(ACTION, 0, 1.0, 0.25),
    Cell(CELL, 1, 1.0, -1.0),
    Cell(CELL, 0, 0.1),
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def law(rng):
    """A linear law with memory, and hats on one observation and one cell."""
    coder = TileCoder([-1, -1], [1, 1], n_tilings=2, n_tiles=3, groups=[[0], [1]])
    table = Table(coder, rng.normal(size=(coder.n_features, 1)), sources=[0, 2], kernel="hat")
    return Model(
        PLANE,
        Box(-2, 3, (1,), np.float32),
        [Clipped(0, 2.0, 0.5, -2, 3)],
        [table],
        [Memory.of(CELLS)],
        LinearTerm(rng.normal(0, 0.3, (6, 1)), [0.1]),
        names=["level", "flow"],
        familiar=[[-1, -2], [1, 2]],
    )


@pytest.mark.parametrize(("dtype", "n_columns"), [(np.float64, 3), (np.float32, 9)])
def test_a_dense_table_follows_live_weights(dtype, n_columns, rng):
    coder = TileCoder([-2] * 3, [2] * 3, n_tilings=5, hash_size=200)
    weights, matrix = np.zeros((coder.n_features, n_columns), dtype), rng.normal(size=(2, 1))
    parts = [Largest(1, [4, 5])], [Table(coder, weights)], [Mixing(matrix, appended=True)]
    model, points = Model(PLANE, Discrete(2, start=4), *parts), rng.normal(size=(3, 50, 2))
    assert not model.sums(points).any()
    weights[:] = rng.normal(size=weights.shape)
    rows = weights[coder.indices(np.concatenate([points, points @ matrix], axis=-1))]
    wanted = rows.sum(axis=-2, dtype=np.float64)
    assert np.array_equal(model.sums(points), wanted)
    assert np.array_equal(ModelPolicy(model).predict(points)[0], 4 + wanted[..., 1:3].argmax(-1))
    assert np.array_equal(model.breakdown(points[0, 0]).tiles, rows[0, 0])
    with ThreadPoolExecutor(2) as pool:
        assert all(np.array_equal(x, wanted) for x in pool.map(model.sums, [points] * 20))


def test_memory_holds_only_the_past(law, rng):
    law = law.with_parameters(np.append(law.parameters[:7], 0 * law.parameters[7:]))
    act, points = ModelPolicy(law).controller(), rng.normal(size=(30, 2))
    for _ in range(2):
        act.reset()
        cells = [points[0, 1], 0.25, -1.0, points[0, 1]]
        for point in points:
            total = 0.1 + np.append(point, cells) @ law.linear.weights[:, 0]
            action = act(point)
            assert action == pytest.approx([np.clip(0.5 + 2 * total, -2, 3)], abs=1e-6)
            lags = cells[0] + 0.3 * (point[1] - cells[0]), cells[3] + 0.1 * (cells[0] - cells[3])
            cells = [lags[0], float(action[0]), cells[1], lags[1]]
            assert act.state.tolist() == cells


def test_each_row_of_a_batch_has_its_own_state(law, rng):
    policy, points = ModelPolicy(law), rng.normal(size=(2, 3, 2))
    _, states = policy.predict(points[0], episode_start=np.ones(3, bool))
    before = states.copy()
    actions, _ = policy.predict(points[1], states, np.array([False, True, False]))
    assert np.array_equal(states, before)
    assert actions[0] == policy.predict(points[1, 0], states[0], np.array([False]))[0]
    assert actions[1] == policy.predict(points[1, 1], None, np.array([True]))[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"(?s)episode_start=np.array\(\[first\]\).*agent.controller\(\)"),
        ({"episode_start": np.array([False])}, "has memory"),
        ({"state": np.zeros(3)}, r"state has shape \(3,\)"),
        ({"state": np.full(4, np.nan)}, "state holds NaN"),
        ({"state": np.zeros(4), "episode_start": [True, False]}, "episode_start needs 1"),
    ],
)
def test_memory_never_restarts_in_silence(law, options, message):
    with pytest.raises(ValueError, match=message):
        ModelPolicy(law).predict([0.0, 0.0], **options)


def test_hats_are_continuous_and_leave_the_linear_law_alone_outside_their_range(law):
    line = np.linspace([-1.5, -1.2], [1.5, 1.3], 6001)
    tiles = (law.sums(line) - replace(law, tables=()).sums(line))[:, 0]
    assert np.abs(np.diff(tiles)).max() < 0.01 < 0.2 < np.abs(tiles).max()
    assert not tiles[np.abs(line).min(axis=1) >= 1].any()
    why = law.breakdown(line[3000])
    assert why.tiles.sum() + why.linear.sum() + 0.1 == pytest.approx(why.sums[0])


def test_masked_heads_take_the_best_allowed_choice(rng):
    heads = [Nearest(0, [-1, 0, 1, 2, 3]), Largest(1, [0, 1, 2], relative=True)]
    linear = LinearTerm(rng.normal(0, 2, (2, 3)), [2, 0, 0])
    model = Model(PLANE, MultiDiscrete([5, 3], start=[-1, 0]), heads, linear=linear)
    points, masks = rng.normal(size=(300, 2)), rng.random((300, 8)) < 0.4
    masks[np.arange(300), rng.integers([[0], [5]], [[5], [8]], (2, 300))] = True
    sums = points @ linear.weights + linear.bias
    scores = np.hstack([-abs(sums[:, :1] - np.arange(5)), 0 * sums[:, :1], sums[:, 1:]])
    for given, own in ((masks, np.where(masks, scores, -np.inf)), (None, scores)):
        wanted = np.column_stack([own[:, :5].argmax(1) - 1, own[:, 5:].argmax(1)])
        assert np.array_equal(model.outputs(points, masks=given), wanted)
    with pytest.raises(ValueError, match="allows none"):
        model.outputs(points, masks=[1] * 5 + [0] * 3)
    with pytest.raises(ValueError, match="Pass the state's as action_masks"):
        ModelPolicy(replace(model, uses_action_masks=True)).predict(points)


def test_a_saved_or_copied_model_is_the_same(law, rng, tmp_path):
    write_model(tmp_path / "law.npz", Saved("Law", *model_to_saved(law)))
    points, states = rng.normal(size=(50, 2)), rng.normal(size=(50, 4))
    wanted = law.outputs(points, states)
    for twin in (model_from_saved(read_model(tmp_path / "law.npz")), copy.deepcopy(law)):
        assert np.array_equal(twin.outputs(points, states), wanted)
        assert twin.signal_names[-1][1:4] == ["flow", "3.33-step mean of flow", "previous action"]
        assert twin.is_familiar(np.array([[0, 2.0], [0, 2.1]])).tolist() == [True, False]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"column": 0', '"column": 1'),
        ('"Clipped"', '"Head"'),
        ('"model.stages.0.sources"', '"model.tables.0.sources"'),
        ('"model.tables.0.weights"', '"model.linear.weights"'),
        ('"model.stages.0.kinds"', '"model.stages.0.rates"'),
        ('"model.linear.weights"', '"model.tables.0.weights"'),
    ],
)
def test_a_damaged_model_is_refused(law, old, new):
    header, arrays = model_to_saved(law)
    arrays["model.stages.0.rates"] = np.array([1.0, 1, 1, 1])  # As kinds, every cell an action's.
    with pytest.raises(ValueError, match=r"column|kind|shape|row|start|source"):
        model_from_saved(Saved("Law", json.loads(json.dumps(header).replace(old, new)), arrays))


def test_bad_points_are_named(law):
    with pytest.raises(ValueError, match="dimension 1 of row 1 is NaN or infinity"):
        law.sums(np.array([[0, 0], [0, np.inf]]))
    coder = TileCoder([0, 0], [1, 1])
    space = Dict({"b": Box(0, 1, (1,)), "a": Discrete(2)})
    model = Model(space, VALUE, [Clipped(0)], [Table(coder, np.zeros((coder.n_features, 1)))])
    assert model.signal_names == [["a", "b"]]
    with pytest.raises(ValueError, match="dimension 0 of the point is NaN"):
        model.outputs(np.array([np.nan, 0]))
