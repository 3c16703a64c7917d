"""What the engine asks of an algorithm: an update rule, and the policy that acts as it learns."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats, inline
from tilecode_rl.agents.engine.learner import OK, Learner, NextAction
from tilecode_rl.agents.engine.tables import Tables
from tilecode_rl.agents.history import UNLIMITED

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
def _steps_left(learner: Learner) -> int:
    return UNLIMITED


class Hooks(NamedTuple):
    """A rule's compiled functions. Make them once for each variant: loops are cached by them.

    update(learner, transition): learn, write δ to `episode.error`, and return OK or DIVERGED.
        The environment may have moved on, so `learner.point` is no longer S′.
    begin(learner, point): an episode starts. The policy has yet to choose.
    observe(learner, terminated): `learner.point` is S′ and, unless it is terminal, has tiles.
        `learner.values` are still those of S.
    end(learner, terminated): the episode is over, or is abandoned. Return OK or DIVERGED.
    steps_left(learner): how many steps may follow before `Rule.grow` and `refit` must run.
    """

    update: Any
    begin: Any = _begin
    observe: Any = _observe
    end: Any = _end
    steps_left: Any = _steps_left


class BehaviourPolicy(NamedTuple):
    """How a learner chooses its next action, from `learner.values` and within `learner.mask`."""

    choose: Callable[[Learner, int], NextAction]  # Its second argument is CHOOSE, or a logged one.
    options: tuple[str, ...] = ()  # Those that it reads from `learner.options`.
    writes_action: bool = False  # Whether it fills `learner.actions[0]`, and names that row.


class Rule:
    """An update rule: its hooks, and the arrays that they use.

    `new_state` and `new_episode_state` return None, a float array, an array of one record, a
    `sections.Storable`, or a named tuple of these. Saving finds their parts by name.
    """

    hooks: Hooks
    options: tuple[str, ...] = ("alpha", "gamma")  # Those that it reads from `learner.options`.
    arrays: tuple[str, ...] = ()  # Its per-weight arrays, besides the model's "weights".
    trained = "weights"  # The one that is `learner.weights`.
    dtype: Any = np.float64  # Of them all. See `TableFormat`.
    may_diverge = True  # Whether weights far larger than any reward mean divergence.
    constants: Any = None  # `learner.constants`.

    def derived(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Further fields of `learner.options`, and values for options that the agent lacks."""
        return {}

    def new_state(self, tables: Tables) -> Any:
        """`learner.state`. Per-weight arrays come from `tables.arrays`."""
        return None

    def new_episode_state(self, tables: Tables) -> Any:
        """`learner.episode_state`, for an episode that has yet to start."""
        return None

    def grow(self, learner: Learner) -> Learner:
        """The learner, with longer arrays in place of any that are full."""
        return learner

    def refit(self, learner: Learner, tables: Tables) -> tuple[Learner, Tables] | None:
        """The learner on new tables, if they are due. Ctrl-C must leave the old ones whole."""
        return None
