"""Exports landmarks and registered shapes as .tps for geomorph, or as .csv."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import get_args

import attrs
import numpy as np

from fexframe.components.factory import create
from fexframe.components.validation import load_validated_records
from fexframe.data import Array, Landmarks, Mesh, Record
from fexframe.errors import FexframeError, ScanError
from fexframe.geometry.anchors import transfer_landmarks
from fexframe.geometry.frames import list_possible_units, measure_face_size
from fexframe.geometry.transforms import Similarity
from fexframe.geometry.units import (
    UNIT_TAGS,
    UNKNOWN_UNIT,
    ScanUnit,
    Unit,
    get_declared_unit,
    parse_stated_unit,
    resolve_unit,
)
from fexframe.io.directories import list_input_paths
from fexframe.io.landmarks import read_landmark_table
from fexframe.io.limits import read_text
from fexframe.io.match_files import TABLE_FILE, TEMPLATE_FILE
from fexframe.io.names import get_stem, get_suffix
from fexframe.io.outputs import OutputFile
from fexframe.io.specimens import (
    POINT_COLUMNS,
    encode_landmarks,
    encode_shapes,
    list_sidecar_names,
    read_all_points,
    select_tag_columns,
)
from fexframe.io.tables import read_table
from fexframe.io.templates import load_template
from fexframe.morphometrics.loading import AlignedMatches, load_matches


@attrs.frozen
class ExportResult:
    """The `ids` of the faces that were written, and `notes` on match statuses and units."""

    ids: Sequence[str]
    notes: Sequence[str] = ()


def export(
    source: str | Path,
    out: str | Path,
    *,
    shapes: bool = False,
    aligned: bool = False,
    unit: Unit = "auto",
    own_units: bool = False,
    force: bool = False,
) -> ExportResult:
    """Write a .tps or .csv file in each scan's own frame, with its unit, labels and tags.

    Args:
        source: The directory that `fexframe match` wrote, or a landmark file to convert.
        out: The file to write.
        shapes: Write every vertex, not the landmarks. `source` may be any meshes of one topology.
        aligned: Write the coordinates of `load_matches`, in mm, not those of the scan's frame.
        unit: The unit of every scan that has no declared unit.
        own_units: Keep each scan's own unit. By default, differing units are converted to mm.
        force: Replace files that were edited or that fexframe did not write.

    Returns:
        The exported ids, and notes on match statuses and units.
    """
    source, out = Path(source), Path(out)
    if get_suffix(out) not in (".tps", ".csv"):
        raise FexframeError(f"out must be a .tps or .csv file, not {out.name}")
    if unit not in get_args(Unit.__value__):
        raise FexframeError(f"unit must be auto, mm, cm, in or m, not '{unit}'")
    output = OutputFile(out, list_input_paths(source), force, list_sidecar_names(out))
    if not shapes and source.is_file() and source.name != TABLE_FILE:
        if aligned:
            raise FexframeError(
                f"aligned requires source to be matches, not the file {source.name}"
            )
        return _convert_landmark_file(source, output, unit, own_units)
    all_records = load_validated_records(create("dataset", "scans", path=source))
    records = [record for record in all_records if not record.failed_earlier]
    if not records:
        raise FexframeError(f"{source} contains no matched mesh")
    template_path = (source if source.is_dir() else source.parent) / TEMPLATE_FILE
    template = load_template(template_path) if template_path.is_file() else None
    if not template and not shapes:
        raise FexframeError(
            f"{source} was not written by `fexframe match`; "
            "to find landmarks on scans, run `fexframe landmarks`"
        )
    if aligned:
        return _export_aligned(
            load_matches(source, unit=unit), output, shapes, own_units, all_records
        )
    topology = template.face.mesh if template else records[0].scan.mesh()
    vertices_by_id, faces, units = {}, {}, {}
    for record, vertices in _load_vertices(records, topology):
        declared_unit = get_declared_unit(record, unit)
        if shapes:
            vertices_by_id[record.id] = vertices
        if template:
            points = transfer_landmarks(template, vertices) | template.locate_extra_points(vertices)
            faces[record.id] = points
            units[record.id] = _resolve_landmark_unit(record.id, points, declared_unit)
        else:
            candidates = [*list_possible_units(topology.moved(vertices)), UNKNOWN_UNIT]
            units[record.id] = declared_unit or ScanUnit(candidates[0])
    scales, columns, notes = _unify_units(units, own_units)
    columns = {record.id: _add_record_columns(record, columns[record.id]) for record in records}
    if shapes:
        scaled_shapes = {key: scales[key](vertices) for key, vertices in vertices_by_id.items()}
        output.write_files(encode_shapes(out, scaled_shapes, columns))
    else:
        scaled_faces = {
            key: scales[key].transform_landmarks(points) for key, points in faces.items()
        }
        output.write_files(encode_landmarks(out, scaled_faces, columns))
    return ExportResult(
        [record.id for record in records], [*_build_status_notes(all_records), *notes]
    )


def _export_aligned(
    matches: AlignedMatches,
    output: OutputFile,
    shapes: bool,
    own_units: bool,
    all_records: Sequence[Record],
) -> ExportResult:
    ids, template = matches.ids.tolist(), matches.template
    for record in all_records:
        if record.id in matches.failures and not record.failed_earlier:
            raise FexframeError(f"{record.id}: {matches.failures[record.id]}")
    scan_units = dict(zip(ids, matches.columns["unit"].tolist(), strict=True))
    units = {
        key: ScanUnit(UNKNOWN_UNIT if scan_units[key] == UNKNOWN_UNIT else "mm", assumed == "true")
        for key, assumed in zip(ids, matches.columns["unit_assumed"], strict=True)
    }
    _, columns, notes = _unify_units(units, own_units)
    columns = {
        record.id: _add_record_columns(
            record, {**columns[record.id], "scan_unit": scan_units[record.id]}
        )
        for record in matches.records
    }
    vertices_by_id = dict(zip(ids, matches.vertices, strict=True))
    if shapes:
        output.write_files(encode_shapes(output.path, vertices_by_id, columns))
    else:
        faces = {
            key: transfer_landmarks(template, vertices) | template.locate_extra_points(vertices)
            for key, vertices in vertices_by_id.items()
        }
        output.write_files(encode_landmarks(output.path, faces, columns))
    return ExportResult(ids, [*_build_status_notes(all_records), *notes])


def write_scan_landmarks(
    output: OutputFile, records: Sequence[Record], faces: Mapping[str, Landmarks], unit: Unit
) -> None:
    """Write `faces`, by record id, in each scan's own unit, so that they can be supplied again."""
    columns = {}
    for record in records:
        if record.id in faces:
            declared_unit = get_declared_unit(record, unit)
            scan_unit = _resolve_landmark_unit(record.id, faces[record.id], declared_unit)
            columns[record.id] = _add_record_columns(record, scan_unit.to_columns())
    output.write_files(encode_landmarks(output.path, faces, columns))


def _convert_landmark_file(
    source: Path, output: OutputFile, unit: Unit, own_units: bool
) -> ExportResult:
    standard_faces = read_landmark_table(source)
    if not any(standard_faces.values()):
        raise FexframeError(f"{source.name} contains no landmarks")
    tags_by_id = _read_face_tags(source)
    faces, units, tags = {}, {}, {}
    for key, points in read_all_points(source).items():
        face_id = key or get_stem(source)
        faces[face_id], tags[face_id] = points, tags_by_id.get(key, {})
        stated_unit = parse_stated_unit(tags[face_id], unit)
        units[face_id] = _resolve_landmark_unit(face_id, standard_faces[key], stated_unit)
    scales, unit_columns, notes = _unify_units(units, own_units)
    faces = {key: scales[key].transform_landmarks(points) for key, points in faces.items()}
    columns = {key: {**tags[key], **unit_columns[key]} for key in faces}
    output.write_files(encode_landmarks(output.path, faces, columns))
    return ExportResult(list(faces), notes)


def _read_face_tags(path: Path) -> dict[str, dict[str, str]]:
    """Return the extra columns of each face, by id, from a file in the layout of an export."""
    if get_suffix(path) not in (".tps", ".csv"):
        return {}
    text = read_text(path)
    if get_suffix(path) == ".tps":
        comments = re.findall(r"(?m)^ID=(.*?)\s*^COMMENT=unit=(\w+) unit_assumed=(\w+)", text)
        table = path.with_name(list_sidecar_names(path)[0])
        rows = (
            {row["id"]: dict(row) for row in read_table(table, ["id"])} if table.is_file() else {}
        )
        return {
            key: {name: value for name, value in rows.get(key, {}).items() if name != "id"}
            | dict(zip(UNIT_TAGS, values, strict=True))
            for key, *values in comments
        }
    if not text.startswith(",".join(POINT_COLUMNS) + ","):
        return {}
    tags: dict[str, dict[str, str]] = {}
    for row in read_table(path, POINT_COLUMNS):
        # A column that differs between the points of a face does not describe the face.
        cells = tags.get(row["id"], row).items()
        tags[row["id"]] = {
            name: value for name, value in cells if name not in POINT_COLUMNS and row[name] == value
        }
    return tags


def _resolve_landmark_unit(
    face_id: str, points: Landmarks, declared_unit: ScanUnit | None
) -> ScanUnit:
    try:
        face_size = measure_face_size(points, load_template().face.landmarks)
    except ScanError:  # fewer than three standard landmarks
        return declared_unit or ScanUnit()
    try:
        return resolve_unit(face_size, declared_unit)
    except ScanError as error:
        raise FexframeError(f"{face_id}: {error}") from error


def _unify_units(
    units: Mapping[str, ScanUnit], own_units: bool
) -> tuple[dict[str, Similarity], dict[str, Mapping[str, object]], list[str]]:
    """Return by id the scaling to the table's unit and the unit cells, and notes for the user."""
    names = sorted({unit.name for unit in units.values()})
    should_convert = len(names) > 1 and not own_units
    if should_convert and (
        unknown_ids := [key for key, unit in units.items() if not unit.millimetres]
    ):
        raise FexframeError(
            f"the unit of {len(unknown_ids)} of {len(units)} faces is unknown, such as "
            f"'{unknown_ids[0]}', so they cannot be converted to mm with the others; state it "
            "in the 'unit' column, or pass --own-units (own_units=True)"
        )
    scales, columns = {}, dict[str, Mapping[str, object]]()
    for key, unit in units.items():
        scales[key] = Similarity(scale=(should_convert and unit.millimetres) or 1.0)
        columns[key] = unit.to_columns() | (
            {"unit": "mm", "scan_unit": unit.name} if should_convert else {}
        )
    action = "all are converted to mm" if should_convert else "each keeps its own"
    notes = [f"The scans' units differ ({', '.join(names)}); {action}."] if names[1:] else []
    return scales, columns, notes


def _add_record_columns(record: Record, unit_columns: Mapping[str, object]) -> Mapping[str, object]:
    labels = {name: getattr(record, name) for name in ("subject", "expression", "intensity")}
    tags = {name: value for name, value in record.tags.items() if name not in UNIT_TAGS}
    columns = {**labels, **unit_columns}
    return columns | select_tag_columns(tags, [*POINT_COLUMNS, *columns])


def _build_status_notes(records: Sequence[Record]) -> list[str]:
    """Return notes with the counts of failed and suspect matches in `records`."""
    status_counts = Counter(
        record.tags.get("status") for record in records if record.in_correspondence
    )
    actions = {"failed": "are omitted", "suspect": "are included"}
    return [
        f"{status_counts[status]} of {len(records)} matches are marked {status}, and {action}."
        for status, action in actions.items()
        if status_counts[status]
    ]


def _load_vertices(records: Sequence[Record], topology: Mesh) -> Iterator[tuple[Record, Array]]:
    for record in records:
        mesh = record.scan.mesh()
        has_same_count = len(mesh.vertices) == len(topology.vertices)
        if not has_same_count or not np.array_equal(mesh.triangles, topology.triangles):
            raise FexframeError(
                f"{record.id} is not in correspondence with the other meshes; "
                "run `fexframe match` first"
            )
        yield record, mesh.vertices
