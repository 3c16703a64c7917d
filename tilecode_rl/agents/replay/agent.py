"""The agent for a task with no settings, and its options. `update.py` has its equations."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Floats, in_python
from tilecode_rl.agents.actions import Actions
from tilecode_rl.agents.agent import FITTING
from tilecode_rl.agents.engine.agent import Algorithm, ControlAgent
from tilecode_rl.agents.engine.learner import BAD_REWARD
from tilecode_rl.agents.engine.tables import single_tile
from tilecode_rl.agents.explanation import Explanation
from tilecode_rl.agents.options import (
    ARGUMENTS,
    OPTIONS,
    Option,
    optional,
    rate,
    share,
    shared_options,
)
from tilecode_rl.agents.replay import logs
from tilecode_rl.agents.replay.buffer import LAST, MAX_ROWS, STEP, TERMINAL
from tilecode_rl.agents.replay.columns import SHARPNESS, Columns
from tilecode_rl.agents.replay.exploration import EXPLORER, noise_size
from tilecode_rl.agents.replay.migration import migrated
from tilecode_rl.agents.replay.recording import append_row, complete_row
from tilecode_rl.agents.replay.refit import ReplayRule
from tilecode_rl.agents.replay.update import (
    WIDE_LOG_WEIGHT,
    boldness,
    current_gamma,
    decay,
)
from tilecode_rl.agents.replay.values import MAX_REWARD, expanded, returns
from tilecode_rl.agents.settings import agent_class
from tilecode_rl.data.hidden_state import has_hidden_state
from tilecode_rl.data.pairing import Demonstrations
from tilecode_rl.data.spaces import fit_to_spaces, infer_spaces
from tilecode_rl.envs.binding import EnvBinding
from tilecode_rl.envs.episodes import CUT, TERMINATED, Episodes, Steps
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.stepping import read_reward, single_point
from tilecode_rl.storage import Saved
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.defaults import FITTED_TILINGS

FIRST_HORIZONS = 10, 100  # Steps. Within these, the first horizon is half the time limit.
CONTINUOUS = {"lam": 0.75, "alpha": 0.4}  # With no maximum over actions, values spread more slowly.
# Slopes need a smooth table, and over more observations than these that takes more tilings.
NARROW, WIDE_AND_CONTINUOUS = 4, {"n_tilings": 256, "replay_ratio": 48}
_OPTIONS = shared_options() | {
    "alpha": OPTIONS["alpha"]._replace(
        default=0.3,
        check=partial(rate, high=1.0),
        help="The share of an error that an update removes: 0.3, or 0.4 for a Box. It falls.",
    ),
    "epsilon": OPTIONS["epsilon"]._replace(
        default=0.06,
        help="The chance of starting a repeated random action. It falls as alpha does.",
    ),
    "gamma": OPTIONS["gamma"]._replace(
        default=0.9999, help="The discount. Left out, it is measured, and this is its limit."
    ),
    "first_gamma": Option(
        1.0, share, "X", "The least discount: 1 - 2 / time limit, within 0.9 to 0.99."
    ),
    "lam": OPTIONS["lam"]._replace(
        default=0.5, help="The weight of longer returns: 0.5, or 0.75 for a Box."
    ),
    "noise": Option(
        0.35,
        share,
        "X",
        "The noise on a Box action, as a share of half its range.",
        changeable=True,
    ),
    "replay_ratio": Option(
        32,
        partial(whole_number, low=0, high=1024),
        "N",
        "Replays a step: 32, or 48 for a Box with over four observations.",
        changeable=True,
    ),
    "buffer_size": Option(
        500_000,
        partial(whole_number, low=1024, high=MAX_ROWS),
        "N",
        "The most steps of its own that are kept.",
    ),
    "n_tilings": Option(
        FITTED_TILINGS,
        optional(partial(whole_number, high=1024)),
        "N",
        "The tilings to fit: 128, or 256 for a Box with over four observations.",
    ),
}


@agent_class(_OPTIONS)
class ReplayQLearning(ControlAgent):
    """Q(λ) replayed from a buffer, on tiles that are fitted to it. It needs no bounds or options.

    `env` may be None, for `learn_from` with no environment. A `coder` is used as it is, in place
    of fitted tiles.
    """

    _random_stream, _mixes = FITTING, True
    _combines = True  # Whether a space's few combinations of choices are learned as such.

    def __init__(
        self,
        env: str | gym.Env[Any, Any] | None = None,
        *,
        coder: TileCoder | None = None,
        **options: Any,
    ) -> None:
        if coder is not None and options.get("n_tilings") is not None:
            raise ValueError("Pass either coder= or n_tilings, not both.")
        if env is None:  # It is built when a log has shown the spaces.
            self.kind.given({n: x for n, x in options.items() if n not in ARGUMENTS})
            self._arguments = options | {"coder": coder}
        else:
            super().__init__(env, coder=coder, **options)

    def learn_from(self, source: Any, *, check_memory: bool = True) -> Self:
        """Learn from logged steps, or start as a copy of a policy. It takes no step in `env`.

        The agent imitates, and then improves on what it imitated as far as the rewards show.
        `learn` goes on from there, and at first explores no more than the log did.

        Args:
            source: `Demonstrations`, a clone, or a function from an observation to an action.
            check_memory: Warn if a log's controller had a memory, which this agent cannot copy.
        """
        if "_engine" not in vars(self):
            if not isinstance(source, Demonstrations):
                raise ValueError("With no environment, pass what load_demonstrations returns.")
            super().__init__(EnvBinding(*infer_spaces(source)), **self._arguments)
        engine, rule, settings = self._engine, self._rule, self._settings
        with self._lock:
            rule.replayer.wait(engine.learner)
            if not isinstance(source, Demonstrations):
                source = logs.labelled(source, self._binding, self._seed(FITTING))
            elif source.rewards is None:
                warnings.warn(
                    "The log has no rewards, so it is only imitated. If it has, name them with "
                    "reward= (--reward). To beat its controller with no simulator, fit a plant to "
                    "the log with identify, and solve that.",
                    stacklevel=2,
                )
            demos = fit_to_spaces(source, self.observation_space, self.action_space)
            if check_memory and has_hidden_state(demos):
                warnings.warn(
                    "The log's actions depend on more than its observations. If that is a memory, "
                    "such as a PI's integral, this agent may do far worse than that controller: "
                    "observe what is missing, or solve with memory=True (--memory). If it is only "
                    "slow noise, added to explore, no harm is done.",
                    stacklevel=2,
                )
            state = engine.learner.state
            rows = logs.log_rows(demos, rule.columns, state.buffer.allowed.shape[1])
            state = logs.appended(state, rows, settings["buffer_size"])
            learned = logs.learn_logs(rule, engine.learner._replace(state=state), engine.tables)
            engine.episode["running"] = False
            engine.adopt_tables(*learned)
        return self

    def update(
        self,
        obs: Any,
        action: Any,
        reward: float,
        next_obs: Any,
        terminated: bool,
        truncated: bool,
        next_action: Any = None,
        *,
        action_masks: Any = None,
    ) -> float:
        """Add a logged or imagined transition to the buffer, and return its one-step TD error.

        It shows in the values within two batches. `action_masks` is that of `next_obs`, and
        `next_action` is not needed. No step or episode is counted.
        """
        engine, flat, reward = self._engine, self._binding.flat, read_reward(reward)
        columns, terminated = self._rule.columns, bool(terminated)
        points = np.array([single_point(flat, x) for x in (obs, obs if terminated else next_obs)])
        taken = columns.from_env(action, 1)[0]
        allowed = self._allowed(None if terminated else self._mask(next_obs, action_masks))
        if not abs(reward) < MAX_REWARD:
            engine.check(BAD_REWARD)
        with self._lock:
            sums, next_sums = self.model.sums(points)
            value = self._returns(columns.taken(sums, taken, self._jumps))
            later = self._returns(columns.best(np.where(allowed, next_sums, -np.inf)))
            error = float(reward + current_gamma(engine.learner) * later * (not terminated) - value)
            self._keep(points, taken, reward, terminated, allowed)
        return error

    def own_steps(self) -> Episodes:
        """What its buffer holds of its own play. An episode that was left counts as cut."""
        with self._lock:
            buffer, columns = self._engine.learner.state.buffer, self._rule.columns
            at = np.flatnonzero(buffer.kinds[: max(self._stats["rows"] - 1, 0)] == STEP)
            seen, following = (buffer.points[i, : self._binding.flat.width] for i in (at, at + 1))
            done, rewards, after = buffer.actions[at], buffer.rewards[at], buffer.kinds[at + 1]
        done = columns.combinations[done[:, 0].astype(int)] if columns.combined else done
        done = columns.scaling.offsets + columns.scaling.scales * done
        following[after == TERMINAL] = np.nan  # It is not kept.
        ends = np.flatnonzero(after != STEP)
        returns, lengths = (np.diff(x, prepend=0) for x in (rewards.cumsum()[ends], ends + 1))
        endings = np.where(after[ends] == TERMINAL, TERMINATED, CUT)
        return Episodes(returns, lengths, endings, Steps(seen, done, rewards, following))

    def q_values(self, obs: Any) -> Floats:
        """The value of each of `actions`, (..., n), with an action's other dimensions greedy."""
        with self._lock:
            sums = self.model.sums(self._binding.flat.flatten(obs))
            return self._returns(self._rule.columns.q_values(sums, sums, self._jumps))

    def value(self, obs: Any) -> Any:
        """The greedy action's value."""
        with self._lock:
            sums = self.model.sums(self._binding.flat.flatten(obs))
            return self._returns(self._rule.columns.best(sums))[()]

    def explain(self, obs: Any, *, action_masks: Any = None) -> Explanation:
        """The greedy action for one observation, each tile's part in it, and the data behind it."""
        with self._lock:
            why, columns = super().explain(obs, action_masks=action_masks), self._rule.columns
            allowed = self._allowed(self._mask(obs, action_masks))
            sums = np.where(allowed, why.contributions.sum(axis=0), -np.inf)
            shares = columns.q_values(why.contributions, sums[None], self._jumps)
            q_values = self._returns(log_values := shares.sum(axis=0))
            # The table holds log values. Each tile gets an equal share of the value, and as much
            # more as its weight, beyond the others', adds to it.
            slopes = self._stats["unit"] * (1 - expanded(log_values).clip(None, 0))
            shares = q_values / len(shares) + slopes * (shares - shares.mean(axis=0))
            buffer, action = self._engine.learner.state.buffer, columns.from_env(why.action, 1)
            visits, support = np.zeros((2, len(shares)), np.int64)
            for part in self._engine.tables.chunks(int(self._stats["rows"])):
                same = buffer.tiles[part] == why.indices * columns.width
                same &= buffer.kinds[part, None] < LAST
                near = np.abs(buffer.actions[part] - action).max(axis=1) < 1 / SHARPNESS
                visits += same.sum(axis=0)
                support += same[near].sum(axis=0)
        return why._replace(q_values=q_values, contributions=shares, visits=visits, support=support)

    @property
    def actions(self) -> NDArray[Any]:
        """The action for each of `q_values`: each dimension's choices, or levels, in turn."""
        columns = self._rule.columns
        scaled = zip(
            columns.scaling.offsets, columns.scaling.scales, columns.choices(), strict=True
        )
        values = np.concatenate([offset + scale * choices for offset, scale, choices in scaled])
        shape = columns.space.shape if len(columns.low) == 1 else ()
        return values.astype(columns.space.dtype).reshape(-1, *shape)

    @property
    def coder(self) -> TileCoder:
        """The tilings along the observation's own axes. `model` has the whitened ones too."""
        coder, width = self._tables.coder, self._engine.width
        if coder.grid.width == width:
            return coder
        options = coder.to_dict()
        own = [g for g, group in enumerate(options["groups"]) if max(group) < width]
        options |= {name: options[name][:width] for name in ("low", "high")}
        options |= {name: [options[name][g] for g in own] for name in ("groups", "n_tilings")}
        options |= {name: np.array(options[name])[own, :width] for name in ("n_tiles", "offsets")}
        options["edges"] = {j: cuts for j, cuts in options["edges"].items() if int(j) < width}
        return TileCoder(**options)

    @property
    def clipped_share(self) -> float:
        """The share of the buffer's observations that lie outside the present tiles' range."""
        with self._lock:
            points = self._engine.learner.state.buffer.points[: self._stats["rows"]]
            return self.coder.clipped_share(points[:: len(points) // 10_000 + 1])

    def __getattr__(self, name: str) -> Any:
        if name[0] == "_" and name[1] != "_" and vars(self).keys() == {"_arguments"}:
            raise ValueError(
                "This agent has no environment, and so no spaces yet. Call learn_from(demos) "
                "first, or make it with an environment."
            )
        return object.__getattribute__(self, name)

    def _defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Those that depend on the time limit, and on the spaces."""
        env, name = self._binding.attached, "max_episode_steps"
        limits = (
            None if env is None else time_limit(env),
            OPTIONS[name].check(name, given.get(name)),
        )
        shortest, longest = FIRST_HORIZONS
        horizon = np.clip(min(filter(None, limits), default=np.inf) / 2, shortest, longest)
        defaults = {} if "gamma" in given else {"first_gamma": round(1 - 1 / horizon, 3)}
        if Columns(self.action_space).continuous:
            is_wide = self._binding.flat.width > NARROW
            defaults |= CONTINUOUS | (WIDE_AND_CONTINUOUS if is_wide else {})
        return defaults

    def _algorithm(self) -> Algorithm:
        columns = Columns(self.action_space, self._combines)
        actions = Actions.written(self.action_space)
        self._rule = ReplayRule(self._binding.flat, columns, self._settings)
        return Algorithm(self._rule, EXPLORER, actions, columns.heads(), columns.width)

    def _first_coder(self, coder: TileCoder | None, tiling: dict[str, Any]) -> TileCoder:
        if coder is None:
            return single_tile(self._binding.flat)
        self._settings["n_tilings"] = None
        return super()._first_coder(coder, tiling)

    @property
    def _fits_tiles(self) -> bool:
        return self._settings["n_tilings"] is not None

    def _tiling_settings(self) -> dict[str, Any]:
        return {}

    def _explored(self, obs: Any, mask: Any, greedy: Any) -> Any:
        """As in training, but with no repeats."""
        columns, rng, stats = self._rule.columns, self._prediction_rng, self._stats
        batch, bold = self._binding.flat.flatten(obs).shape[:-1], in_python(boldness)(stats)
        actions = np.reshape(greedy, (*batch, -1)).astype(np.float64)
        if columns.continuous:
            noise = bold * in_python(noise_size)(self._engine.learner.options[0], stats)
            levels = rng.normal(actions, noise * columns.scaling.scales)
            return self.model.in_space(levels.clip(columns.low, columns.high))
        scores = self._allowed(mask, batch) + rng.random((*batch, columns.width))
        drawn = np.stack([part.argmax(-1) for part in columns.parts(scores)], -1)
        explores = rng.random(drawn.shape) < bold**3 * self._current("epsilon")
        drawn = columns.combinations[drawn[..., 0]] if columns.combined else drawn
        return self.model.in_space(np.where(explores, columns.low + drawn, actions))

    def _metrics(self) -> dict[str, float]:
        return super()._metrics() | {
            "train/td_error": float(self._stats["batch_error"]),
            "train/learning_rate": self._current("alpha"),
            "rollout/exploration_rate": self._current("epsilon"),
            "train/buffer_rows": float(self._stats["rows"]),
        }

    def _store(self, saved: Saved) -> None:
        self._rule.replayer.wait(self._engine.learner)
        super()._store(saved)
        saved.header["combines"] = self._combines

    def _load(self, saved: Saved) -> None:
        self._combines = bool(saved.header["combines"])
        super()._load(saved)
        whole_number("rows", self._stats["rows"], int(self._engine.episode["running"] != 0))

    @classmethod
    def _migrated(cls, saved: Saved) -> Saved:
        return migrated(saved)

    def _keep(
        self, points: Floats, action: Floats, reward: float, terminated: bool, allowed: Any
    ) -> None:
        """Add a user's transition to the buffer, between two steps of the agent's own episode."""
        engine = self._engine
        engine.catch_up()
        buffer, running = engine.learner.state.buffer, engine.episode["running"]
        row = last = int(self._stats["rows"]) - 1
        goes_on = row >= 0 and buffer.kinds[row] == LAST and (buffer.points[row] == points[0]).all()
        tiles = engine.tables.visit(points)
        if running or not goes_on:
            engine.learner.next_tiles[:], row = tiles[0], row + 1
            append_row(engine.packed, points[0], False)
        engine.learner.next_tiles[:], buffer.actions[row] = tiles[1], action
        append_row(engine.packed, points[1], terminated)
        buffer.allowed[row + 1] = allowed if buffer.allowed.size else True
        if running:  # The agent's own episode goes on from the buffer's last row.
            engine.learner.next_tiles[:] = buffer.tiles[last]
            append_row(engine.packed, buffer.points[last], False)
            buffer.actions[row + 2], buffer.allowed[row + 2] = (
                buffer.actions[last],
                buffer.allowed[last],
            )
        complete_row(engine.packed, row, reward, terminated)

    @property
    def _stats(self) -> Any:
        return self._engine.learner.state.stats[0]

    @property
    def _jumps(self) -> bool:
        """Whether the limits' own advantages are learned. After a narrow log they stay at 0."""
        return bool(self._stats["imitation_weight"] < WIDE_LOG_WEIGHT)

    def _current(self, name: str) -> float:
        line = self._engine.learner.options[0][name]
        return self._engine.current(name) * in_python(decay)(line, self._stats)

    def _allowed(self, mask: Any, batch: tuple[int, ...] = ()) -> NDArray[np.bool_]:
        """A mask by column, (..., width)."""
        columns = self._rule.columns
        allowed = np.ones((*batch, columns.width), bool)
        if mask is not None:
            flags = self._engine.actions.allowed(mask, batch)
            allowed[..., 1 : columns.firsts[-1]] = columns.allowed(flags)
        return allowed

    def _returns(self, log_values: Floats) -> Floats:
        return returns(log_values, self._stats, current_gamma(self._engine.learner))
