import json
import time
from pathlib import Path

import numpy as np
import pytest

from tilecode_rl import load


def test_a_search_leaves_a_run_that_the_other_commands_take(cli):
    printed = cli.json("solve hall:Open-v0 --steps 12000 --seed 0")
    folder = printed["out"]
    assert (folder, printed["backend"]) == ("runs/Open-v0_solve_1", "compiled")
    assert (printed["mean_return"], printed["constant_return"]) == (-8, -8)
    assert 11_500 < printed["steps"] <= 12_000
    assert printed["command"].startswith("tilecode-rl train hall:Open-v0 --steps 10800 ")
    assert {"agent.npz", "curve.png", "episodes.csv"} < {
        file.name for file in Path(folder).iterdir()
    }
    for tag in ("eval/mean_reward", "maps/policy"):
        assert cli.steps_logged(folder, tag) == [10_800]
    assert cli.steps_logged(folder, "rollout/ep_rew_mean")
    cli.json(printed["command"].removeprefix("tilecode-rl"), "--out", "again")
    assert np.array_equal(load("again").weights, load(folder).weights)
    assert "--env hall:Open-v0" in cli.refusal(f"evaluate {folder}")
    assert len(cli.json(f"plot {folder} --env hall:Open-v0")["files"]) == 5
    assert "--resume" in cli.refusal(f"solve hall:Open-v0 --out {folder}")
    assert "contradicts" in cli.refusal("solve hall:Open-v0 --resume --seed 1")
    idle = cli("solve hall:Open-v0 --resume --json")
    assert json.loads(idle.stdout)["steps"] == 0
    assert "spent its budget" in idle.stderr and "Warning" not in idle.stderr
    assert cli.json(f"train hall:Open-v0 --out {folder} --resume --steps 100")["steps"] == 10_900


@pytest.mark.parametrize("accident", ["SIGINT", "SIGTERM", "swallowed"])
def test_a_signal_keeps_the_best_so_far(cli, accident):
    result = cli(f"solve hall:{accident}-v0 --steps 1e9 --out a --json")
    assert (result.exit_code, json.loads(result.stdout)["interrupted"]) == (130, True)
    assert 499 <= load("a").num_timesteps < 1e6


def test_a_damaged_search_is_refused(cli):
    cli.json("solve hall:Corridor-v0 --steps 100 --out a")
    plan = json.loads(Path("a/run.json").read_text())
    for name, value in (("ranking", [["sarsa", {"lam": 9}]]), ("round", 9), ("speeds", {"a": -1})):
        Path("a/run.json").write_text(json.dumps(plan | {"search": plan["search"] | {name: value}}))
        assert "damaged" in cli.refusal("solve hall:Corridor-v0 --out a --resume")


def test_a_killed_search_resumes_with_what_was_left(cli):
    with cli.start("solve hall:Corridor-v0 --steps 1e9 --seed 0 --out a") as process:
        while not Path("a/agent.npz").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    before = load("a").num_timesteps
    printed = cli.json("solve hall:Corridor-v0 --out a --resume --steps 4000")
    assert 3000 < printed["steps"] <= 4000
    assert printed["agent_steps"] >= min(before, 2000)  # A new learner may beat a young search.
    assert printed["mean_return"] == -8


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "Name an environment"),
        ("CartPole-v1 --steps 0", "demonstrations"),
        ("CartPole-v1 --seconds -1", "seconds"),
        ("CartPole-v1 --from absent.csv", "absent.csv"),
        ("CartPole-v1 --resume", "no run to resume"),
        ("CartPole-v1 --resume --out .", "no search"),
        ("CartPole-v9", "Did you mean"),
    ],
)
def test_a_mistake_is_explained_and_leaves_nothing(cli, flags, cause):
    assert cause in cli.refusal(f"solve {flags}")
    assert {file.name for file in Path().iterdir()} <= {"hall.py", "__pycache__"}


def test_a_log_with_its_own_column_names_is_read_as_told(cli):
    rows = [f"7,{90 + step % 9},{step % 2 + 0.5},-1" for step in range(60)]
    Path("log.csv").write_text("\n".join(["batch,heat,valve,reward", *rows]))
    assert "--action" in cli.refusal("solve --from log.csv")
    assert "describe a log" in cli.refusal("solve CartPole-v1 --action valve")
    result = cli("solve --from log.csv --observation heat --action valve --out a")
    assert "Observation (width 1): heat" in result.stderr
    assert "no step in the environment" in result.stdout
    assert 0.5 <= load("a").predict(92)[0][0] <= 1.5
    assert "with no environment" in cli.refusal("evaluate a")


def test_a_search_that_had_not_yet_learned_its_log_does_not_resume_blank(cli):
    cli.json("solve hall:Corridor-v0 --steps 100 --out a")
    plan = json.loads(Path("a/run.json").read_text())
    plan["search"]["from_demonstrations"] = True
    Path("a/run.json").write_text(json.dumps(plan))
    Path("a/agent.npz").unlink()
    assert "--from" in cli.refusal("solve hall:Corridor-v0 --resume --out a")


def test_a_refused_command_and_an_idle_resume_lose_nothing(cli):
    cli.json("solve hall:Corridor-v0 --steps 1500 --seed 0 --out a")
    before = Path("a/agent.npz").read_bytes()
    Path("log.csv").write_text("x,y,action\n0.5,1,0\n1.5,2,1\n")
    line = "solve hall:Corridor-v0 --steps 100 --out a --overwrite"
    assert "width" in cli.refusal(f"{line} --from log.csv")
    assert "at 20 steps" in cli.refusal(line.replace("Corridor", "Boxed"), "--max-episode-steps=21")
    assert Path("a/agent.npz").read_bytes() == before
    cli.json("solve hall:Corridor-v0 --out a --resume")
    assert cli.steps_logged("a", "eval/mean_reward") == [1350]


def test_a_resumed_search_learns_a_new_log_once(cli):
    cli.json("solve hall:Corridor-v0 --steps 100 --seed 0 --out a")
    for action in (0, 1):
        rows = [f"{step / 8},{action}" for step in range(8)] * 5
        Path("log.csv").write_text("\n".join(["x,action", *rows]))
        line = "solve hall:Corridor-v0 --steps 0 --out a --resume --from log.csv"
        before = load("a").weights
        assert cli.json(line)["command"] is None
        weights = load("a").weights
        assert not np.array_equal(weights, before)
        assert "already learned" in cli(line).stderr
        assert np.array_equal(load("a").weights, weights)


def test_a_short_resume_keeps_its_translation(cli):
    cli.json("solve hall:Open-v0 --steps 12000 --seed 0 --out a")
    result = cli("solve hall:Open-v0 --resume --seconds 1.23456789 --jobs 1 --out a")
    assert "in 1.235 s" in result.stderr and "Translated" in result.stderr
