"""How the table holds a return, so that the rewards' offset, scale and tail do not matter.

A return is measured from that of an endless run of the reward `origin`, in a `unit`. What falls
short is held as a logarithm (after Pohlen and others, 2018), so that large errors far from a goal
do not drown the values near it. The result is a log value.
"""

import math
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats, in_python, inline

MAX_REWARD = 1e100
_LARGEST = 1e30  # In the table, so that float32 cannot overflow.
_LONE = 10.0  # A reward that lies this many ranges beyond all the others is doubted.


@inline
def compress(value: float) -> float:
    """From a value, in the table's unit, to its log value."""
    return min(value, _LARGEST) if value >= 0.0 else -math.log(1.0 - value)


@inline
def expand(log_value: float) -> float:
    return log_value if log_value >= 0.0 else 1.0 - math.exp(min(-log_value, 600.0))


def compressed(values: Floats) -> Floats:
    """`compress`, for arrays."""
    return np.where(values >= 0, np.minimum(values, _LARGEST), -np.log1p(np.abs(values)))


def expanded(log_values: Floats) -> Floats:
    """`expand`, for arrays."""
    return np.where(log_values >= 0, log_values, -np.expm1(np.minimum(-log_values, 600.0).clip(0)))


@inline
def discount(options: Any, stats: Any) -> Any:
    return min(
        max(1.0 - 1.0 / max(stats["horizon"], 1.0), options["first_gamma"]), options["gamma"]
    )


@inline
def horizon_of(gamma: float) -> float:
    """The steps' worth of reward that make a unit."""
    return 1.0 / max(1.0 - gamma, 1e-3)


@inline
def endless(reward: float, gamma: float) -> float:
    """The return of this reward for ever."""
    return reward / max(1.0 - gamma, 1e-12)


def returns(log_values: Floats, stats: Any, gamma: float) -> Floats:
    """From log values to the rewards' units."""
    return expanded(log_values) * float(stats["unit"]) + in_python(endless)(stats["origin"], gamma)


def in_units(values: Any, stats: Any, gamma: float) -> Any:
    """From the rewards' units to the table's, before `compress`."""
    return (values - in_python(endless)(stats["origin"], gamma)) / stats["unit"]


@inline
def note_reward(stats: Any, reward: float) -> None:
    """Keep the two least and the two greatest."""
    stats["second_least"] = min(stats["second_least"], max(stats["least"], reward))
    stats["second_most"] = max(stats["second_most"], min(stats["most"], reward))
    stats["least"], stats["most"] = min(stats["least"], reward), max(stats["most"], reward)


@inline
def believed_range(stats: Any) -> tuple[float, float]:
    """The rewards' range without a lone outlier, such as a logger's 9999, until it recurs."""
    low, high = stats["second_least"], stats["second_most"]
    fence = _LONE * (high - low) if low < high else math.inf
    return (
        low if stats["least"] < low - fence else stats["least"],
        high if stats["most"] > high + fence else stats["most"],
    )


@inline
def value_range(stats: Any, gamma: float) -> tuple[float, float]:
    """No value lies outside this, so that the maximum's upward bias cannot feed on itself."""
    least, most = stats["least"] - stats["charge"], stats["most"]
    if stats["terminates"]:
        least, most = min(least, 0.0), max(most, 0.0)
    horizon = 1.0 / max(1.0 - gamma, 1e-12)
    scale = horizon / stats["unit"] if stats["unit"] else 0.0
    origin = stats["origin"]
    return (least - origin) * scale, (most - origin) * scale + 2 * stats["bonus"]
