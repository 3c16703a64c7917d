"""On a first run, another core compiles what a search in a model will need.

Kernels depend on the spaces alone. So a process that rehearses on a plant of random numbers leaves
them in the disk cache, while this one compiles its replay learner and plays the first steps.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba.core import event

from tilecode_rl._numba.jit import source_key
from tilecode_rl.agents.replay.agent import ReplayQLearning
from tilecode_rl.agents.replay.refit import FIRST_FIT
from tilecode_rl.agents.search.agent import PolicySearch
from tilecode_rl.data.pairing import Demonstrations
from tilecode_rl.identifying.fitting import FEWEST_ROWS, fit_equations
from tilecode_rl.identifying.identify import assemble
from tilecode_rl.identifying.series import join_stretches, stretches_of_steps
from tilecode_rl.runs.pool import may_start_processes, worker_processes
from tilecode_rl.runs.solving.search import Search
from tilecode_rl.tiling.spaces import FlatSpace


@contextlib.contextmanager
def rehearsing(search: Search) -> Iterator[None]:
    """Begin to rehearse if a kernel turns out to be missing from the disk. It ends with this."""
    real, memory = search.task.real, search.goal.memory
    has_room = search.n_jobs > 1 and may_start_processes()
    with contextlib.ExitStack() as stack:
        waiting = [(real.observation_space, real.action_space, memory)] * has_room

        class Listener(event.Listener):
            def on_start(self, compiling: Any) -> None:
                if waiting and source_key(compiling.data["dispatcher"]):
                    with contextlib.suppress(OSError):  # Then this process compiles it all.
                        stack.enter_context(worker_processes(1)).submit(rehearse, *waiting.pop())

            def on_end(self, compiling: Any) -> None:
                pass

        with event.install_listener("numba:compile", Listener()):
            yield


def rehearse(observation_space: Any, action_space: Any, memory: bool) -> None:
    """Fit a plant, search in it, and act, in the order in which `search_in_model` does."""
    rng, count, flat = np.random.default_rng(0), 2 * FEWEST_ROWS, FlatSpace(observation_space)
    n_actions, example = FlatSpace(action_space).width, observation_space.sample()
    seen = np.array([flat.flatten(observation_space.sample()) for _ in range(count)])
    done, rewards = rng.random((count, n_actions)), rng.random(count)
    log = Demonstrations(seen, done, np.arange(count) == 0, rewards=rewards)
    series = join_stretches(stretches_of_steps(log), n_actions)
    names = [f"signal {j}" for j in range(n_actions + flat.width)]
    moved = np.setdiff1d(range(flat.width), flat.discrete)[0]  # One equation is enough.
    others = [n_actions + j for j in range(flat.width) if j != moved]
    fitted = fit_equations(series, names, others, True, None, rng, is_strict=False)
    plant = assemble(series, *fitted, rewards, observation_space, action_space, names, None)
    PolicySearch(plant, memory=memory, n_jobs=1).learn(1).controller()(example)
    ReplayQLearning(plant, backend="gymnasium").learn(FIRST_FIT + 1).predict(example)
