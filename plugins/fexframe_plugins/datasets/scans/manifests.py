"""Reads the tables that list scans or label them."""

import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from fexframe.data import NEUTRAL
from fexframe.errors import FexframeError
from fexframe.io import (
    COLUMNS,
    ID_OR_FILE,
    MESH_FORMATS,
    TABLE_FILE,
    VISIT_COLUMNS,
    MissingColumnError,
    Row,
    get_suffix,
    normalise_expression,
    normalise_name,
    read_labels,
    read_table,
    sanitise_file_name,
)
from fexframe_plugins.datasets.scans import columns
from fexframe_plugins.datasets.scans.databases import parse_database_path
from fexframe_plugins.datasets.scans.entry import Entry
from fexframe_plugins.datasets.scans.lookup import EntryIndex
from fexframe_plugins.datasets.scans.options import (
    ALL_PATH_PARTS,
    NO_EXPRESSION,
    ONE_SUBJECT_PER_FILE,
    LabelOptions,
)
from fexframe_plugins.datasets.scans.path_labels import is_path_source, label_from_paths
from fexframe_plugins.datasets.scans.path_parsing import parse_paths
from fexframe_plugins.datasets.scans.path_tokens import Role


def read_manifest(path: Path, options: LabelOptions) -> list[Entry]:
    """Read a table with a row for each scan.

    Args:
        path: A table with the column `path`, and optionally `id`, `subject`, `expression`,
            `intensity`, `landmarks` and `photo`. Other columns become tags.
        options: The interpretation to use where the table has several.

    Returns:
        An entry for each row.
    """
    try:
        rows = _read_rows(path, "path", COLUMNS, options)
    except MissingColumnError:
        if not (column := _find_path_column(path)):
            raise
        rows = _read_rows(path, "path", COLUMNS | {"path": column}, options)
    if not rows:
        return []
    entries = [parse_database_path(row.resolve_path()) for row in rows]
    if is_custom := not all(entry.subject for entry in entries):
        columns.resolve_blank_cells(rows, options, "path")
        _check_label_columns(entries, rows, options)
    entries_by_path: dict[str, Entry] = {}
    for entry, row in zip(entries, rows, strict=True):
        entry.id = row.get("id") or entry.id
        _apply_row(entry, row)
        first = entries_by_path.setdefault(os.path.normpath(entry.path), entry)
        if first is not entry:
            conflict = "twice"
            if normalise_name(first.subject) != normalise_name(entry.subject):
                conflict = f"under two subjects, '{first.subject}' and '{entry.subject}'"
            raise FexframeError(
                f"{row['path']} is listed {conflict} ({first.location} and {entry.location})"
            )
    if is_custom:
        _complete_from_paths(entries, rows[0], options)
    return entries


def read_match_output(directory: Path) -> list[Entry]:
    """Return an entry for each row that `fexframe match` wrote to `directory`, failed or not."""
    entries = []
    for row in read_table(directory / TABLE_FILE, ("id", "status")):
        # The quality metrics end at `data`; the columns from there on are tags.
        tag_names = ["status", "reason", *itertools.dropwhile(lambda name: name != "data", row)]
        entries.append(
            Entry(
                directory / f"{sanitise_file_name(row['id'])}.ply",
                row["id"],
                row.get("subject", ""),
                normalise_expression(row.get("expression", "")),
                row.parse_number("intensity"),
                {name: row[name] for name in tag_names if row.get(name)},
                in_correspondence=True,
                location=row.location,
            )
        )
    return entries


def apply_label_table(entries: Sequence[Entry], path: Path, options: LabelOptions) -> bool:
    """Label scans from a table whose `id` column contains their ids or file names.

    Args:
        entries: The scans, which are modified.
        path: The table.
        options: The interpretation to use where the table has several.

    Returns:
        Whether the table has an expression column.
    """
    index, rows_by_id = EntryIndex(entries), dict[str, Row]()
    rows = _read_rows(path, "id", COLUMNS | {"id": ID_OR_FILE, "path": ""}, options)
    if rows:
        columns.resolve_blank_cells(rows, options, "id")
    for row in rows:
        entry = index.find_entry(row["id"], row.location)
        if entry and rows_by_id.setdefault(entry.id, row) != row:
            raise FexframeError(f"{row.location}: '{row['id']}' already has different labels")
    if not rows_by_id:
        raise FexframeError(f"{path.name} labels none of the scans, such as '{entries[0].id}'")
    for entry in entries:
        if entry.id in rows_by_id:
            _apply_row(entry, rows_by_id[entry.id])
    return "expression" in rows[0]


def drop_column_sources(options: LabelOptions) -> LabelOptions:
    """Return `options` without the sources that name a table's columns."""
    sources = {f"{label}_from": "" for label in _select_column_sources(options)}
    return attrs.evolve(options, **sources)  # type: ignore[arg-type]


def _select_column_sources(options: LabelOptions) -> dict[str, str]:
    sources = {"subject": options.subject_from, "expression": options.expression_from}
    return {
        label: source
        for label, source in sources.items()
        if source not in ("", ONE_SUBJECT_PER_FILE, NO_EXPRESSION) and not is_path_source(source)
    }


def _read_rows(
    path: Path, key_column: str, aliases: Mapping[str, str], options: LabelOptions
) -> list[Row]:
    """Return the rows with standard column names, without labels that `options` take elsewhere."""
    sources = _select_column_sources(options)
    options_by_label = {"subject": options.subject_from, "expression": options.expression_from}
    if "name" in options_by_label.values():  # a column takes precedence over the file's name
        rows = read_table(path, (key_column,), aliases)
        if rows and "name" in rows[0]:
            sources |= {
                label: "name" for label, value in options_by_label.items() if value == "name"
            }
    rows = read_labels(path, (key_column,), aliases, sources)
    if rows:
        columns.detect_label_columns(rows, options)
    for label, source in options_by_label.items():
        if source and label not in sources:
            for row in rows:
                row.pop(label, None)
    return rows


def _find_path_column(path: Path) -> str:
    """Return the name of the only column whose cells name meshes, or an empty string."""
    rows = read_table(path)
    names = [
        name
        for name in (rows[0] if rows else ())
        if get_suffix(Path(name)) not in MESH_FORMATS
        and 2 * sum(get_suffix(Path(row[name])) in MESH_FORMATS for row in rows) > len(rows)
    ]
    return names[0] if len(names) == 1 else ""


def _complete_from_paths(entries: Sequence[Entry], first_row: Row, options: LabelOptions) -> None:
    """Infer the labels of missing manifest columns from paths, if subjects may recur."""
    has_subjects, has_expressions = "subject" in first_row, "expression" in first_row
    if has_subjects and has_expressions:
        return
    options = LabelOptions(
        subject_from=ONE_SUBJECT_PER_FILE if has_subjects else options.subject_from,
        expression_from="" if has_expressions else options.expression_from,
    )
    if has_expressions:
        for entry in entries:
            entry.expression = entry.expression or NEUTRAL
    if not (root := _find_root(entries, first_row)):
        return
    has_path_source = is_path_source(options.subject_from) or is_path_source(
        options.expression_from
    )
    expressions = {entry.expression for entry in entries} - {"", NEUTRAL}
    has_visits = any(name in first_row for name in VISIT_COLUMNS)
    paths = parse_paths(entries, root, "")
    has_path_labels = any(path.expression or path.select_tokens(Role.VISIT) for path in paths)
    if has_path_source or expressions or has_visits or has_path_labels:
        label_from_paths(entries, root, options)


def _find_root(entries: Sequence[Entry], first_row: Row) -> Path | None:
    """Return the directory that path labels start at; None for paths on several drives."""
    directories = [Path(os.path.normpath(entry.path.parent)) for entry in entries]
    if len({directory.anchor for directory in directories}) > 1:
        return None
    root = Path(os.path.normpath(first_row.file.parent))
    if all(directory.is_relative_to(root) for directory in directories):
        return root
    return Path(os.path.commonpath(directories))


def _check_label_columns(
    entries: Sequence[Entry], rows: Sequence[Row], options: LabelOptions
) -> None:
    """Raise a `FexframeError` if a label has no column, and another column may contain it."""
    if {"subject", "expression"} <= rows[0].keys():
        return
    path_entries = [Entry(entry.path) for entry in entries]
    if root := _find_root(entries, rows[0]):
        label_from_paths(path_entries, root, LabelOptions(subject_from=ALL_PATH_PARTS))
    if not options.subject_from:
        subjects = [
            item.subject or row["path"] for item, row in zip(path_entries, rows, strict=True)
        ]
        has_groups = len(set(subjects)) < len(subjects)
        columns.check_subject_column(rows, {ALL_PATH_PARTS: subjects} if has_groups else {})
    if not options.expression_from:
        columns.check_expression_column(rows, all(entry.expression for entry in path_entries))


def _apply_row(entry: Entry, row: Row) -> None:
    entry.location = row.location
    entry.subject = row.get("subject") or entry.subject
    entry.expression = row.get("expression") or entry.expression
    if (intensity := row.parse_number("intensity")) is not None:
        entry.intensity = intensity
    if row.get("photo"):
        entry.photo = row.resolve_path("photo")
    if row.get("landmarks"):
        entry.landmarks = row.resolve_path("landmarks")
    entry.tags |= {name: value for name, value in row.items() if value and name not in COLUMNS}
