"""Reopening a training run, and refusing a request that contradicts it."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilecode_rl.agents.actions import action_set
from tilecode_rl.agents.options import OPTIONS
from tilecode_rl.agents.schedule import Schedule
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.registry import make_limited
from tilecode_rl.envs.signals import list_limits
from tilecode_rl.runs.folder import require_same
from tilecode_rl.runs.loading import load
from tilecode_rl.runs.ranges import completed
from tilecode_rl.runs.trial import CONTROL, named
from tilecode_rl.tiling.coder import TileCoder


def reopen(folder: Path, env_id: str, limit: int | None) -> Any:
    """A run's agent, on the environment that it was trained on."""
    agent = load(folder)
    if type(agent).__name__ not in CONTROL.values():
        raise ValueError(f"{folder} holds a {type(agent).__name__}, which train cannot resume.")
    env = make_limited(env_id, limit)
    if agent.env_id and env.spec:
        require_same(folder, "run", "ENV", agent.env_id, env.spec.id)
    try:
        _ = agent.env  # A stock one is rebuilt, with the options that it had.
    except ValueError:
        agent.set_env(env)
    return agent


def apply_options(folder: Path, agent: Any, given: Mapping[str, Any]) -> None:
    """Change the options that can change. The others may be repeated, so that a command resumes."""
    free = {name for name, row in agent.kind.options.items() if row.changeable}
    changes = {name: value for name, value in given.items() if name in free and value is not None}
    saved = (
        (agent.coder.to_dict() if hasattr(agent, "coder") else {})
        | agent.settings
        | {
            "agent": named(type(agent)),
            "backend": agent.backend,
            "max_episode_steps": time_limit(agent.env),
        }
    )
    for name, value in given.items():
        stated = name not in free and (value is not None or name == "preset")
        if stated and not _agrees(agent, saved, name, value):
            found = "others" if name == "offsets" else saved.get(name)
            require_same(folder, "run", f"--{name.replace('_', '-')}", found, value)
    if changes:
        agent.set_options(**changes)


def _agrees(agent: Any, saved: Mapping[str, Any], name: str, value: Any) -> bool:
    try:
        if name in agent.kind.coder_options:  # A tiling has many spellings.
            value = completed(value, saved[name]) if name in ("low", "high") else value
            options = agent.coder.to_dict() | {name: value}
            return TileCoder.from_space(agent.observation_space, **options) == agent.coder
        if name == "actions":
            return action_set(agent.action_space, value).tolist() == agent.actions.tolist()
    except ValueError:
        return False
    if name == "limits":
        value = list_limits(name, value)
    if value == "auto" and name in ("preset", "backend"):
        return saved[name] is not None
    plain = dataclasses.asdict(value) if isinstance(value, Schedule) else value
    return plain == saved.get(name, OPTIONS[name].default if name in OPTIONS else None)
