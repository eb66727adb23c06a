"""Compares the fine detail of two scans through a mesh that is registered to both."""

import cv2
import numpy as np

from fexframe.data import Array, View
from fexframe.geometry.jit import compile_kernel

# Typical camera noise in log brightness. Detail below it is not amplified.
_NOISE_LEVEL = 0.012


def warp_image_by_mesh(image: Array, vertex_pixels: Array, triangles: Array, view: View) -> Array:
    """Return the piecewise-affine warp of a float32 `image` into a `view` of a mesh.

    The mesh has `triangles`, and its vertices are at the (n, 2) `vertex_pixels` of `image`. NaN
    marks missing pixels in `image` and in the result.
    """
    vertex_pixels = np.ascontiguousarray(vertex_pixels)
    return _warp_image(image, vertex_pixels, triangles, view.triangle, view.weights)


def normalise_local_contrast(
    first: Array, second: Array, radius: float
) -> tuple[Array, Array, Array]:
    """Return the high-pass images of `first` and `second`, and a float32 mask of valid pixels.

    Each is divided by its RMS within `radius` pixels, which removes illumination and exposure.
    Both use the same mask, so that its boundary affects them equally.
    """
    valid_mask = np.isfinite(first + second).astype(np.float32)
    valid_fraction = _apply_box_filter(valid_mask, radius) + np.float32(1e-4)

    def normalise_image(image: Array) -> Array:
        image = cv2.patchNaNs(image * valid_mask, 0)
        high_pass = (image - _apply_box_filter(image, radius) / valid_fraction) * valid_mask
        energy = cv2.max(_apply_box_filter(high_pass * high_pass, radius) / valid_fraction, 0)
        return np.asarray(high_pass / cv2.sqrt(energy + np.float32(_NOISE_LEVEL**2)))

    return normalise_image(first), normalise_image(second), valid_mask


def compute_local_correlation(first: Array, second: Array, radius: float) -> Array:
    """Return the correlation of high-pass images `first` and `second` within `radius` pixels."""
    energy = _apply_box_filter(first * first + second * second, radius)
    return np.asarray(2 * _apply_box_filter(first * second, radius) / (energy + np.float32(1e-3)))


def _apply_box_filter(image: Array, radius: float) -> Array:
    width = 2 * max(round(radius), 1) + 1
    return np.asarray(cv2.blur(image, (width, width)))


@compile_kernel
def _warp_image(
    image: Array, vertex_pixels: Array, triangles: Array, triangle_indices: Array, weights: Array
) -> Array:
    warped = np.full(triangle_indices.shape, np.nan, np.float32)
    for row in range(warped.shape[0]):
        for column in range(warped.shape[1]):
            index = triangle_indices[row, column]
            if index < 0:
                continue
            x = y = 0.0
            for corner in range(3):
                x += weights[row, column, corner] * vertex_pixels[triangles[index, corner], 0]
                y += weights[row, column, corner] * vertex_pixels[triangles[index, corner], 1]
            if 0 <= x < image.shape[1] - 1 and 0 <= y < image.shape[0] - 1:
                left, top = int(x), int(y)
                x, y = x - left, y - top
                upper = (1 - x) * image[top, left] + x * image[top, left + 1]
                lower = (1 - x) * image[top + 1, left] + x * image[top + 1, left + 1]
                warped[row, column] = (1 - y) * upper + y * lower
    return warped
