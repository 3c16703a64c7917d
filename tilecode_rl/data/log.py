"""A log as numbers: its rows in time order, with every gap marked."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tilecode_rl.data.episodes import Array, Columns, Mask, find_starts, find_timeline, starts_of
from tilecode_rl.data.names import ENDINGS, Role, listed

_FEWEST_READABLE = 0.1  # A column with a smaller share of numbers is no signal with gaps.


class Note(NamedTuple):
    """Something that was left out or assumed. It `warns` if it may change what is learned."""

    text: str
    warns: bool = True


@dataclass(frozen=True)
class Log:
    """What `read_log` returns. Every array has the same rows, in time order within each episode.

    Attributes:
        observations, actions: Floats, (rows, d) and (rows, k), with NaN for an unreadable cell.
        observation_names, action_names: The name of each of those columns.
        outcomes: Those that the source has of REWARD, NEXT and the three ENDINGS.
        seconds: Each row's time, or None. A clock of plain numbers keeps its own unit, unless
            its name gives one.
        starts: Each episode's first row, or None if the source marks no episodes.
        continues: Whether a row is one step after the one before it, in the same episode.
        readable: Whether a row's observation, action, time and flags could all be read.
        final: The rows that hold only an episode's final observation.
        ordered: False for shuffled rows that no clock can sort. Then no row continues.
        rows: Each row's position in the source.
        locate: A row's place, as the user would look for it.
        notes: What was left out or assumed. The caller must pass on those that warn.
    """

    observations: Array
    actions: Array
    observation_names: tuple[str, ...]
    action_names: tuple[str, ...]
    outcomes: dict[Role, Array]
    seconds: Array | None
    starts: Mask | None
    continues: Mask
    readable: Mask
    final: Mask
    ordered: bool
    rows: Array
    locate: Callable[[int], str]
    notes: list[Note]


@dataclass
class RawSignal:
    """The observations or the actions as a source holds them, before they are joined."""

    values: Array  # (rows, width); NaN where unreadable
    names: Sequence[str]  # one for each column
    locate: Callable[[int], str]
    starts: Mask | None = None  # if the source's shape gives them
    others: dict[Role, list[Array]] = field(default_factory=dict)  # other columns of these rows
    notes: list[Note] = field(default_factory=list)
    blank: str | None = None  # the place of the first blank line that was skipped
    skips: Mask | None = None  # the rows at which a DataFrame's index does not count on

    def add_following(self, following: "RawSignal", width: int) -> None:
        """Keep the next observations, if they are one of this width for each row."""
        if following.values.size == len(self.values) * width:
            self.others[Role.NEXT] = [following.values.reshape(-1, width)]
        else:
            text = f"{listed(following.names)} do not fit the observation: not used."
            self.notes.append(Note(text))


def column_names(widths: Iterable[tuple[str, int]]) -> list[str]:
    """A name for each number of these vectors: `x`, `obs[0]`, `obs[1]`."""
    return [name if n == 1 else f"{name}[{i}]" for name, n in widths for i in range(n)]


def finite_rows(rows: Array) -> Mask:
    """Whether each row could be read whole."""
    return np.asarray(np.isfinite(rows).all(axis=1))


def join(obs: RawSignal, acts: RawSignal) -> Log:
    """Set observations beside actions, and put the rows in time order."""
    notes = list(dict.fromkeys(obs.notes + acts.notes))
    for signal in (obs, acts):
        _check_readable(signal)
    actions, columns, starts, final = _side_by_side(obs, acts)
    clocks = sorted(columns.pop(Role.CLOCK, ()), key=lambda clock: -len(np.unique(clock)))
    timeline = find_timeline(columns | {Role.CLOCK: clocks}, obs.values, starts)
    rows, starts = timeline.rows, timeline.starts
    moved = (np.diff(rows) < 0).any()

    def in_time(values: Array) -> Array:
        return values[rows] if moved else values

    observations, actions, final = in_time(obs.values), in_time(actions), in_time(final)
    if starts is not None and starts.sum() > 1 and np.isnan(actions[np.roll(starts, -1)]).all():
        final = np.roll(starts, -1)
    if final.any():
        each = "Read as one episode, whose" if starts is None else "Each episode's"
        text = f"{each} final observation has no action, and is only a next observation."
        notes.append(Note(text, warns=False))

    outcomes = {role: in_time(values) for role, values in _outcomes(columns).items()}
    seconds = in_time(clocks[0]) if clocks else None
    parts = [*observations.T, *actions.T, *(outcomes[role] for role in ENDINGS if role in outcomes)]
    parts += [] if seconds is None else [seconds]
    readable = np.all([np.isfinite(part) for part in parts], axis=0)
    # A row with no time, such as one of totals, is not what the action above it led to.
    continues = timeline.continues & (seconds is None or np.isfinite(seconds) | final)
    outcomes |= {role: outcomes[role] == 1 for role in ENDINGS if role in outcomes}

    def locate(row: int) -> str:
        return obs.locate(int(rows[row]))

    if (lost := ~readable & ~final).any():
        row = int(lost.argmax())
        finite = np.isfinite([*observations[row], *actions[row]])
        name = repr([*obs.names, *acts.names][finite.argmin()])
        text = (
            f"{lost.sum():,} of {len(rows):,} rows could not be read, and no step crosses them. "
            f"The first is {locate(row)}, at {'its time or a flag' if finite.all() else name}."
        )
        notes.append(Note(text))
    uses_index = not (clocks or moved)
    if uses_index and obs.skips is not None and (skips := continues & obs.skips & ~final).any():
        continues = continues & ~skips
        text = f"The index skips {skips.sum():,} time(s), first at {locate(int(skips.argmax()))}."
        notes.append(Note(f"{text} No step crosses there. If none is lost, reset the index."))
    if (jumps := timeline.jumps).any():
        text = f"The clock jumps {jumps.sum():,} time(s), first at {locate(int(jumps.argmax()))}."
        notes.append(Note(f"{text} No step crosses a jump."))
    if not timeline.ordered and Role.NEXT not in outcomes:
        text = "The rows are not steps in order, so what each action led to is unknown."
        notes.append(Note(f"{text} To learn from rewards, sort them by episode and step."))
    return Log(
        observations=observations,
        actions=actions,
        observation_names=tuple(obs.names),
        action_names=tuple(acts.names),
        outcomes=outcomes,
        seconds=seconds,
        starts=starts,
        continues=continues,
        readable=readable,
        final=final,
        ordered=timeline.ordered,
        rows=rows,
        locate=locate,
        notes=notes,
    )


def _check_readable(signal: RawSignal) -> None:
    finite = np.isfinite(signal.values)
    counts = finite.sum(axis=0)
    if counts[column := int(counts.argmin())] < _FEWEST_READABLE * len(finite):
        raise ValueError(
            f"Only {counts[column]:,} of the {len(finite):,} values of {signal.names[column]!r} "
            f"are numbers; see {signal.locate(int(finite[:, column].argmin()))}. Fill them in, or "
            "name other columns with observation= and action= (--observation, --action)."
        )


def _side_by_side(
    obs: RawSignal, acts: RawSignal
) -> tuple[Array, dict[Role, list[Array]], Mask | None, Mask]:
    """The actions and other columns, in the observations' rows; the starts; and the final rows."""
    n_rows, starts = len(obs.values), [obs.starts, acts.starts]
    final = np.zeros(n_rows, bool)
    if n_rows != len(acts.values):
        starts = [
            find_starts(signal.others, obs.values) if signal.starts is None else signal.starts
            for signal in (obs, acts)
        ]
    lengths = _episode_lengths(obs, acts, starts)
    marked = None if all(each is None for each in starts) else starts_of(lengths)
    if n_rows == len(acts.values):
        return acts.values, obs.others | acts.others, marked, final
    final[lengths.cumsum() - 1] = True

    def spread(values: Array, filler: float) -> Array:
        rows = np.full((n_rows, *values.shape[1:]), filler, np.result_type(values, np.float32))
        rows[~final] = values
        return rows

    fillers = {Role.REWARD: np.nan, Role.NEXT: np.nan} | dict.fromkeys(ENDINGS, 0.0)
    outcomes = {
        role: [spread(values, fillers[role]) for values in acts.others[role]]
        for role in fillers.keys() & acts.others
    }
    return spread(acts.values, np.nan), obs.others | outcomes, marked, final


def _episode_lengths(obs: RawSignal, acts: RawSignal, starts: Sequence[Mask | None]) -> Array:
    """Count each episode's observations: as many as its actions in all, or one more in all."""
    n_obs, n_acts = (
        None if each is None else np.diff([*np.flatnonzero(each), len(each)]) for each in starts
    )
    extra = int(len(obs.values) > len(acts.values))
    if n_acts is None and n_obs is not None:
        n_acts = n_obs - extra
    elif n_acts is None:
        n_acts = np.array([len(acts.values)])
        extra *= not acts.blank  # A blank line there may be a lost action.
    if n_obs is None:
        n_obs = n_acts + extra
    problem = f"{len(obs.values):,} observations and {len(acts.values):,} actions"
    if len(n_obs) != len(n_acts):
        problem = f"{len(n_obs):,} episodes of observations and {len(n_acts):,} of actions"
    elif (wrong := np.flatnonzero(n_obs - n_acts != extra)).size:
        at = wrong[0]
        problem = f"episode {at} has {n_obs[at]:,} observations and {n_acts[at]:,} actions"
    elif (n_obs.sum(), n_acts.sum()) == (len(obs.values), len(acts.values)):
        return n_obs
    if blank := (acts if len(obs.values) > len(acts.values) else obs).blank:
        problem += f", and a value may be missing in {blank}"
    raise ValueError(
        f"The lengths do not pair: {problem}. Every episode needs one observation for each "
        "action, or every episode one more. With one more, the source must mark its episodes."
    )


def _outcomes(columns: Columns) -> dict[Role, Array]:
    """The parts of a reward add up, and any of several flags ends an episode."""
    outcomes = {role: np.max(columns[role], axis=0) for role in ENDINGS if role in columns}
    if Role.REWARD in columns:
        outcomes[Role.REWARD] = np.sum(columns[Role.REWARD], axis=0)
    if Role.NEXT in columns:
        outcomes[Role.NEXT] = columns[Role.NEXT][0]
    return outcomes
