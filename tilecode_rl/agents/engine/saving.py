"""The engine's entries in an agent's file. A rule's own are found by name: see `sections`."""

from typing import Any

import numpy as np

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.engine.engine import Engine
from tilecode_rl.agents.engine.learner import Learner
from tilecode_rl.agents.engine.rule import DIVERGENCE
from tilecode_rl.agents.engine.sections import SectionReader, SectionWriter
from tilecode_rl.agents.engine.tables import Tables
from tilecode_rl.storage import Saved
from tilecode_rl.tiling.coder import TileCoder


def store_engine(saved: Saved, engine: Engine) -> None:
    """Add the tables, the rule's state and the running episodes. Diverged weights are refused."""
    tables, learner = engine.tables, engine.learner
    if engine.rule.may_diverge:
        largest = max(tables.matrix().max(), -tables.matrix().min())
        engine.diverged |= not largest <= DIVERGENCE * engine.counters["scale"]
    engine.check_sound()
    store_tables(saved, tables)
    saved.arrays["visited"] = np.packbits(tables.visited)
    SectionWriter(saved, "state", tables).part(learner.state)
    _store_episode(SectionWriter(saved, "episode", tables), engine, learner)
    if engine.logged:
        out = SectionWriter(saved, "logged", tables)
        _store_episode(out, engine, learner._replace(**engine.logged))
        out.array("end", np.nan_to_num(engine.logged_end))


def restore_engine(saved: Saved, engine: Engine) -> None:
    """Put a saved state into a new engine on the saved tiles."""
    tables, learner = engine.tables, engine.learner
    restore_tables(saved, tables)
    packed = saved.array("visited", np.uint8, (-(-len(tables.visited) // 8),))
    tables.visited[:] = np.unpackbits(packed, count=len(tables.visited))
    state = SectionReader(saved, "state", tables).part(learner.state)
    episode = _restore_episode(SectionReader(saved, "episode", tables), engine)
    engine.adopt(learner._replace(state=state, **episode))
    if "logged" in saved.header:
        reader = SectionReader(saved, "logged", tables)
        engine.logged = _restore_episode(reader, engine)
        engine.logged_end[:] = reader.floats("end", engine.point.shape)


def store_tables(saved: Saved, tables: Tables, prefix: str = "") -> None:
    for name in tables.form.names:
        if not np.isfinite(matrix := tables.matrix(name)).all():
            raise ValueError(f"The table {name!r} holds NaN or infinity. Keep it finite, to save.")
        saved.arrays[f"{prefix}table_{name}"] = matrix
    saved.header[f"{prefix}coder"] = tables.coder.to_dict()
    saved.arrays[f"{prefix}weights"] = tables.matrix()
    if tables.mixing is not None:
        saved.arrays[f"{prefix}mixing"] = tables.mixing


def read_tiles(saved: Saved, width: int, prefix: str = "") -> tuple[TileCoder, Floats | None]:
    """The coder and any mixing, checked before a damaged header can ask for a huge table."""
    coder, weights = TileCoder.from_dict(saved.header[f"{prefix}coder"]), f"{prefix}weights"
    saved.array(weights, saved.arrays[weights].dtype, (coder.n_features, None))
    if f"{prefix}mixing" in saved.arrays:
        return coder, saved.array(f"{prefix}mixing", np.float64, (width, coder.grid.width - width))
    if coder.grid.width != width:
        raise ValueError("the coder is for another observation")
    return coder, None


def restore_tables(saved: Saved, tables: Tables, prefix: str = "") -> None:
    for name in tables.arrays:
        key, matrix = prefix + (name if name == "weights" else f"table_{name}"), tables.matrix(name)
        if key in saved.arrays:
            matrix[:] = saved.array(key, matrix.dtype, matrix.shape)


def migrated(saved: Saved) -> Saved:
    """A file of an earlier format, in today's names."""
    header = dict(saved.header)
    if "tally" in header:  # Format 1.
        header["counters"] = header["tally"]
        header["state"] = {"average_reward": header["tally"]["average_reward"]}
    header.setdefault("best_coder", header["coder"])  # Formats 1 and 2 left out an equal one.
    return Saved(saved.kind, header, saved.arrays, saved.path)


def _store_episode(out: SectionWriter, engine: Engine, learner: Learner) -> None:
    out.record(learner.episode)
    out.tiles("tiles", learner.tiles)
    out.array("values", learner.values)
    if engine.policy.writes_action:
        out.array("actions", learner.actions)
    out.part(learner.episode_state)


def _restore_episode(saved: SectionReader, engine: Engine) -> dict[str, Any]:
    fields, actions = engine.new_episode(), engine.learner.actions
    episode, tiles, values = fields["episode"], fields["tiles"], fields["values"]
    saved.record(episode)
    whole_number("action", episode[0]["action"], 0, len(actions) - 1)
    whole_number("output", episode[0]["output"], 0, engine.tables.n_outputs - 1)
    tiles[:] = saved.tiles("tiles", tiles.shape)
    values[:] = saved.array("values", values.dtype, values.shape)
    if engine.policy.writes_action:
        actions[:] = saved.floats("actions", actions.shape)
    return fields | {"episode_state": saved.part(fields["episode_state"])}
