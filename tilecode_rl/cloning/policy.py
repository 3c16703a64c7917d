"""A policy cloned from demonstrations."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import one_of, real_number, whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.cloning.fitting import check_action_space
from tilecode_rl.cloning.inputs import KINDS, N_DEPTHS, Inputs
from tilecode_rl.cloning.levels import Levels
from tilecode_rl.data.episodes import Array
from tilecode_rl.data.spaces import in_order, within
from tilecode_rl.envs.binding import EnvBinding, HasEnv
from tilecode_rl.estimators.delta import DeltaTable
from tilecode_rl.estimators.evidence import EvidenceTable
from tilecode_rl.model.acting import ActsByModel
from tilecode_rl.model.masks import first_allowed, masks_for
from tilecode_rl.model.model import Model
from tilecode_rl.storage import PathLike, Saved, write_model
from tilecode_rl.tiling.spaces import FlatSpace


class ScoredTiling(NamedTuple):
    """A tiling that was tried."""

    inputs: str  # "scaled" or "decorrelated"
    tile_width: float  # in standard deviations of the demonstrations
    agreement: float  # on held-out pairs: the share of equal actions, or R² for continuous ones
    trial_return: float | None = None  # the mean over `trial_episodes`, if it was shortlisted
    trial_episodes: int = 0


class CloneReport(NamedTuple):
    """How a clone was chosen, and how it did."""

    chosen: ScoredTiling
    candidates: Sequence[ScoredTiling]
    returns: Floats  # on fresh episodes, which had no part in the choice

    @property
    def scored(self) -> bool:
        """Whether any fresh episode was played. With no environment, nothing was scored."""
        return len(self.returns) > 0


class CloneExplanation(NamedTuple):
    """Why a clone acts as it does in one state.

    With discrete actions, `contributions` sum over tiles to the `probabilities` of the
    demonstrated `choices`. With continuous ones, `baseline` plus their sum is the action, before
    it is clipped into its space. Where no tile was `visited`, the demonstrations' frequencies or
    their mean action answer alone.
    """

    action: Any
    choices: Array | None
    probabilities: Floats | None
    baseline: Floats | None
    level: int  # 0 for the chosen tiles; more where no demonstration came near
    tile_width: float  # in standard deviations
    contributions: Floats  # (n_active, n_choices or the action's width)
    lower: Floats  # (n_active, d): the least box around each tile, in the observation's units
    upper: Floats
    visited: Array  # (n_active,)


class ClonedPolicy(ActsByModel, HasEnv):
    """Acts as the demonstrations did in nearby states. `clone_behaviour` makes one.

    Attributes:
        report: How its tiling was chosen, and how it scored.
        levels: Its inputs, and its tables from the finest tiles to the coarsest.
        choices: The demonstrated actions, flat, one for each column of evidence. None where the
            actions are regressed.
        observation_labels: If the spaces were inferred from the demonstrations, the column
            behind each number of the observation, or "". None once there is an environment.
    """

    report: CloneReport

    def __init__(
        self,
        binding: EnvBinding,
        levels: Levels,
        choices: Floats | None,
        seed: int,
        observation_labels: Sequence[str] | None = None,
        familiar: Floats | None = None,
    ) -> None:
        self._binding, self.levels, self.choices, self._seed = binding, levels, choices, seed
        self.observation_labels, self._familiar = observation_labels, familiar

    @property
    def model(self) -> Model:
        """The policy, as data."""
        return self._model

    def set_env(self, env: str | gym.Env[Any, Any]) -> None:
        """Use an environment of the same spaces. A clone made with none takes on its spaces."""
        if self.observation_labels is None:
            return super().set_env(env)
        binding = EnvBinding.of(env)
        space, width = binding.action_space, self._binding.flat.width
        check_action_space(space)
        fits = binding.flat.width == width and (
            FlatSpace(space).width == FlatSpace(self.action_space).width
        )
        if not fits or not (
            isinstance(space, gym.spaces.Box)
            if self.choices is None
            else within(space, self.choices).all()
        ):
            raise ValueError(
                f"The demonstrations map {self.observation_space} to {self.action_space}, but this "
                f"environment has {binding.observation_space} and {space}. "
                "Clone them again with the environment that they came from."
            )
        columns, labels = np.arange(width)[None], self.observation_labels
        order = in_order("observation", columns, labels, binding.observation_space)[0]
        logged: Any = self.observation_space
        if isinstance(logged, gym.spaces.Box):
            logged = gym.spaces.Box(logged.low[order], logged.high[order], dtype=np.float64)
        EnvBinding(logged, self.action_space).check_could_have_logged(binding.env, same_form=False)
        kind, centre, matrix = self.levels.inputs
        self.levels = self.levels._replace(inputs=Inputs(kind, centre[order], matrix[order]))
        self._binding, self.observation_labels = binding, None
        self._familiar = None if self._familiar is None else self._familiar[:, order]
        vars(self).pop("_model", None)

    def predict(
        self,
        obs: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        *,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """The action for one observation or a batch, as Stable-Baselines3 returns it.

        With `deterministic=False`, a discrete action is drawn in proportion to its evidence. Where
        a mask forbids every demonstrated action, the first allowed one is taken.
        """
        if self.choices is None or (deterministic and action_masks is None):
            return super().predict(obs)
        model = self.model
        scores = model.sums(model.flat.flatten(obs))
        if not deterministic:
            scores /= self._rng.exponential(size=scores.shape)
        if action_masks is None or not model.mask_size:
            return model.in_space(self.choices[scores.argmax(axis=-1)]), None
        masks = masks_for(model.output_space, action_masks, scores.shape[:-1])
        allowed = masks[..., self.choices.astype(np.int64) + model.mask_shifts].all(axis=-1)
        best = self.choices[np.where(allowed, scores, -1.0).argmax(axis=-1)]
        spare = first_allowed(model.output_space, masks)
        return model.in_space(np.where(allowed.any(axis=-1, keepdims=True), best, spare)), None

    def explain(self, obs: Any, *, action_masks: Any = None) -> CloneExplanation:
        """The action for one observation, and the evidence in each tile that decided it."""
        model = self.model
        why = model.breakdown(model.flat.flatten(obs))
        action = self.predict(obs, action_masks=action_masks)[0]
        table, total = model.tables[why.level], 1.0 if self.choices is None else why.sums.sum()
        corners = self.levels.inputs.corners(*table.coder.tile_bounds(why.inputs))
        kind: tuple[Any, ...] = None, None, table.baseline.copy()
        if self.choices is not None:
            kind = model.in_space(self.choices), why.sums / total, None
        level = why.level, self.levels.widths[why.level]
        tiles = why.tiles / total, *corners, why.rows >= 0
        return CloneExplanation._make((action, *kind, *level, *tiles))

    def save(self, path: PathLike) -> None:
        """Write the policy to `path`, with no pickle. `tilecode_rl.load` opens it."""
        write_model(path, self._capture())

    def __repr__(self) -> str:
        env = self.env_id or "an environment with no id"
        return (
            f"<ClonedPolicy for {env if self.observation_labels is None else 'no environment'}: "
            f"{self.levels.inputs.kind} inputs, tiles {self.levels.widths[0]:.2g} sd wide"
            f"{'' if self.report.scored else ', not scored'}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._restore, (self._capture(),)

    @functools.cached_property
    def _model(self) -> Model:
        labels, familiar = self.observation_labels or (), self._familiar
        if familiar is None:  # The file has no ranges, but its coarsest tiles hold every pair.
            coder = self.levels.tables[-1].coder
            familiar = np.array(self.levels.inputs.corners(coder.low, coder.high))
        are_names = len(set(labels)) == self._binding.flat.width and all(map(_is_name, labels))
        names = labels if are_names else None
        return self.levels.as_model(self._binding, self.choices, names=names, familiar=familiar)

    @functools.cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seed)

    def _capture(self) -> Saved:
        inputs, report = self.levels.inputs, self.report
        header = {
            "environment": self._binding.to_header(),
            "inputs": inputs.kind,
            "tile_widths": self.levels.widths,
            "seed": self._seed,
            "observation_labels": self.observation_labels,
            "chosen": report.chosen._asdict(),
            "candidates": [candidate._asdict() for candidate in report.candidates],
        }
        arrays = {"centre": inputs.centre, "matrix": inputs.matrix, "returns": report.returns}
        if self.choices is not None:
            arrays["choices"] = self.choices
        if self._familiar is not None:
            arrays["familiar"] = self._familiar
        for level, table in enumerate(self.levels.tables):
            table_header, table_arrays = table.to_saved(f"level_{level}")
            header, arrays = header | table_header, arrays | table_arrays
        return Saved("ClonedPolicy", header, arrays)

    @classmethod
    def _restore(cls, saved: Saved) -> Self:
        header, binding = saved.header, EnvBinding.from_header(saved.header["environment"])
        space, width = binding.action_space, binding.flat.width
        check_action_space(space)
        inputs = Inputs(
            one_of("inputs", header["inputs"], KINDS),
            saved.array("centre", np.float64, (width,)),
            saved.array("matrix", np.float64, (width, None)),
        )
        choices, n_outputs = None, FlatSpace(space).width
        if "choices" in saved.arrays or not isinstance(space, gym.spaces.Box):
            choices = saved.array("choices", np.float64, (None, n_outputs))
            n_outputs = len(choices)
            if not within(space, choices).all():
                raise ValueError("an action lies outside its space")
        widths = [real_number("A tile width", each, 0.0) for each in header["tile_widths"]]
        whole_number("The count of levels", len(widths), 1, N_DEPTHS)
        kind = DeltaTable if choices is None else EvidenceTable
        tables = [kind.from_saved(saved, f"level_{level}") for level in range(len(widths))]
        for table in tables:
            shape = len(table.coder.low), table.n_outputs
            if shape != (inputs.matrix.shape[1], n_outputs) or not table.n_visited:
                raise ValueError("its tables do not fit its spaces")
        seed = whole_number("seed", header["seed"], 0)
        if (labels := header.get("observation_labels")) is not None:
            labels = tuple(str(labels[position]) for position in range(width))
            binding.inferred = True
        has_ranges = "familiar" in saved.arrays
        familiar = saved.array("familiar", np.float64, (2, width)) if has_ranges else None
        policy = cls(binding, Levels(inputs, tables, widths), choices, seed, labels, familiar)
        policy.report = CloneReport(
            ScoredTiling(**header["chosen"]),
            [ScoredTiling(**fields) for fields in header["candidates"]],
            saved.array("returns", np.float64, (None,)),
        )
        return policy


def _is_name(label: str) -> bool:
    return label.isprintable() and 0 < len(label) <= 60 and not label.isdecimal()
