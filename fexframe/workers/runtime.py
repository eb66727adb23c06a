"""Selects where tasks run. Each task uses one thread, so results are independent of that."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import attrs

from fexframe.cache import Cache
from fexframe.errors import ConfigError, FexframeError
from fexframe.workers.processes import Crash, map_on_workers, run_single_threaded

type Progress = Callable[[str, int, int], None]
"""Called with a label, the completed count and the total count."""

CRASH_REASON = (
    "the process ended: a native library crashed, memory ran out, or a plugin called exit"
)


def _validate_jobs(_runtime: object, _field: object, jobs: int | None) -> None:
    if jobs is not None and jobs < 1:
        raise ConfigError(f"jobs must be 1 or more, not {jobs}")


@attrs.frozen
class Runtime:
    """Execution settings, which do not affect results.

    Attributes:
        jobs: The number of worker processes; by default one for each core.
        cache: The store of completed work.
        progress: A callback that receives a label, the completed count and the total count.
        scheduler: The address of a Dask scheduler, whose workers replace the local processes.
    """

    jobs: int | None = attrs.field(default=None, validator=_validate_jobs)
    cache: Cache = attrs.Factory(Cache)
    progress: Progress | None = None
    scheduler: str | None = None

    def create_counter(self, label: str, total_count: int) -> Callable[[], None]:
        """Return a function that reports one of `total_count` steps under `label`."""
        report_progress = self.progress or (lambda label, completed_count, total_count: None)
        counts = itertools.count(1)
        report_progress(label, 0, total_count)
        return lambda: report_progress(label, next(counts), total_count)

    def map[Task, Result](
        self,
        function: Callable[[Task], Result],
        tasks: Sequence[Task],
        label: str | None = None,
        on_crash: Callable[[Task], Result] | None = None,
    ) -> Iterator[Result]:
        """Yield `function(task)` for each of `tasks`, in order, with progress under `label`.

        A task that kills its process yields `on_crash(task)`, or raises if `on_crash` is None.
        """
        advance_progress = self.create_counter(label, len(tasks)) if label else lambda: None
        for task, result in zip(
            tasks, self._dispatch_tasks(function, tasks, bool(on_crash)), strict=True
        ):
            advance_progress()
            if not isinstance(result, Crash):
                yield result
            elif on_crash:
                yield on_crash(task)
            else:
                raise FexframeError(CRASH_REASON)

    def check_resources(self) -> None:
        """Warn about an unwritable cache, and raise if the scheduler is unreachable."""
        self.cache.warn_if_unwritable()
        if self.scheduler:
            from fexframe.workers.cluster import connect_to_scheduler

            with connect_to_scheduler(self.scheduler):
                pass

    def _dispatch_tasks[Task, Result](
        self, function: Callable[[Task], Result], tasks: Sequence[Task], isolate_crashes: bool
    ) -> Iterator[Result | Crash]:
        if not tasks:
            return iter(())
        if self.scheduler:
            from fexframe.workers.cluster import map_on_cluster

            return map_on_cluster(function, tasks, self.scheduler)
        import joblib

        jobs = self.jobs or joblib.cpu_count()
        if jobs == 1 and not isolate_crashes:
            return (run_single_threaded(functools.partial(function, task)) for task in tasks)
        return map_on_workers(function, tasks, jobs)
