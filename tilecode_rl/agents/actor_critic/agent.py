"""The actor-critic agent, and its options. `update.py` has its equations."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from tilecode_rl._checks import real_number, whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.actions import Actions
from tilecode_rl.agents.actor_critic import refit
from tilecode_rl.agents.actor_critic.policies import (
    GAUSSIAN,
    HIGH,
    LOW,
    OFFSET,
    SCALE,
    SOFTMAX,
    deviation,
)
from tilecode_rl.agents.actor_critic.update import CRITIC, ActorCriticRule, slowing
from tilecode_rl.agents.engine.agent import Algorithm, ControlAgent
from tilecode_rl.agents.explanation import Explanation
from tilecode_rl.agents.options import KEEP_BEST, Option, shared_options
from tilecode_rl.agents.settings import agent_class
from tilecode_rl.model.heads.clipped import Clipped
from tilecode_rl.model.heads.largest import Largest
from tilecode_rl.tiling.coder import TileCoder

_SOFTMAX_ALPHA = 0.5
_TABLE_ALPHA = 0.1  # A table's states have no neighbours with which to average their luck.
_size = partial(real_number, low=0.0, high=100.0)
_OPTIONS = shared_options(
    "actions", *KEEP_BEST, alpha=0.8, gamma=0.99, lam=0.9, total_timesteps=3_000_000
) | {
    "actor_alpha": Option(
        0.05,
        partial(real_number, low=0.0, high=2.0),
        "X",
        "The actor's first step size: 0.05 for a Gaussian, 0.5 for a softmax, 0.1 for a table.",
        changeable=True,
    ),
    "sigma": Option(
        1.2,
        _size,
        "X",
        "The first noise on a Box's actions, in half-ranges. It falls toward a tenth of this.",
        changeable=True,
    ),
    "smoothness": Option(
        8.0,
        _size,
        "X",
        "How hard a Box's action is pulled toward the last and the next. 0 lets it chatter.",
        changeable=True,
    ),
    "decay_steps": Option(
        200_000,
        partial(whole_number, high=2**62),
        "N",
        "About when the noise has halved, and the step sizes have begun to fall.",
    ),
}


@agent_class(_OPTIONS, coder_options=True)
class ActorCritic(ControlAgent):
    """A policy and its value, learned together: Gaussian for a Box of actions, else softmax.

    It needs no bounds, and the units of observations, actions and rewards do not matter. Its tiles
    are fitted to what it sees, unless it is given a coder, or tiling options other than
    `n_tilings` and `hash_size`. `weights` has the actor's columns, then two of the critic's.
    """

    _first_sizes: tuple[Any, Any] | None = None  # The user's n_tilings and hash_size, if it fits.

    @property
    def actions(self) -> NDArray[Any] | None:
        """The action for each of the softmax's columns, or None for a Gaussian policy."""
        return None if self._box is not None else self._engine.actions.values.copy()

    def value(self, obs: Any) -> Any:
        """The critic's value of one observation, or an array of a batch's."""
        root = self.model.sums(self._binding.flat.flatten(obs))[..., CRITIC]
        origin = self._engine.learner.state.task[0]["origin"]
        return (root * abs(root) + (origin and origin / (1 - self._settings["gamma"])))[()]

    def explain(self, obs: Any, *, action_masks: Any = None) -> Explanation:
        """The likeliest action for one observation, and each active tile's part in it."""
        why = super().explain(obs, action_masks=action_masks)
        why, parts = why._replace(value=float(self.value(obs))), why.contributions[:, :CRITIC]
        if (box := self._box) is not None:
            parts = box[OFFSET] / len(parts) + box[SCALE] * parts
            return why._replace(contributions=parts, means=parts.sum(axis=0))
        allowed = self._actor_outputs(obs, self._mask(obs, action_masks))
        shares = np.exp(allowed - allowed.max())
        return why._replace(
            contributions=parts, preferences=parts.sum(axis=0), probabilities=shares / shares.sum()
        )

    def _defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        defaults, flat = super()._defaults(given), self._binding.flat
        if self._continuous_space(given) is None:
            is_table = len(flat.discrete) == flat.width
            defaults["actor_alpha"] = _TABLE_ALPHA if is_table else _SOFTMAX_ALPHA
        return defaults

    def _algorithm(self) -> Algorithm:
        space = self._continuous_space(self._settings)
        rule = ActorCriticRule(self._binding.flat, space, self._settings["seed"])
        if space is None:
            actions = Actions.listed(self.action_space, self._settings)
            return Algorithm(
                rule, SOFTMAX, actions, [Largest(0, actions.rows)], len(actions.rows) + 2
            )
        columns = rule.constants[[SCALE, OFFSET, LOW, HIGH]].T.tolist()
        heads = [Clipped(j, *numbers) for j, numbers in enumerate(columns)]
        return Algorithm(rule, GAUSSIAN, Actions.written(space), heads, len(heads) + 2)

    def _first_coder(self, coder: TileCoder | None, tiling: dict[str, Any]) -> TileCoder:
        if coder is not None or tiling.keys() - {"n_tilings", "hash_size"}:
            return super()._first_coder(coder, tiling)
        self._first_sizes = tiling.get("n_tilings"), tiling.get("hash_size")
        return refit.first_coder(self._binding.flat, *self._first_sizes)

    def _assemble(self, coder: TileCoder, mixing: Floats | None) -> None:
        super()._assemble(coder, mixing)
        if self._first_sizes:
            sample, n_outputs = self._engine.learner.state.sample, self._engine.tables.n_outputs
            refit.plan_fits(sample, self._binding.flat, n_outputs, *self._first_sizes)

    @property
    def _fits_tiles(self) -> bool:
        return bool(self._engine.learner.state.sample.plan[0]["n_tilings"])

    def _tiling_settings(self) -> dict[str, Any]:
        if not self._fits_tiles:
            return super()._tiling_settings()
        plan = self._engine.learner.state.sample.plan[0]
        return {name: int(plan[name]) for name in ("n_tilings", "hash_size")}

    def _explored(self, obs: Any, mask: Any, greedy: Any) -> Any:
        outputs, rng = self._actor_outputs(obs, mask), self._prediction_rng
        if (box := self._box) is None:
            drawn = (outputs + rng.gumbel(size=outputs.shape)).argmax(axis=-1)
            return self._engine.actions.values.take(drawn, axis=0)
        levels = rng.normal(outputs, deviation(self._settings, self.num_timesteps))
        return self.model.in_space((box[OFFSET] + box[SCALE] * levels).clip(box[LOW], box[HIGH]))

    def _metrics(self) -> dict[str, float]:
        curves, task = super()._metrics(), self._engine.learner.state.task[0]
        critic_share, actor_share = slowing(self._settings, task, self.num_timesteps)
        curves["train/learning_rate"] *= critic_share
        curves["train/actor_learning_rate"] = self._settings["actor_alpha"] * actor_share
        if self._box is not None:
            curves["train/std"] = deviation(self._settings, self.num_timesteps)
        return curves

    @property
    def _box(self) -> Floats | None:
        """The Gaussian policy's scaling and bounds, or None for a softmax."""
        return self._engine.learner.constants

    def _actor_outputs(self, obs: Any, mask: Any) -> Floats:
        outputs = self.model.sums(self._binding.flat.flatten(obs))[..., :CRITIC]
        if mask is None:
            return outputs
        return np.where(self._engine.actions.allowed(mask, outputs.shape[:-1]), outputs, -np.inf)

    def _continuous_space(self, settings: Mapping[str, Any]) -> gym.spaces.Box | None:
        """The action space, unless it holds whole numbers or the user listed actions from it."""
        space = self.action_space
        is_real = isinstance(space, gym.spaces.Box) and np.issubdtype(space.dtype, np.floating)
        return space if is_real and settings.get("actions") is None else None  # type: ignore[return-value]
