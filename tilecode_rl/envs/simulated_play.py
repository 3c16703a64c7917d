"""Playing any model on a simulator, in one compiled loop that holds no GIL."""

import functools
import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.hot import Loop
from tilecode_rl._numba.jit import Floats, Ints, inline, kernel
from tilecode_rl._numba.packed import Packed, on_stack
from tilecode_rl.envs.episodes import CUT, ENDLESS_STEPS, OWN_ENDING_STEPS, TERMINATED, TRUNCATED
from tilecode_rl.envs.simulators.simulator import Simulator
from tilecode_rl.envs.world import World, WorldView, act, memory_of, reset
from tilecode_rl.model.model import Model
from tilecode_rl.model.part import Array
from tilecode_rl.model.reader import DONE, Reader, View, copy_row

_WORK = 2**22  # Steps times tilings in one call: about 0.02 s, so that Ctrl-C is heard.
_PROGRESS = np.dtype([(name, "i8") for name in ("episode", "steps", "limit", "may_be_endless")])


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


class _Job(NamedTuple):
    """One call of `play`, with flat arrays."""

    progress: Array  # One _PROGRESS record.
    n_episodes: int  # for each model
    limit: int
    ending: int  # of an episode that reaches the limit
    may_be_endless: bool
    flags: Floats  # The simulator's mask, or none.
    candidates: Floats
    parameters: Floats  # What the model reads.
    seeded: Ints  # (seed, word): a generator's state after each seed
    start: Floats  # The front of a state that has forgotten all since the last write-back.
    generator: Ints  # The world's own.
    spare_bits: Ints
    played: Played


class SimulatedPlay:
    """Plays one model on one simulator of its spaces. Each thread needs one of its own.

    The model keeps its memory through an episode, and by default obeys any masks.
    """

    def __init__(self, model: Model, simulator: Simulator, *, obeys_masks: bool = True) -> None:
        if simulator.mask_size not in (0, model.mask_size):
            raise ValueError("The environment's action masks do not fit the model's actions.")
        if model.uses_action_masks and not simulator.mask_size:
            raise ValueError("The model obeys action masks, but this environment gives none.")
        self.model, self.simulator = model, simulator
        row, action = np.zeros(model.width + simulator.mask_size), np.zeros((1, model.n_outputs))
        self._world = World(simulator, row, action, 0)
        self._flags = row[model.width :] if obeys_masks else row[:0]
        n_tilings = sum(table.n_active for table in model.tables)
        self._chunk = _WORK // max(n_tilings, 8)
        self._last: Any = None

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
                meet the same seeds.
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
        form = candidates.shape, n_episodes, len(seeded), self._limit(max_steps), ranges, keep_steps
        if self._last is None or self._last[0] != form:  # A search's batches are mostly alike.
            self._last = form, *self._new_job(*form)
        _, reader, job, log, loop = self._last
        job.candidates[:], job.seeded[:] = candidates.ravel(), seeded
        job.progress[0], job.start[:] = 0, self.simulator.episode_start()
        progress, count = job.progress[0], len(log.returns)
        total_steps = total_steps if parameters is None else math.inf
        while progress["episode"] < count and progress["steps"] < total_steps:
            before = int(progress["steps"])
            if status := self._world.run(loop, int(min(before + self._chunk, total_steps))):
                raise model.error(reader, status)
            loop.count(int(progress["steps"]) - before)
        shape = (int(progress["episode"]),) if parameters is None else (len(candidates), n_episodes)
        episodes = (x[: progress["episode"]].reshape(shape + x.shape[1:]) for x in log[:5])
        return Played._make(map(np.copy, (*episodes, *(x[: progress["steps"]] for x in log[5:]))))

    def check(self) -> None:
        """Raise MismatchError if a translation has parted from the real environment."""
        self._world.check()

    def write_back(self) -> None:
        """Leave in the environment whatever the episodes so far have changed for good."""
        self.simulator.write_back(self._world.state)

    def _limit(self, max_steps: int | None) -> tuple[int, int, bool]:
        """The longest episode, how it ends, and whether the environment may never end one."""
        own = self.simulator.time_limit
        if max_steps is not None and whole_number("max_steps", max_steps) < (own or math.inf):
            return int(max_steps), CUT, False
        return (own, TRUNCATED, False) if own else (OWN_ENDING_STEPS, CUT, True)

    def _checked(self, parameters: Any) -> Floats:
        """What to write into the model's parameters, for each model."""
        if parameters is None:
            return np.zeros((1, 0))
        own, candidates = self._tunable[1], np.asarray(parameters, np.float64)
        if candidates.shape[1:] != own.shape or not np.isfinite(candidates).all():
            raise ValueError(f"parameters needs a row of {len(own)} finite numbers for each model.")
        return candidates

    def _new_job(
        self,
        models: tuple[int, ...],
        n_episodes: int,
        n_seeds: int,
        limit: tuple[int, int, bool],
        ranges: bool,
        keep_steps: int,
    ) -> tuple[Reader, _Job, Played, Loop]:
        reader, own = self._tunable if models[1] else (self._reader, np.zeros(0))
        count, view = n_episodes * models[0], reader.view
        log = Played(
            np.zeros(count),
            *np.zeros((2, count), np.int64),
            *np.zeros((2, count, self.model.width * ranges)),
            *(np.zeros((keep_steps, len(x))) for x in (view.observation, view.inputs, view.output)),
        )
        job = _Job(
            np.zeros(1, _PROGRESS),
            n_episodes,
            *limit,
            self._flags,
            np.zeros(math.prod(models)),
            own,
            np.zeros((n_seeds, 4), np.int64),
            self.simulator.episode_start().copy(),
            *memory_of(self._world.rng.bit_generator),
            Played._make(array.ravel() for array in log),
        )
        loop = self._world.loop(_loop_for(reader.step), reader.packed, Packed(job), n_numbers=1)
        return reader, job, log, loop

    @functools.cached_property
    def _reader(self) -> Reader:
        return self.model.new_reader()

    @functools.cached_property
    def _tunable(self) -> tuple[Reader, Floats]:
        own = self.model.parameters
        return self.model.with_parameters(own).new_reader(), own


@functools.lru_cache(4096)
def _seeded(seed: int) -> Ints:
    bits = np.random.PCG64(seed)
    with _SEEDING:
        _SCRATCH.state = bits.state
        return _SCRATCH_WORDS.copy()


# Finding a generator's memory takes longer than seeding it, so each state passes through this one.
_SCRATCH, _SEEDING = np.random.PCG64(0), threading.Lock()
_SCRATCH_WORDS = memory_of(_SCRATCH)[0]


@functools.cache
def _loop_for(step: Any) -> Any:
    @kernel
    def play(world: WorldView, view: View, job: _Job, stop: int) -> int:
        """Play whole episodes until the count of steps reaches `stop`."""
        world, view, job = on_stack(world), on_stack(view), on_stack(job)
        progress, log = job.progress[0], job.played
        while progress.episode < len(log.returns) and progress.steps < stop:
            _prepare(job, world.state)
            reset(world)
            length, total, total_if_cut, ending = 0, 0.0, 0.0, job.ending
            _widen(job, world.observation, progress.episode, length)
            while length < progress.limit:
                status = step(view, world.observation, job.flags, length == 0)
                if status != DONE:
                    return status
                if len(log.actions):
                    copy_row(view.observation, log.observations, progress.steps + length)
                    copy_row(view.inputs, log.inputs, progress.steps + length)
                    copy_row(view.output, log.actions, progress.steps + length)
                for k in range(len(view.output)):
                    world.actions[0, k] = view.output[k]
                reward, terminated, truncated = act(world, 0)
                length, total = length + 1, total + reward
                if length == ENDLESS_STEPS:
                    total_if_cut = total
                _widen(job, world.observation, progress.episode, length)
                if terminated or truncated:
                    ending = TERMINATED if terminated else TRUNCATED
                    break
            if progress.may_be_endless and length > ENDLESS_STEPS:
                progress.may_be_endless = False
                if ending == CUT:
                    progress.limit, length, total = ENDLESS_STEPS, ENDLESS_STEPS, total_if_cut
            at = progress.episode
            log.returns[at], log.lengths[at], log.endings[at] = total, length, ending
            progress.episode, progress.steps = at + 1, progress.steps + length
        return DONE

    return play


@inline
def _prepare(job: _Job, state: Floats) -> None:
    """Before an episode, put its model in place and seed it."""
    progress, size = job.progress[0], len(job.parameters)
    model, episode = progress.episode // job.n_episodes, progress.episode % job.n_episodes
    if episode == 0:
        progress.limit, progress.may_be_endless = job.limit, job.may_be_endless
        for i in range(size):
            job.parameters[i] = job.candidates[model * size + i]
    if episode < len(job.seeded):
        for i in range(len(job.start)):
            state[i] = job.start[i]
        job.spare_bits[0] = 0
        for i in range(len(job.generator)):
            job.generator[i] = job.seeded[episode, i]


@inline
def _widen(job: _Job, observation: Floats, episode: int, length: int) -> None:
    least, greatest = job.played.least, job.played.greatest
    if len(least):
        width = len(least) // len(job.played.returns)
        for j in range(width):
            at, x = np.uint64(episode * width + j), observation[j]
            if length == 0 or x < least[at]:
                least[at] = x
            if length == 0 or x > greatest[at]:
                greatest[at] = x
