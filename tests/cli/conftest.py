import json
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from typer.testing import CliRunner

from tilecode_rl.cli.main import app

OWN_ENV = '''
import signal
import gymnasium as gym
import numpy as np
from tilecode_rl import CompiledEnv

class Corridor(gym.Env):
    """Walk right to the end. `accident` happens at the 500th step."""

    observation_space = gym.spaces.Box(0, 1, (1,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, accident=None, length=1.0):
        self.accident, self.length, self.count = accident, length, 0
        print("a corridor")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0.0
        return np.array([self.x]), {}

    def step(self, action):
        self.count += 1
        if self.count == 500 and self.accident == "bug":
            1 / 0
        if self.count == 500 and self.accident == "swallowed":
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                pass
        elif self.count == 500 and self.accident:
            signal.raise_signal(getattr(signal, self.accident))
        self.x = max(self.x + (0.125 if action else -0.125), 0.0)
        return np.array([self.x]), -1.0, self.x >= self.length, False, {}

gym.register("Corridor-v0", Corridor, max_episode_steps=50)
gym.register("Endless-v0", Corridor, kwargs={"length": 1e9}, disable_env_checker=True)
gym.register("Boxed-v0", lambda: gym.wrappers.TimeLimit(Corridor(length=1e9), 20))
cheap = lambda: gym.wrappers.TransformReward(Corridor(), lambda reward: reward / 1e4)
gym.register("Cheap-v0", cheap, max_episode_steps=50)

class Plain(Corridor):
    def step(self, action):
        self.x = max(self.x + (0.125 if action else -0.125), 0.0)
        return np.array([self.x]), -1.0, self.x >= self.length, False, {}

class Open(Plain):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)

gym.register("Plain-v0", Plain, max_episode_steps=50)
gym.register("Open-v0", Open, max_episode_steps=50)

class Counting(Corridor):
    def step(self, action):
        return *super().step(action)[:3], self.count % 1000 == 0, {}

def stand(state, action, rng):
    return state, 1.0, False

def compiled():
    spaces = {name: getattr(Corridor, name) for name in ("observation_space", "action_space")}
    return CompiledEnv(lambda rng: 0.0, stand, max_episode_steps=1200, **spaces)

gym.register("Counting-v0", Counting, kwargs={"length": 1e9}, disable_env_checker=True)
gym.register("Compiled-v0", compiled)
for accident in ("bug", "SIGINT", "SIGTERM", "swallowed"):
    gym.register(f"{accident}-v0", Corridor, max_episode_steps=50, kwargs={"accident": accident})
'''


class Cli:
    """Runs the command in this process, in a folder that holds a user's environment."""

    def __call__(self, line, *more):
        return CliRunner().invoke(app, [*line.split(), *more], catch_exceptions=False)

    def json(self, line, *more):
        result = self(line, *more, "--json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    def refusal(self, line, *more):
        result = self(line, *more)
        assert (result.exit_code, result.stdout.replace("a corridor\n", "")) == (2, "")
        message = result.stderr[result.stderr.index("Error: ") :]
        assert len(message.splitlines()) <= 2, message
        return message

    def start(self, line, **options):
        code = "from tilecode_rl.cli.main import main; main()"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", code, *line.split()], **pipes, **options)

    def logged(self, folder, tag):
        events = EventAccumulator(str(folder), {"tensors": 0}, {"scalars": 0, "images": 0})
        return events.Reload().Tensors(tag)

    def steps_logged(self, folder, tag):
        return [event.step for event in self.logged(folder, tag)]


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("hall.py").write_text(OWN_ENV)
    known = set(gym.registry)
    yield Cli()
    sys.modules.pop("hall", None)
    for name in gym.registry.keys() - known:
        del gym.registry[name]
