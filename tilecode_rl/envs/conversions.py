"""What an environment's wrappers do to the plant's observations and actions."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from tilecode_rl._numba.jit import Floats
from tilecode_rl.envs.limits import layers_of
from tilecode_rl.envs.simulators.simulator import SimulatedEnv

# These change neither observations nor actions. Monitor is Stable-Baselines3's.
_NEUTRAL = {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"}
_NEUTRAL |= {"NormalizeReward", "RecordVideo", "RenderCollection", "HumanRendering", "Monitor"}
_FAR = 1e30
_SIZES = np.geomspace(1e-6, 1e6, 49)


class Affine(NamedTuple):
    """`clip(offset + scale * x, low, high)`, for each flat number. No scale is 0."""

    scale: Floats
    offset: Floats
    low: Floats
    high: Floats

    def apply(self, x: Floats) -> Floats:
        return np.clip(self.offset + self.scale * x, self.low, self.high)

    def invert(self, y: Floats) -> Floats:
        return (y - self.offset) / self.scale

    def then(self, later: "Affine") -> "Affine":
        low, high = np.sort(later.apply(np.array([self.low, self.high])), axis=0)
        return Affine(self.scale * later.scale, self.offset * later.scale + later.offset, low, high)


class Conversions(NamedTuple):
    """From the plant's observation to a model's, and from the model's action to the plant's."""

    observation: Affine | None = None
    action: Affine | None = None
    included: tuple[str, ...] = ()  # The wrappers that those two stand for, from the outside in.
    left_out: tuple[str, ...] = ()  # The others that may change observations or actions.
    statistics: tuple[Any, ...] = ()  # Each NormalizeObservation's flat mean, variance and count.

    @classmethod
    def of(cls, env: gym.Env[Any, Any]) -> Self:
        """Inside a wrapper that is left out, so is every other that changes the same thing."""
        maps: dict[str, Affine | None] = {"observation": None, "action": None}
        included, left_out, blocked, own = [], [], set[str](), layers_of(env)
        inner = layers_of(own[-1].original) if isinstance(own[-1], SimulatedEnv) else []
        for layer in own[:-1] + inner[:-1]:
            if not (sides := _sides(layer)):
                continue
            is_stale = layer in inner and isinstance(layer, wrappers.NormalizeObservation)
            affine = None if sides & blocked or is_stale else _affine_of(layer)
            if affine is None:
                left_out.append(type(layer).__name__)
                blocked |= sides
                continue
            included.append(type(layer).__name__)
            (side,) = sides
            if (outer := maps[side]) is not None:
                affine = outer.then(affine) if side == "action" else affine.then(outer)
            maps[side] = affine
        statistics = [
            (each.mean.ravel().tolist(), each.var.ravel().tolist(), float(each.count))
            for each in (layer.obs_rms for layer in normalisers(env))
        ]
        seen, done = maps.values()
        return cls(seen, done, tuple(included), tuple(left_out), tuple(statistics))

    def to_header(self) -> dict[str, Any]:
        maps = {"observation": self.observation, "action": self.action}
        return self._asdict() | {side: x and np.array(x).tolist() for side, x in maps.items()}

    @classmethod
    def from_header(cls, data: Mapping[str, Any], n_observations: int, n_actions: int) -> Self:
        """Check what `to_header` wrote."""
        maps = []
        for side, width in (("observation", n_observations), ("action", n_actions)):
            rows = data[side] and np.array(data[side], np.float64).reshape(4, width)
            maps.append(affine := None if rows is None else Affine(*rows))
            if affine and not _is_sound(affine):
                raise ValueError(f"its wrappers' {side} is not converted by finite numbers")
        names = (tuple(map(str, data[key])) for key in ("included", "left_out"))
        statistics = [
            ([*map(float, mean)], [*map(float, variance)], float(count))
            for mean, variance, count in data["statistics"]
        ]
        return cls._make((*maps, *names, tuple(statistics)))

    def carry_to(self, env: gym.Env[Any, Any]) -> None:
        """Give these statistics to normalisers that have seen nothing, and warn of other units."""
        fresh = [layer.obs_rms for layer in normalisers(env) if layer.obs_rms.count < 1]
        sizes = [len(mean) for mean, _, count in self.statistics if count >= 1]
        if sizes and [each.mean.size for each in fresh] == sizes:
            for each, (mean, variance, count) in zip(fresh, self.statistics, strict=False):
                each.count = count
                each.mean, each.var = np.reshape([mean, variance], (2, *each.mean.shape))
            warnings.warn(
                "The model learned on normalised observations, and this NormalizeObservation had "
                "no statistics, so it was given the model's. In your own loop, act in this "
                "environment: a newly made one would scale observations otherwise.",
                stacklevel=4,
            )
        other = self.of(env)
        for side in ("observation", "action"):
            own, theirs = getattr(self, side), getattr(other, side)
            if not (self.left_out or other.left_out or _alike(own, theirs)):
                warnings.warn(
                    f"The model learned under the wrappers {list(self.included)}, and this "
                    f"environment's, {list(other.included)}, scale the {side} otherwise, so it may "
                    "act badly. Use the wrappers, and the statistics, that it learned with.",
                    stacklevel=4,
                )


def normalisers(env: gym.Env[Any, Any]) -> list[Any]:
    return [each for each in layers_of(env) if isinstance(each, wrappers.NormalizeObservation)]


def _alike(first: Affine | None, second: Affine | None) -> bool:
    """Whether they scale much the same. Running statistics drift a little."""
    (a, b), (c, d) = (each[:2] if each else (1.0, 0.0) for each in (first, second))
    return np.allclose(c, a, rtol=0.1, atol=0) and np.allclose(d - c * b / a, 0, atol=0.1)


def _sides(layer: gym.Env[Any, Any]) -> set[str]:
    """What a wrapper may change."""
    if type(layer).__name__ in _NEUTRAL or isinstance(layer, gym.RewardWrapper):
        return set()
    if isinstance(layer, gym.ObservationWrapper):
        return {"observation"}
    return {"action"} if isinstance(layer, gym.ActionWrapper) else {"observation", "action"}


def _affine_of(layer: Any) -> Affine | None:
    if type(layer) is wrappers.NormalizeObservation:
        scale = 1 / np.sqrt(np.ravel(layer.obs_rms.var).astype(np.float64) + layer.epsilon)
        far = np.full(len(scale), np.inf)
        return Affine(scale, -np.ravel(layer.obs_rms.mean) * scale, -far, far)
    if not type(layer).__module__.startswith("gymnasium."):  # It may keep state, or drive a device.
        return None
    if isinstance(layer, wrappers.TransformObservation):
        return _probed(layer.observation, layer.env.observation_space, layer.observation_space)
    if isinstance(layer, wrappers.TransformAction):
        return _probed(layer.action, layer.action_space, layer.env.action_space)
    return None


def _probed(function: Callable[[Any], Any], given: Any, result: Any) -> Affine | None:
    """The function as an `Affine`, if it is one on numbers of every size and in every mixture."""
    spaces = given, result
    if not all(isinstance(each, gym.spaces.Box) and each.dtype.kind == "f" for each in spaces):
        return None
    ends = np.array([given.low.ravel(), given.high.ravel()], np.float64).clip(-1e9, 1e9)
    sizes = np.concatenate([[-_FAR, _FAR, 0], -_SIZES, _SIZES])
    x = np.vstack([np.outer(sizes, np.ones(given.low.size)), np.linspace(ends[0], ends[1], 33)])
    mixed = np.random.default_rng(0).permuted(x[2:], axis=0)
    with np.errstate(all="ignore"):
        try:
            rows = [function(row.reshape(given.shape).copy()) for row in (*x, *mixed)]
            y, wanted = np.split(np.reshape(rows, (-1, x.shape[1])).astype(np.float64), [len(x)])
        except Exception:  # It is the user's own, and need not take such numbers.
            return None
        low, high = np.where(np.abs(y[:2]) < _FAR**0.5, y[:2], y[:2] * np.inf)
        low, high = np.minimum(low, high), np.maximum(low, high)
        free, j = np.where((low < y) & (y < high), x, np.nan)[2:], np.arange(x.shape[1])
        if wanted.shape != mixed.shape or np.isnan(free).all(axis=0).any():
            return None
        first, last, least = np.nanargmin([free, -free, np.abs(free)], axis=1) + 2
        scale = (y[last, j] - y[first, j]) / (x[last, j] - x[first, j])
        affine = Affine(scale, y[least, j] - scale * x[least, j], low, high)
        allowed = 1e-5 * (np.abs(wanted) + np.abs(affine.offset))
        fits = (np.abs(affine.apply(mixed) - wanted) <= allowed).all()
    return affine if fits and _is_sound(affine) else None


def _is_sound(affine: Affine) -> bool:
    finite = np.isfinite(affine[:2]).all()
    return bool(finite and affine.scale.all() and (affine.low <= affine.high).all())
