"""What a control engineer reads from a loop's episodes: travel, stops, offset and overshoot."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.envs.episodes import Steps
from tilecode_rl.runs.assessing.description import Tracked
from tilecode_rl.tiling.spaces import FlatSpace

_AT_STOP = 1e-3  # Within this share of the range, an actuator is at its stop.
_SAMPLED_STEPS, _SEARCHED_SIGNALS = 3000, 64
_HELD = 0.2  # A set point that is held changes in no more than this share of steps.
_WEAK, _STRONG = 0.4, 0.85  # Correlations.
_SHORTEST_HOLD, _SETTLED = 10, 0.2  # Steps, and the last share of a hold that gives its offset.


class Effort(NamedTuple):
    """An entry for each of the action's numbers."""

    travel: Floats  # In an episode.
    changes: Floats  # In an episode.
    largest_move: Floats
    at_low: Floats  # Shares of steps.
    at_high: Floats


class Following(NamedTuple):
    """NaN stands for what the episodes do not show."""

    error: float  # Mean absolute.
    offset: float  # The median size of the error that is left as a set point's hold ends.
    overshoot: float  # The median, as a share of the step.


def effort(episodes: Sequence[Steps], actions: FlatSpace) -> Effort:
    """A command past a stop counts as at the stop."""
    low, high = actions.declared_bounds()
    near = _AT_STOP * np.nan_to_num(high - low, posinf=0)
    acts = [each.actions.clip(low, high) for each in episodes]
    moves = np.abs(np.concatenate([np.diff(each, axis=0) for each in acts]))
    every = np.concatenate(acts)
    return Effort(
        moves.sum(axis=0) / len(acts),
        np.count_nonzero(moves, axis=0) / len(acts),
        moves.max(axis=0, initial=0),
        np.mean(every <= low + near, axis=0),
        np.mean(every >= high - near, axis=0),
    )


def following(episodes: Sequence[Steps], tracked: Tracked) -> Following:
    holds = []  # The errors, for as long as each set point stood.
    for each in episodes:
        target = tracked.target(each.observations)
        errors = each.observations[:, tracked.position] - target
        holds += np.split(errors, np.flatnonzero(np.diff(target)) + 1)
    size = np.abs(np.concatenate(holds)).mean()
    holds = [errors for errors in holds if len(errors) >= _SHORTEST_HOLD]
    offsets = [abs(errors[-round(_SETTLED * len(errors)) :].mean()) for errors in holds]
    # Beside a step that is smaller than the usual error, noise would pass for overshoot.
    overshoots = [_overshoot(errors) for errors in holds if abs(errors[0]) > size]
    return Following(size, *(float(np.median(x)) if x else np.nan for x in (offsets, overshoots)))


def _overshoot(errors: Floats) -> float:
    """A response peaks within three times its rise time. What comes later is a disturbance."""
    past = -errors / errors[0]
    return past[: 3 * np.argmax(past > 0)].max(initial=0)


def find_tracked(episodes: Sequence[Steps]) -> list[Tracked]:
    """Pair measurements with their set points, nearest first, and each only once.

    A held signal is a set point if another follows it, or if the reward falls as that one strays
    to either side. One that keeps moving must show both, and lead. Last comes a column of zeros,
    for an observation that is itself the error.
    """
    before, _, rewards, after = map(np.concatenate, zip(*episodes, strict=True))
    rows = np.random.default_rng(0).permutation(len(rewards))[:_SAMPLED_STEPS]
    rewards, width = _ranks(rewards[rows, None]), min(after.shape[1], _SEARCHED_SIGNALS)
    before, after = (np.pad(x[rows, :width], ((0, 0), (0, 1))) for x in (before, after))
    moves, spreads = after - before, after.std(axis=0)
    is_held = np.mean(moves != 0, axis=0) <= _HELD
    pairs = []
    for source, target in enumerate(after.T[:, :, None]):
        errors, gaps = after - target, before - before[:, [source]]
        size = np.abs(errors).mean(axis=0)
        is_flag = np.isin(target, (0, 1)).all()  # Any small signal is near it, so ask for more.
        enough = _STRONG if is_flag else _WEAK
        follows = (_correlation(after, target) > enough) & (size < spreads[source])
        cost = -_correlation(_ranks(np.abs(errors)), rewards)
        strays = (errors.min(axis=0) < 0) & (errors.max(axis=0) > 0) & (size < 2 * spreads)
        pays = strays & (cost > enough)
        leads = _correlation(moves, -gaps) > _correlation(moves[:, [source]], gaps)
        found = (follows | pays) if is_held[source] else (follows & pays & leads)
        pairs += [
            (source == width, -cost[j] if source == width else size[j] / spreads[j], j, source)
            for j in np.flatnonzero(found & ~is_held).tolist()
        ]
    tracked, used = [], set[int]()
    for is_zero, _, position, source in sorted(pairs):
        if not used & {position, source}:
            tracked.append(Tracked(position, None if is_zero else source))
            used |= {position, source}
    return sorted(tracked, key=lambda each: each.position)


def _ranks(columns: Floats) -> Floats:
    return np.transpose([np.searchsorted(np.sort(each), each) for each in columns.T])


def _correlation(columns: Floats, others: Floats) -> Floats:
    """Of each column with its partner. A constant has none."""
    a, b = columns - columns.mean(axis=0), others - others.mean(axis=0)
    scale = a.std(axis=0) * b.std(axis=0)
    return np.mean(a * b, axis=0) / np.where(scale > 0, scale, np.inf)
