"""An eye's four points, from a polynomial along each lid."""

import itertools

import cv2
import numpy as np
from numpy.polynomial import Polynomial

from fexframe.data import Array
from fexframe_plugins.landmarkers.profile.images import PIXELS_PER_MM, apply_gaussian_blur

# All in mm from the iris's centre: x away from the nose, y downwards.
_SAMPLE_X_MM = np.arange(-12, 10.1, 0.5)
_SLOPES = np.arange(-0.2, 0.21, 0.04)
_UPPER_COEFFICIENTS = np.arange(-6.5, -0.9, 0.5), _SLOPES, np.arange(0.012, 0.04, 0.004)
_LOWER_COEFFICIENTS = np.arange(2.0, 8.1, 0.5), _SLOPES - 0.04, -np.arange(0.004, 0.03, 0.004)
_INNER_RANGE_MM, _OUTER_RANGE_MM = (-17.0, -12.0), (10.0, 14.0)
_LASH_OFFSET_MM = 0.5  # the lashes occlude the upper lid's margin


def locate_eye_points(
    ycrcb: Array, centre: Array, radius: float, side_sign: int
) -> dict[str, Array]:
    """Columns and rows by landmark name suffix. `side_sign` is 1 for the left eye, else -1."""
    blurred_image = apply_gaussian_blur(ycrcb, 0.5)
    luminance_dy, chroma_dy = (
        cv2.Sobel(blurred_image[..., channel], cv2.CV_32F, 0, 1, scale=1 / 8) for channel in (0, 1)
    )
    rows, columns = np.indices(luminance_dy.shape)
    iris_mask = np.hypot(columns - centre[0], rows - centre[1]) < radius + PIXELS_PER_MM / 2
    # Downwards, luminance rises from the lashes to the sclera, and Cr from the eye to the skin.
    upper_curve = _fit_lid_parabola(
        np.where(iris_mask, 0, luminance_dy) - 3 * chroma_dy, centre, side_sign, _UPPER_COEFFICIENTS
    )
    lower_curve = _fit_lid_parabola(
        np.where(iris_mask, luminance_dy, 0) + 5 * chroma_dy, centre, side_sign, _LOWER_COEFFICIENTS
    )

    # The curves bend towards each other and are apart at the iris, so they cross on each side.
    crossings = np.sort((upper_curve - lower_curve).roots().real)
    inner, outer = np.clip(crossings[0], *_INNER_RANGE_MM), np.clip(crossings[-1], *_OUTER_RANGE_MM)
    coordinates = {
        "outer": (outer, lower_curve(outer)),
        "inner": (inner, lower_curve(inner)),
        "top": (0, max(upper_curve(0) + _LASH_OFFSET_MM, -radius / PIXELS_PER_MM)),
        "bottom": (0, min(lower_curve(0), radius / PIXELS_PER_MM)),
    }
    return {
        name: centre + PIXELS_PER_MM * np.array([side_sign * x, y])
        for name, (x, y) in coordinates.items()
    }


def _fit_lid_parabola(
    edges: Array, centre: Array, side_sign: int, coefficient_grid: tuple[Array, ...]
) -> Polynomial:
    """The softmax-weighted mean of the parabolas, scored by horizontal edge strength."""
    coefficients = np.array(list(itertools.product(*coefficient_grid)))
    rows = centre[1] + PIXELS_PER_MM * coefficients @ np.vander(_SAMPLE_X_MM, 3, increasing=True).T
    columns = np.broadcast_to(centre[0] + PIXELS_PER_MM * side_sign * _SAMPLE_X_MM, rows.shape)
    coordinates = np.stack([columns, rows], -1).astype(np.float32)
    scores = cv2.remap(edges, coordinates[..., 0], coordinates[..., 1], cv2.INTER_LINEAR).mean(1)
    weights = np.exp(4 * (scores - scores.max()) / (scores.std() + 1e-9))
    return Polynomial(weights @ coefficients / weights.sum())
