"""Write a policy's episodes to a file that `load_demonstrations` reads back exactly."""

from array import array
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.data.limits import check_numbers
from tilecode_rl.envs.play import rollout
from tilecode_rl.envs.registry import make_env
from tilecode_rl.storage import PathLike, atomic_write, check_replaceable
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
    overwrite: bool = False,
) -> Floats:
    """Play a policy as `evaluate` does, write every step to `path`, and return the returns.

    A .csv or .tsv file has the columns `episode, step, obs_0, ..., action, reward, terminated,
    truncated, next_obs_0, ...`. An .npz has the layout of Stable-Baselines, and the last three.
    A saved model at `path` is replaced only with `overwrite`.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (*_SEPARATORS, ".npz"):
        raise ValueError(f"Cannot record to {path}. End the file's name in .csv, .tsv or .npz.")
    n_episodes = whole_number("n_episodes", n_episodes)
    check_replaceable(path, overwrite=overwrite)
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


class _Latest(gym.Wrapper[Any, Any, Any, Any]):
    """Keeps what `step` last returned: a rollout does not show an episode's final observation."""

    def step(self, action: Any) -> Any:
        self.result = self.env.step(action)
        return self.result


def _play(policy: Any, env: gym.Env[Any, Any], **options: Any) -> dict[str, Any]:
    seen, done, latest = FlatSpace(env.observation_space), FlatSpace(env.action_space), _Latest(env)
    observations, actions, following, outcomes = (array("d") for _ in range(4))
    for step in rollout(policy, latest, **options):
        observations.frombytes(seen.flatten(step.observation).tobytes())
        actions.frombytes(done.flatten(step.action).tobytes())
        following.frombytes(seen.flatten(latest.result[0]).tobytes())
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
        "next_obs": np.reshape(following, (-1, seen.width)),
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
        | {flag: arrays[flag] for flag in ("terminated", "truncated")}
        | {f"next_obs_{i}": column for i, column in enumerate(arrays["next_obs"].T)},
        copy=False,
    )
