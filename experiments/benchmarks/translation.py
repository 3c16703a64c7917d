"""What `compile_env` costs and gains: the wait, and Sarsa's speed beside the other two loops.

Each task is a subclass of Gymnasium's, so that no replica applies. Times are the
processor's, and every ratio is taken within this one run.
"""

import statistics
import sys
import time
from pathlib import Path

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from tilecode_rl import Sarsa, compile_env

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

CONTROL = ["MountainCar-v0", "Acrobot-v1", "Pendulum-v1"]
TOY_TEXT = ["FrozenLake-v1", "Blackjack-v1"]


def subclassed(name):
    spec = gym.spec(name)
    env = type("Mine", (load_env_creator(spec.entry_point),), {})(**spec.kwargs)
    return gym.wrappers.TimeLimit(env, spec.max_episode_steps or 100)


def speed(env, steps, **settings):
    """Steps a second, the best of three, with the same tiles and settings for every loop."""
    agent, times = Sarsa(env, seed=0, preset=None, **settings).learn(1000), []
    for _ in range(3):
        start = time.process_time()
        agent.learn(steps)
        times.append(time.process_time() - start)
    return steps / min(times), agent


def row(name, steps):
    start = time.process_time()
    fast = compile_env(subclassed(name))
    wait = time.process_time() - start
    translated, agent = speed(fast, steps)
    stepped, _ = speed(subclassed(name), steps // 100, coder=agent.coder)
    share = "–"
    if name in CONTROL:
        share = f"{translated / speed(name, steps, coder=agent.coder)[0]:.2f}"
    return name, wait, translated / stepped, share


if __name__ == "__main__":
    report = Report(__doc__)
    compile_env(subclassed("CliffWalking-v1"))  # A process's first translation imports the models.
    names = CONTROL[:1] if report.quick else CONTROL + TOY_TEXT
    rows = [row(name, 50_000 if report.quick else 1_000_000) for name in names]
    rows.append(("Median", *(statistics.median(each[k] for each in rows) for k in (1, 2)), ""))
    report.table(
        "translation",
        ["Task", "Wait", "Gain over the Gymnasium loop", "Share of the replica's speed"],
        [(name, f"{wait:.2f} s", f"{gain:.0f} ×", share) for name, wait, gain, share in rows],
    )
