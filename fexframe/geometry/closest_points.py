"""Closest-point correspondences with distance, normal and boundary rejection."""

import numpy as np

from fexframe.data import Array, Mesh
from fexframe.geometry.mesh_repair import weld_and_orient_mesh
from fexframe.geometry.surface import area_vectors, find_boundary_edges, lengths, normalise_vectors

_MIN_NORMAL_COSINE = 0.3


class ClosestPointIndex:
    """An AABB tree over `mesh`, which is welded first so that a seam is not a boundary."""

    def __init__(self, mesh: Mesh) -> None:
        import igl

        self._mesh = mesh = weld_and_orient_mesh(mesh)
        self._tree = igl.AABB()
        self._tree.init(mesh.vertices, mesh.triangles)
        self._normals = normalise_vectors(area_vectors(mesh.vertices, mesh.triangles))
        boundary_mask = np.zeros(len(mesh.vertices), bool)
        boundary_mask[find_boundary_edges(mesh.triangles)] = True
        self._interior_triangle_mask = np.asarray(~boundary_mask[mesh.triangles].any(1))

    def find_closest_points(self, points: Array) -> tuple[Array, Array, Array]:
        """Return the closest surface points to (n, 3) `points`, their unit normals and a mask.

        The (n,) mask is False where the closest triangle has a boundary vertex.
        """
        _, indices, closest_points = self._tree.squared_distance(
            self._mesh.vertices, self._mesh.triangles, np.ascontiguousarray(points)
        )
        return closest_points, self._normals[indices], self._interior_triangle_mask[indices]

    def find_correspondences(
        self, points: Array, normals: Array, max_distance: float
    ) -> tuple[Array, Array, Array]:
        """Return the result of `find_closest_points` for `points`, with a stricter mask.

        It is also False beyond `max_distance`, and where the surface disagrees with `normals`.
        """
        closest_points, surface_normals, valid_mask = self.find_closest_points(points)
        valid_mask &= np.einsum("nk,nk->n", surface_normals, normals) > _MIN_NORMAL_COSINE
        valid_mask &= lengths(closest_points - points) < max_distance
        return closest_points, surface_normals, valid_mask
