from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl import Sarsa, TDPrediction, evaluate


@pytest.fixture
def pole(cli):
    agent = Sarsa("CartPole-v1", preset=None, n_tiles=3, seed=0).learn(500)
    agent.save("run/agent.npz")
    return agent


def test_the_score_is_that_of_the_function(cli, pole):
    returns = evaluate(pole, "CartPole-v1", n_episodes=7, seed=4)
    for model in ("run", "run/agent.npz"):
        printed = cli.json(f"evaluate {model} --episodes 7 --seed 4")
        assert (printed["mean_return"], printed["std_return"]) == (returns.mean(), returns.std())
    assert cli.json("evaluate run --max-steps 3")["mean_return"] == 3


def test_a_users_environment_must_be_named(cli):
    cli.json("train hall:Corridor-v0 --steps 3000 --seed 0 --out a")
    assert "The run used --env hall:Corridor-v0" in cli.refusal("evaluate a")
    assert cli.json("evaluate a --env hall:Corridor-v0")["mean_return"] == -8
    pytest.importorskip("imageio_ffmpeg")
    assert "draws no frames" in cli.refusal("evaluate a --env hall:Corridor-v0 --video a.gif")


@pytest.mark.parametrize("name", ["-film.mp4", "new/film.GIF"])
def test_a_video_has_a_frame_for_every_step_under_the_saved_time_limit(cli, name):
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    Sarsa(gym.make("MountainCar-v0", max_episode_steps=12)).save("car.npz")
    assert cli.json(f"evaluate car.npz --episodes 1 --video={name}")["video"] == name
    about, *frames = ffmpeg.read_frames(str(Path(name).resolve()))
    assert (about["size"], len(set(frames))) == ((600, 400), 12)
    assert np.frombuffer(frames[0], np.uint8).mean() > 200


def test_mistakes_are_explained(cli, pole):
    Path("cut.npz").write_bytes(Path("run/agent.npz").read_bytes()[:300])
    TDPrediction("CartPole-v1").save("values.npz")
    assert "truncated" in cli.refusal("evaluate cut.npz")
    assert "not a tilecode-rl model" in cli.refusal("evaluate hall.py")
    assert "absent.npz: No such file" in cli.refusal("evaluate absent.npz")
    assert "no agent.npz" in cli.refusal("evaluate .")
    assert "chooses no actions" in cli.refusal("evaluate values.npz")
    assert "made for" in cli.refusal("evaluate run --env MountainCar-v0")
    assert ".mp4 or .gif" in cli.refusal("evaluate run --video film.avi")


@pytest.mark.parametrize(("name", "length"), [("Compiled", 1200), ("Counting", 1000)])
def test_an_environments_own_time_limit_is_not_taken_for_none(cli, name, length):
    trained = cli.json(f"train hall:{name}-v0 --episodes 1 --eval-episodes 1 --out a")
    scored = cli.json(f"evaluate a --env hall:{name}-v0 --episodes 1")
    for printed in (trained, scored):
        assert (printed["mean_length"], printed["n_cut"]) == (length, 0)


def test_options_reach_reset(cli, pole):
    returns = evaluate(pole, "CartPole-v1", n_episodes=2, options={"low": 0.3, "high": 0.3})
    assert returns.tolist() == [1, 1]
    for text in ("{low:0.3,high:0.3}", '{"low": 0.3, "high": 0.3}'):
        assert cli.json("evaluate run --episodes 2 --options", text)["mean_return"] == 1
    assert "one map" in cli.refusal("evaluate run --options 3")


def test_a_video_does_not_replace_a_model(cli, pole):
    pole.save("pole.gif")
    assert "--overwrite" in cli.refusal("evaluate run --video pole.gif")
