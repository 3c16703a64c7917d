import numpy as np
import pytest

from tilecode_rl import TileCoder


def offsets(scheme, n_tilings, width):
    coder = TileCoder([0] * width, 1, n_tilings=n_tilings, offsets=scheme, hash_size=2**16)
    return np.array(coder.to_dict()["offsets"])


def nearest_squared(fractions):
    n = len(fractions)
    steps = np.round(fractions[1:] * n)
    return min(n * n, (np.minimum(steps, n - steps) ** 2).sum(axis=1).min())


@pytest.mark.parametrize(
    ("width", "n", "vector", "best", "asymmetric"),
    [(2, 8, [1, 3], 8, 8), (2, 32, [1, 7], 32, 10), (4, 32, [1, 3, 5, 13], 176, 84)],
)
def test_spread_meets_the_parks_and_militzer_criterion(width, n, vector, best, asymmetric):
    spread = offsets("spread", n, width)
    assert (spread[1] * n).tolist() == vector
    assert nearest_squared(spread) == best
    assert nearest_squared(offsets("asymmetric", n, width)) == asymmetric


def test_the_greedy_search_beats_asymmetric_offsets():
    spread, asymmetric = (offsets(scheme, 256, 8) for scheme in ("spread", "asymmetric"))
    assert nearest_squared(spread) > 5 * nearest_squared(asymmetric)


@pytest.mark.parametrize("scheme", ["asymmetric", "uniform", "spread"])
@pytest.mark.parametrize("n", [1, 2, 6, 9, 15, 16])
def test_every_tiling_has_its_own_offset_on_every_axis(scheme, n):
    assert np.allclose(np.sort(offsets(scheme, n, 5), axis=0).T, np.arange(n) / n)


@pytest.mark.parametrize(
    ("levels", "weights", "cells"),
    [(1, 25, 25), (2, 61, 100), (3, 97, 225), (4, 133, 400), (5, 169, 625)],
)
def test_the_primers_five_by_five_grid(levels, weights, cells):
    coder = TileCoder([0, 0], [1, 1], n_tilings=levels, n_tiles=5, offsets="uniform")
    line = (np.arange(60) + 0.5) / 60
    indices = coder.indices(np.stack(np.meshgrid(line, line), axis=-1)).reshape(-1, levels)
    assert coder.n_features == len(np.unique(indices)) == weights
    assert len(np.unique(indices, axis=0)) == cells


def test_the_primers_large_tables():
    assert TileCoder([0] * 10, 1, n_tilings=5, n_tiles=4).n_features == 40_111_076
    purkinje = TileCoder([0] * 5, 1, n_tilings=100, n_tiles=5, hash_size=200_000, hashing="modular")
    assert purkinje.n_features == 200_000
    line = np.full((2000, 5), 0.5)
    line[:, 0] = (np.arange(2000) + 0.5) / 2000
    assert len(np.unique(purkinje.indices(line), axis=0)) == 500
