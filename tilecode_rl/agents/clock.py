"""Finding that episodes end by time, and whether the observation shows it.

Such an ending is terminal only to an agent that can see it coming, whatever its flag says (Pardo
and others, 2018).
"""

from typing import NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints

_FEWEST = 3  # Episodes of one length that are no coincidence.
_MOST_POINTS = 10_000


class Clock(NamedTuple):
    length: int = 0  # That which many episodes reach and none passes, or 0.
    is_seen: bool = False


def find_clock(points: Floats, stops: Ints, lengths: Ints) -> Clock:
    """An episode's steps began from `points[stop - length : stop]`."""
    longest = lengths.max(initial=0)
    timed = stops[lengths == longest]
    if longest < 2 or len(timed) < _FEWEST * (1 + np.count_nonzero(lengths == longest - 1)):
        return Clock()
    ages = np.arange(longest)
    points = points[timed[-_FEWEST - _MOST_POINTS // longest :, None] - longest + ages]
    points = (points - points.mean(axis=(0, 1))) / (np.ptp(points, axis=(0, 1)) + 1e-300)
    # Time may show in one number, in a weighted sum of them, or in which state they name together.
    trend = np.linalg.lstsq(points.reshape(-1, points.shape[2]), np.tile(ages, len(points)))[0]
    signs = np.dstack([points, (points @ trend).round(6), point_names(points)])
    return Clock(longest, any(_are_apart(sign[-1], sign[:-1]) for sign in signs.T))


def point_names(points: Floats) -> Floats:
    """A number for each point (..., d), which is the same only for the same point."""
    return (points * np.log(np.pi + np.arange(points.shape[-1]))).sum(axis=-1)


def _are_apart(last: Floats, earlier: Floats) -> bool:
    """Whether a number's values on last steps lie beyond its earlier ones, or are its own few."""
    if last.min() > earlier.max() or last.max() < earlier.min():
        return True
    values = np.unique(last)
    return 2 * len(values) <= len(last) and not np.isin(values, earlier).any()
