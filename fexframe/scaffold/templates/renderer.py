"""The cosine between the surface normal and the view direction."""

import attrs
import numpy as np

from fexframe.data import Image, Mesh, View
from fexframe.geometry import interpolate, vertex_normals


@attrs.frozen
class Example:
    """Renders Lambertian shading with the light at the camera. A renderer must be frozen.

    Attributes:
        power: The exponent of the cosine; a higher value darkens oblique surfaces.
    """

    power: float = attrs.field(default=1.0, validator=attrs.validators.gt(0))

    def render(self, mesh: Mesh, view: View) -> Image:
        cosines = vertex_normals(mesh.vertices, mesh.triangles) @ view.rotation[2]
        return interpolate(np.abs(cosines[:, None]) ** self.power, mesh.triangles, view)
