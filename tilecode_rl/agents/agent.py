"""What every TD learner does: train, report, and save."""

import contextlib
import copy
import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import gymnasium as gym
import numpy as np

from tilecode_rl import progress
from tilecode_rl._checks import one_of, whole_number
from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.agents import reports, saving, training
from tilecode_rl.agents.actions import Actions
from tilecode_rl.agents.diagnostics import EndlessCheck, RangeCheck, check_not_overridden
from tilecode_rl.agents.engine import Engine
from tilecode_rl.agents.has_settings import HasSettings
from tilecode_rl.agents.keep_best import BestCheckpoint
from tilecode_rl.agents.loops.backend import Backend, Loop
from tilecode_rl.agents.loops.gymnasium import Behaviour
from tilecode_rl.agents.policies.policy import Policy
from tilecode_rl.agents.presets import PRESETS, preset_for
from tilecode_rl.agents.rules.rule import Rule
from tilecode_rl.agents.settings import checked, resolve
from tilecode_rl.agents.state import Tables
from tilecode_rl.agents.tensorboard_log import TensorBoardLog
from tilecode_rl.agents.turns import Turns
from tilecode_rl.envs.binding import EnvBinding, HasEnv
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.registry import make_env
from tilecode_rl.storage import PathLike, Saved, write_model
from tilecode_rl.tiling.coder import TileCoder, coder_for
from tilecode_rl.tiling.defaults import GENERAL_HASH_SIZE, WIDE

if TYPE_CHECKING:
    from tilecode_rl.event_log import EventLog

# Each use of the seed has a stream of its own, so no training episode is one that `evaluate` plays.
CHOICES, EPISODES, SCORING, PREDICTIONS, FITTING = range(5)
_COPIED_EPISODES = 2**14


class Agent(HasEnv, HasSettings):
    """A table of weights on tiles, which a TD rule trains on an environment.

    A subclass has an `agent_class` decorator, passes its arguments to `_setup`, and has `_method`.
    """

    _user_episode = False  # Whether `start`, not `learn`, began the running episode.
    _has_looped = False

    def learn(
        self,
        total_timesteps: int | None = None,
        *,
        episodes: int | None = None,
        callback: Callable[[Self], object] | None = None,
        callback_steps: int | None = None,
        callback_episodes: int | None = None,
        callback_seconds: float | None = None,
        progress_bar: bool = False,
    ) -> Self:
        """Train for this many more steps or episodes, whichever ends first.

        With neither, it trains for `settings["total_timesteps"]`. `callback(agent)` runs when
        the count of steps or episodes reaches a multiple of its interval, or when its seconds
        have passed; with no interval, every 1,000 steps. It stops training by returning False.
        """
        engine = self._engine
        with self._turns.learning(), contextlib.ExitStack() as stack:
            self._check_can_learn()
            check_not_overridden(self)
            if total_timesteps is None and episodes is None:
                total_timesteps = engine.settings["total_timesteps"]
            last_step = training.count_after(engine.steps, "total_timesteps", total_timesteps)
            last_episode = training.count_after(engine.n_episodes, "episodes", episodes)
            intervals = training.read_intervals(
                callback, callback_steps, callback_episodes, callback_seconds
            )
            with self._turns:
                self._renew_loop()
            own = list(self._checks)
            if engine.settings.get("keep_best") and total_timesteps != 0:
                own.append(self._checkpoint)
                self._checkpoint.latest_wins = bool(self._checkpoint.latest_wins)
                stack.callback(self._checkpoint.training_stopped)
            if log := self.open_log():
                own.append(curves := reports.Curves(engine, log))
                stack.callback(curves.write)
            if progress_bar:
                update = stack.enter_context(progress.progress_bar("Training"))
                own.append(reports.ProgressBar(engine, update, last_step, last_episode))
            users = callback and training.UserCallback(engine, lambda: callback(self), *intervals)
            training.train(engine, self._loop, self._turns, last_step, last_episode, own, users)
        return self

    def save(self, path: PathLike) -> None:
        """Write all that is needed to act and to resume. `tilecode_rl.load` opens it."""
        with self._turns:
            write_model(path, self._capture(Path(path)))

    def set_env(self, env: str | gym.Env[Any, Any]) -> None:
        """Learn on another environment, of the same spaces, from the next step on."""
        with self._turns:
            self._checkpoint.acting_tables()
            self._backend.attach(env)

    @property
    def backend(self) -> str:
        """The training loop: "compiled" or "gymnasium"."""
        return "gymnasium" if self._backend.reason else "compiled"

    @property
    def backend_reason(self) -> str | None:
        """Why the loop is not the compiled one."""
        return self._backend.reason

    @property
    def coder(self) -> TileCoder:
        return self._tables.coder

    @property
    def weights(self) -> Floats:
        """The weights that act, (n_features, n_actions). Under `keep_best` they are read-only."""
        weights = self._tables.matrix()
        weights.flags.writeable = self._checkpoint.best is None
        return weights

    @property
    def num_timesteps(self) -> int:
        return self._engine.steps

    @property
    def episode_returns(self) -> Floats:
        """The total reward of each finished training episode. A long history is read-only."""
        return _history(self._engine.returns)

    @property
    def episode_lengths(self) -> Ints:
        return _history(self._engine.lengths)

    @property
    def episode_steps(self) -> int:
        """The steps so far of the latest episode."""
        return int(self._engine.episode["length"])

    @property
    def uses_action_masks(self) -> bool:
        return self._engine.learner.mask is not None

    @property
    def clipped_share(self) -> float:
        """The share of training steps whose observation lay outside the coder's range."""
        return int(self._engine.counters["clipped"]) / max(self._engine.steps, 1)

    @property
    def visited_share(self) -> float:
        """The share of tiles that training has met."""
        return self._engine.visited_share

    def simulated_returns(self, n_episodes: int, seed: int) -> Floats | None:
        """Greedy returns on the environment's simulator, or None where there is none."""
        with self._turns:
            count = whole_number("n_episodes", n_episodes)
            return self._backend.play(self._engine, self._tables, count, seed)

    def log_to(self, folder: PathLike) -> "EventLog":
        """Log to TensorBoard in this very folder, continuing whatever curve it holds."""
        named = {"agent": type(self).__name__, "env": self.env_id}
        return self._tensorboard.open(Path(folder), self.num_timesteps, named | self.settings)

    def open_log(self) -> "EventLog | None":
        """The TensorBoard log, if the agent has one."""
        folder = self._tensorboard.folder_to_open(type(self).__name__, self.num_timesteps)
        return self.log_to(folder) if folder else self._tensorboard.log

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.env_id}: {self.num_timesteps:,} steps>"

    def __reduce__(self) -> tuple[Any, ...]:
        # The bound kernels point into this agent's arrays, so a copy is built afresh.
        with self._turns:
            return self._revive, (copy.deepcopy(self._capture()), self._binding.attached)

    # What a kind of agent decides.

    def _method(self, settings: Mapping[str, Any]) -> tuple[Rule, Policy]:
        raise NotImplementedError

    def _action_set(self, settings: dict[str, Any]) -> Actions:
        return Actions.listed(self.action_space, settings)

    def _first_coder(self, coder: TileCoder | None, tiling: dict[str, Any]) -> TileCoder:
        return coder_for(self.observation_space, coder, tiling)

    def _behaviour(self) -> Behaviour | None:
        """What acts on the Gymnasium loop, if not the policy."""
        return None

    # What all kinds share.

    def _setup(self, arguments: Mapping[str, Any]) -> None:
        """Build the agent from its constructor's `locals()`. `env` may be an `EnvBinding`."""
        env, preset, coder = (arguments.get(name) for name in ("env", "preset", "coder"))
        options = {name: arguments[name] for name in self.kind.options.keys() & arguments.keys()}
        options |= arguments.get("coder_options", {})
        real = None if isinstance(env, EnvBinding) else make_env(env)
        self._binding = env if real is None else EnvBinding.of(real)  # type: ignore[assignment]
        self._backend = Backend(self._binding, arguments.get("backend", "auto"))
        stock = None if real is None else preset_for(real)
        name = preset and one_of("preset", preset, ("auto", *PRESETS))
        name = stock if name == "auto" else name
        settings, tiling = resolve(self.kind, name, bool(preset), options)
        if coder is not None:
            tiling = {key: value for key, value in tiling.items() if options.get(key) is not None}
        elif preset and not tiling.keys() - {"low", "high"} and self._binding.flat.width > WIDE:
            tiling["hash_size"] = GENERAL_HASH_SIZE
        seed = arguments.get("seed")
        settings = {
            "preset": name or ("general" if preset else None),
            "seed": secrets.randbits(32) if seed is None else whole_number("seed", seed, 0),
            **settings,
        }
        if isinstance(tiling.get("offsets"), str):  # The coder keeps only the fractions.
            settings["offsets"] = tiling["offsets"]
        self._assemble(self._first_coder(coder, tiling), settings)
        log = arguments.get("tensorboard_log")
        self._tensorboard = TensorBoardLog(None if log is None else Path(log))
        if real is not None:
            self._backend.attach(real, translate=True)
            is_fitted = "preset" not in arguments and coder is None and not tiling
            if not (stock or is_fitted):
                self._checks.append(RangeCheck(self._engine))
            if "gamma" in settings and not (time_limit(real) or settings.get("max_episode_steps")):
                self._checks.append(EndlessCheck(self._engine))

    def _assemble(self, coder: TileCoder, settings: dict[str, Any]) -> None:
        self._root_seed, self._turns = settings["seed"], Turns()
        actions = self._action_set(settings)
        self._engine = Engine(
            coder, *self._method(settings), actions, settings, self._seed(CHOICES)
        )
        self._checkpoint = BestCheckpoint(self._engine, self._backend, self._seed(SCORING))
        self._tensorboard = TensorBoardLog()
        self._checks: list[training.Callback] = []

    @property
    def _tables(self) -> Tables:
        """The weights that act."""
        if self._checkpoint.latest_wins is None:
            with self._turns:
                return self._checkpoint.acting_tables()
        return self._checkpoint.acting_tables()

    def _seed(self, *stream: int) -> int:
        sequence = np.random.SeedSequence(self._root_seed, spawn_key=stream)
        return int(sequence.generate_state(1, np.uint64)[0])

    def _loop(self, after_user: bool) -> Loop:
        """The loop for the next chunk. A callback may have changed or used the environment."""
        backend = self._backend
        if backend.loop is None or self._user_episode:
            self._renew_loop()
        elif after_user and not backend.is_unchanged() and not self._renew_loop():
            self._checkpoint.rescore()
        assert backend.loop is not None
        return backend.loop

    def _renew_loop(self) -> bool:
        engine = self._engine
        seed = self._seed(EPISODES, engine.steps)
        if is_new := self._backend.renew(engine, self._behaviour(), seed):
            self._checkpoint.rescore(is_resumed=not self._has_looped)
        self._has_looped = True
        if self._user_episode:
            engine.episode["running"] = self._user_episode = False
        return is_new

    def _check_can_learn(self) -> None:
        self._engine.check_sound()

    def _capture(self, path: Path | None = None) -> Saved:
        header = {
            "settings": dict(self._engine.settings),
            "environment": self._binding.to_header(),
            "user_episode": self._user_episode,
            **self._tensorboard.to_header(path),  # A copy in memory must not write over the curve.
        }
        saved = Saved(self.kind.name, header, {})
        saving.store_engine(saved, self._engine)
        self._checkpoint.acting_tables()
        saving.store_checkpoint(saved, self._checkpoint, self._engine.tables.coder)
        saving.store_backend(saved, self._backend)
        return saved

    @classmethod
    def _restore(cls, saved: Saved) -> Self:
        agent = cls.__new__(cls)
        agent._fill(saving.migrated(saved))
        return agent

    def _fill(self, saved: Saved) -> None:
        header, given = saved.header, saved.header["settings"]
        self._binding = EnvBinding.from_header(header["environment"])
        self._backend = Backend(self._binding, header["environment"]["backend"])
        coder = saving.read_coder(saved)
        if len(coder.low) != self._binding.flat.width:  # Its range may be a mere placeholder.
            raise ValueError("the coder is for another observation")
        origin = {"preset": given["preset"], "seed": whole_number("seed", given["seed"], 0)}
        scheme = {"offsets": str(given["offsets"])} if "offsets" in given else {}
        self._assemble(coder, origin | checked(self.kind, given) | scheme)
        saving.restore_engine(saved, self._engine)
        saving.restore_checkpoint(saved, self._checkpoint, self._engine)
        saving.restore_backend(saved, self._backend)
        self._tensorboard.restore(header, saved.path)
        self._user_episode = bool(header["user_episode"])

    @classmethod
    def _revive(cls, saved: Saved, env: gym.Env[Any, Any] | None) -> Self:
        agent = cls._restore(saved)
        if env is not None:
            agent.set_env(env)
        return agent


def _history(values: Any) -> Any:
    """A copy while that is free, so that a callback which reads it stays linear in time."""
    if len(values) <= _COPIED_EPISODES:
        return values.copy()
    values.flags.writeable = False
    return values
