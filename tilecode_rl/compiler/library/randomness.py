"""A `Generator`, draw for draw: NumPy's own C functions run on the training loop's generator."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.random import Generator

from tilecode_rl.compiler.backend.ir import F64, I64, POINTER
from tilecode_rl.compiler.library.python import refuse
from tilecode_rl.compiler.library.shapes import flat
from tilecode_rl.compiler.operations.registry import implements, impure, intrinsic
from tilecode_rl.compiler.values.operands import to_f64, to_i64
from tilecode_rl.compiler.values.symbolic import Number, Unknown, Value, kinds_of
from tilecode_rl.compiler.values.tracer import Tracer

_LETTERS = {"d": F64, "i": I64, "b": "i8", "p": POINTER}


@intrinsic(pure=False)
def _draw(t: Tracer, name: str, signature: str, *numbers: Value) -> Value:
    """Call NumPy's `random_<name>`. The signature has a letter for the result and each argument."""
    t.require_certainty()
    if t.effects_barrier:
        raise t.refusal(t.effects_barrier[1])
    arguments: list[Any] = [(POINTER, t.code.arguments["generator"])]
    for letter, x in zip(signature[1:], numbers, strict=True):
        if letter == "p":  # Room in which a binomial keeps what it has worked out.
            t.code.copy(None, room := t.allocate(32), 32)
            arguments.append((POINTER, room))
        elif not kinds_of(x):
            raise t.refusal(x if isinstance(x, Unknown) else "a draw's parameter is not a number")
        else:
            arguments.append((_LETTERS[letter], to_f64(t, x) if letter == "d" else to_i64(t, x)))
    result = t.code.call(_LETTERS[signature[0]], f"random_{name}", *arguments, pure=False)
    return Number(result, (float if signature[0] == "d" else int,))


def _sample(draw: Any, size: Any, dtype: Any, *parameters: Any) -> Any:
    """`draw(*parameters)`, once or for each element."""
    shape = np.broadcast_shapes(*[np.shape(x) for x in parameters]) if size is None else size
    if size is None and not shape:
        return draw(*[x[()] if isinstance(x, np.ndarray) else x for x in parameters])
    result = np.empty(shape, dtype)
    spread, cells = [flat(np.broadcast_to(x, result.shape)) for x in parameters], flat(result)
    for k in range(result.size):
        cells[k] = draw(*[x[k] for x in spread])
    return result


def _register(name: str, signature: str, defaults: dict[str, Any], valid: Any) -> None:
    """A distribution that is one call of NumPy's. `...` marks a parameter with no default."""

    def draw(*parameters: Any) -> Any:
        if not valid(*parameters):
            raise ValueError("a parameter of the distribution is out of range")
        return _draw(name, signature, *parameters)

    @intrinsic(getattr(Generator, name), pure=False, splits=False)
    def method(t: Tracer, rng: Value, *arguments: Value, **keywords: Value) -> Value:
        positional = dict(zip([*defaults, "size"], arguments, strict=False))
        given = {**defaults, "size": None, **positional, **keywords}
        if len(given) > len(defaults) + 1 or any(x is ... for x in given.values()):
            raise t.refusal(f"{name} is not modelled with these arguments")
        dtype = float if signature[0] == "d" else int
        return t.call(_sample, draw, given.pop("size"), dtype, *given.values())


_register("normal", "ddd", {"loc": 0.0, "scale": 1.0}, lambda loc, scale: not scale < 0)
_register("lognormal", "ddd", {"mean": 0.0, "sigma": 1.0}, lambda mean, sigma: not sigma < 0)
_register("laplace", "ddd", {"loc": 0.0, "scale": 1.0}, lambda loc, scale: not scale < 0)
_register("logistic", "ddd", {"loc": 0.0, "scale": 1.0}, lambda loc, scale: not scale < 0)
_register("gumbel", "ddd", {"loc": 0.0, "scale": 1.0}, lambda loc, scale: not scale < 0)
_register("vonmises", "ddd", {"mu": ..., "kappa": ...}, lambda mu, kappa: not kappa < 0)
_register("exponential", "dd", {"scale": 1.0}, lambda scale: not scale < 0)
_register("rayleigh", "dd", {"scale": 1.0}, lambda scale: not scale < 0)
_register("gamma", "ddd", {"shape": ..., "scale": 1.0}, lambda k, scale: k >= 0 and scale >= 0)
_register("beta", "ddd", {"a": ..., "b": ...}, lambda a, b: a > 0 and b > 0)
_register("weibull", "dd", {"a": ...}, lambda a: a >= 0)
_register("pareto", "dd", {"a": ...}, lambda a: a > 0)
_register("chisquare", "dd", {"df": ...}, lambda df: df > 0)
_register("standard_t", "dd", {"df": ...}, lambda df: df > 0)
_register("standard_normal", "d", {}, lambda: True)
_register("poisson", "id", {"lam": 1.0}, lambda lam: 0 <= lam < 9e18)
_register("geometric", "id", {"p": ...}, lambda p: 0 < p <= 1)
_register(
    "triangular",
    "dddd",
    {"left": ..., "mode": ..., "right": ...},
    lambda a, b, c: a <= b <= c and a < c,
)


@impure(Generator.random)
def _random(rng: Any, size: Any = None) -> Any:
    return _sample(lambda: _draw("standard_uniform", "d"), size, float)


@impure(Generator.uniform)
def _uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    def draw(low: Any, high: Any) -> Any:
        if not 0 <= float(high) - float(low) < math.inf:
            raise ValueError("high - low is negative or not finite")
        return _draw("uniform", "ddd", low, float(high) - float(low))

    return _sample(draw, size, float, low, high)


@impure(Generator.binomial)
def _binomial(rng: Any, n: Any, p: Any, size: Any = None) -> Any:
    def draw(n: Any, p: Any) -> Any:
        if n < 0 or not 0 <= p <= 1:
            raise ValueError("n < 0, or p is not between 0 and 1")
        return _draw("binomial", "idip", p, int(n), None)

    return _sample(draw, size, int, n, p)


def _up_to(most: Any) -> Any:
    return _draw("bounded_uint64", "iiiib", 0, most, 0, 0)


@impure(Generator.integers)
def _integers(
    rng: Any,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = np.int64,
    endpoint: Any = False,
) -> Any:
    if np.dtype(dtype).itemsize < 4:
        refuse("drawing integers narrower than 32 bits is not modelled; draw them, then use astype")

    def draw(low: Any, high: Any) -> Any:
        most = int(high) - int(low) - (not endpoint)
        if most < 0:
            raise ValueError("low >= high")
        return (int if dtype is int else np.dtype(dtype).type)(int(low) + _up_to(most))

    return _sample(draw, size, dtype, *((0, low) if high is None else (low, high)))


@impure(Generator.dirichlet)
def _dirichlet(rng: Any, alpha: Any) -> Any:
    if np.max(alpha) < 0.1:
        raise NotImplementedError("a Dirichlet draw with so small an alpha is not modelled")
    parts = rng.gamma(np.asarray(alpha, float))
    return parts * (1.0 / sum(parts))


@impure(Generator.multinomial)
def _multinomial(rng: Any, n: Any, pvals: Any) -> Any:
    counts, rest = np.zeros(len(pvals), int), 1.0
    for k in range(len(pvals) - 1):
        counts[k] = rng.binomial(n, min(float(pvals[k]) / rest, 1.0)) if n > 0 else 0
        n, rest = n - counts[k], rest - float(pvals[k])
    counts[-1] = n
    return counts


def _swap(x: Any, i: Any, j: Any) -> None:
    x[i], x[j] = (x[j].copy(), x[i].copy()) if isinstance(x, np.ndarray) else (x[j], x[i])


@impure(Generator.shuffle)
def _shuffle(rng: Any, x: Any) -> None:
    for i in range(len(x) - 1, 0, -1):
        _swap(x, i, _draw("interval", "ii", i))


@impure(Generator.permutation)
def _permutation(rng: Any, x: Any) -> Any:
    result = np.arange(x) if isinstance(x, int | np.integer) else np.array(x)
    rng.shuffle(result)
    return result


@impure(Generator.choice)
def _choice(rng: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    is_count = isinstance(a, int | np.integer)
    count = a if is_count else len(a)
    if p is not None:
        if not replace and size not in (None, 1):
            refuse("a weighted choice without replacement is not modelled")
        p = np.asarray(p)
        slack, cdf = 3.4e-4 if p.dtype == np.float32 else 1.4e-8, np.cumsum(p.astype(float))
        if len(p) != count or np.any(p < 0) or not abs(cdf[-1] - 1.0) <= slack:
            raise ValueError("the probabilities do not fit, are negative or do not sum to 1")
        index = np.searchsorted(cdf / cdf[-1], rng.random(size), "right")
    elif replace or size is None:
        index = rng.integers(0, count, size)
    else:
        index = _distinct(count, np.empty(size, int))
    if is_count:
        return int(index) if size is None else index
    if isinstance(a, np.ndarray) or (
        size is None and not isinstance(a[0], int | float | np.generic | list | tuple)
    ):
        return a[index]
    if size is None and (isinstance(a, range) or len(a) > 32):
        return np.asarray(a[index])[()]
    return np.asarray(a)[index]


def _distinct(count: Any, result: Any) -> Any:
    """Floyd's algorithm, then a shuffle."""
    index, size = flat(result), result.size
    if size > count:
        raise ValueError("cannot take a larger sample than the population")
    index[:] = -1
    for k in range(size):
        drawn = _up_to(count - size + k)
        index[k] = count - size + k if drawn in index else drawn
    for i in range(size - 1, 0, -1):
        _swap(index, i, _up_to(i))
    return result


@impure(spaces.Box.sample)
def _sample_box(space: Any) -> Any:
    if not (space.dtype.kind == "f" and np.all(space.bounded_below & space.bounded_above)):
        refuse("sampling an unbounded or whole-number Box is not modelled")
    return space.np_random.uniform(space.low, space.high, space.shape).astype(space.dtype)


@implements(spaces.Box.contains, fresh=False)
def _box_contains(space: Any, x: Any) -> Any:
    x = x if isinstance(x, np.ndarray) else np.asarray(x, space.dtype)
    fits = np.can_cast(x.dtype, space.dtype) and x.shape == space.shape
    return bool(fits and np.all(x >= space.low) and np.all(x <= space.high))
