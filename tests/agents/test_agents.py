"""Agents as users meet them: they learn, act, explain and report."""

import copy
import shutil

import gymnasium as gym
import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from tilecode_rl import ExpectedSarsa, QLearning, Sarsa, TDPrediction, evaluate, load


@pytest.mark.parametrize("kind", [Sarsa, QLearning, ExpectedSarsa])
@pytest.mark.parametrize(("env", "threshold"), [("MountainCar-v0", -110), ("CartPole-v1", 475)])
def test_default_settings_solve_the_task(kind, env, threshold):
    assert evaluate(kind(env, seed=100).learn(), env, n_episodes=20).mean() >= threshold


@pytest.mark.parametrize(
    ("env", "steps", "threshold"),
    [
        ("FrozenLake-v1", 100_000, 0.3),
        ("CliffWalking-v1", 20_000, -20),
        ("Blackjack-v1", 15_000, -0.2),
    ],
)
def test_discrete_and_tuple_observations_train(env, steps, threshold):
    agent = QLearning(env, seed=0).learn(steps)
    assert evaluate(agent, env, n_episodes=500, max_steps=100).mean() > threshold


def test_a_wide_environment_with_no_preset_gets_a_table_that_fits(drift):
    env = drift()
    env.observation_space = gym.spaces.Box(0, 1, (24,))
    assert Sarsa(env).coder.n_features <= 2**21


def test_predict_takes_one_or_a_batch_and_never_disturbs_training():
    agent, twin = (Sarsa("CartPole-v1", seed=0, epsilon=0.5).learn(2000) for _ in range(2))
    batch = np.random.default_rng(0).uniform(-0.1, 0.1, (400, 4))
    actions, state = agent.predict(batch)
    assert state is None
    assert actions.tolist() == agent.q_values(batch).argmax(axis=1).tolist()
    assert agent.predict(batch[7])[0] == actions[7]
    assert 0.15 < np.mean(agent.predict(batch, deterministic=False)[0] != actions) < 0.35
    np.testing.assert_array_equal(agent.learn(2000).weights, twin.learn(2000).weights)


def test_an_explanation_adds_up_to_the_q_values():
    agent, obs = Sarsa("MountainCar-v0", seed=0).learn(20_000), [-0.5, 0.01]
    why = agent.explain(obs)
    np.testing.assert_allclose(why.contributions.sum(axis=0), agent.q_values(obs))
    assert why.action == why.q_values.argmax()
    assert np.all((why.lower <= obs) & (obs <= why.upper))


def test_a_predictor_follows_the_policy_that_it_is_given(drift):
    TDPrediction(env := drift(), lambda obs: 2 * int(obs[1] > 0.5)).learn(200)
    assert [step[1] for step in env.log] == [2 * int(step[0][1] > 0.5) for step in env.log]


def test_the_clipped_and_visited_shares_are_counted(drift):
    agent = Sarsa(env := drift(), high=[1, 0.5], seed=0).learn(500)
    seen = [step[3] for step in env.log if not step[4]]
    assert agent.clipped_share == sum(obs[1] > 0.5 for obs in seen) / 500
    met = np.unique(agent.coder.indices(seen + [step[0] for step in env.log]))
    assert agent.visited_share == len(met) / agent.coder.n_features


def read_curves(folder):
    events = EventAccumulator(str(folder), {"tensors": 0}).Reload()
    return {
        tag: {event.step: make_ndarray(event.tensor_proto).item() for event in events.Tensors(tag)}
        for tag in events.Tags()["tensors"]
        if "/" in tag and "hparams" not in tag
    }, events


def test_tensorboard_gets_sb3s_tags_and_a_folder_per_run(tmp_path):
    agents = [Sarsa("CartPole-v1", seed=s, tensorboard_log=tmp_path).learn(30_000) for s in (0, 1)]
    curves, events = read_curves(tmp_path / "Sarsa_2")
    last = {tag: curve[30_000] for tag, curve in curves.items()}
    assert last["rollout/ep_rew_mean"] == pytest.approx(agents[1].episode_returns[-100:].mean())
    assert last["rollout/ep_len_mean"] == pytest.approx(agents[1].episode_lengths[-100:].mean())
    assert last["train/tiles_visited"] == pytest.approx(agents[1].visited_share)
    assert min(last["time/fps"], last["train/td_error"], last["rollout/exploration_rate"]) > 0
    assert 10 < len(curves["time/fps"]) < 100
    assert events.PluginTagToContent("hparams")


def test_a_run_resumed_from_a_checkpoint_continues_its_curve(tmp_path):
    agent = Sarsa("CartPole-v1", seed=0, tensorboard_log=tmp_path).learn(5500)
    agent.save(tmp_path / "a.npz")
    load(tmp_path / "a.npz").learn(3333)
    steps = [event.step for event in read_curves(tmp_path / "Sarsa_1")[1].Tensors("time/fps")]
    assert steps == sorted(set(steps))
    assert (5500 in steps, steps[-1]) == (True, 8833)


def test_an_early_checkpoint_or_a_copied_run_touches_no_other_curve(tmp_path):
    agent = Sarsa("CartPole-v1", seed=0, tensorboard_log=tmp_path / "runs").learn(2000)
    agent.save(tmp_path / "early.npz")
    agent.learn(9000).save(tmp_path / "runs/Sarsa_1/agent.npz")
    before = {file: file.read_bytes() for file in (tmp_path / "runs/Sarsa_1").iterdir()}
    load(tmp_path / "early.npz").learn(1000)
    load(shutil.copytree(tmp_path / "runs/Sarsa_1", tmp_path / "copy")).learn(500)
    assert {file: file.read_bytes() for file in (tmp_path / "runs/Sarsa_1").iterdir()} == before
    assert max(read_curves(tmp_path / "runs/Sarsa_2")[0]["time/fps"]) == 3000
    assert max(read_curves(tmp_path / "copy")[0]["time/fps"]) == 11_500
    assert tmp_path.name.encode() not in (tmp_path / "early.npz").read_bytes()


def test_a_long_history_is_read_without_a_copy():
    agent = Sarsa("MountainCar-v0", max_episode_steps=1, seed=0).learn(10)
    agent.episode_returns[:] = 0
    assert agent.episode_returns.tolist() == [-1] * 10
    assert np.shares_memory(agent.learn(20_000).episode_returns, agent.episode_returns)
    assert not agent.episode_lengths.flags.writeable


def test_the_progress_bar_goes_to_standard_error(capsys):
    Sarsa("MountainCar-v0", seed=0).learn(5000, progress_bar=True)
    printed = capsys.readouterr()
    assert (printed.out, "5,000 steps" in printed.err) == ("", True)


def test_a_predictor_keeps_the_whole_action_space_and_a_copy_keeps_its_policy(drift):
    assert TDPrediction("MountainCarContinuous-v0").settings["actions"][0] == [-1.0]
    twin = copy.deepcopy(TDPrediction(drift(), lambda _: 2)).learn(20)
    assert {step[1] for step in twin.env.log} == {2}
