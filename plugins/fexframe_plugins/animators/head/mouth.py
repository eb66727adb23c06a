"""Builds the mouth interior: two dental arches, a tongue, and a cavity attached to the lips."""

from typing import Self

import attrs
import cv2
import numpy as np

from fexframe.data import Array
from fexframe.geometry import ApertureContour
from fexframe_plugins.animators.head.submeshes import TexturedSubmesh, build_grid_triangles

TONGUE_GRID_SHAPE = (7, 7)
"""Rows from root to tip, and columns from right to left."""

_ARCH_PARAMETER = np.linspace(-1, 1, 21)
_TOOTH_BOUNDARIES = np.array([0, 8.5, 15, 22, 28.5, 35, 44]) / 44
_TEETH_TEXTURE_SHAPE = (48, 192)
_ENAMEL_RGB, _GUM_RGB, _CAVITY_RGB = (240, 234, 222), (160, 78, 80), (26, 10, 12)
_TONGUE_RGB, _INNER_LIP_RGB = (150, 66, 70), (96, 42, 44)


@attrs.frozen(eq=False)
class Mouth:
    """The vertices in the rest pose. The lower teeth and the tongue are attached to the jaw.

    Attributes:
        cavity_offsets: (rings, contour vertices, 3) the offsets from the lip contour.
    """

    contour: ApertureContour
    upper_teeth: Array
    lower_teeth: Array
    tongue: Array
    cavity_offsets: Array

    @classmethod
    def from_contour(cls, contour: ApertureContour, skin: Array) -> Self:
        """Fit a mouth interior behind the lip `contour` of the (n, 3) `skin` vertices."""
        centre = skin[[contour.top, contour.bottom]].mean(0)
        corners = skin[contour.upper[[0, -1]]]
        half_width = (corners[1, 0] - corners[0, 0]) / 2
        # The curvature of the dental arch is at least that of the lips.
        depth = max(centre[2] - corners[:, 2].min(), 8.0)
        x = 1.12 * half_width * np.sin(1.35 * _ARCH_PARAMETER)
        z = -depth * (x / half_width) ** 2 - 14 * _ARCH_PARAMETER**4

        def build_arch(top: float, bottom: float, inset: float, x_scale: float) -> Array:
            rows = [
                np.column_stack([x_scale * x, y + 1.5 * _ARCH_PARAMETER**2, z - inset])
                for y in (top, bottom)
            ]
            return np.asarray(centre + np.vstack(rows))

        v, u = np.meshgrid(*(np.linspace(-1, 1, size) for size in TONGUE_GRID_SHAPE), indexing="ij")
        tongue = np.stack(
            [
                0.7 * half_width * u * np.sqrt(1 - 0.75 * np.maximum(v, 0) ** 2),
                -2 - 4 * u**2 - 5 * np.maximum(v, 0) ** 3,
                -28 + 14 * v - 4 * u**2,
            ],
            -1,
        )
        return cls(
            contour,
            build_arch(11, -2.5, 6, 1),
            build_arch(-1.5, -14, 8.5, 0.92),
            centre + tongue.reshape(-1, 3),
            _compute_cavity_offsets(contour, skin),
        )

    def assemble_vertices(self, skin: Array, lower_teeth: Array, tongue: Array) -> Array:
        """Return the upper teeth, `lower_teeth`, `tongue`, and the cavity attached to `skin`."""
        return np.vstack([self.upper_teeth, lower_teeth, tongue, self._build_cavity(skin)])

    def build_submeshes(self, skin: Array, colour_gains: Array) -> list[TexturedSubmesh]:
        """Return the parts in the order of `assemble_vertices`, scaled by RGB `colour_gains`."""

        def build_grid(
            vertices: Array, row_count: int, texture: Array, closed: bool = False
        ) -> TexturedSubmesh:
            column_count, (height, width) = len(vertices) // row_count, texture.shape[:2]
            pixels = np.meshgrid(
                np.linspace(0, width - 1, column_count), np.linspace(0, height - 1, row_count)
            )
            triangles = build_grid_triangles(row_count, column_count, closed)
            return TexturedSubmesh(
                vertices,
                triangles[:, ::-1] if closed else triangles,
                np.stack(pixels, -1).reshape(-1, 2),
                cv2.convertScaleAbs(texture * colour_gains),
            )

        tongue_texture = _build_gradient(_CAVITY_RGB, np.multiply(_TONGUE_RGB, 0.6), _TONGUE_RGB)
        cavity_texture = _build_gradient(*[_INNER_LIP_RGB] * 2, *[_CAVITY_RGB] * 3)
        return [
            build_grid(self.upper_teeth, 2, _build_teeth_texture(1.0)),
            build_grid(self.lower_teeth, 2, 0.8 * _build_teeth_texture(1.3)[::-1]),
            build_grid(self.tongue, TONGUE_GRID_SHAPE[0], tongue_texture),
            build_grid(self._build_cavity(skin), len(self.cavity_offsets), cavity_texture, True),
        ]

    def _build_cavity(self, skin: Array) -> Array:
        return np.asarray((skin[self.contour.loop] + self.cavity_offsets).reshape(-1, 3))


def _compute_cavity_offsets(contour: ApertureContour, skin: Array) -> Array:
    x, y, z = skin[contour.loop].T
    upper_lip, lower_lip = skin[contour.upper], skin[contour.lower]
    lip_separation = np.interp(x, *upper_lip[:, :2].T) - np.interp(x, *lower_lip[:, :2].T)
    cosines = np.clip((x - (upper_lip[0, 0] + upper_lip[-1, 0]) / 2) / np.ptp(x) * 2, -1, 1)
    sines = np.where(np.isin(contour.loop, contour.upper), 1, -1) * np.sqrt(1 - cosines**2)
    # The halves of the second ring overlap, so that they occlude the teeth behind closed lips.
    overlap = np.clip(lip_separation / 2 + 0.4, 0.4, 1.2) * np.sign(sines)
    rear_offset = z.min() - z - 34
    rings = [
        (0, 0, 0),
        (0, -overlap, -2.5),
        (5 * cosines, 11 * sines, -7),
        (5 * cosines, 16 * sines, rear_offset),
        (x.mean() - x, y.mean() - y, rear_offset - 6),
    ]
    offsets = np.array([np.column_stack(np.broadcast_arrays(*ring, x)[:3]) for ring in rings])
    # The last ring crosses its centre, so that the cavity has no hole when the lips separate.
    offsets[-1, :, 1] -= 22 * sines
    offsets[-1, :, 0] -= 12 * cosines
    return offsets


def _build_gradient(*colours: object) -> Array:
    """Return an image that interpolates `colours` from the top row to the bottom row."""
    stops, rows = np.array(colours, float), np.linspace(0, len(colours) - 1, 33)
    column = np.stack([np.interp(rows, np.arange(len(stops)), channel) for channel in stops.T], -1)
    return np.repeat(column[:, None], 4, 1)


def _build_teeth_texture(tooth_density: float) -> Array:
    """Return an image of a dental arch, with the gum at the top and darker towards the sides."""
    v, u = np.meshgrid(*(np.linspace(0, 1, size) for size in _TEETH_TEXTURE_SHAPE), indexing="ij")
    midline_distance = abs(2 * u - 1)
    tooth_coordinate = np.interp(
        midline_distance * tooth_density, _TOOTH_BOUNDARIES, np.arange(len(_TOOTH_BOUNDARIES))
    )
    tooth_offset = abs(2 * (tooth_coordinate % 1) - 1)
    gum_alpha = np.clip((0.2 + 0.2 * tooth_offset**3 - v) * 25, 0, 1)[..., None]
    embrasure = np.clip((v - 1 + 0.07 * tooth_offset**6) * 30, 0, 0.8)
    shading = (1 - 0.3 * tooth_offset**10) * (1 - embrasure) * (1 - 0.85 * midline_distance**1.6)
    return np.asarray((gum_alpha * _GUM_RGB + (1 - gum_alpha) * _ENAMEL_RGB) * shading[..., None])
