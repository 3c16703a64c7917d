"""A model's environment: its spaces, and how a saved file names it."""

from collections.abc import Mapping
from typing import Any, Self

import gymnasium as gym

from tilecode_rl.environments.registry import describe_stock, make_env, rebuild_stock
from tilecode_rl.tiling.spaces import FlatSpace, space_from_dict, space_to_dict


class EnvBinding:
    """Holds the environment, or after loading what is known of it."""

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        self.flat = FlatSpace(observation_space)
        self.observation_space, self.action_space = observation_space, action_space
        self.env_id: str | None = None
        self.attached: gym.Env[Any, Any] | None = None
        self._stock: dict[str, Any] | None = None

    @classmethod
    def of(cls, env_or_id: Any) -> Self:
        """Bind an environment, with its own spaces."""
        env = make_env(env_or_id)
        binding = cls(env.observation_space, env.action_space)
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

    def fitting(self, env_or_id: Any) -> gym.Env[Any, Any]:
        """The environment, if it has this binding's spaces."""
        env = make_env(env_or_id)
        if outline(env.observation_space) != outline(self.observation_space) or (
            env.action_space != self.action_space
        ):
            raise ValueError(
                f"The model maps {self.observation_space} to {self.action_space}, but this "
                f"environment has {env.observation_space} and {env.action_space}. "
                "Pass the environment that it was made for."
            )
        return env

    def attach(self, env_or_id: Any) -> None:
        """Use this environment from now on."""
        self.attached = env = self.fitting(env_or_id)
        self.env_id = env.unwrapped.spec.id if env.unwrapped.spec else None

    def to_header(self) -> dict[str, Any]:
        """The `environment` entry of a saved file."""
        return {
            "observation_space": space_to_dict(self.observation_space),
            "action_space": space_to_dict(self.action_space),
            "id": self.env_id,
            "stock": self._stock if self.attached is None else describe_stock(self.attached),
        }

    @classmethod
    def from_header(cls, data: Mapping[str, Any]) -> Self:
        """Read what `to_header` wrote."""
        binding = cls(*(space_from_dict(data[f"{x}_space"]) for x in ("observation", "action")))
        binding.env_id = None if data["id"] is None else str(data["id"])
        binding._stock = data["stock"]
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

    def set_env(self, env: str | gym.Env[Any, Any]) -> None:
        """Use another environment, of the same spaces, from now on."""
        self._binding.attach(env)


def outline(space: gym.Space[Any]) -> Any:
    """A space without its Boxes' bounds, which may differ in a variant of the task."""
    if isinstance(space, gym.spaces.Dict):
        return [(key, outline(part)) for key, part in space.items()]
    if isinstance(space, gym.spaces.Tuple):
        return [outline(part) for part in space]
    return f"shape {space.shape}" if isinstance(space, gym.spaces.Box) else space
