"""The tile coder."""

import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from gymnasium.spaces import Space
from numpy.typing import ArrayLike, NDArray

from tilecode_rl._checks import known_options, one_of, whole_number
from tilecode_rl._numba.jit import Floats, Ints, bind
from tilecode_rl._numba.packed import PassesToNumba
from tilecode_rl.tiling.axes import read_axes, read_bounds, read_groups
from tilecode_rl.tiling.corners import tile_corners
from tilecode_rl.tiling.defaults import FITTED_HASH_SIZE, FITTED_TILINGS
from tilecode_rl.tiling.errors import refusal
from tilecode_rl.tiling.fit import fitted_options
from tilecode_rl.tiling.jitted import JittedCoder
from tilecode_rl.tiling.kernel import fill_indices, fill_positions
from tilecode_rl.tiling.layout import MAX_FEATURES, build_grid, lay_out
from tilecode_rl.tiling.spaces import FlatSpace

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

MAX_DENSE_BYTES = 8 * 2**30

# NumPy's module resolves attributes slowly, and a dtype object skips a conversion.
_Array, _contiguous, _empty = np.ndarray, np.ascontiguousarray, np.empty
_FLOAT, _FLOAT32, _INT = np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.int64)


class TileCoder(PassesToNumba):
    """Offset tilings of a box: each point activates one tile in each tiling.

    A coder is immutable. A point has the same indices in every process and every release.

    >>> coder = TileCoder([0, 0], [1, 1], n_tilings=4, n_tiles=5)
    >>> coder.indices([0.3, 0.9]).tolist()
    [9, 36, 78, 113]

    Args:
        low, high: The range of each dimension.
        n_tilings: One number, or one per group. By default, the least power of two that is at
            least four times the group's continuous dimensions.
        n_tiles: Tiles across the range: one number, one per dimension, or a row of those per
            group. By default 8, and fewer for wide inputs.
        offsets: "asymmetric", "uniform", "spread", or fractions of a tile, (n_active, d).
        wrap: Periodic dimensions, whose period is `high - low`.
        angles: (cosine, sine) positions. Each pair is tiled as one periodic dimension.
        discrete: Whole-number dimensions: one tile a value, never shifted.
        edges: Uneven tile edges, by dimension.
        groups: Subsets of the dimensions, each with tilings of its own.
        hash_size: The most cells that the table may have. `None` means no hashing.
        hashing: "mix", or "modular" for the address modulo the size.
        out_of_range: "clip", "raise", or "extend", which needs `hash_size` and "mix".
    """

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        *,
        n_tilings: int | Sequence[int] | None = None,
        n_tiles: int | Sequence[int] | Sequence[Sequence[int]] | None = None,
        offsets: str | ArrayLike = "asymmetric",
        wrap: Sequence[int] = (),
        angles: Sequence[Sequence[int]] = (),
        discrete: Sequence[int] = (),
        edges: Mapping[int, ArrayLike] | None = None,
        groups: Sequence[Sequence[int]] | None = None,
        hash_size: int | None = None,
        hashing: str = "mix",
        out_of_range: str = "clip",
    ) -> None:
        self._low, self._high = low, high = read_bounds(low, high)
        width = len(low)
        axes = read_axes(low, high, wrap=wrap, angles=angles, discrete=discrete, edges=edges)
        low[~np.isfinite(low)], high[~np.isfinite(high)] = -1.0, 1.0  # An angle's go unchecked.
        members = read_groups(groups, axes, width)
        self.layout = lay_out(
            axes, members, width, n_tilings=n_tilings, n_tiles=n_tiles, offsets=offsets
        )
        self.memory = _read_memory(hash_size, hashing, out_of_range, len(self.layout.offsets))
        self.grid, self._n_features = build_grid(self.layout, width, **self.memory)
        self._shape = (width,)
        self._room = len(self.grid.origins)
        self._spare = self._room - self.n_active
        self._fill = functools.partial(self._first_fill, "_fill")
        self._fill32 = functools.partial(self._first_fill, "_fill32")

    @classmethod
    def from_space(
        cls,
        space: Space[Any],
        *,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        **options: Any,
    ) -> Self:
        """Tile a Gymnasium space, flattened. `low` and `high` override its bounds."""
        known_options(options, CODER_OPTIONS)
        return cls(**FlatSpace(space).coder_options(low, high, options))

    @classmethod
    def from_data(
        cls,
        points: ArrayLike,
        *,
        space: Space[Any] | None = None,
        n_tilings: int = FITTED_TILINGS,
        hash_size: int = FITTED_HASH_SIZE,
        seed: int | None = 0,
    ) -> Self:
        """Fit tilings of many sizes to observations (n, d), whatever their units.

        Tiles are finest where the points are densest. Rows that are not finite are left out.

        >>> points = np.random.default_rng(0).normal([0, 500], [0.01, 100], (1000, 2))
        >>> TileCoder.from_data(points, n_tilings=16).n_active
        16

        Args:
            points: Observations, flattened unless `space` is given.
            space: Their space. Its discrete parts get one tile a value, seen or not.
            n_tilings: The most tilings, in all. Discrete dimensions alone may need fewer.
            hash_size: The most cells that the table may have.
            seed: Draws each tiling's dimensions and offsets.
        """
        flat = None if space is None else FlatSpace(space)
        points = flat.flatten(points) if flat else points
        return cls(**fitted_options(points, flat, n_tilings, seed), hash_size=hash_size)

    @property
    def n_features(self) -> int:
        """The size of the table: every index is below it."""
        return self._n_features

    @property
    def n_active(self) -> int:
        """The number of tilings, and so of a point's active tiles."""
        return self.grid.n_active

    @property
    def low(self) -> Floats:
        """Each dimension's lower bound."""
        return self._low.copy()

    @property
    def high(self) -> Floats:
        """Each dimension's upper bound."""
        return self._high.copy()

    def indices(self, x: ArrayLike) -> Ints:
        """Map points (..., d) to their active tiles (..., n_active); column t is tiling t."""
        return self.find(x)[0]

    def encode(self, x: ArrayLike, *, sparse: bool = False) -> "NDArray[np.float32] | csr_matrix":
        """Map points to float32 multi-hot rows (..., n_features), or to a SciPy CSR matrix."""
        indices = self.indices(x)
        rows = indices.reshape(-1, self.n_active)
        if sparse:
            from scipy.sparse import csr_matrix

            starts = np.arange(0, rows.size + 1, self.n_active)
            parts = np.ones(rows.size, np.float32), rows.ravel(), starts
            return csr_matrix(parts, shape=(len(rows), self.n_features))
        if (size := 4 * len(rows) * self.n_features) > MAX_DENSE_BYTES:
            raise ValueError(
                f"Dense features for {len(rows):,} point(s) would take {size / 2**30:,.0f} GiB. "
                "Pass sparse=True, use indices(), or give the coder a hash_size."
            )
        return multi_hot(indices, self.n_features)

    def tile_bounds(self, x: ArrayLike) -> tuple[Floats, Floats]:
        """The active tiles' lower and upper corners, each (..., n_active, d), in your units.

        An edge tile may reach past the range. A dimension outside a tiling's group spans the
        whole range. Both positions of an angle hold the angle, in radians.
        """
        points = self.read_points(x)
        rows = points.reshape(-1, *self._shape)
        shape = len(rows), len(self.layout.axes)
        cells, fractions = np.empty(shape, np.int64), np.empty(shape)
        if (result := fill_positions(self.grid, rows.copy(), cells, fractions)) < 0:
            raise self.refusal(points, result)
        corners = tile_corners(self.layout, self.grid.width, cells, fractions)
        lower, upper = corners.reshape(2, *points.shape[:-1], self.n_active, *self._shape)
        return lower, upper

    def clipped_share(self, x: ArrayLike) -> float:
        """The share of these points that lie outside the range, and are clipped into it."""
        indices, clipped = self.find(x)
        return clipped / max(indices.size // self.n_active, 1)

    def to_dict(self) -> dict[str, Any]:
        """The resolved settings, offsets included, as plain values that JSON can hold."""
        bounds = {"low": self._low.tolist(), "high": self._high.tolist()}
        return bounds | self.layout.to_dict() | self.memory

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Rebuild the coder that `to_dict` described."""
        if not isinstance(data, Mapping) or not {"low", "high"} <= data.keys():
            raise ValueError("The data lack low or high. Pass what to_dict() returned.")
        known_options(data, CODER_OPTIONS)
        return cls(**data)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TileCoder) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self._shape, self.n_active, self.n_features))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_dict, (self.to_dict(),)

    def __repr__(self) -> str:
        return (
            f"<TileCoder: {self.grid.width} dimension(s), {self.n_active} tiling(s), "
            f"{self.n_features:,} features{', hashed' if len(self.grid.hashed) else ''}>"
        )

    def _numba_fields(self) -> JittedCoder:
        return JittedCoder(self.grid, self.n_active, self.n_features)

    def _first_fill(self, name: str, points: Any, indices: Ints) -> int:
        """Load a kernel on first use. A cached_property would slow every attribute's look-up."""
        fill = bind(fill_indices, self.grid, rest=(_empty(0, points.dtype), _empty(0, _INT)))
        setattr(self, name, fill)
        return fill(points, indices)

    def find(self, x: Any) -> tuple[Ints, int]:
        """The indices, and how many of the points were clipped."""
        # One good point is the hot case. A Python call, or widening Gymnasium's float32, would
        # each cost as much as its kernel.
        narrow = type(x) is _Array and x.dtype is _FLOAT32
        try:
            point = _contiguous(x, _FLOAT32 if narrow else _FLOAT)
        except (TypeError, ValueError, OverflowError):
            return self._find_any(x)
        if point.shape == self._shape:
            indices = _empty(self._room, _INT)
            if (clipped := (self._fill32 if narrow else self._fill)(point, indices)) >= 0:
                return indices[: -self._spare] if self._spare else indices, clipped
        return self._find_any(point)

    def _find_any(self, x: ArrayLike) -> tuple[Ints, int]:
        points = self.read_points(x)
        size = points.size // self.grid.width * self.n_active
        indices = _empty(size + self._spare, _INT)
        if (clipped := self._fill(points.ravel(), indices)) < 0:
            raise self.refusal(points, clipped)
        return indices[:size].reshape(*points.shape[:-1], self.n_active), clipped

    def read_points(self, x: ArrayLike) -> Floats:
        try:
            points = _contiguous(x, _FLOAT)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"Points must hold numbers only, in equal rows ({error}).") from error
        if points.shape != self._shape and points.shape[-1:] != self._shape:
            raise ValueError(
                f"The input has shape {points.shape}, but this coder takes points of shape "
                f"{self._shape}. Pass one such point, or a batch (n, {self.grid.width})."
            )
        return points

    def refusal(self, points: Floats, result: int) -> ValueError:
        row = -1 - result
        point = points.reshape(-1, *self._shape)[row]
        return refusal(self.grid, point, "the point" if points.ndim == 1 else f"row {row}")


CODER_OPTIONS = tuple(inspect.signature(TileCoder).parameters)


def multi_hot(indices: Ints, n_features: int) -> NDArray[np.float32]:
    """Turn indices (..., n_active) into rows of zeros and ones (..., n_features)."""
    if indices.ndim == 1:
        dense = np.zeros(n_features, np.float32)
        dense[indices] = 1.0
        return dense
    dense = np.zeros((*indices.shape[:-1], n_features), np.float32)
    starts = np.arange(0, dense.size, n_features).reshape(*indices.shape[:-1], 1)
    dense.reshape(-1)[indices + starts] = 1.0
    return dense


def coder_for(space: Space[Any], coder: TileCoder | None, options: Mapping[str, Any]) -> TileCoder:
    """A user's own coder, checked against the space, or else one made from the options."""
    if coder is None:
        return TileCoder.from_space(space, **options)
    if not isinstance(coder, TileCoder):
        raise ValueError(f"coder must be a TileCoder, not {type(coder).__name__}.")
    if given := [name for name, value in options.items() if value is not None]:
        raise ValueError(f"Pass either coder= or tiling options ({', '.join(given)}), not both.")
    flat = FlatSpace(space)
    if len(coder.low) != flat.width:
        raise ValueError(
            f"The coder takes {len(coder.low)} number(s), but the observation has {flat.width}. "
            "Make one that fits with TileCoder.from_space(env.observation_space)."
        )
    if coder.memory["out_of_range"] != "extend":
        flat.check_covered(coder.layout.axes)
    return coder


def _read_memory(hash_size: Any, hashing: Any, out_of_range: Any, n_active: int) -> dict[str, Any]:
    one_of("hashing", hashing, ("mix", "modular"))
    one_of("out_of_range", out_of_range, ("clip", "raise", "extend"))
    if hash_size is not None:
        name = "hash_size, with a cell or more for each tiling,"
        hash_size = whole_number(name, hash_size, n_active, MAX_FEATURES)
    if out_of_range == "extend" and (hash_size is None or hashing != "mix"):
        raise ValueError(
            "out_of_range='extend' has endless tiles to store. Pass hash_size, and hashing='mix'."
        )
    return {"hash_size": hash_size, "hashing": hashing, "out_of_range": out_of_range}
