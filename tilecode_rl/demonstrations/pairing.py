"""Find where episodes start, and pair each action with the observation that it answered."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilecode_rl.demonstrations.names import Role, listed

Array = NDArray[Any]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False, repr=False)
class Demonstrations:
    """Observations, each with the action that answered it. `load_demonstrations` makes these.

    Attributes:
        observations: Floats, (n, d).
        actions: (n,), or (n, k) for several values a step. Integers if all are whole.
        episode_starts: Booleans, (n,), true at each episode's first pair. None where unknown.
        observation_names, action_names: The columns or keys that were read.
        notes: What was left out or assumed on the way.
    """

    observations: Array
    actions: Array
    episode_starts: Mask | None = None
    observation_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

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


def find_starts(marks: Mapping[Role, Sequence[Array]], observations: Array) -> Mask | None:
    """Mark each episode's first row, from the most direct evidence that the source has."""
    if Role.EPISODE in marks:
        return _after(ids[1:] != ids[:-1] for ids in marks[Role.EPISODE])
    if Role.START in marks:
        return _after(flags[1:] == 1 for flags in marks[Role.START])
    restarts = [
        (steps[1:] < steps[:-1]) | ((steps[1:] == 0) & (steps[:-1] == 0))
        for steps in marks.get(Role.STEP, ())
    ]
    # Shuffled rows restart and break everywhere, which says nothing about episodes.
    if restarts := [ends for ends in restarts if 0 < 3 * ends.sum() <= len(ends) + 1]:
        return _after(restarts)
    evidence = [flags[:-1] == 1 for flags in marks.get(Role.DONE, ())]
    for following in marks.get(Role.NEXT, ()):
        if following.shape == observations.shape:
            pairs = zip(following[:-1].T, observations[1:].T, strict=True)
            breaks = np.any([~np.isclose(led_to, seen) for led_to, seen in pairs], axis=0)
            if not len(breaks) or breaks.mean() < 0.9:
                evidence.append(breaks)
    return _after(evidence) if evidence else None


def starts_of(lengths: Sequence[int] | Array) -> Mask:
    """Mark the first rows of consecutive episodes of these lengths."""
    sizes = np.asarray(lengths, np.int64)
    starts = np.zeros(sizes.sum(), bool)
    starts[(sizes.cumsum() - sizes)[sizes > 0]] = True
    return starts


def pair(seen: Track, done: Track, state_after_action: bool) -> Demonstrations:
    """Pair observations (`seen`) with actions (`done`), episode by episode."""
    if not seen.values.size or not done.values.size:
        raise ValueError("The demonstrations are empty: there is no observation with an action.")
    notes = list(dict.fromkeys(seen.notes + done.notes))
    marked = seen.starts is not None or done.starts is not None
    n_seen, n_done = _episode_lengths(seen, done)
    starts = starts_of(n_done)
    use_seen, use_done = np.ones(len(seen.values), bool), np.ones(len(done.values), bool)
    last = n_seen.cumsum() - 1
    if len(seen.values) > len(done.values):
        if state_after_action:
            raise ValueError(
                "Each episode has one more observation than actions, so it begins with the state "
                "before its first action. Leave out state_after_action (--state-after-action)."
            )
        use_seen[last] = False
        each = "Each episode's" if marked else "Read as one episode, whose"
        notes.append(f"{each} final observation has no action, and was dropped.")
    elif state_after_action:
        use_seen[last] = use_done[starts] = False
        notes.append("Each state was paired with the next row's action.")
        if not marked:
            notes.append("Episodes are not marked, so one pair is wrong at each border of two.")
    elif len(last) > 1 and np.isnan(done.values[last]).all():
        use_seen[last] = use_done[last] = False
        notes.append("Each episode's final observation has no action, and was dropped.")
    if not use_seen.any():
        raise ValueError("The demonstrations are empty: no episode is long enough to hold a pair.")
    return Demonstrations(
        _complete(seen, use_seen, "observation"),
        _tidy_actions(_complete(done, use_done, "action")),
        starts_of(n_seen - ~use_seen[last]) if marked else None,
        tuple(seen.names),
        tuple(done.names),
        tuple(notes),
    )


def _after(ends: Iterable[Mask]) -> Mask:
    return np.concatenate([[True], np.any(list(ends), axis=0)])


def _episode_lengths(seen: Track, done: Track) -> tuple[Array, Array]:
    """Count each episode's observations and actions: equal in all, or one more in all."""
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
        return n_seen, n_done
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
