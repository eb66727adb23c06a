"""The image gradient of another renderer's output."""

from typing import Literal

import attrs
import cv2
import numpy as np

from fexframe.components import render_validated_image, slot
from fexframe.data import Image, Mesh, View
from fexframe.kinds import Renderer


@attrs.frozen
class Gradient:
    """The Sobel gradient of another renderer's image, per pixel. It is 0 at mesh boundaries.

    Attributes:
        of: The source renderer, whose channels are averaged.
        blur: The standard deviation of the Gaussian pre-filter, in pixels.
        output: "magnitude" has one channel; "vector" has two, x to the right and y up.
    """

    of: Renderer = slot("renderer", "albedo")
    blur: float = attrs.field(default=1.0, validator=attrs.validators.gt(0))
    output: Literal["magnitude", "vector"] = "magnitude"

    def render(self, mesh: Mesh, view: View) -> Image:
        image, mask = render_validated_image(self.of, mesh, view), view.mask.astype(np.float32)
        grey = image @ np.full(image.shape[2], 1 / image.shape[2], np.float32)
        # Normalised convolution excludes the background.
        coverage = np.maximum(cv2.GaussianBlur(mask, (0, 0), self.blur), 1e-12)
        smoothed_image = cv2.GaussianBlur(grey, (0, 0), self.blur) / coverage
        interior_mask = cv2.erode(mask, np.ones((3, 3), np.uint8))
        dx = cv2.Sobel(smoothed_image, cv2.CV_32F, 1, 0, scale=1 / 8) * interior_mask
        dy = cv2.Sobel(smoothed_image, cv2.CV_32F, 0, 1, scale=-1 / 8) * interior_mask
        return np.dstack([dx, dy] if self.output == "vector" else [np.hypot(dx, dy)])
