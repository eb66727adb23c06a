"""Spike removal by thresholding edge lengths."""

import attrs
import numpy as np
import scipy
from attrs.validators import ge, gt

from fexframe.data import Array, Mesh
from fexframe.geometry import (
    build_adjacency_matrix,
    evaluate_on_welded_mesh,
    find_edges,
    lengths,
    normalise_vectors,
)
from fexframe_plugins.preprocessors.connectivity import average_neighbours, extract_submesh

# The mean resultant length of a component's long-edge directions: 0 if planar, 1 if parallel.
_MIN_SPIKE_RESULTANT_LENGTH = 0.75
_SMOOTHING_ITERATIONS = 4


@attrs.frozen
class Despike:
    """Deletes small components that are disconnected, or attached only by long edges.

    Pose and unit have no effect. It leaves holes, which `fill-holes` closes.

    Attributes:
        threshold: An edge is long above this multiple of the local mean edge length.
        largest: The maximum vertex count of a deleted component.
    """

    threshold: float = attrs.field(default=2.0, validator=gt(1))
    largest: int = attrs.field(default=12, validator=ge(1))

    def clean(self, mesh: Mesh) -> Mesh:
        return extract_submesh(mesh, evaluate_on_welded_mesh(mesh, self._compute_inlier_mask))

    def _compute_inlier_mask(self, mesh: Mesh) -> Array:
        vertex_count, edges = len(mesh.vertices), find_edges(mesh.triangles)[0]
        edge_vectors = mesh.vertices[edges[:, 1]] - mesh.vertices[edges[:, 0]]
        edge_lengths = lengths(edge_vectors)
        local_lengths = _estimate_local_edge_lengths(edges, edge_lengths, vertex_count)
        long_mask = edge_lengths > self.threshold * local_lengths[edges].min(1)
        component_count, labels = scipy.sparse.csgraph.connected_components(
            build_adjacency_matrix(edges[~long_mask], vertex_count), directed=False
        )

        cut_mask = labels[edges[:, 0]] != labels[edges[:, 1]]
        endpoint_labels = labels[edges[cut_mask]].T.ravel()
        directions = normalise_vectors(edge_vectors[cut_mask])
        resultants = np.zeros((component_count, 3))
        np.add.at(resultants, endpoint_labels, np.vstack([directions, -directions]))
        cut_edge_counts = np.bincount(endpoint_labels, minlength=component_count)
        spike_mask = lengths(resultants) >= _MIN_SPIKE_RESULTANT_LENGTH * cut_edge_counts
        used_vertex_count = int(np.count_nonzero(np.bincount(edges.ravel())))
        spike_mask &= np.bincount(labels) <= min(self.largest, used_vertex_count // 10)
        return np.asarray(~spike_mask[labels])


def _estimate_local_edge_lengths(edges: Array, edge_lengths: Array, vertex_count: int) -> Array:
    """Return a smoothed geometric mean of `edge_lengths` at each vertex, robust to spikes."""
    log_lengths = np.repeat(np.log(np.maximum(edge_lengths, 0.01 * edge_lengths.mean() + 1e-30)), 2)
    degrees = np.maximum(np.bincount(edges.ravel(), minlength=vertex_count), 1)
    log_means = (np.bincount(edges.ravel(), log_lengths, vertex_count) / degrees)[:, None]
    adjacency = build_adjacency_matrix(edges, vertex_count)
    for _ in range(_SMOOTHING_ITERATIONS):
        log_means = average_neighbours(adjacency, log_means)
    return np.asarray(np.exp(log_means[:, 0]))
