"""Approximate geodesic distances and shortest edge paths, by Dijkstra's algorithm."""

import itertools
from collections.abc import Sequence

import numpy as np
import scipy
from numpy.typing import ArrayLike

from fexframe.data import Array, Mesh
from fexframe.errors import FexframeError
from fexframe.geometry.surface import build_adjacency_matrix, find_edges, lengths, normalise_vectors


class Geodesics:
    """Precomputed graphs for shortest-path queries between the vertices of `mesh`."""

    def __init__(self, mesh: Mesh) -> None:
        vertices, edges = mesh.vertices, find_edges(mesh.triangles)[0]
        edge_lengths = lengths(vertices[edges[:, 0]] - vertices[edges[:, 1]])
        self._edge_graph = _build_graph(edges, edge_lengths, len(vertices))
        # Diagonals of adjacent triangles remove most of the overestimate of edge-only paths.
        diagonals, diagonal_lengths = _find_unfolded_diagonals(mesh)
        self._distance_graph = _build_graph(
            np.vstack([edges, diagonals]), np.append(edge_lengths, diagonal_lengths), len(vertices)
        )

    def compute_distances(self, sources: ArrayLike) -> Array:
        """Return (n,) distances to the nearest vertex in `sources`; 1e9 where disconnected."""
        distances = scipy.sparse.csgraph.dijkstra(
            self._distance_graph, indices=sources, min_only=True
        )
        return np.asarray(np.minimum(distances, 1e9))

    def find_path(self, waypoints: Sequence[int]) -> Array:
        """Return the vertex indices of the shortest edge path through `waypoints`, in order."""
        path = [waypoints[0]]
        for start, end in itertools.pairwise(waypoints):
            _, predecessors = scipy.sparse.csgraph.dijkstra(
                self._edge_graph, indices=end, return_predecessors=True
            )
            if start != end and predecessors[start] < 0:
                raise FexframeError(f"template vertices {start} and {end} must be connected")
            while path[-1] != end:
                path.append(predecessors[path[-1]])
        return np.array(path, np.int64)


def _find_unfolded_diagonals(mesh: Mesh) -> tuple[Array, Array]:
    """Return the opposite vertices of adjacent triangles, and their distance when unfolded."""
    corners = np.vstack([np.roll(mesh.triangles, shift, 1) for shift in range(3)])
    edge_keys = np.sort(corners[:, :2]) @ (len(mesh.vertices), 1)
    order = np.argsort(edge_keys)
    pair_indices = np.flatnonzero(np.diff(edge_keys[order]) == 0)
    first, second = corners[order[pair_indices]], corners[order[pair_indices + 1]]
    start, end = mesh.vertices[first[:, :2].T]
    diagonals = np.column_stack([first[:, 2], second[:, 2]])
    offsets = mesh.vertices[diagonals] - start[:, None]
    directions = normalise_vectors(end - start)[:, None]
    parallel, perpendicular = (offsets * directions).sum(2), lengths(np.cross(offsets, directions))
    return diagonals, np.hypot(parallel[:, 0] - parallel[:, 1], perpendicular.sum(1))


def _build_graph(edges: Array, edge_lengths: Array, vertex_count: int) -> scipy.sparse.csr_array:
    """Return an undirected graph that has only the shortest of any parallel `edges`."""
    order = np.argsort(edge_lengths)
    indices = order[np.unique(np.sort(edges[order]) @ (vertex_count, 1), return_index=True)[1]]
    return build_adjacency_matrix(edges[indices], vertex_count, edge_lengths[indices] + 1e-9)
