"""`identify`, on logs of loops whose equations are known."""

import copy
import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from scipy import signal
from typer.testing import CliRunner

from tilecode_rl import PolicySearch, assess, evaluate, identify, load, solve
from tilecode_rl.cli.main import app
from tilecode_rl.identifying import series
from tilecode_rl.identifying.plant import HELD_OUT, SEARCHED

LOOP = {"action": "OP", "track": {"PV": "SP"}}


def loop(rows=4000, gain=2.0, pole=0.9, delay=4, kp=0.2, moves=150, valve=float, seed=0):
    """A PI controller, a load that drifts, and a noisy sensor."""
    rng, table = np.random.default_rng(seed), []
    level, load, total, target, pipe = 0.0, 0.0, 0.0, 0.0, [0.0] * delay
    for row in range(rows):
        if moves and row % moves == moves // 2:
            target = rng.uniform(-3, 3)
        reading = level + 0.02 * rng.normal()
        total += kp / 20 * (target - reading)
        pipe.append(total + kp * (target - reading))
        table.append((target, reading, pipe[-1]))
        load += 0.02 * rng.normal()
        level = pole * level + (1 - pole or 0.1) * (gain * valve(pipe.pop(0)) + load)
    return pd.DataFrame(table, columns=["SP", "PV", "OP"])


def cost(obs, action, previous_action):
    return -abs(obs[0] - obs[1]) - 0.1 * abs(action[0] - previous_action[0])


@pytest.fixture(scope="module")
def log():
    return loop()


@pytest.fixture(scope="module")
def plant(log):
    return identify(log, **LOOP, action_range=(-10, 10), max_episode_steps=150)


def played(plant, policy, seed):
    observation, drawn = plant.reset(seed=seed)
    rows, is_over = [], False
    while not is_over:
        observation, reward, _, is_over, _ = plant.step(action := policy(observation))
        rows.append([*observation, *np.ravel(action), reward])
    return np.array(rows), drawn


@pytest.mark.parametrize(
    "truth",
    [
        {"gain": 2.0},
        {"gain": -0.5, "kp": -0.8},
        {"gain": 2.0, "delay": 45, "kp": 0.1, "moves": 300},
    ],
)
def test_gain_and_delay_are_found_under_feedback(truth):
    fit = identify(loop(**truth), **LOOP).fit
    (effect,) = fit.effects
    assert effect.gain == pytest.approx(truth["gain"], rel=0.08)
    assert 0 < effect.gain_spread < 0.1 * abs(truth["gain"])
    assert (effect.delay, effect.settles) == (truth.get("delay", 4), True)
    assert effect.lag == pytest.approx(10, abs=1.5)
    assert fit.forecasts["PV"].share < 0.5 and not fit.forecasts["PV"].has_tiles


def test_an_integrator_has_a_gain_for_each_step():
    (effect,) = identify(loop(pole=1.0, kp=0.3, delay=2), **LOOP).fit.effects
    assert (effect.gain, effect.settles) == (pytest.approx(0.2, rel=0.1), False)


def test_tiles_are_added_where_the_gain_varies():
    fit = identify(loop(valve=lambda x: x + x**3, kp=0.1), **LOOP).fit
    assert fit.forecasts["PV"].has_tiles


def test_two_loops_are_told_apart():
    other = loop(gain=-1.0, kp=-0.4, delay=9, moves=110, seed=1).add_suffix("2")
    both = pd.concat([loop(), other], axis=1)
    fit = identify(both, action=["OP", "OP2"], track={"PV": "SP", "PV2": "SP2"}).fit
    found = [(x.action, x.signal, round(x.gain), x.delay) for x in fit.effects]
    assert found == [("OP", "PV", 2, 4), ("OP2", "PV2", -1, 9)]


def test_the_logged_actions_give_the_log_back(plant, log):
    rows, drawn = played(plant, plant.logged_action, 3)
    first = drawn["row"] - plant.pieces[:, 0].min()
    assert np.array_equal(rows[:, :2], log.to_numpy()[first + 1 : first + 151, :2])


def test_other_actions_follow_the_drawn_models_equation(log):
    plant = identify(loop(valve=lambda x: x + x**3, kp=0.1), **LOOP, reward=cost)
    own, rng = plant.dynamics, np.random.default_rng(0)
    rows, drawn = played(plant, lambda _: rng.uniform(-0.5, 0.5, 1), 1)
    row, width, new = drawn["row"], own.rows.shape[1], own.rows.copy()

    def change(table, at):
        total, flat = 0.0, table.ravel()
        for (factor, axis, origin, first, last), centre in zip(own.terms, own.centres, strict=True):
            place = flat[at * width + axis] - flat[at * width + origin]
            weight = np.interp(
                place, own.knots[first:last], own.weights[drawn["model"], first:last]
            )
            total += weight * (flat[at * width + factor] - centre)
        return table[at - 1, 2] + total

    for at, (_, reading, action, reward) in enumerate(rows, row + 1):
        new[at, 0] = action
        new[at, 2] = own.rows[at, 2] + change(new, at) - change(own.rows, at)
        assert reading == pytest.approx(new[at, 2], abs=1e-9)
        assert reward == pytest.approx(cost(new[at, 1:3], new[at, :1], new[at - 1, :1]), abs=1e-9)


def test_it_is_a_gymnasium_environment_that_runs_on_the_compiled_loop(plant):
    with warnings.catch_warnings(action="ignore"):
        check_env(plant, skip_render_check=True)
    agent = PolicySearch(plant, seed=0, n_jobs=1).learn(20_000)
    assert (agent.backend, agent.names) == ("compiled", ("SP", "PV"))
    assert plant.action_space == spaces.Box(-10, 10, (1,), np.float32)
    for twin in copy.deepcopy(plant), pickle.loads(pickle.dumps(plant)):
        assert np.array_equal(*(evaluate(agent, each, n_episodes=2) for each in (twin, plant)))
    played(plant, plant.logged_action, 0)
    with pytest.raises(ValueError, match="reset"):
        plant.step([0.0])


def test_a_search_and_its_verdict_share_no_model_and_no_row(plant):
    searched, held = plant.only(SEARCHED), plant.only(HELD_OUT)
    drawn = [[each.reset(seed=seed)[1] for seed in range(200)] for each in (searched, held)]
    models = [{each["model"] for each in part} for part in drawn]
    rows = [{each["row"] + 1 + i for each in part for i in range(150)} for part in drawn]
    assert (len(models[0]), len(models[1])) == (16, 16)
    assert not models[0] & models[1] and not rows[0] & rows[1]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: loop(moves=0), "only as feedback"),
        (lambda: loop().assign(OP=40.0), "never moves"),
        (lambda: loop(moves=0).assign(OP=loop(seed=5, kp=0.05).SP), "no signal answers"),
    ],
)
def test_a_log_that_cannot_show_the_effect_is_refused_with_the_test_to_run(make, cause):
    with pytest.raises(ValueError, match=rf"what OP does: .*{cause}.* step OP .* \d+ rows"):
        identify(make(), **LOOP)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"action": "MV"}, "'MV' is not in .* SP, PV, OP"),
        ({"track": {"PV": "target"}}, "'target' is not in"),
        ({"track": ["PV"]}, "track must be a dict"),
        ({"track": None, "observation": ["SP", "PV"]}, "no reward"),
        ({"external": ["SP", "PV"]}, "Every observation is external"),
        ({"observation": ["SP", "PV"], "external": "feed"}, "'feed' is not in"),
        ({"action_range": (5, 1)}, "action_range must be"),
        ({"reward": lambda obs: 0.0}, "reward raised"),
        ({"reward": lambda obs, action, previous: np.nan}, "reward gave nan"),
    ],
)
def test_bad_arguments_are_named(log, options, message):
    with pytest.raises(ValueError, match=message):
        identify(log, **LOOP | options)


def test_a_short_log_is_refused(log):
    with pytest.raises(ValueError, match="only 40 consecutive rows"):
        identify(log[:40], **LOOP)


@pytest.mark.parametrize("name", ["historian.csv", "historian.xlsx"])
def test_a_historians_file_gives_the_same_plant(log, plant, name, tmp_path):
    table = log.round(3).astype({"PV": object})
    table.insert(0, "Timestamp", pd.date_range("2024-03-01 22:00", periods=len(log), freq="5s"))
    table.loc[np.random.default_rng(0).choice(len(log), 80), "PV"] = "Bad"
    table.loc[900, "PV"] = -9999
    table = table.drop([*range(2000, 2300), 3000])
    (table.to_csv if name.endswith("csv") else table.to_excel)(tmp_path / name, index=False)
    with pytest.warns(UserWarning) as caught:
        found = identify(tmp_path / name, **LOOP)
    assert "1 row(s) with a wild reading" in str([str(each.message) for each in caught])
    assert (found.fit.step_time, found.fit.effects[0].delay) == (5, 4)
    assert found.fit.effects[0].gain == pytest.approx(plant.fit.effects[0].gain, rel=0.05)
    assert found.max_episode_steps == 300  # A few bad cells do not cut episodes short.


def test_runs_that_were_joined_with_no_mark_are_parted():
    runs = [loop(300, seed=seed) + np.array([5 * seed, 5 * seed, 0]) for seed in range(12)]
    runs = [run.assign(OP=run.OP + 2.5 * seed) for seed, run in enumerate(runs)]
    with pytest.warns(UserWarning, match=r"11 time\(s\), first at row 300"):
        (effect,) = identify(pd.concat(runs, ignore_index=True), **LOOP).fit.effects
    assert (effect.gain, effect.delay) == (pytest.approx(2, rel=0.15), 4)


def test_a_short_step_test_is_fitted_by_its_output():
    rng, power = np.random.default_rng(0), np.repeat([0.0, 50, 80, 10], 120)
    heat = signal.lfilter([0] * 9 + [0.4 / 150], [1, 1 / 150 - 1], power)
    drift = signal.lfilter([1], [1, -0.95], 0.02 * rng.normal(size=480))
    table = pd.DataFrame({"OP": power, "PV": 20 + heat + drift + 0.5 * rng.normal(size=480)})
    with warnings.catch_warnings(action="ignore"):
        fit = identify(table, action="OP", track={"PV": 30}).fit
    assert fit.effects[0].gain == pytest.approx(0.4, rel=0.1)


def test_a_long_log_keeps_its_only_test(monkeypatch):
    monkeypatch.setattr(series, "MOST_ROWS", 10_000)
    quiet = loop(12_500, moves=0, seed=2) * [0, 1, 0.01]
    fit = identify(pd.concat([quiet, loop(2500), quiet], ignore_index=True), **LOOP).fit
    assert fit.rows <= 10_000 and fit.effects[0].delay == 4


def test_a_logs_rewards_and_whole_actions_are_modelled():
    rng, level, table = np.random.default_rng(0), 0.0, []
    for _ in range(2000):
        seen, action = level, int(rng.integers(3))
        level += 0.2 * ((0.0, 2.0, -3.0)[action] - level) + 0.01 * rng.normal()
        table.append((seen, action, -abs(level - 0.3)))
    plant = identify(pd.DataFrame(table, columns=["level", "action", "reward"]))
    assert plant.action_space == spaces.Discrete(3)
    rows, _ = played(plant, lambda obs: 1 + (obs[0] > 0.3), 0)
    assert np.abs(rows[:, 2] + np.abs(rows[:, 0] - 0.3)).mean() < 0.05
    assert np.abs(rows[20:, 0]).max() < 1


def test_a_signal_that_repeats_the_action_does_so_in_every_plausible_model(log):
    log = log.assign(valve=(50 + 10 * log.OP).shift(1).bfill())
    plant = identify(log, **LOOP, observation=["SP", "PV", "valve"])
    terms, (_, first, stop) = plant.dynamics.terms, plant.dynamics.equations[1]
    _, own_past, gain = plant.dynamics.weights[:, terms[first:stop, 3]].T
    assert own_past == pytest.approx(-1, abs=1e-3)
    assert gain[0] == pytest.approx(10)


def test_a_reward_that_numba_refuses_still_works(log):
    weights = {"error": [1.0]}
    plant = identify(
        log, **LOOP, reward=lambda obs, *_: -weights["error"][0] * abs(obs[0] - obs[1])
    )
    with pytest.warns(UserWarning, match="far slower"):
        rows, _ = played(plant, plant.logged_action, 0)
    assert np.array_equal(rows[:, 3], -np.abs(rows[:, 0] - rows[:, 1]))


def test_a_saved_plant_plays_the_same_and_needs_its_reward_again(log, plant, tmp_path):
    plant.save(path := tmp_path / "plant.npz")
    again = load(path)
    assert (again.fit, again.track) == (plant.fit, {"PV": "SP"})
    assert np.array_equal(*(played(each, lambda _: [0.3], 2)[0] for each in (plant, again)))
    with pytest.raises(ValueError, match="Leave out reward"):
        load(path, reward=cost)

    (own := identify(log, **LOOP, reward=cost)).save(path)
    with pytest.raises(ValueError, match=r"load\(path, reward="):
        load(path)
    again = load(path, reward=cost)
    assert np.array_equal(*(played(each, lambda _: [0.3], 2)[0] for each in (own, again)))


@pytest.mark.parametrize("name", ["terms", "equations", "pieces"])
@pytest.mark.parametrize("value", [-(10**6), 10**6])
def test_no_index_is_taken_from_a_file_unchecked(plant, name, value, tmp_path):
    plant.save(path := tmp_path / "plant.npz")
    arrays = dict(np.load(path))
    for column in range(arrays[name].shape[1]):
        damaged = arrays[name].copy()
        damaged[-1, column] = value
        np.savez(path, **arrays | {name: damaged})
        with pytest.raises(ValueError, match="not a valid Plant"):
            load(path)


def test_solve_beats_the_log_and_says_that_the_score_is_a_models(plant, tmp_path):
    agent = solve(plant, memory=True, seconds=None, total_timesteps=1_000_000, seed=0, n_jobs=1)
    result = agent.assessment
    assert result.beats_baseline and result.returns.mean() > 0.8 * result.baseline_returns.mean()
    assert result.verdict.startswith("In a model of the plant") and "a model's" in str(result)
    agent.save(tmp_path / "agent.npz")
    assert "What moves OP" in str(load(tmp_path / "agent.npz").explain([1.0, 0.9]))


def test_a_plant_keeps_its_set_point_under_other_names(plant):
    result = assess(lambda obs: [0.0], plant, names=pd.Index(["target", "level"]), n_episodes=2)
    assert result.names == ("target", "level") and result.plant.tracked == [(1, 0, 0.0)]


def test_many_episodes_of_one_stretch_prove_nothing(log):
    short = identify(log[:800], **LOOP)
    result = assess(lambda obs: [obs[0] / 2], short, baseline=lambda obs: [0.0], n_episodes=40)
    assert result.returns.mean() > result.baseline_returns.mean()
    assert result.beats_baseline is None and "The log cannot show" in result.warnings[0]


def test_a_log_with_no_reward_is_only_imitated_and_solve_points_here(log, tmp_path):
    log[:300].rename(columns={"OP": "action"}).to_csv(tmp_path / "log.csv", index=False)
    with pytest.warns(UserWarning, match="only imitated.*identify"):
        solve(None, demonstrations=tmp_path / "log.csv")


def test_the_command_saves_a_plant_and_spares_other_files(log, tmp_path):
    log.to_csv(source := tmp_path / "log.csv", index=False)
    words = ["identify", str(source), "--action", "OP", "--track", "PV=SP", "--action-range=-5:5"]
    done = CliRunner().invoke(app, [*words, "--out", str(tmp_path / "p.npz"), "--json"])
    assert json.loads(done.stdout)["effects"][0]["delay"] == 4
    assert load(tmp_path / "p.npz").action_space == spaces.Box(-5, 5, (1,), np.float32)
    assert CliRunner().invoke(app, [*words, "--out", str(source)]).exit_code == 2


def test_the_command_says_that_a_controller_keeps_to_the_logged_range(log, tmp_path):
    log.to_csv(source := tmp_path / "log.csv", index=False)
    line = f"identify {source} --action OP --track PV=SP --out {tmp_path / 'p.npz'}"
    printed = CliRunner().invoke(app, line).stdout
    assert f"read SP, PV, and set OP from {log.OP[:-1].min():.4g} to" in printed
    assert "--action-range" in printed
