"""Replay's part of an agent's file. Tiles are not stored, but found again from the points."""

from typing import Any

import numpy as np

from tilecode_rl._checks import real_number, whole_number
from tilecode_rl.agents.replay import refitting
from tilecode_rl.agents.replay.buffer import IMITATED, TERMINAL, Buffer, resized
from tilecode_rl.agents.replay.rule import ReplayRule
from tilecode_rl.agents.replay.state import Replay
from tilecode_rl.agents.replay.steps import BATCH, SPARE_ROWS
from tilecode_rl.agents.replay.tilings import FARTHEST, Tilings
from tilecode_rl.agents.saving import Reader, Writer, read_coder
from tilecode_rl.storage import Saved

_SECTION = "replay"
_COLUMNS = Buffer._fields[:-1]


def store(saved: Saved, state: Replay, tilings: Tilings) -> None:
    out, width = Writer(saved, _SECTION, 1), len(state.sums)
    saved.header["replay_coder"] = tilings.coder.to_dict()
    out.record(state.counters)
    out.array("mixing", tilings.mixing)
    out.array("table", state.table.reshape(-1, width))
    out.array("average", state.average.reshape(-1, width))
    for name in _COLUMNS:
        out.array(name, getattr(state.buffer, name)[: state.counters[0]["rows"]])


def restored(
    saved: Saved, reader: Reader, rule: ReplayRule, state: Replay, running: bool
) -> tuple[Replay, Tilings]:
    """Fill a blank state, and check all that becomes an index or the length of a loop."""
    coder, width = read_coder(saved, "replay_coder", "replay_table"), rule.flat.width
    mixing = reader.floats("mixing", (width, coder.grid.width - width))
    tilings = Tilings(coder, mixing)
    reader.record(state.counters)
    counters = state.counters[0]
    rows = whole_number("rows", counters["rows"], int(running))
    whole_number("fresh", counters["fresh"], 0, 4 * BATCH + rows)
    for name in ("unit", "error_size", "anchor"):
        real_number(name, counters[name], 0.0)
    arrays = [
        reader.array(name, blank.dtype, (rows, *blank.shape[1:]))
        for name, blank in zip(_COLUMNS, list[Any](state.buffer), strict=False)
    ]
    buffer = Buffer(*arrays, starts=np.zeros((rows, 0), np.uint32))  # type: ignore[misc]
    heads = rule.heads
    least, most = (-1, 1) if heads.continuous else (0, heads.high - heads.low)
    if rows and not (
        buffer.kinds.max() <= TERMINAL
        and buffer.kinds[-1] >= IMITATED
        and np.abs(buffer.points).max() <= FARTHEST
        and np.all((least <= buffer.actions) & (buffer.actions <= most))
    ):
        raise ValueError("the buffer holds a step that the spaces do not allow")
    shape = coder.n_features, heads.width
    tables = [reader.array(name, np.float32, shape).ravel() for name in ("table", "average")]
    buffer = resized(buffer, slice(None), rows + SPARE_ROWS)
    state = refitting.retiled(state._replace(buffer=buffer), tilings)
    state.table[:], state.average[:] = tables
    return state, tilings
