import json
from pathlib import Path

import gymnasium as gym
import pandas as pd
import pytest
from typer.testing import CliRunner

from tilecode_rl import read_sweep, sweep
from tilecode_rl.cli.main import app

SMALL = "--preset none --episodes 10 --eval-episodes 3"


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, ["sweep", *line.split()])


def test_the_command_writes_what_the_function_returns_and_prints_the_ranking(command):
    flags = "--agent sarsa,q-learning --alpha 0.1,0.5 --seeds 5-7 --out study --json"
    printed = json.loads(command(f"CartPole-v1 {SMALL} {flags}").stdout)
    grid = {"agent": ["sarsa", "q-learning"], "preset": [None], "alpha": [0.1, 0.5]}
    expected = sweep("CartPole-v1", grid, seeds=[5, 6, 7], episodes=10, n_eval_episodes=3)
    pd.testing.assert_frame_equal(read_sweep("study"), expected)
    means = expected.groupby(["agent", "alpha"])["mean_return"].mean()
    assert [row["mean"] for row in printed["ranking"]] == pytest.approx(sorted(means)[::-1])
    assert printed["mean_return"] == pytest.approx(means.max())
    assert (printed["out"], printed["statuses"]) == ("study", {"ok": 12})


def test_with_no_folder_the_same_command_resumes_and_another_starts_afresh(command):
    first, again, other = (command(f"CartPole-v1 {SMALL} --seeds {s}") for s in ("2", "2", "1,2"))
    assert "Resuming runs" in again.stderr
    assert "Resuming" not in first.stderr + other.stderr
    assert first.stdout == again.stdout != other.stdout
    assert len(list(Path("runs").iterdir())) == 2


def test_an_id_with_a_namespace_stays_one_folder_under_runs(command, monkeypatch):
    spec = gym.envs.registration.EnvSpec("lab/Pole-v0", gym.spec("CartPole-v1").entry_point)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    assert command(f"lab/Pole-v0 {SMALL} --seeds 1").exit_code == 0
    assert len(list(Path().glob("runs/sweep-lab_Pole-v0-*/results.csv"))) == 1


def test_failed_runs_are_warned_of(command):
    result = command(f"MountainCar-v0 {SMALL} --seeds 2 --stall-steps 50")
    assert result.exit_code == 0
    assert "2 of 2 runs stalled" in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--alpah 0.1", "--alpha"),
        ("--alpha 0.1,-1", "With"),
        ("--seeds many", "--seeds must be"),
        ("--agent sarsa,td", "agent must be one of"),
    ],
)
def test_a_mistake_exits_with_2_and_writes_nothing(command, flags, message):
    result = command(f"CartPole-v1 {SMALL} {flags}")
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list(Path().iterdir())
