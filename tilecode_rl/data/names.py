"""What a column or key may hold, judged by its name."""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from numbers import Integral
from typing import NamedTuple


class Role(Enum):
    """What a log uses a column or key for."""

    OBSERVATION = auto()
    ACTION = auto()
    REWARD = auto()
    NEXT = auto()  # the observation that the action led to
    TERMINATED = auto()
    TRUNCATED = auto()
    DONE = auto()  # terminated or truncated
    NOT_DONE = auto()
    START = auto()
    EPISODE = auto()
    STREAM = auto()  # which of several environments or agents the row belongs to
    CLOCK = auto()  # a time or a count of steps
    BOOKKEEPING = auto()
    UNKNOWN = auto()


class Hint(NamedTuple):
    """What a name suggests. Unless it is `sure`, the values must bear it out."""

    role: Role
    sure: bool = False


Choice = str | int | Sequence[str | int] | None
Choices = Mapping[Role, Choice]  # The user's columns. None leaves a role to the names.

SIGNALS = (Role.OBSERVATION, Role.ACTION)
ENDINGS = (Role.TERMINATED, Role.TRUNCATED, Role.DONE)
FLAGS = (*ENDINGS, Role.NOT_DONE, Role.START)
LABELS = (Role.EPISODE, Role.STREAM)

REWARD = "(?:rewards?|rews?|rwds?)"
_OBSERVATION = "obs|ob|observations?|states?"
_ACTION = "actions?|acts?|acs?"
_EPISODE = "episodes?|traj|trajectory"
_RUN = "eps?|trial|run|game|rollout|demo|session"
_TERMINATED = "terminateds?|terminate|terminations?|terminals?"
_INDEX = "id|ids|idx|index"
_COUNT = f"{_INDEX}|no|nr|num|number|count|counter"
_NUMBER = f"(?: ?(?:{_COUNT})| [in])"
_STEP = "steps?|timesteps?|timestamps?|frames?"
_TIME_UNIT = "s|ms|secs?|seconds|min|minutes|h|hours"
_DERIVED = (
    "total|cum|cumulative|accumulated|sum|running|mean|avg|average|episodes?|episodic|ep|traj|"
    "discounted|go|prev|previous|last|best|max|min|final|infos?"
)


def _word(words: str) -> str:
    return rf"(?:.* )?(?:{words})(?: .*)?"


# The first pattern that matches all of a name's words, less any final number, decides.
_PATTERNS = [
    (Role.BOOKKEEPING, True, rf"(?=.*\b(?:{_DERIVED})\b){_word(REWARD + '|returns?|rets?|score')}"),
    (Role.REWARD, True, _word(REWARD)),
    (Role.NOT_DONE, True, f"(?:not|non) ?(?:dones?|{_TERMINATED})"),
    (Role.BOOKKEEPING, True, _word("(?:not|non) ?truncated")),
    (Role.TRUNCATED, True, ".*(?:truncateds?|truncate|truncations?)|timeouts"),
    (
        Role.BOOKKEEPING,
        True,
        _word(r"\w+rewards?|infos?|probs?|logits?|logp|logprobs?|dist inputs"),
    ),
    (Role.BOOKKEEPING, True, _word("masks?|lengths|discounts?|advantages?|names")),
    (Role.BOOKKEEPING, True, "returns?|rets?|score|(?:random |env |episode |reset )?seed"),
    (Role.BOOKKEEPING, True, f"(?:prev|previous|last|next) ?(?:{_ACTION})"),
    (Role.BOOKKEEPING, True, f"(?:{_EPISODE}|{_RUN}) (?:length|lens?)"),
    (
        Role.BOOKKEEPING,
        True,
        "(?:time ?)?steps? (?:left|remaining|to go)|remaining (?:time ?)?steps?",
    ),
    (Role.TERMINATED, True, f"(?:is ?)?(?:{_TERMINATED})"),
    (Role.DONE, True, "(?:is ?|next )?dones?|(?:episode|is) (?:ends?|last|over|done)|game over"),
    (Role.START, True, "(?:episode|ep|is) (?:starts?|first)|new episode"),
    (Role.TERMINATED, False, f"term|{_word(_TERMINATED)}"),
    (Role.TRUNCATED, False, "trunc|timeout"),
    (Role.DONE, False, f"end|finished|{_word('dones?')}"),
    (Role.START, False, "starts?|first|reset"),
    (Role.NEXT, True, _word(f"next|nxt|successor|new|prime|tp|(?:next|new)(?:{_OBSERVATION})")),
    (Role.NEXT, True, f"ns|sp|(?:{_OBSERVATION}) after(?: .*)?"),
    (Role.EPISODE, True, f"(?:(?:i|n|num) )?(?:{_EPISODE}){_NUMBER}?|(?:{_RUN}){_NUMBER}"),
    (Role.EPISODE, False, f"(?:(?:i|n|num) )?(?:{_RUN})"),
    (Role.STREAM, False, f"(?:env|agent){_NUMBER}?"),
    (Role.CLOCK, True, f"(?:{_STEP}|time|time ?step){_NUMBER}?|date(?: ?time)?|time stamp"),
    (Role.CLOCK, True, f"(?:time|elapsed|elapsed time) (?:{_TIME_UNIT}|utc)|elapsed(?: time)?"),
    (Role.CLOCK, False, _word(f"(?:{_STEP}|elapsed){_NUMBER}?")),
    (Role.CLOCK, False, f"(?:t|ts|tick|iter|iteration)(?:{_NUMBER}| (?:{_TIME_UNIT}))?"),
    (Role.CLOCK, False, "(?:local|utc|unix|sim|sample) time|seconds|minutes"),
    (Role.BOOKKEEPING, False, f"|unnamed|i|n|level|epoch|{_COUNT}|(?:row|sample){_NUMBER}?"),
    (Role.BOOKKEEPING, False, "index col(?:umn)?"),
    (Role.UNKNOWN, False, _word("state of")),
    (Role.ACTION, True, f"(?:{_ACTION})|{_word('actions?')}"),
    (Role.ACTION, False, _word(_ACTION)),
    (Role.OBSERVATION, True, f"(?:{_OBSERVATION})(?: .*)?|{_word('obs|observations?')}"),
    (Role.OBSERVATION, False, _word(_OBSERVATION)),
]
# `record` puts a Dict's keys after these, and the keys may be any words.
_PREFIXES = {"obs.": Role.OBSERVATION, "action.": Role.ACTION, "next_obs.": Role.NEXT}


def hints_of(names: Sequence[str]) -> list[Hint]:
    """What each name suggests. `s`, `o`, `a`, `u` and `r` count only where no fuller name does."""
    hints = list(map(_hint_of, names))
    stems = [stem_of(name).removesuffix(" t") for name in names]
    # Beside `b`, `a` is only the first letter of the alphabet.
    letters = {Role.OBSERVATION: ("s", "o"), Role.ACTION: () if "b" in stems else ("a", "u")}
    for role, short in letters.items():
        if role not in [hint.role for hint in hints]:
            hints = [Hint(role) if s in short else old for s, old in zip(stems, hints, strict=True)]
    roles = [hint.role for hint in hints]
    # With no `s` to follow, `sp` is a set point.
    signals = ["sp"] * ("s" not in stems) + ["ns", "tp"] * (Role.OBSERVATION not in roles)
    for position, name in enumerate(names):
        if re.fullmatch("r(?: t)?(?: next)?", words_of(name)) and Role.REWARD not in roles:
            hints[position] = Hint(Role.REWARD)
        elif stems[position] in signals:
            hints[position] = Hint(Role.UNKNOWN)
    return hints


def roles_of(names: Sequence[str]) -> list[Role]:
    """The role that each name suggests."""
    return [hint.role for hint in hints_of(names)]


def _hint_of(name: str) -> Hint:
    if role := _PREFIXES.get(name[: name.find(".") + 1]):
        return Hint(role, sure=True)
    if name.isdecimal() or re.fullmatch(r"ts? \d+", words_of(name)):  # T1 is a temperature.
        return Hint(Role.UNKNOWN)
    stem = stem_of(name)
    found = (Hint(role, sure) for role, sure, pattern in _PATTERNS if re.fullmatch(pattern, stem))
    return next(found, Hint(Role.UNKNOWN))


def is_count(name: str) -> bool:
    """Whether a name counts steps or frames, unless it is a motor's steps or a frame's heat."""
    return stem_of(name) in ("step", "steps", "frame", "frames")


def is_index(name: str) -> bool:
    """Whether a name can only number rows, unlike `level` or `n`, which may measure something."""
    return bool(re.fullmatch(f"|unnamed|epoch|(?:{_INDEX}|row|sample)(?: .*)?", stem_of(name)))


def one_vector(names: Sequence[str], positions: Sequence[int]) -> list[int] | None:
    """Order the parts of one vector, such as `obs_0, obs_1`. None if they are rival vectors."""
    if len(positions) == 1 or all(names[p].startswith(tuple(_PREFIXES)) for p in positions):
        return list(positions)
    words = [words_of(names[position]).split() for position in positions]
    shared = {parts[0] for parts in words}
    distinct = len({tuple(parts) for parts in words}) == len(words)
    if len(shared) > 1 or not distinct or min(map(len, words)) == 1:
        return None
    # `obs2_0` and `obs_n_0` belong to another vector than `obs_0`, unlike `obs_pos_0, obs_vel_0`.
    heads = sorted({tuple(parts[:-1]) for parts in words if parts[-1].isdecimal()})
    if any(b[: len(a)] == a or b[-1].isdecimal() for a, b in itertools.pairwise(heads)):
        return None
    if len({stem_of(names[position]) for position in positions}) > 1:
        # `s_0_a, s_0_b, s_1_a, s_1_b` may be a state and the next one.
        seconds = {parts[1] for parts in words}
        twice = seconds in ({"0", "1"}, {"1", "2"}) and 2 * len({(*w[2:],) for w in words}) == len(
            words
        )
        return None if twice or {"old", "prev"} & seconds else list(positions)
    numbers = [[int(part) for part in parts if part.isdecimal()] for parts in words]
    return [position for _, position in sorted(zip(numbers, positions, strict=True))]


def choose(names: Sequence[str], option: str, choice: Choice, source: str) -> list[int]:
    """Turn what the user passed as `option` into positions among `names`."""
    if isinstance(choice, str):
        choice = [choice] if choice in names else [part.strip() for part in choice.split(",")]
    wanted = [choice] if isinstance(choice, Integral) or not hasattr(choice, "__len__") else choice
    exact, spelt, stems = defaultdict(list), defaultdict(list), defaultdict(list)
    for position, name in enumerate(names):
        exact[name].append(position)
        spelt[words_of(name)].append(position)
        stems[re.sub(r" \d+$", "", words_of(name))].append(position)
    chosen: list[int] = []
    for item in map(str, wanted):  # type: ignore[arg-type]
        found = exact[item]
        if not found and re.fullmatch(r"-?\d{1,9}", item):
            found = [int(item) % len(names)] if -len(names) <= int(item) < len(names) else []
        elif not found and words_of(item):
            found = spelt[words_of(item)] or one_vector(names, stems[words_of(item)] or [-1]) or []
        if not found or -1 in found:
            raise ValueError(f"{option}={item!r} is not in {source}. It has: {listed(names)}.")
        chosen += found
    if not chosen:
        raise ValueError(f"{option}= is empty. {source} has: {listed(names)}.")
    return chosen


def ambiguous(source: str, role: Role, kind: str, names: Sequence[str]) -> ValueError:
    """The error for a source in which no column or key, or several, could have this role."""
    option = role.name.lower()
    usual = "action, actions or acts" if option == "action" else "obs, observations or state"
    return ValueError(
        f"Cannot tell which {kind} of {source} holds the {option}. Its {kind}s: {listed(names)}. "
        f"Name the right ones with {option}= (--{option} on the command line), or have just one "
        f"named {usual}."
    )


def listed(names: Sequence[str], limit: int = 40) -> str:
    """Names for a message, with anything unprintable escaped."""
    shown = [repr(name[:60])[1:-1] or "(unnamed)" for name in names[:limit]]
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(shown) + rest or "none"


def words_of(name: str) -> str:
    """`nextObs[0]`, `NEXT_OBS_0` and `next obs 0` all give `next obs 0`."""
    name = re.sub(r"['′]|(?<=[a-zA-Z])_$|t ?\+ ?1", " next ", name[:200].strip())
    name = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|(?<=[a-z]{2})(?=I[Dd]$)", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+|\d+", name.casefold()))


def stem_of(name: str) -> str:
    """A name's words, less any final numbers."""
    return words_of(name).rstrip("0123456789 ")
