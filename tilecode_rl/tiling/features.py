"""The coder behind features that go to other people's learners: its default size and limits."""

from collections.abc import Mapping
from typing import Any

from gymnasium.spaces import Space

from tilecode_rl.tiling.coder import TileCoder, coder_for
from tilecode_rl.tiling.defaults import DEFAULT_FEATURES, DEFAULT_TILES, HASHED_TILES
from tilecode_rl.tiling.layout import MAX_FEATURES

MAX_DENSE_FEATURES = 2**24
MAX_DENSE_BATCH = 2**27
_SIZE_OPTIONS = ("n_tilings", "n_tiles", "edges", "hash_size")


def feature_coder(space: Space[Any], coder: Any, options: Mapping[str, Any]) -> TileCoder:
    """Like `coder_for`, but small enough for a network's input unless the user chose a size."""
    if isinstance(coder, Mapping):
        coder = TileCoder.from_dict(coder)
    if coder is not None or any(options.get(name) is not None for name in _SIZE_OPTIONS):
        return coder_for(space, coder, options)

    def sized(n_tiles: int, hash_size: int | None) -> TileCoder:
        return coder_for(space, None, {**options, "n_tiles": n_tiles, "hash_size": hash_size})

    for n_tiles in range(DEFAULT_TILES, 1, -1):
        # The largest hash_size measures a table without refusing one that is too big.
        if sized(n_tiles, MAX_FEATURES).n_features <= DEFAULT_FEATURES:
            return sized(n_tiles, None)
    return sized(HASHED_TILES, DEFAULT_FEATURES)


def check_dense_size(coder: TileCoder, batch: int, cure: str) -> None:
    """Refuse dense rows, `batch` at a time, that would not fit in memory."""
    limit = min(MAX_DENSE_FEATURES, MAX_DENSE_BATCH // batch)
    if coder.n_features > limit:
        raise ValueError(
            f"Dense output of {coder.n_features:,} features would take "
            f"{4 * coder.n_features / 2**20:,.0f} MiB an observation, too big for memory: the "
            f"limit is {limit:,} features{f' in batches of {batch}' if batch > 1 else ''}.\n{cure}"
        )
