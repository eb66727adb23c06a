"""The template and its registration to a scan."""

from collections.abc import Mapping
from functools import cached_property
from typing import Self

import attrs
import numpy as np

from fexframe.data.face import Face
from fexframe.data.mesh import Array, Mesh, convert_to_points
from fexframe.digests import digest


@attrs.frozen(eq=False, slots=False)
class Template:
    """The reference face that is registered to every scan.

    Templates compare and hash by content, so they are valid `functools.lru_cache` keys, in worker
    processes too.

    Attributes:
        face: The mesh and its landmarks, in the canonical frame.
        regions: Vertex indices by name, such as `cranium` and `upper_lip`.
        feature_points: The vertex index of each MPEG-4 feature point, by number, such as "8.3".
        extra_points: Named points that matching ignores and `export` writes. Each is
            (3,) vertex indices and their (3,) barycentric weights.
    """

    face: Face
    regions: Mapping[str, Array] = attrs.Factory(dict)
    feature_points: Mapping[str, int] = attrs.Factory(dict)
    extra_points: Mapping[str, tuple[Array, Array]] = attrs.Factory(dict)

    @property
    def vertices(self) -> Array:
        """The (n, 3) vertex coordinates, in mm."""
        return self.face.mesh.vertices

    @property
    def triangles(self) -> Array:
        """The (m, 3) vertex indices."""
        return self.face.mesh.triangles

    @cached_property
    def digest(self) -> str:
        """The content hash of all fields."""
        mappings = self.face.landmarks, self.regions, self.feature_points, self.extra_points
        return digest(attrs.astuple(self.face.mesh, recurse=False), *map(dict, mappings))

    def locate_extra_points(self, vertices: Array) -> dict[str, Array]:
        """Return the `extra_points` on (n, 3) `vertices` in this template's topology."""
        anchors = self.extra_points.items()
        return {name: weights @ vertices[corners] for name, (corners, weights) in anchors}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Template) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)


@attrs.frozen(eq=False)
class Registered:
    """A `template` registered to a `face`.

    Attributes:
        vertices: (n, 3), in the face's frame.
        supported: (n,) False where the scan has no data and the vertex was interpolated.
        quality: Metrics that the matcher reports, by name.
        true_scale: True millimetres in one unit of `vertices`. It is 1, except where a child's
            face was normalised to adult size.
    """

    template: Template
    face: Face
    vertices: Array = attrs.field(converter=convert_to_points)
    supported: Array
    quality: Mapping[str, float] = attrs.Factory(dict)
    true_scale: float = 1.0

    @classmethod
    def of_template(cls, template: Template) -> Self:
        """Return `template` registered to itself, the source for matching a neutral scan."""
        supported = np.ones(len(template.vertices), bool)
        return cls(template, template.face, template.vertices, supported)

    @property
    def is_template(self) -> bool:
        """True if `face` is the template's; False for a scan, whose texture a matcher can use."""
        return self.face is self.template.face

    @property
    def mesh(self) -> Mesh:
        """The registered surface, without colour."""
        return Mesh(self.vertices, self.template.triangles)
