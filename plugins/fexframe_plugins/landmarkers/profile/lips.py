"""The corners of a closed mouth, by projections."""

import cv2
import numpy as np

from fexframe.data import Array
from fexframe_plugins.landmarkers.profile.images import (
    CENTRE_PIXEL,
    PIXELS_PER_MM,
    apply_gaussian_blur,
    find_argmax_between,
)

_END_CONTRAST_FRACTION = 0.55
_HALF_WIDTH_MM = (16, 36)


def compute_black_hat(ycrcb: Array) -> Array:
    """The relative vertical black-hat transform, which responds to thin dark horizontal lines."""
    grey = apply_gaussian_blur(ycrcb[..., 0], 0.5)
    closed = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((4 * PIXELS_PER_MM + 1, 1), np.uint8))
    return np.asarray((closed - grey) / (closed + 0.05))


def locate_mouth_corners(ycrcb: Array, upper_row: int, lower_row: int) -> list[Array]:
    """The column and row of the right corner, then the left: the ends of the dark lip line."""
    grey = apply_gaussian_blur(ycrcb[..., 0], 0.5)
    negative_luminance = -grey[
        :, CENTRE_PIXEL - 15 * PIXELS_PER_MM : CENTRE_PIXEL + 15 * PIXELS_PER_MM + 1
    ].sum(1)
    lip_line_row = find_argmax_between(
        negative_luminance, upper_row + 2 * PIXELS_PER_MM, lower_row - 2 * PIXELS_PER_MM
    )
    edges = compute_black_hat(ycrcb)
    corners = []
    for side_sign in (-1, 1):
        side_edges = edges[:, CENTRE_PIXEL::side_sign][:, : _HALF_WIDTH_MM[1] * PIXELS_PER_MM]
        rows = _trace_line(side_edges, lip_line_row)
        projection = side_edges[rows, np.arange(len(rows))]
        threshold = _END_CONTRAST_FRACTION * np.median(
            projection[: _HALF_WIDTH_MM[0] * PIXELS_PER_MM + 4 * PIXELS_PER_MM]
        )
        cumulative_excess = np.cumsum(np.minimum(projection, 2 * threshold) - threshold)
        end = find_argmax_between(cumulative_excess, _HALF_WIDTH_MM[0] * PIXELS_PER_MM, len(rows))
        corners.append(np.array([CENTRE_PIXEL + side_sign * end, rows[end]], float))
    return corners


def _trace_line(edges: Array, start: int) -> Array:
    """The line's row in each column. The narrow window moves with it, since mouths curve."""
    rows = [
        find_argmax_between(
            edges[:, : 3 * PIXELS_PER_MM].sum(1),
            start - 2 * PIXELS_PER_MM,
            start + 2 * PIXELS_PER_MM,
        )
    ]
    for column in range(1, edges.shape[1]):
        window_scores = edges[:, column : column + PIXELS_PER_MM].sum(1)
        rows.append(find_argmax_between(window_scores, rows[-1] - 1, rows[-1] + 1))
    return np.array(rows)
