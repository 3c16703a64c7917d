"""Every library function that we implement, beside the real one, on ordinary and edge values.

Compiled code must give the same numbers, raise the same error, or stop at a limit of its own.
"""

import itertools
import math
import re
import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest

from tilecode_rl.compiler.errors import LimitError
from tilecode_rl.compiler.frontend.program import trace_program
from tilecode_rl.compiler.library import load_library
from tilecode_rl.compiler.operations.registry import IMPLEMENTATIONS

load_library()
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 0.1, 1e16, -1e16, 1e308, math.inf, -math.inf, math.nan]
INTS = [0, 0, 1, -1, 2, 3, -7, 127, -128, 200, 255, 300]
# x, f, i, s, u and b are arrays of four; p and q are Python's floats, and m and n its ints.
TEMPLATE = """
import bisect, copy, dataclasses, functools, heapq, itertools, math, operator, statistics
from collections import deque
import gymnasium as gym
import numpy as np

def after(items, change):
    change(items)
    return list(items)

def case(k, values):
    x, i = values[:4].copy(), values[4:].astype(np.int64)
    f, s, u, b = x.astype(np.float32), i.astype(np.int8), i.astype(np.uint8), i > 1
    p, q, m, n, xs, ns = float(x[0]), float(x[1]), int(i[0]), int(i[1]), x.tolist(), i.tolist()
{cases}
    return np.zeros(32)

class Probe(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (32,), np.float64)
    action_space = gym.spaces.Box(-np.inf, np.inf, (9,), np.float64)

    def reset(self):
        return np.zeros(32), {{}}

    def step(self, action):
        return case(action[0], action[1:]), 0.0, False, False, {{}}

def padded(result):
    numbers, row = np.ravel(np.asarray(result, float)), np.zeros(32)
    row[: len(numbers)] = numbers
    return row
"""


def each(forms, names):
    return [form.format(name) for name in names.split() for form in forms.split("|")]


def ufunc_cases():
    for real in IMPLEMENTATIONS:
        if isinstance(real, np.ufunc) and real is not np.matmul:
            kinds = {each[0] for each in real.types}
            pairs = ["x, x[::-1]", "f, q"] * ("d" in kinds)
            pairs += ["i, i[::-1] % 9 - 2", "u, n % 9"] * (
                "l" in kinds and real is not np.reciprocal
            )
            operands = pairs if real.nin == 2 else [pair[0] for pair in pairs]
            yield from (f"np.{real.__name__}({each})" for each in operands)


GROUPS = {
    "ufuncs": list(ufunc_cases()),
    "math": [
        *each("math.{}(p)", "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh erf erfc"),
        *each("math.{}(p)", "exp exp2 expm1 log log2 log10 log1p sqrt cbrt fabs radians degrees"),
        *each("math.{}(p)", "floor ceil trunc isnan isinf isfinite"),
        *each("math.{}(p, q)", "atan2 hypot copysign fmod pow remainder log isclose"),
        *each("{0}(xs)|{0}(ns)", "math.fsum math.prod statistics.mean statistics.fmean"),
        *("math.dist(xs[:2], xs[2:])", "p.is_integer()", "statistics.mean(xs) == 0.25"),
    ],
    "operators": [
        *each("p {0} q|m {0} n|s[0] {0} n|u {0} m|u.sum() {0} n", "+ - * / // % < =="),
        *each("m {0} n|u {0} s", "& | ^"),
        *("p ** q", "m ** (n % 5 - 1)", "m << n", "m >> n", "-u", "~s", "abs(s)", "divmod(p, q)"),
        *("round(p)", "round(p, 1)", "int(p)", "np.uint8(m)", "x == None", "x != 'up'"),
    ],
    "reductions": [
        *each("np.{0}(x)|np.{0}(u)|np.{0}(s)|np.{0}(b)", "sum prod mean cumsum cumprod max min"),
        *each("np.{0}(x)|np.{0}(u)", "amax amin argmax argmin any all count_nonzero ptp var std"),
        *each("np.{0}(x)|np.{0}(u)", "median sort diff round around nan_to_num"),
        *each("np.percentile({}, m % 120)", "x i"),
        *each("np.searchsorted(np.sort(x), x[::-1], '{}')", "left right"),
        *each("bisect.{}(xs, q)", "bisect_left bisect_right"),
        *each("np.{0}(x, x[::-1])|np.{0}(u, u[::-1])", "isclose allclose array_equal isin"),
        *("np.average(s, weights=s[::-1])", "np.argsort(x, kind='stable')", "np.polyval(i, m)"),
        *("np.digitize(x, [-1, 0, 1])", "np.interp(x, [-1, 0, 1], i[:3])", "np.convolve(i, i)"),
        *("np.clip(x, p, q)", "np.clip(u, m, n)", "np.where(b, x, n)", "u.sum() + i[0]"),
    ],
    "algebra": [
        *each("np.{0}(i, s)|np.{0}(u, u)", "dot matmul outer"),
        *("np.cross(i[:3], i[1:])", "np.trace(u.reshape(2, 2))", "np.linalg.norm(x)"),
        *("np.linalg.solve(np.diag(i[:2]), i[2:])", "np.linalg.inv(np.diag(i[:2]))"),
    ],
    "shapes": [
        *each("np.{}(x)", "array asarray asanyarray ascontiguousarray copy ravel squeeze flip"),
        *each("np.{}(x)", "atleast_1d atleast_2d shape ndim size isscalar diag transpose"),
        *each("np.{}(x)", "zeros_like ones_like"),
        *each("np.{}(x.reshape(2, 2))", "fliplr flipud diagonal"),
        *each("np.{}((x, u))", "concatenate hstack vstack stack column_stack"),
        *each("np.{}(x, 2)", "repeat tile split array_split delete pad"),
        *each("np.{}(x, m)", "roll take append full_like"),
        *each("np.{}(x[None], 0, 1)", "swapaxes moveaxis"),
        *("np.sum(np.nonzero(x)[0])", "np.sum(np.flatnonzero(x))", "len(np.argwhere(x))"),
        *("np.insert(i, -1, n)", "np.unravel_index(m, (9, 20))", "np.rot90(np.diag(x), m)"),
        *("np.ravel_multi_index((m, n), (4, 300))", "np.linspace(m, n, 5)", "np.full(2, p)"),
        *("np.expand_dims(x, 0)", "np.broadcast_to(p, 3)", "after(x, lambda a: np.copyto(a, i))"),
    ],
    "sequences": [
        *each("{0}(xs)|{0}(ns)", "sum min max any all sorted"),
        *each("after(ns, lambda a: a.{})", "insert(m,n) pop(m) remove(3) reverse() sort()"),
        *each("after(deque(ns, 4), lambda a: a.{})", "rotate(m) appendleft(m) insert(1,n)"),
        *(
            "ns.index(2)",
            "ns.count(0)",
            "sum(ns[m:n])",
            "len(set(ns) - {m})",
            "len(range(m, n, 3))",
        ),
        "functools.reduce(operator.sub, [k for k in ns if k > 100])",
    ],
}
CHUNKS = {
    f"{name}-{start}": cases[start : start + 24]
    for name, cases in GROUPS.items()
    for start in range(0, len(cases), 24)
}


def inputs(rng):
    yield [1e16, 1.0, -1e16, 0.1, 255, 255, 255, 255]
    yield [0.0] * 8
    for share in np.linspace(0, 1, 80):
        floats = np.where(rng.random(4) < share, rng.choice(FLOATS, 4), rng.normal(0, 1, 4))
        yield [*floats, *rng.choice(INTS, 4)]


def real_result(env, action):
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return env.step(action)[0]
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        return error


@pytest.mark.parametrize("name", CHUNKS)
def test_a_function_is_equal_to_its_librarys_or_stops(name, tmp_path):
    cases, file = CHUNKS[name], tmp_path / "probe.py"
    lines = (f"    if k == {k}: return padded({case})" for k, case in enumerate(cases))
    file.write_text(TEMPLATE.format(cases="\n".join(lines)), "utf-8")
    env = runpy.run_path(str(file))["Probe"]()
    machine = trace_program(env, set(), set()).assemble()
    state, action, seen, outcome = map(np.zeros, (machine.journal.size, 9, 32, 3))
    rng = np.random.default_rng(0)
    rows = [row.ctypes.data for row in (outcome, state, state, action, seen)]
    wrong, compared = {}, set()
    for values, (k, case) in itertools.product(inputs(rng), enumerate(cases)):
        action[:] = k, *values
        status = machine.act(*rows, rng.bit_generator.ctypes.bit_generator)
        ours = machine.failures[status - 1][0] if status else seen.copy()
        if isinstance(ours, LimitError):
            continue
        real, tolerance = real_result(env, action), 1e-6 if "(f" in case else 1e-14
        if status or isinstance(real, Exception):
            agree = type(ours) is type(real)
        else:
            agree = np.allclose(ours, real, tolerance, 0.0, equal_nan=True)
            compared.add(case)
        if not agree:
            wrong.setdefault(case, f"at {action[1:].tolist()}: {ours!r:.70}, not {real!r:.70}")
    assert not wrong, "\n".join(map(": ".join, wrong.items()))
    assert [case for case in cases if case not in compared and "insert(1" not in case] == []


def test_no_numerical_function_is_left_out():
    text = " ".join(itertools.chain(*GROUPS.values()))
    text += Path(__file__).with_name("test_library.py").read_text("utf-8")
    modules = (np, np.linalg, math, *map(__import__, ("statistics", "bisect", "heapq")))
    names = {
        real.__name__
        for real in IMPLEMENTATIONS
        if not isinstance(real, type)
        and any(vars(module).get(getattr(real, "__name__", "")) is real for module in modules)
    }
    assert len(names) > 150
    # The first three only allocate. The last is an operator, which `statistics` imports.
    assert names - set(re.findall(r"\w+", text)) <= {"empty", "empty_like", "ones", "mul"}
