"""`solve`: a search from start to finish, for the function and for the command."""

import contextlib
import logging
import math
import secrets
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
from numba.core import event

from tilecode_rl import progress
from tilecode_rl._checks import read_n_jobs, whole_number
from tilecode_rl.envs.budget import Budget, read_budget
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.signals import RISK
from tilecode_rl.envs.simulators.simulator import MismatchError
from tilecode_rl.runs.assessing.assess import EPISODES
from tilecode_rl.runs.folder import RunFolder, locked
from tilecode_rl.runs.solving.few_steps import learn_from_few_steps
from tilecode_rl.runs.solving.folder import SearchFolder, State
from tilecode_rl.runs.solving.goal import Goal, read_goal
from tilecode_rl.runs.solving.preparing import (
    learn_demonstrations,
    limit_by_first_episode,
    prepare,
    warn_if_cut,
)
from tilecode_rl.runs.solving.racing import MANY_STEPS, race
from tilecode_rl.runs.solving.search import Search
from tilecode_rl.runs.solving.solution import Solution, train_command
from tilecode_rl.runs.solving.task import Task
from tilecode_rl.runs.solving.verdict import assess_winner, memory_advice
from tilecode_rl.storage import PathLike, new_run_folder

_LOGGER = logging.getLogger("tilecode_rl")
_SCORING_SHARE, _MOST_SCORING_SECONDS, _DRAWING_SECONDS = 0.05, 30.0, 3.0
_RACING_SECONDS = 2
_LEAST_SHARE = 1 / 3  # Of the seconds, for other work than compiling.
_ADVICE_SHARE = 0.3
_TOO_FEW_STEPS = 3000
_UNSCORED = (
    "Too few episodes were played to tell how good the agent is. Allow more seconds or steps, or "
    "use assess."
)


def solve(
    env: str | gym.Env[Any, Any] | None,
    *,
    seconds: float | None = 60,
    total_timesteps: int | None = None,
    demonstrations: Any = None,
    memory: bool = False,
    baseline: Any = None,
    limits: Mapping[Any, Any] | None = None,
    risk: float = RISK,
    names: Sequence[str] | None = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    tensorboard_log: PathLike | None = None,
    progress_bar: bool = False,
) -> Any:
    """Return the best agent that the budget allows, with no settings to choose.

    It compiles the environment if it can, picks learners by how dear a step is, and judges them
    on fresh episodes. It stops at whichever budget ends first. Ctrl-C returns the best so far.
    `print(agent.assessment)` gives the verdict, and whatever is amiss in it is also a warning.

    Args:
        env: An environment, or its id. `None` learns from `demonstrations` alone.
        seconds: The time to take, compiling included, or `None` for no limit.
        total_timesteps: The most steps to take, whatever they are for.
        demonstrations: What `ReplayQLearning.learn_from` takes, or a file of logged steps.
        memory: The agent may keep state between steps. `agent.controller()` carries it.
        baseline: The controller to beat: a function of the observation, or anything with
            `predict`. If it has `reset()`, that is called as each episode starts.
        limits: Ranges for observations, by position or name: `{1: (None, 358)}`.
        risk: The share of episodes that may leave them.
        names: The observations' names. A Dict's keys and a log's columns give them too.
        seed: With `seconds=None`, fixes the result.
        n_jobs: The cores to use. By default, all.
        tensorboard_log: A folder. The search leaves a run's folder, `solve_<n>`, inside it.
        progress_bar: Show the progress, and what was chosen. Otherwise the logger "tilecode_rl"
            gets those lines.
    """
    budget = read_budget(seconds, total_timesteps, demonstrations is not None)
    state = new_state(seed, None, read_goal(memory, limits, risk, names))
    n_jobs = read_n_jobs(n_jobs)
    task = Task(env, demonstrations, baseline)
    task.read_signals(state.goal.names, state.goal.limits)  # A refusal leaves no folder.
    say = progress.say if progress_bar else _LOGGER.info
    with contextlib.ExitStack() as stack:
        folder, update = None, lambda *_: None
        if tensorboard_log is not None:
            stack.enter_context(locked(path := new_run_folder(Path(tensorboard_log), "solve")))
            folder = SearchFolder(RunFolder(path), task.name)
        if progress_bar:
            update = stack.enter_context(progress.progress_bar("Solving"))
        solution = run_search(Search(task, budget, state, n_jobs, folder, say, update))
    if task.why_slow and budget.steps_spent and not progress_bar:
        _LOGGER.warning("solve stepped the environment from Python: %s.", task.why_slow)
    say(solution.summary(budget))
    return solution.agent


def new_state(seed: int | None, cut: int | None, goal: Goal) -> State:
    """The state of a search that begins."""
    return State(secrets.randbits(31) if seed is None else whole_number("seed", seed, 0), cut, goal)


def run_search(search: Search) -> Solution:
    """Search until the budget ends. Ctrl-C ends it early, and sets `search.budget.interrupted`."""
    task, budget, folder = search.task, search.budget, search.folder
    adds_limit, is_begun = not search.state.cut, False
    search.update(0, "a first run compiles its learners")
    try:
        with event.install_listener("numba:compiler_lock", event.TimingListener()) as compiling:
            prepare(search)
            if folder and not folder.is_resumed:
                folder.run.clear()
            is_begun = True
            search.checkpoint(search.best)
            if task.playable and budget.lasts():
                limit_by_first_episode(search)
                _train(search)
            if task.playable:
                _make_up_for(compiling, search)
        if adds_limit:
            warn_if_cut(search)
        _warn_if_too_small(search)
        if search.best and task.playable and budget.steps and not budget.interrupted:
            _give_verdict(search)
    except KeyboardInterrupt:
        budget.interrupt()
        if not (is_begun and search.best):
            raise
    except Exception as error:
        if is_begun and search.best and search.best.agent.num_timesteps:
            search.checkpoint(search.best)
            task.attach_real(search.best.agent)
            error.best_agent = search.best.agent  # type: ignore[attr-defined]
            where = f"is in {folder.run.path}" if folder else "is this error's best_agent"
            error.add_note(f"The best agent so far {where}.")
        raise
    return _finish(search)


def _train(search: Search) -> None:
    budget = _training_budget(search)
    is_cheap = budget.steps >= MANY_STEPS and budget.seconds >= _RACING_SECONDS
    races = search.task.fast and is_cheap and not search.task.plant
    _learn(search, budget, race if races else learn_from_few_steps)


def _learn(search: Search, budget: Budget, method: Callable[[Search, Budget], None]) -> None:
    """Search by this method, and on the real environment if its translation proves wrong."""
    task = search.task
    try:
        method(search, budget)
    except MismatchError as mismatch:
        task.fast, task.why_slow = None, "its translation differed from it in training"
        warnings.warn(f"{mismatch} The search goes on with the real environment.", stacklevel=2)
        search.replay, search.learner, search.laws = None, None, {}  # They learned from it.
        if task.demonstrations is not None:
            learn_demonstrations(search)
        learn_from_few_steps(search, budget)


def _make_up_for(compiling: event.TimingListener, search: Search) -> None:
    """Go past the time if compiling took nearly all of it: an untrained agent is of no use."""
    whole = search.budget
    if math.isinf(whole.seconds):
        return
    least = _LEAST_SHARE * whole.seconds
    for _ in range(3 * compiling.done):  # Training further may meet more code to compile.
        owed = least - (whole.seconds_spent - compiling.duration)
        is_spent = whole.steps_spent >= 0.75 * whole.steps
        if owed < least / 10 or is_spent or whole.interrupted:
            return
        search.say(f"Compiling took {compiling.duration:.0f} s, so this run goes past its time.")
        whole.limit(whole.seconds_spent + owed, whole.steps)
        _learn(search, whole.part(steps=_training_budget(search).steps), learn_from_few_steps)


def _give_verdict(search: Search) -> None:
    """It has its own time, however much the search has left."""
    assert search.best
    whole, agent = search.budget, search.best.agent
    seconds = max(whole.seconds_left - _drawing_seconds(search), _scoring_seconds(search))
    budget = whole.overtime(seconds)
    advice = memory_advice(search, budget.share(_ADVICE_SHARE))
    agent.assessment = result = assess_winner(search, budget)
    doubts = result.warnings if result else [_UNSCORED]
    if result and advice:
        result.notes.append(advice)
    for text in [*doubts, advice] if advice else doubts:
        warnings.warn(text, stacklevel=4)


def _finish(search: Search) -> Solution:
    """Hand the winner the real environment, and complete the folder."""
    best, budget, folder = search.best or search.replay_agent(), search.budget, search.folder
    search.task.attach_real(best.agent)
    search.checkpoint(best)
    if folder and not budget.interrupted:
        folder.save_state(search.state, budget, finished=True)
        result = best.agent.assessment
        folder.log_winner(best.agent, result and result.record, search.state)
        if result:
            folder.write_report(result)
    return Solution(best.agent, train_command(search))


def _training_budget(search: Search) -> Budget:
    """What is left, less the verdict's share and the time to draw."""
    whole, most = search.budget, 2 * EPISODES * (time_limit(search.task.real) or math.inf)
    steps = whole.steps_left - min(whole.steps_left // (5 if search.task.baseline else 10), most)
    seconds = whole.seconds_left - _drawing_seconds(search) - _scoring_seconds(search)
    return whole.part(seconds, math.inf if math.isinf(whole.steps) else steps)


def _scoring_seconds(search: Search) -> float:
    share = _SCORING_SHARE * (2 if search.task.baseline else 1)
    return min(share * search.budget.seconds, _MOST_SCORING_SECONDS)


def _drawing_seconds(search: Search) -> float:
    return min(_DRAWING_SECONDS, search.budget.seconds / 5) if search.folder else 0.0


def _warn_if_too_small(search: Search) -> None:
    steps = search.best.agent.num_timesteps if search.best else 0
    if steps < _TOO_FEW_STEPS and not (search.is_guided or search.budget.interrupted):
        warnings.warn(
            f"The budget left only {steps:,} steps of training, which is too few to learn most "
            "tasks. Allow more seconds or steps.",
            stacklevel=2,
        )
