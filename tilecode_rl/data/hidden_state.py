"""Whether a logged controller answered more than the observation, as a PI or a hysteresis does."""

import numpy as np

from tilecode_rl.data.pairing import Demonstrations
from tilecode_rl.tiling.axes import UNBOUNDED

_MOST_ROWS, _ASKED, _FEWEST = 50_000, 1000, 30
_MOST_DIMENSIONS = 16  # With more, no other visit comes as near as the next step.
_APART = 20  # Steps between two visits.
_CLEAR, _SMALL = 1.5, 0.05  # Times a step's change, and a share of the actions' deviation.


def has_hidden_state(demos: Demonstrations) -> bool:
    """Whether two visits to an observation get actions that differ far more than two steps' do.

    Only visits that lie closer together than those steps count, so a steep law explains nothing.
    Nor does white noise, which parts steps as much as visits.
    """
    from scipy.spatial import KDTree  # Slow to load.

    count = min(len(demos), _MOST_ROWS)
    seen, done = (x[:count].reshape(count, -1) for x in (demos.observations, demos.actions))
    steps = np.flatnonzero(~np.logical_or(demos.terminated, demos.truncated)[: count - 1])
    if len(steps) < 4 * _APART or seen.shape[1] > _MOST_DIMENSIONS:
        return False
    seen, done = (x.astype(float).clip(-UNBOUNDED, UNBOUNDED) for x in (seen, done))
    seen, done = ((x - x[0]) / x.std(axis=0).clip(1 / UNBOUNDED) for x in (seen, done))
    steps = steps[:: len(steps) // _ASKED + 1]
    distances, others = KDTree(seen).query(seen[steps], 2 * _APART)
    reach = np.linalg.norm(seen[steps + 1] - seen[steps], axis=1, keepdims=True)
    is_visit = (distances <= reach) & (np.abs(others - steps[:, None]) >= _APART)
    found = is_visit.any(axis=1)
    steps, visits = steps[found], others[found, is_visit[found].argmax(axis=1)]
    if len(steps) < _FEWEST:
        return False
    apart, along = (np.abs(done[rows] - done[steps]).mean() for rows in (visits, steps + 1))
    return bool(apart > _CLEAR * along + _SMALL)
