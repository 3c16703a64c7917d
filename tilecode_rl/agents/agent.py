"""What every agent does: take options, train with callbacks and reports, act, and save."""

import contextlib
import copy
import dataclasses
import secrets
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import gymnasium as gym
import numpy as np

from tilecode_rl import progress
from tilecode_rl._checks import known_options, whole_number
from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.agents.backend import Backend
from tilecode_rl.agents.callbacks import Callback, UserCallback
from tilecode_rl.agents.explanation import Explanation, explain
from tilecode_rl.agents.history import COUNTS, UNLIMITED, History
from tilecode_rl.agents.lock import FairLock
from tilecode_rl.agents.reports import Curves, ProgressBar, TensorBoardLog
from tilecode_rl.agents.settings import Kind, Settings
from tilecode_rl.envs.binding import EnvBinding, HasEnv
from tilecode_rl.envs.signals import read_names
from tilecode_rl.envs.simulators.simulator import Simulator
from tilecode_rl.envs.stepping import single_point
from tilecode_rl.model.acting import ActsByModel
from tilecode_rl.model.masks import mask_size_of, mask_to_obey
from tilecode_rl.model.model import Model
from tilecode_rl.storage import PathLike, Saved, write_model
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.spaces import FlatSpace

if TYPE_CHECKING:  # Importing it loads TensorBoard.
    from tilecode_rl.event_log import EventLog

# Each use of the seed has a stream of its own, so no training episode is one that `evaluate` plays.
CHOICES, EPISODES, SCORING, PREDICTIONS, FITTING = range(5)
_COPIED_EPISODES = 2**14


class Agent(HasEnv):
    """A model, and a way to train it on an environment.

    A subclass lists its options in `agent_class`, and writes `_learned_model`, `_train`, `_store`
    and `_load`. It builds itself after `Agent.__init__`, or else in `_load`, from `_settings`.
    """

    kind: ClassVar[Kind]
    assessment: Any = None  # What `solve` measured of it. It is not saved.
    _counters: ClassVar[np.dtype[Any]] = COUNTS  # The record of its `History`.
    _translates: ClassVar[bool] = False  # Whether backend="auto" tries a translation.
    _named: tuple[Any, Any]  # The learned model, and that with the names.

    def __init__(
        self,
        env: str | gym.Env[Any, Any] | EnvBinding,
        *,
        seed: int | None = None,
        names: Sequence[str] | None = None,
        tensorboard_log: PathLike | None = None,
        backend: str = "auto",
        **options: Any,
    ) -> None:
        given = self.kind.given(options)
        if _is_tiled(env):
            raise ValueError(
                "This environment is already tiled, and an agent does its own tiling. Pass it "
                "without that wrapper. For the same tiles, write Sarsa(env.env, coder=env.coder)."
            )
        self._binding = env if isinstance(env, EnvBinding) else EnvBinding.of(env)
        own: Any = self._binding.attached and self.env.unwrapped
        is_plant = getattr(own, "spaces_inferred", False)  # Its log names its signals.
        self._action_names = own.action_names if is_plant else None
        self.names = own.names if is_plant and names is None else names
        defaults = {name: row.default for name, row in self.kind.options.items()}
        seed = secrets.randbits(32) if seed is None else seed
        self._open({"seed": seed} | defaults | self._defaults(given) | given, backend)
        self._tensorboard = TensorBoardLog(tensorboard_log)
        is_box = isinstance(self.action_space, gym.spaces.Box)
        self._backend.warns_of_masks = not (is_box or "action_masks" in given)
        if self._binding.attached is not None:
            self._backend.attach(self.env, translate=True)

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
        history, intervals = self._history, (callback_steps, callback_episodes, callback_seconds)
        with self._lock.learning(), contextlib.ExitStack() as stack:
            if total_timesteps is None and episodes is None:
                total_timesteps = self._settings["total_timesteps"]
            end = (
                _count_after(history.steps, "total_timesteps", total_timesteps),
                _count_after(history.episodes, "episodes", episodes),
            )
            users = None if callback is None else UserCallback(history, callback, *intervals)
            with self._lock:
                callbacks = self._before_training()
            if total_timesteps == 0:
                return self
            self.open_log()
            callbacks.append(Curves(history, self._tensorboard, self._metrics))
            if progress_bar:
                update = stack.enter_context(progress.progress_bar("Training"))
                callbacks.append(ProgressBar(history, update, end))
            for each in callbacks:
                stack.callback(each.after_training)
            self._train_until(end, [*callbacks, users] if users else callbacks, users)
        return self

    def save(self, path: PathLike) -> None:
        """Write all that is needed to act and to resume. `tilecode_rl.load` opens it."""
        with self._lock:
            write_model(path, self._capture(Path(path)))

    def set_env(self, env: str | gym.Env[Any, Any]) -> None:
        """Learn on another environment, of the same spaces, from the next step on."""
        with self._lock:
            self._backend.attach(env)

    def set_options(self, **options: Any) -> None:
        """Change options such as `alpha` from the next step on. `agent.alpha = 0.1` does the same.

        A `Schedule` counts from the agent's first step, not from this one.
        """
        rows = self.kind.options
        known_options(options, {*rows, *self.kind.coder_options, "seed"})
        free = [name for name, row in rows.items() if row.changeable]
        if fixed := [name for name in options if name not in free]:
            raise ValueError(
                f"{fixed[0]} is fixed when the agent is made. Only {', '.join(free)} can change."
            )
        with self._lock:
            self._settings |= {name: rows[name].check(name, x) for name, x in options.items()}

    @property
    def model(self) -> Model:
        """What acts, as data. It may read the live weights."""
        learned = self._learned_model()
        if self._names is None:
            return learned
        if self._named[0] is not learned:
            self._named = (
                learned,
                dataclasses.replace(learned, names=self._names, action_names=self._action_names),
            )
        return self._named[1]

    @property
    def names(self) -> tuple[str, ...]:
        """The flat observations' names, for `explain`, pictures and headers. They can be set."""
        return self._names or tuple(self._binding.flat.names)

    @names.setter
    def names(self, names: Sequence[str] | None) -> None:
        self._names, self._named = read_names(names, self._binding.flat.width), (None, None)

    @property
    def settings(self) -> dict[str, Any]:
        """What was resolved, in JSON's values."""
        return Settings(copy.deepcopy(self._settings))

    @property
    def backend(self) -> str:
        """The training loop: "compiled" or "gymnasium"."""
        return "gymnasium" if self._backend.reason else "compiled"

    @property
    def backend_reason(self) -> str | None:
        """Why the loop is not the compiled one."""
        return self._backend.reason

    @property
    def num_timesteps(self) -> int:
        return self._history.steps

    @property
    def episode_returns(self) -> Floats:
        """The total reward of each finished training episode. A long history is read-only."""
        return _shown(self._history.returns)

    @property
    def episode_lengths(self) -> Ints:
        return _shown(self._history.lengths)

    @property
    def uses_action_masks(self) -> bool:
        return bool(self._settings["action_masks"])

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
        # Kernels point into this agent's arrays, so a copy is built afresh.
        with self._lock:
            return self._restore, (copy.deepcopy(self._capture()), self._binding.attached)

    # What a subclass decides. The first four have no default.

    def _learned_model(self) -> Model:
        raise NotImplementedError

    def _train(self, steps: int, episodes: int) -> None:
        """Train for a moment, toward these counts, and count it in `_history`."""
        raise NotImplementedError

    def _store(self, saved: Saved) -> None:
        """Add its own entries to a file."""
        raise NotImplementedError

    def _load(self, saved: Saved) -> None:
        """Build itself from those entries, checking each. The shared ones have been read."""
        raise NotImplementedError

    def _defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults that depend on the environment, or on the options that were given."""
        return {}

    def _before_training(self) -> list[Callback]:
        """Get ready for a call of `learn`, and return its own callbacks."""
        return []

    def _after_users_callback(self) -> None:
        """Catch up with whatever the user did to the environment."""

    def _metrics(self) -> dict[str, float]:
        """Its own curves for TensorBoard, by tag."""
        return {}

    @classmethod
    def _migrated(cls, saved: Saved) -> Saved:
        """A file of an earlier format, in today's names."""
        return saved

    # What all share.

    def _open(self, settings: Mapping[str, Any], backend: str) -> None:
        seed = whole_number("seed", settings["seed"], 0)
        self._settings: dict[str, Any] = {"seed": seed} | self.kind.checked(settings)
        mask_size = mask_size_of(self.action_space) if self.uses_action_masks else 0
        self._backend = Backend(self._binding, backend, mask_size)
        self._backend.translates = self._translates
        self._history, self._lock = History(self._counters), FairLock()

    def _seed(self, *stream: int) -> int:
        sequence = np.random.SeedSequence(self._settings["seed"], spawn_key=stream)
        return int(sequence.generate_state(1, np.uint64)[0])

    def _train_until(
        self, end: tuple[int, int], callbacks: list[Callback], users: UserCallback | None
    ) -> None:
        """Where chunks end never changes the result. Other threads get the agent between them."""
        history, after_user = self._history, False
        while history.steps < end[0] and history.episodes < end[1]:
            with self._lock:
                if after_user:
                    self._after_users_callback()
                steps, episodes = map(min, zip(end, *(c.due() for c in callbacks), strict=True))
                self._train(int(steps), int(episodes))
                for callback in callbacks:
                    callback.after_chunk()
            after_user = users is not None and users.is_due()
            if after_user and users and not users.goes_on(self):
                return

    def _capture(self, path: Path | None = None) -> Saved:
        backend = {"backend": self._backend.wanted, "backend_reason": self._backend.reason}
        header = {
            "settings": dict(self._settings),
            "names": self._names,
            "action_names": self._action_names,
            "environment": self._binding.to_header() | backend,
            **self._tensorboard.to_header(path),  # A copy in memory must not write over the curve.
        }
        self._history.store(saved := Saved(self.kind.name, header, {}))
        self._store(saved)
        return saved

    @classmethod
    def _restore(cls, saved: Saved, env: gym.Env[Any, Any] | None = None) -> Self:
        agent = cls.__new__(cls)
        agent._read(cls._migrated(saved))
        if env is not None:
            agent.set_env(env)
        return agent

    def _read(self, saved: Saved) -> None:
        environment = saved.header["environment"]
        self._binding, self._tensorboard = EnvBinding.from_header(environment), TensorBoardLog()
        self.names, count = saved.header.get("names"), FlatSpace(self.action_space).width
        self._action_names = read_names(saved.header.get("action_names"), count)
        self._open(saved.header["settings"], environment["backend"])
        self._backend.reason = (reason := environment["backend_reason"]) and str(reason)
        self._tensorboard.restore(saved.header, saved.path)
        self._history.restore(saved)
        self._load(saved)


class ActingAgent(Agent, ActsByModel):
    """An agent whose model chooses actions."""

    def predict(
        self,
        obs: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        *,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """The greedy action for one observation or a batch, as Stable-Baselines3 returns it.

        With `deterministic=False` it explores as training would, with a generator of its own.
        """
        action, state = super().predict(obs, state, episode_start, action_masks=action_masks)
        if not deterministic:
            return self._explored(obs, self._mask(obs, action_masks), action), state
        self._review(obs, action)
        return action, state

    def explain(self, obs: Any, *, action_masks: Any = None) -> Explanation:
        """Why it acts as it does on one observation. Print the result."""
        return self._explain(obs, None, action_masks)

    @property
    def simulator(self) -> Simulator | None:
        """The environment's, if it has one."""
        with self._lock:
            return self._backend.for_scoring()

    def simulated_returns(self, n_episodes: int, seed: int) -> Floats | None:
        """Greedy returns on the environment's simulator, or None where there is none."""
        with self._lock:
            count = whole_number("n_episodes", n_episodes)
            return self._backend.play(self.model, count, seed, self._settings["max_episode_steps"])

    def _explain(self, obs: Any, state: Any, mask: Any) -> Explanation:
        point = single_point(self._binding.flat, obs)
        return explain(self.model, self.env_id, point, state, self._mask(obs, mask))

    def _explored(self, obs: Any, mask: Any, greedy: Any) -> Any:
        """What training might do in place of these greedy actions."""
        return greedy

    def _review(self, obs: Any, greedy: Any) -> None:
        """Warn of a greedy action that there is reason to doubt."""

    @cached_property
    def _prediction_rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seed(PREDICTIONS))

    def _mask(self, obs: Any, given: Any) -> Any:
        return mask_to_obey(obs, given, self.uses_action_masks)


def _is_tiled(env: Any) -> bool:
    is_wrapper = isinstance(env, gym.ObservationWrapper)
    return is_wrapper and isinstance(getattr(env, "coder", None), TileCoder)


def _count_after(count: int, name: str, more: int | None) -> int:
    return UNLIMITED if more is None else count + whole_number(name, more, 0, UNLIMITED // 2)


def _shown(values: Any) -> Any:
    """A copy while that is free, so that a callback which reads it stays linear in time."""
    if len(values) <= _COPIED_EPISODES:
        return values.copy()
    values.flags.writeable = False
    return values
