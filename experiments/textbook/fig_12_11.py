"""Sutton and Barto's figure 12.11: four kinds of trace on Mountain Car, by step size."""

import sys
from pathlib import Path

import gymnasium as gym

from tilecode_rl import plots, sweep

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

CAR = gym.make("MountainCar-v0", max_episode_steps=-1)
BOOK = {"preset": None, "epsilon": 0, "n_tilings": 8, "low": (-1.2, -0.07), "high": (0.5, 0.07)}
ALPHAS = 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6, 1.8, 2.0
REFERENCE = {  # The return at α = 0.4, and at the reference's best α.
    "dutch": {0.4: -297, 1.2: -257},
    "replacing": {0.4: -374, 1.6: -264},
    "clearing": {0.4: -451, 1.6: -300},
    "accumulating": {0.4: -332},
}

report = Report(__doc__)
grid = {"lam": 0.9, "trace": list(REFERENCE), "alpha": ALPHAS}
seeds = 1 if report.quick else 100
results = sweep(CAR, grid, seeds=seeds, episodes=20, stall_steps=20_000, n_eval_episodes=0, **BOOK)

figure = plots.sensitivity_curves(results, "alpha", by="trace", metric="mean_training_return")
figure.axes[0].set(ylim=(-550, -230), xlabel="α", ylabel="Return per episode, first 20 episodes")
report.figure("fig_12_11", figure)

returns = results.groupby(["trace", "alpha"])["mean_training_return"]
means, errors = returns.agg(lambda runs: runs.mean(skipna=False)), returns.sem()
rows, limits = [], []
for trace, references in REFERENCE.items():
    for alpha, reference in references.items():
        mean = means[trace, alpha]
        ours = f"{mean:.1f} ± {errors[trace, alpha]:.1f}"
        rows.append([trace, alpha, ours, reference, f"{mean / reference - 1:+.1%}"])
    best, failing = means[trace].idxmax(), means[trace].index[means[trace].isna()]
    limits.append([trace, f"{means[trace, best]:.1f} ({best})", min(failing, default="none")])
report.show(["Trace", "α", "Return per episode", "Reference", "Difference"], rows)
report.table("fig_12_11_best", ["Trace", "Best return (α)", "Least α with a failed run"], limits)
