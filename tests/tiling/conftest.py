import numpy as np
import pytest

from tilecode_rl import TileCoder

BOX = {"low": [-1.0, 0.0, -1.0], "high": [1.0, 5.0, 1.0], "n_tilings": 4, "n_tiles": 3}
MODES = {
    "defaults": {"n_tilings": None, "n_tiles": None},
    "asymmetric": {},
    "one tiling": {"n_tilings": 1},
    "three tilings": {"n_tilings": 3, "n_tiles": [2, 7, 1]},
    "six tilings": {"n_tilings": 6},
    "nine tilings": {"n_tilings": 9},
    "uniform": {"offsets": "uniform", "n_tilings": 5},
    "spread": {"offsets": "spread", "n_tilings": 13},
    "explicit": {"offsets": [[0.1, 0.0, 0.9], [0.0, 0.55, 0.3]], "n_tilings": None},
    "wrap": {"wrap": [1]},
    "angle": {"angles": [(0, 2)]},
    "angle, sine first": {"angles": [(2, 0)], "n_tiles": [5, 2, 5]},
    "discrete": {"discrete": [1]},
    "edges": {"edges": {1: [0.1, 0.5, 2.0]}},
    "wrapped edges": {"edges": {1: [0, 1, 4, 5]}, "wrap": [1]},
    "groups": {"groups": [(2, 0), (1,), (0, 1)], "n_tilings": [4, 1, 2]},
    "mix": {"hash_size": 67},
    "modular": {"hash_size": 67, "hashing": "modular"},
    "partly hashed": {"groups": [(0,), (0, 1, 2)], "n_tilings": 2, "hash_size": 40},
    "raise": {"out_of_range": "raise"},
    "extend": {"out_of_range": "extend", "hash_size": 2**20},
    "extended edges": {"out_of_range": "extend", "hash_size": 2**20, "edges": {1: [1.0]}},
    "everything": {
        "angles": [(0, 2)],
        "discrete": [1],
        "groups": [(1,), (0, 1, 2)],
        "n_tilings": [1, 6],
        "offsets": "spread",
        "hash_size": 70,
    },
}


@pytest.fixture(params=MODES)
def mode(request):
    return request.param


@pytest.fixture
def coder(mode):
    return TileCoder(**{**BOX, **MODES[mode]})


@pytest.fixture
def points(coder):
    """Random points, some out of range where the coder allows it, and the box's corners."""
    settings = coder.to_dict()
    room = 0.0 if settings["out_of_range"] == "raise" else 0.3 * (coder.high - coder.low)
    x = np.random.default_rng(0).uniform(coder.low - room, coder.high + room, (120, 3))
    x[:, settings["discrete"]] = np.round(x[:, settings["discrete"]])
    return np.vstack([x, coder.low, coder.high])
