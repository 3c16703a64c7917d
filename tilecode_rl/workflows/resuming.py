"""Finding the run to continue, and refusing a request that contradicts it."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilecode_rl.environments.limits import time_limit
from tilecode_rl.environments.registry import make_env
from tilecode_rl.td.actions import action_set
from tilecode_rl.td.control import AGENTS
from tilecode_rl.td.options import OPTIONS
from tilecode_rl.td.schedule import Schedule
from tilecode_rl.tiling.coder import CODER_OPTIONS, TileCoder
from tilecode_rl.workflows.loading import MODEL_FILE, load


def latest_run(parent: Path, pattern: str) -> Path:
    """The most recently saved of the runs whose names match."""
    files = list(parent.glob(f"{pattern}/{MODEL_FILE}"))
    if not files:
        raise ValueError(
            f"There is no run to resume in {parent / pattern}. "
            "Give its folder as --out, or leave out --resume."
        )
    return max(files, key=lambda file: file.stat().st_mtime_ns).parent


def reopen(folder: Path, env_id: str, env_options: Mapping[str, Any]) -> Any:
    """A run's agent, on the environment that it was trained on."""
    agent = load(folder)
    if type(agent) not in AGENTS.values():
        raise ValueError(f"{folder} holds a {type(agent).__name__}, which train cannot resume.")
    env = make_env(env_id, **env_options)
    if agent.env_id and env.spec and env.spec.id != agent.env_id:
        raise ValueError(
            f"{folder} was trained on {agent.env_id}, not {env_id}. "
            "Name that environment, or start a new run."
        )
    try:
        _ = agent.env  # A stock one is rebuilt, with the options that it had.
    except ValueError:
        agent.set_env(env)
    return agent


def check_unchanged(agent: Any, given: Mapping[str, Any]) -> None:
    """Options may be repeated, so that the same command resumes, but not changed."""
    saved = (
        agent.coder.to_dict()
        | agent.settings
        | {
            "agent": next(name for name, kind in AGENTS.items() if kind is type(agent)),
            "backend": agent.backend,
            "max_episode_steps": time_limit(agent.env),
        }
    )
    for name, value in given.items():
        if (value is not None or name == "preset") and not _agrees(agent, saved, name, value):
            found = "others" if name == "offsets" else f"{name}={saved.get(name)}"
            raise ValueError(
                f"--{name.replace('_', '-')} contradicts the saved run, which has {found:.200}. "
                "Leave it out, or start a new run."
            )


def _agrees(agent: Any, saved: Mapping[str, Any], name: str, value: Any) -> bool:
    try:
        if name in CODER_OPTIONS:  # One tiling has many spellings.
            options = agent.coder.to_dict() | {name: value}
            return TileCoder.from_space(agent.observation_space, **options) == agent.coder
        if name == "actions":
            return action_set(agent.action_space, value).tolist() == agent.actions.tolist()
    except ValueError:
        return False
    if value == "auto" and name in ("preset", "backend"):
        return saved[name] is not None
    plain = dataclasses.asdict(value) if isinstance(value, Schedule) else value
    return plain == saved.get(name, OPTIONS[name].default if name in OPTIONS else None)
