"""A log as evenly spaced rows, in unbroken stretches that each have a past."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.data.episodes import Mask
from tilecode_rl.data.log import Log
from tilecode_rl.data.names import Role
from tilecode_rl.data.pairing import Demonstrations
from tilecode_rl.data.times import is_regular

MOST_ROWS, LONGEST_LAG = 50_000, 300
ZERO, REWARD = -1, -2  # The last two columns.
_MOST_NUMBERS = 300_000
_PIECE = 2500  # A longer log is cut into pieces of this many rows, and some are left out.
_BRIDGED = 5  # A gap of up to this many steps is interpolated, to be replayed but not fitted.
_SHORTEST_LAGS = 4


class Stretch(NamedTuple):
    """Consecutive rows. The first one's action and reward are unknown."""

    rows: Floats
    is_read: Mask
    begins_episode: bool = False
    is_terminal: bool = False


class TimeSeries(NamedTuple):
    """A row holds an action, the observation that it led to, its reward, and a 0.

    Attributes:
        spans: (stretch, 2): its first row and its last. `depth` rows of rest come before each.
        is_fitted: Whether a row, and the few before it, were really logged.
        terminals: The rows that ended an episode for good.
        is_episodic: Whether every stretch begins an episode.
    """

    rows: Floats
    spans: Ints
    is_fitted: Mask
    terminals: Ints
    depth: int
    n_actions: int
    is_episodic: bool

    @property
    def width(self) -> int:
        return self.rows.shape[-1]

    @property
    def steps(self) -> Ints:
        """The rows that an action led to."""
        return np.concatenate([np.arange(first, last) + 1 for first, last in self.spans])

    def tap(self, column: int, lag: int = 0) -> int:
        """Where a signal lies, in numbers from the start of the row that is predicted."""
        return column % self.width - lag * self.width

    def read(self, tap: int, at: Ints) -> Floats:
        return self.rows.ravel()[at * self.width + tap]

    def split(self) -> tuple[Ints, Ints]:
        """Spans for a search, and a third that is held out, from all through the log."""
        total = np.ptp(self.spans, axis=1).sum()
        chunk = total / (9 if total >= 9000 else 3)
        cuts = (np.linspace(a, b, math.ceil((b - a) / chunk) + 1) for a, b in self.spans)
        pieces = np.vstack([np.column_stack([x[:-1], x[1:]]) for x in cuts]).astype(np.int64)
        lengths = np.ptp(pieces, axis=1)
        is_held = (lengths.cumsum() - lengths / 2) // chunk % 3 == 2
        return pieces[~is_held], pieces[is_held]


def stretches_of_log(log: Log) -> tuple[list[Stretch], float | None, list[str]]:
    """Also the time of a step, if there is a clock, and what was assumed on the way."""
    is_wild, starts, notes = _spikes(log.observations), log.starts, []
    if is_wild.any():
        notes.append(f"{is_wild.sum():,} row(s) with a wild reading were left out.")
    if starts is None or starts.sum() < 2:
        starts = _restarts(log.observations) & ~is_wild
        if starts.any():
            notes.append(
                f"A signal leaps just as a set point moves, {starts.sum():,} time(s), first at "
                f"{log.locate(int(starts.argmax()))}. Each was taken for the start of a new run."
            )
            starts[0] = True
    is_action = np.isfinite(log.actions).all(axis=1)
    is_seen = np.isfinite(log.observations).all(axis=1) & ~is_wild
    clock, tick = np.arange(len(is_seen), dtype=float), None
    if log.seconds is not None and np.nanmedian(ticks := np.diff(log.seconds)) > 0:
        clock = log.seconds / (tick := float(np.nanmedian(ticks)))
    kept = np.flatnonzero(is_seen & (is_action | log.final) & np.isfinite(clock))
    gaps, breaks = np.diff(clock[kept]), np.cumsum(~log.continues)[kept]
    if len(gaps) and (is_regular(gaps) or np.mean(np.abs(gaps - 1) < 0.25) > 0.8):
        gaps = gaps.round()
    episodes = starts.cumsum()[kept]
    is_lost = (np.diff(breaks) > 0) | (np.diff(kept) > 1)
    ends = (np.diff(episodes) > 0) | (gaps < 0) | (is_lost & (gaps > _BRIDGED))
    rewards = log.outcomes.get(Role.REWARD, np.zeros(len(clock)))
    times, stretches = np.append(0, gaps.cumsum()), []
    for part in np.split(np.arange(len(kept)), np.flatnonzero(ends) + 1):
        if len(part) < 2:
            continue
        own, at = times[part] - times[part[0]], kept[part]
        grid = np.arange(int(own[-1]) + 1)
        seen = [np.interp(grid, own, column) for column in log.observations[at].T]
        latest = own.searchsorted(grid + 1e-6) - 1
        acted = at[np.append(0, latest[:-1])]
        is_read = (own[latest] > grid - 0.5) | ~np.append(is_lost, False)[part[latest]]
        rows = np.column_stack([log.actions[acted], *seen, rewards[acted], 0 * grid])
        stretches.append(Stretch(rows, is_read & np.isfinite(rewards[acted]), bool(starts[at[0]])))
    return stretches, tick, notes


def stretches_of_steps(steps: Demonstrations) -> list[Stretch]:
    """From played episodes, in which only a final observation may be unknown."""
    assert steps.episode_starts is not None and steps.rewards is not None
    count, stretches = len(steps), []
    parts = steps.actions.reshape(count, -1), steps.next_observations, steps.rewards
    rows = np.column_stack([*parts, np.zeros(count)])
    for at in np.split(np.arange(count), np.flatnonzero(steps.episode_starts)[1:]):
        own = rows[[at[0], *at]]
        own[0, parts[0].shape[1] : REWARD] = steps.observations[at[0]]
        is_read = np.isfinite(own).all(axis=1)
        guess = 2 * own[-2] - own[max(len(own) - 3, 0)]
        own[-1] = np.where(np.isnan(own[-1]), guess, own[-1])
        stretches.append(Stretch(own, is_read, True, steps.terminated[at[-1]]))
    return stretches


def join_stretches(stretches: Sequence[Stretch], n_actions: int) -> TimeSeries:
    """Before its first row, a stretch is taken to have been at rest."""
    stretches = _within_limit([each for each in stretches if len(each.rows) > 1], n_actions)
    lengths = np.array([len(each.rows) for each in stretches])
    typical = np.average(lengths, weights=lengths)
    depth = int(np.clip(min(typical / 4, 2 * lengths.mean()), _SHORTEST_LAGS, LONGEST_LAG))
    later = np.vstack([each.rows[len(each.rows) // 2 :] for each in stretches])[:, :REWARD]
    centre, low, high = later.mean(axis=0), later.min(axis=0), later.max(axis=0)
    actions, seen = np.hsplit(later - centre, [n_actions])
    seen *= (np.diff(seen, axis=0) != 0).mean(axis=0) > 0.2  # A set point is no state.
    holding = np.linalg.lstsq(seen, actions, rcond=1e-6)[0]  # The action that holds a state.
    rows, is_fitted = [], []
    for each in stretches:
        rest, is_read = each.rows[0].copy(), each.is_read.copy()
        if each.begins_episode:
            rest[:n_actions] = centre[:n_actions] + (rest[:REWARD] - centre)[n_actions:] @ holding
            rest[:n_actions] = rest[:n_actions].clip(low[:n_actions], high[:n_actions])
        is_read[0] = each.begins_episode
        is_read = ndimage.minimum_filter1d(is_read, 3, origin=1, mode="nearest")
        rows += [np.tile(rest, (depth + 1, 1)), each.rows[1:]]
        is_fitted += [np.zeros(depth + 1, bool), is_read[1:]]
    lasts = np.cumsum(lengths + depth) - 1
    return TimeSeries(
        np.nan_to_num(np.vstack(rows)),
        np.column_stack([lasts - lengths + 1, lasts]),
        np.concatenate(is_fitted),
        lasts[[each.is_terminal for each in stretches]],
        depth,
        n_actions,
        all(each.begins_episode for each in stretches),
    )


def _within_limit(stretches: list[Stretch], n_actions: int) -> list[Stretch]:
    """Half are the pieces in which each action moves most, and half are evenly spread."""
    most = min(MOST_ROWS, _MOST_NUMBERS // (stretches[0].rows.shape[1] + REWARD))
    if sum(len(each.rows) for each in stretches) <= most:
        return stretches
    pieces = [
        Stretch(x.rows[i : i + _PIECE], x.is_read[i : i + _PIECE], x.begins_episode and not i)
        for x in stretches
        for i in range(0, len(x.rows) - 1, _PIECE)
    ]
    count = int(most / 2 / np.mean([len(each.rows) for each in pieces]))
    spreads = np.array([each.rows[:, :n_actions].std(axis=0) for each in pieces])
    liveliest = np.argsort(-spreads, axis=0).ravel()[:count]
    even = np.linspace(0, len(pieces) - 1, count).astype(int)
    return [pieces[i] for i in np.union1d(liveliest, even)]


def _restarts(values: Floats) -> Mask:
    """Where runs were joined with no mark. No plant answers a set point within the same row."""
    moves = np.nan_to_num(np.abs(np.diff(values, axis=0, prepend=values[:1])))
    is_held = (moves > 0).mean(axis=0) < 0.05
    leaps = (moves > 4 * np.quantile(moves, 0.97, axis=0))[:, ~is_held].any(axis=1)
    found = leaps & moves[:, is_held].any(axis=1)
    return found & (found.sum() > 2)


def _spikes(values: Floats) -> Mask:
    """Rows with a reading that leaps far out and back, such as a failed sensor's -9999."""
    found = np.zeros(len(values), bool)
    for column in values.T:
        own = column[is_read := np.isfinite(column)]
        leaps = np.abs(own - (smooth := ndimage.median_filter(own, 7, mode="mirror")))
        far = max(10 * np.quantile(leaps, 0.95), np.ptp(np.quantile(smooth, [0.01, 0.99])))
        found[is_read] |= (leaps > far) & (far > 0)
    return found
