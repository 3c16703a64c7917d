"""Optimism about what has seldom been tried, which leads to rewards that chance would not find.

A bonus that falls as 1 / visits is added to values wherever they are maximised: in acting, and in
the targets of replay. So the table learns the way to what is new, until that grows familiar.
"""

import numpy as np

from tilecode_rl._numba.jit import inline
from tilecode_rl._numba.rows import Rows
from tilecode_rl.agents.replay.buffer import COUNTED, Replay

# One visit divides the bonus by about this. Where outcomes are certain, one tells all.
_FADING, _BOX_FADING, _EXACT_FADING = 100.0, 10.0, 10_000.0


@inline
def add_bonuses(state: Replay, row: int, sums: Rows) -> None:
    """Add each choice's bonus to its advantage, or for a Box the state's to V."""
    stats, scaling, tiles = state.stats[0], state.scaling, state.buffer.tiles[row, :COUNTED]
    first, stop = (0, 1) if scaling.continuous else (1, scaling.firsts[-1])
    size = stats.bonus / len(tiles) / (1 if scaling.continuous else len(scaling.firsts) - 1)
    fading = np.float32(
        _BOX_FADING if scaling.continuous else _EXACT_FADING if stats.is_exact else _FADING
    )
    one, fewest = np.float32(1), np.float32(scaling.continuous)  # A state in the buffer was met.
    for column in range(first, stop):
        novelty = np.float32(0)
        for tile in tiles:
            novelty += one / (one + fading * max(state.visits[np.uint64(tile + column)], fewest))
        sums[column] += size * novelty
