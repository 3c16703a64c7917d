"""Distil a model into a size: search for a design, then correct it on the states that it reaches.

The second part is DAgger (Ross, Gordon and Bagnell, 2011), run for several designs at once.
"""

import math
from collections.abc import Callable

import numpy as np

from tilecode_rl._jit import Floats
from tilecode_rl.exporting.compact import MAX_ROWS, Compact
from tilecode_rl.exporting.designs import Design, draw_tilings, fit_axes, unmixed
from tilecode_rl.exporting.fitting import Examples, Teacher
from tilecode_rl.exporting.interface import LINEAR
from tilecode_rl.exporting.lookup import Lookup
from tilecode_rl.exporting.playing import Episodes, Player

_WIDTHS = (0.09, 0.18, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8)
_TERMS = (1, 2, 3, 4, 6)
_REDRAWS = 6
_BLOCKS = 40  # Neighbouring states are alike, so whole runs of them are held out.
_SCREENING_UPDATES, _UPDATES = 100_000, 400_000
_NEW_STATES = 6_000  # The most that one trial adds to the examples.
# How many designs play in each round, and then how many policies in each round of the final.
_FIELDS, _FINAL = (8, 6, 4, 4, 3, 3, 2, 2), (8, 3)
_TRIAL_STEPS = {True: 200_000, False: 5_000}  # by whether the environment is compiled


class Distiller:
    """Makes policies of at most `max_bytes`, as `size_of` counts them, that imitate `model`."""

    def __init__(
        self, model: Lookup, states: Floats, max_bytes: int, size_of: Callable[[Compact], int]
    ) -> None:
        self.teacher, self.max_bytes, self.size_of = Teacher(model, states), max_bytes, size_of
        self.examples = self.teacher.label(states)
        self.axes = fit_axes(model, self.examples)
        self._sample = self.examples.states[:: max(len(states) // 4000, 1)]
        # Room for padding, and for the scales of continuous outputs, which fitting sets.
        self._slack = 8 + sum(12 + 4 * h.n_columns for h in self.teacher.heads if h.kind == LINEAR)
        self.least_bytes = math.inf  # The size of the smallest design that was too large.

    def distil(self, player: Player | None) -> Compact | None:
        """The best policy found, or `None` if no design fits."""
        designs = self._search()
        if not designs:
            return None
        if player is None:
            return self._fit(designs[0], self.examples, 2 * _UPDATES)
        return _final(self._correct(designs, player), player)

    def _fit(self, design: Design, examples: Examples, n_updates: int) -> Compact | None:
        """The design with as many rows as there is room for."""
        axes = self.axes if design.mixed else unmixed(self.axes)
        whole = self.teacher.model.interface.domain.whole
        tilings = draw_tilings(design, axes, self._sample, whole)
        n_rows, n_columns = 2 * design.n_tilings, len(self.teacher.spread)
        smallest = self.teacher.fit(axes, tilings._replace(n_rows=n_rows), examples.take([0]), 1, 0)
        spare = self.max_bytes - self.size_of(smallest) - self._slack
        if spare < 0:
            self.least_bytes = min(self.least_bytes, self.max_bytes - spare)
            return None
        tilings = tilings._replace(n_rows=min(n_rows + spare // n_columns, MAX_ROWS))
        return self.teacher.fit(axes, tilings, examples, n_updates, design.seed)

    def _search(self) -> list[Design]:
        """Designs by rising loss on held-out states, found by changing one setting at a time."""
        numbers = np.arange(len(self.examples.states))
        held = numbers * _BLOCKS // len(numbers) % 4 == 0
        train, test = self.examples.take(~held), self.examples.take(held)
        losses: dict[Design, float] = {}

        def loss(design: Design) -> float:
            if design not in losses:
                student = self._fit(design, train, _SCREENING_UPDATES)
                losses[design] = self.teacher.loss(student, test) if student else math.inf
            return losses[design]

        # More tilings cost time as well as bytes.
        most = 2 ** int(np.clip(math.log2(self.max_bytes) / 2 - 2, 2, 6))
        n_axes = len(self.axes.low) + len(self.axes.mix)
        settings = {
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

    def _correct(self, designs: list[Design], player: Player) -> list[Compact]:
        """Every policy that played, by falling return."""
        played: list[tuple[float, Compact]] = []
        means: dict[Design, float] = {}
        for seed, size in enumerate(_FIELDS, start=1000):
            examples = self.examples
            for design in designs[:size]:
                student = self._fit(design, examples, _UPDATES)
                assert student is not None
                episodes = player.practise(student, seed, _TRIAL_STEPS[player.compiled])
                mean = episodes.returns.mean()
                played.append((mean, student))
                means[design] = (mean + means.get(design, mean)) / 2
                self.examples = self.examples.join(self.teacher.label(_instructive(episodes)))
            designs = sorted(designs[:size], key=lambda design: -means[design])
        # Of equals, the later has learned from more of its own mistakes.
        return [student for _, student in sorted(played, key=lambda pair: pair[0])[::-1]]


def _instructive(episodes: Episodes) -> Floats:
    """Some states from every episode, and as many from the worst, where rare failures are."""
    states, count = episodes.states, _NEW_STATES // 2
    returns = np.repeat(episodes.returns, episodes.lengths)[: len(states)]
    worst = np.argsort(returns, kind="stable")[: min(count, len(states) // 4)]
    return np.vstack([states[:: math.ceil(len(states) / count)], states[worst]])


def _final(field: list[Compact], player: Player) -> Compact:
    """Play the best again, on new episodes: the top score of many short trials is partly luck."""
    totals = np.zeros(len(field))
    running = list(range(len(field)))
    for stage, size in enumerate(_FINAL, start=1):
        steps = 2 * stage * _TRIAL_STEPS[player.compiled]
        for i in running[:size]:
            totals[i] += stage * player.practise(field[i], 2000 + stage, steps).returns.mean()
        running = sorted(running[:size], key=lambda i: -totals[i])
    return field[running[0]]
