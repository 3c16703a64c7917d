"""The record of played episodes, whether Python or a kernel played them."""

from typing import NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints

# How an episode ended: by the environment's two flags, or because the player stopped it.
TERMINATED, TRUNCATED, CUT = range(3)

# With no time limit, the first episode to pass ENDLESS_STEPS is played on, up to OWN_ENDING_STEPS.
# If it ends, the environment has an ending of its own, and no episode is cut before that many.
# Otherwise it, and every later one, counts for ENDLESS_STEPS at most.
ENDLESS_STEPS, OWN_ENDING_STEPS = 10_000, 100_000


class Steps(NamedTuple):
    """A flat row for each step, episode after episode."""

    observations: Floats  # What each action answered.
    actions: Floats
    rewards: Floats
    next_observations: Floats


class Episodes(NamedTuple):
    """An entry for each episode that ended.

    `unfinished` counts the steps of one more, which a budget stopped. They are the last of `steps`.
    """

    returns: Floats
    lengths: Ints
    endings: Ints
    steps: Steps | None = None
    unfinished: int = 0

    @property
    def n_cut(self) -> int:
        return int(np.count_nonzero(self.endings == CUT))


def episode_seed(seed: int, episode: int) -> int:
    """The seed of an episode that is seeded on its own. Any environment takes 31 bits."""
    return int(np.random.SeedSequence(seed, spawn_key=(episode,)).generate_state(1)[0] >> 1)
