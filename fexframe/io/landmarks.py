"""Reads and writes landmark files."""

from collections.abc import Mapping
from itertools import starmap
from pathlib import Path

import numpy as np

from fexframe.data import LANDMARKS, Array, Landmarks, Mesh
from fexframe.errors import FexframeError, ScanError
from fexframe.io.files import encode_content, write_file
from fexframe.io.landmark_formats import (
    RAS_TO_LPS,
    is_ras,
    parse_landmark_file,
    parse_pixel_landmarks,
)
from fexframe.io.meshes import read_mesh
from fexframe.io.names import get_suffix
from fexframe.io.schemes import Points, Scheme, load_scheme, name_points
from fexframe.io.tables import format_rows, write_table

_DEFAULT_SCHEMES = {
    ".bnd": "bu3dfe",
    ".pse": "bu3dfe-pose",
    ".lm3": "bosphorus",
    ".lm2": "bosphorus",
}
_MAX_UV_DISTANCE = 0.01


def read_landmark_table(path: Path, scheme: Scheme | None = None) -> dict[str, dict[str, Array]]:
    """Read the landmarks of every face in a file.

    Args:
        path: A file with a suffix in `LANDMARK_FORMATS`.
        scheme: The names of the points. By default they are inferred by `name_points`.

    Returns:
        The placed (3,) points by name, for each face id. A file with no ids uses the id "".
        Slicer's RAS points are converted to LPS.
    """
    path = Path(path)
    if not (faces := parse_landmark_file(path)):
        raise ScanError(f"{path.name} contains no landmarks")
    if is_ras(path):
        faces = {
            face_id: [(n, p * RAS_TO_LPS) for n, p in points] for face_id, points in faces.items()
        }
    return {
        face_id: _name_file_points(points, path, scheme, face_id)
        for face_id, points in faces.items()
    }


def read_landmarks(path: Path, scheme: Scheme | None = None) -> dict[str, Array]:
    """Read a file that describes one face.

    Args:
        path: A file with a suffix in `LANDMARK_FORMATS`.
        scheme: The names of the points. By default they are inferred by `name_points`.

    Returns:
        The placed (3,) points, by name. There is at least one.
    """
    faces = list(read_landmark_table(path, scheme).values())
    if len(faces) != 1:
        raise ScanError(f"{Path(path).name} has landmarks of {len(faces)} faces; expected 1")
    if not faces[0]:
        raise ScanError(f"{Path(path).name} contains no usable landmark")
    return faces[0]


def read_scan_landmarks(path: Path, scan: Path, scheme: Scheme | None = None) -> dict[str, Array]:
    """Read one face's landmarks in the coordinate frame of its scan.

    Args:
        path: A file with a suffix in `LANDMARK_FORMATS`, or a Bosphorus .lm2.
        scan: The mesh file. It is read only for pixel coordinates and for RAS points.
        scheme: The names of the points. By default they are inferred by `name_points`.

    Returns:
        The placed (3,) points, by name.
    """
    if get_suffix(path) == ".lm2":
        return _name_file_points(
            _lift_pixels_to_surface(parse_pixel_landmarks(path), read_mesh(scan)), path, scheme
        )
    points = read_landmarks(path, scheme)
    if not is_ras(Path(path)):
        return points
    from fexframe.geometry.head.landmark_validation import validate_supplied_landmarks

    try:
        validate_supplied_landmarks(read_mesh(scan), points)
    except ScanError:
        # Slicer before 4.11 stored meshes in RAS too.
        return {name: point * RAS_TO_LPS for name, point in points.items()}
    return points


def write_landmarks(path: Path, faces: Mapping[str, Landmarks]) -> None:
    """Write a landmark file.

    Args:
        path: A .csv file, which gets `id, name, x, y, z` rows, or a .tps file. That format has no
            names, so the 17 standard points come first, in order, with NA for a missing one.
        faces: The (3,) points by name, for each face id.
    """
    path = Path(path)
    if get_suffix(path) == ".tps":
        write_file(path, b"".join(starmap(encode_tps_block, stack_faces(faces).items())))
    elif get_suffix(path) == ".csv":
        rows = ((key, name, *xyz) for key, face in faces.items() for name, xyz in face.items())
        write_table(path, ("id", "name", "x", "y", "z"), rows)
    else:
        raise FexframeError(f"cannot write {path.name}: landmarks are written as .csv or .tps")


def stack_faces(faces: Mapping[str, Landmarks]) -> dict[str, Array]:
    """Return (n, 3) arrays in one point order: the 17 standard points first, NaN if absent."""
    names = list(dict.fromkeys(name for points in faces.values() for name in points))
    if not set(names).isdisjoint(LANDMARKS):
        names = list(dict.fromkeys([*LANDMARKS, *names]))
    missing_point = np.full(3, np.nan)
    return {key: np.array([faces[key].get(name, missing_point) for name in names]) for key in faces}


def encode_tps_block(face_id: str, points: Array) -> bytes:
    """Return one specimen's (n, 3) `points` as geomorph reads them."""
    rows = format_rows("%.12g %.12g %.12g\n", points).replace("nan", "NA")
    name = " ".join(face_id.splitlines())
    return encode_content(f"LM3={len(points)}\n{rows}ID={name}\n")


def _name_file_points(
    points: Points, path: Path, scheme: Scheme | None, face_id: str = ""
) -> dict[str, Array]:
    if get_suffix(path) in _DEFAULT_SCHEMES:
        scheme = scheme or load_scheme(_DEFAULT_SCHEMES[get_suffix(path)])
    try:
        return name_points(points, scheme)
    except ScanError as error:
        raise ScanError(f"{path.name}{f', {face_id}' if face_id else ''}: {error}") from error


def _lift_pixels_to_surface(pixels: Points, mesh: Mesh) -> Points:
    """Return the surface point at each pixel of the texture. A pixel in a hole is omitted."""
    if not mesh.textures or mesh.uv is None:
        raise ScanError("2D landmarks need the scan's texture image, which is missing")
    height, width = mesh.textures[0].shape[:2]
    uv = np.full((len(mesh.vertices), 2), np.inf)
    uv[mesh.triangles] = mesh.uv
    points = []
    for label, (x, y, _) in pixels:
        distances = np.hypot(uv[:, 0] - x / width, uv[:, 1] - (1 - y / height))
        if distances.min() < _MAX_UV_DISTANCE:
            # The median depth is robust to spikes.
            nearest_vertices = mesh.vertices[np.argpartition(distances, min(5, len(uv) - 1))[:5]]
            closest_vertex = mesh.vertices[distances.argmin()]
            points.append((label, np.append(closest_vertex[:2], np.median(nearest_vertices[:, 2]))))
    return points
