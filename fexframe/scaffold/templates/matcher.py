"""Warps by the landmarks, then projects onto the target surface."""

import attrs
import numpy as np

from fexframe.data import Face, Registered, stack_landmarks
from fexframe.geometry import lengths, nearest_anchors, spline_warp


@attrs.frozen
class Example:
    """Registers the source's vertices to the target. Both are upright and in millimetres.

    Attributes:
        max_distance_mm: A vertex further than this from the scan is marked unsupported.
    """

    max_distance_mm: float = attrs.field(default=10.0, validator=attrs.validators.gt(0))

    def match(self, source: Registered, target: Face) -> Registered:
        source_points, target_points = (
            stack_landmarks(source.face.landmarks),
            stack_landmarks(target.landmarks),
        )
        warped = spline_warp(source.vertices, source_points, target_points)
        closest_points = nearest_anchors(warped, target.mesh).on(target.mesh.vertices)
        supported = lengths(closest_points - warped) < self.max_distance_mm
        vertices = np.where(supported[:, None], closest_points, warped)
        return Registered(source.template, target, vertices, supported)
