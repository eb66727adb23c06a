"""The face regions that have a network each, and the crops that those networks read."""

import attrs
import cv2
import numpy as np

from fexframe.data import LANDMARKS, Array
from fexframe.geometry import Camera
from fexframe_plugins.landmarkers.cascade.depth_image import (
    DepthImage,
    blur_masked,
    remove_spikes,
    split_colour,
)
from fexframe_plugins.landmarkers.cascade.network import get_layer_shapes
from fexframe_plugins.landmarkers.cascade.points import (
    MIRROR_INDICES,
    MOUTH,
    NOSE,
    POINT_NAMES,
    RIGHT_EYE,
    get_indices,
)

OUTPUT_UNIT_MM = 4.0
SHAPE_CHANNEL_COUNT, _CHANNEL_COUNT = 4, 6
_FACE_CENTRE = np.array([0.0, -18.0, -20.0])


@attrs.frozen(eq=False)
class Region:
    """One network's crop and outputs. A mirrored crop gives the points of the opposite side.

    Attributes:
        name: The network's key in the model file.
        size: Width and height of the crop, in pixels.
        jitter_mm: The standard deviation of the crop's position in training.
    """

    name: str
    point_indices: Array
    size: tuple[int, int]
    pixel_mm: float
    jitter_mm: float

    @property
    def layer_shapes(self) -> list[tuple[int, int]]:
        return get_layer_shapes((*self.size[::-1], _CHANNEL_COUNT), 3 * len(self.point_indices))

    def get_point_indices(self, is_mirrored: bool) -> Array:
        return np.asarray(MIRROR_INDICES[self.point_indices]) if is_mirrored else self.point_indices

    def compute_centre(self, points: Array, is_mirrored: bool) -> Array:
        """The crop's centre, given an estimate of all the points."""
        if self is FACE:
            return _FACE_CENTRE
        return np.asarray(points[self.get_point_indices(is_mirrored)].mean(0))


FACE = Region("face", np.arange(len(POINT_NAMES)), (48, 64), 3.0, 2.0)
EYE = Region(
    "eye", get_indices(*LANDMARKS[RIGHT_EYE], *range(37, 43), *range(18, 23)), (48, 48), 1.05, 1.8
)
PARTS = (
    EYE,
    Region("nose", get_indices(*LANDMARKS[NOSE], *range(28, 37)), (32, 48), 1.8, 1.5),
    Region("mouth", get_indices(*LANDMARKS[MOUTH], *range(49, 69)), (64, 64), 1.3, 2.8),
)
REGIONS = (FACE, *PARTS)


@attrs.frozen(eq=False)
class InputMaps:
    """A depth image's channels, at full and half resolution.

    The channels are the x and y slope, band-pass depth, depth, local luminance contrast and local
    chromaticity contrast. The last two are zero without colour.
    """

    camera: Camera
    levels: tuple[Array, Array]

    @classmethod
    def from_image(cls, image: DepthImage) -> InputMaps:
        mask = image.valid_mask
        depth = blur_masked(remove_spikes(image), mask, 0.7)
        dx, dy = (cv2.Sobel(depth, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1)))
        slope_gain = 1.5 * mask / np.sqrt(1 + dx * dx + dy * dy)
        band_pass = depth - blur_masked(depth, mask, 2.0)
        channels = [
            dx * slope_gain,
            dy * slope_gain,
            2.5 * mask * band_pass / (np.abs(band_pass) + 0.4),
            mask * (depth + 100),
        ]
        if image.colour is None:
            channels += [np.zeros_like(mask)] * 2
        else:
            exposure = max(cv2.mean(image.colour, (mask > 0).view(np.uint8))[1], 0.01)
            luminance, chromaticity = split_colour(image.colour, 0.1 * exposure)
            channels.append(_normalise_contrast(luminance, mask, 0.03))
            channels.append(_normalise_contrast(chromaticity, mask, 0.008))
        full_resolution_maps = cv2.merge(channels)
        return cls(image.camera, (full_resolution_maps, cv2.pyrDown(full_resolution_maps)))

    def extract_crop(self, region: Region, centre: Array, scale: Array) -> Array:
        """A network input. `scale` is the (3,) scale of its axes; a negative x mirrors it."""
        level = int(region.pixel_mm > 2)
        step = scale[:2] * region.pixel_mm
        origin = self.camera.project(centre)[:2] - step * (np.array(region.size) - 1) / 2
        matrix = np.array([[step[0], 0, origin[0]], [0, step[1], origin[1]]]) / 2**level
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        crop = cv2.warpAffine(self.levels[level], matrix, region.size, flags=flags)
        if scale[0] < 0:
            crop[..., 0] *= -1
        # Depth relative to the centre; a hole becomes the minimum.
        crop[..., 3] = np.maximum((crop[..., 3] - float(centre[2] + 100)) / 20, -1.5)
        return np.asarray(crop)


def _normalise_contrast(channel: Array, mask: Array, noise_floor: float) -> Array:
    """High-pass filter a channel and divide it by its local mean magnitude."""
    window = (19, 19)
    weight = np.maximum(cv2.blur(mask, window), 1e-3)
    high_pass = (channel - cv2.blur(channel * mask, window) / weight) * mask
    magnitude = np.abs(high_pass)
    local_magnitude = cv2.blur(magnitude, window) / weight
    return np.asarray(high_pass / (local_magnitude + 0.3 * magnitude + noise_floor))
