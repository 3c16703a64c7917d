import json

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

from tilecode_rl import Demonstrations, load_demonstrations
from tilecode_rl.data.spaces import fit_to_spaces, infer_spaces
from tilecode_rl.tiling.spaces import FlatSpace

PAIR, ONE = spaces.Box(-10, 10, (2,)), spaces.Box(-10, 10, (1,))
GOAL_LAST = spaces.Dict([("desired_goal", PAIR), ("goal", ONE)])


@pytest.mark.parametrize(
    ("actions", "space"),
    [
        ([0, 2, 2], spaces.Discrete(3)),
        ([-1.0, 1.0, 0.0], spaces.Discrete(3, start=-1)),
        (np.eye(3), spaces.Discrete(3)),
        ([[0, 1], [1, 4], [1, 1]], spaces.MultiDiscrete([2, 4], start=[0, 1])),
        ([0.5, -2.0, 1.0], spaces.Box(-2, 1, (1,))),
        ([0, 1000, 4000], spaces.Box(0, 4000, (1,))),
    ],
)
def test_inferred_spaces_hold_the_data(actions, space):
    demos = load_demonstrations(([[0.5, 1], [-0.5, 1], [0.1, 1], [0.2, 3]], actions))
    seen, done = infer_spaces(demos)
    assert (seen.low.tolist(), seen.high.tolist(), done) == ([-0.5, 1], [0.5, 3], space)
    assert fit_to_spaces(demos, seen, done).actions.shape == (3, FlatSpace(space).width)


def test_one_column_of_small_whole_numbers_is_a_discrete_state():
    assert infer_spaces(load_demonstrations(([3, 7, 4], [0, 1, 0])))[0] == spaces.Discrete(
        5, start=3
    )


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(16),
        spaces.Discrete(4, start=-2),
        spaces.MultiDiscrete([3, 2]),
        spaces.Dict(place=spaces.Discrete(5), speed=PAIR),
    ],
)
def test_one_hot_rows_are_decoded(space):
    space.seed(0)
    values = [space.sample() for _ in range(9)]
    rows = np.array([spaces.flatten(space, value) for value in values])
    demos = fit_to_spaces(load_demonstrations((rows, rows)), space, space)
    flat = np.array([FlatSpace(space).flatten(value) for value in values])
    np.testing.assert_array_equal(demos.observations, flat)
    np.testing.assert_array_equal(demos.actions, flat)
    np.testing.assert_array_equal(demos.next_observations[:-1], flat[1:])
    assert np.isnan(demos.next_observations[-1]).all()


@pytest.mark.parametrize("source", ["columns", "keys", "json"])
def test_a_dicts_parts_are_matched_by_name(clean, write, source):
    x, actions = clean.observations, clean.actions
    parts = {"goal": x[:, 2], "desired_goal": x[:, :2]}
    if source == "columns":
        table = {"Goal": x[:, 2], "desiredGoal_0": x[:, 0], "desiredGoal_1": x[:, 1], "a": actions}
        demos = load_demonstrations(pd.DataFrame(table))
    elif source == "keys":
        demos = load_demonstrations(parts | {"a": actions}, observation=list(parts))
    else:
        lines = [
            json.dumps({"obs": {k: v[row].tolist() for k, v in parts.items()}, "a": 1})
            for row in range(16)
        ]
        names = "obs.goal,obs.desired_goal"
        demos = load_demonstrations(write(lines, "a.jsonl"), observation=names)
    fitted = fit_to_spaces(demos, GOAL_LAST, spaces.Discrete(2))
    np.testing.assert_array_equal(fitted.observations, x)
    np.testing.assert_array_equal(fitted.next_observations[:-1], x[1:])


def test_names_that_contradict_a_dicts_order_are_refused(clean):
    table = pd.DataFrame(clean.observations, columns=["goal", "x", "y"]).assign(action=0)
    with pytest.raises(ValueError, match="not in the order"):
        fit_to_spaces(load_demonstrations(table), GOAL_LAST, spaces.Discrete(2))


def test_a_pair_without_a_reward_cannot_be_learned_from():
    table = {"obs": [0.1, 0.2, 0.3], "a": [0, 1, 0], "reward": [1, np.nan, np.nan]}
    demos = load_demonstrations(table | {"terminated": [0, 0, 1]})
    fitted = fit_to_spaces(demos, ONE, spaces.Discrete(2))
    assert (fitted.rewards.tolist(), fitted.terminated.any()) == ([1, 0, 0], False)
    assert np.isnan(fitted.next_observations[:, 0]).tolist() == [False, True, True]


def test_arrays_of_unequal_length_are_refused():
    demos = Demonstrations(np.zeros((3, 1)), np.zeros(3), rewards=np.zeros(2))
    with pytest.raises(ValueError, match=r"rewards has shape \(2,\)"):
        fit_to_spaces(demos, ONE, spaces.Discrete(2))
