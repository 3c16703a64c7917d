"""Playing a policy on the real environment."""

import contextlib
import itertools
from array import array
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.envs.binding import EnvBinding, HasEnv, check_spaces
from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.conversions import normalisers
from tilecode_rl.envs.episodes import (
    CUT,
    ENDLESS_STEPS,
    OWN_ENDING_STEPS,
    TERMINATED,
    TRUNCATED,
    Episodes,
    Steps,
    episode_seed,
)
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.policies import Player, own_copy
from tilecode_rl.envs.registry import make_env
from tilecode_rl.envs.stepping import find_mask, reset_env, step_env
from tilecode_rl.tiling.spaces import FlatSpace

MAX_EPISODES = 10**8
MAX_EPISODE_STEPS = 1_000_000


class Step(NamedTuple):
    """One step, as the environment gave it. `observation` is the one that `action` answered."""

    episode: int
    observation: Any
    action: Any
    reward: float
    next_observation: Any
    terminated: bool
    truncated: bool


def evaluate(
    policy: Any,
    env: str | gym.Env[Any, Any],
    *,
    n_episodes: int = 100,
    seed: int | None = 0,
    max_steps: int | None = None,
    options: Mapping[str, Any] | None = None,
) -> Floats:
    """Return each episode's total reward, stepping the real Gymnasium environment.

    Args:
        policy: Anything with SB3's `predict`, or a function from an observation to an action.
            One that takes `action_masks` is given the environment's mask, if it has one.
            If it has `reset()`, that is called as each episode starts.
        env: An environment, or its id.
        n_episodes: How many episodes to play.
        seed: Seeds the first reset; later episodes continue its stream.
        max_steps: Cuts episodes short, for an environment with no time limit.
        options: Passed to every `reset`.
    """
    start: dict[str, Any] = {"seed": seed, "max_steps": max_steps, "options": options}
    return play(policy, env, n_episodes=n_episodes, cut_endless=False, **start).returns


def play(
    policy: Any,
    env: str | gym.Env[Any, Any],
    *,
    n_episodes: int = MAX_EPISODES,
    seed: int | None = 0,
    seed_each: bool = False,
    options: Mapping[str, Any] | None = None,
    max_steps: int | None = None,
    cut_endless: bool = True,
    budget: Budget | None = None,
    min_episodes: int = 1,
    keep_steps: bool = False,
    on_step: Callable[[Step], object] | None = None,
) -> Episodes:
    """Play greedy episodes. `policy`, `env`, `seed`, `options` and `max_steps` are `evaluate`'s.

    Args:
        seed_each: Seed every episode on its own, so that two policies meet the same starts and
            the same noise, however long each one's episodes are.
        cut_endless: With no time limit and no `max_steps`, cut at `ENDLESS_STEPS` the episodes of
            an environment that shows no ending of its own. Otherwise an endless one is an error.
        budget: Is charged for every step. The episode in which it ends is left out.
        min_episodes: So many are finished, whatever the budget. From 1 up, the mean return has no
            bias: however many episodes fit, each is distributed as the first is, and the first
            always counts. With 0 the budget is never passed, but a long first episode is lost.
        keep_steps: Fill the result's `steps`.
        on_step: Called after every step that is taken. It may raise, to stop the play.
    """
    n_episodes = whole_number("n_episodes", n_episodes, 1, MAX_EPISODES)
    seed = None if seed is None else whole_number("seed", seed, 0)
    max_steps = None if max_steps is None else whole_number("max_steps", max_steps)
    if not isinstance(options, Mapping | None):
        raise ValueError(f"options must be a dict for reset, not {options!r:.80}.")
    player, real = Player(policy), make_env(env)
    with contextlib.nullcontext() if real is env else contextlib.closing(real):
        _check_fit(policy, real)
        record = _Record(real, keep_steps)
        may_be_endless = cut_endless and not (max_steps or time_limit(real))
        limit = OWN_ENDING_STEPS if may_be_endless else max_steps

        def lasts() -> bool:
            return budget is None or len(record.lengths) < min_episodes or budget.lasts()

        for episode in itertools.takewhile(lambda _: lasts(), range(n_episodes)):
            own_seed = episode_seed(seed, episode) if seed_each and seed is not None else None
            start = own_seed if episode or seed_each else seed
            for step in _episode(player, real, episode, start, options):
                record.add(step)
                if budget:
                    budget.spend(1)
                if on_step:
                    on_step(step)
                ended = step.terminated or step.truncated
                if ended or record.length == limit:
                    break
                if not lasts():
                    return record.episodes()
                if not limit and record.length >= MAX_EPISODE_STEPS:
                    raise ValueError(
                        f"An episode has not ended after {record.length:,} steps. Give the "
                        "environment a time limit (max_episode_steps), or pass max_steps."
                    )
            if may_be_endless and record.length > ENDLESS_STEPS:
                may_be_endless = False
                if not ended:
                    record.shorten(limit := ENDLESS_STEPS)
            record.end(TERMINATED if step.terminated else TRUNCATED if ended else CUT)
        return record.episodes()


def _episode(
    player: Player, env: gym.Env[Any, Any], number: int, seed: int | None, options: Any
) -> Iterator[Step]:
    """Reset, and step for as long as the caller asks."""
    # The policy and the environment may each edit an array, or use it again.
    observation, info = reset_env(env, seed, own_copy(options))
    seen = own_copy(observation)
    player.begin()
    while True:
        mask = find_mask(env, info, seen) if player.takes_masks else None
        action = own_copy(player.act(own_copy(seen), mask))
        observation, reward, terminated, truncated, info = step_env(env, own_copy(action))
        following = own_copy(observation)
        yield Step(number, seen, action, reward, following, terminated, truncated)
        seen = following


class _Record:
    """`Episodes` in the making."""

    def __init__(self, env: gym.Env[Any, Any], keep_steps: bool) -> None:
        self.returns, self.lengths, self.endings = array("d"), array("q"), array("q")
        self.length, self._totals = 0, array("d", [0.0])  # The running episode's, step by step.
        self._keeps, self._rows = keep_steps, array("d")
        if keep_steps:
            self._seen, self._done = FlatSpace(env.observation_space), FlatSpace(env.action_space)
            self._ends = np.cumsum([self._seen.width, self._done.width, 1, self._seen.width])

    def add(self, step: Step) -> None:
        self.length += 1
        self._totals.append(self._totals[-1] + step.reward)
        if self._keeps:
            self._rows.frombytes(self._seen.flatten(step.observation).tobytes())
            self._rows.frombytes(self._done.flatten(step.action).tobytes())
            self._rows.append(step.reward)
            self._rows.frombytes(self._seen.flatten(step.next_observation).tobytes())

    def shorten(self, length: int) -> None:
        """Forget the running episode's steps after this many."""
        if self._keeps:
            del self._rows[(length - self.length) * self._ends[-1] :]
        self.length = length

    def end(self, ending: int) -> None:
        self.returns.append(self._totals[self.length])
        self.lengths.append(self.length)
        self.endings.append(ending)
        self.length, self._totals = 0, array("d", [0.0])

    def episodes(self) -> Episodes:
        steps = None
        if self._keeps:
            rows = np.reshape(self._rows, (-1, self._ends[-1]))
            seen, done, rewards, following = map(np.array, np.hsplit(rows, self._ends[:-1]))
            steps = Steps(seen, done, rewards[:, 0], following)
        returns, lengths, endings = map(np.array, (self.returns, self.lengths, self.endings))
        return Episodes(returns, lengths, endings, steps, self.length)


def _check_fit(policy: Any, env: gym.Env[Any, Any]) -> None:
    """Refuse a policy for another task, which might otherwise score in silence."""
    if isinstance(policy, HasEnv) and normalisers(env) and (learned := policy.conversions):
        learned.carry_to(env)
    if getattr(policy, "spaces_inferred", False):
        EnvBinding(policy.observation_space, policy.action_space).fitting(env)
    else:
        seen = getattr(policy, "observation_space", env.observation_space)
        check_spaces(seen, getattr(policy, "action_space", env.action_space), env)
