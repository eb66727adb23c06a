"""Raises or lowers the corners of the mouth."""

from collections.abc import Sequence

import attrs
import numpy as np

from fexframe.data import Mesh, Registered
from fexframe.geometry import lengths

DISPLACEMENTS_MM = {"smile": 6.0, "frown": -4.0}


@attrs.frozen
class Example:
    """Deforms the subject's scan, which is upright and in millimetres.

    Shape descriptors also require that the first vertices of the result are `neutral.vertices`.

    Attributes:
        radius: The Gaussian falloff radius around each mouth corner, in millimetres.
    """

    radius: float = attrs.field(default=15.0, validator=attrs.validators.gt(0))

    def expressions(self) -> Sequence[str]:
        return list(DISPLACEMENTS_MM)

    def animate(self, neutral: Registered, expression: str, intensity: float) -> Mesh:
        scan, vertices = neutral.face.mesh, neutral.face.mesh.vertices.copy()
        for side in ("right", "left"):
            distances = lengths(scan.vertices - neutral.face.landmarks[f"{side}_mouth_corner"])
            weights = np.exp(-((distances / self.radius) ** 2))
            vertices[:, 1] += intensity * DISPLACEMENTS_MM[expression] * weights
        return scan.moved(vertices)
