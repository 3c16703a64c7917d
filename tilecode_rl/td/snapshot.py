"""An engine's state to arrays and back. Nothing read becomes an index before it is checked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilecode_rl.td.learner as layout
from tilecode_rl._checks import real_number, whole_number
from tilecode_rl.storage import Saved
from tilecode_rl.td.engine import Engine, Kernels
from tilecode_rl.td.learner import Trajectory
from tilecode_rl.td.targets import DIVERGENCE

Arrays = dict[str, NDArray[Any]]


def capture(engine: Engine) -> tuple[dict[str, Any], Arrays]:
    """The header's entries and the arrays. Diverged weights are refused."""
    weights = engine.values.weights
    engine.diverged |= not max(weights.max(), -weights.min()) <= DIVERGENCE * engine.tally["scale"]
    engine.check_sound()
    header: dict[str, Any] = {"tally": _fields(engine.tally)}
    arrays = {
        "weights": weights,
        "visited": np.packbits(engine.live.learner.visited[:: engine.n_outputs]),
        "episode_returns": engine.episodes["total_reward"],
        "episode_lengths": engine.episodes["length"],
    }
    for name, kernels in (("episode", engine.live), ("logged", engine.logged)):
        if kernels:
            path = kernels.learner.path
            header[name] = _fields(path.place[0])
            arrays |= {f"{name}_{key}": array for key, array in _capture_path(path).items()}
    if engine.logged:
        arrays["logged_end"] = np.nan_to_num(engine.logged_end)
    return header, arrays


def restore(engine: Engine, saved: Saved) -> None:
    """Put a saved state into a new engine of the same settings."""
    learner, weights = engine.live.learner, engine.values.weights
    weights[:] = saved.array("weights", np.float64, weights.shape)
    packed = saved.array("visited", np.uint8, (-(-len(weights) // 8),))
    learner.visited[:: engine.n_outputs] = np.unpackbits(packed, count=len(weights))
    _set_fields(engine.tally, saved.header["tally"])
    returns = saved.array("episode_returns", np.float64, (engine.n_episodes,))
    episodes = np.zeros(len(returns) + 1024, layout.EPISODE)
    episodes["total_reward"][: len(returns)] = returns
    episodes["length"][: len(returns)] = saved.array("episode_lengths", np.int64, returns.shape)
    learner = learner._replace(episodes=episodes, path=_restore_path(engine, saved, "episode"))
    engine.live, engine.place = Kernels(learner), learner.path.place[0]
    if "logged" in saved.header:
        engine.logged = Kernels(learner._replace(path=_restore_path(engine, saved, "logged")))
        engine.logged_end[:] = saved.array("logged_end", np.float64, engine.point.shape)


def _capture_path(path: Trajectory) -> Arrays:
    place, n_outputs = path.place[0], len(path.values)
    live = path.live[: place["n_live"]]
    order = (place["oldest"] + np.arange(place["n_pending"])) % len(path.pending)
    return {
        "tiles": path.tiles // n_outputs,
        "values": path.values,
        "live": live.astype(np.int64),
        "traces": path.traces[: len(live)],
        "pending_outputs": path.pending["output"][order],
        "pending_rewards": path.pending["reward"][order],
        "pending_tiles": path.pending_tiles[order] // n_outputs,
    }


def _restore_path(engine: Engine, saved: Saved, name: str) -> Trajectory:
    def indices(key: str, shape: tuple[int, ...], stop: int) -> NDArray[Any]:
        array = saved.array(f"{name}_{key}", np.int64, shape)
        if array.size and not 0 <= array.min() <= array.max() < stop:
            raise ValueError(f"array '{name}_{key}' points outside its table")
        return array

    place = np.zeros(1, layout.PLACE)[0]
    _set_fields(place, saved.header[name])
    (n_features, n_outputs), n_active = engine.values.weights.shape, engine.values.coder.n_active
    whole_number("action", place["action"], 0, engine.rule["n_actions"] - 1)
    whole_number("output", place["output"], 0, n_outputs - 1)
    count = whole_number("n_pending", place["n_pending"], 0, engine.rule["n_steps"] - 1)
    pending_tiles = indices("pending_tiles", (count, n_active), n_features)
    place["oldest"] = 0  # The ring was saved in order.
    path = engine.new_path(count)
    path.place[0] = place
    path.tiles[:] = indices("tiles", (n_active,), n_features) * n_outputs
    path.values[:] = saved.array(f"{name}_values", np.float64, (n_outputs,))
    path.pending_tiles[:count] = pending_tiles * n_outputs
    path.pending["output"][:count] = indices("pending_outputs", (count,), n_outputs)
    path.pending["reward"][:count] = saved.array(f"{name}_pending_rewards", np.float64, (count,))
    live = indices("live", (int(place["n_live"]),), len(path.slots))
    traces = saved.array(f"{name}_traces", np.float64, live.shape)
    if len(np.unique(live)) < len(live):
        raise ValueError(f"array '{name}_live' does not list each live trace once")
    path.live[: len(live)], path.traces[: len(live)] = live, traces
    path.slots[live] = np.arange(len(live))
    return path


def _fields(record: Any) -> dict[str, Any]:
    return dict(zip(record.dtype.names, record.item(), strict=True))


def _set_fields(record: Any, values: dict[str, Any]) -> None:
    for name in record.dtype.names:
        kind = record.dtype[name].kind
        highest = 2**64 - 1 if kind == "u" else 2**61
        value = values[name]
        record[name] = (
            real_number(name, value) if kind == "f" else whole_number(name, value, 0, highest)
        )
