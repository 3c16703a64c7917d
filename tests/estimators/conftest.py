import numpy as np
import pytest

from tilecode_rl import AlbusClassifier, CMACRegressor, KATAClassifier


@pytest.fixture(params=[KATAClassifier, AlbusClassifier, CMACRegressor])
def kind(request):
    return request.param


@pytest.fixture(params=[KATAClassifier, AlbusClassifier])
def classifier(request):
    return request.param


@pytest.fixture
def bands():
    """Three classes in diagonal bands of the unit square."""
    X = np.random.default_rng(0).random((600, 2))
    return X, (X.sum(axis=1) * 1.5).astype(int)


@pytest.fixture
def slow_tiles():
    """A point's tiles and kernel values, worked out from the coder's corners alone."""

    def tiles(coder, point, kernel):
        settings = coder.to_dict()
        groups = np.repeat(np.arange(len(settings["groups"])), settings["n_tilings"])
        lower, upper = coder.tile_bounds(point)
        keys, strengths = [], []
        for t, number in enumerate(groups):
            axes = settings["groups"][number]
            low, high = lower[t, axes], upper[t, axes]
            distance = np.linalg.norm((point[axes] - low) / (high - low) - 0.5)
            keys.append((t, *low.round(9)))
            strengths.append(1 - distance / (0.5 * len(axes) ** 0.5) if kernel == "linear" else 1)
        return keys, np.array(strengths, float)

    return tiles
