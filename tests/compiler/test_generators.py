"""Generators are merged into one stream only where that changes no distribution."""

import copy
import random

import gymnasium as gym
import numpy as np
import pytest
from numpy.random import RandomState, default_rng

from tilecode_rl import compile_env


class Forecast(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, forecast, weather):
        self.forecast, self.weather = forecast, weather

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.forecast.random() - self.weather.random(), True, False, {}


class SeededInReset(Forecast):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.forecast, self.weather = default_rng(seed), default_rng(seed)
        return 0, {}


class InAList(Forecast):
    def step(self, action):
        return 0, self.forecast[action].random(), True, False, {}


class Peeks(Forecast):
    def step(self, action):
        return 0, copy.deepcopy(self.weather).random() - self.weather.random(), True, False, {}


class Loaded(random.Random):
    def random(self):
        return 0.99


def ahead(generator):
    generator.random()
    return generator


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (Forecast(default_rng(7), default_rng(7)), "one seed"),
        (Forecast(ahead(default_rng(7)), default_rng(7)), "one seed"),
        (Forecast(RandomState(7), RandomState(7)), "one seed"),
        (Forecast(random.Random(7), random.Random(7)), "one seed"),
        (SeededInReset(default_rng(1), default_rng(2)), "one seed"),
        (InAList([default_rng(7), default_rng(7)], None), "one seed"),
        (Peeks(None, default_rng(7)), "copy of a generator"),
        (Forecast(Loaded(), default_rng(7)), "Loaded is a generator of its own kind"),
    ],
)
def test_generators_that_are_not_independent_are_refused(env, words):
    with pytest.raises(ValueError, match=words):
        compile_env(env)


def test_independent_shared_and_unused_generators_compile():
    shared = default_rng(7)
    for env in (Forecast(shared, shared), Forecast(default_rng(7), default_rng(8))):
        env.spare = default_rng(7)
        env.reset(seed=7)
        assert compile_env(env).dropped == ("info",)


def test_spawned_generators_compile_and_the_global_streams_are_left_alone():
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    compile_env(Forecast(*default_rng(7).spawn(2)))
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before  # noqa: NPY002
