"""Do tiles help Stable-Baselines3's PPO and DQN on MountainCar and CartPole?"""

import time
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from report import Report
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env

from tilecode_rl import evaluate
from tilecode_rl.sb3 import TileCodingExtractor

SEEDS = (0, 1, 2, 3, 4)
STEPS = {"CartPole-v1": 30_000, "MountainCar-v0": 60_000}
N_ENVS = 8
EPISODES = 20
ALGORITHMS: dict[Any, dict[str, Any]] = {
    PPO: {"n_steps": 128, "batch_size": 256},
    DQN: {"train_freq": 1, "batch_size": 64, "target_update_interval": 250, "gamma": 0.98},
}
TILES = {"features_extractor_class": TileCodingExtractor}
POLICIES: dict[str, dict[str, Any]] = {
    "Raw, 64 × 64 network": {"learning_rate": 1e-3},
    "Tiles, 64 × 64 network": {"learning_rate": 1e-3, "policy_kwargs": TILES},
    "Tiles, linear": {"learning_rate": 1e-2, "policy_kwargs": {**TILES, "net_arch": []}},
}


def run(algorithm: Any, env_id: str, policy: str, seed: int, quick: bool) -> tuple[float, float]:
    """Train once. Return the greedy mean return on fresh episodes, and the seconds of training."""
    envs = make_vec_env(env_id, N_ENVS, seed=seed)
    options = {**ALGORITHMS[algorithm], **POLICIES[policy]}
    if quick and algorithm is PPO:
        options |= {"n_steps": 32, "n_epochs": 1}
    model = algorithm("MlpPolicy", envs, seed=seed, device="cpu", **options)
    started = time.process_time()
    model.learn(200 if quick else STEPS[env_id])
    seconds = time.process_time() - started
    returns = evaluate(model, gym.make(env_id), n_episodes=1 if quick else EPISODES, seed=10_000)
    return returns.mean(), seconds


def main() -> None:
    report = Report(__doc__)
    torch.set_num_threads(1)
    seeds = SEEDS[:1] if report.quick else SEEDS
    rows = []
    for env_id in list(STEPS)[:1] if report.quick else STEPS:
        for algorithm in ALGORITHMS:
            for policy in POLICIES:
                runs = [run(algorithm, env_id, policy, seed, report.quick) for seed in seeds]
                scores, seconds = np.transpose(runs)
                each = ", ".join(f"{score:.0f}" for score in scores)
                figures = f"{scores.mean():.0f}", each, f"{seconds.mean():.0f}"
                rows.append([env_id, algorithm.__name__, policy, *figures])
                print(*rows[-1], sep=" | ", flush=True)
    header = ["Environment", "Algorithm", "Policy", "Mean return", "By seed", "CPU seconds a run"]
    report.table("sb3-tiles", header, rows)


if __name__ == "__main__":
    main()
