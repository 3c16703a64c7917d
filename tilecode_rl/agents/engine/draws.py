"""Random numbers and schedules, for kernels."""

import math
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import inline
from tilecode_rl.tiling.kernel import scramble

LINE = np.dtype([("start", "f8"), ("end", "f8"), ("steps", "f8")])  # A `Schedule`.


@inline
def uniform(counters: Any) -> float:
    """SplitMix64. Its state is one number, which costs nothing to pass and is easy to save."""
    counters.random += np.uint64(0x9E3779B97F4A7C15)
    return np.int64(scramble(counters.random) >> np.uint64(11)) * 2.0**-53


@inline
def random_below(counters: Any, count: int) -> int:
    return int(uniform(counters) * count)


@inline
def normal(counters: Any) -> float:
    """Box and Muller's transform."""
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(counters)))
    return radius * math.cos(2.0 * math.pi * uniform(counters))


@inline
def scheduled(line: Any, step: int) -> float:
    """The value of a LINE record after `step` steps."""
    if line.start == line.end:
        return line.end
    share = step / line.steps
    return line.start + (line.end - line.start) * (share if share < 1.0 else 1.0)
