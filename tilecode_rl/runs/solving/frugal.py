"""The search where steps are dear or few: one replay learner takes them all.

If only seconds are counted, the other cores train rivals meanwhile, on copies of the environment
in processes of their own, and fresh episodes choose among them.
"""

import contextlib
import math
import pickle
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cloudpickle
from gymnasium.spaces import Box

from tilecode_rl._checks import significant
from tilecode_rl.envs.budget import Budget
from tilecode_rl.runs.loading import load
from tilecode_rl.runs.solving.candidates import ACTOR_CRITIC, REPLAY, VARIED, Candidate
from tilecode_rl.runs.solving.search import Search
from tilecode_rl.runs.solving.trial import Trial
from tilecode_rl.runs.spelling import as_flags
from tilecode_rl.runs.sweeps.agents import agent_class
from tilecode_rl.runs.sweeps.pool import worker_processes

_LEAST_SECONDS = 20  # A rival needs a few to start.
_ACTOR_STEPS = 1_500_000  # Of the bare environment. With fewer, an actor-critic cannot win.
_JUDGING_SHARE = 0.08
_JUDGING_EPISODES = 50
_LATE_SECONDS = 2.0
_PROBE, _RIVALS, _JUDGING = range(10, 13)  # Uses of the seed.


def learn_frugally(search: Search, budget: Budget) -> None:
    """Train the best agent so far, or else a new replay learner."""
    earlier = search.best
    main = search.best = search.pilot or search.best or search.piloting()
    rivals = _choose_rivals(search, budget)
    others = [earlier] if earlier not in (None, main) else []
    training = budget.share(1 - _JUDGING_SHARE * bool(rivals or others))
    with _training_elsewhere(search, rivals, training) as collect:
        search.train(main, training, lambda trial: True)
        search.checkpoint(main)
        trials = [main, *filter(None, others), *(() if budget.interrupted else collect())]
    if len(trials) > 1:
        _judge(search, [trial for trial in trials if not trial.diverged], budget)


def _choose_rivals(search: Search, budget: Budget) -> list[Candidate]:
    task = search.task
    free = math.isinf(budget.steps) and not search.imitates and task.fast is None
    if not free or search.n_jobs == 1 or budget.seconds_left < _LEAST_SECONDS:
        return []
    rivals = [Candidate(REPLAY, choices) for choices in VARIED[REPLAY][1:]]
    probe, seed = budget.part(seconds=0.2), search.seed(_PROBE)
    speed = sum(1 for _ in task.steps(task.random_policy(seed), probe, seed)) / probe.seconds_spent
    if isinstance(task.real.action_space, Box) and speed * budget.seconds_left >= _ACTOR_STEPS:
        rivals.insert(0, Candidate(ACTOR_CRITIC, {}))
    return rivals[: search.n_jobs - 1]


@contextlib.contextmanager
def _training_elsewhere(
    search: Search, rivals: list[Candidate], budget: Budget
) -> Iterator[Callable[[], Iterator[Trial]]]:
    """Start the rivals, and yield a function that gives those that finished in time."""
    try:
        env = cloudpickle.dumps(search.task.real) if rivals else None
    except (TypeError, ValueError, pickle.PicklingError):
        search.say("The environment cannot be copied, so one core trains.")
        env = None
    if env is None:
        yield lambda: iter(())
        return
    with tempfile.TemporaryDirectory() as folder, worker_processes(len(rivals)) as workers:
        started, end = [], time.time() + budget.seconds_left
        for place, rival in enumerate(rivals):
            options = {"seed": search.seed(_RIVALS, place)} | rival.choices | search.task.options
            path = Path(folder, f"{place}.npz")
            future = workers.submit(_train_rival, env, rival.agent, options, end, path)
            started.append((rival, options, path, future))

        def collect() -> Iterator[Trial]:
            for rival, options, path, future in started:
                try:
                    future.result(max(end + _LATE_SECONDS - time.time(), 0))
                except TimeoutError:
                    search.say("A rival in another process was not done in time.")
                    continue
                except Exception as error:  # Whatever befell a copy, the main learner stands.
                    search.say(f"A rival in another process was dropped: {error!r:.200}")
                    continue
                agent = load(path, search.task.real)
                budget.spend(agent.num_timesteps)
                yield Trial(rival, agent, as_flags({"agent": rival.agent} | options))

        yield collect


def _train_rival(env: bytes, name: str, options: dict[str, Any], end: float, path: Path) -> None:
    agent = agent_class(name)(cloudpickle.loads(env), **options)
    agent.learn(2**60, callback=lambda _: time.time() < end, callback_seconds=0.1)
    agent.save(path)


def _judge(search: Search, trials: list[Trial], budget: Budget) -> None:
    """Compare on the episodes, from the same starts, that all had the time to finish."""
    played = []
    for done, trial in enumerate(trials):
        part = budget.share(1 / (len(trials) - done))
        score = search.task.score(trial.agent, part, search.seed(_JUDGING), _JUDGING_EPISODES)
        played.append(score.returns)
    if count := min(map(len, played), default=0):
        for trial, returns in zip(trials, played, strict=True):
            trial.score = float(returns[:count].mean())
        search.crown(max(trials, key=lambda trial: trial.score))
        scores = ", ".join(f"{type(t.agent).__name__} {significant(t.score)}" for t in trials)
        search.say(f"Over {count} fresh episode(s): {scores}.")
