"""Names and indices of the 17 landmarks and of the contour points that follow them."""

import attrs
import numpy as np

from fexframe.data import LANDMARKS, Array

CONTOUR_NAMES = tuple(f"ibug_{number}" for number in (*range(7, 12), *range(18, 69)))
"""The 1-based iBUG-68 points, without the sides of the jaw."""
POINT_NAMES = (*LANDMARKS, *CONTOUR_NAMES)

RIGHT_EYE, LEFT_EYE, NOSE, MOUTH = slice(0, 4), slice(4, 8), slice(8, 13), slice(13, 17)

# iBUG ranges that a reflection reverses.
_SYMMETRIC_RANGES = (
    range(7, 12),
    range(18, 28),
    range(32, 37),
    (37, 38, 39, 40, 43, 44, 45, 46),
    (41, 42, 47, 48),
    range(49, 56),
    range(56, 61),
    range(61, 66),
    range(66, 69),
)


def get_indices(*points: str | int) -> Array:
    """The indices in `POINT_NAMES` of landmark names and iBUG numbers."""
    names = (point if isinstance(point, str) else f"ibug_{point}" for point in points)
    return np.array([POINT_NAMES.index(name) for name in names])


def _build_mirror_indices() -> Array:
    indices = np.arange(len(POINT_NAMES))
    for name in LANDMARKS:
        if name.startswith("left"):
            pair = get_indices(name, name.replace("left", "right"))
            indices[pair] = pair[::-1]
    for numbers in _SYMMETRIC_RANGES:
        indices[get_indices(*numbers)] = get_indices(*numbers)[::-1]
    return indices


MIRROR_INDICES = _build_mirror_indices()


def mirror_points(points: Array) -> Array:
    """Reflect 17 or 73 points in the plane x = 0, and exchange the left and right ones."""
    return np.asarray(points[MIRROR_INDICES[: len(points)]] * (-1, 1, 1))


@attrs.frozen(eq=False)
class Aperture:
    """Indices of the upper and lower margin of an eye or the mouth, in order of increasing x.

    Both margins start and end at the corners; the points between them form opposing pairs.
    """

    upper: Array
    lower: Array


EYES = (
    Aperture(
        get_indices(37, 38, "right_eye_top", 39, 40),
        get_indices(37, 42, "right_eye_bottom", 41, 40),
    ),
    Aperture(
        get_indices(43, 44, "left_eye_top", 45, 46),
        get_indices(43, 48, "left_eye_bottom", 47, 46),
    ),
)
INNER_LIPS = Aperture(get_indices(61, 62, 63, 64, 65), get_indices(61, 68, 67, 66, 65))
UPPER_MARGINS = np.concatenate([aperture.upper[1:-1] for aperture in (*EYES, INNER_LIPS)])
LOWER_MARGINS = np.concatenate([aperture.lower[1:-1] for aperture in (*EYES, INNER_LIPS)])


def merge_crossed_margins(points: Array) -> Array:
    """Replace each pair of margin points that is inverted along y by its mean."""
    is_crossed = points[UPPER_MARGINS, 1] < points[LOWER_MARGINS, 1]
    upper, lower = UPPER_MARGINS[is_crossed], LOWER_MARGINS[is_crossed]
    merged = points.copy()
    merged[upper] = merged[lower] = (points[upper] + points[lower]) / 2
    return merged
