"""Tell arrays of (steps, environments, ...) from those of (episodes, steps, ...)."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tilecode_rl.data.episodes import Array, Mask
from tilecode_rl.data.log import Note
from tilecode_rl.data.names import ENDINGS, Role

_SMOOTH = 0.7  # Along time, neighbours differ by less than this share of what distant rows do.


def by_environment(
    source: str, groups: Mapping[Role, Sequence[str]], fetch: Callable[[str], Any]
) -> tuple[Callable[[str], Any], list[Note]]:
    """`fetch` itself; or, for a vector buffer, one that gives each key as a list of episodes."""
    obs, acts = (_regular(fetch(groups[role][0])) for role in (Role.OBSERVATION, Role.ACTION))
    shape = acts.shape[:2]
    if obs.ndim < 3 or len(shape) < 2 or obs.shape[:2] != shape or min(shape) < 2:
        return fetch, []

    def grid(key: str) -> Array:
        values = _regular(fetch(key))
        return values.reshape(shape) if values.size == np.prod(shape) else np.zeros(shape)

    flags = [grid(key) == 1 for role in ENDINGS for key in groups.get(role, ())]
    ends = np.any([np.zeros(shape, bool), *flags], axis=0)
    inside, tall = ends[:, :-1].any(), shape[0] > shape[1]
    down, across = _is_smooth(obs), _is_smooth(obs.swapaxes(0, 1))
    if (ends.any() and not inside) or not (tall or (down and not across)) or (across and not down):
        return fetch, []
    axes = f"{source} has arrays of shape ({shape[0]:,}, {shape[1]:,}, ...)"
    if across or not down:
        cure = "If they are (steps, environments, ...), swap their first two axes."
        if inside:
            raise ValueError(
                f"{axes}, which may be (episodes, steps, ...) or not. {cure} Then, or otherwise, "
                "join those two axes into one, and number the runs in a key named episode."
            )
        return fetch, [Note(f"{axes}, which were read as (episodes, steps, ...). {cure}")]

    resets = _resets(ends, [grid(key) for key in groups.get(Role.REWARD, ())])
    keep = ~resets.T
    ends[-1] = True
    episodes = (ends.T.cumsum() - ends.T.ravel())[keep.ravel()]
    borders = np.flatnonzero(np.diff(episodes)) + 1

    def fetch_episodes(key: str) -> Any:
        values = np.asarray(fetch(key))
        if values.shape[:2] != shape:
            return values
        return np.split(values.swapaxes(0, 1)[keep], borders)

    text = f"{axes}, which run smoothly as (steps, environments, ...), and were read so."
    if resets.any():
        text += f" The {resets.sum():,} steps that only reset an environment were left out."
    return fetch_episodes, [Note(text)]


def _regular(data: Any) -> Array:
    """The data as an array of numbers, or an empty one if it is ragged or text."""
    try:
        values = np.asarray(data)
    except ValueError:
        return np.zeros(0)
    return values if values.dtype.kind in "biuf" else np.zeros(0)


def _is_smooth(values: Array) -> bool:
    """Whether the first axis orders the rows as time would."""
    values = np.nan_to_num(values[:1000, :100].astype(np.float64), posinf=0.0, neginf=0.0)
    near = np.abs(np.diff(values, axis=0)).mean(axis=(0, 1))
    shuffled = np.random.default_rng(0).permuted(values, axis=0)
    far = np.abs(np.diff(shuffled, axis=0)).mean(axis=(0, 1))
    return bool(far.any() and (near[far > 0] / far[far > 0]).min() < _SMOOTH)


def _resets(ends: Mask, rewards: list[Array]) -> Mask:
    """By default, Gymnasium spends the step after an ending on the reset, for a reward of 0."""
    after = np.roll(ends, 1, axis=0)
    after[0] = False
    unpaid = np.sum(rewards, axis=0) == 0
    return after & bool(rewards and unpaid[after].all() and unpaid[~after].mean() < 0.5)
