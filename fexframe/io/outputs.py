"""Guarded output: never replace or delete a file that fexframe did not write, or an edited one."""

import abc
import contextlib
import functools
import hashlib
import itertools
import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Self

import filelock

from fexframe.digests import digest
from fexframe.errors import FexframeError, RunError
from fexframe.io.files import encode_content, index_files, prepare_directory, write_file
from fexframe.io.ledgers import LEDGER_FILE, DirectoryLedger, FileLedger
from fexframe.io.signatures import has_output_signature

_LOCK_FILE = ".fexframe.lock"
_MAX_LISTED_FILES = 20
_LOGGER = logging.getLogger(__name__)


class OutputConflictError(FexframeError):
    """Writing would lose data that the user may need. `force=True` overrides the refusal."""

    def __init__(self, reason: str, force_effect: str, argument: str = "-o") -> None:
        super().__init__(
            f"{reason}. Choose another {argument}, or pass --force (force=True) to {force_effect}"
        )


def format_names(names: Iterable[str]) -> str:
    """Join `names` for an error message, and abbreviate a long list."""
    names = list(names)
    omitted_count = len(names) - _MAX_LISTED_FILES
    return ", ".join(names[:_MAX_LISTED_FILES]) + f" and {omitted_count} more" * (omitted_count > 0)


def capture_files(name: str, writer: Callable[[Path], object]) -> dict[str, bytes]:
    """Call `writer` on a temporary path called `name`; return its files by name, `name` last."""
    with tempfile.TemporaryDirectory(prefix="fexframe-") as directory:
        writer(Path(directory, name))
        paths = sorted(Path(directory).iterdir(), key=lambda path: (path.name == name, path.name))
        return {path.name: path.read_bytes() for path in paths}


def hash_content(content: bytes | str) -> str:
    """Return the `digest` of a file that contains `content`."""
    return digest(hashlib.sha256(encode_content(content)).hexdigest())


class GuardedOutput(abc.ABC):
    """Writes files, named relative to `directory`, and records their hashes in `ledger`."""

    def __init__(
        self,
        directory: Path,
        ledger: DirectoryLedger | FileLedger,
        inputs: Iterable[Path],
        force: bool,
    ) -> None:
        self.directory, self.force = directory, force
        self._ledger, self._inputs = ledger, inputs

    def check_files(self, names: Iterable[str]) -> None:
        """Raise, naming each file, unless all of `names` may be written. Call it before work."""
        self._check_hashes(dict.fromkeys(names))

    def write_files(self, contents: Mapping[str, bytes | str]) -> None:
        """Check all files again, since one may have been edited during the run, then write them."""
        hashes = {name: hash_content(content) for name, content in contents.items()}
        self._check_hashes(hashes)
        for name, content in contents.items():
            self._prepare_write(name, hashes[name])
            self._ledger.add_hash(name, hashes[name])  # first, so that a killed run can resume
            write_file(self.directory / name, content)
            self._ledger.confirm_hash(name, hashes[name])

    def save_file(self, name: str, writer: Callable[[Path], object]) -> None:
        """Write the file that `writer(path)` creates, and any side files, such as textures."""
        self.write_files(capture_files(name, writer))

    def hash_file(self, name: str) -> str | None:
        """Return the hash of the file `name`, or None if it cannot be read."""
        with contextlib.suppress(OSError):
            if (self.directory / name).is_file():
                return digest(self.directory / name)
        return None

    @abc.abstractmethod
    def _prepare_write(self, name: str, new_hash: str) -> None: ...

    @abc.abstractmethod
    def _accepts_unrecorded(self, name: str) -> bool: ...

    @functools.cached_property
    def _input_index(self) -> dict[tuple[int, int], Path]:
        return index_files(self._inputs)

    def _find_input(self, name: str) -> Path | None:
        identities = index_files([self.directory / name])
        return next(filter(None, map(self._input_index.get, identities)), None)

    def _check_hashes(self, new_hashes: Mapping[str, str | None]) -> None:
        conflicts = []
        for name, new_hash in new_hashes.items():
            path = self.directory / name
            if not os.path.lexists(path):
                continue
            if input_path := self._find_input(name):
                raise FexframeError(
                    f"the output would replace the input {input_path}; choose another -o"
                )
            if path.is_dir():
                raise FexframeError(f"{path} is a directory, but the output must be a file")
            if self.force:
                continue
            recorded_hashes, current_hash = self._ledger.get_hashes(name), self.hash_file(name)
            if current_hash and current_hash in {*recorded_hashes, new_hash}:
                continue
            if recorded_hashes:
                conflicts.append(f"{name} (edited)")
            elif not self._accepts_unrecorded(name):
                conflicts.append(f"{name} (not written by fexframe, or edited)")
        if conflicts:
            raise OutputConflictError(
                f"the output would replace files in {self.directory}: {format_names(conflicts)}",
                "replace them",
            )


class OutputDirectory(GuardedOutput):
    """A context manager that locks `directory`, and keeps its ledger in `outputs.json`.

    Args:
        command: The owner of the written files; `remove_stale_files` ignores other commands'.
        inputs: Files that are never replaced or deleted, even with `force`.
        force: Replace unrecorded and edited files.
    """

    _ledger: DirectoryLedger

    def __init__(
        self, directory: str | Path, command: str, inputs: Iterable[Path] = (), force: bool = False
    ) -> None:
        super().__init__(Path(directory), DirectoryLedger(Path(directory), command), inputs, force)
        self._written_names: set[str] = set()
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        prepare_directory(self.directory)
        with contextlib.ExitStack() as cleanup:
            self._acquire_lock(cleanup)
            if not self._ledger.load():
                self.check_files([LEDGER_FILE])
            cleanup.callback(self._ledger.save)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        # After an error the journal suffices, and a second error must not mask the first.
        with contextlib.suppress(*([RunError] if error_type else [])):
            self._cleanup.close()

    def list_recorded_files(self) -> list[str]:
        """Return the names that earlier runs of this command wrote."""
        return self._ledger.list_names()

    def is_edited(self, name: str) -> bool:
        """Return whether the file `name` exists with content that fexframe did not record."""
        return self.hash_file(name) not in {None, *self._ledger.get_hashes(name)}

    def has_content(self, name: str, content: bytes) -> bool:
        """Return whether the file `name` contains exactly `content`."""
        return self.hash_file(name) == hash_content(content)

    def adopt_files(self, names: Iterable[str]) -> None:
        """Treat unrecorded `names` as unedited outputs: 0.1.0 kept no ledger for most commands."""
        for name in names:
            if not self._ledger.get_hashes(name) and (file_hash := self.hash_file(name)):
                self._ledger.confirm_hash(name, file_hash)

    def remove_files(self, names: Iterable[str]) -> None:
        """Delete those of `names` that fexframe wrote, unless they were edited or are inputs."""
        for name in names:
            path = self.directory / name
            if (
                path.parent.resolve().is_relative_to(self.directory.resolve())
                and self.hash_file(name) in self._ledger.get_hashes(name)
                and not self._find_input(name)
            ):
                path.unlink()
            self._ledger.remove_name(name)

    def remove_stale_files(self) -> None:
        """Delete this command's earlier outputs that this run did not write."""
        self.remove_files(sorted({*self.list_recorded_files()} - self._written_names))

    def _prepare_write(self, name: str, new_hash: str) -> None:
        self._written_names.add(name)

    def _accepts_unrecorded(self, name: str) -> bool:
        return False

    def _acquire_lock(self, cleanup: contextlib.ExitStack) -> None:
        path = self.directory / _LOCK_FILE
        lock = filelock.FileLock(path)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            _LOGGER.warning("Waiting for another fexframe run that writes to %s", self.directory)
            lock.acquire()
        cleanup.callback(lock.release)
        # filelock reopens a lock file that was unlinked while it waited. Windows refuses to unlink.
        cleanup.callback(_unlink_if_permitted, path)


class OutputFile(GuardedOutput):
    """The file `path` that the user named, and its side files. Construction checks them all.

    The ledger is in the user's state directory, so nothing is added beside `path`. An unrecorded
    file in fexframe's own format may come from 0.1.0 or another machine: it is replaced, and kept
    as `<name>.bak` if the new content differs.

    Args:
        inputs: Files that are never replaced, even with `force`.
        force: Replace unrecorded and edited files, with no backup.
        side_names: Other files that will be written in the directory of `path`.
    """

    def __init__(
        self,
        path: str | Path,
        inputs: Iterable[Path] = (),
        force: bool = False,
        side_names: Iterable[str] = (),
    ) -> None:
        self.path = Path(path)
        super().__init__(self.path.parent, FileLedger(self.path.parent), inputs, force)
        self._has_signature = has_output_signature(self.path)
        self.check_files([self.path.name, *side_names])
        prepare_directory(self.directory)

    def save(self, writer: Callable[[Path], object]) -> None:
        """Write `path`, and any side files, as `writer(path)` creates them."""
        self.save_file(self.path.name, writer)

    def _accepts_unrecorded(self, name: str) -> bool:
        return self._has_signature or self.hash_file(name) == hash_content(b"")

    def _prepare_write(self, name: str, new_hash: str) -> None:
        disposable_hashes = {None, new_hash, hash_content(b""), *self._ledger.get_hashes(name)}
        if self.force or self.hash_file(name) in disposable_hashes:
            return
        candidates = (self.directory / f"{name}.bak{index or ''}" for index in itertools.count())
        backup_path = next(path for path in candidates if not os.path.lexists(path))
        (self.directory / name).rename(backup_path)
        _LOGGER.warning("%s may have been edited, so it is kept as %s", name, backup_path)


def _unlink_if_permitted(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
