"""Greyscale conversion and histogram equalisation for the image descriptors."""

from typing import Literal

import numpy as np

from fexframe.data import Array, Sample
from fexframe.errors import FexframeError
from fexframe.geometry import compile_kernel
from fexframe.kinds import Renderer

type Channels = Literal["grey", "each"]

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_LEVEL_COUNT = 256


def extract_planes(
    sample: Sample, renderer: Renderer, channels: Channels, *, equalise: bool
) -> Array:
    """Return the image of `sample` by `renderer` as (planes, height, width) float64.

    With `channels="grey"` RGB becomes one luma plane. `equalise` equalises each plane's histogram.
    """
    if renderer not in sample.pictures:
        raise FexframeError(f"sample.pictures has no image for the renderer {renderer!r}")
    image = sample.pictures[renderer]
    if channels == "grey" and image.shape[2] == 3:
        image = (image.reshape(-1, 3) @ _LUMA_WEIGHTS).reshape(*image.shape[:2], 1)
    planes = np.array(image.transpose(2, 0, 1), np.float64, order="C")
    if not np.isfinite(planes).all():
        raise FexframeError(f"the image of {renderer!r} must be finite, got NaN or infinity")
    for plane in planes if equalise else ():
        _equalise_histogram(plane.reshape(-1), plane.min(), plane.max())
    return planes


@compile_kernel
def _equalise_histogram(values: Array, minimum: float, maximum: float) -> None:
    """Map `values` in place through their piecewise-linear cumulative distribution function."""
    scale = (_LEVEL_COUNT - 1) / (maximum - minimum) if maximum > minimum else 0.0
    cdf = np.zeros(_LEVEL_COUNT + 1)
    for index in range(len(values)):
        cdf[int((values[index] - minimum) * scale) + 1] += 1
    for level in range(_LEVEL_COUNT):
        cdf[level + 1] = cdf[level] + cdf[level + 1] / len(values)
    for index in range(len(values)):
        scaled_value = (values[index] - minimum) * scale
        level = int(scaled_value)
        values[index] = cdf[level] + (scaled_value - level) * (cdf[level + 1] - cdf[level])
