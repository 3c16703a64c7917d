"""Policy search's part in `solve`: one agent with memory and one without.

The kind that was asked for leads. The other shows whether memory pays.
"""

from typing import Any

from numba.core import event

from tilecode_rl.agents.search.agent import PolicySearch
from tilecode_rl.envs.budget import Budget
from tilecode_rl.runs.solving.candidates import POLICY_SEARCH
from tilecode_rl.runs.solving.search import ScoredAgent, Search
from tilecode_rl.runs.trial import Trial

_LEADING_SHARE = 0.75
_LAW = 31  # A use of the seed.


def leading_law(search: Search) -> ScoredAgent | None:
    """It starts from the controller that was given, if any. None if the task is too wide."""
    task, goal = search.task, search.goal
    if goal.memory not in search.laws:
        if search.is_guided and not (task.fast or task.shown):
            return None  # It would begin with constant actions.
        options: dict[str, Any] = {"memory": True} if goal.memory else {}
        options |= {"limits": goal.limits, "risk": goal.risk} if goal.limits else {}
        options |= {} if task.fast else {"backend": "gymnasium"}
        try:
            law = search.new_agent(Trial(POLICY_SEARCH, options, search.seed(_LAW)))
            search.laws[goal.memory] = _guided(search, law)
        except ValueError as refusal:
            search.say(f"Left out {POLICY_SEARCH}: {refusal}")
            return None
    search.best = search.best or search.laws[goal.memory]
    return search.laws[goal.memory]


def search_laws(search: Search, budget: Budget) -> None:
    """Give most of the budget to the kind of law that is ahead."""
    if not (asked := leading_law(search)):
        return
    memory, other = search.goal.memory, search.laws.get(not search.goal.memory)
    if other and (not memory or search.best is asked):  # It is settled whether memory pays.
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
    law.agent.n_jobs, part = search.n_jobs, budget
    with event.install_listener("numba:compiler_lock", event.TimingListener()) as compiling:
        search.train(law, part, lambda each: each is search.best)
    if compiling.done and compiling.duration > 0.5 and search.budget.share_spent < 0.5:
        part = search.budget.part(compiling.duration, budget.steps_left)
        search.train(law, part, lambda each: each is search.best)


def _guided(search: Search, law: ScoredAgent) -> ScoredAgent:
    if search.task.shown:
        law.agent.learn_from(search.task.shown)
        law.trial = None
    return law
