"""Acting, for anything that owns a model."""

from typing import Any

import numpy as np

from tilecode_rl.model.masks import mask_to_obey
from tilecode_rl.model.model import Model

_NEEDS_STATE = """This agent has memory, so it needs its state from the step before. Use either of:

    action, state = agent.predict(obs, state=state, episode_start=np.array([first]))
    act = agent.controller()  # act(obs) keeps the state itself, and act.reset() clears it"""


class ActsByModel:
    """Gives `predict` and `controller` to a class that has `model`."""

    @property
    def model(self) -> Model:
        """The greedy policy, as data."""
        raise NotImplementedError

    def predict(
        self,
        obs: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        *,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """The action for one observation or a batch, and the next state, as in Stable-Baselines3.

        With no memory, the state is None. With memory, pass back the state that was returned, and
        say in `episode_start` which observations begin an episode.
        """
        model = self.model
        action_masks = mask_to_obey(obs, action_masks, model.uses_action_masks)
        points = model.flat.flatten(obs)
        if not model.state_size:
            return model.step(points, None, False, action_masks)[0], None
        if state is None and not np.all(episode_start):
            raise ValueError(_NEEDS_STATE)
        starts = False if episode_start is None else episode_start
        return model.step(points, state, starts, action_masks)

    def controller(self) -> "Controller":
        """A function `act(obs)` that keeps any state itself. `act.reset()` starts an episode."""
        return Controller(self)


class Controller:
    """A policy as a function of the observation. It follows the policy as that learns."""

    def __init__(self, policy: ActsByModel) -> None:
        self.policy, self.state = policy, None

    @property
    def uses_action_masks(self) -> bool:
        return self.policy.model.uses_action_masks

    def __call__(self, obs: Any, action_masks: Any = None) -> Any:
        starting = self.state is None
        action, self.state = self.policy.predict(
            obs, self.state, starting, action_masks=action_masks
        )
        return action

    def reset(self) -> None:
        self.state = None


class ModelPolicy(ActsByModel):
    """A bare model as a policy, which `evaluate` can play."""

    def __init__(self, model: Model) -> None:
        self._model, self.uses_action_masks = model, model.uses_action_masks
        self.observation_space, self.action_space = model.observation_space, model.output_space

    @property
    def model(self) -> Model:
        return self._model
