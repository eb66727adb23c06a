"""Histograms of oriented, contrast-normalised gradients, for the linear regressors."""

import cv2
import numpy as np

from fexframe.data import Array
from fexframe.geometry import compile_kernel
from fexframe_plugins.landmarkers.cascade.depth_image import DepthImage, blur_masked, remove_spikes


def compute_pose_features(image: DepthImage) -> Array:
    """One feature vector for a whole detector image, ending in a constant 1."""
    shape_channels = compute_shape_channels(image, sigma=4.0, noise_floor=0.12)
    scaled_depth = np.clip(image.depth / 50 + 0.6, -0.6, 1) * image.valid_mask
    cells = cv2.pyrDown(cv2.pyrDown(np.dstack([shape_channels, scaled_depth])))
    return np.append(cells, np.float32(1))


def compute_shape_channels(image: DepthImage, sigma: float, noise_floor: float) -> Array:
    """The edge channels of the depth, then its x and y slope."""
    depth = remove_spikes(image) / image.camera.pixel
    dx, dy, magnitude = _compute_gradient(depth, image.valid_mask)
    slope_gain = 0.5 / np.sqrt(1 + magnitude**2)
    edges = compute_edge_channels(depth, image.valid_mask, 8, sigma, noise_floor)
    return np.dstack([edges, dx * slope_gain, dy * slope_gain])


def compute_edge_channels(
    image: Array, valid_mask: Array, bin_count: int, sigma: float, noise_floor: float
) -> Array:
    """`bin_count` gradient orientations, then ridges and valleys, after a high-pass at `sigma`.

    Contrast is normalised locally, but a gradient far below `noise_floor` is not amplified.
    """
    high_pass = image - blur_masked(image, valid_mask, sigma)
    dx, dy, magnitude = _compute_gradient(high_pass, valid_mask)
    gain = valid_mask / (blur_masked(magnitude, valid_mask, sigma) + np.float32(noise_floor))
    return _bin_gradients(
        cv2.phase(dx, dy), magnitude * gain, high_pass * gain / np.float32(sigma), bin_count
    )


@compile_kernel
def _compute_gradient(image: Array, mask: Array) -> tuple[Array, Array, Array]:
    """Central differences; zero next to invalid pixels, so that a crop boundary is not an edge."""
    height, width = image.shape
    dx = np.zeros((height, width), np.float32)
    dy = np.zeros((height, width), np.float32)
    magnitude = np.zeros((height, width), np.float32)
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            if mask[y, x - 1] * mask[y, x + 1] * mask[y - 1, x] * mask[y + 1, x] > 0:
                dx[y, x] = (image[y, x + 1] - image[y, x - 1]) / 2
                dy[y, x] = (image[y + 1, x] - image[y - 1, x]) / 2
                magnitude[y, x] = np.sqrt(dx[y, x] ** 2 + dy[y, x] ** 2)
    return dx, dy, magnitude


@compile_kernel
def _bin_gradients(angle: Array, magnitude: Array, high_pass: Array, bin_count: int) -> Array:
    height, width = angle.shape
    channels = np.zeros((height, width, bin_count + 2), np.float32)
    for y in range(height):
        for x in range(width):
            position = angle[y, x] * (bin_count / (2 * np.pi))
            lower_bin = int(position)
            vote = 2 * magnitude[y, x] / (1 + 0.5 * magnitude[y, x])
            channels[y, x, lower_bin & (bin_count - 1)] = vote * (lower_bin + 1 - position)
            channels[y, x, (lower_bin + 1) & (bin_count - 1)] = vote * (position - lower_bin)
            amplitude = abs(high_pass[y, x])
            channels[y, x, bin_count + (high_pass[y, x] < 0)] = 2 * amplitude / (1 + amplitude)
    return channels
