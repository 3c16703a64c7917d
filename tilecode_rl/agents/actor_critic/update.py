"""Actor-critic with λ-returns, after Degris, Pilarski and Sutton (2012) and Schulman et al. (2016).

The forward view of their traces: every `ROLLOUT` steps, and when an episode ends, one backward
sweep learns from the steps since the last. Its cost does not grow with λ.

A tile's row holds the actor's columns, then the critic's v, then the advantage's usual size. The
last two are kept as signed square roots, so that a state whose costs are a million times larger
does not swamp the others that share its coarse tiles.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Floats, Ints, inline
from tilecode_rl._numba.lanes import vector_view
from tilecode_rl.agents.actor_critic import policies, refit
from tilecode_rl.agents.clock import find_clock
from tilecode_rl.agents.engine.draws import scheduled
from tilecode_rl.agents.engine.learner import DIVERGED, OK, Learner, Transition
from tilecode_rl.agents.engine.rule import Hooks, Rule, is_sound
from tilecode_rl.agents.engine.sections import SectionReader, SectionWriter
from tilecode_rl.agents.engine.tables import Tables, add_to_rows
from tilecode_rl.agents.luck import PREDICTABLE, foreseen_share
from tilecode_rl.cmac import values_of
from tilecode_rl.tiling.spaces import FlatSpace

ROLLOUT = 64
CRITIC, SIZE = -2, -1  # Columns, counted from the last.
_SIZE_RATE = 0.05  # The step size of a state's usual advantage.
_AVERAGED_STEPS = 1000  # The steps over which the advantage's size is averaged across states.
_CLIP = 5.0  # In units of that average.
_FAR = 2.0  # Rewards that lie this many times their range from 0 have an offset.
_RECENT_STEPS, _PROBED_TILINGS = 8192, 8  # Those in which luck is sought.
_LUCKY_DECAY_STEPS = 1000

_COUNT = np.dtype([("n_steps", "i8")])
_AVERAGE = np.dtype([("advantage", "f8"), ("n_steps", "i8")])
_TASK = np.dtype(
    [
        ("least", "f8"),  # Of the first rewards.
        ("most", "f8"),
        ("origin", "f8"),  # The reward whose endless run the critic holds as 0.
        ("clock", "i8"),  # The length at which episodes terminate by a clock that is not seen.
        ("luck", "f8"),  # The rewards' standard deviation, if they are mostly luck.
    ]
)


class Visits(NamedTuple):
    """The tiles of a rollout's steps."""

    filled: NDArray[Any]  # one _COUNT record
    tiles: Ints  # (step, tiling)

    def store(self, out: SectionWriter) -> None:
        out.record(self.filled)
        out.tiles("tiles", self.tiles[: self.filled[0]["n_steps"]])

    def restored(self, saved: SectionReader) -> "Visits":
        saved.record(self.filled)
        count = whole_number("n_steps", self.filled[0]["n_steps"], 0, ROLLOUT - 1)
        self.tiles[:count] = saved.tiles("tiles", (count, self.tiles.shape[1]))
        return self


class Rollout(NamedTuple):
    """The steps that await the next sweep, and what the policy made of the latest state."""

    visits: Visits
    values: Floats  # (step, column), as they were when the step was taken
    scores: Floats  # (step, actor's column)
    rewards: Floats
    score: Floats  # of the latest choice
    noise: Floats  # the Gaussian policy's, in deviations
    row: Floats  # a `vector_view`, to work in


class ActorCriticState(NamedTuple):
    average: NDArray[Any]  # one _AVERAGE record
    sample: refit.Sample
    task: NDArray[Any]  # one _TASK record
    recent: Floats  # A ring of steps: names for the tile and action in some tilings, and the reward


class ActorCriticRule(Rule):
    """G ← R + γ (λG + (1 − λ) v(S′));  v(S) ← v(S) + α (G − v(S));  θ ← θ + α_θ (Â ∇ln π + pull).

    The advantage Â is G − v(S) with the values that the agent had when it acted, since a baseline
    that has learned from the action's outcome would hide it. It is divided by its usual size,
    or by that of the rewards if they are mostly luck.
    """

    options = ("alpha", "actor_alpha", "gamma", "lam", "decay_steps")

    def __init__(self, flat: FlatSpace, box: Box | None, seed: int) -> None:
        """`box` is the Gaussian policy's action space, or None for the softmax policy."""
        self._flat, self._box, self._seed = flat, box, seed
        self.hooks = _hooks(policies.shrink if box is None else policies.smooth)
        self.constants = None if box is None else policies.read_box(box)

    def derived(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {"is_float32": self._box is not None and self._box.dtype == np.float32}

    def new_state(self, tables: Tables) -> ActorCriticState:
        sample = refit.new_sample(self._flat.width, tables.n_outputs)
        recent = np.zeros((_RECENT_STEPS, _PROBED_TILINGS + 1))
        return ActorCriticState(np.zeros(1, _AVERAGE), sample, np.zeros(1, _TASK), recent)

    def new_episode_state(self, tables: Tables) -> Rollout:
        columns, tiles = tables.n_outputs, np.zeros((ROLLOUT, tables.coder.n_active), np.int64)
        return Rollout(
            Visits(np.zeros(1, _COUNT), tiles),
            values=np.zeros((ROLLOUT, columns)),
            scores=np.zeros((ROLLOUT, columns - 2)),
            rewards=np.zeros(ROLLOUT),
            score=np.zeros(columns - 2),
            noise=np.zeros(columns - 2),
            row=vector_view(columns, np.float64),
        )

    def refit(self, learner: Learner, tables: Tables) -> tuple[Learner, Tables] | None:
        """The rollout is dropped, but the action just chosen still counts."""
        state, steps, old = learner.state, int(learner.counters[0]["steps"]), learner.episode_state
        if not 0 < state.sample.plan[0]["next_fit"] <= steps:
            return None
        task = _surveyed(learner)
        if tables.coder.n_features > 1:
            task["luck"] = _luck(state, steps)
        # All that it has learned may be the offset, or its luck.
        if task["origin"] != state.task["origin"] or (task["luck"] and not state.task["luck"]):
            tables, state = (
                Tables(tables.form, tables.coder),
                state._replace(average=np.zeros(1, _AVERAGE)),
            )
        tables, sample = refit.refitted(tables, state.sample, self._flat, self._seed, steps)
        state = state._replace(sample=sample, task=task)
        rollout = self.new_episode_state(tables)._replace(score=old.score, noise=old.noise)
        learner = learner._replace(**tables.learner_fields(), state=state, episode_state=rollout)
        learner.tiles[:] = tables.visit(sample.points[-1:])
        return learner, tables


def _surveyed(learner: Learner) -> NDArray[Any]:
    """What the first steps show of the rewards' offset, and of how episodes end."""
    task, sample, counters = learner.state.task.copy(), learner.state.sample, learner.counters[0]
    least, most = task[0][["least", "most"]].item()
    is_offset = 0 < _FAR * (most - least) < max(least, -most)
    if counters["steps"] == refit.FIRST_FIT and is_offset and learner.options[0]["gamma"] < 1:
        task["origin"] = most
    # Until an episode is truncated or the sample is full, it has each step's observation in turn.
    if sample.plan[0]["n_seen"] <= counters["steps"] + 1 < len(sample.points):
        lengths = learner.lengths[: counters["episodes"]]
        clock = find_clock(sample.points, np.cumsum(lengths), lengths)
        task["clock"] = clock.length * (not clock.is_seen)
    return task


def _luck(state: ActorCriticState, steps: int) -> float:
    """The task's `luck`, by the steps since the last fit. It stays if a risk is now avoided."""
    first = max(steps // 2 * (steps > refit.FIRST_FIT), steps - _RECENT_STEPS)
    *names, rewards = state.recent.take(range(first, steps), axis=0, mode="wrap").T
    groupings = (np.unique(each, return_inverse=True)[1] for each in names)
    is_luck = foreseen_share(rewards, groupings) < PREDICTABLE / 2
    return max(state.task[0]["luck"], rewards.std() * is_luck)


def slowing(options: Any, task: Any, steps: int) -> tuple[float, float]:
    """The shares of their first step sizes that the critic and the actor have left."""
    if task["luck"]:  # Short steps average it.
        share = (1.0 + steps / _LUCKY_DECAY_STEPS) ** -0.5
        return share, share
    share = (1.0 + steps / options["decay_steps"]) ** -0.25
    return share, share**2


_slowing = inline(slowing)


@inline
def _squared(root: float) -> float:
    return root * abs(root)


@inline
def _root(value: float) -> float:
    return math.copysign(math.sqrt(abs(value)), value)


@inline
def _from_origin(learner: Learner, reward: float) -> float:
    task, steps = learner.state.task[0], learner.counters[0].steps
    if steps < refit.FIRST_FIT:
        task.least = min(task.least, reward) if steps else reward
        task.most = max(task.most, reward) if steps else reward
    return reward - task.origin


@inline
def _note_choice(learner: Learner) -> None:
    """Name S and A in `recent`. A Gaussian's action is told by the size of its first noise."""
    recent, tiles = learner.state.recent, learner.tiles
    row = learner.counters[0].steps % _RECENT_STEPS
    action = learner.episode[0].action + np.rint(learner.episode_state.noise[0]) / 16
    for k in range(_PROBED_TILINGS):
        recent[row, k] = tiles[k * len(tiles) // _PROBED_TILINGS] + action


@inline
def _next_value(learner: Learner, terminated: bool) -> float:
    """That of S′. Where only the clock has ended an episode, S stands in for it."""
    task = learner.state.task[0]
    if terminated and learner.episode[0].length + 1 != task.clock:
        return -task.origin / (1.0 - learner.options[0].gamma) if task.origin else 0.0
    return _squared(learner.values[CRITIC])


@inline
def _standardised(average: Any, advantage: float, root_of_size: float) -> float:
    """The advantage, free of the reward's units.

    Dividing by the root of the state's own size is a compromise: calm states are still tuned
    finely, and costly ones still count for more.
    """
    scaled = advantage / root_of_size if root_of_size else 0.0
    average.n_steps = min(average.n_steps + 1, _AVERAGED_STEPS)
    average.advantage += (abs(scaled) - average.advantage) / average.n_steps
    return min(max(scaled / average.advantage, -_CLIP), _CLIP) if average.advantage else 0.0


@functools.cache
def _hooks(pull: Any) -> Hooks:
    @inline
    def sweep(learner: Learner, terminated: bool) -> int:
        """Learn from the rollout, last step first. `learner.values` are of the state after it."""
        options, counters, rollout = learner.options[0], learner.counters[0], learner.episode_state
        gamma, lam, row = options.gamma, options.lam, rollout.row
        luck = learner.state.task[0].luck
        critic_share, actor_share = _slowing(options, learner.state.task[0], counters.steps)
        alpha = scheduled(options.alpha, counters.steps) * critic_share
        actor_alpha = options.actor_alpha * actor_share
        last_value = _next_value(learner, terminated)
        goal = next_value = old_goal = old_next_value = last_value
        for step in range(rollout.visits.filled[0].n_steps - 1, -1, -1):
            tiles, reward = rollout.visits.tiles[step], rollout.rewards[step]
            values_of(learner.weights, tiles, row)

            # The step is taken in v itself, not in its root, so that v tends to the mean return.
            goal = reward + gamma * (lam * goal + (1.0 - lam) * next_value)
            value = _squared(row[CRITIC])
            if not is_sound(counters, goal - value):
                return DIVERGED
            next_value = value + alpha * (goal - value)
            row[CRITIC] = _root(next_value) - row[CRITIC]

            old_goal = reward + gamma * (lam * old_goal + (1.0 - lam) * old_next_value)
            old_next_value = _squared(rollout.values[step, CRITIC])
            advantage = old_goal - old_next_value
            root_of_size = math.sqrt(
                row[SIZE] ** 2 + _SIZE_RATE * (abs(advantage) - row[SIZE] ** 2)
            )
            row[SIZE] = root_of_size - row[SIZE]

            if luck:  # A rare reward must count in full.
                advantage /= luck
            else:
                advantage = _standardised(learner.state.average[0], advantage, root_of_size)
            for j in range(len(rollout.score)):
                gradient = advantage * rollout.scores[step, j] + pull(learner, step, j, row[j])
                row[j] = actor_alpha * gradient
            for j in range(len(row)):
                row[j] *= 1.0 / len(tiles)
            add_to_rows(learner.weights, tiles, row)
        rollout.visits.filled[0].n_steps = 0
        return OK

    @inline
    def update(learner: Learner, step: Transition) -> int:
        rollout, count = learner.episode_state, learner.episode_state.visits.filled[0]
        value = _squared(rollout.values[count.n_steps, CRITIC])
        next_value = _next_value(learner, step.terminated)
        reward = _from_origin(learner, step.reward)
        learner.episode[0].error = reward + learner.options[0].gamma * next_value - value
        rollout.rewards[count.n_steps] = reward
        learner.state.recent[learner.counters[0].steps % _RECENT_STEPS, -1] = reward
        count.n_steps += 1
        return sweep(learner, step.terminated) if count.n_steps == ROLLOUT else OK

    return Hooks(update, _begin, _observe, sweep, _steps_left)


@inline
def _begin(learner: Learner, point: Floats) -> None:
    refit.note(learner.state.sample, learner.counters[0], point)


@inline
def _observe(learner: Learner, terminated: bool) -> None:
    """Write down S, before the policy's choice in S′ replaces what it left."""
    rollout, step = learner.episode_state, learner.episode_state.visits.filled[0].n_steps
    for t in range(len(learner.tiles)):
        rollout.visits.tiles[step, t] = learner.tiles[t]
    for j in range(len(learner.values)):
        rollout.values[step, j] = learner.values[j]
    for j in range(len(rollout.score)):
        rollout.scores[step, j] = rollout.score[j]
    _note_choice(learner)
    if not terminated:
        _begin(learner, learner.point)


@inline
def _steps_left(learner: Learner) -> int:
    return refit.steps_left(learner.state.sample, learner.counters[0])
