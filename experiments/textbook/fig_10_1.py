"""Sutton and Barto's figure 10.1: Mountain Car's cost to go, as one-step Sarsa learns it."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from tilecode_rl import Sarsa, plots

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

CAR = gym.make("MountainCar-v0", max_episode_steps=-1)
BOOK = {"preset": None, "epsilon": 0, "n_tilings": 8, "low": (-1.2, -0.07), "high": (0.5, 0.07)}
REFERENCE = {12: 35, 104: 82, 1000: 113, 9000: 116}  # The peak, by episode.
STATES = np.dstack(np.meshgrid(*np.linspace(BOOK["low"], BOOK["high"], 64).T))

report = Report(__doc__)
episodes = list(REFERENCE)[: 1 if report.quick else None]
agents = [Sarsa(CAR, alpha=0.3, seed=seed, **BOOK) for seed in range(2 if report.quick else 20)]
figure = Figure((13, 8), layout="constrained")


def draw(title: str) -> None:
    ax = figure.add_subplot(2, 3, len(figure.axes) + 1, projection="3d")
    plots.value_surface(agents[0], cost=True, resolution=40, ax=ax)
    ax.set_title(title)


agents[0].learn(428)
draw("Step 428")
rows = []
for episode in episodes:
    for agent in agents:
        agent.learn(episodes=episode - len(agent.episode_returns))
    draw(f"Episode {episode:,}")
    peaks = [-agent.q_values(STATES).max(axis=-1).min() for agent in agents]
    spread = f"{min(peaks):.0f} to {max(peaks):.0f}"
    rows.append([f"{episode:,}", f"{np.mean(peaks):.0f}", spread, REFERENCE[episode]])

report.figure("fig_10_1", figure)
report.show(["Episode", "Mean peak", "Range over runs", "Reference, one run"], rows)
