"""One signal's equation, fitted by the prediction-error method (Ljung, 1999).

    change of the signal = Σ terms + r,    D(q) r = white noise

Under feedback the actions answer to the load in r, so least squares on r itself is biased. The
errors that D leaves are news to the controller too, so least squares on those is not. D predicts r
from its last values and its running means, which covers drifting loads and noisy sensors alike.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, signal

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.data.episodes import Mask
from tilecode_rl.identifying.series import REWARD, TimeSeries
from tilecode_rl.identifying.terms import Term, TermMenu, features

_EXACT_LAGS, _LONGEST_MEMORY = 8, 300
_POLES = np.array([0.7, 0.85, 0.93, 0.98])[:, None]
# First guesses at D: for a wandering load, for white noise, and for a noisy sensor.
_FIRST_FILTERS: tuple[Any, ...] = np.array([1.0, -1.0]), np.ones(1), 0.9 ** np.arange(60)
_MOST_TERMS, _MOST_TABLES, _MOST_STEPS = 24, 6, 8
_RIDGE, _TILE_RIDGE = 1e-10, 1e-4
_BLOCKS = 24


class Equation(NamedTuple):
    """`weights` has a row for each model, and `whitener` is D. The rest is for its fitter."""

    column: int
    terms: list[Term]
    weights: Floats
    whitener: Floats
    errors: Floats
    cost: float = math.inf

    @property
    def has_tiles(self) -> bool:
        return self.weights.shape[1] > len(self.terms)

    def value(self, series: TimeSeries, at: Ints) -> Floats:
        """The sum of the terms at these rows, in the first model."""
        return self.weights[0] @ features(self.terms, series, at)

    def reads(self, column: int, width: int) -> Mask:
        """For each weight, whether its term reads this column."""
        return np.array(
            [column in (x.factor % width, x.axis % width) for x in self.terms for _ in x.knots]
        )


class EquationFitter:
    """Chooses and fits the terms for one column. A reward has no D, and no past of its own."""

    def __init__(
        self, series: TimeSeries, column: int, inputs: Sequence[int], delayed: Sequence[int]
    ) -> None:
        self._series, self._column, self._is_reward = series, column, column == REWARD
        self._menu = TermMenu(series, column, inputs, delayed)
        self._memories = _memories(size := min(_LONGEST_MEMORY, 2 * series.depth + _EXACT_LAGS))
        # Each stretch's first row is repeated, so that D begins at rest there.
        self._at = np.concatenate([np.arange(a - size, b + 1).clip(a) for a, b in series.spans])
        self._target = series.rows[self._at, column]
        self._is_fitted = series.is_fitted[self._at]
        self._fixed = [self._menu.constant]
        if self._is_reward:
            self._is_fitted = self._is_fitted & ~np.isin(self._at, series.terminals)
        else:
            self._target = self._target - series.rows[self._at - 1, column]
            self._fixed.append(self._menu.term(column, 1))
        self._count = max(int(self._is_fitted.sum()), 2)
        self._least = 1e-9 * self._target.var() + 1e-200  # A smaller squared error is rounding.

    def linear(self) -> Equation:
        """Grow by one term at a time. Several at once would often settle in a local minimum."""
        tried = []
        for whitener in [np.ones(1)] if self._is_reward else _FIRST_FILTERS:
            found = Equation(self._column, self._fixed, np.zeros(0), whitener, 0 * self._target)
            inputs = self._inputs_of(self._menu.linear([]))
            tried.append(self._descend(self._step(found, inputs, self._series.n_actions)))
        best = min(tried, key=lambda each: each.cost)
        while len(best.terms) < _MOST_TERMS:
            found = self._descend(self._step(best, self._menu.linear(best.terms), 1))
            if found.cost > best.cost - 2:
                break
            best = found
        return best

    def first_order(self, pole: float, lags: list[int], weights: Floats) -> Equation:
        """The equation with this pole, and these terms for the actions. It has no cost."""
        terms = self._fixed + [self._menu.term(k, lag) for k, lag in enumerate(lags)]
        row = np.array([[0.0, pole - 1, *weights]])
        left = self._target - row @ features(terms, self._series, self._at)
        whitener = np.append(1.0, np.full(10, -0.1))  # The load stays at its recent mean.
        return Equation(self._column, terms, row, whitener, _filtered(left, whitener[None])[0])

    def with_tiles(self, equation: Equation) -> Equation:
        """Add, one by one, the tables that explain enough of what is left."""
        tables, best = self._menu.tables(equation.terms), equation
        for is_robust in False, True:  # At first, what a table could explain looks like outliers.
            now = best if is_robust else best._replace(errors=0 * best.errors)
            if not (added := self._useful(now, tables)):
                break
            found = self._step(now._replace(terms=now.terms + added), [])
            found = self._descend(self._step(found, []))
            best = min(best, found, key=lambda each: each.cost)
        return best

    def refitted(self, equation: Equation, left_out: Ints) -> Equation:
        """The same terms, with no weight on these rows."""
        whole, self._is_fitted = self._is_fitted, self._is_fitted & ~np.isin(self._at, left_out)
        found = self._step(self._step(equation, None), None)
        self._is_fitted = whole
        return found

    def plausible(self, equation: Equation, count: int, rng: np.random.Generator) -> Equation:
        """Add models, each of which chooses its terms again with blocks of the log reweighted.

        That misses the doubt about what only one block shows, so each also gets a draw from its
        own covariance.
        """
        is_chosen = equation.cost < math.inf  # A step test keeps its terms, and its weights' mean.
        near = self._inputs_of(self._menu.near(equation.terms)) if is_chosen else []
        terms = list(dict.fromkeys(equation.terms + near))
        blocks = [x @ x.T for x in np.array_split(self._rows(equation, terms), _BLOCKS, 1)]
        size = sum(len(term.knots) for term in terms)
        weights = np.zeros((1 + count, size))
        weights[0, : equation.weights.shape[1]] = equation.weights[0]
        for row in weights[1:]:
            gram = self._reduced(np.tensordot(rng.exponential(size=_BLOCKS), blocks, 1), terms)
            used = list(range(size))
            if is_chosen:
                used = self._choose(gram, terms, len(equation.terms), 0)
            row[used], left = _solve(gram, used)
            root = np.linalg.cholesky(gram[np.ix_(used, used)])
            noise = np.linalg.solve(root.T, rng.normal(size=len(used)))
            row[used] += noise * math.sqrt(max(left, 0.0) / self._count)
        weights[1:] += (weights[0] - weights[1:].mean(axis=0)) * (not is_chosen)
        terms, weights = _without_zeros(terms, weights)
        return equation._replace(terms=terms, weights=weights)

    def evidence(self, equation: Equation, moved: TimeSeries) -> float:
        """How far it predicts other values for other actions, in squared sizes of its errors."""
        change = equation.value(self._series, self._at) - equation.value(moved, self._at)
        change = _filtered(change[None], equation.whitener[None])[0][self._is_fitted]
        variance = np.mean(equation.errors[self._is_fitted] ** 2) + self._least
        return float(change @ change / variance)

    def _inputs_of(self, terms: list[Term]) -> list[Term]:
        """Without its own past, which one step cannot tell from a change of D."""
        return [term for term in terms if term.factor % self._series.width != self._column]

    def _descend(self, equation: Equation) -> Equation:
        for _ in range(_MOST_STEPS):
            found = self._step(equation, near := self._menu.near(equation.terms))
            if found.cost > equation.cost + 1:  # Too long a step. With D held, none is.
                found = self._step(equation, near, moves_whitener=False)
            gain, equation = equation.cost - found.cost, min(found, equation, key=lambda x: x.cost)
            if gain < 1:
                break
        return equation

    def _step(
        self,
        equation: Equation,
        candidates: list[Term] | None,
        growth: int = 0,
        moves_whitener: bool = True,
    ) -> Equation:
        """One of Gauss and Newton's, choosing terms unless `candidates` is None. Then D again."""
        terms = list(dict.fromkeys(equation.terms + (candidates or [])))
        rows = self._rows(equation, terms, moves_whitener)
        gram = self._reduced(rows @ rows.T, terms)
        used = list(range(len(gram) - 1))
        if candidates is not None:
            used = self._choose(gram, terms, len(equation.terms), growth)
        weights = np.zeros((1, len(gram) - 1))
        weights[0, used] = _solve(gram, used)[0]
        terms, weights = _without_zeros(terms, weights, len(self._fixed))
        errors = self._target - weights[0] @ features(terms, self._series, self._at)
        whitener = np.ones(1)
        if not self._is_reward:
            past, trust = self._past(errors), self._trust(equation.errors)
            shares = np.linalg.lstsq((past * trust).T, errors * trust, rcond=1e-6)[0]
            whitener = np.append(1.0, -shares @ self._memories[:, 1:])
            errors = errors - shares @ past
        cost = np.log(self._variances(errors)[self._is_fitted]).sum()
        cost += self._menu.prices(terms, self._count).sum()
        return Equation(self._column, terms, weights, whitener, errors, float(cost))

    def _rows(self, equation: Equation, terms: list[Term], moves_whitener: bool = True) -> Floats:
        """A weighted regression: the terms' features, the target, and then how D could change."""
        rows = np.vstack([features(terms, self._series, self._at), self._target])
        rows = _filtered(rows, equation.whitener[None])
        if moves_whitener and equation.weights.size and not self._is_reward:
            size = equation.weights.shape[1]
            own = features(equation.terms, self._series, self._at)[:size]
            left = self._target - equation.weights[0] @ own
            rows = np.vstack([rows, self._past(left)])
        return rows * self._trust(equation.errors)

    def _past(self, values: Floats) -> Floats:
        exact = [np.pad(values, (lag, 0))[:-lag] for lag in range(1, _EXACT_LAGS + 1)]
        return np.vstack([exact, _filtered(values[None], self._memories[_EXACT_LAGS:])])

    def _reduced(self, gram: Floats, terms: list[Term]) -> Floats:
        """Take out what a change of D would explain, and hold each weight a little to 0."""
        each = [term for term in terms for _ in term.knots]
        size, ridge = len(each) + 1, _RIDGE * gram.diagonal() + 1e-200
        for i, term in enumerate(each):
            ridge[i] += _TILE_RIDGE * gram[i, i] * (len(term.knots) > 1)
            ridge[i] += 0.01 * (term.factor == self._menu.constant.factor)  # D may hide a constant.
        gram = gram + np.diag(ridge)
        across = gram[size:, :size]
        return gram[:size, :size] - across.T @ np.linalg.solve(gram[size:, size:], across)

    def _choose(self, gram: Floats, terms: list[Term], n_chosen: int, growth: int) -> list[int]:
        """Add, drop or swap one linear term at a time. Return the places of the weights in use."""
        sizes = np.array([len(term.knots) for term in terms])
        prices = np.where(sizes == 1, self._menu.prices(terms, self._count), np.inf).repeat(sizes)
        used = list(range(sizes[:n_chosen].sum()))
        kept = [i for i in used if i < len(self._fixed) or np.isinf(prices[i])]
        used, best = [i for i in used if i not in kept], math.inf
        most = len(used) + growth
        while True:
            options = []
            for base in [used, *([j for j in used if j != i] for i in used)]:
                left, after = _errors_left(gram, kept + base)
                costs = self._count * np.log(after) + prices + prices[base].sum()
                options.append((self._count * math.log(left) + prices[base].sum(), base))
                if len(base) < most:
                    options.append((costs.min(), [*base, int(costs.argmin())]))
            cost, used = min(options)
            if cost > best - 1e-3:
                return sorted(kept + used)
            best = cost

    def _useful(self, equation: Equation, tables: list[Term]) -> list[Term]:
        rows = self._rows(equation, equation.terms)
        target = rows[size := equation.weights.shape[1]]
        basis = np.linalg.qr(np.delete(rows, size, axis=0).T)[0]
        trust = self._trust(equation.errors)
        left = {
            x: trust * _filtered(x.features(self._series, self._at), equation.whitener[None])
            for x in tables
            if x not in equation.terms
        }
        ridges = {x: np.diag(_TILE_RIDGE * (y**2).sum(axis=1) + 1e-200) for x, y in left.items()}
        added: list[Term] = []
        while left and len(added) < _MOST_TABLES * (1 + self._is_reward):
            target, gains = target - basis @ (target @ basis), {}
            for table, own in left.items():
                own -= own @ basis @ basis.T
                pull, whole = own @ target, target @ target + self._least * self._count
                share = pull @ np.linalg.solve(own @ own.T + ridges[table], pull) / whole
                gain = -self._count * math.log(max(1 - share, 1e-12))
                gains[table] = gain - self._menu.prices([table], self._count)[0]
            if gains[best := max(gains, key=gains.__getitem__)] <= 0:
                break
            added.append(best)
            basis, sizes, _ = np.linalg.svd(left.pop(best).T, full_matrices=False)
            basis = basis[:, sizes > 1e-6 * sizes[0]]
        return added

    def _variances(self, errors: Floats) -> Floats:
        local = np.abs(ndimage.uniform_filter1d(errors**2 * self._is_fitted, 7))
        fitted = local[self._is_fitted]
        return local + np.median(fitted) + 0.3 * fitted.mean() + self._least

    def _trust(self, errors: Floats) -> Floats:
        """Rows count for less where the errors are large, as they are when a load jumps."""
        trust = self._variances(errors) ** -0.5
        return self._is_fitted * trust / trust.mean()


def _memories(size: int) -> Floats:
    """The kernels that D is made of: the last few values, and running means of those before."""
    lags = np.arange(size + 2)
    kernels = np.vstack(
        [np.eye(len(lags))[1 : 1 + _EXACT_LAGS], _POLES**lags * (lags > _EXACT_LAGS)]
    )
    return kernels / kernels.sum(axis=1, keepdims=True)


def _filtered(rows: Floats, kernels: Floats) -> Floats:
    if kernels.size == 1:
        return rows
    return signal.oaconvolve(rows, kernels, axes=1)[:, : rows.shape[1]]


def _solve(gram: Floats, used: list[int]) -> tuple[Floats, float]:
    """The least-squares weights, and the squared error that they leave."""
    weights: Any = np.linalg.solve(gram[np.ix_(used, used)], gram[used, -1])
    return weights, float(gram[-1, -1] - weights @ gram[used, -1])


def _errors_left(gram: Floats, used: list[int]) -> tuple[float, Floats]:
    """The squared error with these weights, and with each one more."""
    shares = np.linalg.solve(gram[np.ix_(used, used)], gram[used])
    own = gram.diagonal() - (shares * gram[used]).sum(axis=0)
    pull, least = gram[-1] - shares[:, -1] @ gram[used], 1e-10 * gram[-1, -1]
    is_new = own > 1e-9 * gram.diagonal()
    is_new[used] = False
    after = np.where(is_new, own[-1] - pull**2 / np.where(is_new, own, 1.0), np.inf)
    return max(own[-1], least), np.maximum(after[:-1], least)


def _without_zeros(terms: list[Term], weights: Floats, keep: int = 1) -> tuple[list[Term], Floats]:
    parts = np.split(weights, np.cumsum([len(term.knots) for term in terms])[:-1], axis=1)
    used = [i for i, part in enumerate(parts) if i < keep or part.any()]
    return [terms[i] for i in used], np.hstack([parts[i] for i in used])
