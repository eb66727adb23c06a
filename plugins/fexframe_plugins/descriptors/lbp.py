"""Ahonen's face descriptor: regional histograms of uniform local binary patterns."""

from collections.abc import Sequence

import attrs
import cv2
import numpy as np
from attrs.validators import deep_iterable, ge, le

from fexframe.components import slot
from fexframe.data import Array, Sample
from fexframe.kinds import Needs, Renderer
from fexframe_plugins.descriptors.binary_patterns import (
    compute_lbp_codes,
    compute_regional_histograms,
)
from fexframe_plugins.descriptors.image_planes import Channels, extract_planes

_AHONEN_ROWS = ("2111112", "2441442", "1110111", "0110110", "0111110", "0112110", "0111110")
_AHONEN_WEIGHTS = np.array([list(map(int, row)) for row in _AHONEN_ROWS], np.float32)


@attrs.define
class Lbp:
    """Uniform LBP histograms of any renderer's image. Use the chi-square distance.

    Attributes:
        image: The renderer: `texture` gives 2D LBP, and `depth` applies the same operator to 3D.
        radius: The radius of the circle of eight neighbours, in pixels.
        grid: The numbers of rows and columns of regions.
        equalise: Apply histogram equalisation first.
        channels: "grey" converts a colour image to greyscale; "each" keeps every channel, as
            normal maps require.
        weighting: Interpolates from uniform region weights at 0 to Ahonen's at 1, which emphasise
            the eyes and are resampled to `grid`.
    """

    image: Renderer = slot("renderer", "texture")
    radius: int = attrs.field(default=2, validator=ge(1))
    grid: tuple[int, int] = attrs.field(default=(7, 7), validator=deep_iterable(ge(1)))
    equalise: bool = True
    channels: Channels = "grey"
    weighting: float = attrs.field(default=0.0, validator=[ge(0), le(1)])

    @property
    def needs(self) -> Needs:
        return Needs(pictures=(self.image,))

    def fit(self, samples: Sequence[Sample], labels: Sequence[str]) -> None:
        """Do nothing: this descriptor has no fitted state."""

    def transform(self, samples: Sequence[Sample]) -> Array:
        weights = cv2.resize(_AHONEN_WEIGHTS, self.grid[::-1], interpolation=cv2.INTER_AREA)
        # Chi-square is linear in a common factor, so weighting histograms weights its terms.
        weights = 1 + self.weighting * (weights - 1)
        histograms = [
            compute_regional_histograms(compute_lbp_codes(plane, self.radius), self.grid, weights)
            for sample in samples
            for plane in extract_planes(sample, self.image, self.channels, equalise=self.equalise)
        ]
        return np.array(histograms).reshape(len(samples), -1)
