"""Process loops, a servo and a queue."""

import math
import sys
from collections import deque
from pathlib import Path

import gymnasium as gym
import numpy as np

from plants.plant import PID, Plant, between, clamp, unbounded

sys.path.append(str(Path(__file__).parents[2] / "envs"))
import heater
import servo
import two_tank


class Neutraliser(gym.Env):
    """Observes a set point and a pH. The gain changes about tenfold along the titration curve."""

    observation_space, action_space = unbounded(2), between(0.0, 30.0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target, self.acid = self.np_random.uniform(5, 9), self.np_random.uniform(14, 16)
        self.excess, self.flow, self.pipe, self.n = 0.0, 15.0, deque([15.0] * 3, maxlen=3), 0
        return np.array([self.target, 7.0]), {}

    def step(self, action):
        flow = clamp(action[0], 0.0, 30.0)
        move, self.flow = flow - self.flow, flow
        self.excess += 0.1 * (self.pipe[0] - self.acid - self.excess)
        self.pipe.append(flow)
        ph = 7 + math.asinh(2 * self.excess) / 1.4
        reward, self.n = -abs(self.target - ph) - 0.02 * abs(move), self.n + 1
        if self.n % 100 == 0:
            self.target = self.np_random.uniform(5, 9)
        if self.n % 100 == 60:
            self.acid = self.np_random.uniform(14, 16)
        seen = np.array([self.target, ph + 0.005 * self.np_random.normal()])
        return seen, reward, False, False, {}


def neutraliser_pid(*gains):
    pid = PID(*gains, 0.0, 30.0)
    return lambda obs: np.float32([pid(*obs, 15.0)])


class Column(gym.Env):
    """After Wood and Berry's (1973) column: two loops that interact, with four dead times."""

    observation_space, action_space = unbounded(4), between(-1.0, 1.0, 2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.n, self.feed = np.zeros(4), 0, 0.0
        self.reflux, self.steam = deque([0.0] * 8, maxlen=8), deque([0.0] * 8, maxlen=8)
        self.top, self.bottom = self.np_random.uniform(-1, 1), self.np_random.uniform(-1, 1)
        return np.array([96.0, 0.5, 96 + self.top, 0.5 + self.bottom]), {}

    def step(self, action):
        reflux, steam = clamp(action[0], -1.0, 1.0), clamp(action[1], -1.0, 1.0)
        effort = abs(reflux - self.reflux[7]) + abs(steam - self.steam[7])
        self.reflux.append(reflux)
        self.steam.append(steam)
        delayed = np.array([self.reflux[6], self.steam[4], self.reflux[0], self.steam[4]])
        pushes = np.array([12.8, -18.9, 6.6, -19.4]) * delayed
        pushes = pushes + self.feed * np.array([3.8, 0, 4.9, 0])
        self.x = self.x + (pushes - self.x) / np.array([16.7, 21.0, 10.9, 14.4])
        top, bottom = self.x[0] + self.x[1], self.x[2] + self.x[3]
        self.n += 1
        if self.n == 100:
            self.feed = self.np_random.uniform(-0.3, 0.3)
        seen = np.array([96 + top, 0.5 + bottom, 96 + self.top, 0.5 + self.bottom])
        seen[:2] += 0.01 * self.np_random.normal(size=2)
        return seen, -abs(top - self.top) - abs(bottom - self.bottom) - effort, False, False, {}


def column_pid(*gains):
    top, bottom = PID(*gains[:3], -1.0, 1.0), PID(-gains[3], *gains[4:], -1.0, 1.0)
    return lambda obs: np.float32([top(obs[2], obs[0], 0.0), bottom(obs[3], obs[1], 0.0)])


class Reactor(gym.Env):
    """An exothermic stirred tank, which trips at 365 K.

    It observes the concentration, the temperature and the jacket's.
    """

    observation_space, action_space = unbounded(3), between(270.0, 320.0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left, self.heat = self.np_random.uniform(0.45, 0.55), self.np_random.uniform(346, 352)
        self.jacket, self.wander, self.upset = 300.0, 0.0, 0.0
        return np.array([self.left, self.heat, self.jacket]), {}

    def step(self, action):
        rng = self.np_random
        self.wander = 0.98 * self.wander + 0.3 * rng.normal()
        self.upset = 12.0 if rng.random() < 0.002 else 0.97 * self.upset
        for _ in range(4):
            rate = 7.2e10 * math.exp(-8750 / self.heat) * self.left
            flux = 350 + self.wander + self.upset - self.heat + 209.2 * rate
            flux += 2.092 * (self.jacket - self.heat)
            self.left += 0.005 * (1 - self.left - rate)
            self.heat += 0.005 * flux
            self.jacket += 0.1 * (float(action[0]) - self.jacket)
        seen = [self.left + 0.002 * rng.normal(), self.heat + 0.1 * rng.normal(), self.jacket]
        return np.array(seen), 1 - self.left, self.heat > 365, False, {}


def reactor_cascade(target):
    """It knows the model: it cancels the reaction's heat, and nears `target` at a bounded rate."""

    def act(obs):
        left, heat, jacket = obs
        flux = 350 - heat + 209.2 * 7.2e10 * math.exp(-8750 / heat) * left
        wanted = heat + (12 * min(target - heat, 2.0) - flux) / 2.092
        return np.float32([clamp(wanted + 0.8 * (wanted - jacket), 270, 320)])

    return act


class Tills(gym.Env):
    """Four queues and one server. The day ends as `terminated`, by a clock that is not observed."""

    observation_space, action_space = gym.spaces.Box(0, 100, (4,), np.int32), gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.waiting, self.n = np.zeros(4, np.int64), 0
        return self.waiting.astype(np.int32), {}

    def step(self, action):
        self.waiting = self.waiting + self.np_random.integers(0, 5, 4)
        self.waiting[action] = max(0, self.waiting[action] - self.np_random.integers(5, 15))
        self.n += 1
        return self.waiting.astype(np.int32), -float(self.waiting.sum()), self.n >= 50, False, {}


PROCESS = {
    "Heater": Plant(heater.Heater, 300, heater.PID, (3.196, 23.91, 2.121)),
    "Neutraliser": Plant(Neutraliser, 300, neutraliser_pid, (2.437, 9.678, 0.68)),
    "Column": Plant(Column, 200, column_pid, (0.158, 4.599, 0.925, 0.127, 6.213, 2.846)),
    "Tills": Plant(Tills, None, lambda: np.argmax),
    "TwoTank": Plant(two_tank.TwoTank, 200, lambda: two_tank.tank_pid),
    "Servo": Plant(servo.Servo, 200, lambda: servo.servo_pd),
    "Reactor": Plant(Reactor, 300, reactor_cascade, (355.0,)),
}
