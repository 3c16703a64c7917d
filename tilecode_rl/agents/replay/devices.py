"""The devices whose worth `experiments/replay_ablation.py` measures, by removing each in turn."""

from typing import NamedTuple


class Devices(NamedTuple):
    """Each one's strength. Kernels read them from `learner.options`."""

    gap: float = 0.3  # The share of an action's shortfall that lowers its target (Baird, 1999).
    recency: float = 4.0  # A replayed row's age is a uniform draw to this power.
    averaging: float = 0.07  # The greedy policy is the mean over about this share of the steps.
    bounded: bool = True  # Whether values are kept within what the rewards allow.
    jumps: bool = True  # Whether a Box's limits have advantages of their own.
    climbing: float = 0.7  # μ's pull up its parabola,
    nearing: float = 1.0  # and toward an action that did better than it.
    flattening: float = 0.015  # The share of alpha by which a parabola fades at each replay.
    repeats: int = 20  # The most steps for which a random action is kept.
    caution: float = 0.75  # The factor on exploration where a slip is costly.
    optimism: float = 0.1  # The bonus of the untried, as a share of the mean gain's return.
    guidance: float = 2.0  # The first charge for being far from a reward, in rewards' ranges.
    patience: float = 10.0  # The horizon, in waits for a reward that comes in lumps.
    logarithm: bool = True  # Whether values that fall short are held as logarithms.
    whitening: bool = True  # Whether half of a Box's tilings lie on directions of their own,
    metric_rounds: int = 3  # which favour those that matter more with each round.
    growth: float = 1.4  # Of the count of steps, from one fit of a Box's tiles to the next.
    relearning: int = 6  # Passes over the buffer after a refit, unless choices are on tiles.
