"""Sutton's 1996 Puddle World: the cost of Sarsa(λ)'s first 40 episodes, by λ and step size."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from scipy.stats import sem

from tilecode_rl import Sarsa, plots, sweep

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

sys.path.append(str(Path(__file__).parents[2] / "envs"))
ENV = "puddle_world:PuddleWorld-v0"
GRID = {"lam": [0, 0.5, 0.8, 0.9, 0.99, 1], "alpha": [0.1, 0.2, 0.4, 0.7, 1, 1.3, 1.6]}
OPTIONS = {"preset": None, "epsilon": 0, "trace": "replacing", "n_tilings": 5, "n_tiles": 5}
EPISODES = 40


def plain_sarsa(lam: float, alpha: float, seed: int) -> float:
    """The reference: the same learner with dense traces, using none of the library's."""
    env, rng = gym.make(ENV), np.random.default_rng(seed)
    tilings, weights, cost = np.arange(5), np.zeros((5, 6, 6, 4)), 0.0
    offsets = np.outer((1, 3), tilings) % 5 / 5

    def choose(point: np.ndarray) -> tuple:
        x, y = (np.minimum(5 * point, 4.999)[:, None] + offsets).astype(int)
        values = weights[tilings, x, y].sum(axis=0)
        return tilings, x, y, np.argmax((values == values.max()) + rng.random(4))

    env.reset(seed=1000 + seed)
    for _ in range(EPISODES):
        active, traces, over = choose(env.reset()[0]), np.zeros_like(weights), False
        while not over:
            point, reward, terminated, truncated, _ = env.step(active[-1])
            following = choose(point)
            error = reward + weights[following].sum() * (not terminated) - weights[active].sum()
            traces[active] = 1
            weights += alpha / 5 * error * traces
            traces *= lam
            active, cost, over = following, cost - reward, terminated or truncated
    return cost / EPISODES


report = Report(__doc__)
seeds = 2 if report.quick else 100
results = sweep(ENV, GRID, seeds=seeds, episodes=EPISODES, n_eval_episodes=0, **OPTIONS)
results["cost"] = -results["mean_training_return"]

figure = Figure((12, 4.4), layout="constrained")
left, right = figure.subplots(1, 2)
plots.sensitivity_curves(results, "alpha", by="lam", metric="cost", ax=left)
left.set(xlabel="α", ylabel="Cost per episode, first 40 episodes", ylim=(0, 600))
left.get_legend().get_title().set_text("λ")
agent = Sarsa(ENV, lam=0.9, alpha=0.2, seed=0, **OPTIONS).learn(episodes=2000)
plots.value_map(agent, names=["x", "y"], ax=right)
right.set_title("Value after 2,000 episodes")
report.figure("sutton_1996_puddle_world", figure)

costs = results.groupby(["lam", "alpha"])["cost"]
means, errors, rows = costs.agg(lambda runs: runs.mean(skipna=False)), costs.sem(), []
for lam in GRID["lam"][: 1 if report.quick else None]:
    best = lam, means[lam].idxmin()
    plain = [plain_sarsa(*best, seed) for seed in range(min(seeds, 30))]
    ours = f"{means[best]:.0f} ± {errors[best]:.0f}"
    rows.append([*best, ours, f"{np.mean(plain):.0f} ± {sem(plain):.0f}"])
report.table("sutton_1996_puddle_world", ["λ", "Best α", "Cost per episode", "Reference"], rows)
