"""`ReplayQLearning.learn_from` on 30,000 logged steps, with no step of its own.

Each of the five held-out seeds records its own log. A score is the greedy policy's mean return over
100 fresh episodes, and the table has the medians. The tank's are costs, as multiples of its PID's
on the same episodes.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from report import HELD_OUT_SEEDS, Report

from tilecode_rl import Demonstrations, ReplayQLearning, evaluate
from tilecode_rl.envs.registry import make_env

sys.path.append(str(Path(__file__).resolve().parent.parent / "envs"))
from two_tank import tank_pid

Behaviour = Callable[[Any, np.random.Generator], Any]
TANK = "two_tank:TwoTank-v0"
LOGS: dict[str, tuple[str, Behaviour]] = {
    "Pendulum, random play": ("Pendulum-v1", lambda _, rng: rng.uniform(-2, 2, 1)),
    "CartPole, random play": ("CartPole-v1", lambda _, rng: rng.integers(2)),
    "MountainCar, pushing along the velocity, 30% random": (
        "MountainCar-v0",
        lambda obs, rng: rng.integers(3) if rng.random() < 0.3 else 2 * int(obs[1] > 0),
    ),
    "The tank, its PID with noise of 1 V": (
        TANK,
        lambda obs, rng: np.clip(tank_pid(obs) + rng.normal(), 0, 12),
    ),
}
SCORING_SEED = 10_000


def record_log(task: str, behaviour: Behaviour, steps: int, seed: int) -> Demonstrations:
    env, rng, rows = make_env(task), np.random.default_rng(seed), []
    obs, _ = env.reset(seed=seed)
    for _ in range(steps):
        action = behaviour(obs, rng)
        following, reward, terminated, truncated, _ = env.step(action)
        rows.append((obs, action, reward, following, terminated, truncated))
        obs = env.reset()[0] if terminated or truncated else following
    observations, actions, *outcomes = map(np.array, zip(*rows, strict=True))
    names = "rewards", "next_observations", "terminated", "truncated"
    return Demonstrations(observations, actions, **dict(zip(names, outcomes, strict=True)))


class SameStarts(gym.Wrapper[Any, Any, Any, Any]):
    """Starts episode after episode as `evaluate` does, whatever seed it is given."""

    started = False

    def reset(self, **_: Any) -> Any:
        seed, self.started = None if self.started else SCORING_SEED, True
        return self.env.reset(seed=seed)


def measure(task: str, behaviour: Behaviour, steps: int, episodes: int, seed: int) -> list[float]:
    """The scores of the logged policy and of the agent, and on the tank of half as many episodes
    of going on to learn, exploration included."""

    def score(policy: Any, count: int = episodes) -> float:
        return float(evaluate(policy, task, n_episodes=count, seed=SCORING_SEED).mean())

    agent = ReplayQLearning(SameStarts(make_env(task)), seed=seed)
    agent.learn_from(record_log(task, behaviour, steps, seed))
    rng = np.random.default_rng(seed)
    scores = [score(lambda obs: behaviour(obs, rng)), score(agent)]
    if task != TANK:
        return scores
    online = agent.learn(episodes=episodes // 2).episode_returns.mean()
    return [*np.divide(scores, score(tank_pid)), online / score(tank_pid, episodes // 2)]


def main() -> None:
    report = Report(__doc__)
    steps, episodes, seeds = (500, 2, [0]) if report.quick else (30_000, 100, HELD_OUT_SEEDS)
    rows = []
    for name, (task, behaviour) in list(LOGS.items())[-1 if report.quick else 0 :]:
        runs = [measure(task, behaviour, steps, episodes, seed) for seed in seeds]
        form = ("{:.2f} ×" if task == TANK else "{:,.0f}").format
        own, learned, *online = (
            [form(x).replace("-", "−") for x in (np.median(each), min(each), max(each))]
            for each in zip(*runs, strict=True)
        )
        rows.append([name, own[0], learned[0], " to ".join(learned[1:])])
        rows += [
            ["The tank's first 50 episodes of `learn`", "", x[0], " to ".join(x[1:])]
            for x in online
        ]
    report.table("from-logs", ["Log", "Its own score", "Learned", "Range of the seeds"], rows)


if __name__ == "__main__":
    main()
