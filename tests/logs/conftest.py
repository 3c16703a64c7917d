import warnings
from types import SimpleNamespace

import numpy as np
import pytest

from tilecode_rl import load_demonstrations


@pytest.fixture
def clean():
    """Three episodes of 5, 7 and 4 steps, as arrays and as the lines of a tidy CSV file."""
    rng = np.random.default_rng(0)
    lengths = [5, 7, 4]
    observations = rng.normal(size=(16, 3)).round(4)
    actions = rng.integers(2, size=16)
    episodes = np.repeat(range(3), lengths)
    steps = np.concatenate([np.arange(length) for length in lengths])
    lines = ["episode,x,y,z,action,reward"] + [
        f"{episode},{x},{y},{z},{action},1.0"
        for episode, (x, y, z), action in zip(episodes, observations, actions, strict=True)
    ]

    def check(demos, marked=True):
        np.testing.assert_array_equal(demos.observations, observations)
        np.testing.assert_array_equal(demos.actions, actions, strict=True)
        if marked:
            np.testing.assert_array_equal(demos.episode_starts, steps == 0)
        else:
            assert demos.episode_starts is None

    dones, rewards = np.roll(steps == 0, -1), np.arange(16) / 4
    following = np.where(dones[:, None], 9.0, np.roll(observations, -1, axis=0))
    terminated, truncated = dones & (episodes != 1), dones & (episodes == 1)

    def check_outcomes(demos, finals=True):
        check(demos)
        known = np.where(dones[:, None] & (not finals), np.nan, following)
        np.testing.assert_array_equal(demos.next_observations, known)
        np.testing.assert_array_equal(demos.rewards, rewards, strict=True)
        np.testing.assert_array_equal(demos.terminated, terminated, strict=True)
        np.testing.assert_array_equal(demos.truncated, truncated, strict=True)

    return SimpleNamespace(
        observations=observations,
        actions=actions,
        lengths=lengths,
        episodes=episodes,
        steps=steps,
        dones=dones,
        rewards=rewards,
        following=following,
        terminated=terminated,
        truncated=truncated,
        check_outcomes=check_outcomes,
        lines=lines,
        check=check,
    )


@pytest.fixture
def write(tmp_path):
    def write(lines, name="demos.csv", end="\n", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes("".join(line + end for line in lines).encode(encoding))
        return path

    return write


@pytest.fixture
def load():
    """`load_demonstrations`, with the text of its warnings."""

    def load(source, **options):
        with warnings.catch_warnings(record=True, action="always") as caught:
            demos = load_demonstrations(source, **options)
        return demos, "\n".join(str(warning.message) for warning in caught)

    return load


def pytest_itemcollected(item):
    """Tests of the reader's warnings ask for them, through `load`."""
    item.add_marker(pytest.mark.filterwarnings("ignore::UserWarning"))
