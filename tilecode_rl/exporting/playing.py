"""Episodes for shrinking: their returns, and the states that they pass through."""

import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, cast

import gymnasium as gym
import numba
import numpy as np

from tilecode_rl._numba.jit import Floats, Ints, bind, inline, kernel
from tilecode_rl.envs.endless import ENDLESS_STEPS
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.play import rollout
from tilecode_rl.envs.recognition import find_simulator
from tilecode_rl.envs.simulators.intrinsics import pointer_to
from tilecode_rl.envs.simulators.simulator import ACT, RESET, World
from tilecode_rl.exporting.compact import Axes, Compact, Tilings, find_places, find_row
from tilecode_rl.exporting.interface import LINEAR, Array
from tilecode_rl.exporting.lookup import Lookup
from tilecode_rl.tiling.spaces import FlatSpace

_HEAD = np.dtype([(name, "i8") for name in ("linear", "rounded", "n_columns", "width", "start")])


class Episodes(NamedTuple):
    returns: Floats
    lengths: Ints
    states: Floats  # (step, d), episode after episode


class Player:
    """Plays policies in one environment."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.env, self._flat = env, FlatSpace(env.observation_space)
        self._limit = time_limit(env) or ENDLESS_STEPS
        self._simulator = find_simulator(env)

    @property
    def compiled(self) -> bool:
        """Whether `practise` is many times as quick as `play`."""
        return self._simulator is not None

    def play(self, policy: Any, seed: int, steps: int, episodes: int | None = None) -> Episodes:
        """Play whole episodes of the real environment, until either count is reached."""
        if isinstance(policy, Lookup | Compact):
            policy = self._function(policy)
        returns, states, ends = [0.0], [], [0]
        count = episodes or steps
        for step in rollout(policy, self.env, n_episodes=count, seed=seed, max_steps=self._limit):
            returns[-1] += step.reward
            states.append(step.observation)
            if step.terminated or step.truncated:
                returns.append(0.0)
                ends.append(len(states))
                if len(states) >= steps:
                    break
        return Episodes(np.array(returns[:-1]), np.diff(ends), self._flat.flatten(states))

    def play_at_random(self, seed: int, steps: int) -> Episodes:
        space = copy.deepcopy(self.env.action_space)
        space.seed(seed)
        return self.play(lambda _: space.sample(), seed, steps)

    def practise(self, policy: Compact, seed: int, steps: int) -> Episodes:
        """Like `play`, but on the environment's compiled simulator if it has one."""
        if (simulator := self._simulator) is None:
            return self.play(policy, seed, steps)
        width, rng = self._flat.width, np.random.default_rng(seed)
        observation = np.zeros(width + simulator.mask_size)
        action = np.zeros((1, int(np.prod(policy.interface.shape))))
        world = World(np.zeros(simulator.state_size), observation, action, rng)
        log = Episodes(np.zeros(steps), np.zeros(steps, np.int64), np.zeros((steps, width)))
        arguments = world, _view(policy), self._limit, log
        functions = numba.types.FunctionType(RESET), numba.types.FunctionType(ACT)
        run = cast(Any, _play).compile((*functions, *map(numba.typeof, arguments)))
        if not simulator.act.overloads:
            simulator.act.compile(ACT)
        # numba cannot survive Ctrl-C while it unpacks a generator, and a worker gets none.
        with ThreadPoolExecutor(1) as worker:
            count = worker.submit(lambda: run(simulator.reset, simulator.act, *arguments)).result()
        return Episodes(log.returns[:count], log.lengths[:count], log.states)

    def _function(self, policy: Lookup | Compact) -> Callable[[Any], Any]:
        space: Any = self.env.action_space
        action = np.zeros(int(np.prod(policy.interface.shape)))
        if isinstance(policy, Compact):
            write = bind(_write_action, _view(policy), rest=(action, action))

        def act(observation: Any) -> Any:
            point = np.array(self._flat.flatten(observation), np.float64)
            if isinstance(policy, Compact):
                write(point, action)
            else:
                action[:] = policy.outputs(point[None])[0]
            return action.reshape(space.shape).astype(space.dtype)[()]

        return act


class _View(NamedTuple):
    """A distilled policy as kernels read it."""

    axes: Axes
    tilings: Tilings
    weights: Array
    scale: Floats
    baseline: Floats
    slopes: Floats
    heads: Array  # _HEAD records
    values: Floats  # Each head's, flat, from its `start`.
    places: Ints  # Room for one point's.
    sums: Floats


def _view(policy: Compact) -> _View:
    values, records = [head.values.ravel() for head in policy.heads], []
    for head, start in zip(policy.heads, np.cumsum([0, *map(len, values)]), strict=False):
        linear = head.kind == LINEAR
        records.append((linear, head.rounded, head.n_columns, head.values.shape[1], start))
    axes = policy.axes
    parts = policy.tilings, policy.weights, policy.scale, policy.baseline, policy.slopes
    room = np.zeros(len(axes.low) + len(axes.mix), np.int64), np.zeros(len(policy.scale))
    return _View(axes, *parts, np.array(records, _HEAD), np.concatenate(values), *room)


@inline
def _decide(view: _View, point: Floats, action: Floats) -> None:
    sums, first, written = view.sums, 0, 0
    find_places(view.axes, point, view.places)
    for k in range(len(sums)):
        sums[k] = view.baseline[k]
        for j in range(len(view.slopes)):
            sums[k] += view.places[j] * view.slopes[j, k]
    for t in range(len(view.tilings.axis)):
        row = find_row(view.tilings, t, view.places)
        for k in range(len(sums)):
            sums[k] += view.scale[k] * view.weights[row, k]
    for h in range(len(view.heads)):
        head, best, largest = view.heads[h], 0, 0.0
        for i in range(head.n_columns):
            if sums[first + i] > largest:
                best, largest = i + 1, sums[first + i]
        for k in range(head.width):
            if head.linear:
                value = np.rint(sums[first + k]) if head.rounded else sums[first + k]
                low, high = view.values[head.start + k], view.values[head.start + head.width + k]
                action[written + k] = min(max(value, low), high)
            else:
                action[written + k] = view.values[head.start + best * head.width + k]
        first, written = first + head.n_columns, written + head.width


@kernel
def _write_action(view: _View, point: Floats, action: Floats) -> None:
    _decide(view, point, action)


@kernel
def _play(reset: Any, act: Any, world: World, view: _View, limit: int, log: Episodes) -> int:
    """Play whole episodes until the log's states are full. Return how many."""
    returns, lengths, states = log
    pointer, episode, step = pointer_to(world), 0, 0
    while step < len(returns):
        reset(world.state, world.rng, world.observation)
        for _ in range(limit):
            for j in range(states.shape[1] if step < len(states) else 0):
                states[step, j] = world.observation[j]
            _decide(view, world.observation, world.actions[0])
            reward, terminated, truncated = act(pointer, 0)
            returns[episode] += reward
            lengths[episode] += 1
            step += 1
            if terminated or truncated:
                break
        episode += 1
    return episode
