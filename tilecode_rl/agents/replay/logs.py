"""Learning from another controller's steps: imitate it first, then improve where the log allows."""

import warnings
from typing import Any

import numpy as np

from tilecode_rl.agents.replay import refitting
from tilecode_rl.agents.replay.buffer import IMITATED, LAST, LOGGED, TERMINAL, Buffer, new_buffer
from tilecode_rl.agents.replay.heads import MEAN, Heads
from tilecode_rl.agents.replay.rows import Rows
from tilecode_rl.agents.replay.rule import FIRST_FIT, ReplayRule
from tilecode_rl.agents.replay.state import Replay
from tilecode_rl.agents.replay.steps import MAX_REWARD, SPARE_ROWS
from tilecode_rl.agents.replay.tilings import FARTHEST, Tilings
from tilecode_rl.data.pairing import Demonstrations

PASSES = 60  # Of replay over the log.
MARGIN = 0.02  # How much better a logged choice looks at first, in the table's unit.
CHOICE_ANCHOR = 0.1  # A logged choice's gain at each replay, as a share of a typical TD error.
NARROWNESS_ANCHOR = 0.3
_IMITATION_PASSES = 6
_UPDATES = 2**17, 2**24  # A small log is replayed more often, and a large one less.


def warn_of_missing_rewards(demos: Demonstrations) -> None:
    if demos.rewards is not None and (count := np.count_nonzero(~np.isfinite(demos.rewards))):
        warnings.warn(
            f"{count:,} logged step(s) have no reward that could be read, and are only imitated. "
            "Correct those rewards to learn from them.",
            stacklevel=3,
        )


def log_rows(demos: Demonstrations, heads: Heads, n_masked: int) -> Buffer:
    """Demonstrations that fit the spaces, as rows of a buffer."""
    seen, following = demos.observations, demos.next_observations
    terminated, rewards = demos.terminated, demos.rewards
    usable = np.zeros(len(seen), bool)
    if rewards is not None:
        usable = terminated | np.isfinite(following).all(axis=1)
        if np.abs(rewards).max() >= MAX_REWARD:
            raise ValueError(f"Rewards must lie within ±{MAX_REWARD:g}. Correct or scale them.")
    # A step needs a further row for its outcome, unless that is the next step's observation.
    goes_on = np.append((following[:-1] == seen[1:]).all(axis=1), False) & ~terminated
    ends = usable & ~goes_on
    places = np.arange(len(seen)) + np.cumsum(ends) - ends
    rows = new_buffer(len(seen) + int(ends.sum()), seen.shape[1], len(heads), n_masked)
    rows.points[places], rows.kinds[places] = seen, np.where(usable, LOGGED, IMITATED)
    rows.actions[places] = heads.from_env(demos.actions, len(seen))
    rows.rewards[places] = 0.0 if rewards is None else np.where(usable, rewards, 0.0)
    rows.points[places[ends] + 1] = np.where(terminated[:, None], seen, following)[ends]
    rows.kinds[places[ends] + 1] = np.where(terminated[ends], TERMINAL, LAST)
    rows.points.clip(-FARTHEST, FARTHEST, out=rows.points)
    return rows


def appended(rule: ReplayRule, state: Replay, rows: Buffer, cap: int) -> tuple[Replay, int]:
    """The state with these rows after its own, not yet tiled, and the first of them."""
    if (count := len(rows.kinds)) > (most := cap - SPARE_ROWS - 1):
        warnings.warn(
            f"The log needs {count:,} rows, and the buffer holds {cap:,}, so only its newest part "
            "is learned from. Pass a larger buffer_size.",
            stacklevel=3,
        )
        rows, count = Buffer._make(array[-most:] for array in rows), most
    state = rule.with_room(state, count + SPARE_ROWS + 1)
    state = state._replace(counters=state.counters.copy())
    counters = state.counters[0]
    first = int(counters["rows"])
    for array, added in zip(list[Any](state.buffer)[:-1], rows[:-1], strict=True):
        array[first : first + count] = added
    is_final = np.append(rows.kinds[1:] == TERMINAL, False)
    for name, rewards in (("reward", rows.rewards[~is_final]), ("final", rows.rewards[is_final])):
        counters[f"least_{name}"] = rewards.min(initial=counters[f"least_{name}"])
        counters[f"most_{name}"] = rewards.max(initial=counters[f"most_{name}"])
    counters["rows"] += count
    counters["seen"] += np.count_nonzero(rows.kinds == LOGGED)
    return state, first


def learn_log(rule: ReplayRule, state: Replay, first: int) -> tuple[Replay, Tilings]:
    """Start afresh from the whole buffer, by imitating the rows from `first` on."""
    heads, counters, buffer = rule.heads, state.counters[0], state.buffer
    rng, count = np.random.default_rng(counters["random"]), int(counters["rows"])
    tilings = rule.fitted(state, 0)
    state = refitting.retiled(state, tilings)
    acted = first + np.flatnonzero(buffer.kinds[first:count] < LAST)
    targets = _imitation(heads, buffer.actions[:count])
    refitting.change_unit(state, heads, np.zeros_like(targets), 0)
    passes = int(np.clip(_UPDATES[0] // len(acted), _IMITATION_PASSES, 10 * _IMITATION_PASSES))
    refitting.fit_sums(state, targets, acted, passes, rng)
    counters = state.counters[0]
    counters["anchor"] = CHOICE_ANCHOR
    if heads.continuous:
        # Random play has a variance of 1/3, and anchors nothing. The narrower, the firmer.
        variance = np.mean((refitting.greedy_sums(state) - targets)[acted] ** 2, axis=0).sum()
        narrowness = len(heads) / (3 * max(variance, 1e-6)) - 1
        counters["anchor"] = max(NARROWNESS_ANCHOR * narrowness, 1e-3)
    counters["fit_at"] = max(2 * counters["seen"], FIRST_FIT)
    if counters["unit"]:
        refitting.relearn(state, int(np.clip(PASSES * count, *_UPDATES)))
    return state, tilings


def _imitation(heads: Heads, actions: Rows) -> Rows:
    """Sums for which these actions are the greedy ones."""
    targets = np.zeros((len(actions), heads.width), np.float32)
    if heads.continuous:
        targets[:, heads.firsts[:-1] + MEAN] = actions
    else:
        targets[:, 1 : heads.firsts[-1]] = -MARGIN
        np.put_along_axis(targets, heads.firsts[:-1] + actions.astype(np.int64), 0.0, axis=1)
    return targets
