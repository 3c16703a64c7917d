"""The actor-critic agent."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, Unpack

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilecode_rl._checks import real_number, whole_number
from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.agents import refitting
from tilecode_rl.agents.acting import ActingAgent
from tilecode_rl.agents.actions import Actions
from tilecode_rl.agents.options import Option
from tilecode_rl.agents.policies import gaussian, softmax
from tilecode_rl.agents.policies.gaussian import HIGH, LOW, OFFSET, SCALE
from tilecode_rl.agents.policies.policy import Policy
from tilecode_rl.agents.rules.actor_critic import CRITIC, ActorCriticRule
from tilecode_rl.agents.rules.rule import Rule
from tilecode_rl.agents.schedule import Schedule
from tilecode_rl.agents.settings import CoderOptions, agent_class
from tilecode_rl.envs.stepping import single_point
from tilecode_rl.policy import Choice, Linear, TileTable
from tilecode_rl.storage import PathLike
from tilecode_rl.tiling.coder import CODER_OPTIONS, TileCoder

_SOFTMAX_ALPHA = 0.5
_TABLE_ALPHA = 0.1  # A table's states have no neighbours with which to average their luck.
_size = partial(real_number, low=0.0, high=100.0)
_ROWS = {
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


class ActorExplanation(NamedTuple):
    """Why an actor acts as it does. The contributions sum to the means, or to the preferences."""

    action: Any
    value: float
    means: Floats | None  # A Box's flat action, before it is clipped to the bounds.
    preferences: Floats | None  # (n_actions,)
    probabilities: Floats | None
    indices: Ints  # (n_active,)
    lower: Floats  # (n_active, d): each active tile's corners
    upper: Floats
    contributions: Floats  # (n_active, means or preferences)


@agent_class(
    defaults={"alpha": 0.8, "gamma": 0.99, "lam": 0.9, "total_timesteps": 3_000_000}, rows=_ROWS
)
class ActorCritic(ActingAgent):
    """A policy and its value, learned together: Gaussian for a Box of actions, else softmax.

    It needs no bounds, and the units of observations, actions and rewards do not matter. Its tiles
    are fitted to what it sees, unless it is given a coder, or tiling options other than
    `n_tilings` and `hash_size`. `weights` has the actor's columns, then two of the critic's.
    """

    def __init__(
        self,
        env: str | gym.Env[Any, Any],
        *,
        coder: TileCoder | None = None,
        alpha: float | Schedule | None = None,
        actor_alpha: float | None = None,
        gamma: float | None = None,
        lam: float | None = None,
        sigma: float | None = None,
        smoothness: float | None = None,
        decay_steps: int | None = None,
        actions: int | ArrayLike | None = None,
        action_masks: bool = False,
        max_episode_steps: int | None = None,
        keep_best: bool | None = None,
        keep_best_steps: int | None = None,
        keep_best_episodes: int | None = None,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        backend: str = "auto",
        **coder_options: Unpack[CoderOptions],
    ) -> None:
        self._setup(locals())
        flat = self._binding.flat
        if actor_alpha is None and not self._is_gaussian:
            is_table = len(flat.discrete) == flat.width
            self.set_options(actor_alpha=_TABLE_ALPHA if is_table else _SOFTMAX_ALPHA)
        if _is_fitted(coder, coder_options):
            sizes = coder_options.get("n_tilings"), coder_options.get("hash_size")
            refitting.plan_fits(self._engine, flat, *sizes)  # type: ignore[arg-type]

    @property
    def actions(self) -> NDArray[Any] | None:
        """The action for each of the softmax's columns, or None for a Gaussian policy."""
        return None if self._is_gaussian else self._engine.actions.values.copy()

    def value(self, obs: Any) -> Any:
        """The critic's value of one observation, or an array of a batch's."""
        root = self._outputs(obs)[..., CRITIC]
        return (root * abs(root))[()]

    def predict(
        self,
        obs: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        *,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """The likeliest action for one observation or a batch, as Stable-Baselines3 returns it.

        With `deterministic=False` it is drawn from the policy, with a generator of its own.
        """
        outputs, engine = self._actor_outputs(obs, action_masks), self._engine
        if not self._is_gaussian:
            if not deterministic:
                outputs = outputs + self._prediction_rng.gumbel(size=outputs.shape)
            return engine.actions.values.take(outputs.argmax(axis=-1), axis=0), None
        if not deterministic:
            sigma = gaussian.deviation(engine.learner.options[0], engine.steps)
            outputs = self._prediction_rng.normal(outputs, sigma)
        box, space = engine.learner.state.box, engine.actions.space
        action = np.minimum(np.maximum(box[OFFSET] + box[SCALE] * outputs, box[LOW]), box[HIGH])
        return action.astype(space.dtype).reshape(outputs.shape[:-1] + space.shape), None

    def explain(self, obs: Any, *, action_masks: Any = None) -> ActorExplanation:
        """The likeliest action for one observation, and each active tile's part in it."""
        point = single_point(self._binding.flat, obs)
        indices, corners = self.coder.indices(point), self.coder.tile_bounds(point)
        action, parts = self.predict(obs, action_masks=action_masks)[0], self.weights[indices]
        parts = parts[:, :CRITIC]
        totals: tuple[Any, Any, Any]
        if self._is_gaussian:
            box = self._engine.learner.state.box
            parts = box[OFFSET] / len(indices) + box[SCALE] * parts
            totals = parts.sum(axis=0), None, None
        else:
            chances = softmax.probabilities(self._actor_outputs(obs, action_masks))
            totals = None, parts.sum(axis=0), chances
        fields = action, float(self.value(obs)), *totals, indices, *corners, parts
        return ActorExplanation._make(fields)

    def tile_table(self) -> TileTable:
        """The deterministic policy, as data."""
        tables, engine = self._tables, self._engine
        heads: list[Choice | Linear]
        if self._is_gaussian:
            columns = engine.learner.state.box[[SCALE, OFFSET, LOW, HIGH]].T.tolist()
            heads = [Linear(j, *numbers) for j, numbers in enumerate(columns)]
        else:
            heads = [Choice(0, engine.actions.values.reshape(len(engine.actions.rows), -1))]
        weights = tables.matrix()
        return TileTable(
            tables.coder, weights[:, :CRITIC], tuple(heads), np.asarray(weights.any(axis=1))
        )

    @property
    def _is_gaussian(self) -> bool:
        return self._engine.policy is gaussian.GAUSSIAN

    def _outputs(self, obs: Any) -> Floats:
        return self._tables.values(self._binding.flat.flatten(obs))

    def _actor_outputs(self, obs: Any, mask: Any) -> Floats:
        outputs = self._outputs(obs)[..., :CRITIC]
        if mask is None:
            return outputs
        return np.where(self._engine.actions.allowed(mask, outputs.shape[:-1]), outputs, -math.inf)

    def _continuous_space(self, settings: Mapping[str, Any]) -> gym.spaces.Box | None:
        """The action space, unless it holds whole numbers or the user listed actions from it."""
        space = self.action_space
        is_real = isinstance(space, gym.spaces.Box) and np.issubdtype(space.dtype, np.floating)
        return space if is_real and settings["actions"] is None else None  # type: ignore[return-value]

    def _action_set(self, settings: dict[str, Any]) -> Actions:
        box = self._continuous_space(settings)
        return super()._action_set(settings) if box is None else Actions.written(box)

    def _method(self, settings: Mapping[str, Any]) -> tuple[Rule, Policy]:
        box = self._continuous_space(settings)
        policy = softmax.SOFTMAX if box is None else gaussian.GAUSSIAN
        return ActorCriticRule(self._binding.flat, box), policy

    def _first_coder(self, coder: TileCoder | None, tiling: dict[str, Any]) -> TileCoder:
        if not _is_fitted(coder, tiling):
            return super()._first_coder(coder, tiling)
        sizes = tiling.get("n_tilings"), tiling.get("hash_size")
        return refitting.first_coder(self._binding.flat, *sizes)

    def _tiling_settings(self) -> dict[str, Any]:
        plan = self._engine.learner.state.sample.plan[0]
        if not plan["n_tilings"]:
            return super()._tiling_settings()
        return {name: int(plan[name]) for name in ("n_tilings", "hash_size")}


def _is_fitted(coder: TileCoder | None, tiling: Mapping[str, Any]) -> bool:
    given = {name for name, value in tiling.items() if value is not None}
    given &= set(CODER_OPTIONS)  # The others are agents' options that ask for nothing.
    return coder is None and given <= {"n_tilings", "hash_size"}
