"""Finding that rewards are mostly luck: noise, or rare large costs and gains."""

from collections.abc import Iterable

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints

PREDICTABLE = 0.05  # With less of their variance foreseen, rewards are mostly luck.
_FEW = 3  # So few extreme rewards may be a goal as well as luck.


def foreseen_share(rewards: Floats, groupings: Iterable[Ints]) -> float:
    """How much of their variance the other steps foretell, or 1 where there is no sign of luck.

    Each grouping numbers the steps from 0 by their tile in one tiling, and by their action.
    """
    ordered = np.sort(rewards)
    if len(rewards) <= 2 * _FEW or ordered[_FEW] == ordered[-1 - _FEW]:
        return 1.0
    if ordered[0] == ordered[len(rewards) * 9 // 10]:
        return 1.0  # Rare gains, and nothing else, mark a goal that is hard to hit.
    luck = rewards.clip(ordered[_FEW], ordered[-1 - _FEW])
    luck = (luck - luck.mean()) / np.ptp(luck)
    if luck[1:] @ luck[:-1] > PREDICTABLE**0.5 * (luck @ luck):
        return 1.0  # Each reward foretells the next.
    foretold = np.zeros(len(rewards))
    for cells in groupings:
        foretold += (np.bincount(cells, luck)[cells] - luck) / (np.bincount(cells)[cells] + _FEW)
    return max(foretold @ luck, 0.0) ** 2 / ((foretold @ foretold) * (luck @ luck) or 1.0)
