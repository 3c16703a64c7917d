"""What a loop, and a saved file, ask of an update rule."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats, inline
from tilecode_rl.agents.learner import OK, UNLIMITED, Learner

if TYPE_CHECKING:
    from tilecode_rl.agents.engine import Engine

# No sound TD error is this many times the largest reward. Divergence is exponential, so it
# gets here within moments of leaving the sound range.
DIVERGENCE = 1e8


@inline
def is_sound(counters: Any, error: float) -> bool:
    return abs(error) <= DIVERGENCE * counters.scale


@inline
def _begin(learner: Learner, point: Floats) -> None:
    pass


@inline
def _observe(learner: Learner, terminated: bool) -> None:
    pass


@inline
def _end(learner: Learner, terminated: bool) -> int:
    return OK


@inline
def _room(learner: Learner) -> int:
    return UNLIMITED


class Hooks(NamedTuple):
    """A rule's compiled functions. Make them once for each variant: loops are cached by them.

    update(learner, transition): learn, write δ to `episode.error`, and return OK or DIVERGED.
        The environment may have moved on, so `learner.point` is no longer S′.
    begin(learner, point): an episode starts. The policy has yet to choose.
    observe(learner, terminated): `learner.point` is S′ and, unless it is terminal, has tiles.
        `learner.values` are still those of S.
    end(learner, terminated): the episode is over, or is abandoned. Return OK or DIVERGED.
    room(learner): how many steps may follow before `Rule.make_room` must run.
    """

    update: Any
    begin: Any = _begin
    observe: Any = _observe
    end: Any = _end
    room: Any = _room


class Rule:
    """An update rule: its hooks, and the arrays that they use.

    `new_state` and `new_memory` return None, a float array, an array of one record, a
    `saving.Storable`, or a named tuple of these. Saving finds their parts by name.
    """

    hooks: Hooks
    options: tuple[str, ...] = ("alpha", "gamma")  # Those that it reads from `learner.options`.
    arrays: tuple[str, ...] = ()  # Its per-weight arrays, besides the weights.
    dtype: Any = np.float64  # Of the weights. Any other needs the policy's own `evaluate`.

    def n_outputs(self, n_actions: int) -> int:
        """The columns of weights."""
        return n_actions

    def derived(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Further fields of `learner.options`, and values for options that the agent lacks."""
        return {}

    def new_state(self, engine: "Engine") -> Any:
        """`learner.state`. Per-weight arrays come from `engine.tables.arrays`."""
        return None

    def new_memory(self, engine: "Engine") -> Any:
        """`learner.memory`, for an episode that has yet to start."""
        return None

    def make_room(self, engine: "Engine", learner: Learner) -> Learner:
        """Do in Python what `hooks.room` waits for, and return the learner to go on with."""
        return learner

    def metrics(self, engine: "Engine") -> dict[str, float]:
        """Its own curves for TensorBoard, by tag."""
        return {}
