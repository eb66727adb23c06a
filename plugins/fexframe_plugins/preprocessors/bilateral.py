"""Bilateral mesh denoising, after Fleishman, Drori and Cohen-Or (2003)."""

import attrs
import numpy as np
from attrs.validators import ge, gt

from fexframe.data import Array, Mesh
from fexframe.geometry import (
    build_adjacency_matrix,
    compile_kernel,
    evaluate_on_welded_mesh,
    find_edges,
    lengths,
    normalise_vectors,
    vertex_normals,
)
from fexframe_plugins.preprocessors.connectivity import average_neighbours

_SIGMA_PER_MAD = 1.4826  # standard deviation per median absolute deviation of a Gaussian


@attrs.frozen
class Bilateral:
    """Moves each vertex along its normal, to a weighted mean of its two-ring neighbourhood.

    Both kernel widths are estimated from the scan, so pose and unit have no effect. Spikes are
    preserved as features: run `despike` first.

    Attributes:
        spread: The standard deviation of the spatial kernel, in median edge lengths.
        tolerance: The standard deviation of the range kernel, as a multiple of the scan's noise.
            Larger discontinuities are preserved.
        iterations: The number of filter passes.
    """

    spread: float = attrs.field(default=1.0, validator=gt(0))
    tolerance: float = attrs.field(default=3.0, validator=gt(0))
    iterations: int = attrs.field(default=1, validator=ge(1))

    def clean(self, mesh: Mesh) -> Mesh:
        return mesh.moved(evaluate_on_welded_mesh(mesh, self._filter_vertices))

    def _filter_vertices(self, mesh: Mesh) -> Array:
        vertices, edges = mesh.vertices, find_edges(mesh.triangles)[0]
        adjacency = build_adjacency_matrix(edges, len(vertices))
        two_ring = adjacency @ adjacency + adjacency
        edge_lengths = lengths(vertices[edges[:, 0]] - vertices[edges[:, 1]])
        spatial_sigma = self.spread * float(np.median(edge_lengths))
        row_starts, neighbours = two_ring.indptr.astype(np.int64), two_ring.indices.astype(np.int64)
        for _ in range(self.iterations):
            normals = normalise_vectors(adjacency @ vertex_normals(vertices, mesh.triangles))
            heights = ((vertices - average_neighbours(adjacency, vertices)) * normals).sum(1)
            noise_sigma = _SIGMA_PER_MAD * float(np.median(np.abs(heights[edges[:, 0]])))
            if min(spatial_sigma, noise_sigma) > 0:
                range_sigma = self.tolerance * noise_sigma
                offsets = _compute_normal_offsets(
                    vertices, normals, row_starts, neighbours, spatial_sigma, range_sigma
                )
                vertices = vertices + normals * offsets[:, None]
        return vertices


@compile_kernel
def _compute_normal_offsets(
    vertices: Array,
    normals: Array,
    row_starts: Array,
    neighbours: Array,
    spatial_sigma: float,
    range_sigma: float,
) -> Array:
    offsets = np.zeros(len(vertices))
    for vertex in range(len(vertices)):
        height_sum, weight_sum = 0.0, 1e-30
        for entry in range(row_starts[vertex], row_starts[vertex + 1]):
            height, squared_distance = 0.0, 0.0
            for axis in range(3):
                difference = vertices[neighbours[entry], axis] - vertices[vertex, axis]
                height += difference * normals[vertex, axis]
                squared_distance += difference * difference
            exponent = squared_distance / spatial_sigma**2 + (height / range_sigma) ** 2
            weight = np.exp(-0.5 * exponent)
            height_sum += weight * height
            weight_sum += weight
        offsets[vertex] = height_sum / weight_sum
    return offsets
