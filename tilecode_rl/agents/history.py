"""How far an agent has trained, and what its episodes earned."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilecode_rl._checks import real_number, whole_number
from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.storage import Saved

UNLIMITED = 2**62  # A count that is never reached.
_ROOM = 2**14  # Episodes, at first. Growing costs a compiled loop a millisecond.
COUNTS = np.dtype([("steps", "i8"), ("episodes", "i8")])


class History:
    """Arrays that a kernel may write to. `counters` is one record, with at least the COUNTS."""

    def __init__(self, counters: np.dtype[Any]) -> None:
        self.counters = np.zeros(1, counters)
        self._counts = self.counters.view(np.int64).data  # The quickest way to read them.
        self.all_returns, self.all_lengths = np.zeros(_ROOM), np.zeros(_ROOM, np.int64)

    @property
    def steps(self) -> int:
        return self._counts[0]

    @property
    def episodes(self) -> int:
        return self._counts[1]

    @property
    def returns(self) -> Floats:
        return self.all_returns[: self.episodes]

    @property
    def lengths(self) -> Ints:
        return self.all_lengths[: self.episodes]

    def reserve(self, count: int) -> None:
        """Have room for this many more episodes."""
        if self.episodes + count > len(self.all_returns):
            spare = 0, count + 3 * self.episodes
            longer = np.pad(self.returns, spare), np.pad(self.lengths, spare)
            self.all_returns, self.all_lengths = longer

    def add(self, returns: ArrayLike, lengths: ArrayLike) -> None:
        """Count finished episodes, and their steps."""
        self.reserve(count := np.size(returns))
        new = slice(self.episodes, self.episodes + count)
        self.all_returns[new], self.all_lengths[new] = returns, lengths
        self.counters["steps"] += np.sum(lengths)
        self.counters["episodes"] += count

    def store(self, saved: Saved) -> None:
        saved.header["counters"] = record_to_dict(self.counters)
        saved.arrays.update(episode_returns=self.returns, episode_lengths=self.lengths)

    def restore(self, saved: Saved) -> None:
        counters = saved.header["counters"]
        fill_record(self.counters, counters | {"steps": counters["steps"]})
        self.all_returns = saved.array("episode_returns", np.float64, (self.episodes,))
        self.all_lengths = saved.array("episode_lengths", np.int64, (self.episodes,))
        self.reserve(1)


def record_to_dict(record: Any) -> dict[str, Any]:
    return dict(zip(record.dtype.names, record[0].item(), strict=True))


def fill_record(record: Any, values: dict[str, Any]) -> None:
    """Read a file's values. Whole numbers are counts, of which only the sign is checked."""
    for name in set(record.dtype.names) & values.keys():
        kind, value = record.dtype[name].kind, values[name]
        highest = 2**64 - 1 if kind == "u" else 2**61
        record[name] = (
            real_number(name, value) if kind == "f" else whole_number(name, value, 0, highest)
        )
