"""Where runs execute: joblib's threads or processes, or a user's executor, such as Dask's."""

import contextlib
import functools
import itertools
import os
import pickle
import signal
import sys
import threading
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from multiprocessing import Pipe, current_process
from queue import SimpleQueue
from typing import Any, TypeVar

from joblib import Parallel, delayed
from joblib.externals.loky import ProcessPoolExecutor

from tilecode_rl._checks import MAX_WORKERS, import_extra, read_n_jobs

Job = TypeVar("Job")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_EACH: dict[str, Any] = {"return_as": "generator_unordered", "batch_size": 1}
_RESUME = "With an output folder, the same call resumes from the runs that have finished."


def count_workers(n_jobs: int | None, executor: Any) -> int:
    """The most runs to execute at once. An executor's own size is unknown."""
    if not (executor is None or isinstance(executor, str) or hasattr(executor, "submit")):
        raise ValueError(
            "executor must be a concurrent.futures.Executor, a Dask client or a Dask scheduler's "
            f"address, not {executor!r:.80}."
        )
    return MAX_WORKERS if executor is not None and n_jobs in (None, -1) else read_n_jobs(n_jobs)


def in_threads(
    function: Callable[[Job], Result], jobs: Iterable[Job], n_jobs: int, stop: Callable[[], None]
) -> Generator[Result, None, None]:
    """Yield each job's result as it ends.

    However it ends, it calls `stop`, which must make the running jobs return, and waits for them.
    """
    idle = threading.Semaphore(n_jobs)

    def run(job: Job) -> Result:
        with idle:
            return function(job)

    try:
        yield from Parallel(n_jobs, "threading", **_EACH)(map(delayed(run), jobs))
    finally:
        stop()
        for _ in range(n_jobs):
            idle.acquire()
        idle.release(n_jobs)


def as_finished(
    function: Callable[[Job], Result],
    jobs: Iterable[Job],
    n_jobs: int,
    executor: Any = None,
) -> Generator[Result, None, None]:
    """Yield each job's result as it ends, from processes unless there is an executor.

    Closing the iterator cancels the rest.
    """
    try:
        with contextlib.ExitStack() as stack:
            if isinstance(executor, str):
                executor = stack.enter_context(_connect(executor))
            if hasattr(executor, "get_executor"):  # A Dask client.
                executor = executor.get_executor(pure=False)
            if executor is None:
                # joblib reuses workers whose arguments are equal, with the modules that they had.
                following = {"initializer": _follow, "initargs": (_lifeline()[0], uuid.uuid4())}
                options = {"max_nbytes": None, "idle_worker_timeout": 5, **following, **_EACH}
                yield from Parallel(n_jobs, "loky", **options)(map(delayed(function), jobs))
            else:
                yield from _on_executor(executor, function, jobs, n_jobs)
    except BrokenExecutor as error:
        raise ChildProcessError(
            f"A worker has died. If memory ran out, lower n_jobs. {_RESUME}"
        ) from error
    except pickle.PicklingError as error:
        raise ValueError(
            "The environment cannot be sent to another process. Pass a function that makes it "
            "from scratch, or n_jobs=1."
        ) from error


def may_start_processes() -> bool:
    """A worker of `multiprocessing.Pool` may not."""
    return not current_process().daemon


@contextlib.contextmanager
def worker_processes(count: int) -> Iterator[Executor]:
    """Processes that work while this one does. They need no __main__ guard, and end with it."""
    workers = ProcessPoolExecutor(count, initializer=_follow, initargs=(_lifeline()[0], None))
    try:
        yield workers
    finally:
        workers.shutdown(kill_workers=True)


def _on_executor(
    executor: Executor, function: Callable[[Job], Result], jobs: Iterable[Job], n_jobs: int
) -> Generator[Result, None, None]:
    pending: set[Future[Result]] = set()
    done: SimpleQueue[Future[Result]] = SimpleQueue()
    waiting = iter(jobs)
    try:
        while True:
            for job in itertools.islice(waiting, n_jobs - len(pending)):
                pending.add(future := executor.submit(function, job))
                future.add_done_callback(done.put)
            if not pending:
                return
            pending.remove(future := done.get())
            if future.cancelled():
                raise ConnectionError(
                    f"The executor has shut down or lost its scheduler. {_RESUME}"
                )
            yield future.result()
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


@functools.cache
def _lifeline() -> tuple[Any, Any]:
    """A pipe to which nothing is written. Any system tells its readers when this process ends."""
    return Pipe(duplex=False)


def _follow(lifeline: Any, _call: uuid.UUID | None) -> None:
    """Leave Ctrl-C and standard output to the parent, and do not outlive it."""

    def watch() -> None:
        with contextlib.suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    sys.stdout = sys.stderr
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
