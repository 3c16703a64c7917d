"""Choose a tiling: shortlist by agreement on held-out episodes, then let rollouts decide."""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.cloning.fitting import LevelTable, Pairs, fit_table
from tilecode_rl.cloning.inputs import N_DEPTHS, Resolutions, tile_width
from tilecode_rl.cloning.levels import Levels, least_visited, level_depths
from tilecode_rl.data.episodes import Array
from tilecode_rl.data.pairing import Demonstrations
from tilecode_rl.envs.binding import EnvBinding
from tilecode_rl.halving import successive_halving

Key = tuple[Resolutions, int]  # a candidate: its inputs, and its depth

SAMPLE = 100_000  # Candidates learn at most this many pairs. The winner learns all.
_MAX_CANDIDATE_BYTES = 96 * 2**20
_FOLDS = 5
_BLOCKS = 20
_PLATEAU = 0.015
_LEAST_ANSWERED = 0.2
_FEWEST_DEPTHS = 8  # Held-out pairs say little when there are few, so these are always tried.
# How many candidates play in each round, and how many times `trial_episodes`.
ROUNDS = ((10, 1), (5, 2), (3, 6))


def sample(rows: Array, rng: np.random.Generator, share: float = 1.0) -> Array:
    size = int(share * SAMPLE)
    return rows if len(rows) <= size else np.sort(rng.choice(rows, size, replace=False))


def hold_out(demos: Demonstrations, rng: np.random.Generator) -> tuple[Array, Array]:
    """Rows to fit and rows to test. Whole episodes are held out, or with few, runs of steps."""
    if demos.episode_starts is not None and demos.episode_starts.sum() >= _FOLDS:
        firsts = np.flatnonzero(demos.episode_starts)
    else:
        firsts = np.unique(np.arange(_BLOCKS) * len(demos) // _BLOCKS)
    lengths = np.diff(firsts, append=len(demos))
    held_out = np.repeat(rng.permutation(len(firsts)) % _FOLDS == 0, lengths)
    return sample(np.flatnonzero(~held_out), rng), sample(np.flatnonzero(held_out), rng, 0.25)


class Fitter:
    """Fits candidates to one set of pairs. They share the tables that they fall back to."""

    def __init__(self, pairs: Pairs, seed: int, max_bytes: float = math.inf) -> None:
        self._pairs, self._seed, self._max_bytes = pairs, seed, max_bytes
        self._tables: dict[Key, LevelTable] = {}

    def levels(self, resolutions: Resolutions, depth: int) -> Levels:
        depths = level_depths(depth)
        for each in depths:
            if (resolutions, each) not in self._tables:
                limit = self._max_bytes if each else math.inf
                self._tables[resolutions, each] = fit_table(
                    resolutions, each, self._pairs, self._seed, limit
                )
        tables = [self._tables[resolutions, each] for each in depths]
        return Levels(resolutions.inputs, tables, [tile_width(each) for each in depths])


def screen(
    resolutions: Resolutions, pairs: Pairs, held_out: Array, binding: EnvBinding, seed: int
) -> Iterator[tuple[Key, float]]:
    """Each depth's agreement, until the tiles are too fine to be of use or to fit in memory."""
    observations, (values, choices), rows = pairs
    # The winner's tables grow again when it learns the pairs that the sample left out.
    max_bytes = _MAX_CANDIDATE_BYTES * min(1.0, math.sqrt(SAMPLE / len(observations)))
    fitter, n_states = Fitter(pairs, seed, max_bytes), len(np.unique(observations[rows], axis=0))
    points, truth = observations[held_out], values[held_out]
    for depth in range(N_DEPTHS):
        levels = fitter.levels(resolutions, depth)
        table = levels.tables[0]
        if depth and table.nbytes > max_bytes:
            return
        outputs = levels.as_model(binding, choices).sums(points)
        if choices is not None:
            yield (resolutions, depth), float(np.mean(outputs.argmax(axis=1) == truth))
        else:
            variance = float(truth.var(axis=0, dtype=np.float64).sum()) or 1.0
            error = float(((outputs - truth) ** 2).mean(axis=0).sum())
            yield (resolutions, depth), 1 - error / variance
        answered = (table.read(resolutions.inputs.apply(points))[1] >= least_visited(table)).mean()
        all_apart = table.n_visited == n_states * table.coder.n_active
        if all_apart or (answered < _LEAST_ANSWERED and depth >= _FEWEST_DEPTHS):
            return


def shortlist(agreement: Mapping[Key, float]) -> list[Key]:
    """Five depths for each set of inputs, by falling agreement.

    They are the best, its neighbours, and the coarsest and finest that agree nearly as well:
    return varies widely along that plateau.
    """
    ranked = sorted(agreement, key=lambda key: -agreement[key])
    wanted = set()
    for resolutions, best in dict(reversed(ranked)).items():
        enough = agreement[resolutions, best] - _PLATEAU
        close = [key[1] for key in ranked if key[0] is resolutions and agreement[key] >= enough]
        depths = min(best - 2, *close), best - 1, best, best + 1, max(best + 2, *close)
        wanted |= {(resolutions, depth) for depth in depths}
    return [key for key in ranked if key in wanted]


def race(
    candidates: list[Key], play: Callable[[Key, int, int], Floats], trial_episodes: int
) -> tuple[Key, dict[Key, Floats]]:
    """Drop the worse candidates round by round. A tie goes to the one that was listed first.

    `play` takes a candidate, the round and a number of episodes.
    """
    returns = {key: np.empty(0) for key in candidates}

    def score(running: list[Key], stage: int) -> list[float]:
        for key in running:
            more = play(key, stage, ROUNDS[stage][1] * trial_episodes)
            returns[key] = np.append(returns[key], more)
        return [returns[key].mean() for key in running]

    return successive_halving(candidates, (places for places, _ in ROUNDS), score)[0], returns


def default_trial_episodes(demos: Demonstrations, time_limit: int | None) -> int:
    """About 5,000 steps' worth: short episodes are cheap, and their returns are noisy."""
    n_episodes = demos.n_episodes or 0
    length = len(demos) / n_episodes if n_episodes > 1 else time_limit or math.inf
    return int(np.clip(5000 / length, 10, 500))
