"""Vertex welding and consistent winding, for algorithms that use a scan's edges or normals."""

from collections.abc import Callable

import attrs
import numpy as np

from fexframe.data import Array, Mesh
from fexframe.geometry.surface import area_vectors, vertex_normals


def weld_and_orient_mesh(mesh: Mesh) -> Mesh:
    """Return `mesh` with its seams welded, and each component of mixed winding oriented outwards.

    Every vertex and triangle keeps its index. Triangles use the first of any coincident vertices.
    """
    triangles = _find_first_occurrences(mesh.vertices)[mesh.triangles]
    flip_mask = _find_flipped_triangles(mesh.vertices, triangles)
    triangles[flip_mask] = triangles[flip_mask, ::-1]
    if mesh.uv is None or not flip_mask.any():
        return attrs.evolve(mesh, triangles=triangles)
    uv = np.where(flip_mask[:, None, None], mesh.uv[:, ::-1], mesh.uv)
    return attrs.evolve(mesh, triangles=triangles, uv=uv)


def merge_duplicate_vertices(mesh: Mesh) -> Mesh:
    """Return `mesh` with exactly coincident vertices merged, in order of first occurrence."""
    first_indices = _find_first_occurrences(mesh.vertices)
    unique_mask = first_indices == np.arange(len(first_indices))
    return attrs.evolve(
        mesh,
        vertices=mesh.vertices[unique_mask],
        triangles=(np.cumsum(unique_mask) - 1)[first_indices[mesh.triangles]],
        colours=None if mesh.colours is None else mesh.colours[unique_mask],
    )


def evaluate_on_welded_mesh(mesh: Mesh, compute_values: Callable[[Mesh], Array]) -> Array:
    """Call `compute_values` on the welded `mesh`, and return its (n, ...) per-vertex values.

    Each duplicate vertex receives the value of the vertex that it was welded to.
    """
    values = compute_values(weld_and_orient_mesh(mesh))
    return np.asarray(values[_find_first_occurrences(mesh.vertices)])


def compute_smooth_normals(mesh: Mesh) -> Array:
    """Return (n, 3) unit vertex normals of `mesh`, unaffected by seams and mixed winding."""
    return evaluate_on_welded_mesh(
        mesh, lambda welded_mesh: vertex_normals(welded_mesh.vertices, welded_mesh.triangles)
    )


def _find_first_occurrences(vertices: Array) -> Array:
    """Return, for each of `vertices`, the lowest index of a vertex with equal coordinates."""
    # Sorting a scalar hash is faster than lexsort, which a mesh without duplicates then skips.
    if not _has_duplicates(vertices[:, 0] + np.e * vertices[:, 1] + np.pi * vertices[:, 2]):
        return np.arange(len(vertices))
    order = np.lexsort(vertices.T)  # stable, so each run starts with its lowest index
    sorted_vertices = vertices[order]
    run_start_mask = np.concatenate([[True], (sorted_vertices[1:] != sorted_vertices[:-1]).any(1)])
    first_indices = np.empty(len(order), np.int64)
    first_indices[order] = order[run_start_mask][np.cumsum(run_start_mask) - 1]
    return first_indices


def _find_flipped_triangles(vertices: Array, triangles: Array) -> Array:
    """Return an (m,) mask of the `triangles` whose winding must be reversed."""
    # With consistent winding, no directed edge occurs twice.
    if not _has_duplicates(triangles * len(vertices) + np.roll(triangles, 1, 1)):
        return np.zeros(len(triangles), bool)
    import igl

    oriented_triangles, labels = igl.bfs_orient(triangles)
    labels, flip_mask = labels.ravel(), (oriented_triangles != triangles).any(1)
    offsets = vertices[triangles[:, 0]] - vertices.mean(0)
    volumes = np.bincount(labels, (area_vectors(vertices, oriented_triangles) * offsets).sum(1))
    # A consistently wound component is unchanged, because a mouth cavity correctly faces inwards.
    inverted_mask = (volumes < 0) & (np.bincount(labels, flip_mask) > 0)
    return np.asarray(flip_mask ^ inverted_mask[labels])


def _has_duplicates(values: Array) -> bool:
    return not np.diff(np.sort(values, axis=None)).all()
