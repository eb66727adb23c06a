"""Huang, Wang and Tan's 3DLBP, which encodes the sign and magnitude of depth differences."""

from collections.abc import Sequence

import attrs
import numpy as np
from attrs.validators import deep_iterable, ge, gt

from fexframe.components import slot
from fexframe.data import Array, Sample
from fexframe.kinds import Needs, Renderer
from fexframe_plugins.descriptors.binary_patterns import (
    compute_regional_histograms,
    validate_radius,
)
from fexframe_plugins.descriptors.image_planes import extract_planes

_NEIGHBOUR_OFFSETS = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))


@attrs.define
class Lbp3d:
    """Regional uniform histograms of four layers of codes. Use the chi-square distance.

    Attributes:
        image: The renderer of the depth image.
        step: The quantisation step of depth differences, in millimetres. They are clipped to seven
            steps.
        radius: The offset of the eight neighbours along each axis, in pixels.
        grid: The numbers of rows and columns of regions.
    """

    image: Renderer = slot("renderer", "depth")
    step: float = attrs.field(default=1.0, validator=gt(0))
    radius: int = attrs.field(default=2, validator=ge(1))
    grid: tuple[int, int] = attrs.field(default=(7, 7), validator=deep_iterable(ge(1)))

    @property
    def needs(self) -> Needs:
        return Needs(pictures=(self.image,))

    def fit(self, samples: Sequence[Sample], labels: Sequence[str]) -> None:
        """Do nothing: this descriptor has no fitted state."""

    def transform(self, samples: Sequence[Sample]) -> Array:
        return np.array([self._compute_features(sample) for sample in samples])

    def _compute_features(self, sample: Sample) -> Array:
        depths = extract_planes(sample, self.image, "each", equalise=False) / self.step
        layers = [codes for depth in depths for codes in compute_depth_codes(depth, self.radius)]
        return np.ravel([compute_regional_histograms(codes, self.grid) for codes in layers])


def compute_depth_codes(depth: Array, radius: int) -> Array:
    """Return (4, height, width) codes of `depth`, without a border of `radius` pixels.

    The layers are the sign and three magnitude bits, most significant first. Differences are
    rounded rather than depths, so the codes are invariant to a depth offset.
    """
    validate_radius(radius, depth)
    height, width = (size - 2 * radius for size in depth.shape)
    centres, *neighbours = (
        depth[radius * (1 + dy) :, radius * (1 + dx) :][:height, :width]
        for dy, dx in ((0, 0), *_NEIGHBOUR_OFFSETS)
    )
    differences = np.rint(np.array(neighbours) - centres).clip(-7, 7).astype(np.int8)
    magnitudes = np.abs(differences).view(np.uint8)
    bits = np.array(
        [differences >= 0, magnitudes >> 2, magnitudes >> 1 & 1, magnitudes & 1], np.uint8
    )
    bit_indices = np.arange(len(_NEIGHBOUR_OFFSETS), dtype=np.uint8)[:, None, None]
    return np.asarray((bits << bit_indices).sum(1, dtype=np.uint8))
