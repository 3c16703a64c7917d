"""Files of saved format 3 open, act as they did, and go on learning."""

import json
from pathlib import Path

import numpy as np
import pytest

from tilecode_rl import load
from tilecode_rl.storage import read_model, write_model

DATA = Path(__file__).parent / "data" / "format_3"
PINNED = json.loads((DATA / "pinned.json").read_text())


@pytest.mark.parametrize("kind", ["PolicySearch", "ReplayQLearning", "Sarsa"])
def test_an_agent_acts_as_it_did_and_learns_on(kind):
    agent = load(DATA / f"{kind}.npz")
    act, steps = agent.controller(), agent.num_timesteps
    actions = [act(np.float32(obs))[0] for obs in ([1, 0, 0.1], [0.8, 0.6, 1], [0, -1, -2])]
    assert actions == pytest.approx(PINNED[kind], abs=1e-6)
    assert len(agent.learn(200).episode_returns) == (steps + 200) // 20


def test_a_plant_moves_as_it_did():
    plant = load(DATA / "Plant.npz")
    plant.reset(seed=0)
    readings = [plant.step(np.float32([40]))[0][1] for _ in range(10)]
    assert readings[::4] == pytest.approx(PINNED["Plant"])


@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        ("Plant", lambda header: header["fit"].update(rows=None)),
        ("Plant", lambda header: header["fit"]["effects"][0].update(gain_spread="x")),
        ("PolicySearch", lambda header: header["model"]["tables"][0].update(least_found=1e308)),
    ],
)
def test_a_damaged_field_is_refused_as_the_file_opens(kind, damage, tmp_path):
    saved = read_model(DATA / f"{kind}.npz")
    damage(saved.header)
    write_model(tmp_path / "damaged.npz", saved)
    with pytest.raises(ValueError, match=f"not a valid {kind}"):
        load(tmp_path / "damaged.npz")
