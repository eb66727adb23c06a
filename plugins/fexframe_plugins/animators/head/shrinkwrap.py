"""Projects the template's periphery onto the hair and the neck, which matchers reject."""

import numpy as np

from fexframe.data import Array, Mesh
from fexframe.geometry import (
    area_vectors,
    lengths,
    nearest_anchors,
    normalise_vectors,
    sum_at_corners,
    vertex_normals,
    weld_and_orient_mesh,
)
from fexframe_plugins.animators.head.flip_repair import repair_flipped_triangles

_FACE_CENTRE, _FACE_RADIUS_MM = np.array([0.0, -30, 15]), 65.0
_MAX_DISTANCE_MM = 15.0
_SMOOTHING_ITERATIONS = 8


def project_unsupported_vertices(skin: Mesh, supported_mask: Array, scan: Mesh) -> Array:
    """Return the vertices of `skin`; peripheral ones not in `supported_mask` approach `scan`."""
    vertices, triangles = skin.vertices, skin.triangles
    indices = np.flatnonzero(~supported_mask & (lengths(vertices - _FACE_CENTRE) > _FACE_RADIUS_MM))
    if not len(indices):
        return vertices
    anchors = nearest_anchors(vertices[indices], weld_and_orient_mesh(scan))
    offsets = anchors.on(scan.vertices) - vertices[indices]
    normals = normalise_vectors(area_vectors(scan.vertices, anchors.corners))
    valid_mask = np.einsum("vk,vk->v", vertex_normals(vertices, triangles)[indices], normals) > 0.5
    # A tangential offset means that the closest point is on the scan's boundary.
    valid_mask &= abs(np.einsum("vk,vk->v", normalise_vectors(offsets), normals)) > 0.8
    valid_mask &= lengths(offsets) < _MAX_DISTANCE_MM
    displacement, weights = np.zeros_like(vertices), 0.5 * valid_mask[:, None]
    valences = np.maximum(np.bincount(triangles.ravel(), minlength=len(vertices))[indices, None], 1)
    for _ in range(_SMOOTHING_ITERATIONS):
        sums = sum_at_corners(displacement[triangles].mean(1), triangles, len(vertices))
        displacement[indices] = weights * offsets + (1 - weights) * (sums[indices] / valences)
    return repair_flipped_triangles(vertices, vertices + displacement, triangles)
