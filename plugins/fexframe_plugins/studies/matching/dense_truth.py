"""Scores matches against scans whose dense correspondence is known."""

from collections.abc import Iterable

import numpy as np

from fexframe.data import Array, KnownTruth, Mesh, Template
from fexframe.errors import FexframeError
from fexframe.geometry import (
    area_vectors,
    compute_vertex_areas,
    find_boundary_edges,
    fit_similarity,
    get_visible_vertex_mask,
    lengths,
    nearest_anchors,
)
from fexframe.matching import Match

_MIN_DISPLACEMENT_MM = 3.0
_COVERAGE_DISTANCE_MM = 1.5


def score_against_truth(
    matches: Iterable[Match], template: Template
) -> dict[str, dict[str, float]]:
    """Return by record id the applicable errors of `matches`, whose scans are `KnownTruth`.

    Means are weighted by the vertex areas of `template`, without its hidden `inner_lips`, so a
    matcher cannot lower them by marking vertices unsupported or by shrinking a region.
    """
    weights = compute_vertex_areas(template.vertices, template.triangles) * get_visible_vertex_mask(
        template
    )
    scores, neutral = {}, None
    for match in sorted(matches, key=_get_sort_key):
        true_mesh = get_true_mesh(match)
        errors = _measure_surface_errors(match.vertices, true_mesh, template, weights)
        if np.array_equal(true_mesh.triangles, template.triangles):
            errors["vertex_mm"] = _compute_mean(
                lengths(match.vertices - true_mesh.vertices), weights
            )
        if neutral and neutral[0].record.subject == match.record.subject:
            errors |= _measure_expression_errors(
                match.vertices, true_mesh, neutral[0].vertices, neutral[1], weights
            )
        elif match.record.is_neutral:
            neutral = match, true_mesh
        scores[match.record.id] = errors
    return scores


def _get_sort_key(match: Match) -> tuple[str, bool, str]:
    """Order by subject, with the neutral scan first."""
    return match.record.subject, not match.record.is_neutral, match.record.id


def get_true_mesh(match: Match) -> Mesh:
    """Return the ground-truth mesh of `match`, in the frame of its vertices."""
    if not isinstance(match.record.scan, KnownTruth):
        raise FexframeError(f"the scan {match.record.id} has no dense truth")
    return match.frame.transform_mesh(match.record.scan.truth())


def _measure_surface_errors(
    vertices: Array, true_mesh: Mesh, template: Template, weights: Array
) -> dict[str, float]:
    triangles, true_vertices = template.triangles, true_mesh.vertices
    truth_anchors = nearest_anchors(vertices, true_mesh)
    match_anchors = nearest_anchors(true_vertices, Mesh(vertices, triangles))
    distances = lengths(truth_anchors.on(true_vertices) - vertices)
    covered_mask = lengths(match_anchors.on(vertices) - true_vertices) < _COVERAGE_DISTANCE_MM
    true_areas = compute_vertex_areas(true_vertices, true_mesh.triangles)
    true_normals = area_vectors(true_vertices, true_mesh.triangles)
    closest_normals = true_normals[truth_anchors.triangle[triangles]].sum(1)
    flipped_mask = (area_vectors(vertices, triangles) * closest_normals).sum(1) < 0
    return {
        "surface_mm": _compute_mean(distances, weights),
        "coverage": _compute_mean(covered_mask, true_areas),
        "folded": _compute_mean(flipped_mask, weights[triangles].min(1)),
    }


def _measure_expression_errors(
    vertices: Array, true_mesh: Mesh, neutral_vertices: Array, true_neutral: Mesh, weights: Array
) -> dict[str, float]:
    """Compare `vertices` with the true positions of the points under `neutral_vertices`."""
    anchors = nearest_anchors(neutral_vertices, true_neutral)
    boundary_indicator = np.zeros((len(true_mesh.vertices), 1))
    boundary_indicator[find_boundary_edges(true_mesh.triangles)] = 1
    # A vertex beyond the boundary of the true mesh has no ground truth.
    distances = lengths(anchors.on(true_neutral.vertices) - neutral_vertices)
    interior_mask = anchors.on(boundary_indicator)[:, 0] < 0.999
    weights = weights * (interior_mask | (distances < _COVERAGE_DISTANCE_MM))
    errors = lengths(vertices - anchors.on(true_mesh.vertices))
    displacements = _measure_displacements(true_neutral.vertices, true_mesh.vertices)
    moving_mask = anchors.on(displacements[:, None])[:, 0] > _MIN_DISPLACEMENT_MM
    return {
        name: _compute_mean(errors, metric_weights)
        for name, metric_weights in (
            ("expression_mm", weights),
            ("moving_mm", weights * moving_mask),
        )
        if metric_weights.any()
    }


def _measure_displacements(neutral_vertices: Array, vertices: Array) -> Array:
    """Return (n,) distances after a trimmed Procrustes fit to the half that moves least."""
    distances = np.zeros(len(vertices))
    for _ in range(5):
        inlier_weights = (distances <= np.median(distances)).astype(float)
        transform = fit_similarity(vertices, neutral_vertices, inlier_weights)
        distances = lengths(transform(vertices) - neutral_vertices)
    return distances


def _compute_mean(values: Array, weights: Array) -> float:
    return float(np.average(values, weights=weights))
