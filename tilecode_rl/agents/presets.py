"""Tuned settings, as data. Each uses only options that any user can pass."""

from typing import Any

import gymnasium as gym

from tilecode_rl.agents.schedule import Schedule
from tilecode_rl.envs.simulators.simulator import SimulatedEnv
from tilecode_rl.tiling.coder import CODER_OPTIONS
from tilecode_rl.tiling.defaults import GENERAL_HASH_SIZE, WIDE

# For an environment with no preset.
GENERAL: dict[str, Any] = {
    "gamma": 0.99,
    "lam": 0.8,
    "epsilon": 0.05,
    "total_timesteps": 500_000,
}
# Four fifths of a step are shared, so that a tried action hardly falls behind an untried one.
# Gymnasium's own tasks go without, so that their seeded results stay as published.
OWN_TASK = {"alpha": 0.05, "state_alpha": 0.2}

# Where rewards are costs, values that start at 0 are optimistic, and explore without epsilon.
PRESETS: dict[str, dict[str, Any]] = {
    "MountainCar-v0": {
        "n_tilings": 32,
        "n_tiles": 16,
        "alpha": Schedule(0.5, 0.02, 2_000_000),
        "gamma": 1.0,
        "lam": 0.6,
        "epsilon": 0.0,
        "keep_best": True,
        "keep_best_steps": 100_000,
        "keep_best_episodes": 200,
        "total_timesteps": 2_000_000,
    },
    "CartPole-v1": {
        "low": [-2.4, -3.0, -0.21, -3.5],
        "high": [2.4, 3.0, 0.21, 3.5],
        "n_tilings": 16,
        "n_tiles": 4,
        "alpha": 0.1,
        "gamma": 0.99,
        "lam": 0.8,
        "epsilon": 0.05,
        "initial_value": 100.0,
        "keep_best": True,
        "keep_best_steps": 100_000,
        "keep_best_episodes": 200,
        "total_timesteps": 2_000_000,
    },
    "Acrobot-v1": {
        "low": [-1.0, -1.0, -1.0, -1.0, -8.0, -16.0],
        "high": [1.0, 1.0, 1.0, 1.0, 8.0, 16.0],
        "angles": [(0, 1), (2, 3)],
        "n_tilings": 16,
        "n_tiles": 18,
        "alpha": Schedule(0.4, 0.02, 20_000_000),
        "gamma": 1.0,
        "lam": 0.6,
        "epsilon": 0.0,
        "keep_best": True,
        "keep_best_steps": 500_000,
        "keep_best_episodes": 1000,
        "total_timesteps": 20_000_000,
    },
    "MountainCarContinuous-v0": {
        "n_tilings": 16,
        "n_tiles": 16,
        # Weak forces cost least, but with none above 0.15 the agent never finds the goal.
        "actions": [-0.3, -0.1, 0.0, 0.1, 0.3],
        "alpha": Schedule(0.2, 0.01, 16_000_000),
        "gamma": 0.99999,
        "lam": 0.6,
        "epsilon": 0.0,
        "initial_value": 100.0,
        "keep_best": True,
        "keep_best_steps": 200_000,
        "keep_best_episodes": 100,
        "total_timesteps": 16_000_000,
    },
    "Pendulum-v1": {
        "angles": [(0, 1)],
        "n_tilings": 16,
        "n_tiles": 32,
        "actions": 7,
        "alpha": Schedule(0.5, 0.02, 40_000_000),
        "gamma": 0.99,
        "lam": 0.5,
        "epsilon": 0.0,
        "total_timesteps": 40_000_000,
    },
    "LunarLander-v3": {
        "low": [-1.0, -0.2, -1.2, -1.5, -0.8, -1.0, 0, 0],
        "high": [1.0, 1.6, 1.2, 0.5, 0.8, 1.0, 1, 1],
        "discrete": [6, 7],  # whether each leg touches the ground
        "groups": [(0, 1, 2, 3, 4, 5, 6, 7), (1, 3, 6, 7), (0, 2, 4, 5)],
        "n_tilings": [128, 2, 2],
        "n_tiles": 3,
        "offsets": "spread",
        "hash_size": 2**19,
        "alpha": Schedule(0.4, 0.02, 3_000_000),
        "gamma": 0.995,
        "lam": 0.5,
        "epsilon": Schedule(0.15, 0.0, 3_000_000),
        "initial_value": 100.0,
        "total_timesteps": 3_000_000,
    },
}

# An explicit tiling option, and the preset's options that were chosen to go with another value.
_DISPLACES = {
    "low": ("edges",),
    "high": ("edges",),
    "n_tiles": ("edges",),
    "wrap": ("angles", "discrete"),
    "angles": ("wrap", "discrete", "edges"),
    "discrete": ("wrap", "angles", "edges"),
    "groups": ("n_tilings",),
}


def preset_for(env: gym.Env[Any, Any]) -> str | None:
    """The preset of the task under the wrappers, unless they changed what is seen or done."""
    inner = _innermost(env)
    if env.observation_space != inner.observation_space or env.action_space != inner.action_space:
        return None
    entry_point = f"{type(inner).__module__}:{type(inner).__qualname__}"
    specs = (gym.registry[name] for name in PRESETS if name in gym.registry)
    return next((spec.id for spec in specs if spec.entry_point == entry_point), None)


def is_gymnasiums(env: gym.Env[Any, Any] | None) -> bool:
    """Whether the task under the wrappers is one that comes with Gymnasium, or a subclass."""
    kinds = () if env is None else type(_innermost(env)).__mro__
    return any(kind.__module__.startswith("gymnasium.envs.") for kind in kinds)


def _innermost(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    inner = env.unwrapped
    return inner.original.unwrapped if isinstance(inner, SimulatedEnv) else inner


def preset_tiling(preset: str, given: dict[str, Any], width: int) -> dict[str, Any]:
    """The user's tiling options, and those of the preset that go with them."""
    displaced = {name for option in given for name in _DISPLACES.get(option, ())}
    if not isinstance(given.get("offsets", ""), str):
        displaced.add("n_tilings")
    chosen = PRESETS.get(preset, {})
    tiling = {name: chosen[name] for name in (chosen.keys() & CODER_OPTIONS) - displaced} | given
    if width > WIDE and tiling.keys() <= {"low", "high"}:
        tiling["hash_size"] = GENERAL_HASH_SIZE
    return tiling
