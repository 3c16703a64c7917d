"""Successive halving (Karnin, Koren and Somekh, 2013): spend most on the best candidates."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


def successive_halving(
    candidates: Sequence[T], places: Iterable[int], score: Callable[[list[T], int], Iterable[float]]
) -> list[T]:
    """Rank the last round's candidates, best first. A tie goes to the one that was listed first.

    >>> successive_halving("abcd", (3, 2), lambda running, _: [x in "bd" for x in running])
    ['b', 'a']

    Args:
        candidates: The likeliest first, since the first round takes only so many.
        places: How many candidates each round has room for.
        score: Given a round's candidates and its number, how good each looks by now.
    """
    running = list(range(len(candidates)))
    for number, room in enumerate(places):
        running = running[:room]
        scores = score([candidates[i] for i in running], number)
        running = [i for _, i in sorted((-s, i) for s, i in zip(scores, running, strict=True))]
    return [candidates[i] for i in running]
