"""Pair each action with the observation that it answered, and with what followed."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from tilecode_rl.data.episodes import Array, Mask
from tilecode_rl.data.log import Log, Note, finite_rows
from tilecode_rl.data.names import ENDINGS, Role, listed
from tilecode_rl.envs.episodes import TERMINATED, Episodes

_FROM_THE_EPISODES: Any = None


@dataclass(frozen=True, eq=False, repr=False)
class Demonstrations:
    """Observations, each with the action that answered it. `load_demonstrations` makes these.

    Attributes:
        observations: Floats, (n, d).
        actions: (n,), or (n, k) for several values a step. Integers if all are whole.
        episode_starts: Booleans, (n,), true at each episode's first pair. None where unknown.
        observation_names, action_names: The column or key behind each of the d or k numbers,
            such as `PV` or `obs[0]`.
        notes: What was left out or assumed on the way.
        rewards: Each action's reward, (n,), or None if the source has none. NaN where missing.
        next_observations: What each action led to, (n, d). A row of NaN where the source does
            not say, as after the last action of an episode with no final observation.
        terminated: Booleans, (n,), true where the action ended its episode in a terminal state.
        truncated: Booleans, (n,), true where a time limit or the recording's end cut it short.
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


def pair(log: Log, state_after_action: bool) -> tuple[Demonstrations, list[Note]]:
    """The log's pairs, in the order of the source's rows, and what was assumed on the way."""
    notes, actions, outcomes = list(log.notes), log.actions, dict(log.outcomes)
    acted, readable = ~log.final, log.readable
    flagged = np.any([log.final, *(outcomes[role] for role in ENDINGS if role in outcomes)], axis=0)
    # After a flag, the next row begins another episode, unless it is a final observation.
    leads = _from_next_row(log.continues) & (~flagged | _from_next_row(log.final))
    if state_after_action:
        notes += _check_shift(log)
        outcomes.pop(Role.NEXT, None)
        actions = _from_next_row(actions)
        outcomes = {role: _from_next_row(values) for role, values in outcomes.items()}
        acted, readable = leads, finite_rows(log.observations) & _from_next_row(readable)
    elif log.final.any():
        notes += _move_final_outcomes(outcomes, log.final)
    use = np.flatnonzero(acted & readable)
    if not len(use):
        raise ValueError("The demonstrations are empty: there is no observation with an action.")

    following = log.observations.take(use + 1, axis=0, mode="clip")
    following[~leads[use]] = np.nan
    outcomes = {role: values[use] for role, values in outcomes.items()}
    if (recorded := outcomes.pop(Role.NEXT, None)) is not None:
        np.copyto(following, recorded, where=finite_rows(recorded)[:, None])
    following[~finite_rows(following)] = np.nan
    rewards = outcomes.pop(Role.REWARD, None)
    if rewards is not None and (missing := ~np.isfinite(rewards)).any():
        rewards[missing] = np.nan
        place = log.locate(use[missing.argmax()] + state_after_action)
        text = f"{missing.sum():,} reward(s) are missing or not numbers, the first in {place}."
        notes.append(Note(f"{text} Their steps are only imitated."))

    episodes = np.zeros(len(use)) if log.starts is None else log.starts.cumsum()[use]
    starts = np.diff(episodes, prepend=-1) != 0
    ends = np.roll(starts, -1) & log.ordered
    steps = acted.cumsum()[use] if log.ordered else None
    terminated, truncated, assumed = _endings(outcomes, ends, steps, finite_rows(following))
    notes += assumed if rewards is not None else []

    back: Any = np.argsort(log.rows[use]) if (np.diff(log.rows) < 0).any() else slice(None)
    demos = Demonstrations(
        log.observations[use[back]],
        _tidy_actions(actions[use[back]]),
        None if log.starts is None else starts[back],
        log.observation_names,
        log.action_names,
        tuple(note.text for note in notes),
        rewards=None if rewards is None else rewards[back],
        next_observations=following[back],
        terminated=terminated[back],
        truncated=truncated[back],
    )
    return demos, notes


def _check_shift(log: Log) -> list[Note]:
    """Refuse `state_after_action` where it cannot hold, and else say what it did."""
    if log.final.any():
        raise ValueError(
            "Each episode has one more observation than actions, so it begins with the state "
            "before its first action. Leave out state_after_action (--state-after-action)."
        )
    if not log.ordered:
        raise ValueError(
            "The rows are not steps in order, so a state cannot be paired with the next row's "
            "action. Sort the rows by episode and step."
        )
    text = "Each state was paired with the next row's action."
    if log.starts is None:
        text += " Episodes are not marked, so one pair is wrong at each border of two."
    return [Note(text, warns=False)]


def _move_final_outcomes(outcomes: dict[Role, Array], final: Mask) -> list[Note]:
    """The row of a final observation may hold the last action's flags and reward."""
    for role in ENDINGS:
        if role in outcomes:
            outcomes[role] = outcomes[role] | _from_next_row(outcomes[role] & final)
    rewards = outcomes.get(Role.REWARD)
    if rewards is None or np.isnan(rewards[final]).all():
        return []
    paid, firsts = np.nan_to_num(rewards) != 0, rewards[np.roll(final, 1)]
    if np.isnan(firsts).all() or (paid[final].any() and not np.nan_to_num(firsts).any()):
        outcomes[Role.REWARD] = _from_next_row(rewards)
        text = "Rewards begin in each episode's second row, so each went to the action above it."
        return [Note(text, warns=not np.isnan(firsts).all())]
    if not paid[final].any():
        return []
    outcomes[Role.REWARD] = rewards + _from_next_row(np.where(final & paid, rewards, 0.0))
    return [Note("A reward beside a final observation was added to that of the last action.")]


def _endings(
    flags: dict[Role, Mask], ends: Mask, steps: Array | None, led_somewhere: Mask
) -> tuple[Mask, Mask, list[Note]]:
    """Which pairs terminated an episode, and which were cut. Only a flag makes a termination.

    `ends` marks the last pairs of episodes, and `steps` counts the actions up to each pair.
    """
    never, notes = np.zeros(len(ends), bool), []
    over, cut = np.any([ends, *flags.values()], axis=0), flags.get(Role.TRUNCATED, never)
    terminated = flags.get(Role.TERMINATED, flags.get(Role.DONE, never) & ~cut)
    if list(flags) == [Role.DONE] and terminated.any():
        if steps is not None:
            # A time limit shows as a greatest length that episodes share. But to cut an episode
            # that has no final observation would lose its last reward.
            lengths = np.diff(steps[over], prepend=0)
            longest = np.flatnonzero(over)[lengths == lengths.max()]
            if len(longest) > 1 and lengths.max() > 1:
                terminated[longest] &= ~led_somewhere[longest]
        text = (
            f"The done flag does not tell termination from a time limit: {terminated.sum():,} of "
            f"{over.sum():,} episodes count as terminated. Name it with terminated= or truncated= "
            "(--terminated, --truncated) to settle that."
        )
        notes.append(Note(text))
    elif not flags and over.sum() > 1:
        text = f"No flag says how the {over.sum():,} episodes ended, so all count as cut short"
        if lost := (over & ~led_somewhere).sum():
            text += f", and {lost:,} last rewards have no next observation to be learned with"
        notes.append(Note(f"{text}. Flag any that ended for good in a column named terminated."))
    return terminated, over & ~terminated | cut, notes


def _from_next_row(values: Array) -> Array:
    return np.roll(values, -1, axis=0)


def _tidy_actions(values: Array) -> Array:
    if max(values.max(), -values.min()) < 2**53 and (values == np.round(values)).all():
        values = values.astype(np.int64)
    return values[:, 0] if values.shape[1] == 1 else values


def demonstrations_of(played: Episodes) -> Demonstrations:
    """The steps that `play` kept."""
    assert played.steps
    obs, acts, rewards, following = played.steps
    numbers, ends = np.arange(len(obs)), played.lengths.cumsum()
    return Demonstrations(
        obs,
        acts[:, 0] if acts.shape[1] == 1 else acts,
        np.isin(numbers, [0, *ends]),
        rewards=rewards,
        next_observations=following,
        terminated=np.isin(numbers + 1, ends[played.endings == TERMINATED]),
    )
