"""Each library function of ours gives what the real function gives, for four random numbers `x`."""

import bisect
import copy
import functools
import heapq
import math
import random
import statistics
from collections import deque

import numpy as np
import pandas as pd
import pytest

from tilecode_rl import compile_env
from tilecode_rl.compiler.library.global_random import SUBSTITUTES

M = np.array(
    [[2.0, 1.0, 0.0, 0.5], [0.0, 3.0, 1.0, 0.0], [1.0, 0.0, 2.0, 1.0], [0.0, 1.0, 0.0, 4.0]]
)
FRAME = pd.DataFrame({"hour": range(50), "price": np.sin(np.arange(50.0))})
DAYS = pd.DataFrame({"end": pd.date_range("2020-02-20", periods=30, freq="31h")})
DAYS.index = DAYS["end"] - pd.Timedelta(minutes=50)
KNOTS = [-1.0, 0.0, 0.5, 1.0]


def python_numbers(s, a, x):
    p, q, *_ = x.tolist()
    rounding = [round(p), round(p, 2), round(a + 0.5), round(a * 0.125, 2), math.ceil(p), int(q)]
    powers = [
        2**a,
        2 ** (a - 2),
        (a - 2) ** 3,
        abs(p) ** q,
        p**2,
        *divmod(p, q),
        *divmod(a - 2, -3),
    ]
    return [
        *rounding,
        *powers,
        math.log(abs(p), 3),
        math.atan2(p, q),
        math.isclose(p, q, rel_tol=0.5),
    ]


def python_sequences(s, a, x):
    items = x.tolist()
    items.insert(a, 7)
    items.remove(7 if a else items[1])
    best = max(range(4), key=lambda k: items[k])
    pairs = sorted(zip(items, "abcd", strict=True), reverse=True)
    first = next((k for k, item in enumerate(items) if item > 0), -1)
    twin = copy.deepcopy({"rows": [items]})
    twin["rows"][0][a] = 0
    positive = [item for item in items if item > 0]
    members = {int(item) for item in items} | {a}
    summary = [len(positive), min(positive, default=9), len(members), 1 in members, items.count(7)]
    return [*items, best, ord(pairs[0][1]), first, *twin["rows"][0], *summary, *reversed(items)]


def heaps_and_rings(s, a, x):
    heap, ring = [], deque(x.tolist(), maxlen=4)
    for k in range(a + 3):
        heapq.heappush(heap, (round(x[k % 4]), k))
    ring.rotate(a - 2)
    return [*heapq.heappop(heap), *heap[0], *heap[-1], *ring]


def elementwise(s, a, x):
    y = x.astype(np.float32)
    parts = [np.sign(x), np.round(y, 1), np.floor(y), y % 0.7, y // 0.3, np.fmax(x, np.nan), y**2]
    parts += [np.clip(y, None, a), np.where(x > 0, y, 1), np.isclose(x, 1, atol=1), np.deg2rad(x)]
    parts += [np.nan_to_num(np.sqrt(x)), np.logical_and(x > 0, a), (x * 60).astype(np.int8) * 3]
    return np.concatenate(parts)


def shapes(s, a, x):
    grid = np.zeros((3, 4))
    grid[a % 3] = x
    grid[:, a] += 1
    grid.T[0][1:] = x[2:]
    grid[grid > 1.5] = -1
    grid[[0, 2], [a, 1]] = 5
    parts = [
        np.pad(x, (1, 2)),
        np.roll(x, 1),
        np.insert(x, 1, a),
        np.tile(x, 2),
        np.diag(x),
        x[[a, 0]],
    ]
    parts += [np.eye(4)[a], np.column_stack((x, x)), np.linspace(x[0], 3, 4), np.full(2, a), grid]
    return np.concatenate(
        [*parts, np.delete(x, 2), np.roll(x, a), np.rot90(M * x, a), np.unravel_index(a, (2, 2))],
        axis=None,
    )


def reductions(s, a, x):
    big = np.tile(x, 7) * np.arange(28)
    sums = [big.sum(), big.mean(), big.std(), np.median(x), np.ptp(x), np.prod(x), big.argmax()]
    searches = [np.digitize(x[0], KNOTS), np.interp(x[1], KNOTS, M[0]), np.count_nonzero(x > 0)]
    parts = [np.cumsum(x), np.diff(x), np.sort(x), np.argsort(x), (M * x).max(axis=1)]
    parts += [np.cumprod(M + x, axis=1)[a], np.argsort(x > 0, kind="stable"), [np.size(M, 0)]]
    return np.concatenate([sums, searches, *parts, np.polyval([1, 2, 3], x), np.isin([0, 1], [a])])


def varying_lengths(s, a, x):
    big = np.tile(x, 20) * np.arange(80)
    kept, places = big[big > 1], np.argwhere(M * x > 0.5)
    rows, columns = np.where(M * x > 0.5)
    if len(kept) == 0 or places.size == 0:
        return [0] * 9
    picked = places[s.np_random.integers(len(places))]
    pairs = list(zip(rows, columns, strict=True))
    window = big[max(0, s.t * 3 - 50) : s.t * 3]
    sums = [
        kept.max(),
        (kept * 2 - 1).min(),
        window.max(),
        window.shape[0],
        s.np_random.choice(rows),
    ]
    return [*sums, *picked, *pairs[-1]]


def draws(s, a, x):
    rng, items = s.np_random, [1, 2, 3, 4, 5]
    rng.shuffle(items)
    singles = [rng.poisson(a + 0.5), rng.poisson(40), rng.binomial(100, 0.4), rng.exponential(2)]
    singles += [rng.integers(-2, a, endpoint=True), rng.gamma(2, 3), rng.beta(1, 2), rng.choice(7)]
    singles += [rng.choice([3, 5, 9], p=[0.2, 0.3, 0.5]), len(rng.choice(["up", "down"]))]
    many = [
        rng.choice(9, 4, replace=False),
        rng.permutation(4),
        rng.normal(x, 1),
        rng.random((2, 9)),
    ]
    many += [rng.dirichlet([1, 2, 3]), rng.multinomial(5, [0.2, 0.3, 0.5])]
    return np.concatenate([singles, items, *many], axis=None)


MAZE = np.array([["a", "z"], [None, 3]], dtype=object)


def constants_in_an_array(s, a, x):
    return [MAZE[a // 2, a % 2] == "z", MAZE[a // 2][a % 2] is None, *(MAZE == "a")[a % 2]]


def transcendental(s, a, x):
    y = x.astype(np.float32)
    return np.concatenate([np.exp(x), np.tanh(x), np.arctan2(x, a), np.sin(y), np.power(2, x)])


def linear_algebra(s, a, x):
    smooth = [*np.convolve(x, [1, 2, a], "same"), np.percentile(x, 30), bisect.bisect(KNOTS, x[0])]
    numbers = [*smooth, np.linalg.norm(x), np.linalg.norm(x, 1), x @ x, statistics.mean(x.tolist())]
    return np.concatenate(
        [numbers, M @ x, np.linalg.solve(M + np.diag(x), x), np.cross(x[:3], x[1:])]
    )


def integration(s, a, x):
    from scipy.integrate import solve_ivp

    def pendulum(t, y, torque):
        return [y[1], torque - 9.0 * math.sin(y[0]) - 0.1 * y[1] * t]

    free = solve_ivp(pendulum, (0, 0.7), x[:2], args=(a,))
    timed = solve_ivp(lambda t, y: -y * a, [0, 0.3], x[:1], t_eval=[0.1, 0.3], rtol=1e-6)
    return [*free.y[:, -1], free.t[-1], free.success, *timed.y.ravel()]


def integration_that_clamps(s, a, x):
    from scipy.integrate import solve_ivp

    def tank(t, y):
        y[0] = max(y[0], 0.0)
        return [-1.0 - y[0]]

    level = x[:1].copy()
    return [solve_ivp(tank, (0, 0.5), level).y[0, -1], *level]


def tables(s, a, x):
    row, column = FRAME.iloc[s.t], FRAME["price"]
    window = column.values[s.t : s.t + 12]
    s.row, s.now, end = row, DAYS.index[s.t], DAYS.iloc[a]["end"]
    times = [s.now.hour, s.now.minute, s.now.weekday(), end.day, len(FRAME)]
    return [row["price"], row.hour, FRAME.loc[a, "hour"], column.iloc[-a], window.max(), *times]


def pygame_shapes(s, a, x):
    import pygame

    wall, car = pygame.Rect(0, 0, 20, 15), pygame.Rect(x[0] * 20, x[1] * 20, 9, 5 + a)
    car.center = (x[2] * 20, car.centery)
    v = pygame.Vector2(x[0], x[1]) * 2 + (1, a)
    v -= pygame.Vector2(1, 0).rotate(x[3] * 90)
    hits = [car.colliderect(wall), wall.collidepoint(v), wall.inflate(30, 31).contains(car)]
    hits += [car in wall.inflate(30, 31), a + 5 in car]
    return [*hits, *car.bottomright, *v.normalize(), v.distance_to((1, 1)), v.length()]


@pytest.mark.parametrize(
    "step",
    [
        python_numbers,
        python_sequences,
        heaps_and_rings,
        elementwise,
        shapes,
        reductions,
        varying_lengths,
        draws,
        constants_in_an_array,
    ],
)
def test_implementations_are_exact(step, env_of, play_both):
    assert play_both(env_of(step)) == 150


@pytest.mark.parametrize(
    "step",
    [transcendental, linear_algebra, integration, integration_that_clamps, tables, pygame_shapes],
)
def test_implementations_agree_to_rounding(step, env_of, play_both):
    if step is pygame_shapes:
        pytest.importorskip("pygame")
    assert play_both(env_of(step), tolerance=3e-7 if step is transcendental else 1e-10) == 150


@pytest.mark.parametrize(
    ("cls", "name", "arguments"),
    [
        (np.random.RandomState, "randint", (2, 6)),
        (np.random.RandomState, "uniform", (3, -1)),
        (np.random.RandomState, "randn", ()),
        (random.Random, "randint", (2, 6)),
        (random.Random, "randrange", (2, 20, 5)),
        (random.Random, "gauss", (1, 3)),
        (random.Random, "expovariate", (4,)),
        (random.Random, "triangular", (0, 4, 1)),
        (random.Random, "triangular", (0, 0)),
        (random.Random, "triangular", (4, 0, 1)),
        (random.Random, "triangular", (0, 1, 3)),
        (random.Random, "gammavariate", (2, 3)),
        (random.Random, "choices", ([1, 2, 9], [5, 1, 2])),
        (random.Random, "sample", (range(5), 3)),
    ],
)
def test_substitutes_have_the_same_distribution(cls, name, arguments):
    real, rng = getattr(cls(0), name), np.random.default_rng(0)
    theirs = np.array([real(*arguments) for _ in range(3000)])
    ours = np.array([SUBSTITUTES[cls][name](rng, *arguments) for _ in range(3000)])
    assert ours.dtype == theirs.dtype
    for moment in (np.mean, np.std):
        assert moment(ours) == pytest.approx(moment(theirs), abs=0.1 * theirs.std())


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("choices", ([1, 2], [0, 0])),
        ("choices", ([1, 2], [1])),
        ("choices", ([1, 2], [1, math.nan])),
        ("randrange", (0,)),
        ("sample", ([1, 2], -1)),
        ("gammavariate", (0, 1)),
    ],
)
def test_substitutes_refuse_what_python_does(name, arguments):
    substitute = functools.partial(SUBSTITUTES[random.Random][name], np.random.default_rng(0))
    for function in (getattr(random.Random(0), name), substitute):
        with pytest.raises(ValueError):
            function(*arguments)


def test_pythons_draws_compile(env_of):
    def step(s, a, x):
        weighted = random.choices([1, 2, 9], [5, a, 2], k=2)
        return [
            random.triangular(0, a),
            *weighted,
            *random.sample(range(5), 2),
            random.randrange(3),
        ]

    assert "the global random stream" in compile_env(env_of(step)()).dropped
