"""Calling any kind of policy, and the policy that acts at random."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Protocol, runtime_checkable

import numpy as np
from gymnasium import spaces

from tilecode_rl.model.masks import choices_of, read_mask

_PREDICTS_KEYWORDS = "state", "episode_start", "deterministic"


@runtime_checkable
class Policy(Protocol):
    """Whatever acts: our agents and clones, and Stable-Baselines3's models."""

    @property
    def observation_space(self) -> spaces.Space[Any]: ...

    @property
    def action_space(self) -> spaces.Space[Any]: ...

    def predict(
        self, obs: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Any, Any]: ...


class Player:
    """Calls a policy with those of Stable-Baselines3's keywords that it takes."""

    def __init__(self, policy: Any) -> None:
        self._policy, self._call = policy, getattr(policy, "predict", policy)
        if not callable(self._call):
            raise ValueError(
                f"A {type(policy).__name__} is not a policy. Pass an agent, another object with "
                "SB3's predict, or a function from an observation to an action."
            )
        named, takes_any = _keywords(self._call)
        self._takes = [name for name in _PREDICTS_KEYWORDS if takes_any or name in named]
        self.takes_masks = bool(getattr(policy, "uses_action_masks", "action_masks" in named))
        self._state, self._is_first = None, True

    def begin(self) -> None:
        """Forget the last episode."""
        self._state, self._is_first = None, True
        if callable(reset := getattr(self._policy, "reset", None)):
            reset()

    def act(self, observation: Any, mask: Any = None) -> Any:
        keywords = {} if mask is None else {"action_masks": own_copy(mask)}
        if self._call is self._policy:
            return self._call(observation, **keywords)
        known = {"state": self._state, "episode_start": np.array([self._is_first])}
        keywords |= {name: known.get(name, True) for name in self._takes}
        answer = self._call(observation, **keywords)
        answer = answer if isinstance(answer, tuple) else (answer,)
        action, self._state = answer[0], answer[1] if len(answer) > 1 else None
        self._is_first = False
        # SB3 gives a discrete action as a 0-d array, which tabular environments cannot hash.
        return action[()] if isinstance(action, np.ndarray) and not action.ndim else action


class RandomPolicy:
    """Takes any action that the mask allows.

    Where nothing is masked, it repeats its last action with the chance `repeat`, and so gets
    further from the start.
    """

    def __init__(self, action_space: spaces.Space[Any], seed: int | None, repeat: float = 0.0):
        self._space = deepcopy(action_space)  # The user's own space keeps its random stream.
        self._space.seed(seed)
        self._rng, self._repeat = np.random.default_rng(seed), repeat
        self._last = self._space.sample() if repeat else None

    def __call__(self, observation: Any, action_masks: Any = None) -> Any:
        if action_masks is not None and not isinstance(self._space, spaces.Box):
            return _allowed_sample(self._space, action_masks)
        if not self._repeat or self._rng.random() >= self._repeat:
            self._last = self._space.sample()
        return self._last


def own_copy(value: Any) -> Any:
    """A copy that nobody else can change."""
    if isinstance(value, int | float | np.generic):
        return value
    return value.copy() if type(value) is np.ndarray else deepcopy(value)


def _allowed_sample(space: Any, mask: Any) -> Any:
    """As in sb3-contrib, a mask holds each dimension's choices in turn."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return space.sample(mask)  # Such a mask has the space's own form.
    first, counts = choices_of(space)
    ends = np.cumsum(counts)
    parts = np.split(read_mask(mask, ends[-1]).ravel(), ends[:-1])
    if not all(part.any() for part in parts):
        raise ValueError("The action mask allows no action. Allow one, or terminate there.")
    chosen = [space.np_random.choice(np.flatnonzero(part)) for part in parts]
    return (chosen + first).reshape(space.shape).astype(space.dtype)[()]


def _keywords(function: Callable[..., Any]) -> tuple[list[str], bool]:
    """A function's parameters after the observation, and whether it takes any others."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # A built-in function may have no signature.
        return [], False
    return [p.name for p in parameters[1:]], any(p.kind is p.VAR_KEYWORD for p in parameters)
