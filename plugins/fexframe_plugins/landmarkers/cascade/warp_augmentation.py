"""Random warps of a training image: proportions, pose, pouts, pressed lips and asymmetry."""

import attrs
import cv2
import numpy as np
from numpy.random import Generator

from fexframe.data import LANDMARKS, Array
from fexframe_plugins.landmarkers.cascade.depth_image import DepthImage
from fexframe_plugins.landmarkers.cascade.points import (
    EYES,
    INNER_LIPS,
    MIRROR_INDICES,
    get_indices,
    mirror_points,
)

_MOUTH_CORNERS = get_indices("right_mouth_corner", "left_mouth_corner")
_BROWS = get_indices(19, 22, 23, 26)
_CHIN, _NOSE_TIP = get_indices(9, "nose_tip")
_LANDMARK_DEVIATIONS_MM = np.array([0.3] * 8 + [0.7] * 5 + [0.8] * 4)[:, None] * (0.8, 0.8, 1.3)


@attrs.define
class _DisplacementField:
    """A sum of separable Gaussians: each pixel's source offset in x and y, and depth change."""

    size: tuple[int, int]
    terms: list[tuple[float, ...]] = attrs.Factory(list)

    def add_kernel(
        self,
        centre: Array,
        sigma: tuple[float, float],
        shift: Array | tuple[float, float, float] = (0, 0, 0),
        compression: tuple[float, float] = (0, 0),
    ) -> None:
        """A positive `compression` shrinks the image about `centre`; a negative one enlarges it."""
        self.terms.append((centre[0], centre[1], *sigma, *shift, *compression))

    def evaluate(self) -> list[Array]:
        terms = np.array(self.terms, np.float32).T[..., None]
        x, y, sigma_x, sigma_y, shift_x, shift_y, shift_z, compression_x, compression_y = terms
        dx, dy = np.arange(self.size[0], dtype="f4") - x, np.arange(self.size[1], dtype="f4") - y
        # Clamping the exponent avoids subnormal numbers, which slow down the products.
        x_weights = np.exp(-0.5 * np.minimum((dx / sigma_x) ** 2, 40))
        y_weights = np.exp(-0.5 * np.minimum((dy / sigma_y) ** 2, 40))
        return [
            y_weights.T @ (x_weights * (shift_x + compression_x * dx)),
            (y_weights * (shift_y + compression_y * dy)).T @ x_weights,
            y_weights.T @ (x_weights * shift_z),
        ]


def warp_randomly(image: DepthImage, points: Array, rng: Generator) -> tuple[DepthImage, Array]:
    """Warp an image with 1 mm pixels, whose depth is extrapolated into holes, and its 73 points."""
    camera = image.camera
    pixels = camera.project(points)
    field = _DisplacementField(camera.size)
    _add_identity_kernels(field, pixels, rng)
    _add_mouth_kernels(field, pixels, rng)
    offset_x, offset_y, depth_change = field.evaluate()

    # A small rotation out of the image plane is a parallax shift plus a depth ramp.
    columns, rows = np.arange(camera.size[0], dtype="f4"), np.arange(camera.size[1], dtype="f4")
    x, y = columns - float(pixels[_NOSE_TIP, 0]), (rows - float(pixels[_NOSE_TIP, 1]))[:, None]
    yaw, pitch, roll, scale_x, scale_y = rng.normal(0, (0.06, 0.08, 0.045, 0.045, 0.045)).tolist()
    height = cv2.blur(np.maximum(image.depth, -45), (15, 15)) + 20
    offset_x += yaw * height + (scale_x * x + roll * y)
    offset_y += pitch * height + (scale_y * y - roll * x)
    depth_change += yaw * x + pitch * y
    depth_scale = float(np.exp(rng.normal(0, 0.12)))
    source = cv2.merge([columns + offset_x, rows[:, None] + offset_y])

    def resample_channel(channel: Array) -> Array:
        return np.asarray(cv2.remap(channel, source, None, cv2.INTER_LINEAR))

    warped_image = DepthImage(
        camera,
        (resample_channel(image.depth) + 20) * depth_scale - 20 + depth_change,
        (resample_channel(image.valid_mask) > 0.6).astype(np.float32),
        None if image.colour is None else resample_channel(image.colour),
    )
    # Invert the backward map at the points, by damped fixed-point iteration.
    offsets = cv2.merge([offset_x, offset_y, depth_change])
    targets = pixels[None, :, :2].astype(np.float32)
    positions = targets.copy()
    for _ in range(20):
        sampled = cv2.remap(offsets, positions, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        positions += 0.55 * (targets - sampled[..., :2] - positions)
    depths = (pixels[:, 2] + 20) * depth_scale - 20 + sampled[0, :, 2]
    return warped_image, camera.unproject(np.column_stack([positions[0], depths]))


def _add_identity_kernels(field: _DisplacementField, pixels: Array, rng: Generator) -> None:
    strength = rng.uniform(0.2, 1.0)
    for sigma in (7.0, 18.0):
        shifts = rng.normal(0, _LANDMARK_DEVIATIONS_MM * strength)
        shifts = shifts + mirror_points(shifts) + rng.normal(0, 0.25 * _LANDMARK_DEVIATIONS_MM)
        for centre, shift in zip(pixels[: len(LANDMARKS)], shifts, strict=True):
            field.add_kernel(centre, (sigma, sigma), shift)
    for centre in rng.uniform(0, field.size, (6, 2)):
        field.add_kernel(centre, (30, 30), rng.normal(0, (1.3, 1.3, 2.5)))
    socket_depth, width, opening = rng.normal((0, 0, -0.04), (2.0, 0.08, 0.15))
    if rng.random() < 0.15:  # narrow eyes, which must not be detected as closed
        opening = rng.uniform(0.25, 0.7)
    for eye in EYES:
        centre = pixels[[*eye.upper, *eye.lower]].mean(0)
        field.add_kernel(centre, (15, 10), (0, 0, socket_depth), (width, 0))
        field.add_kernel(centre, (14, 7), compression=(0, opening + rng.normal(0, 0.05)))
    brow_shift = rng.normal(0, (0, 1.3, 1.0))
    for centre in pixels[_BROWS]:
        field.add_kernel(centre, (14, 9), brow_shift + rng.normal(0, (0.5, 0.9, 0.4)))
    nose_width = rng.normal(0, 0.1)
    field.add_kernel(pixels[_NOSE_TIP], (16, 16), rng.normal(0, (0.7, 1.3, 2)), (nose_width, 0))
    field.add_kernel(pixels[_CHIN], (28, 18), rng.normal(0, (1.5, 3, 3)), (rng.normal(0, 0.1), 0))


def _add_mouth_kernels(field: _DisplacementField, pixels: Array, rng: Generator) -> None:
    upper, lower = pixels[INNER_LIPS.upper[2]], pixels[INNER_LIPS.lower[2]]
    centre = (upper + lower) / 2
    field.add_kernel(centre, (30, 20), rng.normal(0, (1.3, 2, 1.5)), (rng.normal(0, 0.09), 0))
    shared_shift = rng.normal(0, (1.3, 2.2, 1.2))
    for index in _MOUTH_CORNERS:
        side = np.sign(pixels[index, 0] - pixels[MIRROR_INDICES[index], 0])
        shift = shared_shift * (side, 1, 1) + rng.normal(0, (0.8, 1.3, 0.7))
        field.add_kernel(pixels[index], (12, 14), shift)
    mode = rng.random()
    thinning = rng.uniform(-0.1, 0.25) + rng.normal(0, 0.06, 2)
    protrusion = rng.normal(-0.2, 0.6) + rng.normal(0, 0.7, 2)
    if mode < 0.17:  # pout
        narrowing = rng.uniform(0.1, 0.6)
        field.add_kernel(centre, (26, 20), compression=(narrowing, -rng.uniform(0, 0.2)))
        shift = np.array([0, rng.normal(0.5, 2.5), rng.uniform(2, 11)])
        field.add_kernel(centre, (rng.uniform(11, 18), rng.uniform(9, 15)), shift)
    elif mode < 0.33:  # pressed or thin lips
        thinning, protrusion = thinning + rng.uniform(0.2, 0.55), protrusion - rng.uniform(0.3, 2)
    lip_centres = np.array([upper, lower]) + np.array([(0, -3, 0), (0, 3, 0)])
    for index, margin in enumerate((upper, lower)):
        field.add_kernel(margin, (24, 6.5), compression=(0, thinning[index]))
        field.add_kernel(lip_centres[index], (18, 5), (0, 0, protrusion[index]))
