"""From a user's options and a preset to checked settings."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tilecode_rl._checks import known_options, one_of, real_number, whole_number
from tilecode_rl.td.learner import STATE, TRACES
from tilecode_rl.td.presets import GENERAL, PRESETS, TEXTBOOK
from tilecode_rl.td.schedule import Schedule
from tilecode_rl.tiling.coder import CODER_OPTIONS

AGENT_OPTIONS = (*(name for name in TEXTBOOK if name != "total_timesteps"), "preset", "backend")
BACKENDS = ("auto", "compiled", "gymnasium")
MAX_N_STEPS = 10**9
# At their textbook values these ask for nothing, so a method that lacks them lets them pass.
_IDLE = ("gamma", "lam", "n_steps", "trace_cutoff", "keep_best")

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


class Method(NamedTuple):
    """What sets one kind of agent apart."""

    name: str
    target: int
    options: frozenset[str]  # The settings that it has.
    traces: tuple[str, ...] = ()  # The first is its default.
    tuned: bool = True  # Whether presets' learning settings are meant for it.
    multi_step: bool = True  # Whether it has a rule for `n_steps`.
    monte_carlo: bool = False


def resolve(
    method: Method, preset: str | None, tuned: bool, options: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the learning settings, as JSON's values, and the options of the coder."""
    known_options(options, (*AGENT_OPTIONS, *CODER_OPTIONS))
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - method.options - set(CODER_OPTIONS):
        if not (name in _IDLE and given[name] == TEXTBOOK[name]):
            raise ValueError(f"{method.name} has no rule that uses {name}. Leave it out.")
    chosen = PRESETS.get(preset or "", {})
    defaults = TEXTBOOK | (GENERAL | chosen if tuned and method.tuned else {})
    if method.traces and (not method.tuned or defaults["trace"] not in method.traces):
        defaults["trace"] = method.traces[0]
    if "n_steps" in given and whole_number("n_steps", given["n_steps"], 1, MAX_N_STEPS) > 1:
        defaults |= {"lam": 0.0, "trace": None}
    if given.keys() & {"keep_best_steps", "keep_best_episodes"}:
        defaults["keep_best"] = True
    if method.target != STATE:  # A predictor's random policy is over the whole space.
        defaults["actions"] = chosen.get("actions")
    settings = checked(method, defaults | given)

    displaced = {name for option in given for name in _DISPLACES.get(option, ())}
    if not isinstance(given.get("offsets", ""), str):
        displaced.add("n_tilings")
    tiling = {name: value for name, value in chosen.items() if name not in displaced} | given
    return settings, {name: tiling[name] for name in CODER_OPTIONS if name in tiling}


def checked(method: Method, values: Mapping[str, Any]) -> dict[str, Any]:
    """The method's own settings, each checked, and checked against the others."""
    names = [name for name in TEXTBOOK if name in method.options]
    settings = {name: _CHECKS[name](name, values[name]) for name in names}
    if method.monte_carlo:
        settings["n_steps"] = None
    multi_step = (settings.get("n_steps") or 1) > 1
    if multi_step and not method.multi_step:
        raise ValueError(f"{method.name} has no rule for n_steps. Use lam, or Sarsa.")
    if multi_step and (settings["lam"] or settings["trace"]):
        raise ValueError(
            "n_steps has no rule together with lam or trace. "
            "Use n_steps for n-step returns, or lam for traces."
        )
    if settings.get("lam") or settings.get("trace") is not None:
        one_of(f"The trace of {method.name}", settings["trace"], method.traces)
    return settings


def _rate(name: str, value: Any, high: float) -> float | dict[str, Any]:
    if isinstance(value, Mapping) and value.keys() == {"start", "end", "steps"}:
        value = Schedule(**value)
    if not isinstance(value, Schedule):
        return real_number(name, value, 0.0, high)
    for end in (value.start, value.end):
        real_number(name, end, 0.0, high)
    return dataclasses.asdict(value)


def _share(name: str, value: Any) -> float:
    return real_number(name, value, 0.0, 1.0)


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


_CHECKS: dict[str, Any] = {
    "alpha": lambda name, value: _rate(name, value, math.inf),
    "gamma": _share,
    "lam": _share,
    "epsilon": lambda name, value: _rate(name, value, 1.0),
    "initial_value": lambda name, value: real_number(name, value, -1e100, 1e100),
    "trace": lambda name, value: None if value is None else one_of(name, value, TRACES),
    "trace_cutoff": _share,
    "n_steps": lambda name, value: whole_number(name, value, 1, MAX_N_STEPS),
    "beta": _share,
    "actions": lambda _, value: value,  # Only the action space can check them.
    "keep_best": _flag,
    "keep_best_steps": whole_number,
    "keep_best_episodes": lambda name, value: whole_number(name, value, 1, 10**6),
    "total_timesteps": whole_number,
}
