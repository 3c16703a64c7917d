"""What the commands make of an identified plant, and of its log."""

import shutil
from pathlib import Path

import pytest

from tilecode_rl import PolicySearch, load


@pytest.fixture
def plant(cli):
    return shutil.copy(Path(__file__).parents[1] / "data" / "format_3" / "Plant.npz", "plant.npz")


def test_export_scores_a_policy_in_a_saved_plant(cli, plant):
    PolicySearch(load(plant), seed=0).save("law.npz")
    result = cli.json(f"export law.npz --out law.h --env {plant}")
    assert result["after"]["mean_return"] == pytest.approx(result["before"]["mean_return"], 1e-3)


def test_a_plant_is_not_drawn_in_silence(cli, plant):
    assert "nothing to draw" in cli.refusal(f"plot {plant}")


@pytest.mark.parametrize("file", ["log.csv", "hall.py"])
def test_a_file_in_place_of_an_environment_gets_the_cure(cli, file):
    assert "write module:EnvId. For a log, run identify" in cli.refusal(f"solve {file}")


@pytest.mark.parametrize("text", ["0-100", "0,100", "0:", "0:1:2"])
def test_an_unreadable_action_range_gets_the_form_to_write(cli, text):
    assert "as in 0:100" in cli.refusal(f"identify log.csv --action-range {text}")
