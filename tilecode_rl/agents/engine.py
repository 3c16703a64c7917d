"""Python's hold on a learner: it allocates the arrays, grows them, and reads kernels' statuses."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

import tilecode_rl.agents.learner as layout
from tilecode_rl._numba.jit import Floats, Ints, bind
from tilecode_rl._numba.lanes import vector_view
from tilecode_rl._numba.packed import Packed
from tilecode_rl.agents.actions import NOTHING_ALLOWED, Actions
from tilecode_rl.agents.draws import LINE
from tilecode_rl.agents.errors import divergence
from tilecode_rl.agents.learner import NEEDS_ROOM, UNLIMITED, Learner, Mask
from tilecode_rl.agents.policies.policy import Policy
from tilecode_rl.agents.rules.rule import Rule
from tilecode_rl.agents.schedule import Schedule
from tilecode_rl.agents.state import Tables
from tilecode_rl.agents.steps import steps_for
from tilecode_rl.envs.stepping import read_mask
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.errors import refusal
from tilecode_rl.tiling.kernel import spaced

SCHEDULED = ("alpha", "epsilon")
_EPISODE_FIELDS = ("mask", "episode", "tiles", "next_tiles", "values", "memory")


class Engine:
    """Weights, with the rule that trains them and the policy that acts on them."""

    def __init__(
        self,
        coder: TileCoder,
        rule: Rule,
        policy: Policy,
        actions: Actions,
        settings: dict[str, Any],
        seed: int,
    ) -> None:
        self.rule, self.policy, self.actions, self.settings = rule, policy, actions, settings
        self.kernels = steps_for(rule.hooks, policy)
        self.step_limit = settings.get("max_episode_steps") or UNLIMITED
        self.diverged = False
        self.width = coder.grid.width
        self._lay_out_row(actions.mask_size if settings.get("action_masks") else 0)
        counters = np.zeros(1, layout.COUNTERS)
        counters["random"] = seed
        counters["scale"] = max(1.0, abs(settings.get("initial_value", 0.0)))
        self.counters = counters[0]
        self.tables = self._new_tables(coder)
        self.logged: dict[str, Any] | None = None  # The episode of `learn_transition`.
        self.logged_end = np.full(self.width, np.nan)
        self.adopt(
            Learner(
                **self._table_fields(),
                options=self._read_options(),
                counters=counters,
                state=rule.new_state(self),
                actions=actions.rows,
                returns=np.zeros(1024),
                lengths=np.zeros(1024, np.int64),
                point=self.point,
                **self.new_episode(),
            )
        )

    @property
    def steps(self) -> int:
        return int(self.counters["steps"])

    @property
    def n_episodes(self) -> int:
        return int(self.counters["episodes"])

    @property
    def returns(self) -> Floats:
        return self.learner.returns[: self.n_episodes]

    @property
    def lengths(self) -> Ints:
        return self.learner.lengths[: self.n_episodes]

    @property
    def visited(self) -> Any:
        """A flag for each tile."""
        return self.learner.visited[:: self.tables.n_outputs]

    @property
    def visited_share(self) -> float:
        return int(np.count_nonzero(self.learner.visited)) / self.tables.coder.n_features

    def current(self, name: str) -> float:
        """The present value of an option that may follow a schedule."""
        value = self.settings[name]
        return Schedule(**value)(self.steps) if isinstance(value, dict) else value

    def set_options(self, changes: Mapping[str, Any]) -> None:
        """Change settings that decide no array's size."""
        self.settings |= changes
        self.learner.options[:] = self._read_options()

    def adopt(self, learner: Learner) -> None:
        """Go on with these arrays."""
        self.learner, self.episode = learner, learner.episode[0]
        self.action = learner.episode.view(np.int64).data  # [0] is the quickest way to read it.
        for name in ("packed", "_start", "step_kernel", "_transition"):
            vars(self).pop(name, None)

    def widen_row(self, mask_size: int) -> None:
        """Make room for the mask that a simulator writes, even if this agent ignores it."""
        if mask_size > len(self.given_mask):
            self._lay_out_row(mask_size)
            self.adopt(self.learner._replace(point=self.point))

    def give_mask(self, mask: Any) -> None:
        """Take the environment's mask for the state at `point`."""
        values = read_mask(mask, len(self.given_mask))
        if values.size > len(self.given_mask):
            raise ValueError("This is a batch of action masks. Pass one at a time.")
        self.given_mask[:] = values.ravel()

    def new_episode(
        self, row: Floats | None = None, coder: TileCoder | None = None
    ) -> dict[str, Any]:
        """The learner's fields that belong to one episode."""
        n_active, mask = (coder or self.tables.coder).n_active, None
        if self.settings.get("action_masks"):
            entries, given = self.actions.mask_entries, self.row if row is None else row
            mask = Mask(given[self.width :], entries, np.ones(len(entries), np.bool_))
        return {
            "mask": mask,
            "episode": np.zeros(1, layout.EPISODE),
            "tiles": vector_view(n_active, np.int64),
            "next_tiles": vector_view(n_active, np.int64),
            "values": vector_view(self.tables.n_outputs, np.float64),
            "memory": self.rule.new_memory(self),
        }

    def retiled(self, coder: TileCoder, learner: Learner, point: Floats) -> Learner:
        """For `Rule.make_room`: the learner on blank tables of a new coder, standing at `point`.

        Its memory is new. Its state is as it was, so the rule renews any per-weight array in it.
        """
        tiles = coder.indices(point)
        self.tables, self.logged = self._new_tables(coder), None
        tables = self._table_fields()

        def moved(old: Learner) -> Learner:
            kept: dict[str, Any] = {"episode": old.episode, "mask": old.mask}
            new = old._replace(**tables, **self.new_episode() | kept)
            new.tiles[:] = tiles * self.tables.n_outputs
            return new

        self.adopt(moved(self.learner))  # `learner` may be the logged one.
        return moved(learner)

    def start(self) -> None:
        """Begin an episode at `point`."""
        while (status := self._start()) == NEEDS_ROOM:
            self.make_room()
        self.check(status)

    def step(self, reward: float, terminated: bool, truncated: bool) -> int:
        """Learn from the step to `point`. Return OK or EPISODE_OVER."""
        while (status := self.step_kernel(reward, terminated, truncated)) == NEEDS_ROOM:
            self.make_room()
        return self.check(status)

    def learn_transition(self, origin: Floats, *transition: Any) -> float:
        """Learn from a logged step from `origin` to `point`. Return its TD error.

        Logged steps have an episode of their own, so that Dyna's planning, between two real
        steps, leaves the real episode's traces alone.
        """
        while True:
            self.logged = logged = self.logged or self.new_episode()
            episode = logged["episode"][0]
            was_running = episode["running"]
            if origin.tobytes() != self.logged_end.tobytes():
                episode["running"] = False
            if (status := self._transition(origin, *transition)) != NEEDS_ROOM:
                break
            episode["running"] = was_running
            learner = self.rule.make_room(self, self.learner._replace(**logged))
            self.logged = {name: getattr(learner, name) for name in _EPISODE_FIELDS}
            self.adopt(self.learner._replace(state=learner.state))
        if status != layout.OK:
            episode["running"] = was_running
            self.tables.coder.indices(origin)  # It raises, if this is the point that was refused.
            self.check(status)
        self.logged_end[:] = self.point
        return float(episode["error"])

    def make_room(self) -> None:
        """Answer NEEDS_ROOM."""
        learner = self.learner
        if (count := self.n_episodes) == len(learner.returns):
            returns, lengths = np.zeros(4 * count), np.zeros(4 * count, np.int64)
            returns[:count], lengths[:count] = self.returns, self.lengths
            self.adopt(learner._replace(returns=returns, lengths=lengths))
        else:
            self.adopt(self.rule.make_room(self, learner))

    def check(self, status: int, point: Floats | None = None) -> int:
        """Pass on a kernel's status, or raise the error that it stands for."""
        if status == layout.BAD_POINT:
            raise refusal(
                self.tables.coder.grid, self.point if point is None else point, "the observation"
            )
        if status == layout.BAD_REWARD:
            raise ValueError("The reward is NaN or infinite. Fix what produced it.")
        if status == layout.NO_ACTION:
            raise ValueError(NOTHING_ALLOWED)
        self.diverged |= status == layout.DIVERGED
        self.check_sound()
        return status

    def check_sound(self) -> None:
        if self.diverged:
            raise divergence(self.settings, self.steps)

    @cached_property
    def packed(self) -> Packed:
        return Packed(self.learner)

    @cached_property
    def step_kernel(self) -> Any:
        """`step` with no checks, for a loop in a hurry. It lasts until the next `make_room`."""
        kernel = self.kernels.step_kernel
        return bind(kernel, self.packed, self.step_limit, rest=(0.0, False, False))

    @cached_property
    def _start(self) -> Any:
        return bind(self.kernels.start_kernel, self.packed)

    @cached_property
    def _transition(self) -> Any:
        learner = Packed(self.learner._replace(**self.logged or {}))
        example = np.empty(0), 0, 0.0, False, False, 0
        return bind(self.kernels.transition_kernel, learner, rest=example)

    def _lay_out_row(self, mask_size: int) -> None:
        """A mask follows the observation, in a simulator's row and so in this one."""
        self.row = np.zeros(self.width + mask_size)
        self.point, self.given_mask = self.row[: self.width], self.row[self.width :]

    def _new_tables(self, coder: TileCoder) -> Tables:
        rule = self.rule
        n_outputs = rule.n_outputs(len(self.actions.rows) if self.policy.by_action else 1)
        tables = Tables(coder, n_outputs, rule.arrays, rule.dtype)
        if initial_value := self.settings.get("initial_value"):
            tables.matrix()[:] = initial_value / coder.n_active
        return tables

    def _table_fields(self) -> dict[str, Any]:
        tables = self.tables
        return {
            "grid": spaced(tables.coder.grid, tables.n_outputs),
            "weights": tables.arrays["weights"],
            "visited": np.zeros(tables.size, np.bool_),
        }

    def _read_options(self) -> Any:
        """One record, in which `alpha` and `epsilon` are LINEs and the rest are floats."""
        values = {name: self.settings[name] for name in (*self.rule.options, *self.policy.options)}
        values |= self.rule.derived(self.settings)
        for name in values.keys() & SCHEDULED:
            line = values[name]
            values[name] = (
                dataclasses.astuple(Schedule(**line)) if isinstance(line, dict) else (line, line, 1)
            )
        fields = [(name, LINE if name in SCHEDULED else "f8") for name in values]
        return np.array([tuple(values.values())], fields)
