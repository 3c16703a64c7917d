import gymnasium as gym
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

SPACES = {
    "vector": Box(-1, 1, (2,)),
    "scalar": Box(0, 1, ()),
    "matrix": Box(0, 1, (2, 2)),
    "discrete": Discrete(3, start=-1),
    "multi-discrete": MultiDiscrete([2, 5], start=[1, -2]),
    "tuple": Tuple([Discrete(4), Discrete(4)]),
    "nested": Dict({"at": Box(0, 1, (2,)), "rest": Tuple([MultiBinary(2), Discrete(3)])}),
}


class Sampler(gym.Env):
    """Observes random points of a space. Action 1 ends the episode."""

    def __init__(self, space):
        self.observation_space, self.action_space = space, Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._sample(), {}

    def step(self, action):
        return self._sample(), 0.0, bool(action), False, {}

    def _sample(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()


@pytest.fixture
def sampler():
    return Sampler


@pytest.fixture(params=SPACES)
def space(request):
    return SPACES[request.param]


@pytest.fixture(params=["dense", "indices"])
def output(request):
    return request.param
