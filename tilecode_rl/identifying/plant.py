"""`Plant`: fitted equations and a log's stretches, as a Gymnasium environment."""

import dataclasses
import functools
import itertools
from dataclasses import dataclass
from typing import Any, Self

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl._numba.packed import Callee, Packed
from tilecode_rl.data.pairing import Demonstrations
from tilecode_rl.envs.play import MAX_EPISODE_STEPS
from tilecode_rl.envs.signals import read_names
from tilecode_rl.envs.simulators.simulator import HasSimulator, Simulator
from tilecode_rl.envs.world import World
from tilecode_rl.identifying import kernel
from tilecode_rl.identifying.fit import Fit
from tilecode_rl.identifying.kernel import FAMILIAR, HEAD, MODEL, PRICE, ROW, Dynamics, PlantView
from tilecode_rl.identifying.rewards import Reward, compile_reward, rewards_at
from tilecode_rl.identifying.series import LONGEST_LAG, REWARD
from tilecode_rl.storage import PathLike, Saved, write_model
from tilecode_rl.tiling.spaces import FlatSpace, space_from_dict, space_to_dict

ALL, SEARCHED, HELD_OUT = range(3)
_SHOWN_ROWS = 20_000


@dataclass(eq=False, repr=False)
class Plant(HasSimulator):
    """What `identify` returns. Each episode draws one plausible model and one stretch of the log.

    Attributes:
        fit: How well it was learned. Print it.
        names, action_names: The columns behind the observation and the action.
        track: Each tracked signal's set point: a name or a number.
        pieces: (piece, 3): its first row, its last, and SEARCHED or HELD_OUT.
        ending: The reward of a step that ends an episode for good, and a cost for each step that
            is then lost. By default, the usual reward.
        starts: Rows to begin at, for a model of played steps. Past the end of a piece, an episode
            then takes another's loads. Otherwise it is cut there.
        part: Which pieces and models it draws from. A search pays for leaving the logged ranges.
    """

    dynamics: Dynamics
    pieces: Ints
    fit: Fit
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    names: tuple[str, ...]
    action_names: tuple[str, ...]
    track: dict[str, str | float]
    max_episode_steps: int
    is_episodic: bool
    reward: Reward | None = None
    ending: tuple[float, float] = (np.nan, 0.0)
    starts: Ints | None = None
    part: int = ALL
    spaces_inferred = True  # The real plant may have wider ones.

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode. `info` gives the model and the row that were drawn."""
        super().reset(seed=seed)
        seen, done = np.zeros(len(self.names)), np.zeros((1, len(self.action_names)))
        if "_world" not in vars(self) or self._world.rng is not self.np_random:
            self._world: World = World(self.simulator, seen, done, self.np_random)
        self._world.reset()
        drawn = {"model": int(self._world.state[MODEL]), "row": int(self._world.state[ROW])}
        return self._world.observation.copy(), drawn

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take one action. One that is out of range is clipped."""
        if "_world" not in vars(self):
            raise gym.error.ResetNeeded("Call reset() before step().")
        values, world = np.array(action, np.float64).ravel(), self._world
        if values.size != len(self.action_names) or np.isnan(values).any():
            raise ValueError(f"The action {action!r} is not in {self.action_space}.")
        world.actions[0] = values
        reward, terminated, truncated = world.act()
        return world.observation.copy(), reward, terminated, truncated, {}

    def logged_action(self, observation: Any = None) -> Any:
        """What was really done at this point of the episode. As a policy, it gives the log back."""
        action = self.dynamics.rows[int(self._world.state[ROW]) + 1, : len(self.action_names)]
        return action.reshape(self.action_space.shape or ()).copy()

    def only(self, part: int) -> Self:
        """A copy that draws from SEARCHED or HELD_OUT pieces and models alone."""
        return dataclasses.replace(self, part=part)

    def logged_steps(self) -> Demonstrations:
        """Some of its pieces, for a search to imitate."""
        own, count = self.own_pieces, len(self.action_names)
        at = np.concatenate([np.arange(first, last) for first, last in own])[:_SHOWN_ROWS]
        rows, starts = self.dynamics.rows, np.isin(at, own[:, 0])
        return Demonstrations(rows[at, count:REWARD], rows[at + 1, :count], starts, self.names)

    def is_familiar(self, least: Floats, greatest: Floats) -> Any:
        """Whether episodes with these extremes stayed near the logged ranges."""
        low, high = self.dynamics.bounds[FAMILIAR:PRICE, len(self.action_names) : REWARD]
        return ((low <= least) & (greatest <= high)).all(axis=-1)

    def save(self, path: PathLike) -> None:
        """`tilecode_rl.load` opens it. A file holds no code, so not a `reward` function."""
        header = {name: getattr(self, name) for name in _PLAIN} | {
            "fit": self.fit.to_dict(),
            "spaces": list(map(space_to_dict, (self.observation_space, self.action_space))),
            "needs_reward": self.reward is not None,
        }
        write_model(path, Saved("Plant", header, self.dynamics._asdict() | {"pieces": self.pieces}))

    @property
    def simulator(self) -> Simulator:
        size = HEAD + (self._depth + self.max_episode_steps + 1) * self.dynamics.rows.shape[1]
        return Simulator(*self._compiled, size, self.max_episode_steps)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_compiled", "_world")}

    def __repr__(self) -> str:
        return f"<Plant: {', '.join(self.action_names)} → {', '.join(self.names)}>"

    __str__ = __repr__

    @property
    def _depth(self) -> int:
        return -int(self.dynamics.terms[:, :3].min(initial=-1) // self.dynamics.rows.shape[1])

    @property
    def own_pieces(self) -> Ints:
        """(piece, 2): those that it draws from."""
        return self.pieces[(self.pieces[:, 2] == self.part) | (self.part == ALL), :2]

    @functools.cached_property
    def _compiled(self) -> tuple[Callee, Callee]:
        own, pieces, length = self.dynamics, self.own_pieces, self.max_episode_steps
        lengths, count = np.ptp(pieces, axis=1), len(self.action_names)
        pieces = pieces[4 * lengths >= min(length, lengths.max())]  # A scrap shows nothing.
        starts = np.concatenate([np.arange(a, max(b - length, a) + 1) for a, b in pieces])
        if self.starts is not None:
            starts = self.starts
        elif self.is_episodic and lengths.max() <= length:
            starts = pieces[:, 0].copy()
        is_last = np.isin(np.arange(len(own.rows)), self.own_pieces[:, 1])
        models, bounds = np.arange(1, len(own.weights)), own.bounds.copy()
        models = models if self.part == ALL else models[self.part - 1 :: 2].copy()
        bounds[PRICE] *= self.part == SEARCHED or self.starts is not None
        reward = self.reward and compile_reward(self.reward, len(self.names), count)
        view = PlantView(
            own._replace(bounds=bounds),
            own.rows.ravel(),
            starts,
            is_last.astype(np.int64),
            models,
            *(self._depth, count, length, self.starts is not None),
            *self.ending,
            reward or Callee(0, "", "", None),
            np.zeros(5, np.int64),
        )
        return kernel.entries(Packed(view))

    def set_reward(self, reward: Reward) -> None:
        """For `load`."""
        rewards_at(reward, self.dynamics.rows, len(self.action_names), self.pieces[:1, 1])
        self.reward = reward

    @classmethod
    def _restore(cls, saved: Saved) -> Self:
        """Check all that becomes an index."""
        plain = {name: saved.header[name] for name in _PLAIN}
        seen, done = map(space_from_dict, saved.header["spaces"])
        for name, space in ("names", seen), ("action_names", done):
            plain[name] = read_names(list(plain[name]), FlatSpace(space).width)
        whole_number("max_episode_steps", plain["max_episode_steps"], 1, MAX_EPISODE_STEPS)
        count = len(plain["action_names"])
        width = count + len(plain["names"]) + 2
        terms = saved.array("terms", np.int64, (None, 5))
        knots = saved.array("knots", float, (None,))
        own = Dynamics(
            saved.array("rows", float, (None, width)),
            saved.array("equations", np.int64, (None, 3)),
            terms,
            saved.array("centres", float, (len(terms),)),
            knots,
            saved.array("weights", float, (None, len(knots))),
            saved.array("bounds", float, (PRICE + 1, width), finite=False),
        )
        pieces = saved.array("pieces", np.int64, (None, 3))
        plant = cls(own, pieces, Fit.from_dict(saved.header["fit"]), seen, done, **plain)
        if not (
            _rise(-LONGEST_LAG * width, terms[:, :3], width - 1)
            and _rise(0, terms[:, 3], terms[:, 4] - 1, len(knots) - 1)
            and _rise(0, own.equations[:, 1], own.equations[:, 2], len(terms))
            and _rise(REWARD, own.equations[:, 0], width - 1)
            and _rise(plant._depth, pieces[:, 0], pieces[:, 1] - 1, len(own.rows) - 2)
            and set(pieces[:, 2]) == {SEARCHED, HELD_OUT}
            and len(own.weights) > 2
        ):
            raise ValueError("its equations do not fit its rows")
        return plant


_PLAIN = "names", "action_names", "track", "max_episode_steps", "is_episodic"


def _rise(*values: Ints | int) -> bool:
    return all(np.all(np.less_equal(a, b)) for a, b in itertools.pairwise(values))
