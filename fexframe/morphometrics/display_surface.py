"""The surface on which a map of several subjects is drawn."""

from typing import Self

import attrs
import numpy as np

from fexframe.data import Array, Template
from fexframe.geometry.anchors import Anchors, nearest_anchors
from fexframe.geometry.frames import normalise_template
from fexframe.geometry.surface import lengths
from fexframe.io.templates import load_template
from fexframe.morphometrics.atlas import MAX_TRANSFER_DISTANCE_MM
from fexframe.morphometrics.correspondence import find_built_in_equivalent, warp_built_in_template


@attrs.frozen(eq=False)
class DisplaySurface:
    """A face on which to draw per-vertex values.

    Attributes:
        template: The face to draw.
        anchors: Its vertices on the template of the values; None if the topology is the same.
    """

    template: Template
    anchors: Anchors | None = None

    @classmethod
    def create_anonymous(cls, template: Template) -> Self:
        """Return the built-in head for values on `template`, which may be a participant's face."""
        if built_in := find_built_in_equivalent(template):
            return cls(built_in)
        mesh, points = normalise_template(template).face.mesh, warp_built_in_template(template)
        anchors = nearest_anchors(points.vertices, mesh)
        distances = lengths(anchors.on(mesh.vertices) - points.vertices)[:, None]
        weights = np.where(distances < MAX_TRANSFER_DISTANCE_MM / 2, anchors.weights, np.nan)
        return cls(load_template(), attrs.evolve(anchors, weights=weights))

    def transfer_values(self, values: Array) -> Array:
        """Return (n,) `values` at the vertices of this face; NaN where it has no anchor."""
        return self.anchors.on(values[:, None])[:, 0] if self.anchors else values
