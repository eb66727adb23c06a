"""The facial palsy measures of Emotrics (Guarin et al. 2018), on a 3D face."""

from collections.abc import Iterator, Sequence
from typing import Literal

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.geometry import lengths, normalise_vectors, transfer_landmarks
from fexframe.morphometrics import SIDES, MeasuredFace, Quantity

# The iBUG numbers of each curve. Those of a side exclude points that a measure never reaches.
_BROWS = {"right": (19, 20, 21), "left": (24, 25, 26)}
_LIP_CURVES = {
    "right": ((49, 50, 51, 52), (49, 60, 59, 58)),
    "left": ((52, 53, 54, 55), (58, 57, 56, 55)),
}
_LOWER_LIP_MIDDLE = (60, 59, 58, 57, 56)
# Only the left-minus-right difference of these is reported.
_HEIGHT_NAMES = ("mouth_corner_height", "upper_lip_height", "lower_lip_height")


@attrs.frozen(eq=False)
class _FrontalView:
    """Projects the points of `face` onto the (2, 3) `axes` through `origin`."""

    face: MeasuredFace
    origin: Array
    axes: Array

    def project_point(self, name: str) -> Array:
        return np.asarray(self.axes @ (self.face.points[name] - self.origin))

    def interpolate_height(self, numbers: Sequence[int], x: float) -> float:
        """Return the height at `x` of the polyline through the iBUG points `numbers`."""
        curve = np.array([self.project_point(f"ibug_{number}") for number in numbers])
        if np.isnan(curve).any():
            return np.nan
        return float(np.interp(x, *curve[np.argsort(curve[:, 0])].T))


@attrs.frozen
class Palsy:
    """Positions of the brows, lids and lips for each side, and left minus right.

    Horizontal is the line of the outer eye corners, and the frontal plane also contains the middle
    of the mouth corners. A scan does not show the pupil reliably, so the middle of the eye's
    corners replaces it.
    """

    title = "Brows, lids and lips"

    def measure(self, face: MeasuredFace) -> Iterator[Quantity]:
        view = _build_frontal_view(face)
        left, right = (_measure_side(view, side) for side in SIDES)
        for name in left:
            unit: Literal["mm", "degrees"] = "degrees" if name.endswith("angle") else "mm"
            if name not in _HEIGHT_NAMES:
                yield Quantity(f"left_{name}", left[name], unit)
                yield Quantity(f"right_{name}", right[name], unit)
            in_report = name in _HEIGHT_NAMES
            yield Quantity(f"{name}_difference", left[name] - right[name], unit, "", in_report)


def _build_frontal_view(face: MeasuredFace) -> _FrontalView:
    left_eye, right_eye = (face.points[f"{side}_eye_outer"] for side in SIDES)
    # An unscanned mouth still gives the plane, so that the brows and lids keep their values.
    landmarks = transfer_landmarks(face.template, face.vertices)
    origin, x_axis = (left_eye + right_eye) / 2, normalise_vectors(left_eye - right_eye)
    vertical_direction = (
        origin - (landmarks["left_mouth_corner"] + landmarks["right_mouth_corner"]) / 2
    )
    return _FrontalView(
        face,
        origin,
        np.array(
            [x_axis, normalise_vectors(vertical_direction - (vertical_direction @ x_axis) * x_axis)]
        ),
    )


def _measure_side(view: _FrontalView, side: str) -> dict[str, float]:
    points = view.face.points
    inner, outer, top, bottom, corner = (
        view.project_point(f"{side}_{name}")
        for name in ("eye_inner", "eye_outer", "eye_top", "eye_bottom", "mouth_corner")
    )
    opening = points[f"{side}_eye_top"] - points[f"{side}_eye_bottom"]
    opening -= np.minimum(top[1] - bottom[1], 0) * view.axes[1]  # matched lids can overlap
    eye_x, eye_y = (inner + outer) / 2
    offset = corner - [0, view.interpolate_height(_LOWER_LIP_MIDDLE, 0)]
    upper_edge, lower_edge = (
        view.project_point(f"{side}_{lip}_lip_edge")[1] for lip in ("upper", "lower")
    )
    upper_lip, lower_lip = (
        view.interpolate_height(numbers, corner[0] / 2) for numbers in _LIP_CURVES[side]
    )
    return {
        "brow_height": view.interpolate_height(_BROWS[side], eye_x) - eye_y,
        "eye_opening": float(lengths(opening)),
        "upper_lid_height": top[1] - eye_y,
        "lower_lid_depth": eye_y - bottom[1],
        "commissure_distance": float(lengths(offset)),
        "smile_angle": 90 + np.degrees(np.arctan2(offset[1], abs(offset[0]))),
        "dental_show": np.maximum(upper_edge - lower_edge, 0),
        **dict(zip(_HEIGHT_NAMES, (corner[1], upper_lip, lower_lip), strict=True)),
    }
