import shutil
from pathlib import Path

import pytest

from tilecode_rl import QLearning, Sarsa, sweep
from tilecode_rl.plots import style

SAVED = Path(__file__).parents[1] / "data" / "format_1"


@pytest.fixture
def figures(monkeypatch):
    """What the command drew, left unrendered."""
    drawn = []
    monkeypatch.setattr(style, "as_png", lambda figure: drawn.append(figure.axes[0]) or b"")
    return drawn


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_run_gets_every_picture_in_its_folder(cli):
    Sarsa("CartPole-v1", n_tiles=2, n_tilings=4).learn(500).save("a/agent.npz")
    files = cli.json("plot a")["files"]
    assert files == [f"a/{k}.png" for k in ("curve", "value", "surface", "policy", "tilings")]
    assert all(Path(file).read_bytes().startswith(b"\x89PNG") for file in files)
    cli.json("plot a --kind policy --dims 0,2 --at 0,1.5,0,none --names a,b,c,d --out p.svg")
    assert "b = 1.5, d = 0" in Path("p.svg").read_text()


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("kata_classifier", "regions"),
        ("albus_classifier", "regions"),
        ("cmac_regressor", "value"),
        ("clone_discrete", "policy"),
        ("clone_continuous", "policy"),
    ],
)
def test_any_model_has_a_picture_beside_its_file(cli, figures, name, kind):
    shutil.copy(SAVED / f"{name}.npz", "m.npz")
    assert cli.json("plot m.npz")["files"][0] == f"m-{kind}.png"
    assert figures[0].images or figures[0].lines


def test_runs_that_differ_only_in_their_seed_share_a_line(cli, figures):
    for name, alpha, seed in (("a", 0.1, 0), ("b", 0.1, 1), ("c", 0.2, 0)):
        Sarsa("CartPole-v1", n_tiles=2, alpha=alpha, seed=seed).learn(500).save(f"{name}/agent.npz")
    assert cli.json("plot a b c")["files"] == ["compared-curve.png"]
    assert labels(figures[0]) == ["a and 1 more seed(s)", "c"]


def test_a_sweep_gets_curves_and_sensitivity_with_failures_declared(cli, figures):
    grid = {"alpha": [0.1, 0.3, 50.0], "n_tiles": [2, [2, 2, 3, 3]]}
    results = sweep("CartPole-v1", grid, seeds=2, episodes=20, preset=None, out="s")
    assert set(results["status"]) == {"ok", "diverged"}
    assert cli.json("plot s")["files"] == ["s/curve.png", "s/sensitivity.png"]
    curves, sensitivity = figures
    assert "alpha=0.3, n_tiles=(2, 2, 3, 3)" in labels(curves)
    assert curves.get_title() == "The best 4 of 6 settings"
    assert sensitivity.get_xlabel() == "alpha  (bars: 95% interval over seeds)"
    assert labels(sensitivity) == ["2", "(2, 2, 3, 3)"]
    cli.json("plot s --kind sensitivity --option n-tiles --metric mean_training_return")
    assert figures[-1].get_xlabel().startswith("n_tiles")
    assert "no column 'lam'" in cli.refusal("plot s --option lam")


def test_a_mistake_draws_nothing(cli):
    Sarsa("MountainCar-v0").save("a/agent.npz")
    assert "--kind must be one of" in cli.refusal("plot a --kind pie")
    assert "has no regions picture" in cli.refusal("plot a --kind regions")
    assert "from 0 to 1" in cli.refusal("plot a --dims 0,5")
    assert "takes 2" in cli.refusal("plot a --at 1")
    assert "one picture" in cli.refusal("plot a --kind value,policy --out x.png")
    assert "must be a folder" in cli.refusal("plot a --out a/agent.npz")
    assert [file.name for file in Path("a").iterdir()] == ["agent.npz"]


def test_a_picture_replaces_a_model_only_when_asked(cli):
    Sarsa("MountainCar-v0", preset=None).save("car.png")
    assert "holds a saved Sarsa" in cli.refusal("plot car.png --kind policy --out car.png")
    cli.json("plot car.png --kind policy --out car.png --overwrite")
    assert Path("car.png").read_bytes().startswith(b"\x89PNG")


def test_curves_that_coincide_are_explained(cli):
    for kind in (Sarsa, QLearning):
        kind("MountainCar-v0", seed=0).learn(20_000).save(f"{kind.__name__}.npz")
    assert "very same curve" in cli("plot Sarsa.npz QLearning.npz").stderr


def test_an_episode_of_several_runs_is_drawn_on_request(cli):
    for name in "ab":
        Sarsa("MountainCar-v0", preset=None).save(f"{name}/agent.npz")
    assert cli.json("plot a b --kind episode --max-steps 5")["files"] == ["compared-episode.png"]
