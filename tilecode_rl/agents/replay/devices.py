"""The devices whose worth `experiments/replay_ablation.py` measures, by removing each in turn."""

from typing import NamedTuple


class Devices(NamedTuple):
    """Each one's strength. Kernels read them from `learner.options`."""

    gap: float = 0.3  # The share of an action's shortfall that lowers its target (Baird, 1999).
    recency: float = 3.0  # A replayed row's age is a uniform draw to this power.
    averaging: float = 0.05  # The greedy policy is the mean over about this share of the steps.
    bounded: bool = True  # Whether values are kept within what the rewards allow.
    jumps: bool = True  # Whether a Box's limits have advantages of their own.
    climbing: float = 0.7  # μ's pull up its parabola,
    nearing: float = 1.0  # and toward an action that did better than it.
    repeats: int = 20  # The most steps for which a random action is kept.
    caution: float = 0.55  # The factor on exploration where a slip is costly, or noise adds up.
    optimism: float = 0.1  # The bonus of the untried, as a share of the mean gain's return.
    patience: float = 10.0  # The horizon, in waits for a reward that comes in lumps.
    logarithm: bool = True  # Whether values that fall short are held as logarithms.
    whitening: bool = True  # Whether half of a Box's tilings lie on directions of their own,
    metric_rounds: int = 3  # which favour those that matter more with each round.
    relearning: int = 8  # Passes over the buffer after a refit.
