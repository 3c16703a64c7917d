"""Where a sweep's runs execute: threads, processes, Dask or a user's executor."""

import contextlib
import os
import pickle
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from tilecode_rl._checks import import_extra, whole_number

Job = TypeVar("Job")
Result = TypeVar("Result")

MAX_WORKERS = 4096
_CONNECT_SECONDS = 10
_RESUME = "With an output folder, the same sweep resumes from the runs that have finished."


class Pool(NamedTuple):
    """An executor, and the most runs to hand it at once."""

    executor: Executor
    window: int


def read_n_jobs(n_jobs: int | None, executor: Any) -> int:
    """The most runs to execute at once. An executor's own size is unknown."""
    if not (executor is None or isinstance(executor, str) or hasattr(executor, "submit")):
        raise ValueError(
            "executor must be a concurrent.futures.Executor, a Dask client or a Dask scheduler's "
            f"address, not {executor!r:.80}."
        )
    if n_jobs is None or n_jobs == -1:
        return cpu_count() if executor is None else MAX_WORKERS
    return whole_number("n_jobs", n_jobs, 1, MAX_WORKERS)


@contextlib.contextmanager
def open_pool(executor: Any, n_jobs: int, *, threads: bool) -> Iterator[Pool]:
    """The user's executor, which stays open, or else threads or processes of our own."""
    with contextlib.ExitStack() as stack:
        if isinstance(executor, str):
            executor = stack.enter_context(_connect(executor))
        if hasattr(executor, "get_executor"):
            yield Pool(executor.get_executor(pure=False), n_jobs)
        elif executor is not None:
            yield Pool(executor, n_jobs)
        elif threads or n_jobs == 1:
            yield Pool(stack.enter_context(ThreadPoolExecutor(n_jobs)), 2 * n_jobs)
        else:
            # Unlike the standard library's, these need no __main__ guard, and can be killed.
            pool = ProcessPoolExecutor(n_jobs, initializer=_follow, initargs=(os.getpid(),))
            stack.callback(pool.shutdown, kill_workers=True)
            yield Pool(pool, 2 * n_jobs)


def as_finished(
    pool: Pool, function: Callable[[Job], Result], jobs: Iterable[tuple[int, Job]]
) -> Generator[tuple[int, Result], None, None]:
    """Yield each job's number and result as it ends. Closing the iterator cancels the rest."""
    pending: dict[Future[Result], int] = {}
    done: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()

    def take() -> tuple[int, Result]:
        future = done.get()
        if future.cancelled():
            raise ConnectionError(f"The executor has shut down or lost its scheduler. {_RESUME}")
        return pending.pop(future), future.result()

    try:
        for number, job in jobs:
            future = pool.executor.submit(function, job)
            pending[future] = number
            future.add_done_callback(done.put)
            while len(pending) >= pool.window or not done.empty():
                yield take()
        while pending:
            yield take()
    except BrokenExecutor as error:
        raise ChildProcessError(
            f"A worker has died. If memory ran out, lower n_jobs. {_RESUME}"
        ) from error
    except pickle.PicklingError as error:
        raise ValueError(
            "The environment cannot be sent to another process. Pass a function that makes it "
            "from scratch, or n_jobs=1."
        ) from error
    finally:
        for future in pending:
            future.cancel()


def _connect(address: str) -> Any:
    distributed = import_extra("distributed", "dask")
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {address!r:.80} ({error}). Start one with "
            "`dask scheduler`, and pass the address that it prints."
        ) from error


def _follow(parent: int) -> None:
    """Leave Ctrl-C and standard output to the parent, and do not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    sys.stdout = sys.stderr
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
