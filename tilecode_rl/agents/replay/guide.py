"""A slope toward a zone that pays, where nothing else shows the way.

Rewarded states lie close together along a few directions. For a while, replay charges each step
for its distance from them along those. That biases the policy, so the charge falls, and ends.
"""

import math

import numpy as np

from tilecode_rl._numba.jit import Floats, inline
from tilecode_rl.tiling.fit import OUTLIERS, principal_axes, value_range

DIRECTIONS = 4
_NARROW = 0.25  # A zone has at most this share of the points' variance, along some direction,
_NARROWEST = 0.01  # and is taken to have at least this.
_LASTING = 0.05  # Its rewards' least correlation with the next. Less marks an event, not a place.
_FARTHEST = 0.97  # The quantile of the distances from which the charge is whole.


def fitted_guide(points: Floats, rewards: Floats) -> Floats | None:
    """Rows (direction, offset) for `distance`, from the points that these rewards came with."""
    gains, swings = (rewards - rewards.min()) / np.ptp(rewards), rewards - rewards.mean()
    points = points.clip(*value_range(points, OUTLIERS))
    principal = principal_axes(points)
    count = len(principal.variances)
    if not count or swings[1:] @ swings[:-1] < _LASTING * (swings @ swings):
        return None
    # With fewer visits than dimensions, some slanted direction would look narrow by chance.
    visits = np.count_nonzero((swings[1:] > 0) & (swings[:-1] <= 0))
    if is_upright := visits < count:
        principal = principal._replace(variances=np.ones(count), axes=np.eye(count))
    whitening = principal.whitening(_NARROWEST)
    whitened, weights = (points - principal.centre) @ whitening, gains**2 / np.sum(gains**2)
    zone = whitened - weights @ whitened
    # Along a direction in which nothing varies, the zone is no narrower than the rest.
    unvaried = np.eye(count) - whitened.T @ whitened / len(points)
    covariance = (zone.T * weights) @ zone + unvaried
    shares, turned = np.linalg.eigh(np.diag(covariance.diagonal()) if is_upright else covariance)
    sizes = np.sqrt((1 / (shares + _NARROWEST) - 1).clip(0))
    directions = (turned * sizes)[:, :DIRECTIONS]
    farthest = np.quantile(np.linalg.norm(zone @ directions, axis=1), _FARTHEST)
    if shares[0] > _NARROW or farthest < 1:  # Then nearly every point lies in the zone.
        return None
    directions = (whitening @ directions).T / farthest
    guide = np.zeros((DIRECTIONS, len(whitening) + 1))
    guide[: len(directions)] = np.column_stack([directions, directions @ (weights @ points)])
    return guide


@inline
def distance(guide: Floats, point: Floats) -> float:
    """From 0 in the zone's middle, to 1."""
    total = 0.0
    for k in range(len(guide)):
        along = -guide[k, len(point)]
        for j in range(len(point)):
            along += guide[k, j] * point[j]
        total += along * along
    return math.sqrt(total) if total < 1.0 else 1.0
