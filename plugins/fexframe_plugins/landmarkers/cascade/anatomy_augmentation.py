"""Adds lids, closed eyes, mouth interiors and skin folds to a training image, in place.

The ranges are wide so that the networks do not depend on the lid anatomy of one head model.
Images have 1 mm pixels, and points are (73, 3) columns, rows and depths.
"""

import attrs
import cv2
import numpy as np
from numpy.random import Generator

from fexframe.data import Array
from fexframe_plugins.landmarkers.cascade.depth_image import DepthImage, blur_masked
from fexframe_plugins.landmarkers.cascade.points import EYES, INNER_LIPS, Aperture, get_indices
from fexframe_plugins.landmarkers.cascade.shape_augmentation import generate_smooth_noise

_MAX_CLOSED_APERTURE_MM = 1.5
_LOWER_LIP_BORDER = get_indices(60, 59, 58, 57, 56)
_NASOLABIAL_ENDS = (get_indices("right_nose_wing", 49), get_indices("left_nose_wing", 55))


@attrs.frozen(eq=False)
class _ApertureWindow:
    """The pixels around an aperture: (n, 1) `rows`, and (m,) values for each column.

    Attributes:
        taper: 1 midway between the corners, falling to 0 at them.
    """

    slices: tuple[slice, slice]
    columns: Array
    rows: Array
    upper_row: Array
    lower_row: Array
    taper: Array

    @classmethod
    def from_points(
        cls, image: DepthImage, pixels: Array, aperture: Aperture, margin: int
    ) -> _ApertureWindow:
        upper, lower = pixels[aperture.upper], pixels[aperture.lower]
        outline, size = np.vstack([upper, lower])[:, :2], np.array(image.camera.size)
        left, top = np.clip(outline.min(0) - margin, 0, size - 2).astype(int)
        right, bottom = np.clip(outline.max(0) + margin, (left + 2, top + 2), size).astype(int)
        columns = np.arange(left, right)
        fraction = np.clip((columns - upper[0, 0]) / max(upper[-1, 0] - upper[0, 0], 1), 0, 1)
        return cls(
            np.s_[top:bottom, left:right],
            columns,
            np.arange(top, bottom)[:, None],
            np.interp(columns, upper[:, 0], upper[:, 1]),
            np.interp(columns, lower[:, 0], lower[:, 1]),
            np.sqrt(4 * fraction * (1 - fraction)),
        )

    def compute_mask(self, padding: float = 0) -> Array:
        """The antialiased interior, extended vertically by `padding` pixels."""
        distance = np.minimum(self.rows - self.upper_row, self.lower_row - self.rows) + padding
        height = np.clip(self.lower_row - self.upper_row + padding, 0, 1)
        return np.asarray(np.clip(distance + 0.5, 0, 1) * height, np.float32)


def _compute_gaussian(distance: Array, sigma: float) -> Array:
    return np.asarray(np.exp(-0.5 * np.minimum((distance / sigma) ** 2, 40)))


def augment_eyes(image: DepthImage, pixels: Array, rng: Generator) -> None:
    """Replace the lid relief, and fully or partly close a random subset of the eyes."""
    are_both_closed = rng.random() < 0.22
    for eye in EYES:
        window = _ApertureWindow.from_points(image, pixels, eye, 16)
        was_closed = pixels[eye.lower[2], 1] - pixels[eye.upper[2], 1] < _MAX_CLOSED_APERTURE_MM
        is_closed = was_closed or are_both_closed or rng.random() < 0.08
        is_closing = not was_closed and (is_closed or rng.random() < 0.15)
        detail_gain = 0 if is_closing else min(rng.uniform(0, 1.7), rng.uniform(0.9, 1.3))
        if is_closing:
            upper, lower = eye.upper[1:-1], eye.lower[1:-1]
            pixels[lower, 1] += is_closed * rng.uniform(-1.5, 3.2) * np.array([0.75, 1, 0.75])
            closure = 1 if is_closed else rng.uniform(0.25, 0.65)
            pixels[upper] += closure * (pixels[lower] - pixels[upper])
            open_window, window = window, _ApertureWindow.from_points(image, pixels, eye, 20)
            if image.colour is not None:
                lid_row = np.interp(open_window.columns, window.columns, window.upper_row)
                _draw_lowered_lid(image.colour, open_window, lid_row, is_closed, rng)
        centre = pixels[[*eye.upper, *eye.lower]].mean(0) - (0, 3 * is_closed, 0)
        dx, dy = window.columns - centre[0], window.rows - centre[1]
        depth, mask = image.depth[window.slices], image.valid_mask[window.slices]
        smoothed_depth = blur_masked(depth, mask, rng.uniform(2.5, 4))
        eyeball_profile = _compute_gaussian(dx, rng.uniform(6, 10)) * _compute_gaussian(
            dy, rng.uniform(4, 6)
        )
        relief = eyeball_profile * rng.uniform(0.5 * is_closed, 2.8) + _synthesise_lids(
            window, is_closed, rng
        )
        if not is_closed:  # The scanned cornea may be convex or concave.
            iris_dx = dx + rng.normal(0, 2)
            cornea = _compute_gaussian(iris_dx, 3.5) * _compute_gaussian(dy, 3.5)
            noise = generate_smooth_noise(rng, depth.shape, 4) * rng.random() ** 2 * 0.8
            relief += window.compute_mask() * (cornea * rng.uniform(-2, 1.2) + noise)
        blend = np.clip(2.5 * (1 - (dx / 24) ** 2 - (dy / 15) ** 2), 0, 1)
        relief_gain = max(1 - detail_gain, rng.uniform(0, 0.3))
        depth += blend * ((detail_gain - 1) * (depth - smoothed_depth) + relief_gain * relief)


def _synthesise_lids(window: _ApertureWindow, is_closed: bool, rng: Generator) -> Array:
    """The depth of the lid margins, lashes, upper lid crease and lower lid fold."""
    upper_lid_distance = window.upper_row - window.rows
    lower_lid_distance = window.rows - window.lower_row
    relief = np.zeros(upper_lid_distance.shape)
    lower_thickness = rng.uniform(0, 0.5) if is_closed else rng.uniform(0.2, 1.4)
    upper_thickness = rng.uniform(0, 1.3) if is_closed else rng.uniform(0.6, 2.5)
    for distance, thickness in (
        (upper_lid_distance, upper_thickness),
        (lower_lid_distance, lower_thickness),
    ):
        decay = np.exp(-np.abs(distance) / rng.uniform(3, 7))
        relief += thickness * np.clip(distance + 0.5, 0, 1) * decay
    # A scanner merges the lashes into a ridge, which overhangs the top of an open eye.
    lash_distance = upper_lid_distance - rng.uniform(0 if is_closed else -1.5, 1.5)
    relief += rng.random() ** 2 * 2 * _compute_gaussian(lash_distance, rng.uniform(0.9, 1.8))
    if is_closed:
        relief -= rng.uniform(0.2, 1.8) * _compute_gaussian(
            lower_lid_distance - 0.5, rng.uniform(0.7, 2)
        )
        crease = upper_lid_distance - rng.uniform(9, 16) * window.taper
    else:
        relief -= rng.uniform(0, 1.6) * window.compute_mask()
        crease = upper_lid_distance - rng.uniform(2, 9)
    relief -= rng.random() ** 2 * 2.5 * _compute_gaussian(crease, rng.uniform(0.8, 2))
    fold = lower_lid_distance - rng.uniform(3, 10) * window.taper
    relief -= rng.random() ** 2 * _compute_gaussian(fold, rng.uniform(1, 2))
    return np.asarray(relief * window.taper)


def _draw_lowered_lid(
    colour: Array, window: _ApertureWindow, lid_row: Array, is_closed: bool, rng: Generator
) -> None:
    """Inpaint the open eye in `window` with skin down to `lid_row`, and draw the lashes there."""
    patch = colour[window.slices]
    coverage = cv2.dilate(window.compute_mask(2.5), np.ones((1, 5)))
    coverage = cv2.GaussianBlur(coverage * (window.taper > 0), (0, 0), 1)
    skin_weight = cv2.merge([np.maximum(1 - 2 * coverage, 0)] * 3)
    skin = blur_masked(patch, skin_weight, 5) * rng.uniform(0.75, 1.2)
    upper_lid_distance = lid_row - window.rows
    opacity = np.minimum(
        1.5 * coverage, 1 if is_closed else np.clip(upper_lid_distance + 0.5, 0, 1)
    )
    patch += (skin - patch) * opacity[..., None]
    sigma = rng.uniform(0.5, 1.6)
    offset = -rng.random() if is_closed else sigma
    lashes = _compute_gaussian(upper_lid_distance - offset, sigma) * np.sqrt(window.taper)
    patch *= (1 - rng.uniform(0.15, 0.8) * lashes)[..., None]


def augment_mouth_interior(image: DepthImage, pixels: Array, rng: Generator) -> None:
    """Replace the inside of an open mouth by teeth at a random depth, or by a hole."""
    window = _ApertureWindow.from_points(image, pixels, INNER_LIPS, 2)
    interior, random_value = window.compute_mask(-0.5), rng.random()
    depth, mask = image.depth[window.slices], image.valid_mask[window.slices]
    if random_value < 0.1:
        mask *= interior < 0.5
    elif random_value < 0.5:
        upper, lower = pixels[INNER_LIPS.upper], pixels[INNER_LIPS.lower]
        lip_depth = np.interp(window.columns, upper[:, 0], (upper[:, 2] + lower[:, 2]) / 2)
        noise = generate_smooth_noise(rng, depth.shape, 5)
        depth += interior * (lip_depth - rng.uniform(0, 7) + rng.random() * noise - depth)
        np.maximum(mask, interior > 0, out=mask)
        if image.colour is not None:
            is_tooth = window.rows - window.upper_row < rng.uniform(0, 14)
            teeth = np.array([0.85, 0.8, 0.7]) * rng.uniform(0.5, 1.1)
            fill = np.where(is_tooth[..., None], teeth, np.array([0.3, 0.12, 0.12]) * rng.random())
            patch = image.colour[window.slices]
            patch += interior[..., None] * (fill * (1 + 0.08 * noise[..., None]) - patch)


def add_skin_folds(image: DepthImage, pixels: Array, rng: Generator) -> None:
    """Add the mentolabial and nasolabial folds and random wrinkles, which resemble a lip line."""
    chin_fold = pixels[_LOWER_LIP_BORDER, :2] + (0, rng.uniform(3, 12))
    chin_fold[:, 1] += rng.uniform(0, 8) * np.array([1, 0.3, 0, 0.3, 1])
    curves = [chin_fold]
    for side, (wing, corner) in zip((-1, 1), pixels[np.array(_NASOLABIAL_ENDS), :2], strict=True):
        end = corner + rng.uniform((3, -3), (12, 10)) * (side, 1)
        offsets = np.array([(2 * side, -2), (4 * side, -2), (0, 0)])
        curves.append(np.linspace(wing, end, 3) + offsets)
    starts = rng.uniform(0, image.camera.size, (4, 1, 2))
    curves += list(starts + np.cumsum(rng.normal(0, (10, 4), (4, 3, 2)), 1))
    grooves = np.zeros(image.depth.shape, np.uint8)
    for index, curve in enumerate(curves):
        intensity = rng.random() ** 2 * (255 if index < 3 else 90)
        vertices = [np.rint(curve * 4).astype(np.int32)]
        cv2.polylines(grooves, vertices, False, intensity, 2, cv2.LINE_AA, 2)
    relief = cv2.GaussianBlur(grooves.astype(np.float32) / 255, (0, 0), rng.uniform(1, 3))
    image.depth[:] -= 4 * relief
    if image.colour is not None:
        image.colour[:] *= cv2.merge([1 - rng.uniform(0, 0.7) * relief] * 3)
