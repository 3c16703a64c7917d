import copy
import dataclasses
import math
import pickle
import random
from types import ModuleType

import gymnasium as gym
import numba
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from gymnasium.utils.env_checker import check_env

from tilecode_rl import CompiledEnv
from tilecode_rl.envs.recognition import find_simulator, why_not_compiled
from tilecode_rl.envs.world import World

PLANE = Box(-100, 100, (2,))
PRICES = np.array([1.0, 2.0, 3.0])
MOVES = [1, 2]
WIND = 1.0


def reset(rng):
    return rng.random(), 0


def step(state, action, rng):
    x, count = state
    return (x + 0.1 * rng.random(), count + 1), action, count >= 9


def make(reset=reset, step=step, **options):
    spaces = {"observation_space": PLANE, "action_space": Discrete(3, start=-1)}
    return CompiledEnv(reset, step, **spaces | options)


def test_it_passes_gymnasiums_checker():
    check_env(make(max_episode_steps=5), skip_render_check=True)


def test_both_loops_see_the_same_float32_episode(run_compiled):
    env = make()
    env.reset(seed=3)
    steps = [env.step(-1) for _ in range(10)]
    assert steps[0][0].dtype == np.float32
    assert [terminated for _, _, terminated, _, _ in steps] == [False] * 9 + [True]
    assert run_compiled(env, -1, 10, seed=3).tolist() == [[*s[0].tolist(), -1.0] for s in steps]


def test_copies_continue_the_same_episode():
    env = make()
    env.reset(seed=0)
    env.step(0)
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = env.step(1)[0].tolist()
    assert [twin.step(1)[0].tolist() for twin in copies] == [expected] * 2


def test_it_truncates_at_its_time_limit_in_every_episode():
    env = make(max_episode_steps=2)
    for _ in range(2):
        env.reset()
        assert [env.step(0)[3] for _ in range(2)] == [False, True]


@pytest.mark.parametrize(("own", "registered", "tighter"), [(5, 9, 5), (9, 5, 5), (None, 7, 7)])
def test_a_registered_subclass_compiles_with_the_tighter_limit(own, registered, tighter):
    class Mine(CompiledEnv):
        def __init__(self):
            spaces = {"observation_space": PLANE, "action_space": Discrete(2)}
            super().__init__(reset, step, max_episode_steps=own, **spaces)

    spec = gym.envs.registration.EnvSpec("Mine-v0", Mine, max_episode_steps=registered)
    assert find_simulator(gym.make(spec)).time_limit == tighter


def test_an_overridden_method_or_swapped_space_is_really_stepped():
    class Mine(CompiledEnv):
        def step(self, action):
            return super().step(0)

    assert not find_simulator(Mine(reset, step, observation_space=PLANE, action_space=Discrete(2)))
    patched, swapped = make(), make()
    patched.reset = lambda **options: None
    swapped.observation_space = Box(0, 1, (3,))
    assert "reset method" in why_not_compiled(patched)
    assert "space" in why_not_compiled(swapped)


def test_equal_functions_compile_once_but_new_outside_values_are_seen(monkeypatch):
    def windy(gust):
        return make(step=lambda state, action, rng: (state, WIND * gust, False))

    def reward(env):
        env.reset()
        return env.step(0)[1]

    assert find_simulator(windy(2.0)).act is find_simulator(windy(2.0)).act
    assert reward(windy(3.0)) == 3
    monkeypatch.setitem(globals(), "WIND", 10.0)
    assert reward(windy(3.0)) == 30


def test_array_states_and_box_actions_are_private_rounded_copies():
    def push(state, action, rng):
        state[0] += action[0]
        action[0] = 99
        return state[::-1], 0.0, False

    exact = Box(-9, 9, (2,), np.float64)
    env = make(
        lambda rng: np.arange(2), push, observation_space=exact, action_space=Box(0, 1, (1,))
    )
    world = World(find_simulator(env), np.zeros(2), np.array([[0.1]]), 0, np.array([0.0, 1.0]))
    world.act()
    assert world.observation.tolist() == [1.0, float(np.float32(0.1))]
    assert world.actions[0, 0] == 0.1


def test_a_lone_number_is_a_state_and_jitted_functions_work():
    double = numba.njit(lambda x: 2 * x)
    grow = numba.njit(lambda state, action, rng: (double(state), 0, False))
    env = make(lambda rng: 1, grow, observation_space=Discrete(4, start=1))
    assert [env.reset()[0], env.step(0)[0], env.step(0)[0]] == [1, 2, 4]
    with pytest.raises(ValueError, match="within observation_space"):
        env.step(0)


@pytest.mark.parametrize(
    "space", [MultiDiscrete([2, 11]), Tuple([Discrete(2), Discrete(11)]), Box(0, 10, (1, 2), int)]
)
def test_observe_fills_whole_number_spaces(space):
    env = make(observation_space=space, observe=lambda state: (state[1] > 0, state[1]))
    env.reset()
    env.step(0)
    observation = env.step(0)[0]
    assert observation in space
    assert np.ravel(observation).tolist() == [1, 2]


@dataclasses.dataclass
class Spring:
    stiffness: float = 2.0
    limits: tuple = (-1.0, 3.0)

    @property
    def half(self):
        return self.stiffness / 2


def pull(spring, x):
    return np.clip(spring.stiffness * x + spring.half, spring.limits[0], spring.limits[1])


def test_plain_helpers_parameter_objects_and_scalar_clip_work():
    spring = Spring()

    def rewards():
        env = make(step=lambda state, action, rng: (state, pull(spring, action), False))
        env.reset()
        return [env.step(action)[1] for action in (-1, 0, 1)]

    assert rewards() == [-1, 1, 3]
    spring.stiffness = 8.0
    assert rewards() == [-1, 3, 3]


def test_reset_refuses_options():
    with pytest.raises(ValueError, match="takes no options"):
        make().reset(options={"start": 3})


def noise():
    return random.random()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": lambda s, a, rng: (s, np.random.normal(), False)}, "global random.*`rng`"),  # noqa: NPY002
        ({"step": lambda s, a, rng: (s, noise(), False)}, r"noise \(test_comp.*global random"),
        ({"step": lambda s, a, rng: (s, 0.0, False, False, 0)}, "5 values.*max_episode_steps"),
        ({"step": lambda s, a, rng: (s, s + "a", False)}, r"compile step \(.*py, line \d+\)"),
        ({"step": lambda s, a, rng: (s, rng.no_such(), False)}, "no_such"),
        ({"step": lambda s, a, rng: (s, MOVES[a], False)}, "'MOVES'. Make it a tuple"),
        ({"step": lambda s, a: s}, r"step\(state, action, rng\)"),
        ({"step": lambda s, a, rng: (s, 0.0)}, r"\(state, reward, terminated\)"),
        ({"step": lambda s, a, rng: (s, False, 0.5)}, "bool last"),
        ({"step": lambda s, a, rng: (s, s, False)}, "reward as one number"),
        ({"step": lambda s, a, rng: (s[:1], 0, False)}, "length 1, but reset's has length 2"),
        ({"step": lambda s, a, rng: (s, math.nan, False)}, "NaN or infinite reward"),
        ({"step": lambda s, a, rng: (s, PRICES[a + 9], False)}, "step failed.*IndexError"),
        ({"reset": lambda rng: (math.nan, 0.0)}, "reset returned NaN"),
        ({"reset": lambda rng: None}, "reset must return the state"),
        ({"reset": 3}, "plain function"),
        ({"observe": lambda s: s[0]}, "length 1, but observation_space has length 2"),
        ({"observe": lambda s: (math.nan, 0)}, "observe returned NaN"),
        ({"observation_space": Box(0, 1, (3,))}, "pass observe="),
        ({"observation_space": Dict(x=PLANE)}, "observation_space must be"),
        ({"action_space": MultiDiscrete([2, 2])}, "action_space must be"),
        ({"max_episode_steps": 0}, "max_episode_steps"),
    ],
)
def test_a_mistake_gets_a_short_error_at_construction(options, message):
    with pytest.raises(ValueError, match=message) as caught:
        make(**options)
    assert len(str(caught.value)) < 400
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("late_fault", "error", "message"),
    [
        (lambda s, a, rng: (np.full(2 + int(s[1]), 1.0), 0, False), ValueError, "another length"),
        (lambda s, a, rng: ((math.sqrt(-s[1]), 1), 0, False), ValueError, "NaN in the state"),
        (lambda s, a, rng: ((0, s[1] + 1), PRICES[int(s[1])], False), IndexError, "out of bounds"),
    ],
)
def test_a_later_fault_passes_through_a_kernel(run_compiled, late_fault, error, message):
    env = make(step=late_fault)
    with pytest.raises(error, match=message):
        run_compiled(env, 0, 10)


@pytest.mark.parametrize("action", [2, -2, 0.5, math.nan, [0, 1]])
def test_an_action_outside_the_space_is_refused(action):
    env = make()
    env.reset()
    with pytest.raises(ValueError, match="not in the action space"):
        env.step(action)


def test_a_changed_value_in_another_module_is_seen():
    config = ModuleType("config")

    def priced(state, action, rng):
        return state, config.price, False

    for config.price in (1.0, 2.0):
        env = make(step=priced)
        env.reset()
        assert env.step(0)[1] == config.price
