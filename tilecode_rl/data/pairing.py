"""Pair each action with the observation that it answered, and with what followed."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from tilecode_rl.data.episodes import Array, Mask, Order, starts_of
from tilecode_rl.data.names import listed
from tilecode_rl.data.outcomes import (
    Outcome,
    Outcomes,
    by_pair,
    find_endings,
    next_observations,
    read_rewards,
)

_FROM_THE_EPISODES: Any = None


@dataclass(frozen=True, eq=False, repr=False)
class Demonstrations:
    """Observations, each with the action that answered it. `load_demonstrations` makes these.

    Attributes:
        observations: Floats, (n, d).
        actions: (n,), or (n, k) for several values a step. Integers if all are whole.
        episode_starts: Booleans, (n,), true at each episode's first pair. None where unknown.
        observation_names, action_names: The columns or keys that were read.
        notes: What was left out or assumed on the way.
        rewards: Each action's reward, (n,), or None if the source has none. NaN where missing.
        next_observations: What each action led to, (n, d). A row of NaN where the source does
            not say, as after the last action of an episode with no final observation.
        terminated: Booleans, (n,), true where the action ended its episode in a terminal state.
        truncated: Booleans, (n,), true where a time limit or the recording's end cut it short.
        observation_labels, action_labels: The column or key behind each of the d or k numbers.
    """

    observations: Array
    actions: Array
    episode_starts: Mask | None = None
    observation_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    _: KW_ONLY
    rewards: Array | None = None
    next_observations: Array = _FROM_THE_EPISODES
    terminated: Mask = _FROM_THE_EPISODES
    truncated: Mask = _FROM_THE_EPISODES
    observation_labels: tuple[str, ...] = ()
    action_labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        """Left out, each pair leads to the one after it, and every episode was cut."""
        if self.terminated is None:
            object.__setattr__(self, "terminated", np.zeros(len(self), bool))
        if self.truncated is None:
            starts = (
                np.arange(len(self)) == 0 if self.episode_starts is None else self.episode_starts
            )
            object.__setattr__(self, "truncated", np.roll(starts, -1) > self.terminated)
        if self.next_observations is None:
            following = np.roll(self.observations, -1, axis=0) * 1.0
            following[-1:] = following[np.logical_or(self.terminated, self.truncated)] = np.nan
            object.__setattr__(self, "next_observations", following)

    @property
    def n_episodes(self) -> int | None:
        """The number of episodes, or None if the source does not mark them."""
        return None if self.episode_starts is None else int(self.episode_starts.sum())

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        episodes = (
            "episodes not marked" if self.n_episodes is None else f"{self.n_episodes:,} episodes"
        )
        return (
            f"<Demonstrations: {len(self):,} pairs, {episodes}; observation: "
            f"{listed(self.observation_names)}; action: {listed(self.action_names)}>"
        )


@dataclass
class Track:
    """The observations or the actions of a source, row by row, before they are paired."""

    values: Array  # (rows, width); NaN where a value is missing
    names: Sequence[str]
    locate: Callable[[int], str]  # a row's place, as the user would look for it
    starts: Mask | None = None
    notes: list[str] = field(default_factory=list)
    gap: str | None = None  # the place of the first blank row that was skipped
    labels: Sequence[str] = ()  # the name behind each column of `values`
    outcomes: Outcomes = field(default_factory=dict)  # with the same rows as `values`
    order: Order | None = None


def pair(seen: Track, done: Track, state_after_action: bool) -> Demonstrations:
    """Pair observations (`seen`) with actions (`done`), episode by episode."""
    if not seen.values.size or not done.values.size:
        raise ValueError("The demonstrations are empty: there is no observation with an action.")
    notes = list(dict.fromkeys(seen.notes + done.notes))
    marked = seen.starts is not None or done.starts is not None
    n_seen = _episode_lengths(seen, done)
    use_seen, use_done = np.ones(len(seen.values), bool), np.ones(len(done.values), bool)
    last = n_seen.cumsum() - 1
    successors, in_order = _successors(seen, last, state_after_action)
    if not in_order and successors.max() < 0 and Outcome.NEXT not in seen.outcomes:
        notes.append(
            "The rows are not steps in order, so what each action led to is unknown. "
            "To learn from rewards, sort them by episode and step."
        )
    if len(seen.values) > len(done.values):
        if state_after_action:
            raise ValueError(
                "Each episode has one more observation than actions, so it begins with the state "
                "before its first action. Leave out state_after_action (--state-after-action)."
            )
        use_seen[last] = False
        each = "Each episode's" if marked else "Read as one episode, whose"
        notes.append(f"{each} final observation has no action, and is only a next observation.")
    elif state_after_action:
        use_seen = successors >= 0
        use_done = np.roll(use_seen, 1)
        notes.append("Each state was paired with the next row's action.")
        if not marked:
            notes.append("Episodes are not marked, so one pair is wrong at each border of two.")
    elif len(last) > 1 and np.isnan(done.values[last]).all():
        use_seen[last] = use_done[last] = False
        notes.append(
            "Each episode's final observation has no action, and is only a next observation."
        )
    if not use_seen.any():
        raise ValueError("The demonstrations are empty: no episode is long enough to hold a pair.")
    observations = _complete(seen, use_seen, "observation")
    actions = _tidy_actions(_complete(done, use_done, "action"))
    starts = starts_of(np.add.reduceat(use_seen, last + 1 - n_seen, dtype=np.int64))

    outcomes = {}
    for outcome, values in (seen.outcomes | done.outcomes).items():
        if state_after_action:
            outcomes[outcome] = values[use_done]
        else:
            use = use_done if len(values) == len(use_done) else use_seen
            outcomes[outcome] = by_pair(outcome, values, use)
    ends = np.roll(starts, -1) & in_order
    terminated, truncated, inferred = find_endings(outcomes, ends, in_order)
    successors = successors[use_seen]
    # After a flag, the next row begins another episode, unless it is a row with no pair.
    if not state_after_action:
        successors[(terminated | truncated) & use_seen[successors]] = -1
    recorded = None if state_after_action else outcomes.get(Outcome.NEXT)
    return Demonstrations(
        observations,
        actions,
        starts if marked else None,
        tuple(seen.names),
        tuple(done.names),
        (*notes, *inferred, *_missing_rewards(outcomes, done, use_done)),
        rewards=read_rewards(outcomes),
        next_observations=next_observations(seen.values, successors, recorded),
        terminated=terminated,
        truncated=truncated,
        observation_labels=tuple(seen.labels),
        action_labels=tuple(done.labels),
    )


def _successors(seen: Track, last: Array, state_after_action: bool) -> tuple[Array, bool]:
    """The row of each row's next step, or -1; and whether the rows are steps in order."""
    successors, astray = seen.order or Order(np.arange(1, len(seen.values) + 1))
    if astray is None:
        successors[last] = -1
    elif state_after_action:
        raise ValueError(
            f"The rows are not steps in order, from {seen.locate(astray)}, so a state cannot be "
            "paired with the next row's action. Sort the rows by episode and step."
        )
    return successors, astray is None


def _missing_rewards(outcomes: Outcomes, done: Track, use: Mask) -> list[str]:
    missing = np.flatnonzero(~np.isfinite(outcomes.get(Outcome.REWARD, [])))
    if not len(missing):
        return []
    place = done.locate(int(np.flatnonzero(use)[missing[0]]))
    return [f"{len(missing):,} reward(s) are missing or not numbers, the first in {place}."]


def _episode_lengths(seen: Track, done: Track) -> Array:
    """Count each episode's observations: as many as its actions in all, or one more in all."""
    n_seen, n_done = (
        None
        if track.starts is None
        else np.diff([*np.flatnonzero(track.starts), len(track.starts)])
        for track in (seen, done)
    )
    extra = int(len(seen.values) > len(done.values))
    if n_done is None and n_seen is not None:
        n_done = n_seen - extra
    elif n_done is None:
        n_done = np.array([len(done.values)])
        extra *= not done.gap  # A blank row there may be a lost action.
    if n_seen is None:
        n_seen = n_done + extra
    problem = f"{len(seen.values):,} observations and {len(done.values):,} actions"
    if len(n_seen) != len(n_done):
        problem = f"{len(n_seen):,} episodes of observations and {len(n_done):,} of actions"
    elif (wrong := np.flatnonzero(n_seen - n_done != extra)).size:
        at = wrong[0]
        problem = f"episode {at} has {n_seen[at]:,} observations and {n_done[at]:,} actions"
    elif (n_seen.sum(), n_done.sum()) == (len(seen.values), len(done.values)):
        return n_seen
    if gap := (done if len(seen.values) > len(done.values) else seen).gap:
        problem += f", and a value may be missing in {gap}"
    raise ValueError(
        f"The lengths do not pair: {problem}. Every episode needs one observation for each "
        "action, or every episode one more. With one more, the source must mark its episodes."
    )


def _complete(track: Track, use: Mask, what: str) -> Array:
    """The rows in use, all of which must be finite."""
    faulty = use & ~np.isfinite(track.values).all(axis=1)
    if faulty.any():
        row = int(faulty.argmax())
        column = int(np.isfinite(track.values[row]).argmin())
        fault = "a missing value (NaN)" if np.isnan(track.values[row, column]) else "an infinity"
        names = [track.names[column]] if len(track.names) == track.values.shape[1] else track.names
        raise ValueError(
            f"The {what} has {fault} in {track.locate(row)}, under {listed(names)}. "
            "Fill in the value or delete the row."
        )
    return track.values if use.all() else track.values[use]


def _tidy_actions(values: Array) -> Array:
    if max(values.max(), -values.min()) < 2**53 and (values == np.round(values)).all():
        values = values.astype(np.int64)
    return values[:, 0] if values.shape[1] == 1 else values
