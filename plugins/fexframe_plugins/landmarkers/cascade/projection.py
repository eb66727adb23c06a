"""Closest-point projection of a few points onto a large mesh."""

import numpy as np

from fexframe.data import Array, Mesh
from fexframe.geometry import compile_kernel, nearest_anchors


def project_onto_surface(points: Array, mesh: Mesh, search_radius: float) -> Array:
    """The closest surface points. It is fastest if they are within `search_radius`."""
    is_near = _select_triangles(points, mesh.vertices, mesh.triangles, search_radius)
    submesh = Mesh(mesh.vertices, mesh.triangles[is_near]) if is_near.any() else mesh
    closest_points = nearest_anchors(points, submesh).on(mesh.vertices)
    is_outside = np.linalg.norm(closest_points - points, axis=1) > search_radius
    if submesh is not mesh and is_outside.any():
        closest_points[is_outside] = project_onto_surface(
            points[is_outside], mesh, 3 * search_radius
        )
    return closest_points


@compile_kernel
def _select_triangles(points: Array, vertices: Array, triangles: Array, radius: float) -> Array:
    """A mask of the triangles whose bounding box is within `radius` of any point."""
    is_near = np.zeros(len(triangles), np.bool_)
    points = points[np.argsort(points[:, 1])]
    heights = points[:, 1].copy()
    low, high = np.empty(3), np.empty(3)
    for index in range(len(triangles)):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        for k in range(3):
            low[k] = min(vertices[a, k], vertices[b, k], vertices[c, k]) - radius
            high[k] = max(vertices[a, k], vertices[b, k], vertices[c, k]) + radius
        for point in range(np.searchsorted(heights, low[1]), len(points)):
            if heights[point] > high[1]:
                break
            if low[0] <= points[point, 0] <= high[0] and low[2] <= points[point, 2] <= high[2]:
                is_near[index] = True
                break
    return is_near
