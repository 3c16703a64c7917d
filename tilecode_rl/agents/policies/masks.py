"""Action masks, for kernels. numba compiles these away for a learner whose mask is None."""

from tilecode_rl._numba.jit import inline
from tilecode_rl.agents.learner import Mask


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
    action = 0
    while action < len(mask.allowed) and not _is_given(mask, action):
        action += 1
    return action < len(mask.allowed) or len(mask.allowed) == 0


@inline
def accept(mask: Mask | None) -> None:
    """Make the environment's mask the one in force."""
    if mask is not None:
        for action in range(len(mask.allowed)):
            mask.allowed[action] = _is_given(mask, action)


@inline
def _is_given(mask: Mask, action: int) -> bool:
    given = True
    for dimension in range(mask.entries.shape[1]):
        given &= mask.given[mask.entries[action, dimension]] != 0.0
    return given
