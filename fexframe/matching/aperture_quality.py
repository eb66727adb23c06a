"""Quality metrics of the lips and eyelids."""

import numpy as np

from fexframe.data import Registered, stack_landmarks
from fexframe.geometry.anchors import transfer_landmarks
from fexframe.geometry.surface import lengths
from fexframe.imaging.contacts import get_apertures, interpolate_curve
from fexframe.matching.thresholds import QualityMetrics

_APERTURE_LABELS = {"mouth": "lips", "left_eye": "left eyelids", "right_eye": "right eyelids"}
# The label and the detected points of each aperture's upper edge, and of its lower edge.
EDGE_POINTS = {
    "mouth": {
        "upper lip": ("ibug_62", "ibug_63", "ibug_64"),
        "lower lip": ("ibug_68", "ibug_67", "ibug_66"),
    },
    "left_eye": {
        "left upper eyelid": ("ibug_44", "left_eye_top", "ibug_45"),
        "left lower eyelid": ("ibug_48", "left_eye_bottom", "ibug_47"),
    },
    "right_eye": {
        "right upper eyelid": ("ibug_38", "right_eye_top", "ibug_39"),
        "right lower eyelid": ("ibug_42", "right_eye_bottom", "ibug_41"),
    },
}
_CORNER_SAMPLE_COUNT = 5  # the two edges converge at the corners, where their order is arbitrary


def add_aperture_metrics(metrics: QualityMetrics, source: Registered, result: Registered) -> None:
    """Add `crossed_mm`, `contour_mm` and `upper_lip_mm`, if the template has the apertures."""
    apertures, landmarks = get_apertures(result.template), result.face.landmarks
    penetrations, contour_distances = {}, {}
    for name, aperture in apertures.items():
        edges = aperture.sample_edges(result.vertices)
        upper_y, lower_y = edges[:, _CORNER_SAMPLE_COUNT:-_CORNER_SAMPLE_COUNT, 1]
        penetrations[_APERTURE_LABELS[name]] = (lower_y - upper_y).max(initial=0)
        for edge, (label, point_names) in zip(edges, EDGE_POINTS[name].items(), strict=True):
            if detected_names := [key for key in point_names if key in landmarks]:
                x, y, _ = stack_landmarks(landmarks, detected_names).T
                contour_distances[label] = np.abs(interpolate_curve(edge, x)[:, 1] - y).mean()
    metrics.set_maximum("crossed_mm", penetrations)
    metrics.set_maximum("contour_mm", contour_distances)
    if "mouth" in apertures:
        elongation = _measure_upper_lip(result) - _measure_upper_lip(source)
        metrics["upper_lip_mm"] = max(elongation, 0.0)


def _measure_upper_lip(match: Registered) -> float:
    """Return the frontal distance from the base of the nose to the middle of the upper lip edge."""
    edge = get_apertures(match.template)["mouth"].sample_edges(match.vertices)[0]
    nose_base = transfer_landmarks(match.template, match.vertices)["nose_base"]
    return float(lengths((edge[len(edge) // 2] - nose_base)[:2]))
