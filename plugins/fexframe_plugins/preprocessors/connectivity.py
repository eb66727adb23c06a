"""Neighbourhood averages and submesh extraction."""

import attrs
import numpy as np
import scipy

from fexframe.data import Array, Mesh


def average_neighbours(adjacency: scipy.sparse.csr_array, values: Array) -> Array:
    """Return the mean of (n, k) `values` over each row of `adjacency`; 0 for an isolated vertex."""
    return np.asarray(adjacency @ values / np.maximum(np.diff(adjacency.indptr), 1)[:, None])


def extract_submesh(mesh: Mesh, vertex_mask: Array) -> Mesh:
    """Return the triangles of `mesh` that lie within `vertex_mask`, without unused vertices."""
    submesh = mesh.keeping(np.flatnonzero(vertex_mask[mesh.triangles].all(1)))
    used_mask = np.bincount(submesh.triangles.ravel(), minlength=len(vertex_mask)) > 0
    return attrs.evolve(
        submesh,
        vertices=mesh.vertices[used_mask],
        triangles=(np.cumsum(used_mask) - 1)[submesh.triangles],
        colours=None if mesh.colours is None else mesh.colours[used_mask],
    )
