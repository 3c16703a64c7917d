"""What followed each action: its reward, the next observation, and how an episode ended."""

import re
from collections.abc import Mapping, Sequence
from enum import Enum, auto

import numpy as np

from tilecode_rl.data.episodes import Array, Mask
from tilecode_rl.data.names import Role, listed, role_of, words_of


class Outcome(Enum):
    """What a column or key says about the step that a row's action took."""

    REWARD = auto()
    NEXT = auto()
    TERMINATED = auto()
    TRUNCATED = auto()
    DONE = auto()  # terminated or truncated
    NOT_DONE = auto()


Outcomes = dict[Outcome, Array]  # (rows,), but (rows, width) for NEXT; NaN where missing

_REWARD = "(?:rewards?|rews?|rwds?)"
_DERIVED = (
    "total|cum|cumulative|accumulated|sum|running|mean|avg|average|episodes?|episodic|ep|"
    "discounted|go|prev|previous|last|best|max|min|final|infos?"
)
# For each outcome, patterns from the surest to the least sure. A DONE role settles the rest.
_PATTERNS = {
    Outcome.REWARD: [
        _REWARD,
        rf"(?!.*\b(?:{_DERIVED})\b).*\b{_REWARD}\b.*",
        "r(?: t)?(?: next)?",
    ],
    Outcome.TERMINATED: ["(?:is ?)?(?:terminated?|terminations?|term)"],
    Outcome.TRUNCATED: [r"(?!.*\b(?:not|non)\b).*(?:truncated?|truncations?)|timeouts?|trunc"],
    Outcome.NOT_DONE: ["(?:not|non) ?(?:dones?|terminals?|terminated)"],
}
_NOT_A_PART = re.compile(
    r"\b(?:tp 1|next|nxt|successor|new|prime|tp|after|ns|sp|t|"
    r"(?:next|new)?(?:obs|ob|observations?|states?|s|o))\b"
)


def find_outcomes(names: Mapping[int, str]) -> tuple[dict[Outcome, int], list[str]]:
    """Which of these columns or keys holds each outcome but NEXT, and notes for the user."""
    words = {position: words_of(name) for position, name in names.items()}
    found, notes = {}, []
    for outcome, patterns in _PATTERNS.items():
        matches = ([p for p in names if re.fullmatch(each, words[p])] for each in patterns)
        best = next(filter(None, matches), [])
        if outcome is Outcome.REWARD and len(best) > 1:
            rivals = listed([names[position] for position in best])
            notes.append(
                f"No rewards were read, since any of {rivals} could be them. Name one reward."
            )
        elif best:
            found[outcome] = best[0]
    for position, name in names.items():
        if role_of(name) is Role.DONE and position not in found.values():
            found.setdefault(Outcome.DONE, position)
    return found, notes


def match_next(observation: Sequence[str], candidates: Sequence[str]) -> list[int] | None:
    """For each of the observation's names, the candidate that is its namesake: x and next_x."""

    def part(name: str) -> tuple[str, ...]:
        return tuple(_NOT_A_PART.sub("", words_of(name)).split())

    places = {part(name): place for place, name in enumerate(candidates)}
    wanted = list(map(part, observation))
    distinct = len(places) == len(candidates) and len(set(wanted)) == len(wanted)
    return [places[each] for each in wanted] if distinct and set(wanted) <= set(places) else None


def is_next_state(name: str) -> bool:
    """Whether a NEXT name speaks of the state, unlike `sp` or `new_target`."""
    return bool(re.search(r"obs|state|\bn?s\b", words_of(name)))


def by_pair(outcome: Outcome, values: Array, use: Mask) -> Array:
    """Drop the rows of final observations, which may hold the last action's outcome."""
    if use.all():
        return values
    if outcome is Outcome.NEXT:
        return values[use]
    firsts = np.roll(~use, 1)
    if outcome is Outcome.REWARD:  # A reward may stand beside the state that came with it.
        late = np.isnan(values[firsts]).all() and not np.isnan(values[~use]).all()
        return values[~firsts if late else use]
    raised = values == (outcome is not Outcome.NOT_DONE)
    return np.where(np.roll(raised & ~use, -1), np.roll(values, -1), values)[use]


def next_observations(seen: Array, successors: Array, recorded: Array | None) -> Array:
    """What the source recorded, else the row of the next step, else NaN."""
    following = seen[successors]
    following[successors < 0] = np.nan
    if recorded is not None and recorded.shape == following.shape:
        np.copyto(following, recorded, where=np.isfinite(recorded).all(axis=1, keepdims=True))
    following[~np.isfinite(following).all(axis=1)] = np.nan
    return following


def read_rewards(outcomes: Outcomes) -> Array | None:
    """The rewards, with NaN for a missing one, or None if all are missing."""
    rewards = outcomes.get(Outcome.REWARD)
    if rewards is None or not np.isfinite(rewards).any():
        return None
    return np.where(np.isfinite(rewards), rewards, np.nan).astype(np.float64, copy=False)


def find_endings(outcomes: Outcomes, ends: Mask, in_order: bool) -> tuple[Mask, Mask, list[str]]:
    """Which pairs terminated an episode, which were cut, and a note if that had to be inferred.

    `ends` marks the pairs that are known to be the last of their episodes.
    """
    flags = {
        outcome: values == (outcome is not Outcome.NOT_DONE)
        for outcome, values in outcomes.items()
        if outcome not in (Outcome.REWARD, Outcome.NEXT)
    }
    over = np.any([*flags.values(), ends], axis=0)
    done = flags.get(Outcome.DONE, flags.get(Outcome.NOT_DONE))
    cut, notes = flags.get(Outcome.TRUNCATED), []
    if Outcome.TERMINATED in flags:
        terminated = flags[Outcome.TERMINATED]
    elif cut is not None or not in_order:
        terminated = (over if done is None else done) & (True if cut is None else ~cut)
    else:
        terminated = _infer_terminations(over, done)
        if Outcome.REWARD in outcomes and over.sum() > 1:
            notes.append(
                f"The source does not tell termination from a time limit, so by their lengths "
                f"{terminated.sum():,} of {over.sum():,} episodes count as terminated. Columns "
                "named terminated and truncated would settle it."
            )
    return terminated, over & ~terminated | (False if cut is None else cut), notes


def _infer_terminations(over: Mask, done: Mask | None) -> Mask:
    """A time limit shows as a greatest length, which episodes share. Shorter ones terminated."""
    lasts = np.flatnonzero(over)
    lengths = np.diff(lasts, prepend=-1)
    longest = lasts[lengths == lengths.max()]
    terminated = (over if done is None else done).copy()
    if lengths.max() > 1 and (done is None or len(longest) > 1):
        terminated[longest] = False
    if done is None:
        terminated[-1] = False  # The recording may just have stopped.
    return terminated
