"""What every TD learner does: train, report, and save."""

import contextlib
import copy
import secrets
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import one_of, real_number, whole_number
from tilecode_rl._jit import Floats, Ints
from tilecode_rl.cmac import CMAC
from tilecode_rl.environments.recognition import find_simulator
from tilecode_rl.environments.registry import make_env
from tilecode_rl.storage import PathLike, Saved, write_model
from tilecode_rl.td import reports, snapshot
from tilecode_rl.td.actions import action_set
from tilecode_rl.td.compiled_loop import play
from tilecode_rl.td.engine import Engine
from tilecode_rl.td.gymnasium_loop import Behaviour
from tilecode_rl.td.habitat import Habitat
from tilecode_rl.td.keep_best import Keeper
from tilecode_rl.td.learner import STATE
from tilecode_rl.td.presets import GENERAL_HASH_SIZE, PRESETS, WIDE, preset_for
from tilecode_rl.td.settings import Method, checked, resolve
from tilecode_rl.td.training import Callback, Loop, Watcher, count_after, read_intervals, train
from tilecode_rl.tiling.coder import TileCoder, coder_for

if TYPE_CHECKING:
    from tilecode_rl.logs import EventLog

# Each use of the seed has a stream of its own, so no training episode is one that `evaluate` plays.
_CHOICES, _EPISODES, _SCORING = range(3)


class Agent:
    """A CMAC that a TD rule trains on an environment."""

    _method: ClassVar[Method]
    _loop: Loop | None = None
    _user_episode = False  # Whether `start`, not `learn`, began the running episode.

    def __init__(
        self,
        env: str | gym.Env[Any, Any],
        *,
        preset: str | None,
        coder: TileCoder | None,
        seed: int | None,
        tensorboard_log: PathLike | None,
        backend: str,
        options: Mapping[str, Any],
    ) -> None:
        real = make_env(env)
        habitat = Habitat(real.observation_space, real.action_space, backend)
        name = preset and one_of("preset", preset, ("auto", *PRESETS))
        name = preset_for(real) if name == "auto" else name
        settings, tiling = resolve(self._method, name, bool(preset), options)
        if coder is not None:
            tiling = {key: value for key, value in tiling.items() if options.get(key) is not None}
        elif preset and not tiling.keys() - {"low", "high"} and habitat.flat.width > WIDE:
            tiling["hash_size"] = GENERAL_HASH_SIZE
        settings = {
            "preset": name or ("general" if preset else None),
            "seed": secrets.randbits(32) if seed is None else whole_number("seed", seed, 0),
            **settings,
        }
        if isinstance(tiling.get("offsets"), str):  # The coder keeps only the fractions.
            settings["offsets"] = tiling["offsets"]
        self._assemble(habitat, coder_for(real.observation_space, coder, tiling), settings)
        habitat.attach(real)
        self._board.parent = None if tensorboard_log is None else Path(tensorboard_log)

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
        engine.check_sound()
        if total_timesteps is None and episodes is None:
            total_timesteps = engine.settings["total_timesteps"]
        last_step = count_after(engine.steps, "total_timesteps", total_timesteps)
        last_episode = count_after(engine.n_episodes, "episodes", episodes)
        intervals = read_intervals(callback, callback_steps, callback_episodes, callback_seconds)
        seed = self._seed(_EPISODES, engine.steps)
        loop = self._habitat.loop(engine, self._action_rows, self._behaviour(), seed)
        if loop is not self._loop:
            self._keeper.rescore()
            self._loop = loop
        if self._user_episode:
            engine.place["running"] = self._user_episode = False

        watchers: list[Watcher] = [self._keeper] if engine.settings.get("keep_best") else []
        with contextlib.ExitStack() as stack:
            if log := self.open_log():
                watchers.append(curves := reports.Curves(engine, log))
                stack.callback(curves.write)
            if progress_bar:
                bar = reports.progress_bar(engine, last_step, last_episode)
                watchers.append(stack.enter_context(bar))
            if callback:
                watchers.append(Callback(engine, lambda: callback(self), *intervals))
            train(engine, loop, last_step, last_episode, watchers)
        return self

    def save(self, path: PathLike) -> None:
        """Write all that is needed to act and to resume. `tilecode_rl.load` opens it."""
        write_model(path, self._capture())

    def set_env(self, env: str | gym.Env[Any, Any]) -> None:
        """Learn on another environment, of the same spaces, from now on."""
        self._habitat.attach(env)

    @property
    def env(self) -> gym.Env[Any, Any]:
        """The environment. After `load`, a stock one is rebuilt when first needed."""
        return self._habitat.env

    @property
    def env_id(self) -> str | None:
        return self._habitat.env_id

    @property
    def observation_space(self) -> gym.Space[Any]:
        return self._habitat.observation_space

    @property
    def action_space(self) -> gym.Space[Any]:
        return self._habitat.action_space

    @property
    def backend(self) -> str:
        """The training loop: "compiled" or "gymnasium"."""
        return "gymnasium" if self._habitat.reason else "compiled"

    @property
    def backend_reason(self) -> str | None:
        """Why the loop is not the compiled one."""
        return self._habitat.reason

    @property
    def coder(self) -> TileCoder:
        return self._engine.values.coder

    @property
    def settings(self) -> dict[str, Any]:
        """A copy of what was resolved, in JSON's values. `coder.to_dict()` has the whole tiling."""
        tiling = {k: v for k, v in self.coder.to_dict().items() if v and k != "offsets"}
        if len(tiling["groups"]) == 1:
            tiling["n_tilings"] = tiling["n_tilings"][0]
            if len(tiling["groups"][0]) == len(tiling["low"]):
                del tiling["groups"]
        if len(set(tiling["n_tiles"])) == 1:
            tiling["n_tiles"] = tiling["n_tiles"][0]
        return copy.deepcopy(dict(self._engine.settings)) | tiling

    @property
    def weights(self) -> Floats:
        """The weights that answer, (n_features, n_actions). Those of `keep_best` are read-only."""
        weights = self._values.weights
        weights.flags.writeable = self._keeper.best is None
        return weights

    @property
    def num_timesteps(self) -> int:
        return self._engine.steps

    @property
    def episode_returns(self) -> Floats:
        """The total reward of each finished training episode."""
        return self._engine.episodes["total_reward"].copy()

    @property
    def episode_lengths(self) -> Ints:
        return self._engine.episodes["length"].copy()

    @property
    def clipped_share(self) -> float:
        """The share of training steps whose observation lay outside the coder's range."""
        return int(self._engine.tally["clipped"]) / max(self._engine.steps, 1)

    @property
    def visited_share(self) -> float:
        """The share of tiles that training has met."""
        return self._engine.visited_share

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.env_id}: {self.num_timesteps:,} steps>"

    def __reduce__(self) -> tuple[Any, ...]:
        # The bound kernels point into this agent's arrays, so a copy is built afresh.
        return self._revive, (self._capture(), self._habitat._env)

    @property
    def _values(self) -> CMAC:
        return self._keeper.best or self._engine.values

    def _assemble(self, habitat: Habitat, coder: TileCoder, settings: dict[str, Any]) -> None:
        self._habitat = habitat
        self._actions = action_set(self.action_space, settings.get("actions"))
        self._action_rows = self._actions.reshape(len(self._actions), -1).astype(np.float64)
        if settings.get("actions") is not None or isinstance(self.action_space, gym.spaces.Box):
            settings["actions"] = self._actions.tolist()
        self._root_seed, target = settings["seed"], self._method.target
        n_outputs = 1 if target == STATE else len(self._actions)
        values = CMAC(coder, n_outputs=n_outputs, initial_value=settings["initial_value"])
        self._engine = Engine(values, settings, target, len(self._actions), self._seed(_CHOICES))
        self._keeper = Keeper(
            self._engine, _scorer(habitat, self._action_rows, self._seed(_SCORING))
        )
        self._board = reports.Board()

    def _behaviour(self) -> Sequence[Any] | Behaviour:
        actions = self._actions
        # An environment may edit an array that it is given, so it gets a copy.
        is_box = isinstance(self.action_space, gym.spaces.Box)
        return (lambda number, _: actions[number].copy()) if is_box else actions.tolist()

    def _seed(self, *stream: int) -> int:
        sequence = np.random.SeedSequence(self._root_seed, spawn_key=stream)
        return int(sequence.generate_state(1, np.uint64)[0])

    def simulated_returns(self, n_episodes: int, seed: int) -> Floats | None:
        """Greedy returns on the simulator, or None where there is none."""
        return _scorer(self._habitat, self._action_rows, seed)(self._values, n_episodes)

    def log_to(self, folder: PathLike) -> "EventLog":
        """Log to TensorBoard in this very folder, continuing whatever curve it holds."""
        named = {"agent": type(self).__name__, "env": self.env_id}
        return self._board.open(Path(folder), self.num_timesteps, named | self.settings)

    def open_log(self) -> "EventLog | None":
        folder = self._board.folder_to_open(type(self).__name__)
        return self.log_to(folder) if folder else self._board.log

    def _capture(self) -> Saved:
        header, arrays = snapshot.capture(self._engine)
        header["environment"], simulator_arrays = self._habitat.capture()
        header |= {
            "settings": dict(self._engine.settings),
            "coder": self.coder.to_dict(),
            "user_episode": self._user_episode,
            "log_folder": self._board.folder and str(self._board.folder),
            "checked_at": self._keeper.checked_at,
        }
        if self._keeper.best:
            header["best_score"] = self._keeper.score
            arrays["best_weights"] = self._keeper.best.weights
        return Saved(self._method.name, header, arrays | simulator_arrays)

    @classmethod
    def _restore(cls, saved: Saved) -> Self:
        agent, header = cls.__new__(cls), saved.header
        given, coder = header["settings"], TileCoder.from_dict(header["coder"])
        habitat = Habitat.restore(saved)
        coder_for(habitat.observation_space, coder, {})
        # Before anything is allocated: a damaged header could ask for a huge table.
        saved.array("weights", np.float64, (coder.n_features, None))
        origin = {"preset": given["preset"], "seed": whole_number("seed", given["seed"], 0)}
        scheme = {"offsets": str(given["offsets"])} if "offsets" in given else {}
        agent._assemble(habitat, coder, origin | checked(cls._method, given) | scheme)
        snapshot.restore(agent._engine, saved)
        agent._user_episode = bool(header["user_episode"])
        agent._board.folder = Path(header["log_folder"]) if header["log_folder"] else None
        steps = agent.num_timesteps
        agent._keeper.checked_at = whole_number("checked_at", header["checked_at"], 0, steps)
        if "best_score" in header:
            best = saved.array("best_weights", np.float64, agent.weights.shape)
            agent._keeper.keep(best, real_number("best_score", header["best_score"]))
        return agent

    @classmethod
    def _revive(cls, saved: Saved, env: gym.Env[Any, Any] | None) -> Self:
        agent = cls._restore(saved)
        agent._board.folder = None  # A copy must not write over the original's curve.
        if env is not None:
            agent.set_env(env)
        return agent


def _scorer(habitat: Habitat, actions: Floats, seed: int) -> Callable[[CMAC, int], Floats | None]:
    def score(values: CMAC, n_episodes: int) -> Floats | None:
        simulator = find_simulator(habitat.env)
        return None if simulator is None else play(simulator, actions, values, n_episodes, seed)

    return score
