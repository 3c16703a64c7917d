"""What a column or key holds, judged by its name."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from numbers import Integral

Choice = str | int | Sequence[str | int] | None


class Role(Enum):
    """What a recording uses a column or key for."""

    OBSERVATION = auto()
    ACTION = auto()
    NEXT = auto()
    EPISODE = auto()
    START = auto()
    DONE = auto()
    STEP = auto()
    DATE = auto()
    STREAM = auto()  # which of several environments or agents the row belongs to
    BOOKKEEPING = auto()
    UNKNOWN = auto()


_OBSERVATION = "obs|ob|observations?|states?"
_ACTION = "actions?|acts?|acs?"
_EPISODE = "episodes?|eps?|traj|trajectory|trial|run|game|rollout|demo|session"
_DONE = "dones?|terminated?|truncated?|terminals?|terminations?|truncations?"
_COUNT = "id|ids|idx|index|no|nr|num|number|count|counter"
_NUMBER = f"(?: ?(?:{_COUNT})| [in])?"


def _word(words: str) -> str:
    return rf"(?:.* )?(?:{words})(?: .*)?"


# The first pattern that matches all of a name's words, less any final number, decides.
_PATTERNS = [
    (Role.BOOKKEEPING, _word(r"\w*rewards?|rews?|rwds?|returns?|rets?|score|infos?|seed")),
    (Role.BOOKKEEPING, _word(f"probs?|logits?|(?:not|non) ?(?:{_DONE})") + "|r t(?: next)?|r next"),
    (Role.BOOKKEEPING, _word("logp|logprobs?|masks?|unnamed|lengths|lens|discounts?|advantages?")),
    (
        Role.BOOKKEEPING,
        rf"(?:prev|previous|last|next) ?(?:{_ACTION})|(?:{_EPISODE}) (?:length|len)",
    ),
    (Role.START, "(?:episode |ep |is )?(?:starts?|first)|new episode|reset"),
    (
        Role.NEXT,
        _word(rf"next|nxt|successor|new|prime|tp|(?:next|new)(?:{_OBSERVATION})") + "|ns|sp",
    ),
    (Role.NEXT, rf"(?:{_OBSERVATION}) after(?: .*)?"),
    (Role.DONE, _word(f"(?:is)?(?:{_DONE})")),
    (Role.DONE, "timeouts?|term|trunc|(?:episode |is )(?:ends?|last|over)|end|finished|game over"),
    (Role.EPISODE, f"(?:(?:i|n|num) )?(?:{_EPISODE}){_NUMBER}"),
    (Role.BOOKKEEPING, "(?:time ?)?steps? (?:left|remaining|to go)|remaining (?:time ?)?steps?"),
    (Role.STEP, _word(f"(?:steps?|timesteps?|timestamps?|frames?){_NUMBER}")),
    (Role.STEP, f"(?:t|ts|time|tick|iter|iteration){_NUMBER}"),
    (Role.STEP, "time (?:s|ms|sec|seconds)|elapsed(?: .*)?"),
    (Role.BOOKKEEPING, "|r|i|n|level|epoch|index col(?:umn)?"),
    (Role.BOOKKEEPING, f"{_COUNT}|(?:row|sample){_NUMBER}|agent"),
    (Role.DATE, "date|datetime"),
    (Role.STREAM, f"(?:env|agent){_NUMBER}"),
    (Role.ACTION, _word(_ACTION)),
    (Role.OBSERVATION, _word(_OBSERVATION)),
]


def role_of(name: str) -> Role:
    """The role that a name has in any company."""
    stem = stem_of(name)
    return next((role for role, pattern in _PATTERNS if re.fullmatch(pattern, stem)), Role.UNKNOWN)


def roles_of(names: Sequence[str]) -> list[Role]:
    """Each name's role. `s`, `o`, `a` and `u` count only where no fuller name does."""
    roles = [role_of(name) for name in names]
    stems = [stem_of(name).removesuffix(" t") for name in names]
    # Beside `b`, `a` is only the first letter of the alphabet.
    letters = {Role.OBSERVATION: ("s", "o"), Role.ACTION: () if "b" in stems else ("a", "u")}
    for role, short in letters.items():
        if role not in roles:
            roles = [role if stem in short else old for stem, old in zip(stems, roles, strict=True)]
    if Role.OBSERVATION not in roles:  # With no state to follow, `sp` is a set point.
        roles = [
            Role.UNKNOWN if stem == "sp" else old for stem, old in zip(stems, roles, strict=True)
        ]
    return roles


def one_vector(names: Sequence[str], positions: Sequence[int]) -> list[int] | None:
    """Order the parts of one vector, such as `obs_0, obs_1`. None if they are rival vectors."""
    if len(positions) == 1:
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
    """Turn the user's `observation=` or `action=` into positions among `names`."""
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


def ambiguous(source: str, option: str, kind: str, names: Sequence[str]) -> ValueError:
    """The error for a source in which no column or key, or several, could be `option`."""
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
