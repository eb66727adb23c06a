"""The `scans` dataset."""

import logging
import os
from pathlib import Path
from typing import Literal

import attrs

from fexframe.data import NEUTRAL, Record
from fexframe.errors import FexframeError
from fexframe.io import (
    MESH_FORMATS,
    TABLE_FILE,
    TABLE_SUFFIXES,
    UNREADABLE_MESH_SUFFIXES,
    ScanFile,
    SchemeName,
    decode_surrogates,
    find_manifest,
    get_stem,
    get_suffix,
    is_match_output,
    is_mesh_archive,
    list_files,
    load_scheme,
    normalise_name,
)
from fexframe_plugins.datasets.scans import databases, manifests
from fexframe_plugins.datasets.scans.entry import Entry, assign_ids
from fexframe_plugins.datasets.scans.options import UNLABELLED, LabelOptions
from fexframe_plugins.datasets.scans.path_labels import label_from_paths
from fexframe_plugins.datasets.scans.supplied_landmarks import build_landmark_loaders

_LOGGER = logging.getLogger("fexframe.datasets.scans")
_MESH_SUFFIXES = {*MESH_FORMATS, *UNREADABLE_MESH_SUFFIXES}
_LISTED_SUFFIXES = _MESH_SUFFIXES | {f"{suffix}.gz" for suffix in _MESH_SUFFIXES}


@attrs.frozen
class Scans:
    """Scans on disk. The layout is recognised from the contents of `path`.

    Attributes:
        path: A scan, a manifest, a directory of scans, a database's root, or a match's output.
        landmarks: Points to use instead of detected ones: one file for all the scans, or a
            directory with a file named after each.
        scheme: The mapping from supplied points to landmarks, where their labels are nonstandard: a
            built-in scheme's name, or a `.toml` file.
        labels: A table with `id` and any manifest columns, for scans whose names lack them (FRGC).
        database_landmarks: Use the `.bnd`, `.pse`, `.lm3` or `.lm2` beside a database's scan.
        bu3dfe: The mesh to use where a BU-3DFE capture has both: cropped `f3d`, or `raw`.
        subject_from: The source of subjects, where it is ambiguous: a table's column,
            a part of the path (`directory1`, `name`, `word1`), several joined by `+`, or `file`.
        expression_from: The source of expressions: a column, a part of the path, or `none`.
        blank_cells: Whether a blank subject or expression repeats the cell `above`, or is `empty`.
        colour: Load textures and vertex colours; `false` uses the shape alone.
    """

    path: Path = attrs.field(converter=Path)
    landmarks: Path | None = attrs.field(default=None, converter=attrs.converters.optional(Path))
    scheme: SchemeName | Path | None = None
    labels: Path | None = attrs.field(default=None, converter=attrs.converters.optional(Path))
    database_landmarks: bool = True
    bu3dfe: Literal["f3d", "raw"] = "f3d"
    subject_from: str | None = None
    expression_from: str | None = None
    blank_cells: Literal["above", "empty"] | None = None
    colour: bool = True

    def records(self) -> list[Record]:
        """List the scans without reading any mesh.

        Returns:
            A record for each scan, sorted by id, independent of the order of rows or files.

        Raises:
            FexframeError: There is no scan, a table is invalid, or the labels are ambiguous.
        """
        options = LabelOptions(
            subject_from=self.subject_from or "",
            expression_from=self.expression_from or "",
            blank_cells=self.blank_cells,
        )
        other_options = manifests.drop_column_sources(options) if self.labels else options
        entries, root = self._list_entries(self.path.absolute(), other_options)
        if not entries:
            raise FexframeError(f"{self.path} contains no scans ({' '.join(MESH_FORMATS)})")
        assign_ids(entries)
        entries.sort(key=lambda entry: entry.id)
        has_expressions = self.labels and manifests.apply_label_table(entries, self.labels, options)
        if root:
            custom_entries = [
                entry
                for entry in entries
                if not entry.is_from_database and get_suffix(entry.path) in MESH_FORMATS
            ]
            for entry in custom_entries:
                if has_expressions and entry.location:
                    entry.expression = entry.expression or NEUTRAL
            label_from_paths(custom_entries, Path(os.path.normpath(root)), other_options)
        _normalise_subjects(entries)
        scheme = load_scheme(self.scheme) if self.scheme else None
        loaders = build_landmark_loaders(entries, self.landmarks, scheme, self.database_landmarks)
        return [
            Record(
                entry.id,
                ScanFile(entry.path, loaders.get(entry.id), self.colour),
                entry.subject,
                decode_surrogates(entry.expression)
                or (UNLABELLED if has_expressions and not entry.location else NEUTRAL),
                entry.intensity,
                entry.tags,
                entry.photo,
                entry.in_correspondence,
                entry.landmarks,
            )
            for entry in entries
        ]

    def _list_entries(self, path: Path, options: LabelOptions) -> tuple[list[Entry], Path | None]:
        """Return the entries, and their root directory if no table lists them."""
        if not path.exists():
            raise FexframeError(f"{path} does not exist")
        if path.is_dir():
            if manifest := find_manifest(path):
                return manifests.read_manifest(manifest, options), None
            if is_match_output(path):
                entries = manifests.read_match_output(path)
                _log_unlisted_meshes(path, entries)
                return entries, None
            entries = list(map(databases.parse_database_path, _list_mesh_files(path)))
            return databases.select_captures(entries, self.bu3dfe), path
        if path.name == TABLE_FILE and is_match_output(path.parent):
            return manifests.read_match_output(path.parent), None
        if get_suffix(path) in TABLE_SUFFIXES:
            return manifests.read_manifest(path, options), None
        if get_suffix(path) not in _LISTED_SUFFIXES:
            raise FexframeError(
                f"{path.name} is neither a scan ({' '.join(MESH_FORMATS)}) "
                f"nor a manifest ({' '.join(TABLE_SUFFIXES)})"
            )
        entries = [databases.parse_database_path(path)]
        return databases.select_captures(entries, self.bu3dfe), path.parent


def _list_mesh_files(root: Path) -> list[Path]:
    """Include meshes that have no reader, so that each is reported as a failed scan."""
    paths = list_files(root, _LISTED_SUFFIXES, is_match_output)
    paths = [path for path in paths if get_suffix(path) != ".zip" or is_mesh_archive(path)]
    readable_paths = {(p.parent, get_stem(p)): p for p in paths if get_suffix(p) in MESH_FORMATS}
    directories = {directory for path in readable_paths.values() for directory in path.parents}
    selected_paths = []
    for path in paths:
        exported_path = readable_paths.get((path.parent, get_stem(path)))
        if exported_path and get_suffix(path) not in MESH_FORMATS:
            _LOGGER.warning("%s has no reader; %s is used instead", path, exported_path.name)
        elif get_suffix(path) == ".zip" and path.parent / get_stem(path) in directories:
            _LOGGER.warning("%s is skipped; its unpacked directory is used instead", path)
        else:
            selected_paths.append(path)
    return selected_paths


def _log_unlisted_meshes(directory: Path, entries: list[Entry]) -> None:
    """A match directory may also contain the user's own scans, which its table does not list."""
    listed_names = {normalise_name(entry.path.name) for entry in entries}
    paths = list_files(directory, MESH_FORMATS, is_match_output)
    if paths := [path for path in paths if normalise_name(path.name) not in listed_names]:
        _LOGGER.warning(
            "%s is read as a match directory; meshes that %s does not list are skipped: %s "
            "(%d in all)",
            *(directory, TABLE_FILE, paths[0].relative_to(directory), len(paths)),
        )


def _normalise_subjects(entries: list[Entry]) -> None:
    """Give `Ann` and `ann` one spelling, and each scan without a subject a unique one."""
    spellings: dict[str, str] = {}
    for subject in sorted({entry.subject for entry in entries}):
        spellings.setdefault(normalise_name(subject), decode_surrogates(subject))
    for entry in entries:
        default = (
            f"{entry.id} ({UNLABELLED})" if normalise_name(entry.id) in spellings else entry.id
        )
        entry.subject = spellings[normalise_name(entry.subject)] or default
