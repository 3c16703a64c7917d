"""Train ActorCritic with no options on held-out seeds, and score it on the real environments.

It writes the tables in docs/actor-critic.md, and takes about five minutes on one core.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from report import HELD_OUT_SEEDS, Report

from tilecode_rl import ActorCritic, Sarsa, evaluate

sys.path.append(str(Path(__file__).resolve().parent.parent / "envs"))
from servo import servo_pd
from two_tank import tank_pid

PLANTS = {"TwoTank-v0": ("PID", tank_pid), "Servo-v0": ("PD", servo_pd)}
EPISODES = {
    "Pendulum-v1": 1000,
    "MountainCarContinuous-v0": 100,
    "MountainCar-v0": 100,
    "CartPole-v1": 20,
    "Acrobot-v1": 100,
}
STEADY_STEPS = 50  # The last of an episode.


def restlessness(agent: ActorCritic, env_id: str, n_episodes: int, seed: int) -> float:
    """The action's mean change a step at steady state, as a share of its range."""
    env: Any = gym.make(env_id)
    changes = []
    for episode in range(n_episodes):
        obs, actions, over = env.reset(seed=seed * 1000 + episode)[0], [], False
        while not over:
            actions.append(agent.predict(obs)[0])
            obs, _, _, over, _ = env.step(actions[-1])
        changes.append(np.abs(np.diff(actions[-STEADY_STEPS - 1 :], axis=0)))
    return float(np.mean(changes / (env.action_space.high - env.action_space.low)))


def scores(quick: bool) -> list[list[str]]:
    seeds, steps = (HELD_OUT_SEEDS[:1], 1500) if quick else (HELD_OUT_SEEDS, None)
    rows = []

    def add(task: str, measure: str, values: list[float], spec: str, worst: Any) -> None:
        median, least = (format(pick(values), spec) for pick in (statistics.median, worst))
        rows.append([task, measure, f"**{median}**", least])
        print(task, measure, np.round(values, 4), file=sys.stderr)

    for env, (name, controller) in list(PLANTS.items())[: 1 if quick else None]:
        ratios, changes, count = [], [], 2 if quick else 100
        for seed in seeds:
            backend = "gymnasium" if quick else "compiled"
            agent = ActorCritic(env, seed=seed, backend=backend).learn(steps)
            ours, its = (evaluate(p, env, n_episodes=count, seed=seed) for p in (agent, controller))
            ratios.append(ours.mean() / its.mean())
            changes.append(restlessness(agent, env, count // 2, seed))
        add(env, f"Cost, as a multiple of its {name}'s", ratios, ".3f", max)
        add(env, "The action's change a step, of its range", changes, ".2%", max)
    for env, count in EPISODES.items():
        agents = ((ActorCritic(env, seed=seed).learn(steps), seed) for seed in seeds)
        means = [
            evaluate(a, env, n_episodes=1 if quick else count, seed=s).mean() for a, s in agents
        ]
        add(env, "Return", means, ".1f", min)
    return rows


def seconds(train: Callable[[int], object], steps: int) -> float:
    began = time.process_time()
    train(steps)
    return time.process_time() - began


def speeds(quick: bool) -> list[list[str]]:
    """Both agents get the tiles that an ActorCritic has fitted, and take turns."""
    rows, steps = [], 2000 if quick else 300_000
    for env in ("Pendulum-v1", "MountainCar-v0"):
        coder = ActorCritic(env, seed=0).learn(steps).coder
        ours = ActorCritic(env, coder=coder, seed=0).learn(steps)
        sarsa = Sarsa(env, preset=None, coder=coder, gamma=0.99, lam=0.8, seed=0).learn(steps)
        turns = [(seconds(sarsa.learn, steps), seconds(ours.learn, steps)) for _ in range(3)]
        rows.append([env, f"{statistics.median(theirs / own for theirs, own in turns):.2f}"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--table", choices=["scores", "speed"], help="make just this one")
    report = Report(__doc__, parser)
    if report.args.table != "speed":
        header = ["Environment", "Measure", "Median seed", "Worst seed"]
        report.table("actor-critic-scores", header, scores(report.quick))
    if report.args.table != "scores":
        header = ["Environment", "Steps a second, as a share of Sarsa(λ)'s"]
        report.table("actor-critic-speed", header, speeds(report.quick))


if __name__ == "__main__":
    main()
