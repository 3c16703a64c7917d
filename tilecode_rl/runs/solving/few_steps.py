"""The search where steps are dear or few: one replay learner takes them all.

If only seconds are counted, and the environment is one of Gymnasium's own simulators, the other
cores train other candidates meanwhile, and fresh episodes choose among them. Any other environment
might command a real machine, so it is stepped in this process alone.
"""

import contextlib
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gymnasium.spaces import Box

from tilecode_rl._checks import significant
from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.registry import describe_stock, rebuild_stock
from tilecode_rl.runs.loading import load
from tilecode_rl.runs.pool import worker_processes
from tilecode_rl.runs.solving.candidates import ACTOR_CRITIC, REPLAY, VARIED, Candidate
from tilecode_rl.runs.solving.search import ScoredAgent, Search
from tilecode_rl.runs.trial import Trial

PARALLEL_SECONDS = 20  # Another process needs a few to start.
_ACTOR_STEPS = 1_500_000  # Of the bare environment. With fewer, an actor-critic cannot win.
_JUDGING_SHARE = 0.08
_JUDGING_EPISODES = 50
_LATE_SECONDS = 2.0
_PROBE, _TRAINING, _JUDGING = range(10, 13)  # Uses of the seed.


def learn_from_few_steps(search: Search, budget: Budget) -> None:
    """Train the best agent so far, or else a new replay learner."""
    earlier = search.best
    main = search.best = search.replay or search.best or search.replay_agent()
    trials = _other_trials(search, budget)
    others = [earlier] if earlier and earlier is not main else []
    training = budget.share(1 - _JUDGING_SHARE * bool(trials or others))
    with _training_elsewhere(search, trials, training) as collect:
        search.train(main, training, lambda _: True)
        search.checkpoint(main)
        others += () if budget.interrupted else collect()
    if others:
        _select(search, [each for each in (main, *others) if not each.diverged], budget)


def _other_trials(search: Search, budget: Budget) -> list[Trial]:
    task = search.task
    free = math.isinf(budget.steps) and not search.state.from_demonstrations and task.fast is None
    has_room = search.n_jobs > 1 and budget.seconds_left >= PARALLEL_SECONDS
    if not (free and has_room and describe_stock(task.real)):
        return []
    candidates = [Candidate(REPLAY, choices) for choices in VARIED[REPLAY][1:]]
    probe, seed = budget.part(seconds=0.2), search.seed(_PROBE)
    task.play(task.random_policy(seed), probe, seed)
    speed = probe.steps_spent / probe.seconds_spent
    if isinstance(task.real.action_space, Box) and speed * budget.seconds_left >= _ACTOR_STEPS:
        candidates.insert(0, Candidate(ACTOR_CRITIC, {}))
    return [
        Trial(agent, choices | task.options, search.seed(_TRAINING, place))
        for place, (agent, choices) in enumerate(candidates[: search.n_jobs - 1])
    ]


@contextlib.contextmanager
def _training_elsewhere(
    search: Search, trials: list[Trial], budget: Budget
) -> Iterator[Callable[[], Iterator[ScoredAgent]]]:
    """Start the trials, and yield a function that gives the agents that finished in time."""
    if not trials:
        yield lambda: iter(())
        return
    with tempfile.TemporaryDirectory() as folder, worker_processes(len(trials)) as workers:
        stock, end = describe_stock(search.task.real), time.time() + budget.seconds_left
        paths = [Path(folder, f"{place}.npz") for place in range(len(trials))]
        jobs = list(zip(trials, paths, strict=True))
        futures = [workers.submit(_train_until, end, stock, *job) for job in jobs]

        def collect() -> Iterator[ScoredAgent]:
            for (trial, path), future in zip(jobs, futures, strict=True):
                try:
                    future.result(max(end + _LATE_SECONDS - time.time(), 0))
                except TimeoutError:
                    search.say(f"Left out {trial.agent}: its process was not done in time.")
                    continue
                except Exception as error:  # Whatever befell another, the main learner stands.
                    search.say(f"Left out {trial.agent}, in another process: {error!r:.200}")
                    continue
                agent = load(path, search.task.real)
                budget.spend(agent.num_timesteps)
                yield ScoredAgent(agent, trial)

        yield collect


def _train_until(end: float, stock: Any, trial: Trial, path: Path) -> None:
    scored = ScoredAgent(trial.build(rebuild_stock(stock)), trial)
    scored.train(Budget(end - time.time()))
    if scored.diverged:
        raise ValueError("It diverged.")
    scored.agent.save(path)


def _select(search: Search, agents: list[ScoredAgent], budget: Budget) -> None:
    """Compare on the episodes, from the same starts, that all had the time to finish."""
    played, same = [], {"n_episodes": _JUDGING_EPISODES, "seed_each": True}
    for done, each in enumerate(agents):
        part = budget.share(1 / (len(agents) - done))
        played.append(search.task.play(each.agent, part, search.seed(_JUDGING), **same).returns)
    if count := min(map(len, played), default=0):
        for each, returns in zip(agents, played, strict=True):
            each.score = float(returns[:count].mean())
        search.best = max(agents, key=lambda each: each.score)
        search.checkpoint(search.best)
        scores = ", ".join(f"{type(x.agent).__name__} {significant(x.score)}" for x in agents)
        search.say(f"Over {count} fresh episode(s): {scores}.")
