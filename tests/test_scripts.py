"""Every script in agents/, envs/ and experiments/ runs, at a small size, and is checked."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

ROOT = Path(__file__).parent.parent
SCRIPTS = sorted(
    path for folder in ("agents", "envs", "experiments") for path in ROOT.glob(f"{folder}/**/*.py")
)


# What a script in agents/ prints after a quick run, and the range that shows that it has learned.
LEARNED = {
    "clone": (r"fresh episodes: (\S+)", -130, -85),
    "dyna_q": (r"20 planning.* took (\S+)", 13 * 15, 900),  # With no planning, 1,600.
    "expected_sarsa": (r"Greedy return: (\S+)", -17, -13),
    "kata": (r"accuracy: ([\d.]+)", 0.9, 1),
    "q_learning": (r"Mean return: (\S+)", 400, 500),
    "sarsa": (r"Mean return: (\S+)", -130, -85),
    "sb3_ppo": (r"episodes: (\S+)", 35, 500),  # Random play gets 22.
}
# What an environment's demonstration prints, and the range that its dynamics allow.
DEMONSTRATED = {
    "access_control": (r"earns (\S+)", 2.0, 2.3),
    "heater": (r"returns (\S+)", -300, -170),
    "puddle_world": (r"returns (\S+)", -1000, -20),
    "random_walk": (r"ended with [+-](\S+)", 1, 1),
    "servo": (r"returns (\S+)", -9000, -5000),
    "two_tank": (r"returns (\S+)", -0.05, -0.01),
}
# A result of each experiment's quick run: the start of its row, its column, and its range.
# Benchmarks are not here, since their results are times.
MEASURED = {
    "actor_critic": ("TwoTank-v0 | Cost", "Median seed", 0.9, 50),
    "any_task": ("CartPole-v1", "Score", 35, 500),
    "replay_ablation": ("Nothing", "Pendulum", -1700, -100),
    "classic_control": ("CartPole-v1", "Median seed", 200, 500),
    "cloning_episodes": ("MountainCar-v0", "3 episodes", -130, -85),
    "cloning_scale": (".npz", "Rows", 1000, 1000),
    "cloning_scores": ("101", "Agreement", 0.95, 1),
    "controllers": ("Heater", "Cost", 0.6, 20),
    "estimator_datasets": ("Iris", "KATA", 0.9, 1),
    "estimator_scaling": ("2-D, 2 classes | 20,000", "Visited tiles", 1800, 2000),
    "export_sizes": ("MountainCar-v0", "Header (worst seed)", -160, -85),
    "fig_9_10": ("50", "Final RMS error", 0.05, 0.4),  # With no learning, 0.55.
    "fig_10_1": ("12", "Mean peak", 30, 40),
    "fig_10_2": ("0.5 | 481", "Steps per episode", 105, 130),
    "fig_10_4": ("4", "Least steps per episode (α)", 190, 250),
    "fig_10_5": ("Reward per step", "Mean (standard deviation)", 2.5, 2.75),
    "fig_12_10": ("0.84", "Least steps per episode (α)", 170, 220),
    "fig_12_11": ("dutch | 1.2", "Return per episode", -290, -220),
    "from_logs": ("The tank, its PID", "Learned", 0.9, 10),
    "identification": ("Heater", "From its log", 0.6, 4),
    "off_policy": ("TDRC | 0.1", "100 steps", 5, 12),
    "parity_accuracy": ("2-D", "KATA", 0.98, 1),
    "parity_speed": ("2-D", "KATA: accuracy", 0.98, 1),
    "primer_levels": ("5 | 169", "RMS error", 0.04, 0.06),
    "primer_memory": ("Virtual memory", "Ours", 772_949, 772_949),
    "sb3_tiles": ("CartPole-v1", "Mean return", 8, 500),
    "solve_classic": ("MountainCar", "Median", -200, -85),
    "sutton_1996_acrobot": ("Plain Euler", "Steps per episode (range of runs)", 40, 100),
    "sutton_1996_puddle_world": ("0", "Cost per episode", 80, 120),
}
ONLY_DRAW = {"parity_samples": 1, "parity_sets": 1, "pictures": 3}
NUMBER = r"-?\d[\d,]*\.?\d*"


def number(pattern, text):
    return float(re.search(pattern, text.replace("−", "-"))[1].replace(",", ""))


def rows_of(printed):
    """Each row of each printed table, as its text and its cells by heading."""
    for header, body in re.findall(r"^\| (.*) \|\n\| ---.*\n((?:\|.*\n)*)", printed, re.MULTILINE):
        assert body, f"The table of {header} is empty."
        for line in body.splitlines():
            yield line[2:], dict(zip(header.split(" | "), line[2:-2].split(" | "), strict=True))


def check_experiment(script, printed, folder):
    rows, pictures = list(rows_of(printed)), list(folder.glob("*.png"))
    if script.stem in ONLY_DRAW:
        assert len(pictures) >= ONLY_DRAW[script.stem]
    elif script.parent.name == "benchmarks":
        assert rows
        assert all(re.search(r"\| [^|]*[1-9]", text) for text, _ in rows)
    else:
        start, column, low, high = MEASURED[script.stem]
        cell = next(row[column] for text, row in rows if text.startswith(start) and column in row)
        assert low <= number(f"({NUMBER})", cell) <= high
    docs = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    for table in folder.glob("*.md"):
        first_heading = table.read_text("utf-8").split(" | ")[0]
        assert f"<!-- {table.stem} -->\n{first_heading} |" in docs
    for picture in pictures:
        assert f"images/{picture.name}" in docs
        assert (imread(picture)[..., :3] < 0.9).any(axis=-1).mean() > 0.01  # It is not blank.


def check_learned(name, printed, variables):
    """A script that is not in the table leaves an `agent`, whose returns must have risen."""
    if name in LEARNED:
        pattern, low, high = LEARNED[name]
        assert low <= number(pattern, printed) <= high
    else:
        early, *_, late = np.array_split(variables["agent"].episode_returns, 10)
        assert late.mean() > early.mean() + late.std() / 2


def is_part_of_another(path):
    if path.stem == "report" or path.parent.name == "plants":
        return True
    used = re.compile(rf"^\s*from {path.stem} import|\"{path.name}\"", re.MULTILINE)
    others = [other for other in path.parent.glob("*.py") if other != path]
    has_flag = re.search(r"Report\(|--quick", path.read_text("utf-8"))
    return not has_flag and any(used.search(other.read_text("utf-8")) for other in others)


@pytest.mark.parametrize(
    "script",
    [path for path in SCRIPTS if not is_part_of_another(path)],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_script_gives_its_results(script, tmp_path, monkeypatch, capsys):
    flags = ["--quick", *["--out", str(tmp_path)] * script.is_relative_to(ROOT / "experiments")]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script), *flags])
    monkeypatch.syspath_prepend(script.parent)
    left = runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    if script.parent.name == "agents":
        check_learned(script.stem, printed, left)
    elif script.parent.name == "envs":
        pattern, low, high = DEMONSTRATED[script.stem]
        assert low <= number(pattern, printed) <= high
    else:
        check_experiment(script, printed, tmp_path)
