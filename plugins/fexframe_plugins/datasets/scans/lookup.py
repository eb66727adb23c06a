"""Finds the scan that a table's cell, or a landmark file's name, refers to."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fexframe.errors import FexframeError
from fexframe.io import (
    IMAGE_FORMATS,
    LANDMARK_FORMATS,
    MESH_FORMATS,
    get_stem,
    get_suffix,
    normalise_name,
    sanitise_file_name,
)
from fexframe_plugins.datasets.scans.entry import Entry

# Any other suffix is part of the name: `ann.2` is not `ann`.
_KNOWN_SUFFIXES = {*MESH_FORMATS, *IMAGE_FORMATS, *LANDMARK_FORMATS}


class EntryIndex:
    """An index of entries by id, file name and stem. Parent directories resolve collisions."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._by_id = {normalise_name(entry.id): [entry] for entry in entries}
        by_file_name = defaultdict(list)
        for entry in entries:
            for name in {entry.path.name, get_stem(entry.path)}:
                by_file_name[normalise_name(name)].append(entry)
        self._by_name = dict(by_file_name) | self._by_id

    def find_candidates(self, name: str) -> list[Entry]:
        """Return every entry that the id, file name or path `name` may refer to."""
        if entries := self._by_id.get(normalise_name(sanitise_file_name(name))):
            return entries
        path = Path(normalise_name(name).replace("\\", "/"))
        path_stem = get_stem(path) if get_suffix(path) in _KNOWN_SUFFIXES else path.name
        entries = self._by_name.get(path.name) or self._by_name.get(path_stem, [])
        for depth in range(2, len(path.parts) + 1):
            if len(entries) > 1:
                directory = path.parts[-depth]
                entries = [
                    e for e in entries if normalise_name(e.path.parts[-depth:][0]) == directory
                ]
        return entries

    def find_entry(self, name: str, location: str) -> Entry | None:
        """Return the entry that `name` refers to, or None. `location` prefixes the error."""
        entries = self.find_candidates(name)
        if len(entries) > 1:
            ids = ", ".join(entry.id for entry in entries[:3])
            raise FexframeError(f"{location}: '{name}' could be any of {ids}; use their ids")
        return entries[0] if entries else None
