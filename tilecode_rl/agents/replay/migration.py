"""A replay agent's file of an earlier format, as today's would hold it."""

import dataclasses

import numpy as np

from tilecode_rl.storage import Saved
from tilecode_rl.tiling.coder import TileCoder

_RENAMED = {  # From format 2.
    "anchor": "imitation_weight",
    "held": "repeats_left",
    "held_dimension": "repeated_dimension",
    "replay_table": "table_online",
    "replay_mixing": "mixing",
}


def migrated(saved: Saved) -> Saved:
    """Earlier files had one table, for acting and for replay."""
    saved = _from_format_2(saved) if "replay" in saved.header else saved
    arrays = {"table_replayed": saved.arrays["table_online"]} | saved.arrays
    return dataclasses.replace(saved, arrays=arrays)


def _from_format_2(saved: Saved) -> Saved:
    """It kept all under "replay", beside an engine of one tile that did nothing."""
    header, old, coder = (
        dict(saved.header),
        saved.header["replay"],
        saved.header["replay_coder"],
    )
    header["coder"], header["state"] = coder, {_RENAMED.get(n, n): x for n, x in old.items()}
    header["state"] |= {
        "horizon": old["seen"] / 330,  # As it grew then.
        "terminates": 1,
        "log_spread": 1.0,  # Its epsilon and its noise were lowered instead.
        **dict.fromkeys(("least", "second_least"), old["least_reward"] + old["least_final"]),
        **dict.fromkeys(("most", "second_most"), old["most_reward"] + old["most_final"]),
    }
    header["combines"] = False
    header["counters"] = header["counters"] | {"random": old["random"]}
    average = saved.array("replay_average", np.float32, (None, None))
    arrays = {_RENAMED.get(n, n).replace("replay_", "state_"): x for n, x in saved.arrays.items()}
    arrays["weights"], arrays["visited"] = average, np.packbits(average.any(axis=1))
    arrays["episode_tiles"] = np.zeros(TileCoder.from_dict(coder).n_active, np.int64)
    arrays["episode_values"] = np.zeros(average.shape[1], np.float32)
    return Saved(saved.kind, header, arrays, saved.path)
