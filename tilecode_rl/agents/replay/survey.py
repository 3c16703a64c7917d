"""What the buffer shows of a task: its endings, its horizon, and its rewards' size and luck."""

from typing import Any, NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints, in_python
from tilecode_rl.agents.clock import find_clock, point_names
from tilecode_rl.agents.engine.learner import Learner
from tilecode_rl.agents.luck import PREDICTABLE, foreseen_share
from tilecode_rl.agents.replay.buffer import IMITATED, TERMINAL, Buffer, Replay
from tilecode_rl.agents.replay.columns import SPAN
from tilecode_rl.agents.replay.guide import fitted_guide
from tilecode_rl.agents.replay.tiles import one_thread
from tilecode_rl.agents.replay.values import (
    MAX_REWARD,
    believed_range,
    discount,
    endless,
    horizon_of,
)

# A short horizon is learned sooner, so each step of it is earned by experience (François-Lavet and
# others, 2015).
_STEPS_A_HORIZON, _STEPS_A_SPARSE_HORIZON = 250, 100
_DENSE_HORIZON = 250  # The longest, where rewards are dense.
_TIMED_HORIZON = 100  # In episodes. Where the clock is seen, values need no discount to be finite.
_TIMED_EPISODES = 50  # Before the horizon is one of them.
_ORIGIN, _SMALL_GAP = 0.99, 0.15  # Quantiles: of the rewards, and of their gaps to the first.
_SPARSE = 0.01  # Rewards are sparse if their median lies in this lowest share of their range.
_SLOWEST_PACE = 0.002
_PROBED_TILINGS = 16
_RARE = 0.15  # Once this share of the steps is rewarded, the rewards lead better than a guide.
_GUIDED_STEPS = 100_000
_SEARCHING = 2.0  # The factor on exploration while only effort has been paid for.
_MANY_LEVELS = 4  # The noise of so many dimensions of a Box adds up.
_RECURRENCES = 20  # Steps for each distinct observation, in a task that is small.


class UsualStep(NamedTuple):
    """The mean of the present policy's steps."""

    reward: float = 0.0
    termination: float = 0.0

    def value(self, gamma: float) -> float:
        return self.reward / max(1 - gamma * (1 - self.termination), 1e-6)

    def rediscounted(self, values: Floats, origin: float, old: float, new: float) -> Floats:
        """From one discount to another. Far ahead, a state meets usual steps or `origin`'s reward.

        A plant at its set point stays there, so it must not be charged for others' transients.
        """
        top, new_top = (in_python(endless)(origin, gamma) for gamma in (old, new))
        usual, change = self.value(old), self.value(new) - self.value(old)
        nearness = ((values - usual) / (top - usual)).clip(0, 1) if top > usual else 0.0
        nearness **= 2 if new > old else 1  # Or the noise among usual values would be stretched.
        return values + change + nearness * (new_top - top - change)


@one_thread()
def survey(learner: Learner, first: int) -> UsualStep:
    """Write the measured part of `stats`. The rows from `first` on show the present policy."""
    state, options = learner.state, learner.options[0]
    stats, buffer = state.stats[0], state.filled
    steps, stops = np.flatnonzero(buffer.kinds < IMITATED), np.flatnonzero(buffer.kinds >= IMITATED)
    if not len(steps):
        return UsualStep()
    lengths, is_terminal = np.diff(stops, prepend=-1) - 1, buffer.kinds == TERMINAL
    believed = buffer.rewards.clip(*in_python(believed_range)(stats))
    rewards = np.where(is_terminal[steps + 1], buffer.rewards[steps], believed[steps])
    recent = slice(min(np.searchsorted(steps, first), len(steps) // 2), None)

    clock = find_clock(buffer.points, stops, lengths)
    stats["clock"], stats["sees_clock"] = clock
    is_terminal[stops[lengths == (clock.length or -1)]] = clock.is_seen
    endings = is_terminal[steps + 1]
    stats["terminates"] = endings.any()
    has_tiles = stats["horizon"] or stats["imitation_weight"]  # Before a first fit there is one.
    stats["pace"] = _pace(state, steps, rewards) if has_tiles else 1.0
    stats["horizon"] = _horizon(stats, rewards[recent], lengths.max(), options["patience"])

    gamma = in_python(discount)(options, stats)
    horizon, usual = in_python(horizon_of)(gamma), np.median(rewards)
    origin = np.quantile(rewards[recent], _ORIGIN, method="lower") if gamma < 1 - 1e-6 else 0.0
    gap = _small_gap(rewards[recent], origin) or _small_gap(rewards, origin) or abs(origin)
    may_guide = state.scaling.continuous and not (endings.any() or stats["imitation_weight"])
    size = options["guidance"] * np.ptp(rewards) * max(1 - stats["seen"] / _GUIDED_STEPS, 0)
    stats["charge"] = 0.0
    is_rare = rewards[recent].mean() - usual < _RARE * np.ptp(rewards)
    if may_guide and size and is_rare and _is_sparse(rewards):
        guide = fitted_guide(buffer.points[steps + 1], rewards)
        if guide is not None:
            stats["charge"], state.guide[:] = size, guide
    # Small values are their own logarithms.
    gap *= 1e4 if not options["logarithm"] else 100 if stats["charge"] else 1
    stats["origin"], stats["unit"] = origin, gap * horizon

    # To end an episode is to lose what its further steps would have paid.
    gains = rewards - endings * usual * horizon
    hope = 0.0 if stats["imitation_weight"] else _hope(gains, gap)
    # A plain table searches everywhere, until it has found something that the greedy policy could
    # be drawn away from.
    optimism = 1.0 if stats["is_exact"] and not np.ptp(gains) else options["optimism"]
    stats["bonus"] = hope * optimism * stats["pace"]
    stats["caution"] = 1.0
    if state.scaling.continuous:
        if not endings.any() and _is_effort(buffer.actions[steps], rewards):
            stats["caution"] = _SEARCHING  # Or it would learn to do nothing, and find nothing.
        elif buffer.actions.shape[1] >= _MANY_LEVELS:
            stats["caution"] = options["caution"] ** 2
        elif usual > 0 and endings[recent].any() and not clock.is_seen:
            stats["caution"] = options["caution"]
    return UsualStep(rewards[recent].mean(), endings[recent].mean())


def is_small_and_certain(buffer: Buffer) -> bool:
    """Whether observations keep recurring, and an action has always had one outcome in each."""
    names, steps = point_names(buffer.points), np.flatnonzero(buffer.kinds < IMITATED)
    if len(steps) < _RECURRENCES * len(np.unique(names)):
        return False
    causes = point_names(np.column_stack([names[steps], buffer.actions[steps]]))
    _, firsts, groups = np.unique(causes, return_index=True, return_inverse=True)
    outcomes = np.column_stack([names[steps + 1], buffer.rewards[steps]])
    return np.array_equal(outcomes, outcomes[firsts][groups])


def _horizon(stats: Any, rewards: Floats, longest: int, patience: float) -> float:
    """Up to half the time limit. Longer where rewards come in lumps, or the clock is seen."""
    sizes = np.abs(rewards - np.median(rewards))
    sizes = sizes / (sizes.max() or 1.0)
    wait = np.mean(sizes**2) / np.mean(sizes) ** 2 if sizes.any() else longest
    dense = min(stats["clock"] / 2 or 3 * longest, stats["seen"] / _STEPS_A_HORIZON, _DENSE_HORIZON)
    sparse = min(patience * min(wait, longest), stats["seen"] / _STEPS_A_SPARSE_HORIZON)
    earned = min((stats["seen"] / max(longest, 1) / _TIMED_EPISODES) ** 2, _TIMED_HORIZON)
    return max(dense, sparse, earned * stats["clock"] * stats["sees_clock"])


def _small_gap(rewards: Floats, origin: float) -> float:
    """How far the better rewards fall short of the origin, or else pass it. 0 if none does."""
    sizes = np.abs(rewards - origin)
    if sizes.max() <= 1 / MAX_REWARD:
        return 0.0
    gaps = sizes[rewards < origin] if rewards.min() < origin else sizes[sizes > 0]
    return max(np.quantile(gaps, _SMALL_GAP), 1e-6 * sizes.mean())


def _hope(gains: Floats, gap: float) -> float:
    """Where gains are sparse, their mean, in gaps. Where they are dense, they lead the way."""
    if not (np.ptp(gains) and gap):
        return 1.0
    return max(gains.mean() - np.median(gains), 0) / gap if _is_sparse(gains) else 0.0


def _is_sparse(gains: Floats) -> bool:
    least, usual, most = np.quantile(gains, [_SPARSE, 0.5, 1])
    return bool(usual - least < _SPARSE * (most - usual))


def _is_effort(actions: Any, rewards: Floats) -> bool:
    """Whether the rewards vary, but only with the actions' sizes."""
    terms = np.column_stack([np.ones(len(actions)), actions, np.abs(actions), actions**2])
    left = rewards - terms @ np.linalg.lstsq(terms, rewards)[0]
    return bool(np.ptp(left) < 1e-3 * np.ptp(rewards))


def _pace(state: Replay, steps: Ints, rewards: Floats) -> float:
    """The step size's factor, from how well other steps with its tile and action foretell a reward.

    Short steps average many steps' luck: a rare crash is then neither forgotten nor overrated.
    """
    buffer, n_tilings = state.buffer, state.buffer.tiles.shape[1]
    choices = buffer.actions[steps].astype(float)
    choices = ((choices + 1) * (SPAN - 1) / 2).round() if state.scaling.continuous else choices

    def grouping(k: int) -> Ints:
        tiling, d = k * n_tilings // _PROBED_TILINGS % n_tilings, k % choices.shape[1]
        cells = buffer.tiles[steps, tiling] + choices[:, d].astype(np.int64)
        return cells - cells.min()

    groupings = map(grouping, range(max(_PROBED_TILINGS, choices.shape[1])))
    foreseen = foreseen_share(rewards, groupings)
    return float(np.clip((foreseen / PREDICTABLE) ** 2, _SLOWEST_PACE, 1.0))
