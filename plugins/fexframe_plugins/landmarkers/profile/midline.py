"""Five points from the derivatives of the vertical profile."""

import numpy as np
import scipy

from fexframe.data import Array
from fexframe.geometry import RangeImage
from fexframe_plugins.landmarkers.profile.images import (
    CENTRE_PIXEL,
    PIXELS_PER_MM,
    find_argmax_between,
)


def locate_midline_rows(image: RangeImage, black_hat: Array, eye_row: float) -> dict[str, int]:
    """The rows of the bridge, tip and base of the nose, and of both lips.

    `black_hat`, from `compute_black_hat`, separates the lip line from the chin fold.
    """
    midline_columns = slice(CENTRE_PIXEL - 2 * PIXELS_PER_MM, CENTRE_PIXEL + 2 * PIXELS_PER_MM + 1)
    profile = scipy.ndimage.median_filter(
        np.median(image.depth[:, midline_columns], axis=1), 5
    ).astype(float)
    # Unlike the second derivative, the derivative of the tangent angle is bounded on steep slopes.
    slope = (
        scipy.ndimage.gaussian_filter1d(profile, 1.0 * PIXELS_PER_MM, order=1, mode="nearest")
        * PIXELS_PER_MM
    )
    curvature = np.gradient(np.arctan(slope))

    tip_row = find_argmax_between(
        scipy.ndimage.gaussian_filter1d(profile, PIXELS_PER_MM),
        CENTRE_PIXEL - 4 * PIXELS_PER_MM,
        CENTRE_PIXEL + 4 * PIXELS_PER_MM,
    )
    smoothed_curvature = scipy.ndimage.gaussian_filter1d(curvature, 6 * PIXELS_PER_MM)
    bridge_row = find_argmax_between(smoothed_curvature, eye_row - 12 * PIXELS_PER_MM, eye_row)
    steepest_row = find_argmax_between(
        -slope, tip_row + 3 * PIXELS_PER_MM, tip_row + 18 * PIXELS_PER_MM
    )
    base_row = find_argmax_between(curvature, steepest_row, steepest_row + 9 * PIXELS_PER_MM)

    # The lip profile is inclined: its peaks are where the slope crosses its mean.
    last_valid_row = np.flatnonzero(image.mask[:, CENTRE_PIXEL])[-1]
    bottom_row = int(
        np.clip(last_valid_row, base_row + 20 * PIXELS_PER_MM, base_row + 45 * PIXELS_PER_MM)
    )
    detrended = np.cumsum(slope - np.median(slope[base_row:bottom_row])) / PIXELS_PER_MM
    valley_depth = scipy.ndimage.grey_closing(detrended, 9 * PIXELS_PER_MM) - detrended
    line_contrast = scipy.ndimage.maximum_filter1d(
        black_hat[:, CENTRE_PIXEL - 8 * PIXELS_PER_MM : CENTRE_PIXEL + 8 * PIXELS_PER_MM].mean(1),
        2 * PIXELS_PER_MM,
    )
    convexity = scipy.ndimage.gaussian_filter1d(
        detrended, 3 * PIXELS_PER_MM
    ) - scipy.ndimage.gaussian_filter1d(detrended, 7 * PIXELS_PER_MM)
    lip_line_scores = (
        (valley_depth + 0.3)
        * (line_contrast + 0.03)
        * np.interp(convexity, (-1.2, -0.2), (0.05, 1))
    )
    lip_line_row = find_argmax_between(
        lip_line_scores, base_row + 10 * PIXELS_PER_MM, base_row + 34 * PIXELS_PER_MM
    )
    upper_lip_row = find_argmax_between(
        detrended,
        max(lip_line_row - 11 * PIXELS_PER_MM, base_row + 5 * PIXELS_PER_MM),
        lip_line_row - 3 * PIXELS_PER_MM,
    )
    lower_lip_peak = find_argmax_between(
        detrended, lip_line_row + 2 * PIXELS_PER_MM, lip_line_row + 9 * PIXELS_PER_MM
    )
    # The lower lip ends just above the inflection below its peak.
    inflection = find_argmax_between(
        -slope, lower_lip_peak + 2 * PIXELS_PER_MM, lower_lip_peak + 11 * PIXELS_PER_MM
    )
    return {
        "nose_bridge": bridge_row,
        "nose_tip": tip_row,
        "nose_base": base_row,
        "upper_lip_top": upper_lip_row,
        "lower_lip_bottom": (lower_lip_peak + 3 * inflection) // 4,
    }
