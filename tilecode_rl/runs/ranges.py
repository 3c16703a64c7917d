"""Measured ranges for the dimensions that neither the space nor the user bounds."""

from typing import Any

import gymnasium as gym
import numpy as np

from tilecode_rl.bounds import estimate_bounds
from tilecode_rl.runs.trial import Trial
from tilecode_rl.tiling.axes import UNBOUNDED
from tilecode_rl.tiling.fit import rounded_outward
from tilecode_rl.tiling.spaces import FlatSpace

_MOST_STEPS = 10_000
_MARGIN = 0.25  # A trained policy goes further than random play.
_PLACEHOLDER = 1e12


def with_ranges(trial: Trial, env: gym.Env[Any, Any], steps: int | None) -> tuple[Any, int]:
    """Build an agent. If it needs bounds, first measure them in a tenth of `steps` at most.

    Return it with the steps of random play that this took.
    """
    try:
        return trial.build(env), 0
    except ValueError:
        if not (np.abs(own := FlatSpace(env.observation_space).bounds()) >= UNBOUNDED).any():
            raise

    def bounded(low: Any, high: Any) -> Trial:
        found = np.where(np.abs(own) < UNBOUNDED, own, [low, high])
        sides = zip(("low", "high"), found.tolist(), strict=True)
        return trial.with_options(**{k: completed(trial.options.get(k), rest) for k, rest in sides})

    far = np.full(len(own[0]), _PLACEHOLDER)
    seed = bounded(-far, far).build(env).settings["seed"]  # Other mistakes cost no step.
    count = min(max((steps or 10 * _MOST_STEPS) // 10, 1), _MOST_STEPS)
    ranges = rounded_outward(*estimate_bounds(env, n_steps=count, seed=seed, margin=_MARGIN))
    return bounded(*ranges)._replace(seed=seed).build(env), count


def completed(given: Any, rest: list[float]) -> Any:
    """A user's bounds, with `rest` wherever they gave none."""
    if isinstance(given, list) and len(given) == len(rest):
        return [other if own is None else own for own, other in zip(given, rest, strict=True)]
    return rest if given is None else given
