"""Paper B's spherical face crop."""

import attrs
from attrs.validators import ge

from fexframe.data import Mesh
from fexframe.geometry import RangeImage, Unit, lengths, locate_nose_tip, millimetres_per_unit
from fexframe_plugins.preprocessors.connectivity import extract_submesh


@attrs.frozen
class Crop:
    """Crops the scan to a sphere centred behind the nose tip. The scan must face +z.

    Attributes:
        radius: The sphere's radius, in mm.
        behind: The distance from the nose tip to the sphere's centre along -z, in mm.
        unit: The scan's unit; by default it is inferred from the scan's size.
    """

    radius: float = attrs.field(default=80.0, validator=ge(20))
    behind: float = 10.0
    unit: Unit = "auto"

    def clean(self, mesh: Mesh) -> Mesh:
        mesh_mm = mesh.moved(mesh.vertices * millimetres_per_unit(mesh, self.unit))
        image = RangeImage.render_frontal(mesh_mm)
        centre = image.unproject_pixel(locate_nose_tip(image)) - (0, 0, self.behind)
        return extract_submesh(mesh, lengths(mesh_mm.vertices - centre) <= self.radius)
