"""Action masks, for kernels. numba compiles these away for a learner whose mask is None."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats, Ints, inline


class Mask(NamedTuple):
    """Which choices the latest state allows. An action is one choice of each of its parts."""

    given: Floats  # the environment's 0s and 1s
    entries: Ints  # (choice, entry): those of `given` that a choice needs
    firsts: Ints  # each part's first choice, and last the number of choices
    allowed: NDArray[np.bool_]  # (choice,)


@inline
def is_allowed(mask: Mask | None, action: int) -> bool:
    if mask is None:
        return True
    return mask.allowed[action]


@inline
def count_allowed(mask: Mask | None, n_actions: int) -> int:
    if mask is None:
        return n_actions
    count = 0
    for action in range(n_actions):
        count += mask.allowed[action]
    return count


@inline
def nth_allowed(mask: Mask | None, skip: int) -> int:
    """The allowed action that follows `skip` others."""
    if mask is None:
        return skip
    for action in range(len(mask.allowed)):
        skip -= mask.allowed[action]
        if skip < 0:
            return action
    return 0


@inline
def allows_any(mask: Mask | None) -> bool:
    """Whether the environment's mask, just given, leaves an action. Nothing is written."""
    if mask is None:
        return True
    allows = True
    for part in range(len(mask.firsts) - 1):
        allows &= _has_choice(mask, part)
    return allows


@inline
def accept(mask: Mask | None) -> None:
    """Put the given mask in force. A part with no choice, as a last state may have, gets all."""
    if mask is not None:
        for part in range(len(mask.firsts) - 1):
            is_free = not _has_choice(mask, part)
            for choice in range(mask.firsts[part], mask.firsts[part + 1]):
                mask.allowed[choice] = is_free or _is_given(mask, choice)


@inline
def _has_choice(mask: Mask, part: int) -> bool:
    choice = mask.firsts[part]
    while choice < mask.firsts[part + 1] and not _is_given(mask, choice):
        choice += 1
    return choice < mask.firsts[part + 1]


@inline
def _is_given(mask: Mask, choice: int) -> bool:
    given = True
    for entry in range(mask.entries.shape[1]):
        given &= mask.given[mask.entries[choice, entry]] != 0.0
    return given
