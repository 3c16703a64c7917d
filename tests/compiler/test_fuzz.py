"""Seeded, generated `step` functions give what CPython gives, bit for bit.

For a long run: TILECODE_RL_FUZZ=0:2000 pytest tests/compiler/test_fuzz.py
"""

# ruff: noqa: SIM905

import os
import random
import runpy

import pytest

from tilecode_rl.envs.simulators.simulator import MismatchError

SEEDS = range(*map(int, os.environ.get("TILECODE_RL_FUZZ", "0:8").split(":")))
TEMPLATE = """
import math
import gymnasium as gym
import numpy as np

def helper(x, y=2):
    if x > y:
        return x - y
    return y if x < -y else x * 0.5

class Generated(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (18,), np.float64)
    action_space = gym.spaces.Discrete(4)

    def __init__(self):
        self.w, self.count, self.table = np.arange(4.0), 0, {{"p": 1, "q": 2.5}}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.a, self.b, self.n = self.np_random.uniform(-2, 2), 0, 1
        self.v, self.items = np.zeros(4, np.float32), [1, 2.0, -3]
        self.queue, self.mode, self.last = [], "on", None
        self.cars, self.car = [{{"x": 1}}], {{"x": 0.5}}
        return np.zeros(18), {{}}

    def step(self, action):
        x, y, k, u = self.a, 1, action, self.w
{body}
        self.a, self.b = (z if abs(z) < 100 else 1 for z in (self.a, self.b))
        self.n, self.count = self.n % 50, self.count + 1
        for array in (self.v, self.w):
            array[~(np.abs(array) < 100)] = 0.25
        numbers = [self.a, self.b, self.n, x, y, k, *self.items, len(self.queue), *self.v, *self.w]
        numbers[0] += sum(car["x"] for car in self.cars)
        return np.nan_to_num(np.array(numbers, float)), 0.0, self.count % 20 == 0, False, {{}}
"""
LEAVES = (
    "x|y|k|action|self.a|self.b|self.n|2|-3|0|0.1|-1.5|True|np.float32(0.3)|np.int64(2)|"
    "np.float64(1.25)|self.table['p']|len(self.queue)|self.np_random.random()|"
    "self.np_random.normal()|self.np_random.integers(5)|(self.last or 0)"
).split("|")
NUMBERS = (
    "(N + N)|(N - N)|(N * N)|(N + N)|(N * N)|(N / D)|(N // D)|(N % D)|-(+N)|abs(N)|min(N, N)|"
    "max(N, N, N)|(N if C else N)|float(N)|np.float32(N)|round(F)|round(F, 2)|int(F)|math.floor(F)|"
    "math.sin(F)|math.sqrt(abs(N))|F ** 2|np.clip(N, -1, 1.5)|np.maximum(N, N)|np.sign(F)|"
    "helper(N)|helper(N, y=N)|A[I]|self.items[I % 3]|A.sum()|np.mean(A)|A.max()|np.argmin(A)|"
    "sum(z for z in self.items if z > N)|sum(self.queue)|(N and N)|(N or N)|I|(np.int8(100) * I)|"
    "sorted(self.items)[1]|self.table['p' if C else 'q']|(I << 2 ^ I)|divmod(N, D)[1]"
).split("|")
PARTS = {
    "N": NUMBERS,
    "D": ["3", "-0.7", "(abs(N) + 1)", "np.float32(2.5)", "(k + 0.5)"],
    "F": ["float(np.nan_to_num(np.clip(N, -50.0, 50.0)))"],
    "I": ["action", "self.n % 4", "-1", "2", "int(C)"],
    "C": (
        "N < N|N >= N|N == N|N < N <= N|not (C)|(C and C)|(C or C)|self.mode == 'on'|"
        "self.last is None|k in (0, 2)|I in self.queue|bool(np.any(A > N))|isinstance(N, float)"
    ).split("|"),
    "A": (
        "self.v|self.w|u|self.v|u|(A + A)|(A * N)|A[::-1]|np.abs(A)|np.clip(A, -1, 1)|A.copy()|"
        "np.array([N, N, 1.0, N])|np.where(A > 0, A, N)|np.roll(A, 1)|A.astype(np.float32)"
    ).split("|"),
}
STATEMENTS = (
    "x = N|y = N|x += N|self.a = N|self.b = N|self.b -= N|self.n += I|k = I % 4|x, y = y, N|"
    "self.v[I] = N|u[I] += N|u = A|u = self.v if C else self.w|self.v = A.astype(np.float32)|"
    "self.w += A|self.w[:2] = A[2:]|self.items[I % 3] = F|self.table['q'] = F|self.last = F|"
    "self.last = None|self.mode = 'off' if C else 'on'|self.queue.append(I)|"
    "self.queue = self.queue[-2:]|if self.queue: y = self.queue.pop(0)|"
    "self.cars.append({'x': F})|self.cars.append(self.car)|self.car['x'] += F|"
    "self.car = self.cars[I % len(self.cars)]|self.cars = self.cars[-3:]"
).split("|")
BLOCKS = (
    ["if C:", ...],
    ["if C:", ..., "elif C:", ..., "else:", ...],
    ["for _ in range(I + 1):", ..., "    if C: break"],
    ["for y in (1, 2.5):", "    if C: continue", ..., "else:", ...],
    ["for _ in range(30):", "    x = helper(x) + 0.1"],
    ["while self.np_random.random() < 0.5:", ...],
    ["try:", "    x = 1 / (k - 1)", ..., "except ZeroDivisionError:", ...],
)


def expand(text, rng, depth):
    """Replace each capital that stands alone by something of its kind."""

    def part(letter):
        if letter == "N" and (depth <= 0 or rng.random() < 0.35):
            return rng.choice(LEAVES)
        options = PARTS[letter] if depth > 0 or letter in "NDF" else PARTS[letter][:3]
        return f"({expand(rng.choice(options), rng, depth - 1)})"

    padded = f" {text} "
    return "".join(
        part(letter)
        if letter in PARTS and not (before + after).strip(" ()[],.:-+").isalpha()
        else letter
        for before, letter, after in zip(padded, text, padded[2:], strict=False)
    )


def statements(rng, count, depth):
    for _ in range(count):
        if depth and rng.random() < 0.35:
            for line in rng.choice(BLOCKS):
                inner = statements(rng, 2, depth - 1) if line is ... else ()
                yield from (f"    {s}" for s in inner) if inner else [expand(line, rng, 1)]
        else:
            yield expand(rng.choice(STATEMENTS), rng, 2)


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_step_matches_cpython(seed, tmp_path, play_both):
    body = "\n".join(f"        {line}" for line in statements(random.Random(seed), 6, 2))
    file = tmp_path / "generated.py"
    file.write_text(TEMPLATE.format(body=body), encoding="utf-8")
    print(body)
    try:
        steps = play_both(runpy.run_path(str(file))["Generated"])
    except ValueError as error:
        if isinstance(error, MismatchError) and "differs" in str(error):
            raise
        pytest.skip(str(error))  # A refusal is never wrong.
    assert steps > 0
