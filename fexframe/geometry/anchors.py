"""Surface points in barycentric coordinates, which stay valid when the mesh deforms."""

import functools

import attrs
import numpy as np

from fexframe.data import Array, Mesh, Template, stack_landmarks


@attrs.frozen(eq=False)
class Anchors:
    """Points on a mesh, in barycentric coordinates.

    Attributes:
        triangle: (p,) triangle indices.
        corners: (p, 3) vertex indices of those triangles.
        weights: (p, 3) barycentric weights.
    """

    triangle: Array
    corners: Array
    weights: Array

    def on(self, values: Array) -> Array:
        """Interpolate (n, k) per-vertex `values` at the anchors, and return a (p, k) array."""
        return np.asarray(np.einsum("pc,pck->pk", self.weights, values[self.corners]))


def nearest_anchors(points: Array, mesh: Mesh) -> Anchors:
    """Return the anchors of the closest points on `mesh` to (p, 3) `points`."""
    import igl

    _, triangle_indices, closest_points = igl.point_mesh_squared_distance(
        np.ascontiguousarray(points, np.float64), mesh.vertices, mesh.triangles
    )
    corners = mesh.triangles[triangle_indices]
    weights = igl.barycentric_coordinates(closest_points, *mesh.vertices[corners.T])
    # A degenerate triangle has no barycentric coordinates.
    weights[~np.isfinite(weights).all(1)] = 1 / 3
    return Anchors(triangle_indices, corners, weights)


@functools.lru_cache(maxsize=8)
def compute_landmark_anchors(template: Template) -> Anchors:
    """Return the anchors of `template.face.landmarks`, in that order."""
    landmarks = template.face.landmarks
    return nearest_anchors(stack_landmarks(landmarks, landmarks), template.face.mesh)


def find_landmark_vertices(template: Template) -> Array:
    """Return the index of the nearest vertex to each landmark of `template`."""
    anchors = compute_landmark_anchors(template)
    return np.asarray(anchors.corners[np.arange(len(anchors.corners)), anchors.weights.argmax(1)])


def transfer_landmarks(template: Template, vertices: Array) -> dict[str, Array]:
    """Return the landmarks of `template`, interpolated on (n, 3) `vertices` in its topology."""
    points = compute_landmark_anchors(template).on(vertices)
    return dict(zip(template.face.landmarks, points, strict=True))
