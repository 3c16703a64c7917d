"""The agent for a task with no settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.acting import ActingAgent
from tilecode_rl.agents.actions import Actions
from tilecode_rl.agents.agent import FITTING
from tilecode_rl.agents.policies.policy import Policy
from tilecode_rl.agents.replay import logs, options, saving, transitions
from tilecode_rl.agents.replay.exploration import EXPLORER
from tilecode_rl.agents.replay.greedy import Explanation, Greedy
from tilecode_rl.agents.replay.heads import Heads
from tilecode_rl.agents.replay.rule import ReplayRule, visited
from tilecode_rl.agents.replay.state import Replay
from tilecode_rl.agents.replay.teacher import labelled
from tilecode_rl.agents.replay.tilings import Tilings, checking_coder
from tilecode_rl.agents.rules.rule import Rule
from tilecode_rl.agents.saving import Reader
from tilecode_rl.agents.schedule import Schedule
from tilecode_rl.agents.settings import agent_class
from tilecode_rl.data.pairing import Demonstrations
from tilecode_rl.data.spaces import fit_to_spaces, infer_spaces
from tilecode_rl.envs.binding import EnvBinding
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.registry import make_env
from tilecode_rl.envs.stepping import read_reward, single_point
from tilecode_rl.policy import TileTable
from tilecode_rl.storage import PathLike, Saved
from tilecode_rl.tiling.coder import TileCoder, coder_for


@agent_class(defaults=options.DEFAULTS, rows=options.ROWS)
class ReplayQLearning(ActingAgent):
    """Q(λ) replayed from a buffer, on tiles that are fitted to it. It needs no bounds or options.

    `env` may be None, for `learn_from` with no environment. A `coder` is used as it is, in place
    of fitted tiles.
    """

    def __init__(
        self,
        env: str | gym.Env[Any, Any] | None = None,
        *,
        coder: TileCoder | None = None,
        alpha: float | Schedule | None = None,
        gamma: float | None = None,
        first_gamma: float | None = None,
        lam: float | None = None,
        epsilon: float | Schedule | None = None,
        noise: float | None = None,
        replay_ratio: int | None = None,
        buffer_size: int | None = None,
        n_tilings: int | None = None,
        action_masks: bool = False,
        max_episode_steps: int | None = None,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        backend: str = "auto",
    ) -> None:
        self._arguments = {name: value for name, value in locals().items() if name != "self"}
        if coder is not None and n_tilings is not None:
            raise ValueError("Pass either coder= or n_tilings, not both.")
        if env is not None:
            real = make_env(env)
            self._set_up_for(real, time_limit(real))

    def learn_from(self, source: Any) -> Self:
        """Learn from logged steps, or start as a copy of a policy. It takes no step in `env`.

        The agent imitates, and then improves on what it imitated as far as the rewards show.
        `learn` goes on from there, and explores gently unless you changed `epsilon` and `noise`.

        Args:
            source: `Demonstrations`, a clone, or a function from an observation to an action.
        """
        if "_engine" not in vars(self):
            if not isinstance(source, Demonstrations):
                raise ValueError("With no environment, pass what load_demonstrations returns.")
            self._set_up_for(EnvBinding(*infer_spaces(source)), None)
        with self._turns:
            if not isinstance(source, Demonstrations):
                source = labelled(source, self._binding, self._seed(FITTING))
            demos = fit_to_spaces(source, self.observation_space, self.action_space)
            logs.warn_of_missing_rewards(source)
            rule, engine = self._rule, self._engine
            rows = logs.log_rows(demos, rule.heads, len(self._state.allowed))
            state, first = logs.appended(rule, self._state, rows, engine.settings["buffer_size"])
            learned = logs.learn_log(rule, state, first)
            engine.episode["running"] = False
            rule.adopt(engine, *learned)
            engine.set_options(options.gentler(engine.settings))
        return self

    def predict(
        self,
        obs: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        *,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """The greedy action for one observation or a batch, as Stable-Baselines3 returns it.

        With `deterministic=False` it explores, with a generator of its own and no held actions.
        """
        greedy = self._greedy
        rng = None if deterministic else self._prediction_rng
        return greedy.actions(self._binding.flat.flatten(obs), action_masks, rng), None

    def q_values(self, obs: Any) -> Floats:
        """The value of each of `actions`, (..., n), with an action's other dimensions greedy."""
        return self._greedy.q_values(self._binding.flat.flatten(obs))

    def value(self, obs: Any) -> Any:
        """The greedy action's value."""
        return self._greedy.value(self._binding.flat.flatten(obs))

    def explain(self, obs: Any, *, action_masks: Any = None) -> Explanation:
        """The greedy action for one observation, each tile's part in it, and the data behind it."""
        with self._turns:
            return self._greedy.explain(single_point(self._binding.flat, obs), action_masks)

    def update(
        self,
        obs: Any,
        action: Any,
        reward: float,
        next_obs: Any,
        terminated: bool,
        truncated: bool,
        next_action: Any = None,
        *,
        action_masks: Any = None,
    ) -> float:
        """Add a logged or imagined transition to the buffer, and return its one-step TD error.

        It is learned from with the next batch. `action_masks` is that of `next_obs`, and
        `next_action` is not needed. No step or episode is counted.
        """
        flat, reward = self._binding.flat, read_reward(reward)
        point = single_point(flat, obs)
        following = None if terminated else single_point(flat, next_obs)
        taken = self._rule.heads.from_env(action, 1)[0]
        with self._turns:
            greedy = self._greedy
            error = greedy.td_error(point, taken, reward, following, action_masks)
            allowed = None if terminated else greedy.allowed(action_masks, ())
            transitions.add(self._engine, point, taken, reward, following, allowed)
        return error

    def tile_table(self) -> TileTable:
        """The greedy policy, as data."""
        with self._turns:
            tilings, heads = self._rule.tilings, self._rule.heads.described()
            table = TileTable(tilings.coder, self.weights, heads, visited(self._state))
        if not tilings.mixing.size:
            return table
        return table._replace(matrix=np.hstack([np.eye(len(tilings.mixing)), tilings.mixing]))

    @property
    def actions(self) -> NDArray[Any]:
        """The action for each of `q_values`: each dimension's choices, or levels, in turn."""
        heads = self._rule.heads
        scaled = zip(heads.columns.offsets, heads.columns.scales, heads.choices(), strict=True)
        values = np.concatenate([offset + scale * choices for offset, scale, choices in scaled])
        shape = heads.space.shape if len(heads) == 1 else ()
        return values.astype(heads.space.dtype).reshape(-1, *shape)

    @property
    def coder(self) -> TileCoder:
        """The present tilings of the observation. `tile_table()` has the whitened ones too."""
        return self._rule.tilings.of_observation

    @property
    def weights(self) -> Any:
        """The weights that act, read-only: a row for each tile of `tile_table().coder`."""
        weights = self._state.average.reshape(-1, self._rule.heads.width)
        weights.flags.writeable = False
        return weights

    @property
    def visited_share(self) -> float:
        return float(visited(self._state).mean())

    @property
    def clipped_share(self) -> float:
        """The share of the buffer's observations that lie outside the present tiles' range."""
        with self._turns:
            state = self._state
            points = state.buffer.points[: state.counters[0]["rows"]]
            return self.coder.clipped_share(points[:: len(points) // 10_000 + 1])

    def __getattr__(self, name: str) -> Any:
        if name in ("_engine", "_binding", "_turns", "_rule") and "_arguments" in vars(self):
            raise ValueError(
                "This agent has no environment, and so no spaces yet. Call learn_from(demos) "
                "first, or make it with an environment."
            )
        return super().__getattr__(name)  # type: ignore[misc]

    @property
    def _state(self) -> Replay:
        return self._engine.learner.state

    @property
    def _greedy(self) -> Greedy:
        with self._turns:
            return Greedy(self._state, self._rule.tilings, self._rule.heads)

    def _set_up_for(self, env: Any, limit: int | None) -> None:
        given = {name: value for name, value in self._arguments.items() if value is not None}
        chosen = options.for_task(Heads(env.action_space).continuous, limit, given)
        self._setup(chosen | given | {"env": env})
        del self._arguments

    def _first_coder(self, coder: TileCoder | None, tiling: dict[str, Any]) -> TileCoder:
        if coder is None:
            return checking_coder(self._binding.flat)
        return coder_for(self.observation_space, coder, {})

    def _action_set(self, settings: dict[str, Any]) -> Actions:
        return Actions.written(self.action_space)

    def _method(self, settings: Mapping[str, Any]) -> tuple[Rule, Policy]:
        return self._rule, EXPLORER

    def _tiling_settings(self) -> dict[str, Any]:
        return {}

    def _assemble(self, coder: TileCoder, settings: dict[str, Any]) -> None:
        if vars(self).get("_arguments", {}).get("coder") is not None:
            settings["n_tilings"] = None
        heads = Heads(self.action_space)
        self._rule = ReplayRule(self._binding.flat, heads, Tilings.of(coder), settings)
        super()._assemble(coder, settings)
        engine = self._engine
        blank = self._rule.blank(engine.learner.options, self._seed(FITTING))
        self._rule.adopt(engine, blank, self._rule.tilings)

    def _capture(self, path: Path | None = None) -> Saved:
        saved = super()._capture(path)
        saving.store(saved, self._state, self._rule.tilings)
        return saved

    def _fill(self, saved: Saved) -> None:
        super()._fill(saved)
        engine, rule = self._engine, self._rule
        reader, running = Reader(saved, "replay", engine.tables), bool(engine.episode["running"])
        rule.adopt(engine, *saving.restored(saved, reader, rule, self._state, running))
