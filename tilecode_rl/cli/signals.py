"""Ctrl-C and SIGTERM, in the commands that have something to save."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def stop_signals(on_signal: Callable[[], None] | None = None) -> Iterator[list[int]]:
    """Either signal interrupts once, so that a second press cannot cut the save short.

    They are listed too, because a compiler's or an environment's code can swallow the interrupt.
    """
    received: list[int] = []

    def stop(number: int, _frame: Any) -> None:
        received.append(number)
        if on_signal:
            on_signal()
        if len(received) == 1:
            raise KeyboardInterrupt

    with contextlib.ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, stop))
        try:
            yield received
        except (ImportError, RuntimeError, SystemError):  # What extensions make of an interrupt.
            if received:
                raise KeyboardInterrupt from None
            raise
