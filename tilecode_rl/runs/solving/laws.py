"""Policy search's part in `solve`: one agent with memory and one without.

The kind that was asked for leads. The other shows whether memory pays.
"""

import time
from typing import Any

import numpy as np
from numba.core import event

from tilecode_rl.agents.search.agent import PolicySearch
from tilecode_rl.envs.budget import Budget
from tilecode_rl.runs.solving.candidates import POLICY_SEARCH
from tilecode_rl.runs.solving.search import ScoredAgent, Search
from tilecode_rl.runs.trial import Trial
from tilecode_rl.tiling.spaces import FlatSpace

_LEADING_SHARE = 0.75
_TIMING_SECONDS = 0.2
_LAW = 31  # A use of the seed.


def leading_law(search: Search) -> ScoredAgent | None:
    """It starts from the controller that was given, if any. None if the task is too wide."""
    memory = search.goal.memory
    if memory not in search.laws:
        if not (law := new_law(search)):
            return None
        search.laws[memory] = law
    search.best = search.best or search.laws[memory]
    return search.laws[memory]


def new_law(search: Search) -> ScoredAgent | None:
    """An untrained one, of the kind that was asked for."""
    if _would_begin_blind(search):
        return None
    goal = search.goal
    options: dict[str, Any] = {"memory": True} if goal.memory else {}
    options |= {"limits": goal.limits, "risk": goal.risk} if goal.limits else {}
    options |= {} if search.task.fast else {"backend": "gymnasium"}
    try:
        return _guided(search, search.new_agent(Trial(POLICY_SEARCH, options, search.seed(_LAW))))
    except ValueError as refusal:
        search.say(f"Left out {POLICY_SEARCH}: {refusal}")
        return None


def needs_law(search: Search) -> bool:
    """Whether no table could cover the task: a model of a log, or one that has no bounds."""
    is_unbounded = np.isinf(FlatSpace(search.task.real.action_space).declared_bounds()).any()
    runs_away = any(law.agent.met_instability for law in search.laws.values())
    return bool((search.task.plant or is_unbounded or runs_away) and leading_law(search))


def search_laws(search: Search, budget: Budget) -> None:
    """Give most of the budget to the kind of law that is ahead."""
    if not (asked := leading_law(search)):
        return
    memory, other = search.goal.memory, search.laws.get(not search.goal.memory)
    is_settled = other and (not memory or search.best is asked)  # Whether memory pays.
    if is_settled or (memory and not other and _would_begin_blind(search)):
        train_law(search, asked, budget)
        return
    train_law(search, asked, budget.share(1 - _LEADING_SHARE if other else _LEADING_SHARE))
    agent: PolicySearch = asked.agent
    if not other:
        other = search.laws[not memory] = ScoredAgent(agent.variant(memory=not memory), None)
        if agent.uses_memory:  # Its variant begins afresh.
            _guided(search, other)
    train_law(search, other, budget.part())


def train_law(search: Search, law: ScoredAgent, budget: Budget) -> None:
    """Each form of law is compiled when it is first tried. That is no part of its time."""
    law.agent.n_jobs, began, before = search.n_jobs, time.process_time(), law.agent.num_timesteps
    with event.install_listener("numba:compiler_lock", event.TimingListener()) as compiling:
        search.train(law, budget, lambda each: each is search.best)
    lost = compiling.duration if compiling.done else 0.0
    if (seconds := time.process_time() - began - lost) > _TIMING_SECONDS:
        search.speed = max(law.agent.num_timesteps - before, 1) / seconds
    if lost > 0.5 and search.budget.share_spent < 0.5:
        search.train(law, budget.overtime(lost), lambda each: each is search.best)


def _would_begin_blind(search: Search) -> bool:
    """A new law would try constant actions on a real plant that has a controller."""
    return search.is_guided and not (search.task.fast or search.task.shown)


def _guided(search: Search, law: ScoredAgent) -> ScoredAgent:
    if search.task.shown:
        law.agent.learn_from(search.task.shown)
        law.trial = None
    return law
