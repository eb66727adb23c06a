"""Areas, normals and connectivity of triangle meshes."""

import numpy as np
import scipy

from fexframe.data import Array
from fexframe.geometry.jit import compile_kernel


@compile_kernel
def area_vectors(vertices: Array, triangles: Array) -> Array:
    """Return (m, 3) normals of (m, 3) `triangles` over (n, 3) `vertices`, scaled by their areas."""
    vectors = np.empty((len(triangles), 3))
    for index in range(len(triangles)):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        for axis in range(3):
            i, j = (axis + 1) % 3, (axis + 2) % 3
            vectors[index, axis] = 0.5 * (
                (vertices[b, i] - vertices[a, i]) * (vertices[c, j] - vertices[a, j])
                - (vertices[b, j] - vertices[a, j]) * (vertices[c, i] - vertices[a, i])
            )
    return vectors


@compile_kernel
def sum_at_corners(values: Array, triangles: Array, vertex_count: int) -> Array:
    """Return (`vertex_count`, k) sums of the (m, k) `values` of each vertex's `triangles`."""
    sums = np.zeros((vertex_count, values.shape[1]))
    for index in range(len(triangles)):
        for corner in range(3):
            for channel in range(values.shape[1]):
                sums[triangles[index, corner], channel] += values[index, channel]
    return sums


def lengths(vectors: Array) -> Array:
    """Return the Euclidean norms of `vectors` along their last axis."""
    return np.asarray(np.sqrt(np.einsum("...k,...k", vectors, vectors)))


def normalise_vectors(vectors: Array) -> Array:
    """Return (..., k) `vectors` scaled to unit length. A zero vector stays zero."""
    return np.asarray(vectors / np.maximum(lengths(vectors), 1e-30)[..., None])


def vertex_normals(vertices: Array, triangles: Array) -> Array:
    """Return (n, 3) unit normals at `vertices`, weighted by the areas of (m, 3) `triangles`."""
    return normalise_vectors(
        sum_at_corners(area_vectors(vertices, triangles), triangles, len(vertices))
    )


def compute_vertex_areas(vertices: Array, triangles: Array) -> Array:
    """Return the (n,) barycentric areas of `vertices`: a third of their incident `triangles`."""
    corner_areas = lengths(area_vectors(vertices, triangles))[:, None] / 3
    return sum_at_corners(corner_areas, triangles, len(vertices))[:, 0]


def find_edges(triangles: Array) -> tuple[Array, Array]:
    """Return the (e, 2) unique edges of `triangles`, lower index first, and (e,) face counts."""
    edges = np.sort(np.stack([triangles, np.roll(triangles, -1, 1)], -1).reshape(-1, 2))
    radix = int(triangles.max()) + 1
    edge_keys, triangle_counts = np.unique(edges[:, 0] * radix + edges[:, 1], return_counts=True)
    return np.stack(np.divmod(edge_keys, radix), 1), triangle_counts


def find_boundary_edges(triangles: Array) -> Array:
    """Return the (b, 2) edges that belong to exactly one of `triangles`."""
    edges, triangle_counts = find_edges(triangles)
    return np.asarray(edges[triangle_counts == 1])


def build_adjacency_matrix(
    edges: Array, vertex_count: int, weights: Array | None = None
) -> scipy.sparse.csr_array:
    """Return the symmetric adjacency matrix of (e, 2) `edges` over `vertex_count` vertices.

    The (e,) `weights` default to 1. Those of duplicate edges are summed.
    """
    weights = np.ones(len(edges)) if weights is None else weights
    matrix = scipy.sparse.csr_array((weights, tuple(edges.T)), (vertex_count, vertex_count))
    return matrix + matrix.T
