"""Radial depth maps of a scan in the canonical frame, for constant-time surface queries."""

from functools import cached_property

import attrs
import cv2
import numpy as np

from fexframe.data import Array, Mesh, View
from fexframe.geometry.head.azimuthal import (
    HEAD_CENTRE,
    HEAD_RADIUS_MM,
    project_azimuthal,
    unproject_azimuthal,
)
from fexframe.geometry.jit import compile_kernel
from fexframe.geometry.raster import rasterise, render_colour
from fexframe.geometry.surface import lengths, normalise_vectors

_LEFT_RAD, _TOP_RAD, _WIDTH_RAD, _HEIGHT_RAD = -1.56, 1.15, 3.12, 2.6
_OCCLUDER_MARGIN_MM = 25.0


@attrs.frozen
class AzimuthalGrid:
    """A pixel grid over the azimuthal projection, with `width` pixels from ear to ear."""

    width: int

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, in pixels."""
        return self.width, round(self.width * _HEIGHT_RAD / _WIDTH_RAD)

    @property
    def pixel_mm(self) -> float:
        """The approximate width of a pixel on the skin."""
        return HEAD_RADIUS_MM * _WIDTH_RAD / self.width

    def project(self, points: Array) -> Array:
        """Return the (n, 2) columns and rows of (n, 3) `points`."""
        offsets = project_azimuthal(points) - (_LEFT_RAD, _TOP_RAD)
        return np.asarray(offsets * self._pixels_per_radian - 0.5)

    def compute_ray_directions(self, pixels: Array) -> Array:
        """Return the (n, 3) unit directions from `HEAD_CENTRE` through (n, 2) `pixels`."""
        return unproject_azimuthal((pixels + 0.5) / self._pixels_per_radian + (_LEFT_RAD, _TOP_RAD))

    def rasterise(self, vertices: Array, triangles: Array, max_radii: Array | None = None) -> View:
        """Return the outermost of `triangles` at each pixel, with the radius as the depth.

        `vertices` farther from `HEAD_CENTRE` than their (n,) `max_radii` are excluded.
        """
        offsets = vertices - HEAD_CENTRE
        radii = lengths(offsets)
        # The projection is singular at the back of the head.
        excluded_mask = offsets[:, 2] < -0.5 * radii
        if max_radii is not None:
            excluded_mask |= radii > max_radii
        points = np.column_stack([self.project(vertices), radii])
        points[excluded_mask | np.isnan(radii)] = np.nan
        return rasterise(points, triangles, self.size)

    @property
    def _pixels_per_radian(self) -> Array:
        return np.array([self.width / _WIDTH_RAD, -self.width / _WIDTH_RAD])


@attrs.frozen(eq=False, slots=False)
class RadialDepthMap:
    """The `view` of `mesh` on `grid`. A `brightness_override` replaces the rendered brightness."""

    mesh: Mesh
    grid: AzimuthalGrid
    view: View
    brightness_override: Array | None = None

    @classmethod
    def from_mesh(cls, face_points: Array, mesh: Mesh, grid: AzimuthalGrid) -> RadialDepthMap:
        """Rasterise `mesh` on `grid`, excluding occluders far outside the (n, 3) `face_points`."""
        coarse_grid = AzimuthalGrid(36)

        def find_cells(points: Array) -> tuple[Array, Array]:
            pixels = coarse_grid.project(points).round().astype(int)
            columns, rows = pixels.clip(0, np.array(coarse_grid.size) - 1).T
            return rows, columns

        cell_radii = np.zeros(coarse_grid.size[::-1])
        face_radii = lengths(face_points - HEAD_CENTRE)
        np.maximum.at(cell_radii, find_cells(face_points), face_radii + _OCCLUDER_MARGIN_MM)
        max_radii = cv2.dilate(cell_radii, np.ones((5, 5)))[find_cells(mesh.vertices)]
        return cls(mesh, grid, grid.rasterise(mesh.vertices, mesh.triangles, max_radii))

    @cached_property
    def brightness(self) -> Array:
        """The logarithm of the grey level, in which shading is additive; NaN outside the mesh."""
        if self.brightness_override is not None:
            return self.brightness_override
        grey = cv2.cvtColor(render_colour(self.mesh, self.view), cv2.COLOR_RGB2GRAY)
        return np.where(self.view.mask, cv2.log(grey + np.float32(0.06)), np.float32(np.nan))

    @cached_property
    def height(self) -> Array:
        """The distance from `HEAD_CENTRE`, in mm; NaN outside the mesh."""
        return np.where(self.view.mask, self.view.depth, np.float32(np.nan))

    def intersect_radial_rays(self, points: Array) -> Array:
        """Return the (n, 3) surface points on the rays from `HEAD_CENTRE` through `points`.

        The result is NaN in holes and at depth discontinuities.
        """
        radii = _sample_radii(self.view.depth, self.grid.project(points))
        return np.asarray(HEAD_CENTRE + normalise_vectors(points - HEAD_CENTRE) * radii[:, None])

    def project_along_normals(self, points: Array, normals: Array) -> Array:
        """Return (n, 3) approximate projections of `points` along unit `normals`, or NaN."""
        surface_points = self.intersect_radial_rays(points)
        for _ in range(2):
            distances = np.nan_to_num(np.einsum("nk,nk->n", surface_points - points, normals))
            surface_points = self.intersect_radial_rays(points + distances[:, None] * normals)
        return surface_points


@compile_kernel
def _sample_radii(depth: Array, pixels: Array) -> Array:
    """Sample `depth` bilinearly at (n, 2) `pixels`; NaN in holes and at discontinuities."""
    radii = np.full(len(pixels), np.nan)
    for index in range(len(pixels)):
        x, y = pixels[index, 0], pixels[index, 1]
        if not (0 <= x < depth.shape[1] - 1 and 0 <= y < depth.shape[0] - 1):
            continue
        left, top = int(x), int(y)
        a, b = depth[top, left], depth[top, left + 1]
        c, d = depth[top + 1, left], depth[top + 1, left + 1]
        min_radius = min(a, b, c, d)
        if min_radius > 0 and max(a, b, c, d) - min_radius < 3000 / depth.shape[1]:
            x, y = x - left, y - top
            radii[index] = (1 - y) * (a + x * (b - a)) + y * (c + x * (d - c))
    return radii
