"""Write a policy's episodes to a file that `load_demonstrations` reads back exactly."""

from array import array
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import whole_number
from tilecode_rl._jit import Floats
from tilecode_rl.demonstrations.limits import check_numbers
from tilecode_rl.environments.registry import make_env
from tilecode_rl.evaluation import rollout
from tilecode_rl.storage import PathLike, atomic_write
from tilecode_rl.tiling.spaces import FlatSpace

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def record(
    policy: Any,
    env: str | gym.Env[Any, Any],
    path: PathLike,
    *,
    n_episodes: int = 100,
    seed: int | None = 0,
    max_steps: int | None = None,
) -> Floats:
    """Play a policy as `evaluate` does, write every step to `path`, and return the returns.

    A .csv or .tsv file has the columns `episode, step, obs_0, ..., action, reward, terminated,
    truncated`. An .npz file has the layout of Stable-Baselines, and the last two of those.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (*_SEPARATORS, ".npz"):
        raise ValueError(f"Cannot record to {path}. End the file's name in .csv, .tsv or .npz.")
    n_episodes = whole_number("n_episodes", n_episodes)
    real = make_env(env)
    try:
        arrays = _play(policy, real, n_episodes=n_episodes, seed=seed, max_steps=max_steps)
    finally:
        if real is not env:
            real.close()
    with atomic_write(path) as file:
        if suffix == ".npz":
            np.savez_compressed(file, **arrays)
        else:
            _as_table(arrays).to_csv(file, sep=_SEPARATORS[suffix], index=False)
    return arrays["episode_returns"]


def _play(policy: Any, env: gym.Env[Any, Any], **options: Any) -> dict[str, Any]:
    seen, done = FlatSpace(env.observation_space), FlatSpace(env.action_space)
    observations, actions, outcomes = array("d"), array("d"), array("d")
    for step in rollout(policy, env, **options):
        observations.frombytes(seen.flatten(step.observation).tobytes())
        actions.frombytes(done.flatten(step.action).tobytes())
        outcomes.extend((step.episode, step.reward, bool(step.terminated), bool(step.truncated)))
        check_numbers("The recording", len(observations) + len(actions) + len(outcomes))
    episodes, rewards, terminated, truncated = np.reshape(outcomes, (-1, 4)).T
    whole = len(done.discrete) == done.width
    shape = (-1,) if isinstance(env.action_space, gym.spaces.Discrete) else (-1, done.width)
    return {
        "obs": np.reshape(observations, (-1, seen.width)),
        "actions": np.reshape(actions, shape).astype(np.int64 if whole else np.float64),
        "rewards": rewards,
        "episode_starts": np.diff(episodes, prepend=-1) != 0,
        "episode_returns": np.bincount(episodes.astype(np.int64), rewards),
        "terminated": terminated == 1,
        "truncated": truncated == 1,
    }


def _as_table(arrays: dict[str, Any]) -> Any:
    import pandas as pd

    starts = arrays["episode_starts"]
    episodes = starts.cumsum() - 1
    actions = arrays["actions"].reshape(len(starts), -1).T
    return pd.DataFrame(
        {"episode": episodes, "step": np.arange(len(starts)) - np.flatnonzero(starts)[episodes]}
        | {f"obs_{i}": column for i, column in enumerate(arrays["obs"].T)}
        | {f"action_{i}" if len(actions) > 1 else "action": a for i, a in enumerate(actions)}
        | {"reward": arrays["rewards"]}
        | {flag: arrays[flag] for flag in ("terminated", "truncated")},
        copy=False,
    )
