"""A data term that penalises displacement where neither the surface nor the flow shows motion."""

import functools

import numpy as np
import scipy

from fexframe.data import Array, Template
from fexframe.geometry import (
    build_adjacency_matrix,
    find_edges,
    fit_similarity,
    get_template_areas,
    lengths,
    vertex_normals,
)
from fexframe.imaging import RadialDepthMap
from fexframe_plugins.matchers.flow.registration import DataTerm, NonRigidRegistration

_SURFACE_NOISE_MM = 0.15
_FLOW_NOISE_MM = 0.8
_ITERATION_COUNT = 4


def build_static_term(
    registration: NonRigidRegistration,
    source_vertices: Array,
    depth_map: RadialDepthMap,
    weight: float,
) -> DataTerm:
    """Tangential targets at the rigidly aligned source, with up to `weight` per square mm."""
    template = registration.template
    targets, normals, heights = _align_rigidly(registration, source_vertices, depth_map)
    valid_mask = np.isfinite(heights) & registration.visible_mask
    motion = np.column_stack(
        [registration.vertices - targets, np.abs(heights), np.ones(len(targets))]
    )
    motion[~valid_mask] = 0
    for _ in range(_ITERATION_COUNT):
        motion = _get_averaging_matrix(template) @ motion
    motion /= motion[:, -1:] + 1e-9
    scores = (lengths(motion[:, :3]) / _FLOW_NOISE_MM) ** 2 + (
        motion[:, 3] / _SURFACE_NOISE_MM
    ) ** 2
    weights = weight * get_template_areas(template) * valid_mask / (1 + scores**2)
    projections = np.eye(3) - normals[:, None] * normals[:, :, None]
    return DataTerm.from_targets(targets, weights[:, None, None] * projections)


def _align_rigidly(
    registration: NonRigidRegistration, source_vertices: Array, depth_map: RadialDepthMap
) -> tuple[Array, Array, Array]:
    """The source after a robust rigid fit, its normals, and the scan's height above it or NaN."""
    template, vertices = registration.template, registration.vertices
    weights = visible_areas = get_template_areas(template) * registration.visible_mask + 1e-9
    for _ in range(_ITERATION_COUNT + 1):
        points = fit_similarity(source_vertices, vertices, weights)(source_vertices)
        weights = visible_areas / (1 + (lengths(points - vertices) / _FLOW_NOISE_MM) ** 2) ** 2
    # One linearised point-to-plane step removes the error that the flow's noise leaves.
    normals = vertex_normals(points, template.triangles)
    residuals = heights = np.einsum(
        "ni,ni->n", depth_map.intersect_radial_rays(points) - points, normals
    )
    jacobian = np.hstack([np.cross(points, normals), normals])
    for _ in range(_ITERATION_COUNT):
        weighted_jacobian = jacobian.T * np.nan_to_num(
            weights / (1 + (residuals / _SURFACE_NOISE_MM) ** 2)
        )
        twist = np.linalg.solve(
            weighted_jacobian @ jacobian + 1e-3 * np.eye(6),
            weighted_jacobian @ np.nan_to_num(heights),
        )
        residuals = heights - jacobian @ twist
    return points + np.cross(twist[:3], points) + twist[3:], normals, residuals


@functools.lru_cache(maxsize=4)
def _get_averaging_matrix(template: Template) -> scipy.sparse.csr_array:
    vertex_count = len(template.vertices)
    matrix = build_adjacency_matrix(
        find_edges(template.triangles)[0], vertex_count
    ) + scipy.sparse.eye_array(vertex_count)
    return scipy.sparse.csr_array(scipy.sparse.diags_array(1 / matrix.sum(1)) @ matrix)
