"""Worker processes that run one task at a time, so that a crash identifies its task."""

import atexit
import collections
import contextlib
import functools
import gc
import multiprocessing.resource_tracker
import os
import pickle
import queue
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import attrs
import threadpoolctl

from fexframe.cache.code_digests import has_expected_code
from fexframe.workers.serialisation import serialise_value, serialise_work

_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1",
    "PYTHONFAULTHANDLER": os.environ.get("PYTHONFAULTHANDLER", ""),  # loky's default dumps stacks
}
_IDLE_TIMEOUT_SECONDS = 60
# For each worker. It bounds the results held in memory behind a slow task.
_PREFETCH_TASK_COUNT = 4

# loky restarts a worker after an idle timeout or memory growth, which loses no task.
warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")


class Crash:
    """The result of a task that killed its process."""


@attrs.define(eq=False)
class Worker:
    """One process, started by its first task and restarted after a crash."""

    _executor: Any = None
    _is_stopped: bool = False
    _idle_start_time: float = 0.0
    _lock: threading.Lock = attrs.Factory(threading.Lock)

    def run(self, work: bytes, working_directory: Path) -> bytes:
        """Return the pickled result of the pickled `work`. A crash is retried once."""
        for _ in range(2):
            try:
                return self._submit_work(work, working_directory).result()
            except BrokenProcessPool:
                with self._lock:
                    self._executor = None
            finally:
                self._idle_start_time = time.monotonic()
        return serialise_value(Crash())

    def kill(self) -> None:
        """Terminate the process and reject further work."""
        with self._lock:
            self._is_stopped = True
            if self._executor:
                self._executor.shutdown(kill_workers=True)

    def _submit_work(self, work: bytes, working_directory: Path) -> Future[bytes]:
        from joblib.externals import loky  # a cached run starts no worker

        with self._lock:
            if self._is_stopped:
                raise InterruptedError
            # loky may miss the crash of a process that it restarted after an idle timeout.
            if (
                self._executor
                and time.monotonic() - self._idle_start_time > 0.9 * _IDLE_TIMEOUT_SECONDS
            ):
                self._executor.shutdown(kill_workers=True)
                self._executor = None
            self._executor = self._executor or loky.ProcessPoolExecutor(
                1,
                timeout=_IDLE_TIMEOUT_SECONDS,
                initializer=_initialise_worker,
                initargs=[os.getpid()],
                env=_WORKER_ENVIRONMENT,
            )
            _block_sigint_in_thread()
            future: Future[bytes] = self._executor.submit(_execute_work, working_directory, work)
            while not (future.running() or future.done()):
                time.sleep(0.001)  # a kill before the task starts prints a traceback
            return future


_idle_workers: queue.LifoQueue[Worker] = queue.LifoQueue()


@contextlib.contextmanager
def acquire_worker() -> Iterator[Worker]:
    """Yield a pooled worker. It is killed on an exception, including `KeyboardInterrupt`."""
    try:
        worker = _idle_workers.get_nowait()
    except queue.Empty:
        worker = Worker()
    try:
        yield worker
    except BaseException:
        worker.kill()
        raise
    _idle_workers.put(worker)


def map_on_workers[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], jobs: int
) -> Iterator[Result | Crash]:
    """Yield `function(task)` for `tasks` in order, on `jobs` workers. Closing early kills them."""
    available_workers: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    worker_count, working_directory = min(jobs, len(tasks)), Path.cwd()

    def run_task(task: Task) -> Result | Crash:
        worker = available_workers.get()
        try:
            result: Result | Crash = pickle.loads(
                worker.run(serialise_task(function, task), working_directory)
            )
            return result
        finally:
            available_workers.put(worker)

    with ThreadPoolExecutor(worker_count) as threads, contextlib.ExitStack() as workers:
        for _ in range(worker_count):
            available_workers.put(workers.enter_context(acquire_worker()))
        futures = collections.deque(
            threads.submit(run_task, task) for task in tasks[: _PREFETCH_TASK_COUNT * worker_count]
        )
        pending_tasks = collections.deque(tasks[len(futures) :])
        while futures:
            result = futures.popleft().result()
            if pending_tasks:
                futures.append(threads.submit(run_task, pending_tasks.popleft()))
            if not futures:  # release the workers even if the iterator is not exhausted
                workers.close()
            yield result


def serialise_task[Task, Result](function: Callable[[Task], Result], task: Task) -> bytes:
    """Return the call `function(task)` as the `work` argument of `Worker.run`."""
    return serialise_work(functools.partial(function, task))


def run_single_threaded[Result](work: Callable[[], Result]) -> Result:
    """Return `work()` on one thread, since parallel sums round non-deterministically."""
    import cv2

    cv2.setNumThreads(1)
    with _get_threadpool_controller().limit(limits=1):
        return work()


def _execute_work(working_directory: Path, work: bytes) -> bytes:
    os.chdir(working_directory)
    expected_digests, work = pickle.loads(work)
    if not has_expected_code(expected_digests):
        os._exit(1)  # the task is retried in a new process
    try:
        return serialise_value(run_single_threaded(pickle.loads(work)))
    except SystemExit:  # loky would raise it in the parent, and end the run
        return serialise_value(Crash())
    finally:
        _freeze_gc_once()


@functools.cache
def _freeze_gc_once() -> None:
    """Exclude imported libraries from the garbage collection that loky runs once a second."""
    gc.freeze()


def _block_sigint_in_thread() -> None:
    """Block SIGINT in this thread, so that child processes inherit the mask during start-up."""
    if os.name == "posix":
        multiprocessing.resource_tracker.ensure_running()  # starting it later resets the mask
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})


def _initialise_worker(parent_pid: int) -> None:
    """Ignore SIGINT, and exit when the process `parent_pid` ends, even by SIGKILL."""

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.2)
        os._exit(1)

    atexit.register(gc.freeze)  # skips a slow final garbage collection
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=exit_with_parent, daemon=True).start()


@functools.cache
def _get_threadpool_controller() -> Any:
    import scipy.linalg  # noqa: F401  (loads the BLAS of SciPy, so that it is limited too)

    return threadpoolctl.ThreadpoolController()
