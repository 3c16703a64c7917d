"""Python's hold on a learner: it allocates the arrays, grows them, and reads kernels' statuses."""

import math
import sys
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

import tilecode_rl.td.learner as layout
from tilecode_rl._jit import bind
from tilecode_rl._lanes import vector_view
from tilecode_rl.cmac import CMAC
from tilecode_rl.td.errors import divergence
from tilecode_rl.td.learner import Learner, Trajectory
from tilecode_rl.td.schedule import Schedule
from tilecode_rl.td.steps import replay_kernel, start_kernel, step_kernel
from tilecode_rl.tiling.errors import refusal
from tilecode_rl.tiling.kernel import spaced

MAX_PENDING_TILES = 2**28


class Kernels:
    """A learner's entry points, each compiled when first used."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner

    @cached_property
    def start(self) -> Any:
        return bind(start_kernel, self.learner)

    @cached_property
    def step(self) -> Any:
        return bind(step_kernel, self.learner, rest=(0.0, False, False))

    @cached_property
    def replay(self) -> Any:
        return bind(replay_kernel, self.learner, rest=(np.empty(0), 0, 0.0, False, False, 0))


class Engine:
    """A CMAC and the TD rule that trains it.

    Logged transitions have a trajectory of their own, so that Dyna's planning, between two real
    steps, leaves the real episode's traces alone.
    """

    def __init__(
        self, values: CMAC, settings: Mapping[str, Any], target: int, n_actions: int, seed: int
    ) -> None:
        self.values, self.settings = values, settings
        self.diverged = False
        self.n_outputs = values.weights.shape[1]
        grid = spaced(values.coder.grid, self.n_outputs)
        rule = _rule(settings, target, n_actions)
        tally = np.zeros(1, layout.TALLY)
        tally["random"], tally["scale"] = seed, max(1.0, abs(settings["initial_value"]))
        self.rule, self.tally = rule[0], tally[0]
        self.origin, self.point = np.zeros(grid.width), np.zeros(grid.width)
        visited = np.zeros(values.weights.size, np.bool_)
        episodes = np.zeros(1024, layout.EPISODE)
        path = self.new_path()
        self.live = Kernels(
            Learner(grid, values._table, visited, rule, tally, episodes, self.point, path)
        )
        self.place = path.place[0]
        self.logged: Kernels | None = None
        self.logged_end = np.full(grid.width, np.nan)

    @property
    def steps(self) -> int:
        return int(self.tally["steps"])

    @property
    def n_episodes(self) -> int:
        return int(self.tally["episodes"])

    @property
    def episodes(self) -> Any:
        return self.live.learner.episodes[: self.n_episodes]

    @property
    def visited_share(self) -> float:
        return int(np.count_nonzero(self.live.learner.visited)) / self.values.coder.n_features

    def current(self, name: str) -> float:
        """The present value of alpha or of epsilon."""
        return Schedule(*self.rule[name].item())(self.steps)

    def new_path(self, n_pending: int = 0) -> Trajectory:
        """An empty trajectory. Its untouched traces take address space, but no memory."""
        n_active, weights = self.values.coder.n_active, self.values.weights
        n_traces = 0 if self.rule["trace"] == layout.NO_TRACE else weights.size
        room = min(self.rule["n_steps"], max(2 * n_pending, 64))
        return Trajectory(
            place=np.zeros(1, layout.PLACE),
            tiles=vector_view(n_active, np.int64),
            next_tiles=vector_view(n_active, np.int64),
            values=vector_view(self.n_outputs, np.float64),
            traces=np.zeros(n_traces + 1),  # A weight with no trace gets the slot past the last.
            live=np.zeros(n_traces + 1, np.uint32),
            slots=np.zeros(n_traces, np.uint32),
            pending=np.zeros(room, layout.PENDING),
            pending_tiles=np.zeros((room, n_active), np.int64),
        )

    def start(self) -> int:
        """Begin an episode at `point`. Return the first action."""
        return self.checked(self.live.start())

    def step(self, reward: float, terminated: bool, truncated: bool) -> int:
        """Learn from the step to `point`. Return the next action, or EPISODE_OVER."""
        while (result := self.live.step(reward, terminated, truncated)) == layout.NEEDS_ROOM:
            self.live = self.with_room(self.live)
        return self.checked(result)

    def replay(self, *transition: Any) -> float:
        """Learn from a logged step from `origin` to `point`. Return its TD error."""
        if self.logged is None:
            self.logged = Kernels(self.live.learner._replace(path=self.new_path()))
        origin, place = self.origin, self.logged.learner.path.place[0]
        was_running = place["running"]
        if origin.tobytes() != self.logged_end.tobytes():
            place["running"] = False
        while (result := self.logged.replay(origin, *transition)) == layout.NEEDS_ROOM:
            self.logged = self.with_room(self.logged)
        if result < 0:
            place["running"] = was_running
            self.values.coder.indices(origin)  # It raises, if this is the point that was refused.
            self.checked(result)
        self.logged_end[:] = self.point
        return float(place["error"])

    def with_room(self, kernels: Kernels) -> Kernels:
        """The same learner, with whichever arrays are full doubled."""
        learner, path = kernels.learner, kernels.learner.path
        if self.n_episodes == len(learner.episodes):
            learner = learner._replace(episodes=_resized(learner.episodes, 2 * self.n_episodes))
        if path.place[0]["n_pending"] == len(path.pending):
            if path.pending_tiles.size >= MAX_PENDING_TILES:
                raise ValueError(
                    f"{len(path.pending):,} steps await the end of their episode, too many for "
                    "memory. Give the environment a time limit, or use a one-step method."
                )
            # The ring has not turned yet: nothing is settled until n steps are pending.
            room = min(self.rule["n_steps"], 2 * len(path.pending))
            pending, tiles = _resized(path.pending, room), _resized(path.pending_tiles, room)
            learner = learner._replace(path=path._replace(pending=pending, pending_tiles=tiles))
        return Kernels(learner)

    def checked(self, result: int) -> int:
        """Pass on a kernel's result, or raise the error that it stands for."""
        if result == layout.BAD_POINT:
            raise refusal(self.values.coder.grid, self.point, "the observation")
        if result == layout.BAD_REWARD:
            raise ValueError("The reward is NaN or infinite. Fix what produced it.")
        self.diverged |= result == layout.DIVERGED
        self.check_sound()
        return result

    def check_sound(self) -> None:
        if self.diverged:
            raise divergence(self.settings, self.steps)


def _rule(settings: Mapping[str, Any], target: int, n_actions: int) -> Any:
    rule = np.zeros(1, layout.RULE)
    rule["target"], rule["n_actions"] = target, n_actions
    rule["n_steps"] = settings.get("n_steps", 1) or layout.WHOLE_EPISODE
    rule["gamma"], rule["beta"] = settings.get("gamma", 1.0), settings.get("beta", 0.0)
    if settings.get("lam"):
        rule["trace"] = layout.TRACES[settings["trace"]]
        rule["decay"] = settings["gamma"] * settings["lam"]
        # A trace of zero must count as dropped, and subnormal ones are slow.
        rule["cutoff"] = max(settings["trace_cutoff"], math.sqrt(sys.float_info.min))
    for name in ("alpha", "epsilon"):
        value = settings.get(name, 0.0)
        is_line = isinstance(value, dict)
        rule[name] = (
            (value["start"], value["end"], value["steps"]) if is_line else (value, value, 1)
        )
    return rule


def _resized(array: Any, length: int) -> Any:
    larger = np.zeros((length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
