"""Generates the head mesh: edge loops around the eyes and mouth, and isotropic triangles between.

The left half is triangulated and then reflected.
"""

import itertools

import attrs
import numpy as np
from matplotlib.path import Path as Polygon
from scipy.spatial import Delaunay, KDTree

from fexframe.data import Array, Mesh
from fexframe.geometry.head.azimuthal import project_azimuthal
from fexframe.geometry.surface import lengths, normalise_vectors
from tools.make_head import measurements
from tools.make_head.shape import MIRROR_X, evaluate_surface, sample_spline

VERTEX_COUNT = 1827
ARC_VERTEX_COUNT = 11
"""The number of vertices in each arc of a loop, including both end points."""


@attrs.frozen(eq=False)
class HeadTopology:
    """The mesh, and the vertex indices of its edge loops.

    Attributes:
        eye_loops: (loops, 2, ARC_VERTEX_COUNT) the left eye, in the order of `EYE_LOOPS`.
        mouth_loops: (loops, 2, ARC_VERTEX_COUNT) the left half, in the order of `MOUTH_LOOPS`.
        mirror_indices: (n,) the index of each vertex's reflection.
    """

    mesh: Mesh
    eye_loops: Array
    mouth_loops: Array
    mirror_indices: Array


def generate_topology() -> HeadTopology:
    """Generate the mesh deterministically."""
    points: list[Array] = []

    def add_points(new_points: Array) -> Array:
        points.extend(new_points)
        return np.arange(len(points) - len(new_points), len(points))

    def add_loop(control_points: Array, closed: bool) -> Array:
        upper_arc, lower_arc = (sample_spline(arc, ARC_VERTEX_COUNT) for arc in control_points)
        upper_indices = add_points(upper_arc)
        start = upper_indices[:1] if closed else add_points(lower_arc[:1])
        return np.array([upper_indices, [*start, *add_points(lower_arc[1:-1]), upper_indices[-1]]])

    eye = np.array([add_loop(loop, True) for loop in np.array(measurements.EYE_LOOPS)])
    mouth = np.array([add_loop(loop, False) for loop in np.array(measurements.MOUTH_LOOPS)])
    boundary = add_points(_resample_polyline(sample_spline(measurements.BOUNDARY, 400)))
    knots = [points[boundary[0]], *measurements.MIDLINE_POINTS.values(), points[mouth[-1, 0, 0]]]
    upper_midline = add_points(_sample_midline(np.array(knots)))
    knots = [points[mouth[-1, 1, 0]], points[boundary[-1]]]
    lower_midline = add_points(_sample_midline(np.array(knots)))
    nose_wing = add_points(evaluate_surface(project_azimuthal(np.array([measurements.NOSE_WING]))))
    exterior = np.concatenate([upper_midline, _join_arcs(mouth[-1]), lower_midline, boundary[::-1]])
    eye_hole = _join_arcs(eye[-1])[:-1]

    fixed_points = np.array(points)
    outer_loops = np.union1d(eye[-2:], mouth[-2:])
    fixed_points[outer_loops] = evaluate_surface(project_azimuthal(fixed_points[outer_loops]))
    domain = _MeshingDomain(
        Polygon(project_azimuthal(fixed_points[exterior])),
        Polygon(project_azimuthal(fixed_points[eye_hole])),
    )
    fixed_indices = np.concatenate([exterior, eye_hole, nose_wing])
    midline_count = int((fixed_points[:, 0] == 0).sum())
    free_count = (VERTEX_COUNT + midline_count) // 2 - len(fixed_points)
    free_indices = add_points(_sample_domain(domain, fixed_points[fixed_indices], free_count))
    left_vertices = np.vstack([fixed_points, points[len(fixed_points) :]])
    triangles = [
        _triangulate_loops(eye, left_vertices),
        _triangulate_loops(mouth, left_vertices),
        _triangulate_domain(left_vertices, np.concatenate([fixed_indices, free_indices]), domain),
    ]
    mesh, mirror_indices = _add_right_half(left_vertices, np.vstack(triangles))
    return HeadTopology(mesh, eye, mouth, mirror_indices)


@attrs.frozen
class _MeshingDomain:
    """The region of the azimuthal projection that is outside all edge loops."""

    exterior: Polygon
    eye_hole: Polygon

    def contains_points(self, uv: Array) -> Array:
        return np.asarray(self.exterior.contains_points(uv) & ~self.eye_hole.contains_points(uv))


def _join_arcs(loop: Array) -> Array:
    """Return the upper arc of `loop`, followed by its lower arc in reverse."""
    return np.concatenate([loop[0], loop[1, -2::-1]])


def _compute_edge_lengths(points: Array) -> Array:
    """Return the target edge length in mm at `points`; it is least at the nose, lids and lips."""
    centres = np.array([(6, -35, 30), (4, -10, 22), (32, 2, 8), (12, -68, 24)])
    radii = np.array([13, 4, 15, 17])
    distances = (lengths(points[:, None] - centres) - radii).min(1)
    return np.asarray(np.clip(3.1 + 0.12 * distances, 2.9, 8.2))


def _resample_polyline(polyline: Array) -> Array:
    """Resample the dense `polyline` at the target edge length, including both end points."""
    increments = lengths(np.diff(polyline, axis=0)) / _compute_edge_lengths(polyline[1:])
    source_t = np.append(0, np.cumsum(increments))
    target_t = np.linspace(0, source_t[-1], round(source_t[-1]) + 1)
    points = np.column_stack([np.interp(target_t, source_t, axis) for axis in polyline.T])
    return np.where(abs(points) < 1e-9, 0, points)


def _sample_midline(knots: Array) -> Array:
    """Return midline vertices that include all `knots` except the first and the last."""
    segments = [
        _resample_polyline(evaluate_surface(np.linspace(start, end, 300)))[1:]
        for start, end in itertools.pairwise(project_azimuthal(knots))
    ]
    return np.vstack(segments)[:-1]


def _sample_domain(domain: _MeshingDomain, fixed_points: Array, point_count: int) -> Array:
    """Add `point_count` points to `fixed_points` by farthest-point sampling and Lloyd's method."""
    # The grid is densest at the centre of the projection, where the sides of the nose are steep.
    u, v = np.sinh(np.linspace(0.005, 2.5, 150)), np.sinh(np.linspace(-2.4, 2.1, 280))
    uv = np.stack(np.meshgrid(u / 4, v / 4), -1)
    grid = evaluate_surface(uv.reshape(-1, 2)).reshape(*uv.shape[:2], 3)
    areas = lengths(np.cross(np.gradient(grid, axis=0), np.gradient(grid, axis=1))).ravel()
    domain_mask = domain.contains_points(uv.reshape(-1, 2))
    samples, areas = grid.reshape(-1, 3)[domain_mask], areas[domain_mask]
    edge_lengths = _compute_edge_lengths(samples)

    distances = KDTree(fixed_points).query(samples)[0] / edge_lengths
    points = np.empty((point_count, 3))
    for index in range(point_count):
        points[index] = samples[distances.argmax()]
        distances = np.minimum(distances, lengths(samples - points[index]) / edge_lengths)

    weights = areas / edge_lengths**4
    for _ in range(30):
        cell_indices = KDTree(np.vstack([points, fixed_points])).query(samples)[1]
        sums = [np.bincount(cell_indices, weights * axis)[:point_count] for axis in samples.T]
        points = np.column_stack(sums) / np.bincount(cell_indices, weights)[:point_count, None]
    return np.asarray(samples[KDTree(samples).query(points)[1]])


def _triangulate_domain(points: Array, indices: Array, domain: _MeshingDomain) -> Array:
    """Triangulate `points[indices]` in 2D, then flip edges to meet the 3D Delaunay criterion."""
    uv = project_azimuthal(points)
    triangles = indices[Delaunay(uv[indices]).simplices]
    off_midline_mask = points[triangles, 0].any(1)
    triangles = triangles[domain.contains_points(uv[triangles].mean(1)) & off_midline_mask]
    apexes = {(a, b): c for triangle in triangles for a, b, c in _list_rotations(*triangle)}

    def compute_apex_angle(start: int, end: int) -> float:
        to_start, to_end = normalise_vectors(points[[start, end]] - points[apexes[start, end]])
        return float(np.arccos(to_start @ to_end))

    edge_stack = list(apexes)
    while edge_stack:
        a, b = edge_stack.pop()
        is_interior = (a, b) in apexes and (b, a) in apexes
        if is_interior and compute_apex_angle(a, b) + compute_apex_angle(b, a) > np.pi + 0.01:
            c, d = apexes.pop((a, b)), apexes.pop((b, a))
            apexes |= {(i, j): k for i, j, k in _list_rotations(a, d, c) + _list_rotations(d, b, c)}
            edge_stack += [(a, d), (d, b), (b, c), (c, a)]
    return np.array(sorted((a, b, c) for (a, b), c in apexes.items() if a < min(b, c)))


def _list_rotations(a: int, b: int, c: int) -> list[tuple[int, int, int]]:
    return [(a, b, c), (b, c, a), (c, a, b)]


def _triangulate_loops(loops: Array, points: Array) -> Array:
    """Split each quadrilateral between consecutive `loops` along its shorter diagonal."""
    triangles = []
    for inner_loop, outer_loop in itertools.pairwise(map(_join_arcs, loops)):
        for a, b, c, d in zip(inner_loop, inner_loop[1:], outer_loop[1:], outer_loop, strict=False):
            is_ac_shorter = lengths(points[a] - points[c]) < lengths(points[b] - points[d])
            triangles += [(a, b, c), (a, c, d)] if is_ac_shorter else [(a, b, d), (b, c, d)]
    return np.array(triangles)


def _add_right_half(left_vertices: Array, triangles: Array) -> tuple[Mesh, Array]:
    """Return the symmetric mesh, and the index of each vertex's reflection."""
    lateral_indices = np.flatnonzero(left_vertices[:, 0] > 0)
    mirror_indices = np.append(np.arange(len(left_vertices)), lateral_indices)
    mirror_indices[lateral_indices] = len(left_vertices) + np.arange(len(lateral_indices))
    vertices = np.vstack([left_vertices, left_vertices[lateral_indices] * MIRROR_X])
    triangles = np.vstack([triangles, mirror_indices[triangles][:, ::-1]])
    return Mesh(vertices, triangles), mirror_indices
