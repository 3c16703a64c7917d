"""The peers that `benchmark.py` times: how people do this today."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

# RL Baselines3 Zoo's tuned settings: environments, steps, whether to normalise, and arguments.
_DEEP_Q: dict[str, Any] = {"learning_starts": 1000, "policy_kwargs": {"net_arch": [256, 256]}}
ZOO: dict[tuple[str, str], tuple[int, int, bool, dict[str, Any]]] = {
    ("PPO", "CartPole-v1"): (
        8,
        100_000,
        False,
        {"n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20}
        | {"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left},
    ),
    ("PPO", "MountainCar-v0"): (
        16,
        1_000_000,
        True,
        {"n_steps": 16, "gae_lambda": 0.98, "gamma": 0.99, "n_epochs": 4},
    ),
    ("DQN", "CartPole-v1"): (
        1,
        50_000,
        False,
        {"learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000, "gamma": 0.99}
        | {"target_update_interval": 10, "train_freq": 256, "gradient_steps": 128}
        | {"exploration_fraction": 0.16, "exploration_final_eps": 0.04, **_DEEP_Q},
    ),
    ("DQN", "MountainCar-v0"): (
        1,
        120_000,
        False,
        {"learning_rate": 4e-3, "batch_size": 128, "buffer_size": 10_000, "gamma": 0.98}
        | {"target_update_interval": 600, "train_freq": 16, "gradient_steps": 8}
        | {"exploration_fraction": 0.2, "exploration_final_eps": 0.07, **_DEEP_Q},
    ),
}


class NotebookSarsa:
    """Sarsa(λ) as notebooks have it: tiles3's method in Python, dense NumPy traces, Gymnasium."""

    def __init__(
        self,
        env_id: str,
        low: Sequence[float],
        high: Sequence[float],
        *,
        n_tilings: int = 8,
        n_tiles: int = 8,
        alpha: float = 0.1,
        gamma: float = 1.0,
        lam: float = 0.9,
        epsilon: float = 0.0,
        initial_value: float = 0.0,
        size: int = 4096,
        seed: int = 0,
    ) -> None:
        self.env = gym.make(env_id)
        self.actions = range(self.env.action_space.n)
        self.scales = [n_tiles / (top - bottom) for bottom, top in zip(low, high, strict=True)]
        self.n_tilings, self.step_size = n_tilings, alpha / n_tilings
        self.gamma, self.lam, self.epsilon = gamma, lam, epsilon
        self.numbers: dict[tuple[int, ...], int] = {}
        self.weights, self.traces = np.full(size, initial_value / n_tilings), np.zeros(size)
        self.random = random.Random(seed)
        self.episode_returns: list[float] = []
        self.env.reset(seed=seed)
        self._reset()

    def tiles(self, observation: Any, action: int) -> list[int]:
        """Number each tiling's tile as it is first seen."""
        n, found = self.n_tilings, []
        fine = [math.floor(x * s * n) for x, s in zip(observation, self.scales, strict=True)]
        for t in range(n):
            key = (t, action, *[(q + t * (2 * j + 1)) // n for j, q in enumerate(fine)])
            found.append(self.numbers.setdefault(key, len(self.numbers)) % len(self.weights))
        return found

    def act(self, observation: Any, epsilon: float = 0.0) -> tuple[int, list[int], float]:
        """An ε-greedy action, with its tiles and its value."""
        tiles = [self.tiles(observation.tolist(), action) for action in self.actions]
        values = [self.weights[active].sum() for active in tiles]
        best = [action for action in self.actions if values[action] == max(values)]
        action = self.random.choice(self.actions if self.random.random() < epsilon else best)
        return action, tiles[action], values[action]

    def learn(self, steps: int) -> None:
        for _ in range(steps):
            observation, reward, terminated, truncated, _ = self.env.step(self.action)
            self.total += float(reward)
            action, active, value = self.act(observation, self.epsilon)
            error = reward + self.gamma * value * (not terminated) - self.weights[self.active].sum()
            self.traces[self.active] = 1.0
            self.weights += self.step_size * error * self.traces
            self.traces *= self.gamma * self.lam
            self.action, self.active = action, active
            if terminated or truncated:
                self.episode_returns.append(self.total)
                self._reset()

    def _reset(self) -> None:
        self.action, self.active, _ = self.act(self.env.reset()[0], self.epsilon)
        self.traces[:], self.total = 0.0, 0.0


def numpy_tiler(width: int, n_tilings: int, n_tiles: int) -> Callable[[Any], Any]:
    """Vectorised NumPy, for a batch of points in the unit box."""
    offsets = np.outer(np.arange(n_tilings), 2 * np.arange(width) + 1) % n_tilings / n_tilings
    strides = (n_tiles + 1) ** np.arange(width)
    starts = np.arange(n_tilings) * (n_tiles + 1) ** width
    return lambda points: (
        (points[:, None, :] * n_tiles + offsets).astype(np.int64) @ strides + starts
    )
