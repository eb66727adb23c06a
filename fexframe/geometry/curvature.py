"""Principal curvatures at a given scale, independent of the triangulation."""

import numpy as np

from fexframe.data import Array, Mesh
from fexframe.geometry.jit import compile_kernel
from fexframe.geometry.surface import area_vectors, lengths, normalise_vectors, sum_at_corners

_BUCKETS_PER_AXIS = 64
# The kernel (1 - d²/r²)² has the standard deviation r / sqrt(8).
_RADIUS_PER_SIGMA = 8**0.5


def compute_principal_curvatures(mesh: Mesh, scale: float) -> Array:
    """Return the (n, 2) maximum and minimum curvatures of `mesh`, positive where it is convex.

    The shape operator is integrated over each triangle without dividing by its area, which is
    stable on sliver triangles. It is then averaged with a kernel whose standard deviation is
    `scale`, in mesh units.
    """
    vertices, triangles = mesh.vertices, mesh.triangles
    vectors = area_vectors(vertices, triangles)
    normals = normalise_vectors(sum_at_corners(vectors, triangles, len(vertices)))
    integrals = _integrate_shape_operator(vertices, triangles, normals, normalise_vectors(vectors))
    vertex_integrals = sum_at_corners(np.c_[integrals, lengths(vectors)], triangles, len(vertices))
    sums = _sum_neighbourhoods(vertices, vertex_integrals, scale)
    operator = sums[:, :6] / np.maximum(sums[:, 6:], 1e-30)
    mean = operator[:, :3].sum(1) / 2
    # The eigenvalue along the normal is nearly 0, so the trace and the norm give the other two.
    squared_norm = operator**2 @ np.array([1, 1, 1, 2, 2, 2])
    half_difference = np.sqrt(np.maximum(squared_norm / 2 - mean**2, 0))
    return np.stack([mean + half_difference, mean - half_difference], 1)


def _sum_neighbourhoods(points: Array, values: Array, scale: float) -> Array:
    """Return kernel-weighted sums of `values` at `points`. The last column must be an area."""
    # Voxel clustering keeps the cost linear in the vertex count.
    points = points - points.min(0)
    voxels = np.floor(points / (0.7 * scale))
    grid_shape = voxels.max(0) + 1
    voxel_keys = voxels @ [grid_shape[1] * grid_shape[2], grid_shape[2], 1]
    _, cluster_indices = np.unique(voxel_keys, return_inverse=True)
    columns = [*values.T, *(points.T * values[:, -1])]
    cluster_sums = np.stack([np.bincount(cluster_indices, column) for column in columns], 1)
    cluster_sums = cluster_sums[cluster_sums[:, -4] > 0]
    centres = cluster_sums[:, -3:] / cluster_sums[:, -4:-3]
    radius = _RADIUS_PER_SIGMA * scale
    cluster_values = np.ascontiguousarray(cluster_sums[:, :-3])
    return _sum_within_unit_radius(points / radius, centres / radius, cluster_values)


@compile_kernel
def _integrate_shape_operator(
    vertices: Array, triangles: Array, normals: Array, triangle_normals: Array
) -> Array:
    """Return (m, 6) area times the symmetrised gradient of `normals`: xx, yy, zz, xy, yz, zx."""
    integrals = np.zeros((len(triangles), 6))
    gradient = np.empty(3)
    for index in range(len(triangles)):
        for corner in range(3):
            vertex = triangles[index, corner]
            start, end = triangles[index, (corner + 1) % 3], triangles[index, (corner + 2) % 3]
            for axis in range(3):
                i, j = (axis + 1) % 3, (axis + 2) % 3
                gradient[axis] = 0.5 * (
                    triangle_normals[index, i] * (vertices[end, j] - vertices[start, j])
                    - triangle_normals[index, j] * (vertices[end, i] - vertices[start, i])
                )
            for axis in range(3):
                i = (axis + 1) % 3
                integrals[index, axis] += normals[vertex, axis] * gradient[axis]
                integrals[index, 3 + axis] += 0.5 * (
                    normals[vertex, axis] * gradient[i] + normals[vertex, i] * gradient[axis]
                )
    return integrals


@compile_kernel
def _hash_cell(i: int, j: int, k: int) -> int:
    """Return the bucket of a grid cell. The grid is periodic, so the table has a fixed size."""
    size = _BUCKETS_PER_AXIS
    return (i % size * size + j % size) * size + k % size


@compile_kernel
def _sum_within_unit_radius(points: Array, centres: Array, values: Array) -> Array:
    """Sum the weighted `values` of `centres` within 1 of each point. Coordinates are at least 0."""
    list_heads = np.full(_BUCKETS_PER_AXIS**3, -1, np.int32)
    next_entries = np.empty(len(centres), np.int32)
    for index in range(len(centres)):
        bucket = _hash_cell(int(centres[index, 0]), int(centres[index, 1]), int(centres[index, 2]))
        next_entries[index], list_heads[bucket] = list_heads[bucket], index
    sums = np.zeros((len(points), values.shape[1]))
    for index in range(len(points)):
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        i, j, k = int(x), int(y), int(z)
        for cell in range(27):
            bucket = _hash_cell(i + cell // 9 - 1, j + cell // 3 % 3 - 1, k + cell % 3 - 1)
            entry = list_heads[bucket]
            while entry >= 0:
                weight = 1 - (x - centres[entry, 0]) ** 2 - (y - centres[entry, 1]) ** 2
                weight -= (z - centres[entry, 2]) ** 2
                if weight > 0:
                    for channel in range(values.shape[1]):
                        sums[index, channel] += weight * weight * values[entry, channel]
                entry = next_entries[entry]
    return sums
