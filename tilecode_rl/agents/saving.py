"""An agent's file. Nothing read becomes an index before it is checked.

What a file lacks keeps its first value, so a rule may gain an array and still open older files.
"""

from collections.abc import Mapping
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._checks import real_number, whole_number
from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.agents.engine import Engine
from tilecode_rl.agents.keep_best import BestCheckpoint
from tilecode_rl.agents.learner import Learner
from tilecode_rl.agents.loops.backend import Backend
from tilecode_rl.agents.rules.rule import DIVERGENCE
from tilecode_rl.agents.state import Tables
from tilecode_rl.storage import Saved
from tilecode_rl.tiling.coder import TileCoder

Shape = tuple[int | None, ...]


@runtime_checkable
class Storable(Protocol):
    """A part of a rule's state that holds indices, or whose size varies."""

    def store(self, out: "Writer") -> None: ...

    def restored(self, saved: "Reader") -> Self: ...


class Writer:
    """Writes one section: `header[section]`, and arrays named `<section>_<name>`."""

    def __init__(self, saved: Saved, section: str, n_outputs: int) -> None:
        self._saved, self._section, self._n_outputs = saved, section, n_outputs

    def record(self, array: NDArray[Any]) -> None:
        fields = dict(zip(array.dtype.names or (), array[0].item(), strict=True))
        self._saved.header.setdefault(self._section, {}).update(fields)

    def array(self, name: str, array: NDArray[Any]) -> None:
        if name == "floats" and not np.isfinite(array).all():  # The file would not open.
            raise ValueError(f"{self._section} holds NaN or infinity. Keep it finite, to save.")
        self._saved.arrays[f"{self._section}_{name}"] = array  # type: ignore[index]

    def tiles(self, name: str, starts: Ints) -> None:
        self.array(name, starts // self._n_outputs)

    def part(self, value: Any, tables: Tables) -> None:
        """A rule's state or memory. Its per-weight arrays are saved with the tables."""
        if isinstance(value, Storable):
            value.store(self)
        elif isinstance(value, tuple):
            for name, each in value._asdict().items():  # type: ignore[attr-defined]
                Writer(self._saved, f"{self._section}_{name}", self._n_outputs).part(each, tables)
        elif isinstance(value, np.ndarray) and not _is_table(value, tables):
            self.record(value) if value.dtype.names else self.array("floats", value)


class Reader:
    """Reads what a `Writer` wrote, and checks it."""

    def __init__(self, saved: Saved, section: str, tables: Tables) -> None:
        self._saved, self._section, self._tables = saved, section, tables

    def record(self, array: NDArray[Any]) -> None:
        """Fill the record. Its whole numbers are counts, of which only the sign is checked."""
        values = self._saved.header.get(self._section, {})
        for name in set(array.dtype.names or ()) & values.keys():
            kind, value = array.dtype[name].kind, values[name]
            highest = 2**64 - 1 if kind == "u" else 2**61
            array[name] = (
                real_number(name, value) if kind == "f" else whole_number(name, value, 0, highest)
            )

    def has(self, name: str) -> bool:
        return f"{self._section}_{name}" in self._saved.arrays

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
        return self.indices(name, shape, self._tables.coder.n_features) * self._tables.n_outputs

    def outputs(self, name: str, shape: Shape) -> Ints:
        return self.indices(name, shape, self._tables.n_outputs)

    def part(self, value: Any) -> Any:
        """A rule's state or memory, given a new one."""
        if isinstance(value, Storable):
            return value.restored(self)
        if isinstance(value, tuple):
            named = value._asdict().items()  # type: ignore[attr-defined]
            readers = (
                (Reader(self._saved, f"{self._section}_{n}", self._tables), v) for n, v in named
            )
            return type(value)(*(reader.part(each) for reader, each in readers))
        if isinstance(value, np.ndarray) and value.dtype.names:
            self.record(value)
        elif isinstance(value, np.ndarray) and value.dtype.kind == "f" and self.has("floats"):
            value[:] = self.array("floats", value.dtype, value.shape)
        return value


def migrated(saved: Saved) -> Saved:
    """The file in today's names."""
    if "tally" in saved.header:  # Format 1.
        counters = saved.header["tally"]
        state = {"average_reward": counters["average_reward"]}
        header = saved.header | {"counters": counters, "state": state}
        return Saved(saved.kind, header, saved.arrays, saved.path)
    return saved


def store_engine(saved: Saved, engine: Engine) -> None:
    """Add the weights, the history and the running episodes. Diverged weights are refused."""
    tables, learner = engine.tables, engine.learner
    largest = max(tables.matrix().max(), -tables.matrix().min())
    engine.diverged |= not largest <= DIVERGENCE * engine.counters["scale"]
    engine.check_sound()
    for name in tables.arrays.keys() - {"weights"}:
        if not np.isfinite(tables.matrix(name)).all():
            raise ValueError(f"The table {name!r} holds NaN or infinity. Keep it finite, to save.")
    saved.header["coder"] = tables.coder.to_dict()
    arrays: Any = saved.arrays
    arrays |= {_array_name(name): tables.matrix(name) for name in tables.arrays}
    arrays |= {"episode_returns": engine.returns, "episode_lengths": engine.lengths}
    arrays["visited"] = np.packbits(engine.visited)
    Writer(saved, "counters", 1).record(learner.counters)
    Writer(saved, "state", tables.n_outputs).part(learner.state, tables)
    _store_episode(Writer(saved, "episode", tables.n_outputs), engine, learner)
    if engine.logged:
        out = Writer(saved, "logged", tables.n_outputs)
        _store_episode(out, engine, learner._replace(**engine.logged))
        out.array("end", np.nan_to_num(engine.logged_end))


def restore_engine(saved: Saved, engine: Engine) -> None:
    """Put a saved state into a new engine of the same settings."""
    tables, learner = engine.tables, engine.learner
    for name in tables.arrays:
        if _array_name(name) in saved.arrays:
            _fill(tables, name, saved, _array_name(name))
    packed = saved.array("visited", np.uint8, (-(-len(engine.visited) // 8),))
    engine.visited[:] = np.unpackbits(packed, count=len(engine.visited))
    if "steps" not in saved.header["counters"]:
        raise KeyError("steps")
    Reader(saved, "counters", tables).record(learner.counters)
    returns = saved.array("episode_returns", np.float64, (engine.n_episodes,))
    lengths = saved.array("episode_lengths", np.int64, returns.shape)
    learner = learner._replace(
        state=Reader(saved, "state", tables).part(learner.state),
        returns=np.pad(returns, (0, 1024)),
        lengths=np.pad(lengths, (0, 1024)),
    )
    engine.adopt(learner._replace(**_restore_episode(Reader(saved, "episode", tables), engine)))
    if "logged" in saved.header:
        reader = Reader(saved, "logged", tables)
        engine.logged = _restore_episode(reader, engine)
        engine.logged_end[:] = reader.floats("end", engine.point.shape)


def store_checkpoint(saved: Saved, checkpoint: BestCheckpoint, coder: TileCoder) -> None:
    saved.header["checked_at"] = checkpoint.checked_at
    if best := checkpoint.best:
        saved.header.update(best_score=checkpoint.score, latest_wins=bool(checkpoint.latest_wins))
        if best.coder is not coder:
            saved.header["best_coder"] = best.coder.to_dict()
        saved.arrays["best_weights"] = best.matrix()  # type: ignore[index]


def restore_checkpoint(saved: Saved, checkpoint: BestCheckpoint, engine: Engine) -> None:
    header, tables = saved.header, engine.tables
    checkpoint.checked_at = whole_number("checked_at", header["checked_at"], 0, engine.steps)
    if "best_score" in header:
        coder = read_coder(saved, "best_coder", "best_weights") if "best_coder" in header else None
        if coder and coder.grid.width != engine.width:
            raise ValueError("the kept policy's coder is for another observation")
        checkpoint.best = Tables(coder or tables.coder, tables.n_outputs, dtype=engine.rule.dtype)
        _fill(checkpoint.best, "weights", saved, "best_weights")
        checkpoint.score = real_number("best_score", header["best_score"])
        checkpoint.latest_wins = bool(header.get("latest_wins"))


def store_backend(saved: Saved, backend: Backend) -> None:
    state, generator = backend.position() or (None, None)
    entries = {"backend": backend.wanted, "backend_reason": backend.reason, "generator": generator}
    saved.header["environment"] |= entries
    if state is not None:
        saved.arrays["simulator_state"] = state  # type: ignore[index]


def restore_backend(saved: Saved, backend: Backend) -> None:
    data: Mapping[str, Any] = saved.header["environment"]
    backend.reason = None if data["backend_reason"] is None else str(data["backend_reason"])
    if data["generator"] is not None:
        state = saved.array("simulator_state", np.float64, (None,), finite=False)  # It may be -inf.
        backend.pause_at(state, data["generator"])


def read_coder(saved: Saved, key: str = "coder", weights: str = "weights") -> TileCoder:
    """The coder, checked before a table is allocated: a damaged header could ask for a huge one."""
    coder = TileCoder.from_dict(saved.header[key])
    saved.array(weights, saved.arrays[weights].dtype, (coder.n_features, None))
    return coder


def _array_name(name: str) -> str:
    return name if name == "weights" else f"table_{name}"


def _is_table(array: NDArray[Any], tables: Tables) -> bool:
    return any(np.may_share_memory(array, table) for table in tables.arrays.values())


def _fill(tables: Tables, name: str, saved: Saved, key: str) -> None:
    matrix = tables.matrix(name)
    matrix[:] = saved.array(key, matrix.dtype, matrix.shape)


def _store_episode(out: Writer, engine: Engine, learner: Learner) -> None:
    out.record(learner.episode)
    out.tiles("tiles", learner.tiles)
    out.array("values", learner.values)
    if engine.policy.writes_action:
        out.array("actions", learner.actions)
    out.part(learner.memory, engine.tables)


def _restore_episode(saved: Reader, engine: Engine) -> dict[str, Any]:
    fields, actions = engine.new_episode(), engine.learner.actions
    saved.record(episode := fields["episode"])
    whole_number("action", episode[0]["action"], 0, len(actions) - 1)
    whole_number("output", episode[0]["output"], 0, engine.tables.n_outputs - 1)
    fields["tiles"][:] = saved.tiles("tiles", fields["tiles"].shape)
    fields["values"][:] = saved.floats("values", fields["values"].shape)
    if engine.policy.writes_action:
        actions[:] = saved.floats("actions", actions.shape)
    return fields | {"memory": saved.part(fields["memory"])}
