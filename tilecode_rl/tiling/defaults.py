"""Every choice of a default tiling. Saved models and seeded results rest on these numbers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tilecode_rl.tiling.axes import Axis


class Mix(NamedTuple):
    """The ranges from which each fitted tiling is drawn."""

    dimensions: tuple[int, int]
    tiles: tuple[float, float]  # Along each of four dimensions. More dimensions get fewer.
    counts: tuple[int, ...]  # That is rounded to one of these, as each costs the kernel an axis.


# A coder made from bounds.
DEFAULT_TILES = 8
DEFAULT_TABLE = 2**21  # The default number of tiles falls until the table is no larger.

# An agent with no preset. Past this many dimensions even two tiles an axis outgrow memory, so its
# table is hashed.
WIDE = 8
GENERAL_HASH_SIZE = 2**21

# Features for other people's learners. A network saved by Stable-Baselines3 is rebuilt from these.
DEFAULT_FEATURES = 8192
HASHED_TILES = 3

# A coder fitted to data.
FITTED_TILINGS = 128
FITTED_HASH_SIZE = 2**19
FITTED = Mix((2, 8), (2.0, 10.0), (2, 3, 4, 6, 8, 12, 16))
# Where half of the tilings lie on mixtures of the dimensions, each needs fewer of them.
UNMIXED, MIXED = Mix((1, 5), (2.0, 10.0), (3, 6, 12)), Mix((1, 3), (1.5, 8.0), (2, 4, 10))


def default_tilings(n_shifted: int) -> int:
    """The least power of two that is at least four times a group's continuous dimensions."""
    return 1 << (4 * n_shifted - 1).bit_length() if n_shifted else 1


def default_tiles(
    axes: Sequence[Axis], groups: Sequence[Sequence[int]], n_tilings: Sequence[int]
) -> int:
    """The most tiles an axis, from 2 to `DEFAULT_TILES`, that keep the table small."""

    def table_size(n: int) -> int:
        cells = [axis.n_tiles or n + (not axis.periodic) for axis in axes]
        sizes = (math.prod(cells[j] for j in group) for group in groups)
        return sum(count * size for count, size in zip(n_tilings, sizes, strict=True))

    return next((n for n in range(DEFAULT_TILES, 2, -1) if table_size(n) <= DEFAULT_TABLE), 2)
