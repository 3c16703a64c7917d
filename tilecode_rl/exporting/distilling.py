"""Distil a model into a size: search for a design, then correct it on the states that it reaches.

The second part is DAgger (Ross, Gordon and Bagnell, 2011), run for several designs at once.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.exporting.compact import MAX_ROWS
from tilecode_rl.exporting.designs import Design, draw_tilings, fit_axes, unmixed
from tilecode_rl.exporting.fitting import Examples, Teacher
from tilecode_rl.exporting.playing import Testbed, VisitedStates
from tilecode_rl.halving import successive_halving
from tilecode_rl.model.model import Model

_WIDTHS = (0.09, 0.18, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8)
_TERMS = (1, 2, 3, 4, 6)
_SLACK = 8  # bytes
_REDRAWS = 6
_TIME_PRICE = 0.02  # One more term in each of the most tilings must lower the loss by this share.
_BLOCKS = 40  # Neighbouring states are alike, so whole runs of them are held out.
_SCREENING_UPDATES, _UPDATES = 100_000, 400_000
_NEW_STATES = 6_000  # The most that one trial adds to the examples.
# How many designs play in each round, and then how many policies in each round of the final.
_ROUNDS, _FINAL = (8, 6, 4, 4, 3, 3, 2, 2), (8, 3)
_TRIAL_STEPS = {True: 200_000, False: 5_000}  # by whether the environment is compiled


class Distiller:
    """Makes policies of at most `max_bytes`, as `size_of` counts them, that imitate `model`."""

    def __init__(
        self, model: Model, states: Floats, max_bytes: int, size_of: Callable[[Model], int]
    ) -> None:
        self.teacher, self.max_bytes, self.size_of = Teacher(model, states), max_bytes, size_of
        self.examples = self.teacher.label(states)
        self.axes = fit_axes(model, self.examples)
        self._sample = self.examples.states[:: max(len(states) // 4000, 1)]
        self.least_bytes = math.inf  # The size of the smallest design that was too large.

    def distil(self, testbed: Testbed | None) -> Model | None:
        """The best policy found, or `None` if no design fits."""
        designs = self._search()
        if not designs:
            return None
        if testbed is None:
            return self._fit(designs[0], self.examples, 2 * _UPDATES)
        return _final(self._correct(designs, testbed), testbed)

    def _fit(self, design: Design, examples: Examples, n_updates: int) -> Model | None:
        """The design with as many rows as there is room for."""
        axes = self.axes if design.mixed else unmixed(self.axes)
        whole = self.teacher.domain.whole
        tilings = draw_tilings(design, axes, self._sample, whole)
        order = np.random.default_rng(design.seed).integers(len(examples.states), size=n_updates)
        n_rows, n_columns = 2 * design.n_tilings, len(self.teacher.spread)
        few = self.examples.take(slice(None, None, len(self.examples.states) // 200 + 1))
        fit = functools.partial(self.teacher.fit, axes, sloped=design.sloped)
        least = self.size_of(fit(tilings._replace(n_rows=n_rows), few, np.arange(len(few.states))))
        n_rows += (self.max_bytes - least - _SLACK) // n_columns
        # Padding and wider numbers may take a few bytes more.
        while n_rows >= 2 * design.n_tilings:
            student = fit(tilings._replace(n_rows=min(n_rows, MAX_ROWS)), examples, order)
            if (excess := self.size_of(student) - self.max_bytes) <= 0:
                return student
            n_rows = student.tables[0].tilings.n_rows - math.ceil(excess / n_columns) - 1
        self.least_bytes = min(self.least_bytes, max(least + _SLACK, self.max_bytes + 1))
        return None

    def _search(self) -> list[Design]:
        """Designs by rising loss on held-out states, found by changing one setting at a time."""
        numbers = np.arange(len(self.examples.states))
        held_out = numbers * _BLOCKS // len(numbers) % 4 == 0
        train, test = self.examples.take(~held_out), self.examples.take(held_out)
        losses: dict[Design, float] = {}
        most = 2 ** int(np.clip(math.log2(self.max_bytes) / 2 - 2, 2, 6))  # 8 tilings for 1 KB

        def loss(design: Design) -> float:
            if design not in losses:
                student = self._fit(design, train, _SCREENING_UPDATES)
                price = 1 + _TIME_PRICE * design.n_tilings * design.n_terms / most
                losses[design] = price * self.teacher.loss(student, test) if student else math.inf
            return losses[design]

        n_axes = len(self.axes.low) + len(self.axes.mix)
        settings = {
            "sloped": sorted({False, bool(self.teacher.linear.any())}),
            "n_tilings": (most // 4, most // 2, most),
            "width": _WIDTHS,
            "n_terms": sorted({min(count, n_axes) for count in _TERMS}),
        }
        for mixed in (False, True)[: 1 + bool(len(self.axes.mix))]:
            usual, least = Design(most // 2, min(3, n_axes), 0.7, mixed), Design(1, 1, 0.7, mixed)
            best = min(usual, least, key=loss)
            for name, values in [*settings.items()] * 2:
                best = min((best._replace(**{name: value}) for value in values), key=loss)
            for seed in range(1, _REDRAWS):
                loss(best._replace(seed=seed))
        return sorted((d for d in losses if losses[d] < math.inf), key=losses.__getitem__)

    def _correct(self, designs: list[Design], testbed: Testbed) -> list[Model]:
        """Every policy that played, by falling return, or else one that makes no mistake."""
        played: list[tuple[float, Model]] = []
        means: dict[Design, float] = {}
        flawless: list[Model] = []

        def score(running: list[Design], number: int) -> list[float]:
            examples = self.examples
            for design in running:
                if flawless or (student := self._fit(design, examples, _UPDATES)) is None:
                    continue
                visits = testbed.simulate(student, 1000 + number, _TRIAL_STEPS[testbed.compiled])
                played.append((mean := visits.returns.mean(), student))
                means[design] = (mean + means.get(design, mean)) / 2
                reached = self.teacher.label(_states_to_label(visits))
                if not self.teacher.loss(student, reached):
                    flawless.append(student)
                self.examples = self.examples.join(reached)
            return [means.get(design, -math.inf) for design in running]

        successive_halving(designs, _ROUNDS, score)
        # Of equals, the later has learned from more of its own mistakes.
        return flawless or [
            student for _, student in sorted(played, key=lambda pair: pair[0])[::-1]
        ]


def _states_to_label(visits: VisitedStates) -> Floats:
    """Some states from every episode, and as many from the worst, where rare failures are."""
    states, count = visits.states, _NEW_STATES // 2
    returns = np.repeat(visits.returns, visits.lengths)[: len(states)]
    worst = np.argsort(returns, kind="stable")[: min(count, len(states) // 4)]
    return np.vstack([states[:: math.ceil(len(states) / count)], states[worst]])


def _final(students: list[Model], testbed: Testbed) -> Model:
    """Play the best again, on new episodes: the top score of many short trials is partly luck."""
    if len(students) == 1:
        return students[0]
    totals = dict.fromkeys(students, 0.0)

    def score(running: list[Model], number: int) -> list[float]:
        weight = number + 1
        for each in running:
            steps = 2 * weight * _TRIAL_STEPS[testbed.compiled]
            totals[each] += weight * testbed.simulate(each, 2000 + weight, steps).returns.mean()
        return [totals[each] for each in running]

    return successive_halving(students, _FINAL, score)[0]
