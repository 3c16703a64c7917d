"""The options that agents share. Checks, `help`, flags, sweeps and saving read their rows.

The command's `--help` imports this file, so it imports nothing heavy.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from tilecode_rl._checks import one_of, real_number, whole_number
from tilecode_rl.agents.schedule import Schedule

BACKENDS = ("auto", "compiled", "gymnasium")
TRACES = ("replacing", "clearing", "accumulating", "dutch")
KEEP_BEST = ("keep_best", "keep_best_steps", "keep_best_episodes")
REQUIRED: Any = object()


class Option(NamedTuple):
    """A learning setting."""

    default: Any  # The textbook's. It never changes, so `preset=None` keeps its results.
    check: Callable[[str, Any], Any]  # From a name and a user's value to one of JSON's values.
    metavar: str
    help: str
    old: Any = REQUIRED  # What files from before the option meant.
    changeable: bool = False  # Whether `set_options` takes it.


def rate(name: str, value: Any, high: float = math.inf) -> float | dict[str, Any]:
    """A number from 0 to `high`, or a schedule between two."""
    if isinstance(value, Mapping) and value.keys() == {"start", "end", "steps"}:
        value = Schedule(**value)
    if not isinstance(value, Schedule):
        return real_number(name, value, 0.0, high)
    for end in (value.start, value.end):
        real_number(name, end, 0.0, high)
    return dataclasses.asdict(value)


def flag(name: str, value: Any) -> bool:
    if not (isinstance(value, bool) or getattr(value, "dtype", None) == "bool"):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def optional(check: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    return lambda name, value: None if value is None else check(name, value)


share = partial(real_number, low=0.0, high=1.0)

OPTIONS = {
    "alpha": Option(
        0.1, rate, "X", "The share of the TD error that an update removes.", changeable=True
    ),
    "gamma": Option(1.0, share, "X", "The discount."),
    "lam": Option(0.0, share, "X", "The traces' decay, lambda. 0 is one-step learning."),
    "epsilon": Option(
        0.1, partial(rate, high=1.0), "X", "The chance of a random action.", changeable=True
    ),
    "initial_value": Option(
        0.0,
        partial(real_number, low=-1e100, high=1e100),
        "X",
        "Every first value. An optimistic one drives exploration.",
    ),
    "trace": Option(
        "replacing",
        optional(partial(one_of, choices=TRACES)),
        "KIND",
        "replacing, clearing, accumulating or dutch (true online).",
    ),
    "trace_cutoff": Option(1e-3, share, "X", "A trace below this is dropped."),
    "n_steps": Option(
        1, partial(whole_number, high=10**9), "N", "Learn from n-step returns, in place of traces."
    ),
    "beta": Option(0.01, share, "X", "The step size of the average reward.", changeable=True),
    "actions": Option(
        None,
        lambda _, value: value,  # Only the action space can check them.
        "N|LIST",
        "The actions to choose among or, for a Box, how many a dimension.",
    ),
    "action_masks": Option(
        False,
        flag,
        "true|false",
        'Obey the "action_mask" in info or the observation, or the environment\'s action_masks().',
        old=False,
    ),
    "max_episode_steps": Option(
        None,
        optional(partial(whole_number, high=2**62)),
        "N",
        "Truncate training episodes here, if the environment has not.",
        old=None,
    ),
    "keep_best": Option(False, flag, "true|false", "Act with the best policy seen in training."),
    "keep_best_steps": Option(50_000, whole_number, "N", "The steps between two scorings."),
    "keep_best_episodes": Option(
        100, partial(whole_number, high=10**6), "N", "The episodes in one scoring."
    ),
    "total_timesteps": Option(100_000, whole_number, "N", "The length of a bare learn()."),
}

# The arguments that build an agent, and are not learning settings.
ARGUMENTS = {
    "env": "A Gymnasium environment, or its id.",
    "rule": "An UpdateRule. Its own options may be passed too.",
    "policy": "A function of the observation, or anything with predict. None acts at random.",
    "target_policy": "The policy whose values are learned, if it is not the one that acts.",
    "coder": "A TileCoder, in place of coder_options.",
    "seed": "Fixes the result, however learn is split into calls.",
    "names": "A name for each number of the flat observation.",
    "n_jobs": "The cores to use. By default, all. The result is the same on any number.",
    "tensorboard_log": "A folder. The run gets a numbered folder inside it, as in SB3.",
    "backend": '"auto", "gymnasium", or "compiled", which translates the environment if need be.',
    "coder_options": "Any of TileCoder's, with low and high.",
}
AGENT_OPTIONS = (*(name for name in OPTIONS if name != "total_timesteps"), "preset", "backend")


def shared_options(*names: str, **defaults: Any) -> dict[str, Option]:
    """These rows of OPTIONS, those with another default, and the ones that every agent has."""
    wanted = {*names, *defaults, "action_masks", "max_episode_steps", "total_timesteps"}
    return {
        name: row._replace(default=defaults.get(name, row.default))
        for name, row in OPTIONS.items()
        if name in wanted
    }
