"""Tuned settings, as data. Each uses only options that any user can pass."""

from typing import Any

import gymnasium as gym

from tilecode_rl.td.schedule import Schedule

# `preset=None`: fixed for good, so that programs written against it keep their results.
TEXTBOOK: dict[str, Any] = {
    "alpha": 0.1,
    "gamma": 1.0,
    "lam": 0.0,
    "epsilon": 0.1,
    "initial_value": 0.0,
    "trace": "replacing",
    "trace_cutoff": 1e-3,
    "n_steps": 1,
    "beta": 0.01,
    "actions": None,
    "keep_best": False,
    "keep_best_steps": 50_000,
    "keep_best_episodes": 100,
    "total_timesteps": 100_000,
}

# For an environment with no preset.
GENERAL: dict[str, Any] = {
    "gamma": 0.99,
    "lam": 0.8,
    "epsilon": 0.05,
    "total_timesteps": 500_000,
}
# Past this many dimensions even two tiles an axis outgrow memory, so the default table is hashed.
WIDE = 8
GENERAL_HASH_SIZE = 2**21

PRESETS: dict[str, dict[str, Any]] = {
    "MountainCar-v0": {
        "n_tilings": 16,
        "n_tiles": 16,
        "alpha": Schedule(0.2, 0.02, 8_000_000),
        "gamma": 1.0,
        "lam": 0.8,
        "epsilon": 0.0,
        "keep_best": True,
        "keep_best_steps": 100_000,
        "total_timesteps": 8_000_000,
    },
    "CartPole-v1": {
        "low": [-2.4, -3.0, -0.21, -3.5],
        "high": [2.4, 3.0, 0.21, 3.5],
        "n_tilings": 16,
        "n_tiles": 4,
        "epsilon": 0.02,
        "initial_value": 100.0,
        "keep_best": True,
        "keep_best_steps": 100_000,
        "total_timesteps": 2_000_000,
    },
}


def preset_for(env: gym.Env[Any, Any]) -> str | None:
    """The preset of the task under the wrappers, unless they changed what is seen or done."""
    inner = env.unwrapped
    if env.observation_space != inner.observation_space or env.action_space != inner.action_space:
        return None
    entry_point = f"{type(inner).__module__}:{type(inner).__qualname__}"
    specs = (gym.registry[name] for name in PRESETS if name in gym.registry)
    return next((spec.id for spec in specs if spec.entry_point == entry_point), None)
