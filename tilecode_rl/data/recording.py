"""Write a policy's episodes to a file that `load_demonstrations` reads back exactly."""

import itertools
import math
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.data.limits import check_numbers
from tilecode_rl.data.log import column_names
from tilecode_rl.data.pairing import demonstrations_of
from tilecode_rl.envs.play import Step, play
from tilecode_rl.envs.registry import using_env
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
    A Dict's parts go by their keys, as `obs.goal[0]`; an .npz lists those in `obs_names` and
    `actions_names`. A saved model at `path` is replaced only with `overwrite`.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (*_SEPARATORS, ".npz"):
        raise ValueError(f"Cannot record to {path}. End the file's name in .csv, .tsv or .npz.")
    n_episodes = whole_number("n_episodes", n_episodes)
    check_replaceable(path, overwrite=overwrite)
    with using_env(env) as real:
        arrays = _play(policy, real, n_episodes=n_episodes, seed=seed, max_steps=max_steps)
    with atomic_write(path) as file:
        if suffix == ".npz":
            np.savez_compressed(file, **arrays)
        else:
            _as_table(arrays).to_csv(file, sep=_SEPARATORS[suffix], index=False)
    return arrays["episode_returns"]


def _play(policy: Any, env: gym.Env[Any, Any], **options: Any) -> dict[str, Any]:
    obs, acts = FlatSpace(env.observation_space), FlatSpace(env.action_space)
    n_steps = itertools.count(1)

    def check_size(step: Step) -> None:
        check_numbers("The recording", next(n_steps) * (2 * obs.width + acts.width))

    played = play(policy, env, cut_endless=False, keep_steps=True, on_step=check_size, **options)
    demos = demonstrations_of(played)
    actions = demos.actions.reshape(len(demos), -1)
    if len(acts.discrete) == acts.width:
        actions = actions.astype(np.int64)
    arrays: dict[str, Any] = {
        "obs": demos.observations,
        "actions": actions[:, 0] if isinstance(env.action_space, gym.spaces.Discrete) else actions,
        "rewards": demos.rewards,
        "episode_starts": demos.episode_starts,
        "episode_returns": played.returns,
        "terminated": demos.terminated,
        "truncated": demos.truncated,
        "next_obs": demos.next_observations,
    }
    for key, stem, flat in (("obs", "obs", obs), ("actions", "action", acts)):
        if isinstance(flat.space, gym.spaces.Dict):
            arrays[f"{key}_names"] = column_names(
                (".".join([stem, *map(str, path)]), math.prod(leaf.shape))
                for path, leaf in flat.leaves
            )
    return arrays


def _as_table(arrays: dict[str, Any]) -> Any:
    import pandas as pd

    starts = arrays["episode_starts"]
    episodes = starts.cumsum() - 1
    obs, acts = arrays["obs"].T, arrays["actions"].reshape(len(starts), -1).T
    names = arrays.get("obs_names", [f"obs_{i}" for i in range(len(obs))])
    numbered = [f"action_{i}" for i in range(len(acts))] if len(acts) > 1 else ["action"]
    return pd.DataFrame(
        {"episode": episodes, "step": np.arange(len(starts)) - np.flatnonzero(starts)[episodes]}
        | dict(zip(names, obs, strict=True))
        | dict(zip(arrays.get("actions_names", numbered), acts, strict=True))
        | {"reward": arrays["rewards"]}
        | {flag: arrays[flag] for flag in ("terminated", "truncated")}
        | {
            f"next_{name}": column for name, column in zip(names, arrays["next_obs"].T, strict=True)
        },
        copy=False,
    )
