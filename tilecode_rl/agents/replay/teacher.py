"""Asking a policy what it would do, without taking a step."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from tilecode_rl._numba.jit import Floats
from tilecode_rl.data.pairing import Demonstrations
from tilecode_rl.envs.binding import EnvBinding
from tilecode_rl.envs.play import as_function
from tilecode_rl.envs.stepping import reset_env

_QUESTIONS = 20_000
_STARTS = 20


def labelled(policy: Any, binding: EnvBinding, seed: int) -> Demonstrations:
    """The policy's actions at random points, which are densest near episodes' starts."""
    act, flat, rng = as_function(policy), binding.flat, np.random.default_rng(seed)
    low, high = flat.bounds()
    starts = np.clip(np.zeros((1, flat.width)), low, high)
    if (env := binding.attached) is not None:
        seeds = rng.integers(2**31, size=_STARTS).tolist()
        starts = np.array([flat.flatten(reset_env(env, each)[0]) for each in seeds])
    # An open side ends a few times the starts' range away, or 10 away where they are all alike.
    reach = np.where(np.ptp(starts, axis=0) > 0, 3 * np.ptp(starts, axis=0), 10.0)
    low = np.where(np.isfinite(low), low, starts.min(axis=0) - reach)
    high = np.where(np.isfinite(high), high, starts.max(axis=0) + reach)
    near, shape = rng.choice(starts, _QUESTIONS), (_QUESTIONS, flat.width)
    points = near + rng.random((_QUESTIONS, 1)) * (rng.uniform(low, high, shape) - near)
    whole = flat.discrete
    points[:, whole] = np.floor(rng.uniform(low[whole], high[whole] + 1, (_QUESTIONS, len(whole))))
    actions = [np.ravel(act(_observation(flat.space, iter(point)))) for point in points]
    return Demonstrations(points, np.array(actions))


def _observation(space: Any, numbers: Iterator[Floats]) -> Any:
    """The next of a flat point's numbers, as the environment would hand them out."""
    if isinstance(space, spaces.Dict):
        return {key: _observation(part, numbers) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_observation(part, numbers) for part in space)
    if isinstance(space, spaces.Discrete):
        return int(next(numbers))
    return np.fromiter(numbers, space.dtype, np.prod(space.shape, dtype=int)).reshape(space.shape)
