"""The compiled tables, against dictionaries of tiles."""

import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tilecode_rl import CMAC, TileCoder
from tilecode_rl.estimators import store
from tilecode_rl.estimators.delta import DeltaTable, LearningRate
from tilecode_rl.estimators.evidence import EvidenceTable

TILINGS = {
    "a slot for every key": (2, {"n_tiles": 4, "n_tilings": 5}),
    "probed slots, then a slot for every key": (3, {"n_tiles": 12, "n_tilings": 8}),
    "probed slots": (4, {"n_tiles": 50, "n_tilings": 6, "offsets": "spread"}),
    "addresses of several words": (30, {"n_tiles": 100, "n_tilings": 4}),
    "unlike groups": (12, {"n_tiles": 999, "n_tilings": [3, 2], "groups": [range(12), (1, 0)]}),
}


def clustered(width, n, seed):
    rng = np.random.default_rng(seed)
    centres = np.random.default_rng(0).uniform(0.01, 0.99, (300, width))
    return centres[rng.integers(300, size=n)] + rng.normal(0, 2e-4, (n, width))


def coder_of(width, **options):
    return TileCoder(np.zeros(width), np.ones(width), **{"hash_size": 2**30} | options)


@pytest.mark.parametrize("kernel", ["step", "linear"])
@pytest.mark.parametrize("tiling", TILINGS)
def test_evidence_is_the_sum_of_kernels_in_shared_tiles(tiling, kernel, slow_tiles):
    width, options = TILINGS[tiling]
    coder, rng = coder_of(width, **options), np.random.default_rng(1)
    X, labels, weights = clustered(width, 400, 2), rng.integers(3, size=400), rng.random(400)
    table, slow = EvidenceTable(coder, 3, kernel=kernel), defaultdict(lambda: np.zeros(3))
    table.add(X, labels, weights)
    for point, label, weight in zip(X, labels, weights, strict=True):
        for key, strength in zip(*slow_tiles(coder, point, kernel), strict=True):
            slow[key][label] += weight * strength
    assert table.n_visited == len(slow)

    queries = clustered(width, 40, 3)
    sums, counts = table.read(queries)
    assert counts.any()
    for point, found, count in zip(queries, sums, counts, strict=True):
        keys, strengths = slow_tiles(coder, point, kernel)
        parts = strengths[:, None] * [slow.get(key, np.zeros(3)) for key in keys]
        np.testing.assert_allclose(found, parts.sum(axis=0), atol=1e-9)
        np.testing.assert_allclose(table.read_tiles(point)[0], parts, atol=1e-9)
        np.testing.assert_array_equal(table.read(point)[0], found)
        assert count == sum(key in slow for key in keys)


@pytest.mark.parametrize(
    "gain",
    [LearningRate(0.7, 0.0, True), LearningRate(1.0, 0.5, True), LearningRate(1.0, 0.1, False)],
)
def test_the_delta_rule_matches_its_equations(gain, slow_tiles):
    coder, rng = coder_of(3, n_tiles=6, n_tilings=8), np.random.default_rng(0)
    X, targets, order = rng.random((200, 3)), rng.normal(size=(200, 2)), rng.integers(200, size=300)
    table = DeltaTable(coder, 2, kernel="linear")
    loss = table.train(X, targets, order, gain)

    weights, visits, errors = defaultdict(lambda: np.zeros(2)), defaultdict(int), []
    for row in order:
        keys, k = slow_tiles(coder, X[row], "linear")
        phi = k / k.sum()
        beta = gain.start / np.sqrt(1 + gain.decay * phi @ [visits[key] for key in keys])
        errors.append(targets[row] - phi @ [weights[key] for key in keys])
        for key, share in zip(keys, phi / (phi @ phi) if gain.normalised else phi, strict=True):
            weights[key] += beta * errors[-1] * share
            visits[key] += 1
    assert loss == pytest.approx(np.mean(np.square(errors)))
    keys, k = slow_tiles(coder, X[order[0]], "linear")
    expected = k / k.sum() @ [weights[key] for key in keys]
    np.testing.assert_allclose(table.read(X[order[0]])[0], expected)


@pytest.mark.parametrize(
    "options",
    [
        {"hash_size": None},
        {"hash_size": None, "wrap": [0], "edges": {1: [0.1, 0.2, 0.7]}},
        {"hash_size": None, "angles": [(0, 1)], "discrete": [2]},
        {"hash_size": 70, "hashing": "mix"},
        {"hash_size": 70, "hashing": "modular"},
        {"hash_size": 700, "out_of_range": "extend"},
    ],
)
def test_with_the_step_kernel_the_delta_rule_is_the_plain_cmac(options):
    coder, rng = coder_of(3, n_tiles=4, n_tilings=7, **options), np.random.default_rng(0)
    X, y = rng.uniform(-0.3, 1.3, (200, 3)), rng.normal(size=(200, 1))
    X[:, 2] = X[:, 2].round()
    table = DeltaTable(coder, 1, kernel="step", hashed=options["hash_size"] is not None)
    table.train(X, y, np.arange(200), LearningRate(0.4, 0.0, True))
    plain = CMAC(coder)
    for point, target in zip(X, y, strict=True):
        plain.update(point, target - plain.value(point), alpha=0.4)
    np.testing.assert_allclose(table.read(X)[0], plain.value(X), atol=1e-12)


def test_a_point_on_every_tiles_corner_gets_the_step_kernel():
    table = EvidenceTable(coder_of(2, n_tiles=2, n_tilings=1), 1, kernel="linear")
    table.add([[0.5, 0.5]], [0])
    assert table.read([0.5, 0.5])[0] == [1.0]
    assert table.read([0.75, 0.75])[0] == [1.0]
    assert table.read([0.625, 0.625])[0] == pytest.approx([0.5])


def test_memory_follows_visited_tiles_and_not_samples():
    table = EvidenceTable(coder_of(30, n_tiles=10, n_tilings=8), 2, kernel="linear")
    X, labels = clustered(30, 2000, 0), np.arange(2000) % 2
    table.add(X, labels)
    size = table.n_visited, table.nbytes
    table.add(np.tile(X, (5, 1)), np.tile(labels, 5))
    assert (table.n_visited, table.nbytes) == size
    assert table.nbytes < 120 * table.n_visited


def test_threads_can_read_one_table():
    table, X = EvidenceTable(coder_of(3), 2, kernel="linear"), clustered(3, 20_000, 0)
    table.add(X, np.arange(len(X)) % 2)
    with ThreadPoolExecutor(3) as pool:
        parts = list(pool.map(lambda rows: table.read(rows)[0], np.split(X, 10)))
    np.testing.assert_array_equal(np.concatenate(parts), table.read(X)[0])


@pytest.mark.parametrize(
    ("X", "labels", "weights", "message"),
    [
        ([[0.5], [np.nan]], [0, 1], None, "row 1 is NaN"),
        ([[0.5], [0.6]], [0, 2], None, "class numbers"),
        ([[0.5], [0.6]], [0, -1], None, "class numbers"),
        ([[0.5], [0.6]], [0], None, "one target for each"),
        ([[0.5], [0.6]], [0, 1], [1, np.nan], "weights"),
        ([[0.5, 0.6]], [0], None, "shape"),
    ],
)
def test_a_bad_batch_writes_nothing(X, labels, weights, message):
    table = EvidenceTable(coder_of(1), 2, kernel="step")
    with pytest.raises(ValueError, match=message):
        table.add(X, labels, weights)
    assert table.n_visited == table.counts.sum() == 0


def test_reading_names_the_row_that_is_nan():
    X = np.zeros((9000, 1))
    X[8000] = np.nan
    with pytest.raises(ValueError, match="row 8000 is NaN"):
        EvidenceTable(coder_of(1), 2, kernel="step").read(X)


def test_a_table_stops_growing_at_its_limit(monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 50_000)
    table = EvidenceTable(coder_of(10), 2, kernel="step")
    with pytest.raises(ValueError, match="fewer tiles"):
        table.add(np.random.default_rng(0).random((500, 10)), np.zeros(500))


def test_the_tables_load_without_scikit_learn():
    modules = ", ".join(
        f"tilecode_rl.estimators.{name}" for name in ("delta", "evidence", "tilings")
    )
    code = f"import sys, {modules}; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
