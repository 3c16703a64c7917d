"""A limit on the time that a translation may take."""

import contextlib
import math
import time
from collections.abc import Iterator
from contextvars import ContextVar

_DEADLINE = ContextVar("deadline", default=math.inf)


@contextlib.contextmanager
def translating_within(seconds: float) -> Iterator[None]:
    """A translation that takes longer raises TimeoutError."""
    token = _DEADLINE.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def check_deadline() -> None:
    if time.monotonic() > _DEADLINE.get():
        raise TimeoutError("translating it would take too much of the time; allow more seconds")
