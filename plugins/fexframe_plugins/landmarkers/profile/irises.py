"""The two searches for the irises, both by Hough transform."""

import cv2
import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError
from fexframe.geometry import FRONTAL_POSE_HINT
from fexframe_plugins.landmarkers.profile.images import (
    CENTRE_PIXEL,
    PIXELS_PER_MM,
    apply_gaussian_blur,
)

_RADII = np.array([4.5, 5.0, 5.5, 6.0, 6.5]) * PIXELS_PER_MM
_SKIN_FRACTION = 0.6
_EDGE_FRACTION = 0.1
_CANDIDATE_COUNT = 12
_MIN_CONTRAST = 0.02
_NO_IRISES_MESSAGE = f"no pair of irises was found; the eyes must be open, and {FRONTAL_POSE_HINT}"


def detect_iris_pair(ycrcb: Array, depth: Array) -> Array:
    """(2, 2) the column and row of the right iris, then the left, in the upper half of the face."""
    top, left = CENTRE_PIXEL - 70 * PIXELS_PER_MM, CENTRE_PIXEL - 65 * PIXELS_PER_MM
    upper_window = np.s_[
        top : CENTRE_PIXEL - 5 * PIXELS_PER_MM, left : CENTRE_PIXEL + 65 * PIXELS_PER_MM + 1
    ]
    grey = apply_gaussian_blur(ycrcb[upper_window][..., 0], 0.5)
    edge_map = cv2.dilate(
        _detect_edges(grey, _segment_non_skin(ycrcb[upper_window])), np.ones((2, 2), np.uint8)
    )
    overlap = np.max(
        [_correlate_image(edge_map, _build_arc_kernel(radius)) for radius in _RADII], axis=0
    )
    # Brows and hair give circles too; an iris is also darker than the sclera, in a concavity.
    concavity = (apply_gaussian_blur(depth, 14) - apply_gaussian_blur(depth, 5))[upper_window]
    scores = (
        overlap
        * _compute_limbus_votes(grey).max(0).clip(0)
        * np.interp(concavity, (-2, 0), (0.3, 1))
    )

    rows, columns = np.nonzero((scores == cv2.dilate(scores, np.ones((9, 9)))) & (scores > 0))
    order = np.argsort(-scores[rows, columns], kind="stable")
    pixel_coordinates, scores = (
        np.column_stack([columns + left, rows + top])[order],
        scores[rows, columns][order],
    )
    offsets = (pixel_coordinates - CENTRE_PIXEL) / PIXELS_PER_MM
    right_indices, left_indices = (
        np.flatnonzero(side * offsets[:, 0] > 8)[:_CANDIDATE_COUNT] for side in (-1, 1)
    )
    pairs = [
        [a, b]
        for a in right_indices
        for b in left_indices
        if _is_plausible_pair(offsets[a], offsets[b])
    ]
    if not pairs:
        raise ScanError(_NO_IRISES_MESSAGE)
    return np.asarray(pixel_coordinates[max(pairs, key=lambda pair: scores[pair].prod())], float)


def refine_iris(ycrcb: Array, estimate: Array) -> tuple[Array, float]:
    """An iris's column and row and its radius, from vertical edges alone: lids hide the rest."""
    search_radius, margin = 4 * PIXELS_PER_MM, 14 * PIXELS_PER_MM
    window = cv2.getRectSubPix(
        ycrcb[..., 0].copy(), (2 * margin + 1,) * 2, estimate.round().tolist()
    )
    search_window = slice(margin - search_radius, margin + search_radius + 1)
    votes = _compute_limbus_votes(window)[:, search_window, search_window]
    if votes.max() < _MIN_CONTRAST:
        raise ScanError(_NO_IRISES_MESSAGE)
    radius_index, row, column = np.unravel_index(votes.argmax(), votes.shape)
    return estimate.round() + np.array([column, row]) - search_radius, float(_RADII[radius_index])


def _segment_non_skin(ycrcb: Array) -> Array:
    """The dilated mask of the pixels whose chrominance is not among the most frequent."""
    cr, cb = (
        (apply_gaussian_blur(ycrcb, 0.5)[..., 1:].clip(0, 1) * 127).astype(int).transpose(2, 0, 1)
    )
    counts = np.bincount((cr * 128 + cb).ravel())[cr * 128 + cb]
    is_rare = counts <= np.quantile(counts, 1 - _SKIN_FRACTION)
    return np.asarray(
        cv2.dilate(is_rare.astype(np.uint8), np.ones((2 * PIXELS_PER_MM + 1,) * 2, np.uint8)) > 0
    )


def _detect_edges(grey: Array, region: Array) -> Array:
    """Return Canny edges in `region`, lowering the threshold until `_EDGE_FRACTION` is reached."""
    quantised_image = cv2.convertScaleAbs(grey, alpha=200)
    for threshold in 200 * 0.8 ** np.arange(11):
        edge_mask = (
            cv2.Canny(quantised_image, threshold / 2, threshold, L2gradient=True) > 0
        ) & region
        if edge_mask.sum() >= _EDGE_FRACTION * region.sum():
            break
    return np.asarray(edge_mask, np.float32)


def _compute_limbus_votes(grey: Array) -> Array:
    """(radii, height, width) the outward luminance gradient on both sides of a circle."""
    averaged_image = cv2.blur(grey, (1, 2 * PIXELS_PER_MM + 1))
    gradient = cv2.Sobel(averaged_image, cv2.CV_32F, 1, 0, scale=1 / 8) / (
        apply_gaussian_blur(grey, 2) + 0.1
    )
    votes = []
    for radius in _RADII:
        arc = _build_arc_kernel(radius, (-0.5, 0.9))
        sides = _correlate_image(gradient, arc), -_correlate_image(gradient, arc[:, ::-1])
        votes.append(np.minimum(*sides) + 0.25 * np.add(*sides))
    return np.array(votes)


def _build_arc_kernel(radius: float, angles: tuple[float, float] = (-np.pi, np.pi)) -> Array:
    """A kernel that averages over an arc; angles run downwards from the image's right."""
    side = int(_RADII[-1]) + 1
    rows, columns = np.mgrid[-side : side + 1, -side : side + 1]
    angle = np.arctan2(rows, columns)
    kernel = (1 - np.abs(np.hypot(rows, columns) - radius)).clip(0)
    kernel *= (angles[0] <= angle) & (angle <= angles[1])
    return np.asarray(kernel / kernel.sum(), np.float32)


def _correlate_image(values: Array, kernel: Array) -> Array:
    return np.asarray(cv2.filter2D(values, -1, np.ascontiguousarray(kernel)))


def _is_plausible_pair(right: Array, left: Array) -> bool:
    """Whether two positions, in mm from the nose tip, are plausible for a pair of eyes."""
    distance_mm = float(np.hypot(*(left - right)))
    direction, midpoint = (left - right) / distance_mm, (left + right) / 2
    height = direction[1] * midpoint[0] - direction[0] * midpoint[1]
    return bool(
        48 < distance_mm < 80
        and direction[0] > 0.85
        and abs(direction @ midpoint) < 16
        and 12 < height < 58
    )
