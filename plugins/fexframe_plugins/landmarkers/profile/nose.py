"""The yaw of the face, and the wings of the nose."""

import numpy as np

from fexframe.data import Array
from fexframe.geometry import RangeImage
from fexframe_plugins.landmarkers.profile.images import (
    CENTRE_PIXEL,
    PIXELS_PER_MM,
    find_argmax_between,
)

_HALF_WIDTH_MM = 40


def estimate_yaw(image: RangeImage) -> float:
    """Return the yaw of the face in `image`, in degrees, positive to its left.

    The horizontal curve through the tip is rotated until the areas under its two halves are equal.
    """
    valid_mask = image.mask[CENTRE_PIXEL]
    x = (np.flatnonzero(valid_mask) - CENTRE_PIXEL) / PIXELS_PER_MM
    z = np.median(
        image.depth[CENTRE_PIXEL - 4 * PIXELS_PER_MM : CENTRE_PIXEL + 1, valid_mask], axis=0
    )
    offsets_mm = np.arange(0, _HALF_WIDTH_MM, 0.5)

    def compute_asymmetry(degrees: float) -> float:
        sin, cos = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
        rotated_x, depth = x * cos - z * sin, x * sin + z * cos
        peak_x = rotated_x[np.where(np.abs(x) < 10, depth, -np.inf).argmax()]
        order = np.argsort(rotated_x)
        right, left = (
            np.interp(peak_x + sign * offsets_mm, rotated_x[order], depth[order])
            for sign in (-1, 1)
        )
        return float(np.abs(left - right).sum())

    return float(min(np.arange(-45, 45.1, 0.5), key=compute_asymmetry))


def locate_nose_wings(image: RangeImage, tip_row: int, base_row: int) -> list[Array]:
    """Return the column and row of the right wing, then the left, below `tip_row` in `image`.

    The crease around each wing is a trough of minimum curvature, and the wing is the edge above it.
    """
    depth = image.smooth_depth(1.2)
    curvature = _compute_minimum_curvature(depth)
    rows = np.arange(
        tip_row + 3 * PIXELS_PER_MM, max(base_row - 2 * PIXELS_PER_MM, tip_row + 5 * PIXELS_PER_MM)
    )
    wings = []
    for side_sign in (-1, 1):
        side_curvature, heights = (
            curvature[rows, CENTRE_PIXEL::side_sign],
            depth[rows, CENTRE_PIXEL::side_sign],
        )
        # Nostrils are troughs too, but only the crease has the nose rising on its inner side.
        creases = -side_curvature * (np.roll(heights, 3 * PIXELS_PER_MM, 1) - heights).clip(0)
        crease = find_argmax_between(creases.sum(0), 12 * PIXELS_PER_MM, 28 * PIXELS_PER_MM)
        crease_columns = slice(crease - PIXELS_PER_MM, crease + PIXELS_PER_MM + 1)
        row = np.average(
            np.arange(len(rows)), weights=creases[:, crease_columns].max(1).clip(1e-9) ** 2
        )
        profile = heights[round(row)]
        edge = find_argmax_between(-np.gradient(profile), crease - 5 * PIXELS_PER_MM, crease)
        wings.append(np.array([CENTRE_PIXEL + side_sign * edge, rows[0] + row]))
    return wings


def _compute_minimum_curvature(depth: Array) -> Array:
    """Return the minimum principal curvature of `depth`, in 1/mm; negative in a crease."""
    y, x = np.gradient(depth, 1 / PIXELS_PER_MM)
    (xy, xx), yy = np.gradient(x, 1 / PIXELS_PER_MM), np.gradient(y, 1 / PIXELS_PER_MM, axis=0)
    metric_determinant = 1 + x**2 + y**2
    mean = (2 * x * y * xy - (1 + x**2) * yy - (1 + y**2) * xx) / (2 * metric_determinant**1.5)
    gaussian = (xx * yy - xy**2) / metric_determinant**2
    return np.asarray(mean - np.sqrt((mean**2 - gaussian).clip(0)), np.float32)
