"""The user's environment, as a search needs it: limited, perhaps translated, and played."""

import copy
import os
from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from tilecode_rl.agents.actions import check_action_space
from tilecode_rl.agents.agent import Agent
from tilecode_rl.compiler.deadline import translating_within
from tilecode_rl.data.pairing import Demonstrations
from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.episodes import Episodes
from tilecode_rl.envs.play import play
from tilecode_rl.envs.policies import RandomPolicy
from tilecode_rl.envs.recognition import why_not_compiled
from tilecode_rl.envs.registry import describe_stock, make_limited
from tilecode_rl.envs.signals import Limits, read_names
from tilecode_rl.envs.simulators.simulator import MismatchError, SimulatedEnv
from tilecode_rl.envs.stepping import find_mask, reset_env
from tilecode_rl.identifying.plant import HELD_OUT, SEARCHED, Plant
from tilecode_rl.runs.assessing.baseline import Baseline
from tilecode_rl.runs.assessing.performance import Performance, record_episodes
from tilecode_rl.runs.loading import holds_model, load_policy, open_env
from tilecode_rl.tiling.spaces import FlatSpace

_CHECKING_STEPS = 2500  # More than `compile_env` takes on its copy, to try a translation.
_REPEAT = 0.8  # The chance that random play repeats its action.


class Task:
    """Holds the real environment, and `fast`: one for the compiled loop, if there is any.

    With no environment, there are only the demonstrations, and nothing is played. Of an identified
    plant, the held-out part stands for the real one, and the search meets only the rest.
    """

    def __init__(self, env: Any, demonstrations: Any, baseline: Any = None) -> None:
        self.name = env if isinstance(env, str) else None
        self.playable, self.demonstrations = env is not None, _read_demonstrations(demonstrations)
        self.real: Any = None
        if self.playable:  # A refusal comes before any step, and before any file is touched.
            self.real = open_env(env)
            FlatSpace(self.real.observation_space)
            check_action_space(self.real.action_space)
        elif demonstrations is None:
            raise ValueError("There is nothing to learn from. Give env, or demonstrations.")
        if baseline is not None and not self.playable:
            raise ValueError("A baseline can only be compared by playing it. Give env too.")
        self.plant = self.real.only(SEARCHED) if isinstance(self.real, Plant) else None
        if self.plant:
            self.name, self.real = None, self.real.only(HELD_OUT)
            baseline = self.real.logged_action if baseline is None else baseline
        self.baseline = None if baseline is None else Baseline(baseline, self.real.action_space)
        is_log = isinstance(self.demonstrations, Demonstrations)
        self.shown: Demonstrations | None = self.demonstrations if is_log else None  # To imitate.
        if self.plant and not self.shown:
            self.shown = self.plant.logged_steps()
        self.fast: gym.Env[Any, Any] | None = self.plant
        self.why_slow: str | None = "no step was taken"
        self._has_masks = False
        self._translation: Any = None  # Tied to `real`, which its copies are not.

    @property
    def is_translated(self) -> bool:
        return self.fast is not None and self.fast is not self.real

    @property
    def options(self) -> dict[str, Any]:
        """What every agent needs for this task."""
        masks = {"action_masks": True} if self._has_masks else {}
        return masks | ({"backend": "compiled"} if self.is_translated else {})

    def read_signals(self, names: Any, limits: Any) -> tuple[Sequence[str] | None, Limits]:
        """The names, by default a log's columns, and the limits on the observations so named."""
        columns = self.shown.observation_names if self.shown else ()
        if not self.playable:
            if limits:
                raise ValueError("Limits can only be checked by playing. Give env too.")
            return names or columns or None, Limits.of(None, ())
        flat = FlatSpace(self.real.observation_space)
        is_keyed = isinstance(flat.space, gym.spaces.Dict)  # Its order need not be the log's.
        names = names or (columns if len(set(columns)) == flat.width and not is_keyed else None)
        return read_names(names, flat.width), Limits.of(limits, names or flat.names)

    def look_for_masks(self, seed: int) -> None:
        observation, info = reset_env(self.real, seed)
        self._has_masks = find_mask(self.real, info, observation) is not None

    def limit_episodes(self, steps: int) -> None:
        """Add a time limit. Given an id, it replaces the registered one, as in `train`."""
        unlimited = self.real
        if self.name and not self.fast:
            unlimited.close()
            self.real = make_limited(self.name, steps)
        else:
            self.real = gym.wrappers.TimeLimit(unlimited, steps)
        if self.fast:
            is_own = self.fast is unlimited
            self.fast = self.real if is_own else gym.wrappers.TimeLimit(self.fast, steps)

    def compile(self, budget: Budget, seconds: float) -> str:
        """Find `fast`, or make it within these seconds, and say what happened."""
        if why_not_compiled(self.real) is None:
            self.fast, self.why_slow = self.fast or self.real, None
            return "The environment runs on the compiled loop."
        self.why_slow = "the budget is too small to pay for a translation"
        began = budget.seconds_spent
        try:
            if seconds:
                from tilecode_rl.compiler.compile import compile_env  # It is slow to import.

                with translating_within(seconds):
                    self._translation = compile_env(self.real)
                if self._has_masks and not self._translation.simulator.mask_size:
                    raise ValueError("its action mask cannot be translated")
                self.fast, self.why_slow = copy.deepcopy(self._translation), None
                return (
                    f"Translated the environment for the compiled loop, in "
                    f"{budget.seconds_spent - began:.1f} s. Scores come from the real one."
                )
        except (ValueError, TimeoutError) as refusal:
            budget.spend(
                min(_CHECKING_STEPS, budget.steps_left) * isinstance(refusal, MismatchError)
            )
            self.why_slow = str(refusal).rstrip(".")
        return f"The environment is stepped from Python: {self.why_slow}."

    def training_env(self) -> Any:
        """Copies of a translation share its machine code, and each may train in its own thread."""
        return copy.deepcopy(self.fast) if self.is_translated else self.real

    def attach_real(self, agent: Any) -> None:
        """Give an agent the user's own environment, in place of a translation."""
        if self.playable and agent.env is not self.real:
            self._hand_over(agent)
            agent.set_env(self.real)

    def random_policy(self, seed: int) -> RandomPolicy:
        return RandomPolicy(self.real.action_space, seed, _REPEAT)

    def play(self, policy: Any, budget: Budget, seed: int, **options: Any) -> Episodes:
        """Play the real environment, and never past the budget. A translation takes random play."""
        self._hand_over(policy)
        env = self.training_env() if self.plant or isinstance(policy, RandomPolicy) else self.real
        bounds: dict[str, Any] = {"budget": budget, "min_episodes": 0, "cut_endless": False}
        return play(policy, env, seed=seed, **bounds, **options)

    def record(self, policy: Any, budget: Budget, seed: int, n_episodes: int) -> Performance:
        """Play real episodes that another policy can be given too."""
        self._hand_over(policy)
        return record_episodes(policy, self.real, n_episodes, seed, budget)

    def train_arguments(self, cut: int | None) -> list[str] | None:
        """What names this very environment to the command `train`, if anything can."""
        if self.plant:
            return None
        if self.is_translated and self._translation.simulator.carries_over:
            return None  # The search's own first steps changed what training met.
        name = self.name
        if not name:
            if not self.playable or not (stock := describe_stock(self.real)):
                return None
            spec, limit = gym.spec(stock["id"]), stock["time_limit"]
            has_options = spec.kwargs | stock["kwargs"] != spec.kwargs
            if has_options or (spec.max_episode_steps and not limit):
                return None
            name = spec.id
            cut = None if limit == spec.max_episode_steps else limit
        return [name, "--max-episode-steps", str(cut)] if cut else [name]

    def _hand_over(self, agent: Any) -> None:
        """Give the real environment what training left in the agent's, such as its statistics."""
        own = agent.env.unwrapped if isinstance(agent, Agent) else None
        if self._translation and isinstance(own, SimulatedEnv):
            self._translation.write_back(own.new_state())


def _read_demonstrations(source: Any) -> Any:
    """A file holds a policy to imitate, or else logged steps. Anything else is passed on."""
    if not isinstance(source, str | os.PathLike):
        return source
    from tilecode_rl.data.loading import load_demonstrations

    return load_policy(source) if holds_model(source) else load_demonstrations(source)
