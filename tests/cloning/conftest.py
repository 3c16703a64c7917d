from types import SimpleNamespace

import numpy as np
import pytest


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

    return SimpleNamespace(
        observations=observations,
        actions=actions,
        lengths=lengths,
        episodes=episodes,
        steps=steps,
        dones=np.roll(steps == 0, -1),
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
