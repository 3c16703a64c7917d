"""Gymnasium observations as flat points, for the wrappers and the agents alike."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from tilecode_rl._numba.jit import Floats
from tilecode_rl.tiling.axes import MAX_DIMENSIONS, UNBOUNDED, Axis, read_numbers, read_positions

MAX_JOINT_DIMENSIONS = 64
LEAVES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)

# A features extractor sees a space and no environment, so a stock one is known by its bounds.
_CART_POLE = np.array([4.8, np.inf, 24 * math.pi / 180, np.inf], np.float32)
_WORKING_RANGES = [(_CART_POLE, np.array([2.5, 3.5, 0.27, 3.5]))]


class FlatSpace:
    """Reads a space's observations as points: its parts in order, each flattened."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        self.space = space
        self.leaves = list(leaves_of(space))
        self.width = sum(math.prod(leaf.shape) for _, leaf in self.leaves)
        if not self.width:
            raise ValueError(f"The observation space {space} is empty. Give it a part to tile.")
        if self.width > MAX_DIMENSIONS:
            raise _too_wide(self.width, MAX_DIMENSIONS)
        self.is_vector = isinstance(space, LEAVES) and space.shape == (self.width,)

    @property
    def discrete(self) -> list[int]:
        """The positions that hold whole numbers."""
        flags = [np.full(leaf.shape, not isinstance(leaf, spaces.Box)) for _, leaf in self.leaves]
        return np.flatnonzero(np.concatenate(flags, axis=None)).tolist()

    @property
    def is_whole(self) -> Any:
        """For each position, whether it is discrete or in a Box of integers."""
        flags = [np.full(leaf.shape, leaf.dtype.kind != "f") for _, leaf in self.leaves]
        return np.concatenate(flags, axis=None)

    @property
    def names(self) -> list[str]:
        """Each position's name: its keys in a Dict, or else "obs" and its number."""
        names: list[str] = []
        for path, leaf in self.leaves:
            key = ".".join(map(str, path)) if any(isinstance(p, str) for p in path) else ""
            size = math.prod(leaf.shape)
            own = [key] if size == 1 else [f"{key}[{j}]" for j in range(size)]
            names += own if key else [f"obs {len(names) + j}" for j in range(size)]
        return names

    def bounds(self) -> tuple[Floats, Floats]:
        """Each position's bounds, with working ranges for stock environments that lack them."""
        return _joined(_working_bounds(leaf) for _, leaf in self.leaves)

    def declared_bounds(self) -> tuple[Floats, Floats]:
        """Each position's bounds, infinite where the space sets none."""
        return _joined(_bounds(leaf) for _, leaf in self.leaves)

    def flatten(self, observation: Any) -> Floats:
        """One observation as (width,), or a batch of them as (..., width)."""
        if isinstance(self.space, LEAVES):
            return _flatten_leaf(self.space, observation)
        if isinstance(observation, np.ndarray) and observation.shape[-1:] == (self.width,):
            return read_numbers("The observation", observation)
        if not (isinstance(observation, list) and observation):
            return self._join_parts(observation)
        # A list that is not one observation holds one in each entry, even if there are as many
        # entries as parts. Vector environments batch by part, but in a tuple.
        with contextlib.suppress(ValueError):
            if (point := self._join_parts(observation)).ndim == 1:
                return point
        return np.stack([self.flatten(each) for each in observation])

    def unflatten(self, point: Floats) -> Any:
        """One point, as the environment would hand it out."""
        return _take(self.space, iter(point))

    def coder_options(self, low: Any, high: Any, options: Mapping[str, Any]) -> dict[str, Any]:
        """Complete a user's options into the arguments of a `TileCoder` for this space."""
        own_low, own_high = self.bounds()
        named = read_positions("discrete", options.get("discrete", ()), self.width)
        discrete = sorted({*self.discrete, *named})
        if options.get("groups") is None and self.width > MAX_JOINT_DIMENSIONS:
            raise _too_wide(self.width, MAX_JOINT_DIMENSIONS)
        low = _override("low", low, own_low, self.discrete)
        high = _override("high", high, own_high, self.discrete)
        return {**options, "low": low, "high": high, "discrete": discrete}

    def check_covered(self, axes: Iterable[Axis]) -> None:
        """Refuse axes that would merge a discrete part's values, or clip every observation."""
        (lows, highs), discrete = self.bounds(), self.discrete
        for axis in axes:
            low, high = lows[axis.source], highs[axis.source]
            if axis.discrete and axis.source in discrete:
                fits = axis.low <= low and high <= axis.high
            else:
                fits = axis.low <= high and low <= axis.high
            if not (fits or axis.periodic):
                raise ValueError(
                    f"The coder covers ({axis.low:g}, {axis.high:g}) in dimension {axis.source}, "
                    f"but the observation lies in ({low:g}, {high:g}). Make one that fits with "
                    "TileCoder.from_space(env.observation_space)."
                )

    def _join_parts(self, observation: Any) -> Floats:
        parts = [_flatten_leaf(leaf, self._part(observation, path)) for path, leaf in self.leaves]
        if len({part.shape[:-1] for part in parts}) > 1:
            raise ValueError("The observation's parts are batches of unequal length. Match them.")
        return np.concatenate(parts, axis=-1)

    def _part(self, observation: Any, path: tuple[Any, ...]) -> Any:
        space: Any = self.space
        try:
            for key in path:
                if isinstance(space, spaces.Tuple) and len(observation) != len(space):
                    raise IndexError(key)
                space, observation = space[key], observation[key]
        except (TypeError, KeyError, IndexError):
            raise ValueError(
                f"The observation does not have the parts of its space, {self.space}. "
                "Pass it as the environment returned it."
            ) from None
        return observation


def space_to_dict(space: Any) -> dict[str, Any]:
    """Describe a space in JSON's terms."""
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "parts": [[k, space_to_dict(v)] for k, v in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [space_to_dict(part) for part in space]}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    kind = next(leaf.__name__ for leaf in LEAVES if isinstance(space, leaf))
    fields = {"Box": ("low", "high"), "Discrete": ("n", "start")}.get(kind, ("nvec", "start"))
    values = {name: np.asarray(getattr(space, name)).tolist() for name in fields}
    return {"type": kind, "dtype": space.dtype.name, **values}


def space_from_dict(data: Mapping[str, Any]) -> spaces.Space[Any]:
    """Rebuild what `space_to_dict` described."""
    try:
        match data["type"]:
            case "Dict":
                return spaces.Dict([(key, space_from_dict(part)) for key, part in data["parts"]])
            case "Tuple":
                return spaces.Tuple([space_from_dict(part) for part in data["parts"]])
            case "MultiBinary":
                return spaces.MultiBinary(data["n"])
            case "Discrete":
                return spaces.Discrete(data["n"], start=data["start"], dtype=data["dtype"])
            case "MultiDiscrete":
                return spaces.MultiDiscrete(data["nvec"], data["dtype"], start=data["start"])
            case "Box":
                low, high = (np.array(data[name], data["dtype"]) for name in ("low", "high"))
                return spaces.Box(low, high, dtype=data["dtype"])
    except AssertionError as error:
        raise ValueError(f"the space is not valid: {error}") from error
    raise ValueError(f"{data['type']!r} is not a kind of space")


def leaves_of(space: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """The parts of a space, each with its keys, in the order that they are flattened."""
    if isinstance(space, LEAVES):
        yield path, space
    elif isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves_of(part, (*path, key))
    else:
        raise ValueError(
            f"An observation space of type {type(space).__name__} cannot be tiled. Use Box, "
            "Discrete, MultiDiscrete or MultiBinary, or a Tuple or Dict of them."
        )


def _bounds(leaf: Any) -> tuple[Floats, Floats]:
    if isinstance(leaf, spaces.MultiBinary):
        return np.zeros(leaf.shape), np.ones(leaf.shape)
    if not isinstance(leaf, spaces.Box):
        start = np.asarray(leaf.start, np.float64)
        return start, start + (leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec) - 1
    low, high = leaf.low.astype(np.float64), leaf.high.astype(np.float64)
    low = np.where(leaf.bounded_below & (low > -UNBOUNDED), low, -np.inf)
    high = np.where(leaf.bounded_above & (high < UNBOUNDED), high, np.inf)
    return low, np.where(low == high, low + 1, high)  # A constant still needs a range to lie in.


def _working_bounds(leaf: Any) -> tuple[Floats, Floats]:
    if isinstance(leaf, spaces.Box):
        for limit, working in _WORKING_RANGES:
            if np.array_equal(leaf.high, limit) and np.array_equal(leaf.low, -limit):
                return -working, working
    return _bounds(leaf)


def _joined(bounds: Iterator[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    lows, highs = zip(*bounds, strict=True)
    return np.concatenate(lows, axis=None), np.concatenate(highs, axis=None)


def _flatten_leaf(leaf: Any, observation: Any) -> Floats:
    values = read_numbers("The observation", observation)
    batch = values.shape[: values.ndim - len(leaf.shape)]
    if values.shape != (*batch, *leaf.shape):
        raise ValueError(
            f"The observation has shape {values.shape}, but its space has shape {leaf.shape}. "
            "Pass one observation of that shape, or a batch of them."
        )
    return values.reshape(*batch, math.prod(leaf.shape))


def _take(space: Any, numbers: Iterator[float]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _take(part, numbers) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_take(part, numbers) for part in space)
    if isinstance(space, spaces.Discrete):
        return int(next(numbers))
    return np.fromiter(numbers, space.dtype, math.prod(space.shape)).reshape(space.shape)


def _override(name: str, given: Any, own: Floats, discrete: list[int]) -> Floats:
    """`None`, as a whole or as one entry, keeps the space's own bound.

    A lone number passes over the discrete parts, whose values it would merge.
    """
    entries = np.array(given, dtype=object).ravel()
    if np.ndim(given) and len(entries) != len(own):
        raise ValueError(
            f"{name} has {len(entries)} numbers, but the observation has {len(own)}. "
            "Give one per dimension."
        )
    bounds = np.where([entry is None for entry in entries], own, read_numbers(name, entries))
    if not np.ndim(given):
        bounds[discrete] = own[discrete]
    return bounds


def _too_wide(width: int, limit: int) -> ValueError:
    return ValueError(
        f"The observation has {width:,} numbers, too wide to tile: the limit is {limit:,}"
        f"{' without groups' if limit == MAX_JOINT_DIMENSIONS else ''}.\nReduce it to a few "
        "state variables first (an image needs a neural network), or pass groups of a few "
        f"dimensions each, for up to {MAX_DIMENSIONS:,}."
    )
