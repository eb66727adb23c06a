"""Hashes files, and caches what is computed from an unchanged file within one process."""

import functools
import hashlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, Concatenate, cast

import xxhash

_MAX_TIMESTAMP_RESOLUTION_SECONDS = 3


def cache_by_file_stat[T](read: Callable[[BinaryIO], T]) -> Callable[[BinaryIO], T]:
    """Cache the result of `read` until the size or a timestamp of the file changes.

    POSIX's ctime is updated by every write, even where a tool restores the modification time.
    Windows has no such time, so nothing is cached there.
    """
    results: dict[tuple[object, ...], T] = {}

    @functools.wraps(read)
    def wrapper(file: BinaryIO) -> T:
        status = os.fstat(file.fileno())
        # A recently modified file may change again within the same timestamp.
        if os.name != "posix" or time.time() - status.st_ctime < _MAX_TIMESTAMP_RESOLUTION_SECONDS:
            return read(file)
        version = file.name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if version not in results:
            results[version] = read(file)
        return results[version]

    return wrapper


def cache_by_content_hash[**P, T](
    load: Callable[Concatenate[Path, P], T],
) -> Callable[Concatenate[Path, P], T]:
    """Cache the last four results of `load`, keyed by its arguments and the content of its path.

    Where `cache_by_file_stat` cannot use the timestamps, a call rehashes the file but skips `load`.
    """
    cached_load: Callable[..., T] = functools.lru_cache(maxsize=4)(
        lambda _content, *args, **keywords: load(*args, **keywords)
    )

    @functools.wraps(load)
    def wrapper(path: Path, /, *args: P.args, **keywords: P.kwargs) -> T:
        if not (path.is_file() and os.access(path, os.R_OK)):
            return load(path, *args, **keywords)  # raises the loader's own error
        return cached_load(compute_content_hash(path), path, *args, **keywords)

    return wrapper


def compute_content_hash(path: Path) -> str:
    """Return the 128-bit XXH3 of `path` in hexadecimal. It is fast, but not cryptographic."""
    with path.open("rb") as file:
        return _hash_file(file)


@cache_by_file_stat
def _hash_file(file: BinaryIO) -> str:
    return str(hashlib.file_digest(cast(Any, file), cast(Any, xxhash.xxh3_128)).hexdigest())
