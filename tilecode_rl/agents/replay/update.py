"""The replayed update: λ-returns, computed backward along a stretch of the buffer.

    G ← R + γ [λ G + (1 − λ) max Q(S′, ·)]                                 (Peng and Williams, 1996)

From the top: a batch is replayed in stretches, and a sweep updates one row at a time.
"""

import math
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import in_python, inline, kernel, noinline
from tilecode_rl._numba.rows import Rows, add_to_rows, prefetch, sum_rows
from tilecode_rl.agents.engine.draws import scheduled, uniform
from tilecode_rl.agents.engine.learner import Learner
from tilecode_rl.agents.replay.buffer import (
    IMITATED,
    LAST,
    STEP,
    TERMINAL,
    Replay,
    is_terminal,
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
from tilecode_rl.agents.replay.guide import distance
from tilecode_rl.agents.replay.novelty import add_bonuses
from tilecode_rl.agents.replay.values import (
    believed_range,
    compress,
    discount,
    endless,
    expand,
    value_range,
)
from tilecode_rl.tiling.kernel import scramble

STRETCH = 32  # Rows replayed in one backward sweep.
DECAY_START = 5000  # Transitions before step sizes and exploration start to fall.
ACTOR_STEP = 0.02  # μ's step size, as a share of alpha.
LOGGED_LAM = 0.5  # A logged step's λ, as a share of lam.
WIDE_LOG_WEIGHT = 0.1  # A log with less imitation weight has tried most actions in most states.
WIDE_EDGE = 0.7  # Its actions from here on stand for a limit, which it may never hit exactly.
MARGIN = 0.02  # How much better a logged choice is made to look, in log values.
_BOLD_AFTER = 100_000  # Steps after a log.
_EXACT_RATIO, _EXACT_PASSES = 3, 8  # A plain table is cheap to replay, but soon needs no more.


@kernel
def replay_batch(learner: Learner) -> None:
    """Sweep the fresh rows, and then `replay_ratio` times as many of any age."""
    stats, alpha = state_of(learner).stats[0], _step_size(learner)
    newest, counters = stats.rows - 1, learner.counters[0]
    counters.random = scramble(counters.random)  # Acting goes on with the stream that was copied.
    errors = sweep(learner, alpha, max(newest - stats.fresh, 0), newest)
    stats.batch_error = errors / max(stats.fresh, 1)
    _replay(learner, alpha, int(stats.fresh * learner.options[0].replay_ratio))


@kernel
def replay_rows(learner: Learner, updates: int) -> None:
    _replay(learner, _step_size(learner), updates)


@noinline
def _replay(learner: Learner, alpha: float, updates: int) -> None:
    """Sweep about this many rows, in stretches that favour its own recent steps."""
    state = state_of(learner)
    stats, rows = state.stats[0], state.stats[0].rows
    if stats.is_exact and stats.n_novel:  # Value iteration: each distinct step in turn, backward.
        for _ in range(min(_EXACT_RATIO * updates, _EXACT_PASSES * stats.n_novel)):
            stats.next_novel = (stats.next_novel - 1) % stats.n_novel
            sweep(learner, alpha, state.novel[stats.next_novel], state.novel[stats.next_novel] + 1)
        return
    recency = learner.options[0].recency if stats.seen > stats.logged_at else 1.0
    while updates > 0:
        age = uniform(learner.counters[0]) ** recency
        # Ends run past the newest row, and starts before the oldest, so that neither is slighted.
        last = rows - 1 + STRETCH // 2 - int(age * (rows + STRETCH // 2 - 1))
        first, last = max(last - STRETCH, 0), min(last, rows - 1)
        sweep(learner, alpha, first, last)
        updates -= max(last - first, 0) + 1


@noinline
def sweep(learner: Learner, alpha: float, first: int, last: int) -> float:
    """Update rows `last - 1` down to `first`. Return the sum of |δ|, in the rewards' units."""
    state = state_of(learner)
    options, stats, buffer = learner.options[0], state.stats[0], state.buffer
    alpha, lam = (1.0, 0.0) if stats.is_exact else (max(alpha * stats.pace, 1e-12), options.lam)
    n_active, gamma = buffer.tiles.shape[1], discount(options, stats)
    per_unit = 1.0 / stats.unit if stats.unit else 0.0
    least, most = believed_range(stats)
    lowest, highest = value_range(stats, gamma) if options.bounded else (-math.inf, math.inf)
    can_jump = options.jumps and stats.imitation_weight < WIDE_LOG_WEIGHT
    following, errors = 0.0, 0.0
    for row in range(last, first - 1, -1):
        kind = buffer.kinds[row]
        if kind >= LAST and is_terminal(state, row):
            following = -endless(stats.origin, gamma) * per_unit
            continue
        if row > first + 1:  # The buffer is far larger than any cache.
            for t in range(0, n_active, 16):
                prefetch(buffer.tiles, (row - 2) * n_active + t)
        sum_rows(learner.weights, buffer.tiles[row], state.sums)
        # After a narrow log the policy only creeps: no action counts as a limit, to jump to.
        edge = 2.0 if not can_jump else 1.0 if kind == STEP else WIDE_EDGE
        best, taken = _values(state, state.sums, row, edge, options.gap)
        hoped = value = min(max(expand(best), lowest), highest)
        if stats.bonus:
            for column in range(len(state.sums)):
                state.change[column] = state.sums[column]
            add_bonuses(state, row, state.change)
            hoped = min(
                max(expand(_values(state, state.change, row, edge, 0.0)[0]), lowest), highest
            )
        if kind >= LAST or row == last:
            following = hoped
            continue
        target, error = value, 0.0
        if kind != IMITATED:
            reward = buffer.rewards[row]
            if buffer.kinds[row + 1] != TERMINAL:
                reward = min(max(reward, least), most)
            if stats.charge:
                reward -= stats.charge * distance(state.guide, buffer.points[row + 1])
            target, own = (reward - stats.origin) * per_unit + gamma * following, expand(taken)
            # The step is taken in the value, not in its logarithm, so that it tends to the mean.
            error = (compress(own + alpha * (target - own)) - taken) / alpha
            stats.error_size += 1e-3 * (abs(error) - stats.error_size)
            errors += abs(target - own)
        for column in range(len(state.change)):
            state.change[column] = 0.0
        if state.scaling.continuous:
            _change_levels(learner, row, edge, alpha / n_active, error, target > value)
        else:
            _change_choices(state, row, alpha / n_active, error)
        add_to_rows(learner.weights, buffer.tiles[row], state.change)
        # Another controller's later steps say less about what the agent would earn.
        following = hoped + lam * (1.0 if kind == STEP else LOGGED_LAM) * (target - value)
    return errors * stats.unit


@inline
def _values(state: Replay, sums: Rows, row: int, edge: float, gap: float) -> tuple[float, float]:
    """Q of the best action, and of the one taken, as advantage learning raises it.

    For a Box, that widens the gaps between μ and the limits alone.
    """
    firsts, actions = state.scaling.firsts, state.buffer.actions
    best = taken = 1.0 * sums[0]
    for d in range(len(firsts) - 1):
        at, action, own = firsts[d], actions[row, d], 0.0
        if not state.scaling.continuous:
            gain = sums[best_column(sums, state.buffer.allowed[row], at, firsts[d + 1])]
            own = sums[at + int(action)]
        else:
            gain = max(sums[at + LOW], sums[at + HIGH], 0.0)
            if abs(action) < edge:
                w = squash(action - clipped(sums[at + MEAN]))
                taken += sums[at + SLOPE] * w + sums[at + CURVE] * w * w
            else:
                own = sums[at + (LOW if action < 0.0 else HIGH)]
        best, taken = best + gain, taken + own + gap * (gain - own)
    return best, taken


@inline
def _change_choices(state: Replay, row: int, step: float, error: float) -> None:
    """V and each chosen advantage share the error.

    A logged choice also gains on its best rival, until it leads by a margin (Hester and others,
    2018). So the more seldom the rival was tried, the better it must have done.
    """
    stats, sums, change, scaling = state.stats[0], state.sums, state.change, state.scaling
    n_dimensions, shares_v = len(scaling.firsts) - 1, not stats.is_exact
    share = step * error / (n_dimensions + shares_v)
    pull = step * stats.imitation_weight * stats.error_size * (state.buffer.kinds[row] != STEP)
    change[0] = share * shares_v
    for d in range(n_dimensions):
        first, choice = scaling.firsts[d], int(state.buffer.actions[row, d])
        if stats.imitation_weight:
            own, sums[first + choice] = sums[first + choice], -np.inf
            rival = best_column(sums, state.buffer.allowed[row], first, scaling.firsts[d + 1])
            if own < sums[rival] + MARGIN:
                change[first + choice] += pull
                change[rival] -= pull
            if own >= sums[rival]:  # Bad news of the usual choice is no evidence for another.
                change[0] += share
                continue
        if len(scaling.likeness) and shares_v:
            for other in range(len(scaling.likeness)):
                change[first + other] += share * scaling.likeness[choice, other]
        else:
            change[first + choice] += share


@inline
def _change_levels(
    learner: Learner, row: int, edge: float, step: float, error: float, did_better: bool
) -> None:
    """V, the parabolas and the limits share the error, and μ moves.

    μ climbs its parabola, and nears an action that was logged or that did better than it. These
    are the deterministic policy gradient (Silver and others, 2014) and CACLA (van Hasselt and
    Wiering, 2007). The slope is measured against the errors' size, so that it has no units.
    """
    state, options = state_of(learner), learner.options[0]
    stats, sums, change, actions = state.stats[0], state.sums, state.change, state.buffer.actions
    share = change[0] = step * error / (actions.shape[1] + 1)
    imitation = 0.0 if state.buffer.kinds[row] == STEP else stats.imitation_weight
    actor_step = step * ACTOR_STEP / math.sqrt(stats.pace) / (1.0 + imitation)
    if stats.imitation_weight:  # It moves slowly until there is enough experience to judge it by.
        actor_step *= min(stats.seen / DECAY_START, 1.0) ** 2
        actor_step *= 1.0 if imitation else boldness(stats) ** 2
    # Doing better than the mean is common where the bad luck is rare, so it counts less there.
    nearing, noise = options.nearing * stats.pace * did_better, 0.7 * stats.error_size + 1e-30
    fading = options.flattening * step  # Or it would go on fitting the table's own roughness.
    for d in range(actions.shape[1]):
        at, action = 1 + SPAN * d, actions[row, d]
        slope, curve, mean = sums[at + SLOPE], sums[at + CURVE], sums[at + MEAN]
        inside = abs(action) < edge
        w = squash(action - clipped(mean)) * inside
        climb = clipped(slope / (noise + 2.0 * abs(curve))) - 2.0 * (mean - clipped(mean))
        pull = (nearing * inside + imitation) * SHARPNESS * (action - mean)
        move = change[at + MEAN] = actor_step * (options.climbing * climb + pull)
        change[at + CURVE] = 0.5 * share * w * w - fading * curve
        # The slope is that at μ, so it changes as μ moves along the parabola.
        change[at + SLOPE] = 0.5 * share * w + 2.0 * min(curve, 0.0) * SHARPNESS * move
        change[at + SLOPE] -= fading * slope
        # μ's own advantage is kept as a part of V. So what μ loses, the limits gain on it.
        own = share * (inside and edge <= 1.0)
        change[0] += own
        change[at + LOW] = share * (action <= -edge) - own
        change[at + HIGH] = share * (action >= edge) - own


@inline
def decay(line: Any, stats: Any) -> float:
    """The factor on alpha or epsilon. One with no schedule falls as 1 / √experience."""
    is_plain = line["start"] == line["end"]
    return math.sqrt(DECAY_START / max(stats["seen"], DECAY_START)) if is_plain else 1.0


@inline
def boldness(stats: Any) -> Any:
    """The factor on noise, and cubed, on epsilon. After a log it grows from the log's own."""
    if not stats["imitation_weight"]:
        return stats["caution"]
    grown = stats["log_spread"] + (stats["seen"] - stats["logged_at"]) / _BOLD_AFTER
    return min(grown, stats["caution"])


def current_gamma(learner: Learner) -> float:
    return float(in_python(discount)(learner.options[0], learner.state.stats[0]))


@inline
def _step_size(learner: Learner) -> float:
    line = learner.options[0].alpha
    return scheduled(line, learner.counters[0].steps) * decay(line, state_of(learner).stats[0])
