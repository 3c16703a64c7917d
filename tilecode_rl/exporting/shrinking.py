"""Make a model fit a size, and judge whether what is left is of use."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tilecode_rl._checks import significant
from tilecode_rl._numba.jit import Floats
from tilecode_rl.envs.policies import RandomPolicy
from tilecode_rl.exporting.distilling import Distiller
from tilecode_rl.exporting.interface import Interface
from tilecode_rl.exporting.packing import (
    agreement,
    faithful,
    is_continuous,
    memories,
    quantised,
    without_empty_rows,
)
from tilecode_rl.exporting.playing import Testbed
from tilecode_rl.exporting.probes import Prober
from tilecode_rl.model.model import Model

_STATES = 30_000  # to learn from
_PROBES = 5_000  # of each kind
_SCORED_EPISODES, _SCORED_STEPS = 100, 50_000  # Scoring stops at whichever comes first,
_FEWEST_SCORED = 2  # but a mean needs two episodes to have an error.
_RANDOM_STEPS = 3_000
_SCORING_SEED, _LEARNING_SEED = 0, 999
_NEARLY_SAME = 0.99  # Quantised weights must agree this well. A policy that does is of use.
_MOST_LOST = 0.2  # of what the model gains over random actions, or over one fixed output


class ScoredForm(NamedTuple):
    """A form of the model, and how its file would do. See `ExportReport`."""

    form: Model
    method: str
    agreement: float
    returns_before: Floats | None
    returns_after: Floats | None
    worst_gap: float


class Shrinker:
    """Finds the closest form of its owner's model that fits a size."""

    def __init__(self, model: Model, interface: Interface, size_of: Callable[[Model], int]) -> None:
        self._model, self._interface, self._size_of = model, interface, size_of
        self._prober = prober = Prober(model, np.random.default_rng(0))
        scattered, familiar = prober.scattered(_PROBES), prober.familiar(_PROBES)
        self.exact = faithful(model, np.vstack([scattered, familiar]))
        self._tests = prober.unrounded(familiar)
        self._testbed: Testbed | None = None
        self._before: Floats | None = None

    def score_in(self, testbed: Testbed, owner: Any) -> None:
        """From now on, judge forms by their returns, and in the states that the owner meets."""
        counts = {"n_episodes": _SCORED_EPISODES, "min_episodes": _FEWEST_SCORED}
        self._before, _, self._tests = testbed.play(owner, _SCORING_SEED, _SCORED_STEPS, **counts)
        self._testbed = testbed

    def shrink(self, max_bytes: int) -> ScoredForm:
        model, size_of, testbed = self._model, self._size_of, self._testbed
        sizes = []
        for form in (self.exact, without_empty_rows(self.exact, 1.0)):
            sizes.append(size_of(form))
            if sizes[-1] <= max_bytes:
                return self._exactly(form)
        if testbed:
            states = testbed.play(model, _LEARNING_SEED, _STATES).states
        else:
            states = self._prober.familiar(_STATES)
        states = self._interface.domain.nearest(states)
        # Agreement is measured with no mask, so it says little of choices that a mask forces.
        for form in () if model.uses_action_masks else quantised(model, states, _NEARLY_SAME):
            if (size := size_of(form)) > max_bytes:
                sizes.append(size)
            elif not self._fault(result := self._judge(form, "quantised")):
                return result
        if model.uses_action_masks or model.state_size:
            raise ValueError(
                f"An agent with {'action masks' if model.uses_action_masks else 'memory'} cannot "
                f"be shrunk below about {min(sizes):,} bytes. Nothing was written. Raise "
                "max_bytes (--max-bytes), or use fewer tiles."
            )
        distiller = Distiller(model, states, max_bytes, size_of)
        if (student := distiller.distil(testbed)) is None:
            fault = f"the smallest policy takes {distiller.least_bytes:,}"
        elif fault := self._fault(result := self._judge(student, "distilled")):
            fault = f"the best that does has {fault}"
        else:
            return result
        raise ValueError(
            f"Nothing useful fits in {max_bytes:,} bytes: {fault}. Nothing was written. Raise "
            f"max_bytes (--max-bytes); the whole model takes {size_of(self.exact):,}."
        )

    def _exactly(self, form: Model) -> ScoredForm:
        result = self._judge(form, "exact")
        if result.agreement < _NEARLY_SAME and (fault := self._fault(result)):
            raise ValueError(
                f"The file would take 32-bit floats, too coarse for this model: it has {fault}. "
                "Nothing was written. Subtract each observation's large offset, and train again."
            )
        return result

    def _judge(self, form: Model, method: str) -> ScoredForm:
        states, after = memories(self._model, self._tests), None
        wanted = self._model.outputs(self._tests, states)
        found = form.outputs(self._interface.received(self._tests), states)
        if self._testbed and self._before is not None:
            count = len(self._before)  # Leaving out long episodes would flatter or wrong it.
            after = self._testbed.play(form, _SCORING_SEED, None, n_episodes=count).returns
        share = agreement(form, wanted, found)
        if affine := self._interface.conversions.action:
            wanted, found = affine.apply(wanted), affine.apply(found)
        return ScoredForm(
            form, method, share, self._before, after, float(np.abs(wanted - found).max())
        )

    def _fault(self, result: ScoredForm) -> str:
        """Why a result is of no use, or nothing."""
        before, after = result.returns_before, result.returns_after
        if self._testbed is None or before is None or after is None:
            _, counts = np.unique(self._model.outputs(self._tests), axis=0, return_counts=True)
            fixed = 0.0 if is_continuous(result.form) else counts.max() / len(self._tests)
            if result.agreement >= min(1 - _MOST_LOST * (1 - fixed), _NEARLY_SAME):
                return ""
            return f"an agreement of {result.agreement:.2f} with the model"
        lost = before.mean() - after.mean()
        if lost <= 2 * math.sqrt(2 * before.var() / len(before)):
            return ""
        random = RandomPolicy(self._testbed.env.action_space, _SCORING_SEED)
        floor = self._testbed.play(random, _SCORING_SEED, _RANDOM_STEPS).returns.mean()
        # Random actions can be so costly that a far worse controller would keep most of the gain.
        if lost <= min(_MOST_LOST * (before.mean() - floor), max(abs(before.mean()), before.std())):
            return ""
        return (
            f"a mean return of {significant(after.mean())}, against the model's "
            f"{significant(before.mean())}"
        )
