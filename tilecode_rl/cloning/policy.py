"""A policy cloned from demonstrations."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import one_of, real_number, whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.cloning.inputs import KINDS, N_DEPTHS, Inputs
from tilecode_rl.cloning.levels import Levels
from tilecode_rl.cloning.targets import check_action_space
from tilecode_rl.data.episodes import Array
from tilecode_rl.data.spaces import in_order, within
from tilecode_rl.envs.binding import EnvBinding, HasEnv
from tilecode_rl.envs.stepping import single_point
from tilecode_rl.estimators.delta import DeltaTable
from tilecode_rl.estimators.evidence import EvidenceTable
from tilecode_rl.storage import PathLike, Saved, write_model
from tilecode_rl.tiling.spaces import FlatSpace


class Candidate(NamedTuple):
    """A tiling that was tried."""

    inputs: str  # "scaled" or "decorrelated"
    tile_width: float  # in standard deviations of the demonstrations
    agreement: float  # on held-out pairs: the share of equal actions, or R² for continuous ones
    trial_return: float | None = None  # the mean over `trial_episodes`, if it was shortlisted
    trial_episodes: int = 0


class CloneReport(NamedTuple):
    """How a clone was chosen, and how it did."""

    chosen: Candidate
    candidates: Sequence[Candidate]
    returns: Floats  # on fresh episodes, which had no part in the choice

    @property
    def scored(self) -> bool:
        """Whether any fresh episode was played. With no environment, nothing was scored."""
        return len(self.returns) > 0


class Explanation(NamedTuple):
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


class ClonedPolicy(HasEnv):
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
    ) -> None:
        self._binding, self.levels, self.choices, self._seed = binding, levels, choices, seed
        self.observation_labels = observation_labels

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
        vars(self).pop("_actions", None)

    def predict(
        self, obs: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Any, None]:
        """The action for one observation or a batch, as Stable-Baselines3 returns it.

        With `deterministic=False`, a discrete action is drawn in proportion to its evidence.
        """
        outputs = self.levels.read(self._binding.flat.flatten(obs))
        if self.choices is None:
            space: Any = self.action_space
            values = outputs.reshape((*outputs.shape[:-1], *space.shape))
            values = values if space.dtype.kind == "f" else values.round()
            return np.minimum(np.maximum(values, space.low), space.high).astype(space.dtype), None
        if not deterministic:
            outputs = outputs / self._rng.exponential(size=outputs.shape)
        return self._actions.take(outputs.argmax(axis=-1), axis=0), None

    def explain(self, obs: Any) -> Explanation:
        """The action for one observation, and the evidence in each tile that decided it."""
        point = single_point(self._binding.flat, obs)
        action, levels = self.predict(obs)[0], self.levels
        z = levels.inputs.apply(point)
        level, outputs = levels.answer(z)
        table = levels.tables[level]
        parts, visited = table.read_tiles(z)
        lower, upper = levels.inputs.corners(*table.coder.tile_bounds(z))
        choices = shares = baseline = None
        if isinstance(table, DeltaTable):
            baseline = table.baseline.copy()
        else:
            choices, shares = self._actions.copy(), outputs / outputs.sum()
            parts /= outputs.sum()
        width = levels.widths[level]
        return Explanation(
            action, choices, shares, baseline, level, width, parts, lower, upper, visited
        )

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
    def _actions(self) -> Array:
        space: Any = self.action_space
        return np.asarray(self.choices, space.dtype).reshape(-1, *space.shape)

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
        policy = cls(binding, Levels(inputs, tables, widths), choices, seed, labels)
        policy.report = CloneReport(
            Candidate(**header["chosen"]),
            [Candidate(**fields) for fields in header["candidates"]],
            saved.array("returns", np.float64, (None,)),
        )
        return policy
