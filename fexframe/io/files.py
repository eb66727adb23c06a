"""Atomic file writes, which never leave the target truncated after a crash or on a full disk."""

import contextlib
import functools
import os
import secrets
import tempfile
from collections.abc import Iterable
from pathlib import Path

from fexframe.errors import FexframeError, RunError
from fexframe.io.names import decode_surrogates

_PARTIAL_NAME_FORMAT = ".fexframe-{}.partial"
_MAX_WRITE_ATTEMPTS = 10


def encode_content(content: bytes | str) -> bytes:
    """Return `content` as UTF-8, including any file names that had another encoding."""
    return (
        decode_surrogates(content).encode(errors="replace") if isinstance(content, str) else content
    )


def write_file(path: Path, content: bytes | str, private: bool = False) -> None:
    """Replace `path` atomically with `content`, creating its directory.

    Only the owner can read a `private` file.
    """
    data = encode_content(content)
    try:
        path.parent.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
        _remove_partial_files_once(path.parent)
        _replace_with_retries(path, data, 0o600 if private else 0o666)
    except OSError as error:
        hint = "; the path may be too long" if isinstance(error, FileNotFoundError) else ""
        raise RunError(f"cannot write {path}: {error.strerror}{hint}") from error


def remove_partial_files(directory: Path) -> None:
    """Delete the temporary files in `directory`. An active writer retries its write."""
    for path in directory.glob(_PARTIAL_NAME_FORMAT.format("*")):
        with contextlib.suppress(OSError):
            path.unlink()


_remove_partial_files_once = functools.cache(remove_partial_files)


def _replace_with_retries(path: Path, data: bytes, mode: int) -> None:
    """Retry if another process removes the partial file.

    Windows raises the same FileNotFoundError for a path that is too long, so attempts are limited.
    """
    for _ in range(_MAX_WRITE_ATTEMPTS - 1):
        with contextlib.suppress(FileNotFoundError):
            return _replace_file(path, data, mode)
    return _replace_file(path, data, mode)


def _replace_file(path: Path, data: bytes, mode: int) -> None:
    partial_path = path.with_name(_PARTIAL_NAME_FORMAT.format(secrets.token_hex(8)))
    try:
        with open(
            partial_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)
        ) as file:
            file.write(data)
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def prepare_directory(directory: Path) -> None:
    """Create `directory` and verify that it is writable, so that a run fails early."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except FileExistsError as error:
        raise FexframeError(f"{directory} is a file, but the output must be a directory") from error
    except OSError as error:
        raise FexframeError(f"cannot write in {directory}: {error.strerror}") from error


def index_files(paths: Iterable[Path]) -> dict[tuple[int, int], Path]:
    """Map the device and inode of each of `paths` that exists to its path."""
    index: dict[tuple[int, int], Path] = {}
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            status = path.stat()
            index.setdefault((status.st_dev, status.st_ino), path)
    return index
