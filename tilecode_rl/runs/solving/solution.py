"""What a search found: the winner, and the words for it."""

import shlex
from typing import Any, NamedTuple

from tilecode_rl.envs.budget import Budget
from tilecode_rl.runs.solving.search import Search, kind_of
from tilecode_rl.runs.spelling import as_flags


class Solution(NamedTuple):
    """The agent has an `assessment` if enough fresh episodes fitted in the budget."""

    agent: Any
    command: str | None

    def summary(self, budget: Budget) -> str:
        """What was chosen, and how it scored."""
        own, taken = self.agent.num_timesteps, budget.steps_spent
        training = f"trained for {own:,} of the {taken:,} steps that were taken"
        if own > taken:  # It was resumed.
            training = f"trained for {own:,} steps. This run took {taken:,} steps"
        elif not taken:
            training = "with no step in the environment,"
        lines = [f"Chose {kind_of(self.agent)}, {training} in {budget.seconds_spent:.1f} s."]
        if self.agent.assessment:
            lines.append(self.agent.assessment.summary())
        else:
            lines.append("Nothing was scored on the real environment.")
        return "\n".join(lines + [f"To train it again: {self.command}"] * bool(self.command))


def train_command(search: Search) -> str | None:
    """The command that trains the winner again, if there is one that gives the same agent."""
    best, env = search.best, search.task.train_arguments(search.state.cut)
    if not (best and best.trial and best.agent.num_timesteps and env):
        return None
    name, options, seed = best.trial
    if options.get("limits"):  # The command knows the observations by position alone.
        ends = (row[1:] for row in options["limits"])
        options = options | {"limits": dict(zip(search.limits.positions, ends, strict=True))}
    flags = as_flags({"steps": best.agent.num_timesteps, "agent": name, "seed": seed} | options)
    return shlex.join(["tilecode-rl", "train", env[0], *flags, *env[1:]])
