"""The ε-greedy policy, and the generator behind it."""

from typing import Any

import numpy as np

from tilecode_rl._jit import Floats, inline
from tilecode_rl._lanes import rolled
from tilecode_rl.tiling.kernel import scramble


@inline
def uniform(tally: Any) -> float:
    """SplitMix64. Its state is one number, which costs nothing to pass and is easy to save."""
    tally.random += np.uint64(0x9E3779B97F4A7C15)
    return np.int64(scramble(tally.random) >> np.uint64(11)) * 2.0**-53


@inline
def random_below(tally: Any, count: int) -> int:
    return int(uniform(tally) * count)


@inline
def scheduled(line: Any, step: int) -> float:
    """The kernels' reading of a `Schedule`."""
    if line.start == line.end:
        return line.end
    return line.start + (line.end - line.start) * min(step / line.steps, 1.0)


@inline
def largest(values: Floats) -> tuple[float, int]:
    """The largest value, and how many equal it."""
    best, ties, action = values[0], 1, 1
    while action < len(values):
        value = values[np.uint64(action)]
        ties = 1 if value > best else ties + (value == best)
        best = value if value > best else best
        action = rolled(action + 1)
    return best, ties


@inline
def maximiser(values: Floats, best: float, skip: int) -> int:
    """The action of value `best` that follows `skip` others of that value."""
    # A search with an early exit is a branch, which the processor predicts: it starts on the
    # next step while the values are still being summed. A branch-free argmax would make it wait.
    for action in range(len(values)):
        if values[action] == best:
            if skip == 0:
                return action
            skip -= 1
    return 0


@inline
def epsilon_greedy(tally: Any, values: Floats, best: float, ties: int, epsilon: float) -> int:
    """Any action with probability ε, else a maximiser, with ties broken at random."""
    if epsilon > 0.0 and uniform(tally) < epsilon:
        return random_below(tally, len(values))
    return maximiser(values, best, random_below(tally, ties) if ties > 1 else 0)


@inline
def expected_value(values: Floats, best: float, epsilon: float) -> float:
    """Σ π(a) q(a), under the ε-greedy policy."""
    total = 0.0
    for action in range(len(values)):
        total += values[action]
    return (1.0 - epsilon) * best + epsilon * total / len(values)
