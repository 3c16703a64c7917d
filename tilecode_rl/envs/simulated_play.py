"""Playing any model on a simulator, in one compiled loop that holds no GIL.

A step waits on a chain of sums, each of which needs the one before. So where episodes are
independent, a model that takes wide numbers plays one in each lane, and they share that wait.
"""

import functools
import math
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Floats, Ints, bind, inline, kernel
from tilecode_rl._numba.packed import Packed, Several, on_stack
from tilecode_rl._numba.wide import WIDTH, lane_of, wide_zeros
from tilecode_rl.envs.episodes import CUT, ENDLESS_STEPS, OWN_ENDING_STEPS, TERMINATED, TRUNCATED
from tilecode_rl.envs.simulators.simulator import Simulator
from tilecode_rl.envs.world import World, WorldView, act, memory_of, reset
from tilecode_rl.model.model import Model
from tilecode_rl.model.part import Array
from tilecode_rl.model.reader import DONE, Reader, View

_WORK = 2**22  # Steps times tilings in one call: about 0.02 s, so that Ctrl-C is heard.
_THREAD_STEPS = 5000  # Fewer would not pay for waking a thread.
_PLAYING = -1  # The ending of an episode that goes on.
_PROGRESS = np.dtype([("steps", "i8"), ("limit", "i8"), ("may_be_endless", "?"), ("if_cut", "f8")])


class Played(NamedTuple):
    """An entry for each episode: (n_episodes,), or with `parameters`, (n_models, n_episodes)."""

    returns: Floats
    lengths: Ints
    endings: Ints  # TERMINATED, TRUNCATED or CUT
    least: Floats  # (..., width), over every observation of the episode, its last included
    greatest: Floats
    observations: Floats  # (step, width): what each kept step's action answered
    inputs: Floats  # The last stage's outputs.
    actions: Floats


class _Lane(NamedTuple):
    """Where one episode is played."""

    world: WorldView
    flags: Floats  # The simulator's mask, or none.
    generator: Ints  # The world's own.
    spare_bits: Ints


class _Table(NamedTuple):
    """What one thread alone writes."""

    lanes: Any
    totals: Floats  # Each lane's return so far.
    progress: Array  # One _PROGRESS record.
    parameters: Any = None  # What the model reads, if it is not its own weights.


class _Job(NamedTuple):
    """One call of `play`."""

    claimed: Ints  # The count of episodes that any thread has begun.
    n_episodes: int  # for each model
    together: int  # How many are played at once.
    ending: int  # of an episode that reaches the limit
    candidates: Floats  # (model, parameter)
    seeded: Ints  # (seed, word): a generator's state after each seed
    start: Floats  # The front of a state that has forgotten all since the last write-back.


class SimulatedPlay:
    """Plays a model on a simulator of its spaces. `model` may be set to another of those.

    The model keeps its memory through an episode, and by default obeys any masks. Threads change
    no result. With more than one, `close` it.
    """

    def __init__(
        self, model: Model, simulator: Simulator, *, obeys_masks: bool = True, n_jobs: int = 1
    ) -> None:
        if simulator.mask_size not in (0, model.mask_size):
            raise ValueError("The environment's action masks do not fit the model's actions.")
        if model.uses_action_masks and not simulator.mask_size:
            raise ValueError("The model obeys action masks, but this environment gives none.")
        self.model, self.simulator, self._obeys_masks = model, simulator, obeys_masks
        self._n_jobs, self._threads = n_jobs, ThreadPoolExecutor(max(n_jobs - 1, 1))
        self._tables: dict[int, tuple[list[World], _Table]] = {}  # By thread.
        self._loops: dict[int, tuple[Any, Reader, Any]] = {}
        self._n_lanes = WIDTH if model.takes_wide else 1
        self._length = 0.0  # Of the last call's episodes.

    def play(
        self,
        n_episodes: int,
        seeds: int | Sequence[int] | Ints,
        *,
        parameters: Floats | None = None,
        max_steps: int | None = None,
        total_steps: float = math.inf,
        ranges: bool = False,
        keep_steps: int = 0,
    ) -> Played:
        """Play as `play` would on the real environment. A seeded episode forgets those before it.

        Args:
            n_episodes: How many episodes each model plays.
            seeds: One for the first reset, or one for each episode's.
            parameters: (n_models, n): play `model.with_parameters(row)` for each row. They all
                meet the same seeds. One empty row is the model as it is.
            max_steps: Cuts episodes short.
            total_steps: With one model, begin no episode once this many steps have been taken.
            ranges: Fill `least` and `greatest`, which otherwise have no columns.
            keep_steps: Keep the observations, inputs and actions of the first so many steps.
        """
        n_episodes = whole_number("n_episodes", n_episodes)
        seeded = np.array([_seeded(int(seed)) for seed in np.ravel(np.array(seeds, object))])
        if len(seeded) not in (1, n_episodes):
            raise ValueError(f"Give one seed, or one for each of the {n_episodes} episodes.")
        model, candidates = self.model, self._checked(parameters)
        limit, ending, may_be_endless = self._limit(max_steps)
        total_steps = total_steps if parameters is None else math.inf
        in_turn = len(seeded) < n_episodes or may_be_endless or keep_steps or total_steps < math.inf
        start, count = self.simulator.episode_start(), n_episodes * len(candidates)
        n_threads, together = (1, 1) if in_turn else self._shares(count)
        job = _Job(np.zeros(1, np.int64), n_episodes, together, ending, candidates, seeded, start)
        widths = model.width, len(model.signal_names[-1]), model.n_outputs
        log = Played(
            np.zeros(count),
            *np.zeros((2, count), np.int64),
            *np.zeros((2, count, model.width * ranges)),
            *(np.zeros((keep_steps, width)) for width in widths),
        )
        work = job, log, (0, limit, may_be_endless, 0.0), total_steps
        helpers = [self._threads.submit(self._work, k, *work) for k in range(1, n_threads)]
        try:
            self._work(0, *work)
        finally:
            done, job.claimed[0] = min(job.claimed[0], count), count
            errors = [helper.exception() for helper in helpers if not helper.cancel()]
        for error in filter(None, errors):
            raise error
        steps = log.lengths.sum()
        self._length = steps / max(done, 1)
        shape = (done,) if parameters is None else (len(candidates), n_episodes)
        episodes = (x[:done].reshape(shape + x.shape[1:]) for x in log[:5])
        return Played._make((*episodes, *(x[:steps] for x in log[5:])))

    # These two see the first lane, where episodes that are not played together all take place.

    def check(self) -> None:
        """Raise MismatchError if a translation has parted from the real environment."""
        self._tables[0][0][0].check()

    def write_back(self) -> None:
        """Leave in the environment whatever the episodes so far have changed for good."""
        self.simulator.write_back(self._tables[0][0][0].state)

    def close(self) -> None:
        self._threads.shutdown()

    def _work(self, thread: int, job: _Job, log: Played, progress: Any, total_steps: float) -> None:
        """Play episodes until none is left to claim."""
        reader, loop = self._loop(thread, job, log)
        worlds, table = self._tables[thread]
        chunk = _WORK // max(sum(each.n_active for each in self.model.tables), 8)
        table.progress[0], steps = progress, 0
        while job.claimed[0] < len(log.returns) and steps < total_steps:
            if status := worlds[0].run(loop, job, log, int(min(steps + chunk, total_steps))):
                raise self.model.error(reader, status)
            steps = table.progress.item()[0]

    def _shares(self, count: int) -> tuple[int, int]:
        """The threads that pay, and the episodes that each plays at once, for even shares."""
        lanes = self._n_lanes if self.model.takes_wide else 1
        useful = min(math.ceil(count / lanes), count * self._length / _THREAD_STEPS)
        n_threads = max(min(self._n_jobs, int(useful)), 1)
        rounds = max(math.ceil(count / (n_threads * lanes)), 1)
        return n_threads, math.ceil(count / (n_threads * rounds))

    def _limit(self, max_steps: int | None) -> tuple[int, int, bool]:
        """The longest episode, how it ends, and whether the environment may never end one."""
        own = self.simulator.time_limit
        if max_steps is not None and whole_number("max_steps", max_steps) < (own or math.inf):
            return int(max_steps), CUT, False
        return (own, TRUNCATED, False) if own else (OWN_ENDING_STEPS, CUT, True)

    def _checked(self, parameters: Any) -> Floats:
        """What to write into the model's parameters, for each model."""
        model = self.model
        if parameters is None or np.shape(parameters) == (1, 0):
            return model.parameters[None] if model.takes_wide else np.zeros((1, 0))
        candidates, size = np.array(parameters, np.float64, order="C"), model.n_parameters
        if candidates.shape[1:] != (size,) or not np.isfinite(candidates).all():
            raise ValueError(f"parameters needs a row of {size} finite numbers for each model.")
        return candidates

    def _loop(self, thread: int, job: _Job, log: Played) -> tuple[Reader, Any]:
        """A thread's reader for such jobs, and the loop on it."""
        model, size = self.model, job.candidates.shape[1]
        if thread not in self._tables:
            self._tables[thread] = self._new_table()
        if thread not in self._loops or self._loops[thread][0] != (model, size):
            own = wide_zeros(size) if model.takes_wide else np.zeros(size)
            reader = model.new_reader(own if size else None)
            table = Packed(self._tables[thread][1]._replace(parameters=own))
            loop = bind(_loop_for(*reader.step), table, reader.packed, rest=(job, log, 0))
            self._loops[thread] = (model, size), reader, loop
        return self._loops[thread][1:]

    def _new_table(self) -> tuple[list[World], _Table]:
        """Every world reports a failure through the first."""
        model, count = self.model, self._n_lanes
        rows = np.zeros((count, model.width + self.simulator.mask_size))
        actions = np.zeros((count, 1, model.n_outputs))
        worlds = [World(self.simulator, *own, 0) for own in zip(rows, actions, strict=True)]
        views: list[Any] = [world.packed.fields for world in worlds]
        lanes = [
            _Lane(
                view._replace(failure=views[0].failure),
                row[model.width :] if self._obeys_masks else row[:0],
                *memory_of(world.rng.bit_generator),
            )
            for world, view, row in zip(worlds, views, rows, strict=True)
        ]
        return worlds, _Table(Several(lanes), np.zeros(count), np.zeros(1, _PROGRESS))


@functools.lru_cache(2**14)
def _seeded(seed: int) -> Ints:
    bits = np.random.PCG64(seed)
    with _SEEDING:
        _SCRATCH.state = bits.state
        return _SCRATCH_WORDS.copy()


# Finding a generator's memory takes longer than seeding it, so each state passes through this one.
_SCRATCH, _SEEDING = np.random.PCG64(0), threading.Lock()
_SCRATCH_WORDS = memory_of(_SCRATCH)[0]


@functools.cache
def _loop_for(observe: Any, add_up: Any, decide: Any, update: Any) -> Any:
    @kernel
    def play(table: _Table, view: View, job: _Job, log: Played, stop: int) -> int:
        """Play whole episodes until the count of steps reaches `stop`."""
        view, lanes, totals, progress = on_stack(view), table.lanes, table.totals, table.progress[0]
        while progress.steps < stop:
            first, length = _claim(job.claimed, job.together), 0
            count = running = min(job.together, len(log.returns) - first)
            if count <= 0:
                break
            for i in range(count):
                _begin(lanes[i], lane_of(table.parameters, i), job, first + i)
                at = np.uint64(first + i)
                totals[i], log.endings[at] = 0.0, _PLAYING
                _widen(log.least, log.greatest, at, lanes[i].world.observation, length)
            while running:
                status = DONE
                for i in range(count):
                    if log.endings[np.uint64(first + i)] == _PLAYING:
                        status |= observe(view, i, lanes[i].world.observation)
                status = status or add_up(view, length == 0)
                if status != DONE:
                    return status
                length += 1
                for i in range(count):
                    world, at = lanes[i].world, np.uint64(first + i)
                    if log.endings[at] != _PLAYING:
                        continue
                    status = decide(view, i, lanes[i].flags)
                    if status != DONE:
                        return status
                    action = lane_of(view.output, i)
                    for k in range(len(action)):
                        world.actions[0, k] = action[k]
                    reward, terminated, truncated = act(world, 0)
                    totals[i] += reward
                    _widen(log.least, log.greatest, at, world.observation, length)
                    if terminated or truncated or length == progress.limit:
                        ending = TRUNCATED if truncated else job.ending
                        log.endings[at] = TERMINATED if terminated else ending
                        log.returns[at], log.lengths[at], running = totals[i], length, running - 1
                row = progress.steps + length - 1
                if row < len(log.actions):
                    _keep(lane_of(view.observation, 0), log.observations, row)
                    _keep(lane_of(view.inputs, 0), log.inputs, row)
                    _keep(lane_of(view.output, 0), log.actions, row)
                if length == ENDLESS_STEPS:
                    progress.if_cut = totals[0]
                update(view)
            if progress.may_be_endless and length > ENDLESS_STEPS:
                progress.may_be_endless = False
                if log.endings[first] == CUT:
                    progress.limit = log.lengths[first] = ENDLESS_STEPS
                    log.returns[first] = progress.if_cut
            for i in range(count):
                progress.steps += log.lengths[first + i]
        return DONE

    return play


@intrinsic
def _claim(typing: Any, counter: Any, count: Any) -> Any:
    """Add to `counter[0]` in one step that no thread can split, and return what it held."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(counter)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", data, arguments[1], "monotonic")

    return types.int64(counter, types.int64), generate


@inline
def _begin(lane: _Lane, parameters: Floats, job: _Job, number: int) -> None:
    """Put an episode's model in place, seed it, and reset."""
    model, episode = number // job.n_episodes, number % job.n_episodes
    for i in range(len(parameters)):
        parameters[i] = job.candidates[model, i]
    if episode < len(job.seeded):
        for i in range(len(job.start)):
            lane.world.state[i] = job.start[i]
        lane.spare_bits[0] = 0
        for i in range(len(lane.generator)):
            lane.generator[i] = job.seeded[episode, i]
    reset(lane.world)


@inline
def _widen(least: Floats, greatest: Floats, at: Any, observation: Floats, length: int) -> None:
    for j in range(least.shape[1]):
        if length == 0 or observation[j] < least[at, j]:
            least[at, j] = observation[j]
        if length == 0 or observation[j] > greatest[at, j]:
            greatest[at, j] = observation[j]


@inline
def _keep(values: Floats, rows: Floats, row: int) -> None:
    for j in range(len(values)):
        rows[row, j] = values[j]
