"""A search from start to finish, for the function and for the command."""

import math
import secrets
import shlex
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
from numba.core import event

from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.simulators.simulator import MismatchError
from tilecode_rl.runs.output import score_text
from tilecode_rl.runs.run_folder import RunFolder
from tilecode_rl.runs.scoring import Score
from tilecode_rl.runs.solving.candidates import REPLAY, Candidate
from tilecode_rl.runs.solving.folder import Earlier, SearchFolder
from tilecode_rl.runs.solving.frugal import learn_frugally
from tilecode_rl.runs.solving.racing import MANY_STEPS, race
from tilecode_rl.runs.solving.search import Search, State
from tilecode_rl.runs.solving.task import Task

_SCORING_SHARE, _SCORED_EPISODES = 0.05, 100
_MOST_SCORING_SECONDS, _DRAWING_SECONDS = 30.0, 2.0
_TRANSLATING_SECONDS, _TRANSLATING_STEPS = 5, 10_000  # The least that pay for a translation.
_RACING_SECONDS = 2
_LEAST_SHARE = 1 / 3  # Of the seconds, for other work than compiling.
_FEW_STEPS = 3000
_PROBE, _SCORE = range(20, 22)  # Uses of the seed.


@dataclass(frozen=True)
class Job:
    """What a user asked of `solve`."""

    task: Task
    budget: Budget
    seed: int | None
    n_jobs: int
    max_episode_steps: int | None = None
    earlier: Earlier | None = None


class Solution(NamedTuple):
    """`score` is from fresh episodes of the real environment, if any fitted in the budget."""

    agent: Any
    score: Score | None
    command: str | None
    backend_reason: str | None
    seed: int


def run_search(
    job: Job,
    run: RunFolder | None,
    say: Callable[[str], None],
    update: Callable[[float, str], None],
) -> Solution:
    """Search until the budget ends. Ctrl-C ends it early, and sets `job.budget.interrupted`."""
    task, budget = job.task, job.budget
    seed = secrets.randbits(31) if job.seed is None else job.seed
    state = job.earlier.state if job.earlier else State(seed, job.max_episode_steps)
    state.from_demonstrations |= task.demonstrations is not None
    folder = SearchFolder(run, task.name, state, budget) if run else None

    def report(note: str) -> None:
        update(budget.share_spent, f"{budget.steps_spent:,} steps{note}")

    search = Search(task, state, job.n_jobs, say, report, folder.save if folder else None)
    score = None
    try:
        update(0, "a first run compiles its learners")
        with event.install_listener("numba:compiler_lock", event.TimingListener()) as compiling:
            _search(search, job, folder)
            _make_up_for(compiling, search, budget, folder)
        _warn_if_too_small(search, budget)
        if search.best and task.playable and not budget.interrupted:
            score = _score(search, budget, folder)
    except KeyboardInterrupt:
        budget.interrupt()
        if search.best is None:
            raise
    except Exception as error:
        if search.best and search.best.agent.num_timesteps:
            search.checkpoint(search.best)
            error.best_agent = search.best.agent  # type: ignore[attr-defined]
            where = f"is in {folder.path}" if folder else "is this error's best_agent"
            error.add_note(f"The best agent so far {where}.")
        raise
    best = search.best or search.piloting()
    task.attach_real(best.agent)
    if folder and not budget.interrupted:
        folder.finish(best, score)
    else:
        search.checkpoint(best)
    command = None
    if best.flags and best.agent.num_timesteps:
        limit = ["--max-episode-steps", str(state.cut)] if state.cut else []
        words = [task.name or best.agent.env_id or "ENV", "--steps", str(best.agent.num_timesteps)]
        command = shlex.join(["tilecode-rl", "train", *words, *limit, *best.flags])
    return Solution(best.agent, score, command, task.why_slow, state.seed)


def summary(solution: Solution, budget: Budget) -> str:
    """What was chosen, and how it scored."""
    agent, score = solution.agent, solution.score
    own, taken = agent.num_timesteps, budget.steps_spent
    training = f"trained for {own:,} of the {taken:,} steps that were taken"
    if own > taken:  # It was resumed.
        training = f"trained for {own:,} steps. This run took {taken:,} steps"
    elif not taken:
        training = "with no step in the environment,"
    lines = [
        f"Chose {type(agent).__name__}, {training} in {budget.seconds_spent:.1f} s.",
        score_text(score.returns) if score else "Nothing was scored on the real environment.",
    ]
    return "\n".join(
        lines + ([f"To train it again: {solution.command}"] if solution.command else [])
    )


def _search(search: Search, job: Job, folder: SearchFolder | None) -> None:
    task, state, whole = search.task, search.state, job.budget
    demonstrations = task.demonstrations
    if task.playable and whole.steps:
        task.look(search.seed(_PROBE))
        if not (state.cut or job.earlier):
            state.cut = task.needed_limit(whole, search.seed(_PROBE), probe=demonstrations is None)
    task.limit_episodes(state.cut)
    if folder and job.earlier and (best := folder.earlier_best(job.earlier, task.real)):
        search.best, search.imitates = best, best.flags is None
        search.pilot = best if best.candidate.agent == REPLAY else None
    if folder:
        folder.save(None)  # This finds out, before any training, whether the folder takes it.
    if task.playable and whole.lasts():
        was_translated = bool(search.best and "--backend" in (search.best.flags or ()))
        has_time = was_translated or whole.seconds_left >= _TRANSLATING_SECONDS
        worthwhile = has_time and whole.steps >= _TRANSLATING_STEPS
        search.say(task.compile(whole, translate=worthwhile))
    if demonstrations is not None and search.best is None:
        _begin_from_demonstrations(search)
    if not task.playable or not whole.lasts():
        return
    budget = _training_budget(whole, task.real, folder)
    is_cheap = budget.steps >= MANY_STEPS and budget.seconds >= _RACING_SECONDS
    _learn(search, budget, race if task.fast and is_cheap else learn_frugally)


def _learn(search: Search, budget: Budget, method: Callable[[Search, Budget], None]) -> None:
    """Search by this method, and on the real environment if its translation proves wrong."""
    task = search.task
    try:
        method(search, budget)
    except MismatchError as mismatch:
        task.fast, task.why_slow = None, "its translation differed from it in training"
        warnings.warn(f"{mismatch} The search goes on with the real environment.", stacklevel=2)
        search.pilot = None  # It learned from the translation, so a new one begins.
        if task.demonstrations is not None:
            _begin_from_demonstrations(search)
        search.piloting()
        learn_frugally(search, budget)


def _make_up_for(
    compiling: event.TimingListener, search: Search, whole: Budget, folder: SearchFolder | None
) -> None:
    """Go past the time if compiling took nearly all of it: an untrained agent is of no use."""
    if not search.task.playable or math.isinf(whole.seconds):
        return
    least = _LEAST_SHARE * whole.seconds
    for _ in range(3 * compiling.done):  # Training further may meet more code to compile.
        owed = least - (whole.seconds_spent - compiling.duration)
        is_spent = whole.steps_spent >= (1 - 2 * _SCORING_SHARE) * whole.steps
        if owed < least / 10 or is_spent or whole.interrupted:
            return
        search.say(f"Compiling took {compiling.duration:.0f} s, so this run goes past its time.")
        whole.limit(whole.seconds_spent + owed, whole.steps)
        steps = _training_budget(whole, search.task.real, folder).steps
        _learn(search, whole.part(steps=steps), learn_frugally)


def _score(search: Search, whole: Budget, folder: SearchFolder | None) -> Score | None:
    """It has its share of the time, even where compiling took more than was left."""
    assert search.best
    seconds = max(whole.seconds_left - _drawing_seconds(whole, folder), _scoring_seconds(whole))
    budget = Budget(seconds, whole.steps_left)
    score = search.task.score(search.best.agent, budget, search.seed(_SCORE), _SCORED_EPISODES)
    whole.spend(budget.steps_spent)
    return score if len(score.returns) else None


def _begin_from_demonstrations(search: Search) -> None:
    search.say("Learning from the demonstrations.")
    pilot = search.new_trial(Candidate(REPLAY, {}), search.state.seed, {})
    pilot.agent.learn_from(search.task.demonstrations)
    pilot.flags, search.pilot, search.imitates = None, pilot, True
    search.crown(search.best or pilot)


def _training_budget(whole: Budget, env: gym.Env[Any, Any], folder: SearchFolder | None) -> Budget:
    """What is left, less the reported score's share and the time to draw."""
    episodes = _SCORED_EPISODES * (time_limit(env) or math.inf)
    steps = whole.steps_left - min(whole.steps_left // int(1 / _SCORING_SHARE), episodes)
    seconds = whole.seconds_left - _drawing_seconds(whole, folder) - _scoring_seconds(whole)
    return whole.part(seconds, math.inf if math.isinf(whole.steps) else steps)


def _scoring_seconds(budget: Budget) -> float:
    return min(_SCORING_SHARE * budget.seconds, _MOST_SCORING_SECONDS)


def _drawing_seconds(budget: Budget, folder: SearchFolder | None) -> float:
    return min(_DRAWING_SECONDS, budget.seconds / 10) if folder else 0.0


def _warn_if_too_small(search: Search, budget: Budget) -> None:
    steps = search.best.agent.num_timesteps if search.best else 0
    if steps < _FEW_STEPS and not search.imitates and not budget.interrupted:
        warnings.warn(
            f"The budget left only {steps:,} steps of training, which is too few to learn most "
            "tasks. Allow more seconds or steps.",
            stacklevel=2,
        )
