"""Writing a rule's arrays to a file by name, and reading them back.

Nothing read becomes an index before it is checked. What a file lacks keeps its first value, so a
rule may gain an array and still open older files.
"""

from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.agents.engine.tables import Tables
from tilecode_rl.agents.history import fill_record, record_to_dict
from tilecode_rl.storage import Saved

Shape = tuple[int | None, ...]


class SectionWriter:
    """Writes `header[section]`, and arrays named `<section>_<name>`."""

    def __init__(self, saved: Saved, section: str, tables: Tables) -> None:
        self._saved, self._section, self._tables = saved, section, tables

    def record(self, array: NDArray[Any]) -> None:
        self._saved.header.setdefault(self._section, {}).update(record_to_dict(array))

    def array(self, name: str, array: NDArray[Any]) -> None:
        self._saved.arrays[f"{self._section}_{name}"] = array

    def tiles(self, name: str, tiles: Ints) -> None:
        self.array(name, tiles // self._tables.n_outputs)

    def part(self, value: Any) -> None:
        """A rule's state, or an episode's. Per-weight arrays are saved with the tables."""
        if isinstance(value, Storable):
            value.store(self)
        elif isinstance(value, tuple):
            for name, each in value._asdict().items():  # type: ignore[attr-defined]
                SectionWriter(self._saved, f"{self._section}_{name}", self._tables).part(each)
        elif value is not None and value.dtype.names:
            self.record(value)
        elif value is not None and not self._tables.holds(value):
            if not np.isfinite(value).all():  # The file would not open.
                raise ValueError(f"{self._section} holds NaN or infinity. Keep it finite, to save.")
            self.array("floats", value)


class SectionReader:
    """Reads what a `SectionWriter` wrote, and checks it."""

    def __init__(self, saved: Saved, section: str, tables: Tables) -> None:
        self._saved, self._section, self.tables = saved, section, tables

    def record(self, array: NDArray[Any]) -> None:
        fill_record(array, self._saved.header.get(self._section, {}))

    def array(self, name: str, dtype: Any, shape: Shape) -> NDArray[Any]:
        return self._saved.array(f"{self._section}_{name}", dtype, shape)

    def floats(self, name: str, shape: Shape) -> Floats:
        return self.array(name, np.float64, shape)

    def indices(self, name: str, shape: Shape, stop: int) -> Ints:
        array = self.array(name, np.int64, shape)
        if array.size and not 0 <= array.min() <= array.max() < stop:
            raise ValueError(f"array '{self._section}_{name}' points outside its table")
        return array

    def tiles(self, name: str, shape: Shape) -> Ints:
        return self.indices(name, shape, self.tables.coder.n_features) * self.tables.n_outputs

    def outputs(self, name: str, shape: Shape) -> Ints:
        return self.indices(name, shape, self.tables.n_outputs)

    def part(self, value: Any) -> Any:
        """A rule's state, or an episode's, given a new one."""
        if isinstance(value, Storable):
            return value.restored(self)
        if isinstance(value, tuple):
            return type(value)._make(  # type: ignore[attr-defined]
                SectionReader(self._saved, f"{self._section}_{name}", self.tables).part(each)
                for name, each in value._asdict().items()  # type: ignore[attr-defined]
            )
        if value is not None and value.dtype.names:
            self.record(value)
        elif value is not None and f"{self._section}_floats" in self._saved.arrays:
            value[:] = self.array("floats", value.dtype, value.shape)
        return value


@runtime_checkable
class Storable(Protocol):
    """A part of a rule's state that holds indices, or whose size varies."""

    def store(self, out: SectionWriter) -> None: ...

    def restored(self, saved: SectionReader) -> Self: ...
