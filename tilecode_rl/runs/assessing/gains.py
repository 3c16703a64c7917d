"""How any policy's action answers each observation, found by asking it."""

import copy
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.envs.episodes import Steps
from tilecode_rl.envs.policies import Player, own_copy
from tilecode_rl.model.explain import along
from tilecode_rl.model.masks import choices_of
from tilecode_rl.runs.assessing.description import EnvDescription

_STATES, _HORIZON = 20, 120  # So many states are asked about, from so many of the first steps.
_MOST_SIGNALS = 6
_SCAN = 61
_CHOICE_STEP = 0.1  # A choice has no slope, but changes over such a share of a signal's range.
_FLOAT32_STEP = 2e-5  # A smaller share of a number would be lost in its rounding.
_TURN = 0.05  # A response turns if it comes back by this share of its whole swing.


class Response(NamedTuple):
    """To one observation, with the others and the policy's memory held."""

    position: int
    values: Floats
    actions: Floats  # (value, action), at the typical state
    gains: Floats  # (state, action): the action's change for 1 more
    strength: float  # How much the first action changes over the signal's range, at those gains.


class GainProber:
    """Asks a policy what it would have done, had one step of an episode shown something else."""

    def __init__(self, policy: Any, plant: EnvDescription) -> None:
        self._policy, self._plant, self._player = policy, plant, Player(policy)
        self._observation, self._mask = plant.observations.unflatten, None
        if self._player.takes_masks and plant.actions.discrete:
            self._mask = np.ones(choices_of(plant.actions.space)[1].sum(), np.int8)

    def ask(self, history: Floats, points: Floats) -> Floats:
        """(point, action), each after the same earlier observations."""
        earlier = [self._observation(row) for row in history]
        has_own_state, actions = hasattr(self._policy, "reset"), []
        for number, point in enumerate(points):
            if has_own_state or not number:  # The user's object may not be one that can be copied.
                self._player.begin()
                for observation in earlier:
                    self._player.act(own_copy(observation), self._mask)
            player = copy.deepcopy(self._player, {id(self._policy): self._policy})
            actions.append(self._flat(player.act(self._observation(point), self._mask)))
        return np.clip(actions, *self._plant.actions.declared_bounds())

    def repeats(self, episode: Steps) -> bool:
        """Whether it does again what it did. With masks, whether it does the same twice."""
        last = min(len(episode.rewards), _HORIZON) - 1
        again = self.ask(episode.observations[:last], episode.observations[[last, last]])
        taken = episode.actions[last].clip(*self._plant.actions.declared_bounds())
        expected = taken if self._mask is None else again[0]
        return bool(np.allclose(again, expected, 1e-4, 1e-4 * np.abs(episode.actions).max()))

    def _flat(self, action: Any) -> Floats:
        flat = self._plant.actions
        return flat.flatten(action) if flat.space.shape is None else np.ravel(action).astype(float)


def responses(
    prober: GainProber,
    episodes: Sequence[Steps],
    plant: EnvDescription,
    ranges: Floats,
    step: float,
) -> tuple[Floats, list[Response]]:
    """The typical state, and the responses there to the signals that move the action most.

    Each signal is taken half as far again as `ranges`, at each end. `step` is a share of them.
    """
    histories = []  # Each ends in the state that is asked about.
    for number, episode in zip(range(_STATES), itertools.cycle(episodes)):
        seen = episode.observations[:_HORIZON]
        histories.append(seen[: 2 + len(seen) * number // _STATES])  # A first step sets memory.
    states, widths = np.array([each[-1] for each in histories]), np.ptp(ranges, axis=0)
    widths = np.where(widths > 0, widths, np.maximum(np.abs(ranges[0]), 1.0))
    typical = histories[np.abs((states - np.median(states, axis=0)) / widths).sum(axis=1).argmin()]
    bounds, is_whole = np.array(plant.observations.declared_bounds()), plant.observations.is_whole

    step = _CHOICE_STEP if plant.actions.is_whole.all() else step

    def allowed(j: int, values: Any) -> Floats:
        return np.clip(np.round(values) if is_whole[j] else values, *bounds[:, j])

    def ask(history: Floats, j: int, values: Floats) -> Floats:
        return prober.ask(history[:-1], along(history[-1], j, values))

    def gain(history: Floats, j: int) -> Floats:
        move = 1 if is_whole[j] else max(step * widths[j], _FLOAT32_STEP * abs(history[-1, j]))
        ends = allowed(j, history[-1, j] + np.array([-move, move]))
        return np.diff(ask(history, j, ends), axis=0)[0] / (np.ptp(ends) or np.inf)

    positions = list(range(len(widths)))
    if len(positions) > _MOST_SIGNALS:
        swings = np.array([np.ptp(ask(typical, j, ranges[:, j]), axis=0) for j in positions])
        shares = swings / np.maximum(swings.max(axis=0), 1e-300)
        positions = sorted(np.argsort(-shares.max(axis=1), kind="stable")[:_MOST_SIGNALS].tolist())
    found = []
    for j in positions:
        low, high = allowed(j, ranges[:, j] + np.array([-0.5, 0.5]) * widths[j])
        values = np.unique(allowed(j, np.linspace(low, high, _SCAN)))
        gains = np.array([gain(history, j) for history in histories])
        strength = np.abs(gains[:, 0]).mean() * widths[j]
        found.append(Response(j, values, ask(typical, j, values), gains, strength))
    return typical[-1], found


def turns(actions: Floats) -> list[int]:
    """Where a response stops rising and falls, or the reverse. Ripples are passed over."""
    found, direction, extreme = [], 0.0, 0
    for index, action in enumerate(actions):
        change = action - actions[extreme]
        if change * direction > 0:
            extreme = index
        elif abs(change) > _TURN * np.ptp(actions):
            found += [extreme] * bool(direction)
            direction, extreme = np.sign(change), index
    return found
