"""One policy's episodes, each from a seed of its own, so that other policies can meet the same."""

from collections.abc import Container
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.episodes import CUT, ENDLESS_STEPS, Steps, episode_seed
from tilecode_rl.envs.play import play
from tilecode_rl.envs.signals import Limits
from tilecode_rl.envs.stepping import seeded_globals
from tilecode_rl.tiling.spaces import FlatSpace

_KEPT_NUMBERS = 5_000_000


class Performance(NamedTuple):
    """An entry for each episode that ended.

    Attributes:
        least, greatest: (episode, observation).
        rewards: (episode, 2): its median reward, and its last.
        steps: By episode: those of the first ones, as far as 40 MB go, and of the worst.
        unfinished: The steps of one more episode, which a budget stopped.
    """

    returns: Floats
    lengths: Ints
    endings: Ints
    least: Floats
    greatest: Floats
    rewards: Floats
    steps: dict[int, Steps]
    unfinished: int = 0

    @property
    def is_fair(self) -> bool:
        """The episode that was stopped may show that those which ended are only the quick ones."""
        return len(self.returns) > 0 and self.unfinished <= 2 * self.lengths.max()

    def violations(self, limits: Limits) -> Any:
        """(episode, limit): whether it was passed. An observation of NaN keeps none."""
        return ~(limits.excess(self.least, self.greatest) <= 0)

    def first(self, count: int) -> "Performance":
        steps = {number: each for number, each in self.steps.items() if number < count}
        return Performance._make((*(array[:count] for array in self[:6]), steps, self.unfinished))


def record_episodes(
    policy: Any,
    env: gym.Env[Any, Any],
    n_episodes: int,
    seed: int,
    budget: Budget | None = None,
    keep: Container[int] = (),
) -> Performance:
    """Play the real environment, and never past the budget. `keep` names episodes to keep whole."""
    rows, steps, room, limit, unfinished = [], dict[int, Steps](), _KEPT_NUMBERS, None, 0
    worst: tuple[float, dict[int, Steps]] = np.inf, {}
    for number in range(n_episodes):
        options: dict[str, Any] = {"budget": budget, "min_episodes": 0, "max_steps": limit}
        own = episode_seed(seed, number)
        with seeded_globals(own):
            played = play(policy, env, n_episodes=1, seed=own, keep_steps=True, **options)
        if not (len(played.returns) and played.steps):
            unfinished = played.unfinished
            break
        seen = np.vstack([played.steps.observations, played.steps.next_observations[-1]])
        rewards = np.median(played.steps.rewards), played.steps.rewards[-1]
        rows.append((*(x[0] for x in played[:3]), seen.min(axis=0), seen.max(axis=0), rewards))
        room -= sum(array.size for array in played.steps)
        if room >= 0 or not number or number in keep:
            steps[number] = played.steps
        if played.returns[0] < worst[0]:
            worst = played.returns[0], {number: played.steps}
        if played.endings[0] == CUT and played.lengths[0] == ENDLESS_STEPS:
            limit = ENDLESS_STEPS  # The environment has shown no ending of its own.
    width = FlatSpace(env.observation_space).width
    none = np.zeros(0), *np.zeros((2, 0), np.int64), *np.zeros((2, 0, width)), np.zeros((0, 2))
    arrays = map(np.array, zip(*rows, strict=True)) if rows else none
    return Performance._make((*arrays, steps | worst[1], unfinished))
