"""An agent that learned with action masks obeys them once exported."""

import subprocess

import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl import ReplayQLearning, Sarsa, export

STATES = np.float32(np.arange(40) % 5)[:, None]
KINDS = {
    "one dimension": (Sarsa, gym.spaces.Discrete(5, start=-1)),
    "chosen together": (Sarsa, gym.spaces.MultiDiscrete([2, 3], start=[4, 0])),
    "chosen apart": (ReplayQLearning, gym.spaces.MultiDiscrete([2, 3], start=[4, 0])),
}
MASKS = np.random.default_rng(0).random((40, 5)) < 0.5
MASKS[np.arange(40), np.arange(40) % 2] = MASKS[np.arange(40), 2 + np.arange(40) % 3] = True


class Masked(gym.Env):
    observation_space = gym.spaces.Box(0, 4, (1,))

    def __init__(self, action_space):
        self.action_space = action_space

    def action_masks(self):
        return np.ones(5, bool)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.choice(STATES), {}

    def step(self, action):
        return STATES[0], self.np_random.normal(), True, False, {}


@pytest.fixture(scope="module", params=KINDS)
def agent(request):
    kind, space = KINDS[request.param]
    return kind(Masked(space), action_masks=True, seed=0).learn(300)


def test_the_header_takes_a_mask(agent, compiled, tmp_path):
    library = compiled([export(agent, tmp_path / "masked.h").path])
    wanted = agent.predict(STATES, action_masks=MASKS)[0].reshape(40, -1)
    stuck = [int(wanted.shape[1] > 1), 0, 0, 0, 0]
    calls = [
        f"{{ float x = {state}, y[2] = {{9, 9}}; const uint8_t mask[] = {{{str(mask)[1:-1]}}};"
        ' int status = masked_act_masked(&x, mask, y); printf("%d %g %g ", status, y[0], y[1]); }'
        for state, mask in zip([*STATES[:, 0], 0], [*(1 * MASKS).tolist(), stuck], strict=True)
    ]
    with library.source.open("a") as source:
        source.write(f"#include <stdio.h>\nint main(void) {{ {' '.join(calls)} return 0; }}\n")
    library.build("gcc", "-o", tmp_path / "program", "-lm")
    printed = np.array(subprocess.check_output(tmp_path / "program").split(), int).reshape(-1, 3)
    assert printed.tolist() == [[0, *action, 9][:3] for action in wanted] + [[1, 9, 9]]


def test_the_graph_takes_a_mask_or_none(agent, run_onnx, tmp_path):
    graph = run_onnx(export(agent, tmp_path / "masked.onnx").path)
    for given, masks in (({"action_mask": MASKS}, MASKS), ({}, MASKS | True)):
        wanted = agent.predict(STATES, action_masks=masks)[0]
        assert graph(STATES, **given).tolist() == wanted.tolist()
    with pytest.raises(Exception, match="allows no action"):
        graph(STATES, action_mask=MASKS & False)


def test_it_is_not_distilled_without_its_masks(agent, tmp_path):
    with pytest.raises(ValueError, match="action masks cannot be shrunk"):
        export(agent, tmp_path / "masked.h", max_bytes=600)
