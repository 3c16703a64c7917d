"""One agent in several threads: compiled code must never see another thread's half-done work."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class FairLock:
    """A lock that a waiting thread gets next, though `learn` asks for it again at once."""

    def __init__(self) -> None:
        self._lock, self._queue = threading.RLock(), threading.Lock()
        self._learning = threading.RLock()
        self._owner, self._depth = 0, 0

    def __enter__(self) -> None:
        if self._owner != (me := threading.get_ident()):
            with self._queue:
                self._lock.acquire()
            self._owner = me
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._owner = 0
            self._lock.release()

    @contextlib.contextmanager
    def learning(self) -> Iterator[None]:
        """Refuse a second `learn`, which would wait for as long as the first one takes."""
        if not self._learning.acquire(blocking=False):
            raise ValueError(
                "This agent is learning in another thread. Wait for that call to return, or give "
                "each thread an agent of its own."
            )
        try:
            yield
        finally:
            self._learning.release()


@contextlib.contextmanager
def interrupt_deferred() -> Iterator[None]:
    """Hold signals back, while several things change that must change together."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: list(map(signal.raise_signal, caught)))
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(handler := signal.getsignal(number)):
                stack.callback(signal.signal, number, handler)
                signal.signal(number, lambda number, _: caught.append(number))
        yield
