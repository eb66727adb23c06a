"""The range image that every step reads, and operations on it."""

import cv2
import numpy as np

from fexframe.data import Array, Mesh
from fexframe.geometry import Camera, RangeImage

PIXELS_PER_MM = 2
"""Pixels in a millimetre."""

CENTRE_PIXEL = 85 * PIXELS_PER_MM
"""The row and column of the nose tip."""


def render_range_image(mesh: Mesh, tip: Array, rotation: Array) -> RangeImage:
    side = 2 * CENTRE_PIXEL + 1
    return RangeImage.render(
        mesh, Camera(tip, 1 / PIXELS_PER_MM, (side, side), rotation), with_colour=True
    )


def convert_to_ycrcb(image: RangeImage) -> Array:
    """(height, width, 3) Y, Cr and Cb, with the exposure normalised to a median of 0.5."""
    assert image.colour is not None
    central_patch = image.colour[
        CENTRE_PIXEL - 30 * PIXELS_PER_MM : CENTRE_PIXEL,
        CENTRE_PIXEL - 40 * PIXELS_PER_MM : CENTRE_PIXEL + 40 * PIXELS_PER_MM,
    ]
    normalised = image.colour * np.float32(0.5 / max(np.median(central_patch), 0.01))
    return np.asarray(cv2.cvtColor(normalised, cv2.COLOR_RGB2YCrCb))


def apply_gaussian_blur(values: Array, sigma_mm: float) -> Array:
    return np.asarray(cv2.GaussianBlur(values, (0, 0), sigma_mm * PIXELS_PER_MM))


def find_argmax_between(scores: Array, first: float, last: float) -> int:
    """Return the index of the maximum of `scores` from `first` to `last`, inclusive."""
    start = int(np.clip(first, 0, len(scores) - 1))
    return start + int(scores[start : max(int(last), start) + 1].argmax())
