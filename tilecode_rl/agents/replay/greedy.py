"""Reading the greedy policy from Python: its actions, its values and its reasons."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.agents.actions import NOTHING_ALLOWED, choices_of
from tilecode_rl.agents.replay.buffer import LAST
from tilecode_rl.agents.replay.heads import SHARPNESS, Heads
from tilecode_rl.agents.replay.refitting import chunks, expanded
from tilecode_rl.agents.replay.rule import current
from tilecode_rl.agents.replay.state import Replay
from tilecode_rl.agents.replay.tilings import Tilings
from tilecode_rl.agents.replay.update import WIDE_ANCHOR, current_gamma
from tilecode_rl.envs.stepping import read_mask

_BLOCK = 1024  # points


class Explanation(NamedTuple):
    """Why an agent acts as it does. The contributions sum, over tiles, to the Q-values."""

    action: Any
    q_values: Floats  # (n,), for `agent.actions`
    indices: Ints  # (n_active,)
    lower: Floats  # (n_active, d): each active tile's corners. A whitened one spans the range.
    upper: Floats
    contributions: Floats  # (n_active, n)
    visits: Ints  # (n_active,): the buffer's steps in each active tile
    support: Ints  # (n_active,): those of them that took this action, or one near it


class Greedy(NamedTuple):
    """The averaged weights, with what is needed to read them."""

    state: Replay
    tilings: Tilings
    heads: Heads

    def sums(self, points: Floats) -> Floats:
        weights = self.state.average.reshape(-1, self.heads.width)
        if points.size <= _BLOCK * points.shape[-1]:
            rows = weights.take(self.tilings.indices(points), axis=0)
            return rows.sum(axis=-2, dtype=np.float64)
        flat = points.reshape(-1, points.shape[-1])
        blocks = [self.sums(flat[at : at + _BLOCK]) for at in range(0, len(flat), _BLOCK)]
        return np.concatenate(blocks).reshape(*points.shape[:-1], -1)

    def allowed(self, mask: Any, batch: tuple[int, ...]) -> NDArray[np.bool_] | None:
        """A mask by column, (..., width)."""
        if mask is None:
            return None
        heads = self.heads
        given = read_mask(mask, int(choices_of(heads.space)[1].sum()))
        if given.size == given.shape[-1]:
            given = given.ravel()
        elif given.shape[:-1] != batch:
            raise ValueError("There must be one action mask, or one for each observation.")
        allowed = np.ones((*given.shape[:-1], heads.width), bool)
        allowed[..., 1 : heads.firsts[-1]] = given
        if not all(part.any(axis=-1).all() for part in heads.parts(allowed)):
            raise ValueError(NOTHING_ALLOWED)
        return allowed

    def actions(self, points: Floats, mask: Any, rng: np.random.Generator | None) -> NDArray[Any]:
        """The environment's actions. Given a generator, they explore."""
        sums, heads = self._masked(points, mask), self.heads
        actions = heads.greedy(sums)
        if rng and heads.continuous:
            actions += current(self.state, "noise") * rng.normal(size=actions.shape)
        elif rng:
            drawn = heads.greedy(np.where(sums > -np.inf, rng.random(sums.shape), -np.inf))
            explores = rng.random(actions.shape) < current(self.state, "epsilon")
            actions = np.where(explores, drawn, actions)
        return heads.to_env(actions)

    def value(self, points: Floats, mask: Any = None) -> Any:
        return self._returns(self.heads.best(self._masked(points, mask)))[()]

    def q_values(self, points: Floats) -> Floats:
        sums = self.sums(points)
        return self._returns(self.heads.q_values(sums, sums, self._jumps))

    def td_error(
        self, point: Floats, action: Floats, reward: float, following: Floats | None, mask: Any
    ) -> float:
        taken = float(self._returns(self.heads.taken(self.sums(point), action, self._jumps)))
        later = 0.0 if following is None else float(self.value(following, mask))
        return reward + current_gamma(self.state) * later - taken

    def explain(self, point: Floats, mask: Any) -> Explanation:
        heads, state, tilings = self.heads, self.state, self.tilings
        indices, corners = tilings.indices(point), tilings.coder.tile_bounds(tilings.inputs(point))
        lower, upper = (corner[:, : len(point)] for corner in corners)
        rows = state.average.reshape(-1, heads.width)[indices].astype(np.float64)
        action = heads.greedy(sums := self._masked(point, mask))
        shares = heads.q_values(rows, sums[None], self._jumps)
        q_values = self._returns(held := shares.sum(axis=0))
        # The table holds costs as logarithms, so each action's shares are scaled to its value.
        shares *= np.divide(q_values, held, out=np.zeros_like(held), where=held != 0)
        visits, support = np.zeros((2, len(rows)), np.int64)
        for part in chunks(state, int(state.counters[0]["rows"])):
            same = state.buffer.starts[part] == indices * heads.width
            same &= state.buffer.kinds[part, None] < LAST
            near = np.abs(state.buffer.actions[part] - action).max(axis=1) < 1 / SHARPNESS
            visits += same.sum(axis=0)
            support += same[near].sum(axis=0)
        counts = visits, support
        return Explanation(heads.to_env(action), q_values, indices, lower, upper, shares, *counts)

    @property
    def _jumps(self) -> bool:
        """Whether the limits' own advantages are learned. After a narrow log they stay at 0."""
        return bool(self.state.counters[0]["anchor"] < WIDE_ANCHOR)

    def _masked(self, points: Floats, mask: Any) -> Floats:
        sums, allowed = self.sums(points), self.allowed(mask, points.shape[:-1])
        return sums if allowed is None else np.where(allowed, sums, -np.inf)

    def _returns(self, held: Floats) -> Floats:
        return expanded(held) * float(self.state.counters[0]["unit"])
