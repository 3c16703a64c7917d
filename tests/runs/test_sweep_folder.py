import shutil
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pandas as pd
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TransformReward
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data
from tensorboard.util.tensor_util import make_ndarray

from tilecode_rl import Schedule, read_sweep, summarise, sweep

RELEASED = Path(__file__).parent / "released"
FORMAT_1 = Path(__file__).parents[1] / "data" / "format_1"
SWEEP = {
    "env": "CartPole-v1",
    "grid": {"alpha": [0.1, 0.5]},
    "seeds": 3,
    "episodes": 20,
    "n_eval_episodes": 5,
    "preset": None,
}


def wrapped_pole():
    return gym.make(EnvSpec("Hall-v0", lambda: TransformReward(gym.make("CartPole-v1"), abs)))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_folder_gives_back_the_results_the_curves_and_the_ranking(tmp_path):
    results = sweep(**SWEEP, out=tmp_path, curves=True)
    pd.testing.assert_frame_equal(read_sweep(tmp_path, curves=True), results)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "results.csv"), read_sweep(tmp_path))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "summary.csv"), summarise(tmp_path))
    pd.testing.assert_frame_equal(sweep(**SWEEP, curves=True), results)


@pytest.mark.parametrize("score", [None, lambda agent: agent.num_timesteps / 2])
def test_a_row_written_as_its_run_ends_is_the_row_of_the_final_table(tmp_path, score):
    grid = {
        "n_tiles": [[2, 3, 4, 5]],
        "epsilon": [0.25, Schedule(1, 0, 50)],
        "hash_size": [None, 512],
        "n_tilings": [4],
    }
    table, seen = tmp_path / "results.csv", []
    arguments = SWEEP | {"grid": grid, "seeds": 1, "n_eval_episodes": 0, "score": score}
    sweep(**arguments, out=tmp_path, callback=lambda *_: seen.append(table.read_text()))
    assert [text.count("\n") for text in seen] == [1, 2, 3, 4, 5]
    assert sorted(seen[-1].splitlines()) == sorted(table.read_text().splitlines())


def test_a_killed_sweep_resumes_to_the_same_table_without_repeating_a_run(tmp_path):
    script = f"""
import os, signal
from tilecode_rl import sweep
def kill(done, total):
    if done == 4:
        os.kill(os.getpid(), signal.SIGKILL)
sweep(**{SWEEP}, out="killed", callback=kill)
"""
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    )
    killed, whole, counts = tmp_path / "killed", tmp_path / "whole", []
    assert len(read_sweep(killed)) == len(pd.read_csv(killed / "results.csv")) == 4
    resumed = sweep(**SWEEP, out=killed, curves=True, callback=lambda n, _: counts.append(n))
    assert counts == [4, 5, 6]
    pd.testing.assert_frame_equal(resumed, sweep(**SWEEP, out=whole, curves=True))
    for name in ("results.csv", "summary.csv"):
        assert (killed / name).read_bytes() == (whole / name).read_bytes()


def test_a_torn_table_is_rebuilt_and_a_damaged_run_is_repeated(tmp_path):
    results, counts = sweep(**SWEEP, out=tmp_path), []
    table, run = tmp_path / "results.csv", tmp_path / "curves" / "000002.npz"
    whole = table.read_bytes()
    table.write_bytes(whole[:-30])
    run.write_bytes(run.read_bytes()[:100])
    with pytest.raises(ValueError, match="Repeat the sweep"):
        read_sweep(tmp_path)
    again = sweep(**SWEEP, out=tmp_path, callback=lambda done, _: counts.append(done))
    pd.testing.assert_frame_equal(again, results)
    assert (counts, table.read_bytes()) == ([5, 6], whole)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"grid": {"alpha": [0.1, 0.4]}},
            r"grid contradicts: \{'alpha': 0.5\} there, and \{'alpha': 0.4\}",
        ),
        ({"seeds": 4}, "seeds"),
        ({"episodes": 21}, "episodes contradicts: 20 there, and 21 here"),
        ({"n_eval_episodes": 6}, "n_eval_episodes"),
        ({"agent": "q-learning"}, "q-learning"),
        ({"gamma": 0.5}, "gamma"),
        ({"env": "Acrobot-v1"}, "Acrobot-v1"),
        ({"env": lambda: gym.make("CartPole-v1", max_episode_steps=9)}, "time_limit"),
    ],
)
def test_a_different_sweep_is_refused_and_changes_nothing(tmp_path, change, message):
    sweep(**SWEEP, out=tmp_path)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=f"different sweep.*{message}"):
        sweep(**SWEEP | change, out=tmp_path)
    assert contents(tmp_path) == before


def test_environments_that_differ_in_one_constant_are_different_sweeps(tmp_path):
    def on(gravity):
        env = gym.make("CartPole-v1")
        env.unwrapped.gravity = gravity
        return sweep(**SWEEP | {"env": env, "episodes": 2}, out=tmp_path, n_jobs=1)

    pd.testing.assert_frame_equal(on(1.6), on(1.6))
    with pytest.raises(ValueError, match=r"different sweep.*environment"):
        on(3.7)


def test_an_edited_score_does_not_resume_from_the_old_scores(tmp_path):
    sweep(**SWEEP, out=tmp_path, score=lambda agent: sum(x for x in agent.episode_returns))
    sweep(**SWEEP, out=tmp_path, score=lambda agent: sum(x for x in agent.episode_returns))
    with pytest.raises(ValueError, match=r"different sweep.*code.*score="):
        sweep(**SWEEP, out=tmp_path, score=lambda agent: sum(-x for x in agent.episode_returns))


def test_the_same_sweep_typed_another_way_resumes(tmp_path):
    results = sweep(**SWEEP, out=tmp_path)
    other = {"grid": {"alpha": (0.1, 0.5)}, "seeds": range(3), "episodes": 2e1, "agent": "sarsa"}
    again = sweep(**SWEEP | other | {"env": gym.make("CartPole-v1")}, out=str(tmp_path), n_jobs=1)
    pd.testing.assert_frame_equal(again, results)


def test_a_series_is_a_value_as_a_list_is():
    tiles = [[2, 2, 2, 2], [3, 3, 3, 3]]
    lists, series = (
        sweep(**SWEEP | {"grid": {"n_tiles": [kind(each) for each in tiles]}})
        for kind in (list, pd.Series)
    )
    pd.testing.assert_frame_equal(series, lists)


def test_a_users_own_results_file_is_not_overwritten(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"already holds results\.csv"):
        sweep(**SWEEP, out=tmp_path)
    assert contents(tmp_path) == {tmp_path / "results.csv": b"mine"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "has no sweep.json"),
        ("{", "damaged"),
        ('{"format_version": 1, "grid": [3], "seeds": [0]}', "damaged"),
        ('{"format_version": 2}', "newer"),
    ],
)
def test_an_unreadable_folder_is_named(tmp_path, text, message):
    if text:
        (tmp_path / "sweep.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_sweep(tmp_path)


def test_a_folder_of_format_1_opens():
    results = read_sweep(FORMAT_1 / "sweep", curves=True)
    assert results[["alpha", "seed", "status"]].to_numpy().tolist() == [[0.5, 0, "ok"]]
    assert results["episode_lengths"][0].tolist() == [200, 200]


@pytest.mark.parametrize(
    ("name", "env", "seeds", "steps", "returns"),
    [
        ("half_sweep", "MountainCar-v0", 2, 2000, [-200] * 4),
        (
            "half_sweep_own",
            wrapped_pole,
            1,
            200,
            [245, 143.5],
        ),
    ],
)
def test_a_folder_of_format_1_resumes(tmp_path, name, env, seeds, steps, returns):
    out, counts = shutil.copytree(FORMAT_1 / name, tmp_path / name), []
    sizes = {"seeds": seeds, "total_timesteps": steps, "n_eval_episodes": 2, "n_jobs": 1}
    grid = {"alpha": [0.25, 0.5]}
    results = sweep(env, grid, **sizes, out=out, callback=lambda done, _: counts.append(done))
    assert (counts[0], results["mean_return"].tolist()) == (seeds, returns)


def test_tensorboard_groups_a_settings_seeds_with_its_summary(tmp_path):
    results = sweep(**SWEEP, out=tmp_path, curves=True)

    def read(name):
        events = EventAccumulator(str(tmp_path / "tensorboard" / name)).Reload()
        (start,) = events.PluginTagToContent("hparams").values()
        last = {
            tag: make_ndarray(events.Tensors(tag)[-1].tensor_proto)
            for tag in events.PluginTagToContent("scalars")
        }
        return parse_session_start_info_plugin_data(start), last

    (run, scores), (summary, numbers) = read("setting_1/seed_2"), read("setting_1/summary")
    assert run.hparams["alpha"].number_value == 0.5
    assert run.hparams["agent"].string_value == "Sarsa"
    assert run.group_name == summary.group_name != read("setting_0/seed_2")[0].group_name
    assert scores["sweep/mean_return"] == pytest.approx(results["mean_return"][5])
    assert scores["rollout/ep_rew_mean"] == pytest.approx(results["episode_returns"][5].mean())
    expected = summarise(results).set_index("alpha").loc[0.5]
    for name in ("mean", "ci_low", "ci_high"):
        assert numbers[f"summary/{name}"] == pytest.approx(expected[name])


def test_a_released_folder_of_a_masked_task_resumes_with_no_masked_action(tmp_path):
    def taxi():
        env = gym.Wrapper(gym.make("Taxi-v4"))

        def step(action):
            assert env.unwrapped.action_mask(env.unwrapped.s)[action]
            return env.env.step(action)

        env.step = step
        return env

    if "Taxi-v4" not in gym.registry:
        pytest.skip("The folder is of Taxi-v4.")
    out, counts = shutil.copytree(RELEASED / "masked_sweep", tmp_path / "a"), []
    sizes = {"seeds": 1, "total_timesteps": 300, "n_eval_episodes": 1, "n_jobs": 1, "out": out}
    grid = {"alpha": [0.25, 0.5]}
    sweep(taxi, grid, **sizes, action_masks=True, callback=lambda done, _: counts.append(done))
    assert counts == [1, 2]


def test_two_sweeps_cannot_share_a_folder(tmp_path):
    with pytest.raises(ValueError, match="Another run"):
        sweep(**SWEEP, out=tmp_path, callback=lambda *_: sweep(**SWEEP, out=tmp_path))
