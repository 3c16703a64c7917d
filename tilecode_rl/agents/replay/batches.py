"""Replaying one batch on a thread, while the environment plays the next.

Replay trains a table of its own, which the agent takes over when its next batch is full. That lag
is counted in steps, so a run gives the same result on any number of cores.
"""

import os
import threading
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import bind, unrolled_kernel
from tilecode_rl._numba.packed import Packed
from tilecode_rl._numba.rows import Rows
from tilecode_rl.agents.engine.learner import Learner
from tilecode_rl.agents.lock import interrupt_deferred
from tilecode_rl.agents.replay.update import replay_batch

_WRITTEN = ["error_size", "batch_error", "next_novel"]  # The `stats` that replay changes.
_NAME = "tilecode-rl replay"


class Replayer:
    """Runs `replay_batch` on a copy of each record that acting goes on changing."""

    _source: Learner | None = None  # What `_copy` was made from.
    _thread: threading.Thread | None = None

    def next_batch(self, learner: Learner) -> None:
        """Act on what the last batch taught, and start on the new steps."""
        stats = learner.state.stats[0]
        self.wait(learner)
        if learner is not self._source:
            self._prepare(learner)
        with interrupt_deferred():
            if stats["bonus"] or stats["is_exact"]:  # Both read the counts that acting changes.
                self._start(learner)
                self.wait(learner)
                _take_over(learner)
            else:
                _take_over(learner)
                self._start(learner)

    def wait(self, learner: Learner) -> None:
        """Let the running batch finish. It changes no result, whenever it is called."""
        if self._thread is not None:
            with interrupt_deferred():  # An interrupted `join` marks a live thread as ended.
                self._thread.join()
                learner.state.stats[_WRITTEN] = self._copy.state.stats[_WRITTEN]
                self._thread = None

    def _prepare(self, learner: Learner) -> None:
        copy = learner._replace(
            weights=learner.state.replayed,
            options=learner.options.copy(),
            counters=learner.counters.copy(),
            state=learner.state._replace(stats=learner.state.stats.copy()),
        )
        self._replay: Any = bind(replay_batch, Packed(copy))
        self._copy, self._source = copy, learner

    def _start(self, learner: Learner) -> None:
        copy, stats = self._copy, learner.state.stats
        copy.options[:], copy.counters[:] = learner.options, learner.counters
        copy.state.stats[:] = stats
        copy.state.stats["rows"] -= 1  # The newest row is still being written.
        thread = threading.Thread(target=self._replay, name=_NAME)
        thread.start()
        self._thread, stats["fresh"] = thread, 0


def _take_over(learner: Learner) -> None:
    state, stats = learner.state, learner.state.stats[0]
    window = learner.options[0]["averaging"] * stats["seen"]
    share = np.float32(min((stats["seen"] - stats["averaged_at"]) / window, 1.0))
    _copy_and_average(state.replayed, learner.weights, state.average, share)
    stats["averaged_at"] = stats["seen"]


@unrolled_kernel
def _copy_and_average(replayed: Rows, acting: Rows, average: Rows, share: np.float32) -> None:
    for i in range(len(replayed)):
        acting[i] = replayed[i]
        average[i] += share * (replayed[i] - average[i])


def _finish_batches() -> None:
    """A forked process has no other thread, so it would keep a table that is half replayed."""
    for thread in threading.enumerate():
        if thread.name == _NAME:
            thread.join()


if hasattr(os, "register_at_fork"):  # Windows does not fork.
    os.register_at_fork(before=_finish_batches)
