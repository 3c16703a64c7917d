"""Sutton's 1996 Acrobot: Sarsa(λ) swings the tip up, with 48 tilings over subsets of the state."""

import itertools
import sys
from math import cos, pi, sin
from pathlib import Path

import gymnasium as gym
import numpy as np
from numpy.random import Generator
from scipy.stats import sem

from tilecode_rl import CompiledEnv, Sarsa, plots

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

State = tuple[float, float, float, float]
HIGH = np.array([pi, pi, 4 * pi, 9 * pi])
GROUPS = [group for size in (4, 3, 2, 1) for group in itertools.combinations(range(4), size)]
N_TILINGS = [{4: 12, 3: 3, 2: 2, 1: 3}[len(group)] for group in GROUPS]
TILING = {"groups": GROUPS, "n_tilings": N_TILINGS, "n_tiles": 6, "wrap": (0, 1)}
OPTIONS = {"preset": None, "alpha": 0.2, "lam": 0.9, "epsilon": 0, "trace": "replacing", **TILING}
# Whether Euler's method updates the velocities first, and the reference's steps per episode.
INTEGRATORS = {"Velocities first": (True, "86 (75 to 98)"), "Plain Euler": (False, "45")}


def acrobot(velocities_first: bool) -> CompiledEnv:
    def step(state: State, torque: int, rng: Generator) -> tuple[State, float, bool]:
        a1, a2, w1, w2 = state
        for _ in range(4):
            d1, d2, phi2 = 3.5 + cos(a2), 1.25 + 0.5 * cos(a2), 4.9 * sin(a1 + a2)
            phi1 = -(0.5 * w2**2 + w1 * w2) * sin(a2) + 14.7 * sin(a1) + phi2
            dw2 = (torque + phi1 * d2 / d1 - 0.5 * w1**2 * sin(a2) - phi2) / (1.25 - d2**2 / d1)
            dw1 = -(d2 * dw2 + phi1) / d1
            new1 = min(max(w1 + 0.05 * dw1, -4 * pi), 4 * pi)
            new2 = min(max(w2 + 0.05 * dw2, -9 * pi), 9 * pi)
            a1 += 0.05 * (new1 if velocities_first else w1)
            a2 += 0.05 * (new2 if velocities_first else w2)
            w1, w2 = new1, new2
        a1, a2 = (a1 + pi) % (2 * pi) - pi, (a2 + pi) % (2 * pi) - pi
        return (a1, a2, w1, w2), -1.0, -cos(a1) - cos(a1 + a2) > 1

    return CompiledEnv(
        lambda rng: (0.0, 0.0, 0.0, 0.0),
        step,
        observation_space=gym.spaces.Box(-HIGH, HIGH, dtype=np.float64),
        action_space=gym.spaces.Discrete(3, start=-1),
    )


def train(env: CompiledEnv, seed: int, episodes: int) -> Sarsa:
    offsets = np.random.default_rng(seed).random((sum(N_TILINGS), 4))
    return Sarsa(env, offsets=offsets, seed=seed, **OPTIONS).learn(episodes=episodes)


report = Report(__doc__)
seeds, episodes = (2, 50) if report.quick else (30, 500)
runs, rows = {}, []
for name, (velocities_first, reference) in INTEGRATORS.items():
    runs[name] = [train(acrobot(velocities_first), seed, episodes) for seed in range(seeds)]
    late = np.array([agent.episode_lengths[-50:].mean() for agent in runs[name]])
    ours = f"{late.mean():.1f} ± {sem(late):.1f} ({late.min():.0f} to {late.max():.0f})"
    rows.append([name, f"{runs[name][0].coder.n_features:,}", ours, reference])

figure = plots.learning_curves(runs, x="episodes", y="length", n_points=100)
figure.axes[0].set(yscale="log", ylim=(30, 1000), yticks=[30, 50, 100, 200, 400, 1000])
figure.axes[0].yaxis.set(major_formatter="{x:.0f}", minor_formatter="")
report.figure("sutton_1996_acrobot", figure)
header = ["Integrator", "Tiles per action", "Steps per episode (range of runs)", "Reference"]
report.table("sutton_1996_acrobot", header, rows)
