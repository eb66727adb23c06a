"""Nose tip candidates: the points that protrude most from the local tangent plane."""

import numpy as np

from fexframe.data import Array, Mesh
from fexframe.geometry import Similarity, compile_kernel, compute_vertex_areas, lengths

_DECIMATION_CELL_MM = 3.5
_POINT_CELL_MM = 9.0
_TIP_RADIUS_MM = 11.0
_FACE_RADIUS_MM = 52.0
_SUPPRESSION_RADIUS_MM = 22.0
_MIN_PROTRUSION_MM = 5.0

_MAX_POINT_COUNT = 30_000


def decimate_by_clustering(mesh: Mesh, areas: Array, scale: float) -> Mesh | None:
    """A decimated copy without colour, scaled to millimetres; `None` if no triangle remains.

    `areas` are the vertex areas. Duplicate vertices are merged and unreferenced ones removed.
    """
    vertices, cell_indices = _cluster_points(mesh.vertices * scale, areas, _DECIMATION_CELL_MM)
    a, b, c = (triangles := cell_indices[mesh.triangles]).T
    triangles = triangles[(a != b) & (b != c) & (c != a)]
    return Mesh(vertices, triangles) if len(triangles) else None


def propose_nose_poses(decimated_mesh: Mesh, max_count: int) -> list[Similarity]:
    """Rigid poses that face the nose tip candidates, in descending score, with arbitrary roll."""
    areas = compute_vertex_areas(decimated_mesh.vertices, decimated_mesh.triangles)
    points, cell_indices = _cluster_points(decimated_mesh.vertices, areas, _POINT_CELL_MM)
    areas = np.bincount(cell_indices, areas)
    largest_cells = np.argsort(-areas, kind="stable")[
        : min(_MAX_POINT_COUNT, np.count_nonzero(areas))
    ]
    if not len(largest_cells):
        return []
    points, areas = points[largest_cells], areas[largest_cells]
    origin = points[0]
    points = points - origin

    # Averaging over the tip suppresses spikes.
    tips = _compute_local_means(points, areas, points, _TIP_RADIUS_MM)
    products = (points[:, :, None] * points[:, None]).reshape(-1, 9)
    moments = _compute_local_means(np.hstack([points, products]), areas, points, _FACE_RADIUS_MM)
    centres = moments[:, :3]
    covariances = moments[:, 3:].reshape(-1, 3, 3) - centres[:, :, None] * centres[:, None]
    axes = np.linalg.eigh(covariances)[1]
    protrusions = np.einsum("nk,nk->n", tips - centres, axes[:, :, 0])
    normals, y_axes = axes[:, :, 0] * np.sign(protrusions)[:, None], axes[:, :, 2]
    rotations = np.stack([np.cross(y_axes, normals), y_axes, normals], 1)

    poses: list[Similarity] = []
    scores = np.abs(protrusions)
    while len(poses) < max_count and scores[best_index := scores.argmax()] > _MIN_PROTRUSION_MM:
        poses.append(
            Similarity(rotations[best_index], -rotations[best_index] @ (tips[best_index] + origin))
        )
        scores[lengths(points - points[best_index]) < _SUPPRESSION_RADIUS_MM] = 0
    return poses


def _cluster_points(points: Array, weights: Array, cell_size: float) -> tuple[Array, Array]:
    """The weighted mean of the points in each cell of a grid, and each point's cell."""
    x, y, z = (np.floor(points / cell_size) % 2**21).astype(np.int64).T
    cell_indices = np.unique(x << 42 | y << 21 | z, return_inverse=True)[1]
    weights = weights + 1e-9 * weights.mean()
    sums = np.stack([np.bincount(cell_indices, weights * axis) for axis in points.T], 1)
    return sums / np.bincount(cell_indices, weights)[:, None], cell_indices


@compile_kernel
def _compute_local_means(values: Array, weights: Array, points: Array, radius: float) -> Array:
    """The weighted mean of `values` within `radius` of each point, by a sweep along x."""
    sums, totals = values * weights.reshape(-1, 1), weights.copy()
    order = np.argsort(points[:, 0])
    x, y, z = points[order, 0], points[order, 1], points[order, 2]
    for i in range(len(order)):
        for j in range(i + 1, np.searchsorted(x, x[i] + radius)):
            if (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 + (z[i] - z[j]) ** 2 <= radius**2:
                first, second = order[i], order[j]
                totals[first] += weights[second]
                totals[second] += weights[first]
                for k in range(values.shape[1]):
                    sums[first, k] += weights[second] * values[second, k]
                    sums[second, k] += weights[first] * values[first, k]
    means: Array = sums / totals.reshape(-1, 1)
    return means
