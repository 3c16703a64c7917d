"""A model's environment: its spaces, and how a saved file names it."""

from collections.abc import Mapping
from typing import Any, Self

import gymnasium as gym
import numpy as np

from tilecode_rl.envs.conversions import Conversions
from tilecode_rl.envs.registry import describe_stock, make_env, rebuild_stock
from tilecode_rl.tiling.spaces import FlatSpace, space_from_dict, space_to_dict

_ROUNDING = 1e-4  # A bound that was logged to a few digits is still the bound.


class EnvBinding:
    """Holds the environment, or after loading what is known of it.

    Bare spaces count as `inferred` from demonstrations: they may be narrower than the real ones.
    """

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        self.inferred = True
        self.flat = FlatSpace(observation_space)
        self.observation_space, self.action_space = observation_space, action_space
        self.env_id: str | None = None
        self.attached: gym.Env[Any, Any] | None = None
        self._stock: dict[str, Any] | None = None
        self._conversions: Conversions | None = None  # A file's, until an environment is attached.

    @classmethod
    def of(cls, env_or_id: Any) -> Self:
        """Bind an environment, with its own spaces."""
        env = make_env(env_or_id)
        binding = cls(env.observation_space, env.action_space)
        binding.inferred = getattr(env.unwrapped, "spaces_inferred", False)
        binding.attach(env)
        return binding

    @property
    def env(self) -> gym.Env[Any, Any]:
        if self.attached is None:
            if self._stock is None:
                raise ValueError(
                    f"This model learned on a wrapped, changed or user's environment "
                    f"({self.env_id or 'with no id'}), or on none, so a file cannot rebuild it. "
                    f"Pass it: load(path, env=...), or --env on the command line."
                )
            self.attach(rebuild_stock(self._stock))
        assert self.attached is not None
        return self.attached

    @property
    def conversions(self) -> Conversions | None:
        """What wrappers lie between the model and the plant, if that is known."""
        return self._conversions if self.attached is None else Conversions.of(self.attached)

    def fitting(self, env_or_id: Any) -> gym.Env[Any, Any]:
        """The environment, if it has this binding's spaces, or room for inferred ones."""
        env = make_env(env_or_id)
        if self.inferred:
            self.check_could_have_logged(env, same_form=True)
        else:
            check_spaces(self.observation_space, self.action_space, env)
        return env

    def check_could_have_logged(self, env: gym.Env[Any, Any], *, same_form: bool) -> None:
        """Refuse an environment that the demonstrations behind these spaces cannot have come from.

        With `same_form`, it must also give and take values as the spaces do, with no conversion.
        """
        seen, done = FlatSpace(env.observation_space), FlatSpace(env.action_space)
        actions = FlatSpace(self.action_space)
        fits = (seen.width, done.width) == (self.flat.width, actions.width)
        if fits:
            (low, high), (least, most) = seen.declared_bounds(), _logged_range(self.flat)
            fits = _in_order(low, most) and _in_order(least, high)  # Sensors may overshoot.
            (low, high), (least, most) = done.declared_bounds(), _logged_range(actions)
            fits = fits and _in_order(low, least) and _in_order(most, high)
        if fits and same_form:
            # A Tuple of single numbers arrives as one row of them.
            shapes = {leaf.shape for _, leaf in seen.leaves}
            is_row = isinstance(seen.space, gym.spaces.Tuple) and shapes == {()}
            fits = (is_row or seen.space.shape == self.observation_space.shape) and (
                (done.space.shape, done.discrete) == (actions.space.shape, actions.discrete)
            )
        if not fits:
            raise ValueError(
                f"The demonstrations map {self.observation_space} to {self.action_space}, but this "
                f"environment has {env.observation_space} and {env.action_space}. If they came "
                "from it, learn from them again with the environment given."
            )

    def attach(self, env_or_id: Any) -> None:
        """Use this environment from now on."""
        env = self.fitting(env_or_id)
        if env is not self.attached and (learned := self.conversions):
            learned.carry_to(env)
        self.attached = env
        self.env_id = env.unwrapped.spec.id if env.unwrapped.spec else None

    def to_header(self) -> dict[str, Any]:
        """The `environment` entry of a saved file."""
        conversions = self.conversions
        return {
            "observation_space": space_to_dict(self.observation_space),
            "action_space": space_to_dict(self.action_space),
            "inferred": self.inferred,
            "id": self.env_id,
            "stock": self._stock if self.attached is None else describe_stock(self.attached),
            "wrappers": conversions and conversions.to_header(),
        }

    @classmethod
    def from_header(cls, data: Mapping[str, Any]) -> Self:
        """Read what `to_header` wrote."""
        binding = cls(*(space_from_dict(data[f"{x}_space"]) for x in ("observation", "action")))
        binding.env_id = None if data["id"] is None else str(data["id"])
        binding._stock, binding.inferred = data["stock"], data.get("inferred") is True
        if data.get("wrappers"):
            widths = binding.flat.width, FlatSpace(binding.action_space).width
            binding._conversions = Conversions.from_header(data["wrappers"], *widths)
        return binding


class HasEnv:
    """The environment's part of a model's interface."""

    _binding: EnvBinding

    @property
    def env(self) -> gym.Env[Any, Any]:
        """The environment. After `load`, a stock one is rebuilt when first needed."""
        return self._binding.env

    @property
    def env_id(self) -> str | None:
        return self._binding.env_id

    @property
    def observation_space(self) -> gym.Space[Any]:
        return self._binding.observation_space

    @property
    def action_space(self) -> gym.Space[Any]:
        return self._binding.action_space

    @property
    def spaces_inferred(self) -> bool:
        """Whether the spaces came from demonstrations, for want of an environment."""
        return self._binding.inferred

    @property
    def conversions(self) -> Conversions | None:
        """What wrappers lie between the model and the plant, if that is known."""
        return self._binding.conversions

    def set_env(self, env: str | gym.Env[Any, Any]) -> None:
        """Use another environment, of the same spaces, from now on."""
        self._binding.attach(env)


def check_spaces(observation_space: Any, action_space: Any, env: gym.Env[Any, Any]) -> None:
    """Refuse an environment of another task, in which a model might otherwise act in silence."""
    if (
        outline(observation_space) != outline(env.observation_space)
        or action_space != env.action_space
    ):
        raise ValueError(
            f"The model maps {observation_space} to {action_space}, but this environment has "
            f"{env.observation_space} and {env.action_space}. "
            "Pass the environment that it was made for."
        )


def outline(space: gym.Space[Any]) -> Any:
    """A space without its Boxes' bounds, which may differ in a variant of the task."""
    if isinstance(space, gym.spaces.Dict):
        return [(key, outline(part)) for key, part in space.items()]
    if isinstance(space, gym.spaces.Tuple):
        return [outline(part) for part in space]
    return f"shape {space.shape}" if isinstance(space, gym.spaces.Box) else space


def _logged_range(flat: FlatSpace) -> tuple[Any, Any]:
    """Unlike `declared_bounds`, it gives a constant no width."""
    space = flat.space
    return (space.low, space.high) if isinstance(space, gym.spaces.Box) else flat.declared_bounds()


def _in_order(lower: Any, upper: Any) -> bool:
    return bool(np.all((lower <= upper) | np.isclose(lower, upper, rtol=_ROUNDING, atol=0)))
