"""The replayed update: λ-returns, computed backward along a stretch of the buffer.

    G ← R + γ [λ G + (1 − λ) max Q(S′, ·)]                                 (Peng and Williams, 1996)

The table holds values in units of a typical return, and costs as logarithms (after Pohlen and
others, 2018), so that the large errors far from a goal do not drown the small values near it.
"""

import math
from typing import Any

from tilecode_rl._numba.jit import Ints, inline, kernel, noinline
from tilecode_rl.agents.draws import scheduled, uniform
from tilecode_rl.agents.replay.buffer import IMITATED, LAST, STEP, TERMINAL
from tilecode_rl.agents.replay.heads import (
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
from tilecode_rl.agents.replay.rows import Rows, Starts, add_to_rows, prefetch, sum_rows
from tilecode_rl.agents.replay.state import Replay

STRETCH = 128  # Rows replayed in one backward sweep.
PATIENCE = 5000  # Transitions before step sizes and exploration start to fall.
GAP = 0.4  # The share of an action's shortfall that lowers its target (Baird's advantage learning).
LOGGED_LAM = 0.5  # A logged step's λ, as a share of lam.
WIDE_ANCHOR = 0.1  # A log that anchors less has tried most actions in most states.
WIDE_EDGE = 0.7  # Its actions from here on stand for a limit, which it may never hit exactly.
ACTOR_STEP = 0.02  # μ's step size, as a share of alpha.
STEPS_A_HORIZON = 330  # Past `first_gamma`, the horizon grows by one step for each this many.
_LARGEST = 1e30  # In the table, so that float32 cannot overflow.


@inline
def compress(value: float) -> float:
    return min(value, _LARGEST) if value >= 0.0 else -math.log(1.0 - value)


@inline
def expand(held: float) -> float:
    return held if held >= 0.0 else 1.0 - math.exp(min(-held, 600.0))


@inline
def falling(line: Any, counters: Any) -> float:
    """A schedule's value. A plain number falls as 1 / √experience, which needs no budget."""
    if line.start != line.end:
        return scheduled(line, counters.steps)
    return line.end * math.sqrt(PATIENCE / max(counters.seen, PATIENCE))


def _discount(options: Any, counters: Any) -> Any:
    """A short horizon is learned sooner, so it grows with experience (François-Lavet, 2015)."""
    earned = 1.0 - STEPS_A_HORIZON / max(counters["seen"], 1)
    return min(max(earned, options["first_gamma"]), options["gamma"])


discount = inline(_discount)


def current_gamma(state: Replay) -> float:
    return float(_discount(state.options[0], state.counters[0]))


@noinline
def replay(state: Replay, updates: int) -> None:
    """Sweep about this many rows, in stretches that favour the recent ones."""
    counters = state.counters[0]
    while updates > 0:
        # Ends run past the newest row, and starts before the oldest, so that neither is slighted.
        last = counters.rows - 1 + STRETCH // 2 - int(uniform(counters) ** 2 * counters.rows)
        first, last = max(last - STRETCH, 0), min(last, counters.rows - 1)
        sweep(state, first, last)
        updates -= last - first + 1


@kernel
def replay_rows(state: Replay, updates: int) -> int:
    replay(state, updates)
    return 0


@noinline
def sweep(state: Replay, first: int, last: int) -> float:
    """Update rows `last - 1` down to `first`. Return the sum of |δ|, in the rewards' units."""
    options, counters, buffer = state.options[0], state.counters[0], state.buffer
    sums, change, continuous = state.sums, state.change, state.columns.continuous
    n_active = buffer.starts.shape[1]
    step = falling(options.alpha, counters) / n_active
    gamma, lam = discount(options, counters), options.lam
    per_unit = 1.0 / counters.unit if counters.unit else 0.0
    # No return lies outside these, so that the maximum's upward bias cannot feed on itself.
    horizon = 1.0 / max(1.0 - gamma, 1e-12)
    lowest = (counters.least_reward * horizon + counters.least_final) * per_unit
    highest = (counters.most_reward * horizon + counters.most_final) * per_unit
    # An imitated policy moves slowly until there is enough experience to judge it by.
    actor_step = (
        step * ACTOR_STEP * (min(counters.seen / PATIENCE, 1.0) ** 2 if counters.anchor else 1.0)
    )
    # After a narrow log the policy only creeps: no action counts as a limit, to jump to.
    own_edge, logged_edge = (1.0, WIDE_EDGE) if counters.anchor < WIDE_ANCHOR else (2.0, 2.0)
    following, errors = 0.0, 0.0
    for row in range(last, first - 1, -1):
        kind = buffer.kinds[row]
        if kind == TERMINAL:
            following = 0.0
            continue
        if row > first + 1:  # The buffer is far larger than any cache.
            for t in range(0, n_active, 16):
                prefetch(buffer.starts, (row - 2) * n_active + t)
        sum_rows(state.table, buffer.starts[row], sums)
        edge = own_edge if kind == STEP else logged_edge
        best, taken = _continuous(state, row, edge) if continuous else _choices(state, row)
        value = min(max(expand(best), lowest), highest)
        if kind == LAST or row == last:
            following = value
            continue
        target, error, better = value, 0.0, False
        if kind != IMITATED:
            target = buffer.rewards[row] * per_unit + gamma * following
            held = compress(target)
            error, better = held - taken, held > best
            counters.error_size += 1e-3 * (abs(error) - counters.error_size)
            errors += abs(error) * (1.0 - min(value, 0.0))
        anchor = 0.0 if kind == STEP else counters.anchor
        share = change[0] = step * error / len(state.columns.firsts)
        if continuous:
            _change_parabolas(state, row, edge, share, actor_step, better, anchor)
            _change_limits(state, row, edge, share)
        else:
            _change_advantages(state, row, share, step * anchor * counters.error_size)
        add_to_rows(state.table, buffer.starts[row], change)
        # Another controller's later steps say less about what the agent would earn.
        following = value + (lam if kind == STEP else lam * LOGGED_LAM) * (target - value)
    return errors * counters.unit


@inline
def _choices(state: Replay, row: int) -> tuple[float, float]:
    """Q of the best action, and of the one taken as advantage learning raises it."""
    sums, firsts, buffer = state.sums, state.columns.firsts, state.buffer
    best = taken = 1.0 * sums[0]
    for d in range(len(firsts) - 1):
        best += sums[best_column(sums, buffer.allowed[row], firsts[d], firsts[d + 1])]
        taken += sums[firsts[d] + int(buffer.actions[row, d])]
    return best, taken + GAP * (best - taken)


@inline
def _change_advantages(state: Replay, row: int, share: float, pull: float) -> None:
    """A logged action also gains on the greedy one, as in conservative Q-learning."""
    sums, change, firsts = state.sums, state.change, state.columns.firsts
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
    state: Replay, row: int, edge: float, share: float, step: float, better: bool, anchor: float
) -> None:
    """μ climbs the parabola, and nears an action that was logged or that did better than it.

    These are the deterministic policy gradient (Silver and others, 2014) and CACLA (van Hasselt
    and Wiering, 2007). The slope is measured against the errors' size, so that it has no units.
    """
    sums, change, actions = state.sums, state.change, state.buffer.actions
    noise = 0.7 * state.counters[0].error_size + 1e-30
    for d in range(actions.shape[1]):
        at, inside = 1 + SPAN * d, abs(actions[row, d]) < edge
        slope, curve, mean = sums[at + SLOPE], sums[at + CURVE], sums[at + MEAN]
        w = squash(actions[row, d] - clipped(mean)) * inside
        climb = clipped(slope / (noise + 2.0 * abs(curve))) - 2.0 * (mean - clipped(mean))
        pull = SHARPNESS * (actions[row, d] - mean)
        move = step * ((climb + 0.5 * (better and inside) * pull) + anchor * pull) / (1.0 + anchor)
        change[at + MEAN] = move
        change[at + CURVE] = 0.5 * share * w * w
        # The slope is that at μ, so it changes as μ moves along the parabola.
        change[at + SLOPE] = 0.5 * share * w + 2.0 * min(curve, 0.0) * SHARPNESS * move


@kernel
def regress(state: Replay, rows: Ints, targets: Rows, alpha: float) -> int:
    """Move each of these rows' sums toward its row of targets, by Albus's rule."""
    starts, sums = state.buffer.starts, state.sums
    for row in rows:
        sum_rows(state.table, starts[row], sums)
        for column in range(len(sums)):
            sums[column] = (targets[row, column] - sums[column]) * (alpha / starts.shape[1])
        add_to_rows(state.table, starts[row], sums)
    return 0


@kernel
def fill_sums(table: Rows, starts: Starts, sums: Rows) -> int:
    for row in range(len(starts)):
        sum_rows(table, starts[row], sums[row])
    return 0
