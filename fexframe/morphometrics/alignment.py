"""Rigid alignment of matched faces: to the head's own axes, and skull to skull."""

import functools

import numpy as np

from fexframe.data import Array, Template
from fexframe.geometry.surface import lengths
from fexframe.geometry.transforms import Similarity, fit_similarity
from fexframe.morphometrics.atlas import build_atlas

_SAMPLE_COUNT = 600
_PLANE_ITERATION_COUNT, _SKULL_ITERATION_COUNT = 10, 30
_RIGID_FRACTION = 0.2
_MIN_RESIDUAL_MM = 0.05
# A non-zero weight keeps the fit defined if every weighted vertex is interpolated.
_INTERPOLATED_WEIGHT = 1e-4


def fit_head_frame(vertices: Array, valid: Array, template: Template) -> Similarity:
    """Return the rigid transform of a face to the axes of `template`.

    The face's plane of symmetry becomes x = 0. Asymmetric parts are down-weighted in its fit
    (Claes et al. 2011).

    Args:
        vertices: (n, 3) in millimetres, in any pose.
        valid: (n,) False where a vertex was interpolated.
    """
    atlas = build_atlas(template)
    weights = atlas.skull_weights * np.where(valid, 1, _INTERPOLATED_WEIGHT)
    transform = fit_similarity(vertices, template.vertices, weights)
    points = transform(vertices)
    opposite_points, is_paired = atlas.swap_sides(points), valid & valid[atlas.mirror_indices]
    priors = atlas.areas * np.where(is_paired & atlas.regions["face"], 1, _INTERPOLATED_WEIGHT)
    weights, midpoints = priors, (points + opposite_points) / 2
    for _ in range(_PLANE_ITERATION_COUNT):
        centre = weights @ midpoints / weights.sum()
        covariance = (points - centre).T @ ((opposite_points - centre) * weights[:, None])
        normal = np.linalg.eigh(covariance + covariance.T)[1][:, 0]
        residuals = lengths(
            opposite_points - 2 * np.outer((opposite_points - centre) @ normal, normal) - points
        )
        weights = priors * _compute_robust_weights(
            residuals, 2 * np.average(residuals, weights=weights)
        )
    normal *= np.sign(normal[0])
    up = np.cross([0, 0, 1], normal)
    up /= lengths(up)
    rotation = np.array([normal, up, np.cross(normal, up)])
    return transform.compose_with(Similarity(rotation, np.array([-normal @ centre, 0, 0])))


def fit_skull_transform(
    vertices: Array, reference: Array, valid: Array, template: Template, *, scale: bool = False
) -> Similarity:
    """Return the transform that superimposes the skull of one scan on that of another.

    No fixed skin region is rigid in every expression, so iteratively reweighted least squares
    estimates the rigid region.

    Args:
        vertices: (n, 3) in millimetres, in any pose.
        reference: (n, 3) vertices of the same subject, usually at rest.
        valid: (n,) False where a vertex of either scan was interpolated.
        template: The template of both scans.
        scale: Fit the size too. Use it only where a scan's unit is unknown.
    """
    indices, priors = _sample_skull(template)
    priors = priors * np.where(valid[indices], 1, _INTERPOLATED_WEIGHT)
    source, target = vertices[indices], reference[indices]
    fixed_scale = None if scale else 1.0
    transform = fit_similarity(source, target, priors, fixed_scale)
    for _ in range(_SKULL_ITERATION_COUNT):
        residuals = lengths(target - transform(source))
        order = np.argsort(residuals)
        cumulative_weights = np.cumsum(priors[order])
        quantile = np.interp(
            _RIGID_FRACTION * cumulative_weights[-1], cumulative_weights, residuals[order]
        )
        weights = priors * _compute_robust_weights(residuals, quantile)
        transform = fit_similarity(source, target, weights, fixed_scale)
    return transform


def _compute_robust_weights(residuals: Array, scale_mm: float) -> Array:
    """Return Geman-McClure weights."""
    return 1 / (1 + (residuals / max(scale_mm, _MIN_RESIDUAL_MM)) ** 2) ** 2


@functools.lru_cache(maxsize=4)
def _sample_skull(template: Template) -> tuple[Array, Array]:
    """Return vertex indices drawn in proportion to the skull weights, and their multiplicities."""
    cumulative_weights = np.cumsum(build_atlas(template).skull_weights)
    positions = (np.arange(_SAMPLE_COUNT) + 0.5) / _SAMPLE_COUNT * cumulative_weights[-1]
    return np.unique(np.searchsorted(cumulative_weights, positions), return_counts=True)
