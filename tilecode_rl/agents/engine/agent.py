"""What TD learners add to an agent: an engine, the loop that feeds it, and a user's own loop."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.actions import Actions
from tilecode_rl.agents.agent import CHOICES, EPISODES, SCORING, ActingAgent, Agent
from tilecode_rl.agents.callbacks import Callback
from tilecode_rl.agents.engine import saving
from tilecode_rl.agents.engine.diagnostics import EndlessCheck, RangeCheck, check_not_overridden
from tilecode_rl.agents.engine.engine import Engine
from tilecode_rl.agents.engine.keep_best import BestCheckpoint
from tilecode_rl.agents.engine.learner import COUNTERS, OK
from tilecode_rl.agents.engine.loops import Behaviour, Loops, write_point
from tilecode_rl.agents.engine.rule import BehaviourPolicy, Rule
from tilecode_rl.agents.engine.tables import TableFormat, Tables
from tilecode_rl.agents.presets import preset_for
from tilecode_rl.agents.settings import Settings
from tilecode_rl.envs.binding import EnvBinding
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.stepping import read_reward
from tilecode_rl.model.heads.head import Head
from tilecode_rl.model.model import VALUE, Model
from tilecode_rl.progress import ADVICE
from tilecode_rl.storage import Saved
from tilecode_rl.tiling.coder import TileCoder, coder_for


class Algorithm(NamedTuple):
    """All that tells one TD learner from another."""

    rule: Rule
    policy: BehaviourPolicy
    actions: Actions
    heads: Sequence[Head]  # Those of its model.
    n_outputs: int  # The columns of weights.


class TDAgent(Agent):
    """A table of weights on tiles, which an update rule trains. A subclass writes `_algorithm`."""

    _counters = COUNTERS
    _random_stream = CHOICES
    _mixes = False  # Whether a refit may give its model a mixing.

    def __init__(
        self,
        env: str | gym.Env[Any, Any] | EnvBinding,
        *,
        coder: TileCoder | None = None,
        **options: Any,
    ) -> None:
        super().__init__(env, **options)
        self._checks: list[Callback] = []
        tiling = {n: options[n] for n in self.kind.coder_options if options.get(n) is not None}
        # An empty mixing has the type of a later one, so that a single loop is compiled.
        mixing = np.zeros((self._binding.flat.width, 0)) if self._mixes else None
        self._assemble(self._first_coder(coder, tiling), mixing)
        engine, initial_value = self._engine, self._settings.get("initial_value", 0.0)
        engine.counters["random"] = self._seed(self._random_stream)
        engine.counters["scale"] = max(1.0, abs(initial_value))
        if initial_value:
            engine.tables.matrix()[:] = initial_value / self.coder.n_active
        if (real := self._binding.attached) is not None and ADVICE.get():
            if not (self._fits_tiles or preset_for(real)):
                self._checks.append(RangeCheck(engine))
            has_limit = time_limit(real) or self._settings["max_episode_steps"]
            if "gamma" in self._settings and not has_limit:
                self._checks.append(EndlessCheck(self._history))

    def set_env(self, env: str | gym.Env[Any, Any]) -> None:
        """Learn on another environment, of the same spaces, from the next step on."""
        with self._lock:
            earlier, _ = self.env_id, self._tables  # The weights are scored on their own task.
            super().set_env(env)
            self._loops.drop(forget_position=self.env_id != earlier)

    def set_options(self, **options: Any) -> None:
        with self._lock:
            super().set_options(**options)
            self._engine.read_options()

    @property
    def settings(self) -> dict[str, Any]:
        """What was resolved, in JSON's values. `coder.to_dict()` has the whole tiling."""
        return Settings(super().settings | self._tiling_settings())

    @property
    def coder(self) -> TileCoder:
        return self._tables.coder

    @property
    def weights(self) -> NDArray[Any]:
        """The weights that act, with a row for each tile."""
        return self._tables.matrix()

    @property
    def visited_share(self) -> float:
        """The share of tiles that training has met."""
        visited = self._engine.tables.visited
        return int(np.count_nonzero(visited)) / len(visited)

    @property
    def clipped_share(self) -> float:
        """The share of training steps whose observation lay outside the coder's range."""
        return int(self._engine.counters["clipped"]) / max(self.num_timesteps, 1)

    @property
    def episode_steps(self) -> int:
        """The steps so far of the latest episode."""
        return int(self._engine.episode["length"])

    # What a subclass decides.

    def _algorithm(self) -> Algorithm:
        raise NotImplementedError

    def _first_coder(self, coder: TileCoder | None, tiling: dict[str, Any]) -> TileCoder:
        """A new agent's, from the user's coder or options."""
        if isinstance(tiling.get("offsets"), str):  # The coder keeps only the fractions.
            self._settings["offsets"] = tiling["offsets"]
        return coder_for(self.observation_space, coder, tiling)

    @property
    def _fits_tiles(self) -> bool:
        return False

    def _behaviour(self) -> Behaviour | None:
        """What acts on the Gymnasium loop, if not the algorithm's policy."""
        return None

    def _tiling_settings(self) -> dict[str, Any]:
        tiling = {k: v for k, v in self.coder.to_dict().items() if v and k != "offsets"}
        if len(tiling["groups"]) == 1:
            tiling["n_tilings"] = tiling["n_tilings"][0]
            if len(tiling["groups"][0]) == len(tiling["low"]):
                del tiling["groups"]
        if np.ndim(tiling["n_tiles"]) == 1 and len(set(tiling["n_tiles"])) == 1:
            tiling["n_tiles"] = tiling["n_tiles"][0]
        return tiling

    # What all share.

    def _learned_model(self) -> Model:
        return self._tables.model

    def _assemble(self, coder: TileCoder, mixing: Floats | None) -> None:
        rule, policy, actions, heads, n_outputs = self._algorithm()
        acts = isinstance(self, ActingAgent)
        spaces = self.observation_space, self.action_space if acts else VALUE
        as_model = partial(Model, *spaces, heads, uses_action_masks=acts and self.uses_action_masks)
        form = TableFormat(n_outputs, rule.dtype, rule.arrays, rule.trained, as_model)
        tables = Tables(form, coder, mixing)
        self._engine = Engine(tables, rule, policy, actions, self._settings, self._history)
        self._loops = Loops(self._engine, self._backend)
        self._error_mark = self.num_timesteps, 0.0  # The steps and `error_sum` last logged.

    @property
    def _tables(self) -> Tables:
        """Those that act."""
        return self._engine.tables

    def _check_can_learn(self) -> None:
        self._engine.check_sound()

    def _before_training(self) -> list[Callback]:
        self._check_can_learn()
        check_not_overridden(self)
        self._renew_loop()
        self._error_mark = self.num_timesteps, float(self._engine.counters["error_sum"])
        return list(self._checks)

    def _train(self, steps: int, episodes: int) -> None:
        if self._loops.is_stale:
            self._renew_loop()
        self._loops.run_chunk(steps, episodes)

    def _after_users_callback(self) -> None:
        if self._loops.may_have_changed():
            self._renew_loop()

    def _renew_loop(self) -> bool:
        """Return whether the task may be another one now."""
        seed = self._seed(EPISODES, self.num_timesteps)
        return self._loops.renew(self.env, self._behaviour(), seed)

    def _metrics(self) -> dict[str, float]:
        engine, (steps, error_sum) = self._engine, self._error_mark
        self._error_mark = self.num_timesteps, float(engine.counters["error_sum"])
        curves = {
            "train/td_error": (self._error_mark[1] - error_sum) / (self.num_timesteps - steps),
            "train/tiles_visited": self.visited_share,
            "train/learning_rate": engine.current("alpha"),
        }
        if "epsilon" in self._settings:
            curves["rollout/exploration_rate"] = engine.current("epsilon")
        return curves

    def _store(self, saved: Saved) -> None:
        saving.store_engine(saved, self._engine)
        self._loops.store(saved)

    def _load(self, saved: Saved) -> None:
        if "offsets" in (given := saved.header["settings"]):
            self._settings["offsets"] = str(given["offsets"])
        self._checks = []
        self._assemble(*saving.read_tiles(saved, self._binding.flat.width))
        saving.restore_engine(saved, self._engine)
        self._loops.restore(saved)

    @classmethod
    def _migrated(cls, saved: Saved) -> Saved:
        return saving.migrated(saved)


class ControlAgent(TDAgent, ActingAgent):
    """A TD learner that chooses actions. It can keep its best policy, and act in a user's loop."""

    _has_looped = False

    def start(self, obs: Any, *, action_masks: Any = None) -> Any:
        """Begin an episode in your own loop, and return the first action."""
        engine = self._engine
        with self._lock:
            self._see(obs, action_masks)
            engine.start()
            self._loops.user_episode = True
            return engine.actions.to_env(engine.action[0])

    def step(
        self,
        obs: Any,
        reward: float,
        terminated: bool,
        truncated: bool,
        *,
        action_masks: Any = None,
    ) -> Any:
        """Learn from what `env.step` returned. Return the next action, or None at the end."""
        engine = self._engine
        with self._lock:
            if not (self._loops.user_episode and engine.episode["running"]):
                raise ValueError("No episode is running. Call start(obs) after each env.reset().")
            self._see(obs, action_masks, terminated)
            status = engine.step(read_reward(reward), bool(terminated), bool(truncated))
            self._checkpoint.discard()
            return engine.actions.to_env(engine.action[0]) if status == OK else None

    @property
    def weights(self) -> NDArray[Any]:
        """The weights that act, with a row for each tile. Under `keep_best` they are read-only."""
        weights = self._tables.matrix()
        weights.flags.writeable = self._checkpoint.best is None
        return weights

    def _see(self, obs: Any, mask: Any, terminated: bool = False) -> None:
        """Show the engine a state of the user's."""
        self._check_can_learn()
        write_point(self._binding.flat, obs, self._engine.point)
        if not terminated and (mask := self._mask(obs, mask)) is not None:
            if not self.uses_action_masks:
                raise ValueError("This agent learns without masks. Make it with action_masks=True.")
            self._engine.give_mask(mask)

    def _defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        is_implied = given.keys() & {"keep_best_steps", "keep_best_episodes"}
        return super()._defaults(given) | ({"keep_best": True} if is_implied else {})

    def _assemble(self, coder: TileCoder, mixing: Floats | None) -> None:
        super()._assemble(coder, mixing)
        self._checkpoint = BestCheckpoint(self._engine, self._backend, self._seed(SCORING))

    @property
    def _tables(self) -> Tables:
        if self._checkpoint.latest_wins is None:  # They are about to be scored.
            with self._lock:
                return self._checkpoint.acting_tables()
        return self._checkpoint.acting_tables()

    def _before_training(self) -> list[Callback]:
        kept = [self._checkpoint] if self._settings.get("keep_best") else []
        return [*super()._before_training(), *kept]

    def _renew_loop(self) -> bool:
        if is_new := super()._renew_loop():
            self._checkpoint.rescore(is_resumed=not self._has_looped)
        self._has_looped = True
        return is_new

    def _store(self, saved: Saved) -> None:
        super()._store(saved)
        self._checkpoint.store(saved)

    def _load(self, saved: Saved) -> None:
        super()._load(saved)
        self._checkpoint.restore(saved)
