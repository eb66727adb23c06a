"""Reads and encodes point tables that include each face's unit, labels and tags."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from fexframe.data import LANDMARKS, Array, Landmarks
from fexframe.geometry.units import UNIT_TAGS
from fexframe.io.landmark_formats import RAS_TO_LPS, is_ras, parse_landmark_file
from fexframe.io.landmarks import encode_tps_block, read_landmark_table, stack_faces
from fexframe.io.names import get_suffix
from fexframe.io.tables import encode_table, format_rows

type Columns = Mapping[str, Mapping[str, object]]
"""The cells of each face, by id and then by column name."""

POINT_COLUMNS = ("id", "name", "x", "y", "z")
_COORDINATE_PATTERN = re.compile(r"(?i).+[_. ][xyz]|[xyz]_?\d+")


def select_tag_columns(
    tags: Mapping[str, str], reserved_columns: Collection[str]
) -> dict[str, str]:
    """Return `tags`, with the prefix `source_` on each name that is in `reserved_columns`."""
    columns = {}
    for name, value in tags.items():
        column = name
        while column in reserved_columns or (column != name and column in tags):
            column = f"source_{column}"
        columns[column] = value
    return columns


def read_all_points(path: Path) -> dict[str, Landmarks]:
    """Like `read_landmark_table`, but keep all points in `path` that a scheme would omit or merge.

    Such a face keeps the file's labels, or numbers from 1, and has NaN for a missing point.
    """
    faces: dict[str, Landmarks] = dict(read_landmark_table(path))
    signs = RAS_TO_LPS if is_ras(path) else 1
    for key, points in parse_landmark_file(path).items():
        finite_points = {tuple(signs * point) for _, point in points if np.isfinite(point).all()}
        is_complete = finite_points <= {tuple(point) for point in faces[key].values()}
        if is_complete and not faces[key].keys().isdisjoint(LANDMARKS):
            continue
        labels = [label for label, _ in points]
        if not all(labels) or len(set(labels)) < len(labels):
            labels = [str(number) for number in range(1, len(points) + 1)]
        face = {label: signs * point for label, (_, point) in zip(labels, points, strict=True)}
        if all(label.isdecimal() for label in labels):
            face = {label: face[label] for label in sorted(labels, key=int)}
        faces[key] = face
    return faces


def list_sidecar_names(path: Path) -> list[str]:
    """Return the name of the label table beside `path` if that is .tps, which has no columns."""
    return [f"{path.stem}_specimens.csv"] if get_suffix(path) == ".tps" else []


def encode_landmarks(
    path: Path, faces: Mapping[str, Landmarks], columns: Columns
) -> dict[str, bytes]:
    """Return by name the files that store `faces` and their `columns` at `path`.

    A .csv has a row for each point. A .tps lists the 17 standard landmarks first.
    """
    if get_suffix(path) == ".tps":
        return _encode_tps(path, stack_faces(faces).items(), columns)
    header = _list_column_names(columns)
    rows = (
        (key, name, *point, *map(columns[key].get, header))
        for key, face in faces.items()
        for name, point in face.items()
    )
    return {path.name: encode_table([*POINT_COLUMNS, *header], rows)}


def encode_shapes(path: Path, shapes: Mapping[str, Array], columns: Columns) -> dict[str, bytes]:
    """Return by name the files that store (n, 3) `shapes` and their `columns` at `path`."""
    if get_suffix(path) == ".tps":
        return _encode_tps(path, shapes.items(), columns)
    header, vertex_count = _list_column_names(columns), len(next(iter(shapes.values())))
    coordinates = [f"{axis}{number}" for number in range(1, vertex_count + 1) for axis in "xyz"]
    # A tag called `x1` or `shift_x` would be read as a coordinate.
    names = [
        f"source_{name}_value" if _COORDINATE_PATTERN.fullmatch(name) else name for name in header
    ]
    content = bytearray(encode_table(["id", *names, *coordinates], []))
    for key, vertices in shapes.items():
        content += encode_table([], [(key, *map(columns[key].get, header))]).strip(b"\r\n")
        content += format_rows(",%.12g", vertices.ravel()).encode() + b"\r\n"
    return {path.name: bytes(content)}


def _encode_tps(
    path: Path, shapes: Iterable[tuple[str, Array]], columns: Columns
) -> dict[str, bytes]:
    content = bytearray()
    for key, points in shapes:
        comment = " ".join(f"{name}={columns[key][name]}" for name in UNIT_TAGS)
        content += encode_tps_block(key, points) + f"COMMENT={comment}\n".encode()
    header = _list_column_names(columns)
    table = encode_table(
        ["id", *header], ((key, *map(columns[key].get, header)) for key in columns)
    )
    return {list_sidecar_names(path)[0]: table, path.name: bytes(content)}


def _list_column_names(columns: Columns) -> Sequence[str]:
    return list(dict.fromkeys(name for cells in columns.values() for name in cells))
