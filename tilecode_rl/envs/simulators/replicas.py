"""Our compiled copies of Gymnasium's environments, each loaded when first used."""

import functools
from importlib import import_module

import gymnasium as gym
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from tilecode_rl._numba.jit import callee
from tilecode_rl.envs.simulators.adapters import adapters, whole_state
from tilecode_rl.envs.simulators.layout import RowLayout
from tilecode_rl.envs.simulators.simulator import ENTRY, Simulator

_MODULES = {
    "Acrobot-v1": "acrobot",
    "CartPole-v1": "cart_pole",
    "MountainCar-v0": "mountain_car",
    "MountainCarContinuous-v0": "mountain_car_continuous",
    "Pendulum-v1": "pendulum",
}


def replica_of(kind: type) -> str | None:
    """The module that replicates an environment class, if any.

    Gymnasium retires an id when its dynamics change, and the replica then falls out of use.
    """
    entry_point = f"{kind.__module__}:{kind.__qualname__}"
    for env_id, module in _MODULES.items():
        if env_id in gym.registry and gym.registry[env_id].entry_point == entry_point:
            return module
    return None


@global_compiler_lock  # Threads that ask at once must get one and the same simulator.
@functools.cache
def load_replica(name: str, layout: RowLayout) -> Simulator:
    """Compile a replica, or read it from the disk cache. It has no time limit."""
    module = import_module(f"tilecode_rl.envs.simulators.{name}")
    observe, size = getattr(module, "observe", whole_state), module.STATE_SIZE
    state_type = types.UniTuple(types.float64, size)
    rows = adapters(module.reset, module.step, observe, state_type, size, layout)

    reset, act = (callee(row, ENTRY, made_from=module.step.py_func) for row in rows)
    return Simulator(reset, act, size, None)
