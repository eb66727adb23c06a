"""Parses `.xyz` files, and triangulates point clouds with Open3D."""

import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fexframe.data import Array
from fexframe.errors import PluginError, ScanError
from fexframe.geometry.open3d import import_open3d
from fexframe.geometry.surface import area_vectors
from fexframe.io.limits import check_size
from fexframe.io.mesh_formats import tokens
from fexframe.io.mesh_formats.assembly import ParsedMesh
from fexframe.io.mesh_formats.colours import quantise_colours
from fexframe.io.text import strip_byte_order_mark

_MIN_POINT_COUNT = 200
_MAX_TRIANGULATED_POINTS = 150_000
_NEIGHBOUR_COUNT = 16
_BALL_RADII = (0.75, 1.5, 3.0)  # in median distances from a point to its sixth neighbour
_FIRST_ROW = re.compile(rb"^[ \t]*(?:[-+.\d][-+.\deE]*[ \t,]+){2}[-+.\d][^\r\n]*", re.MULTILINE)


def find_dependencies(file: BinaryIO, path: Path) -> list[Path]:
    return []


def parse_mesh(file: BinaryIO, path: Path) -> ParsedMesh:
    """Parse rows of x, y and z, which may continue with a colour and a normal in either order."""
    text = strip_byte_order_mark(file.read(), path)
    if not (first_row := _FIRST_ROW.search(text)):
        raise ScanError("the file has no rows of x, y and z")
    column_count = len(tokens.parse_numbers(first_row[0]))
    numbers = tokens.parse_numbers(text, first_row.start())
    if len(numbers) % column_count:
        raise ScanError(f"the file is truncated, or not all its rows have {column_count} numbers")
    rows = numbers.reshape(-1, column_count)
    rows = rows[np.isfinite(rows[:, :3]).all(1)]
    return ParsedMesh(rows[:, :3], triangulate_point_cloud(rows[:, :3]), _find_colours(rows[:, 3:]))


def triangulate_point_cloud(points: Array) -> Array:
    """Return (m, 3) outward-facing triangles for (n, 3) `points`, by ball pivoting.

    Non-finite points are left unreferenced, and a very dense cloud is subsampled evenly.
    """
    check_size(vertices=len(points))
    indices = np.flatnonzero(np.isfinite(points).all(1))
    if len(indices) >= _MIN_POINT_COUNT:
        indices = indices[_subsample_by_voxel(points[indices].astype(np.float64))]
    if len(indices) < _MIN_POINT_COUNT:
        raise ScanError(
            f"the file has no faces, and too few points to triangulate ({len(indices)} distinct; "
            f"minimum {_MIN_POINT_COUNT}); it may be truncated"
        )
    centred = points[indices] - points[indices].mean(0, np.float64)
    covariance = np.nan_to_num(centred.T @ centred / len(centred), posinf=0, neginf=0)
    deviations = np.sqrt(np.abs(np.linalg.eigvalsh(covariance)))
    if deviations[0] <= 1e-4 * deviations[2]:
        raise ScanError("the file has no faces, and its points lie in one plane")
    triangles = _run_ball_pivoting(centred / deviations[2])
    faces_outwards = (area_vectors(centred, triangles) * centred[triangles[:, 0]]).sum() >= 0
    return np.asarray(indices[triangles if faces_outwards else triangles[:, ::-1]])


def _find_colours(columns: Array) -> Array | None:
    """Return the first three consecutive `columns` with the range of a colour, not of a normal."""
    # Four columns are colour and alpha if the last is constant; otherwise intensity and colour.
    has_intensity = columns.shape[1] % 3 == 1 and (columns[:, -1] != columns[:1, -1]).any()
    for start in range(int(has_intensity), columns.shape[1] - 2, 3):
        channels = columns[:, start : start + 3]
        finite_rows = channels[np.isfinite(channels).all(1)]
        is_8_bit = finite_rows.max(initial=0) > 1 and np.isin(finite_rows, np.arange(256)).all()
        lengths = np.linalg.norm(finite_rows, axis=1)
        is_normal = (np.isclose(lengths, 1, atol=0.01) | (lengths == 0)).all()
        if is_8_bit or (((finite_rows >= 0) & (finite_rows <= 1)).all() and not is_normal):
            return quantise_colours(channels)
    return None


def _subsample_by_voxel(points: Array) -> Array:
    """Return the index of one of `points` per voxel, at most `_MAX_TRIANGULATED_POINTS` in all."""
    lower_bounds, upper_bounds = np.percentile(points, [1, 99], axis=0)
    resolution = 100_000 if len(points) <= _MAX_TRIANGULATED_POINTS else 1000
    voxel_size = float((upper_bounds - lower_bounds).max()) / resolution or 1.0
    indices = np.arange(len(points))
    while True:
        voxel_coordinates = (points[indices] - lower_bounds) / voxel_size + 2**19
        cells = np.clip(voxel_coordinates, 0, 2**20 - 1).astype(np.int64)
        indices = indices[np.unique(cells @ [1, 2**20, 2**40], return_index=True)[1]]
        if len(indices) <= _MAX_TRIANGULATED_POINTS:
            return np.sort(indices)
        voxel_size *= 1.4


def _run_ball_pivoting(points: Array) -> Array:
    from scipy.spatial import KDTree

    try:
        open3d = import_open3d()
    except PluginError as error:
        raise ScanError(f"the file is a point cloud, and {error}") from error
    distances, neighbours = KDTree(points).query(points, _NEIGHBOUR_COUNT)
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(_NEIGHBOUR_COUNT))
    cloud.orient_normals_consistent_tangent_plane(10)
    # Ball pivoting skips the concave points of a noisy scan, so it runs on a smoothed copy.
    normals = np.asarray(cloud.normals)
    heights = ((points - points[neighbours].mean(1)) * normals).sum(1, keepdims=True)
    cloud.points = open3d.utility.Vector3dVector(points - heights * normals)
    radii = open3d.utility.DoubleVector(np.median(distances[:, 6]) * np.array(_BALL_RADII))
    surface = open3d.geometry.TriangleMesh.create_from_point_cloud_ball_pivoting(cloud, radii)
    return np.array(surface.triangles, np.int64).reshape(-1, 3)
