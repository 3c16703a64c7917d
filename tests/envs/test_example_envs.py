from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from tilecode_rl.envs.recognition import find_simulator
from tilecode_rl.envs.registry import make_env
from tilecode_rl.envs.world import World

PUDDLES = "puddle_world:PuddleWorld-v0"
WALK = "random_walk:RandomWalk-v0"
QUEUE = "access_control:AccessControl-v0"


@pytest.fixture(autouse=True)
def importable_examples(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "envs")


def outcomes(env_id, state, action, count):
    """Rows of (next state..., reward, terminated), all from one state."""
    world = World(
        find_simulator(make_env(env_id)), np.zeros(len(state)), np.ones((1, 1)) * action, 0
    )
    rows = np.zeros((count, len(state) + 2))
    for row in rows:
        world.state[:] = state
        outcome = world.act()[:2]
        row[:] = *world.state, *outcome
    return rows


@pytest.mark.parametrize(("env_id", "limit"), [(PUDDLES, 1000), (WALK, None), (QUEUE, None)])
def test_each_example_is_a_compiled_gymnasium_environment(env_id, limit):
    env = make_env(env_id)
    check_env(env.unwrapped)
    assert find_simulator(env).time_limit == limit


@pytest.mark.parametrize(("action", "move"), list(enumerate([(-1, 0), (1, 0), (0, -1), (0, 1)])))
def test_puddle_world_moves_a_twentieth_with_noise(action, move):
    rows = outcomes(PUDDLES, (0.8, 0.2), action, 1000)
    assert rows[:, :2].mean(0) - (0.8, 0.2) == pytest.approx(0.05 * np.array(move), abs=0.0015)
    assert rows[:, :2].std(0) == pytest.approx([0.01, 0.01], rel=0.1)
    assert (rows[:, 2:] == (-1, False)).all()


@pytest.mark.parametrize("start", [(0.4, 0.75), (0.0, 0.75), (0.4, 0.35), (0.5, 0.85), (0.3, 0.6)])
def test_puddle_world_charges_for_the_deeper_puddle(start):
    flat, upright = (
        np.linspace((0.1, 0.75), (0.45, 0.75), 9999),
        np.linspace((0.45, 0.4), (0.45, 0.8), 9999),
    )
    spine = np.r_[flat, upright]
    for x, y, reward, _ in outcomes(PUDDLES, start, 1, 20):
        depth = max(0, 0.1 - np.hypot(*(spine - (x, y)).T).min())
        assert reward == pytest.approx(-1 - 400 * depth, abs=0.01)


def test_puddle_world_has_walls_and_a_corner_goal():
    x, y, reward, terminated = outcomes(PUDDLES, (0.99, 0.9), 1, 200).T
    assert x.max() == 1
    assert 0 < terminated.mean() < 1
    assert (terminated == (x + y > 1.9)).all()
    assert (reward == terminated - 1).all()


def test_the_walk_jumps_1_to_100_states_from_500():
    assert make_env(WALK).reset()[0].tolist() == [500]
    jumps = outcomes(WALK, (500,), 0, 4000)[:, 0] - 500
    assert set(jumps) == set(range(-100, 101)) - {0}


@pytest.mark.parametrize(("state", "prize", "chance"), [(1, -1, 0.5), (951, 1, 0.255), (101, 0, 0)])
def test_the_walk_ends_past_either_edge(state, prize, chance):
    _, reward, terminated = outcomes(WALK, (state,), 0, 3000).T
    assert terminated.mean() == pytest.approx(chance, rel=0.1)
    assert (reward == prize * terminated).all()


@pytest.mark.parametrize(
    ("state", "action", "payment", "busy"),
    [((4, 3), 1, 8, 7), ((4, 3), 0, 0, 6), ((0, 2), 1, 0, 10)],
)
def test_access_control_pays_only_for_a_free_server(state, action, payment, busy):
    free, priority, reward, terminated = outcomes(QUEUE, state, action, 4000).T
    assert (reward == payment).all()
    assert not terminated.any()
    assert free.mean() == pytest.approx(10 - 0.94 * busy, abs=0.03)
    assert np.bincount(priority.astype(int)) == pytest.approx([1000] * 4, rel=0.1)
