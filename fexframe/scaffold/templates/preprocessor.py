"""Removes triangles whose area is an outlier."""

import attrs
import numpy as np

from fexframe.data import Mesh
from fexframe.geometry import area_vectors, lengths


@attrs.frozen
class Example:
    """Removes the large triangles that bridge holes. The scan may be in any frame and unit.

    Attributes:
        max_area_ratio: The largest area to keep, as a multiple of the median.
    """

    max_area_ratio: float = attrs.field(default=20.0, validator=attrs.validators.ge(1))

    def clean(self, mesh: Mesh) -> Mesh:
        areas = lengths(area_vectors(mesh.vertices, mesh.triangles))
        return mesh.keeping(areas <= self.max_area_ratio * np.median(areas))
