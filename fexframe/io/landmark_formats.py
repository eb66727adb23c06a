"""Parsers of landmark files. Each returns the labelled points as they are stored, by face id."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from fexframe.data import Array
from fexframe.errors import FexframeError, ScanError, format_error
from fexframe.io.labels import ID_OR_FILE
from fexframe.io.limits import read_text
from fexframe.io.names import get_suffix
from fexframe.io.schemes import Points
from fexframe.io.tables import (
    TABLE_SUFFIXES,
    Row,
    is_blank,
    normalise_column_name,
    parse_number,
    read_sheet_texts,
    read_table,
)

type PointsById = dict[str, Points]

RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])

_ALIASES = {"id": ID_OR_FILE, "name": "landmark_name label landmark point lm"}
_CARTESIAN_ALIASES = _ALIASES | {axis: f"{axis}_mm" for axis in "xyz"}
_WIDE_COLUMN = re.compile(r"(.+)[_.]([xyz])|([xyz])_?(\d+)")
_HEADER_LENGTH = 50_000
_MISSING_POINT = np.full(3, np.nan)
_MAX_COORDINATE = 1e30
_IDAV_MISSING_COORDINATE = 9999
_FCSV_LABEL_INDEX = 11
_FCSV_STATUS_INDEX = 14
_FCSV_PLACED_STATUS = "2"
_PARSER_ERRORS = (LookupError, TypeError, ValueError, AttributeError, SyntaxError, RecursionError)


def parse_landmark_file(path: Path) -> PointsById:
    """Parse a landmark file without renaming or transforming its points.

    Args:
        path: A file with a suffix in `LANDMARK_FORMATS`.

    Returns:
        Each face's points, with NaN for a missing one. A file with no ids uses the id "".
    """
    if get_suffix(path) not in LANDMARK_FORMATS:
        raise FexframeError(
            f"{path.name} is not a known kind of landmark file; expected: "
            + " ".join(LANDMARK_FORMATS)
        )
    try:
        with np.errstate(all="ignore"):
            faces = LANDMARK_FORMATS[get_suffix(path)](path)
    except (*_PARSER_ERRORS, csv.Error) as error:
        raise ScanError(f"{path.name} is truncated or malformed ({format_error(error)})") from error
    coordinates = np.array([point for points in faces.values() for _, point in points])
    if (np.abs(coordinates) > _MAX_COORDINATE).any():
        raise ScanError(f"{path.name} has a coordinate beyond the limit of {_MAX_COORDINATE:g}")
    return faces


def is_ras(path: Path) -> bool:
    """Return whether the Slicer file at `path` declares RAS, in which x and y are negated."""
    if get_suffix(path) in TABLE_SUFFIXES:
        return _find_axes(_read_table_start(path)) == "ras"
    if get_suffix(path) not in (".fcsv", ".mrk.json"):
        return False
    return bool(re.search(r'(?i)CoordinateSystem"?\s*[=:]\s*"?(RAS|0)', read_text(path)))


def parse_pixel_landmarks(path: Path) -> Points:
    """Return the points of the Bosphorus .lm2 file at `path`, as pixel x, pixel y and 0."""
    labels, _, rows = read_text(path).partition("Labels:")[2].partition("2D Image coordinates:")
    names, lines = _split_lines(labels), _split_lines(rows)
    if not names or len(names) != len(lines):
        raise ScanError(
            f"{path.name} is truncated or malformed: {len(names)} labels, {len(lines)} points"
        )
    points = [_parse_point([*line.split(), 0], path) for line in lines]
    return list(zip(names, points, strict=True))


def _split_lines(text: str) -> list[str]:
    """Return the stripped lines that are neither empty nor comments."""
    return [line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]


def _parse_point(values: Iterable[Any], path: Path) -> Array:
    cells = ["" if value is None else str(value) for value in values]
    if len(cells) == 1 and is_blank(cells[0]):
        return _MISSING_POINT
    if len(cells) != 3:
        raise ScanError(f"{path.name}: a 3D point needs three numbers, not '{' '.join(cells)}'")
    point = np.array([parse_number(cell, f"{path.name}: a coordinate") for cell in cells], float)
    return _MISSING_POINT if np.isnan(point).any() else point


def _read_table_start(path: Path) -> str:
    return "\n".join(text[:_HEADER_LENGTH] for text in read_sheet_texts(path).values())


def _find_axes(text: str) -> str:
    """Return the names of the coordinate columns: `xyz`, or Slicer's `lps` or `ras`."""
    for line in text.splitlines():
        cells = {normalise_column_name(cell.strip('" ')) for cell in re.split(r"[,;\t|]", line)}
        for axes in ("xyz", "lps", "ras"):
            if cells.issuperset(axes):
                return axes
    return "xyz"


def _parse_table(path: Path) -> PointsById:
    """Parse a row for each point, a row for each face, or rows with no header."""
    text = _read_table_start(path)
    axes = _find_axes(text)
    words = set(re.findall(r"[\w.]+", text.lower()))
    if axes == "xyz" and not words & {"x", "y", "z", "x_mm"}:
        if any(map(_WIDE_COLUMN.fullmatch, words)):
            return _parse_wide_table(path)
        if not words & {"id", "name"}:
            return _parse_headerless_rows(path)
    rows = read_table(path, tuple(axes), _CARTESIAN_ALIASES)
    has_names = any(row.get("name") for row in rows)
    faces: dict[str, list[tuple[str, Array]]] = {}
    for row in rows:
        if has_names and not row["name"]:
            raise FexframeError(f"{row.location}: the landmark's name is blank")
        is_defined = row.get("defined", "").lower() not in ("0", "false")
        point = _parse_row_point(row, axes) if is_defined else _MISSING_POINT
        # A numeric row name is only R's or pandas' row index.
        label = row.get("name") or ("" if row.row_name.isdecimal() else row.row_name)
        faces.setdefault(_get_face_id(row), []).append((label, point))
    return dict(faces)


def _get_face_id(row: Row) -> str:
    if row.get("id") == "":
        raise FexframeError(f"{row.location}: the id is blank")
    return row.get("id", "")


def _parse_row_point(row: Row, columns: Sequence[str]) -> Array:
    """NA in any coordinate marks a missing point; a blank among numbers may be a truncation."""
    numbers = [row.parse_number(column) for column in columns]
    if None not in numbers:
        return np.array(numbers, float)
    if numbers.count(None) < len(numbers) and not all(row[column] for column in columns):
        raise FexframeError(f"{row.location}: a point lacks one of its x, y and z")
    return _MISSING_POINT


def _parse_wide_table(path: Path) -> PointsById:
    rows = read_table(path, ("id",), _ALIASES)
    columns_by_name: dict[str, dict[str, str]] = {}
    for match in filter(None, map(_WIDE_COLUMN.fullmatch, rows[0] if rows else ())):
        columns_by_name.setdefault(match[1] or match[4], {})[match[2] or match[3]] = match[0]
    faces: PointsById = {}
    for row in rows:
        if _get_face_id(row) in faces:
            raise FexframeError(f"{row.location}: the id '{row['id']}' occurs twice")
        faces[row["id"]] = [
            (name, _parse_row_point(row, [columns[axis] for axis in "xyz"]))
            for name, columns in columns_by_name.items()
        ]
    return faces


def _parse_headerless_rows(path: Path) -> PointsById:
    lines = _split_lines("\n".join(read_sheet_texts(path).values()))
    return {"": _parse_point_lines(lines, path)}


def _parse_point_lines(lines: Sequence[str], path: Path) -> Points:
    """Parse lines of `x y z`, each with an optional leading label."""
    text = "\n".join(lines)
    field_count = max((len(line.split()) for line in lines), default=0)
    is_comma_separated = "," in text and ("." in text or ", " in text or field_count < 3)
    delimiter = ";" if ";" in text else "," if is_comma_separated else None
    points = []
    for line in lines:
        cells = [cell.strip().strip('"') for cell in line.split(delimiter)]
        is_single_na = bool(cells[-1]) and is_blank(cells[-1]) and len(cells) < 3
        start = -1 if is_single_na else -3
        if any(cells):
            points.append((" ".join(cells[:start]).strip(), _parse_point(cells[start:], path)))
    return points


def _parse_pts(path: Path) -> PointsById:
    """Parse IDAV Landmark's or iBUG's .pts: a version, a point count, and a line for each point."""
    lines = [line for line in _split_lines(read_text(path)) if line not in ("{", "}")]
    if lines and lines[0].lower().startswith("version"):
        del lines[0]
    if lines and (match := re.fullmatch(r"(?:n_points\s*:\s*)?(\d+)", lines[0])):
        del lines[0]
        if len(lines) != int(match[1]):
            raise ScanError(
                f"{path.name} is truncated or malformed: it declares {match[1]} points, "
                f"and has {len(lines)}"
            )
    points = [
        (label, _MISSING_POINT if (point == _IDAV_MISSING_COORDINATE).all() else point)
        for label, point in _parse_point_lines(lines, path)
    ]
    return {"": points}


def _parse_bu3dfe(path: Path) -> PointsById:
    """Parse rows of a vertex index, x, y and z. The row that starts with `n` is the pose."""
    rows = [line.split() for line in _split_lines(read_text(path)) if line[0] != "n"]
    return {"": [("", _parse_point(row[1:], path)) for row in rows]}


def _parse_bosphorus(path: Path) -> PointsById:
    header, *lines = _split_lines(read_text(path))
    if len(lines) != 2 * int(header.split()[0]):
        raise ScanError(f"{path.name} is truncated or malformed: it declares {header.rstrip(':')}")
    pairs = zip(lines[::2], lines[1::2], strict=True)
    return {"": [(label, _parse_point(line.split(), path)) for label, line in pairs]}


def _parse_meshlab(path: Path) -> PointsById:
    text = read_text(path)
    if "<" not in text:
        return _parse_headerless_rows(path)
    points = []
    for element in ElementTree.fromstring(text.strip()).iter("point"):
        point = _MISSING_POINT
        if element.get("active") != "0":
            point = _parse_point((element.attrib[axis] for axis in "xyz"), path)
        points.append((element.get("name", "").strip(), point))
    return {"": points}


def _parse_slicer_fcsv(path: Path) -> PointsById:
    """Slicer 5 appends a status that the header omits, and gives a skipped point coordinates."""
    text = read_text(path)
    header = re.search(r"columns\s*=\s*([^\r\n]+)", text)
    names = [name.strip().lower() for name in header[1].split(",")] if header else []
    label_index = names.index("label") if "label" in names else _FCSV_LABEL_INDEX
    axis_indices = [names.index(axis) for axis in "xyz"] if names else [1, 2, 3]
    rows = [row for row in csv.reader(_split_lines(text)) if any(row)]
    points = []
    for row in rows:
        status = "".join(row[_FCSV_STATUS_INDEX : _FCSV_STATUS_INDEX + 1]).strip()
        if len(row) <= _FCSV_STATUS_INDEX < len(rows[0]) - 1:
            raise ScanError(f"{path.name} is truncated or malformed: a row has no status")
        point = _MISSING_POINT
        if status == _FCSV_PLACED_STATUS or not status.isdecimal():
            point = _parse_point((row[index].strip() for index in axis_indices), path)
        points.append((row[label_index].strip(), point))
    return {"": points}


def _parse_slicer_json(path: Path) -> PointsById:
    markups = json.loads(read_text(path))["markups"]
    point_lists = [markup for markup in markups if markup.get("type", "Fiducial") == "Fiducial"]
    points = []
    for item in (item for markup in point_lists for item in markup["controlPoints"]):
        is_defined = item.get("positionStatus", "defined") == "defined"
        point = _parse_point(item["position"], path) if is_defined else _MISSING_POINT
        points.append((item.get("label", "").strip(), point))
    return {"": points}


def _parse_menpo(path: Path) -> PointsById:
    document = json.loads(read_text(path))
    groups = document.get("groups", {"": document})
    if isinstance(groups, list):
        positions = [item["point"] for group in groups for item in group["landmarks"]]
        return {"": [("", _parse_point(position, path)) for position in positions]}
    points = []
    for group in groups.values():
        masks = ((label["mask"], label["label"]) for label in group.get("labels", []))
        names = {mask[0]: str(label) for mask, label in masks if len(mask) == 1}
        for index, position in enumerate(group["landmarks"]["points"]):
            points.append((names.get(index, ""), _parse_point(position, path)))
    return {"": points}


def _parse_tps(path: Path) -> PointsById:
    faces: PointsById = {}
    blocks = re.split(r"(?im)^LM(3?)\s*=", "\n".join(_split_lines(read_text(path))))
    for is_3d, block in zip(blocks[1::2], blocks[2::2], strict=True):
        count, *lines = block.strip().splitlines()
        pairs = (line.split("=", 1) for line in lines if "=" in line)
        fields = {key.strip().upper(): value.strip() for key, value in pairs}
        rows = lines[: int(count)]
        if len(rows) != int(count) or any("=" in row for row in rows):
            raise ScanError(
                f"{path.name} is truncated: a specimen lacks some of its {count} points"
            )
        if not is_3d and rows and len(rows[0].split()) == 2:
            raise ScanError(f"{path.name} contains 2D points (LM=); expected 3D points (LM3=)")
        face_id = fields.get("ID") or fields.get("IMAGE", "")
        if face_id in faces:
            raise ScanError(f"{path.name}: each specimen needs a unique ID=; '{face_id}' repeats")
        scale = parse_number(fields.get("SCALE", ""), f"{path.name}: SCALE") or 1.0
        faces[face_id] = [("", scale * _parse_point(row.split(), path)) for row in rows]
    return faces


LANDMARK_FORMATS: dict[str, Callable[[Path], PointsById]] = {
    **dict.fromkeys(TABLE_SUFFIXES, _parse_table),
    ".pp": _parse_meshlab,
    ".pts": _parse_pts,
    ".fcsv": _parse_slicer_fcsv,
    ".mrk.json": _parse_slicer_json,
    ".ljson": _parse_menpo,
    ".tps": _parse_tps,
    ".bnd": _parse_bu3dfe,
    ".pse": _parse_bu3dfe,
    ".lm3": _parse_bosphorus,
}
