"""Farkas's distances and angles."""

from collections.abc import Iterator

import attrs

from fexframe.geometry import lengths
from fexframe.morphometrics import SIDES, MeasuredFace, Quantity
from fexframe_plugins.measurements.points import compute_angle

_WIDTHS = {
    "inner_canthal_width": "en",
    "outer_canthal_width": "ex",
    "nose_width": "al",
    "subnasal_width": "sbal",
    "philtrum_width": "cph",
    "mouth_width": "ch",
    "face_width": "zy",
    "jaw_width": "go",
}
_DISTANCES = {
    **{name: (f"left_{point}", f"right_{point}") for name, point in _WIDTHS.items()},
    **{f"{side}_eye_fissure_length": (f"{side}_en", f"{side}_ex") for side in SIDES},
    **{f"{side}_ala_length": (f"{side}_ac", "prn") for side in SIDES},
    "nose_height": ("n", "sn"),
    "nasal_bridge_length": ("n", "prn"),
    "nasal_protrusion": ("sn", "prn"),
    "philtrum_length": ("sn", "ls"),
    "upper_lip_height": ("sn", "sts"),
    "upper_vermilion_height": ("ls", "sts"),
    "lower_vermilion_height": ("sti", "li"),
    "face_height": ("n", "gn"),
}
_PROFILE_ANGLES = {
    "nasofrontal_angle": ("g", "n", "prn"),
    "nasolabial_angle": ("c", "sn", "ls"),
    "facial_convexity_angle": ("g", "sn", "pg"),
}
_RATIOS = {
    "canthal_ratio": ("inner_canthal_width", "outer_canthal_width"),
    "nasal_ratio": ("nose_width", "nose_height"),
    "mouth_ratio": ("mouth_width", "outer_canthal_width"),
}


@attrs.frozen
class Anthropometry:
    """Straight distances in 3D, and angles in the midsagittal plane (Farkas 1994)."""

    title = "Anthropometry"

    def measure(self, face: MeasuredFace) -> Iterator[Quantity]:
        points, in_report = face.points, face.is_neutral
        distances = {name: lengths(points[a] - points[b]) for name, (a, b) in _DISTANCES.items()}
        for name, distance in distances.items():
            yield Quantity(name, distance, in_report=in_report)
        for name, point_names in _PROFILE_ANGLES.items():
            angle = compute_angle(*(points[point_name][1:] for point_name in point_names))
            yield Quantity(name, angle, "degrees", in_report=in_report)
        for name, (numerator, denominator) in _RATIOS.items():
            ratio = distances[numerator] / distances[denominator]
            yield Quantity(name, ratio, "ratio", in_report=in_report)
