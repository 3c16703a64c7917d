import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from tilecode_rl import load_demonstrations
from tilecode_rl.data.spaces import fit_to_spaces

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def create(clean, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def create(space, shape=lambda states: states):
        buffers = []
        for episode in range(3):
            rows = clean.episodes == episode
            buffers.append(
                minari.data_collector.EpisodeBuffer(
                    observations=shape(np.vstack([clean.observations[rows], [9.0] * 3])),
                    actions=clean.actions[rows],
                    rewards=clean.rewards[rows],
                    terminations=clean.terminated[rows],
                    truncations=clean.truncated[rows],
                )
            )
        return minari.create_dataset_from_buffers(
            "toy/expert-v0", buffers, observation_space=space, action_space=spaces.Discrete(2)
        )

    return create


def box(width):
    return spaces.Box(-10, 10, (width,), np.float64)


def test_a_dataset_is_read_as_an_object_a_folder_or_an_id(clean, create, tmp_path):
    folder = tmp_path / "toy" / "expert-v0"
    for source in (create(box(3)), folder, folder / "data", "toy/expert-v0"):
        clean.check_outcomes(load_demonstrations(source))


def test_dict_observations_are_flattened_or_chosen_by_key(clean, create):
    space = spaces.Dict(goal=box(1), state=box(2))
    dataset = create(space, lambda states: {"goal": states[:, :1], "state": states[:, 1:]})
    clean.check(load_demonstrations(dataset))
    chosen = load_demonstrations(dataset, observation="state")
    np.testing.assert_array_equal(chosen.observations, clean.observations[:, 1:])


def test_dict_keys_are_matched_to_the_environment_by_name(clean, create, tmp_path):
    space = spaces.Dict([("target", box(1)), ("agent", box(2))])
    dataset = create(space, lambda states: {"target": states[:, :1], "agent": states[:, 1:]})
    for source in (dataset, tmp_path / "toy" / "expert-v0"):
        clean.check_outcomes(
            replace(
                fit_to_spaces(load_demonstrations(source), space, spaces.Discrete(2)),
                actions=clean.actions,
            )
        )


@pytest.mark.parametrize("space", ["observation_space", "action_space"])
def test_a_dataset_that_minari_would_run_code_for_is_refused(create, tmp_path, monkeypatch, space):
    create(box(3))
    path = tmp_path / "toy" / "expert-v0" / "data" / "metadata.json"
    path.write_text(
        json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != space})
    )
    monkeypatch.setattr("minari.MinariDataset", pytest.fail)
    for source in (path.parent, "toy/expert-v0"):
        with pytest.raises(ValueError, match="lacks a space"):
            load_demonstrations(source)


def test_an_unknown_id_and_a_plain_folder_are_refused(create, tmp_path):
    with pytest.raises(ValueError, match="Cannot open toy/novice-v0"):
        load_demonstrations("toy/novice-v0")
    with pytest.raises(ValueError, match="folder, but no Minari dataset"):
        load_demonstrations(tmp_path)


def test_without_minari_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "minari", None)
    with pytest.raises(ImportError, match=r"tilecode-rl\[minari\]"):
        load_demonstrations("toy/expert-v0")
