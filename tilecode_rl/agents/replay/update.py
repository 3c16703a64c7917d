"""The replayed update: λ-returns, computed backward along a stretch of the buffer.

    G ← R + γ [λ G + (1 − λ) max Q(S′, ·)]                                 (Peng and Williams, 1996)

The table holds log values: values in units of a typical return, with costs as logarithms (after
Pohlen and others, 2018), so that large errors far from a goal do not drown the values near it.

From the top: each step is kept, a batch of them is replayed, and a sweep updates one row at a time.
"""

import math
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats, in_python, inline, kernel, noinline
from tilecode_rl._numba.rows import add_to_rows, prefetch, sum_rows
from tilecode_rl.agents.engine.draws import scheduled, uniform
from tilecode_rl.agents.engine.learner import BAD_REWARD, OK, Learner, Transition
from tilecode_rl.agents.engine.rule import Hooks
from tilecode_rl.agents.replay.buffer import (
    BATCH,
    IMITATED,
    LAST,
    SPARE_ROWS,
    STEP,
    TERMINAL,
    Replay,
    append,
    state_of,
)
from tilecode_rl.agents.replay.columns import (
    CURVE,
    HIGH,
    LOW,
    MEAN,
    SHARPNESS,
    SLOPE,
    SPAN,
    best_column,
    clipped,
    squash,
)

STRETCH = 128  # Rows replayed in one backward sweep.
DECAY_START = 5000  # Transitions before step sizes and exploration start to fall.
GAP = 0.4  # The share of an action's shortfall that lowers its target (Baird's advantage learning).
LOGGED_LAM = 0.5  # A logged step's λ, as a share of lam.
WIDE_LOG_WEIGHT = 0.1  # A log with less imitation weight has tried most actions in most states.
WIDE_EDGE = 0.7  # Its actions from here on stand for a limit, which it may never hit exactly.
ACTOR_STEP = 0.02  # μ's step size, as a share of alpha.
STEPS_A_HORIZON = 330  # Past `first_gamma`, the horizon grows by one step for each this many.
AVERAGED_SHARE = 0.05  # The greedy policy is the mean over about this share of the experience.
MAX_REWARD = 1e100
_LARGEST = 1e30  # In the table, so that float32 cannot overflow.


@inline
def _begin(learner: Learner, point: Floats) -> None:
    append(learner, point, np.bool_(False))  # type: ignore[arg-type]  # A literal compiles twice.
    state_of(learner).stats[0].repeats_left = 0


@inline
def _observe(learner: Learner, terminated: bool) -> None:
    append(learner, learner.point, terminated)


@inline
def _update(learner: Learner, step: Transition) -> int:
    if not abs(step.reward) < MAX_REWARD:
        learner.episode[0].running = False
        return BAD_REWARD
    row, steps = state_of(learner).stats[0].rows - 2, learner.counters[0].steps + 1
    learner.episode[0].error = _complete(learner, row, step.reward, step.terminated, steps)
    return OK


@inline
def _steps_left(learner: Learner) -> int:
    stats = state_of(learner).stats[0]
    free = len(state_of(learner).buffer.kinds) - stats.rows - SPARE_ROWS
    return max(min(free, stats.fit_at - stats.seen), 0)


HOOKS = Hooks(_update, _begin, _observe, steps_left=_steps_left)


@noinline
def _complete(learner: Learner, row: int, reward: float, terminated: bool, steps: int) -> float:
    """Give a row's action its reward, and learn if that is due. Return the new rows' sum of |δ|."""
    state, options = state_of(learner), learner.options[0]
    stats, errors = state.stats[0], 0.0
    state.buffer.kinds[row], state.buffer.rewards[row] = STEP, reward
    if terminated:
        stats.least_final = min(stats.least_final, reward)
        stats.most_final = max(stats.most_final, reward)
    else:
        stats.least_reward = min(stats.least_reward, reward)
        stats.most_reward = max(stats.most_reward, reward)
    if not stats.unit and abs(reward) > 1 / MAX_REWARD:  # Values have been 0 in any unit.
        stats.unit = abs(reward) / max(1.0 - discount(options, stats), 1e-3)
    stats.seen += 1
    if stats.fresh >= BATCH:
        newest, alpha = stats.rows - 1, _step_size(learner, steps)
        errors = sweep(learner, alpha, max(newest - stats.fresh, 0), newest)
        _replay(learner, alpha, int(stats.fresh * options.replay_ratio))
        stats.fresh = 0
        _average(learner)
    return errors


@inline
def _average(learner: Learner) -> None:
    stats, table, average = state_of(learner).stats[0], learner.weights, state_of(learner).average
    waited, window = stats.seen - stats.averaged_at, AVERAGED_SHARE * stats.seen
    if waited >= min(max(4 * BATCH, window / 5), stats.seen / 4):  # It reads the whole table.
        stats.averaged_at, share = stats.seen, np.float32(min(waited / window, 1.0))
        for i in range(len(table)):
            average[i] += share * (table[i] - average[i])


@noinline
def _replay(learner: Learner, alpha: float, updates: int) -> None:
    """Sweep about this many rows, in stretches that favour the recent ones."""
    rows = state_of(learner).stats[0].rows
    while updates > 0:
        # Ends run past the newest row, and starts before the oldest, so that neither is slighted.
        last = rows - 1 + STRETCH // 2 - int(uniform(learner.counters[0]) ** 2 * rows)
        first, last = max(last - STRETCH, 0), min(last, rows - 1)
        sweep(learner, alpha, first, last)
        updates -= last - first + 1


@noinline
def sweep(learner: Learner, alpha: float, first: int, last: int) -> float:
    """Update rows `last - 1` down to `first`. Return the sum of |δ|, in the rewards' units."""
    state = state_of(learner)
    options, stats, buffer = learner.options[0], state.stats[0], state.buffer
    sums, change, continuous = state.sums, state.change, state.scaling.continuous
    n_active = buffer.tiles.shape[1]
    step = alpha / n_active
    gamma, lam = discount(options, stats), options.lam
    per_unit = 1.0 / stats.unit if stats.unit else 0.0
    # No return lies outside these, so that the maximum's upward bias cannot feed on itself.
    horizon = 1.0 / max(1.0 - gamma, 1e-12)
    lowest = (stats.least_reward * horizon + stats.least_final) * per_unit
    highest = (stats.most_reward * horizon + stats.most_final) * per_unit
    # An imitated policy moves slowly until there is enough experience to judge it by.
    actor_step = (
        step
        * ACTOR_STEP
        * (min(stats.seen / DECAY_START, 1.0) ** 2 if stats.imitation_weight else 1.0)
    )
    # After a narrow log the policy only creeps: no action counts as a limit, to jump to.
    own_edge, logged_edge = (
        (1.0, WIDE_EDGE) if stats.imitation_weight < WIDE_LOG_WEIGHT else (2.0, 2.0)
    )
    following, errors = 0.0, 0.0
    for row in range(last, first - 1, -1):
        kind = buffer.kinds[row]
        if kind == TERMINAL:
            following = 0.0
            continue
        if row > first + 1:  # The buffer is far larger than any cache.
            for t in range(0, n_active, 16):
                prefetch(buffer.tiles, (row - 2) * n_active + t)
        sum_rows(learner.weights, buffer.tiles[row], sums)
        edge = own_edge if kind == STEP else logged_edge
        best, taken = _continuous(state, row, edge) if continuous else _choices(state, row)
        value = min(max(expand(best), lowest), highest)
        if kind == LAST or row == last:
            following = value
            continue
        target, error, better = value, 0.0, False
        if kind != IMITATED:
            target = buffer.rewards[row] * per_unit + gamma * following
            log_value = compress(target)
            error, better = log_value - taken, log_value > best
            stats.error_size += 1e-3 * (abs(error) - stats.error_size)
            errors += abs(error) * (1.0 - min(value, 0.0))
        imitation = 0.0 if kind == STEP else stats.imitation_weight
        share = change[0] = step * error / len(state.scaling.firsts)
        if continuous:
            _change_parabolas(state, row, edge, share, actor_step, better, imitation)
            _change_limits(state, row, edge, share)
        else:
            _change_advantages(state, row, share, step * imitation * stats.error_size)
        add_to_rows(learner.weights, buffer.tiles[row], change)
        # Another controller's later steps say less about what the agent would earn.
        following = value + (lam if kind == STEP else lam * LOGGED_LAM) * (target - value)
    return errors * stats.unit


@inline
def _choices(state: Replay, row: int) -> tuple[float, float]:
    """Q of the best action, and of the one taken as advantage learning raises it."""
    sums, firsts, buffer = state.sums, state.scaling.firsts, state.buffer
    best = taken = 1.0 * sums[0]
    for d in range(len(firsts) - 1):
        best += sums[best_column(sums, buffer.allowed[row], firsts[d], firsts[d + 1])]
        taken += sums[firsts[d] + int(buffer.actions[row, d])]
    return best, taken + GAP * (best - taken)


@inline
def _change_advantages(state: Replay, row: int, share: float, pull: float) -> None:
    """A logged action also gains on the greedy one, as in conservative Q-learning."""
    sums, change, firsts = state.sums, state.change, state.scaling.firsts
    for column in range(1, len(change)):
        change[column] = 0.0
    for d in range(len(firsts) - 1):
        change[firsts[d] + int(state.buffer.actions[row, d])] = share + pull
        if pull:
            change[best_column(sums, state.buffer.allowed[row], firsts[d], firsts[d + 1])] -= pull


@inline
def _continuous(state: Replay, row: int, edge: float) -> tuple[float, float]:
    """The same for a Box. Advantage learning widens the gaps between μ and the limits alone."""
    sums, actions = state.sums, state.buffer.actions
    best = taken = 1.0 * sums[0]
    for d in range(actions.shape[1]):
        at, action, own = 1 + SPAN * d, actions[row, d], 0.0
        if abs(action) < edge:
            w = squash(action - clipped(sums[at + MEAN]))
            taken += sums[at + SLOPE] * w + sums[at + CURVE] * w * w
        else:
            own = sums[at + (LOW if action < 0.0 else HIGH)]
        gain = max(sums[at + LOW], sums[at + HIGH], 0.0)
        best, taken = best + gain, taken + own + GAP * (gain - own)
    return best, taken


@inline
def _change_limits(state: Replay, row: int, edge: float, share: float) -> None:
    """As for a choice among μ and the limits, where μ's own advantage is kept as a part of V.

    So what μ loses, the limits gain on it, until they are tried.
    """
    change, actions = state.change, state.buffer.actions
    for d in range(actions.shape[1]):
        at, action = 1 + SPAN * d, actions[row, d]
        own = share * (abs(action) < edge <= 1.0)
        change[0] += own
        change[at + LOW] = share * (action <= -edge) - own
        change[at + HIGH] = share * (action >= edge) - own


@inline
def _change_parabolas(
    state: Replay, row: int, edge: float, share: float, step: float, better: bool, imitation: float
) -> None:
    """μ climbs the parabola, and nears an action that was logged or that did better than it.

    These are the deterministic policy gradient (Silver and others, 2014) and CACLA (van Hasselt
    and Wiering, 2007). The slope is measured against the errors' size, so that it has no units.
    """
    sums, change, actions = state.sums, state.change, state.buffer.actions
    noise = 0.7 * state.stats[0].error_size + 1e-30
    for d in range(actions.shape[1]):
        at, inside = 1 + SPAN * d, abs(actions[row, d]) < edge
        slope, curve, mean = sums[at + SLOPE], sums[at + CURVE], sums[at + MEAN]
        w = squash(actions[row, d] - clipped(mean)) * inside
        climb = clipped(slope / (noise + 2.0 * abs(curve))) - 2.0 * (mean - clipped(mean))
        pull = SHARPNESS * (actions[row, d] - mean)
        move = (
            step
            * ((climb + 0.5 * (better and inside) * pull) + imitation * pull)
            / (1.0 + imitation)
        )
        change[at + MEAN] = move
        change[at + CURVE] = 0.5 * share * w * w
        # The slope is that at μ, so it changes as μ moves along the parabola.
        change[at + SLOPE] = 0.5 * share * w + 2.0 * min(curve, 0.0) * SHARPNESS * move


@inline
def compress(value: float) -> float:
    """From a value, in the table's unit, to its log value."""
    return min(value, _LARGEST) if value >= 0.0 else -math.log(1.0 - value)


@inline
def expand(log_value: float) -> float:
    return log_value if log_value >= 0.0 else 1.0 - math.exp(min(-log_value, 600.0))


def expanded(log_values: Floats) -> Floats:
    """`expand`, for arrays."""
    return np.where(log_values >= 0, log_values, -np.expm1(np.minimum(-log_values, 600.0).clip(0)))


@inline
def decay(line: Any, stats: Any) -> float:
    """The factor on alpha or epsilon. One with no schedule falls as 1 / √experience."""
    is_plain = line["start"] == line["end"]
    return math.sqrt(DECAY_START / max(stats["seen"], DECAY_START)) if is_plain else 1.0


@inline
def discount(options: Any, stats: Any) -> Any:
    """A short horizon is learned sooner, so it grows with experience (François-Lavet, 2015)."""
    earned = 1.0 - STEPS_A_HORIZON / max(stats["seen"], 1)
    return min(max(earned, options["first_gamma"]), options["gamma"])


def current_gamma(learner: Learner) -> float:
    return float(in_python(discount)(learner.options[0], learner.state.stats[0]))


@inline
def _step_size(learner: Learner, steps: int) -> float:
    line = learner.options[0].alpha
    return scheduled(line, steps) * decay(line, state_of(learner).stats[0])


@kernel
def replay_rows(learner: Learner, updates: int) -> None:
    _replay(learner, _step_size(learner, learner.counters[0].steps), updates)


@kernel
def append_row(learner: Learner, point: Floats, terminal: bool) -> None:
    append(learner, point, terminal)


@kernel
def complete_row(learner: Learner, row: int, reward: float, terminated: bool) -> None:
    _complete(learner, row, reward, terminated, learner.counters[0].steps)
