"""Sutton and Barto's figure 10.4: n-step Sarsa's early learning on Mountain Car, by step size."""

import sys
from pathlib import Path

import gymnasium as gym

from tilecode_rl import plots, sweep

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

CAR = gym.make("MountainCar-v0", max_episode_steps=-1)
BOOK = {"preset": None, "epsilon": 0, "n_tilings": 8, "low": (-1.2, -0.07), "high": (0.5, 0.07)}
LAST_ALPHA = {1: 1.8, 2: 1.6, 4: 1.3, 8: 0.9, 16: 0.6}  # A longer return needs smaller steps.
# The least steps per episode, and its α, by n.
REFERENCE = {1: (228, 1.4), 2: (228, 1.0), 4: (224, 0.8), 8: (225, 0.6), 16: (237, 0.3)}

report = Report(__doc__)
grid = [
    {"n_steps": n, "alpha": [tenths / 10 for tenths in range(1, round(10 * last) + 1)]}
    for n, last in LAST_ALPHA.items()
]
seeds = 1 if report.quick else 100
results = sweep(CAR, grid, seeds=seeds, episodes=50, stall_steps=20_000, n_eval_episodes=0, **BOOK)
results["steps"] = -results["mean_training_return"]

figure = plots.sensitivity_curves(results, "alpha", by="n_steps", metric="steps")
figure.axes[0].set(ylim=(210, 320), xlabel="α", ylabel="Steps per episode, first 50 episodes")
figure.axes[0].get_legend().get_title().set_text("n")
report.figure("fig_10_4", figure)

steps = results.groupby(["n_steps", "alpha"])["steps"]
means, errors = steps.agg(lambda runs: runs.mean(skipna=False)), steps.sem()
rows = []
for n, (reference, its_alpha) in REFERENCE.items():
    best = n, means[n].idxmin()
    ours = f"{means[best]:.1f} ± {errors[best]:.1f} ({best[1]})"
    rows.append([n, ours, f"{reference} ({its_alpha})", f"{means[best] / reference - 1:+.1%}"])
report.show(["n", "Least steps per episode (α)", "Reference (α)", "Difference"], rows)
