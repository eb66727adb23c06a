"""A triangle mesh and its colour."""

from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fexframe.errors import ScanError

type Array = NDArray[Any]


def convert_to_points(values: ArrayLike) -> Array:
    return np.ascontiguousarray(values, np.float64)


def _convert_to_indices(values: ArrayLike) -> Array:
    return np.ascontiguousarray(values, np.int64)


def _convert_to_uv(values: ArrayLike | None) -> Array | None:
    return None if values is None else np.ascontiguousarray(values, np.float32)


@attrs.frozen(eq=False)
class Mesh:
    """A triangle mesh. It is validated on construction, since native code crashes on a bad index.

    Attributes:
        vertices: (n, 3) finite coordinates, in the units of the source.
        triangles: (m, 3) vertex indices, anticlockwise when seen from outside.
        uv: (m, 3, 2) texture coordinates of each corner, so that seams split no vertex. (0, 0) is
            the bottom left of a texture.
        textures: (height, width, 3) uint8 RGB images.
        materials: (m,) each triangle's index into `textures`, or -1 for none. Omitted: all 0.
        colours: (n, 3) uint8 RGB vertex colours, used where there is no texture.

    Raises:
        ScanError: An array has the wrong shape, a non-finite value or an index out of range.
    """

    vertices: Array = attrs.field(converter=convert_to_points)
    triangles: Array = attrs.field(converter=_convert_to_indices)
    uv: Array | None = attrs.field(default=None, converter=_convert_to_uv)
    textures: tuple[Array, ...] = ()
    materials: Array | None = None
    colours: Array | None = None

    def __attrs_post_init__(self) -> None:
        vertices, triangles = self.vertices, self.triangles
        if not vertices.size or not triangles.size:
            raise ScanError("the mesh has no triangles")
        if vertices.shape[1:] != (3,) or triangles.shape[1:] != (3,):
            raise ScanError(
                "vertices and triangles must have the shapes (n, 3) and (m, 3), "
                f"got {vertices.shape} and {triangles.shape}"
            )
        if not np.isfinite(vertices).all():
            raise ScanError("vertices has coordinates that are not finite")
        if triangles.min() < 0 or triangles.max() >= len(vertices):
            raise ScanError(
                f"triangles must have indices from 0 to {len(vertices) - 1}, "
                f"got {triangles.min()} to {triangles.max()}"
            )
        if self.textures and (self.uv is None or self.uv.shape != (len(triangles), 3, 2)):
            shape = None if self.uv is None else self.uv.shape
            raise ScanError(f"textures needs uv of shape {(len(triangles), 3, 2)}, got {shape}")
        if self.uv is not None and not np.isfinite(self.uv).all():
            raise ScanError("uv has coordinates that are not finite")
        if self.materials is not None and self.materials.shape != (len(triangles),):
            raise ScanError(
                f"materials must have shape {(len(triangles),)}, got {self.materials.shape}"
            )
        if self.colours is not None and self.colours.shape != vertices.shape:
            raise ScanError(f"colours must have shape {vertices.shape}, got {self.colours.shape}")

    @property
    def has_colour(self) -> bool:
        """Whether the mesh has a texture or vertex colours."""
        return bool(self.textures) or self.colours is not None

    def moved(self, vertices: ArrayLike) -> Self:
        """Replace the vertices.

        Args:
            vertices: (n, 3) new coordinates, in any units.

        Returns:
            A mesh with the same triangles and colour.
        """
        return attrs.evolve(self, vertices=vertices)

    def keeping(self, triangles: Array) -> Self:
        """Select a subset of the triangles.

        Args:
            triangles: An (m,) boolean mask, or (k,) triangle indices.

        Returns:
            A mesh with those triangles, and with every vertex at its original index.
        """
        return attrs.evolve(
            self,
            triangles=self.triangles[triangles],
            uv=None if self.uv is None else self.uv[triangles],
            materials=None if self.materials is None else self.materials[triangles],
        )

    def reversed(self) -> Self:
        """Return the same surface with the opposite winding order."""
        uv = None if self.uv is None else self.uv[:, ::-1]
        return attrs.evolve(self, triangles=self.triangles[:, ::-1], uv=uv)
