"""A matcher that reads shape alone: rigid ICP by Open3D, then non-rigid ICP."""

import functools

import attrs
import numpy as np
from attrs.validators import deep_iterable, ge, gt, min_len

from fexframe.data import Array, Face, Mesh, Registered, Template, stack_landmarks
from fexframe.geometry import (
    ClosestPointIndex,
    DeformationSolver,
    compute_smooth_normals,
    find_covered_landmarks,
    fit_similarity,
    get_template_areas,
    get_visible_vertex_mask,
    import_open3d,
    require_support,
    vertex_normals,
)
from fexframe.imaging import resolve_contacts

_RIGID_POINT_COUNT = 2000
# A correspondence constrains mainly the normal direction, so that skin can move tangentially.
_TANGENTIAL_WEIGHT = 0.02
_CG_ITERATION_COUNT = 8
_SUPPORT_DISTANCE_MM = 1.0


@attrs.frozen(kw_only=True)
class Icp:
    """Iterative closest point: rigid, then with decreasing stiffness. Colour is never read.

    Attributes:
        stiffness: One stage for each value: the smoothing length, in mm.
        iterations: Searches for closest points in each stage.
        reach: A vertex farther than this from the scan, in mm, has no correspondence.
        landmark_weight: The weight of a landmark, in square mm of surface.
    """

    stiffness: tuple[float, ...] = attrs.field(
        default=(24.0, 12.0, 6.0, 3.0, 1.5), validator=deep_iterable(gt(0), min_len(1))
    )
    iterations: int = attrs.field(default=3, validator=ge(1))
    reach: float = attrs.field(default=10.0, validator=gt(0))
    landmark_weight: float = attrs.field(default=1000.0, validator=ge(0))

    def match(self, source: Registered, target: Face) -> Registered:
        template, scan = source.template, target.mesh
        scan_index = ClosestPointIndex(scan)
        names, landmark_indices = find_covered_landmarks(template)
        source_points, target_points = (
            stack_landmarks(face.landmarks, names) for face in (source.face, target)
        )
        transform = fit_similarity(
            source_points, target_points, scale=None if source.is_template else 1.0
        )
        visible_mask = source.supported & get_visible_vertex_mask(template)
        rest_vertices = transform(source.vertices)
        motion = _run_rigid_icp(rest_vertices[visible_mask], scan, self.reach)
        rest_vertices, source_points = (
            points @ motion[:3, :3].T + motion[:3, 3]
            for points in (rest_vertices, transform(source_points))
        )

        displacement = np.zeros_like(rest_vertices)
        for stiffness in self.stiffness:
            # Landmarks have errors of 1 to 2 mm, so their weight decreases with the stiffness.
            landmark_weight = self.landmark_weight * (stiffness / max(self.stiffness)) ** 2
            for _ in range(self.iterations):
                normals = vertex_normals(rest_vertices + displacement, template.triangles)
                closest_points, scan_normals, valid_mask = scan_index.find_correspondences(
                    rest_vertices + displacement, normals, self.reach
                )
                weights = scan_normals[:, :, None] * scan_normals[
                    :, None
                ] + _TANGENTIAL_WEIGHT * np.eye(3)
                weights *= (get_template_areas(template) * (valid_mask & visible_mask))[
                    :, None, None
                ]
                forces = np.einsum("nij,nj->ni", weights, closest_points - rest_vertices)
                np.add.at(weights, landmark_indices, landmark_weight * np.eye(3))
                np.add.at(
                    forces, landmark_indices, landmark_weight * (target_points - source_points)
                )
                solver = _get_solver(template, stiffness, landmark_weight)
                displacement = solver.solve(displacement, forces, weights, _CG_ITERATION_COUNT)

        vertices = rest_vertices + displacement
        normals = vertex_normals(vertices, template.triangles)
        supported = (
            visible_mask
            & scan_index.find_correspondences(vertices, normals, _SUPPORT_DISTANCE_MM)[2]
        )
        require_support(template, supported)
        return resolve_contacts(Registered(template, target, vertices, supported))


def _run_rigid_icp(points: Array, mesh: Mesh, max_distance_mm: float) -> Array:
    """Return the (4, 4) transform of `points` to `mesh`; weights are 0 from `max_distance_mm`."""
    open3d = import_open3d()
    registration, vectors = open3d.pipelines.registration, open3d.utility.Vector3dVector
    moving = open3d.geometry.PointCloud(
        vectors(points[:: 1 + len(points) // _RIGID_POINT_COUNT].copy())
    )
    fixed = open3d.geometry.PointCloud(vectors(mesh.vertices.copy()))
    fixed.normals = vectors(compute_smooth_normals(mesh))
    method = registration.TransformationEstimationPointToPlane(
        registration.TukeyLoss(max_distance_mm / 2)
    )
    result = registration.registration_icp(moving, fixed, max_distance_mm, np.eye(4), method)
    # Open3D's threads sum in any order; unrounded, the last digits would differ from run to run.
    return np.asarray(result.transformation).round(6)


@functools.lru_cache(maxsize=16)
def _get_solver(template: Template, stiffness: float, landmark_weight: float) -> DeformationSolver:
    preconditioner_weights = 0.2 * get_template_areas(template)
    preconditioner_weights[find_covered_landmarks(template)[1]] += landmark_weight
    return DeformationSolver(template, stiffness, preconditioner_weights)
