"""Computes paper B's two metrics of the difference between an animatable head and its scan."""

import attrs
import numpy as np

from fexframe.components.factory import create
from fexframe.data import Array, Face, Mesh, Registered, Sample
from fexframe.errors import ScanError
from fexframe.geometry.camera import Camera
from fexframe.geometry.closest_points import ClosestPointIndex
from fexframe.geometry.surface import lengths
from fexframe.geometry.transforms import Similarity, build_rotation_matrix
from fexframe.imaging.portraits import render_portraits

_YAW_DEGREES = (-45, 0, 45)
_SAMPLE_GRID_SIZE = (64, 64)
_MAX_ITERATIONS = 20
_CONVERGENCE_TOLERANCE_MM = 0.01


@attrs.frozen
class HeadQuality:
    """The geometric and the photometric error of a head. Lower is better.

    Attributes:
        icp_mm: The mean distance from the head's visible surface to the scan, after rigid ICP.
            Points beyond the scan's boundary or over a hole are excluded.
        lbp_chi_square: The chi-square distance between the `lbp` histograms of the two frontal
            portraits, or None if either mesh has no colour.
    """

    icp_mm: float
    lbp_chi_square: float | None


def head_quality(registered: Registered, head_mesh: Mesh) -> HeadQuality:
    """Compare the unposed `head_mesh` with the scan in `registered`, in the canonical frame."""
    scan = registered.face
    head = Face(head_mesh, scan.landmarks)
    has_colour = scan.mesh.has_colour and head_mesh.has_colour
    return HeadQuality(
        registered.true_scale * _compute_icp_error(_sample_visible_points(head), scan.mesh),
        _compute_lbp_distance(scan, head) if has_colour else None,
    )


def _sample_visible_points(head: Face) -> Array:
    """Return (n, 3) points on `head`, sampled on a regular grid in three views.

    The vertices would underestimate the error, because matching projects them onto the scan, and
    would include occluded parts such as the teeth.
    """
    points = []
    for yaw in _YAW_DEGREES:
        camera = Camera.facing(head.landmarks, _SAMPLE_GRID_SIZE, build_rotation_matrix(yaw))
        view = camera.view(head.mesh)
        rows, columns = np.nonzero(view.mask)
        points.append(camera.unproject(np.column_stack([columns, rows, view.depth[view.mask]])))
    return np.vstack(points)


def _compute_icp_error(points: Array, scan: Mesh) -> float:
    """Return the minimum mean distance from `points` to `scan` during point-to-plane ICP."""
    scan_index, min_error = ClosestPointIndex(scan), np.inf
    for _ in range(_MAX_ITERATIONS):
        closest_points, normals, valid_mask = scan_index.find_closest_points(points)
        if not valid_mask.any():
            raise ScanError(f"none of the head's {len(points)} sample points overlaps the scan")
        residuals = (closest_points - points)[valid_mask]
        previous_error, min_error = min_error, min(min_error, float(lengths(residuals).mean()))
        if previous_error - min_error < _CONVERGENCE_TOLERANCE_MM:
            break
        # Iteratively reweighted least squares minimises the mean distance, not the mean square.
        normals = normals[valid_mask] / np.sqrt(np.maximum(lengths(residuals), 0.1))[:, None]
        jacobian = np.hstack([np.cross(points[valid_mask], normals), normals])
        step = np.linalg.lstsq(jacobian, np.einsum("pk,pk->p", residuals, normals), rcond=1e-6)[0]
        pitch, yaw, roll = np.degrees(step[:3])
        points = Similarity(build_rotation_matrix(yaw, pitch, roll), step[3:])(points)
    return min_error


def _compute_lbp_distance(scan: Face, head: Face) -> float:
    lbp = create("descriptor", "lbp")
    scan_histogram, head_histogram = lbp.transform(
        [Sample(pictures=render_portraits(face, lbp.needs.pictures)) for face in (scan, head)]
    )
    totals = np.maximum(scan_histogram + head_histogram, 1e-12)
    return float(((scan_histogram - head_histogram) ** 2 / totals).sum())
