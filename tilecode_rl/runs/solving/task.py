"""The user's environment, as a search needs it: limited, perhaps translated, and played."""

import contextlib
import copy
import math
import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.endless import ENDLESS_STEPS
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.play import Step, rollout
from tilecode_rl.envs.recognition import why_not_compiled
from tilecode_rl.envs.registry import make_env
from tilecode_rl.envs.simulators.simulator import MismatchError
from tilecode_rl.envs.stepping import find_mask, reset_env
from tilecode_rl.runs.loading import holds_model, load_policy
from tilecode_rl.runs.scoring import Score
from tilecode_rl.runs.sweeps.agents import agent_class
from tilecode_rl.tiling.spaces import FlatSpace

_SHORTEST_CUT = 1000
_PROBING_SHARE = 0.05
_CHECKING_STEPS = 2500  # More than `compile_env` takes on its copy, to try a translation.
_HOLDING = 0.8  # The chance that random play repeats its action, and so gets somewhere.


class Task:
    """Holds the real environment, and `fast`: one for the compiled loop, if there is any.

    With no environment, there are only the demonstrations, and nothing is played.
    """

    def __init__(self, env: Any, demonstrations: Any) -> None:
        self.name = env if isinstance(env, str) else None
        self.playable, self.demonstrations = env is not None, _read_demonstrations(demonstrations)
        self.real: Any = make_env(env) if self.playable else None
        if self.real is not None:
            FlatSpace(self.real.observation_space)  # A refusal comes before any file is touched.
        elif demonstrations is None:
            raise ValueError("There is nothing to learn from. Give env, or demonstrations.")
        self.fast: gym.Env[Any, Any] | None = None
        self.why_slow: str | None = "no step was taken"
        self._has_masks = False

    @property
    def options(self) -> dict[str, Any]:
        """What every agent needs for this task."""
        translated = self.fast is not None and self.fast is not self.real
        masks = {"action_masks": True} if self._has_masks else {}
        return masks | ({"backend": "compiled"} if translated else {})

    def look(self, seed: int) -> None:
        """Find out whether the environment masks actions."""
        self._has_masks = find_mask(self.real, reset_env(self.real, seed)[1]) is not None

    def needed_limit(self, budget: Budget, seed: int, *, probe: bool) -> int | None:
        """A time limit for an environment that has none. One may truncate episodes by itself."""
        if time_limit(self.real) is not None:
            return None
        part = budget.share(_PROBING_SHARE).part(steps=ENDLESS_STEPS * probe)
        steps = list(self.steps(self.random_policy(seed), part, seed))
        if any(step.truncated for step in steps):
            return None
        lengths = np.diff(np.flatnonzero([True, *(step.terminated for step in steps)]))
        cut = min(max(2 * int(lengths.max(initial=0)), _SHORTEST_CUT), ENDLESS_STEPS)
        warnings.warn(
            f"The environment has no time limit, so episodes are cut at {cut:,} steps. For "
            "another limit, pass --max-episode-steps, or wrap it in gymnasium's TimeLimit.",
            stacklevel=2,
        )
        return cut

    def limit_episodes(self, steps: int | None) -> None:
        """Add a time limit. Given an id, it replaces the registered one, as in `train`."""
        if steps and self.name:
            self.real.close()
            self.real = make_env(self.name, max_episode_steps=steps)
        elif steps and self.playable:
            self.real = gym.wrappers.TimeLimit(self.real, steps)

    def compile(self, budget: Budget, *, translate: bool) -> str:
        """Find or make `fast`, and say what happened."""
        from tilecode_rl.compiler.compile import compile_env

        if why_not_compiled(self.real) is None:
            self.fast, self.why_slow = self.real, None
            return "The environment runs on the compiled loop."
        self.why_slow = "the budget is too small to pay for a translation"
        began = budget.seconds_spent
        try:
            if translate:
                self.fast, self.why_slow = compile_env(self.real), None
                return (
                    f"Translated the environment for the compiled loop, in "
                    f"{budget.seconds_spent - began:.1f} s. Scores come from the real one."
                )
        except ValueError as refusal:
            budget.spend(
                min(_CHECKING_STEPS, budget.steps_left) * isinstance(refusal, MismatchError)
            )
            self.why_slow = str(refusal).rstrip(".")
        return f"The environment is stepped from Python: {self.why_slow}."

    def new_agent(self, name: str, seed: int, options: dict[str, Any]) -> Any:
        """Agents on a translation share its machine code, and each may train in its own thread."""
        env = copy.deepcopy(self.fast) if "backend" in options else self.real
        return agent_class(name)(env, seed=seed, **options)

    def attach_real(self, agent: Any) -> None:
        """Give an agent the user's own environment, in place of a translation."""
        if self.playable and agent.env is not self.real:
            agent.set_env(self.real)

    def random_policy(self, seed: int) -> Callable[..., Any]:
        actions, rng = copy.deepcopy(self.real.action_space), np.random.default_rng(seed)
        actions.seed(seed)
        held = actions.sample()

        def act(_observation: Any, action_masks: Any = None) -> Any:
            nonlocal held
            if action_masks is not None and isinstance(actions, gym.spaces.Discrete):
                return actions.sample(np.asarray(action_masks, np.int8))
            held = held if rng.random() < _HOLDING else actions.sample()
            return held

        return act

    def steps(
        self, policy: Any, budget: Budget, seed: int, n_episodes: float = math.inf
    ) -> Iterator[Step]:
        """Play the real environment while the budget lasts."""
        played = rollout(policy, self.real, n_episodes=int(min(n_episodes, 2**62)), seed=seed)
        with contextlib.closing(played):
            while budget.lasts() and (step := next(played, None)):
                budget.spend(1)
                yield step

    def score(self, policy: Any, budget: Budget, seed: int, n_episodes: int) -> Score:
        """Those of the real episodes that end within the budget."""
        returns, lengths, total, length = [], [], 0.0, 0
        for step in self.steps(policy, budget, seed, n_episodes):
            total, length = total + step.reward, length + 1
            if step.terminated or step.truncated:
                returns.append(total)
                lengths.append(length)
                total, length = 0.0, 0
        return Score(np.array(returns), np.array(lengths, np.int64), 0)


def _read_demonstrations(source: Any) -> Any:
    """A file holds a policy to imitate, or else logged steps. Anything else is passed on."""
    if not isinstance(source, str | os.PathLike):
        return source
    from tilecode_rl.data.loading import load_demonstrations

    return load_policy(source) if holds_model(source) else load_demonstrations(source)
