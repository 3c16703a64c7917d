"""Sutton and Barto's figure 10.2: Sarsa's learning curves on Mountain Car, for three step sizes."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from scipy.stats import sem

from tilecode_rl import plots, sweep

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

CAR = gym.make("MountainCar-v0", max_episode_steps=-1)
BOOK = {"preset": None, "epsilon": 0, "n_tilings": 8, "low": (-1.2, -0.07), "high": (0.5, 0.07)}
WINDOWS = (91, 110), (481, 500)
REFERENCE = {0.1: (206, 136), 0.2: (167, 124), 0.5: (141, 117)}  # Steps per episode, by window.

report = Report(__doc__)
seeds = 2 if report.quick else 100
results = sweep(
    CAR,
    {"alpha": list(REFERENCE)},
    seeds=seeds,
    episodes=500,
    n_eval_episodes=0,
    curves=True,
    **BOOK,
)

curves = {f"α = {alpha}": list(runs.itertuples()) for alpha, runs in results.groupby("alpha")}
figure = plots.learning_curves(curves, x="episodes", y="length", n_points=500)
figure.axes[0].set(yscale="log", ylim=(100, 1000), yticks=[100, 200, 400, 1000])
figure.axes[0].yaxis.set(major_formatter="{x:.0f}", minor_formatter="")
report.figure("fig_10_2", figure)

rows = []
for alpha, runs in results.groupby("alpha"):
    for (first, last), reference in zip(WINDOWS, REFERENCE[alpha], strict=True):
        steps = np.stack(runs["episode_lengths"])[:, first - 1 : last].mean(axis=1)
        ours = f"{steps.mean():.1f} ± {sem(steps):.1f}"
        rows.append(
            [alpha, f"{first}–{last}", ours, reference, f"{steps.mean() / reference - 1:+.1%}"]
        )
report.show(["α", "Episodes", "Steps per episode", "Reference", "Difference"], rows)
