"""Python's own meaning is kept: aliases, exceptions, overflow, objects, and state of any form."""

import contextlib
import copy
import dataclasses
import enum
import functools
import itertools
import time
from collections import defaultdict, deque, namedtuple

import numpy as np
import pytest

from tilecode_rl.compiler.values import tracer

Point = namedtuple("Point", "x y")
CALLS = []
TOTAL = 0


class Move(enum.IntEnum):
    LEFT, RIGHT, UP, DOWN = range(4)


@dataclasses.dataclass
class Body:
    position: float = 0.0
    trail: list = dataclasses.field(default_factory=list)

    @property
    def far(self):
        return abs(self.position) > 1


def prepare(s):
    s.v, s.w, s.small = np.zeros(2), np.ones(2), np.array([100], np.int8)
    s.body, s.mode, s.history, s.queue = Body(), "idle", [], []
    s.window, s.visited, s.visits = deque(maxlen=3), set(), defaultdict(int)
    s.stock, s.where, s.best = {"a": 0, "b": 1.5}, Point(0, 0), -np.inf


def write_through_either(s, a, x):
    p = s.v if x[0] > 0 else s.w
    p[a % 2] += x[1]
    before, s.v, s.w = s.v, s.w, s.v
    before *= 0.5
    return [*s.v, *s.w]


def caught_division(s, a, x):
    try:
        ratio = 1 / (a - 1) + [1, 2, 3][a]
    except ZeroDivisionError:
        ratio = 99
    except (IndexError, KeyError):
        ratio = -99
    finally:
        s.w += 1
    return [ratio, np.float64(1) / (a - 1) > 5, *s.w]


def overflow_and_nan(s, a, x):
    s.small += np.int8(50)
    s.best = max(s.best, x[0])
    nan = np.sqrt(x[0])
    return [s.small[0], s.best, np.isnan(np.maximum(nan, 0)), np.isnan(max(0, nan)), nan != nan]


def modes_and_objects(s, a, x):
    match Move(a):
        case Move.LEFT | Move.UP:
            s.mode = "heat"
        case _ if s.body.far:
            s.mode = "cool"
    s.body.position += {"idle": 0, "heat": 0.5, "cool": -1}[s.mode]
    s.where = Point(s.where.y, s.where.x + a)
    s.stock["ab"[a % 2]] += 1
    setattr(s, f"{s.mode}_time", s.t)
    return [s.body.position, *s.where, *s.stock.values(), getattr(s, "cool_time", -1)]


def lists_that_vary(s, a, x):
    s.window.append(x[0])
    s.queue.append((s.t, a))
    while s.queue and s.queue[0][0] < s.t - a * 2:
        s.queue.pop(0)
    s.visited.add((a, s.t % 2))
    s.visits[a, s.t % 2] += 1
    cells = sum(row + 2 * column for row, column in s.visited)
    return [np.mean(s.window), len(s.queue), sum(n for _, n in s.queue), cells, s.visits[1, 0]]


def history_is_dropped(s, a, x):
    s.history.append({"x": x, "note": f"step {s.t}", "at": time.time()})
    s.body.trail.append(np.kron(x, x).max())
    if len(s.history) > 10:
        s.history.pop(0)
    s.spread = np.std(s.body.trail) if s.body.trail else 0.0
    print(s.history)
    return x


def rejection_sampling(s, a, x):
    places = []
    while len(places) < 3:
        place = [int(s.np_random.integers(3)), a]
        if place not in places:
            places.append(place)
    return places


def any_order_of_a_set(s, a, x):
    s.visited.add(7 * a - 9)
    total, least, found = 0, 99, False
    for cell in s.visited:
        gap = abs(cell - s.t)
        total += gap
        least = min(least, gap)
    for cell in s.visited:
        if cell > s.t:
            found = True
            break
    return [total, least, found, max(cell % 5 for cell in s.visited)]


def order_of_a_dict(s, a, x):
    if a:
        s.stock["a"] = s.stock.pop("a") + 1
    else:
        s.stock["b"] = s.stock.pop("b") + 1
    return list(s.stock.values())


def values_changed_while_looping(s, a, x):
    total = 0
    for name, amount in s.stock.items():
        s.stock["b"] = a + len(name)
        total += amount
    return [total, {(0, 0): 1, (1, 1): 2, (2,): 3, 3: 4}.get((a, s.t % 2), 0)]


def history_that_only_changes(s, a, x):
    s.queue.append(s.t)
    if s.t == 20:
        s.queue.remove(17)
    return x


class Car:
    def __init__(self, number, place):
        self.name, self.place, self.waited = f"car {number}", place, {"steps": 0}


def objects_change_in_lists(s, a, x):
    if a:
        s.queue.append(Car(s.t, [x[0], 5.0]))
    for car in list(s.queue):
        car.place[1] -= a
        car.waited["steps"] += 1
        if car.place[1] < 0:
            s.queue.remove(car)
    if a == 2:
        s.body = min(s.queue, key=lambda car: car.place[0], default=None)
    if isinstance(s.body, Car):
        s.body.waited["steps"] += 10
    others = sum(car.waited["steps"] for car in s.queue if car != s.body)
    return [len(s.queue), others, bool(s.queue) and s.queue[0] is s.body]


@functools.cache
def ramp(n):
    return np.arange(3.0) * n


def cached_table(s, a, x):
    return ramp(a) + x[:3]


@pytest.mark.parametrize(
    "step",
    [
        write_through_either,
        caught_division,
        overflow_and_nan,
        modes_and_objects,
        lists_that_vary,
        history_is_dropped,
        rejection_sampling,
        any_order_of_a_set,
        order_of_a_dict,
        cached_table,
        objects_change_in_lists,
        values_changed_while_looping,
        history_that_only_changes,
    ],
)
def test_meaning_is_kept(step, env_of, play_both):
    assert play_both(env_of(step, prepare)) == 150


def test_attributes_that_share_an_array_still_do(env_of, play_both):
    def step(s, a, x):
        s.head[0] += x[0]
        return [*s.whole, *s.same]

    def make():
        env = env_of(lambda s, a, x: step(s, a, x) if hasattr(s, "head") else [0] * 6)()
        env.same = env.whole = np.zeros(3)
        env.head = env.whole[1:]
        return env

    assert play_both(make) == 150


def changes_a_global_list(s, a, x):
    CALLS.append(a)
    return x


def rebinds_a_global(s, a, x):
    global TOTAL
    TOTAL += 1
    return x


def writes_a_file(s, a, x):
    if s.t > 99:
        np.save("never.npy", x)
    return x


def needs_the_clock(s, a, x):
    return x * (time.time() > 0)


def needs_an_unmodelled_function(s, a, x):
    return np.fft.fft(x).real


def seeds_every_step(s, a, x):
    return np.random.default_rng(3).random(2)


def changes_one_of_two_names(s, a, x):
    s.v[0] += 1
    s.v = s.w = s.v + x[:2]
    return x


def opens_a_context(s, a, x):
    with contextlib.ExitStack():
        return x


def needs_the_order_of_a_set(s, a, x):
    s.visited.add(7 * a - 9)
    for cell in s.visited:
        x[0] = x[0] * 2 + cell
    return x


def draws_in_the_order_of_a_set(s, a, x):
    s.visited.add(7 * a - 9)
    return [sum(cell * s.np_random.random() for cell in s.visited)]


def changes_a_cached_array(s, a, x):
    ramp(2)[a % 3] += 0.0
    return x


@functools.cache
def first_draw(rng):
    return rng.random()


def caches_a_draw(s, a, x):
    return [first_draw(s.np_random)]


def reads_a_zip_twice(s, a, x):
    pairs = zip(x, x, strict=True)
    return [sum(p for p, _ in pairs), sum(q for _, q in pairs)]


def steps_through_combinations(s, a, x):
    pairs = itertools.combinations(range(4), 2)
    return [*next(pairs), *next(pairs)]


def catches_what_is_not_modelled(s, a, x):
    try:
        np.linalg.cholesky(np.diag(x))
    except np.linalg.LinAlgError:
        return -x
    return x


def sorts_ties(s, a, x):
    return np.argsort(x > 0)


def copies_a_shared_part(s, a, x):
    return copy.deepcopy([x, x])


def outlives_its_pool(s, a, x):
    for k in range(300):
        s.window.append([k])
    s.window[0][0] += 1
    s.where = s.window[0] if s.t == 1 else s.where
    return [s.where[0]]


def changes_an_argument(s, a, x):
    np.nan_to_num(x, copy=False)
    return x


@pytest.mark.parametrize(
    ("step", "line", "words"),
    [
        (changes_a_global_list, 1, r"CALLS.append\(a\).*outside the environment"),
        (rebinds_a_global, 2, "changes TOTAL"),
        (writes_a_file, 2, "np.save.*may have an effect"),
        (needs_the_clock, 1, "reads the clock"),
        (needs_an_unmodelled_function, 1, "fft is not modelled"),
        (seeds_every_step, 1, "seeds a generator"),
        (changes_one_of_two_names, 1, "also kept under another name"),
        (opens_a_context, 1, "ExitStack"),
        (needs_the_order_of_a_set, 2, "order of a set"),
        (draws_in_the_order_of_a_set, 2, "order of a set"),
        (changes_a_cached_array, 1, "also kept under another name"),
        (caches_a_draw, -3, "remove the cache"),
        (reads_a_zip_twice, 2, "read a second time"),
        (steps_through_combinations, 2, "make it a list"),
        (catches_what_is_not_modelled, 2, "is not modelled"),
        (changes_an_argument, 1, "changing an argument"),
        (sorts_ties, 1, "kind='stable'"),
        (copies_a_shared_part, 1, "shared part"),
        (outlives_its_pool, 5, "outlived 4,096 newer"),
    ],
)
def test_a_refusal_names_the_file_the_line_and_the_construct(step, line, words, env_of, play_both):
    with pytest.raises(ValueError, match=words) as refusal:
        play_both(env_of(step, prepare))
    assert f"test_language.py, line {step.__code__.co_firstlineno + line})" in str(refusal.value)


def test_a_program_past_the_limit_is_refused(env_of, play_both):
    def grow(x, depth):
        return grow(x * 0.5, depth - 1) - grow(x + 1, depth - 1) if depth else x

    with pytest.raises(ValueError, match="limit of 60,000 instructions"):
        play_both(env_of(lambda s, a, x: grow(x, 13)))


def test_endless_work_is_refused_though_it_makes_no_code(env_of, play_both, monkeypatch):
    def count(depth):
        return count(depth - 1) + count(depth - 1) if depth else 1

    monkeypatch.setattr(tracer, "MAX_WORK", 20_000)
    with pytest.raises(ValueError, match="too much work"):
        play_both(env_of(lambda s, a, x: [count(12)]))


def test_rounding_that_is_magnified_is_no_mismatch(env_of, play_both):
    def step(s, a, x):
        old, s.v = s.v, (s.v + x[:2] / 100 + 0.3).astype(np.float32)
        return [1000 * (np.exp(np.sin(s.v[0])) - np.exp(np.sin(np.float32(old[0]) + 0.3)))]

    env = env_of(step, lambda s: setattr(s, "v", np.full(2, 0.3, np.float32)))
    assert play_both(env, tolerance=0.01) == 150
