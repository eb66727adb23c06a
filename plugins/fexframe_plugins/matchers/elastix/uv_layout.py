"""UV parameterisations on the unit square, with corresponding landmarks at the same UV."""

from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np
import scipy

from fexframe.data import LANDMARKS, Array, Face, Mesh, View, stack_landmarks
from fexframe.errors import ScanError
from fexframe.geometry import (
    HEAD_CENTRE,
    OFF_SURFACE_REASON,
    fit_similarity,
    interpolate,
    lengths,
    nearest_anchors,
    project_azimuthal,
    rasterise,
    spline_warp,
)
from fexframe.imaging import AzimuthalGrid
from fexframe_plugins.matchers.elastix.conformal_map import compute_conformal_map

_CROP_MM = 25.0
_OCCLUSION_DEPTH_MM = 1.0
_GUIDE_LENGTH_MM = 15.0
_MARGIN = 0.05
_SPLINE_SMOOTHING = 1e-3
_MIN_TRIANGLE_COUNT = 100
# Fixed points around the square limit the spline's extent. The chin follows the lower lip.
_BOUNDARY_POINTS = np.array(
    [[-0.2, -0.2], [1.2, -0.2], [-0.2, 0.5], [1.2, 0.5], [0, 1], [0.5, 1], [1, 1]]
)


@attrs.frozen(eq=False)
class UvParameterisation:
    """The part of a scan that shows the face, its (n, 2) UV (y up), and its rasterisation."""

    mesh: Mesh
    uv: Array
    view: View

    def sample_surface(self, pixels: Array) -> tuple[Array, Array]:
        """(p, 3) the surface at each column and row, and (p,) whether there is any."""
        image = interpolate(self.mesh.vertices, self.mesh.triangles, self.view)
        planes = [*np.moveaxis(image, 2, 0), self.view.mask.astype(np.float32)]
        *position, valid_mask = (
            scipy.ndimage.map_coordinates(plane, pixels.T[::-1], order=1) for plane in planes
        )
        return np.stack(position, 1).astype(float), valid_mask > 0.9999


@attrs.frozen(eq=False)
class UvLayout:
    """The UV layout of one source, which every face that is matched to it shares.

    Attributes:
        region: (n, 3) the source's vertices: the region of interest.
        names: The constrained landmarks: 13, unless the template covers fewer.
        landmarks: (p, 3) the source's.
        size: Pixels along a side.
        landmark_uv: (p, 2) the landmarks' required UV; None for the source itself.
    """

    region: Array
    names: list[str]
    landmarks: Array
    size: int
    landmark_uv: Array | None = None

    @classmethod
    def from_source(
        cls, source: Face, region: Array, size: int, landmark_names: Sequence[str] = LANDMARKS
    ) -> tuple[Self, UvParameterisation]:
        """The layout, and the source's parameterisation."""
        # Constraining the lids' midpoints would compress closed eyes against the brows.
        names = [name for name in landmark_names if not name.endswith(("eye_top", "eye_bottom"))]
        unconstrained_layout = cls(region, names, stack_landmarks(source.landmarks, names), size)
        parameterisation = unconstrained_layout.parameterise_face(source)
        landmark_uv = nearest_anchors(unconstrained_layout.landmarks, parameterisation.mesh).on(
            parameterisation.uv
        )
        return attrs.evolve(unconstrained_layout, landmark_uv=landmark_uv), parameterisation

    def parameterise_face(self, face: Face) -> UvParameterisation:
        landmarks = stack_landmarks(face.landmarks, self.names)
        aligned_vertices = fit_similarity(landmarks, self.landmarks)(face.mesh.vertices)
        # Hair, shoulders and spikes are excluded: they would occlude the face or distort the map.
        distances = scipy.spatial.KDTree(self.region).query(
            aligned_vertices, eps=0.2, distance_upper_bound=_CROP_MM
        )[0]
        triangle_mask = np.isfinite(distances)[face.mesh.triangles].all(1)
        triangle_mask[triangle_mask] = _find_outer_triangles(
            aligned_vertices, face.mesh.triangles[triangle_mask]
        )
        if triangle_mask.sum() < _MIN_TRIANGLE_COUNT:
            raise ScanError(OFF_SURFACE_REASON)
        mesh = face.mesh.keeping(triangle_mask)
        uv = compute_conformal_map(
            mesh, self._project_to_square(aligned_vertices), _GUIDE_LENGTH_MM
        )
        if self.landmark_uv is not None:
            # A spline distributes each constraint, which at one point would fold the map.
            initial_uv = nearest_anchors(landmarks, mesh).on(uv)
            pairs = (
                np.vstack([initial_uv, _BOUNDARY_POINTS]),
                np.vstack([self.landmark_uv, _BOUNDARY_POINTS]),
            )
            uv = spline_warp(uv, *pairs, _SPLINE_SMOOTHING)
        # Where surfaces overlap, such as skin and teeth, the depth test selects the outermost.
        points = np.column_stack(
            [self.convert_to_pixels(uv), lengths(aligned_vertices - HEAD_CENTRE)]
        )
        return UvParameterisation(
            mesh, uv, rasterise(points, mesh.triangles, (self.size, self.size))
        )

    def convert_to_pixels(self, uv: Array) -> Array:
        """(p, 2) UV coordinates to columns and rows."""
        return np.asarray(np.stack([uv[:, 0], 1 - uv[:, 1]], 1) * self.size - 0.5)

    def _project_to_square(self, points: Array) -> Array:
        """The initial UV: an azimuthal projection, with the region filling the square."""
        region = project_azimuthal(self.region)
        centre, side = (region.min(0) + region.max(0)) / 2, np.ptp(region, axis=0).max()
        return np.asarray(0.5 + (project_azimuthal(points) - centre) * (1 - 2 * _MARGIN) / side)


def _find_outer_triangles(vertices: Array, triangles: Array) -> Array:
    """(m,) False in the cavities behind lips and lids, which would distort the map."""
    grid = AzimuthalGrid(256)
    # The local minimum, so that a steep slope or a spike occludes nothing.
    min_depth = scipy.ndimage.minimum_filter(grid.rasterise(vertices, triangles).depth, 3)
    surface_depths = scipy.ndimage.map_coordinates(
        min_depth, grid.project(vertices).T[::-1], order=0
    )
    is_occluded = lengths(vertices - HEAD_CENTRE) < surface_depths - _OCCLUSION_DEPTH_MM
    return np.asarray(~is_occluded[triangles].any(1))
