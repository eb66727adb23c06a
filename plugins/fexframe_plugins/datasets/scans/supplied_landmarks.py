"""Pairs scans with the landmarks that are supplied for them."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from fexframe.data import LANDMARKS, Array, Landmarks
from fexframe.errors import FexframeError, ScanError
from fexframe.io import (
    LANDMARK_FORMATS,
    Scheme,
    get_stem,
    get_suffix,
    list_files,
    read_landmark_table,
    read_scan_landmarks,
)
from fexframe_plugins.datasets.scans.entry import Entry
from fexframe_plugins.datasets.scans.lookup import EntryIndex

type LandmarkLoaders = dict[str, Callable[[], Landmarks]]


def build_landmark_loaders(
    entries: list[Entry], path: Path | None, scheme: Scheme | None, use_database: bool
) -> LandmarkLoaders:
    """Build a picklable loader for each scan that has supplied landmarks.

    Args:
        entries: The scans.
        path: A landmark file or directory. It overrides a manifest's files.
        scheme: The names of the points in the user's files.
        use_database: Use a database's landmark file where the user gives none.

    Returns:
        The loaders, by scan id.
    """
    loaders: LandmarkLoaders = {}
    for entry in entries:
        if entry.landmarks:
            loaders[entry.id] = partial(_load_landmarks, entry.landmarks, entry.path, scheme)
        elif entry.database_landmarks and use_database:
            loaders[entry.id] = partial(_load_landmarks, entry.database_landmarks, entry.path, None)
    if path is None:
        return loaders
    build_loaders = _build_directory_loaders if path.is_dir() else _build_table_loaders
    if not (overrides := build_loaders(entries, path, scheme)):
        raise FexframeError(
            f"{path.name} has landmarks for none of the scans, such as '{entries[0].id}'"
        )
    return loaders | overrides


def _build_table_loaders(
    entries: list[Entry], path: Path, scheme: Scheme | None
) -> LandmarkLoaders:
    index = EntryIndex(entries)
    if get_suffix(path) == ".lm2" or "" in (table := read_landmark_table(path, scheme)):
        candidates = entries if len(entries) == 1 else index.find_candidates(get_stem(path))
        if len(candidates) != 1:
            raise FexframeError(f"{path.name} does not identify its scan; add an id column")
        return {candidates[0].id: partial(_load_landmarks, path, candidates[0].path, scheme)}
    points_by_id = defaultdict[str, dict[str, Array]](dict)
    for name, points in table.items():
        if entry := index.find_entry(name, path.name):
            if points_by_id[entry.id].keys() & points.keys():
                raise FexframeError(f"{path.name} gives the landmarks of '{entry.id}' twice")
            points_by_id[entry.id] |= points
            _validate_names(points_by_id[entry.id], path)
    return {scan_id: partial(dict, points) for scan_id, points in points_by_id.items()}


def _build_directory_loaders(
    entries: list[Entry], directory: Path, scheme: Scheme | None
) -> LandmarkLoaders:
    """Pair each file in `directory` with the scan of the same stem."""
    index = EntryIndex(entries)
    paths_by_id: dict[str, Path] = {}
    loaders: LandmarkLoaders = {}
    for path in list_files(directory.absolute(), LANDMARK_FORMATS):
        for entry in index.find_candidates(str(path)):
            if (first_path := paths_by_id.setdefault(entry.id, path)) != path:
                message = f"both {first_path} and {path} give landmarks for '{entry.id}'"
                loaders[entry.id] = partial(_raise_scan_error, message)
            else:
                loaders[entry.id] = partial(_load_landmarks, path, entry.path, scheme)
    return loaders


def _raise_scan_error(message: str) -> Landmarks:
    raise ScanError(message)


def _load_landmarks(path: Path, scan_path: Path, scheme: Scheme | None) -> Landmarks:
    try:
        points = read_scan_landmarks(path, scan_path, scheme)
        _validate_names(points, path)
    except FexframeError as error:
        raise ScanError(str(error)) from error
    return points


def _validate_names(names: Collection[str], path: Path) -> None:
    """Matching ignores points with unknown names, so a misspelt name is an error."""
    unknown_names = [name for name in names if name not in LANDMARKS]
    missing_names = [name for name in LANDMARKS if name not in names]
    for name in unknown_names:
        matches = difflib.get_close_matches(name.lower(), missing_names, 1, 0.85)
        if matches and abs(len(matches[0]) - len(name)) <= 1:
            raise FexframeError(
                f"{path.name}: no landmark is '{name}'; did you mean '{matches[0]}'?"
            )
    if unknown_names and len(missing_names) == len(LANDMARKS):
        raise FexframeError(
            f"{path.name}: none of its {len(unknown_names)} points has a known name, such as "
            "nose_tip; rename them, or give a landmark scheme"
        )
