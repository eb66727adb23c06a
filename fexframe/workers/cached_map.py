"""The cached, fault-isolated map, through which all batch work runs."""

import collections
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

from fexframe.cache import Cache
from fexframe.errors import Failure
from fexframe.workers.runtime import CRASH_REASON, Runtime

type CacheEntry = dict[str, Any]
"""Numbers, strings, bytes and arrays, in any nesting of lists and dicts."""


def map_cached[Task](
    runtime: Runtime,
    function: Callable[[Task], CacheEntry | Failure],
    tasks: Sequence[Task],
    keys: Sequence[str],
    label: str | None = None,
) -> Iterator[CacheEntry | Failure]:
    """Yield `function(task)` for each of `tasks`, in order, from the cache or from a worker.

    An exception or a crash gives a `Failure` for that task alone, and is not cached.

    Args:
        runtime: Supplies the workers and the cache.
        keys: For each task, a `make_cache_key` of everything that its result depends on.
        label: The title of the progress bar; None shows none.
    """
    run_part = functools.partial(_run_single_part, function)
    part_keys = [{"result": key} for key in keys]
    return (
        parts["result"] for parts in map_cached_parts(runtime, run_part, tasks, part_keys, label)
    )


def map_cached_parts[Task, Part: Hashable](
    runtime: Runtime,
    function: Callable[[Task, Sequence[Part]], Mapping[Part, CacheEntry | Failure]],
    tasks: Sequence[Task],
    keys: Sequence[Mapping[Part, str | None]],
    label: str | None = None,
    *,
    isolate_crashes: bool = True,
    skip_crashed_parts: bool = False,
) -> Iterator[dict[Part, CacheEntry | Failure]]:
    """Like `map_cached`, for `tasks` whose parts share work but are cached and fail separately.

    After a crash, the parts of that task run one at a time. Yields each task's results by part.

    Args:
        runtime: Supplies the workers and the cache.
        function: Computes the given parts of a task, which are those that the cache lacks.
        keys: For each task, the cache key of each part; None disables caching.
        label: The title of the progress bar; None shows none.
        isolate_crashes: If False, a runtime of one job starts no worker process.
        skip_crashed_parts: A part that crashes in one task fails in all remaining tasks.
    """
    if len(keys) != len(tasks):
        raise ValueError(f"keys must have the length of tasks, {len(tasks)}, not {len(keys)}")
    results: dict[int, dict[Part, CacheEntry | Failure]] = {
        index: _load_parts(runtime.cache, part_keys) for index, part_keys in enumerate(keys)
    }
    pending_indices = collections.deque(results)
    crashed_indices: set[int] = set()

    def pop_completed() -> Iterator[dict[Part, CacheEntry | Failure]]:
        while pending_indices and len(results[index := pending_indices[0]]) == len(keys[index]):
            parts = results.pop(pending_indices.popleft())
            yield {part: parts[part] for part in keys[index]}

    def list_jobs() -> Iterator[tuple[int, dict[Part, str | None]]]:
        for index in pending_indices:
            missing_keys = {
                part: key for part, key in keys[index].items() if part not in results[index]
            }
            if index in crashed_indices:
                yield from ((index, {part: key}) for part, key in missing_keys.items())
            elif missing_keys:
                yield index, missing_keys

    yield from pop_completed()
    while jobs := list(list_jobs()):
        outputs = runtime.map(
            functools.partial(_run_and_store, function, runtime.cache),
            [(tasks[index], part_keys) for index, part_keys in jobs],
            label,
            (lambda _: []) if isolate_crashes else None,
        )
        for (index, part_keys), output in zip(jobs, outputs, strict=True):
            results[index].update(zip(part_keys, output, strict=bool(output)))
            if not output and len(part_keys) > 1:
                crashed_indices.add(index)
            elif not output:
                (part,) = part_keys
                for affected_index in pending_indices if skip_crashed_parts else [index]:
                    if part in keys[affected_index]:
                        results[affected_index].setdefault(part, Failure(CRASH_REASON))
            yield from pop_completed()
            if not output and skip_crashed_parts:
                break


def _load_parts[Part](
    cache: Cache, keys: Mapping[Part, str | None]
) -> dict[Part, CacheEntry | Failure]:
    entries = {part: cache.get(key) for part, key in keys.items() if key}
    return {part: entry for part, entry in entries.items() if entry is not None}


def _run_single_part[Task](
    function: Callable[[Task], CacheEntry | Failure], task: Task, parts: Sequence[str]
) -> dict[str, CacheEntry | Failure]:
    return {parts[0]: function(task)}


def _run_and_store[Task, Part](
    function: Callable[[Task, Sequence[Part]], Mapping[Part, CacheEntry | Failure]],
    cache: Cache,
    job: tuple[Task, Mapping[Part, str | None]],
) -> list[CacheEntry | Failure]:
    """Store each result on the worker, so that an interrupted run loses no completed task.

    The results are returned by position, since an unpickled part need not equal its original.
    """
    task, keys = job
    try:
        results = function(task, list(keys))
        for part, key in keys.items():
            if not isinstance(result := results[part], Failure) and key:
                cache.put(key, result)
    except Exception as error:
        return [Failure.from_error(error)] * len(keys)
    return [results[part] for part in keys]
