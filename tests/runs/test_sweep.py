import gc
import weakref

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from tilecode_rl import (
    CompiledEnv,
    QLearning,
    RuleAgent,
    Sarsa,
    Schedule,
    TileCoder,
    UpdateRule,
    summarise,
    sweep,
)
from tilecode_rl.runs.sweeps import run as sweep_run

CAR = "MountainCar-v0"
SMALL = {"seeds": 2, "episodes": 3, "n_eval_episodes": 2, "preset": None}
SCORES = ["status", "mean_training_return", "mean_return", "episodes", "timesteps"]


def endless_car():
    return gym.make(CAR, max_episode_steps=-1)


def test_a_row_per_run_with_the_last_option_and_then_the_seed_changing_fastest():
    results = sweep(CAR, {"alpha": [0.1, 0.5], "n_tilings": [4, 8]}, **SMALL | {"seeds": [7, 3]})
    assert list(results) == ["run", "alpha", "n_tilings", "seed", *SCORES]
    assert results["run"].tolist() == list(range(8))
    assert results["alpha"].tolist() == [0.1] * 4 + [0.5] * 4
    assert results["n_tilings"].tolist() == [4, 4, 8, 8] * 2
    assert results["seed"].tolist() == [7, 3] * 4
    assert set(results["status"]) == {"ok"}


@pytest.mark.parametrize("backend", ["compiled", "gymnasium"])
def test_a_run_is_the_agent_that_a_user_would_train(backend):
    options = {"preset": None, "alpha": 0.5, "backend": backend}
    grid = {"agent": ["sarsa", QLearning]}
    results = sweep("CartPole-v1", grid, seeds=[4], episodes=30, curves=True, n_jobs=1, **options)
    assert results["agent"].tolist() == ["sarsa", "q-learning"]
    for kind, row in zip((Sarsa, QLearning), results.itertuples(), strict=True):
        agent = kind("CartPole-v1", seed=4, **options).learn(episodes=30)
        assert row.episode_returns.tolist() == agent.episode_returns.tolist()
        assert row.episode_lengths.tolist() == agent.episode_lengths.tolist()
        assert row.mean_training_return == agent.episode_returns.mean()
        assert (row.episodes, row.timesteps) == (30, agent.num_timesteps)


def test_mean_return_scores_the_greedy_policy_and_not_the_exploring_one():
    options = {"agent": "q-learning", "preset": None, "epsilon": 0.3, "alpha": 0.5, "gamma": 1}
    row = sweep("CliffWalking-v1", {}, seeds=1, episodes=400, n_jobs=1, **options).iloc[0]
    assert row.mean_return == -13
    assert row.mean_training_return < -50


def test_an_id_an_environment_and_a_factory_give_one_result():
    env = gym.make("CartPole-v1")
    forms = "CartPole-v1", env, lambda: gym.make("CartPole-v1"), lambda: env
    first, *others = (sweep(form, {"alpha": [0.1, 0.5]}, **SMALL) for form in forms)
    for other in others:
        pd.testing.assert_frame_equal(first, other)
    assert env.unwrapped.state is None


def test_a_changed_time_limit_holds_in_training_and_in_scoring():
    results = sweep(gym.make(CAR, max_episode_steps=30), {}, **SMALL)
    assert set(results["mean_training_return"]) == set(results["mean_return"]) == {-30}


def test_a_continuing_task_of_a_users_own_runs_for_its_steps():
    env = CompiledEnv(
        lambda rng: 0,
        lambda state, action, rng: (0, float(action), False),
        observation_space=gym.spaces.Discrete(1),
        action_space=gym.spaces.Discrete(2),
    )
    results = sweep(env, {}, agent="differential-sarsa", seeds=1, total_timesteps=1_200_000)
    assert results.loc[0, ["status", "episodes", "timesteps"]].tolist() == ["ok", 0, 1_200_000]


def test_a_list_of_grids_leaves_the_options_that_one_lacks_empty():
    results = sweep(CAR, [{"n_steps": [2, 4]}, {"lam": 0.9, "trace": "dutch"}], **SMALL)
    assert results["n_steps"].fillna(0).tolist() == [2, 2, 4, 4, 0, 0]
    assert results["trace"].fillna("").tolist() == [""] * 4 + ["dutch"] * 2


def test_a_grid_that_lacks_an_agent_or_a_preset_names_the_default_and_is_ranked_apart():
    grids = [{}, {"preset": None}, {"agent": "q-learning"}]
    results = sweep(CAR, grids, seeds=1, episodes=1, n_eval_episodes=0)
    assert results["preset"].tolist() == ["auto", None, "auto"]
    assert results["agent"].tolist() == ["sarsa", "sarsa", "q-learning"]
    assert summarise(results)["runs"].tolist() == [1, 1, 1]


def test_none_beside_whole_numbers_leaves_both_as_they_were_typed(tmp_path):
    results = sweep(CAR, {"hash_size": [None, 512]}, **SMALL, out=tmp_path)
    assert list(map(repr, summarise(results)["hash_size"])) == ["None", "512"]
    assert (tmp_path / "results.csv").read_text().splitlines()[-1].startswith("3,512,1,")


def test_threads_do_not_repeat_the_check_that_other_processes_need(monkeypatch):
    checked = []
    sweep(CAR, {}, **SMALL)  # Imports the function before it is replaced.
    monkeypatch.setattr(sweep_run, "fingerprint", checked.append)
    assert len(sweep(CAR, {}, **SMALL)) == 2
    assert not checked


def test_lists_schedules_and_coders_can_be_grouped_by():
    grid = {"n_tiles": [[4, 6], np.array([6, 4])], "epsilon": [0.1, Schedule(1, 0, 100)]}
    results = sweep(CAR, grid, **SMALL)
    assert results.groupby("n_tiles").size().to_dict() == {(4, 6): 4, (6, 4): 4}
    assert results["epsilon"].unique().tolist() == [0.1, "Schedule(1, 0, 100)"]
    coders = [TileCoder([-1.2, -0.07], [high, 0.07]) for high in (0.5, 0.6)]
    assert sweep(CAR, {"coder": coders}, **SMALL)["coder"].nunique() == 2


def test_a_diverged_run_is_a_row_and_the_rest_go_on():
    options = {"lam": 0.99, "trace": "accumulating", "preset": None, "gamma": 1}
    results = sweep(CAR, {"alpha": [1.9, 0.01]}, seeds=2, episodes=200, **options)
    assert results["status"].tolist() == ["diverged", "diverged", "ok", "ok"]
    for score in ("mean_return", "mean_training_return"):
        assert results[score].isna().tolist() == [True, True, False, False]


def test_a_run_stalls_at_its_first_episode_over_the_limit():
    options = {"seeds": 12, "episodes": 20, "n_eval_episodes": 0, "curves": True}
    options |= {"preset": None, "alpha": 0.5, "epsilon": 0}
    free = sweep(endless_car(), {}, **options)
    limit = int(np.sort([lengths.max() for lengths in free["episode_lengths"]])[6])
    capped = sweep(endless_car(), {}, stall_steps=limit, **options)
    assert set(capped["status"]) == {"ok", "stalled"}
    for lengths, row in zip(free["episode_lengths"], capped.itertuples(), strict=True):
        before = lengths[np.maximum.accumulate(lengths) <= limit]
        assert row.episode_lengths.tolist() == before.tolist()
        assert row.status == ("ok" if len(before) == 20 else "stalled")
        assert row.timesteps == before.sum() + limit * (row.status == "stalled")


def test_an_episode_that_never_ends_stalls_by_default():
    env = gym.make("Pendulum-v1", max_episode_steps=-1)
    results = sweep(env, {}, seeds=1, episodes=1, preset=None, actions=3, n_tilings=1)
    assert results.loc[0, ["status", "timesteps"]].tolist() == ["stalled", 1_000_000]


@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper])
def test_with_no_time_limit_a_scored_episode_is_cut_at_10_000_steps(wrap):
    options = {"seeds": 1, "total_timesteps": 1, "n_eval_episodes": 1, "n_jobs": 1}
    assert sweep(wrap(endless_car()), {}, **SMALL | options)["mean_return"][0] == -10_000


def test_an_environments_own_late_ending_is_kept_in_the_score():
    class Day(gym.Wrapper):
        def step(self, action):
            self.left -= 1
            return 0, 1.0, not self.left, False, {}

        def reset(self, **options):
            self.left = 10_080
            return self.env.reset(**options)

    options = {"seeds": 1, "total_timesteps": 1, "n_eval_episodes": 1, "n_jobs": 1}
    assert sweep(Day(gym.make("CliffWalking-v1")), {}, **options)["mean_return"][0] == 10_080


def test_agents_are_let_go_as_their_runs_end():
    agents, alive = [], []

    def watched(agent):
        alive.append(sum(agent() is not None for agent in agents))
        agents.append(weakref.ref(agent))
        return 0

    gc.disable()  # The collector counts objects, not bytes: weights must not wait for it.
    try:
        sweep(CAR, {}, **SMALL | {"seeds": 8}, n_jobs=1, score=watched)
    finally:
        gc.enable()
    assert alive == [0] * 8


@pytest.mark.parametrize(
    ("grid", "arguments", "message"),
    [
        ({"alpah": [0.1]}, {}, "Did you mean 'alpha'"),
        ({}, {"n_tilngs": 8}, "Did you mean 'n_tilings'"),
        ({"alpha": [0.1, -1]}, {}, "With alpha=-1: alpha"),
        ({"lam": [0.9]}, {"n_steps": 4}, "n_steps"),
        ({"alpha": []}, {}, "no values"),
        ({"alpha": [1, 1.0]}, {}, "alpha=1 twice"),
        ({"agent": [Sarsa, "sarsa"]}, {}, "agent='sarsa' twice"),
        ([{"lam": None}, {}], {}, "the defaults twice"),
        ({"alpha": [0.1]}, {"alpha": 0.2}, "both in the grid and beside it"),
        ({"seed": [1, 2]}, {}, "Pass seeds="),
        ({"episodes": [1, 2]}, {}, "Pass episodes="),
        ([0.1, 0.5], {}, "grid must map"),
        ({}, {"agent": "sarsaa"}, "agent must be one of"),
        ({}, {"seeds": []}, "seeds is empty"),
        ({}, {"seeds": [1, 1]}, "twice"),
        ({}, {"seeds": [-1]}, "Each seed"),
        ({}, {"episodes": 0}, "episodes must be"),
        ({}, {"n_jobs": 0}, "n_jobs must be"),
        ({}, {"executor": 4}, "executor must be"),
        ({"n_tiles": range(1, 10**4), "n_tilings": range(1, 10**4)}, {}, "the limit is 1,000,000"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, grid, arguments, message):
    with pytest.raises(ValueError, match=message):
        sweep(CAR, grid, **SMALL | arguments, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_environment_whose_copy_would_lose_a_change_is_refused():
    pytest.importorskip("Box2D")
    env = gym.make("LunarLander-v3")
    env.unwrapped.gravity = -3.0
    with pytest.raises(ValueError, match="Pass a function"):
        sweep(env, {}, **SMALL)


def test_a_subclass_with_an_option_and_a_score_of_its_own_can_be_swept(tmp_path):
    class Doubled(Sarsa):
        def __init__(self, env, *, half=0.1, **options):
            super().__init__(env, alpha=2 * half, **options)

    sizes = {"seeds": 1, "total_timesteps": 500, "n_eval_episodes": 0, "preset": None}
    ranked = {"agent": Doubled, "score": lambda agent: agent.weights.sum(), "out": tmp_path}
    results = sweep("MountainCar-v0", {"half": [0.25, 0.125]}, **sizes, **ranked)
    alone = Sarsa("MountainCar-v0", alpha=0.5, preset=None, seed=0).learn(500)
    assert results["score"][0] == alone.weights.sum()
    assert summarise(tmp_path)["half"].tolist() == [0.125, 0.25]


def test_a_predictor_is_scored_by_its_error_on_fresh_episodes():
    results = sweep(
        "CliffWalking-v1",
        {"alpha": [0.0, 1.0]},
        agent="td-prediction",
        policy=lambda square: 0 if square == 36 else 2 if square == 35 else 1,
        seeds=1,
        episodes=20,
        n_eval_episodes=1,
        n_jobs=1,
    )
    untrained = np.sqrt(np.mean(np.arange(1, 14) ** 2))
    assert results["score"].tolist() == [pytest.approx(-untrained), 0]


def test_rules_of_ones_own_can_be_compared():
    def idle(tables, step, options):
        return 0.0

    def mark(tables, step, options):
        tables.weights[0, 0] = options.height
        return 0.0

    rules = [UpdateRule(each, options={"height": 1.0}) for each in (idle, mark)]
    sizes = {"seeds": 1, "total_timesteps": 10, "n_eval_episodes": 0, "preset": None}
    own = {"agent": RuleAgent, "score": lambda agent: agent.weights.sum()}
    results = sweep(CAR, {"rule": rules, "height": [2, 3]}, **sizes, **own)
    assert results["score"].tolist() == [0, 0, 2, 3]
    assert ["mark" in name for name in results["rule"]] == [False, False, True, True]
