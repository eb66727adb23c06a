"""Stores completed work on disk, by key."""

import contextlib
import logging
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

import attrs
import platformdirs

from fexframe.errors import FexframeError, RunError
from fexframe.io.archive import Format
from fexframe.io.files import remove_partial_files

_ENTRY_FORMAT = Format("cache entry", 1, compressed=False)
_SUFFIX = ".fexcache"
_SECONDS_PER_DAY = 86400


def _get_default_directory() -> Path:
    return Path(os.environ.get("FEXFRAME_CACHE") or platformdirs.user_cache_path("fexframe"))


def _make_absolute(path: str | Path | None) -> Path | None:
    return None if path is None else Path(path).expanduser().absolute()


@attrs.frozen
class Cache:
    """A key-value store of nested arrays and scalars, readable only by its owner.

    Attributes:
        folder: The cache directory; None disables caching. The default is `FEXFRAME_CACHE`, or
            else the cache directory of the user.
    """

    folder: Path | None = attrs.field(factory=_get_default_directory, converter=_make_absolute)

    def get(self, key: str) -> dict[str, Any] | None:
        """Return the entry of `key`, or None if it is absent or corrupt."""
        if self.folder is None:
            return None
        path = self.folder / f"{key}{_SUFFIX}"
        try:
            content = _ENTRY_FORMAT.read(path)
        except FexframeError:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # pruning evicts the least recently used entries
        return content

    def put(self, key: str, content: Mapping[str, Any]) -> None:
        """Store `content` under `key`. A write failure is ignored."""
        if self.folder is not None:
            with contextlib.suppress(RunError):
                _ENTRY_FORMAT.write(self.folder / f"{key}{_SUFFIX}", content, private=True)

    def warn_if_unwritable(self) -> None:
        """Log a warning if entries cannot be stored, since `put` is silent."""
        if self.folder is None:
            return
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()
        except OSError as error:
            logging.getLogger(__name__).warning(
                "cannot write the cache %s (%s), so new work will not be reused; "
                "set FEXFRAME_CACHE to a writable directory",
                self.folder,
                error.strerror,
            )

    def get_or_compute[Content](self, key: str, compute: Callable[[], Content]) -> Content:
        """Return the value of `key`, storing `compute()` on a miss. Errors are not cached."""
        if (content := self.get(key)) is None:
            self.put(key, content := {"value": compute()})
        return cast(Content, content["value"])

    def usage(self) -> tuple[int, int]:
        """Return the entry count and the total size in bytes."""
        entries = self._stat_entries()
        return len(entries), sum(status.st_size for status in entries.values())

    def prune(self, max_bytes: float = float("inf"), max_days: float = float("inf")) -> None:
        """Evict entries unused for `max_days`, then the least recently used above `max_bytes`."""
        now, total_bytes = time.time(), 0
        entries = self._stat_entries()
        for path in sorted(entries, key=lambda path: -entries[path].st_mtime):
            total_bytes += entries[path].st_size
            if (
                total_bytes > max_bytes
                or now - entries[path].st_mtime > max_days * _SECONDS_PER_DAY
            ):
                path.unlink(missing_ok=True)
        if self.folder:
            remove_partial_files(self.folder)

    def _stat_entries(self) -> dict[Path, os.stat_result]:
        statuses = {}
        for path in self.folder.glob(f"*{_SUFFIX}") if self.folder else ():
            with contextlib.suppress(FileNotFoundError):  # another run may be pruning
                statuses[path] = path.stat()
        return statuses
