"""A clone's return against the number of demonstrated episodes, beside k-NN and a network."""

import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from report import Report
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tilecode_rl import Sarsa, clone_behaviour, load_demonstrations, record

ENVS = ("MountainCar-v0", "CartPole-v1")
EPISODES = (1, 3, 10, 30)
SEEDS = (201, 202, 203)
Actor = Callable[[np.ndarray], np.ndarray]


def score(act: Actor, env: str, n_episodes: int) -> float:
    """Play Gymnasium's episodes side by side, since scikit-learn is slow on single points."""
    envs = [gym.make(env) for _ in range(n_episodes)]
    running = {each: each.reset(seed=10_000 + i)[0] for i, each in enumerate(envs)}
    total = 0.0
    while running:
        for each, action in zip(list(running), act(np.array([*running.values()])), strict=True):
            running[each], reward, terminated, truncated, _ = each.step(action)
            total += float(reward)
            if terminated or truncated:
                del running[each]
    return total / n_episodes


def actor(policy: Any) -> Actor:
    return lambda observations: policy.predict(observations)[0]


def learners(demos: Any, env: str, seed: int, quick: bool) -> dict[str, Actor]:
    def clone(trial_episodes: int | None) -> Actor:
        options = {"seed": seed, "trial_episodes": trial_episodes, "n_eval_episodes": 0}
        return actor(clone_behaviour(demos, env, **options))

    def peer(model: Any) -> Actor:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            pipeline = make_pipeline(StandardScaler(), model)
            return pipeline.fit(demos.observations, demos.actions).predict

    return {
        "KATA, by rollouts": clone(1 if quick else None),
        "KATA, by agreement": clone(0),
        "5-NN": peer(KNeighborsClassifier()),
        "Network": peer(MLPClassifier((32, 32), max_iter=20 if quick else 200, random_state=seed)),
    }


def measure(env: str, counts: tuple[int, ...], quick: bool) -> tuple[float, dict[str, np.ndarray]]:
    """The expert's return, and each learner's, (episode counts, seeds)."""
    expert = Sarsa(env, seed=200).learn(100_000 if quick else None)
    n_scored, seeds = (5, SEEDS[:1]) if quick else (50, SEEDS)
    returns = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "demos.npz")
        for count in counts:
            for seed in seeds:
                record(expert, env, path, n_episodes=count, seed=seed)
                for name, act in learners(load_demonstrations(path), env, seed, quick).items():
                    returns[name].append(score(act, env, n_scored))
    curves = {name: np.reshape(values, (len(counts), -1)) for name, values in returns.items()}
    return score(actor(expert), env, n_scored), curves


def main() -> None:
    report = Report(__doc__)
    envs, counts = (ENVS[:1], EPISODES[:2]) if report.quick else (ENVS, EPISODES)
    figure = Figure(figsize=(10, 4), layout="constrained")
    rows = []
    for env, axes in zip(envs, figure.subplots(1, len(envs), squeeze=False)[0], strict=True):
        expert, curves = measure(env, counts, report.quick)
        axes.axhline(expert, color="grey", linestyle="--", label="Expert")
        for name, values in curves.items():
            axes.plot(counts, values.mean(axis=1), marker="o", label=name)
            axes.fill_between(counts, values.min(axis=1), values.max(axis=1), alpha=0.12)
            rows.append([f"{env} ({expert:.1f})", name, *(f"{v:.1f}" for v in values.mean(axis=1))])
        axes.set(title=env, xscale="log", xlabel="Demonstrated episodes", ylabel="Mean return")
        axes.set_xticks(counts, labels=map(str, counts))
        axes.minorticks_off()
        axes.legend(loc="lower right")
    header = ["Environment (expert)", "Learner", *(f"{n} episode{'s' * (n > 1)}" for n in counts)]
    report.show(header, rows)
    report.figure("cloning_episodes", figure)


if __name__ == "__main__":
    main()
