import gzip
import json

import numpy as np
import pandas as pd
import pytest

from tilecode_rl import load_demonstrations
from tilecode_rl.data import limits


def steps(clean):
    return pd.DataFrame(
        {
            "obs": clean.observations.tolist(),
            "action": clean.actions,
            "reward": clean.rewards,
            "next_obs": clean.following.tolist(),
            "terminated": clean.terminated,
            "truncated": clean.truncated,
        }
    )


def episodes(clean):
    return [
        {
            "obs": [*clean.observations[rows].tolist(), [9.0] * 3],
            "acts": clean.actions[rows].tolist(),
            "infos": ["{}"] * rows.sum(),
            "terminal": bool(clean.terminated[rows].any()),
            "rews": clean.rewards[rows].tolist(),
        }
        for rows in (clean.episodes == each for each in range(3))
    ]


def save(frame, path):
    if ".parquet" in path.name:
        pytest.importorskip("pyarrow")
        frame.to_parquet(path)
    elif ".jsonl" in path.name:
        frame.to_json(path, orient="records", lines=True)
    elif ".xlsx" in path.name:
        frame.to_excel(path, index=False)
    else:
        frame.to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    "name",
    [
        "a.csv.gz",
        "a.csv.bz2",
        "a.CSV.xz",
        "a.jsonl",
        "a.jsonl.gz",
        "a.parquet",
        "a.csv.zip",
        "a.xlsx",
    ],
)
def test_a_step_a_row(clean, tmp_path, name):
    path = save(steps(clean), tmp_path / name)
    clean.check_outcomes(load_demonstrations(path))
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="truncated, damaged or not"):
        load_demonstrations(path)


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_an_episode_a_row(clean, tmp_path, name):
    clean.check_outcomes(load_demonstrations(save(pd.DataFrame(episodes(clean)), tmp_path / name)))


@pytest.mark.parametrize("n_lines", [1, 3])
def test_json_episodes_of_one_length(write, n_lines):
    line = json.dumps({"obs": (np.arange(12).reshape(6, 2) / 7).tolist(), "actions": [0, 1] * 3})
    demos = load_demonstrations(write([line] * n_lines, "a.jsonl"))
    assert (len(demos), demos.n_episodes) == (6 * n_lines, n_lines)
    assert demos.observations[1].tolist() == [2 / 7, 3 / 7]


def test_a_steps_two_vectors_are_not_taken_for_an_episode(write):
    line = json.dumps({"obs": [0.1, 0.2, 0.3], "actions": [0.5, 0.6], "reward": 1.0})
    demos = load_demonstrations(write([line] * 4, "a.jsonl"))
    assert (demos.observations.shape, demos.actions.shape) == ((4, 3), (4, 2))


def test_json_under_another_suffix_is_not_read_as_csv(write):
    with pytest.raises(ValueError, match=r"holds JSON.*\.jsonl"):
        load_demonstrations(write(['{"obs": [1, 2], "actions": [0, 1]}'] * 3, "a.txt"))


def test_a_json_list_is_named_as_such(write):
    with pytest.raises(ValueError, match=r"an object on each line .*one list"):
        load_demonstrations(write([json.dumps([{"obs": [1, 2], "action": 0}] * 3)], "a.json"))


def test_the_folder_that_imitation_saves(clean, tmp_path):
    datasets = pytest.importorskip("datasets")
    datasets.Dataset.from_list(episodes(clean)).save_to_disk(tmp_path / "final.npz")
    clean.check_outcomes(load_demonstrations(tmp_path / "final.npz"))


def test_d4rl(clean, tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file["observations"], file["next_observations"] = clean.observations, clean.following
        file["actions"], file["rewards"] = clean.actions, clean.rewards[:, None]
        file["terminals"], file["timeouts"] = clean.terminated, clean.truncated
        file["infos/action_log_probs"], file["metadata/algorithm"] = clean.rewards, "SAC"
    clean.check_outcomes(load_demonstrations(tmp_path / "a.hdf5"))
    with h5py.File(tmp_path / "a.hdf5", "a") as file:
        del file["observations"]
        file.create_dataset("observations", (10**10, 3), float, chunks=True)
    with pytest.raises(ValueError, match="too large"):
        load_demonstrations(tmp_path / "a.hdf5")


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"\n" * 100_000))
    with pytest.raises(ValueError, match="unpacked, is too large"):
        load_demonstrations(tmp_path / "a.csv.gz")


def test_d3rlpy(clean, tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["num_episodes"], file["version"] = 3, "2.1"
        for n in range(3):
            rows = clean.episodes == n
            file[f"observations_{n}"] = clean.observations[rows]
            file[f"actions_{n}"] = clean.actions[rows, None]
            file[f"rewards_{n}"] = clean.rewards[rows, None]
            file[f"terminated_{n}"] = n != 1
    clean.check_outcomes(load_demonstrations(tmp_path / "a.h5"), finals=False)


def test_a_line_of_rllib_is_a_batch_that_may_end_anywhere(clean, write):
    columns = {
        "obs": clean.observations,
        "new_obs": clean.following,
        "actions": clean.actions,
        "action_dist_inputs": clean.observations,
        "rewards": clean.rewards,
        "prev_rewards": np.roll(clean.rewards, 1),
        "terminateds": clean.terminated,
        "truncateds": clean.truncated,
        "eps_id": np.array([907, 12, 455])[clean.episodes] + 10**17,
        "t": clean.steps,
    }
    lines = [
        json.dumps({"type": "SampleBatch"} | {k: v[rows].tolist() for k, v in columns.items()})
        for rows in (slice(8), slice(8, 16))
    ]
    clean.check_outcomes(load_demonstrations(write(lines, "a.json")))


def test_a_workbooks_other_sheets_are_named(clean, tmp_path, load):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Note": ["Run 3"]}).to_excel(book, sheet_name="Cover")
        steps(clean).to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    demos, warned = load(tmp_path / "a.xlsx")
    clean.check_outcomes(demos)
    assert "'Data' was read, and not Cover" in warned
