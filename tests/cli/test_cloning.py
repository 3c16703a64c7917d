import functools
import json
import re
import shutil

import numpy as np
import pytest
from gymnasium.envs.classic_control import MountainCarEnv
from typer.testing import CliRunner

from tilecode_rl import KATAClassifier, Sarsa, evaluate, load, load_demonstrations, record
from tilecode_rl.cli.explain import describe
from tilecode_rl.cli.main import app

CAR = ["--env", "MountainCar-v0", "--trial-episodes", "0", "--episodes", "3"]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def result_of(*arguments):
    done = run(*arguments, "--json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cloning")
    record(lambda s: 2 * int(s[1] >= 0), "MountainCar-v0", folder / "demos.csv", n_episodes=6)
    assert run("clone", folder / "demos.csv", *CAR, "--out", folder / "clone.npz").exit_code == 0
    Sarsa("MountainCar-v0", preset=None, seed=0).learn(2000).save(folder / "agent.npz")
    KATAClassifier().fit([[0], [1]], [0, 1]).save(folder / "kata.npz")
    return folder


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_clone_prints_what_it_understood_and_how_it_did():
    text = run("clone", "demos.csv", *CAR, "--out", "again.npz").stdout
    assert f"Read {len(load_demonstrations('demos.csv'))} pairs in 6 episodes." in text
    for words in ("obs_0, obs_1", "Not used as input: episode, step", "agreement", "Mean return"):
        assert words in text


def test_clone_as_json_reports_the_saved_policys_return():
    result = result_of("clone", "demos.csv", *CAR, "--out", "again.npz", "--seed", 4)
    returns = evaluate(load("again.npz"), "MountainCar-v0", n_episodes=3, seed=4)
    assert result["mean_return"] == returns.mean()
    assert (result["episodes"], result["observation"]) == (6, ["obs_0", "obs_1"])


def test_clone_takes_two_files_and_the_flags_that_settle_them():
    np.savetxt("states.csv", np.random.default_rng(0).uniform(size=(30, 3)))
    np.savetxt("keys.csv", np.arange(30) % 3)
    flags = ["--observation", "0,2", "--state-after-action", "--out", "again.npz"]
    result = result_of("clone", "states.csv", "keys.csv", *CAR, *flags)
    assert (result["pairs"], result["episodes"], result["observation"]) == (29, None, ["0", "2"])


@pytest.mark.parametrize("model", ["agent.npz", "clone.npz"])
def test_record_writes_the_policys_own_actions(model):
    result = result_of("record", model, "--out", "new/played.npz", "--episodes", 2)
    demos = load_demonstrations("new/played.npz")
    assert (demos.n_episodes, result["mean_return"]) == (2, -len(demos) / 2)
    np.testing.assert_array_equal(demos.actions, load(model).predict(demos.observations)[0])


@pytest.mark.parametrize(
    "typed", [["-0.5,-0.001"], ["-0.5", "-1e-3"], ["[-0.5 -0.001]"], ["(-0.5, -0.001)"]]
)
def test_explain_reads_an_observation_as_people_type_it(typed):
    result = result_of("explain", "agent.npz", *typed)
    q_values = load("agent.npz").q_values([-0.5, -0.001])
    assert result["q_values"] == q_values.tolist()
    np.testing.assert_allclose(np.sum(result["contributions"], axis=0), q_values)


def test_explain_prints_a_row_for_each_tile_and_their_total():
    why = load("clone.npz").explain([-0.5, 0.01])
    lines = run("explain", "clone.npz", "-0.5,0.01", "--tiles").stdout.splitlines()
    assert lines[0] == "Action: 2 (push right)"
    assert re.split(r"  +", lines[3].strip()) == [
        *("tile", "position (m)", "velocity (m/step)", "push left", "push right")
    ]
    assert lines[-2].split()[0] == str(len(why.contributions) - 1)
    title, *shares = lines[-1].split()
    assert (title, list(map(float, shares))) == (
        "probability",
        pytest.approx(why.probabilities, 0.01),
    )
    assert "came near this state" in run("explain", "clone.npz", "0.6,-0.07", "--tiles").stdout
    assert "Q-value" in run("explain", "agent.npz", "0,0", "--tiles").stdout.splitlines()[-1]


def test_a_continuous_clone_is_explained():
    record(lambda s: np.float32([s[1]]), "Pendulum-v1", "swing.csv", n_episodes=2)
    flags = ["--trial-episodes", 0, "--episodes", 0, "--out", "swing.npz"]
    assert "R²" in run("clone", "swing.csv", "--env", "Pendulum-v1", *flags).stdout
    lines = run("explain", "swing.npz", "0,1,0", "--tiles").stdout.splitlines()
    assert float(lines[-1].split()[-1]) == pytest.approx(float(lines[0].split()[1]), abs=1e-4)
    assert re.search(r"cos\(angle from upright\) .* torque \(N·m\)", "\n".join(lines))


def test_clone_needs_no_environment_and_explain_names_the_logs_columns():
    level = np.linspace(1000, 1001, 300)
    np.savetxt("log.csv", np.c_[level, (level - 1000) * 1e-5], delimiter=",", header="level,u")
    assert "Nothing was scored" in run("clone", "log.csv", "--out", "pump.npz").stdout
    assert result_of("clone", "log.csv", "--out", "pump.npz")["scored"] is False
    lines = run("explain", "pump.npz", "1000.5", "--tiles").stdout.splitlines()
    assert lines[3].split()[:2] == ["tile", "level"]
    _, low, _, high, _ = lines[4].split()
    assert float(low) <= 1000.5 <= float(high) < 1002
    assert float(lines[-1].split()[-1]) == pytest.approx(5e-6, rel=0.05)


def test_any_field_of_an_explanation_is_printed():
    fields = {
        "action": np.int64(2),
        "preferences": np.array([0.0, 2e-6, 4e-6]),
        "contributions": np.array([[0.0, 1e-6, 2e-6]] * 2),
        "lower": np.zeros((2, 2)),
        "upper": np.ones((2, 2)),
        "support": np.array([0, 3, 40]),
        "state_value": -1e-5,
    }
    lines = describe(fields, load("agent.npz"))
    assert lines[:2] == ["Action: 2 (push right)", "State value: -1e-05"]
    assert lines[-2].split() == ["preference", "0.0000", "2.00e-06", "4.00e-06"]
    assert lines[-1].split() == ["support", "0", "3", "40"]


@pytest.mark.parametrize(
    "command", [["record", "clone.npz", "--episodes", 1], ["clone", "demos.csv"]]
)
def test_an_output_replaces_a_model_of_another_kind_only_if_asked(command):
    shutil.copy("agent.npz", "precious.npz")
    done = run(*command, "--out", "precious.npz")
    assert (done.exit_code, "--overwrite" in done.stderr) == (2, True)
    assert isinstance(load("precious.npz"), Sarsa)
    assert run(*command, "--out", "precious.npz", "--overwrite").exit_code == 0
    assert run(*command, "--out", "precious.npz").exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["clone", "demos.csv", *CAR, "--out", "demos.csv"], "overwrite the input"),
        (["clone", "demos.csv", *CAR, "--out", "."], "is a folder"),
        (["clone", "absent.csv", *CAR, "--out", "no.npz"], "absent.csv: No such file"),
        (["clone", "demos.csv", *CAR, "--out", "no.npz", "--action", "step"], "outside"),
        (["clone", "demos.csv", "--env", "CartPole-v1", "--out", "no.npz"], "width"),
        (["record", "agent.npz", "--out", "agent.npz"], "overwrite the input"),
        (["record", "agent.npz", "--out", "no.npz", "--env", "CartPole-v1"], "made for"),
        (["record", "kata.npz", "--out", "no.npz"], "chooses no actions"),
        (["explain", "clone.npz", "1,2,3"], "2 number(s)"),
        (["explain", "clone.npz", "left,right"], "2 number(s)"),
        (["explain", "clone.npz", "nan,0"], "NaN"),
    ],
)
def test_a_mistake_exits_with_status_2_and_changes_nothing(folder, arguments, message):
    before = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    done = run(*arguments)
    assert done.exit_code == 2
    assert message in done.stderr
    assert {path: path.stat().st_mtime_ns for path in folder.iterdir()} == before


def test_swapped_columns_get_a_plain_warning():
    done = run("clone", "demos.csv", *CAR, "--out", "again.npz", "--observation", "obs_1,obs_0")
    assert done.exit_code == 0
    assert "Warning: Most of these observations lie outside" in done.stderr
    assert "Warning" not in run("clone", "demos.csv", *CAR, "--out", "again.npz").stderr


def test_what_an_environment_prints_stays_out_of_the_json(monkeypatch):
    reset = MountainCarEnv.reset
    monkeypatch.setattr(
        MountainCarEnv,
        "reset",
        functools.wraps(reset)(lambda *a, **k: print("hi") or reset(*a, **k)),
    )
    assert result_of("clone", "demos.csv", *CAR, "--out", "again.npz")["n_episodes"] == 3
    assert result_of("record", "clone.npz", "--out", "r.csv", "--episodes", 1)["n_episodes"] == 1


def test_record_says_which_env_a_run_used(tmp_path):
    Sarsa(MountainCarEnv(goal_velocity=0.01), preset=None).save(tmp_path / "agent.npz")
    (tmp_path / "run.json").write_text('{"env": "plants:Hill-v0"}')
    assert "--env plants:Hill-v0" in run("record", tmp_path, "--out", "no.csv").stderr


def test_the_flags_name_every_role_and_a_warning_is_printed_once(tmp_path):
    rows = [f"{n / 7},{n % 2},{n},{n % 10 == 9},no,{n // 10}" for n in range(30)]
    rows[4] = "Bad,0,4,False,no,0"
    (tmp_path / "log.csv").write_text("\n".join(["PV,OP,profit,trip,stop,batch", *rows]))
    flags = "--action OP --reward profit --terminated trip --truncated stop --episode batch"
    done = run("clone", tmp_path / "log.csv", *flags.split(), "--out", tmp_path / "pump.npz")
    assert "Read 29 pairs in 3 episodes.\nObservation (width 1): PV\n" in done.stdout
    assert (done.stdout + done.stderr).count("1 of 30 rows") == 1
    assert "Warning: 1 of 30 rows" in done.stderr
