"""Sutton and Barto's figure 9.10: one tiling against fifty, on the 1,000-state random walk."""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import sem

from tilecode_rl import MonteCarloPrediction, plots

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

sys.path.append(str(Path(__file__).parents[2] / "envs"))
REFERENCE = {1: (0.115, 0.002), 50: (0.072, 0.003)}  # The final error and its own, by tilings.

STATES = np.arange(1, 1001)
jumps = np.abs(STATES[:, None] - STATES)
staying = np.eye(1000) - ((jumps > 0) & (jumps <= 100)) / 200
off_right = np.maximum(STATES - 900, 0) / 200
TRUE_VALUES = np.linalg.solve(staying, off_right - off_right[::-1])
VISITS = np.linalg.solve(staying.T, STATES == 500)


def errors(n_tilings: int, seed: int, episodes: int) -> list[float]:
    """The root of the visit-weighted squared error, after every 50 episodes."""
    options = {"preset": None, "alpha": 1e-4, "n_tilings": n_tilings, "n_tiles": 5, "seed": seed}
    learner, curve = MonteCarloPrediction("random_walk:RandomWalk-v0", **options), []

    def measure(_: object) -> None:
        squares = (learner.value(STATES[:, None]) - TRUE_VALUES) ** 2
        curve.append(np.sqrt(np.average(squares, weights=VISITS)))

    measure(learner)
    learner.learn(episodes=episodes, callback=measure, callback_episodes=50)
    return curve


report = Report(__doc__)
seeds, episodes = (2, 200) if report.quick else (30, 5000)
curves = {n: np.array([errors(n, seed, episodes) for seed in range(seeds)]) for n in REFERENCE}

figure = plots.learning_curves({"1 tiling": curves[1], "50 tilings": curves[50]})
ax = figure.axes[0]
ax.set(ylim=(0, None), ylabel="RMS error, weighted by visits")
ax.set_xticks(np.linspace(1, episodes // 50 + 1, 6), np.linspace(0, episodes, 6, dtype=int))
report.figure("fig_9_10", figure)

rows = []
for n, (reference, its_error) in REFERENCE.items():
    final = curves[n][:, -1]
    ours, difference = f"{final.mean():.4f} ± {sem(final):.4f}", final.mean() / reference - 1
    rows.append([n, ours, f"{reference} ± {its_error}", f"{difference:+.1%}"])
report.show(["Tilings", "Final RMS error", "Reference", "Difference"], rows)
