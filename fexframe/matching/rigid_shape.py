"""Compares the rigid regions of two scans, to detect a different subject or a mirrored scan."""

import math

import numpy as np

from fexframe.data import Array, Registered
from fexframe.geometry.deformation import get_template_areas
from fexframe.geometry.surface import vertex_normals
from fexframe.geometry.transforms import fit_similarity
from fexframe.imaging.radial_depth import RadialDepthMap
from fexframe.matching.face_regions import get_face_regions
from fexframe.matching.thresholds import QUALITY_THRESHOLDS, QualityMetrics

_MIN_POINT_COUNT = 40
_ICP_ITERATION_COUNT = 5
_OUTLIER_DISTANCE_MM = 1.0
_SCANNER_NOISE_MM = 0.1
_SCALE_TOLERANCE = 0.015  # scanner calibration, and the soft tissue over the temples
# The remaining third is tolerated, because the brows and the nose wings move.
_RESIDUAL_QUANTILE = 0.67


def add_rigid_shape_metrics(
    metrics: QualityMetrics,
    source: Registered,
    result: Registered,
    depth_map: RadialDepthMap,
    is_size_known: bool,
) -> None:
    """Add `rigid_mm`, net of `noise_mm`, and `mirrored`. `depth_map` is that of `result`.

    If `is_size_known`, both scans have a known unit, so a difference in size counts too.
    """
    template = source.template
    mask = get_face_regions(template).rigid_mask & source.supported
    if mask.sum() < _MIN_POINT_COUNT:
        return
    points, weights = source.vertices[mask], get_template_areas(template)[mask]
    pose = fit_similarity(points, result.vertices[mask], scale=1 if is_size_known else None)
    normals = vertex_normals(source.vertices, template.triangles)[mask]
    max_scale_change = _SCALE_TOLERANCE if is_size_known else np.inf

    def measure_residual(signs: tuple[int, int, int]) -> float:
        posed_normals = normals * signs @ pose.rotation.T
        return _run_icp(pose(points * signs), posed_normals, weights, depth_map, max_scale_change)

    if np.isfinite(residual := measure_residual((1, 1, 1))):
        metrics["rigid_mm"] = math.sqrt(max(residual**2 - metrics["noise_mm"] ** 2, 0))
        # The source is in the canonical frame, whose plane of symmetry is x = 0.
        mirrored_residual = max(measure_residual((-1, 1, 1)), _SCANNER_NOISE_MM)
        # If neither fits, the ratio of the residuals is arbitrary.
        if mirrored_residual < QUALITY_THRESHOLDS["rigid_mm"].limit:
            metrics["mirrored"] = residual / mirrored_residual


def _run_icp(
    points: Array,
    normals: Array,
    weights: Array,
    depth_map: RadialDepthMap,
    max_scale_change: float,
) -> float:
    """Return a quantile of the distances after point-to-plane ICP with a similarity transform."""
    scale_change = 0.0
    for _ in range(_ICP_ITERATION_COUNT):
        distances = ((depth_map.project_along_normals(points, normals) - points) * normals).sum(1)
        if (valid_mask := np.isfinite(distances)).sum() < _MIN_POINT_COUNT:
            return np.inf
        distances, centred_points = np.nan_to_num(distances), points - points.mean(0)
        # The columns are the rotation vector, the translation and the relative scale.
        jacobian = np.column_stack(
            [np.cross(centred_points, normals), normals, (centred_points * normals).sum(1)]
        )
        cauchy_weights = weights * valid_mask / (1 + (distances / _OUTLIER_DISTANCE_MM) ** 2)
        weighted_jacobian = jacobian.T * cauchy_weights
        matrix, vector = weighted_jacobian @ jacobian + np.eye(7), weighted_jacobian @ distances
        step = np.linalg.solve(matrix, vector)
        step[6] = (
            np.clip(scale_change + step[6], -max_scale_change, max_scale_change) - scale_change
        )
        step[:6] = np.linalg.solve(matrix[:6, :6], vector[:6] - matrix[:6, 6] * step[6])
        points = points + np.cross(step[:3], centred_points) + step[3:6] + step[6] * centred_points
        scale_change += step[6]
    residuals, weights = np.abs(distances - jacobian @ step)[valid_mask], weights[valid_mask]
    return float(np.quantile(residuals, _RESIDUAL_QUANTILE, weights=weights, method="inverted_cdf"))
