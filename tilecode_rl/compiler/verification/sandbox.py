"""Run the real environment quietly, and on a generator of our choosing."""

import builtins
import contextlib
import functools
import logging
import threading
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tilecode_rl.compiler.library.global_random import SEEDERS, SUBSTITUTES
from tilecode_rl.compiler.objects import generator_class

# Held while globals are swapped, and while they are being read for a translation.
LOCK = threading.RLock()


class SharedStream:
    """One generator, adapted to each class that an environment may draw from."""

    def __init__(self) -> None:
        self.generator = np.random.default_rng(0)
        self._adapters: dict[type, Any] = {np.random.Generator: self.generator}
        for cls, methods in SUBSTITUTES.items():
            self._adapters[cls] = adapter = type(cls.__name__, (cls,), {})()
            for name, function in {**methods, "seed": _ignore}.items():
                setattr(adapter, name, self._bound(name, function, adapter))

    def __call__(self, cls: Any) -> Any:
        return self._adapters[cls]

    def instead_of(self, thing: Any) -> Any:
        """What stands in for a generator, one of its methods, or a way to make one."""
        if cls := generator_class(thing):
            return self(cls)
        if thing in SEEDERS:
            return lambda seed=None: SEEDERS[thing](self)
        return getattr(self(generator_class(thing.__self__)), thing.__name__)

    def _bound(self, name: str, function: Any, adapter: Any) -> Any:
        def method(_: Any, *arguments: Any, **keywords: Any) -> Any:
            return function(self.generator, *arguments, **keywords)

        method.__name__ = name
        return method.__get__(adapter)


class _InThisThread:
    """Stands in for a global. Other threads still reach the original."""

    def __init__(self, ours: Any, theirs: Any) -> None:
        thread = threading.get_ident()
        self._current = lambda: ours if threading.get_ident() == thread else theirs

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._current()(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._current(), name)

    def __get__(self, instance: Any, cls: Any) -> Any:
        return self if instance is None else functools.partial(self, instance)


@contextlib.contextmanager
def sandbox(
    streams: SharedStream, random_names: Iterable[tuple[dict[str, Any], str]]
) -> Iterator[None]:
    with LOCK, np.errstate(all="ignore"), contextlib.ExitStack() as stack:
        for namespace, name in random_names:
            stack.callback(namespace.__setitem__, name, original := namespace[name])
            namespace[name] = _InThisThread(streams.instead_of(original), original)
        for owner, name in ((builtins, "print"), (warnings, "warn"), (logging.Logger, "handle")):
            stack.callback(setattr, owner, name, original := getattr(owner, name))
            setattr(owner, name, _InThisThread(_ignore, original))
        yield


def _ignore(*arguments: Any, **keywords: Any) -> None:
    pass
