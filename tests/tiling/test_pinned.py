"""Saved weights depend on these numbers. A change here breaks every user's models."""

PINNED = {  # mode: the table's size, and the indices of the point below
    "defaults": (11447, [159, 708, 1438, 2167, 2895, 3633, 4354, 5082,
                         5811, 6541, 7359, 8079, 8809, 9537, 10266, 11005]),
    "asymmetric": (219, [5, 50, 114, 178]),
    "one tiling": (27, [5]),
    "three tilings": (110, [2, 21, 85]),
    "six tilings": (347, [5, 53, 114, 178, 242, 306]),
    "nine tilings": (539, [5, 50, 114, 178, 241, 306, 370, 438, 497]),
    "uniform": (283, [5, 49, 114, 178, 246]),
    "spread": (795, [5, 34, 114, 177, 242, 306, 374, 434, 497, 562, 626, 690, 758]),
    "explicit": (96, [7, 55]),
    "wrap": (171, [5, 46, 94, 142]),
    "angle": (45, [7, 18, 30, 34]),
    "angle, sine first": (55, [2, 17, 32, 47]),
    "discrete": (342, [8, 89, 185, 281]),
    "edges": (276, [11, 71, 151, 231]),
    "wrapped edges": (171, [5, 50, 94, 142]),
    "groups": (85, [6, 22, 38, 54, 58, 61, 74]),
    "mix": (64, [14, 25, 37, 63]),
    "modular": (64, [5, 23, 39, 55]),
    "partly hashed": (27, [0, 4, 15, 26]),
    "raise": (219, [5, 50, 114, 178]),
    "extend": (1048576, [243250, 421046, 619224, 1041175]),
    "extended edges": (1048576, [243250, 374661, 619224, 1041175]),
    "everything": (66, [2, 10, 18, 35, 44, 55, 60]),
}  # fmt: skip


def test_indices_never_change(mode, coder):
    assert (coder.n_features, coder.indices([-0.4, 2.0, 0.85]).tolist()) == PINNED[mode]
