"""Resolves file names that other systems wrote, and sanitises names for writing."""

import functools
import logging
import os
import re
import unicodedata
from collections.abc import Callable, Container, Iterable
from pathlib import Path

_LOGGER = logging.getLogger(__name__)
_DOUBLE_SUFFIX = re.compile(r"(?<=.)\.(mrk\.json|\w{2,5}\.gz)$", re.IGNORECASE | re.ASCII)
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_UNDECODED_BYTES = re.compile(r"[\udc80-\udcff]+")
_MAX_NAME_BYTES = 180


def decode_surrogates(text: str) -> str:
    """Decode the non-UTF-8 bytes in the file name `text` as Windows-1252, to keep it unique."""
    return _UNDECODED_BYTES.sub(
        lambda run: run[0].encode(errors="surrogateescape").decode("cp1252", "backslashreplace"),
        text,
    )


def normalise_name(name: str) -> str:
    """Normalise a name for comparison.

    Args:
        name: A file name or a label.

    Returns:
        The name in Unicode NFC, case-folded, with single spaces between words.
    """
    return " ".join(unicodedata.normalize("NFC", decode_surrogates(name)).casefold().split())


def get_stem(path: Path) -> str:
    """Return the file name of `path` without the suffix that `get_suffix` returns."""
    return path.name[: len(path.name) - len(get_suffix(path))]


def get_suffix(path: Path) -> str:
    """Return the lower-case suffix of `path`. `.abs.gz` and `.mrk.json` are single suffixes."""
    match = _DOUBLE_SUFFIX.search(path.name)
    return (match[0] if match else path.suffix).lower()


def sanitise_file_name(text: str) -> str:
    """Convert text to a file name that is valid on every operating system.

    Args:
        text: Any text, such as a scan's id.

    Returns:
        A non-empty name with no path separator, which starts no spreadsheet formula.
    """
    name = unicodedata.normalize("NFC", decode_surrogates(text))
    name = re.sub(r"[^\w .,()+-]", "_", name).strip(" .")
    name = re.sub(r"^[+-]", "_", name).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    return f"_{name}" if not name or _WINDOWS_DEVICE.match(name) else name


def build_file_stems(labels: Iterable[str]) -> dict[str, str]:
    """Build a file stem for each label.

    Args:
        labels: Any text, such as the names of expressions.

    Returns:
        A unique lower-case stem of letters, digits and hyphens, by label.
    """
    stems: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        stem = re.sub(r"\W+", "-", label.lower()).strip("-")[:60] or "unnamed"
        while stem in stems.values():
            stem += "_"
        stems[label] = stem
    return stems


def find_file(directory: Path, name: str) -> Path | None:
    """Find a file despite backslashes and differences in letter case.

    Args:
        directory: The directory that a relative `name` starts at.
        name: A path as a file or a user states it. Of an absolute path from another machine, the
            longest trailing part that exists below `directory` is used.

    Returns:
        The existing file, or None.
    """
    name = name.strip().strip('"').replace("\\", "/")
    if _is_file(path := directory / name):
        return path
    parts = [part for part in name.split("/") if part not in ("", ".")]
    is_absolute = re.match(r"/|[A-Za-z]:/", name)
    for start in range(len(parts) if is_absolute else 1):
        path = directory
        for part in parts[start:]:
            path = _resolve_child(path, part)
        if _is_file(path):
            return path
    return None


def list_files(
    root: Path,
    suffixes: Container[str],
    is_excluded: Callable[[Path], bool] = lambda directory: False,
) -> list[Path]:
    """List files recursively, following symbolic links and skipping hidden and lock files.

    Args:
        root: The directory to search.
        suffixes: The lower-case suffixes to include.
        is_excluded: Returns whether to skip a subdirectory.

    Returns:
        The paths, sorted within each directory.
    """
    paths, visited = [], set()
    for parent, subdirectories, names in os.walk(root, onerror=_log_error, followlinks=True):
        directory = Path(parent)
        if directory.resolve() in visited or (directory != root and is_excluded(directory)):
            subdirectories.clear()
            continue
        visited.add(directory.resolve())
        subdirectories[:] = sorted(n for n in subdirectories if not n.startswith((".", "__MACOSX")))
        paths += [directory / name for name in sorted(names) if not name.startswith((".", "~$"))]
    return [path for path in paths if get_suffix(path) in suffixes]


def _log_error(error: OSError) -> None:
    _LOGGER.warning("cannot list the directory %s: %s", error.filename, error.strerror)


def _is_file(path: Path) -> bool:
    # Unlike Path.is_file, this returns False for a name that is too long.
    return os.path.isfile(path)  # noqa: PTH113


def _resolve_child(directory: Path, name: str) -> Path:
    try:
        index = _index_directory(directory, directory.stat().st_mtime_ns)
    except OSError, ValueError:
        index = {}
    spellings = index.get(normalise_name(name), [])
    return directory / (spellings[0] if len(spellings) == 1 else name)


@functools.lru_cache(maxsize=64)
def _index_directory(directory: Path, mtime_ns: int) -> dict[str, list[str]]:
    """Cached by `mtime_ns`, so that thousands of scans in one directory need one listing."""
    spellings: dict[str, list[str]] = {}
    for child in directory.iterdir():
        spellings.setdefault(normalise_name(child.name), []).append(child.name)
    return spellings
