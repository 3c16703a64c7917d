"""The search where steps are dear or few: a replay learner takes most of them, or all.

Policy search gets a share where that comes to many episodes, and otherwise a model of a few.
On an identified plant it gets all: a table of values would act wildly where the log never went.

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
from tilecode_rl.runs.pool import may_start_processes, worker_processes
from tilecode_rl.runs.solving.candidates import ACTOR_CRITIC, REPLAY, VARIED, Candidate
from tilecode_rl.runs.solving.judging import select
from tilecode_rl.runs.solving.laws import leading_law, needs_law, new_law, search_laws
from tilecode_rl.runs.solving.modelling import search_in_model
from tilecode_rl.runs.solving.search import ScoredAgent, Search, kind_of
from tilecode_rl.runs.trial import Trial

PARALLEL_SECONDS = 20  # Another process needs a few to start.
_ACTOR_STEPS = 1_500_000  # Of the bare environment. With fewer, an actor-critic cannot win.
_JUDGING_SHARE, _CHECKING_SHARE = 0.08, 0.2
_LAW_SHARE, _TRYING_SHARE, _LEARNING_SHARE = 0.35, 0.1, 0.3
_MOST_SPEED_UP = 10  # Of a bare environment, over a replay learner on it.
_LEAST_LAW_STEPS, _LEAST_LAW_EPISODES = 100_000, 800
_LATE_SECONDS = 2.0
_COPY = "the copy of your controller"
_PROBE, _TRAINING = 10, 11  # Uses of the seed.


def learn_from_few_steps(search: Search, budget: Budget) -> None:
    """Train the best agent so far, or else a new replay learner."""
    earlier = search.best
    is_law = earlier in search.laws.values()
    is_far = earlier and is_law and earlier.agent.num_timesteps >= _LEAST_LAW_STEPS / 2
    if is_far or needs_law(search):
        search_laws(search, budget.share(1 - 2 * _JUDGING_SHARE * (not search.task.fast)))
        _select(search, [earlier], budget)
        return
    main = search.best = search.replay or search.learner or _new_learner(search)
    trials = _other_trials(search, budget)
    if search.task.shown and search.task.playable:
        search.imitation = search.imitation or new_law(search)
    if main is search.replay and not (trials or search.laws or main.agent.num_timesteps):
        earlier = search_in_model(search, main, budget) or earlier
    is_modelled = earlier in search.laws.values()  # It stays ahead until it is beaten.
    search.best = earlier if is_modelled else main
    if not (trials or search.laws) and _LAW_SHARE * budget.steps >= _LEAST_LAW_STEPS:
        search.train(main, first := budget.share(_LEARNING_SHARE), lambda _: True)
        search.checkpoint(main)
        if _MOST_SPEED_UP * first.steps_spent >= _LEAST_LAW_STEPS and _try_laws(search, budget):
            _select(search, [main, earlier], budget.share(_JUDGING_SHARE))
            learn_from_few_steps(search, budget)  # The rest goes to whichever is ahead.
            return
    has_choice = bool(trials or search.laws or search.imitation or earlier not in (None, main))
    judging = _CHECKING_SHARE if is_modelled and not search.task.fast else _JUDGING_SHARE
    training = budget.share(1 - judging * has_choice)
    if is_modelled and math.isfinite(budget.steps):  # The model's rounds may have left few.
        spared = 0 if search.task.fast else int(_JUDGING_SHARE * budget.steps)
        training = training.part(steps=max(budget.steps_left - spared, 0))
    with _training_elsewhere(search, trials, training) as collect:
        trial, is_unbroken = main.trial, main.agent.num_timesteps == budget.steps_spent
        search.train(main, training, lambda each: each is search.best)
        main.trial = trial if is_unbroken and not earlier else main.trial  # Nothing else played.
        search.checkpoint(search.best)
        others = [] if budget.interrupted else list(collect())
    if has_choice and not budget.interrupted:
        _select(search, [main, earlier, *others], budget)


def _new_learner(search: Search) -> ScoredAgent:
    replay = search.replay_agent()
    if search.task.shown:  # They are the baseline's episodes, since a log would have begun it.
        replay.agent.learn_from(search.task.shown, check_memory=False)
        replay.trial = None
    return replay


def _try_laws(search: Search, budget: Budget) -> bool:
    """Search, if a short trial shows that it would get enough steps and episodes."""
    if not (budget.lasts() and (law := leading_law(search))):
        return False
    law.train(budget.part(steps=1))  # So compiling is no part of its speed.
    share = budget.share(_LAW_SHARE / (1 - _LEARNING_SHARE))
    law.train(trial := share.share(_TRYING_SHARE))
    enough = _TRYING_SHARE * _LEAST_LAW_STEPS, _TRYING_SHARE * _LEAST_LAW_EPISODES
    if trial.steps_spent < enough[0] / 2 or len(law.agent.episode_returns) < enough[1]:
        search.laws.clear()
        return False
    search_laws(search, share)
    return not budget.interrupted


def _other_trials(search: Search, budget: Budget) -> list[Trial]:
    task = search.task
    free = math.isinf(budget.steps) and not search.is_guided and task.fast is None
    has_room = search.n_jobs > 1 and budget.seconds_left >= PARALLEL_SECONDS
    if not (free and has_room and may_start_processes() and describe_stock(task.real)):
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


def _select(search: Search, agents: list[ScoredAgent | None], budget: Budget) -> None:
    select(search, agents, budget)
    given = dict.fromkeys([search.imitation, *search.laws.values(), *agents])
    judged = [each for each in given if each and each.judged]
    if search.best and search.best.judged:
        names = {x: _COPY if x is search.imitation else kind_of(x.agent) for x in judged}
        scores = ", ".join(f"{name} {significant(x.score)}" for x, name in names.items())
        count = len(search.best.judged.returns)
        search.say(f"Over {count:,} fresh episode{'s' * (count > 1)}: {scores}.")
    else:
        search.say("The candidates could not be compared: their episodes were not done in time.")
    if search.imitation and search.best is search.imitation:
        search.say(f"Nothing clearly beat {_COPY}, so that is kept.")
