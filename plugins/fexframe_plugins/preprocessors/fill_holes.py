"""Hole filling by minimum-area triangulation of boundary loops."""

from collections import defaultdict
from collections.abc import Iterator

import attrs
import numpy as np
from attrs.validators import gt

from fexframe.data import Array, Mesh
from fexframe.geometry import (
    area_vectors,
    build_adjacency_matrix,
    compile_kernel,
    find_edges,
    lengths,
    normalise_vectors,
    weld_and_orient_mesh,
)

_MAX_LOOP_LENGTH = 1000  # triangulation time is cubic in the edge count
_MIN_OUTER_BOUNDARY_COSINE = 0.8  # not 0: a hole under the nose is perpendicular to its neighbours
_UV_TOLERANCE = 1e-5
# Penalises sliver triangles, which breaks ties between the triangulations of a planar hole.
_COMPACTNESS_WEIGHT = 0.02


@attrs.frozen
class FillHoles:
    """Fills each hole with the minimum-area triangulation of its boundary loop.

    Pose and unit have no effect, and no vertex moves. A patch uses the texture region that its
    boundary encloses; across a texture seam, it uses the colours of its boundary.

    Attributes:
        widest: The maximum hole diameter, as a fraction of the square root of the scan's area.
            The default is about 35 mm on a face.
    """

    widest: float = attrs.field(default=0.2, validator=gt(0))

    def clean(self, mesh: Mesh) -> Mesh:
        input_mesh, mesh = mesh, weld_and_orient_mesh(mesh)
        normals = area_vectors(mesh.vertices, mesh.triangles)
        max_diameter = self.widest * np.sqrt(lengths(normals).sum())
        edges, triangle_counts = find_edges(mesh.triangles)
        adjacency = build_adjacency_matrix(edges[triangle_counts > 1], len(mesh.vertices))
        patches, patch_uvs = [], []
        for loop in _trace_boundary_loops(mesh.triangles, edges[triangle_counts == 1]):
            indices = mesh.triangles.ravel()[loop]
            points = mesh.vertices[indices]
            diameter = 2 * lengths(points - points.mean(0)).max()
            if len(loop) > _MAX_LOOP_LENGTH or diameter > max_diameter:
                continue
            # A component's outer boundary has the opposite orientation to a hole.
            offsets = points - points[0]
            loop_normal = normalise_vectors(np.cross(offsets, np.roll(offsets, -1, 0)).sum(0))
            surface_normal = normalise_vectors(normals[loop // 3].sum(0))
            if loop_normal @ surface_normal > _MIN_OUTER_BOUNDARY_COSINE:
                continue
            loop_adjacency = adjacency[indices][:, indices].toarray(order="C")
            corners = loop[_triangulate_loop(points / max_diameter, loop_adjacency)]
            patches.append(corners)
            if mesh.uv is not None:
                uv_corners = corners[:, [0, 0, 0]] if _crosses_seam(mesh, loop) else corners
                patch_uvs.append(mesh.uv.reshape(-1, 2)[uv_corners])
        if not patches:
            return input_mesh
        corners, materials = np.vstack(patches), mesh.materials
        if materials is not None:
            materials = np.append(materials, materials[corners[:, 0] // 3])
        return attrs.evolve(
            input_mesh,
            triangles=np.vstack([input_mesh.triangles, mesh.triangles.ravel()[corners]]),
            uv=None if input_mesh.uv is None else np.vstack([input_mesh.uv, *patch_uvs]),
            materials=materials,
        )


def _trace_boundary_loops(triangles: Array, boundary_edges: Array) -> Iterator[Array]:
    """Yield each simple loop of half-edges, as flat indices of their origins in `triangles`."""
    origins, targets = triangles.ravel(), np.roll(triangles, -1, 1).ravel()
    radix = int(triangles.max()) + 1
    edge_keys = np.minimum(origins, targets) * radix + np.maximum(origins, targets)
    outgoing_edges = defaultdict(list)
    for half_edge in np.flatnonzero(np.isin(edge_keys, boundary_edges @ (radix, 1))).tolist():
        outgoing_edges[origins[half_edge]].append(half_edge)
    for vertex in list(outgoing_edges):
        path: list[int] = []
        path_indices = {vertex: 0}
        while outgoing_edges[vertex]:
            path.append(outgoing_edges[vertex].pop())
            vertex = targets[path[-1]]
            if vertex in path_indices:  # holes that share a vertex become separate loops
                loop, path = path[path_indices[vertex] :], path[: path_indices[vertex]]
                for half_edge in loop:
                    del path_indices[origins[half_edge]]
                if len(loop) > 2:
                    yield np.array(loop)
            path_indices[vertex] = len(path)


def _crosses_seam(mesh: Mesh, loop: Array) -> bool:
    assert mesh.uv is not None
    indices, corners = np.divmod(loop, 3)
    differences = mesh.uv[indices, (corners + 1) % 3] - np.roll(mesh.uv[indices, corners], -1, 0)
    has_mixed_materials = mesh.materials is not None and np.ptp(mesh.materials[indices]) > 0
    return bool(has_mixed_materials or np.abs(differences).max() > _UV_TOLERANCE)


@compile_kernel
def _triangulate_loop(points: Array, adjacency: Array) -> Array:
    """Return (n - 2, 3) indices into the loop `points`, wound oppositely, by dynamic programming.

    The diameter of `points` is at most 1. The (n, n) `adjacency` is 1 for each existing interior
    edge, which is penalised because a third triangle would make it non-manifold.
    """
    point_count = len(points)
    costs = np.zeros((point_count, point_count))
    apexes = np.zeros((point_count, point_count), np.int64)
    for span in range(2, point_count):
        for first in range(point_count - span):
            last = first + span
            costs[first, last] = np.inf
            for apex in range(first + 1, last):
                uu, uv, vv = 0.0, 0.0, 0.0
                for axis in range(3):
                    u = points[first, axis] - points[apex, axis]
                    v = points[last, axis] - points[apex, axis]
                    uu, uv, vv = uu + u * u, uv + u * v, vv + v * v
                cost = np.sqrt(max(uu * vv - uv * uv, 0.0)) + _COMPACTNESS_WEIGHT * (uu + vv - uv)
                cost += costs[first, apex] + costs[apex, last] + adjacency[first, last]
                if cost < costs[first, last]:
                    costs[first, last], apexes[first, last] = cost, apex
    triangles = np.zeros((point_count - 2, 3), np.int64)
    triangles[0, 0], triangle_count = point_count - 1, 1
    for index in range(point_count - 2):
        last, first = triangles[index, 0], triangles[index, 2]
        apex = triangles[index, 1] = apexes[first, last]
        for start, end in ((first, apex), (apex, last)):
            if end - start > 1:
                triangles[triangle_count, 0], triangles[triangle_count, 2] = end, start
                triangle_count += 1
    return triangles
