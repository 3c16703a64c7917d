"""What a report needs to know of the environment, which it may outlive."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import one_of, real_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.envs.meanings import meaning_of
from tilecode_rl.envs.signals import read_names
from tilecode_rl.identifying.plant import Plant
from tilecode_rl.tiling.spaces import FlatSpace


class Tracked(NamedTuple):
    """An observation that should follow the one at `source`, or else stay at `value`."""

    position: int
    source: int | None
    value: float = 0.0

    def target(self, observations: Floats) -> Floats:
        if self.source is None:
            return np.full(len(observations), self.value)
        return observations[:, self.source]


class EnvDescription(NamedTuple):
    """Its spaces, and what their numbers are called.

    Attributes:
        choices: The names of a Discrete space's actions, where they are known.
        tracked: None if nobody has said, so that the episodes must show it.
    """

    title: str
    observations: FlatSpace
    actions: FlatSpace
    names: tuple[str, ...]
    action_names: tuple[str, ...]
    choices: tuple[str, ...]
    tracked: list[Tracked] | None

    @classmethod
    def of(cls, env: gym.Env[Any, Any], names: Any = None, track: Any = None) -> Self:
        """The user's `names` and `track` come before those that the environment has."""
        obs, acts = FlatSpace(env.observation_space), FlatSpace(env.action_space)
        title = env.spec.id if env.spec else type(env.unwrapped).__name__
        meaning = meaning_of(title, obs.width)
        own = env.unwrapped if isinstance(env.unwrapped, Plant) else None
        names = read_names(names, obs.width)
        if names is None or names == tuple(obs.names):
            names = own.names if own else tuple(meaning.positions or obs.names)

        actions = tuple(name.replace("obs ", "action ") for name in acts.names)
        actions = ("action",) if actions == ("action 0",) else actions
        actions = own.action_names if own else actions
        choices: tuple[str, ...] = ()
        if isinstance(acts.space, gym.spaces.Discrete):
            choices = meaning.actions if len(meaning.actions) == acts.space.n else ()
        elif len(meaning.actions) == acts.width:
            actions = meaning.actions
        tracked = _read_track(own.track, own.names) if own and own.track else None
        tracked = tracked if track is None else _read_track(track, names)
        return cls(title, obs, acts, names, actions, choices, tracked)


def _read_track(track: Any, names: Sequence[str]) -> list[Tracked]:
    if not isinstance(track, Mapping):
        raise ValueError(
            "track must map observations' names to their set points, such as "
            f'{{"PV": "SP"}} or {{"level": 200}}, not {track!r:.80}.'
        )

    def position(name: Any) -> int:
        return names.index(one_of("A name in track", name, names))

    return [
        Tracked(position(name), position(target))
        if isinstance(target, str)
        else Tracked(position(name), None, real_number(f"The set point of {name}", target))
        for name, target in track.items()
    ]
