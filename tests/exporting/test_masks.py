"""An agent that learned with action masks obeys them once exported."""

import subprocess

import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl import Sarsa, export

STATES = np.repeat(np.arange(5), 7)
MASKS = np.tile((np.arange(1, 8)[:, None] >> np.arange(3)) & 1, (5, 1)).astype(bool)


class Masked(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        return 0, {"action_mask": np.ones(3, np.int8)}

    def step(self, action):
        return 1, 0.0, True, False, {"action_mask": np.ones(3, np.int8)}


@pytest.fixture(scope="module")
def agent():
    agent = Sarsa(Masked(), action_masks=True)
    agent.weights[:] = np.random.default_rng(0).normal(size=agent.weights.shape)
    return agent


def test_the_header_takes_a_mask(agent, compiled, tmp_path):
    library = compiled([export(agent, tmp_path / "masked.h").path])
    calls = [
        f"{{ float x = {state}, y = 9; const uint8_t mask[] = {{{str(mask)[1:-1]}}};"
        ' int status = masked_act_masked(&x, mask, &y); printf("%d %d ", status, (int)y); }'
        for state, mask in zip([*STATES, 0], [*(1 * MASKS).tolist(), [0, 0, 0]], strict=True)
    ]
    with library.source.open("a") as source:
        source.write(f"#include <stdio.h>\nint main(void) {{ {' '.join(calls)} return 0; }}\n")
    library.build("gcc", "-o", tmp_path / "program")
    printed = np.array(subprocess.check_output(tmp_path / "program").split(), int).reshape(-1, 2)
    wanted = agent.predict(STATES, action_masks=MASKS)[0]
    assert printed.tolist() == [[0, action] for action in wanted] + [[1, 9]]


def test_the_graph_takes_a_mask_or_none(agent, run_onnx, tmp_path):
    graph = run_onnx(export(agent, tmp_path / "masked.onnx").path)
    for given, masks in (({"action_mask": MASKS}, MASKS), ({}, MASKS | True)):
        wanted = agent.predict(STATES, action_masks=masks)[0]
        assert graph(STATES[:, None], **given).tolist() == wanted.tolist()
    with pytest.raises(Exception, match="allows no action"):
        graph(STATES[:, None], action_mask=MASKS & False)


def test_it_is_not_distilled_without_its_masks(agent, tmp_path):
    with pytest.raises(ValueError, match="action masks cannot be shrunk"):
        export(agent, tmp_path / "masked.h", max_bytes=600)
