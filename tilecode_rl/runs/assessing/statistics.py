"""Intervals at 95%, for means of episodes and for shares of them."""

import math

import numpy as np
from scipy import special

from tilecode_rl._numba.jit import Floats

FEWEST_EPISODES = 5  # With fewer, no difference is called clear.
_ROUNDING = 5e-4  # A controller and a law that copies it differ by less than this share.
_SPREAD_SHARE = 1e-3  # No more is put down to rounding, since rewards may have an offset.


def interval(values: Floats) -> tuple[float, float]:
    """Student's, for the mean."""
    count, mean = len(values), float(values.mean())
    if count < 2:
        return -math.inf, math.inf
    half = float(special.stdtrit(count - 1, 0.975) * values.std(ddof=1) / math.sqrt(count))
    return mean - half, mean + half


def is_better(own: Floats, other: Floats) -> bool | None:
    """From the episodes that both played, start for start. None if they cannot tell."""
    count = min(len(own), len(other))
    if count < FEWEST_EPISODES:
        return None
    low, high = interval(own[:count] - other[:count])
    rounding = min(_ROUNDING * np.abs(own).mean(), _SPREAD_SHARE * np.ptp(own) or math.inf)
    return True if low > rounding else False if high < -rounding else None


def share_bounds(hits: int, count: int) -> tuple[float, float]:
    """Clopper and Pearson's, each one-sided."""
    low = special.betaincinv(hits, count - hits + 1, 0.05) if hits else 0.0
    high = special.betaincinv(hits + 1, count - hits, 0.95) if hits < count else 1.0
    return float(low), float(high)
