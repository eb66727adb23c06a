"""Repairs the triangles that a deformation has flipped."""

from collections.abc import Callable

import numpy as np

from fexframe.data import Array
from fexframe.geometry import area_vectors, sum_at_corners

_MAX_ITERATIONS = 100
_MIN_AREA_RATIO = 0.01
"""The minimum ratio of a triangle's area, projected on its rest normal, to its rest area."""


def repair_flipped_triangles(
    rest_vertices: Array,
    posed_vertices: Array,
    triangles: Array,
    apply_constraints: Callable[[Array], None] = lambda vertices: None,
) -> Array:
    """Return `posed_vertices` with the displacement smoothed on flipped `triangles` only.

    `apply_constraints` modifies the vertices in place before each iteration.
    """
    normals = area_vectors(rest_vertices, triangles)
    thresholds = _MIN_AREA_RATIO * np.einsum("tk,tk->t", normals, normals)
    vertices = posed_vertices.copy()
    for _ in range(_MAX_ITERATIONS):
        apply_constraints(vertices)
        projected_areas = np.einsum("tk,tk->t", area_vectors(vertices, triangles), normals)
        flipped_triangles = triangles[projected_areas < thresholds]
        if not len(flipped_triangles):
            break
        displacements = (vertices[flipped_triangles] - rest_vertices[flipped_triangles]).mean(1)
        homogeneous = np.column_stack([displacements, np.ones(len(flipped_triangles))])
        indices = np.unique(flipped_triangles)
        sums = sum_at_corners(homogeneous, flipped_triangles, len(vertices))[indices]
        targets = rest_vertices[indices] + sums[:, :3] / sums[:, 3:]
        vertices[indices] += (targets - vertices[indices]) / 3
    return vertices
