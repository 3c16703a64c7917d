"""One contestant of `benchmark.py`'s race to Gymnasium's reward threshold, in its own process.

It prints the seconds from the process's launch, less those spent scoring, and the steps taken.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

Policy = Callable[[Any], Any]
Check = Callable[[Policy, int], bool]

CHECK_STEPS = 2048
CHECK_GROWTH = 1.05  # Scoring a network costs more than training it, so late checks are thinned.
PENDULUM_THRESHOLD = -160.0  # Gymnasium sets none.
CART_POLE_RANGE = np.array([2.4, 3.0, 0.21, 3.5])


def ours(name: str, env_id: str, seed: int, go_on: Check) -> None:
    import tilecode_rl

    def check(agent: Any) -> bool:
        return go_on(lambda observation: agent.predict(observation)[0], agent.num_timesteps)

    getattr(tilecode_rl, name)(env_id, seed=seed).learn(callback=check, callback_steps=CHECK_STEPS)


def rltools_sac(env_id: str, seed: int, go_on: Check) -> None:
    """With its defaults, which are for Pendulum, but a longer run and no scoring of its own."""
    from rltools import SAC

    def make() -> gym.Env[Any, Any]:
        env = gym.wrappers.RescaleAction(gym.make(env_id), np.float32(-1), np.float32(1))
        env.reset(seed=seed)
        return env

    state = SAC(make, enable_evaluation=False, STEP_LIMIT=30_000).State(seed)
    most, steps = gym.make(env_id).action_space.high, 0
    while not state.step():
        steps += 1
        if steps % CHECK_STEPS == 0 and not go_on(lambda seen: most * state.action(seen), steps):
            return


def notebook(env_id: str, seed: int, go_on: Check) -> None:
    from benchmark_peers import NotebookSarsa

    if env_id == "MountainCar-v0":
        agent = NotebookSarsa(env_id, [-1.2, -0.07], [0.6, 0.07], alpha=0.5, seed=seed)
    else:
        options: dict[str, Any] = {"n_tilings": 16, "n_tiles": 4, "size": 16_384, "lam": 0.8}
        options |= {"gamma": 0.99, "epsilon": 0.02, "initial_value": 100.0, "seed": seed}
        agent = NotebookSarsa(env_id, list(-CART_POLE_RANGE), list(CART_POLE_RANGE), **options)
    steps = 0
    while go_on(lambda observation: agent.act(observation)[0], steps):
        agent.learn(CHECK_STEPS)
        steps += CHECK_STEPS


def deep(name: str, env_id: str, seed: int, go_on: Check) -> None:
    import stable_baselines3
    import torch
    from benchmark_peers import ZOO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    torch.set_num_threads(1)
    n_envs, steps, normalise, arguments = ZOO[name, env_id]
    env: Any = make_vec_env(env_id, n_envs, seed=seed)
    env = VecNormalize(env) if normalise else env
    model = getattr(stable_baselines3, name)("MlpPolicy", env, seed=seed, **arguments)

    def act(observation: Any) -> int:
        seen = env.normalize_obs(observation) if normalise else observation
        return int(model.predict(seen, deterministic=True)[0])

    def check(*_: Any) -> bool:
        return model.num_timesteps % CHECK_STEPS > 0 or go_on(act, model.num_timesteps)

    model.learn(steps, callback=check)


def race(contestant: str, env_id: str, seed: int, launched: float, cap: float) -> dict[str, Any]:
    env, scoring = gym.make(env_id), 0.0
    result: dict[str, Any] = {"steps": 0}
    threshold = gym.spec(env_id).reward_threshold or PENDULUM_THRESHOLD
    # Pendulum's returns depend so much on the start that five episodes only rule out the worst.
    glance = 2 * threshold if threshold == PENDULUM_THRESHOLD else threshold

    def mean_return(policy: Policy, n_episodes: int) -> float:
        total = 0.0
        for episode in range(n_episodes):
            observation, over = env.reset(seed=10_000 + episode)[0], False
            while not over:
                observation, reward, terminated, truncated, _ = env.step(policy(observation))
                total, over = total + float(reward), terminated or truncated
        return total / n_episodes

    def go_on(policy: Policy, steps: int) -> bool:
        nonlocal scoring
        if steps < CHECK_GROWTH * result["steps"]:
            return True
        began = time.time()
        solved = mean_return(policy, 5) >= glance and mean_return(policy, 100) >= threshold
        result.update(seconds=began - launched - scoring, steps=steps, solved=solved)
        scoring += time.time() - began
        return not solved and result["seconds"] < cap

    if contestant in ("PPO", "DQN"):
        deep(contestant, env_id, seed, go_on)
    elif contestant in ("notebook", "rltools"):
        (notebook if contestant == "notebook" else rltools_sac)(env_id, seed, go_on)
    else:
        ours(contestant, env_id, seed, go_on)
    return result


if __name__ == "__main__":
    if len(sys.argv) != 6:
        sys.exit("benchmark.py runs this as: CONTESTANT ENV SEED LAUNCH_TIME CAP_SECONDS")
    name, task, seed, launched, cap = sys.argv[1:]
    print(json.dumps(race(name, task, int(seed), float(launched), float(cap))))
