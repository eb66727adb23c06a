"""Paper B's nose-tip detector.

It is a method, but is in the core because plugins of two kinds, the `crop` preprocessor and the
`profile` landmarker, start from it, and kinds may not import each other.
"""

import cv2
import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError
from fexframe.geometry.frontal import FRONTAL_POSE_HINT, RangeImage

_NOSE_RADIUS_MM = 20
_MIN_PROTRUSION_MM = 10.0
_MAX_DEPTH_STEP_MM = 30.0


def locate_nose_tip(image: RangeImage) -> Array:
    """Return the nose tip's column and row in `image`, by a histogram of rows' nearest points.

    Rows vote by their protrusion, and the tip is the most protruding depth maximum near the
    histogram's mode: hair, a raised chin or a chest may be nearer to the camera than the nose.
    """
    depth, pixel = image.smooth_depth(2.0), image.camera.pixel
    radius = round(_NOSE_RADIUS_MM / pixel)
    padded = np.pad(depth, radius, mode="edge")
    lateral_depth = np.maximum(
        padded[radius:-radius, : -2 * radius], padded[radius:-radius, 2 * radius :]
    )
    upper_depth = padded[: -2 * radius, radius:-radius]
    lower_depth = padded[2 * radius :, radius:-radius]
    interior_mask = cv2.erode(image.mask.astype(np.uint8), np.ones((radius, radius), np.uint8)) > 0
    ridge_height = np.where(interior_mask, depth - lateral_depth, 0)

    rows, nearest_columns = np.arange(len(depth)), np.where(interior_mask, depth, -np.inf).argmax(1)
    votes = np.bincount(
        nearest_columns, ridge_height[rows, nearest_columns].clip(0), depth.shape[1]
    )
    midline = cv2.GaussianBlur(votes[None], (0, 0), 3 / pixel).argmax()

    midline_mask = np.abs(np.arange(depth.shape[1]) - midline) < radius
    protrusion = np.minimum(ridge_height, 2 * depth - upper_depth - lower_depth) * midline_mask
    protrusion[depth - lower_depth > _MAX_DEPTH_STEP_MM] = 0  # excludes the chin
    row, column = np.unravel_index(protrusion.argmax(), depth.shape)
    tip_mask = np.hypot(rows[:, None] - row, np.arange(depth.shape[1]) - column) < radius / 2
    row, column = np.unravel_index(np.where(tip_mask, depth, -np.inf).argmax(), depth.shape)
    tip = float(column), float(row)
    if min(
        protrusion.max(), ridge_height[row, column]
    ) < _MIN_PROTRUSION_MM or not _is_surrounded_by_face(image, tip):
        raise ScanError(
            f"no nose protrudes {_MIN_PROTRUSION_MM:g} mm towards +z; {FRONTAL_POSE_HINT}"
        )
    return np.array([column, row])


def _is_surrounded_by_face(image: RangeImage, centre: tuple[float, float]) -> bool:
    """Return whether `image` has valid, approximately symmetric depth around `centre`."""
    size = (round(3 * _NOSE_RADIUS_MM / image.camera.pixel),) * 2
    depth = cv2.getRectSubPix(image.depth, size, centre)
    valid_mask = cv2.getRectSubPix(image.mask.astype(np.float32), size, centre)
    return bool(
        valid_mask.mean() > 0.85 and np.abs(depth - depth[:, ::-1]).mean() < _NOSE_RADIUS_MM
    )
