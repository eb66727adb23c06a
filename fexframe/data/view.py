"""The rasteriser's output: the visible surface point at each pixel."""

import attrs
import numpy as np

from fexframe.data.mesh import Array

type Image = Array
"""(height, width, channels) float32, top row first, 0 on the background. Colour is 0 to 1."""


@attrs.frozen(eq=False)
class View:
    """A mesh rasterised by a camera or in a 2D parameterisation.

    Attributes:
        triangle: (height, width) int32 triangle indices; -1 on the background.
        weights: (height, width, 3) float32 barycentric weights.
        depth: (height, width) float32, increasing towards the camera; 0 on the background.
        rotation: (3, 3) from mesh axes to camera axes: x right, y up, z towards the camera.
    """

    triangle: Array
    weights: Array
    depth: Array
    rotation: Array = attrs.Factory(lambda: np.eye(3))

    @property
    def mask(self) -> Array:
        """The (height, width) foreground mask."""
        return self.triangle >= 0
