"""What a search found: the winner's score on the real environment, and the words for it."""

import shlex
from typing import Any, NamedTuple

from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.episodes import Episodes
from tilecode_rl.runs.solving.search import Search
from tilecode_rl.runs.spelling import as_flags, score_text

SCORED_EPISODES = 100
_SCORE = 21  # A use of the seed.


class Solution(NamedTuple):
    """`score` is from fresh episodes of the real environment, if enough fitted in the budget."""

    agent: Any
    score: Episodes | None
    command: str | None

    def summary(self, budget: Budget) -> str:
        """What was chosen, and how it scored."""
        own, taken = self.agent.num_timesteps, budget.steps_spent
        training = f"trained for {own:,} of the {taken:,} steps that were taken"
        if own > taken:  # It was resumed.
            training = f"trained for {own:,} steps. This run took {taken:,} steps"
        elif not taken:
            training = "with no step in the environment,"
        lines = [f"Chose {type(self.agent).__name__}, {training} in {budget.seconds_spent:.1f} s."]
        if self.score:
            lines.append(score_text(self.score.returns))
        else:
            lines.append("Nothing was scored on the real environment.")
        return "\n".join(lines + [f"To train it again: {self.command}"] * bool(self.command))


def final_score(search: Search, seconds: float) -> Episodes | None:
    """Fresh episodes of the winner, in this much time, however much the search has left."""
    assert search.best
    budget = Budget(seconds, search.budget.steps_left)
    score = search.task.play(
        search.best.agent, budget, search.seed(_SCORE), n_episodes=SCORED_EPISODES
    )
    search.budget.spend(budget.steps_spent)
    # The episode that was stopped may show that those which ended are only the quick ones.
    if score.unfinished > 2 * score.lengths.max(initial=0):
        search.say(
            f"The budget is too small for a fair score: {len(score.returns):,} episode(s) ended, "
            f"and another was still running after {score.unfinished:,} steps. Use evaluate."
        )
        return None
    return score if len(score.returns) else None


def train_command(search: Search) -> str | None:
    """The command that trains the winner again, if there is one that gives the same agent."""
    best, env = search.best, search.task.train_arguments(search.state.cut)
    if not (best and best.trial and best.agent.num_timesteps and env):
        return None
    name, options, seed = best.trial
    flags = as_flags({"steps": best.agent.num_timesteps, "agent": name, "seed": seed} | options)
    return shlex.join(["tilecode-rl", "train", env[0], *flags, *env[1:]])
