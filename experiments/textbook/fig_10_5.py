"""Sutton and Barto's figure 10.5: differential Sarsa decides which customers to serve."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from tilecode_rl import DifferentialSarsa, plots

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

sys.path.append(str(Path(__file__).parents[2] / "envs"))
PAYMENTS = 1, 2, 4, 8
OPTIONS = {"preset": None, "alpha": 0.01, "beta": 0.01, "epsilon": 0.1}

report = Report(__doc__)
seeds, half = (2, 50_000) if report.quick else (20, 1_000_000)
# Rewards are recorded by episode, so the run is cut in two. The cut frees the servers, once.
env = gym.make("access_control:AccessControl-v0", max_episode_steps=half)
agents = [DifferentialSarsa(env, seed=seed, **OPTIONS).learn(episodes=2) for seed in range(seeds)]

figure = Figure((11, 4), layout="constrained")
left, right = figure.subplots(1, 2)
plots.policy_map(agents[0], names=["free servers", "payment"], ax=left)
left.set(title="Greedy action", xlim=(0.5, 10.5))
for text, action in zip(left.get_legend().get_texts(), ("reject", "accept"), strict=False):
    text.set_text(action)
left.set_yticks(range(len(PAYMENTS)), PAYMENTS)
for priority, payment in enumerate(PAYMENTS):
    values = agents[0].q_values([(free, priority) for free in range(11)]).max(axis=-1)
    right.plot(values, label=f"pays {payment}", marker="osD^"[priority], color="black", lw=1)
right.set(title="Differential value of the best action", xlabel="free servers", ylabel="value")
right.legend(frameon=False, reverse=True, loc="lower right")
report.figure("fig_10_5", figure)

earned = [agent.episode_returns[1] / half for agent in agents]
estimated = [agent.average_reward for agent in agents]
rows = [
    [name, f"{np.mean(ours):.3f} ({np.std(ours, ddof=1):.3f})", reference]
    for name, ours, reference in (
        ("Reward per step, last million steps", earned, "2.640 (0.003)"),
        ("Final R̄", estimated, "2.64 (0.19)"),
    )
]
report.table("fig_10_5", ["Measure", "Mean (standard deviation)", "Reference"], rows)
