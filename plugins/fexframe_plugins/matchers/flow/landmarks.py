"""The data term of the 17 landmarks and of any iBUG-68 points that the face has."""

import functools

import attrs
import numpy as np

from fexframe.data import Array, Face, Registered, Template, stack_landmarks
from fexframe.geometry import (
    Anchors,
    find_covered_landmarks,
    lengths,
    nearest_anchors,
    trace_apertures,
)
from fexframe.imaging import interpolate_curve
from fexframe_plugins.matchers.flow.contact_term import is_eye_shut
from fexframe_plugins.matchers.flow.prior import TemplatePrior
from fexframe_plugins.matchers.flow.registration import DataTerm

# iBUG number on the upper edge, and on the lower; the position of each between the corners.
_CONTOUR_POINTS = {
    "right_eye": ((38, 42, 0.27, 0.23), (39, 41, 0.72, 0.72)),
    "left_eye": ((44, 48, 0.28, 0.28), (45, 47, 0.73, 0.77)),
    "mouth": ((62, 68, 0.31, 0.31), (63, 67, 0.5, 0.5), (64, 66, 0.69, 0.69)),
}
# The x, y and z weights of iBUG points, relative to the 17. Others duplicate one of the 17.
_IBUG_WEIGHTS = (
    (range(1, 18), (0.2, 0.2, 0.1)),
    (range(18, 28), (0.2, 0.3, 0.1)),
    ((38, 39, 41, 42, 44, 45, 47, 48), (0.1, 0.5, 0.1)),
    ((50, 51, 53, 54, 56, 57, 59, 60), (0.2, 0.3, 0.1)),
    ((62, 63, 64, 66, 67, 68), (0.1, 1.0, 0.1)),
)
# A landmark further than this from the source's match was an outlier, not a bias.
_MAX_SOURCE_OFFSET_MM = 10.0


@attrs.frozen(eq=False)
class LandmarkTargets:
    """Points on the template's surface, their (p, 3) targets and (p, 3) weights per axis."""

    anchors: Anchors
    points: Array
    axis_weights: Array

    def build_term(self, vertices: Array, weight: float, outlier_distance_mm: float) -> DataTerm:
        """Each point's residual, applied to its nearest vertex with a Cauchy weight."""
        residuals = self.points - self.anchors.on(vertices)
        indices = self.anchors.corners[np.arange(len(residuals)), self.anchors.weights.argmax(1)]
        weights = weight / (1 + (lengths(residuals) / outlier_distance_mm) ** 2)
        matrices = (weights[:, None] * self.axis_weights)[:, :, None] * np.eye(3)
        return DataTerm.from_points(len(vertices), indices, vertices[indices] + residuals, matrices)


def build_landmark_targets(
    source: Registered, target: Face, prior: TemplatePrior
) -> LandmarkTargets:
    """The target's landmarks, less the offsets of the same landmarks from the source's match."""
    all_names, all_anchors, axis_weights = _anchor_landmarks(source.template, prior)
    mask = np.array([name in target.landmarks for name in all_names])
    names = [name for name in all_names if name in target.landmarks]
    anchors = Anchors(
        all_anchors.triangle[mask], all_anchors.corners[mask], all_anchors.weights[mask]
    )
    points, source_points = stack_landmarks(target.landmarks, names), anchors.on(source.vertices)
    for index, name in enumerate(names):
        if name in source.face.landmarks:
            offset = source.face.landmarks[name] - source_points[index]
            if lengths(offset) < _MAX_SOURCE_OFFSET_MM:
                points[index] -= offset
    for eye in ("left_eye", "right_eye"):
        _close_shut_lids(points, names, eye, target)
    return LandmarkTargets(anchors, points, axis_weights[mask])


def remove_mouth_landmarks(face: Face) -> Face:
    """`face` without its landmarks on the mouth and the jaw."""
    ibug_names = {f"ibug_{number}" for number in (*range(1, 18), *range(49, 69))}
    landmarks = {
        name: point
        for name, point in face.landmarks.items()
        if not (name in ibug_names or "mouth" in name or "lip" in name)
    }
    return Face(face.mesh, landmarks)


def _close_shut_lids(points: Array, names: list[str], eye: str, target: Face) -> None:
    """Give opposite lid points the same height, in place, if the target's eye is closed."""
    top, bottom = f"{eye}_top", f"{eye}_bottom"
    if is_eye_shut(target, eye):
        contour_pairs = [
            (f"ibug_{upper}", f"ibug_{lower}") for upper, lower, *_ in _CONTOUR_POINTS[eye]
        ]
        for pair in [(top, bottom), *contour_pairs]:
            if set(pair) <= set(names):
                indices = [names.index(name) for name in pair]
                points[indices, 1] = points[indices, 1].mean()


@functools.lru_cache(maxsize=4)
def _anchor_landmarks(template: Template, prior: TemplatePrior) -> tuple[list[str], Anchors, Array]:
    weights = dict.fromkeys(find_covered_landmarks(template)[0], (1.0, 1.0, 1.0))
    points = {**prior.landmarks, **template.face.landmarks}
    for name, contour in trace_apertures(template).items():
        for upper, lower, *fractions in _CONTOUR_POINTS[name]:
            chains = contour.upper, contour.lower
            for number, chain, fraction in zip((upper, lower), chains, fractions, strict=True):
                curve = template.vertices[chain]
                x = curve[0, 0] + fraction * (curve[-1, 0] - curve[0, 0])
                points[f"ibug_{number}"] = interpolate_curve(curve, np.array([x]))[0]
    for numbers, axis_weights in _IBUG_WEIGHTS:
        weights |= {f"ibug_{n}": axis_weights for n in numbers if f"ibug_{n}" in points}
    anchors = nearest_anchors(stack_landmarks(points, weights), template.face.mesh)
    return list(weights), anchors, np.array(list(weights.values()))
