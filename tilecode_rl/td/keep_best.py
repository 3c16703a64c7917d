"""Keeping the best policy seen during training."""

import math
import sys
from collections.abc import Callable

from tilecode_rl._jit import Floats
from tilecode_rl.cmac import CMAC
from tilecode_rl.td.engine import Engine

LOWEST = -sys.float_info.max  # Finite, so that JSON can hold it.


class Keeper:
    """Scores the weights at fixed counts of steps, and copies them when they are the best yet."""

    def __init__(self, engine: Engine, play: Callable[[CMAC, int], Floats | None]) -> None:
        self._engine, self._play = engine, play
        self.best: CMAC | None = None
        self.score = LOWEST
        self.checked_at = 0

    def due(self) -> tuple[float, float]:
        """A check stays due until it is made, so that an interrupted one is made again."""
        interval = self._engine.settings["keep_best_steps"]
        return -(-max(self._engine.steps, self.checked_at + 1) // interval) * interval, math.inf

    def __call__(self) -> None:
        """Score greedy episodes, or without a simulator the latest training episodes."""
        engine, count = self._engine, self._engine.settings["keep_best_episodes"]
        if engine.steps < self.due()[0]:
            return
        returns = self._play(engine.values, count)
        if returns is None:
            returns = engine.episodes["total_reward"][-count:]
        # The later of two equal policies has had more training, so it wins.
        if len(returns) == count and (score := float(returns.mean())) >= self.score:
            self.keep(engine.values.weights, score)
        self.checked_at = engine.steps

    def rescore(self) -> None:
        """Score the kept policy anew, since the environment may be another one now."""
        if self.best:
            returns = self._play(self.best, self._engine.settings["keep_best_episodes"])
            self.score = LOWEST if returns is None else float(returns.mean())

    def keep(self, weights: Floats, score: float) -> None:
        best = CMAC(self._engine.values.coder, n_outputs=weights.shape[1])
        best.weights[:] = weights
        self.best, self.score = best, score

    def discard(self) -> None:
        self.best, self.score = None, LOWEST
