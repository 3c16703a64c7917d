"""How far each tiling is shifted along each axis."""

import functools
import itertools
import math

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints

SCHEMES = ("asymmetric", "uniform", "spread")
_EXHAUSTIVE_WORK = 2_000_000
_GREEDY_WORK = 2**32


def scheme_offsets(scheme: str, n_tilings: int, n_axes: int) -> Floats:
    """Fractions of a tile, (tiling, axis): tiling t is displaced t times by a fixed vector."""
    steps = np.array(displacement(scheme, n_tilings, n_axes), dtype=np.int64)
    return np.outer(np.arange(n_tilings), steps) % n_tilings / n_tilings


@functools.lru_cache(maxsize=256)
def displacement(scheme: str, n_tilings: int, n_axes: int) -> tuple[int, ...]:
    """The vector, in n-ths of a tile. Its entries are coprime with n, so no offset repeats."""
    if scheme == "uniform" or n_tilings <= 2 or n_axes <= 1:
        return (1,) * n_axes
    if scheme == "spread":
        return _spread(n_tilings, n_axes)
    odd = (step for step in itertools.count(1, 2) if math.gcd(step, n_tilings) == 1)
    return tuple(itertools.islice(odd, n_axes))


def _spread(n: int, n_axes: int) -> tuple[int, ...]:
    """Parks and Militzer's criterion: keep the nearest two tile centres far apart."""
    if n_axes * n * n > _GREEDY_WORK or n > 4096:
        raise ValueError(
            f"offsets='spread' cannot search {n:,} tilings of {n_axes} dimensions. "
            "Use fewer tilings, or offsets='asymmetric'."
        )
    steps = np.array([step for step in range(1, n // 2 + 1) if math.gcd(step, n) == 1])
    shifts = np.outer(steps, np.arange(1, n)) % n
    squares = np.minimum(shifts, n - shifts) ** 2  # (step, tiling): its part of a distance
    count = math.comb(len(steps) + n_axes - 2, n_axes - 1)
    search = _exhaustive if count * n * n_axes <= _EXHAUSTIVE_WORK else _greedy
    return tuple(steps[search(squares, n, n_axes)].tolist())


def _exhaustive(squares: Ints, n: int, n_axes: int) -> list[int]:
    others = itertools.combinations_with_replacement(range(len(squares)), n_axes - 1)
    choices = np.array([(0, *choice) for choice in others])
    nearest = np.minimum(squares[choices].sum(axis=1).min(axis=1), n * n)
    return choices[nearest.argmax()].tolist()


def _greedy(squares: Ints, n: int, n_axes: int) -> list[int]:
    chosen, distances = [0], squares[0]
    for _ in range(n_axes - 1):
        chosen.append(int((distances + squares).min(axis=1).argmax()))
        distances = distances + squares[chosen[-1]]
    return chosen
