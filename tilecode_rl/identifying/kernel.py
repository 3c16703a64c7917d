"""A plant's episode: a stretch of the log, as it would have gone under other actions.

    signal = logged signal + what the equation gives here − what it gives for the log

So the log's own loads and noise are replayed, and the logged actions give the log back exactly.
A state is MODEL, ROW and STEP, and then the episode's rows, with their past.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tilecode_rl._numba.closure import with_data
from tilecode_rl._numba.jit import Floats, Ints, callee, inline
from tilecode_rl._numba.packed import Callee, Packed
from tilecode_rl.envs.simulators.intrinsics import generator_at
from tilecode_rl.envs.simulators.simulator import ENTRY
from tilecode_rl.envs.world import enter

MODEL, ROW, STEP, HEAD = range(4)
# The rows of `bounds`. Each pair is a low and a high.
CLIPPED, ENDED, FAMILIAR, PRICE = 0, 2, 4, 6


class Dynamics(NamedTuple):
    """All that a file holds of how a plant moves.

    Attributes:
        rows: Those of a `TimeSeries`.
        equations: (equation, 3): its column, its first term, and one past its last.
        terms: (term, 5): its three taps, its first knot, and one past its last.
        centres: One for each term.
        knots: One for each weight.
        weights: (model, weight).
        bounds: (7, column): where signals are clipped, where an episode ends, the range that the
            log shows, and the cost of each unit beyond that.
    """

    rows: Floats
    equations: Ints
    terms: Ints
    centres: Floats
    knots: Floats
    weights: Floats
    bounds: Floats


class PlantView(NamedTuple):
    """A plant as kernels read it."""

    dynamics: Dynamics
    flat: Floats  # The rows.
    starts: Ints  # The rows at which an episode may begin.
    is_last: Ints  # For each row, whether its stretch ends there.
    models: Ints
    depth: int
    n_actions: int
    length: int
    goes_on: bool  # Past a stretch's end, with another's loads.
    last_reward: float  # Of an episode that ends for good, or NaN for the usual one.
    forfeit: float  # For each step that such an episode loses.
    reward: Callee  # Called as an ENTRY: (previous action, action, observation). 0 is none.
    unused: Ints


def entries(view: Packed) -> tuple[Callee, Callee]:
    """A simulator's `reset` and `act`. Every plant shares their machine code."""
    reset, act = (with_data(each, len(ENTRY.args), view) for each in _compiled(view._numba_type_))
    return reset, act


@functools.cache
def _compiled(view: Any) -> list[Callee]:
    signature = ENTRY.return_type(*ENTRY.args, view)
    return [callee(each, signature, made_from=entries) for each in (_reset, _act)]


def _reset(state: Any, action: Any, observation: Any, bitgen: Any, plant: PlantView) -> Any:
    width, rng = plant.dynamics.rows.shape[1], generator_at(bitgen)
    state[MODEL] = plant.models[int(rng.random() * len(plant.models))]
    row = plant.starts[int(rng.random() * len(plant.starts))]
    state[ROW], state[STEP] = row, 0
    for i in range((plant.depth + 1) * width):
        state[HEAD + i] = plant.flat[(row - plant.depth) * width + i]
    for j in range(plant.n_actions, width - 2):
        observation[j - plant.n_actions] = plant.flat[row * width + j]
    return 0.0, 0.0, 0.0


def _act(state: Any, action: Any, observation: Any, bitgen: Any, plant: PlantView) -> Any:
    own, log, n_actions = plant.dynamics, plant.flat, plant.n_actions
    (n_rows, width), bounds = own.rows.shape, own.bounds
    model, row, step = int(state[MODEL]), int(state[ROW]) + 1, int(state[STEP]) + 1
    is_begun = 0 <= model < len(own.weights) and plant.depth < row < n_rows
    if not (is_begun and 0 < step <= plant.length):
        raise ValueError("The plant's episode is over. Call reset() before step().")
    here, there = HEAD + (plant.depth + step) * width, row * width
    for j in range(width):
        state[here + j] = log[there + j]
    for k in range(n_actions):
        if action[k] != log[there + k]:
            state[here + k] = min(max(action[k], bounds[CLIPPED, k]), bounds[CLIPPED + 1, k])
    reward, has_ended = 0.0, False
    for e in range(len(own.equations)):
        j, value = own.equations[e, 0], _value(own, e, model, state, here)
        if j < 0:
            reward += value
            continue
        value -= _value(own, e, model, log, there)
        value += state[here - width + j] - log[there - width + j]
        value = min(max(value + log[there + j], bounds[CLIPPED, j]), bounds[CLIPPED + 1, j])
        state[here + j] = value
        has_ended |= value < bounds[ENDED, j] or value > bounds[ENDED + 1, j]
        excess = max(bounds[FAMILIAR, j] - value, value - bounds[FAMILIAR + 1, j], 0.0)
        reward -= bounds[PRICE, j] * excess
    for j in range(n_actions, width - 2):
        observation[j - n_actions] = state[here + j]
    if plant.reward:
        previous, taken = _row_at(state, here - width), _row_at(state, here)
        seen = _row_at(state, here + n_actions)
        reward += enter(plant.reward, previous, taken, seen, plant.unused, plant.unused)[0]
    if has_ended and not np.isnan(plant.last_reward):
        reward = plant.last_reward - plant.forfeit * (plant.length - step)
    is_cut = plant.is_last[row] != 0
    if is_cut and plant.goes_on:
        row, is_cut = plant.starts[int(generator_at(bitgen).random() * len(plant.starts))], False
    state[ROW], state[STEP] = row, step
    return reward, 1.0 * has_ended, 1.0 * (is_cut or step == plant.length)


@inline
def _value(own: Dynamics, equation: int, model: int, rows: Any, at: int) -> float:
    total = 0.0
    for t in range(own.equations[equation, 1], own.equations[equation, 2]):
        term = own.terms[np.uint64(t)]
        i, last = np.uint64(term[3]), term[4] - 1
        weight = own.weights[np.uint64(model), i]
        if last > term[3]:
            place = rows[np.uint64(at + term[1])] - rows[np.uint64(at + term[2])]
            for k in range(term[3] + 1, last):
                i += np.uint64(place > own.knots[np.uint64(k)])
            after = i + np.uint64(1)
            share = (place - own.knots[i]) / (own.knots[after] - own.knots[i])
            weight = own.weights[np.uint64(model), i]
            weight += min(max(share, 0.0), 1.0) * (own.weights[np.uint64(model), after] - weight)
        total += weight * (rows[np.uint64(at + term[0])] - own.centres[np.uint64(t)])
    return total


@intrinsic
def _row_at(typing: Any, pointer: Any, index: Any) -> Any:
    """The numbers from this one on, as an array that has only an address."""
    row = types.float64[::1]

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(row)(context, builder)
        array.data = cgutils.gep(builder, *arguments)
        return array._getvalue()

    return row(pointer, index), build
