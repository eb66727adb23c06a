"""Runs tasks on a Dask cluster whose machines share a file system."""

import collections
import contextlib
import functools
import importlib.util
import itertools
import multiprocessing
import pickle
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fexframe.cache import make_cache_key
from fexframe.errors import RunError, format_error
from fexframe.workers.processes import Crash, acquire_worker, serialise_task

_CONNECT_TIMEOUT_SECONDS = 10
_FIRST_WORKER_TIMEOUT_SECONDS = 600
_MIN_THREAD_COUNT = 16  # workers may join after the run starts
_PREFETCH_TASK_COUNT = 4  # for each thread


@contextlib.contextmanager
def connect_to_scheduler(address: str) -> Iterator[Any]:
    """Yield a client of the scheduler at `address`, after waiting for its first worker."""
    if not importlib.util.find_spec("distributed"):
        raise RunError(f"scheduler '{address}' requires Dask: install fexframe[dask]")
    distributed = importlib.import_module("distributed")
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        message = f"cannot connect to a Dask scheduler at {address} ({format_error(error)})"
        raise RunError(message) from error
    with contextlib.closing(client):
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise RunError(f"the Dask scheduler at {address} has no workers") from error
        yield client


def map_on_cluster[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], address: str
) -> Iterator[Result | Crash]:
    """Yield `function(task)` for `tasks` in order, from the cluster at `address`."""
    run_work = functools.partial(_run_in_subprocess, make_cache_key("code"), Path.cwd())
    with connect_to_scheduler(address) as client:
        distributed = importlib.import_module("distributed")
        # The scheduler keeps unscattered arguments, so it can reschedule a lost worker's tasks.
        submissions = (
            client.submit(run_work, serialise_task(function, task), pure=False) for task in tasks
        )
        try:
            thread_count = max(_MIN_THREAD_COUNT, sum(client.nthreads().values()))
            futures = collections.deque(
                itertools.islice(submissions, _PREFETCH_TASK_COUNT * thread_count)
            )
            while futures:
                result = futures.popleft().result()
                futures.extend(itertools.islice(submissions, 1))
                yield pickle.loads(result)
        except distributed.KilledWorker as error:
            message = f"the cluster at {address} lost a task ({format_error(error)})"
            raise RunError(message) from error
        except Exception as error:
            if client.status == "running" and not isinstance(error, distributed.CancelledError):
                raise
            message = f"lost the connection to the Dask scheduler at {address}"
            raise RunError(f"{message}; completed work is in the cache") from error


def _run_in_subprocess(code_key: str, working_directory: Path, work: bytes) -> bytes:
    """Run `work` in a child of the Dask worker, so that a crash does not kill that worker."""
    if code_key != make_cache_key("code"):
        raise RunError("a Dask worker has different versions of fexframe or its libraries")
    if not working_directory.is_dir():
        raise RunError(f"the working directory {working_directory} must exist on every Dask worker")
    multiprocessing.current_process().daemon = False  # a daemonic process cannot have children
    with acquire_worker() as worker:
        return worker.run(work, working_directory)
