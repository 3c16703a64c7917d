"""Let threads share an estimator: any number may predict, or one may learn."""

import contextlib
import threading
import weakref
from collections.abc import Iterator


class ReadWriteLock:
    """Kernels release the GIL and check no bounds, so a table must not grow while it is read."""

    def __init__(self) -> None:
        self._gate = threading.RLock()  # A waiting writer holds it, so readers cannot starve it.
        self._idle = threading.Condition()
        self._n_readers = 0

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Keep writers out. Do not nest it."""
        with self._gate, self._idle:
            self._n_readers += 1
        try:
            yield
        finally:
            with self._idle:
                self._n_readers -= 1
                self._idle.notify_all()

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Keep every other thread out."""
        with self._gate:
            with self._idle:
                self._idle.wait_for(lambda: not self._n_readers)
            yield


# scikit-learn copies and compares an estimator's attributes, so its lock is kept apart.
_LOCKS: dict[int, ReadWriteLock] = {}


def lock_of(model: object) -> ReadWriteLock:
    """The lock that belongs to this object for as long as it lives."""
    if id(model) not in _LOCKS:
        _LOCKS.setdefault(id(model), ReadWriteLock())
        weakref.finalize(model, _LOCKS.pop, id(model), None)
    return _LOCKS[id(model)]
