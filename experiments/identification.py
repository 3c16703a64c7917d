"""Controllers from logs and from few real steps, scored on the true plants: docs/identify.md.

Every search has a budget of steps and one core, so no figure depends on the machine's speed.
"""

import argparse
import multiprocessing
import resource
import statistics
import tempfile
import time
import warnings
from collections import Counter, deque
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from plants import PLANTS
from plants.plant import PID, Restarting, between, clamp, unbounded
from report import HELD_OUT_SEEDS, Report
from scipy import optimize, signal

from tilecode_rl import evaluate, identify, solve
from tilecode_rl.data.loading import read_log
from tilecode_rl.data.names import Role
from tilecode_rl.identifying.fitting import fit_equations
from tilecode_rl.identifying.forecasting import forecast
from tilecode_rl.identifying.series import join_stretches, stretches_of_log

LOOP = ["SP", "PV"], ["OP"], {"PV": "SP"}
# The observations, the actions, what is tracked, and the logged controller's gains.
LOGGED = {
    "Heater": (*LOOP, (1.0, 26.7, 0.0)),
    "Neutraliser": (*LOOP, (2.437 / 3, 9.678, 0.68)),
    "Column": (
        ["top", "bottom", "top_SP", "bottom_SP"],
        ["reflux", "steam"],
        {"top": "top_SP", "bottom": "bottom_SP"},
        (0.158 / 3, 4.599, 0.925, 0.127 / 3, 6.213, 2.846),
    ),
    "Dryer": (*LOOP, (0.231 / 3, 24.8, 4.17)),
}
FEW_STEPS = [("Heater", 20_000), ("Heater", 3000)]
REAL_LOGS = {  # The columns of the actions, and of the temperatures.
    "tclab_one_heater.csv": ([1], [2]),
    "tclab_two_heaters.txt": ([1, 2], [3, 4]),
    "tclab_steps.txt": ([1, 2], [3, 4]),
}
ROWS, SEARCH_STEPS, SHORT_SEARCH_STEPS, RANDOM_LOGS = 10_000, 8_000_000, 1_500_000, 50


def record(env, controller, names, rows, seed):
    table, episode, (observation, _) = [], 0, env.reset(seed=seed)
    controller.reset()
    while len(table) < rows:
        table.append([episode, *observation, *(action := controller(observation))])
        observation, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            episode, (observation, _) = episode + 1, env.reset()
            controller.reset()
    return pd.DataFrame(table, columns=["episode", *names])


def solved(env, steps, seed):
    return solve(env, memory=True, seconds=None, total_timesteps=steps, seed=seed, n_jobs=1)


def multiple(name, policy, seed):
    """Its cost on the true plant, over the tuned controller's on the same episodes."""
    plant = PLANTS[name]
    own, tuned = (
        evaluate(x, plant.make(), n_episodes=30, seed=seed) for x in (policy, plant.controller())
    )
    return own.mean() / tuned.mean()


def spread(values):
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def from_logs(report, seeds):
    rows = []
    for name, (seen, done, track, gains) in list(LOGGED.items())[: 1 if report.quick else None]:
        plant, found, promises = PLANTS[name], [], 0
        logged = Restarting(lambda plant=plant, gains=gains: plant.law(*gains))
        for seed in seeds:
            # The column's set points move only between episodes. The others run without a break.
            env = plant.make() if name == "Column" else plant.kind()
            log, space = record(env, logged, seen + done, ROWS, seed), env.action_space
            ends = space.low[0], space.high[0]
            model = identify(log, action=done, observation=seen, track=track, action_range=ends)
            agent = solved(model, 200_000 if report.quick else SEARCH_STEPS, seed)
            found.append(multiple(name, agent, seed + 1000))
            promises += agent.assessment.beats_baseline is True
        rows.append(
            [name, f"{multiple(name, logged, 0):.2f}", spread(found), f"{promises} of {len(seeds)}"]
        )
    header = "Plant", "The logged controller", "From its log", "The verdict said better"
    report.table("identify-logs", header, rows)


def from_few_steps(report, seeds):
    rows = []
    for name, steps in FEW_STEPS[1:2] if report.quick else FEW_STEPS:
        found = [
            multiple(name, solved(PLANTS[name].make(), steps, seed), seed + 1000) for seed in seeds
        ]
        rows.append([name, f"{steps:,}", spread(found)])
    report.table("identify-few-steps", ["Plant", "Real steps", "Cost"], rows)


class RandomLoop(gym.Env):
    """Two lags or an integrator, with dead time. Some have a curved or sticking valve."""

    observation_space, action_space = unbounded(2), between(0.0, 100.0)

    def __init__(self, seed):
        draw = np.random.default_rng(seed)
        self.gain = draw.choice([-1, 1]) * draw.uniform(0.5, 2)
        self.lag, self.sensor_lag = draw.uniform(5, 40), draw.uniform(1, 6)
        self.delay, self.integrates = int(draw.choice([1, 3, 8, 20])), draw.random() < 0.2
        self.curve, self.sticks = draw.choice([0, 0, 0.02]), draw.choice([0, 0, 0, 1.0])
        self.noise, self.drift = draw.choice([0.03, 0.1, 0.5]), draw.choice([0.02, 0.1, 0.3])
        self.rows, self.moves = (
            draw.choice([500, 1500, 3000, 6000, 10_000]),
            draw.choice([0, 0.002, 0.005, 0.01, 0.01]),
        )
        # Skogestad's rule, from as tight as it recommends to five times slower.
        pace = (self.delay + self.sensor_lag) * (1 + draw.choice([1, 2, 5]))
        reset_time = 4 * pace if self.integrates else min(self.lag, 4 * pace)
        self.tuning = self.lag / self.gain / pace, reset_time, 0.0, 0.0, 100.0

    def controller(self):
        def make():
            pid = PID(*self.tuning)
            return lambda obs: np.float32([pid(*obs, self.valve)])

        return Restarting(make)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = self.sensor = self.target = self.np_random.uniform(-5, 5) * (self.moves > 0)
        self.load = self.drift * 16 * self.np_random.normal()
        flow = (0 if self.integrates else self.level / self.gain) - self.load
        self.valve = self.last = 50 + (
            np.log1p(self.curve * flow) / self.curve if self.curve else flow
        )
        self.pipe = deque([flow] * self.delay, maxlen=self.delay)
        return np.array([self.target, self.sensor]), {}

    def step(self, action):
        rng, asked = self.np_random, clamp(action[0], 0.0, 100.0)
        self.valve = asked if abs(asked - self.valve) > self.sticks else self.valve
        self.load += self.drift * rng.normal() - 0.002 * self.load
        push = self.gain * (self.pipe[0] + self.load) - self.level * (not self.integrates)
        opening = self.valve - 50
        self.pipe.append(np.expm1(self.curve * opening) / self.curve if self.curve else opening)
        self.level += push / self.lag
        self.sensor += (self.level - self.sensor) / self.sensor_lag
        self.target = rng.uniform(-5, 5) if rng.random() < self.moves else self.target
        seen = np.array([self.target, round(self.sensor + self.noise * rng.normal(), 2)])
        reward, self.last = loop_reward(seen, [asked], [self.last]), asked
        return seen, reward, False, False, {}


def loop_reward(obs, action, previous):
    return -abs(obs[0] - obs[1]) - 0.1 * abs(action[0] - previous[0])


def promises(report, seeds):
    said, real = Counter(), Counter()
    for seed in seeds:
        loop = RandomLoop(seed)
        log = record(loop, loop.controller(), ["SP", "PV", "OP"], loop.rows, seed)
        try:
            plant = identify(log, action="OP", track={"PV": "SP"}, reward=loop_reward)
        except ValueError:
            said["refused"] += 1
            continue
        agent = solved(plant, 100_000 if report.quick else SHORT_SEARCH_STEPS, seed)
        true = gym.wrappers.TimeLimit(loop, plant.max_episode_steps)
        own, logged = (evaluate(x, true, n_episodes=30).mean() for x in (agent, loop.controller()))
        said[verdict := agent.assessment.beats_baseline] += 1
        real[verdict] += own > logged
        print(
            f"Loop {seed}, {loop.rows} rows: {verdict}, {own:.0f} against {logged:.0f}", flush=True
        )
    words = {True: "Better", None: "The log cannot show it", False: "Worse"}
    rows = [[text, said[key], real[key]] for key, text in words.items()]
    rows.append(["`identify` refused the log", said["refused"], ""])
    report.table("identify-promises", ["Verdict", "Logs", "Better on the true plant"], rows)


def first_order_error(actions, readings, split):
    """With a gain, a lag and a dead time for each action, fitted to the rows before `split`."""

    def simulate(numbers):
        offset, rows = numbers[0], np.arange(len(readings))
        for (gain, lag, delay), own in zip(numbers[1:].reshape(-1, 3), actions.T, strict=True):
            pole, late = np.exp(-1 / lag), np.interp(rows - delay, rows, own, left=0.0)
            offset = offset + signal.lfilter([0, gain * (1 - pole)], [1, -pole], late)
        return offset - readings

    count = actions.shape[1]
    bounds = [-np.inf, *[-np.inf, 1, 0] * count], np.inf
    starts = ([readings[0], *[0.3, lag, delay] * count] for lag in (40, 150) for delay in (2, 20))
    fits = (optimize.least_squares(lambda x: simulate(x)[:split], x, bounds=bounds) for x in starts)
    errors = simulate(min(fits, key=lambda fit: fit.cost).x)
    anchored = errors[split:] - errors[split - 5 : split].mean()
    return min(np.sqrt(np.mean(each**2)) for each in (errors[split:], anchored))


def real_logs(report):
    rows = []
    for name, (done, seen) in REAL_LOGS.items():
        log = read_log(report.args.logs / name, {Role.OBSERVATION: seen, Role.ACTION: done})
        (whole,), count = stretches_of_log(log)[0], len(done)
        split, names = 2 * len(whole.rows) // 3, [*log.action_names, *log.observation_names]
        first = join_stretches(
            [whole._replace(rows=whole.rows[:split], is_read=whole.is_read[:split])], count
        )
        equations, _ = fit_equations(first, names, (), False, None, np.random.default_rng(0))
        series = join_stretches([whole], count)
        found = forecast(series, equations, series.spans[:, 0] + split - 1, len(whole.rows) - split)
        for j in range(count, len(names)):
            own = np.sqrt(np.mean((found[0, :, j] - whole.rows[split:, j]) ** 2))
            theirs = first_order_error(whole.rows[1:, :count], whole.rows[:-1, j], split)
            rows.append([f"`{name}`", names[j].strip(), f"{own:.2f}", f"{theirs:.2f}"])
    report.table(
        "identify-real", ["Log", "Signal", "`identify`", "First order, with dead time"], rows
    )


def measure(path):
    warnings.simplefilter("ignore")
    began = time.process_time()
    identify(path, action="OP", track={"PV": "SP"})
    return time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def scale(report):
    count, heater = 20_000 if report.quick else 1_000_000, PLANTS["Heater"]
    log = record(heater.kind(), heater.controller(), ["SP", "PV", "OP"], 20_000, 0).round(3)
    log = pd.concat([log.drop(columns="episode")] * (count // len(log)))
    log.insert(0, "Timestamp", pd.date_range("2024-03-01", periods=count, freq="5s"))
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1) as pool,
    ):
        log.to_csv(path := Path(folder, "historian.csv"), index=False)
        seconds, megabytes = pool.apply(measure, [path])
    rows = [[f"{count:,}", f"{seconds:.0f} s", f"{megabytes:.0f} MB"]]
    report.table("identify-scale", ["Rows of CSV", "Processor time", "Peak memory"], rows)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--logs", type=Path, help="a folder with the real logs in REAL_LOGS")
    parser.add_argument("--only", nargs="+", help="some of: logs few-steps promises real scale")
    report = Report(__doc__, parser)
    warnings.simplefilter("ignore")
    seeds, loops = (
        ([101], range(101, 103))
        if report.quick
        else (HELD_OUT_SEEDS, range(101, 101 + RANDOM_LOGS))
    )
    parts = {
        "scale": lambda: scale(report),  # First, since a process inherits its parent's peak.
        "logs": lambda: from_logs(report, seeds),
        "few-steps": lambda: from_few_steps(report, seeds),
        "promises": lambda: promises(report, loops),
        "real": lambda: report.args.logs and real_logs(report),
    }
    for name in report.args.only or parts:
        parts[name]()


if __name__ == "__main__":
    main()
