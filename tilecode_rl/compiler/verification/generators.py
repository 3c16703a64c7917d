"""Refuse an environment whose generators one random stream cannot stand for.

The translation and its checks both draw from a single stream, so no comparison would show this.
"""

import contextlib
import random
from typing import Any

import numpy as np

from tilecode_rl.compiler.frontend.program import Program
from tilecode_rl.compiler.objects import Copier, generator_class, has_plain_fields, plain_fields
from tilecode_rl.compiler.verification.sandbox import SharedStream, sandbox
from tilecode_rl.envs.stepping import seeded_globals

_REFUSED = "Cannot compile this environment, as compiled code draws from one plain random stream: "


def require_independent_generators(env: Any, program: Program) -> None:
    """Look at the generators that the program uses, as they are and after a seeded reset."""
    found = program.analysis
    named = [namespace[name] for namespace, name in found.random_names.values()]
    outside = [getattr(each, "__self__", each) for each in named]
    _check([*_generators_in(env, found.generator_fields), *filter(generator_class, outside)])
    if len(found.generator_fields) > 1:  # Under `if seed is not None`, which is not translated.
        seeded = Copier()(env)
        with seeded_globals(1), sandbox(SharedStream(), ()), contextlib.suppress(TypeError):
            seeded.reset(seed=0)  # It may take no seed.
        _check(_generators_in(seeded, found.generator_fields))


def _generators_in(env: Any, read: set[tuple[type, str]]) -> list[Any]:
    """All that can be reached, but those that lie only in attributes that are never read."""
    copier = Copier(lambda generator: generator)
    copier(env)
    things = [thing for thing, _ in copier.copies.values()]
    fields = [
        (id(value), (type(owner), name) in read)
        for owner in filter(has_plain_fields, things)
        for name, value in plain_fields(owner).items()
    ]
    unread = {key for key, _ in fields} - {key for key, is_read in fields if is_read}
    return [thing for thing in things if generator_class(thing) and id(thing) not in unread]


def _check(generators: list[Any]) -> None:
    sources: dict[Any, Any] = {}
    for generator in generators:
        if type(generator) is not generator_class(generator):
            name = type(generator).__name__
            raise ValueError(f"{_REFUSED}{name} is a generator of its own kind.")
        source = getattr(generator, "bit_generator", generator)
        if sources.setdefault(_sequence(generator), source) is not source:
            raise ValueError(
                f"{_REFUSED}two of its generators have one seed, and so give the same numbers. "
                "If that is not meant, seed them differently."
            )


def _sequence(generator: Any) -> Any:
    """What two generators with one seed share, even if one is some draws ahead."""
    if isinstance(generator, random.Random):
        return generator.getstate()[1][:-1]
    is_legacy = isinstance(generator, np.random.RandomState)
    state = (generator.get_state(False) if is_legacy else generator.bit_generator.state)["state"]
    return tuple(np.ravel(state.get("inc", state.get("key", state.get("state")))).tolist())
