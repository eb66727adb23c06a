"""Computes a template's skinning weights for the feature points, the jaw and the eyelids.

Distances are geodesic, so no weight extends across the mouth or an eye.
"""

import functools

import attrs
import numpy as np

from fexframe.data import Array, Template
from fexframe.geometry import FaceContours, lengths, trace_face_contours
from fexframe_plugins.animators.rig.faps import FAPS, OUTER_LIP_FAPS

# The geodesic distance at which the weight of each feature point reaches 0.
_SUPPORT_RADII_MM = {
    ("2.10",): 30,
    ("4.1", "4.2", "4.3", "4.4", "4.5", "4.6"): 44,
    ("5.1", "5.2", "5.3", "5.4"): 42,
    ("9.1", "9.2"): 20,
    ("9.3",): 44,
    ("8.1", "8.2", "8.5", "8.6", "8.7", "8.8"): 30,
    ("8.3", "8.4"): 42,
    ("10.1", "10.2", "10.3", "10.4"): 35,
}
_UPPER_LIP_POINTS, _LOWER_LIP_POINTS = ("8.1", "8.5", "8.6"), ("8.2", "8.7", "8.8")


@attrs.frozen(eq=False)
class SkinningWeights:
    """(n,) vertex weights from 0 to 1.

    Attributes:
        points: The weights of each feature point.
        jaw: The weights of the mandible.
        lips: The lips and the adjacent skin, which `open_jaw` alone does not move.
        eyelids: The upper and the lower eyelid of the left eye, then of the right eye.
    """

    points: dict[str, Array]
    jaw: Array
    lips: Array
    eyelids: tuple[tuple[Array, Array], ...]


def _evaluate_triweight(x: Array) -> Array:
    """Return the triweight kernel, which falls from 1 at `x` = 0 to 0 at `x` >= 1."""
    return np.asarray((1 - np.clip(x, 0, 1) ** 2) ** 3)


def _evaluate_cosine_step(x: Array) -> Array:
    """Return a raised cosine, which rises from 0 at `x` <= 0 to 1 at `x` >= 1."""
    return np.asarray(np.sin(np.pi / 2 * np.clip(x, 0, 1)) ** 2)


@functools.lru_cache(maxsize=4)
def compute_skinning_weights(template: Template) -> SkinningWeights:
    """Compute the weights of the vertices of `template`."""
    contours, point_indices = trace_face_contours(template), template.feature_points
    compute_distances = contours.geodesics.compute_distances
    mouth_side = _compute_mouth_side(template, contours)
    eye_distances = compute_distances([*contours.eyes[0].loop, *contours.eyes[1].loop])
    eye_attenuation = _evaluate_cosine_step(eye_distances / 15)
    inner_points = {FAPS[outer].point: FAPS[inner].point for inner, outer in OUTER_LIP_FAPS.items()}
    point_weights = {}
    for points, radius_mm in _SUPPORT_RADII_MM.items():
        for point in (point for point in points if point in point_indices):
            distances = compute_distances(point_indices[point])
            if point not in inner_points:
                point_weights[point] = _evaluate_triweight(distances / radius_mm) * eye_attenuation
                continue
            # The weight is constant across a lip, from its outer point to its inner point.
            inner_point = inner_points[point]
            inner_distances = compute_distances(point_indices[inner_point])
            thickness = max(distances[point_indices[inner_point]], 1e-6)
            segment_distances = (distances + inner_distances - thickness) / 2
            weights = _evaluate_triweight(segment_distances / radius_mm) * eye_attenuation
            if point in _UPPER_LIP_POINTS + _LOWER_LIP_POINTS:
                weights *= np.maximum(mouth_side if point in _LOWER_LIP_POINTS else -mouth_side, 0)
            point_weights[point] = weights
            point_weights[inner_point] = weights * _evaluate_cosine_step(
                0.5 + (distances - inner_distances) / thickness / 2
            )
    lip_distances = compute_distances(contours.mouth.loop)
    chin_distance = lip_distances[point_indices["2.1"]]
    lip_weights = 1 - _evaluate_cosine_step((lip_distances - 4) / (chin_distance - 4))
    eyelid_weights = tuple(
        (
            _compute_eyelid_weights(template.vertices, eye.upper, eye.lower, contours),
            _compute_eyelid_weights(template.vertices, eye.lower, eye.upper, contours),
        )
        for eye in contours.eyes
    )
    jaw_weights = (1 + mouth_side) / 2 * _compute_neck_attenuation(template)
    return SkinningWeights(point_weights, jaw_weights, lip_weights, eyelid_weights)


def _compute_mouth_side(template: Template, contours: FaceContours) -> Array:
    """Return -1 above the mouth and 1 below it; the field is discontinuous only between lips."""
    mouth, vertices = contours.mouth, template.vertices
    corners = vertices[mouth.upper[[0, -1]]]
    x, y, z = (vertices - corners.mean(0)).T
    lateral_distances = np.maximum(abs(x) - np.ptp(corners[:, 0]) / 2, 0)
    # Lateral to the mouth corners, the zero level rises towards the ear.
    levels = -y + 0.3 * np.maximum(-z - 8, 0) * _evaluate_cosine_step(lateral_distances / 20)
    # Closed lips have the same y, so geodesic distance separates them.
    compute_distances = contours.geodesics.compute_distances
    geodesic_levels = (compute_distances(mouth.top) - compute_distances(mouth.bottom)) / 2
    geodesic_levels -= geodesic_levels[mouth.upper[[0, -1]]].mean()
    levels += geodesic_levels * (1 - _evaluate_cosine_step(compute_distances(mouth.loop) / 40))
    return np.asarray(np.sin(np.pi / 2 * np.clip(levels / (25 + 0.35 * lateral_distances), -1, 1)))


def _compute_neck_attenuation(template: Template) -> Array:
    """Return 1 on the face, falling to 0 on the neck and behind the angle of the mandible."""
    _, y, z = (template.vertices - template.vertices[template.feature_points["2.1"]]).T
    plane_distances = np.column_stack([-y - 0.3 * z, -z - 45])
    return 1 - _evaluate_cosine_step(lengths(np.maximum(plane_distances, 0)) / 55)


def _compute_eyelid_weights(
    vertices: Array, margin: Array, opposite_margin: Array, contours: FaceContours
) -> Array:
    """Return 1 on the vertex chain `margin`, falling to 0 outwards and at `opposite_margin`."""
    x, y, _ = vertices.T
    margin_y, opposite_y = (
        np.interp(x, *vertices[chain[np.argsort(x[chain])], :2].T)
        for chain in (margin, opposite_margin)
    )
    aperture = margin_y - opposite_y
    weights = np.clip((y - opposite_y) * aperture / (aperture**2 + 1e-9), 0, 1)
    weights[opposite_margin], weights[margin] = 0, 1
    # The first 1.5 mm contain the eyelashes, which must not stretch.
    distances = contours.geodesics.compute_distances(margin) - 1.5
    return np.asarray(weights * (1 - _evaluate_cosine_step(distances / 12)))
