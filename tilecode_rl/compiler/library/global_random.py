"""The older `np.random`, Python's `random`, and seeding.

They are given the same distributions on the training loop's generator, both when translated and
when checked.
"""

import bisect
import functools
import math
import random
from typing import Any

import numpy as np
from gymnasium.utils import seeding
from numpy.random import Generator, RandomState

from tilecode_rl.compiler.operations.registry import intrinsic
from tilecode_rl.compiler.values.symbolic import RandomStream, Value
from tilecode_rl.compiler.values.tracer import Tracer


def _legacy_uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    """Unlike a Generator's, it takes its bounds in either order."""
    low, high = np.float64(low), np.float64(high)
    shape = np.shape(high - low) if size is None else size
    if shape == ():
        return float(low + (high - low) * rng.random())
    return low + (high - low) * rng.random(shape)


def _randint(rng: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    drawn = rng.integers(low, high, size)
    return drawn.astype(dtype) if np.ndim(drawn) or dtype is not int else int(drawn)


def _randrange(rng: Any, start: Any, stop: Any = None, step: Any = 1) -> Any:
    numbers = range(start) if stop is None else range(start, stop, step)
    if len(numbers) == 0:
        raise ValueError("the range is empty")
    return _pick(rng, numbers)


def _pick(rng: Any, seq: Any) -> Any:
    if len(seq) == 0:
        raise IndexError("cannot choose from an empty sequence")
    return seq[int(rng.integers(len(seq)))]


def _choices(rng: Any, population: Any, weights: Any = None, *, k: Any = 1) -> Any:
    if weights is None:
        return [_pick(rng, population) for _ in range(k)]
    cdf = np.cumsum(np.array(list(weights), float))
    if len(cdf) != len(population) or not 0 < cdf[-1] < math.inf:
        raise ValueError("there must be a weight for each item, with a finite sum above zero")
    return [population[bisect.bisect(cdf[:-1], rng.random() * cdf[-1])] for _ in range(k)]


def _without_replacement(rng: Any, population: Any, k: Any) -> Any:
    if not 0 <= k <= len(population):
        raise ValueError("the sample is larger than the population, or negative")
    places: list[Any] = []
    for _ in range(k):
        place = int(rng.integers(len(population)))
        while place in places:
            place = int(rng.integers(len(population)))
        places.append(place)
    return [population[place] for place in places]


def _triangular(rng: Any, low: Any = 0.0, high: Any = 1.0, mode: Any = None) -> Any:
    """Unlike a Generator's, it takes any bounds, and a mode outside them."""
    width, drawn = high - low, rng.random()
    if width == 0:
        return float(low) if mode is None else low
    peak = 0.5 if mode is None else (mode - low) / width
    if drawn > peak:
        return high - width * math.sqrt((1 - drawn) * (1 - peak))
    return low + width * math.sqrt(drawn * peak)


def _gamma(rng: Any, alpha: Any, beta: Any) -> Any:
    if alpha <= 0 or beta <= 0:
        raise ValueError("alpha and beta must be above zero")
    return rng.gamma(alpha, beta)


_SHARED = (
    "normal lognormal laplace logistic gumbel vonmises exponential rayleigh gamma beta weibull "
    "pareto chisquare standard_t standard_normal poisson geometric triangular binomial random "
    "shuffle permutation choice dirichlet multinomial"
)
SUBSTITUTES: dict[type, dict[str, Any]] = {
    RandomState: {
        **{name: getattr(Generator, name) for name in _SHARED.split()},
        "uniform": _legacy_uniform,
        "randint": _randint,
        "random_sample": Generator.random,
        "rand": lambda rng, *shape: rng.random(shape or None),
        "randn": lambda rng, *shape: rng.standard_normal(shape or None),
    },
    random.Random: {
        "random": lambda rng: rng.random(),
        "uniform": lambda rng, a, b: a + (b - a) * rng.random(),
        "randint": lambda rng, a, b: _randrange(rng, a, b + 1),
        "randrange": _randrange,
        "choice": _pick,
        "choices": _choices,
        "sample": _without_replacement,
        "shuffle": Generator.shuffle,
        "gauss": lambda rng, mu=0.0, sigma=1.0: mu + rng.standard_normal() * sigma,
        "normalvariate": lambda rng, mu=0.0, sigma=1.0: mu + rng.standard_normal() * sigma,
        "lognormvariate": lambda rng, mu, sigma: math.exp(mu + rng.standard_normal() * sigma),
        "expovariate": lambda rng, lambd=1.0: rng.exponential() / lambd,
        "betavariate": lambda rng, alpha, beta: rng.beta(alpha, beta),
        "gammavariate": _gamma,
        "triangular": _triangular,
    },
}
# What each way of seeding returns, given a function from a class to the stream of that class.
SEEDERS: dict[Any, Any] = {
    np.random.default_rng: lambda stream: stream(Generator),
    seeding.np_random: lambda stream: (stream(Generator), 0),
    RandomState: lambda stream: stream(RandomState),
    random.Random: lambda stream: stream(random.Random),
    np.random.seed: lambda stream: None,
}


def _substituted(
    function: Any, t: Tracer, stream: Value, *arguments: Value, **keywords: Value
) -> Value:
    return t.call(function, RandomStream(Generator), *arguments, **keywords)


def _seeded(result: Any, t: Tracer, seed: Value = None) -> Value:
    if seed is not None and not isinstance(seed, RandomStream):
        raise t.refusal(
            "it seeds a generator during every episode, and compiled code draws from one stream; "
            "seed only with the seed given to reset"
        )
    return result(RandomStream)


for _cls, _methods in SUBSTITUTES.items():
    for _name, _function in _methods.items():
        intrinsic(getattr(_cls, _name), pure=False, splits=False)(
            functools.partial(_substituted, _function)
        )
    intrinsic(_cls.seed, pure=False)(lambda t, stream, seed=None: _seeded(lambda _: None, t, seed))  # type: ignore[attr-defined]
for _seeder, _result in SEEDERS.items():
    intrinsic(_seeder, pure=False, seeds=True)(functools.partial(_seeded, _result))
