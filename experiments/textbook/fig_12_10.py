"""Sutton and Barto's figure 12.10: Sarsa(λ)'s early learning on Mountain Car, by step size."""

import sys
from pathlib import Path

import gymnasium as gym

from tilecode_rl import plots, sweep

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

CAR = gym.make("MountainCar-v0", max_episode_steps=-1)
BOOK = {"preset": None, "epsilon": 0, "n_tilings": 8, "low": (-1.2, -0.07), "high": (0.5, 0.07)}
ALPHAS = 0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6, 1.8
REFERENCE = {  # The least steps per episode, and its α, by λ.
    0: (228, 1.4),
    0.68: (204, 1.4),
    0.84: (194, 1.2),
    0.92: (183, 1.2),
    0.96: (178, 1.4),
    0.98: (182, 1.2),
    0.99: (197, 0.8),
}

report = Report(__doc__)
grid = {"trace": "replacing", "lam": list(REFERENCE), "alpha": ALPHAS}
seeds = 1 if report.quick else 100
results = sweep(CAR, grid, seeds=seeds, episodes=50, stall_steps=20_000, n_eval_episodes=0, **BOOK)
results["steps"] = -results["mean_training_return"]

figure = plots.sensitivity_curves(results, "alpha", by="lam", metric="steps")
figure.axes[0].set(ylim=(170, 300), xlabel="α", ylabel="Steps per episode, first 50 episodes")
figure.axes[0].get_legend().get_title().set_text("λ")
report.figure("fig_12_10", figure)

steps = results.groupby(["lam", "alpha"])["steps"]
means, errors = steps.agg(lambda runs: runs.mean(skipna=False)), steps.sem()
rows = []
for lam, (reference, its_alpha) in REFERENCE.items():
    best = lam, means[lam].idxmin()
    ours = f"{means[best]:.1f} ± {errors[best]:.1f} ({best[1]})"
    rows.append([lam, ours, f"{reference} ({its_alpha})", f"{means[best] / reference - 1:+.1%}"])
report.show(["λ", "Least steps per episode (α)", "Reference (α)", "Difference"], rows)
