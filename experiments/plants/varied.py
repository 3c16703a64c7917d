"""Plants that differ from a plain loop in the ways that real ones do."""

import math
from collections import deque

import gymnasium as gym
import numpy as np

from plants.plant import PID, Plant, between, clamp, unbounded


class SurgeTank(gym.Env):
    """Integrating and reverse-acting: an outlet valve holds a level (cm) as the inflow wanders."""

    observation_space, action_space = unbounded(1), between(0.0, 1.0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.inflow = self.np_random.uniform(180, 220), self.np_random.uniform(0.3, 0.7)
        self.valve, self.pipe = 0.5, deque([0.5] * 3, maxlen=3)
        return np.array([self.level]), {}

    def step(self, action):
        valve = clamp(action[0], 0.0, 1.0)
        move, self.valve = valve - self.valve, valve
        if self.np_random.random() < 0.02:
            self.inflow = self.np_random.uniform(0.3, 0.7)
        self.level += 8 * (self.inflow - self.pipe[0])
        self.pipe.append(valve)
        reward = -0.1 * abs(self.level - 200) - 8 * abs(move)
        return np.array([self.level + 0.2 * self.np_random.normal()]), reward, False, False, {}


def surge_pid(gain, reset_time, rate_time):
    pid = PID(-gain, reset_time, rate_time, 0.0, 1.0)
    return lambda obs: np.float32([pid(200.0, obs[0], 0.5)])


class Inventory(gym.Env):
    """Whole orders that arrive four days later. Only the stock is observed, not what is coming."""

    observation_space, action_space = unbounded(1), gym.spaces.Discrete(13)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.coming = 25.0, deque([0.0] * 4, maxlen=4)
        return np.array([self.stock]), {}

    def step(self, action):
        self.stock += self.coming[0] - self.np_random.poisson(5)
        self.coming.append(float(action))
        return np.array([self.stock]), -max(self.stock, -9 * self.stock), False, False, {}


def base_stock(level):
    """Order up to a level, counting what is on its way. For this plant that is the optimum."""
    coming = deque([0] * 4, maxlen=4)

    def act(obs):
        coming.append(round(clamp(level - obs[0] - sum(coming), 0, 12)))
        return coming[-1]

    return act


class Zones(gym.Env):
    """Four rooms in a row, each with a heater. It observes them, their set points, the weather
    and the time of day, which sets the price of power."""

    observation_space, action_space = unbounded(11), between(0.0, 5.0, 4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rooms = self.np_random.uniform(17, 22, 4)
        self.wanted = self.np_random.uniform(19, 23, 4)
        self.season, self.n = self.np_random.uniform(-2, 10), 0
        return self.look(), {}

    def look(self):
        hour = 2 * math.pi * self.n / 96
        self.outside = self.season - 4 * math.cos(hour)
        weather = np.array([self.outside, math.cos(hour), math.sin(hour)])
        return np.concatenate([self.rooms, self.wanted, weather])

    def step(self, action):
        power = np.clip(action.astype(np.float64), 0.0, 5.0)
        through = 0.04 * (self.rooms[1:] - self.rooms[:-1])
        change = 0.2 * power + np.array([0.03, 0.02, 0.02, 0.035]) * (self.outside - self.rooms)
        change[:-1] += through
        change[1:] -= through
        self.rooms = self.rooms + change + 0.03 * self.np_random.normal(size=4)
        price, self.n = 0.02 + 0.01 * math.sin(2 * math.pi * self.n / 96), self.n + 1
        cost = np.abs(self.rooms - self.wanted).sum() + price * power.sum()
        return self.look(), -float(cost), False, False, {}


def zone_rule(gain, weather):
    return lambda obs: np.clip(
        gain * (obs[4:8] - obs[:4]) + weather * (obs[4:8] - obs[8]), 0, 5
    ).astype(np.float32)


class Levitator(gym.Env):
    """Unstable: a magnet holds up a ball. It observes the wanted gap and the gap (mm), but not the
    speed. The ball's fall ends the episode."""

    observation_space, action_space = unbounded(2), between(0.0, 3.0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target, self.gap = self.np_random.uniform(9, 11), self.np_random.uniform(9.5, 10.5)
        self.speed, self.n = 0.0, 0
        return np.array([self.target, self.gap]), {}

    def step(self, action):
        current = clamp(action[0], 0.0, 3.0)
        for _ in range(2):
            self.speed += 0.002 * 9810 * (1 - (8 * current / max(self.gap, 2.0)) ** 2)
            self.gap += 0.002 * self.speed
        self.n += 1
        if self.n == 100:
            self.target = self.np_random.uniform(9, 11)
        lost = not 4 < self.gap < 16
        reward = -1500.0 if lost else -abs(self.gap - self.target)
        seen = np.array([self.target, self.gap + 0.005 * self.np_random.normal()])
        return seen, reward, lost, False, {}


def levitator_pid(gain, reset_time, rate_time):
    pid = PID(-gain, reset_time, rate_time, 0.0, 3.0)
    return lambda obs: np.float32([pid(*obs, obs[0] / 8)])


VARIED = {
    "SurgeTank": Plant(SurgeTank, 300, surge_pid, (0.0279, 11.9, 0.602)),
    "Inventory": Plant(Inventory, 100, base_stock, (32.0,)),
    "Zones": Plant(Zones, 192, zone_rule, (8.36, 0.132)),
    "Levitator": Plant(Levitator, 200, levitator_pid, (0.845, 10.3, 4.02)),
}
