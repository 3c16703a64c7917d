"""Open a saved model of any kind."""

import contextlib
import json
import os
import shlex
from pathlib import Path
from typing import Any

import gymnasium as gym

import tilecode_rl
from tilecode_rl.envs.policies import Policy
from tilecode_rl.envs.registry import make_env
from tilecode_rl.storage import PathLike, read_model, saved_kind

MODEL_FILE, PLAN_FILE = "agent.npz", "run.json"

# What a header with a missing field, or a field of the wrong type or size, makes `_restore` raise.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def load(path: PathLike, env: Any = None, *, rule: Any = None, reward: Any = None) -> Any:
    """Open an agent, an estimator, a plant or a cloned policy that `save` wrote.

    Args:
        path: The model's file, or a run's folder.
        env: An environment, or its id, to learn and be scored in. Predicting needs none, and
            one of Gymnasium's own, unchanged, is rebuilt from the file.
        rule: For a `RuleAgent` to learn on, its `UpdateRule`: a file holds no code.
        reward: Likewise, the function that `identify` was given for a plant.
    """
    file = model_file(path)
    saved = read_model(file)
    kind = _model_class(saved.kind)
    if kind is None:
        raise ValueError(
            f"{file} holds a model of kind {saved.kind!r:.60}, which this release does not have. "
            "Upgrade tilecode-rl to open it."
        )
    if env is not None and not hasattr(kind, "set_env"):
        raise ValueError(f"{file} holds a {saved.kind}, which has no environment. Leave out env.")
    if rule is not None and not hasattr(kind, "set_rule"):
        raise ValueError(f"{file} holds a {saved.kind}, whose rule is built in. Leave out rule.")
    if (reward is None) == bool(saved.header.get("needs_reward")):
        raise ValueError(
            f"{file} holds a plant whose reward was a function, and a file holds no code. Pass it "
            "again, in Python: load(path, reward=...)."
            if reward is None
            else f"{file} holds a {saved.kind} that needs no reward function. Leave out reward."
        )
    try:
        model = kind._restore(saved)
    except _MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(
            f"{file} is not a valid {saved.kind} ({cause:.300}). Use an undamaged copy of the file."
        ) from error
    if env is not None:
        model.set_env(open_env(env))
    if reward is not None:
        model.set_reward(reward)
    if rule is not None:
        model.set_rule(rule)
    return model


def load_policy(path: PathLike, env: Any = None) -> Any:
    """Like `load`, for a model that must choose actions."""
    model = load(path)
    acts = isinstance(model, Policy)
    if not acts:
        raise ValueError(
            f"{path} holds a {type(model).__name__}, which chooses no actions. "
            "Pass a control agent or a clone."
        )
    if env is not None:
        model.set_env(open_env(env))
    return model


def open_env(env: Any) -> Any:
    """Like `make_env`, but it also opens a saved plant."""
    if isinstance(env, os.PathLike) or (
        isinstance(env, str) and (env.endswith(".npz") or saved_kind(env))
    ):
        if not isinstance(plant := load(env), gym.Env):
            raise ValueError(
                f"{env} holds a {type(plant).__name__}, not a plant. identify makes one."
            )
        return plant
    return make_env(env)


def load_with_env(path: PathLike, env: str | None) -> Any:
    """Like `load_policy`, for a command that plays. If `--env` is needed, it says which."""
    policy = load_policy(path, env)
    try:
        _ = policy.env
    except ValueError:
        # The name is only shown: a file never chooses what is imported.
        used = _env_of_run(model_file(path).with_name(PLAN_FILE))
        if used:
            raise ValueError(
                f"{path} does not hold its environment, so name that again. "
                f"The run used --env {shlex.quote(used):.200}"
            ) from None
        origin = (
            "learned from a log, with no environment"
            if policy.spaces_inferred and not policy.env_id
            else "was made for an environment that is not one of Gymnasium's own, unchanged"
        )
        raise ValueError(
            f"{path} {origin}. Name it, as in --env MODULE:{policy.env_id or 'EnvId'}"
        ) from None
    return policy


def holds_model(path: PathLike) -> bool:
    """Whether this is a model's file or a run's folder."""
    return bool(saved_kind(path)) or Path(path, MODEL_FILE).exists()


def model_file(path: PathLike) -> Path:
    """The model's file, given that file or the run's folder that holds it."""
    path = Path(path)
    if path.is_dir() and not (path / MODEL_FILE).exists():
        raise ValueError(
            f"{path} is a folder with no {MODEL_FILE}. Pass a run's folder or a model's file."
        )
    return path / MODEL_FILE if path.is_dir() else path


def _model_class(kind: str) -> Any:
    """A file chooses among the package's public classes, and so never names what is imported."""
    found = getattr(tilecode_rl, kind) if kind in dir(tilecode_rl) else None
    return found if isinstance(found, type) and hasattr(found, "_restore") else None


def _env_of_run(file: Path) -> str | None:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        name = json.loads(file.read_bytes())["env"]
        return name if isinstance(name, str) and name.isprintable() else None
    return None
