"""Determines which outputs of an expression study would reveal a participant's face."""

import math

import numpy as np

from fexframe.classification import Recogniser
from fexframe.components import serialise_component
from fexframe.imaging import PORTRAIT_SIZE

MIN_ANONYMOUS_SUBJECTS = 10
"""The subject count from which the mean face and identity modes are drawn by default.

One outlier among n subjects lies up to sqrt(n - 1) SD along the first mode, and the figure draws
2 SD: that subject's exact face for n = 5, and at most two thirds of their offset for n = 10.
"""

MIN_MODEL_SUBJECTS = 5
"""The subject count from which `model.npz` is saved by default.

It stores no subject's coefficients, but with two subjects they are the mean plus and minus one
mode, and with three or four a search over a few rotation angles finds them.
"""


def stores_images(recogniser: Recogniser) -> bool:
    """Return whether `recogniser` stores portraits, or a pixel basis that reconstructs them."""
    descriptor = recogniser.method.descriptor
    return bool(descriptor.needs.pictures) and _contains_pixel_array(
        [recogniser.features, serialise_component(descriptor)]
    )


def _contains_pixel_array(value: object) -> bool:
    if isinstance(value, dict):
        return _contains_pixel_array(list(value.values()))
    if isinstance(value, list | tuple):
        return any(map(_contains_pixel_array, value))
    if not isinstance(value, np.ndarray) or not value.size:
        return False
    return math.prod(value.shape[1:]) % math.prod(PORTRAIT_SIZE) == 0
