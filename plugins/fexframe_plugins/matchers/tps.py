"""Paper B's matcher: a generic face warped onto the scan by thin-plate splines."""

import attrs
import numpy as np
from attrs.validators import ge, gt, le

from fexframe.data import Array, Face, Landmarks, Registered, stack_landmarks
from fexframe.errors import ScanError
from fexframe.geometry import (
    OFF_SURFACE_REASON,
    ClosestPointIndex,
    find_covered_landmarks,
    fit_similarity,
    get_visible_vertex_mask,
    lengths,
    spline_warp,
    vertex_normals,
)
from fexframe.imaging import resolve_contacts

# The pairs whose distances along x, y and z the paper equalises.
_SPAN_LANDMARKS = (
    ("left_eye_outer", "right_eye_outer"),
    ("left_eye_outer", "lower_lip_bottom"),
    ("left_eye_outer", "nose_tip"),
)
# Keeps the system regular where control points coincide, as on closed lips and lids.
_SMOOTHING = 0.05
_SUPPORT_DISTANCE_MM = 2.0


@attrs.frozen
class Tps:
    """Scaling, a rigid fit, a spline through the landmarks, then one through nearest points.

    It reads shape alone, and cannot part lips that touch: it is made for neutral scans.
    It interpolates all 17 landmarks, so its template must cover the eyes, nose and mouth.

    Attributes:
        passes: How often the fine spline is fitted, each time on the other half of the vertices.
            The paper makes one pass; 0 stops after the coarse spline.
        reach: A vertex farther than this from the scan, in mm, has no correspondence.
        max_controls: The most control points in a spline; time grows with its cube. On a larger
            template they are spread evenly.
    """

    passes: int = attrs.field(default=2, validator=ge(0))
    reach: float = attrs.field(default=20.0, validator=gt(0))
    max_controls: int = attrs.field(default=1500, validator=[ge(50), le(10_000)])

    def match(self, source: Registered, target: Face) -> Registered:
        template = source.template
        if len(find_covered_landmarks(template)[0]) < len(template.face.landmarks):
            raise ScanError("tps needs a template that covers eyes, nose and mouth; use flow")
        source_points, target_points = (
            stack_landmarks(source.face.landmarks),
            stack_landmarks(target.landmarks),
        )
        scales = _measure_spans(target.landmarks) / _measure_spans(source.face.landmarks)
        transform = fit_similarity(source_points * scales, target_points)
        vertices = spline_warp(
            transform(source.vertices * scales),
            transform(source_points * scales),
            target_points,
            _SMOOTHING,
        )

        scan_index = ClosestPointIndex(target.mesh)
        visible_mask = get_visible_vertex_mask(template)
        for pass_index in range(self.passes):
            indices = np.flatnonzero(visible_mask)[pass_index % 2 :: 2]
            normals = vertex_normals(vertices, template.triangles)[indices]
            closest_points, _, valid_mask = scan_index.find_correspondences(
                vertices[indices], normals, self.reach
            )
            if valid_mask.sum() < len(target_points):
                raise ScanError(OFF_SURFACE_REASON)
            control_points, closest_points = (
                vertices[indices[valid_mask]],
                closest_points[valid_mask],
            )
            control_indices = _sample_farthest_points(control_points, self.max_controls)
            vertices = spline_warp(
                vertices,
                control_points[control_indices],
                closest_points[control_indices],
                _SMOOTHING,
            )

        normals = vertex_normals(vertices, template.triangles)
        supported = (
            visible_mask
            & scan_index.find_correspondences(vertices, normals, _SUPPORT_DISTANCE_MM)[2]
        )
        return resolve_contacts(Registered(template, target, vertices, supported))


def _measure_spans(landmarks: Landmarks) -> Array:
    spans = [landmarks[a][axis] - landmarks[b][axis] for axis, (a, b) in enumerate(_SPAN_LANDMARKS)]
    return np.asarray(np.maximum(np.abs(spans), 1.0))


def _sample_farthest_points(points: Array, max_count: int) -> Array:
    """The indices of at most `max_count` points, by farthest point sampling."""
    if len(points) <= max_count:
        return np.arange(len(points))
    indices, distances = np.zeros(max_count, int), np.full(len(points), np.inf)
    for index in range(1, max_count):
        distances = np.minimum(distances, lengths(points - points[indices[index - 1]]))
        indices[index] = distances.argmax()
    return indices
