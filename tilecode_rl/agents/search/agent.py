"""`PolicySearch`: the agent, which plays what the search asks for and counts the steps."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import read_n_jobs
from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.actions import check_action_space
from tilecode_rl.agents.agent import EPISODES, FITTING, ActingAgent
from tilecode_rl.agents.callbacks import Callback, UserCallback
from tilecode_rl.agents.explanation import Explanation
from tilecode_rl.agents.options import Option, flag, optional, shared_options
from tilecode_rl.agents.search import saving
from tilecode_rl.agents.search.course import Course
from tilecode_rl.agents.search.imitation import MOST_STEPS, imitations
from tilecode_rl.agents.search.law import constant_law, with_memory
from tilecode_rl.agents.search.lineage import MOST_PARAMETERS, Rules
from tilecode_rl.agents.search.restarts import Progress, from_nothing
from tilecode_rl.agents.search.rollouts import RealRollouts, SimulatedRollouts
from tilecode_rl.agents.settings import agent_class
from tilecode_rl.data.pairing import Demonstrations, demonstrations_of
from tilecode_rl.data.spaces import flattened
from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.episodes import OWN_ENDING_STEPS, Episodes
from tilecode_rl.envs.play import play
from tilecode_rl.envs.signals import RISK, Limits, list_limits, read_risk
from tilecode_rl.model.model import Model
from tilecode_rl.storage import Saved
from tilecode_rl.tiling.spaces import FlatSpace

MAX_OBSERVATIONS = 1000
_IMITATED_EPISODES = 20

OPTIONS = {
    "memory": Option(False, flag, "true|false", "The law may keep state between steps."),
    "limits": Option(
        None,
        optional(list_limits),
        "MAP",
        "Ranges for observations, by position or name: {1: (None, 358)}.",
    ),
    "risk": Option(RISK, read_risk, "X", "The share of episodes that may leave the limits."),
    **shared_options(total_timesteps=10_000_000),
}


@agent_class(OPTIONS)
class PolicySearch(ActingAgent):
    """A linear law with a CMAC's correction on top, searched on the undiscounted return.

    It needs no discount, no Markov state and no scale of reward, but many steps, so it translates
    the environment for the compiled loop if it can. Where no tile was trained, the linear law acts
    alone.
    """

    clipped_share = 0.0  # No observation is clipped, since the law is linear beyond its tiles.
    _translates = _warns_of_no_end = True
    _rollouts: SimulatedRollouts | RealRollouts | None = None

    def __init__(
        self, env: str | gym.Env[Any, Any], *, n_jobs: int | None = None, **options: Any
    ) -> None:
        self.n_jobs = n_jobs
        super().__init__(env, **options)
        check_action_space(self.action_space)
        width = self._binding.flat.width
        if width > MAX_OBSERVATIONS or width * FlatSpace(self.action_space).width > MOST_PARAMETERS:
            raise ValueError(
                f"PolicySearch takes up to {MAX_OBSERVATIONS:,} observations, and "
                f"{MOST_PARAMETERS:,} gains in all. Observe less, or use ReplayQLearning."
            )
        self._begin()

    def learn_from(self, source: Any) -> Self:
        """Start the search afresh, from the linear laws that are nearest to a controller.

        `source` is `Demonstrations`, or a policy, which then plays up to 20 episodes in `env`. On
        a real environment the search goes on from there alone, by small steps at first.
        """
        if not isinstance(source, Demonstrations):
            options: dict[str, Any] = {"max_steps": self._settings["max_episode_steps"]}
            options |= {"n_episodes": _IMITATED_EPISODES, "budget": Budget(steps=MOST_STEPS)}
            played = play(source, self.env, seed=self._seed(FITTING), keep_steps=True, **options)
            source = demonstrations_of(played)
        source = flattened(source, self.observation_space, self.action_space)
        seen, done, starts = source.observations, source.actions, source.episode_starts
        starts = np.zeros(len(seen), bool) if starts is None else starts.copy()
        seen, done = (np.array(x[:MOST_STEPS], float) for x in (seen, done))
        like, starts[0] = self._course.progress.best, True
        memory = self._settings["memory"]
        first, *others = imitations(like, memory, seen, done, starts[:MOST_STEPS])
        with self._lock:
            self._begin(Progress(first.law, first, waiting=others, restarts=0, imitates=True))
        return self

    def explain(self, obs: Any, *, state: Any = None, action_masks: Any = None) -> Explanation:
        """Why it acts as it does. With memory, pass the `state` that `predict` would be given."""
        return self._explain(obs, state, action_masks)

    def variant(self, *, memory: bool) -> Self:
        """A copy with memory or without. It keeps the law, unless it then could not run it."""
        other = copy.copy(self)
        other._settings["memory"] = flag("memory", memory)
        progress = self._course.progress
        is_gentle = progress.imitates and self.backend == "gymnasium"  # The plant may be real.
        other._begin(progress.for_memory(memory, is_gentle))
        return other

    def forgo_tiles(self) -> None:
        """Keep this search linear. One with few steps would spend longer on compiling tiles."""
        self._course.rules = self._course.rules._replace(has_tiles=False)

    def adopt(self, other: Self, played: Sequence[Episodes]) -> None:
        """Take the law of a search in a model, and count the real steps behind that model."""
        with self._lock:
            best = other._course.progress.best
            self._begin(
                Progress(best, replace(other._course.progress.leader, law=best), imitates=True)
            )
            for each in played:
                self._history.add(each.returns, each.lengths)
                self._history.counters["steps"] += each.unfinished

    def set_env(self, env: str | gym.Env[Any, Any]) -> None:
        with self._lock:
            super().set_env(env)
            self._end_rollouts()

    @property
    def n_jobs(self) -> int:
        """The cores to use. It can be set, and None is all."""
        return self._n_jobs

    @n_jobs.setter
    def n_jobs(self, count: int | None) -> None:
        self._n_jobs = read_n_jobs(count)

    @property
    def uses_memory(self) -> bool:
        """Whether the law has found a use for memory."""
        return bool(self._course.progress.best.state_size)

    @property
    def met_instability(self) -> bool:
        """Whether the observations have grown without bound under any law that it tried."""
        return self._course.progress.is_unstable

    @property
    def weights(self) -> Floats:
        """A flat copy of the gains, the biases and the tiles' weights."""
        return self.model.parameters

    def _begin(self, progress: Progress | None = None) -> None:
        if progress is None:
            spaces = self.observation_space, self.action_space
            first = from_nothing(constant_law(*spaces, self.uses_action_masks, True), 0)
            progress = Progress(first.law, first)
        limits = Limits.of(self._settings["limits"], self.names)
        rules = Rules(self._settings["memory"], limits, self._settings["risk"])
        self._course = Course(rules, partial(self._seed, EPISODES), self._show, progress)
        self._show(progress.best)

    def _show(self, law: Model) -> None:
        """An agent with memory is called in one way, whether or not its law has found a use."""
        if self._settings["memory"] and not law.state_size:
            law = with_memory(law, 1, np.zeros(law.width), np.zeros(law.n_outputs))
        self._model = law

    def _learned_model(self) -> Model:
        return self._model

    def _after_users_callback(self) -> None:
        if isinstance(self._rollouts, SimulatedRollouts) and self._backend.has_changed():
            self._end_rollouts()

    def _train_until(
        self, end: tuple[int, int], callbacks: list[Callback], users: UserCallback | None
    ) -> None:
        self._last_step = end[0]
        try:
            super()._train_until(end, callbacks, users)
        finally:
            self._end_rollouts()

    def _end_rollouts(self) -> None:
        rollouts, self._rollouts = self._rollouts, None
        if isinstance(rollouts, SimulatedRollouts):
            rollouts.close()

    def _train(self, steps: int, episodes: int) -> None:
        self._rollouts = self._rollouts or self._new_rollouts()
        self._course.advance(self._rollouts, self._history, (steps, episodes), self._last_step)
        if self._warns_of_no_end and OWN_ENDING_STEPS in self._history.lengths[-1:]:
            self._warns_of_no_end = False
            warnings.warn(
                f"An episode was cut after {OWN_ENDING_STEPS:,} steps. A search needs many "
                "episodes, so pass a smaller max_episode_steps.",
                stacklevel=2,
            )

    def _new_rollouts(self) -> SimulatedRollouts | RealRollouts:
        limit = self._settings["max_episode_steps"]
        if simulator := self._backend.for_training():
            options = {"n_jobs": self.n_jobs, "obeys_masks": self.uses_action_masks}
            return SimulatedRollouts(self._model, simulator, limit, **options)
        return RealRollouts(self.env, limit, self._backend.notice_masks)

    def _metrics(self) -> dict[str, float]:
        progress = self._course.progress
        return {
            "search/stages": progress.stages,
            "search/step_size": progress.leader.step_size,
            "search/episodes_per_candidate": progress.leader.episodes,
            "search/parameters": len(progress.best.parameters),
        }

    def _store(self, saved: Saved) -> None:
        saving.store_law(saved, "model", self._model)
        saving.store_course(saved, self._course, self.backend == "gymnasium")

    def _load(self, saved: Saved) -> None:
        self.n_jobs = None
        self._begin()
        saving.restore_course(saved, self._course)
        self._show(saving.read_law(saved, "model", self._model))
