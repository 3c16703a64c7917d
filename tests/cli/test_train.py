import copy
import csv
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from tensorboard.util.tensor_util import make_ndarray

from tilecode_rl import Sarsa, Schedule, evaluate, load
from tilecode_rl.agents.errors import DivergenceError
from tilecode_rl.runs.folder import locked
from tilecode_rl.runs.training import Run

CAR = "train MountainCar-v0 --eval-episodes 2"


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr(Run, "finish", lambda self, score: None)


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def check_episodes(folder):
    agent = load(folder)
    with Path(folder, "episodes.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [int(row["episode"]) for row in rows] == list(range(1, len(agent.episode_returns) + 1))
    assert [float(row["return"]) for row in rows] == agent.episode_returns.tolist()
    assert [int(row["length"]) for row in rows] == agent.episode_lengths.tolist()
    assert [int(row["timesteps"]) for row in rows] == agent.episode_lengths.cumsum().tolist()


def test_a_run_learns_is_scored_on_the_real_environment_and_leaves_its_folder(cli):
    printed = cli.json("train MountainCar-v0 --steps 4e5 --seed 3 --eval-episodes 20")
    folder = Path("runs/MountainCar-v0_sarsa_1")
    agent = load(folder)
    assert (printed["out"], printed["backend"]) == (str(folder), "compiled")
    assert (printed["steps"], printed["settings"]) == (400_000, agent.settings)
    assert printed["mean_return"] == evaluate(agent, "MountainCar-v0", n_episodes=20).mean() > -130
    assert np.array_equal(agent.weights, Sarsa("MountainCar-v0", seed=3).learn(400_000).weights)
    check_episodes(folder)
    assert (folder / "curve.png").read_bytes().startswith(b"\x89PNG")
    for tag in ("rollout/ep_rew_mean", "eval/mean_ep_length", "maps/value", "maps/policy"):
        assert cli.steps_logged(folder, tag)[-1] == 400_000
    (score,) = cli.logged(folder, "eval/mean_reward")
    assert make_ndarray(score.tensor_proto) == pytest.approx(printed["mean_return"])


def test_flags_build_the_agent_that_the_same_options_would(cli, no_pictures):
    flags = (
        "--preset none --alpha 1/4 --epsilon 1:0.1:1e3 --lam 0.5 --trace accumulating --actions 3 "
        "--angles 0,1 --n-tilings 4,2 --groups [0,1,2],[2] --edges {2:[-8,-1,1,8]} "
        "--low none,none,-8 --offsets uniform --hash-size 512 --keep-best false"
    )
    cli.json(f"train Pendulum-v1 --steps 900 --seed 1 --eval-episodes 0 --out a {flags}")
    expected = Sarsa(
        "Pendulum-v1",
        **{"preset": None, "alpha": 0.25, "epsilon": Schedule(1, 0.1, 1000), "lam": 0.5},
        **{"trace": "accumulating", "actions": 3, "angles": [(0, 1)], "n_tilings": [4, 2]},
        **{"groups": [(0, 1, 2), (2,)], "edges": {2: [-8, -1, 1, 8]}, "offsets": "uniform"},
        hash_size=512,
        seed=1,
    )
    assert np.array_equal(load("a").weights, expected.learn(900).weights)
    again = f"train Pendulum-v1 --steps 100 --seed 1 --eval-episodes 0 --out a {flags} --resume"
    assert cli.json(again)["steps"] == 1000


def test_a_resumed_run_equals_an_unbroken_one_and_continues_its_curve(cli, no_pictures):
    flags = f"{CAR} --seed 5 --lam 0.9 --epsilon 0.1"
    cli.json(f"{flags} --steps 50000 --out whole")
    cli.json(f"{flags} --steps 12345 --out parts")
    assert cli.json(f"{CAR} --steps 37655 --out parts --resume")["steps"] == 50_000
    assert np.array_equal(load("whole").weights, load("parts").weights)
    assert contents("whole")["episodes.csv"] == contents("parts")["episodes.csv"]
    steps = cli.steps_logged("parts", "rollout/ep_rew_mean")
    assert steps == sorted(set(steps))
    assert {12_345, 50_000} < set(steps)


def test_a_run_of_format_1_resumes_to_the_weights_that_its_release_reached(cli, no_pictures):
    shutil.copytree(Path(__file__).parents[1] / "data" / "format_1" / "run", "a")
    assert cli.json(f"{CAR} --out a --resume --steps 1000")["steps"] == 2000
    assert load("a").weights.sum() == pytest.approx(-245.35397710431627, rel=1e-12)
    check_episodes("a")


def test_a_copied_run_logs_into_the_copy_alone(cli, no_pictures):
    cli.json(f"{CAR} --steps 2000 --out a")
    before = contents(shutil.copytree("a", "b"))
    cli.json(f"{CAR} --steps 1000 --out b --resume")
    assert (contents("a"), cli.steps_logged("b", "time/fps")[-1]) == (before, 3000)


def test_small_returns_keep_their_digits(cli, no_pictures):
    flags = "hall:Cheap-v0 --steps 3000 --eval-episodes 2"
    assert "Mean return -0.000800" in cli(f"train {flags} --seed 0").stdout
    assert "-0.000800" in cli(f"sweep {flags} --seeds 2 --jobs 1").stdout


def test_resume_without_a_folder_takes_the_latest_run(cli, no_pictures):
    assert "no run to resume" in cli.refusal(f"{CAR} --resume")
    cli.json(f"{CAR} --steps 100")
    cli.json(f"{CAR} --episodes 2 --agent q-learning")
    printed = cli.json(f"{CAR} --resume --episodes 1")
    assert (printed["agent"], printed["episodes"]) == ("QLearning", 3)
    assert cli.json(f"{CAR} --resume --agent sarsa")["steps"] == 100


def test_an_agent_saved_from_python_resumes_to_its_presets_budget(cli, no_pictures):
    Sarsa("MountainCar-v0", preset=None).learn(500).save("mine/agent.npz")
    assert cli.json(f"{CAR} --out mine --resume")["steps"] == 100_000


@pytest.mark.parametrize(
    "flag",
    [
        *("--gamma 0.3", "--lam 0.5", "--seed 2", "--agent q-learning", "--n-tiles 3"),
        *("--preset auto", "--offsets uniform", "--backend gymnasium", "--max-episode-steps 9"),
        *("--actions 0,2", "--low -1,-1", "--beta 0.5", "--hash-size 64", "--n-tilings 3"),
    ],
)
def test_resume_refuses_a_flag_that_contradicts_the_run(cli, no_pictures, flag):
    cli.json(f"{CAR} --preset none --seed 1 --steps 300 --out a")
    before = contents("a")
    assert f"{flag.split()[0]} contradicts" in cli.refusal(f"{CAR} --out a --resume {flag}")
    assert contents("a") == before


def test_resume_changes_the_step_size_and_the_exploration(cli, no_pictures):
    cli.json(f"{CAR} --preset none --seed 1 --steps 300 --out a")
    expected = load("a")
    expected.set_options(alpha=0.5, epsilon=Schedule(1, 0, 900))
    cli.json(f"{CAR} --out a --resume --steps 300 --alpha 0.5 --epsilon 1:0:900")
    assert np.array_equal(load("a").weights, copy.deepcopy(expected).learn(300).weights)
    assert load("a").settings["alpha"] == 0.5


def test_an_unbounded_range_is_measured_in_counted_steps_and_resumes(cli, no_pictures):
    line = "train hall:Open-v0 --seed 0 --low -0.5 --out a"
    result = cli(f"{line} --steps 3000")
    agent = load("a")
    assert (agent.num_timesteps, agent.coder.low[0]) == (2700, -0.5)
    assert 0.5 < agent.coder.high[0] < 1.5
    assert (
        f"300 random steps measured it: --low '[-0.5]' --high '{agent.coder.high}'" in result.stderr
    )
    assert "--backend compiled" in result.stderr
    printed = cli.json(f"{line} --resume --steps 100")
    assert (printed["steps"], printed["mean_return"], load("a").coder) == (3100, -8, agent.coder)
    assert cli.json("train hall:Open-v0 --low 0 --high 1 --steps 9")["measuring_steps"] == 0


def test_a_translated_environment_trains_resumes_and_sweeps(cli, no_pictures):
    line = "hall:Plain-v0 --backend compiled --steps 5000 --eval-episodes 2"
    for command in (f"train {line} --out a", f"train {line} --out a --resume"):
        printed = cli.json(command)
        assert (printed["backend"], printed["mean_return"]) == ("compiled", -8)
    assert cli.json(f"sweep {line} --seeds 2")["mean_return"] == -8
    assert "--backend compiled" in cli("sweep hall:Plain-v0 --steps 9 --seeds 1 --jobs 1").stderr
    assert "hall.py" in cli.refusal("train hall:SIGINT-v0 --backend compiled")


def test_resume_refuses_another_environment_of_the_same_spaces(cli, no_pictures):
    cli.json("train hall:Corridor-v0 --steps 50 --out a")
    assert "Corridor-v0 there" in cli.refusal("train hall:bug-v0 --out a --resume")


def test_a_time_limit_outlives_a_resume(cli, no_pictures):
    for env in ("MountainCar-v0", "hall:Corridor-v0"):
        cli.json(f"train {env} --episodes 2 --max-episode-steps 5 --out a --overwrite")
        assert cli.json(f"train {env} --episodes 2 --out a --resume")["mean_length"] == 5
        assert load("a").episode_lengths.tolist() == [5] * 4


def test_a_run_is_replaced_only_when_asked_and_other_files_stay(cli, no_pictures):
    cli.json(f"{CAR} --steps 3000 --out a")
    Path("a/notes.txt").write_text("mine")
    before = contents("a")
    assert "--resume" in cli.refusal(f"{CAR} --steps 10 --out a")
    assert "gamma" in cli.refusal(f"{CAR} --out a --overwrite --gamma 2")
    assert contents("a") == before
    cli.json(f"{CAR} --steps 1500 --out a --overwrite")
    assert cli.steps_logged("a", "time/fps")[-1] == load("a").num_timesteps == 1500
    assert Path("a/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["events.out.tfevents.1", "episodes.csv", "run.json"])
def test_another_programs_files_are_not_overwritten(cli, name):
    Path("a").mkdir()
    Path("a", name).write_text("{}")
    cli.refusal(f"{CAR} --steps 10 --out a")
    assert contents("a") == {name: b"{}"}


def test_two_runs_cannot_share_a_folder(cli, no_pictures):
    with locked(Path("a")):
        assert "Another run" in cli.refusal(f"{CAR} --steps 10 --out a --overwrite")
    cli.json(f"{CAR} --steps 10 --out a")


@pytest.mark.parametrize("accident", ["SIGINT", "SIGTERM", "swallowed"])
def test_a_signal_saves_and_resume_finishes_the_budget(cli, no_pictures, accident):
    handler = signal.getsignal(signal.SIGTERM)
    line = f"train hall:{accident}-v0 --out a --checkpoint-seconds 0"
    result = cli(f"{line} --steps 1e9" if accident == "swallowed" else f"{line} --steps 800")
    assert result.exit_code == 130
    assert 499 <= load("a").num_timesteps < 1e6
    assert f"after {load('a').num_timesteps:,} steps" in result.stderr
    assert signal.getsignal(signal.SIGTERM) == handler
    check_episodes("a")
    if accident != "swallowed":
        assert cli.json(f"{line} --resume --eval-episodes 0")["steps"] == 800


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(cli, no_pictures):
    with cli.start(f"{CAR} --seed 2 --steps 1e10 --out a --checkpoint-seconds 0") as process:
        while not Path("a/agent.npz").exists() and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.1)
        process.kill()
    Path("a/.agent.npz.0123abcd.tmp").write_text("torn")
    steps = cli.json(f"{CAR} --out a --resume --steps 1000")["steps"]
    assert np.array_equal(load("a").weights, Sarsa("MountainCar-v0", seed=2).learn(steps).weights)
    assert not list(Path("a").glob(".*"))
    check_episodes("a")
    logged = cli.steps_logged("a", "time/fps")
    assert logged == sorted(set(logged))


def test_a_bug_in_a_users_environment_names_its_line_and_loses_nothing(cli):
    message = cli.refusal("train hall:bug-v0 --out a")
    line = Path("hall.py").read_text().splitlines().index("            1 / 0") + 1
    assert f"hall.py, line {line}: ZeroDivisionError" in message
    assert load("a").num_timesteps == 499


def test_divergence_names_the_setting_and_leaves_the_folder_free(cli, no_pictures):
    wild = "--alpha 1.9 --lam 0.99 --trace accumulating"
    assert "alpha" in cli.refusal(f"{CAR} --out a {wild}")
    assert not Path("a/agent.npz").exists()
    cli.json(f"{CAR} --out a --steps 100")


def test_divergence_keeps_the_last_good_checkpoint(cli, no_pictures):
    cli.json(f"{CAR} --preset none --alpha 0:20:1e5 --seed 0 --steps 2000 --out a")
    good = contents("a")["agent.npz"]
    with pytest.raises(DivergenceError):
        load("a").learn(100_000)
    assert "after 2,000 steps" in cli.refusal(f"{CAR} --out a --resume --steps 1e5")
    assert contents("a")["agent.npz"] == good


def test_a_full_disk_keeps_the_last_checkpoint(cli, no_pictures):
    resource = pytest.importorskip("resource")
    cli.json(f"{CAR} --steps 1000 --out a")
    good, limits = contents("a")["agent.npz"], resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(good) // 2, limits[1]))
    try:
        message = cli.refusal(f"{CAR} --out a --resume --steps 1000")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "agent.npz: File too large" in message
    assert contents("a")["agent.npz"] == good


def test_a_users_environment_says_why_it_is_not_compiled_and_keeps_the_json_clean(cli):
    printed = cli.json("train hall:Corridor-v0 --steps 3000 --seed 0 --out [red]a[/b]$x$")
    assert (printed["mean_return"], printed["backend"]) == (-8, "gymnasium")
    result = cli("train hall:Corridor-v0 --steps 10 --resume --out [red]a[/b]$x$")
    assert f"gymnasium, because {printed['backend_reason']}" in result.stderr
    assert "lam=" in result.stderr
    assert "[red]a[/b]$x$" in result.stdout


def test_clipping_and_endless_episodes_are_warned_of(cli, no_pictures):
    result = cli("train hall:Endless-v0 --steps 2000 --epsilon 1 --high 0.01 --eval-episodes 1")
    assert "Widen --low and --high" in result.stderr
    assert "cut at 10,000 steps" in result.stderr
    assert "Mean return -10000.00" in result.stdout
    assert "Warning" not in cli(f"{CAR} --steps 2000").stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("MountainCar-v9", "Did you mean 'MountainCar-v0'"),
        ("nowhere:Thing-v0", "no module 'nowhere'"),
        ("MountainCar-v0 --alpha nan", "alpha"),
        ("MountainCar-v0 --alpah 1", "--alpha"),
        ("MountainCar-v0 --alpha 1 --alpha 2", "2 times"),
        ("MountainCar-v0 --alpha __import__('os')", "Cannot read --alpha"),
        ("MountainCar-v0 --epsilon 1:0", "schedule"),
        ("MountainCar-v0 --steps -5", "--steps"),
        ("MountainCar-v0 --steps many", "--steps"),
        ("MountainCar-v0 --eval-episodes 1e12", "--eval-episodes"),
        ("MountainCar-v0 --agent [bold]dqn", "'[bold]dqn'"),
        ("MountainCar-v0 --low 1,1 --high 0,0", "low"),
        ("MountainCar-v0 --low 0,0,0", "3 numbers"),
        ("MountainCar-v0 --n-steps 3 --lam 0.5", "n_steps"),
        ("CartPole-v1 --n-tiles 1000", "hash_size"),
        ("CartPole-v1 --high 1,inf,1,1", "unbounded"),
        ("MountainCar-v0 --out hall.py", "is a file"),
        ("MountainCar-v0 --out hall.py/a", "Not a directory"),
        ("MountainCar-v0 --out a --resume", "no agent.npz"),
        ("MountainCar-v0 --resume --overwrite", "Choose one"),
    ],
)
def test_a_mistake_is_explained_and_leaves_nothing(cli, flags, cause):
    assert cause in cli.refusal(f"train {flags}")
    assert {file.name for file in Path().iterdir()} <= {"hall.py", "__pycache__"}


def test_a_longer_time_limit_is_honoured_or_refused(cli):
    line = "train hall:Compiled-v0 --max-episode-steps 1300 --episodes 1 --eval-episodes 1 --out a"
    first, resumed = cli.json(line), cli.json(line, "--resume")
    assert (first["steps"], resumed["steps"], resumed["mean_length"]) == (1300, 2600, 1300)
    assert "at 20 steps" in cli.refusal("train hall:Boxed-v0 --max-episode-steps 21")


@pytest.mark.parametrize(
    ("agent", "option"), [("replay-q-learning", "replay_ratio"), ("actor-critic", "sigma")]
)
def test_an_agent_that_fits_its_tiles_trains_resumes_is_drawn_and_is_swept(cli, agent, option):
    line = f"hall:Open-v0 --agent {agent} --eval-episodes 1"
    first = cli.json(f"train {line} --steps 3000 --seed 0 --set {option}=2 --out a")
    assert (first["measuring_steps"], first["settings"][option]) == (0, 2)
    again = cli.json(f"train {line} --steps 3000 --set {option}=3 --out a --resume")
    assert (again["steps"], again["settings"][option], again["mean_return"]) == (6000, 3, -8)
    assert cli.steps_logged("a", "maps/policy")[-1] == 6000
    assert len(cli.json("plot a")["files"]) == 4
    swept = cli.json(f"sweep {line} --steps 2500 --seeds 3-3 --set {option}=1,2 --jobs 2")
    assert sorted(row[option] for row in swept["ranking"]) == [1, 2]
    assert "trace" in cli.refusal(f"train {line} --trace dutch")
