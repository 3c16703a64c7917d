"""Make a model fit a size, and judge whether what is left is of use."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tilecode_rl._checks import significant
from tilecode_rl._numba.jit import Floats
from tilecode_rl.exporting.compact import Compact
from tilecode_rl.exporting.distilling import Distiller
from tilecode_rl.exporting.interface import LINEAR, agreement
from tilecode_rl.exporting.lookup import Lookup
from tilecode_rl.exporting.packing import quantised, without_empty_rows
from tilecode_rl.exporting.playing import Player
from tilecode_rl.exporting.probes import familiar

SizeOf = Callable[[Lookup | Compact], int]

_STATES = 30_000  # to learn from
_TEST_STATES = 5_000
_SCORED_EPISODES, _SCORED_STEPS = 100, 50_000  # Scoring stops at whichever comes first.
_RANDOM_STEPS = 3_000
_SCORING_SEED, _LEARNING_SEED = 0, 999
_NEARLY_SAME = 0.99  # Quantised weights must agree this well. A policy that does is of use.
_MOST_LOST = 0.2  # of what the model gains over random actions, or over one fixed output


class Shrunk(NamedTuple):
    form: Lookup | Compact
    method: str
    agreement: float
    returns_before: Floats | None
    returns_after: Floats | None


def shrink(
    model: Any,
    whole: Lookup,
    exact: Lookup,
    max_bytes: float,
    size_of: SizeOf,
    player: Player | None,
) -> Shrunk:
    """The closest form that fits. `whole` has the model's own weights, and `exact` its answers."""
    rng, before = np.random.default_rng(0), None
    if player:
        before, _, tests = player.play(model, _SCORING_SEED, _SCORED_STEPS, _SCORED_EPISODES)
    else:
        tests = familiar(whole, _TEST_STATES, rng)
    tests = whole.interface.domain.nearest(tests)
    wanted = whole.outputs(tests)

    def judged(form: Lookup | Compact, method: str) -> Shrunk:
        share, after = agreement(whole.heads, wanted, form.outputs(tests)), before
        if player and before is not None and method != "exact":
            after = player.play(form, _SCORING_SEED, 4 * _SCORED_STEPS, len(before)).returns
        return Shrunk(form, method, share, before, after)

    for form in (exact, without_empty_rows(exact, 1.0)):
        if size_of(form) <= max_bytes:
            return judged(form, "exact")
    if whole.interface.mask_size:
        raise ValueError(
            f"An agent with action masks cannot be shrunk below its {size_of(form):,} bytes of "
            "visited rows. Nothing was written. Raise max_bytes (--max-bytes), or use fewer tiles."
        )
    if player:
        states = player.play(model, _LEARNING_SEED, _STATES).states
    else:
        states = familiar(whole, _STATES, rng)
    states = whole.interface.domain.nearest(states)
    for form in quantised(whole, states, _NEARLY_SAME):
        if size_of(form) <= max_bytes:
            result = judged(form, "quantised")
            if not _fault(result, wanted, player):
                return result
    distiller = Distiller(whole, states, int(max_bytes), size_of)
    if (student := distiller.distil(player)) is None:
        fault = f"the smallest policy takes {distiller.least_bytes:,}"
    elif not (fault := _fault(result := judged(student, "distilled"), wanted, player)):
        return result
    raise ValueError(
        f"Nothing useful fits in {max_bytes:,} bytes: {fault}. Nothing was written. Raise "
        f"max_bytes (--max-bytes); the whole model takes {size_of(exact):,}."
    )


def _fault(result: Shrunk, wanted: Floats, player: Player | None) -> str:
    """Why a result is of no use, or nothing."""
    before, after = result.returns_before, result.returns_after
    if player is None or before is None or after is None:
        continuous = any(head.kind == LINEAR for head in result.form.heads)
        _, counts = np.unique(wanted, axis=0, return_counts=True)
        fixed = 0.0 if continuous else counts.max() / len(wanted)
        if result.agreement >= min(1 - _MOST_LOST * (1 - fixed), _NEARLY_SAME):
            return ""
        return f"the best that does has an agreement of {result.agreement:.2f} with the model"
    lost = before.mean() - after.mean()
    if lost <= 2 * math.sqrt(2 * before.var() / len(before)):
        return ""
    gained = before.mean() - player.play_at_random(_SCORING_SEED, _RANDOM_STEPS).returns.mean()
    # Random actions can be so costly that a far worse controller would keep most of the gain.
    if lost <= min(_MOST_LOST * gained, max(abs(before.mean()), before.std())):
        return ""
    return (
        f"the best that does has a mean return of {significant(after.mean())}, against the "
        f"model's {significant(before.mean())}"
    )
