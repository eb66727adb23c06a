"""The mutable description of a scan file, from which its record is built."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import attrs

from fexframe.digests import digest
from fexframe.errors import FexframeError
from fexframe.io import get_stem, get_suffix, normalise_name, sanitise_file_name


@attrs.define
class Entry:
    """A scan file and its labels. A blank field is unknown.

    Attributes:
        landmarks: The landmark file that the user gave for this scan.
        database_landmarks: The database's landmark file for this scan.
        is_from_database: The file's name follows the convention of a published database.
        location: The file and line of the table row that describes the scan, for messages.
    """

    path: Path
    id: str = ""
    subject: str = ""
    expression: str = ""
    intensity: float | None = None
    tags: dict[str, str] = attrs.Factory(dict)
    photo: Path | None = None
    landmarks: Path | None = None
    database_landmarks: Path | None = None
    in_correspondence: bool = False
    is_from_database: bool = False
    location: str = ""


def assign_ids(entries: Sequence[Entry]) -> None:
    """Give each of `entries` a unique id that is a safe file name, independent of order.

    The default id is the file's stem. Colliding ids get the suffix, then directory names, and as a
    last resort a hash of the path.

    Raises:
        FexframeError: Two entries were given the same id explicitly.
    """
    unnamed_entries = [entry for entry in entries if not entry.id]
    for entry in entries:
        entry.id = sanitise_file_name(entry.id or get_stem(entry.path))
    for entry in _find_collisions(unnamed_entries, entries, per_directory=True):
        entry.id = sanitise_file_name(f"{entry.id}_{get_suffix(entry.path)[1:]}")
    for entry in _find_collisions(unnamed_entries, entries, per_directory=True):
        entry.id = _build_hashed_id(entry.path, entry.path.name)
    for depth in range(max((len(entry.path.parents) for entry in unnamed_entries), default=0)):
        if not (collisions := _find_collisions(unnamed_entries, entries)):
            break
        for entry in collisions:
            if depth < len(entry.path.parents):
                entry.id = sanitise_file_name(f"{entry.path.parents[depth].name}_{entry.id}")
    for entry in _find_collisions(unnamed_entries, entries):
        entry.id = _build_hashed_id(entry.path, str(entry.path))
    entries_by_id: dict[str, Entry] = {}
    for entry in entries:
        if (first := entries_by_id.setdefault(normalise_name(entry.id), entry)) is not entry:
            locations = " and ".join(str(item.location or item.path) for item in (first, entry))
            raise FexframeError(f"two scans have the id '{entry.id}' ({locations}); rename one")


def _build_hashed_id(path: Path, unique_text: str) -> str:
    return f"{sanitise_file_name(get_stem(path)[:40])}_{digest(os.fsencode(unique_text).hex())[:8]}"


def _find_collisions(
    unnamed_entries: Sequence[Entry], entries: Sequence[Entry], per_directory: bool = False
) -> list[Entry]:
    def build_key(entry: Entry) -> tuple[str, Path | None]:
        return normalise_name(entry.id), entry.path.parent if per_directory else None

    counts = Counter(map(build_key, entries))
    return [entry for entry in unnamed_entries if counts[build_key(entry)] > 1]
