"""Make environments from ids, and describe stock ones so that a saved file can rebuild them."""

import contextlib
import difflib
import json
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id

from tilecode_rl._checks import missing_extra, whole_number
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.simulators.compiled_env import CompiledEnv
from tilecode_rl.envs.simulators.stock import GYMNASIUM_ENVS, first_change, unwrap


def make_env(env_or_id: Any, **make_kwargs: Any) -> gym.Env[Any, Any]:
    """Pass an environment through, or make one from `EnvId` or `module:EnvId`."""
    if isinstance(env_or_id, gym.Env):
        return env_or_id
    if isinstance(env_or_id, gym.vector.VectorEnv) or hasattr(env_or_id, "num_envs"):
        raise ValueError("env is a vector environment. Pass a single gymnasium.Env, or its id.")
    if not isinstance(env_or_id, str):
        raise ValueError(
            f"env must be a gymnasium.Env or an id such as 'MountainCar-v0', not {env_or_id!r:.80}."
        )
    module, _, env_id = env_or_id.strip().rpartition(":")
    if module:
        import_from_here(module)
    try:
        env = _make(_find_spec(env_id, module), make_kwargs)
    except TypeError as error:
        if refused := [name for name in make_kwargs if f"argument {name!r}" in str(error)]:
            raise ValueError(f"{env_id} has no option {refused[0]!r}.") from None
        raise
    if make_kwargs.get("max_episode_steps") and isinstance(env.unwrapped, CompiledEnv):
        env.unwrapped.max_episode_steps = None  # It would overrule a longer limit in silence.
    return env


@contextlib.contextmanager
def using_env(env_or_id: Any) -> Iterator[gym.Env[Any, Any]]:
    """Like `make_env`, but one that is made here is closed at the end."""
    env = make_env(env_or_id)
    with contextlib.nullcontext() if env is env_or_id else contextlib.closing(env):
        yield env


def make_limited(env_id: str, max_episode_steps: int | None) -> gym.Env[Any, Any]:
    """Make an environment with this time limit in place of its registered one, if one is given."""
    if max_episode_steps is None:
        return make_env(env_id)
    env = make_env(env_id, max_episode_steps=max_episode_steps)
    if (limit := time_limit(env)) != max_episode_steps:
        env.close()
        raise ValueError(
            f"{env_id} has a TimeLimit of its own, at {limit:,} steps, which "
            "--max-episode-steps cannot lengthen. Change it there."
        )
    return env


def describe_stock(env: gym.Env[Any, Any]) -> dict[str, Any] | None:
    """JSON data for `rebuild_stock`, or None if `env` is wrapped, changed or not Gymnasium's."""
    inner, limit = unwrap(env)
    if isinstance(inner, gym.Wrapper) or (spec := _stock_spec(inner)) is None:
        return None
    given = {} if inner.spec is None else inner.spec.kwargs
    try:
        kwargs = json.loads(json.dumps(_settings(given), allow_nan=False))
        changed = first_change(inner, spec.kwargs | kwargs)
    except (TypeError, ValueError):  # Options that JSON cannot hold, or settings with no plain ==.
        return None
    return None if changed else {"id": spec.id, "time_limit": limit, "kwargs": kwargs}


def rebuild_stock(data: Any) -> gym.Env[Any, Any]:
    """Make the environment that `describe_stock` described. The data is not trusted."""
    fields = data if isinstance(data, dict) else {}
    env_id, kwargs, limit = fields.get("id"), fields.get("kwargs"), fields.get("time_limit")
    if not isinstance(env_id, str) or not isinstance(kwargs, dict):
        raise ValueError("The saved description of the environment is damaged. Pass env=.")
    spec = gym.registry.get(env_id)
    if spec is None or not _is_stock(spec):
        raise ValueError(f"{env_id!r:.80} is not one of Gymnasium's own environments. Pass env=.")
    limit = -1 if limit is None else whole_number("The saved time limit", limit)
    try:
        return _make(spec, _settings(kwargs) | {"max_episode_steps": limit})
    except (TypeError, LookupError, AssertionError, AttributeError) as error:
        raise ValueError(f"{env_id} refuses its saved options ({error}). Pass env=.") from None


def _settings(kwargs: dict[str, Any]) -> dict[str, Any]:
    """Leave out the options that would let a saved file open a window or another file."""
    return {
        name: value for name, value in kwargs.items() if name not in ("render_mode", "xml_file")
    }


def _is_stock(spec: EnvSpec) -> bool:
    ours = isinstance(spec.entry_point, str) and spec.entry_point.startswith(GYMNASIUM_ENVS)
    return ours and not spec.additional_wrappers


def _stock_spec(env: gym.Env[Any, Any]) -> EnvSpec | None:
    """The registry's entry for a bare environment: the one it was made from, else the newest."""
    kind = type(env)
    if not kind.__module__.startswith(GYMNASIUM_ENVS):
        return None
    entry_point = f"{kind.__module__}:{kind.__qualname__}"
    specs = [s for s in gym.registry.values() if s.entry_point == entry_point and _is_stock(s)]
    own = [spec for spec in specs if env.spec is not None and spec.id == env.spec.id]
    return max(own or specs, key=lambda spec: spec.version or 0, default=None)


def _make(spec: EnvSpec, kwargs: dict[str, Any]) -> gym.Env[Any, Any]:
    try:
        return gym.make(spec, **kwargs)
    except gym.error.DependencyNotInstalled as error:
        if "box2d" in str(error).lower():
            raise ImportError(missing_extra(f"Box2D, which {spec.id} needs,", "box2d")) from None
        if "pygame" in str(error).lower():
            raise ImportError(missing_extra("pygame", "video")) from None
        raise ImportError(f"{spec.id} needs another package. {error}") from None


def _find_spec(env_id: str, module: str) -> EnvSpec:
    # As in Gymnasium, an id with no version means the newest.
    namespace, _, name = env_id.rpartition("/")
    newest = get_env_id(namespace or None, name, find_highest_version(namespace or None, name))
    if spec := gym.registry.get(env_id) or gym.registry.get(newest):
        return spec
    known = {known_id.lower(): known_id for known_id in gym.registry}
    near = [repr(known[match]) for match in difflib.get_close_matches(env_id.lower(), known)]
    cure = "For your own, write module:EnvId."
    if Path(env_id).suffix and not module:
        cure = (
            "For a Python file, write module:EnvId. For a log, run identify, and give the plant "
            "that it saves to solve."
        )
    if module:
        # An installed module hides one of the same name in the working directory.
        file = getattr(sys.modules[module], "__file__", None) or module
        cure = f"Call gymnasium.register in {file}, or rename your module if that is not it."
    if near:
        cure = f"Did you mean {' or '.join(near)}?" + f"\n{cure}" * bool(module)
    raise ValueError(f"There is no environment {env_id!r}. {cure}")


def import_from_here(module: str) -> Any:
    """Import a module of the user's, looking in the working directory too."""
    if module.endswith(".py") or not all(part.isidentifier() for part in module.split(".")):
        raise ValueError(
            f"{module!r} is not a module name. In the file's folder, write its name without .py, "
            "as in puddle_world:PuddleWorld-v0."
        )
    # The folder stays on the path: entry points and worker processes import from it later.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise ValueError(
            f"There is no module {module!r}, installed or in {here}. Run from its folder."
        ) from None
