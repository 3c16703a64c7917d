"""Plants that were written before the library's search was tuned, and kept out of that."""

import math
from collections import deque

import gymnasium as gym
import numpy as np

from plants.plant import PID, Plant, between, clamp, unbounded


class Dryer(gym.Env):
    """A long delay: steam dries a web, whose moisture (%) is measured 25 steps downstream."""

    observation_space, action_space = unbounded(2), between(0.0, 8.0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target, self.wet = self.np_random.uniform(6, 9), self.np_random.uniform(17, 19)
        self.steam, self.moisture, self.n = 4.0, self.wet - 10, 0
        self.web = deque([self.moisture] * 25, maxlen=25)
        return np.array([self.target, self.moisture]), {}

    def step(self, action):
        steam = clamp(action[0], 0.0, 8.0)
        move, self.steam, self.n = steam - self.steam, steam, self.n + 1
        self.moisture += 0.12 * (self.wet - 2.5 * steam - self.moisture)
        measured = self.web[0] + 0.03 * self.np_random.normal()
        self.web.append(self.moisture)
        reward = -abs(self.moisture - self.target) - 0.2 * abs(move)
        if self.n % 160 == 0:
            self.target = self.np_random.uniform(6, 9)
        if self.n % 160 == 80:
            self.wet = self.np_random.uniform(17, 19)
        return np.array([self.target, measured]), reward, False, False, {}


def dryer_pid(gain, reset_time, rate_time):
    """With feedforward from the set point."""
    pid = PID(-gain, reset_time, rate_time, -4.0, 4.0)
    return lambda obs: np.float32([clamp((18 - obs[0]) / 2.5 + pid(*obs, 0.0), 0, 8)])


class Burner(gym.Env):
    """Actions that pay only together: fuel burns only with air. It observes the wanted
    temperature, the temperature and the spare oxygen."""

    observation_space = unbounded(3)
    action_space = gym.spaces.Box(np.zeros(2, np.float32), np.float32([10, 150]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target, self.heat = self.np_random.uniform(500, 800), self.np_random.uniform(550, 750)
        self.need, self.oxygen, self.n = self.np_random.uniform(9, 12), 0.0, 0
        return np.array([self.target, self.heat, self.oxygen]), {}

    def step(self, action):
        fuel, air = clamp(action[0], 0.0, 10.0), clamp(action[1], 0.0, 150.0)
        burnt = min(fuel, air / self.need)
        spare, self.n = air - self.need * burnt, self.n + 1
        self.heat += 0.08 * (20 + 130 * burnt - 3 * spare - self.heat)
        self.oxygen += 0.4 * (0.2 * spare - self.oxygen)
        reward = -0.05 * abs(self.heat - self.target) - 3 * (fuel - burnt) - 0.03 * spare
        if self.n == 100:
            self.target = self.np_random.uniform(500, 800)
        seen = np.array([self.target, self.heat + self.np_random.normal(), self.oxygen])
        return seen, reward, False, False, {}


def burner_ratio(gain, reset_time, rate_time, trim, oxygen):
    """A PID on the fuel, with air in a ratio that the oxygen trims."""
    pid, ratio = PID(gain, reset_time, rate_time, 0.0, 10.0), PID(trim, 3.0, 0.0, 8.0, 14.0)

    def act(obs):
        fuel = pid(obs[0], obs[1], (obs[0] - 20) / 130)
        return np.float32([fuel, fuel * ratio(oxygen, obs[2], 11.5)])

    return act


class BallOnBeam(gym.Env):
    """Three integrators in a row. It observes the wanted place, the ball's, and the beam's tilt."""

    observation_space, action_space = unbounded(3), between(-2.0, 2.0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target, self.place = self.np_random.uniform(-0.3, 0.3, 2)
        self.speed, self.tilt, self.sag = 0.0, 0.0, self.np_random.uniform(-0.02, 0.02)
        return np.array([self.target, self.place, self.tilt]), {}

    def step(self, action):
        rate = clamp(action[0], -2.0, 2.0)
        self.tilt = clamp(self.tilt + 0.05 * rate, -0.4, 0.4)
        self.speed += 0.05 * 7.0 * math.sin(self.tilt + self.sag)
        self.place += 0.05 * self.speed
        fell = abs(self.place) > 1
        reward = -200.0 if fell else -abs(self.place - self.target) - 0.02 * abs(rate)
        seen = np.array([self.target, self.place + 0.001 * self.np_random.normal(), self.tilt])
        return seen, reward, fell, False, {}


def beam_cascade(gain, reset_time, rate_time, inner):
    pid = PID(gain, reset_time, rate_time, -0.3, 0.3)
    return lambda obs: np.float32([clamp(inner * (pid(obs[0], obs[1], 0.0) - obs[2]), -2, 2)])


class Chillers(gym.Env):
    """Four cold rooms, each with a compressor that is on or off, and costs to start. It observes
    their temperatures, their set points, and which compressors run."""

    observation_space, action_space = unbounded(12), gym.spaces.MultiBinary(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wanted, self.running = self.np_random.uniform(2, 6, 4), np.zeros(4)
        self.rooms = self.wanted + self.np_random.uniform(-2, 2, 4)
        return np.concatenate([self.rooms, self.wanted, self.running]), {}

    def step(self, action):
        running = action.astype(np.float64)
        starts, self.running = np.maximum(running - self.running, 0.0).sum(), running
        leak = 0.012 * (22 - self.rooms) + 0.05 * self.np_random.normal(size=4)
        self.rooms = self.rooms + leak - np.array([0.4, 0.5, 0.45, 0.6]) * running
        cost = ((self.rooms - self.wanted) ** 2).sum() + 2 * starts + 0.1 * running.sum() ** 2
        seen = np.concatenate([self.rooms, self.wanted, running])
        return seen, -float(cost), False, False, {}


def thermostats(above, below):
    return lambda obs: (obs[:4] - obs[4:8] > np.where(obs[8:], -below, above)).astype(np.int8)


HELD_OUT = {
    "Dryer": Plant(Dryer, 480, dryer_pid, (0.231, 24.8, 4.17)),
    "Burner": Plant(Burner, 200, burner_ratio, (0.0859, 12.6, 0.0668, 1.32, 0.0227)),
    "BallOnBeam": Plant(BallOnBeam, 200, beam_cascade, (2.13, 675.0, 6.99, 11.9)),
    "Chillers": Plant(Chillers, 200, thermostats, (0.453, 0.376)),
}
